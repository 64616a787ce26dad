"""Find where the output of two neurons in the plane equals a kink of the loss.

A Gauss rule is accurate only where its integrand is smooth, so panels must end on these level
curves (contours) of the output.
"""

import math
from typing import Any, NamedTuple

from ...compiling.binding import Bound
from ...compiling.elementary import quarter_turn
from ...compiling.jit import kernel
from ...values.rules import Array
from .arcs import insert
from .rings import RingRule, radius_at

# Each arc is searched for extremes of the output in so many parts, which have one each at most.
_PARTS = 3
# Two halves of four arcs, of parts in two monotone pieces each, and the level's two signs.
MOST_PER_LEVEL = 2 * 4 * _PARTS * 2 * 2
_VALUE, _SLOPE = 0, 1


class PairOutput(NamedTuple):
    """The output σ(w1·x) - σ(w2·x), with the ``levels`` of its size where the loss has kinks."""

    activate: Bound
    weights: Array
    arcs: Array  # It is smooth between these angles, and their opposites.
    levels: Array


@kernel
def _output_and_slope(output: PairOutput, radius: float, angle: float) -> tuple[float, float]:
    """Return the output, and a multiple of its slope in the angle; opposite for a radius < 0."""
    (cosine, sine), value, slope = quarter_turn(angle), 0.0, 0.0
    for neuron in range(2):
        along, across = radius * output.weights[neuron, 0], radius * output.weights[neuron, 1]
        height, rise = output.activate(along * cosine + across * sine)
        value, slope = height - value, rise * (across * cosine - along * sine) - slope
    return -value, -slope


@kernel
def _root(
    output: PairOutput, radius: float, part: int, goal: float, old: float, new: float
) -> float:
    """Solve for the angle where the value or the slope is ``goal``, within a bracket.

    This is the Illinois variant of regula falsi.
    """
    at_old = _output_and_slope(output, radius, old)[part] - goal
    at_new = _output_and_slope(output, radius, new)[part] - goal
    for _ in range(60):
        move = at_new * (new - old) / (at_new - at_old)
        if not abs(move) > (1e-15 if part == _VALUE else 1e-9):
            break
        found = _output_and_slope(output, radius, new - move)[part] - goal
        old, at_old = (new, at_new) if (found > 0.0) != (at_new > 0.0) else (old, 0.5 * at_old)
        new, at_new = new - move, found
    return new


@kernel
def _cut_piece(
    output: PairOutput,
    radius: float,
    piece: tuple[float, float, float, float],
    edges: Any,
    count: int,
) -> int:
    """Add an edge where a monotone piece of the output crosses a level. Return the count.

    If ``edges`` is None, count instead the levels that the piece's ends exceed.
    """
    low, before, high, after = piece
    for level in output.levels:
        if edges is None:
            count += (abs(before) > level) + (abs(after) > level)
        else:
            for goal in (level, -level):
                if (before > goal) != (after > goal):
                    count = insert(edges, count, _root(output, radius, _VALUE, goal, low, high))
    return count


@kernel
def cut(output: PairOutput, radius: float, edges: Any, count: int) -> int:
    """Add an edge at each angle where a ring, or its opposite half, crosses a contour.

    Return the count of edges. If ``edges`` is None, return a signature of the crossings: a number
    that changes with the radius only where their pattern does.
    """
    if not output.levels.size:
        return count
    for signed in (radius, -radius):
        for arc in range(output.arcs.size - 1):
            # Just inside the ends, the slope is this arc's own.
            inset = 1e-12 * (output.arcs[arc + 1] - output.arcs[arc]) + 1e-14
            low, end = output.arcs[arc] + inset, output.arcs[arc + 1] - inset
            (before, rise), width = _output_and_slope(output, signed, low), (end - low) / _PARTS
            for _ in range(_PARTS):
                high = low + width
                after, next_rise = _output_and_slope(output, signed, high)
                turn, extreme = high, after
                if rise * next_rise < 0.0:
                    turn = _root(output, signed, _SLOPE, 0.0, low, high)
                    extreme = _output_and_slope(output, signed, turn)[_VALUE]
                count = _cut_piece(output, signed, (low, before, turn, extreme), edges, count)
                count = _cut_piece(output, signed, (turn, extreme, high, after), edges, count)
                low, before, rise = high, after, next_rise
    return count


@kernel
def critical_radii(output: PairOutput, rings: RingRule) -> int:
    """Find by bisection the radii at which a contour touches a ring or the end of an arc.

    The integral over a ring is not smooth there. Write them to ``rings.cuts``, and count them.
    """
    law, count = rings.law, 0
    if not (law.logits.size and output.levels.size):
        return count
    low, outermost = radius_at(law, -37.0), radius_at(law, 37.0)
    pattern, last = cut(output, low, None, 0), cut(output, outermost, None, 0)
    while pattern != last and count < rings.cuts.size:
        high = outermost
        while high > low * (1.0 + 1e-9):
            middle = math.sqrt(low) * math.sqrt(high)
            low, high = (middle, high) if cut(output, middle, None, 0) == pattern else (low, middle)
        rings.cuts[count] = low = high
        pattern, count = cut(output, high, None, 0), count + 1
    return count
