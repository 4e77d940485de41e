PYTHON ?= python3
BIN := .venv/bin
# The release of PyTorch that the layers are tested with.
TORCH ?= torch==2.13.0

.PHONY: demo test

demo: .venv/demo-installed
	$(BIN)/memhead demo

test: .venv/test-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[plot]'
	touch $@

.venv/test-installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet '$(TORCH)' --editable '.[dev,bench,images,onnx,plot,ray,river,serve,torch]'
	touch $@
