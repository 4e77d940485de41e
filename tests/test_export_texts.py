"""Exported text models: windows, HTML, unreadable texts, and each kind of encoder."""

import numpy as np
import onnx
import onnxruntime
import pytest
from numpy.testing import assert_allclose
from tokenizers import Tokenizer

from examples.run_exported import classify
from memhead import MemheadError, Model
from memhead.export import export_onnx
from memhead.model.model import state_of
from tests import tiny
from tests.encoders import text_models
from tests.encoders.test_markup import MAIL
from tests.encoders.test_windows import READABLE, UNREADABLE, random_texts
from tests.test_export import assert_same

TEXTS = [*random_texts([25, 1, 10, 11, 400, 3, 320, 77]), MAIL, "<b>tax</b> form<br>" * 20]
MAKERS = {
    "onnx": tiny.text_encoder,
    "torch": tiny.dense_text_model,
    "prompt": text_models.with_prompt_left_out,
    "static": lambda folder: text_models.static_model(folder, "model2vec"),
    "static-dense": lambda folder: text_models.static_model(folder, "dense"),
    "positions": lambda folder: text_models.graph_with_positions(folder, "roberta"),
}


def taught(encoder, **settings):
    model = Model("memory", encoder, sharpness=2.0, **settings)
    model.learn(*zip(*tiny.texts(*tiny.TOPICS), strict=True))
    return model


def exported(model, folder):
    assert export_onnx(model, folder / "m.onnx") == ["input_ids", "attention_mask"]
    onnx.checker.check_model(folder / "m.onnx")
    return str(folder / "m.onnx")


@pytest.mark.parametrize("kind", MAKERS)
def test_long_texts_and_html(kind, tmp_path):
    MAKERS[kind](tmp_path / "encoder")
    model = taught(tmp_path / "encoder")
    path = exported(model, tmp_path)
    for texts in (TEXTS, TEXTS[:1], TEXTS[1:2]):
        assert_same(classify(path, texts), model, texts)
    assert classify(path, ["<br>"])[2].tolist() == [True]


def test_a_program_that_knows_only_the_tokenizer_gets_windows_too(text_encoder, tmp_path):
    model = taught(text_encoder, prefix="hi ", pooling="max", max_windows=5)
    session = onnxruntime.InferenceSession(exported(model, tmp_path))
    notes = session.get_modelmeta().custom_metadata_map
    assert (notes["max_tokens"], notes["max_windows"]) == ("12", "5")
    tokenizer = Tokenizer.from_str(notes["tokenizer"])
    rows = tokenizer.encode_batch([notes["prefix"] + text for text in TEXTS[:8]])
    feed = {
        "input_ids": np.array([row.ids for row in rows]),
        "attention_mask": np.array([row.attention_mask for row in rows]),
    }
    assert_same(session.run(None, feed), model, TEXTS[:8])


def test_a_stored_model_still_cuts_and_reads_tags(text_encoder, tmp_path):
    model = taught(text_encoder)
    before = model.predict(TEXTS).confidence
    state_of(model).vectorizer.encoders["text"] = text_models.as_stored(text_encoder)
    confidence = classify(exported(model, tmp_path), TEXTS)[1]
    assert_allclose(confidence, model.predict(TEXTS).confidence, atol=1e-4)
    assert np.flatnonzero(np.isclose(confidence, before, atol=1e-5)).tolist() == [1, 2, 5]


@pytest.mark.parametrize("prefix", ["", "deduction "])
def test_unreadable_texts_are_unknown(prefix, text_encoder, tmp_path):
    readable = [text for text in READABLE if text]
    texts, model = readable + UNREADABLE, Model(encoder=text_encoder, prefix=prefix)
    model.learn(texts * 5, (["words"] * len(readable) + ["signs"] * len(UNREADABLE)) * 5)
    _, confidence, unknown, _ = classify(exported(model, tmp_path), texts)
    assert unknown.tolist() == [False] * len(readable) + [True] * len(UNREADABLE)
    assert_allclose(confidence, model.predict(texts).confidence, atol=1e-4)


def test_an_encoder_that_does_more_than_tokenize_is_refused(tmp_path, monkeypatch):
    tiny.dense_text_model(tmp_path / "encoder")
    model = taught(tmp_path / "encoder")
    theirs = state_of(model).vectorizer.main_encoder.load().model
    encode = theirs.encode
    monkeypatch.setattr(theirs, "encode", lambda texts, **how: encode(texts, prompt="hello "))
    with pytest.raises(MemheadError, match="does more to a text than tokenize it"):
        export_onnx(model, tmp_path / "m.onnx")
