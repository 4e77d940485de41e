"""The help is whole on a narrow screen, and its examples can be typed."""

import re
import shlex

import pytest
import typer

from memhead.cli import app
from tests import tiny


def commands(command, words=()):
    yield words, command
    for name, below in getattr(command, "commands", {}).items():
        yield from commands(below, (*words, name))


COMMANDS = dict(commands(typer.main.get_command(app)))


def parse(words):
    """Raise if the command, an option or a value is wrong, and run nothing."""
    name = max((it for it in COMMANDS if it == tuple(words[: len(it)])), key=len)
    assert not hasattr(COMMANDS[name], "commands")
    COMMANDS[name].make_context(name[-1], words[len(name) :])
    return name


@pytest.mark.parametrize("words", COMMANDS, ids=lambda words: " ".join(("memhead", *words)))
def test_help_is_whole_at_80_columns_and_ends_with_examples(memhead, monkeypatch, words):
    monkeypatch.setenv("COLUMNS", "80")
    shown, command = memhead(*words, "--help").out, COMMANDS[words]
    assert max(map(len, shown.splitlines())) < 80
    summaries = [it.help.partition("\n\n")[0] for it in getattr(command, "commands", {}).values()]
    for text in (command.help, *summaries, *(it.help for it in command.params)):
        assert text
        assert " ".join(text.split()) in " ".join(shown.split())

    _, examples = re.split(r"\nExamples?:\n", shown)
    assert examples.strip()
    for line in examples.splitlines():
        program, *typed = shlex.split(line.partition(" > ")[0])
        assert (program, parse(typed)[: len(words)]) == ("memhead", words)


def test_commands_stand_under_their_jobs(memhead):
    sections = dict(it.partition(":\n")[::2] for it in memhead("--help").out.split("\n\n"))
    assert "Commands" not in sections
    for job, name in {"Teach": "learn", "Check": "eval", "Experiment": "bench"}.items():
        assert f"  {name}  " in sections[job]


def test_an_explanation_says_once_what_its_made_up_ids_are(memhead, text_encoder):
    rows = tiny.texts("cards", "refunds")
    tiny.write_csv("t.csv", rows)
    tiny.write_csv("ids.csv", [(n, *it) for n, it in enumerate(rows)], ("id", "text", "label"))

    def explained(model, *lesson):
        memhead("learn", model, *lesson, "--encoder", text_encoder)
        return memhead("predict", model, "t.csv", "t.csv", "--explain", 2)

    found = explained("my model", "t.csv")
    assert found.err.count("--record inputs") == 1
    (listed,) = memhead(*shlex.split(found.err.splitlines()[1])[1:]).rows
    assert (listed["id"], listed["source"]) == (found.rows[0]["example_1_id"], "t.csv")
    assert not explained("kept", "t.csv", "--record", "inputs").err
    assert not explained("named", "ids.csv").err
