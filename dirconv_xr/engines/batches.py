"""The samples that runs draw: batches, training sets and the held-out sample."""

import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from ..compiling.jit import PADDING, aligned, allocating
from ..problem.distributions import Distribution, Spherical
from ..problem.frame import Frame
from ..problem.setting import Setting
from ..problem.teachers import SignTeacher, Teacher, flip_probability
from ..values.laws import Law
from ..values.rules import Array
from ..values.streams import stream
from . import sampling

HELD_OUT_SIZE = 2**14
_NUMBERS_PER_SLICE = 2**17
_CLEAN = SignTeacher()


def batch_lanes(setting: Setting, seeds: Sequence[int]) -> sampling.Generator:
    """Return, for each seed, the compiled generator of all runs that share its batches."""
    return sampling.generators([stream(seed, "batch lanes", *setting.stream_key) for seed in seeds])


def batch_rng(setting: Setting, seed: int) -> np.random.Generator:
    """Return the NumPy generator of all runs that share these batches."""
    return np.random.default_rng(stream(seed, "batches", *setting.stream_key))


def draw_stretch(
    distribution: Spherical, dimension: int, rng: np.random.Generator, size: int
) -> tuple[float, Array]:
    """Return a factor on all samples, and one for each of them unless that would be constant."""
    stretch = distribution.stretch(dimension)
    if isinstance(stretch, Law):
        return 1.0, stretch.draw(rng, size)
    return float(stretch), np.empty(0)


def draw_columns(
    distribution: Distribution, dimension: int, frame: Frame, rng: np.random.Generator, size: int
) -> Array:
    """Draw inputs as columns in the target's frame, where spherical ones look the same."""
    if sphere := distribution.spherical:
        return np.ascontiguousarray(sphere.sample(rng, size, dimension).T)
    return np.ascontiguousarray(frame.enter(distribution.draw(rng, size, dimension)).T)


def training_set(setting: Setting, seed: int, frame: Frame | None = None) -> Array:
    """Return the finite sample of one seed, as columns in the target's frame or the one given."""
    distribution, dimension = setting.distribution, setting.dimension
    rng = np.random.default_rng(stream(seed, "training set", distribution, dimension))
    return draw_columns(
        distribution, dimension, frame or setting.frame, rng, int(distribution.sample_size)
    )


@allocating
def flip_probabilities(teacher: Teacher, along: Array) -> Array:
    """Return a teacher's chance of a wrong label at each v·x, given its record."""
    result = np.empty(along.size)
    for i in range(along.size):
        result[i] = flip_probability(teacher, abs(along[i]))
    return result


def flip_stream(setting: Setting, seed: int) -> np.random.SeedSequence:
    """Return the stream of wrong labels in batches. Teachers share it, so that they are paired."""
    return stream(seed, "flips", *setting.stream_key)


def draw_labels(teacher: Teacher, along: Array, rng: np.random.Generator) -> Array:
    """Return a label, 1 or -1, for each v·x."""
    signs = 2.0 * (along >= 0) - 1.0
    if teacher == _CLEAN:
        return signs
    chances = flip_probabilities(teacher.record, np.ascontiguousarray(along))
    return np.where(rng.random(along.size) < chances, -signs, signs)


def training_labels(setting: Setting, seed: int, along: Array) -> Array:
    """Return the labels of one seed's finite sample, which are drawn once, from its v·x."""
    key = stream(seed, "training labels", setting.distribution, setting.dimension)
    return draw_labels(setting.teacher, along, np.random.default_rng(key))


def _to_flips(labels: Array, along: Array) -> Array:
    return 1.0 * ((labels > 0) != (along >= 0))


def training_flips(setting: Setting, seed: int, along: Array) -> Array | None:
    """Return 1 where a finite sample's label is wrong, and else 0; None if labels are clean."""
    return _to_flips(training_labels(setting, seed, along), along) if setting.noisy else None


@functools.lru_cache(maxsize=4)
def held_out(distribution: Distribution, dimension: int, frame: Frame) -> Array:
    """Return the fixed sample that stands in for a population, as columns in the target's frame.

    A spherical distribution needs only three coordinates: the target's and one for each neuron.
    """
    rng = np.random.default_rng(stream(0, "held out", distribution, dimension))
    if sphere := distribution.spherical:
        return np.ascontiguousarray(sphere.sample(rng, HELD_OUT_SIZE, dimension, keep=3).T)
    return draw_columns(distribution, dimension, frame, rng, HELD_OUT_SIZE)


def drawer(setting: Setting, seed: int, frame: Frame) -> Callable[[int], Array]:
    """Make the function that draws fresh samples for SGD, as the first columns of an array."""
    distribution, dimension = setting.distribution, setting.dimension
    (lanes,), rng = batch_lanes(setting, [seed]), batch_rng(setting, seed)
    if not (sphere := distribution.spherical) or dimension > 2:
        return functools.partial(draw_columns, distribution, dimension, frame, rng)

    scratch = aligned(1, 4 * sampling.LANES)[0]
    # Whole tiles, so that the first samples do not depend on how many follow.
    buffer = functools.cache(lambda size: aligned(2, size + -size % scratch.size + PADDING))

    def draw_in_plane(size: int) -> Array:
        scale, stretch = draw_stretch(sphere, dimension, rng, size)
        sampling.fill_points(lanes, sphere.gaussian_core, scale, stretch, buffer(size), scratch)
        return buffer(size)

    return draw_in_plane


def sampling_seconds(setting: Setting) -> float:
    """Estimate the time that `sample_slices` takes for one sample."""
    sphere = setting.distribution.spherical
    if not sphere or setting.dimension > 2:
        return 1.5e-8 * setting.dimension
    return 3e-8 if isinstance(sphere.stretch(2), Law) else 2e-9 * sphere.gaussian_core


def spans(setting: Setting) -> Iterator[tuple[int, int]]:
    """Cut the numbers of all of SGD's samples into slices of bounded size."""
    assert setting.batch_size is not None
    total = int(setting.end) * setting.batch_size
    size = max(_NUMBERS_PER_SLICE // setting.dimension, 8)
    return ((first, min(first + size, total)) for first in range(0, total, size))


def picks(setting: Setting, seed: int) -> Iterator[tuple[tuple[int, int], NDArray[np.int64]]]:
    """Yield each of `spans`, with the members of a finite sample that SGD takes in it."""
    rng, size = batch_rng(setting, seed), int(setting.distribution.sample_size)
    return ((span, rng.integers(size, size=span[1] - span[0])) for span in spans(setting))


def sample_slices(
    setting: Setting, seed: int
) -> Iterator[tuple[tuple[int, int], Array, Array | None]]:
    """Yield each of `spans` with its samples, which the next may overwrite, and their flips."""
    if setting.finite:
        points = training_set(setting, seed)
        flips = training_flips(setting, seed, points[0])
        for span, picked in picks(setting, seed):
            yield span, points.take(picked, axis=1), None if flips is None else flips[picked]
        return
    draw, flips = drawer(setting, seed, setting.frame), None
    rng = setting.noisy and np.random.default_rng(flip_stream(setting, seed))
    for first, last in spans(setting):
        points = draw(last - first)
        if rng:
            along = points[0, : last - first]
            flips = _to_flips(draw_labels(setting.teacher, along, rng), along)
        yield (first, last), points, flips
