"""SGD of linear networks on spherical inputs, at a cost that does not depend on the dimension.

A sample's negative gradient is its input times a coefficient, which depends only on the input's two
coordinates in the plane of v and w. The batch's sum outside that plane has a uniform direction, so
only its length is drawn. The runs have exactly the law of ordinary SGD. These kernels vectorise
over the samples of a batch; `small_batches` vectorises over runs.
"""

import math
from typing import Any

import numpy as np

from ...compiling.jit import PADDING, kernel, summing, unfused
from ...values.rules import Array
from ..gradients.networks import Loss, negative_slope, prepare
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
def track_best_direction(state: Array, run: int) -> None:
    """Update a run's largest cot θ so far. It equals sinh u, and is cheaper than u."""
    along = state[ALONG + run] if state[GAIN + run] > 0.0 else -state[ALONG + run]
    cotangent = along / abs(state[ACROSS + run])
    state[BEST + run] = cotangent if cotangent > state[BEST + run] else state[BEST + run]


@unfused
def add_lengths(left: Array, right: Array, cosines: Array) -> None:
    """Replace the lengths ``left`` by those of the vector sums, by the law of cosines."""
    for i in range(left.size):
        square = left[i] * left[i] + right[i] * (right[i] + 2.0 * left[i] * cosines[i])
        left[i] = math.sqrt(square if square > 0.0 else 0.0)


@kernel
def _length_of_sum(pieces: Array, cosines: Array, count: int) -> float:
    """Return the length of a sum of vectors with these lengths and independent directions.

    It is a pairwise reduction, which vectorises. Each pair uses one of the random ``cosines``.
    """
    used = 0
    while count > 1:
        half = count // 2
        count -= half
        add_lengths(pieces[:half], pieces[count:], cosines[used:])
        used += half
    return pieces[0]


@kernel
def _prepare_margins(loss: Loss, tile: Array, first: Any, size: Any, w1: float, w2: float) -> None:
    """Compute the batch's margins, and the first stage of the loss's slope at each."""
    for i in range(size):
        margin = w1 * tile[_X1, first + i] + w2 * tile[_X2, first + i]
        tile[_FIRST_STAGE, i], tile[_SECOND_STAGE, i] = prepare(loss, margin)


@summing
def _plane_sums(loss: Loss, tile: Array, first: Any, size: Any) -> tuple[float, float]:
    """Return the two coordinates of the batch's summed negative gradient."""
    sum1 = sum2 = 0.0
    for i in range(size):
        coefficient = negative_slope(loss, tile[_FIRST_STAGE, i], tile[_SECOND_STAGE, i], 0.0)
        sum1 += coefficient * tile[_X1, first + i]
        sum2 += coefficient * tile[_X2, first + i]
    return sum1, sum2


@summing
def _space_sums(loss: Loss, tile: Array, first: Any, size: Any) -> tuple[float, float, float]:
    """As `_plane_sums`, with the sum of squares of the terms' lengths outside the plane.

    Those lengths are left in the row `_PIECES`.
    """
    sum1 = sum2 = squares = 0.0
    for i in range(size):
        coefficient = negative_slope(loss, tile[_FIRST_STAGE, i], tile[_SECOND_STAGE, i], 0.0)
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
            track_best_direction(state, run)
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
