"""What the engines return: one run's path, in the target's frame."""

import math
from dataclasses import dataclass

import numpy as np

from ..core.frame import length
from ..core.rules import Array


@dataclass(frozen=True)
class Track:
    """A run at the recorded times. Arrays begin with the axes (neuron, time)."""

    u: Array  # artanh cos θ, which keeps its digits near both 0 and π.
    norm: Array
    weights: Array  # With a last axis of coordinates: two in a planar run.
    diverged: bool
    slack: Array | None = None  # Over time: the least δ of Theorem 3's condition so far.
    crossing_time: float = math.nan

    @classmethod
    def from_polar(
        cls, u: Array, log_norm: Array, side: Array | float, diverged: bool, slack: Array | None
    ) -> "Track":
        """Describe a linear run by u, ln r and the sign of its coordinate across the target."""
        norm = np.exp(log_norm)
        with np.errstate(over="ignore"):
            direction = np.column_stack([np.tanh(u), side / np.cosh(u)])
        weights = np.where(log_norm[:, None] == -np.inf, 0.0, norm[:, None] * direction)
        return cls(u[None], norm[None], weights[None], diverged, slack)

    @classmethod
    def from_weights(
        cls,
        path: Array,
        diverged: bool,
        slack: Array | None = None,
        crossing_time: float = math.nan,
    ) -> "Track":
        """Describe a run by its weights, of shape (time, neuron, coordinate)."""
        weights = path.swapaxes(0, 1)
        return cls(to_u(weights), length(weights), weights, diverged, slack, crossing_time)


def to_u(weights: Array) -> Array:
    """Return u from vectors in the target's frame, along the last axis; NaN at the origin."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.arcsinh(weights[..., 0] / length(weights[..., 1:]))


def u_to_angle(u: Array) -> Array:
    """Return θ."""
    with np.errstate(over="ignore"):
        return 2 * np.arctan(np.exp(-u))


def angle_to_u(angle: Array) -> Array:
    """Return -ln tan(θ/2); ±inf at exactly 0 and π."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(angle == np.pi, -np.inf, -np.log(np.tan(angle / 2)))


def u_to_log_gap(u: Array) -> Array:
    """Return ln(1 - cos θ), without forming the cosine."""
    return math.log(2) - np.maximum(2 * u, 0) - np.log1p(np.exp(-2 * np.abs(u)))


def log_gap_to_u(log_gap: Array) -> Array:
    """Invert `u_to_log_gap`. Near θ = π the gap has lost digits that the angle still has."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return 0.5 * (math.log(2) + np.log(-np.expm1(log_gap - math.log(2))) - log_gap)


def toward_goal(u: Array, axis: int = 0) -> Array:
    """Turn u to the target into u to each neuron's goal, which is -v for the second; or back."""
    signs = np.array([1.0, -1.0])[: u.shape[axis]]
    return u * signs.reshape(-1, *[1] * (u.ndim - 1 - axis % u.ndim))
