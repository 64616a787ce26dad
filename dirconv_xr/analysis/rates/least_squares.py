"""Plain least squares for one law, with no floor and no transient.

Each law is a straight line in a function of s = ln(t / the last time) that has at most one
parameter k: exp(k·s) - 1, s itself, or ln(1 + k·s). So only k is searched for, by variable
projection.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...compiling.elementary import expm1
from ...compiling.jit import allocating, summing
from ...theory.asymptotics import POWER, STRETCHED
from ...values.rules import Array
from ..per_run import as_floats
from .windows import FEWEST_RECORDS, Window

_LOG_ZERO = -1e4  # At t = 0 a stretched law is its intercept, which this stand-in gives too.


class Line(NamedTuple):
    """Each curve's fit y = at_end + scale·x(k, s), and its sum of squared residuals."""

    k: Array
    scale: Array
    at_end: Array
    squares: Array


@summing
def _sums(x: Array, slope: Array, y: Array) -> tuple[float, ...]:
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
def _centre(y: Array) -> tuple[float, float]:
    """Subtract the mean. Return it, and the sum of squares."""
    mean = squares = 0.0
    for i in range(y.size):
        mean += y[i] * (1.0 / y.size)
    for i in range(y.size):
        y[i] -= mean
        squares += y[i] * y[i]
    return mean, squares


@allocating
def _search(
    s: Array, y: Array, law: int, lowest: float, highest: float, work: Array
) -> tuple[float, float, float, float]:
    """Find k by Gauss-Newton steps on the residual of the line, kept within a bracket."""
    x, slope = work[0, : y.size], work[1, : y.size]
    level, squares = _centre(y)
    low, high = -math.inf, math.inf
    k = min(max(1.0, lowest), highest) if law == STRETCHED else 0.5 * (lowest + highest)
    for _ in range(100):
        if law == STRETCHED:
            for i in range(y.size):
                x[i] = expm1(k * s[i])
                slope[i] = s[i] * (x[i] + 1.0)
        else:
            for i in range(y.size):
                x[i] = s[i] if law == POWER else math.log(1.0 + k * s[i])
                slope[i] = s[i] / (1.0 + k * s[i])
        mean, xx, xy, xs, ss, sy = _sums(x, slope, y)
        scale = xy / xx
        step = (sy - scale * xs) / (scale * (ss - xs * xs / xx))
        low, high = (k, high) if step > 0.0 else (low, k)
        small = 1e-9 * abs(k)
        if low == highest or high == lowest or not abs(step) > small or high - low < small:
            break
        k = k + step if low < k + step < high else 0.5 * (low + high)
        k = min(max(k, lowest), highest)
    return k, scale, level - scale * mean, max(squares - scale * xy, 0.0)


@allocating
def _fit(log_t: Array, curves: Array, edges: Any, law: int, bounds: Array, out: Array) -> None:
    kept, work = np.empty((2, curves.shape[1])), np.empty((2, curves.shape[1]))
    for row in range(len(curves)):
        clock, count = log_t[row % len(log_t)], 0
        for i in range(edges[0, row], edges[1, row] + 1):
            if math.isfinite(curves[row, i]) and (law == STRETCHED or clock[i] > -math.inf):
                kept[0, count] = max(clock[i] - clock[edges[1, row]], _LOG_ZERO)
                kept[1, count] = curves[row, i]
                count += 1
        if count >= FEWEST_RECORDS:
            s, y = kept[0, :count], kept[1, :count]
            found = _search(s, y, law, bounds[0, row], bounds[1, row], work)
            out[0, row], out[1, row], out[2, row], out[3, row] = found


def fit_line(
    log_t: Array,
    curves: Array,
    window: Window,
    law: int,
    bounds: tuple[Any, Any] = (0.0, 0.0),
) -> Line:
    """Fit each curve's finite values, with k within ``bounds``; NaN if they are too few.

    ``log_t`` is shared, or has a row for each curve.
    """
    edges = np.array([np.full(len(curves), edge, np.int64) for edge in window])
    limits = np.array([np.full(len(curves), bound, float) for bound in bounds])
    out = np.full((4, len(curves)), np.nan)
    _fit(as_floats(np.atleast_2d(log_t)), as_floats(curves), edges, law, limits, out)
    return Line(*out)
