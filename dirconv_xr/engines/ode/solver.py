"""Solve runs of a system, without the GIL, in bounded work.

No step depends on the times asked for, on the other runs, or on where a slice of work ends.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ...core.interrupt import interruptible
from ...core.rules import Array
from . import explicit, implicit, progress
from .progress import IMPLICIT, RUN, Solution, Task

# Work is counted in evaluations of the velocity, so that every machine gives up at the same step.
_SECONDS_PER_RUN, _SECONDS_PER_SLICE, _SOLVER_SECONDS = 60.0, 0.1, 1e-6
_FEWEST_EVALUATIONS = 50_000


class Solver(NamedTuple):
    """A system, with the accuracy to solve it to."""

    system: Any  # A `progress.System`.
    relative: float
    absolute: ArrayLike  # Broadcasts to (run, unknown).
    # Set if all the unknowns share one scale, so that the largest sets the tolerance of each.
    one_scale: bool = False
    constants: int = 0  # How many of a state's last entries are no unknowns.
    seconds: float = 0.0  # An estimate for one velocity, from which the bound on the work follows.

    def solve(self, firsts: Array, times: Array) -> Solution:
        """Follow each row of ``firsts`` from time 0 through increasing times; NaN at inf."""
        return self._run(firsts, times, times[np.isfinite(times)].max(initial=0.0), False)

    def search(self, firsts: Array, until: float) -> Solution:
        """Follow each row of ``firsts`` to the system's event, if that comes in time."""
        return self._run(firsts, np.empty(0), until, True)

    def _run(self, firsts: Array, times: Array, until: float, searching: bool) -> Solution:
        runs, width = firsts.shape
        unknowns, seconds = width - self.constants, self.seconds + _SOLVER_SECONDS
        task = Task(
            np.array(firsts, float, order="C"),
            np.full((runs, unknowns), self.absolute, float),
            float(self.relative),
            self.one_scale,
            np.array(times, float),
            float(until),
            searching,
            max(_SECONDS_PER_RUN / seconds, float(_FEWEST_EVALUATIONS)),
        )
        arrays = np.empty((runs, times.size, unknowns)), np.empty((runs, unknowns)), np.empty(runs)
        solution = Solution(*arrays, np.empty(runs, bool), np.empty(runs, bool))
        now, newton = progress.allocate(width, unknowns), None
        arguments, work = (self.system, task, solution, now), _SECONDS_PER_SLICE / seconds
        for _ in interruptible(itertools.count()):
            if newton is None:
                explicit.advance(*arguments, work)
            else:
                implicit.advance(*arguments, newton, work)
            if now.gauges[RUN] == runs:
                break
            newton = (newton or implicit.allocate(unknowns)) if now.gauges[IMPLICIT] else None
        return solution
