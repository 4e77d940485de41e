"""From units to a read-out: today's, or the one that a stored head had."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from memhead.heads.base import Label
from memhead.heads.growing.aligned import Alignment, with_alignment
from memhead.heads.growing.freezing import freeze
from memhead.heads.growing.layout import Layout
from memhead.heads.growing.leave_one_out import with_fitted_sharpness
from memhead.heads.growing.legacy import OldAlignment, RetiredTerms
from memhead.heads.growing.priors import Priors, log_priors
from memhead.heads.growing.readout import Readout
from memhead.heads.growing.scaling import FeatureScale, fit_scaling
from memhead.heads.growing.settings import ReadoutConstants
from memhead.heads.growing.shortlist import with_shortlist
from memhead.heads.growing.units import ClassUnits


@dataclass(eq=False)
class Deriver:
    """Makes the read-outs of one set of units, when first asked. Two threads may both make one."""

    constants: ReadoutConstants
    retired: RetiredTerms | None = None
    _scaling: FeatureScale | None = None
    _plain: dict[np.dtype[Any], Readout] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        return Deriver, (self.constants, self.retired)

    def plain(self, classes: Sequence[ClassUnits], layout: Layout, dtype: DTypeLike) -> Readout:
        """Return the part of a read-out that needs no fit."""
        constants, retired = self.constants, self.retired
        if self._scaling is None and retired:
            self._scaling = retired.fit_scaling(classes, constants)
        self._scaling = scaling = self._scaling or fit_scaling(classes, layout, constants)
        is_coarse = scaling.spread < constants.float32_spread and layout.dense(len(scaling.centre))
        if (precision := np.dtype(dtype if is_coarse else float)) not in self._plain:
            plain = freeze(classes, layout, scaling, constants, precision)
            self._plain[precision] = retired.restored(plain) if retired else plain
        return self._plain[precision]

    def fitted(self, plain: Readout, alignment: Alignment | OldAlignment | None) -> Readout:
        if isinstance(alignment, Alignment) and alignment.blend:
            is_listed = alignment.whitening is not None
            return (with_shortlist if is_listed else with_alignment)(plain, alignment)
        if plain.needs_shortlist:
            return with_shortlist(plain, None)
        if self.retired and isinstance(alignment, OldAlignment) and len(alignment.assignments):
            return self.retired.with_alignment(plain, alignment)
        return with_fitted_sharpness(plain, self.retired.wide_trust if self.retired else 0)

    def with_priors(self, readout: Readout, priors: Priors, labels: Sequence[Label]) -> Readout:
        """An alignment is fitted under "auto". Plain energies do best if that means "equal"."""
        is_listed = readout.shortlist and readout.shortlist.is_aligned
        is_fitted = is_listed or (readout.aligned and not self.retired)
        usual = readout.usual_priors if is_fitted else np.ones(len(labels))
        logs = log_priors(priors, labels, readout.rows, usual) - np.log(usual)
        if not np.ptp(logs):
            return readout
        energies = (logs.max() - logs) / math.exp(readout.curve.log_sharpness)
        return replace(readout, prior_energies=energies.astype(readout.dtype))
