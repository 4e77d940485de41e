"""With several labels a row too, a mended model is the one that never had the mistake."""

import itertools
import shutil
import tempfile
from pathlib import Path

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from memhead import Model
from tests.record.test_exactness import contents, mapped, rows_in

OPTIONS = {"columns": {"size": "number", "town": "category"}, "max_units": 1}
"""So few units make the sample drop rows."""
seeds = st.integers(0, 999)


def teach(model, rows, **options):
    if rows:
        model.learn(rows, multi_label=True, align=False, **options)
    return model


def plainly_taught(steps):
    model = Model(**OPTIONS)
    for kind, content in steps:
        if kind == "merge":
            model.merge(plainly_taught(content), align=False)
        else:
            teach(model, content)
    return model


class MendingSets(RuleBasedStateMachine):
    @initialize(has_base=st.booleans())
    def start(self, has_base):
        self.folder, self.numbers = Path(tempfile.mkdtemp()), itertools.count()
        self.path, self.steps = self.folder / "m", [("learn", self.rows(0, "ab", 30))]
        with Model.edit(self.path, **OPTIONS) as model:
            teach(model, self.steps[0][1])
        self.n_fixed = 30 if has_base else 3
        if has_base:
            shutil.rmtree(self.folder / "m.log")

    def teardown(self):
        if hasattr(self, "folder"):
            shutil.rmtree(self.folder)

    def rows(self, seed, names, count):
        rng = np.random.default_rng(seed)
        return [
            {"id": next(self.numbers), "size": None if at % 4 == 3 else rng.normal()}
            | {"town": f"t{rng.integers(4)}", "label": [it for it in names if rng.random() < 0.3]}
            for at in range(count)
        ]

    def names(self, seed):
        """Some labels, which have today's names."""
        known = Model.load(self.path).labels
        chosen = np.random.default_rng(seed).permutation(known)[:2].tolist()
        return [*chosen, f"new {next(self.numbers) + 100}"]

    def pick(self, seed):
        mendable = [it["id"] for it in rows_in(self.steps) if it["id"] >= self.n_fixed]
        return np.random.default_rng(seed).permutation(mendable)[:3].tolist()

    def rename(self, names):
        def change(row):
            return row | {"label": [*filter(None, map(names.get, row["label"], row["label"]))]}

        self.steps = mapped(self.steps, change)

    @rule(seed=seeds, count=st.sampled_from([1, 25]), is_merged=st.booleans())
    def learn(self, seed, count, is_merged):
        step = ("learn", self.rows(seed, self.names(seed), 25 if is_merged else count))
        with Model.edit(self.path) as model:
            if is_merged:
                model.merge(teach(Model(**OPTIONS), step[1], record="vectors"), align=False)
            else:
                teach(model, step[1])
        self.steps.append(("merge", [step]) if is_merged else step)

    @rule(seed=seeds, verb=st.sampled_from(["forget", "rename", "join"]))
    def change_labels(self, seed, verb):
        *old, new = self.names(seed)
        if len(old) == 2:
            with Model.edit(self.path) as model:
                if verb == "join":
                    model.join(*old, into=new, align=False)
                elif verb == "rename":
                    model.rename(old[0], new)
                else:
                    model.forget(*old, align=False)
            self.rename(
                dict.fromkeys(
                    old[: 1 if verb == "rename" else 2], None if verb == "forget" else new
                )
            )

    @rule(seed=seeds)
    def erase(self, seed):
        if ids := self.pick(seed):
            with Model.edit(self.path) as model:
                assert model.erase(ids, align=False) == len(ids)
            self.steps = mapped(self.steps, lambda row: None if row["id"] in ids else row)

    @rule(seed=seeds)
    def relabel(self, seed):
        fixes = {it: self.names(seed)[at : 2 * at] for at, it in enumerate(self.pick(seed))}
        if fixes:
            with Model.edit(self.path) as model:
                model.relabel(fixes, align=False)
            self.steps = mapped(
                self.steps, lambda it: it | {"label": fixes.get(it["id"], it["label"])}
            )

    @invariant()
    def is_as_if_taught_so(self):
        assert contents(Model.load(self.path)) == contents(plainly_taught(self.steps))


TestMendingSets = MendingSets.TestCase
TestMendingSets.settings = settings(max_examples=15, stateful_step_count=8)
