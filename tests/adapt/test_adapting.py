"""`Model.adapt`: what it gains, what it reads, and what it refuses."""

import contextlib
import copy
import logging
import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from torch.optim.optimizer import register_optimizer_step_post_hook

from memhead import MemheadError, Model, NoGainError
from memhead.encoders.tuning import Spot
from memhead.model.model import state_of
from memhead.storage import container
from memhead.storage.migrations import FORMAT
from tests.adapt import making
from tests.adapt.making import LABELS, learned, rows

NEW = rows(600, seed=1)


def tuning(model):
    return state_of(model).vectorizer.tuned_encoder.identity.tuning.digest


def test_it_gains_on_new_rows_about_what_it_estimates(frozen, adapted):
    before, after = (it.evaluate(NEW)["accuracy"] for it in (frozen, adapted))
    assert after > before + 0.2
    notes = adapted.info()["adapted"]
    assert notes["before"]["accuracy"] == pytest.approx(before, abs=0.12)
    assert notes["after"]["accuracy"] == pytest.approx(after, abs=0.08)
    assert notes["rows"] + notes["held_out"] == adapted.info()["rows"] == len(rows())
    assert frozen.info()["adapted"] is None


def test_the_rows_stay_and_new_labels_are_learned(frozen, adapted):
    def listed(model):
        return [(it["id"], it["label"], it["input"]) for it in model.examples()]

    assert listed(adapted) == listed(frozen)
    later = copy.copy(adapted)
    later.learn(rows(90, labels=("taxes",)))
    assert later.evaluate(rows(90, seed=1, labels=("taxes",)))["accuracy"] > 0.4


def test_a_file_and_a_pickle_hold_the_tuning(frozen, adapted, tmp_path):
    copy.copy(adapted).save(tmp_path / "m")
    vectors = adapted.embed(NEW[:9])
    assert np.abs(vectors - frozen.embed(NEW[:9])).max() > 0.01
    for twin in (Model.load(tmp_path / "m"), pickle.loads(pickle.dumps(adapted))):
        assert_array_equal(twin.embed(NEW[:9]), vectors)
        assert twin.info()["adapted"] == adapted.info()["adapted"]
        assert_array_equal(
            state_of(twin).head.tuned_on.prints, state_of(adapted).head.tuned_on.prints
        )


@pytest.mark.parametrize("spot", [{"dtype": "O"}, {"dtype": "u1"}, {"offset": -4}, {"offset": 0.5}])
def test_a_file_whose_tuning_is_not_of_floats_in_the_encoder_is_refused(adapted, spot, tmp_path):
    arrays, meta = state_of(adapted).pack()
    first = meta["inputs"]["tuning"]["weights"][0]
    first[1] = Spot(*first[1])._replace(**spot)
    container.write(tmp_path / "m", container.pack(FORMAT, arrays, meta))
    with pytest.raises(MemheadError, match="does not hold a model"):
        Model.load(tmp_path / "m")


def test_vectors_and_models_of_the_plain_encoder_are_refused(frozen, adapted, tmp_path):
    with pytest.raises(MemheadError, match="different encoders"):
        copy.copy(adapted).merge(frozen)
    frozen.embed_to(tmp_path / "plain.npz", NEW[:9])
    with pytest.raises(MemheadError, match="another encoder"):
        adapted.predict(tmp_path / "plain.npz")


def test_a_rebuild_keeps_the_tuning_unless_it_names_an_encoder(bert, frozen, adapted, caplog):
    for settings in ({"max_units": 200}, {"pooling": "max"}):
        rebuilt = adapted.rebuild(**settings)
        assert tuning(rebuilt) == tuning(adapted)
        assert rebuilt.evaluate()["rows"] == adapted.info()["adapted"]["held_out"]
    plain = adapted.rebuild(bert)
    assert "not adapted" in caplog.text
    assert_array_equal(plain.embed(NEW[:9]), frozen.embed(NEW[:9]))
    assert not state_of(plain).head.tuned_on


def test_no_gain_is_an_error_that_has_the_estimate(frozen, monkeypatch):
    monkeypatch.setattr("memhead.nn._tuner._MOST_STEPS", 1)
    monkeypatch.setattr("memhead.nn._tuner._BACKBONE_RATE", 0.0)
    with pytest.raises(NoGainError, match=r"does not help.*held-out rows") as raised:
        frozen.adapt()
    assert raised.value.estimate["before"] == raised.value.estimate["after"]


@pytest.mark.usefixtures("any_gain")
class TestInputs:
    FEW = rows(90)

    @pytest.fixture
    def wanted(self, bert):
        return tuning(learned(bert, self.FEW).adapt())

    @pytest.mark.parametrize("record", ["vectors", None])
    def test_data_stands_in_for_inputs_that_were_not_kept(self, bert, wanted, record):
        model = learned(bert, self.FEW, record)
        with pytest.raises(MemheadError, match="data"):
            model.adapt()
        with pytest.raises(MemheadError, match=r"Give (all|just) the rows"):
            model.adapt(self.FEW[1:])
        new = model.adapt(self.FEW)
        assert tuning(new) == wanted
        assert new.info()["record"] == model.info()["record"]
        assert not (record and any(row["input"] for row in new.examples()))

    @pytest.mark.parametrize("mode", ["none", "vectors", "inputs"])
    def test_a_record_that_lacks_rows_hands_on_its_mode_and_what_it_skips(
        self, bert, mode, tmp_path
    ):
        first = [{"text": it["text"], "label": it["label"]} for it in self.FEW]
        first, second = making.write(tmp_path / "first.csv", first), rows(9, 1, ("taxes",))
        with Model.edit(tmp_path / "m", encoder=bert) as model:
            model.learn(first, record="none")
            model.learn(second, record="vectors")
            model.describe({"hi": "hello"})
        with Model.edit(tmp_path / "m") as model:
            model.erase(second[0]["id"])
            model.learn(third := rows(3, seed=2), record=mode)
        model = Model.load(tmp_path / "m")
        model.adapt([first, making.write(tmp_path / "rest.csv", second[1:] + third)]).save(
            tmp_path / "new"
        )
        with Model.edit(tmp_path / "new") as new:
            assert new.info()["labels"] == model.info()["labels"]
            assert new.info()["record"] == {"keeps": mode, "rows": 102 * (mode != "none")}
            assert new.learn(first).rows == 0
            lesson = new.learn(second + third)
            assert (lesson.rows, lesson.n_erased) == (0, 1)

    def test_a_target_outlasts_the_record_that_it_was_set_on(self, bert):
        easy = [
            it | {"text": " ".join(it["text"].split()[:1] * 3) + f" {it['text']}"}
            for it in rows(300)
        ]
        model = learned(bert, easy[150:], None)
        model.calibrate(easy[:150], precision=0.5, keep=0.7)
        new = model.adapt(easy[150:])
        new.learn(rows(3, seed=1, labels=("taxes",)), record="vectors")
        new.erase("1-0")
        assert len(state_of(new).evidence) >= new.info()["adapted"]["held_out"]
        assert (state_of(new).keep, new.info()["target"]["precision"]) == (0.7, 0.5)

    def test_rows_with_the_texts_of_held_out_ones_are_not_tuned_on(self, bert):
        def table(first):
            sized = enumerate(self.FEW, first)
            return [{"text": it["text"], "size": at / 2, "label": it["label"]} for at, it in sized]

        model = Model(encoder=bert, columns={"text": "text"})
        model.learn(table(0), record="inputs")
        new = model.adapt(table(1)[::-1])
        assert tuning(new) == tuning(model.adapt())
        assert new.evaluate()["rows"] == 90 - new.info()["adapted"]["rows"] > 0

    @pytest.mark.parametrize("change", ["learn", "erase"])
    def test_a_change_to_the_file_in_the_meantime_is_not_lost_unsaid(
        self, bert, change, tmp_path, caplog
    ):
        learned(bert, self.FEW).save(tmp_path / "m")
        waiting = [rows(3, seed=1) if change == "learn" else self.FEW[0]["id"]]

        def progress(stage, *_):
            if stage == "Tuning" and waiting:
                with Model.edit(tmp_path / "m") as served:
                    getattr(served, change)(waiting.pop())

        refusal = pytest.raises(MemheadError, match="has changed since")
        with refusal if change == "erase" else contextlib.nullcontext():
            Model.load(tmp_path / "m").adapt(progress=progress)
        assert ("lacks those changes" in caplog.text) == (change == "learn")

    def test_the_caller_s_modes_of_pytorch_change_nothing(self, bert, wanted):
        torch.set_default_dtype(torch.float64)
        try:
            with torch.inference_mode():
                assert tuning(learned(bert, self.FEW).adapt()) == wanted
        finally:
            torch.set_default_dtype(torch.float32)

    @pytest.mark.parametrize("has_ids", [True, False])
    def test_adapting_again_after_an_erase_is_as_if_the_row_had_never_been(
        self, bert, has_ids, caplog
    ):
        data = [{k: it for k, it in row.items() if has_ids or k != "id"} for row in self.FEW]
        model = learned(bert, data, "vectors", id="id" if has_ids else None).adapt(data)
        model.erase(model.examples()[0]["id"])
        assert "have seen" in caplog.text
        assert "Adapting again" in caplog.text
        again, never = model.adapt(data), learned(bert, self.FEW[1:]).adapt()
        assert tuning(again) == tuning(never) != tuning(model)

    def test_mended_labels_count_and_not_those_of_the_data(self, bert):
        model = learned(bert, self.FEW, "vectors")
        model.relabel({row["id"]: "cards" for row in self.FEW[:9]})
        mended = [row | {"label": "cards"} for row in self.FEW[:9]] + self.FEW[9:]
        assert tuning(model.adapt(self.FEW)) == tuning(learned(bert, mended).adapt())

    def test_other_rows_are_tuned_on_and_are_no_test_if_learned_later(self, bert, caplog):
        others = rows(30, seed=5)
        new = learned(bert, self.FEW).adapt([*others, {"text": "tax", "label": "taxes"}])
        assert "30 rows of the data are not in the model" in caplog.text
        assert "Left out 1 row." in caplog.text
        assert (new.info()["rows"], new.info()["adapted"]["rows"]) == (90, 30)
        new.learn(others)
        assert new.evaluate()["rows"] == 90

    def test_a_description_needs_no_kept_input(self, bert):
        model = learned(bert, self.FEW, "vectors")
        model.describe({"taxes": "income form"})
        assert model.adapt(self.FEW).descriptions() == model.descriptions()


def test_several_labels_a_row(bert):
    data = [
        row | {"label": [row["label"], *["first"] * (row["label"] != "cards")]} for row in rows()
    ]
    model = learned(bert, [*data, {"text": "tax form", "label": []}], multi_label=True)
    new = making.adapted(model)
    notes = new.info()["adapted"]
    assert notes["after"]["accuracy"] > notes["before"]["accuracy"] + 0.1
    assert new.evaluate()["rows"] == notes["held_out"]


@pytest.mark.usefixtures("any_gain")
def test_two_texts_beside_columns_in_which_the_same_text_may_be_held_out(bert):
    data = [
        row | {"note": "" if at % 2 else "tax form", "size": at or None, "shop": "ab"[at % 2]}
        for at, row in enumerate(rows(30) * 4)
    ]
    model = Model(encoder=bert, columns={"size": "number", "shop": "category"})
    model.learn(
        [{k: it for k, it in row.items() if k != "id"} for row in data],
        text=["text", "note"],
        record="inputs",
    )
    new = model.adapt()
    assert new.info()["columns"] == model.info()["columns"]
    assert new.info()["adapted"]["held_out"] == state_of(new).head._examples().can_test.sum() == 24


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda bert, _: learned(bert, rows(30)), "too few to tell"),
        (lambda bert, _: learned(bert, rows(90, labels=LABELS[:1])), "all have one label"),
        (lambda _, graph: learned(graph, rows(90)), "safetensors are not beside it"),
        (lambda *_: learned(lambda it: np.ones((len(it), 4)), ["a"], labels=["a"]), "a function"),
        (lambda *_: learned(None, [{"size": 1.5, "label": "a"}]), "no encoder of texts or photos"),
        (lambda *_: Model(), "no labels"),
    ],
)
def test_what_cannot_be_adapted(make, message, bert, text_encoder):
    with pytest.raises(MemheadError, match=message):
        make(bert, text_encoder).adapt()


@pytest.mark.parametrize("minutes", [0, -1, float("nan"), "5", True])
def test_minutes_are_a_number_above_zero(frozen, minutes):
    with pytest.raises(MemheadError, match="`minutes` must be"):
        frozen.adapt(minutes=minutes)


class Stop(Exception):
    pass


@pytest.mark.usefixtures("any_gain")
def test_a_run_that_resumes_equals_an_unbroken_one(bert, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("memhead.nn._tuner._MOST_STEPS", 12)
    monkeypatch.setattr("memhead.nn._tuner._SECONDS_BETWEEN_SAVES", 0)
    model, path, steps = learned(bert, rows(90)), tmp_path / "run", []

    def progress(stage, *_):
        steps.extend([stage] * (stage == "Tuning"))
        if stage == "Tuning" and len(steps) == 7:
            raise Stop

    with pytest.raises(Stop):
        model.adapt(checkpoint=path, progress=progress)
    caplog.set_level(logging.INFO, "memhead")
    assert tuning(model.adapt(checkpoint=path, progress=progress)) == tuning(model.adapt())
    assert len(steps) == 12
    assert "Resuming" in caplog.text
    other = learned(bert, rows(90, seed=2))
    assert tuning(other.adapt(checkpoint=path)) == tuning(other.adapt())
    assert "starts afresh" in caplog.text


def test_another_file_is_not_taken_for_a_checkpoint(bert, tmp_path):
    (path := tmp_path / "notes").write_text("mine")
    with pytest.raises(MemheadError, match=r"not a checkpoint.*Move or delete"):
        learned(bert, rows(90)).adapt(checkpoint=path)
    assert path.read_text() == "mine"


@pytest.mark.usefixtures("any_gain")
def test_it_keeps_to_its_minutes_by_a_clock_in_which_a_step_takes_ten_seconds(
    frozen, monkeypatch, tmp_path
):
    class Time:
        now = 1.0

        def monotonic(self):
            return self.now

    time, shares = Time(), []
    for module in ("memhead.nn._tuner", "memhead.model.adapt.clock"):
        monkeypatch.setattr(f"{module}.time", time)

    def progress(stage, _, done):
        time.now += 5 * (stage == "Scoring")
        shares.extend([done] * (stage == "Tuning"))

    def tick(*_):
        time.now += 10

    with register_optimizer_step_post_hook(tick):
        first = frozen.adapt(minutes=3, progress=progress, checkpoint=tmp_path / "run")
        assert 150 < time.now <= 181
        assert shares == sorted(shares)
        assert 0.7 < shares[-1] < 1
        with pytest.raises(MemheadError, match="no time to tune"):
            frozen.adapt(minutes=0.5, progress=progress)
        start = time.now
        with pytest.raises(MemheadError, match="ran out before"):
            frozen.adapt(minutes=0.05, progress=progress)
        assert time.now - start == 5
        # A tuning that was hurried to its end serves again, unless there is now more time.
        for minutes in (3, 4):
            again = frozen.adapt(minutes=minutes, checkpoint=tmp_path / "run")
            assert (tuning(again) == tuning(first)) == (minutes == 3)
