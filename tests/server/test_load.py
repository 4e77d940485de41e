"""What keeps the server quick under load and between lessons changes no answer and no file."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from threadpoolctl import ThreadpoolController, threadpool_limits

from memhead import Model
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
        lesson = rows(2, seed + 20, "ag")
        served.change(lambda it, lesson=lesson: it.learn(*lesson, align=False)).result()
        twin.learn(*lesson)
        quick = served.answering().predict(queries)
        assert_allclose(quick.confidence, twin.predict(queries).confidence, atol=1e-6)
        assert not served.model().info()["aligned"]
    assert (
        np.abs(quick.confidence - Model.load(served.path).predict(queries).confidence).max() > 0.05
    )
    monkeypatch.setattr(serving, "_PAUSE_SECONDS", 0)
    served._align_after_pause()
    served._pause.join()
    twin.save(exact := served.path.with_name("exact"))
    assert served.path.read_bytes() == exact.read_bytes()
    assert served.answering() is served.model()


def test_a_change_by_another_program_is_not_lost_to_the_head_in_memory(served):
    served.change(lambda it: it.learn(*rows(1, 2, "g"), align=False)).result()
    with Model.edit(served.path) as model:
        model.forget("a", align=False)
    served.change(lambda it: it.learn(*rows(1, 2, "h"), align=False)).result()
    assert served.answering().labels == Model.load(served.path).labels == list("bcdefgh")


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
