"""The solver's interface, and the loop that hands runs to the explicit or the implicit method.

The kernels release the GIL, and return after each slice of work so that Ctrl-C is noticed. No step
depends on the times asked for, on the other runs, or on where a slice ends.
"""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
from numba import types
from numpy.typing import ArrayLike

from ...compiling.binding import VECTOR, Bound, Pinned
from ...values.rules import Array
from ..interrupt import interruptible
from . import explicit, implicit, stepping
from .stepping import ACTIVE, IMPLICIT, Problem, Progress, Solution

# Work is counted in evaluations of the velocity, so that every machine gives up at the same step.
_SECONDS_PER_RUN, _SECONDS_PER_SLICE = 60.0, 0.1
_FEWEST_EVALUATIONS = 50_000
_VELOCITY, _EVENT = types.void(VECTOR, VECTOR), types.float64(VECTOR)


class System(Protocol):
    """A NamedTuple that gives the equation y' = f(y). Its methods are compiled.

    Entries of y beyond the unknowns are constants, by which the runs of one system may differ.
    """

    def velocity(self, y: Array, out: Array) -> None:
        """Write f(y), for the unknowns."""

    def overflow(self, y: Array) -> float:
        """Return a number that reaches 0 from below where a run must stop, as on diverging."""


class Solver(NamedTuple):
    """A system, with the accuracy to solve it to."""

    system: System
    relative: float
    absolute: ArrayLike  # Broadcasts to (run, unknown).
    # The relative error of this many leading unknowns is measured against the largest of them.
    one_scale: int = 0
    constants: int = 0  # How many of a state's last entries are constants of the run.
    seconds: float = 0.0  # An estimate for one velocity, from which the bound on the work follows.
    # How many runs the velocity can take at once, with entry i of run k of n at y[i·n + k].
    lanes: int = 1
    # For a run that goes on from another: the evaluations so far, and whether it begins stiff.
    spent: float = 0.0
    stiff: bool = False
    # A run stays where this many leading unknowns have come to rest. Otherwise the rounding errors
    # of the velocity would carry it along any flat direction.
    settling: int = 0

    def solve(self, y0: Array, times: Array) -> Solution:
        """Follow each row of ``y0`` through increasing times, unless it overflows."""
        until = times[np.isfinite(times)].max(initial=0.0)
        return self._run(y0, times, until, self.system.overflow)

    def search(self, y0: Array, until: float, event: Callable[[Array], float]) -> Solution:
        """Follow each row of ``y0`` until ``event(y)`` reaches 0 from below, or time is up.

        The event is a method of a NamedTuple, as the velocity is.
        """
        return self._run(y0, np.empty(0), until, event)

    def _run(self, y0: Array, times: Array, until: float, event: Any) -> Solution:
        runs, width = y0.shape
        unknowns = width - self.constants
        seconds = self.seconds + 1e-6 + 1e-8 * unknowns
        problem = Problem(
            Bound(self.system.velocity, _VELOCITY),
            Bound(event, _EVENT),
            np.array(y0, float, order="C"),
            np.full((runs, unknowns), self.absolute, float),
            float(self.relative),
            int(self.one_scale),
            np.array(times, float),
            float(until),
            max(_SECONDS_PER_RUN / seconds, float(_FEWEST_EVALUATIONS)),
            float(self.spent),
            bool(self.stiff),
            int(self.settling),
        )
        last = problem.y0[:, :unknowns].copy()
        states = np.full((runs, times.size, unknowns), np.nan)
        states[:, times <= 0] = last[:, None]
        no = np.zeros(runs, bool)
        solution = Solution(states, last, np.zeros(runs), no, ~no, no.copy(), np.zeros(runs))
        _advance(problem, solution, min(self.lanes, runs), _SECONDS_PER_SLICE / seconds)
        for run in np.flatnonzero(solution.at_rest):
            states[run, times > solution.last_time[run]] = last[run]
        return solution


def _copy_lanes(now: Progress, lanes: list[int]) -> Progress:
    """Return a new `Progress` that holds only the runs in these lanes."""
    own = stepping.allocate(now.state.size, now.tolerance.size, len(lanes))
    for place, lane in enumerate(lanes):
        stepping.copy_lane(now, lane, own, place)
    return own


def _advance(problem: Problem, solution: Solution, lanes: int, work: float) -> None:
    """Take the runs to their ends, in slices of so many evaluations."""
    (runs, width), unknowns, started = problem.y0.shape, problem.absolute.shape[1], 0
    now = stepping.allocate(width, unknowns, lanes)
    shared: tuple[Any, Any] = Pinned(problem), Pinned(solution)
    pinned: Any = Pinned(now)
    for _ in interruptible(itertools.count()):
        started = explicit.advance(*shared, pinned, started, work)
        for lane in np.flatnonzero(now.control[:, IMPLICIT]).tolist():
            alone = _copy_lanes(now, [lane])
            own: tuple[Any, Any] = Pinned(alone), Pinned(implicit.allocate(unknowns))
            for _ in interruptible(itertools.count()):
                implicit.advance(*shared, *own, work)
                if not alone.control[0, IMPLICIT]:
                    break
            stepping.copy_lane(alone, 0, now, lane)
        busy = np.flatnonzero(now.control[:, ACTIVE]).tolist()
        if started == runs and not busy:
            return
        if (
            started == runs and len(busy) <= len(now.control) // 2
        ):  # Idle lanes cost as much as busy.
            pinned = Pinned(now := _copy_lanes(now, busy))
