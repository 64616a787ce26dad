"""Draw SGD's inputs, as two coordinates in the plane of v and w and a length outside it."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...compiling.jit import PADDING, aligned, kernel
from ...problem.setting import Setting
from ...problem.teachers import flip_probability
from ...values.laws import Law
from ...values.rules import Array
from ..batches import batch_lanes, batch_rng, flip_stream
from ..sampling import (
    Generator,
    fill_cosines,
    fill_plane,
    fill_uniform,
    generators,
    interleave,
    whole_lanes,
)
from .step import WIDTH

# For each run, the place of its seed in the source, which has them in order of first appearance.
Seeds = NDArray[np.uint64]

# The rows of a tile: each sample's coordinates times its label, the length of what lies outside
# the plane, and cosines between such parts. The other rows are free.
ALONG, ACROSS, REST, COSINES, *FREE = range(7)

# These three fix the order of the random draws. Changing one would change every seeded result.
_TILE = 1024
_SAMPLES_PER_SLICE = 2**19
_MOST_STEPS_PER_SLICE = 2**16

SMALL_BATCH = 8  # Seeds share a tile at this size or less. It is read in order, so it may be large.
_MOST_TILES = 16  # They fit the second-level cache.
_MOST_STRETCHES = 2**21


class Source(NamedTuple):
    """The random inputs of a slice of steps. Arrays have a first axis of tiles.

    A tile is a buffer of samples that `draw` refills. If it serves several seeds, their samples are
    interleaved: the first of each seed, then the second, and so on.
    """

    seeds: int  # In each tile.
    generators: Generator
    gaussian: bool
    dimension: int
    batch_size: int
    teacher: Any
    flips: Generator  # Empty if the labels are clean.
    tiles: Array  # Each row holds one or more whole batches of every seed.
    scale: float  # A factor on every input.
    stretch: Array  # A further factor for each sample, or empty.
    chi_square: Array  # Along (seed, step): the squared length of d - 2 normal numbers, or empty.


@kernel
def _flip(source: Source, index: int, along: Array, across: Array, uniform: Array) -> None:
    """Apply the teacher's label noise, by negating the samples whose label is wrong."""
    fill_uniform(source.flips[index], uniform)
    for i in range(along.size):
        wrong = uniform[i] < flip_probability(source.teacher, source.scale * along[i])
        sign = -1.0 if wrong else 1.0  # A choice between pairs would not vectorise.
        along[i] *= sign
        across[i] *= sign


@kernel
def draw(source: Source, index: int, first_sample: int) -> None:
    """Refill a tile with fresh samples."""
    tile, generator = source.tiles[index], source.generators[index]
    along, across = tile[ALONG, :-PADDING], tile[ACROSS, :-PADDING]
    rest, cosines = tile[REST, :-PADDING], tile[COSINES, :-PADDING]
    if source.dimension > 2 and not source.gaussian:
        fill_cosines(generator, source.dimension - 2, cosines, along, rest)
    fill_plane(generator, source.gaussian, source.dimension, along, across, rest)
    stretch = source.stretch[index, first_sample * source.seeds :][: along.size]
    for i in range(stretch.size):
        along[i] *= stretch[i]
        across[i] *= stretch[i]
        rest[i] *= stretch[i]
    if source.flips.size:
        _flip(source, index, along, across, tile[-1, :-PADDING])


def _steps_per_slice(size: int) -> int:
    return min(math.ceil(_SAMPLES_PER_SLICE / size), _MOST_STEPS_PER_SLICE)


def most_seeds(setting: Setting) -> int:
    """Count the seeds whose batches may be held at once."""
    sphere, size = setting.distribution.spherical, setting.batch_size
    assert sphere is not None
    assert size is not None
    # A tile that lasts only one step is best drawn and used in the first-level cache.
    most = WIDTH if size <= SMALL_BATCH else min(_TILE // size, _MOST_TILES)
    if isinstance(sphere.stretch(setting.dimension), Law):
        most = min(most, _MOST_STRETCHES // (_steps_per_slice(size) * size))
    return max(most, 1)


def slices(setting: Setting, seeds: Sequence[int]) -> Iterator[tuple[Any, Source]]:
    """Yield the numbers of a slice of steps, and its inputs."""
    sphere, size, dimension = setting.distribution.spherical, setting.batch_size, setting.dimension
    assert sphere is not None
    assert size is not None
    stretch, normal_rest = sphere.stretch(dimension), sphere.gaussian_core and dimension > 2
    law, scale = (stretch, 1.0) if isinstance(stretch, Law) else (None, float(stretch))
    rngs = [batch_rng(setting, seed) for seed in seeds if law or normal_rest]
    shared, count = (len(seeds), 1) if size <= SMALL_BATCH else (1, len(seeds))
    flips = generators([flip_stream(setting, seed) for seed in seeds if setting.noisy])
    rows, columns = FREE[-1] + 1, whole_lanes(max(_TILE // size, 1) * size) * shared + PADDING
    tiles = aligned(count * rows, columns).reshape(count, rows, columns)
    lanes = interleave(batch_lanes(setting, seeds), shared)
    inputs = shared, lanes, sphere.gaussian_core, dimension, size
    labels = setting.teacher.record, interleave(flips, shared)
    end, per_slice = int(setting.end), _steps_per_slice(size)
    for first in range(0, end, per_slice):
        steps = np.arange(first, min(first + per_slice, end))
        stretches = np.empty((len(seeds), steps.size * size if law else 0))
        chi_square = np.empty((len(seeds), steps.size if normal_rest else 0))
        for index, rng in enumerate(rngs):
            if law:
                stretches[index] = law.draw(rng, steps.size * size)
            if normal_rest:
                chi_square[index] = rng.chisquare(dimension - 2, steps.size)
        by_tile = np.ascontiguousarray(stretches.reshape(count, shared, stretches.shape[1]).mT)
        yield steps, Source(*inputs, *labels, tiles, scale, by_tile.reshape(count, -1), chi_square)
