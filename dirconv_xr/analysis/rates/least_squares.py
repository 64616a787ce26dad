"""Compiled least squares for the rate laws.

For a given exponent a curved law is a straight line, so only the exponent is searched for.
"""

import math
from typing import Any

import numpy as np

from ...compiling.elementary import expm1
from ...compiling.jit import kernel, summing
from ...values.rules import Array

LOWEST_EXPONENT, HIGHEST_EXPONENT = 0.02, 5.0
FEWEST_POINTS = 5
DECADE = 10 * (1 - 1e-9)  # With room for rounding.
# What a fit holds. MISFIT is the mean squared residual. COUNT is the number of points, and
# INDEPENDENT what they are worth, given the residuals' autocorrelation. ERROR is the standard error
# of the exponent, or where that is given the rate's, relative to it.
EXPONENT, RATE, INTERCEPT, MISFIT, COUNT, INDEPENDENT, ERROR = range(7)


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


@summing
def _describe_residuals(x: Array, y: Array, mean: float, scale: float, out: Array) -> float:
    """Write the misfit and the counts; return the variance that an independent point would have."""
    count = y.size
    squares, products = (y[0] - scale * (x[0] - mean)) ** 2, 0.0
    for i in range(count - 1):
        residual = y[i + 1] - scale * (x[i + 1] - mean)
        squares += residual * residual
        products += residual * (y[i] - scale * (x[i] - mean))
    correlation = products / squares if products > 0.0 else 0.0
    out[MISFIT], out[COUNT] = squares / count, count
    out[INDEPENDENT] = max(count * (1.0 - correlation) / (1.0 + correlation), 1.0)
    return squares / out[INDEPENDENT]


@summing
def _centre(values: Array, centred: Array) -> float:
    level = 0.0
    for i in range(values.size):
        level += values[i] * (1.0 / values.size)
    for i in range(values.size):
        centred[i] = values[i] - level
    return level


@kernel
def _fit(
    clock: Array, values: Array, curved: bool, given: float, guess: float, work: Array, out: Array
) -> None:
    """Fit one window. An exponent beyond an end of the search is ±inf, and has no rate."""
    count = values.size
    if count < FEWEST_POINTS:
        return
    y, x, slope = work[0, :count], work[1, :count], work[2, :count]
    level = _centre(values, y)
    if not curved:
        mean, xx, xy, _, _, _ = _centred_sums(clock, clock, y)
        out[EXPONENT], out[INTERCEPT] = -xy / xx, level - xy / xx * mean
        out[ERROR] = math.sqrt(_describe_residuals(clock, y, mean, xy / xx, out) / xx)
        return
    low, high, origin, free = -math.inf, math.inf, clock[count - 1], math.isnan(given)
    exponent = guess if free else given
    for _ in range(100):
        for i in range(count):
            x[i] = expm1(exponent * (clock[i] - origin))
            slope[i] = (clock[i] - origin) * (x[i] + 1.0)
        mean, xx, xy, xs, ss, sy = _centred_sums(x, slope, y)
        scale, curvature = xy / xx, ss - xs * xs / xx
        # Gauss-Newton on the residual that is left after the line is fitted, kept in a bracket.
        step = (sy - scale * xs) / (scale * curvature)
        low, high = (exponent, high) if step > 0.0 else (low, exponent)
        beyond = low == HIGHEST_EXPONENT or high == LOWEST_EXPONENT
        if not free or beyond or not abs(step) > 1e-9 or high - low < 1e-9:
            break
        exponent = exponent + step if low < exponent + step < high else 0.5 * (low + high)
        exponent = min(max(exponent, LOWEST_EXPONENT), HIGHEST_EXPONENT)
    variance = _describe_residuals(x, y, mean, scale, out)
    out[ERROR] = math.sqrt(variance / (curvature if free else xx)) / abs(scale)
    if free and beyond:
        out[EXPONENT] = math.inf if step > 0.0 else -math.inf
        return
    out[EXPONENT], out[RATE] = exponent, -scale * math.exp(-exponent * origin)
    out[INTERCEPT] = level - scale * (mean + 1.0)


@kernel
def fit_windows(
    t: Array, clock: Array, log_gap: Array, first: Any, last: Any, curved: bool, given: float
) -> tuple[Array, Any]:
    """Fit each run's window whole and in halves, leaving out values that are not finite.

    Return the fits, of shape (run, 3, 7), and the first and last records used (-1 if none). Under
    a decade a curved law cannot be settled, and is spared its halves.
    """
    fits, used = np.full((len(log_gap), 3, ERROR + 1), np.nan), np.full((len(log_gap), 2), -1)
    kept, work = np.empty((3, t.size)), np.empty((3, t.size))
    times, clocks, values = kept[0], kept[1], kept[2]
    for run in range(len(log_gap)):
        count, varies, out = 0, False, fits[run]
        for i in range(first[run], last[run] + 1):
            if math.isfinite(log_gap[run, i]) and math.isfinite(clock[i]):
                times[count], clocks[count], values[count] = t[i], clock[i], log_gap[run, i]
                used[run, 0], used[run, 1] = (used[run, 0] if count else i), i
                varies |= abs(values[count] - values[0]) > 1e-12 * abs(values[0])
                count += 1
        out[0, COUNT] = count
        if not varies:
            continue
        _fit(clocks[:count], values[:count], curved, given, 1.0, work, out[0])
        guess = out[0, EXPONENT]
        if curved and not (math.isfinite(guess) and times[count - 1] >= DECADE * times[0]):
            continue
        earliest = times[0] if times[0] > 0.0 else times[1]
        middle, half = math.sqrt(earliest) * math.sqrt(times[count - 1]), 0
        while half < count and times[half] < middle:
            half += 1
        for part, (low, high) in enumerate(((0, half), (half, count))):
            _fit(clocks[low:high], values[low:high], curved, given, guess, work, out[1 + part])
    return fits, used
