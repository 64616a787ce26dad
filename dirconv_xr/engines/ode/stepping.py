"""What both methods share: the problem, the state between steps, and what follows a step."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.binding import Bound
from ...core.jit import inline, lean
from ...core.rules import Array


class Problem(NamedTuple):
    """Runs of one system, and what is wanted of them."""

    velocity: Bound
    event: Bound
    firsts: Array
    absolute: Array  # Along (run, unknown).
    relative: float
    one_scale: bool
    times: Array
    until: float
    budget: float  # Of evaluations, for each run.


class Solution(NamedTuple):
    """What became of each run. It is filled in beforehand as for runs that end at once."""

    states: Array  # Along (run, time, unknown); NaN beyond where the run ended.
    last: Array  # The state where it ended, and when that was.
    last_time: Array
    found: NDArray[np.bool_]  # Whether it ended at the event.
    solved: NDArray[np.bool_]  # If not, the solver gave up.

    @property
    def unfinished(self) -> NDArray[np.bool_]:
        """Whether each run met no event, and yet fell short of the last time."""
        return np.isnan(self.states[:, -1, 0]) & ~self.found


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
def set_tolerance(problem: Problem, now: Progress, other: Array) -> None:
    """Set the error allowed in each unknown, on a step from y to another state."""
    run, largest = int(now.gauges[RUN]), 0.0
    for i in range(now.tolerance.size):
        now.tolerance[i] = max(abs(now.y[i]), abs(other[i]))
        largest = max(largest, now.tolerance[i])
    for i in range(now.tolerance.size):
        size = largest if problem.one_scale else now.tolerance[i]
        now.tolerance[i] = problem.absolute[run, i] + problem.relative * size


@inline
def _interpolate(now: Progress, x: float, i: int) -> float:
    """Return an unknown at the share x of the step from y, in the form of Hairer's DOP853."""
    f, rest = now.dense, 1.0 - x
    inner = f[3, i] + x * (f[4, i] + rest * (f[5, i] + x * f[6, i]))
    return now.y[i] + x * (f[0, i] + rest * (f[1, i] + x * (f[2, i] + rest * inner)))


@inline
def _end_run(now: Progress) -> None:
    now.gauges[RUN] += 1.0
    now.gauges[BEGUN] = now.gauges[IMPLICIT] = 0.0


@lean
def begin_run(problem: Problem, solution: Solution, now: Progress) -> None:
    """Load the next run, and choose a first step that does not depend on the times asked for."""
    run, gauges = int(now.gauges[RUN]), now.gauges
    for i in range(now.y.size):
        now.y[i] = now.trial[i] = problem.firsts[run, i]
    solution.found[run] = problem.event(now.y) >= 0.0
    if solution.found[run] or not problem.until > 0.0:
        _end_run(now)
        return
    set_tolerance(problem, now, now.y)
    problem.velocity(now.y, now.slopes[0])
    step = 1e300
    for i in range(now.tolerance.size):
        step = min(step, 0.05 * (now.tolerance[i] / problem.relative) / abs(now.slopes[0, i]))
    gauges[TIME] = gauges[RECORD] = gauges[SPENT] = gauges[REJECTED] = gauges[STIFFNESS] = 0.0
    gauges[STEP], gauges[BEGUN] = step, 1.0


@inline
def gives_up(problem: Problem, solution: Solution, now: Progress) -> bool:
    """End a run whose budget is spent, or for which no step is small enough.

    A step too small to change the time is no obstacle, since f does not depend on that.
    """
    if now.gauges[SPENT] < problem.budget and now.gauges[STEP] > 0.0:
        return False
    solution.solved[int(now.gauges[RUN])] = False
    _end_run(now)
    return True


@inline
def next_step(now: Progress, error: float) -> None:
    """Scale the step by its error, in units of the tolerance. Both methods' estimates go as h^8."""
    factor = 0.9 / math.sqrt(math.sqrt(math.sqrt(error)))
    factor = min(factor, 1.0 if now.gauges[REJECTED] else 8.0) if factor > 0.1 else 0.1
    now.gauges[STEP] = min(now.gauges[STEP] * factor, 1e300)
    now.gauges[REJECTED] = not error <= 1.0


@inline
def needs_polynomial(problem: Problem, now: Progress, step: float) -> bool:
    """Tell whether a record lies within the step."""
    record = int(now.gauges[RECORD])
    return record < problem.times.size and problem.times[record] <= now.gauges[TIME] + step


@inline
def _locate_event(problem: Problem, now: Progress, at_end: float) -> float:
    """Return the share of the step at which the event comes, by Illinois; ``trial`` is there."""
    old, new, at_old, at_new = 0.0, 1.0, problem.event(now.y), at_end
    for _ in range(100):
        move = at_new * (new - old) / (at_new - at_old)
        if not abs(move) > 1e-15:
            break
        for i in range(now.tolerance.size):
            now.trial[i] = _interpolate(now, new - move, i)
        value = problem.event(now.trial)
        old, at_old = (new, at_new) if (value >= 0.0) != (at_new >= 0.0) else (old, 0.5 * at_old)
        new, at_new = new - move, value
    return new


@lean
def accept(problem: Problem, solution: Solution, now: Progress, step: float, event: float) -> None:
    """Take the step to ``trial``, where the event has this value, or else as far as the event.

    A step is never cut short for a record, nor for the end.
    """
    run, record, since = int(now.gauges[RUN]), int(now.gauges[RECORD]), now.gauges[TIME]
    time = since + (step * _locate_event(problem, now, event) if event >= 0.0 else step)
    while record < problem.times.size and problem.times[record] <= min(time, problem.until):
        x = min((problem.times[record] - since) / step, 1.0)
        for i in range(now.tolerance.size):
            solution.states[run, record, i] = _interpolate(now, x, i)
        record += 1
    for i in range(now.tolerance.size):
        now.y[i] = solution.last[run, i] = now.trial[i]
    now.gauges[RECORD], now.gauges[TIME], solution.last_time[run] = record, time, time
    solution.found[run] = event >= 0.0 and time <= problem.until
    if event >= 0.0 or time >= problem.until:
        _end_run(now)
