"""Dormand and Prince's Runge-Kutta method of order 8, with dense output and a test of stiffness.

Each stage waits for the one before, so several runs step at once, each with its own step.
See Hairer, Nørsett and Wanner, "Solving Ordinary Differential Equations I", for DOP853.
"""

import math
from typing import Any

import numpy as np
from scipy.integrate import DOP853

from ...compiling.jit import kernel, unfused
from ...values.rules import Array
from . import stepping
from .stepping import (
    BEGUN,
    ERROR,
    EVENT,
    IMPLICIT,
    SPENT,
    STEP,
    STIFF,
    STIFFNESS,
    Problem,
    Progress,
    Solution,
    at,
)

# Stage 12 is at the step's end, and the three after it serve the dense output alone.
_END = DOP853.n_stages
_TABLEAU = np.vstack([np.pad(np.vstack([DOP853.A, DOP853.B]), ((0, 0), (0, 4))), DOP853.A_EXTRA])
_DENSE = np.array(DOP853.D)
# The errors of orders 5 and 3, and how far apart the last two stages lie.
_ESTIMATES = np.array([DOP853.E5, DOP853.E3, (_TABLEAU[_END] - _TABLEAU[_END - 1])[: _END + 1]])
_STABLE = 6.1  # The method is stable while the step times each rate of decay is below this.
# Spare rows of the slopes: each entry's step, and three sums.
_STEPS, _SUMS = len(_TABLEAU), len(_TABLEAU) + 1


@kernel
def _unknown(now: Progress, count: int) -> int:
    """Hide a count from the compiler, which would take seconds to unroll the whole tableau."""
    return count + len(now.slopes) - stepping.SLOPES


@kernel
def _combine(weights: Array, slopes: Array, out: Array) -> None:
    """Write a weighted sum of the first stages' slopes."""
    if out.size < 8:  # Too few to vectorise, so the sum is better kept in a register.
        for i in range(out.size):
            total = 0.0
            for stage in range(weights.size):
                if weights[stage]:
                    total += weights[stage] * slopes[stage, i]
            out[i] = total
        return
    out[:] = 0.0
    for stage in range(weights.size):
        weight = weights[stage]
        for i in range(out.size if weight else 0):
            out[i] += weight * slopes[stage, i]


@kernel
def _move_to_stage(now: Progress, stage: Any) -> None:
    steps, sums = now.slopes[_STEPS], now.slopes[_SUMS]
    _combine(_TABLEAU[stage, :stage], now.slopes, sums)
    for i in range(sums.size):
        now.trial[i] = now.y[i] + steps[i] * sums[i]


@kernel
def _take_stages(problem: Problem, now: Progress, first: Any, last: Any) -> None:
    for stage in range(first, last + 1):
        _move_to_stage(now, stage)
        problem.velocity(now.trial, now.slopes[stage])


@kernel
def _judge(problem: Problem, now: Progress, lane: int) -> float:
    """Return the step's error in units of the tolerance, and note whether the step was stiff."""
    stepping.set_tolerance(problem, now, lane, now.trial)
    gauges, slopes = now.gauges[lane], now.slopes
    square = change = distance = allowed = 0.0
    for unknown in range(now.tolerance.size):
        i, step, tolerance = at(now, lane, unknown), gauges[STEP], now.tolerance[unknown]
        # Unlike DOP853 this blends the two estimates for each unknown apart, or else a smooth one
        # would excuse a hundredfold error in a stiff one.
        fifth = (step * slopes[_SUMS, i] / tolerance) ** 2
        third = (step * slopes[_SUMS + 1, i] / tolerance) ** 2
        square += fifth * (fifth / (fifth + 0.01 * third)) if fifth else 0.0
        # The last two stages are at the same time, so their slopes tell the Jacobian's size.
        change += (step * (slopes[_END, i] - slopes[_END - 1, i]) / tolerance) ** 2
        distance += (step * slopes[_SUMS + 2, i] / tolerance) ** 2
        allowed += tolerance + third
    if not math.isfinite(square + change + allowed):
        return math.inf
    error = math.sqrt(square / now.tolerance.size)
    if change > max(_STABLE**2 * distance, 1.0):
        # Such a step magnifies errors in ways that the estimate can miss, most of all within it.
        error = max(error, (change / distance / _STABLE**2) ** 4)
    if error <= 1.0:
        score = gauges[STIFFNESS] + (1.0 if change > STIFF**2 * distance else -0.25)
        gauges[STIFFNESS], gauges[IMPLICIT] = max(score, 0.0), score > stepping.patience(now)
    return error


@unfused
def _write_polynomial(now: Progress) -> None:
    _move_to_stage(now, _unknown(now, _END))
    slopes, steps, dense = now.slopes, now.slopes[_STEPS], now.dense
    for i in range(steps.size):
        change = steps[i] * slopes[_SUMS, i]
        dense[0, i], dense[1, i] = change, steps[i] * slopes[0, i] - change
        dense[2, i] = 2.0 * change - steps[i] * (slopes[_END, i] + slopes[0, i])
    for row in range(_unknown(now, len(_DENSE))):
        _combine(_DENSE[row, : _unknown(now, _DENSE.shape[1])], slopes, dense[3 + row])
        for i in range(steps.size):
            dense[3 + row, i] *= steps[i]


@kernel
def _step(problem: Problem, solution: Solution, now: Progress) -> None:
    """Try a step in every lane. What idle lanes compute is never read."""
    lanes, polynomial = len(now.gauges), False
    for lane in range(lanes):
        for i in range(now.tolerance.size):
            now.slopes[_STEPS, at(now, lane, i)] = now.gauges[lane, STEP]
    _take_stages(problem, now, np.int64(1), _unknown(now, _END))
    for row in range(_unknown(now, len(_ESTIMATES))):
        _combine(_ESTIMATES[row, : _unknown(now, _END + 1)], now.slopes, now.slopes[_SUMS + row])
    for lane in range(lanes):
        now.gauges[lane, ERROR] = _judge(problem, now, lane) if now.gauges[lane, BEGUN] else 2.0
    for lane in range(lanes):
        now.gauges[lane, SPENT] += _END
        stepping.next_step(now.gauges[lane], now.gauges[lane, ERROR])
    for lane in range(lanes):
        if now.gauges[lane, ERROR] <= 1.0:
            now.gauges[lane, EVENT] = stepping.event_at(problem, now, lane, now.trial)
            step = now.slopes[_STEPS, lane]
            polynomial |= stepping.needs_polynomial(problem, now.gauges[lane], step)
    if polynomial:
        _take_stages(problem, now, np.int64(_END + 1), _unknown(now, _END + 3))
        _write_polynomial(now)
    for lane in range(lanes):
        if now.gauges[lane, ERROR] <= 1.0:
            for i in range(now.tolerance.size):
                now.slopes[0, at(now, lane, i)] = now.slopes[_END, at(now, lane, i)]
            stepping.accept(problem, solution, now, lane, now.slopes[_STEPS, lane])


@kernel
def advance(problem: Problem, solution: Solution, now: Progress, run: int, work: float) -> int:
    """Go on for about so many evaluations, or until a run turns stiff or all have ended.

    A lane that is idle takes the next run, from ``run`` on. Return the first that none has taken.
    """
    gauges = now.gauges
    while work > 0.0:
        busy = False
        for lane in range(len(gauges)):
            if gauges[lane, IMPLICIT]:
                return run
            if not gauges[lane, BEGUN] and run < len(problem.firsts):
                stepping.begin_run(problem, solution, now, lane, run)
                run += 1
            if gauges[lane, BEGUN] and not stepping.gives_up(problem, solution, now, lane):
                busy = True
        if busy:
            _step(problem, solution, now)
        elif run == len(problem.firsts):
            break
        work -= _END * len(gauges)
    return run
