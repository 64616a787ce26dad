"""Find the noise floor that a run itself shows, and tell it from jitter on a falling gap."""

import math
from typing import Any

import numpy as np

from ...compiling.jit import kernel
from ...theory.noise_floor import FLOOR_CLEARANCE
from ...values.rules import Array
from .least_squares import FEWEST_POINTS

# Noise is sought among records that differ by 3% in time or by 0.3 in log_gap, so that it matters
# little how densely a run was logged.
_SPACING, _MOVE = 1.03, 0.3
# At its floor a run changes direction at half of those records or more, and before it at none.
# A cumulative sum (CUSUM), run backwards, finds the change; a steady fall over 30% in time ends it.
_TURN_SHARE, _EVIDENCE, _CALM = 0.25, 2.0, 1.3
# Jitter scatters log_gap by less than the first. Toward a floor the scatter grows by more than the
# second, and at one the fall slows by more than the third.
_MOST_JITTER, _SWELLING, _SLOWING = 0.5, 5.0, 3.0


@kernel
def _thinned(t: Array, gaps: Array, move: float) -> tuple[Array, Array]:
    """Keep the records that lie apart in time, or by ``move`` in log_gap."""
    times, values, count = np.empty(t.size), np.empty(t.size), 0
    for i in range(t.size):
        if math.isfinite(gaps[i]) and (
            count == 0
            or t[i] > _SPACING * times[count - 1]
            or abs(gaps[i] - values[count - 1]) > move
        ):
            times[count], values[count], count = t[i], gaps[i], count + 1
    return times[:count], values[:count]


@kernel
def _onset_of_noise(t: Array, values: Array) -> float:
    """Return the time at which a final stretch of ups and downs begins; inf if there is none."""
    onset, score, best, highest = math.inf, 0.0, 0.0, -math.inf
    for i in range(values.size - 2, 0, -1):
        score += ((values[i + 1] - values[i]) * (values[i] - values[i - 1]) < 0) - _TURN_SHARE
        highest = max(highest, values[i + 1])
        if score > best:
            onset, best = t[i], score
        elif score < best - _EVIDENCE and _CALM * t[i] < min(onset, t[-1]) and values[i] > highest:
            break
    return onset if best >= _EVIDENCE else math.inf


@kernel
def _trend(t: Array, values: Array, first: float, last: float) -> tuple[float, float]:
    """Return minus the slope against ln t from one time to another, and the variance about it.

    The variance is that about the line between each record's neighbours, so a bend adds little.
    """
    count = x_sum = y_sum = xx = xy = squares = 0.0
    for i in range(1, t.size - 1):
        if first <= t[i] <= last and t[i - 1] > 0.0:
            x, y, count = math.log(t[i]), values[i], count + 1
            x_sum, y_sum, xx, xy = x_sum + x, y_sum + y, xx + x * x, xy + x * y
            share = math.log(t[i] / t[i - 1]) / math.log(t[i + 1] / t[i - 1])
            squares += (y - (1 - share) * values[i - 1] - share * values[i + 1]) ** 2 / 1.5
    if count < 3:
        return math.nan, math.nan
    return (x_sum * y_sum - count * xy) / (count * xx - x_sum**2), squares / count


@kernel
def _is_jitter(t: Array, values: Array, onset: float, axes: float, any_clear: bool) -> bool:
    """Tell whether the ups and downs after the onset ride on a gap that goes on falling.

    They must be small, and far smaller than a floor's along ``axes`` directions if that is known.
    If they swell, or the fall slows sharply, it is a floor, provided that the run was once clear.
    """
    after, variance = _trend(t, values, onset, t[-1])
    variance = max(variance, _trend(t, values, t[-1] / 2, t[-1])[1])
    # Noise that makes up a small share s of the gap gives log_gap a variance of 4s/axes.
    if variance > _MOST_JITTER**2 or 1 < FLOOR_CLEARANCE * axes * variance / 4 < math.inf:
        return False
    before = _trend(t, values, onset / 4, onset)[0]
    calm = _trend(t, values, onset / 4, onset / 1.5)[1]
    floor = any_clear and (before > _SLOWING * after or variance > _SWELLING**2 * calm)
    since = min(onset, t[-1] / 3)
    falling = _trend(t, values, since, t[-1])[0] * math.log(t[-1] / since) > 3 * math.sqrt(variance)
    return bool(falling and not floor)


@kernel
def clear_of_shown_floor(t: Array, log_gap: Array, axes: float) -> Any:
    """Flag the records that come before a run's own noise, and lie well above it.

    The floor sinks with time, so it is measured soon after the noise sets in, not at the end.
    Noise along ``axes`` directions gives log_gap a variance of about 2/axes at the floor. Where it
    has less, only that share of the gap is noise.
    """
    clear = np.ones(log_gap.shape, np.bool_)
    for run, gaps in enumerate(log_gap):
        times, values = _thinned(t, gaps, _MOVE)
        onset = _onset_of_noise(times, values)
        if onset < math.inf:
            stretch = gaps[(onset <= t) & (t <= 2 * onset) & np.isfinite(gaps)]
            stretch = stretch[stretch.size // 2 :]
            share = axes * stretch.var() / 2
            level = np.log(FLOOR_CLEARANCE * np.exp(stretch).mean() * (share if share < 1 else 1.0))
            above = (t < onset) & (gaps > level)
            times, values = _thinned(t, gaps, math.inf)
            if not _is_jitter(times, values, onset, axes, above.sum() > FEWEST_POINTS):
                clear[run] = above
    return clear
