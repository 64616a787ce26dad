"""What both methods share: the problem, the state between steps, and what follows a step."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...compiling.binding import Bound
from ...compiling.jit import aligned, kernel
from ...values.rules import Array


class Problem(NamedTuple):
    """Runs of one system, and what is wanted of them."""

    velocity: Bound
    event: Bound
    firsts: Array
    absolute: Array  # Along (run, unknown).
    relative: float
    one_scale: int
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
    """The runs that are under way, each in a lane. Nothing else outlasts a slice of work.

    In the first four, the lanes' entries alternate: see `at`.
    """

    y: Array
    trial: Array
    slopes: Array  # Row 0 is f(y); the others are for stages and their sums.
    dense: Array  # The last step's polynomial: see `_interpolate`.
    gauges: Array  # Along (lane, gauge).
    # Scratch for one lane at a time.
    tolerance: Array
    state: Array


RUN, BEGUN, TIME, STEP, RECORD, SPENT, REJECTED, STIFFNESS, IMPLICIT, ERROR, EVENT = range(11)
DEGREE, SLOPES = 7, 20
# Where the step times the largest rate of decay is above this, stability is what limits it.
STIFF = 2.5
_HALVINGS = 52


def allocate(width: int, unknowns: int, lanes: int) -> Progress:
    """Make room for so many states of this width."""
    states, rows = aligned(2, width * lanes), aligned(SLOPES + DEGREE, unknowns * lanes)
    states[:] = rows[:] = 0.0
    scratch = np.zeros(unknowns), np.zeros(width)
    gauges = np.zeros((lanes, EVENT + 1))
    return Progress(states[0], states[1], rows[:SLOPES], rows[SLOPES:], gauges, *scratch)


def copy_lane(source: Progress, lane: int, target: Progress, place: int) -> None:
    """Copy all that a run has between two steps."""
    taken, given = slice(lane, None, len(source.gauges)), slice(place, None, len(target.gauges))
    target.y[given] = target.trial[given] = source.y[taken]
    target.slopes[0, given], target.gauges[place] = source.slopes[0, taken], source.gauges[lane]


@kernel
def at(now: Progress, lane: int, entry: int) -> np.uint64:
    """Return where an entry of a lane's state lies."""
    return np.uint64(entry * len(now.gauges) + lane)


@kernel
def patience(now: Progress) -> float:
    """Return how many stiff explicit steps cost about as much as finishing implicitly."""
    return 200.0 + now.tolerance.size**2


@kernel
def set_tolerance(problem: Problem, now: Progress, lane: int, other: Array) -> None:
    """Set the error allowed in each unknown, on a step from y to another state."""
    run, largest = int(now.gauges[lane, RUN]), 0.0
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
    """Return an unknown at the share x of the step from y, in the form of Hairer's DOP853."""
    rest = 1.0 - x
    inner = f[3] + x * (f[4] + rest * (f[5] + x * f[6]))
    return f[7] + x * (f[0] + rest * (f[1] + x * (f[2] + rest * inner)))


@kernel
def _end_run(now: Progress, lane: int) -> None:
    now.gauges[lane, BEGUN] = now.gauges[lane, IMPLICIT] = 0.0


@kernel
def begin_run(problem: Problem, solution: Solution, now: Progress, lane: int, run: int) -> None:
    """Load a run, and choose a first step that does not depend on the times asked for."""
    gauges, slope = now.gauges[lane], now.slopes[1, : now.tolerance.size]
    gauges[:] = 0.0
    gauges[RUN] = run
    for i in range(now.state.size):
        now.y[at(now, lane, i)] = now.trial[at(now, lane, i)] = problem.firsts[run, i]
    solution.found[run] = event_at(problem, now, lane, now.y) >= 0.0
    if solution.found[run] or not problem.until > 0.0:
        return
    set_tolerance(problem, now, lane, now.y)
    problem.velocity(now.state, slope)
    gauges[STEP], gauges[BEGUN] = 1e300, 1.0
    for i in range(slope.size):
        now.slopes[0, at(now, lane, i)] = slope[i]
        step = 0.05 * (now.tolerance[i] / problem.relative) / abs(slope[i])
        gauges[STEP] = min(gauges[STEP], step)


@kernel
def gives_up(problem: Problem, solution: Solution, now: Progress, lane: int) -> bool:
    """End a run whose budget is spent, or for which no step is small enough.

    A step too small to change the time is no obstacle, since f does not depend on that.
    """
    if now.gauges[lane, SPENT] < problem.budget and now.gauges[lane, STEP] > 0.0:
        return False
    solution.solved[int(now.gauges[lane, RUN])] = False
    _end_run(now, lane)
    return True


@kernel
def next_step(gauges: Array, error: float) -> None:
    """Scale the step by its error, in units of the tolerance. Both methods' estimates go as h^8."""
    factor = 0.9 / math.sqrt(math.sqrt(math.sqrt(error)))
    factor = min(factor, 1.0 if gauges[REJECTED] else 8.0) if factor > 0.1 else 0.1
    gauges[STEP] = min(gauges[STEP] * factor, 1e300)
    gauges[REJECTED] = not error <= 1.0


@kernel
def needs_polynomial(problem: Problem, gauges: Array, step: float) -> bool:
    """Tell whether the event or a record lies within the step."""
    record = int(gauges[RECORD])
    due = record < problem.times.size and problem.times[record] <= gauges[TIME] + step
    return due or gauges[EVENT] >= 0.0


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
    """Take the step to ``trial``, where the event has been gauged, or else as far as the event.

    A step is never cut short for a record, nor for the end.
    """
    gauges = now.gauges[lane]
    run, record, since, event = int(gauges[RUN]), int(gauges[RECORD]), gauges[TIME], gauges[EVENT]
    time = since + (step * _locate_event(problem, now, lane) if event >= 0.0 else step)
    first = record
    while record < problem.times.size and problem.times[record] <= min(time, problem.until):
        record += 1
    for i in range(now.tolerance.size):
        polynomial, states = _polynomial(now, at(now, lane, i)), solution.states[run, :, i]
        for due in range(np.uint64(first), np.uint64(record)):
            states[due] = _interpolate(polynomial, min((problem.times[due] - since) / step, 1.0))
        now.y[at(now, lane, i)] = solution.last[run, i] = now.trial[at(now, lane, i)]
    gauges[RECORD], gauges[TIME], solution.last_time[run] = record, time, time
    solution.found[run] = event >= 0.0 and time <= problem.until
    if event >= 0.0 or time >= problem.until:
        _end_run(now, lane)
