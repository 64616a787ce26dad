"""Fit each law to a binned curve, with and without a floor, and with each of three transients.

A candidate is y = ln(exp(level - amplitude·g(s)) + floor), where s = ln(t / the window's end) and

    stretched     g = (exp(b·s) - 1)/b     the exponent is b
    power         g = s                    the exponent is the amplitude
    logarithmic   g = ln(1 + s/L)          the exponent is the amplitude; L = ln(rate·t) at s = 0

None depends on the unit of time. A transient is a shift of time, or an added slope that dies out
as t^-0.5 or t^-1.5 beside the law's own. The fits are by Levenberg-Marquardt within bounds,
compiled, since SciPy's `least_squares` takes longer for one candidate than a curve has for all 18.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from ...compiling.jit import allocating
from ...theory.asymptotics import LAWS, LOGARITHMIC, POWER, STRETCHED
from ...values.rules import Array
from .bins import Bins

# The range of each law's exponent. Beyond it a law cannot be told from its neighbour: the stretched
# and the logarithmic law both tend to the power law.
EXPONENTS = ((0.15, 5.0), (0.05, np.inf), (0.3, 4.0))
# The parameters. SHAPE is b, or ln(L - the window's length). TRANSIENT is at the window's start.
LEVEL, AMPLITUDE, SHAPE, TRANSIENT, LOG_FLOOR = range(5)
_SIZE = 5
# The powers of t by which a transient dies out; 0 stands for the shift of time.
_DECAYS = (0.0, 0.5, 1.5)
# The largest share of the time, or of the slope, that a transient may have at the window's end.
_LARGEST_TRANSIENT = 0.2
_MOST_STEPS = 100
_AMPLITUDES = ((0.0, np.inf), EXPONENTS[POWER], EXPONENTS[LOGARITHMIC])
# The grids from which a fit starts. Floors are measured from the lowest bin.
_SHAPES = (np.geomspace(*EXPONENTS[STRETCHED], 8), np.zeros(1), np.linspace(-3, 7, 8))
_LOG_FLOORS = -np.array([np.inf, *np.geomspace(1e-3, 3, 8)])[:, None]

_KINDS = list(itertools.product(range(len(LAWS)), (False, True), _DECAYS))
LAW, HAS_FLOOR, _ = map(np.array, zip(*_KINDS, strict=True))


class Candidates(NamedTuple):
    """The fits, in the order of `LAW` and `HAS_FLOOR`."""

    parameters: Array
    residuals: Array
    jacobians: Array  # Along (candidate, bin, parameter).
    span: float  # The window's length in s.

    @property
    def exponents(self) -> Array:
        """Each candidate's exponent."""
        return np.where(LAW == STRETCHED, self.parameters[:, SHAPE], self.parameters[:, AMPLITUDE])

    def influence(self, candidate: int) -> Array:
        """Return how far the exponent moves with each bin's value, to first order."""
        jacobian = self.jacobians[candidate]
        column = SHAPE if LAW[candidate] == STRETCHED else AMPLITUDE
        lengths = np.linalg.norm(jacobian, axis=0)
        others = (lengths > 0) & (np.arange(_SIZE) != column)
        nuisance, own = jacobian[:, others] / lengths[others], jacobian[:, column]
        alone = own - nuisance @ np.linalg.lstsq(nuisance, own)[0]
        return np.asarray(alone / (alone @ alone))


@allocating
def _box_cox(b: float, s: float) -> tuple[float, float, float]:
    """Return (exp(b·s) - 1)/b, and its derivatives by b and by s."""
    if abs(b * s) < 1e-5:
        return s + 0.5 * b * s * s, 0.5 * s * s, 1.0 + b * s
    power = math.exp(b * s)
    value = (power - 1.0) / b
    return value, (s * power - value) / b, power


@allocating
def _shape(law: int, shape: float, s: float) -> tuple[float, float, float]:
    """Return g(s), and its derivatives by the shape, b or L, and by s."""
    if law == STRETCHED:
        return _box_cox(shape, s)
    if law == POWER:
        return s, 0.0, 1.0
    return math.log(1.0 + s / shape), -s / (shape * (shape + s)), 1.0 / (shape + s)


@allocating
def _evaluate(
    law: int, decay: float, p: Array, nodes: Array, y: Array, residual: Array, jacobian: Array
) -> float:
    """Fill in the residuals and the Jacobian, and return the sum of squares.

    A bin's value is a mean over its records, so the law too is averaged, over two nodes.
    """
    span, squares = -nodes[0, 0], 0.0
    start, excess = math.exp(-span), math.exp(p[SHAPE]) if law == LOGARITHMIC else 0.0
    shape = span + excess if law == LOGARITHMIC else p[SHAPE]
    # An added slope is a share of the law's own at s = 0, and `p` holds it for the window's start.
    weight = math.exp(-decay * span) / (shape if law == LOGARITHMIC else 1.0)
    b = shape if law == STRETCHED else 0.0
    jacobian[:] = 0.0
    for i in range(y.size):
        residual[i] = y[i]
        for node in range(2):
            s = nodes[i, node]
            if decay:
                g, by_shape, _ = _shape(law, shape, s)
                added, by_b, _ = _box_cox(b - decay, s)
                by_transient = weight * added
                g += p[TRANSIENT] * by_transient
                if law == STRETCHED:
                    by_shape += p[TRANSIENT] * weight * by_b
                elif law == LOGARITHMIC:
                    by_shape -= p[TRANSIENT] * by_transient / shape
            else:
                now, end = math.exp(s) + p[TRANSIENT] * start, 1.0 + p[TRANSIENT] * start
                g, by_shape, by_s = _shape(law, shape, math.log(now / end))
                by_transient = by_s * (start / now - start / end)
            value, share = p[LEVEL] - p[AMPLITUDE] * g, 1.0
            if value - p[LOG_FLOOR] < 36.0:
                ratio = math.exp(-abs(value - p[LOG_FLOOR]))
                share = (1.0 if value > p[LOG_FLOOR] else ratio) / (1.0 + ratio)
                value = max(value, p[LOG_FLOOR]) + math.log(1.0 + ratio)
            residual[i] -= 0.5 * value
            jacobian[i, LEVEL] += 0.5 * share
            jacobian[i, AMPLITUDE] -= 0.5 * share * g
            jacobian[i, SHAPE] -= 0.5 * share * p[AMPLITUDE] * by_shape * (excess or 1.0)
            jacobian[i, TRANSIENT] -= 0.5 * share * p[AMPLITUDE] * by_transient
            jacobian[i, LOG_FLOOR] += 0.5 * (1.0 - share)
        squares += residual[i] * residual[i]
    return squares


@allocating
def _step(
    p: Array, bounds: Array, residual: Array, jacobian: Array, damping: float, work: Array
) -> None:
    """Solve the damped normal equations by elimination, and leave the step in work's last column.

    A parameter stays where it is if it has no effect, or if the descent pushes it against a bound.
    """
    work[:] = 0.0
    for i in range(residual.size):
        for j in range(_SIZE):
            work[j, _SIZE] += jacobian[i, j] * residual[i]
            for k in range(_SIZE):
                work[j, k] += jacobian[i, j] * jacobian[i, k]
    for j in range(_SIZE):
        held = p[j] >= bounds[1, j] if work[j, _SIZE] > 0.0 else p[j] <= bounds[0, j]
        work[j, j] *= 1.0 + damping
        if held or work[j, j] < 1e-200:
            work[j], work[:, j] = 0.0, 0.0
            work[j, j] = 1.0
    for j in range(_SIZE):
        for k in range(_SIZE):
            factor = work[k, j] / work[j, j] if k != j else 0.0
            for column in range(j, _SIZE + 1):
                work[k, column] -= factor * work[j, column]
    for j in range(_SIZE):
        work[j, _SIZE] /= work[j, j]


@allocating
def _minimise(
    law: int,
    decay: float,
    p: Array,
    bounds: Array,
    nodes: Array,
    y: Array,
    residual: Array,
    jacobian: Array,
) -> None:
    """Move ``p`` to the least squares, and leave its residuals and Jacobian."""
    trial, work = np.empty(_SIZE), np.empty((_SIZE, _SIZE + 1))
    new_residual, new_jacobian = np.empty_like(residual), np.empty_like(jacobian)
    squares, damping = _evaluate(law, decay, p, nodes, y, residual, jacobian), 1e-4
    exact = (1e-9 * y.max()) ** 2
    for _ in range(_MOST_STEPS):
        _step(p, bounds, residual, jacobian, damping, work)
        for j in range(_SIZE):
            trial[j] = min(max(p[j] + work[j, _SIZE], bounds[0, j]), bounds[1, j])
        found = _evaluate(law, decay, trial, nodes, y, new_residual, new_jacobian)
        if not found < squares:
            damping = max(5.0 * damping, 1e-10)
            if damping > 100.0:
                return
            continue
        for j in range(_SIZE):
            p[j] = trial[j]
            for i in range(y.size):
                residual[i], jacobian[i, j] = new_residual[i], new_jacobian[i, j]
        if (squares - found < 1e-3 * squares and damping < 1e-5) or found < exact:
            return
        squares, damping = found, max(damping / 8.0, 1e-14)


def _bounds(law: int, decay: float, has_floor: bool, span: float, fall: float) -> Array:
    largest = _LARGEST_TRANSIENT * math.exp(min((decay or 1.0) * span, 50.0))
    transient = (-largest if decay else -0.5, largest)
    floor = (-12.0, fall) if has_floor else (-np.inf, -np.inf)
    shape = (_SHAPES[law][0], _SHAPES[law][-1]) if law != LOGARITHMIC else (-7.0, 12.0)
    return np.array([(-np.inf, np.inf), _AMPLITUDES[law], shape, transient, floor]).T.copy()


def _guesses(law: int, s: Array, y: Array, span: float) -> Array:
    """Return starting points without and with a floor: the best of a grid of shapes and floors.

    At a given shape and floor, the gap above the floor is a straight line in g.
    """
    shapes = _SHAPES[law][:, None]
    if law == STRETCHED:
        g = np.expm1(shapes * s) / shapes
    else:
        g = s[None] if law == POWER else np.log1p(s / (span + np.exp(shapes)))
    above = -np.expm1(_LOG_FLOORS - y)  # The share of the gap that lies above each floor.
    z, weight = y + np.log(above), above**2 / (above**2).sum(axis=1, keepdims=True)
    mean_g, mean_z = weight @ g.T, (weight * z).sum(axis=1, keepdims=True)
    amplitude = (mean_g * mean_z - (weight * z) @ g.T) / (weight @ (g * g).T - mean_g**2)
    amplitude = np.nan_to_num(amplitude).clip(*_AMPLITUDES[law])
    level = mean_z + amplitude * mean_g
    fitted = np.logaddexp(level[..., None] - amplitude[..., None] * g, _LOG_FLOORS[..., None])
    squares = ((fitted - y) ** 2).sum(axis=-1)
    best = [(0, squares[0].argmin()), divmod(len(g) + squares[1:].argmin(), len(g))]
    return np.array(
        [[level[i], amplitude[i], shapes[i[1], 0], 0, _LOG_FLOORS[i[0], 0]] for i in best]
    )


def fit_candidates(bins: Bins) -> Candidates:
    """Fit every candidate to one curve's filled bins."""
    lowest = bins.y.min()
    y, nodes = bins.y - lowest, bins.s[:, None] + bins.spread[:, None] * [-1.0, 1.0]
    span, fall, count = -nodes[0, 0], y.max(), len(_KINDS)
    parameters, residuals = np.empty((count, _SIZE)), np.empty((count, y.size))
    jacobians = np.empty((count, y.size, _SIZE))
    guesses = [_guesses(law, bins.s, y, span) for law in range(len(LAWS))]
    for i, (law, has_floor, decay) in enumerate(_KINDS):
        parameters[i] = guesses[law][int(has_floor)]
        bounds = _bounds(law, decay, has_floor, span, fall)
        _minimise(law, decay, parameters[i], bounds, nodes, y, residuals[i], jacobians[i])
    parameters[:, [LEVEL, LOG_FLOOR]] += lowest
    return Candidates(parameters, residuals, jacobians, span)
