PYTHON ?= python3
BIN := .venv/bin
# The release of PyTorch that the layers are tested with.
TORCH ?= torch==2.13.0
LOWEST := build/lowest
# A text model, a table and their exports. Those that use PyTorch skip, since it is left out.
LOWEST_TESTS := tests/test_export.py tests/test_export_tables.py tests/test_export_texts.py \
	tests/decisions/test_exports.py tests/cli/test_learn_and_ask.py tests/cli/test_mending.py \
	tests/data/test_encodings.py tests/encoders/test_download_errors.py

# The tests start hundreds of processes, each of which would else compile its imports again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo docs test test-lowest

demo: .venv/demo-installed
	$(BIN)/memhead demo

docs: .venv/docs-installed
	$(BIN)/mkdocs build --strict

test: .venv/test-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	$(BIN)/mkdocs build --strict
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

test-lowest: $(LOWEST)/installed
	OMP_NUM_THREADS=1 NUMBA_CACHE_DIR=$(LOWEST)/numba $(LOWEST)/bin/pytest --numprocesses 2 \
		--dist worksteal $(LOWEST_TESTS)

# Each dependency at the lowest release that pyproject.toml allows and that has a wheel.
# quotequail is pure Python, and publishes none.
$(LOWEST)/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/pip install --quiet uv
	$(LOWEST)/bin/uv pip install --python $(LOWEST) --resolution lowest-direct --only-binary :all: \
		--no-binary quotequail --editable '.[dev,photos,plot,serve]'
	touch $@

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[plot]'
	touch $@

.venv/docs-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[docs]'
	touch $@

# Most of PyTorch's and Ray's modules are never imported, so they are not compiled ahead.
.venv/test-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile '$(TORCH)' \
		--editable '.[dev,bench,docs,images,plot,ray,river,serve,torch]'
	touch $@
