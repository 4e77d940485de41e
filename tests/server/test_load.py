"""What keeps the server quick under load and between lessons changes no answer and no file."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import ThreadpoolController, threadpool_limits

from memhead import MemheadError, Model
from memhead.heads.growing import GrowingHead
from memhead.server import served as serving
from memhead.server.batching import Batcher
from memhead.server.blas import Blas
from tests import tiny
from tests.heads.growing.test_updating import rows


def test_two_threads_share_the_jobs_that_waited():
    batches, may_end = [], threading.Event()

    def work(jobs):
        batches.append(jobs)
        may_end.wait(10)
        return [-job for job in jobs]

    batcher = Batcher(work, threads=2)
    futures = [batcher.submit(job) for job in range(16)]
    while len(batches) < 2:
        time.sleep(0.01)
    may_end.set()
    assert [it.result(10) for it in futures] == [-job for job in range(16)]
    assert 1 < max(map(len, batches)) <= 8


def test_a_crowd_gets_the_answers_that_each_would_alone(serve, tmp_path, text_encoder, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    with Model.edit(tmp_path / "m", encoder=text_encoder) as model:
        model.learn(*zip(*tiny.texts("cards", "refunds", "taxes"), strict=True))
    rng, client = np.random.default_rng(0), serve()
    texts = [" ".join(rng.choice(tiny.VOCABULARY[4:], n)) for n in rng.integers(1, 15, 120)]
    with ThreadPoolExecutor(16) as pool:
        found = pool.map(lambda it: client.post("/predict", json={"texts": [it]}).json(), texts)
    answers, expected = [it["predictions"][0] for it in found], model.predict(texts)
    assert [it["label"] for it in answers] == expected.labels
    assert_allclose([it["confidence"] for it in answers], expected.confidence, atol=1e-3)


def test_a_wish_for_all_threads_goes_before_one_for_one():
    def threads():
        return {it["num_threads"] for it in ThreadpoolController().select(user_api="blas").info()}

    with threadpool_limits(2):
        blas = Blas()
        with blas.on("one"):
            with blas.on("one"), blas.on("all"):
                assert threads() == {2}
            assert threads() == {1}
        assert threads() == {2}


@pytest.fixture
def served(tmp_path, monkeypatch):
    monkeypatch.setattr(serving, "_PAUSE_SECONDS", 600)
    with Model.edit(tmp_path / "m", max_units=400) as model:
        model.learn(*rows(2100, 1))
    return serving.ServedModel(tmp_path / "m")


def test_lessons_are_taken_in_at_once_and_aligned_exactly_after_a_pause(served, monkeypatch):
    twin, queries = Model.load(served.path), rows(200, 9)[0]
    for seed in range(3):
        lesson = rows(2, seed + 20, "ab")
        served.change(lambda it, lesson=lesson: it.learn(*lesson, align=False)).result()
        twin.learn(*lesson)
        quick = served.model().predict(queries)
        assert_allclose(quick.confidence, twin.predict(queries).confidence, atol=1e-6)
        assert not served.model().info()["aligned"]
    after_a_kill = Model.load(served.path).predict(queries)
    assert quick.confidence.tolist() != after_a_kill.confidence.tolist()
    monkeypatch.setattr(serving, "_PAUSE_SECONDS", 0)
    served._align_after_pause()
    served._pause.join()
    twin.save(exact := served.path.with_name("exact"))
    assert served.path.read_bytes() == exact.read_bytes()
    assert after_a_kill.confidence.tolist() == twin.predict(queries).confidence.tolist()


def test_a_server_that_starts_after_a_kill_does_the_alignment_that_was_due(served):
    served.change(lambda it: it.learn(*rows(1, 2), align=False)).result()
    serving.ServedModel(served.path).finish()
    assert Model.load(served.path).info()["aligned"]


def test_an_undo_is_taken_in_with_no_new_fit(served, monkeypatch):
    queries, found = rows(50, 9)[0], []
    for lesson in (rows(1, 2), (queries[:1], ["f"])):
        served.change_alone(lambda it, lesson=lesson: it.learn(*lesson, align=False)).result()
        found.append(served.model().predict(queries).confidence)
    monkeypatch.delattr("memhead.heads.growing.readout.align.align")
    served.undo()
    assert_allclose(served.model().predict(queries).confidence, found[0], atol=0.03)


def test_a_change_by_another_program_is_not_lost_to_the_head_in_memory(served):
    served.change(lambda it: it.learn(*rows(1, 2, "g"), align=False)).result()
    with Model.edit(served.path) as model:
        model.forget("a", align=False)
    served.change(lambda it: it.learn(*rows(1, 2, "h"), align=False)).result()
    assert served.model().labels == Model.load(served.path).labels == list("bcdefgh")


def test_pauses_during_an_alignment_lead_to_one_more(served, monkeypatch):
    calls, may_end, timers = [], threading.Event(), []
    monkeypatch.setattr(GrowingHead, "align", lambda head: calls.append(head) or may_end.wait(20))
    monkeypatch.setattr(serving, "_PAUSE_SECONDS", 0)
    for seed in range(4):
        served.change(lambda it, seed=seed: it.learn(*rows(1, seed + 20), align=False)).result()
        timers.append(served._pause)
        while not calls:
            time.sleep(0.01)
    may_end.set()
    for timer in timers:
        timer.join()
    assert len(calls) == 2


def test_a_change_that_fails_halfway_leaves_nothing(served):
    def change(model):
        model.learn(*rows(1, 2, "g"), align=False)
        model.calibrate(*rows(9, 3), keep=2)

    before = served.path.read_bytes(), served.history()
    with pytest.raises(MemheadError, match="keep"):
        served.change(change).result()
    assert (served.path.read_bytes(), served.history()) == before
    served.change(lambda it: it.learn(*rows(1, 2, "g"), align=False)).result()
    assert len(served.history()) == len(before[1]) + 1


def test_a_server_that_is_stopped_aligns_its_last_lesson(serve, tmp_path):
    client, (vectors, labels) = serve(), rows(60, 1)
    client.post("/learn", json={"vectors": vectors.tolist(), "labels": labels}).raise_for_status()
    client.process.terminate()
    client.process.wait(60)
    assert Model.load(tmp_path / "m").info()["aligned"]
