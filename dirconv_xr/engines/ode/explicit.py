"""Dormand and Prince's Runge-Kutta method of order 8, with dense output and a test of stiffness.

See Hairer, Nørsett and Wanner, "Solving Ordinary Differential Equations I", for DOP853.
"""

import math
from typing import Any

import numpy as np
from scipy.integrate import DOP853

from ...core.jit import lean
from . import stepping
from .stepping import (
    BEGUN,
    IMPLICIT,
    RUN,
    SPENT,
    STEP,
    STIFF,
    STIFFNESS,
    Problem,
    Progress,
    Solution,
)

# Stage 12 is at the step's end, and the three after it serve the dense output alone.
_END = DOP853.n_stages
_TABLEAU = np.vstack([np.pad(np.vstack([DOP853.A, DOP853.B]), ((0, 0), (0, 4))), DOP853.A_EXTRA])
_FIFTH, _THIRD, _DENSE = (np.array(part) for part in (DOP853.E5, DOP853.E3, DOP853.D))
_STABLE = 6.1  # The method is stable while the step times each rate of decay is below this.
_SUMS = 16  # A spare row of the slopes.


@lean
def _move_to_stage(now: Progress, stage: Any, step: float) -> None:
    slopes, unknowns = now.slopes, now.tolerance.size
    if unknowns < 8:  # Too few to vectorise, so the sum is better kept in a register.
        for i in range(unknowns):
            total = 0.0
            for earlier in range(stage):
                total += _TABLEAU[stage, earlier] * slopes[earlier, i]
            slopes[_SUMS, i] = total
    else:
        slopes[_SUMS] = 0.0
        for earlier in range(stage):
            for i in range(unknowns):
                slopes[_SUMS, i] += _TABLEAU[stage, earlier] * slopes[earlier, i]
    for i in range(unknowns):
        now.trial[i] = now.y[i] + step * slopes[_SUMS, i]


@lean
def _take_stages(problem: Problem, now: Progress, first: Any, last: Any, step: float) -> None:
    for stage in range(first, last + 1):
        _move_to_stage(now, stage, step)
        problem.velocity(now.trial, now.slopes[stage])


@lean
def _judge(problem: Problem, now: Progress, step: float) -> float:
    """Return the step's error in units of the tolerance, and note whether the step was stiff."""
    stepping.set_tolerance(problem, now, now.trial)
    square = change = distance = allowed = 0.0
    for i in range(now.tolerance.size):
        high = low = apart = 0.0
        for stage in range(_END + 1):
            slope = step * now.slopes[stage, i]
            high, low = high + _FIFTH[stage] * slope, low + _THIRD[stage] * slope
            apart += (_TABLEAU[_END, stage] - _TABLEAU[_END - 1, stage]) * slope
        # Unlike DOP853 this blends the two estimates for each unknown apart, or else a smooth one
        # would excuse a hundredfold error in a stiff one.
        fifth, third = (high / now.tolerance[i]) ** 2, (low / now.tolerance[i]) ** 2
        square += fifth * (fifth / (fifth + 0.01 * third)) if fifth else 0.0
        # The last two stages are at the same time, so their slopes tell the Jacobian's size.
        change += (step * (now.slopes[_END, i] - now.slopes[_END - 1, i]) / now.tolerance[i]) ** 2
        distance += (apart / now.tolerance[i]) ** 2
        allowed += now.tolerance[i] + third
    if not math.isfinite(square + allowed):
        return math.inf
    error = math.sqrt(square / now.tolerance.size)
    if change > max(_STABLE**2 * distance, 1.0):
        # Such a step magnifies errors in ways that the estimate can miss, most of all within it.
        error = max(error, (change / distance / _STABLE**2) ** 4)
    if error <= 1.0:
        score = now.gauges[STIFFNESS] + (1.0 if change > STIFF**2 * distance else -0.25)
        now.gauges[STIFFNESS] = max(score, 0.0)
        now.gauges[IMPLICIT] = score > stepping.patience(now)
    return error


@lean
def _write_polynomial(now: Progress, step: float) -> None:
    _move_to_stage(now, np.int64(_END), step)
    for i in range(now.tolerance.size):
        change = step * now.slopes[_SUMS, i]
        now.dense[0, i], now.dense[1, i] = change, step * now.slopes[0, i] - change
        now.dense[2, i] = 2.0 * change - step * (now.slopes[_END, i] + now.slopes[0, i])
        for row in range(len(_DENSE)):
            total = 0.0
            for stage in range(_DENSE.shape[1]):
                total += _DENSE[row, stage] * now.slopes[stage, i]
            now.dense[3 + row, i] = step * total


@lean
def advance(problem: Problem, solution: Solution, now: Progress, work: float) -> None:
    """Go through the runs for about so many evaluations, or until one of them turns stiff."""
    gauges = now.gauges
    while work > 0.0 and gauges[RUN] < len(problem.firsts) and not gauges[IMPLICIT]:
        work -= _END
        if not gauges[BEGUN]:
            stepping.begin_run(problem, solution, now)
            continue
        if stepping.gives_up(problem, solution, now):
            continue
        step = gauges[STEP]
        _take_stages(problem, now, np.int64(1), np.int64(_END), step)
        error = _judge(problem, now, step)
        gauges[SPENT] += _END
        stepping.next_step(now, error)
        if not error <= 1.0:
            continue
        event = problem.event(now.trial)
        if event >= 0.0 or stepping.needs_polynomial(problem, now, step):
            _take_stages(problem, now, np.int64(_END + 1), np.int64(_END + 3), step)
            _write_polynomial(now, step)
        for i in range(now.tolerance.size):
            now.slopes[0, i] = now.slopes[_END, i]
        stepping.accept(problem, solution, now, step, event)
