"""Compiled least squares for the rate laws.

For a given exponent a curved law is a straight line, so only the exponent is searched for.
"""

import math
from typing import Any

import numpy as np

from ...core.elementary import expm1
from ...core.jit import kernel, summing
from ...core.rules import Array

LOWEST_EXPONENT, HIGHEST_EXPONENT = 0.02, 5.0
FEWEST_POINTS = 5
EXPONENT, RATE, INTERCEPT, AT_LIMIT = range(4)


@summing
def _centred_sums(x: Array, slope: Array, y: Array) -> tuple[float, ...]:
    """Return the mean of x, then the centred sums xx, xy, xs, ss and sy; y is centred already."""
    mean_x = mean_slope = xx = xy = xs = ss = sy = 0.0
    for i in range(y.size):
        mean_x += x[i]
        mean_slope += slope[i]
    mean_x, mean_slope = mean_x / y.size, mean_slope / y.size
    for i in range(y.size):
        a, b = x[i] - mean_x, slope[i] - mean_slope
        xx, xy, xs = xx + a * a, xy + a * y[i], xs + a * b
        ss, sy = ss + b * b, sy + b * y[i]
    return mean_x, xx, xy, xs, ss, sy


@kernel
def _fit(clock: Array, values: Array, curved: bool, given: float, work: Array, out: Array) -> None:
    """Fit one window, and write the exponent, rate, intercept and whether it hit a limit."""
    count = values.size
    if count < FEWEST_POINTS:
        return
    y, x, slope, level = work[0, :count], work[1, :count], work[2, :count], 0.0
    for i in range(count):
        level += values[i] / count
    for i in range(count):
        y[i] = values[i] - level
    if not curved:
        mean, xx, xy, _, _, _ = _centred_sums(clock, clock, y)
        out[EXPONENT], out[INTERCEPT], out[AT_LIMIT] = -xy / xx, level - xy / xx * mean, 0.0
        return
    low, high, origin = LOWEST_EXPONENT, HIGHEST_EXPONENT, clock[count - 1]
    exponent = 1.0 if math.isnan(given) else given
    for _ in range(100):
        for i in range(count):
            x[i] = expm1(exponent * (clock[i] - origin))
            slope[i] = (clock[i] - origin) * (x[i] + 1.0)
        mean, xx, xy, xs, ss, sy = _centred_sums(x, slope, y)
        scale = xy / xx
        # Gauss-Newton on the residual that is left after the line is fitted, kept in a bracket.
        step = (sy - scale * xs) / (scale * (ss - xs * xs / xx))
        if not math.isnan(given) or not abs(step) > 1e-9 or high - low < 1e-9:
            break
        low, high = (exponent, high) if step > 0.0 else (low, exponent)
        exponent = exponent + step if low < exponent + step < high else 0.5 * (low + high)
    inside = LOWEST_EXPONENT + 1e-6 < exponent < HIGHEST_EXPONENT - 1e-6
    out[EXPONENT], out[RATE] = exponent, -scale * math.exp(-exponent * origin)
    out[INTERCEPT] = level - scale * (mean + 1.0)
    out[AT_LIMIT] = 0.0 if inside or not math.isnan(given) else 1.0


@kernel
def fit_windows(
    t: Array, clock: Array, log_gap: Array, first: Any, last: Any, curved: bool, given: float
) -> tuple[Array, Any]:
    """Fit each run's window whole and in halves, leaving out values that are not finite.

    Return the fits, of shape (run, 3, 4), and the first and last records used (-1 if none).
    """
    fits, used = np.full((len(log_gap), 3, 4), np.nan), np.full((len(log_gap), 2), -1)
    kept, work = np.empty((3, t.size)), np.empty((3, t.size))
    times, clocks, values = kept[0], kept[1], kept[2]
    for run in range(len(log_gap)):
        count, varies = 0, False
        for i in range(first[run], last[run] + 1):
            if math.isfinite(log_gap[run, i]) and math.isfinite(clock[i]):
                times[count], clocks[count], values[count] = t[i], clock[i], log_gap[run, i]
                used[run, 0], used[run, 1] = (used[run, 0] if count else i), i
                varies |= abs(values[count] - values[0]) > 1e-12 * abs(values[0])
                count += 1
        if not varies:
            continue
        earliest = times[0] if times[0] > 0.0 else times[1]
        middle, half = math.sqrt(earliest) * math.sqrt(times[count - 1]), 0
        while half < count and times[half] < middle:
            half += 1
        for part, (low, high) in enumerate(((0, count), (0, half), (half, count))):
            _fit(clocks[low:high], values[low:high], curved, given, work, fits[run, part])
    return fits, used
