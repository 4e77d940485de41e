"""`Predictions.to_dict` gives the columns that the command writes."""

import io
from pathlib import Path

import pandas as pd
import polars as pl
from pandas.testing import assert_frame_equal

from memhead import Model
from tests import tiny
from tests.model.test_tables import orders


def test_a_frame_of_it_is_the_commands_csv(memhead):
    # One input is named like an answer's column, and the labels' column is not.
    frame = orders().rename(columns={"Price": "confidence", "label": "kind"})
    frame.to_csv("t.csv", index=False)
    memhead("learn", "m", "t.csv", "--label", "kind", "--record", "inputs")
    memhead("calibrate", "m", "--precision", 0.8)
    written = memhead("predict", "m", "t.csv", "--top", 9, "--explain", 1, "--echo").out
    columns = Model.load("m").predict(Path("t.csv"), top=9, explain=1, echo=True).to_dict()
    assert {"review", "label_3", "rival_input", "answer_confidence", "input_kind"} < {*columns}
    again = pd.DataFrame(columns).to_csv(index=False)
    assert_frame_equal(*(pd.read_csv(io.StringIO(it)) for it in (again, written)), rtol=1e-5)
    assert pl.DataFrame(columns).to_dict(as_series=False) == columns


def test_several_labels_a_row_are_also_lists(text_encoder):
    rows = [*tiny.texts("cards", "refunds"), *[("card lost money back", "cards;refunds")] * 6]
    model = Model(encoder=text_encoder)
    model.learn(*zip(*rows, strict=True), multi_label=True)
    columns = model.predict(["", "card lost money back", "pin card"], top=2).to_dict()
    assert columns["label"] == ["", "cards;refunds", "cards"]
    assert columns["labels"] == [[], ["cards", "refunds"], ["cards"]]
    assert list(map(len, columns["confidences"])) == [0, 2, 1]
    assert columns["label_2"][1:] == [None, "refunds"]
    assert pd.DataFrame(columns)["confidence"].dtype == float
    assert pl.DataFrame(columns).schema["labels"] == pl.List(pl.String)
    assert pl.DataFrame(model.predict([]).to_dict()).shape == (0, 4)
