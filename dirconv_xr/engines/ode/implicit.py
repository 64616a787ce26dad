"""The Radau IIA collocation method of seven stages and order 13, for stiff flows.

See Hairer and Wanner, "Solving Ordinary Differential Equations II", for the simplified Newton
iteration in the eigenvectors of the tableau, and for the estimate of the error.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Legendre

from ...compiling.jit import kernel
from ...values.rules import Array
from . import stepping
from .stepping import (
    DEGREE,
    EVENT,
    IMPLICIT,
    SPENT,
    STEP,
    STIFF,
    STIFFNESS,
    Problem,
    Progress,
    Solution,
)

_NODES = np.sort(Legendre([0] * (DEGREE - 1) + [-1, 1], domain=[0, 1]).roots().real)
_NODES[-1] = 1.0


def _differentiation() -> Array:
    """Return the matrix from a polynomial's values at the nodes, and 0 at 0, to its slopes."""
    points = np.append(0.0, _NODES)
    apart = points[:, None] - points + np.eye(DEGREE + 1)
    matrix = np.outer(apart.prod(axis=1), 1 / apart.prod(axis=1)) / apart - np.eye(DEGREE + 1)
    return np.ascontiguousarray((matrix - np.diag(matrix.sum(axis=1)))[:, 1:])


_SLOPES = _differentiation()  # At 0, and then at each node: the inverse of the tableau.
_values, _vectors = np.linalg.eig(_SLOPES[1:])
# The real eigenvalue comes first, and then one of each conjugate pair, which counts twice.
_kept = np.argsort(_values.imag)[DEGREE // 2 :]
_SHIFTS, _INTO = _values[_kept], np.linalg.inv(_vectors)[_kept]
_BACK = np.ascontiguousarray(_vectors[:, _kept] * np.where(_SHIFTS.imag, 2, 1))
_TO_DENSE = np.linalg.inv(np.cumprod(np.column_stack([_NODES, 1 - _NODES] * 4), axis=1)[:, :DEGREE])
_LANE = 0  # A stiff run goes on alone.
_MOST_ITERATIONS, _SETTLED = 16, 0.03
_LAST_STEP, _FACTORED_STEP, _JACOBIAN_AGE, _JACOBIAN_SIZE = range(4)


class Newton(NamedTuple):
    """The linear algebra of the stages. States are in units of the tolerance, when it was taken."""

    jacobian: Array
    units: Array
    factors: Any  # The LU factors of shift - step·Jacobian, for each shift.
    pivots: Any
    sides: Any  # Right-hand sides, and then solutions.
    stages: Array  # The change of y at each node.
    gauges: Array


def allocate(unknowns: int) -> Newton:
    """Make room for a run's stiff stretch."""
    rows = (_SHIFTS.size, unknowns)
    return Newton(
        jacobian=np.empty((unknowns, unknowns)),
        units=np.empty(unknowns),
        factors=np.empty((*rows, unknowns), complex),
        pivots=np.empty(rows, np.int64),
        sides=np.empty(rows, complex),
        stages=np.empty((DEGREE, unknowns)),
        gauges=np.array([0.0, 0.0, math.inf, 0.0]),
    )


@kernel
def _take_jacobian(problem: Problem, now: Progress, newton: Newton) -> None:
    """Take forward differences, which are short enough to stay on the ramp of a kink."""
    unknowns, moved, size = now.tolerance.size, now.slopes[1], 0.0
    stepping.set_tolerance(problem, now, _LANE, now.y)
    for i in range(unknowns):
        now.trial[i], newton.units[i] = now.y[i], now.tolerance[i]
    shift = 1e-8 / problem.relative
    for column in range(unknowns):
        now.trial[column] += shift * newton.units[column]
        problem.velocity(now.trial, moved)
        now.trial[column] = now.y[column]
        for row in range(unknowns):
            change = moved[row] - now.slopes[0, row]
            newton.jacobian[row, column] = change / (shift * newton.units[row])
        size += abs(newton.jacobian[column, column])
    newton.gauges[_JACOBIAN_AGE] = newton.gauges[_FACTORED_STEP] = 0.0
    newton.gauges[_JACOBIAN_SIZE] = size
    now.gauges[_LANE, SPENT] += unknowns


@kernel
def _factor(now: Progress, newton: Newton, step: float) -> None:
    """Eliminate with partial pivoting. A singular matrix gives NaN, and so a smaller step."""
    size = now.tolerance.size
    for shift in range(_SHIFTS.size):
        matrix = newton.factors[shift]
        for row in range(size):
            for column in range(size):
                matrix[row, column] = -step * newton.jacobian[row, column]
            matrix[row, row] += _SHIFTS[shift]
        for top in range(size):
            pivot = top
            for row in range(top + 1, size):
                pivot = row if abs(matrix[row, top]) > abs(matrix[pivot, top]) else pivot
            newton.pivots[shift, top] = pivot
            for column in range(size):
                entry = matrix[top, column]
                matrix[top, column], matrix[pivot, column] = matrix[pivot, column], entry
            inverse = 1.0 / abs(matrix[top, top])
            matrix[top, top] = matrix[top, top].conjugate() * inverse * inverse
            above = matrix[top, top + 1 :]
            for row in range(top + 1, size):
                factor = matrix[row, top] = matrix[row, top] * matrix[top, top]
                below = matrix[row, top + 1 :]
                for column in range(below.size):
                    below[column] -= factor * above[column]
    newton.gauges[_FACTORED_STEP] = step
    now.gauges[_LANE, SPENT] += size * size / 4


@kernel
def _substitute(newton: Newton, shift: Any) -> None:
    """Solve in place. The diagonal holds its reciprocals."""
    matrix, side = newton.factors[shift], newton.sides[shift]
    for row in range(side.size):
        pivot = newton.pivots[shift, row]
        total, side[pivot] = side[pivot], side[row]
        for column in range(row):
            total -= matrix[row, column] * side[column]
        side[row] = total
    for row in range(side.size - 1, -1, -1):
        total = side[row]
        for column in range(row + 1, side.size):
            total -= matrix[row, column] * side[column]
        side[row] = total * matrix[row, row]


@kernel
def _defect(now: Progress, newton: Newton, node: Any, i: int, step: float) -> float:
    """Return how far the polynomial's slope falls short of f at a node; node 0 is the start."""
    total = step * now.slopes[node, i]
    for stage in range(DEGREE):
        total -= _SLOPES[node, stage] * newton.stages[stage, i]
    return total / newton.units[i]


@kernel
def _predict(now: Progress, newton: Newton, step: float) -> None:
    """Extend a parabola through the last step. Higher powers would magnify its errors."""
    last, f = newton.gauges[_LAST_STEP], now.dense
    for i in range(now.tolerance.size):
        bow = f[1, i] + 0.5 * f[2, i] + 0.25 * f[3, i]
        for stage in range(DEGREE):
            x = _NODES[stage] * step / last
            newton.stages[stage, i] = x * (f[0, i] - (1.0 + x) * bow) if last else 0.0


@kernel
def _correct(now: Progress, newton: Newton, step: float) -> float:
    """Take a Newton step on the stages, and return its size in units of the tolerance."""
    newton.sides[:] = 0.0
    for i in range(now.tolerance.size):
        for stage in range(DEGREE):
            defect = _defect(now, newton, stage + 1, i, step)
            for shift in range(_SHIFTS.size):
                newton.sides[shift, i] += _INTO[shift, stage] * defect
    for shift in range(_SHIFTS.size):
        _substitute(newton, shift)
    square = 0.0
    for i in range(now.tolerance.size):
        for stage in range(DEGREE):
            change = 0.0
            for shift in range(_SHIFTS.size):
                change += (_BACK[stage, shift] * newton.sides[shift, i]).real * newton.units[i]
            newton.stages[stage, i] += change
            square += (change / now.tolerance[i]) ** 2
    return math.sqrt(square / newton.stages.size)


@kernel
def _move_to_stage(now: Progress, newton: Newton, stage: Any) -> None:
    for i in range(now.tolerance.size):
        now.trial[i] = now.y[i] + newton.stages[stage, i]


@kernel
def _collocate(problem: Problem, now: Progress, newton: Newton, step: float) -> int:
    """Solve for the stages. Return the number of iterations, or 0 if they do not converge."""
    _predict(now, newton, step)
    before = math.inf
    for iteration in range(1, _MOST_ITERATIONS + 1):
        for stage in range(DEGREE):
            _move_to_stage(now, newton, stage)
            problem.velocity(now.trial, now.slopes[stage + 1])
        now.gauges[_LANE, SPENT] += DEGREE
        newton.gauges[_JACOBIAN_AGE] += DEGREE
        stepping.set_tolerance(problem, now, _LANE, now.y if iteration == 1 else now.trial)
        size = _correct(now, newton, step)
        rate, before = size / before, size
        if size < _SETTLED or (iteration > 2 and size * rate < _SETTLED * (1.0 - rate)):
            return iteration
        if not (size < 1e20 and (iteration < 3 or rate < 0.7)):
            break
    return 0


@kernel
def _judge(now: Progress, newton: Newton, step: float) -> float:
    """Return the step's error in units of the tolerance: its first defect, damped if stiff."""
    for i in range(now.tolerance.size):
        newton.sides[0, i] = _defect(now, newton, np.int64(0), i, step)
    _substitute(newton, np.int64(0))
    square = 0.0
    for i in range(now.tolerance.size):
        square += (newton.sides[0, i].real * (newton.units[i] / now.tolerance[i])) ** 2
    return math.sqrt(square / now.tolerance.size)


@kernel
def _keep(now: Progress, newton: Newton, step: float) -> None:
    """Write the step's polynomial and its end, and go back to explicit steps if those will do."""
    for i in range(now.tolerance.size):
        for row in range(DEGREE):
            total = 0.0
            for stage in range(DEGREE):
                total += _TO_DENSE[row, stage] * newton.stages[stage, i]
            now.dense[row, i] = total
    _move_to_stage(now, newton, np.int64(DEGREE - 1))
    newton.gauges[_LAST_STEP] = step
    stiff, most = step * newton.gauges[_JACOBIAN_SIZE] > STIFF, stepping.patience(now)
    now.gauges[_LANE, STIFFNESS] = most if stiff else now.gauges[_LANE, STIFFNESS] - 1.0
    now.gauges[_LANE, IMPLICIT] = now.gauges[_LANE, STIFFNESS] > most - 8.0


@kernel
def advance(
    problem: Problem, solution: Solution, now: Progress, newton: Newton, work: float
) -> None:
    """Go on with a run for about so many evaluations, or until it ends or is no longer stiff."""
    gauges, unknowns = now.gauges[_LANE], now.tolerance.size
    # A large system keeps its Jacobian and its step until new factors would pay.
    stop, lifetime = gauges[SPENT] + work, unknowns * unknowns / 8.0
    while gauges[IMPLICIT] and gauges[SPENT] < stop:
        if stepping.gives_up(problem, solution, now, _LANE):
            return
        step, fresh = gauges[STEP], newton.gauges[_JACOBIAN_AGE] > lifetime
        if fresh:
            _take_jacobian(problem, now, newton)
        if step != newton.gauges[_FACTORED_STEP]:
            _factor(now, newton, step)
        iterations = _collocate(problem, now, newton, step)
        if not iterations:
            newton.gauges[_JACOBIAN_AGE] = math.inf
            if fresh:
                stepping.next_step(gauges, 1e4)
            continue
        error = _judge(now, newton, step)
        # Slow convergence holds the step back as an error would.
        stepping.next_step(gauges, max(error, 0.3) if iterations > 10 else error)
        if not error <= 1.0:
            continue
        if newton.gauges[_JACOBIAN_AGE] <= lifetime and 0.9 * step < gauges[STEP] < 2.0 * step:
            gauges[STEP] = step
        _keep(now, newton, step)
        problem.velocity(now.trial, now.slopes[0])
        gauges[EVENT] = problem.event(now.trial)
        stepping.accept(problem, solution, now, _LANE, step)
