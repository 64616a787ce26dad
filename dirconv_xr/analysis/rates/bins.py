"""Average curves in equal bins of ln t, so that densely logged times do not dominate a fit."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...compiling.jit import allocating
from ...values.rules import Array
from ..per_run import as_floats


class Bins(NamedTuple):
    """Arrays along (curve, bin), NaN where a bin has no record. s is ln(t / the window's end)."""

    s: Array
    spread: Array  # The standard deviation of s within the bin.
    y: Array  # The curve's mean within the bin.

    def filled(self, curve: int = 0) -> "Bins":
        """Return one curve's bins, without the empty ones."""
        known = ~np.isnan(self.y[curve])
        return Bins(*(values[curve, known] for values in self))


@allocating
def _average(log_t: Array, curves: Array, first: Any, last: Any, out: Array) -> None:
    size = out.shape[2]
    for row in range(len(curves)):
        if first[row] >= last[row]:
            continue
        end = log_t[last[row]]
        width, i = (end - log_t[first[row]]) / size, first[row]
        for place in range(size):
            # The margin keeps a record on an edge in the same bin, whatever the unit of time.
            edge = (place + 1 - size - 1e-6) * width if place < size - 1 else math.inf
            count = total = squares = height = 0.0
            while i <= last[row] and log_t[i] - end < edge:
                if math.isfinite(curves[row, i]):
                    s = log_t[i] - end
                    count, total, squares = count + 1.0, total + s, squares + s * s
                    height += curves[row, i]
                i += 1
            if count:
                mean = total / count
                out[0, row, place], out[2, row, place] = mean, height / count
                out[1, row, place] = math.sqrt(max(squares / count - mean * mean, 0.0))


def binned(log_t: Array, curves: Array, first: Any, last: Any, size: int) -> Bins:
    """Average each curve in ``size`` equal bins between two of its records, given by index."""
    first = np.maximum(first, np.searchsorted(log_t, -np.inf, side="right"))  # Not t = 0.
    first, last = (np.full(len(curves), edge, np.int64) for edge in (first, last))
    out = np.full((3, len(curves), size), np.nan)
    _average(as_floats(log_t), as_floats(curves), first, last, out)
    return Bins(*out)
