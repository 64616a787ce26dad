"""The paper's expectations by direct quadrature of their definitions, with v = (1, 0).

Nothing here uses the reductions behind `simulate`, since those assume some of the lemmas under
test. A distribution is a mixture of circles, which is spherically symmetric in its own right, so
the only error is that of the rule over the angle.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit, roots_legendre

from ..problem.activations import PAPER_ACTIVATIONS
from ..values.rules import Array

TARGET = np.array([1.0, 0.0])
# On each arc between kinks. Gauss nodes crowd at the ends, where the integrands are steep.
_NODES, _WEIGHTS = roots_legendre(160)


@dataclass(frozen=True, eq=False)
class Circles:
    """A distribution of the inputs in the plane: each radius with a probability."""

    name: str
    radii: Array
    masses: Array

    @classmethod
    def of(cls, *radii: float) -> "Circles":
        """Mix circles evenly."""
        name = f"circle{'s' * (len(radii) > 1)} of radius {', '.join(f'{r:g}' for r in radii)}"
        return cls(name, np.array(radii, float), np.full(len(radii), 1 / len(radii)))

    @classmethod
    def gaussian(cls) -> "Circles":
        """Return the standard Gaussian, whose radius has the density ρ·exp(-ρ²/2)."""
        nodes, weights = roots_legendre(48)
        radii = 4.5 * (nodes + 1)
        return cls("standard Gaussian", radii, 4.5 * weights * radii * np.exp(-(radii**2) / 2))

    def rule(self, *normals: Array) -> tuple[Array, Array]:
        """Return inputs and their masses, split where v·x or any normal·x changes sign."""
        directions = np.array([math.atan2(y, x) for x, y in (TARGET, *normals)])
        kinks = np.unique(np.add.outer(directions, [-np.pi / 2, np.pi / 2]) % (2 * np.pi))
        halves = np.diff(kinks, append=kinks[0] + 2 * np.pi)[:, None] / 2
        angles = (kinks[:, None] + halves * (_NODES + 1)).ravel()
        inputs = np.multiply.outer(self.radii, np.column_stack([np.cos(angles), np.sin(angles)]))
        return inputs.reshape(-1, 2), np.outer(self.masses, halves * _WEIGHTS).ravel() / (2 * np.pi)

    @cached_property
    def c0(self) -> float:
        """E ‖x‖."""
        return float(self.masses @ self.radii)

    @cached_property
    def c1(self) -> float:
        """E |x1|."""
        x, mass = self.rule()
        return float(mass @ np.abs(x[:, 0]))

    @cached_property
    def c2(self) -> float:
        """E x1², which is also the largest eigenvalue of the covariance."""
        x, mass = self.rule()
        return float(mass @ x[:, 0] ** 2)


@dataclass(frozen=True)
class Weight:
    """A vector by its signed angle to the target and its norm."""

    angle: float
    norm: float

    @property
    def unit(self) -> Array:
        """w/‖w‖."""
        return np.array([math.cos(self.angle), math.sin(self.angle)])

    @property
    def vector(self) -> Array:
        """The coordinates of w."""
        return self.norm * self.unit

    @property
    def cos(self) -> float:
        """The cosine of θ."""
        return math.cos(self.angle)

    @property
    def sin(self) -> float:
        """The sine of θ, which is never negative."""
        return abs(math.sin(self.angle))

    def across(self, vector: Array) -> Array:
        """Return the part of a vector that is orthogonal to w."""
        return vector - (self.unit @ vector) * self.unit

    def __str__(self) -> str:
        return f"θ = {self.angle:.6g}, ‖w‖ = {self.norm:.6g}"


@dataclass(frozen=True)
class Point:
    """A linear predictor on some inputs, with a depth and a learning rate for what needs them."""

    inputs: Circles
    w: Weight
    depth: int = 3
    rate: float = 1.0

    @cached_property
    def force(self) -> Array:
        """The negative gradient -∇L(w)."""
        x, mass = self.inputs.rule(self.w.unit)
        label = np.sign(x @ TARGET)
        return (mass * label * expit(-label * (x @ self.w.vector))) @ x

    @cached_property
    def curvatures(self) -> Array:
        """The eigenvalues of ∇²L(w), in increasing order."""
        x, mass = self.inputs.rule(self.w.unit)
        output = x @ self.w.vector
        return np.linalg.eigvalsh((mass * expit(output) * expit(-output) * x.T) @ x)

    @property
    def growth(self) -> float:
        """The paper's N(w) = -w·∇L(w)."""
        return float(self.w.vector @ self.force)

    def step(self, rate: float) -> Array:
        """Return w after one step of GD."""
        return self.w.vector + rate * self.force

    def velocity(self, depth: int) -> Array:
        """Return dw/dt by the product rule over balanced layers: b, then N - 1 scalars a."""
        a = self.w.norm ** (1 / depth)
        b = a * self.w.unit
        b_speed, a_speed = a ** (depth - 1) * self.force, a ** (depth - 2) * (b @ self.force)
        return a ** (depth - 1) * b_speed + (depth - 1) * a ** (depth - 2) * a_speed * b

    def cosine_speed(self, depth: int) -> float:
        """Return d cos θ/dt."""
        return float(self.w.across(TARGET) @ self.velocity(depth)) / self.w.norm

    def __str__(self) -> str:
        return f"{self.inputs.name}, {self.w}"


@dataclass(frozen=True)
class PairPoint:
    """Two neurons on a distribution, with the one (1 or 2) that a statement is applied to."""

    inputs: Circles
    first: Weight
    second: Weight
    neuron: int = 1
    activation: str = "relu"

    @property
    def own(self) -> Weight:
        """The chosen neuron."""
        return (self.first, self.second)[self.neuron - 1]

    @property
    def other(self) -> Weight:
        """The other neuron."""
        return (self.second, self.first)[self.neuron - 1]

    @property
    def sign(self) -> int:
        """The chosen neuron's sign in the output; its goal is this multiple of v."""
        return (1, -1)[self.neuron - 1]

    def activate(self, z: Array) -> tuple[Array, Array]:
        """Return σ(z) and σ'(z)."""
        return np.vectorize(PAPER_ACTIVATIONS[self.activation].activate, otypes=[float, float])(z)

    @cached_property
    def force(self) -> Array:
        """The negative gradient -∇L with respect to the chosen neuron."""
        own, other = self.own.vector, self.other.vector
        x, mass = self.inputs.rule(own, other, own - other)
        (value, slope), (other_value, _) = self.activate(x @ own), self.activate(x @ other)
        label = self.sign * np.sign(x @ TARGET)
        return (mass * label * slope * expit(-label * (value - other_value))) @ x

    @property
    def turn(self) -> float:
        """‖w_i‖ times the speed of the cosine between the chosen neuron and its goal."""
        return float(self.own.across(self.sign * TARGET) @ self.force)

    def __str__(self) -> str:
        neurons = f"w1 with {self.first}, w2 with {self.second}"
        return f"{self.inputs.name}, {self.activation}, {neurons}, i = {self.neuron}"
