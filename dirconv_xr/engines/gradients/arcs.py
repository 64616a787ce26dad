"""Composite Gauss-Legendre rules on arcs of the unit circle. Angles are in quarter turns."""

import math

import numpy as np

from ...compiling.elementary import quarter_turn
from ...compiling.jit import kernel
from ...values.rules import Array

NODES, WEIGHTS = np.polynomial.legendre.leggauss(12)
QUARTER_TURNS = 2.0 / math.pi  # In a radian.
_GRADING, _FINEST = 3.0, 1e-14
# Beyond this exponent a loss overflows, so no narrower peak has to be resolved.
_STEEPEST = 700.0
# The most panels that `grade` puts on one arc.
ARC_PANELS = 2 * (2 + math.ceil(math.log(1 / _FINEST, _GRADING) + math.sqrt(_STEEPEST)))


@kernel
def insert(edges: Array, count: int, value: float) -> int:
    """Insert a value into the sorted ``edges[:count]``, if strictly inside. Return the count."""
    at = count - 1
    while at > 0 and edges[at - 1] >= value:
        at -= 1
    if at == 0 or not value < edges[at]:
        return count
    for i in range(count, at, -1):
        edges[i] = edges[i - 1]
    edges[at] = value
    return count + 1


@kernel
def grade(edges: Array, count: int, high: float, sharpness: float, exponent: float) -> int:
    """Append a graded mesh up to ``high``, whose panels grow geometrically from both ends.

    The integrand varies fast within 1/``sharpness`` of the ends, and in between may have a peak
    like that of e^(``exponent``·cos φ). Return the new count of edges.
    """
    low, first = edges[count - 1], count
    finest = 1.5 / sharpness if 1.5 / sharpness > _FINEST else _FINEST
    widest = 2.0 / math.sqrt(exponent if exponent < _STEEPEST else _STEEPEST)
    if high - low > min(finest, 0.5):
        half, offset = 0.5 * (high - low), min(finest, widest)
        while offset < half:
            edges[count] = offset
            offset, count = min(_GRADING * offset, offset + widest), count + 1
        edges[count] = low + half
        for i in range(first, count):
            edges[2 * count - i], edges[i] = high - edges[i], low + edges[i]
        count = 2 * count - first + 1
    edges[count] = high
    return count + 1


@kernel
def write_nodes(edges: Array, count: int, cosine: Array, sine: Array, mass: Array) -> int:
    """Write the panels' nodes, with their share of the whole circle. Return their number."""
    for panel in range(count - 1):
        low, width = edges[panel], edges[panel + 1] - edges[panel]
        for i in range(NODES.size):
            sine[panel * NODES.size + i] = low + 0.5 * width * (1.0 + NODES[i])
            mass[panel * NODES.size + i] = width * WEIGHTS[i] / 8.0
    for i in range((count - 1) * NODES.size):
        cosine[i], sine[i] = quarter_turn(sine[i])
    return (count - 1) * NODES.size
