"""Differential evolution over the starts, in each setting of a sweep."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy import stats
from scipy.optimize import differential_evolution

from ...dataset import decoding, schema
from ...dataset.times import default_times
from ...problem.methods import Method
from ...problem.models import Model
from ...problem.setting import Setting
from ...problem.starts import Pair, Polar, Start
from ...sweep.progress import StageProgress
from ...sweep.simulate import describe_sweep, simulate
from ...theory import catalogue
from ...theory.claim import FORMS, Claim
from ...theory.run import Run
from ...values import rules
from ...values.errors import BadTypeError, BadValueError
from ...values.rules import Array
from ..per_run import Group, Output, map_runs
from .verdicts import claim_variables, failures, run_of

_CANDIDATES = 32
_LARGEST_SCORE = 1e6  # That of a start to which the claim does not apply.
# A bound equals the run at its anchor (0 or T). For this share of the horizon after it, a small
# margin that only rises is not counted as a near miss.
_BESIDE_ANCHOR = 0.01

FIELDS = {
    "claim": schema.Meaning("claim"),
    "form": schema.Meaning("form of the claim"),
    "neuron": schema.COORDINATES["neuron"],
    "margin": schema.Meaning("least margin found, away from the anchors"),
    "at_time": schema.Meaning("time of that margin"),
    "start_angle": schema.Meaning("signed angle of the start with that margin", "rad"),
    "start_norm": schema.Meaning("norm of that start"),
    "setting": schema.Meaning("labels of the swept parameters with that margin"),
    "covered": schema.Meaning("whether the claim promises anything for that setting"),
    "n_settings": schema.Meaning("number of settings searched"),
    "n_starts": schema.Meaning("number of starts tried, in all settings together"),
    "n_judged": schema.Meaning("number of those that could be judged"),
    "conclusion": schema.Meaning("the result in words"),
}


class Cell(NamedTuple):
    """One setting of the sweep, with its labels along the swept dimensions."""

    setting: Setting
    labels: dict[str, Any]

    @property
    def words(self) -> str:
        """The labels as text; empty if nothing is swept."""
        return ", ".join(f"{name} {label}" for name, label in self.labels.items())


class Closest(NamedTuple):
    """For each run, the record furthest on the wrong side of the bound, or nearest to it."""

    excess: Array  # The margin plus its tolerance: a violation if negative, and inf for no record.
    margin: Array
    time: Array
    unjudged: Any  # Why the run could not be judged; empty if it could.


class Witness(NamedTuple):
    """One start in one setting, and how near it comes to breaking a claim."""

    excess: float
    margin: float
    time: float
    polar: Array  # Rows of (angle, norm), exactly as they were run.
    cell: Cell

    @classmethod
    def of(cls, closest: Closest, row: int, polar: Array, cell: Cell) -> "Witness":
        """Take one of the runs that were judged together."""
        return cls(closest.excess[row], closest.margin[row], closest.time[row], polar, cell)

    @property
    def words(self) -> str:
        """Where and by how much the claim fails."""
        where = f" with {self.cell.words}" if self.cell.labels else ""
        return f"from {_start(self.polar)!r}{where}: margin {self.margin:.4g} at {self.time:g}"


def _leaving_anchor(run: Run, margin: Array, tolerance: Array) -> Any:
    """Mark where a bound meets the run by construction, at 0 or T, and the rise just after."""
    turn = run.variables.get("turning_time", math.inf)
    turning = (run.t >= turn) & (run.previous(run.t) < turn)
    anchor = (margin == 0) | turning | ((run.time == 0) & (np.abs(margin) <= tolerance))
    falling = ~(margin >= run.previous(margin) - tolerance)
    index = np.arange(run.time.size)
    last_anchor, last_fall = (
        np.maximum.accumulate(np.where(flags, index, -1), axis=-1) for flags in (anchor, falling)
    )
    recent = run.time - run.time[last_anchor] < _BESIDE_ANCHOR * run.time[-1]
    return (last_anchor >= np.maximum(last_fall, 0)) & recent


def least_margin(claim: Claim, form: str, run: Run) -> Closest:
    """Find each run's least margin. Beside an anchor only a violation counts."""
    holds, failed = claim.scope(run)
    margin = tolerance = np.full(run.shape, np.nan)
    if holds.any():
        _, margin, tolerance = claim.evaluate(run, holds)[FORMS.index(form)]
    excess = np.where(run.time > 0, margin + tolerance, np.nan)
    failure = failures(run)
    finished = (failure == "")[:, None]
    judged = ((excess < 0) | (finished & (excess >= 0))).any(axis=1)
    counts = (excess < 0) | (finished & (excess >= 0) & ~_leaving_anchor(run, margin, tolerance))
    excess = np.where(counts, excess, math.inf)
    at = np.arange(len(excess)), excess.argmin(axis=1)
    some = counts.any(axis=1)
    time = np.where(some, run.time[at[1]], np.nan)
    cases, reasons = [judged, failed != "", failure != ""], ["", "it needs " + failed, failure]
    unjudged = np.select(cases, reasons, "its bound is NaN, or the angle is beneath the resolution")
    return Closest(excess[at], np.where(some, margin[at], np.nan), time, unjudged)


def number_range(name: str, value: Any, rule: rules.Rule) -> tuple[float, float]:
    """Check a pair (low, high)."""
    if not rules.is_sequence(value) or len(value) != 2:
        raise BadTypeError(rules.complaint(name, "a range (low, high)", value))
    low, high = (rule(name, edge) for edge in value)
    if low > high:
        raise BadValueError(rules.complaint(name, "a range (low, high) with low ≤ high", value))
    return low, high


def _start(polar: Array) -> Start:
    first, *others = (Polar(angle, norm) for angle, norm in polar)
    return Pair(first, *others) if others else first


def one_claim(claim: str | Claim, model: Model) -> Claim:
    """Resolve a single claim about this model."""
    first, *others = chosen = catalogue.select([claim], type(model))
    if others:
        raise BadValueError(rules.complaint("claim", " or ".join(c.label for c in chosen), claim))
    if not isinstance(model, first.model):
        wanted = f"{first.model.__name__} for this claim"
        raise BadValueError(rules.complaint("model", wanted, model))
    return first


def _cells(model: Model, method: Method, task: dict[str, Any]) -> Iterator[Cell]:
    if not Model.accept("model", model).starts_from_vectors:
        raise BadValueError(
            "the search is over the angle and norm of a start, which do not fix the layers of "
            f"{model!r}; use Linear, or check runs from LayerStart() over many seeds"
        )
    # A random start stands for those to come: building its sweep checks every argument.
    sweep = describe_sweep(model, method, initialization=Polar(stats.uniform()), **task)
    settings, coordinates = sweep.settings, sweep.coordinates
    if decoding.drawn_cells(coordinates).any():
        raise BadValueError("a search cannot draw from a prior; give a sequence of values instead")
    for index in np.ndindex(settings.shape):
        places = zip(settings.dims, index, strict=True)
        yield Cell(
            settings.values.item(index), {str(d): coordinates[d][i].item() for d, i in places}
        )


# Scores a generation, lower being nearer to what is sought, from its runs and their starts.
Scorer = Callable[[Run, Sequence[Array], Cell], Array]


@dataclass(frozen=True)
class Search:
    """The settings, the ranges of the starts and the budget of a search."""

    cells: list[Cell]
    angle: tuple[float, float]
    norm: tuple[float, float]
    seed: int
    generations: int

    @classmethod
    def of(
        cls,
        model: Model,
        method: Method,
        angle: Any,
        norm: Any,
        seed: Any,
        starts: Any,
        **task: Any,
    ) -> "Search":
        """Check the arguments that `falsify` and `sharpen` share."""
        angle = number_range("angle", angle, rules.REAL)
        norm = number_range("norm", norm, rules.POSITIVE)
        generations = max(rules.COUNT("max_starts", starts) // _CANDIDATES, 1)
        cells = list(_cells(model, method, task))
        return cls(cells, angle, norm, rules.INDEX("seed", seed), generations)

    @property
    def n_starts(self) -> int:
        """The number of starts tried."""
        return len(self.cells) * self.generations * _CANDIDATES

    @property
    def words(self) -> str:
        """How far the search looks."""
        time = default_times(self.cells[0].setting.method)
        region = "angles from {:.4g} to {:.4g} and norms from {:.4g} to {:.4g}"
        settings = f" in {len(self.cells)} settings" if len(self.cells) > 1 else ""
        return (
            f"{self.n_starts} starts{settings} with {region.format(*self.angle, *self.norm)}, at "
            f"{time.size - 1} times from {time[1]:g} to {time[-1]:g}"
        )

    def _score(self, columns: Array, cell: Cell, scorer: Scorer) -> Array:
        # A point of the search space is an angle and ln(norm) for each neuron.
        polars = [np.column_stack([point[::2], np.exp(point[1::2])]) for point in columns.T]
        setting = cell.setting
        runs = simulate(
            setting.model,
            setting.method,
            **{name: value for name, value in setting.task.stated.items() if name != "target"},
            initialization={str(number): _start(polar) for number, polar in enumerate(polars)},
            seed=self.seed if setting.draws_inputs else None,
            chunks={"initialization": -1},
        ).compute(scheduler="synchronous")

        def score(group: Group) -> list[Array]:
            return [scorer(run_of(group), polars, cell)]

        output = {"score": Output("score of the start")}
        runs, names = claim_variables(runs)
        found = map_runs(runs, score, names, output, neurons_together=True)
        return np.clip(found["score"].values, -_LARGEST_SCORE, _LARGEST_SCORE)

    def _evolve(self, cell: Cell, scorer: Scorer) -> None:
        bounds = [self.angle, tuple(map(math.log, self.norm))] * cell.setting.neurons
        rng, (low, high) = np.random.default_rng(self.seed), np.transpose(bounds)
        differential_evolution(
            self._score,
            bounds,
            args=(cell, scorer),
            init=rng.uniform(low, high, size=(_CANDIDATES, len(bounds))),
            maxiter=self.generations - 1,
            # Never stop early: equal scores may only mean that the claim has not yet applied.
            tol=0,
            atol=-1,
            polish=False,
            vectorized=True,
            updating="deferred",
            rng=rng,
        )

    def run(self, scorer: Scorer, report: StageProgress) -> None:
        """Minimise the score in each setting. The scorer records the best start."""
        tried = itertools.count(_CANDIDATES, _CANDIDATES)

        def counting(run: Run, polars: Sequence[Array], cell: Cell) -> Array:
            scores = scorer(run, polars, cell)
            report("starts", next(tried), self.n_starts)
            return scores

        report("starts", 0, self.n_starts)
        try:
            for cell in self.cells:
                self._evolve(cell, counting)
        except RuntimeError as error:
            # SciPy wraps the objective's ValueErrors and TypeErrors in a complaint about its map.
            if isinstance(error.__cause__, TypeError | ValueError):
                raise error.__cause__ from None
            raise

    def count_judged(self, claim: Claim, reasons: Counter[str]) -> int:
        """Return how many starts were judged, from the tally of `Closest.unjudged`; 0 raises."""
        if not reasons[""]:
            raise BadValueError(
                f"{claim.label} could be judged on none of {self.words}: "
                f"{reasons.most_common(1)[0][0]}. Change the model, method, angle or norm"
            )
        return reasons[""]

    def result(
        self, claim: Claim, form: str, witness: Witness, conclusion: str, **variables: Any
    ) -> xr.Dataset:
        """Describe the start that was found, with the labels of its setting as coordinates."""
        if outside := claim.promise.excluded(witness.cell.setting):
            conclusion += f" The claim promises nothing for {' or '.join(outside)}."
        angles, norms = witness.polar.T
        common = {
            "margin": witness.margin,
            "at_time": witness.time,
            "start_angle": ("neuron", angles),
            "start_norm": ("neuron", norms),
            "setting": witness.cell.words,
            "covered": not outside,
            "n_settings": len(self.cells),
            "n_starts": self.n_starts,
            "conclusion": conclusion,
        }
        labels = {"claim": claim.label, "form": form, "neuron": 1 + np.arange(angles.size)}
        found = xr.Dataset(variables | common, labels | witness.cell.labels).squeeze(drop=True)
        return schema.describe(schema.describe(found, schema.COORDINATES), FIELDS)
