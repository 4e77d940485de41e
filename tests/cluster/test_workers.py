"""One real Ray with two workers, on localhost, gives what one process gives."""

import contextlib
import json
import os
import re
import signal
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from memhead import Model, cluster
from memhead.cluster import reading, teaching
from memhead.cluster.tasks import Slot
from memhead.data.readers import blocks
from memhead.model.ask import predicting
from memhead.model.feed.inputs import Data
from memhead.model.feed.workers import WORKERS
from memhead.model.model import state_of
from memhead.model.parts import vectorizer
from tests import tiny
from tests.heads.growing.test_many_classes import stretched
from tests.model.test_colours import blind_encoder, write_things
from tests.model.test_model import file_of
from tests.model.test_tables import orders

_ASIDES = r"model's log|: [\d,]+ rows \(\d+%\)$"
"""The second is the line of progress that a slow machine prints."""


@pytest.fixture(scope="module")
def workers(outside_requests):
    alone = WORKERS.get()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2, "GPU": 1}')
        with cluster.on_ray("local", gpu=False):
            started = WORKERS.get()
            WORKERS.set(alone)
            yield started
    assert outside_requests == []


@contextlib.contextmanager
def using(workers):
    token = WORKERS.set(workers)
    try:
        yield
    finally:
        WORKERS.reset(token)


@pytest.fixture
def both(workers, memhead, monkeypatch):
    """Run a command alone and on Ray, each in its own folder, and compare the outcomes."""
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(teaching, "_ROUND_VALUES", 3000)
    monkeypatch.setitem(vectorizer._BATCH_ROWS, "text", 11)  # So that groups have several.

    def run(*arguments, code=0):
        seen = []
        for name, own in (("alone", WORKERS.get()), ("ray", workers)):
            Path(name).mkdir(exist_ok=True)
            with contextlib.chdir(name), using(own):
                result = memhead(*arguments, code=code)
                files = {it.name: it.read_bytes() for it in Path().iterdir() if it.is_file()}
            notes = sorted(it for it in result.err.splitlines() if not re.search(_ASIDES, it))
            seen.append((re.sub(r" in [\d.]+ m?s", "", result.out).splitlines(), notes, files))
        (lines, *rest), (own_lines, *own_rest) = seen
        assert own_rest == rest
        assert own_lines == lines if arguments[0] != "predict" else same_answers(own_lines, lines)
        return result

    return run


def same_answers(first, second):
    """A product in float32 rounds by its batch, which may show in a confidence's sixth digit."""
    one, other = (
        re.split(r"(?<=,)(0\.\d+|[\d.]+e-\d+)\b", "\n".join(it)) for it in (first, second)
    )
    assert one[::2] == other[::2]
    assert [*map(float, one[1::2])] == pytest.approx([*map(float, other[1::2])], rel=1.1e-5)
    return True


def mixed_texts(n_rows=100, seed=0):
    rows = tiny.texts(*tiny.TOPICS, n_rows=n_rows, seed=seed)
    np.random.default_rng(seed).shuffle(rows)
    return rows


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_an_awkward_csv(encoding, both, text_encoder):
    rows = [
        (f'{text}\n"Où", é' if n % 3 else text, it) for n, (text, it) in enumerate(mixed_texts())
    ]
    rows[150], rows[250], rows[350] = ("card", ""), ("", "cards"), ("tax", "taxes", "more")
    rows[399] = (rows[0][0], "other")
    tiny.write_csv("t.csv", rows, encoding=encoding)
    lines = 2 + np.cumsum([0, *(1 + row[0].count("\n") for row in rows)])
    learn = ("learn", "m", "../t.csv", "--encoder", text_encoder, "--no-align")
    assert f"line {lines[150]}: its label is blank" in both(*learn, code=2).err
    result = both(*learn, "--skip-bad")
    assert all(f"line {lines[row]}" in result.out + result.err for row in (150, 250, 350, 399))
    answers = both("predict", "m", "../t.csv", "../t.csv", "--echo", "--top", 2)
    assert [row["id"] for row in answers.rows] == [str(n) for n in range(1, 801)]
    assert f"line {lines[350]}: it has 3 cells" in answers.err


def test_ids_the_record_and_undo(both, text_encoder):
    for name, first in (("a", 0), ("b", 150)):
        texts = enumerate(mixed_texts(50, first), first)
        rows = [{"id": f"T{n}", "text": text, "label": label} for n, (text, label) in texts]
        # The first of these two is bad, so the second is new. The last is known.
        rows = [rows[-1] | {"text": ""}, *rows, rows[195]]
        Path(f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    options = ("--id", "id", "--skip-bad", "--record", "inputs", "--no-align")
    both("learn", "m", "../a.jsonl", "../a.jsonl", "--encoder", text_encoder, *options)
    first = Path("ray/m").read_bytes()
    assert len(both("examples", "m").rows) == 200
    both("learn", "m", "../b.jsonl", "--record", "inputs", code=2)  # It leaves no id behind.
    both("learn", "m", "../a.jsonl", "../b.jsonl", *options)
    assert {row["id"] for row in both("examples", "m").rows} == {f"T{n}" for n in range(350)}
    assert both("predict", "m", "../b.jsonl", "--explain", 1).rows[1]["example_1_id"]
    both("undo", "m")
    assert Path("ray/m").read_bytes() == first
    both("erase", "m", "--id", "T7", "--yes")
    assert Path("ray/m").read_bytes() != first


def test_a_lesson_that_is_not_recorded_can_be_undone(both):
    for name in ("ab", "bc"):
        tiny.write_npz(f"{name}.npz", name)
    both("learn", "m", "../ab.npz", "--record", "none")
    first = Path("ray/m").read_bytes()
    both("learn", "m", "../bc.npz", "--check", "../ab.npz")
    assert "was learned before" in both("learn", "m", "../bc.npz").err
    both("undo", "m")
    assert Path("ray/m").read_bytes() == first


def test_a_table_in_a_folder_of_parquet_and_in_other_formats(both, monkeypatch):
    monkeypatch.setattr(reading, "_MOST_BYTES_AT_ONCE", 0)  # Each reader waits for the others.
    table = orders(gaps=0.2).assign(wrapped=True)
    table.loc[:40, "Price"] = np.nan  # The first price of "express" comes in a later lesson.
    Path("table").mkdir()
    table[:20].to_parquet("table/0.parquet", row_group_size=7)
    table[20:35].to_parquet("table/1.parquet")
    table[35:60].to_excel("t.xlsx", index=False)
    table[60:].to_json("t.json", orient="records")
    both("learn", "m", "../table", "--number", "price", "--record", "none", "--no-align")
    both("rename", "m", "express", "fast")
    assert "new name, 'fast'" in both("learn", "m", "../t.xlsx", "../t.json").err
    assert len(both("predict", "m", "../table", "../t.xlsx", "../t.json").rows) == 90


def test_partitions_and_a_folder_of_texts(both, text_encoder):
    orders().to_parquet("table", partition_cols=["label", "delivery"])
    assert "'delivery'" in both("learn", "m", "../table", "--record", "none", "--no-align").err
    rows = tiny.texts("cards", "taxes")
    for number, (text, label) in enumerate(rows):
        Path("texts", label).mkdir(parents=True, exist_ok=True)
        Path("texts", label, f"{number}.txt").write_text(text)
    both("learn", "t", "../texts", "--encoder", text_encoder, "--record", "none")
    assert [row["label"] for row in both("predict", "t", "../texts").rows] == [it for _, it in rows]


@pytest.mark.parametrize("option", ["--head=memory", "--multi-label"])
def test_heads_whose_labels_learn_together(option, both, text_encoder):
    rows = mixed_texts(60)
    if option == "--multi-label":
        rows = [(f"{a} {b}", f"{x};{y}") for (a, x), (b, y) in zip(rows, rows[::-1], strict=True)]
    tiny.write_csv("t.csv", rows)
    both("learn", "m", "../t.csv", option, "--encoder", text_encoder)
    assert len(both("predict", "m", "../t.csv").rows) == 240


def test_vectors_are_written_and_learned(both, memhead, workers, text_encoder):
    tiny.write_csv("t.csv", mixed_texts())
    memhead("embed", "t.csv", "--out", "alone.npz", "--encoder", text_encoder)
    with using(workers):
        memhead("embed", "t.csv", "--out", "ray.npz", "--encoder", text_encoder)
    assert sorted(it.name for it in Path().iterdir()) == ["alone.npz", "ray.npz", "t.csv"]
    np.testing.assert_equal(dict(np.load("ray.npz")), dict(np.load("alone.npz")))
    X, y = tiny.blobs("abc", 100)
    np.savez("single.npz", X=X.astype(np.float32), y=y)
    np.savez("double.npz", X=X + 0.1, y=y)
    both("learn", "m", "../single.npz", "../double.npz", "--no-align")
    tiny.write_npz("wider.npz", "abc", width=5)
    both("learn", "other", "../single.npz", "../wider.npz", code=2)


def test_a_file_that_a_node_lacks_is_read_by_the_command(workers, tmp_path, monkeypatch, caplog):
    command = os.getpid()
    monkeypatch.setattr(
        "memhead.cluster.workers._stamps", lambda paths: [os.getpid() == command] * len(paths)
    )
    alone, spread, path = Model(), Model(), tiny.write_npz(tmp_path / "v.npz", "abc")
    alone.learn(path, align=False)
    with using(workers):
        spread.learn(path, align=False)
    assert f"Not every node has the same copy of {path}" in caplog.text
    assert file_of(spread, tmp_path) == file_of(alone, tmp_path)


def test_no_vector_comes_to_the_command(workers, tmp_path):
    X, y = tiny.blobs("ab", 16_000, width=256)
    np.savez(path := tmp_path / "v.npz", X=(X := X.astype(np.float32)), y=y)
    ray, model, fetched = workers._ray, Model(max_units=8), []

    def get(refs, get=ray.get, **options):
        found = get(refs, **options)
        fetched.append(len(ray.cloudpickle.dumps(found)))
        return found

    with using(workers), pytest.MonkeyPatch.context() as patch:
        model.learn(X[::100], y[::100], align=False)  # This imports what it needs.
        patch.setattr(ray, "get", get)
        tracemalloc.start()
        model.learn(path, align=False)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert model.predict(path).labels == y
    assert 0 < sum(fetched) < X.nbytes / 5
    assert peak < X.nbytes


def test_workers_answer_from_one_read_out(workers, tmp_path):
    path = tiny.write_npz(tmp_path / "v.npz", "abcdefghij", width=40)
    (model := Model()).learn(path, align=False)
    state = state_of(model)

    def is_shared(truths, guesses, predictions):
        (keys,) = state.head.answerer().readout.keys.targets
        return not keys.flags.owndata  # What a worker derived, it would own.

    with using(workers):
        assert [*predicting.answers(state, Data.of(path, None, {}), 1, is_shared)] == [True]


def test_workers_answer_among_very_many_classes(workers, tmp_path):
    (model := Model()).learn(*stretched(3003))
    np.savez(path := tmp_path / "v.npz", X=stretched(50, seed=1)[0])
    with using(workers):
        found = model.predict(path)
    assert found.labels == model.predict(path).labels


def test_encoders_on_a_gpu_run_in_its_one_process(workers):
    class Encoder:
        home = None

        def load(self):
            return self

        def use_gpu(self):
            self.home = os.getpid(), os.environ["CUDA_VISIBLE_DEVICES"]

    encoder, on_gpu = Encoder(), cluster.RayWorkers(workers._ray, 1, gpu=True)
    told = [
        it for _, it in on_gpu.map(lambda _: (None, encoder.home), [(Slot([0]),)] * 4, [encoder])
    ]
    assert told == [(told[0][0], "0")] * 4


def test_the_model_is_the_same_though_workers_are_killed(
    workers, text_encoder, tmp_path, monkeypatch
):
    import psutil  # It comes with Ray.

    monkeypatch.setattr(blocks, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(teaching, "_ROUND_VALUES", 30_000)  # Each label spans several rounds.
    texts, killed = tiny.write_csv(tmp_path / "texts.csv", mixed_texts(1500)), []

    def kill_once(source, n_rows, done):
        if done > 0.4 and not killed:
            for process in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    if re.match(r"ray::(IDLE|called|_)", " ".join(process.cmdline()[:1])):
                        os.kill(process.pid, signal.SIGKILL)
                        killed.append(process.pid)

    alone, spread = Model(encoder=text_encoder), Model(encoder=text_encoder)
    alone.learn(texts, align=False)
    with using(workers):
        spread.learn(texts, align=False, progress=kill_once)
    assert len(killed) >= 2
    assert file_of(spread, tmp_path) == file_of(alone, tmp_path)


def test_photos_keep_their_colours(both, tmp_path):
    encoder, unseen = blind_encoder(tmp_path / "blind.onnx"), write_things(tmp_path / "new", seed=1)
    both("learn", "m", write_things(tmp_path / "train"), "--encoder", encoder)
    rows = both("predict", "m", unseen).rows
    assert [it["label"] for it in rows] == [Path(it["id"]).parent.name for it in rows]


def test_the_first_rows_of_a_described_model(both, text_encoder):
    tiny.write_csv("labels.csv", tiny.texts(*tiny.TOPICS, n_rows=1), ("description", "label"))
    tiny.write_csv("rows.csv", mixed_texts(20), ("body", "intent"))
    both("describe", "m", "../labels.csv", "--encoder", text_encoder)
    both("predict", "m", "../rows.csv")
    assert "84 rows" in both("learn", "m", "../rows.csv", "--record", "vectors").out
