"""Families of cases for the statements about trajectories, and the trial of a `Claim` on them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from math import pi
from typing import Any

import numpy as np
import xarray as xr
from numpy.random import Generator

from ..analysis.claims.verdicts import verdicts
from ..problem.activations import PAPER_ACTIVATIONS
from ..problem.distributions import Ball, Distribution, Gaussian, Sphere, StudentT
from ..problem.methods import GD, Flow, Method
from ..problem.models import Linear, Model, TwoNeuron
from ..problem.schedules import GeometricSchedule, PiecewiseSchedule, PowerSchedule, Schedule
from ..problem.starts import Pair, Polar
from ..sweep.simulate import simulate
from ..theory import catalogue
from ..theory.claim import FORMS, Claim
from .point_cases import log_uniform, signed_angle
from .statement import Comparison, Family, Statement, Trial

_STARTS_PER_SETTING = 8
# Figure 2's start, in the frame in which the target is the first axis.
_FIGURE2 = [-0.8, -0.6]
# Records of a long run: the start, then decades up to the end.
_DECADES = np.array([0, 1e-3, 1e-2, 1e-1, 1])
_CIRCLE = Sphere()


@dataclass(frozen=True)
class Path:
    """One of a batch of runs that differ in their start. ``path["norm"]`` is a NumPy array."""

    words: str
    batch: xr.Dataset
    index: int
    checks: dict[Claim, xr.Dataset] = field(repr=False)  # Shared by the batch.

    def __getitem__(self, name: str) -> Any:
        return self.batch[name].variable.isel(initialization=self.index, missing_dims="ignore").data

    def checked(self, claim: Claim, form: str, name: str) -> Any:
        """Return one variable of the result of checking a claim on the run."""
        if claim not in self.checks:
            self.checks[claim] = verdicts(self.batch, [claim])
        at = {"initialization": self.index, "claim": 0, "form": FORMS.index(form)}
        return self.checks[claim][name].variable.isel(at, missing_dims="ignore").data

    def __str__(self) -> str:
        return self.words


def _paths(
    model: Model, method: Method, starts: Sequence[Any], inputs: Distribution = _CIRCLE, **more: Any
) -> list[Path]:
    labelled = {str(index): start for index, start in enumerate(starts)}
    runs = simulate(model, method, distribution=inputs, initialization=labelled, **more)
    batch, checks = runs.compute(scheduler="synchronous"), dict[Claim, xr.Dataset]()
    setting = f"{model!r}, {method!r}, {inputs!r}"
    return [Path(f"{setting}, from {s!r}", batch, index, checks) for index, s in enumerate(starts)]


def _batches(rng: Generator, count: int, start: Callable[[Generator], Any]) -> Iterator[list[Any]]:
    for done in range(0, count, _STARTS_PER_SETTING):
        yield [start(rng) for _ in range(min(_STARTS_PER_SETTING, count - done))]


def _law(rng: Generator) -> Distribution:
    scale = float(rng.choice([0.3, 1, 3]))
    return (Sphere(scale), Ball(scale), Gaussian(scale), StudentT(5, scale))[rng.integers(4)]


def _circle(rng: Generator) -> Distribution:
    """Draw a distribution with one radius, on which two neurons are quick to integrate."""
    return Sphere(log_uniform(rng, 0.3, 3))


def _schedule(rng: Generator) -> float | Schedule:
    first = log_uniform(rng, 0.01, 3)
    power, ratio = round(rng.uniform(-1.2, 0.5), 2), round(rng.uniform(0.99, 1.01), 4)
    return (first, PowerSchedule(first, power), GeometricSchedule(first, ratio))[rng.integers(3)]


def _start(rng: Generator, low: float = -pi, high: float = pi) -> Polar:
    return Polar(signed_angle(rng, low, high), log_uniform(rng, 0.1, 10))


def _moderate(rng: Generator) -> Polar:
    """Draw a start whose first phase is short, so that a long run shows the limit."""
    return Polar(signed_angle(rng, -2.3, 2.3), log_uniform(rng, 0.5, 3))


def _opposite_sides(rng: Generator) -> Pair:
    return Pair(_start(rng, 0, pi), _start(rng, -pi, 0))


def _one_side(rng: Generator) -> Pair:
    first = _start(rng, 0, pi)
    return Pair(first, _start(rng, 0, first.arguments["angle"]))


def shallow_flows(rng: Generator, count: int) -> Iterator[Path]:
    """Yield flows of one layer."""
    yield from _paths(Linear(), Flow(30), [_FIGURE2])
    for starts in _batches(rng, count, _start):
        yield from _paths(Linear(), Flow(log_uniform(rng, 10, 1e4)), starts, _law(rng))


def shallow_descents(rng: Generator, count: int) -> Iterator[Path]:
    """Yield descents of one layer, with every step recorded."""
    yield from _paths(Linear(), GD(0.1, 500), [_FIGURE2], time=range(501))
    for starts in _batches(rng, count, _start):
        yield from _paths(Linear(), GD(_schedule(rng), 500), starts, _law(rng), time=range(501))


def shallow_runs(rng: Generator, count: int) -> Iterator[Path]:
    """Yield flows and descents of one layer."""
    for family in (shallow_flows, shallow_descents):
        yield from family(rng, -(-count // 2))


def bounded_descents(rng: Generator, count: int) -> Iterator[Path]:
    """Yield long descents on the unit circle whose rates jump about between 0.1 and 100."""
    for starts in _batches(rng, count, _start):
        rates = PiecewiseSchedule(
            {step: log_uniform(rng, 0.1, 100) for step in (0, 3, 10, 30, 100)}
        )
        yield from _paths(Linear(), GD(rates, 20_000), starts)


def large_step_descents(rng: Generator, count: int) -> Iterator[Path]:
    """Yield descents on the unit circle with a rate above 2/β = 16."""
    for starts in _batches(rng, count, _start):
        yield from _paths(Linear(), GD(log_uniform(rng, 17, 1000), 20_000), starts)


def deep_flows(rng: Generator, count: int) -> Iterator[Path]:
    """Yield flows of three layers or more."""
    yield from _paths(Linear(4), Flow(0.1), [Polar(pi / 3)], time=[0.1])
    yield from _paths(Linear(4), Flow(1), [_FIGURE2, Polar(0.3, 3)])
    for starts in _batches(rng, count, _start):
        model = Linear(int(rng.integers(3, 9)))
        yield from _paths(model, Flow(log_uniform(rng, 3, 300)), starts, _law(rng))


def flows_by_depth(rng: Generator, count: int) -> Iterator[Path]:
    """Yield the flows of depths 3, 4 and 6 from one start, at t = 5."""
    for starts in ([_FIGURE2], *_batches(rng, count, _start)):
        yield from _paths(Linear([3, 4, 6]), Flow(5), starts, time=[5])


def long_flows(depths: Sequence[int], start: Callable[[Generator], Any] = _moderate) -> Family:
    """Make a family of linear flows to t = 1e9, recorded at 0 and over the last decades."""

    def family(rng: Generator, count: int) -> Iterator[Path]:
        for starts in _batches(rng, count, start):
            model = Linear(int(rng.choice(depths)))
            yield from _paths(model, Flow(1e9), starts, _law(rng), time=1e9 * _DECADES)

    return family


def long_deep_flows(rng: Generator, count: int) -> Iterator[Path]:
    """Yield long flows of depths 3 to 6."""
    yield from _paths(Linear(4), Flow(1e9), [_FIGURE2], time=1e9 * _DECADES)
    yield from long_flows(range(3, 7))(rng, count)


def pair_flows(rng: Generator, count: int) -> Iterator[Path]:
    """Yield flows of two ReLU neurons that start on opposite sides of the target."""
    yield from _paths(TwoNeuron(), Flow(1), [Pair([3, 4], [4, -3])], time=[1])
    yield from _paths(TwoNeuron(), Flow(300), [Pair([10, 1], [0, -10])])
    for starts in _batches(rng, count, _opposite_sides):
        yield from _paths(TwoNeuron(), Flow(300), starts, _circle(rng))


def one_side_flows(rng: Generator, count: int) -> Iterator[Path]:
    """Yield flows of two ReLU neurons that start on one side, with θ1 > θ2."""
    yield from _paths(TwoNeuron(), Flow(2), [Pair(Polar(2 * pi / 3), Polar(pi / 3))], time=[1, 2])
    yield from _paths(TwoNeuron(), Flow(300), [Pair([9, 7], [9, 1])])
    for starts in _batches(rng, count, _one_side):
        yield from _paths(TwoNeuron(), Flow(300), starts, _circle(rng))


def pair_descents(rng: Generator, count: int) -> Iterator[Path]:
    """Yield descents of two ReLU neurons that start on opposite sides of the target."""
    yield from _paths(TwoNeuron(), GD(0.1, 100), [Pair([-12, 5], [12, -5])])
    for starts in _batches(rng, count, _opposite_sides):
        yield from _paths(TwoNeuron(), GD(_schedule(rng), 300), starts, _circle(rng))


def harmonic_descents(rng: Generator, count: int) -> Iterator[Path]:
    """Yield such descents with rates of order 1/n."""
    yield from _paths(TwoNeuron(), GD(PowerSchedule(0.1, -1), 100), [Pair([1, 0.01], [0, -1])])
    for starts in _batches(rng, count, _opposite_sides):
        method = GD(PowerSchedule(log_uniform(rng, 0.03, 3), -1), 300)
        yield from _paths(TwoNeuron(), method, starts, _circle(rng))


def pair_runs(rng: Generator, count: int) -> Iterator[Path]:
    """Yield flows and descents of two neurons, with any activation and start."""
    for starts in _batches(rng, count, lambda rng: Pair(_start(rng), _start(rng))):
        model = TwoNeuron(str(rng.choice(list(PAPER_ACTIVATIONS))))
        method = (Flow(100), GD(_schedule(rng), 300))[rng.integers(2)]
        yield from _paths(model, method, starts, _circle(rng))


def long_pair_flows(
    activations: Sequence[str], first: Callable[[Generator], Any] = _moderate
) -> Family:
    """Make a family of two-neuron flows to t = 1e5, recorded at 0 and over the last decades."""

    def family(rng: Generator, count: int) -> Iterator[Path]:
        for starts in _batches(rng, count, lambda rng: Pair(first(rng), _moderate(rng))):
            model = TwoNeuron(str(rng.choice(activations)))
            yield from _paths(model, Flow(1e5), starts, time=1e5 * _DECADES)

    return family


def trial_of(claim: Claim, form: str, cases: Family) -> Trial:
    """Make the trial of one form of a claim, on the runs that it can judge."""

    def then(path: Path) -> Comparison:
        margin, tolerance, bound, verdict = (
            path.checked(claim, form, name) for name in ("margin", "tolerance", "bound", "verdict")
        )
        worst = np.nanargmin(np.where(path["time"] > 0, margin + tolerance, np.inf))
        words = f"at time {path['time'][worst]:g} the margin is {margin[worst]:.6g}"
        if claim.quantity == "direction":
            cosine, limit = -np.expm1([path["log_gap"][..., worst].min(), bound[worst]])
            words += f": the cosine is {cosine:.10g}, against the bound {limit:.10g}"
        return Comparison(verdict == "holds", words)

    return Trial(
        cases, then, lambda path: path.checked(claim, form, "verdict") in ("holds", "violated")
    )


def from_claim(claim: str | Claim, title: str, cases: Family, correction: str = "") -> Statement:
    """Make the statement that a claim holds on a family of runs."""
    (found,) = catalogue.select(claim, None)
    printed, corrected = (trial_of(found, form, cases) for form in FORMS)
    changed = corrected if found.corrected else None
    return Statement(found.label, title, found.statement, printed, changed, correction)
