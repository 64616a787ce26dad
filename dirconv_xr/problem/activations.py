"""The activations of a two-neuron network: each maps z to σ(z) and σ'(z).

The kernels compile these functions with vectorisable versions of ``exp``, ``expm1`` and ``log``.
An activation may use those, arithmetic and conditional expressions, and may have a kink at 0.
"""

from collections.abc import Callable
from math import exp, expm1, log

Activation = Callable[[float], tuple[float, float]]
ACTIVATIONS: dict[str, Activation] = {}


def _register(function: Activation) -> Activation:
    ACTIVATIONS[function.__name__] = function
    return function


@_register
def relu(z: float) -> tuple[float, float]:
    """Return max(z, 0) and its slope."""
    slope = 1.0 if z > 0.0 else 0.0
    return slope * z, slope


@_register
def leaky_relu(z: float) -> tuple[float, float]:
    """Return max(z, z/100) and its slope."""
    slope = 1.0 if z > 0.0 else 0.01
    return slope * z, slope


@_register
def softplus(z: float) -> tuple[float, float]:
    """Return ln(1 + e^z) and its slope."""
    small = exp(-abs(z))
    return (z if z > 0.0 else 0.0) + log(1.0 + small), (1.0 if z > 0.0 else small) / (1.0 + small)


@_register
def tanh(z: float) -> tuple[float, float]:
    """Return tanh z and its slope."""
    drop = expm1(-2.0 * abs(z))
    size = -drop / (2.0 + drop)
    return (size if z > 0.0 else -size), 1.0 - size * size


@_register
def sigmoid(z: float) -> tuple[float, float]:
    """Return 1/(1 + e^-z) and its slope."""
    small = exp(-abs(z))
    large = 1.0 / (1.0 + small)
    return (large if z > 0.0 else small * large), small * large * large
