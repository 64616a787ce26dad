"""Choose, from a curve alone, the records that a law is fitted to."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...values.rules import Array
from ..per_run import Group
from .bins import binned
from .reasons import Outcome

# Rounding must not decide whether a record lies in a window, or the unit of time would.
ROUNDING = 1e-9
DECADE = math.log(10)
FEWEST_RECORDS = 5
SHORTEST = math.log(30)  # The least length in ln t over which laws can be told apart.
_RESOLUTION_CLEARANCE = 100.0
_OVERVIEW_BINS = 48
# What is left of the fall when a gap counts as having levelled off.
_LAST_OF_FALL = 0.03


class Window(NamedTuple):
    """The index of each curve's first and last record."""

    first: Any
    last: Any


def log_resolution(group: Group, clearance: float = 1.0) -> Array:
    """Return the log_gap that lies ``clearance`` times above the smallest that is trusted."""
    resolution = group.variables.get("resolution", np.zeros((1, 1)))
    # Numbers with few digits would have no record left, so the clearance falls to 10 for angles
    # beyond 0.1, and for logged quantities.
    least = min(clearance, 10) * resolution
    angle = np.minimum(clearance * resolution, np.maximum(least, 0.1))
    with np.errstate(divide="ignore"):
        return np.log(angle**2 / 2 if group.angular else least)


def above_resolution(group: Group) -> Array:
    """Return ``log_gap`` after t = 0, with -inf where it is too near its resolution."""
    log_gap = group.variables["log_gap"]
    lowest = log_resolution(group, _RESOLUTION_CLEARANCE)
    return np.where(group.t > 0, np.where(log_gap <= lowest, -np.inf, log_gap), np.nan)


def extent(known: Any) -> Window:
    """Return the first and the last index that is flagged in each row; (0, 0) if none is."""
    last = known.shape[1] - 1 - known[:, ::-1].argmax(axis=1)
    return Window(known.argmax(axis=1), np.where(known.any(axis=1), last, 0))


def from_time(log_t: Array, start: Any) -> Any:
    """Return the index of the first record at or after ln t = ``start``."""
    return np.searchsorted(log_t, start - ROUNDING)


def until_time(log_t: Array, end: Any) -> Any:
    """Return the index of the last record at or before ln t = ``end``; 0 if there is none."""
    return np.maximum(np.searchsorted(log_t, end + ROUNDING, side="right") - 1, 0)


def not_converging(log_t: Array, curves: Array, whole: Window) -> Any:
    """Flag curves that do not converge, as `Outcome.GROWS` or `Outcome.REBOUNDS`; others get 0.

    Such a curve ends nearer to its top than to its lowest point, and is not on its way down again.
    """
    y = binned(log_t, curves, *whole, _OVERVIEW_BINS).y
    # A bin would average away a blow-up in the last records.
    closing = np.take_along_axis(curves, np.maximum(whole.last[:, None] - np.arange(3), 0), axis=1)
    final = np.fmax(y[:, -1], np.fmin.reduce(closing, axis=1))
    lowest = np.fmin.reduce(y, axis=1)
    earlier = np.arange(_OVERVIEW_BINS) <= (y == lowest[:, None]).argmax(axis=1)[:, None]
    before, after = (np.fmax.reduce(np.where(p, y, np.nan), axis=1) for p in (earlier, ~earlier))
    fall, rise = before - lowest, final - lowest
    astray = (rise > 0.5 * fall) & (rise > 0.75 * (after - lowest))
    # Noise gives a rising curve a small first fall.
    fell = fall > 3 * np.fmin.reduce(np.abs(np.diff(y, 2, axis=1)), axis=1) + 0.02 * rise
    return np.where(astray, np.where(fell, Outcome.REBOUNDS, Outcome.GROWS), 0)


def _peak(curves: Array, last: Any) -> Any:
    early = np.isfinite(curves) & (np.arange(curves.shape[1]) <= last[:, None])
    return np.where(early, curves, -np.inf).argmax(axis=1)


def long_window(log_t: Array, curves: Array, whole: Window) -> Window:
    """Return the window in which laws are told apart: two decades, or the later half in ln t.

    It ends at twice the time by which the gap has levelled off, so that a long floor does not
    crowd out the fall, and it begins no earlier than the largest gap.
    """
    peak = _peak(curves, whole.last)
    s, _, y = binned(log_t, curves, peak, whole.last, _OVERVIEW_BINS)
    top, bottom = np.fmax.reduce(y, axis=1), np.fmin.reduce(y, axis=1)
    done = (y <= (bottom + _LAST_OF_FALL * (top - bottom))[:, None]).argmax(axis=1)
    levelled = np.nan_to_num(s[np.arange(len(s)), done]) + math.log(2)
    last = until_time(log_t, log_t[whole.last] + np.minimum(levelled, 0))
    start = np.minimum(log_t[last] - 2 * DECADE, (log_t[whole.first] + log_t[last]) / 2)
    return Window(np.maximum(until_time(log_t, start), peak), last)


def late_window(log_t: Array, window: Window) -> Window:
    """Return the last factor of 30 in time of a window."""
    first = until_time(log_t, log_t[window.last] - SHORTEST)
    return Window(np.maximum(first, window.first), window.last)


def widest_window(log_t: Array, curves: Array, whole: Window) -> Window:
    """Return all of the fall but its first factor of 3 in time."""
    start = log_t[_peak(curves, whole.last)] + math.log(3)
    return Window(np.minimum(from_time(log_t, start), whole.last), whole.last)


def before_floor(log_t: Array, curves: Array, whole: Window) -> Window:
    """Return the records until the gap nears its floor, or all of them if it shows none.

    It shows one if the last of its fall takes far longer in ln t than the bend before it would
    suggest, which is not so for any of the three laws.
    """
    s, _, y = binned(log_t, curves, _peak(curves, whole.last), whole.last, _OVERVIEW_BINS)
    height = y - np.fmin.reduce(y, axis=1)[:, None]
    fall, rows = np.fmax.reduce(height, axis=1), np.arange(len(s))
    bend = np.minimum(DECADE, fall / 5)
    clear = extent(height >= bend[:, None]).last
    level = (height <= bend[:, None] / 5).argmax(axis=1)
    speed = (height[rows, clear] - height[rows, level]) / (s[rows, level] - s[rows, clear])
    has_floor = speed * (s[:, -1] - s[rows, level]) > 0.8 * bend
    end = log_t[whole.last] + np.where(has_floor, s[rows, clear], 0.0)
    return Window(whole.first, until_time(log_t, end))


def last_decade(log_t: Array, curves: Array, last: Any) -> Window:
    """Return the decade that ends at the record ``last``, from the largest gap on."""
    return Window(np.maximum(until_time(log_t, log_t[last] - DECADE), _peak(curves, last)), last)


def steep_window(log_t: Array, curves: Array, whole: Window) -> Window:
    """Return the decade before the gap falls fastest, without the bends at either end.

    The gap of a direction starts on a plateau, and may end on a noise floor. A factor of 10 in
    the gap is left out at each, or a fifth of the fall if that is less.
    """
    # The largest gap still to come, which the dips of a noise floor do not move.
    known = np.isfinite(curves)
    ceiling = np.where(known, curves, np.nan)
    np.fmax.accumulate(ceiling[:, ::-1], axis=1, out=ceiling[:, ::-1])
    end = _steepest(log_t, ceiling, known, whole)
    top, bottom = ceiling[:, :1], np.take_along_axis(ceiling, end[:, None], axis=1)
    bend = np.minimum(DECADE, (top - bottom) / 5)
    clear = extent(known & (ceiling >= bottom + bend)).last
    first, last = last_decade(log_t, curves, np.where(end < whole.last, clear, end))
    first_clear = (ceiling <= top - bend).argmax(axis=1)
    return Window(np.maximum(first, np.minimum(first_clear, last - FEWEST_RECORDS + 1)), last)


def _steepest(log_t: Array, ceiling: Array, known: Any, whole: Window) -> Any:
    """Return the record by which the gap has fallen most since half the time.

    A stretched law steepens against ln t without end, so it holds no further.
    """
    half = until_time(log_t, log_t - math.log(2))
    with np.errstate(invalid="ignore"):
        fall = (ceiling.take(half, axis=1) - ceiling) / (log_t - log_t[half])
    late = known & (log_t >= log_t[whole.first, None] + DECADE / 2)
    fall = np.where(late & (fall > 0), fall, 0.0)
    record = extent(late & (fall >= (1 - 1e-6) * fall.max(axis=1, keepdims=True))).last
    # A curve that never steepens has no such point, and is fitted at its end.
    return np.where(record > late.argmax(axis=1), record, whole.last)
