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
    EVALUATIONS,
    EVENT,
    IMPLICIT,
    RUN,
    STEP,
    STIFF,
    STIFFNESS,
    TIME,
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
_SHIFTS, _TO_EIGENBASIS = _values[_kept], np.linalg.inv(_vectors)[_kept]
_FROM_EIGENBASIS = np.ascontiguousarray(_vectors[:, _kept] * np.where(_SHIFTS.imag, 2, 1))
_TO_DENSE = np.linalg.inv(np.cumprod(np.column_stack([_NODES, 1 - _NODES] * 4), axis=1)[:, :DEGREE])
_LANE = 0  # A stiff run goes on alone.
_MOST_ITERATIONS, _NEWTON_TOLERANCE = 16, 0.03
_ROUNDING, _MOST_DRIFT = 1e-14, 1e3  # The second is in tolerances, over as long again.
_LAST_STEP, _FACTORED_STEP, _JACOBIAN_AGE, _JACOBIAN_SIZE = range(4)


class Newton(NamedTuple):
    """Work arrays of the simplified Newton iteration, scaled by the tolerances in ``units``."""

    jacobian: Array
    units: Array
    factors: Any  # The LU factors of shift - step·Jacobian, for each shift.
    pivots: Any
    rhs: Any  # Right-hand sides, and then solutions.
    stages: Array  # The change of y at each node.
    control: Array  # Indexed by `_LAST_STEP` and the three after it.


def allocate(unknowns: int) -> Newton:
    """Allocate the Newton iteration's arrays."""
    rows = (_SHIFTS.size, unknowns)
    return Newton(
        jacobian=np.empty((unknowns, unknowns)),
        units=np.empty(unknowns),
        factors=np.empty((*rows, unknowns), complex),
        pivots=np.empty(rows, np.int64),
        rhs=np.empty(rows, complex),
        stages=np.empty((DEGREE, unknowns)),
        control=np.array([0.0, 0.0, math.inf, 0.0]),
    )


@kernel
def _take_jacobian(problem: Problem, now: Progress, newton: Newton) -> None:
    """Estimate the Jacobian by forward differences, short enough to stay on a kink's ramp."""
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
    newton.control[_JACOBIAN_AGE] = newton.control[_FACTORED_STEP] = 0.0
    newton.control[_JACOBIAN_SIZE] = size
    now.control[_LANE, EVALUATIONS] += unknowns


@kernel
def _lu_factor(now: Progress, newton: Newton, step: float) -> None:
    """LU-factor each shift - step·Jacobian, with partial pivoting.

    A singular matrix gives NaN, and so a smaller step.
    """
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
    newton.control[_FACTORED_STEP] = step
    now.control[_LANE, EVALUATIONS] += size * size / 4


@kernel
def _lu_solve(newton: Newton, shift: Any) -> None:
    """Solve one shift's system in place. The factors' diagonal is stored as its reciprocal."""
    matrix, rhs = newton.factors[shift], newton.rhs[shift]
    for row in range(rhs.size):
        pivot = newton.pivots[shift, row]
        total, rhs[pivot] = rhs[pivot], rhs[row]
        for column in range(row):
            total -= matrix[row, column] * rhs[column]
        rhs[row] = total
    for row in range(rhs.size - 1, -1, -1):
        total = rhs[row]
        for column in range(row + 1, rhs.size):
            total -= matrix[row, column] * rhs[column]
        rhs[row] = total * matrix[row, row]


@kernel
def _defect(now: Progress, newton: Newton, node: Any, i: int, step: float) -> float:
    """Return how far the polynomial's slope falls short of f at a node; node 0 is the start."""
    total = step * now.slopes[node, i]
    for stage in range(DEGREE):
        total -= _SLOPES[node, stage] * newton.stages[stage, i]
    return total / newton.units[i]


@kernel
def _guess_stages(now: Progress, newton: Newton, step: float) -> None:
    """Guess the stages by quadratic extrapolation. A higher degree would magnify errors."""
    last, f = newton.control[_LAST_STEP], now.dense
    for i in range(now.tolerance.size):
        curvature = f[1, i] + 0.5 * f[2, i] + 0.25 * f[3, i]
        for stage in range(DEGREE):
            x = _NODES[stage] * step / last
            newton.stages[stage, i] = x * (f[0, i] - (1.0 + x) * curvature) if last else 0.0


@kernel
def _newton_step(now: Progress, newton: Newton, step: float) -> float:
    """Take a Newton step on the stages, and return its size in units of the tolerance."""
    newton.rhs[:] = 0.0
    for i in range(now.tolerance.size):
        for stage in range(DEGREE):
            defect = _defect(now, newton, stage + 1, i, step)
            for shift in range(_SHIFTS.size):
                newton.rhs[shift, i] += _TO_EIGENBASIS[shift, stage] * defect
    for shift in range(_SHIFTS.size):
        _lu_solve(newton, shift)
    square = 0.0
    for i in range(now.tolerance.size):
        for stage in range(DEGREE):
            change = 0.0
            for shift in range(_SHIFTS.size):
                change += (
                    _FROM_EIGENBASIS[stage, shift] * newton.rhs[shift, i]
                ).real * newton.units[i]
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
    _guess_stages(now, newton, step)
    before = math.inf
    for iteration in range(1, _MOST_ITERATIONS + 1):
        for stage in range(DEGREE):
            _move_to_stage(now, newton, stage)
            problem.velocity(now.trial, now.slopes[stage + 1])
        now.control[_LANE, EVALUATIONS] += DEGREE
        newton.control[_JACOBIAN_AGE] += DEGREE
        stepping.set_tolerance(problem, now, _LANE, now.y if iteration == 1 else now.trial)
        size = _newton_step(now, newton, step)
        rate, before = size / before, size
        if size < _NEWTON_TOLERANCE or (
            iteration > 2 and size * rate < _NEWTON_TOLERANCE * (1.0 - rate)
        ):
            return iteration
        if not (size < 1e20 and (iteration < 3 or rate < 0.7)):
            break
    return 0


@kernel
def _error_norm(now: Progress, newton: Newton, step: float) -> float:
    """Return the step's RMS error in units of the tolerance.

    It is the defect at the step's start, filtered through (shift - step·Jacobian)⁻¹ so that stiff
    components do not inflate it.
    """
    for i in range(now.tolerance.size):
        newton.rhs[0, i] = _defect(now, newton, np.int64(0), i, step)
    _lu_solve(newton, np.int64(0))
    square = 0.0
    for i in range(now.tolerance.size):
        square += (newton.rhs[0, i].real * (newton.units[i] / now.tolerance[i])) ** 2
    return math.sqrt(square / now.tolerance.size)


@kernel
def _finish_step(now: Progress, newton: Newton, step: float) -> None:
    """Write the dense output and the new state, and switch back to DOP853 if no longer stiff."""
    for i in range(now.tolerance.size):
        for row in range(DEGREE):
            total = 0.0
            for stage in range(DEGREE):
                total += _TO_DENSE[row, stage] * newton.stages[stage, i]
            now.dense[row, i] = total
    _move_to_stage(now, newton, np.int64(DEGREE - 1))
    newton.control[_LAST_STEP] = step
    stiff, most = step * newton.control[_JACOBIAN_SIZE] > STIFF, stepping.stiff_step_limit(now)
    now.control[_LANE, STIFFNESS] = most if stiff else now.control[_LANE, STIFFNESS] - 1.0
    now.control[_LANE, IMPLICIT] = now.control[_LANE, STIFFNESS] > most - 8.0


@kernel
def _is_at_rest(problem: Problem, now: Progress, newton: Newton, step: float) -> bool:
    """Tell whether rounding y would change each velocity by its size, and y has stopped moving.

    The first alone may also hold on a slope that is very gentle beside the stiff directions.
    """
    for i in range(problem.settling):
        change = 0.0
        for j in range(problem.settling):
            change += abs(newton.jacobian[i, j] * now.trial[j]) / newton.units[j]
        drift = abs(newton.stages[-1, i]) * (1.0 + now.control[_LANE, TIME] / step)
        lost = abs(now.slopes[0, i]) <= _ROUNDING * change * newton.units[i]
        if not (lost and drift <= _MOST_DRIFT * now.tolerance[i]):
            return False
    return problem.settling > 0


@kernel
def advance(
    problem: Problem, solution: Solution, now: Progress, newton: Newton, work: float
) -> None:
    """Step a run for about ``work`` evaluations, or until it ends or is no longer stiff."""
    control, unknowns = now.control[_LANE], now.tolerance.size
    # A large system keeps its Jacobian and its step until new factors would pay.
    stop, lifetime = control[EVALUATIONS] + work, unknowns * unknowns / 8.0
    while control[IMPLICIT] and control[EVALUATIONS] < stop:
        if stepping.gives_up(problem, solution, now, _LANE):
            return
        step, fresh = control[STEP], newton.control[_JACOBIAN_AGE] > lifetime
        if fresh:
            _take_jacobian(problem, now, newton)
        if step != newton.control[_FACTORED_STEP]:
            _lu_factor(now, newton, step)
        iterations = _collocate(problem, now, newton, step)
        if not iterations:
            newton.control[_JACOBIAN_AGE] = math.inf
            if fresh:
                stepping.next_step(control, 1e4)
            continue
        error = _error_norm(now, newton, step)
        # Slow convergence holds the step back as an error would.
        stepping.next_step(control, max(error, 0.3) if iterations > 10 else error)
        if not error <= 1.0:
            continue
        if newton.control[_JACOBIAN_AGE] <= lifetime and 0.9 * step < control[STEP] < 2.0 * step:
            control[STEP] = step
        _finish_step(now, newton, step)
        problem.velocity(now.trial, now.slopes[0])
        control[EVENT] = problem.event(now.trial)
        solution.at_rest[int(control[RUN])] = _is_at_rest(problem, now, newton, step)
        stepping.accept(problem, solution, now, _LANE, step)
