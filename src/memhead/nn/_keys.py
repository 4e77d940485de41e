"""Eq. 4 and the key half of Algorithm 2, for any number of independent key sets.

Shapes: b inputs, s key sets (1, or one for each neuron), m units, ũ the width of a key. `queries`
is ψ of the inputs, (b, ũ), at unit length under cosine similarity. `keys` is (s, m, ũ), and `uses`
and `ages` are (s, m). `settings` are in the paper's terms, whichever form they name.
"""

from __future__ import annotations

import math
import warnings
from typing import NamedTuple

import torch
from torch import Tensor

from memhead.nn._projections import normalize
from memhead.nn._settings import LayerSettings


class Attention(NamedTuple):
    """The δ units that each input attends to. Every field is (b, s, δ)."""

    units: Tensor
    shares: Tensor
    learns: Tensor
    """True where the unit's memory gets the input's gradient."""

    def spread(self, n_units: int) -> tuple[Tensor, Tensor]:
        """Return the shares of the units that learn, and of the rest, each as (b, s, m)."""
        blank = self.shares.new_zeros(*self.shares.shape[:2], n_units)
        return (
            blank.scatter(-1, self.units, self.shares * self.learns),
            blank.scatter(-1, self.units, self.shares * ~self.learns),
        )


class Takeover(NamedTuple):
    """A scramble: in each of `sets`, the unit `weak` must get the memory of `donor`."""

    sets: Tensor
    weak: Tensor
    donor: Tensor
    rows: Tensor
    """The input that becomes its key."""


def similarities(queries: Tensor, keys: Tensor, settings: LayerSettings) -> Tensor:
    """Return sim(ψ, K) as (b, s, m)."""
    flat = keys.flatten(0, 1)
    if settings.similarity == "cosine":
        matches = torch.mm(normalize(flat), queries.T).T  # With few keys, this way round is faster.
    elif settings.similarity == "dot":
        matches = queries @ flat.T / math.sqrt(flat.shape[1])
    else:
        # In float32, ‖x‖² − 2x·k + ‖k‖² loses its digits near a key, and far keys all tie at 0.
        x, k = queries.double(), flat.double()
        distances = x.square().sum(1, keepdim=True) - 2 * x @ k.T + k.square().sum(1)
        matches = torch.exp(distances.clamp(min=0) / (-2 * settings.rbf_width**2))
    return torch.unflatten(matches, 1, keys.shape[:2])


def attend(matches: Tensor, winners: Tensor | None, settings: LayerSettings) -> Attention:
    """Eq. 4. Without `winners`, (b, s), the best match wins."""
    # Unlike `topk`, a stable sort gives ties to the first unit, as the compiled head does.
    ranked, units = matches.sort(dim=-1, descending=True, stable=True)
    ranked, units = ranked[..., : settings.attended], units[..., : settings.attended]
    if settings.winner_only:
        learns = units == (units[..., :1] if winners is None else winners[..., None])
    else:
        learns = torch.ones_like(units, dtype=torch.bool)
    return Attention(units, torch.softmax(settings.sharpness * ranked, dim=-1), learns)


def learn_keys(
    queries: Tensor, keys: Tensor, uses: Tensor, ages: Tensor, settings: LayerSettings
) -> tuple[Tensor, Takeover | None]:
    """Update `keys`, `uses` and `ages` in place. Return the winners, (b, s), and any scramble."""
    best_matches, winners = similarities(queries, keys, settings).max(dim=-1)
    takeover, keeps_winner = None, settings.switches.keeps_winner
    if settings.scramble and not settings.keys_by_gradient:
        takeover = _plan_takeover(best_matches, winners, uses, ages, settings)
    if takeover is not None:
        keys[takeover.sets, takeover.weak] = queries[takeover.rows]
        uses[takeover.sets, takeover.weak] = 0
        if not keeps_winner:
            winners[takeover.rows, takeover.sets] = takeover.weak
    units = torch.arange(keys.shape[1], device=keys.device)
    won = winners[..., None] == units
    if not settings.keys_by_gradient:
        _warn_of_overshoot(won.sum(0), len(queries), settings)
        if settings.similarity == "rbf" and not keeps_winner:
            matches = similarities(queries, keys, settings)  # A scramble may have changed them.
        else:
            matches = best_matches[..., None]
        stepped = _step_keys(queries, keys, won, matches, settings)
        torch.where(won.any(0)[..., None], stepped, keys, out=keys)
        if keeps_winner and len(queries) > 1:
            won = similarities(queries, keys, settings).argmax(dim=-1, keepdim=True) == units
    wins = won.sum(0)
    uses += wins
    ages.masked_fill_(wins.bool(), 0).add_(len(queries))
    return winners, takeover


def _plan_takeover(
    best_matches: Tensor, winners: Tensor, uses: Tensor, ages: Tensor, settings: LayerSettings
) -> Takeover | None:
    """ScrambleOne: a set's worst matched input, if it is loose, takes its oldest weak unit."""
    is_weak = (uses < settings.min_uses) & (ages >= settings.max_age)
    if not is_weak.any():
        return None
    worst_match, loosest = best_matches.min(dim=0)
    (sets,) = torch.where((worst_match < settings.match_threshold) & is_weak.any(dim=1))
    if not len(sets):
        return None
    oldest, rows = torch.where(is_weak, ages, -1).argmax(dim=1), loosest[sets]
    return Takeover(sets, oldest[sets], winners[rows, sets], rows)


def _warn_of_overshoot(wins: Tensor, n_rows: int, settings: LayerSettings) -> None:
    """A batch's steps add up. Past twice the way to its rows, a key ends up further off."""
    rate = settings.key_rate / (settings.rbf_width**2 if settings.similarity == "rbf" else 1)
    if settings.similarity == "dot" or rate * n_rows <= 2:
        return
    if (most := int(wins.max())) > 1 and rate * most > 2:
        warnings.warn(
            f"One key won over {max(int(2 / rate), 1)} rows of a batch, and its steps add up, "
            f"so it may overshoot and never settle. Lower key_rate from {settings.key_rate:g}. "
            "Every token or position of an input counts as a row.",
            stacklevel=1,
        )


def _step_keys(
    queries: Tensor, keys: Tensor, won: Tensor, matches: Tensor, settings: LayerSettings
) -> Tensor:
    """Eq. 5, K + βΣ∇sim over each key's winners. Every ∇sim is `toward`·x − `away`·k."""
    toward = won.to(keys.dtype)
    if settings.similarity == "rbf":  # sim·(x − k)/σ²
        toward *= matches / settings.rbf_width**2
    # A product sums in a fixed order. `index_add` on a GPU does not, and replicas would drift.
    pull = (toward.flatten(1).T @ queries).view_as(keys)
    if settings.similarity == "dot":  # x/√ũ
        return keys + settings.key_rate / math.sqrt(keys.shape[2]) * pull
    if settings.similarity == "rbf":
        return keys + settings.key_rate * (pull - toward.sum(0)[..., None] * keys)
    if settings.switches.rough_key_step:  # x̂
        return normalize(keys + settings.key_rate * pull)
    keys = normalize(keys)  # x̂ − (x̂·k)k
    away = (pull * keys).sum(-1, keepdim=True)
    return normalize(keys.add_(pull.addcmul_(away, keys, value=-1), alpha=settings.key_rate))
