"""Letters, columns of strings and dates, from a user's rows to the answer and the export."""

import datetime
import json
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from examples.run_exported import classify
from memhead import MemheadError, Model
from memhead.export import export_onnx
from memhead.heads.letters import as_sparse, letters_of, packed
from memhead.model.model import state_of
from tests import tiny
from tests.test_export import assert_same

PHRASES = {
    "parcel": ["包裹", "快递", "没收到", "พัสดุ", "ยังไม่ได้รับ"],
    "bill": ["账单", "扣款", "发票", "ใบแจ้งหนี้", "ค่าบริการ"],
    "login": ["密码", "登录", "账号", "รหัสผ่าน", "เข้าสู่ระบบ"],
}
FIXTURES = Path(__file__).parents[1] / "fixtures"


def foreign(n_rows, seed):
    """The tiny encoder knows none of these signs."""
    rng, filler = np.random.default_rng(seed), ["我的", "请问", "为什么", "今天", "ครับ", "ช่วยด้วย"]
    labels = rng.choice(list(PHRASES), n_rows)
    parts = ([*rng.choice(PHRASES[it], 2), *rng.choice(filler, 2)] for it in labels)
    return pd.DataFrame({"text": ["".join(rng.permutation(it)) for it in parts], "label": labels})


def products(n_rows, seed):
    rng, stems = np.random.default_rng(seed), {"cables": "CBL", "lamps": "LMP", "plugs": "PLG"}
    labels = rng.choice(list(stems), n_rows)
    return pd.DataFrame(
        {
            "sku": [f"{stems[it]}-{rng.integers(9999)}-{rng.choice([*'ABC'])}" for it in labels],
            "ref": ["".join(it) for it in rng.choice([*"ABCDXYZ0123456789"], (n_rows, 9))],
            "region": rng.choice(["north", "south"], n_rows),
            "label": labels,
        }
    )


def tickets(n_rows, seed):
    """The subject's topic is the label, but for the night shift's. The body is of any topic."""
    rng = np.random.default_rng(seed)
    subjects, bodies = (
        rng.permutation(tiny.texts(*tiny.TOPICS, n_rows=n_rows // 4, seed=2 * seed + it))
        for it in (0, 1)
    )
    minutes = rng.integers(0, 500_000, n_rows).tolist()
    times = [datetime.datetime(2025, 1, 1) + datetime.timedelta(minutes=it) for it in minutes]
    shops = rng.choice(tiny.VOCABULARY[4:], (60, 2))[rng.integers(60, size=n_rows)]
    return pd.DataFrame(
        {
            "subject": subjects[:, 0],
            "body": bodies[:, 0],
            "created_at": [str(it) for it in times],
            "shop": [" ".join(it).title() for it in shops],
            "amount": rng.normal(size=n_rows).round(2),
            "label": np.where([it.hour < 6 for it in times], "night", subjects[:, 1]),
        }
    )


def learned(rows, *arguments, **options):
    model = Model(*arguments, **options)
    model.learn(rows, record="inputs")
    return model


def accuracy(model, rows):
    return model.evaluate(rows)["accuracy"]


def fit_of(model):
    return state_of(model).head.answerer().readout.fit


@pytest.mark.parametrize("align", [False, True])
def test_a_script_that_the_encoder_cannot_read_is_answered(text_encoder, align):
    model, rows = Model(encoder=text_encoder), foreign(100, 1)
    model.learn(foreign(90, 0), align=align)
    assert accuracy(model, rows) > 0.95
    assert model.predict(rows).unknown.mean() < 0.15
    assert model.predict(["Привет, как дела"]).unknown.all()
    blind = learned(foreign(90, 0), encoder=text_encoder, letters="off")
    assert blind.predict(rows).unknown.all()


def test_the_letters_of_a_code_count_and_those_of_an_id_do_not():
    model = learned(products(150, 0))
    assert model.info()["columns"] == {"region": "category", "ref": "code", "sku": "code"}
    assert accuracy(model, products(200, 1)) > 0.98
    weights = dict(zip(model.info()["letters"], fit_of(model).letters.metric, strict=True))
    assert weights["ref"] == 0 < weights["sku"]
    why = model.predict(products(5, 1), explain=1).explanations
    assert {it["columns"][0] for it in why} == {"sku"}


def test_ids_that_count_the_rows_are_left_out():
    rows = products(150, 0).sort_values("label").assign(ref=[f"T-{it:04}" for it in range(150)])
    assert "ref" not in learned(rows).info()["columns"]


def test_a_category_of_thousands_of_values():
    rng = np.random.default_rng(0)
    of_store, stores = rng.choice([*"abcd"], 2000), rng.integers(2000, size=11_000)
    rows = pd.DataFrame({"store": [f"s{it}" for it in stores], "label": of_store[stores]})
    rows["amount"] = rng.normal(size=len(rows))
    assert accuracy(learned(rows[:10_000]), rows[10_000:]) > 0.98


def test_texts_stay_apart_and_dates_count(text_encoder):
    model = learned(tickets(400, 0), encoder=text_encoder)
    assert accuracy(model, tickets(200, 1)) > 0.95


def test_a_text_and_a_column_interact(text_encoder):
    def rows(seed):
        texts = pd.DataFrame(
            tiny.texts("cards", "taxes", n_rows=100, seed=seed), columns=["text", "topic"]
        )
        texts["side"] = np.random.default_rng(seed).choice(["in", "out"], len(texts))
        return texts.assign(label=(texts.pop("topic") == "cards") ^ (texts["side"] == "in"))

    assert accuracy(learned(rows(0), encoder=text_encoder), rows(1)) > 0.97


def test_a_date_that_says_nothing_changes_no_answer_and_may_be_absent(text_encoder, caplog):
    rows = tickets(200, 0).query("label != 'night'")[["subject", "created_at", "label"]]
    model, texts = learned(rows, encoder=text_encoder), tickets(40, 1)["subject"].tolist()
    dated = model.predict([{"subject": it, "created_at": "2031-12-24 03:00"} for it in texts])
    assert_allclose(model.predict(texts).confidence, dated.confidence, atol=1e-6)
    assert "no column 'created_at', so that is taken as empty" in caplog.text


def vague(n_rows, seed):
    """A third of the texts are of another topic than their label, so a shortcut would pay."""
    rows = pd.DataFrame(
        tiny.texts(*tiny.TOPICS, n_rows=n_rows, seed=seed), columns=["text", "label"]
    )
    rows.loc[::3, "text"] = np.random.default_rng(seed).permutation(rows["text"][::3])
    return rows


@pytest.mark.parametrize("step", ["2min", "1h", "15h"])
def test_a_label_is_not_recognised_by_when_it_was_taught(text_encoder, step):
    rows, later = vague(50, 0), vague(50, 1).sample(frac=1, random_state=0)
    times, refs = pd.date_range("2025-01-06", periods=400, freq=step), np.arange(1000, 1400)
    refs = [f"{np.random.default_rng(it).choice(['INC', 'REQ'])}-{it}" for it in refs]
    model = learned(rows.assign(created=times[:200], ref=refs[:200]), encoder=text_encoder)
    assert model.info()["columns"] == {"text": "text", "created": "date", "ref": "code"}
    later = later.assign(created=times[200:], ref=refs[200:])
    assert accuracy(model, later) > accuracy(learned(rows, encoder=text_encoder), later) - 0.03
    assert model.predict(later).unknown.mean() < 0.15


def test_the_prefix_of_a_numbered_code_counts(tmp_path):
    rows = products(200, 0)[["sku", "region", "label"]]
    rows["sku"] = [f"{it[:3]}-{4800 + at}-A" for at, it in enumerate(rows["sku"])]
    model = learned(rows[:16])
    assert accuracy(model, rows[16:]) > 0.98
    assert_exported(model, rows[150:], tmp_path)


def test_first_topics_follow_the_texts_and_not_the_columns_beside_them(text_encoder):
    rows = pd.DataFrame(tiny.texts(*tiny.TOPICS, n_rows=30), columns=["text", "topic"])
    topics, rows["channel"] = rows.pop("topic"), ["mail", "chat", "phone"] * 40
    groups = Model(encoder=text_encoder).discover(rows)["groups"]
    found = [{topics[int(row["id"]) - 1] for row in it["rows"]} for it in groups]
    assert {len(it) for it in found} == {1}
    assert max(len({row["input"]["channel"] for row in it["rows"]}) for it in groups) == 3


def rare_entries(word):
    """The bytes of the groups that only this word has."""
    own, usual = (packed(letters_of([[it]], 1))[0] for it in (word, " ".join(tiny.VOCABULARY)))
    return [it.tobytes() for it in own[~np.isin(own >> 12, usual >> 12)]]


def share_found(entries, path):
    content = b"".join(it.read_bytes() for it in path.parent.rglob("*") if it.is_file())
    return np.mean([it in content for it in entries])


def test_a_note_that_no_text_is_kept_comes_with_one_on_letters(text_encoder, caplog):
    model = learned(foreign(9, 0), encoder=text_encoder)
    with caplog.at_level("INFO", "memhead"):
        caplog.clear()
        model.learn(foreign(9, 1), record="vectors")
    assert "no text or photo" in caplog.text
    assert "show much of a text" in caplog.text


def test_erase_and_letters_off_leave_no_letters(text_encoder, tmp_path):
    rows = pd.DataFrame(tiny.texts(*tiny.TOPICS), columns=["text", "label"]).reset_index(names="id")
    rows.loc[3, "text"] += " zyxwvq@jjq.zz"
    secret = rare_entries("zyxwvq@jjq.zz")
    for letters, share in (("on", 0.9), ("off", 0)):
        (path := tmp_path / letters / "m").parent.mkdir()
        with Model.edit(path, encoder=text_encoder, letters=letters) as model:
            model.learn(rows, id="id")
        assert share_found(secret, path) == pytest.approx(share, abs=0.1 * bool(share) + 1e-9)
        with Model.edit(path) as model:
            model.erase("3")
        assert share_found(secret, path) == 0
    with (
        pytest.raises(MemheadError, match="letters is 'off', not 'on'"),
        Model.edit(path, letters="on"),
    ):
        pass


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_compact_model_keeps_no_rare_letters(text_encoder, multi_label):
    rows = foreign(300, 0)
    rows.loc[:3, "text"] += " zyxwvq"
    model = Model(encoder=text_encoder)
    model.learn(rows, multi_label=multi_label)
    small, rare = (
        model.compact(min_rows=5),
        as_sparse(letters_of([["zyxwvq"], [" ".join(rows["text"][4:])[:4000]]], 1)),
    )
    rare = np.setdiff1d(rare[:1].places, rare[1:].places)
    for own, is_kept in ((model, True), (small, False)):
        for places in (
            as_sparse(state_of(own).head.memory.members().letters).places,
            fit_of(own).letters.places,
        ):
            assert set(np.isin(rare, places)) == {is_kept}
    assert (
        np.mean(np.array(small.predict(foreign(100, 1)).labels) == foreign(100, 1)["label"]) > 0.9
    )


def test_mending_gives_the_model_of_the_right_rows(text_encoder):
    rows = foreign(90, 0).reset_index(names="id")
    model, wanted = Model(encoder=text_encoder), Model(encoder=text_encoder)
    model.learn(rows, id="id", record="vectors")
    model.erase(["4", "7"])
    wanted.learn(rows.drop([4, 7]), id="id")
    mine, theirs = (state_of(it).head.to_state()[0] for it in (model, wanted))
    assert "member_letters" in mine
    assert {k: it.tobytes() for k, it in mine.items()} == {
        k: it.tobytes() for k, it in theirs.items()
    }


def test_an_embed_file_has_the_letters_and_an_array_has_none(text_encoder, tmp_path, caplog):
    model, rows = Model(encoder=text_encoder), foreign(90, 0)
    model.embed_to(tmp_path / "train.npz", rows)
    model.embed_to(tmp_path / "test.npz", foreign(50, 1))
    of_vectors = Model()
    of_vectors.learn(tmp_path / "train.npz")
    assert accuracy(of_vectors, tmp_path / "test.npz") > 0.95
    with np.load(tmp_path / "test.npz") as whole:
        np.savez(tmp_path / "cut.npz", **{name: it[:9] for name, it in whole.items()})
    with pytest.raises(MemheadError, match="cannot be cut as X is"):
        of_vectors.predict(tmp_path / "cut.npz")
    model.learn(rows)
    model.learn(model.embed(rows[:3]), rows["label"][:3])
    assert "the model reads (the texts' letters" in caplog.text
    assert model.info()["letters"] == []


def test_rebuild_adds_and_drops_letters_and_merge_keeps_those_of_both(text_encoder, caplog):
    blind = learned(foreign(90, 0), encoder=text_encoder, letters="off")
    assert blind.rebuild().info()["letters"] == []
    seeing = blind.rebuild(letters="on")
    assert accuracy(seeing, foreign(50, 1)) > 0.95
    assert seeing.rebuild(letters="off").info()["letters"] == []
    seeing.merge(blind)
    assert "Only one model has the letters of 'text'" in caplog.text
    assert (seeing.info()["letters"], seeing.info()["rows"]) == ([], 180)
    assert seeing.rebuild(letters="on").info()["letters"] == ["text"]


def test_an_older_model_gains_the_views_by_rebuild(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "format-3", tmp_path / "stored"))
    old = Model.load("text-growing.memhead", "text-encoder")
    assert (old.info()["letters"], old.rebuild().info()["letters"]) == ([], ["text"])


def assert_exported(model, rows, tmp_path):
    export_onnx(model, tmp_path / "m.onnx")
    rows.to_csv(tmp_path / "rows.csv", index=False)
    is_text = len(model.info()["columns"]) == 1
    given = rows["text"].tolist() if is_text else [tmp_path / "rows.csv"]
    assert_same(classify(tmp_path / "m.onnx", given), model, rows)


def test_the_export_reads_letters(text_encoder, tmp_path):
    rows = foreign(40, 1)
    rows.loc[:4, "text"] = ["", "Ｃard  ÉΣ\t😀", "包裹" * 3000, "lost card", "𠀋 \ue415"]
    assert_exported(learned(foreign(400, 0), encoder=text_encoder), rows, tmp_path)


def test_the_export_takes_texts_beside_columns(text_encoder, tmp_path):
    model, rows = learned(tickets(400, 0), encoder=text_encoder), tickets(40, 1)
    assert model.info()["letters"] == ["subject", "body", "shop"]
    rows.loc[1, "created_at"] = rows.loc[2, "body"] = rows.loc[3, "shop"] = ""
    rows.loc[4, ["subject", "body", "shop", "amount"]] = ["", "", "", np.nan]
    assert_exported(model, rows, tmp_path)


def test_the_export_takes_codes(tmp_path):
    rows = products(40, 1)
    rows.loc[1, "sku"], rows.loc[2, "sku"], rows.loc[3, "region"] = "N/A", " cbl-1-a ", ""
    rows.loc[4, ["sku", "ref", "region"]] = ""
    assert_exported(learned(products(150, 0)), rows, tmp_path)


def test_the_export_of_a_function_takes_the_text_beside_its_vectors(tmp_path):
    model = learned(foreign(90, 0), encoder=lambda texts: [[len(it), 1.0] for it in texts])
    export_onnx(model, tmp_path / "m.onnx")
    session, rows = onnxruntime.InferenceSession(tmp_path / "m.onnx"), foreign(20, 1)
    assert list(json.loads(session.get_modelmeta().custom_metadata_map["inputs"])) == ["X", "text"]
    feed = {"X": model.embed(rows).astype("f4"), "text": rows["text"].to_numpy(object)}
    assert_same(session.run(None, feed), model, rows)
    assert session.run(None, {name: it[:0] for name, it in feed.items()})[0].shape == (0,)
