"""A file that `predict` wrote, and that a person has checked, as a model's first lesson."""

import pandas as pd
import pytest

from memhead import MemheadError, Model
from tests import tiny

TICKETS = pd.DataFrame(tiny.texts("cards", "refunds", "taxes"), columns=["text", "label"])


@pytest.mark.parametrize("label", ["label", "checked"])
def test_the_answers_own_columns_are_no_inputs(label, text_encoder):
    first = Model(encoder=text_encoder)
    first.learn(TICKETS, record="inputs")
    answers = pd.DataFrame(first.predict(TICKETS[["text"]], top=2, explain=1, echo=True).to_dict())
    assert {"confidence_2", "rival_label", "example_1_input", "words"} < set(answers)
    second = Model(encoder=text_encoder)
    second.learn(answers.assign(**{label: TICKETS["label"]}), label=label)
    assert second.info()["columns"] == {"text": "text"}


def test_columns_that_only_share_those_names_are_inputs():
    sizes = [0.5, 1.5, 2.5, 3.5, 4.5, 5.5]
    model = Model()
    model.learn(pd.DataFrame({"confidence": sizes, "unknown": sizes[::-1], "label": [*"aaabbb"]}))
    assert set(model.info()["columns"]) == {"confidence", "unknown"}


@pytest.mark.parametrize("verb", ["learn", "evaluate", "calibrate", "adapt"])
def test_a_mistyped_option_is_refused_with_or_without_data(verb):
    for data in ([TICKETS], [] if verb != "learn" else [TICKETS]):
        with pytest.raises(MemheadError, match=r"no option 'lable'.*'label'"):
            getattr(Model(), verb)(*data, lable="topic")


def test_labels_with_no_data_are_refused():
    with pytest.raises(MemheadError, match="no data"):
        Model().evaluate(None, ["a"])


@pytest.mark.parametrize("prefix", ["", "new_"])
def test_of_the_pages_download_only_a_persons_labels_are_learned(prefix, text_encoder):
    who = ["user", "model", ""] * 12
    added = {
        "label": TICKETS["label"].where([bool(it) for it in who], ""),
        "decided_by": who,
        "confidence": ["0.9" * (it == "model") for it in who],
        "row_key": [f"r{it:016x}~abcdef" for it in range(36)],
    }
    download = TICKETS.assign(**{prefix + name: cells for name, cells in added.items()})
    model = Model(encoder=text_encoder)
    assert model.learn(download, label=f"{prefix}label").rows == 12
    assert set(model.info()["columns"]) == ({"text", "label"} if prefix else {"text"})
    if prefix:  # The file's own labels are nobody's guess.
        assert Model(encoder=text_encoder).learn(download).rows == 36
