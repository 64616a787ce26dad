"""Activation functions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import exp, expm1, isclose, log

from ..compiling.compiled import Compiled, dispatched
from ..values.caching import cached_property
from ..values.parameters import Parameter
from ..values.rules import Sweepable


class Activation(Compiled, ABC):
    """An activation function σ. A subclass defines `activate`, which numba compiles.

    It may have a kink at 0. Kinks elsewhere cost the exact gradient its accuracy.
    """

    wanted = "an activation"
    compiled_methods = ("activate",)

    @abstractmethod
    def activate(self, z: float) -> tuple[float, float]:
        """Return σ(z) and σ'(z)."""

    @cached_property
    def homogeneous(self) -> bool:
        """Whether σ(cz) = c·σ(z) for c > 0, as far as a few trials show."""
        trials = ((z, self.activate(z)[0]) for z in (-40.0, -1.7, -0.01, 0.01, 1.7, 40.0))
        return all(isclose(y, abs(z) * self.activate(z / abs(z))[0]) for z, y in trials)

    @cached_property
    def slope_jumps(self) -> tuple[tuple[float, float, float], ...]:
        """Its kink at 0, if it has one: where, the slope's jump, and the part of it taken at 0."""
        before, at, after = (self.activate(z)[1] for z in (-1e-300, 0.0, 1e-300))
        jump = float(after - before)
        return ((0.0, jump, float(at - before)),) if round(jump, 12) else ()


activate = dispatched(Activation.activate)


class Identity(Activation):
    """z itself."""

    def activate(self, z: float) -> tuple[float, float]:
        """Return z and 1."""
        return z, 1.0


class Relu(Activation):
    """max(z, 0)."""

    def activate(self, z: float) -> tuple[float, float]:
        """Return the value and the slope."""
        slope = 1.0 if z > 0.0 else 0.0
        return slope * z, slope


class LeakyRelu(Activation):
    """max(z, z/100)."""

    def activate(self, z: float) -> tuple[float, float]:
        """Return the value and the slope."""
        slope = 1.0 if z > 0.0 else 0.01
        return slope * z, slope


class Softplus(Activation):
    """ln(1 + e^z)."""

    def activate(self, z: float) -> tuple[float, float]:
        """Return the value and the slope."""
        small = exp(-abs(z))
        value = (z if z > 0.0 else 0.0) + log(1.0 + small)
        return value, (1.0 if z > 0.0 else small) / (1.0 + small)


class Tanh(Activation):
    """tanh z."""

    def activate(self, z: float) -> tuple[float, float]:
        """Return the value and the slope."""
        drop = expm1(-2.0 * abs(z))
        size = -drop / (2.0 + drop)
        return (size if z > 0.0 else -size), 1.0 - size * size


class Sigmoid(Activation):
    """1/(1 + e^-z)."""

    def activate(self, z: float) -> tuple[float, float]:
        """Return the value and the slope."""
        small = exp(-abs(z))
        large = 1.0 / (1.0 + small)
        return (large if z > 0.0 else small * large), small * large * large


# Those that the paper's statements about any activation have been audited on.
PAPER_ACTIVATIONS = {kind.kind: kind() for kind in (Relu, LeakyRelu, Softplus, Tanh, Sigmoid)}

Activations = str | Activation | Sequence[str | Activation]
ACTIVATION = Parameter(
    Sweepable(Activation.named()),
    "activation function",
    in_paper=PAPER_ACTIVATIONS.__contains__,
    family=Activation,
    by_name=True,
)
