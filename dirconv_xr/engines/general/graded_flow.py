"""The flow of `Linear` on a finite set under an exponential tail, in a graded basis.

By the clock s = ln(1 + t) the gradient is multiplied by t, and so are its rounding errors. In any
direction that the heavily weighted points do not span, their errors soon exceed the true force of
the light ones, which may be 1e-300 of theirs. So the flow is followed in an orthonormal basis from
the pivoted QR factors of the weighted points, as is done in stiff least squares.
There a heavy point has exact zeros in the later coordinates, and what no point spans is left out.
The basis is chosen again whenever the weights have changed their order by too much.
"""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...compiling.elementary import full_exp
from ...compiling.jit import kernel, summing
from ...problem.frame import length
from ...problem.losses import Tail, evaluate
from ...problem.max_margin import Constraints
from ...values.rules import Array
from ..gradients.fields import norm_of
from ..interrupt import interruptible
from ..ode.solver import Solver
from ..ode.stepping import Solution
from .network import Network

_MOST_WORK = 2**27  # Of choosing a basis: constraints × weights × the lesser of the two.
PLAIN_UNTIL = 1e5  # Of t·x² for the greatest entry x. So far, rounding does no harm.
_DEPENDENT = 1e-12  # A point this near to a span, for its length, lies in it.
# The greatest rate of relaxation by the clock. A coordinate that would be faster is in equilibrium
# either way, and with this limit its Jacobian stops growing with t.
_FASTEST = 1e30
_STALE = 1e3


class Weighting(NamedTuple):
    """How the loss weighs the constraints z·w, of which each point has one for each rival class."""

    loss: Any
    tail: Tail
    rivals: int
    soft: Array  # Scratch: for each constraint, the soft margin of its point.


@kernel
def _weigh(weighting: Weighting, margins: Array, log_scale: float) -> None:
    """Replace the margins by minus the mean loss's derivatives, times e^log_scale."""
    rivals, tail, soft = weighting.rivals, weighting.tail, weighting.soft
    for k in range(margins.size):
        soft[k] = margins[k]
    for first in range(0, margins.size if rivals > 1 else 0, rivals):
        least = margins[first]
        for k in range(first + 1, first + rivals):
            least = min(least, margins[k]) - math.log1p(math.exp(-abs(least - margins[k])))
        for k in range(first, first + rivals):
            soft[k] = least
    # In one loop, the chain of dependent operations would be too long for iterations to overlap.
    for k in range(margins.size):
        inside = min(max(soft[k], tail.low), tail.high)
        margins[k] = full_exp(soft[k] - margins[k] + log_scale - tail.rate * (soft[k] - inside))
        soft[k] = inside
    for k in range(margins.size):
        margins[k] *= -evaluate(weighting.loss, soft[k])[1] * (rivals / margins.size)


@summing
def _sum_forces(flow: Any, y: Array) -> float:
    """Fill the scratch arrays, each times √(1 + t). Return ‖b‖^(depth - 1)."""
    columns, force, gross, weights = flow.columns, flow.force, flow.gross, flow.weights
    for j in range(force.size):
        force[j] = y[j] / flow.scales[j]
    gain = math.hypot(norm_of(force), flow.unspanned) ** (flow.depth - 1.0)
    weights[:] = 0.0
    for j in range(force.size):
        part = gain * y[j]
        for i in range(weights.size):
            weights[i] += part * columns[j, i]
    _weigh(flow.weighting, weights, 0.5 * y[-1])
    for j in range(force.size):
        total = sizes = 0.0
        for i in range(weights.size):
            term = weights[i] * columns[j, i]
            total, sizes = total + term, sizes + abs(term)
        force[j], gross[j] = total, sizes
    return gain


class GradedFlow(NamedTuple):
    """The first layer b of a balanced network, whose predictor is ‖b‖^(depth - 1)·b.

    The unknowns are b's coordinates times ``scales``, which makes them parts of margins, and then
    the clock.
    """

    weighting: Weighting
    depth: int
    columns: Array  # The constraints' coordinates, over the scales, along (coordinate, constraint).
    scales: Array
    pivots: NDArray[np.intp]
    unspanned: float  # The length of the part of b that never moves.
    weights: Array  # Scratch, as are the next two.
    force: Array
    gross: Array  # The sum of the sizes of the force's terms, which sets its rounding error.
    allowed: float  # How many times its pivot's share a gross force may become.

    def velocity(self, y: Array, out: Array) -> None:
        """Write the derivatives by the clock."""
        gain, slowness = _sum_forces(self, y), math.exp(-0.5 * y[-1])
        damping = -math.expm1(-y[-1]) * gain / _FASTEST
        for j in range(self.force.size):
            mobility = gain * self.scales[j] * self.scales[j]
            out[j] = self.force[j] / (slowness / mobility + damping * self.gross[j])
        out[-1] = 1.0

    def overflow(self, y: Array) -> float:
        """Reach 0 where the basis has gone stale."""
        return _staleness(self, y) / self.allowed - 1.0


@kernel
def _staleness(flow: Any, y: Array) -> float:
    """Return the greatest ratio of a stiff coordinate's gross force to its pivot's share."""
    gain, worst = _sum_forces(flow, y), 1.0
    for j in range(flow.force.size):
        pivot, mild = flow.pivots[j], math.exp(-0.5 * y[-1]) / (gain * flow.scales[j]) ** 2
        share = abs(flow.weights[pivot] * flow.columns[j, pivot])
        worst = max(worst, flow.gross[j] / (share + mild))
    return worst


def _pivot(rows: Array, weights: Array) -> tuple[NDArray[np.intp], Array]:
    """Return the pivots of Gram-Schmidt on the weighted rows, and how many of them span each row.

    Dependence is judged on a copy with equilibrated columns, so that units do not matter.
    """
    units = np.abs(rows).max(axis=0)
    left = np.stack([rows / np.where(units, units, 1.0), rows / units.max()])
    sizes = np.linalg.norm(left, axis=2)
    floor, priority = _DEPENDENT * sizes[0], np.abs(weights).clip(1e-280, 1e280)
    pivots: list[np.intp] = []
    levels = np.zeros(len(rows))
    while (free := (sizes[0] > floor) & (levels == len(pivots))).any():
        pivots.append(pivot := np.where(free, priority * sizes[1], -1.0).argmax())
        levels += free
        axes = left[:, pivot, None] / sizes[:, pivot, None, None].clip(1e-300)
        left -= (left @ axes.swapaxes(1, 2)) * axes
        sizes = np.sqrt(np.einsum("kij,kij->ki", left, left))
    return np.array(pivots, np.intp), levels


class Points(NamedTuple):
    """A training set as the vectors z whose products with the flat predictor are the margins."""

    rows: Array
    weighting: Weighting

    @classmethod
    def of(cls, network: Network, tail: Tail) -> "Points | None":
        """Return None if the set is too large to factorise."""
        setting = network.setting
        constraints = Constraints(*network.whole_batch, setting.outputs)
        count, size = constraints.count, constraints.size
        if count * size * min(count, size) > _MOST_WORK:
            return None
        weighting = Weighting(
            setting.loss_function.record, tail, constraints.rivals, np.empty(count)
        )
        return cls(constraints.rows(np.arange(count)) * constraints.unit, weighting)

    def weights(self, predictor: Array, log_scale: float = 0.0) -> Array:
        """Return each vector's weight in minus the gradient, times e^log_scale."""
        _weigh(self.weighting, weights := self.rows @ predictor, log_scale)
        return weights

    def hold(self, predictor: Array) -> bool:
        """Tell whether a gradient that is lost in rounding shows a minimum.

        It does not if the points are separated, or if only light ones span some direction.
        """
        weights = self.weights(predictor)
        pivots, _ = _pivot(self.rows, weights)
        return (self.rows @ predictor).min() <= 0 and weights[pivots].min() > 1e-8 * weights.max()


def _in_new_basis(
    points: Points, depth: int, b: Array, s: float
) -> tuple[GradedFlow, Array, Array]:
    """Return the equations from b at the clock s, the basis, and the part of b outside it."""
    weights = points.weights(length(b) ** (depth - 1) * b, 0.5 * s)
    pivots, levels = _pivot(points.rows, weights)
    # With the greatest features first, Householder's QR keeps the digits of the small ones.
    order = np.argsort(-np.abs(points.rows).max(axis=0), kind="stable")
    basis = np.linalg.qr(points.rows[pivots].T[order])[0][np.argsort(order)]
    rows = np.where(np.arange(pivots.size) < levels[:, None], points.rows @ basis, 0.0)
    scales, outside = length(rows.T) / math.sqrt(len(rows)), b - basis @ (b @ basis)
    outside *= pivots.size < b.size
    fixed = (
        points.weighting,
        depth,
        (rows / scales).T.copy(),
        scales,
        pivots,
        float(length(outside)),
    )
    force, gross = np.empty((2, pivots.size))
    return GradedFlow(*fixed, weights, force, gross, 1.0), basis, outside


def solve(network: Network, tail: Tail, plain: Solver, y0: Array, clock: Array) -> Solution:
    """Follow one run, whose state is b, each further layer's number, and the clock.

    The plain solver is faster, so it begins, and it alone follows a set that is too large.
    """
    inputs, depth = network.whole_batch.rows, network.setting.depth
    unit = max(inputs.max(), -inputs.min())
    # Small inputs take weights of 1/x, at which further layers speed the flow up.
    s = math.log1p(PLAIN_UNTIL / max(unit**2, unit ** (2 / depth)))
    if clock[-1] <= s or not (points := Points.of(network, tail)):
        return plain.solve(y0, clock)
    end = plain.solve(y0, np.append(clock[clock <= s], s))
    states = np.full((1, clock.size, y0.size), np.nan)
    states[0, clock <= s], b = end.states[0, :-1], end.states[0, -1, : points.rows.shape[1]]
    if np.isnan(b).any():
        return end._replace(states=states)
    for piece in interruptible(itertools.count()):
        flow, basis, outside = _in_new_basis(points, depth, b, s)
        first, size = np.append(b @ basis * flow.scales, s), flow.scales.size
        # Several layers never reach the origin, and keep their direction however near they sink.
        floor = np.append(np.full(size, 1.0 if depth == 1 else 1e-290), 1.0)
        end = Solver(
            flow._replace(allowed=_STALE * _staleness(flow, first)),
            plain.relative,
            0.1 * plain.relative * floor,
            one_scale=size,
            seconds=1e-8 * flow.weights.size + 3e-10 * flow.columns.size,
            spent=end.evaluations[0] + 30 * size,  # The second term is for the new basis.
            stiff=piece > 0,
        ).solve(first[None], clock[clock > s] - s)
        path = np.vstack([end.states[0], end.last])
        layer = path[:, :-1] / flow.scales @ basis.T + outside
        whole = np.column_stack([layer, *[length(layer)] * (depth - 1), path[:, -1]])
        states[0, clock > s], b, s = whole[:-1], layer[-1], s + end.last_time[0]
        if not (end.found[0] and s < clock[-1]):
            break
    return end._replace(states=states, found=np.zeros(1, bool))
