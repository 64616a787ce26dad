"""The SGD of `sgd`, vectorised over runs, for batches too small to fill the SIMD lanes.

A step on a small batch is a chain of dependent operations, so one run alone would leave the
processor idle.
"""

import math
from typing import Any

import numpy as np

from ...compiling.jit import PADDING, kernel, unfused
from ...values.rules import Array
from ..gradients.networks import Loss, negative_slope, prepare
from . import sources
from .sgd import add_lengths, track_best_direction
from .sources import Seeds, Source, draw
from .step import (
    ACROSS,
    ALONG,
    FORCE_ACROSS,
    FORCE_ALONG,
    FORCE_OUTSIDE,
    GAIN,
    SPARE,
    Networks,
    count_runs,
    first_record,
    keep_record,
    step,
)

_X1, _X2, _FIRST_STAGE, _SECOND_STAGE = SPARE


@unfused
def _add_sample(source: Source, loss: Loss, networks: Networks, seeds: Seeds, sample: Any) -> None:
    """Add one sample's negative gradient to each run. Its coefficient stays in `_FIRST_STAGE`."""
    state, runs = networks.state, count_runs(networks)
    for run in range(runs):
        # If no seed is shared, the runs' places are 0, 1, 2…, and whole vectors can be copied.
        place = sample + (np.uint64(run) if source.seeds == runs else seeds[run])
        state[_X1 + run] = source.tiles[0, sources.ALONG, place]
        state[_X2 + run] = source.tiles[0, sources.ACROSS, place]
    for run in range(runs):
        product = state[ALONG + run] * state[_X1 + run] + state[ACROSS + run] * state[_X2 + run]
        margin = source.scale * state[GAIN + run] * product
        state[_FIRST_STAGE + run], state[_SECOND_STAGE + run] = prepare(loss, margin)
    for run in range(runs):
        coefficient = negative_slope(
            loss, state[_FIRST_STAGE + run], state[_SECOND_STAGE + run], 0.0
        )
        state[FORCE_ALONG + run] += coefficient * state[_X1 + run]
        state[FORCE_ACROSS + run] += coefficient * state[_X2 + run]
        state[_FIRST_STAGE + run] = coefficient


@kernel
def _add_outside(
    source: Source, networks: Networks, seeds: Seeds, pieces: Array, first: int, n: int
) -> None:
    """Find the length of the sum of the samples' parts outside the plane, given their lengths."""
    state, runs, count = networks.state, count_runs(networks), source.batch_size
    cosines = state[_X1 : _X1 + runs]
    while count > 1:
        half = count // 2
        count -= half
        for pair in range(half):
            # Normal parts are joined as if at right angles, and the chi-square draw does the rest.
            for run in range(runs):
                drawn = source.tiles[0, sources.COSINES, np.uint64(first) + seeds[run]]
                cosines[run] = 0.0 if source.gaussian else drawn
            add_lengths(pieces[pair], pieces[count + pair], cosines)
            first += source.seeds
    for run in range(runs):
        factor = math.sqrt(source.chi_square[seeds[run], n]) if source.gaussian else 1.0
        state[FORCE_OUTSIDE + run] = factor * pieces[0, run]


@kernel
def descend(
    pieces: Array,
    seeds: Seeds,
    source: Source,
    loss: Loss,
    networks: Networks,
    first_step: int,
    rates: Array,
) -> None:
    """Take an SGD step for each column of ``rates``. ``pieces`` is scratch, along (sample, run)."""
    state, size, runs = networks.state, source.batch_size, count_runs(networks)
    record, first = first_record(networks, first_step), source.tiles.shape[2]
    for n in range(rates.shape[1]):
        if first + size * source.seeds > source.tiles.shape[2] - PADDING:
            draw(source, 0, n * size)
            first = 0
        for run in range(runs):
            track_best_direction(state, run)
            state[FORCE_ALONG + run] = state[FORCE_ACROSS + run] = 0.0
        for i in range(size):
            sample = np.uint64(first + i * source.seeds)
            _add_sample(source, loss, networks, seeds, sample)
            for run in range(runs if source.dimension > 2 else 0):
                rest = source.tiles[0, sources.REST, sample + seeds[run]]
                pieces[i, run] = abs(state[_FIRST_STAGE + run]) * rest
        if source.dimension > 2:
            _add_outside(source, networks, seeds, pieces, first, n)
        step(networks, rates, n, source.scale / size, source.dimension > 2)
        first += size * source.seeds
        record = keep_record(networks, first_step + n + 1, record)
