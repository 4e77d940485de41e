"""Long texts, and texts that the encoder cannot read."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from memhead import Model
from memhead.encoders import Encoder
from tests import tiny
from tests.encoders import text_models
from tests.encoders.test_text import token_vectors, unit


def random_texts(sizes):
    rng = np.random.default_rng(0)
    return [" ".join(rng.choice(tiny.VOCABULARY[4:], size)) for size in sizes]


def pieces(text, room, most=32):
    """The fewest even pieces, of at most `room` words each."""
    words = text.split()[: room * most]
    count = max(1, -(-len(words) // room))
    ends = [len(words) * number // count for number in range(count + 1)]
    return [" ".join(words[ends[number] : ends[number + 1]]) for number in range(count)]


@pytest.mark.parametrize("prefix", ["", "hi tax "])
@pytest.mark.parametrize(("pooling", "pool"), [("mean", np.mean), ("max", np.max)])
def test_a_text_is_the_mean_of_its_windows(text_encoder, prefix, pooling, pool):
    texts, room = random_texts([400, 0, *range(45), 256, 257, 320, 321]), 10 - len(prefix.split())
    encoder = Encoder.create("text", text_encoder, {"prefix": prefix, "pooling": pooling})
    encoded = encoder.encode(texts)
    wanted = [
        unit(sum(unit(pool(token_vectors(prefix + it), axis=0)) for it in pieces(text, room)))
        for text in texts
    ]
    assert_allclose(encoded.vectors, wanted, atol=1e-6)
    assert encoded.n_cut == (4 if prefix else 2)


@pytest.mark.parametrize("make", [tiny.dense_text_model, text_models.with_prompt_left_out])
@pytest.mark.parametrize("takes_ids", [True, False])
def test_windows_through_pytorch(make, takes_ids, tmp_path):
    theirs, texts = make(tmp_path / "dense"), random_texts([30, 1, 13, 3, 5, 12])
    room = 3 if theirs.default_prompt_name else 4
    backend = Encoder.create("text", tmp_path / "dense", {"max_windows": 4}).load()
    assert backend.takes_ids
    backend.takes_ids = takes_ids
    encoded = backend(texts)
    windows = [theirs.encode(pieces(text, room, 4), normalize_embeddings=True) for text in texts]
    assert_allclose(encoded.vectors, [unit(it.sum(axis=0)) for it in windows], atol=1e-5)
    assert encoded.n_cut == (2 if theirs.default_prompt_name else 1)


def test_the_second_page_counts(text_encoder):
    model = Model(encoder=text_encoder)
    model.learn(*zip(*tiny.texts(*tiny.TOPICS), strict=True))
    assert model.predict(["hello " * 10 + "refund money " * 50]).labels == ["refunds"]
    assert model.info()["settings"]["max_windows"] == 32


@pytest.mark.parametrize(
    ("unit_of_text", "start"), [("card ", "card " * 320), ("x", "x"), ("<p>card", "card " * 320)]
)
def test_a_huge_cell_is_cut_and_counted(text_encoder, unit_of_text, start):
    huge = unit_of_text * (10**7 // len(unit_of_text))
    encoded = Encoder.create("text", text_encoder, {}).encode(["hello", huge, start])
    assert_allclose(encoded.vectors[1], encoded.vectors[2], atol=1e-6)
    assert encoded.n_cut == 1


def test_a_prefix_that_fills_the_window_leaves_room_for_the_text(text_encoder):
    encoder = Encoder.create("text", text_encoder, {"prefix": "hi hi hi ", "max_tokens": 4})
    wanted = unit(sum(unit(token_vectors(f"hi {it}").mean(0)) for it in ("hi", "hi", "card")))
    assert_allclose(encoder.encode(["card"]).vectors[0], wanted, atol=1e-6)


def test_a_stored_encoder_keeps_its_preparation_and_mixes_with_a_new_one(text_encoder):
    old, new = text_models.as_stored(text_encoder), Encoder.create("text", text_encoder, {})
    assert old.identity.matches(new.identity)
    assert old.identity.fingerprint == new.identity.fingerprint
    old.reuse(new)
    texts = ["hello " * 10 + "tax " * 20, "<p>card</p>", "lost card"]
    encoded = old.encode(texts)
    read = ["hello " * 10, "[UNK] [UNK] [UNK] card [UNK] [UNK] [UNK]", "lost card"]
    assert_allclose(encoded.vectors, [unit(token_vectors(it).mean(0)) for it in read], atol=1e-6)
    assert encoded.n_cut == 1
    assert new.encode(texts).vectors[2].tolist() == encoded.vectors[2].tolist()


READABLE = ["card", "card 👍 👍 👍", "👍 lost 🤬 card", "", "hello " * 30 + "👍 " * 30]
UNREADABLE = ["🤬", "🤬 🤬 🤬", "บัตรของฉัน", "ካርዴ አልደረሰም ካርዴ አልደረሰም hi", "hi " + "👍 " * 30]


@pytest.mark.parametrize("kind", ["new", "stored", "prefix", "torch", "static"])
def test_texts_of_unknown_signs_are_unreadable(kind, text_encoder, tmp_path):
    if kind == "torch":
        tiny.dense_text_model(text_encoder := tmp_path / "model")
    if kind == "static":
        text_models.static_model(text_encoder := tmp_path / "model", "plain")
    encoder = Encoder.create(
        "text", text_encoder, {"prefix": "deduction "} if kind == "prefix" else {}
    )
    if kind == "stored":
        encoder = text_models.as_stored(text_encoder)
    assert encoder.encode(READABLE + UNREADABLE).unreadable == [5, 6, 7, 8, 9]
