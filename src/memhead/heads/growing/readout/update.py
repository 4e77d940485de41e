"""A read-out that takes in a change of the memory, with its fit held.

A new row becomes a key, whose residual `local` then spreads to its neighbours. A row that is gone
stays as a key with next to no copies. Its residual, −weight·ridge / copies, is then just what makes
`local` take its weight out of the regression, and hand its part to the other neighbours.
"""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.big_arrays import appended
from memhead.heads.growing.memory.classes import ClassMemory
from memhead.heads.growing.memory.examples import (
    Examples,
    Mask,
    Places,
    Truth,
    as_matrix,
    with_class,
)
from memhead.heads.growing.memory.label_sets import LabelSetMemory
from memhead.heads.growing.readout.corrections import Asked, are_opposed, with_reaches
from memhead.heads.growing.readout.keys import Keys, bare_keys
from memhead.heads.growing.readout.local import trusted
from memhead.heads.growing.readout.readout import Readout, fitted_scores, of_columns, to_keys
from memhead.heads.growing.views.time import lags_of

Memory: TypeAlias = ClassMemory | LabelSetMemory

_MOST_CHANGE = 0.05
"""A fit is held until this share of the keys has changed, or of a label's keys on average."""
_GONE = 1e-4


class Basis(NamedTuple):
    """An aligned read-out, with the memory that it answers for."""

    readout: Readout
    memory: Memory
    changes: Floats
    """For each label, and last for all, the share of its keys that have changed since the fit."""

    @classmethod
    def of(cls, readout: Readout, memory: Memory) -> Basis:
        return cls(readout, memory, np.zeros(len(readout.rows) + 1))


def updated(basis: Basis, memory: Memory, rows: Floats) -> Basis | None:
    """Return a basis for the memory as it is now, unless that needs a new fit."""
    then, readout = basis.memory, basis.readout
    if (type(then), then.layout, then.n_features) != (
        type(memory),
        memory.layout,
        memory.n_features,
    ):
        return None
    places = {label: place for place, label in enumerate(then.labels)}
    columns = np.array([places.pop(label, -1) for label in memory.labels])
    has_new = (columns < 0).any()
    if places or (has_new and readout.fit.trees) or abs(memory.n_rows - then.n_rows) > then.n_rows:
        return None  # Trees would go on speaking against a label that they have never seen.
    readout = with_labels(readout, columns)._replace(rows=rows)
    changes = np.append(of_columns(basis.changes[:-1], columns), basis.changes[-1])
    examples, changed = memory.examples_since(then)  # type: ignore[arg-type]
    if examples is None:
        return Basis(readout, memory, changes)
    keys, is_changed = readout.keys, np.array([it in set(changed) for it in memory.labels])
    is_gone, is_new = _differences(keys, examples, is_changed)
    moved = _counts(keys.truth[is_gone], len(rows)) + _counts(examples.truth[is_new], len(rows))
    changes += moved / np.maximum(_counts(keys.truth, len(rows)), 1)
    if max(np.minimum(changes[:-1], 1).mean(), changes[-1]) > _MOST_CHANGE:
        return None
    changed_readout = with_keys(_without(readout, is_gone), examples.take(is_new), is_changed)
    return changed_readout and Basis(changed_readout, memory, changes)


def with_labels(readout: Readout, columns: Places) -> Readout:
    """Put the labels in this order. A new one is −1."""
    if np.array_equal(columns, np.arange(len(readout.rows))):
        return readout
    keys = readout.keys
    if keys.truth.ndim == 2:
        truth: Truth = of_columns(keys.truth, columns)
    else:
        truth = np.argsort(columns)[np.count_nonzero(columns < 0) :][keys.truth]
    keys = keys._replace(truth=truth, means=tuple(it[columns] for it in keys.means))
    return readout._replace(
        fit=readout.fit.of_labels(columns), keys=keys, rows=readout.rows[columns]
    )


def with_keys(readout: Readout, examples: Examples, is_changed: Mask) -> Readout | None:
    """Add keys, and make the means of the changed classes again, unless that needs a new fit."""
    fit, old, rows, residual_rows = readout
    new = bare_keys(fit.views, examples)
    new = new._replace(lags=lags_of(examples) + _weight_after(old, new.times))
    points, places = new.as_points(slice(None)), np.arange(new.size)
    distances = to_keys(readout, points) if fit.regression else None
    asked, marks = Asked(points.by_view, distances, None), as_matrix(new.truth, len(rows))
    if (are_opposed(fit.views, old, asked, fit.spacing, marks) & ~new.corrects).any():
        return None  # Those corrections may reach less far now.
    by_view = (tuple(map(appended, *pair)) for pair in zip(old[:2], new[:2], strict=True))
    keys = Keys._make([*by_view, *map(appended, old[2:10], new[2:10]), *old[10:]])
    if old.letters and points.letters is not None:
        keys = keys._replace(letters=old.letters.with_keys(points.letters))
    if old.means:
        classes = np.flatnonzero(is_changed)
        means = tuple(it.copy() for it in old.means)
        made = keys.class_means([np.flatnonzero(keys.truth == it) for it in classes])
        for own, changed in zip(means, made, strict=True):
            own[classes] = changed
        index = old.finder and old.finder.with_keys(points.by_view, old.size + places)
        keys = keys._replace(means=means, finder=index)
    keys = with_reaches(fit.views, keys, examples, places)
    if fitted := fit.regression:
        scores = fitted_scores(readout, points, distances)
        residuals = marks - scores
        places += len(fitted.residuals)
        residuals = appended(fitted.residuals, residuals.astype(fitted.residuals.dtype))
        fit = fit._replace(regression=fitted._replace(residuals=residuals))
    return Readout(fit, keys, rows, appended(residual_rows, places))


def _weight_after(keys: Keys, times: Floats) -> Floats:
    """For each time, how many of the keys' rows are newer. A row may be taught long after it."""
    newer = np.flatnonzero(keys.times > np.fmin.reduce(times, initial=np.inf))
    newer = newer[np.argsort(-keys.times[newer])]
    counts = np.searchsorted(-keys.times[newer], np.nan_to_num(-times, nan=-np.inf))
    found: Floats = np.append(0, keys.weights[newer].cumsum())[counts].astype(np.float32)
    return found


def _differences(keys: Keys, examples: Examples, is_changed: Mask) -> tuple[Mask, Mask]:
    """Return which keys of the changed labels are gone, and which of their examples are new."""
    is_gone = keys.copies > _GONE
    if keys.truth.ndim == 1:
        is_gone &= is_changed[keys.truth]
    places = np.flatnonzero(is_gone)
    ids = with_class(keys.ids, keys.truth)[places], with_class(examples.ids, examples.truth)
    _, old, new = np.intersect1d(*ids, return_indices=True)
    old = places[old]
    is_same = (keys.copies[old] == examples.copies[new]) & (
        keys.corrects[old] == examples.corrects[new]
    )
    if keys.truth.ndim == 2:
        is_same &= (keys.truth[old] == examples.truth[new]).all(axis=1)
    is_new = np.ones(len(examples), bool)
    is_gone[old[is_same]] = is_new[new[is_same]] = False
    return is_gone, is_new


def _without(readout: Readout, is_gone: Mask) -> Readout:
    fit, keys, rows, residual_rows = readout
    keys = keys._replace(
        copies=np.where(is_gone, _GONE, keys.copies), weights=keys.weights * ~is_gone
    )
    if (fitted := fit.regression) and len(
        centres := np.flatnonzero(is_gone[: len(fitted.weights)])
    ):
        residual_rows, noise = (
            residual_rows.copy(),
            (fit.ridge / trusted(np.array(_GONE), fit.ridge)).item(),
        )
        residual_rows[centres] = len(fitted.residuals) + np.arange(len(centres))
        weights = fitted.weights[centres]
        if fit.drift:  # They are stored with the kernel's factor from a question.
            weights = weights / (1 + fit.drift.freshness(keys.lags[centres]))[:, None]
        residuals = np.vstack([fitted.residuals, weights * -noise])
        fit = fit._replace(regression=fitted._replace(residuals=residuals))
    return Readout(fit, keys, rows, residual_rows)


def _counts(truth: Places, n_labels: int) -> Floats:
    """The keys of each label, and last of all."""
    own = np.bincount(truth, minlength=n_labels) if truth.ndim == 1 else truth.sum(axis=0)
    return np.append(own, len(truth))
