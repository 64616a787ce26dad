"""SGD of linear networks on spherical inputs, exact in law at a cost free of the dimension.

A sample's coefficient depends only on its two coordinates in the plane of v and w. The rest of
the batch's sum points in a uniform direction, so only its length is needed.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ...core.elementary import LOG2_E, logistic, split2
from ...core.jit import PADDING, inline, lean, summing
from ...core.rules import Array
from ..layers import power
from ..sampling import Generator, fill_cosines, fill_plane
from .step import ACROSS, ALONG, BEST, NO_OUTSIDE, OUTER, Networks, keep_record, step

WORK_ROWS = 7
_ALONG, _ACROSS, _REST, _COSINES, _POWER, _FRACTION, _PIECES = range(WORK_ROWS)


class Source(NamedTuple):
    """The inputs of one slice of steps."""

    generator: Generator
    gaussian: bool
    dimension: int
    batch_size: int
    scale: float  # A factor on every input.
    stretch: Array  # A further factor for each sample, or empty.
    chi_square: Array  # For each step, the squared length of d - 2 normal numbers, or empty.


@inline
def _split_margins(work: Array, first: Any, size: Any, w1: float, w2: float) -> None:
    for i in range(size):
        margin = w1 * work[_ALONG, first + i] + w2 * work[_ACROSS, first + i]
        work[_POWER, i], work[_FRACTION, i] = split2(margin)


@summing
def _plane_sums(work: Array, first: Any, size: Any) -> tuple[float, float]:
    sum1 = sum2 = 0.0
    for i in range(size):
        coefficient = logistic(work[_POWER, i], work[_FRACTION, i])
        sum1 += coefficient * work[_ALONG, first + i]
        sum2 += coefficient * work[_ACROSS, first + i]
    return sum1, sum2


@summing
def _space_sums(work: Array, first: Any, size: Any) -> tuple[float, float, float]:
    """Sum as in the plane, and keep each sample's length outside it, and their sum of squares."""
    sum1 = sum2 = squares = 0.0
    for i in range(size):
        coefficient = logistic(work[_POWER, i], work[_FRACTION, i])
        sum1 += coefficient * work[_ALONG, first + i]
        sum2 += coefficient * work[_ACROSS, first + i]
        work[_PIECES, i] = piece = coefficient * work[_REST, first + i]
        squares += piece * piece
    return sum1, sum2, squares


@lean
def _join(left: Array, right: Array, cosines: Array) -> None:
    for i in range(left.size):
        square = left[i] * left[i] + right[i] * (right[i] + 2.0 * left[i] * cosines[i])
        left[i] = math.sqrt(square if square > 0.0 else 0.0)


@inline
def _length_of_sum(pieces: Array, cosines: Array, count: int) -> float:
    """Add vectors of given lengths and independent directions, in pairs so as to vectorise."""
    used = 0
    while count > 1:
        half = count // 2
        count -= half
        _join(pieces[:half], pieces[count:], cosines[used:])
        used += half
    return pieces[0]


@lean
def _draw(source: Source, work: Array, first_sample: int) -> None:
    along, across = work[_ALONG, :-PADDING], work[_ACROSS, :-PADDING]
    rest, cosines = work[_REST, :-PADDING], work[_COSINES, :-PADDING]
    if source.dimension > 2 and not source.gaussian:
        fill_cosines(source.generator, source.dimension - 2, cosines, along, rest)
    fill_plane(source.generator, source.gaussian, source.dimension, along, across, rest)
    stretch = source.stretch[first_sample : first_sample + along.size]
    for i in range(stretch.size):
        along[i] *= stretch[i]
        across[i] *= stretch[i]
        rest[i] *= stretch[i]


@lean
def descend(source: Source, networks: Networks, first_step: int, rates: Array, work: Array) -> None:
    """Take an SGD step for each column of ``rates``, recording the state where asked.

    A row of ``work`` holds one or more whole batches, and stays in the processor's cache.
    """
    state, size = networks.state, source.batch_size
    to_mean, to_bits = source.scale / size, source.scale * LOG2_E
    record, first = int(np.searchsorted(networks.recorded, first_step + 1)), work.shape[1]
    for n in range(rates.shape[1]):
        if first + size > work.shape[1] - PADDING:
            _draw(source, work, n * size)
            first = 0
        # Unsigned indices spare the inner loops their checks for negative ones.
        offset, count = np.uint64(first), np.uint64(size)
        for run in range(len(state)):
            outer, along, across = state[run, OUTER], state[run, ALONG], state[run, ACROSS]
            if math.isnan(outer):
                continue
            gain = power(outer, networks.depth[run] - 1)
            cotangent = (along if gain > 0.0 else -along) / abs(across)
            if cotangent > state[run, BEST]:
                state[run, BEST] = cotangent
            _split_margins(work, offset, count, gain * to_bits * along, gain * to_bits * across)
            if source.dimension == 2:
                sum1, sum2 = _plane_sums(work, offset, count)
                outside = NO_OUTSIDE
            else:
                sum1, sum2, squares = _space_sums(work, offset, count)
                if source.gaussian:
                    outside = math.sqrt(squares * source.chi_square[n])
                else:
                    outside = _length_of_sum(work[_PIECES], work[_COSINES, first:], size)
            rate = rates[networks.schedule[run], n]
            step(networks, run, rate, (sum1, sum2, outside), to_mean, 1.0)
        first += size
        record = keep_record(networks, first_step + n + 1, record)
