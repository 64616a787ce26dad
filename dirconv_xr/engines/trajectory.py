"""What the engines return: the paths of one setting's runs, in the target's frame."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..compiling.elementary import expm1, full_exp
from ..compiling.jit import allocating, kernel, unfused
from ..problem.angles import to_u
from ..problem.frame import length
from ..values.rules import Array


@dataclass(frozen=True)
class Trajectory:
    """Runs at the recorded times. Series begin with the axes (run, neuron, time)."""

    u: Array  # artanh cos θ, which keeps its digits near both 0 and π.
    lengths: Array  # These two are read through `norm` and `weights`.
    vectors: Array | None
    _: KW_ONLY
    start: Array  # The weight vectors at time 0, along (run, neuron, coordinate).
    # These four are one for all runs, or along run.
    diverged: ArrayLike
    unsolved: ArrayLike = False  # The numerics gave up, which says nothing of the dynamics.
    resolution: ArrayLike = 0.0  # The angle beneath which errors may decide what a run does.
    crossing_time: ArrayLike = math.nan
    # The largest u toward each neuron's goal at any step so far, whether recorded or not.
    best_u: Array | None = None
    slack: Array | None = None  # Along (run, time): the least δ of Theorem 3's condition so far.
    # Along (run, time), from a descent of `Linear`: a, which with the weights gives the parameters.
    outer: Array | None = None
    # Measurements along (run, time, ...), from an engine that does not keep the parameters.
    series: Mapping[str, Array] = field(default_factory=dict)

    @classmethod
    def of_one(cls, u: Array, norm: Array, weights: Array | None, **rest: Any) -> "Trajectory":
        """Describe a single run, by values that lack the first axis."""
        fields = {"u": u, "lengths": norm, "vectors": weights} | rest
        return cls(**{name: _combine(np.array, [value]) for name, value in fields.items()})

    @classmethod
    def from_weights(cls, path: Array, **rest: Any) -> "Trajectory":
        """Describe a single run by its weights, of shape (time, neuron, coordinate)."""
        weights = path.swapaxes(0, 1)
        return cls.of_one(to_u(weights), length(weights), weights, **rest)

    @classmethod
    def concatenate(cls, trajectories: Sequence["Trajectory"]) -> "Trajectory":
        """Put together trajectories that each have one run, or all their fields along the runs."""

        def joined(parts: list[Any]) -> Array:
            return np.concatenate([np.atleast_1d(part) for part in parts])

        fields = {
            name: [vars(trajectory)[name] for trajectory in trajectories]
            for name in vars(trajectories[0])
        }
        return cls(**{name: _combine(joined, values) for name, values in fields.items()})

    @property
    def norm(self) -> Array:
        """The length of the weights, in a new array."""
        return self.lengths.copy()

    @property
    def log_norm(self) -> Array:
        """Its logarithm."""
        with np.errstate(divide="ignore"):
            return np.log(self.lengths)

    @property
    def weights(self) -> Array | None:
        """The weights if they are known, with a last axis of coordinates: two in a planar run."""
        return self.vectors

    def running_best(self) -> Array:
        """Return the largest u toward each neuron's goal so far: at the start, or at any step."""
        assert self.best_u is not None
        return _running_best(*map(np.ascontiguousarray, (to_u(self.start), self.u, self.best_u)))


class PolarTrajectory(Trajectory):
    """Runs of one neuron, whose ``lengths`` are ln r and ``vectors`` the sign across the target.

    They are converted only for the measurements that ask.
    """

    vectors: Array

    @property
    def norm(self) -> Array:
        """The length of the weights, in a new array."""
        norm = self.lengths.copy()  # With strides, NumPy might take a loop that rounds otherwise.
        with np.errstate(over="ignore"):
            return np.exp(norm, out=norm)

    @property
    def log_norm(self) -> Array:
        """Its logarithm."""
        return self.lengths

    @property
    def weights(self) -> Array:
        """The weights, along the target and across it."""
        weights = np.empty((*self.u.shape, 2))
        _to_weights(self.u.ravel(), self.lengths.ravel(), weights.ravel())
        weights[..., 1] *= self.vectors
        return weights


@unfused
def _cosine_and_sine(u: float) -> tuple[float, float]:
    tangent, less = full_exp(-abs(u)), expm1(-2.0 * abs(u))  # Of half the angle to the nearer pole.
    scale = 1.0 / (1.0 + tangent * tangent)
    return math.copysign(less * scale, u), 2.0 * tangent * scale


@kernel
def _to_weights(u: Array, log_norm: Array, weights: Array) -> None:
    for i in range(u.size):
        cosine, sine = (0.0, 0.0) if log_norm[i] == -math.inf else _cosine_and_sine(u[i])
        norm = full_exp(log_norm[i])
        weights[2 * i], weights[2 * i + 1] = norm * cosine, norm * sine


@allocating
def _running_best(first: Array, recorded: Array, between: Array) -> Array:
    best = np.empty_like(recorded)
    for run, neuron in np.ndindex(first.shape):
        goal = 1.0 - 2.0 * neuron
        so_far = goal * first[run, neuron]
        for n in range(best.shape[2]):
            # Engines begin their maximum at -inf, which says nothing of a run without a direction.
            if between[run, neuron, n] > so_far or math.isnan(so_far):
                so_far = between[run, neuron, n] if between[run, neuron, n] > -math.inf else so_far
            if goal * recorded[run, neuron, n] > so_far or math.isnan(so_far):
                so_far = goal * recorded[run, neuron, n]
            best[run, neuron, n] = so_far
    return best


def _combine(join: Callable[[list[Any]], Array], values: list[Any]) -> Any:
    """Join the values that several runs have for one field of a trajectory."""
    if isinstance(values[0], Mapping):
        return {name: join([value[name] for value in values]) for name in values[0]}
    return None if values[0] is None else join(values)
