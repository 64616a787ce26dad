"""Look-ups in the tables of a spherical distribution's functions of the norm r.

A table holds the logarithm of each function as piecewise polynomials in ln(c0·r), for inputs
scaled to c0 = 1. With s(z) = 1/(1 + e^z) the functions are:

``GROWTH``     g(r) = E |x1| s(r|x1|)
``SHRINKAGE``  k(r) = (c0/π - g(r))/r, so that -∇L(w) = (c0/π) v - k(r) w
``LOSS``       E ln(1 + e^(-r|x1|)), the loss of a perfect direction
``NOISE``      E x2² s(r|x1|)², the variance of a sample's gradient across the target
"""

import math

import numpy as np

from ...compiling.jit import allocating, kernel
from ...compiling.matrices import view
from ...values.rules import Array

GROWTH, SHRINKAGE, LOSS, NOISE = range(4)
LOWEST, PANEL_WIDTH, PANELS, TERMS = -38.0, 0.5, 136, 12


@kernel
def locate(function: int, log_norm: float) -> tuple[float, float]:
    """Return the number of a function's panel in the whole table, and the place x within it.

    Conditions compile to selects, so that callers' loops vectorise. A NaN passes into x alone.
    """
    position = (log_norm - LOWEST) / PANEL_WIDTH
    position = 0.0 if position < 0.0 else position
    panel = np.floor(position if position < PANELS - 1.0 else PANELS - 1.0)
    return function * float(PANELS) + panel, 2.0 * (position - panel) - 1.0


@kernel
def log_at(table: Array, panel: float, x: float) -> float:
    """Return a function's logarithm at c0 = 1: constant below the table, a power of r above it."""
    terms = view(table, np.int64(panel) * TERMS, 1, TERMS)[0]
    if x > 1.0:
        return terms[0] + x * terms[1]
    # Two terms at a time, since each step of Horner's rule waits for the one before.
    result = terms[TERMS - 2] + x * terms[TERMS - 1]
    for term in range(TERMS - 4, -1, -2):
        result = result * (x * x) + (terms[term] + x * terms[term + 1])
    return result


@kernel
def lookup(table: Array, function: int, log_norm: float) -> float:
    """Evaluate a function at c0 = 1."""
    return math.exp(log_at(table, *locate(function, log_norm)))


@allocating
def lookup_all(table: Array, function: int, log_norms: Array) -> Array:
    """Apply `lookup` along a flat array."""
    result = np.empty_like(log_norms)
    for i in range(result.size):
        result[i] = lookup(table, function, log_norms[i])
    return result
