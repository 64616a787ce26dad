"""The data of one seed: batches, a training set or an exact gradient, and a held-out sample."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...compiling.jit import aligned, summing
from ...problem.distributions import Spherical
from ...problem.frame import UNTURNED, Frame, pad
from ...problem.max_margin import MaxMargin, solve
from ...problem.setting import Setting
from ...problem.training_set import TrainingSet
from ...values.caching import cached_property
from ...values.rules import Array
from ...values.streams import stream
from .. import batches, sampling

FEWEST_HELD_OUT = 2**10
# Then measuring at the default records costs about half as much as the training.
_TRAINING_SAMPLES_PER_HELD_OUT = 256


class Axes(NamedTuple):
    """The axes that a run is followed in, by the turns that lead into them and out of them."""

    from_user: Frame
    to_target: Frame

    @classmethod
    def of(cls, setting: Setting) -> "Axes":
        """Choose the target's frame, where tiny angles keep their digits, if the run allows it."""
        if setting.rotation_invariant and not setting.finite:
            return cls(setting.frame, UNTURNED)
        return cls(UNTURNED, setting.frame)

    def target(self, dimension: int) -> Array:
        """Return v."""
        return self.to_target.leave(pad(np.ones(1), dimension))


class Samples(NamedTuple):
    """Inputs as rows, and their labels: ±1, or with more than two classes their indices."""

    rows: Array
    labels: Array


# What stands for a batch where the gradient is the population's own.
NO_SAMPLES = Samples(np.empty((1, 0)), np.empty(1))


@summing
def _normalize(rows: Array, scale: float) -> None:
    for row in range(len(rows)):
        square = 0.0
        for axis in range(rows.shape[1]):
            square += rows[row, axis] ** 2
        for axis in range(rows.shape[1]):
            rows[row, axis] *= scale / np.sqrt(square)


def _spherical_drawer(setting: Setting, sphere: Spherical, seed: int) -> Callable[[int], Array]:
    """Draw with vector instructions, ten times as fast as NumPy. The law is alike in any axes."""
    dimension = setting.dimension
    (lanes,), rng = batches.batch_lanes(setting, [seed]), batches.batch_rng(setting, seed)
    scratch = aligned(1, 4 * sampling.LANES)[0]
    buffer = functools.cache(lambda size: aligned(1, size + -size % (2 * scratch.size))[0])

    def draw(size: int) -> Array:
        scale, stretch = batches.draw_stretch(sphere, dimension, rng, size)
        numbers = buffer(size * dimension)
        sampling.fill_normal(lanes, scale, numbers, scratch)
        rows = numbers[: size * dimension].reshape(size, dimension)
        if not sphere.gaussian_core:
            _normalize(rows, scale)
        if stretch.size:
            rows *= stretch[:, None]
        return rows

    return draw


def _drawer(setting: Setting, seed: int, axes: Axes) -> Callable[[int], Array]:
    if (sphere := setting.distribution.spherical) and setting.dimension > 2:
        return _spherical_drawer(setting, sphere, seed)
    columns = batches.drawer(setting, seed, axes.from_user)
    return lambda size: np.ascontiguousarray(columns(size)[:, :size].T)


def held_out_size(setting: Setting) -> int:
    """Return the number of inputs on which a nonlinear network is measured."""
    trained_on = int(setting.end * (setting.batch_size or setting.distribution.sample_size))
    size = trained_on // _TRAINING_SAMPLES_PER_HELD_OUT
    return min(max(size, FEWEST_HELD_OUT), batches.HELD_OUT_SIZE)


class Data:
    """What the runs of one task and one seed train on, and are measured on. It is drawn once."""

    def __init__(self, setting: Setting, seed: int | None) -> None:
        self._setting, self.seed = setting, seed or 0
        self._held_out: dict[Frame, tuple[Samples, Array]] = {}
        self._margins: dict[str, MaxMargin] = {}

    @cached_property
    def training_set(self) -> Samples:
        """The finite training set, in the user's axes."""
        setting, distribution = self._setting, self._setting.distribution
        if isinstance(distribution, TrainingSet):
            return Samples(distribution.inputs, distribution.labels)
        rows = np.ascontiguousarray(batches.training_set(setting, self.seed, UNTURNED).T)
        along = rows @ Axes(UNTURNED, setting.frame).target(setting.dimension)
        return Samples(rows, batches.training_labels(setting, self.seed, along))

    def max_margin(self, norm: str) -> MaxMargin:
        """Return the training set's greatest margin in a norm, and its direction."""
        if isinstance(distribution := self._setting.distribution, TrainingSet):
            return distribution.max_margin(norm)
        if norm not in self._margins:
            self._margins[norm] = solve(*self.training_set, 1, norm, self._margins.get("l2"))
        return self._margins[norm]

    def batches(self, axes: Axes) -> Iterator[tuple[int, Samples]]:
        """Yield all of SGD's samples in slices, each with the number of its first.

        A slice's arrays may be overwritten by the next.
        """
        setting = self._setting
        if setting.finite:
            rows, labels = self.training_set
            for span, picked in batches.picks(setting, self.seed):
                yield span[0], Samples(rows.take(picked, axis=0), labels[picked])
            return
        rng = np.random.default_rng(batches.flip_stream(setting, self.seed))
        draw, target = _drawer(setting, self.seed, axes), axes.target(setting.dimension)
        for first, last in batches.spans(setting):
            rows = draw(last - first)
            yield first, Samples(rows, batches.draw_labels(setting.teacher, rows @ target, rng))

    def held_out(self, setting: Setting) -> tuple[Samples, Array]:
        """Return fresh inputs with their clean labels, and each one's chance of a wrong label.

        They are in the user's axes. Each seed draws its own, so that intervals over seeds include
        this sample's error.
        """
        frame = setting.frame if setting.rotation_invariant else UNTURNED
        if frame not in self._held_out:
            population, dimension = setting.distribution.population, setting.dimension
            rng = np.random.default_rng(
                stream(self.seed, "held out for layers", population, dimension)
            )
            columns = batches.draw_columns(
                population, dimension, frame, rng, held_out_size(setting)
            )
            rows = np.ascontiguousarray(frame.leave(columns.T))
            along = rows @ Axes(UNTURNED, setting.frame).target(dimension)
            flips = batches.flip_probabilities(setting.teacher.record, along)
            self._held_out[frame] = Samples(rows, np.where(along >= 0, 1.0, -1.0)), flips
        return self._held_out[frame]
