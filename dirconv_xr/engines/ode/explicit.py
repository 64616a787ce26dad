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
    ACTIVE,
    ERROR,
    EVALUATIONS,
    EVENT,
    IMPLICIT,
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
def _opaque(now: Progress, count: int) -> int:
    """Return ``count``, hidden from the compiler: unrolling the tableau would take seconds."""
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
def _error_norm(problem: Problem, now: Progress, lane: int) -> float:
    """Return the step's RMS error in units of the tolerance, and update the stiffness score."""
    stepping.set_tolerance(problem, now, lane, now.trial)
    control, slopes = now.control[lane], now.slopes
    square = change = distance = allowed = 0.0
    for unknown in range(now.tolerance.size):
        i, step, tolerance = at(now, lane, unknown), control[STEP], now.tolerance[unknown]
        # DOP853 combines the norms of its two error estimates. Here they are combined for each
        # unknown, since a smooth unknown could otherwise hide a hundredfold error in a stiff one.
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
        score = control[STIFFNESS] + (1.0 if change > STIFF**2 * distance else -0.25)
        control[STIFFNESS] = max(score, 0.0)
        control[IMPLICIT] = score > stepping.stiff_step_limit(now)
    return error


@unfused
def _write_dense_output(now: Progress) -> None:
    """Write the coefficients of DOP853's interpolant of degree 7 over the step."""
    _move_to_stage(now, _opaque(now, _END))
    slopes, steps, dense = now.slopes, now.slopes[_STEPS], now.dense
    for i in range(steps.size):
        change = steps[i] * slopes[_SUMS, i]
        dense[0, i], dense[1, i] = change, steps[i] * slopes[0, i] - change
        dense[2, i] = 2.0 * change - steps[i] * (slopes[_END, i] + slopes[0, i])
    for row in range(_opaque(now, len(_DENSE))):
        _combine(_DENSE[row, : _opaque(now, _DENSE.shape[1])], slopes, dense[3 + row])
        for i in range(steps.size):
            dense[3 + row, i] *= steps[i]


@kernel
def _step(problem: Problem, solution: Solution, now: Progress) -> None:
    """Try a step in every lane. What idle lanes compute is never read."""
    lanes, polynomial = len(now.control), False
    for lane in range(lanes):
        for i in range(now.tolerance.size):
            now.slopes[_STEPS, at(now, lane, i)] = now.control[lane, STEP]
    _take_stages(problem, now, np.int64(1), _opaque(now, _END))
    for row in range(_opaque(now, len(_ESTIMATES))):
        _combine(_ESTIMATES[row, : _opaque(now, _END + 1)], now.slopes, now.slopes[_SUMS + row])
    for lane in range(lanes):
        now.control[lane, ERROR] = (
            _error_norm(problem, now, lane) if now.control[lane, ACTIVE] else 2.0
        )
    for lane in range(lanes):
        now.control[lane, EVALUATIONS] += _END
        stepping.next_step(now.control[lane], now.control[lane, ERROR])
    for lane in range(lanes):
        if now.control[lane, ERROR] <= 1.0:
            now.control[lane, EVENT] = stepping.event_at(problem, now, lane, now.trial)
            step = now.slopes[_STEPS, lane]
            polynomial |= stepping.needs_dense_output(problem, now.control[lane], step)
    if polynomial:
        _take_stages(problem, now, np.int64(_END + 1), _opaque(now, _END + 3))
        _write_dense_output(now)
    for lane in range(lanes):
        if now.control[lane, ERROR] <= 1.0:
            for i in range(now.tolerance.size):
                now.slopes[0, at(now, lane, i)] = now.slopes[_END, at(now, lane, i)]
            stepping.accept(problem, solution, now, lane, now.slopes[_STEPS, lane])


@kernel
def advance(problem: Problem, solution: Solution, now: Progress, run: int, work: float) -> int:
    """Step for about ``work`` evaluations, or until a run turns stiff or all have ended.

    An idle lane starts the next run, from the index ``run`` on. Return the first not yet started.
    """
    control = now.control
    while work > 0.0:
        busy = False
        for lane in range(len(control)):
            if control[lane, IMPLICIT]:
                return run
            if not control[lane, ACTIVE] and run < len(problem.y0):
                stepping.begin_run(problem, solution, now, lane, run)
                run += 1
            if control[lane, ACTIVE] and not stepping.gives_up(problem, solution, now, lane):
                busy = True
        if busy:
            _step(problem, solution, now)
        elif run == len(problem.y0):
            break
        work -= _END * len(control)
    return run
