"""The target's frame: axes rotated so that the target v is the first."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..values.caching import cached_property
from ..values.rules import Array

_ROUNDING = 8 * np.finfo(float).eps


def length(vectors: ArrayLike) -> Array:
    """Return Euclidean lengths along the last axis, without overflow or underflow."""
    return np.hypot.reduce(np.abs(vectors), axis=-1)


def pad(vectors: Array, dimension: int) -> Array:
    """Append zeros along the last axis, up to ``dimension``."""
    missing = max(dimension - vectors.shape[-1], 0)
    return np.concatenate([vectors, np.zeros((*vectors.shape[:-1], missing))], axis=-1)


class Rotation(NamedTuple):
    """A turn in the plane of the first axis and a unit ``normal`` among the other axes."""

    cos: float
    sin: float
    normal: Array


@dataclass(frozen=True)
class Frame:
    """The rotation that takes the first axis to the target, within the plane of the two."""

    target: tuple[float, ...]

    @cached_property
    def _unit(self) -> Array:
        return np.array(self.target) / length(self.target)

    def rotation(self, dimension: int) -> Rotation:
        """Return the turn from the first axis to the target."""
        sin = float(length(self._unit[1:]))
        normal = pad(self._unit[1:] / sin if sin else np.ones(1), dimension - 1)
        return Rotation(float(self._unit[0]), sin, normal)

    def _rotate(self, vectors: Array, direction: int) -> Array:
        cos, sin, normal = self.rotation(vectors.shape[-1])
        if (cos, sin) == (1.0, 0.0):
            return vectors
        first, rest = vectors[..., :1], vectors[..., 1:]
        second = (rest * normal).sum(axis=-1, keepdims=True)
        sin = direction * sin
        rest = (rest - second * normal) + (cos * second - sin * first) * normal
        return np.concatenate([cos * first + sin * second, rest], axis=-1)

    def enter(self, vectors: Array) -> Array:
        """Express vectors, along the last axis, in this frame."""
        return self._rotate(pad(vectors, len(self.target)), 1)

    def leave(self, vectors: Array) -> Array:
        """Express vectors of this frame in the user's axes."""
        return self._rotate(pad(vectors, len(self.target)), -1)

    def enter_start(self, vector: Array) -> Array:
        """Express a start in this frame; a multiple of the target lands exactly on the axis."""
        result = self.enter(vector)
        multiple = result[0] * pad(self._unit, result.size)
        if (np.abs(pad(vector, result.size) - multiple) <= _ROUNDING * np.abs(multiple)).all():
            result[1:] = 0.0
        return result


# The frame of a target that is the first axis already: it turns nothing.
UNTURNED = Frame((1.0, 0.0))


def flatten(weights: Array) -> Array | None:
    """Return (neurons, 2) coordinates in the plane shared with the target; None without one."""
    if weights.shape[-1] == 2:
        return weights
    across = weights[:, 1:]
    lengths = length(across)
    if not lengths.any():
        return weights[:, :2]
    axis = across[lengths.argmax()] / lengths.max()
    signed = np.array([math.fsum(row * axis) for row in across])
    if (length(across - signed[:, None] * axis) > 1e-12 * length(weights)).any():
        return None
    return np.column_stack([weights[:, 0], signed])
