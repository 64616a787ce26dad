"""Choose the axes on which curves are straight, and give logarithmic axes legible ticks."""

from typing import Any, NamedTuple

import numpy as np

from ..values.rules import Array

_WIDEST_LINEAR_RATIO = 200.0
_LARGEST_LINEAR = 1e300  # Beyond this, the ticks of a linear axis overflow.
_CLEARLY = 2.0  # How many times straighter a scale must be to displace the usual one.
_BINS = 12
_VISIBLE_BEND, _STRAIGHT = 0.02, 0.1


class Scales(NamedTuple):
    """Which axes are logarithmic. Given a ``time_unit`` τ, time is spaced as ln ln(1 + t/τ)."""

    log_x: bool
    log_y: bool
    time_unit: float | None = None


def _bend(x: Array, y: Array, bins: Array) -> float:
    """Return how far curves stray from their chords on average, as a share of their range.

    Means within ``bins`` remove noise, and keep a straight line straight.
    """
    bends = []
    for xs, ys, numbers in zip(x, y, bins, strict=True):
        known = np.isfinite(xs + ys + numbers)
        _, at, counts = np.unique(numbers[known], return_inverse=True, return_counts=True)
        xs, ys = (np.bincount(at, values[known] / counts[at]) for values in (xs, ys))
        if xs.size > 2 and np.ptp(ys) > 1e-12 * abs(ys).max():
            chord = np.interp(xs, xs[[0, -1]], ys[[0, -1]])
            bends.append(abs(ys - chord).max() / np.ptp(ys))
    return float(np.mean(bends)) if bends else 1.0


@np.errstate(all="ignore")
def _log_of_time(time: Array, unit: float) -> Array:
    """Return ln(1 + time/unit), without overflow."""
    return np.logaddexp(0, np.log(time) - np.log(unit))


@np.errstate(all="ignore")
def choose(time: Array, values: Array, positive: bool, log_x: bool | None, long: bool) -> Scales:
    """Choose scales for curves along the axes (curve, record).

    Laws hold late, so only the second half of ln t is judged. Where no time axis is clearly the
    straighter, as at a noise floor, ``long`` runs get a logarithmic one. Only ``positive`` values
    may get one, and ``log_x`` is the user's choice, if any.
    """
    log_t = np.log(np.where((time > 0) & np.isfinite(values), time, np.nan))
    first, last = (f.reduce(log_t, axis=-1, keepdims=True) for f in (np.fmin, np.fmax))
    late = np.where(log_t >= (first + last) / 2, time, np.nan)
    bins = np.floor(2 * _BINS * (log_t - first) / (last - first)).clip(_BINS, 2 * _BINS - 1)
    sizes = values[(values > 0) & (values < np.inf)]
    wide = positive and sizes.size > 0 and sizes.max() > _WIDEST_LINEAR_RATIO * sizes.min()
    xs, ys = {False: late, True: np.log(late)}, {False: values, True: np.log(values)}
    allowed = [True] if wide else [False, True] if positive else [False]
    bend = {(i, j): _bend(xs[i], ys[j], bins) for i in xs for j in allowed}
    linear, log = (min(bend[i, j] for j in allowed) for i in xs)
    # A double logarithm differs from a single one only over several decades.
    may_double = log_x is None and (last - first > np.log(100)).any()
    if log_x is None:
        log_x = _CLEARLY * linear >= log if long else log < min(linear / _CLEARLY, _STRAIGHT)
        log_x = log_x or bool((time > _LARGEST_LINEAR).any())
    # A shallow power law is nearly straight either way, and its slope shows on log-log axes.
    log_y = wide
    if positive and not wide:
        log_y = bend[log_x, True] < min(bend[log_x, False] / (1 if log_x else _CLEARLY), _STRAIGHT)
    if may_double and log_x and _bend(xs[True], ys[positive], bins) > _VISIBLE_BEND:
        start, middle = np.nanmin(first), np.nanmin(first + last) / 2
        units = np.exp(np.linspace(2 * start - middle, middle, 60).clip(-700))
        bends = [_bend(np.log(_log_of_time(late, unit)), ys[positive], bins) for unit in units]
        if _CLEARLY**2 * min(bends) < log:
            return Scales(True, positive, float(units[np.argmin(bends)]))
    return Scales(bool(log_x), bool(log_y))


def double_log(ax: Any, unit: float, first: float, last: float, ticks: int) -> None:
    """Space time as ln ln(1 + t/unit), on which a logarithmic law is straight."""

    @np.errstate(all="ignore")
    def inverse(position: Array) -> Array:
        return np.exp((np.log(unit) + position).clip(max=709)) * -np.expm1(-position)

    def forward(time: Any) -> Array:
        return _log_of_time(time, unit)

    ax.set_xscale("functionlog", functions=(forward, inverse))
    decades = 10.0 ** np.arange(np.ceil(np.log10(first)), np.floor(np.log10(last)) + 1)
    room, shown = np.log(forward(last) / forward(first)) / ticks, list(decades[-1:])
    for decade in decades[::-1]:
        if np.log(forward(shown[-1]) / forward(decade)) >= room:
            shown.append(decade)
    ax.set_xticks(shown[::-1])


def log_ticks(axis: Any, low: float, high: float) -> None:
    """Label a logarithmic axis that spans too few powers of ten for those alone."""
    from matplotlib import ticker

    axis.set_minor_formatter(ticker.NullFormatter())
    if high >= 100 * low:
        return
    even = ticker.MaxNLocator(4, steps=[1, 2, 5, 10], min_n_ticks=3)
    axis.set_major_locator(even if high < 10 * low else ticker.LogLocator(subs=(1, 3)))
    powers = ticker.LogFormatterSciNotation(minor_thresholds=(np.inf, np.inf))
    axis.set_major_formatter("{x:g}" if low > 1e-4 and high < 1e5 else powers)
