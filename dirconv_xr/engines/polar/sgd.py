"""SGD of linear networks on spherical inputs, exact in law at a cost free of the dimension.

A sample's coefficient depends only on its two coordinates in the plane of v and w. The rest of
the batch's sum points in a uniform direction, so only its length is needed.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.elementary import LOG2_E, logistic, split2
from ...core.jit import PADDING, inline, lean, summing
from ...core.rules import Array
from ..layers import BLOWN_UP, VANISHED, power, step_outer, step_slack
from ..sampling import Generator, fill_cosines, fill_plane

OUTER, ALONG, ACROSS, SLACK = range(4)
WORK_ROWS = 7
_ALONG, _ACROSS, _REST, _COSINES, _POWER, _FRACTION, _PIECES = range(WORK_ROWS)


class Source(NamedTuple):
    """The inputs of one slice of steps."""

    generator: Generator
    gaussian: bool
    dimension: int
    batch_size: int
    c0: float
    scale: float  # A factor on every input.
    stretch: Array  # A further factor for each sample, or empty.
    chi_square: Array  # For each step, the squared length of d - 2 normal numbers, or empty.


class Runs(NamedTuple):
    """Networks that share their batches, one per row."""

    state: Array
    depth: NDArray[np.int64]
    decay: Array
    schedule: NDArray[np.int64]  # The row of the rates that each run uses.
    recorded: NDArray[np.int64]
    records: Array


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
def descend(source: Source, runs: Runs, first_step: int, rates: Array, work: Array) -> None:
    """Take an SGD step for each column of ``rates``, recording the state where asked.

    A row of ``work`` holds one or more whole batches, and stays in the processor's cache.
    """
    state, depths, decays, schedules, recorded, records = runs
    size, chi_square = source.batch_size, source.chi_square
    to_mean, to_bits = source.scale / size, source.scale * LOG2_E
    record, first = np.searchsorted(recorded, first_step + 1), work.shape[1]
    for n in range(rates.shape[1]):
        if first + size > work.shape[1] - PADDING:
            _draw(source, work, n * size)
            first = 0
        # Unsigned indices spare the inner loops their checks for negative ones.
        offset, count = np.uint64(first), np.uint64(size)
        for run in range(len(state)):
            outer, b1, b2 = state[run, OUTER], state[run, ALONG], state[run, ACROSS]
            if math.isnan(outer):
                continue
            depth, rate = depths[run], rates[schedules[run], n]
            gain, keep = power(outer, depth - 1), 1.0 - rate * decays[run]
            _split_margins(work, offset, count, gain * to_bits * b1, gain * to_bits * b2)
            if source.dimension == 2:
                sum1, sum2 = _plane_sums(work, offset, count)
                outside = 0.0
            else:
                sum1, sum2, squares = _space_sums(work, offset, count)
                if source.gaussian:
                    outside = math.sqrt(squares * chi_square[n])
                else:
                    outside = _length_of_sum(work[_PIECES], work[_COSINES, first:], size)
            push = rate * gain * to_mean
            new1, new2 = keep * b1 + push * sum1, keep * b2 + push * sum2
            overlap = b1 * new1 + b2 * new2
            if source.dimension > 2:
                new2 = math.sqrt(new2 * new2 + (push * outside) ** 2)
            new_norm = math.sqrt(new1 * new1 + new2 * new2)
            if depth == 1:
                norm = math.sqrt(b1 * b1 + b2 * b2)
                slack = step_slack(source.c0 * rate, b1, norm, overlap, new_norm)
                state[run, SLACK] = min(state[run, SLACK], slack)
            outer = step_outer(outer, depth, rate, decays[run], to_mean * (b1 * sum1 + b2 * sum2))
            if not new_norm * abs(power(outer, depth - 1)) < BLOWN_UP:
                outer = new1 = new2 = state[run, SLACK] = math.nan
            elif depth > 1 and new_norm < VANISHED:
                outer = new1 = new2 = 0.0
            state[run, OUTER], state[run, ALONG], state[run, ACROSS] = outer, new1, new2
        first += size
        if record < recorded.size and recorded[record] == first_step + n + 1:
            for run in range(len(state)):
                for column in range(state.shape[1]):
                    records[run, record, column] = state[run, column]
            record += 1
