"""Integration and root finding with SciPy's LSODA, which copes when a flow turns stiff."""

import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.integrate import ODEintWarning, odeint
from scipy.optimize import brentq

from ..core.rules import Array

_MOST_STEPS = 200_000
# Before SciPy 1.17 the solver kept its state in global variables.
_LOCK = threading.Lock()
# A failure shows as NaN, and as the run's status.
warnings.filterwarnings("ignore", category=ODEintWarning, module=__name__)


@dataclass(frozen=True)
class System:
    """The equation y' = velocity(y, t, *arguments), with the accuracy to solve it to."""

    velocity: Callable[..., Any]
    arguments: tuple[Any, ...]
    relative: float
    absolute: Any
    # Set where all components share one scale. LSODA's own differences step each in proportion
    # to itself, and so see only rounding along a component that has converged to almost 0.
    one_scale: bool = False

    def _jacobian(self, y: Array, t: float, *arguments: Any) -> Array:
        step, here = 1e-9 * np.abs(y).max() or 1e-9, self.velocity(y, t, *arguments)
        moved = [self.velocity(shifted, t, *arguments) for shifted in y + step * np.eye(y.size)]
        return (np.array(moved) - here).T / step

    def solve(self, first: Array, times: Array, since: float = 0.0) -> Array:
        """Return y at increasing times, from y(since) = first; NaN once the solver fails."""
        result = np.full((times.size, first.size), np.nan)
        at_first = times <= since + 8 * np.spacing(abs(since))
        result[at_first] = first
        wanted = np.flatnonzero(np.isfinite(times) & ~at_first)
        rates = np.abs(self.velocity(first, since, *self.arguments))
        if not (wanted.size and np.isfinite(rates).all()):
            return result
        # Given its first step, the solver's steps do not depend on the times asked for.
        tolerance = self.absolute + self.relative * np.abs(first)
        first_step = 1.0 / max((rates / tolerance).max(), 1e6)
        first_step = max(first_step, 8 * np.spacing(abs(since)))
        with _LOCK:
            values, report = odeint(
                self.velocity,
                first,
                np.append(since, times[wanted]),
                self.arguments,
                Dfun=self._jacobian if self.one_scale else None,
                rtol=self.relative,
                atol=self.absolute,
                h0=first_step,
                mxstep=_MOST_STEPS,
                full_output=True,
            )
        reached = np.logical_and.accumulate(report["tcur"] >= times[wanted])
        result[wanted[reached]] = values[1:][reached]
        return result

    def root(
        self, event: Callable[[Array, float], float], first: Array, since: float, until: float
    ) -> tuple[float, Array]:
        """Return the time and state at which ``event(y, t)``, negative at first, reaches 0."""

        def state(time: float) -> Array:
            return self.solve(first, np.array([time]), since)[0]

        def value(time: float) -> float:
            return event(state(time), time)

        # Rounding can put a root that lies at the very end of the interval just outside it.
        if value(since) >= 0:
            return since, first
        closely = 1e-12 * max(abs(since), abs(until))
        time = brentq(value, since, until, xtol=closely) if value(until) > 0 else until
        return time, state(time)
