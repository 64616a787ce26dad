"""Choose the axes on which curves are straight, and give logarithmic axes legible ticks."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..values.rules import Array

_WIDEST_LINEAR = 200.0  # The ratio of the greatest value to the least.
_LARGEST_LINEAR = 1e300  # Beyond this, the ticks of a linear axis overflow.
_CLEARLY = 2.0  # How many times straighter a scale must be to displace the usual one.
_SURELY = 16.0  # The same for sums of squares.
_BINS, _FEWEST_BINS = 24, 7
_VISIBLE_BEND, _STRAIGHT = 0.02, 0.1


class Scales(NamedTuple):
    """Which axes are logarithmic. Given ``log_unit``, ln τ, time is spaced as ln ln(t/τ)."""

    log_x: bool
    log_y: bool
    log_unit: float | None = None


def _means(x: Array, y: Array, bins: Array) -> Iterator[tuple[Any, Any]]:
    """Yield the curves that move, as means within ``bins``: less noisy, and as straight."""
    for xs, ys, numbers in zip(x, y, bins, strict=True):
        known = np.isfinite(xs + ys + numbers)
        _, at, counts = np.unique(numbers[known], return_inverse=True, return_counts=True)
        xs, ys = (np.bincount(at, values[known] / counts[at]) for values in (xs, ys))
        if xs.size > 2 and np.ptp(ys) > 1e-12 * abs(ys).max():
            yield xs, ys


def _bend(x: Array, y: Array, bins: Array) -> float:
    """Return how far curves stray from their chords, as a share of how far they move."""
    curves = list(_means(x, y, bins))
    strays = (abs(ys - np.interp(xs, xs[[0, -1]], ys[[0, -1]])).max() for xs, ys in curves)
    return float(sum(strays) / sum(np.ptp(ys) for _, ys in curves)) if curves else 1.0


@np.errstate(all="ignore")
def _spaced(log_time: Any, log_unit: Any) -> Array:
    """Place times on the ln ln scale, on which those before τ have a place too."""
    return np.arcsinh(log_time - log_unit)


def _logarithmic_unit(log_t: Array, y: Array) -> float | None:
    """Return the ln τ at which a curve is straight against ln ln(t/τ), if it is.

    It must bend against ln t, visibly and by more than its noise, and that must be all the bend
    there is. The noise is what a more pliant curve leaves.
    """

    def misfit(*terms: Array) -> float:
        basis = np.column_stack([np.ones(y.size), *terms])
        return float(((y - basis @ np.linalg.lstsq(basis, y, rcond=None)[0]) ** 2).sum())

    if y.size < _FEWEST_BINS:
        return None
    # A τ nearer to the window would straighten the approach to a floor too.
    units = log_t[0] - np.geomspace(2, 3 * np.ptp(log_t), 40)
    unit = min(units, key=lambda unit: misfit(_spaced(log_t, unit)))
    spaced, share = _spaced(log_t, unit), (log_t - log_t[0]) / np.ptp(log_t)
    single, double, pliant = misfit(log_t), misfit(spaced), misfit(spaced, share, share**2)
    noise = pliant / (y.size - 4)
    bends = single - double > max(_SURELY * noise, _VISIBLE_BEND**2 * misfit())
    straightened = double - pliant < single / _SURELY + _SURELY / 2 * noise
    return float(unit) if bends and straightened else None


@np.errstate(all="ignore")
def choose(
    time: Array, values: Array, positive: bool, log_x: bool | None, long: bool, slow: bool
) -> Scales:
    """Choose scales for curves along the axes (curve, record).

    Laws hold late, so the second half of ln t is judged. Where no time axis is clearly the
    straighter, as at a noise floor, ``long`` runs get a logarithmic one; ``slow`` quantities get
    no linear axis at all. Only ``positive`` values may get a logarithmic one, and ``log_x`` is the
    user's choice, if any.
    """
    log_t = np.log(np.where((time > 0) & np.isfinite(values), time, np.nan))
    first, last = (f.reduce(log_t, axis=-1, keepdims=True) for f in (np.fmin, np.fmax))
    bins = np.floor(_BINS * (log_t - first) / (last - first)).clip(max=_BINS - 1)
    late = np.where(bins >= _BINS / 2, bins, np.nan)
    sizes = values[(values > 0) & (values < np.inf)]
    log_y = positive and sizes.size > 0 and (slow or sizes.max() > _WIDEST_LINEAR * sizes.min())
    xs, ys = {False: time, True: log_t}, {False: values, True: np.log(values)}
    allowed = [True] if log_y else [False, True] if positive else [False]
    bend = {(i, j): _bend(xs[i], ys[j], late) for i in xs for j in allowed}
    linear, log = (min(bend[i, j] for j in allowed) for i in xs)
    if log_x is None:
        log_x = _CLEARLY * linear >= log if long else log < min(linear / _CLEARLY, _STRAIGHT)
        log_x = log_x or bool((time > (0 if slow else _LARGEST_LINEAR)).any())
        # A double logarithm differs from a single one only over several decades. It is sought in
        # the curve that gets furthest: over most of it, against noise, and then at its end alone.
        if log_x and (last - first > np.log(100)).any():
            curves = _means(log_t, ys[positive], bins)
            x, y = max(curves, key=lambda c: abs(c[1][-1] - c[1][0]), default=np.zeros((2, 0)))
            for start in (x.size // 6, x.size // 2):
                if (unit := _logarithmic_unit(x[start:], y[start:])) is not None:
                    return Scales(True, positive, unit)
    if positive and not log_y:
        # A shallow power law is nearly straight either way, and its slope shows on log-log axes.
        log_y = bend[log_x, True] < min(bend[log_x, False] / (1 if log_x else _CLEARLY), _STRAIGHT)
    return Scales(bool(log_x), bool(log_y))


def double_log(ax: Any, log_unit: float, first: float, last: float, ticks: int) -> None:
    """Space time as ln ln(t/τ), on which a logarithmic law is straight."""

    @np.errstate(all="ignore")
    def forward(time: Any) -> Array:
        return _spaced(np.log(np.maximum(time, np.finfo(float).tiny)), log_unit)

    @np.errstate(all="ignore")
    def inverse(position: Array) -> Array:
        return np.exp((log_unit + np.sinh(position)).clip(-709, 709))

    ax.set_xscale("function", functions=(forward, inverse))
    ax.set_xlim(first, last)
    powers = range(int(np.ceil(np.log10(first))), int(np.floor(np.log10(last))) + 1)
    room, shown = (forward(last) - forward(first)) / ticks, dict[int, Array]()
    for power in sorted(powers, key=lambda n: (n % 100 > 0, n % 10 > 0, -n)):  # Round ones first.
        if all(abs(forward(10.0**power) - other) >= room for other in shown.values()):
            shown[power] = forward(10.0**power)
    labels = {10.0**n: rf"$\mathdefault{{10^{{{n}}}}}$" for n in sorted(shown)}
    ax.set_xticks(list(labels), labels.values())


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
