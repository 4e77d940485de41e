"""A few texts get their vectors sooner, and the same ones."""

import os

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from memhead.encoders import Encoder, cores, onnx_session
from memhead.encoders.text import OnnxText
from tests import tiny


@pytest.fixture
def opened(monkeypatch):
    """The threads of each second session."""
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(cores, "_LONE_CALLS", 4)
    calls, real = [], onnx_session.open_session

    def open_session(place, graph, threads, inner_output):
        calls.extend([threads] * (threads > 1))
        return real(place, graph, threads, inner_output)

    monkeypatch.setattr("memhead.encoders.text.open_session", open_session)
    return calls


def test_a_caller_who_keeps_asking_alone_gets_all_cores(opened, text_encoder, monkeypatch):
    encoder = Encoder.create("text", text_encoder, {})
    together = encoder.encode(["lost card", "money back"]).vectors
    assert not opened
    for _ in range(6):
        assert_array_equal(encoder.encode(["lost card"]).vectors[0], together[0])
    assert opened == [2]
    wide = encoder.load()._wide
    assert wide.if_it_pays()
    with cores.crowded():
        assert not wide.if_it_pays()
    monkeypatch.setattr(os, "getpid", lambda: -1)
    assert not wide.if_it_pays()


@pytest.mark.parametrize("is_gone", [False, True])
def test_files_that_changed_since_loading_are_not_used(opened, tmp_path, is_gone):
    encoder = Encoder.create("text", tiny.text_encoder(tmp_path), {})
    before = encoder.encode(["lost card"]).vectors
    tiny.text_encoder(tmp_path, seed=1)
    if is_gone:
        encoder.load().graph.unlink()
    for _ in range(6):
        assert_array_equal(encoder.encode(["lost card"]).vectors, before)
    assert opened


def test_only_in_a_crowd_do_texts_of_nearly_one_length_share_a_call(text_encoder, monkeypatch):
    texts = ["card", "lost card", "money back repay", " ".join(["tax"] * 10)]
    encoder, shapes, real = Encoder.create("text", text_encoder, {}), [], OnnxText._views
    monkeypatch.setattr(OnnxText, "_views", lambda *it: shapes.append(it[1].shape) or real(*it))
    exact = encoder.encode(texts).vectors
    assert sorted(shapes) == [(1, 3), (1, 4), (1, 5), (1, 12)]
    with cores.crowded():
        assert_allclose(encoder.encode(texts).vectors, exact, atol=1e-6)
    assert shapes[4:] == [(3, 5), (1, 12)]
