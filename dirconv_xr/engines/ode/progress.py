"""What both methods share: the task, the state between steps, and what follows a step."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.binding import Bound
from ...core.jit import inline, lean
from ...core.rules import Array


class Task(NamedTuple):
    """Runs of one system, and what is wanted of them."""

    velocity: Bound
    event: Bound
    firsts: Array
    absolute: Array  # Along (run, unknown).
    relative: float
    one_scale: bool
    times: Array
    until: float
    searching: bool
    budget: float  # Of evaluations, for each run.


class Solution(NamedTuple):
    """What became of each run."""

    states: Array  # Along (run, time, unknown); NaN beyond where the run ended.
    last: Array  # The state where it ended, and when that was.
    last_time: Array
    found: NDArray[np.bool_]  # Whether it ended at the event.
    solved: NDArray[np.bool_]  # If not, the solver gave up.


class Progress(NamedTuple):
    """The run that is under way. Nothing else carries over from one slice of work to the next."""

    y: Array
    trial: Array
    slopes: Array  # Row 0 is f(y); the others are for stages.
    dense: Array  # The last step's polynomial: see `_interpolate`.
    tolerance: Array
    gauges: Array


RUN, BEGUN, TIME, STEP, RECORD, SPENT, REJECTED, STIFFNESS, IMPLICIT = range(9)
DEGREE = 7
# Where the step times the largest rate of decay is above this, stability is what limits it.
STIFF = 2.5


def allocate(width: int, unknowns: int) -> Progress:
    """Make room for states of this width."""
    rows = np.zeros((17, unknowns)), np.zeros((DEGREE, unknowns)), np.zeros(unknowns)
    return Progress(np.zeros(width), np.zeros(width), *rows, np.zeros(IMPLICIT + 1))


@inline
def patience(now: Progress) -> float:
    """Return how many stiff explicit steps cost about as much as finishing implicitly."""
    return 200.0 + now.tolerance.size**2


@lean
def set_tolerance(task: Task, now: Progress, other: Array) -> None:
    """Set the error allowed in each unknown, on a step from y to another state."""
    run, largest = int(now.gauges[RUN]), 0.0
    for i in range(now.tolerance.size):
        now.tolerance[i] = max(abs(now.y[i]), abs(other[i]))
        largest = max(largest, now.tolerance[i])
    for i in range(now.tolerance.size):
        size = largest if task.one_scale else now.tolerance[i]
        now.tolerance[i] = task.absolute[run, i] + task.relative * size


@inline
def _interpolate(now: Progress, x: float, i: int) -> float:
    """Return an unknown at the share x of the step from y, in the form of Hairer's DOP853."""
    f, rest = now.dense, 1.0 - x
    inner = f[3, i] + x * (f[4, i] + rest * (f[5, i] + x * f[6, i]))
    return now.y[i] + x * (f[0, i] + rest * (f[1, i] + x * (f[2, i] + rest * inner)))


@lean
def end_run(solution: Solution, now: Progress, solved: bool, found: bool) -> None:
    """Keep where the run has got to, and move on to the next."""
    run = int(now.gauges[RUN])
    for i in range(solution.last.shape[1]):
        solution.last[run, i] = now.y[i]
    for record in range(int(now.gauges[RECORD]), solution.states.shape[1]):
        for i in range(solution.states.shape[2]):
            solution.states[run, record, i] = math.nan
    solution.last_time[run] = now.gauges[TIME]
    solution.solved[run], solution.found[run] = solved, found
    now.gauges[:] = 0.0
    now.gauges[RUN] = run + 1


@lean
def _record(task: Task, solution: Solution, now: Progress, step: float) -> None:
    run, record, time = int(now.gauges[RUN]), int(now.gauges[RECORD]), now.gauges[TIME]
    while record < task.times.size and task.times[record] <= min(time + step, task.until):
        x = min((task.times[record] - time) / step, 1.0) if step > 0.0 else 0.0
        for i in range(now.tolerance.size):
            solution.states[run, record, i] = _interpolate(now, x, i)
        record += 1
    now.gauges[RECORD] = record


@lean
def _load(task: Task, solution: Solution, now: Progress) -> None:
    for i in range(now.y.size):
        now.y[i] = now.trial[i] = task.firsts[int(now.gauges[RUN]), i]
    now.dense[:] = 0.0
    _record(task, solution, now, 0.0)
    set_tolerance(task, now, now.y)


@inline
def begin_run(task: Task, solution: Solution, now: Progress) -> None:
    """Load the next run, and choose a first step that does not depend on the times asked for."""
    _load(task, solution, now)
    found = task.searching and task.event(now.y) >= 0.0
    if found or not task.until > 0.0:
        end_run(solution, now, True, found)
        return
    task.velocity(now.y, now.slopes[0])
    step = 1e300
    for i in range(now.tolerance.size):
        step = min(step, 0.05 * (now.tolerance[i] / task.relative) / abs(now.slopes[0, i]))
    now.gauges[STEP], now.gauges[BEGUN] = step, 1.0


@inline
def gives_up(task: Task, solution: Solution, now: Progress) -> bool:
    """End a run whose budget is spent, or for which no step is small enough.

    A step too small to change the time is no obstacle, since f does not depend on that.
    """
    if now.gauges[SPENT] < task.budget and now.gauges[STEP] > 0.0:
        return False
    end_run(solution, now, False, False)
    return True


@inline
def next_step(now: Progress, error: float) -> None:
    """Scale the step by its error, in units of the tolerance. Both methods' estimates go as h^8."""
    factor = 0.9 / math.sqrt(math.sqrt(math.sqrt(error)))
    factor = min(factor, 1.0 if now.gauges[REJECTED] else 8.0) if factor > 0.1 else 0.1
    now.gauges[STEP] = min(now.gauges[STEP] * factor, 1e300)
    now.gauges[REJECTED] = not error <= 1.0


@inline
def needs_polynomial(task: Task, now: Progress, step: float) -> bool:
    """Tell whether a record lies within the step."""
    record = int(now.gauges[RECORD])
    return record < task.times.size and task.times[record] <= now.gauges[TIME] + step


@lean
def _move_trial(now: Progress, x: float) -> None:
    for i in range(now.tolerance.size):
        now.trial[i] = _interpolate(now, x, i)


@inline
def locate_event(task: Task, now: Progress, at_end: float) -> float:
    """Return the share of the step at which the event comes, by Illinois; ``trial`` is there."""
    old, new, at_old, at_new = 0.0, 1.0, task.event(now.y), at_end
    for _ in range(100):
        move = at_new * (new - old) / (at_new - at_old)
        if not abs(move) > 1e-15:
            break
        _move_trial(now, new - move)
        value = task.event(now.trial)
        old, at_old = (new, at_new) if (value >= 0.0) != (at_new >= 0.0) else (old, 0.5 * at_old)
        new, at_new = new - move, value
    return new


@lean
def accept(task: Task, solution: Solution, now: Progress, step: float, found: bool) -> None:
    """Take the step to ``trial``. It is never cut short for a record, nor for the end."""
    _record(task, solution, now, step)
    for i in range(now.tolerance.size):
        now.y[i] = now.trial[i]
    now.gauges[TIME] += step
    if found or now.gauges[TIME] >= task.until:
        end_run(solution, now, True, found and now.gauges[TIME] <= task.until)
