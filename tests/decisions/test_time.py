"""A row's time: drift, erasing by it, and estimates that go forward or group near-copies."""

import numpy as np
import pandas as pd
import pytest

from memhead import MemheadError, Model
from memhead.heads.growing.readout.update import Basis, updated
from memhead.model.model import state_of
from tests import tiny


def drifting(n_rows=1200, seed=0, turn=0.85):
    """Six places have a label each. From the `turn` on, the first two have swapped theirs."""
    rng = np.random.default_rng(seed)
    places = rng.integers(6, size=n_rows)
    rows = pd.DataFrame(
        4 * np.eye(6)[places] + 0.5 * rng.normal(size=(n_rows, 6)), columns=[*"uvwxyz"]
    )
    labels = np.where((np.arange(n_rows) >= turn * n_rows) & (places < 2), 1 - places, places)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n_rows) // 4, "D")
    return rows.assign(day=days.strftime("%Y-%m-%d"), label=labels.astype(str))


def drift_of(model):
    return state_of(model).growing.answerer().readout.fit.drift


def held_after(before, after):
    basis = Basis.of(before.answerer().readout, before.memory)
    return updated(basis, after.memory, after.fitted_labels().rows)


def learned(rows, **options):
    model = Model()
    model.learn(rows, **options)
    return model


@pytest.fixture(scope="module")
def followed():
    return learned(drifting().sample(frac=1, random_state=0), record="inputs")


def test_newer_rows_outweigh_older_ones_near_them(followed):
    now = drifting(300, 1, turn=0)
    assert followed.info()["time_column"] == "day"
    assert followed.evaluate(now)["accuracy"] > 0.97
    assert followed.evaluate(now.drop(columns="day"))["accuracy"] > 0.97
    assert followed.compact().evaluate(now)["accuracy"] > 0.9
    assert learned(drifting(), time="none").evaluate(now)["accuracy"] < 0.85


def test_a_label_that_has_gone_quiet_is_not_forgotten():
    rows = drifting()
    model = learned(rows[(rows["label"] != "5") | (rows.index < 300)])
    now = drifting(600, 1, turn=0).query("label == '5'")
    report = model.evaluate(now)
    assert drift_of(model)
    assert (report["accuracy"] > 0.97, report["unknown_rate"] < 0.2) == (True, True)


def test_the_export_and_the_file_follow_too(followed, tmp_path):
    import onnxruntime

    from memhead.export import export_onnx as export

    now = drifting(100, 1, turn=0)
    followed.__copy__().save(tmp_path / "m")
    export(Model.load(tmp_path / "m"), tmp_path / "m.onnx")
    feed = {name: now[name].to_numpy() for name in "uvwxyz"} | {"day": np.full(100, 1.7e9)}
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    (confidence,) = session.run(
        ["confidence"], {it.name: feed[it.name] for it in session.get_inputs()}
    )
    assert confidence == pytest.approx(followed.predict(now).confidence, abs=1e-3)


@pytest.mark.parametrize("order", ["none", "by label", "by pairs of labels"])
def test_rows_that_do_not_drift_are_not_taken_to(order):
    rows = drifting(900, turn=1)
    rows[[*"uvwxyz"]] += 1.5 * np.random.default_rng(1).normal(size=(900, 6))
    if order != "none":
        turns = rows["label"].astype(int) // (1 if order == "by label" else 2)
        rows = rows.iloc[np.argsort(turns, kind="stable")].assign(day=rows["day"].to_numpy())
    model = learned(rows, record="vectors")
    assert drift_of(model) is None
    report = model.evaluate()
    assert report["forward"] == (order == "none")
    assert report["accuracy"] > 0.75


def test_an_estimate_goes_forward_and_an_audit_covers_all_rows():
    model = learned(drifting(600, turn=0.8), record="vectors")
    report = model.evaluate()
    assert report["rows"] == 300
    assert 0.85 < report["accuracy"] < 0.96  # The change could not have been known.
    audit = model.audit()
    assert audit["audited"] == 600
    early = {it["id"] for it in model.examples()[:480]}
    assert len(early & {it["id"] for it in audit["rows"]}) < 5


def test_erasing_goes_by_the_rows_own_time():
    rows = drifting(200)
    rows.loc[[3, 150], "day"] = ""
    model = learned(rows, record="vectors")
    assert model.erase(before="2024-01-11") == 39
    with pytest.raises(MemheadError, match="no zone"):
        model.erase(before="2024-01-11T00:00:01+09:00")
    assert model.erase(before="2024-01-11T00:00:01") == 4
    assert model.erase(before="2999-01-01") == 157


def test_a_log_that_was_set_aside_is_erased_by_the_rows_time_too(tmp_path):
    path, rows = tmp_path / "m", drifting(90).assign(id=[f"row-{it}-x" for it in range(90)])
    with Model.edit(path) as model:
        model.learn(rows[60:], id="id")
    backup = path.read_bytes()
    with Model.edit(path) as model:
        model.learn(rows[:60])
    path.write_bytes(backup)
    with Model.edit(path) as model:
        model.learn(drifting(9, 1).assign(id=[*"abcdefghi"]))
    with Model.edit(path) as model:
        model.erase(before="2024-01-06")
    left = b"".join(it.read_bytes() for it in tmp_path.rglob("log.sqlite"))
    assert (b"row-19-x" in left, b"row-20-x" in left) == (False, True)


def test_the_time_is_named_where_there_are_several_dates(memhead, followed):
    drifting(60).assign(born="1980-05-17").to_csv("rows.csv", index=False)
    memhead("learn", "two", "rows.csv", "--date", "born")
    assert Model.load("two").info()["time_column"] is None
    told = memhead("learn", "m", "rows.csv", "--date", "born", "--time", "Day").err
    assert "each row's time from 'day'" in told
    assert "memhead rebuild" in memhead("learn", "m", "rows.csv", "--time", "born", code=2).err
    assert "'when'" in memhead("learn", "new", "rows.csv", "--time", "when", code=2).err
    assert "Erased 8 rows" in memhead("erase", "m", "--before", "2024-01-03", "--yes").out
    assert "different columns" in memhead("merge", "m", "two", "--out", "both", code=2).err
    timeless = followed.rebuild(time="none")
    assert timeless.info()["time_column"] is None
    assert timeless.rebuild(time="day").erase(before="2024-01-03") == 8
    with pytest.raises(MemheadError, match="no table"):
        Model().learn(*tiny.blobs("ab", 5), time="day")


@pytest.mark.parametrize(("width", "noise"), [(6, 0.02), (200, 0.4)])
def test_near_copies_are_left_out_together(width, noise):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, width)).repeat(4, 0) + noise * rng.normal(size=(120, width))
    model = Model()
    model.learn(X, (np.arange(30) % 2).repeat(4), record="vectors")
    assert model.evaluate()["accuracy"] < 0.7
    assert len(model.audit()["rows"]) > 30
    with pytest.raises(MemheadError, match="promise"):
        model.calibrate(precision=0.8)


def test_a_tight_class_is_no_group_of_copies():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 200)).repeat(4, 0) + 0.1 * rng.normal(size=(120, 200))
    model = Model()
    model.learn(X, np.arange(30).repeat(4), record="vectors")
    assert model.evaluate()["accuracy"] == 1


def test_many_copies_of_a_text_on_other_days_are_known(text_encoder):
    texts = ["lost card", "money back"] * 100
    rows = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=200), "text": texts})
    model = Model(encoder=text_encoder)
    model.learn(rows.assign(label=[*"ab"] * 100))
    answers = model.predict(rows[:2].assign(day="2025-01-01"))
    assert (answers.labels, answers.unknown.any()) == (["a", "b"], False)
    assert state_of(model).growing.answerer().readout.fit.spacing > 1e-4


def test_a_dated_exception_wins_on_its_own_day_and_yields_to_newer_rows(tmp_path):
    import onnxruntime

    from memhead.export import export_onnx

    days = pd.date_range("2024-01-01", periods=240)
    rows = pd.DataFrame({"day": days, "shop": [*"pq"] * 120, "label": [*"ab"] * 120})
    model = Model(columns={"shop": "category"})
    model.learn(rows[:200], record="vectors")
    model.learn(exceptions := rows[200:204:2].assign(label="b"), correct=True)
    assert model.predict(rows[204:205]).labels == ["b"]
    model.learn(rows[204:238])
    asked = pd.concat([exceptions, rows[238:239]])
    assert model.predict(asked).labels == ["b", "b", "a"]
    export_onnx(model, tmp_path / "m.onnx")
    seconds = (asked["day"] - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    feed = {"day": seconds, "shop": asked["shop"].to_numpy(object)}
    (labels,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(["label"], feed)
    assert labels.tolist() == ["b", "b", "a"]


@pytest.mark.parametrize("n_corrected", [2, 50])
def test_a_dated_correction_wins_among_more_equal_rows_than_a_row_has_neighbours(n_corrected):
    days = pd.date_range("2020-01-01", periods=1200)
    rows = pd.DataFrame({"day": days, "shop": [*"pq"] * 600, "label": [*"ab"] * 600})
    exceptions = rows[: 20 * n_corrected : 20].assign(label="b")
    model = Model(columns={"shop": "category"})
    model.learn(rows.drop(exceptions.index), record="vectors")
    model.learn(exceptions, correct=True)
    answers = model.predict(exceptions)
    assert answers.labels == ["b"] * n_corrected
    assert answers.confidence.min() > 0.9
    for asked in (rows[-2:], rows[-2:].drop(columns="day")):
        assert model.predict(asked).labels == ["a", "b"]


def test_an_exception_that_does_not_spread_asks_for_no_new_fit():
    days = pd.date_range("2020-01-01", periods=400)
    rows = pd.DataFrame({"day": days, "shop": [*"pq"] * 200, "label": [*"ab"] * 200})
    model = Model(columns={"shop": "category"})
    model.learn(rows[1:398], record="vectors")
    model.learn(rows[:1].assign(label="b"), correct=True)
    before = state_of(model).growing
    model.learn(rows[398:])
    assert held_after(before, state_of(model).growing)


def test_a_correction_stops_spreading_at_once_when_newer_rows_go_against_it():
    days = pd.date_range("2020-01-01", periods=400)
    rows = pd.DataFrame({"day": days, "shop": [*"pq"] * 200, "label": [*"ab"] * 200})
    model = Model(columns={"shop": "category"})
    model.learn(rows[:390], record="vectors")
    model.learn(rows[390:394:2].assign(label="b"), correct=True)
    model.align()
    assert model.predict(rows[398:399]).labels == ["b"]
    model.learn(rows[394:398:2])
    assert model.predict(rows[398:399]).labels == ["a"]


def test_rows_that_are_taught_late_are_as_old_as_their_dates():
    rows = drifting()
    late = rows.iloc[[3, 600, 1199]]
    model = learned(rows.drop(late.index))
    before = state_of(model).growing
    model.learn(late)
    lags = np.sort(held_after(before, state_of(model).growing).readout.keys.lags[-3:])
    assert lags == pytest.approx([0, 596, 1196], abs=4)


def test_a_label_of_three_groups_of_copies_is_not_taken_for_a_tight_one():
    rng, model = np.random.default_rng(0), Model()
    X = rng.normal(size=(30, 200)).repeat(4, 0) + 0.1 * rng.normal(size=(120, 200))
    model.learn(X, np.arange(10).repeat(12), record="vectors")
    assert model.evaluate()["accuracy"] < 0.3
