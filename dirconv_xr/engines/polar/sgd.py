"""SGD of linear networks on spherical inputs, exact in law at a cost free of the dimension.

A sample's coefficient depends only on its two coordinates in the plane of v and w. The rest of
the batch's sum points in a uniform direction, so only its length is needed. Here the samples of
a batch fill the vector lanes, and several seeds then step together; `small_batches` fills the
lanes with runs throughout.
"""

import math
from typing import Any

import numpy as np

from ...compiling.jit import PADDING, kernel, summing, unfused
from ...values.rules import Array
from ..gradients.networks import Loss, prepare, pull
from . import sources
from .sources import COSINES, REST, Seeds, Source, draw
from .step import (
    ACROSS,
    ALONG,
    BEST,
    FORCE_ACROSS,
    FORCE_ALONG,
    FORCE_OUTSIDE,
    GAIN,
    Networks,
    count_runs,
    first_record,
    keep_record,
    step,
)

_X1, _X2 = sources.ALONG, sources.ACROSS
_FIRST_STAGE, _SECOND_STAGE, _PIECES = sources.FREE


@kernel
def note_direction(state: Array, run: int) -> None:
    """Keep the largest cotangent of the angle, which is sinh u and cheaper than u."""
    along = state[ALONG + run] if state[GAIN + run] > 0.0 else -state[ALONG + run]
    cotangent = along / abs(state[ACROSS + run])
    state[BEST + run] = cotangent if cotangent > state[BEST + run] else state[BEST + run]


@unfused
def join(left: Array, right: Array, cosines: Array) -> None:
    """Add vectors by the law of cosines, given their lengths."""
    for i in range(left.size):
        square = left[i] * left[i] + right[i] * (right[i] + 2.0 * left[i] * cosines[i])
        left[i] = math.sqrt(square if square > 0.0 else 0.0)


@kernel
def _length_of_sum(pieces: Array, cosines: Array, count: int) -> float:
    """Add vectors of given lengths and independent directions, in pairs so as to vectorise."""
    used = 0
    while count > 1:
        half = count // 2
        count -= half
        join(pieces[:half], pieces[count:], cosines[used:])
        used += half
    return pieces[0]


@kernel
def _prepare_margins(loss: Loss, tile: Array, first: Any, size: Any, w1: float, w2: float) -> None:
    for i in range(size):
        margin = w1 * tile[_X1, first + i] + w2 * tile[_X2, first + i]
        tile[_FIRST_STAGE, i], tile[_SECOND_STAGE, i] = prepare(loss, margin)


@summing
def _plane_sums(loss: Loss, tile: Array, first: Any, size: Any) -> tuple[float, float]:
    sum1 = sum2 = 0.0
    for i in range(size):
        coefficient = pull(loss, tile[_FIRST_STAGE, i], tile[_SECOND_STAGE, i], 0.0)
        sum1 += coefficient * tile[_X1, first + i]
        sum2 += coefficient * tile[_X2, first + i]
    return sum1, sum2


@summing
def _space_sums(loss: Loss, tile: Array, first: Any, size: Any) -> tuple[float, float, float]:
    """Sum as in the plane, and keep each sample's length outside it, and their sum of squares."""
    sum1 = sum2 = squares = 0.0
    for i in range(size):
        coefficient = pull(loss, tile[_FIRST_STAGE, i], tile[_SECOND_STAGE, i], 0.0)
        sum1 += coefficient * tile[_X1, first + i]
        sum2 += coefficient * tile[_X2, first + i]
        tile[_PIECES, i] = piece = abs(coefficient) * tile[REST, first + i]
        squares += piece * piece
    return sum1, sum2, squares


@kernel
def descend(
    seeds: Seeds, source: Source, loss: Loss, networks: Networks, first_step: int, rates: Array
) -> None:
    """Take an SGD step for each column of ``rates``."""
    state, size, tiles = networks.state, source.batch_size, source.tiles
    record, first = first_record(networks, first_step), tiles.shape[2]
    for n in range(rates.shape[1]):
        if first + size > tiles.shape[2] - PADDING:
            for index in range(len(tiles)):
                draw(source, index, n * size)
            first = 0
        # Unsigned indices spare the inner loops their checks for negative ones.
        offset, count = np.uint64(first), np.uint64(size)
        for run in range(count_runs(networks)):
            gain, tile = source.scale * state[GAIN + run], tiles[seeds[run]]
            if math.isnan(gain):
                continue
            note_direction(state, run)
            _prepare_margins(
                loss, tile, offset, count, gain * state[ALONG + run], gain * state[ACROSS + run]
            )
            if source.dimension == 2:
                sum1, sum2 = _plane_sums(loss, tile, offset, count)
            else:
                sum1, sum2, squares = _space_sums(loss, tile, offset, count)
                if source.gaussian:
                    outside = math.sqrt(squares * source.chi_square[seeds[run], n])
                else:
                    outside = _length_of_sum(tile[_PIECES], tile[COSINES, first:], size)
                state[FORCE_OUTSIDE + run] = outside
            state[FORCE_ALONG + run], state[FORCE_ACROSS + run] = sum1, sum2
        step(networks, rates, n, source.scale / size, source.dimension > 2)
        first += size
        record = keep_record(networks, first_step + n + 1, record)
