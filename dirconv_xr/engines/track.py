"""What the engines return: one run's path, in the target's frame."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from ..core.angles import to_u
from ..core.frame import length
from ..core.rules import Array


@dataclass(frozen=True)
class Track:
    """A run at the recorded times. Arrays begin with the axes (neuron, time)."""

    u: Array  # artanh cos θ, which keeps its digits near both 0 and π.
    norm: Array
    weights: Array | None  # With a last axis of coordinates: two in a planar run.
    _: KW_ONLY
    start: Array  # The weight vectors at time 0, one row for each neuron.
    diverged: bool
    unsolved: bool = False  # The solver gave up, which says nothing of the dynamics.
    resolution: float = 0.0  # The angle beneath which errors may decide what the run does.
    # The largest u toward each neuron's goal at any step so far, whether recorded or not.
    best_u: Array | None = None
    slack: Array | None = None  # Over time: the least δ of Theorem 3's condition so far.
    crossing_time: float = math.nan
    # Series over time that only the layers could tell, by the names of their measurements.
    from_layers: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def from_polar(cls, u: Array, log_norm: Array, side: Array | float, **rest: Any) -> "Track":
        """Describe a linear run by u, ln r and the sign of its coordinate across the target."""
        norm = np.exp(log_norm)
        with np.errstate(over="ignore"):
            direction = np.column_stack([np.tanh(u), side / np.cosh(u)])
        weights = np.where(log_norm[:, None] == -np.inf, 0.0, norm[:, None] * direction)
        return cls(u[None], norm[None], weights[None], **rest)

    @classmethod
    def from_weights(cls, path: Array, **rest: Any) -> "Track":
        """Describe a run by its weights, of shape (time, neuron, coordinate)."""
        weights = path.swapaxes(0, 1)
        return cls(to_u(weights), length(weights), weights, **rest)
