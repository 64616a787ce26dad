"""Labelled samples as rows, in the axes that a run is followed in."""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ...compiling.jit import aligned, summing
from ...problem.distributions import Spherical
from ...problem.frame import UNTURNED, Frame, pad
from ...problem.setting import Setting
from ...values.rules import Array
from .. import batches, sampling


class Axes(NamedTuple):
    """The axes of a run, by the turns that lead into them and out of them."""

    from_user: Frame
    to_target: Frame

    @classmethod
    def of(cls, setting: Setting) -> "Axes":
        """Keep the user's, unless they cannot matter: in the target's tiny angles keep digits."""
        if setting.optimizer.rotation_invariant:
            return cls(setting.frame, UNTURNED)
        return cls(UNTURNED, setting.frame)

    def target(self, dimension: int) -> Array:
        """Return v."""
        return self.to_target.leave(pad(np.ones(1), dimension))


class Slice(NamedTuple):
    """The samples numbered within ``span``: these rows, over and over."""

    span: tuple[int, int]
    rows: Array
    labels: Array


@summing
def _normalize(rows: Array, scale: float) -> None:
    for row in range(len(rows)):
        square = 0.0
        for axis in range(rows.shape[1]):
            square += rows[row, axis] ** 2
        for axis in range(rows.shape[1]):
            rows[row, axis] *= scale / np.sqrt(square)


def _spherical_drawer(setting: Setting, sphere: Spherical, seed: int) -> Callable[[int], Array]:
    """Draw in vector lanes, ten times as fast as NumPy. The law is the same in any axes."""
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


def training_rows(setting: Setting, seed: int) -> tuple[Array, Array]:
    """Return a seed's finite sample, and its labels."""
    axes = Axes.of(setting)
    rows = np.ascontiguousarray(batches.training_set(setting, seed, axes.from_user).T)
    return rows, batches.training_labels(setting, seed, rows @ axes.target(setting.dimension))


def batch_slices(setting: Setting, seed: int) -> Iterator[Slice]:
    """Yield all of SGD's samples. A slice's arrays may be overwritten by the next."""
    if setting.finite:
        rows, labels = training_rows(setting, seed)
        for span, picked in batches.picks(setting, seed):
            yield Slice(span, rows.take(picked, axis=0), labels[picked])
        return
    axes, rng = Axes.of(setting), np.random.default_rng(batches.flip_stream(setting, seed))
    draw, target = _drawer(setting, seed, axes), axes.target(setting.dimension)
    for span in batches.spans(setting):
        rows = draw(span[1] - span[0])
        yield Slice(span, rows, batches.draw_labels(setting.teacher, rows @ target, rng))
