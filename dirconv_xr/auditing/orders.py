"""Orders of growth, measured: of the sums S_n in Remarks 2 and 4, and of norms."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from ..problem.methods import GD
from ..problem.models import Linear
from ..problem.schedules import GeometricSchedule, PowerSchedule, Schedule
from ..problem.starts import Polar
from ..sweep.simulate import describe_sweep
from ..theory.run import Run
from ..values.rules import Array
from .point_cases import log_uniform
from .statement import Comparison, Trial, at_most

# Small enough to tell ln n from √(ln n), whose slopes differ by 0.04 here.
_SLOPE_TOLERANCE = 0.02
_STEPS = 4 ** np.arange(6, 10)
# A geometric rate would overflow by then, and its sum settles far sooner.
_GEOMETRIC_STEPS = 2 ** np.arange(9, 13)

Order = Callable[[Array], Array]


def grows_as(name: str, time: Array, values: Array, order: Order) -> Comparison:
    """Test that values at geometrically spaced times are a + b·order(time), with b > 0.

    Increments are compared, since an added constant would hide a slow order.
    """
    span = np.log(time[-1] / time[1])
    with np.errstate(all="ignore"):
        rises = np.diff(values), np.diff(order(time.astype(float)))
        measured, stated = (np.log(rise[-1] / rise[0]) / span for rise in rises)
    held = abs(measured - stated) < _SLOPE_TOLERANCE and (rises[0] * rises[1] > 0).all()
    words = f"the increments of {name} scale with the power {measured:.4f}, not {stated:z.4f}"
    return Comparison(bool(held), words)


class Row(NamedTuple):
    """A line of a remark: the order of S_n for η_n of order n^power, or for geometric rates."""

    power: float | None
    order: Order


class _Sum(NamedTuple):
    schedule: Schedule
    steps: NDArray[Any]
    norm: float
    order: Order

    def run(self) -> Run:
        """Return what the sums read of a descent on the unit circle; none need be simulated."""
        method = GD(self.schedule, int(self.steps[-1]))
        sweep = describe_sweep(Linear(), method, initialization=Polar(0, self.norm), time=[0])
        known = {"c0": np.ones((1, 1)), "start_norm": np.full((1, 1), self.norm)}
        return Run(sweep.distinct_settings[0], self.steps, self.schedule.elapsed(self.steps), known)

    def __str__(self) -> str:
        return f"{self.schedule!r}, ‖w(0)‖ = {self.norm:g}, up to n = {self.steps[-1]}"


def sums_grow(total: Callable[[Run], Array], rows: Sequence[Row]) -> Trial:
    """Make the trial that a sum stays below n, and has the order that each row states."""

    def cases(rng: Generator, count: int) -> Iterator[_Sum]:
        for power, order in [*rows] * -(-count // len(rows)):
            # Small constants bring on the asymptotic regime within the steps summed.
            first, norm = log_uniform(rng, 0.05, 0.2), log_uniform(rng, 0.02, 0.1)
            if power is None:
                schedule = GeometricSchedule(first, log_uniform(rng, 1.02, 1.06))
                yield _Sum(schedule, _GEOMETRIC_STEPS, norm, order)
            else:
                yield _Sum(PowerSchedule(first, power), _STEPS, norm, order)

    def then(case: _Sum) -> list[Comparison]:
        sums = total(case.run())[0]
        below_n = at_most("S_n/n", (sums / case.steps).max(), 1)
        return [below_n, grows_as("S_n", case.steps, sums, case.order)]

    return Trial(cases, then)
