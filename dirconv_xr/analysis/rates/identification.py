"""Name the law of a curve, if the data rule out the other laws."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ...theory.asymptotics import LAWS, LOGARITHMIC, POWER, STRETCHED
from ...values.rules import Array
from .bins import binned
from .candidates import EXPONENTS, HAS_FLOOR, LAW, Candidates, fit_candidates
from .reasons import SEVERAL_LAWS, Outcome
from .slopes import half_width
from .windows import ROUNDING, SHORTEST, Window, until_time

BINS, _FEWEST_BINS = 24, 10
_PARAMETERS = 5
# As shares of the fall: differences too small to tell candidates apart, and a misfit that passes.
_INDISTINCT, _TOLERATED = 1e-4, 3e-4
# A law is ruled out only by this multiple of the allowance, as up to two windows are tried.
_RULED_OUT = 2.0
# The median size of the fourth difference of independent standard normal values.
_FOURTH_DIFFERENCE = 5.64
# The interval is widened for transients that no candidate has: by this share of the exponent, and
# by this multiple of its unexplained drift since an earlier window.
_MARGIN, _DRIFTS = 0.05, 3.0


class _Survivors(NamedTuple):
    """The candidates that fit a window about as well as the best."""

    fits: Candidates
    flags: Any
    laws: Any  # Flags the laws that are not ruled out.
    allowance: float
    misfit: bool  # Whether even the best strays further than the noise explains.
    seeds: Array | None  # Each seed's values in the bins.

    def chosen(self, law: int) -> int:
        """Return a law's best candidate, with a floor only if it needs one."""
        squares = (self.fits.residuals**2).sum(axis=1)
        return int(np.lexsort((squares, HAS_FLOOR, ~(self.flags & (law == LAW))))[0])

    def interval(self, law: int, level: float) -> tuple[float, float]:
        """Return the union of the linearised intervals for the exponent of a law's survivors."""
        ends = []
        for candidate in np.flatnonzero(self.flags & (law == LAW)).tolist():
            influence = self.fits.influence(candidate)
            reach = math.sqrt(self.allowance * (influence @ influence))
            if self.seeds is not None:
                reach = max(reach, half_width(self.seeds @ influence, level))
            ends += [self.fits.exponents[candidate] + side * reach for side in (-1, 1)]
        return np.min(ends), np.max(ends)


def _allowance(squares: float, bins: int, correlation: float, fall: float, level: float) -> float:
    """Return by how much a sum of squares may exceed the least, ``squares``, and still fit.

    This is the t test of one parameter, with the variance inflated for AR(1) residuals.
    """
    freedom = bins - _PARAMETERS
    variance = squares / freedom * (1 + correlation) / (1 - correlation) + (_INDISTINCT * fall) ** 2
    return float(special.stdtrit(freedom, (1 + level) / 2) ** 2 * variance)


def _survivors(
    log_t: Array, curve: Array, window: Window, seeds: Array | None, level: float
) -> _Survivors | None:
    """Fit the candidates; None if too few bins have a record."""
    bins = binned(log_t, curve[None], *window, BINS).filled()
    if (count := bins.y.size) < _FEWEST_BINS:
        return None
    fits, fall = fit_candidates(bins), np.ptp(bins.y)
    squares = np.nan_to_num((fits.residuals**2).sum(axis=1), nan=np.inf)
    least, residual = squares.min(), fits.residuals[squares.argmin()]
    # Fitting the parameters lowers the residuals' correlation by about their number over the bins'.
    correlation = np.nan_to_num(residual[1:] @ residual[:-1] / least) + _PARAMETERS / count
    room = _allowance(least, count, correlation.clip(0, 0.8), fall, level)
    jitter = np.median(np.abs(np.diff(residual, 4))) / _FOURTH_DIFFERENCE
    misfit = math.sqrt(least / count) > 5 * jitter + _TOLERATED * fall
    if seeds is not None:
        seeds = binned(log_t, seeds, *window, BINS).y
        seeds = seeds[:, ~np.isnan(seeds[0])]
    laws = np.isin(np.arange(len(LAWS)), LAW[squares <= least + _RULED_OUT * room])
    return _Survivors(fits, squares <= least + room, laws, room, misfit, seeds)


def _earlier(log_t: Array, curve: Array, window: Window) -> Window:
    """Move a window back by a factor of 3, or an eighth of the run, but not to before the peak."""
    known = np.flatnonzero(np.isfinite(curve[: window.last]) & (log_t[: window.last] > -np.inf))
    shift = max(math.log(3), (log_t[window.last] - log_t[known[0]]) / 8)
    first, last = until_time(log_t, log_t[list(window)] - shift)
    return Window(max(first, min(known[curve[known].argmax()], window.first)), last)


def _in_units_of_time(fits: Candidates, candidate: int, end: float) -> dict[str, float]:
    """Return ``rate``, ``intercept`` and ``floor``, for a window that ends at ln t = ``end``."""
    level, amplitude, shape, _, log_floor = fits.parameters[candidate]
    length = fits.span + np.exp(shape)
    rate, intercept = {
        STRETCHED: (amplitude / shape * np.exp(-shape * end), level + amplitude / shape),
        POWER: (np.nan, level + amplitude * end),
        LOGARITHMIC: (np.exp(length - end), level + amplitude * np.log(length)),
    }[LAW[candidate]]
    return {"rate": rate, "intercept": intercept, "floor": np.exp(log_floor)}


def identify(
    log_t: Array, curve: Array, windows: Sequence[Window], seeds: Array | None, level: float
) -> dict[str, Any]:
    """Return the ``outcome`` for one curve and, if one law is left, its parameters and window.

    The windows are the usual, a wider and a later one. The wider may decide what the usual
    one leaves open, and the later may lie past a crossover.
    """
    usual, wider, later = windows
    if log_t[usual.last] - log_t[usual.first] < SHORTEST - ROUNDING:
        return {"outcome": Outcome.SHORT}
    found = _on_window(log_t, curve, usual, seeds, level)
    left = found.pop("left", ())
    crossover = found["outcome"] in (Outcome.NO_LAW_FITS, Outcome.NOT_EARLIER)
    if (other := wider if left else later if crossover else usual) != usual:
        second = _on_window(log_t, curve, other, seeds, level)
        if second.get("law") in (left or LAWS):
            return second
    return found


def _on_window(
    log_t: Array, curve: Array, window: Window, seeds: Array | None, level: float
) -> dict[str, Any]:
    """Describe the one law that fits a window, if it also holds a little earlier.

    Where more data might decide, ``left`` has the laws that are not ruled out.
    """
    if (now := _survivors(log_t, curve, window, seeds, level)) is None:
        return {"outcome": Outcome.SPARSE}
    if now.misfit:
        return {"outcome": Outcome.NO_LAW_FITS}
    if now.laws.sum() > 1:
        left = tuple(itertools.compress(LAWS, now.laws))
        return {"outcome": SEVERAL_LAWS[left], "left": left}
    law = int(now.laws.argmax())
    before = _survivors(log_t, curve, _earlier(log_t, curve, window), seeds, level)
    if before is None:
        return {"outcome": Outcome.SPARSE}
    if before.misfit or law not in LAW[before.flags]:
        return {"outcome": Outcome.NOT_EARLIER}
    exponent, (low, high) = now.fits.exponents[now.chosen(law)], now.interval(law, level)
    low_before, high_before = before.interval(law, level)
    drift = max(low_before - exponent, exponent - high_before, 0.0)
    margin = _MARGIN * exponent + _DRIFTS * drift
    least, most = EXPONENTS[law]  # A fit that ends on either would have gone further.
    if not (high - low + 2 * margin <= exponent and least < exponent < most):
        return {"outcome": Outcome.IMPRECISE, "left": [LAWS[law]]}
    return {
        "outcome": Outcome.IDENTIFIED,
        "first": window.first,
        "last": window.last,
        "law": LAWS[law],
        "exponent": exponent,
        "low": low - margin,
        "high": high + margin,
        **_in_units_of_time(now.fits, now.chosen(law), log_t[window.last]),
    }
