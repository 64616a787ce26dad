"""Look-ups in the tables of a spherical distribution's functions of the norm r.

A table holds the logarithm of each function as piecewise polynomials in ln(c0·r), for inputs
scaled to c0 = 1. With s(z) = 1/(1 + e^z) the functions are:

``GROWTH``  g(r) = E |x1| s(r|x1|)
``DRAG``    k(r) = (c0/π - g(r))/r, so that -∇L(w) = (c0/π) v - k(r) w
``LOSS``    E ln(1 + e^(-r|x1|)), the loss of a perfect direction
``NOISE``   E x2² s(r|x1|)², the variance of a sample's gradient across the target
"""

import math

import numpy as np

from ...core.jit import inline, kernel
from ...core.rules import Array

GROWTH, DRAG, LOSS, NOISE = range(4)
LOWEST, PANEL_WIDTH, PANELS, TERMS = -38.0, 0.5, 136, 12


@inline
def lookup(table: Array, function: int, log_norm: float) -> float:
    """Evaluate a function at c0 = 1: constant below the table, a power of r above it."""
    position = (log_norm - LOWEST) / PANEL_WIDTH
    if math.isnan(position):
        return math.nan
    position = max(position, 0.0)
    panel = int(min(position, PANELS - 1.0))
    x = 2.0 * (position - panel) - 1.0
    if x > 1.0:
        return math.exp(table[function, panel, 0] + x * table[function, panel, 1])
    result = table[function, panel, TERMS - 1]
    for term in range(TERMS - 2, -1, -1):
        result = result * x + table[function, panel, term]
    return math.exp(result)


@kernel
def lookup_all(table: Array, function: int, log_norms: Array) -> Array:
    """Apply `lookup` along a flat array."""
    result = np.empty_like(log_norms)
    for i in range(result.size):
        result[i] = lookup(table, function, log_norms[i])
    return result


@inline
def growth_and_drag(table: Array, c0: float, scaled: float, deficit: float) -> tuple[float, float]:
    """Return g(r) - deficit and k(r) at ln(c0·r), each from the other where nothing cancels."""
    if scaled < 0.0:
        drag = lookup(table, DRAG, scaled)
        return (c0 / math.pi - deficit) - c0 * drag * math.exp(scaled), c0 * c0 * drag
    growth = lookup(table, GROWTH, scaled)
    return c0 * growth - deficit, c0 * c0 * (1.0 / math.pi - growth) * math.exp(-scaled)
