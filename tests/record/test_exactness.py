"""Whatever is mended, the file is that of a model which never had the mistake."""

import contextlib
import itertools
import shutil
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from unittest import mock

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from memhead import Model
from memhead.model.feed import training
from memhead.model.model import state_of
from memhead.storage import container, upkeep

OPTIONS = {"columns": {"size": "number", "age": "number", "town": "category"}, "max_units": 4}
KILLS = {"before the model": (container, "write"), "after it": (upkeep, "_prune_copies")}
picks = st.integers(0, 999)
ways = st.sampled_from(["edit", "save", *KILLS])


class Killed(BaseException):
    pass


@dataclass(frozen=True)
class Row:
    id: str
    input: int
    label: str
    change: int
    corrects: bool = False
    has_id: bool = True

    def cells(self):
        size, age = np.random.default_rng(self.input).normal(size=2).tolist()
        known = {
            "id": self.id if self.has_id else "",
            "size": size,
            "town": f"town {self.input % 5}",
        }
        return known | {"age": age if self.input % 3 else None}


def rows_in(steps):
    for step in steps:
        if step[0] == "merge":
            yield from rows_in(step[1])
        elif step[0] == "learn":
            yield from step[1]


def mapped(steps, change):
    """Give each row to `change`, which returns it, another row or None."""
    by_kind = {
        "merge": lambda it: mapped(it, change),
        "learn": lambda it: [*filter(None, map(change, it))],
    }
    return [(kind, by_kind.get(kind, tuple)(content)) for kind, content in steps]


def replaces(correction, row):
    return row.id == correction.id if correction.has_id else row.input == correction.input


def live_rows(steps):
    rows = list(rows_in(steps))
    return [
        a
        for at, a in enumerate(rows)
        if not any(b.corrects and replaces(b, a) for b in rows[at + 1 :])
    ]


def marked_as_corrections(corrects):
    """Without a record nothing is replaced, but the head is told what the rows are."""
    learn_part = training.learn_part
    return mock.patch.object(
        training, "learn_part", lambda *it: learn_part(*it[:2], corrects, None)
    )


def plainly_taught(steps, live):
    """The reference: only the verbs that need no record, on a model that has none."""
    model = Model(**OPTIONS)
    for kind, content in steps:
        if kind == "learn" and (rows := [row for row in content if any(row is it for it in live)]):
            with marked_as_corrections(rows[0].corrects):
                model.learn([it.cells() for it in rows], [it.label for it in rows], align=False)
        elif kind == "merge" and (other := plainly_taught(content, live)).labels:
            model.merge(other, align=False)
        elif kind == "join" and (parts := [it for it in content[:2] if it in model.labels]):
            if len(parts) + (content[2] in model.labels) > 1:
                model.join(*parts, into=content[2], align=False)
            else:
                model.rename(parts[0], content[2])
    return model


def contents(model):
    arrays, meta = state_of(model).pack()
    arrays.pop("head.member_stamps", None)  # They number the corrections that there once were.
    plain = {name: (it.dtype, it.shape, it.tobytes()) for name, it in arrays.items()}
    return plain, meta["head_state"]["labels"], meta["categories"]


class Mending(RuleBasedStateMachine):
    @initialize(has_base=st.booleans())
    def start(self, has_base):
        self.folder = Path(tempfile.mkdtemp())
        self.path, self.numbers = self.folder / "m", itertools.count()
        rows = [self.new_row(label, 0 if has_base else 1) for label in "aabbaabaab"]
        with Model.edit(self.path, **OPTIONS) as model:
            self.teach(model, rows)
        if has_base:
            shutil.rmtree(self.folder / "m.log")
        self.steps, self.earlier, self.backups = [("learn", rows)], [], []
        self.n_removals, self.renames = 0, []

    def teardown(self):
        if hasattr(self, "folder"):
            shutil.rmtree(self.folder)

    def new_row(self, label, change):
        return Row(f"row {(number := next(self.numbers))}", number, label, change)

    def teach(self, model, rows, **options):
        cells, labels = [row.cells() for row in rows], [row.label for row in rows]
        model.learn(cells, labels, id="id", again=True, align=False, **options)

    def today(self, label):
        for kind, content in self.steps:
            label = content[2] if kind == "join" and label in content[:2] else label
        return label

    def called_then(self, label, row):
        """The name that a label had when a row was taught."""
        for step in reversed(self.steps):
            if row in rows_in([step]):
                break
            if step[0] == "join" and step[1] in self.renames and step[1][2] == label:
                label = step[1][0]
        return label

    def label(self, pick):
        labels = [*Model.load(self.path).labels, f"new {next(self.numbers)}"]
        return labels[pick % len(labels)]

    def recorded(self):
        return [row for row in live_rows(self.steps) if row.change]

    def with_ids(self):
        return [row for row in self.recorded() if row.has_id]

    def next_change(self):
        return len(Model.history(self.path)) + 1

    def change(self, way, verb, steps, is_final=False):
        """Apply `verb`. Killed before the model is replaced, it has not happened."""
        killing = contextlib.nullcontext()
        if way in KILLS:
            owner, name = KILLS[way]
            real, before = getattr(owner, name), self.path.stat().st_ino

            def dying(*arguments):
                if name == "write" or self.path.stat().st_ino != before:
                    raise Killed
                return real(*arguments)

            killing = mock.patch.object(owner, name, dying)
        n_changes = len(Model.history(self.path))
        with contextlib.suppress(Killed), killing:
            if way == "save" and n_changes:
                verb(model := Model.load(self.path))
                model.save(self.path)
            else:
                with Model.edit(self.path) as model:
                    verb(model)
        if len(Model.history(self.path)) > n_changes:
            self.n_removals += is_final
            self.earlier = [] if is_final else [*self.earlier, self.steps][-upkeep.MOST_UNDOS :]
            self.steps = steps

    @rule(labels=st.lists(picks, min_size=1, max_size=9), way=ways)
    def learn(self, labels, way):
        names, change = [self.label(it) for it in labels[:3]], self.next_change()
        rows = [self.new_row(names[it % len(names)], change) for it in labels]
        self.change(way, lambda it: self.teach(it, rows), [*self.steps, ("learn", rows)])

    @precondition(with_ids)
    @rule(
        pick=picks,
        label=picks,
        same=st.sampled_from(["id", "input"]),
        has_id=st.booleans(),
        way=ways,
    )
    def correct(self, pick, label, same, has_id, way):
        old = self.with_ids()[pick % len(self.with_ids())]
        row = self.new_row(self.label(label), self.next_change())
        same = {same: getattr(old, same), "has_id": has_id or same == "id"}
        rows = [replace(row, corrects=True, **same)]
        self.change(
            way, lambda it: self.teach(it, rows, correct=True), [*self.steps, ("learn", rows)]
        )

    def without(self, doomed):
        """What the doomed rows had replaced goes with them."""
        live = live_rows(self.steps)
        steps = mapped(self.steps, lambda row: None if row in doomed else row)
        while revived := [row for row in live_rows(steps) if row not in live]:
            steps = mapped(steps, lambda row, revived=revived: None if row in revived else row)
        return steps

    @precondition(lambda self: len(self.with_ids()) > 3)
    @rule(chosen=st.lists(picks, min_size=1, max_size=3), way=ways)
    def erase(self, chosen, way):
        ids = {self.with_ids()[it % len(self.with_ids())].id for it in chosen}
        steps = self.without([row for row in rows_in(self.steps) if row.id in ids])
        self.change(way, lambda it: it.erase(*ids, align=False), steps, is_final=True)

    @precondition(with_ids)
    @rule(pick=picks, label=picks, way=ways)
    def relabel(self, pick, label, way):
        row, new = self.with_ids()[pick % len(self.with_ids())], self.label(label)
        then = self.called_then(new, row)
        if self.today(row.label) != new:
            steps = mapped(self.steps, lambda it: replace(it, label=then) if it == row else it)
            self.change(way, lambda it: it.relabel({row.id: new}, align=False), steps)

    @rule(first=picks, second=picks, into=picks, way=ways)
    def join_or_rename(self, first, second, into, way):
        known, new = Model.load(self.path).labels, self.label(into)
        parts = [known[it % len(known)] for it in (first, second)]
        steps = [
            *self.steps,
            (
                "join",
                (*(it if it != new else None for it in (*dict.fromkeys(parts), None)[:2]), new),
            ),
        ]
        if len({*parts, *[new] * (new in known)}) > 1:
            self.change(way, lambda it: it.join(*parts, into=new, align=False), steps)
        elif new not in known:
            self.renames.append(steps[-1][1])
            self.change(way, lambda it: it.rename(parts[0], new), steps)

    @precondition(lambda self: len(Model.load(self.path).labels) > 2)
    @rule(pick=picks, way=ways)
    def forget(self, pick, way):
        label = Model.load(self.path).labels[pick % 3]
        steps = self.without([it for it in rows_in(self.steps) if self.today(it.label) == label])
        self.change(way, lambda it: it.forget(label, align=False), steps, is_final=True)

    @rule(labels=st.lists(picks, min_size=2, max_size=6), way=st.sampled_from(["edit", *KILLS]))
    def merge(self, labels, way):
        names, other = [self.label(it) for it in labels[:2]], self.folder / f"{next(self.numbers)}"
        rows = [self.new_row(names[it % 2], -1) for it in labels]
        with Model.edit(other, **OPTIONS) as model:
            self.teach(model, rows)
        steps = [*self.steps, ("merge", [("learn", rows)])]
        self.change(way, lambda it: it.merge(Model.load(other), align=False), steps)

    @precondition(lambda self: self.earlier)
    @rule()
    def undo(self):
        Model.undo(self.path)
        self.steps, self.n_removals = self.earlier.pop(), self.n_removals + 1

    @precondition(lambda self: len({row.change for row in self.recorded() if row.change > 0}) > 1)
    @rule(pick=picks)
    def undo_one_lesson(self, pick):
        change = (changes := sorted({it.change for it in self.recorded() if it.change > 0}))[
            pick % len(changes)
        ]
        history = Model.history(self.path)
        standing = [it["change"] for it in history if not it["undone"] and it["action"] != "undo"]
        if change != standing[-1]:
            Model.undo(self.path, change)
            self.n_removals += 1
            self.earlier = [*self.earlier, self.steps][-upkeep.MOST_UNDOS :]
            self.steps = mapped(self.steps, lambda row: None if row.change == change else row)

    def stored(self):
        return {it: it.read_bytes() for it in self.folder.glob("m*.log/*")}

    @rule()
    def back_up(self):
        self.backups.append((self.path.read_bytes(), self.steps, self.n_removals))

    def whole_backups(self):
        """Those whose rows the log still has all of, and that no later version is a twin of."""
        files = [it[0] for it in self.backups]
        return [it for it in self.backups if it[2] == self.n_removals and files.count(it[0]) == 1]

    @precondition(whole_backups)
    @rule(pick=picks)
    def restore(self, pick):
        chosen = self.whole_backups()[pick % len(self.whole_backups())]
        if chosen[0] != self.path.read_bytes():
            self.back_up()  # The newer file can be put back in its turn.
            logs, self.steps, self.earlier = self.stored(), chosen[1], []
            self.path.write_bytes(chosen[0])
            with Model.edit(self.path) as model:
                self.teach(model, [self.new_row("a", 0)], dry_run=True)
            assert self.stored() == logs

    @rule(is_used=st.booleans())
    def move_away_and_back(self, is_used):
        loaded, away = Model.load(self.path), self.path.rename(self.folder / "away")
        if is_used:  # Another model is made under its name.
            with Model.edit(self.path, **OPTIONS) as model:
                self.teach(model, [self.new_row(label, 1) for label in "xy"])
        else:
            assert contents(loaded) == contents(Model.load(away))
        away.replace(self.path)

    @rule(by_copy=st.booleans())
    def replace_and_put_back(self, by_copy):
        own, other = self.path.read_bytes(), Model(**OPTIONS)
        self.teach(other, [self.new_row(label, 0) for label in "xy"])
        other.save(target := self.folder / "other" if by_copy else self.path, overwrite=True)
        if by_copy:
            shutil.copyfile(target, self.path)
        with Model.edit(self.path) as model:
            self.teach(model, [self.new_row("x", 1)])
        assert len(Model.history(self.path)) == len(model.examples()) == 1
        self.path.write_bytes(own)

    @invariant()
    def it_never_had_the_mistakes(self):
        model = Model.load(self.path)
        assert contents(model) == contents(plainly_taught(self.steps, live_rows(self.steps)))
        wanted = [(row.id * row.has_id, self.today(row.label)) for row in self.recorded()]
        assert model.info()["record"]["rows"] == len(wanted)
        if wanted:
            found = [(it["id"], it["label"]) for it in model.examples()]
            assert [(at if " " in at else "", label) for at, label in found] == wanted
        if len(wanted) == model.info()["rows"]:
            assert contents(unaligned(model.rebuild())) == contents(model)


def unaligned(model):
    model._state = replace(model._state, alignment_due=False)
    return model


TestMending = Mending.TestCase
TestMending.settings = settings(settings.default, max_examples=30, stateful_step_count=14)
