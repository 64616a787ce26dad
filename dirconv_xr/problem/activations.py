"""Activation functions."""

from abc import ABC, abstractmethod
from math import exp, expm1, log

from ..compiling.compiled import Compiled, dispatched


class Activation(Compiled, ABC):
    """An activation function σ. A subclass defines `activate`, which numba compiles.

    It may have a kink at 0. Kinks elsewhere cost the exact gradient its accuracy.
    """

    wanted = "an activation"
    compiled_method = "activate"

    @abstractmethod
    def activate(self, z: float) -> tuple[float, float]:
        """Return σ(z) and σ'(z)."""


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
