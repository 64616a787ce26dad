"""Fit every law to the same windows, and tell which suits each run."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...theory.asymptotics import RATE_LAWS
from ...values.rules import Array
from ..per_run import Group, as_floats
from .least_squares import COUNT, EXPONENT, INDEPENDENT, MISFIT, fit_windows
from .windows import Window

LAW_NAMES = np.array(list(RATE_LAWS))
STRETCHED, POWER, LOGARITHMIC = map(list(RATE_LAWS).index, ("stretched", "power", "logarithmic"))

# At t = 0 a curved law is just its intercept, which this stand-in for ln 0 gives too.
_LOG_ZERO = -1e4
# Twice the log likelihood ratio by which one law must beat another.
_EVIDENCE = 12.0


class Fit(NamedTuple):
    """One law for each run, with the columns of `least_squares` for its window and the halves."""

    law: Any
    whole: Array
    early: Array
    late: Array
    records: Any  # The first and the last that were used.
    held: float  # The exponent, if it was given, and else NaN.
    better: Any  # A law that suits clearly better, or -1.
    falls: Array  # Minus the slope against ln t: of the whole, and of each half.


def _clearly_better(fit: Array, other: Array) -> Any:
    """Compare by the likelihood ratio. Smooth residuals count for little, so half will do."""
    with np.errstate(all="ignore"):
        halving = np.maximum(math.log(2), _EVIDENCE / fit[:, COUNT])
        needed = np.minimum(_EVIDENCE / fit[:, INDEPENDENT], halving)
        return np.log(other[:, MISFIT] / fit[:, MISFIT]) > needed


class Candidates(NamedTuple):
    """The fits along (law, run, part, column), their records, and the law that suits each run."""

    fits: Array
    records: Any
    held: float
    best: Any

    @classmethod
    def of(cls, group: Group, window: Window, exponent: float) -> "Candidates":
        """Fit the laws, the stretched one at ``exponent`` unless that is NaN."""
        t, log_gap = as_floats(group.t), as_floats(group.variables["log_gap"])
        first, last = (np.full(len(log_gap), edge, np.int64) for edge in window[:2])
        found = []
        for law in RATE_LAWS.values():
            with np.errstate(all="ignore"):
                clock = np.maximum(law.clock(t), _LOG_ZERO if law.curved else -np.inf)
            found.append(fit_windows(t, clock, log_gap, first, last, law.curved, exponent))
        fits, records = map(np.array, zip(*found, strict=True))
        whole = fits[:, :, 0]
        # The power law stands unless it is beaten; a stretched law tends to it at the exponent 0.
        comparable = whole[LOGARITHMIC, :, COUNT] == whole[POWER, :, COUNT]
        slower = comparable & _clearly_better(whole[LOGARITHMIC], whole[POWER])
        straight = np.where(slower, LOGARITHMIC, POWER)
        faster = _clearly_better(whole[STRETCHED], whole[straight, range(straight.size)])
        faster &= whole[STRETCHED, :, EXPONENT] > 0
        return cls(fits, records, exponent, np.where(faster, STRETCHED, straight))

    def choose(self, law: Any) -> Fit:
        """Take one law for all runs, or one for each."""
        runs = np.arange(self.best.size)
        law = np.broadcast_to(law, runs.shape)
        whole, early, late = self.fits[law, runs].swapaxes(0, 1)
        beaten = _clearly_better(self.fits[self.best, runs, 0], whole)
        better = np.where(beaten | (whole[:, EXPONENT] == -np.inf), self.best, -1)
        falls = self.fits[POWER, :, :, EXPONENT].T
        return Fit(law, whole, early, late, self.records[law, runs], self.held, better, falls)
