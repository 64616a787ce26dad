"""How fast a gap is falling now: -d ln gap / d ln t over its last decade."""

from typing import Any

import numpy as np
from scipy import special

from ...values.rules import Array
from .bins import binned
from .windows import DECADE, Window, extent, from_time

TRENDS = np.array(["steady", "faster", "slower", ""])
_BINS = 8
# The slope is steady if the halves of the decade surely differ by less than this share of it.
_STEADY = 0.1


def half_width(values: Array, level: float) -> float:
    """Return the half-width of Student's interval for the mean of independent values."""
    count = len(values)
    return float(special.stdtrit(count - 1, (1 + level) / 2) * values.std(ddof=1) / count**0.5)


def _lines(s: Array, y: Array) -> tuple[Array, Array, Array]:
    """Regress rows of y on s. Return -slope, and the sums of squares of s and of the residuals."""
    known = ~np.isnan(y)
    count = known.sum(axis=1, keepdims=True)
    s, y = (np.where(known, v - np.nansum(v, axis=1, keepdims=True) / count, 0.0) for v in (s, y))
    spread = (s * s).sum(axis=1)
    slope = (s * y).sum(axis=1) / spread
    return -slope, spread, ((y - slope[:, None] * s) ** 2).sum(axis=1)


def _measure(log_t: Array, curves: Array, whole: Window) -> tuple[Array, Array, Array, Any]:
    """Return the slope, its change between the halves, and that change's error and freedom."""
    first = from_time(log_t, log_t[whole.last] - DECADE)
    # With a single record in the last decade, reach back to the one before.
    earlier = np.isfinite(curves) & (np.arange(log_t.size) < whole.last[:, None])
    first = np.maximum(np.minimum(first, extent(earlier).last), whole.first)
    s, _, y = binned(log_t, curves, first, whole.last, _BINS)
    freedom = (~np.isnan(y)).sum(axis=1) - 4
    with np.errstate(all="ignore"):
        early, late = map(_lines, np.hsplit(s, 2), np.hsplit(y, 2))
        variance = (early[2] + late[2]) / freedom * (1 / early[1] + 1 / late[1])
        return _lines(s, y)[0], late[0] - early[0], np.sqrt(variance), freedom


def slopes(
    log_t: Array, curves: Array, whole: Window, seeds: Array | None, level: float
) -> dict[str, Any]:
    """Return ``slope``, its limits and ``trend``. With ``seeds``, the one curve is their mean.

    One run gets no limits, since its noise may wander too slowly to be seen in it.
    """
    slope, change, error, freedom = _measure(log_t, curves, whole)
    reach = np.nan
    doubt = error * special.stdtrit(np.arange(_BINS), (1 + level) / 2)[np.maximum(freedom, 0)]
    if seeds is not None:
        own, changes, _, _ = _measure(log_t, seeds, extent(np.isfinite(seeds)))
        reach, doubt = half_width(own, level), half_width(changes, level)
    trends = [np.abs(change) + doubt < _STEADY * np.abs(slope), change > doubt, change < -doubt]
    return {
        "slope": slope + 0.0,  # Not -0.
        "slope_low": slope - reach,
        "slope_high": slope + reach,
        "trend": TRENDS[np.select(trends, range(3), 3)],
    }
