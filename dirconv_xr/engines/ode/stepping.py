"""What both methods share: their state, step-size control, dense output and event location."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...compiling.binding import Bound
from ...compiling.jit import aligned, kernel
from ...values.rules import Array


class Problem(NamedTuple):
    """An initial value problem for each row of ``y0``, with tolerances and output times."""

    velocity: Bound
    event: Bound
    y0: Array
    absolute: Array  # Along (run, unknown).
    relative: float
    one_scale: int
    times: Array
    until: float
    budget: float  # Of evaluations, for each run.
    spent: float
    stiff: bool
    settling: int


class Solution(NamedTuple):
    """The result of each run. It begins as that of a run which ends at time 0."""

    states: Array  # Along (run, time, unknown); NaN beyond where the run ended.
    last: Array  # The state where it ended, and when that was.
    last_time: Array
    found: NDArray[np.bool_]  # Whether it ended at the event.
    solved: NDArray[np.bool_]  # If not, the solver gave up.
    at_rest: NDArray[np.bool_]  # Whether it ended because its velocity was lost in rounding.
    evaluations: Array

    @property
    def unfinished(self) -> NDArray[np.bool_]:
        """Whether each run met no event, and yet fell short of the last time."""
        return np.isnan(self.states[:, -1, 0]) & ~self.found


class Progress(NamedTuple):
    """The solver's state for the active runs, one in each lane.

    The first four arrays interleave the lanes' entries: see `at`.
    """

    y: Array
    trial: Array
    slopes: Array  # Row 0 is f(y); the others are for stages and their sums.
    dense: Array  # The last step's polynomial: see `_interpolate`.
    control: Array  # Each lane's scalars, indexed by `RUN`, `ACTIVE` and so on.
    # Scratch for one lane at a time.
    tolerance: Array
    state: Array


# The columns of `Progress.control`: the run's index, whether the lane is in use, the time, the step
# size, the next record, the evaluations so far, whether the last step was rejected, the stiffness
# score, whether Radau is stepping, the last error norm, and the event function's value.
RUN, ACTIVE, TIME, STEP, RECORD, EVALUATIONS, REJECTED, STIFFNESS, IMPLICIT, ERROR, EVENT = range(
    11
)
DEGREE, SLOPES = 7, 20
# Where the step times the largest rate of decay is above this, stability is what limits it.
STIFF = 2.5
_HALVINGS = 52


def allocate(width: int, unknowns: int, lanes: int) -> Progress:
    """Make room for so many states of this width."""
    states, rows = aligned(2, width * lanes), aligned(SLOPES + DEGREE, unknowns * lanes)
    states[:] = rows[:] = 0.0
    scratch = np.zeros(unknowns), np.zeros(width)
    control = np.zeros((lanes, EVENT + 1))
    return Progress(states[0], states[1], rows[:SLOPES], rows[SLOPES:], control, *scratch)


def copy_lane(source: Progress, lane: int, target: Progress, place: int) -> None:
    """Copy all that a run has between two steps."""
    taken, given = slice(lane, None, len(source.control)), slice(place, None, len(target.control))
    target.y[given] = target.trial[given] = source.y[taken]
    target.slopes[0, given], target.control[place] = source.slopes[0, taken], source.control[lane]


@kernel
def at(now: Progress, lane: int, entry: int) -> np.uint64:
    """Return where an entry of a lane's state lies."""
    return np.uint64(entry * len(now.control) + lane)


@kernel
def stiff_step_limit(now: Progress) -> float:
    """Return the number of stiff explicit steps after which the implicit method is cheaper."""
    return 200.0 + now.tolerance.size**2


@kernel
def set_tolerance(problem: Problem, now: Progress, lane: int, other: Array) -> None:
    """Set the error allowed in each unknown, on a step from y to another state."""
    run, largest = int(now.control[lane, RUN]), 0.0
    for i in range(now.tolerance.size):
        now.tolerance[i] = max(abs(now.y[at(now, lane, i)]), abs(other[at(now, lane, i)]))
        largest = max(largest, now.tolerance[i]) if i < problem.one_scale else largest
    for i in range(now.tolerance.size):
        size = largest if i < problem.one_scale else now.tolerance[i]
        now.tolerance[i] = problem.absolute[run, i] + problem.relative * size


@kernel
def event_at(problem: Problem, now: Progress, lane: int, states: Array) -> float:
    """Return the event's value for a lane of ``y`` or ``trial``, and leave that in ``state``."""
    for i in range(now.state.size):
        now.state[i] = states[at(now, lane, i)]
    return problem.event(now.state)


@kernel
def _polynomial(now: Progress, i: np.uint64) -> tuple[float, ...]:
    f = now.dense
    return f[0, i], f[1, i], f[2, i], f[3, i], f[4, i], f[5, i], f[6, i], now.y[i]


@kernel
def _interpolate(f: tuple[float, ...], x: float) -> float:
    """Evaluate the dense output at the fraction x of the step, in DOP853's nested form."""
    rest = 1.0 - x
    inner = f[3] + x * (f[4] + rest * (f[5] + x * f[6]))
    return f[7] + x * (f[0] + rest * (f[1] + x * (f[2] + rest * inner)))


@kernel
def _end_run(now: Progress, lane: int) -> None:
    now.control[lane, ACTIVE] = now.control[lane, IMPLICIT] = 0.0


@kernel
def begin_run(problem: Problem, solution: Solution, now: Progress, lane: int, run: int) -> None:
    """Load a run, and choose a first step that does not depend on the times asked for."""
    control, slope = now.control[lane], now.slopes[1, : now.tolerance.size]
    control[:] = 0.0
    control[RUN], control[EVALUATIONS] = run, problem.spent
    control[STIFFNESS] = stiff_step_limit(now) if problem.stiff else 0.0
    for i in range(now.state.size):
        now.y[at(now, lane, i)] = now.trial[at(now, lane, i)] = problem.y0[run, i]
    solution.found[run] = event_at(problem, now, lane, now.y) >= 0.0
    if solution.found[run] or not problem.until > 0.0:
        return
    set_tolerance(problem, now, lane, now.y)
    problem.velocity(now.state, slope)
    control[STEP], control[ACTIVE] = 1e300, 1.0
    for i in range(slope.size):
        now.slopes[0, at(now, lane, i)] = slope[i]
        step = 0.05 * (now.tolerance[i] / problem.relative) / abs(slope[i])
        control[STEP] = min(control[STEP], step)


@kernel
def gives_up(problem: Problem, solution: Solution, now: Progress, lane: int) -> bool:
    """Abandon a run if its evaluations are used up or its step is 0, and tell whether it was.

    A step too small to change the time is no obstacle, since the system is autonomous.
    """
    if now.control[lane, EVALUATIONS] < problem.budget and now.control[lane, STEP] > 0.0:
        return False
    solution.solved[int(now.control[lane, RUN])] = False
    _end_run(now, lane)
    return True


@kernel
def next_step(control: Array, error: float) -> None:
    """Choose the next step size from the error norm. Both methods' estimates are of order h^8."""
    factor = 0.9 / math.sqrt(math.sqrt(math.sqrt(error)))
    factor = min(factor, 1.0 if control[REJECTED] else 8.0) if factor > 0.1 else 0.1
    control[STEP] = min(control[STEP] * factor, 1e300)
    control[REJECTED] = not error <= 1.0


@kernel
def needs_dense_output(problem: Problem, control: Array, step: float) -> bool:
    """Tell whether the event or a record lies within the step."""
    record = int(control[RECORD])
    due = record < problem.times.size and problem.times[record] <= control[TIME] + step
    return due or control[EVENT] >= 0.0


@kernel
def _move_within(now: Progress, lane: int, share: float) -> None:
    for i in range(now.tolerance.size):
        now.trial[at(now, lane, i)] = _interpolate(_polynomial(now, at(now, lane, i)), share)


@kernel
def _locate_event(problem: Problem, now: Progress, lane: int) -> float:
    """Return the share of the step at which the event comes; ``trial`` is there.

    It bisects, since within one step an event's value may cross a hundred orders of magnitude.
    """
    before, after = 0.0, 1.0
    for _ in range(_HALVINGS):
        middle = 0.5 * (before + after)
        _move_within(now, lane, middle)
        reached = event_at(problem, now, lane, now.trial) >= 0.0
        before, after = (before, middle) if reached else (middle, after)
    _move_within(now, lane, after)
    return after


@kernel
def accept(problem: Problem, solution: Solution, now: Progress, lane: int, step: float) -> None:
    """Accept the step to ``trial``, or stop at the event if it came within the step.

    Records are read off the dense output, so no step is shortened for a record or for the end.
    """
    control = now.control[lane]
    run = int(control[RUN])
    record = int(control[RECORD])
    since = control[TIME]
    event = control[EVENT]
    time = since + (step * _locate_event(problem, now, lane) if event >= 0.0 else step)
    first = record
    while record < problem.times.size and problem.times[record] <= min(time, problem.until):
        record += 1
    for i in range(now.tolerance.size):
        polynomial, states = _polynomial(now, at(now, lane, i)), solution.states[run, :, i]
        for due in range(np.uint64(first), np.uint64(record)):
            states[due] = _interpolate(polynomial, min((problem.times[due] - since) / step, 1.0))
        now.y[at(now, lane, i)] = solution.last[run, i] = now.trial[at(now, lane, i)]
    control[RECORD], control[TIME], solution.last_time[run] = record, time, time
    solution.found[run] = event >= 0.0 and time <= problem.until
    solution.evaluations[run] = control[EVALUATIONS]
    if event >= 0.0 or time >= problem.until or solution.at_rest[run]:
        _end_run(now, lane)
