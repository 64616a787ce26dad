"""Search the starts for a counterexample to a claim."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy import stats
from scipy.optimize import differential_evolution

from ...core import rules
from ...core.errors import BadTypeError, BadValueError
from ...core.rules import Array
from ...dataset import schema
from ...problem.distributions import Distribution
from ...problem.methods import Method
from ...problem.models import Model
from ...problem.starts import Pair, Polar, Start
from ...sweep.simulate import describe_sweep, simulate
from ...theory import catalogue
from ...theory.claim import FORMS, Claim
from .check import verdicts

_RECORDS = 100
_CANDIDATES = 32
_LARGEST_SCORE = 1e6  # That of a start to which the claim does not apply.

_FIELDS = {
    "claim": schema.Meaning("claim"),
    "form": schema.Meaning("form of the claim"),
    "neuron": schema.COORDINATES["neuron"],
    "found": schema.Meaning("whether a counterexample was found"),
    "margin": schema.Meaning("least margin found, away from the anchors"),
    "at_time": schema.Meaning("time of that margin"),
    "start_angle": schema.Meaning("signed angle of the start with that margin", "rad"),
    "start_norm": schema.Meaning("norm of that start"),
    "covered": schema.Meaning("whether the claim promises anything for this model and method"),
    "n_starts": schema.Meaning("number of starts tried"),
    "n_judged": schema.Meaning("number of those to which the claim applied"),
    "conclusion": schema.Meaning("the result in words"),
}


def _range(name: str, value: Any, rule: rules.Rule) -> tuple[float, float]:
    if not rules.is_sequence(value) or len(value) != 2:
        raise BadTypeError(rules.complaint(name, "a range (low, high)", value))
    low, high = (rule(name, edge) for edge in value)
    if low > high:
        raise BadValueError(rules.complaint(name, "a range (low, high) with low ≤ high", value))
    return low, high


def _polar(point: Array) -> Array:
    """Turn a point of the search space, an angle and ln(norm) per neuron, into rows for `Polar`."""
    return np.column_stack([point[::2], np.exp(point[1::2])])


def _start(polar: Array) -> Start:
    parts = [Polar(angle, norm) for angle, norm in polar]
    return Pair(*parts) if len(parts) == 2 else parts[0]


class _Worst(NamedTuple):
    """The record that is furthest on the wrong side of the bound, or nearest to it."""

    excess: float  # The margin plus its tolerance: a violation if negative.
    margin: float
    time: float
    polar: Array  # The very numbers that were run: working them out again could change a bit.


@dataclass
class _Objective:
    """The least margin of each of many starts, with a memory of the worst so far."""

    claim: Claim
    form: str
    time: Array
    simulate: Callable[..., xr.Dataset]
    worst: _Worst
    tried: int = 0
    judged: int = 0

    def __call__(self, columns: Array) -> Array:
        polars = [_polar(point) for point in columns.T]
        starts = {str(number): _start(polar) for number, polar in enumerate(polars)}
        runs = self.simulate(initialization=starts, time=self.time, chunks={"initialization": -1})
        runs = runs.compute(scheduler="synchronous")
        checks = verdicts(runs, [self.claim]).sel(form=self.form, claim=self.claim.label)
        margin, tolerance, anchored = (
            values.broadcast_like(checks["margin"]).transpose("initialization", "time").values
            for values in (checks["margin"], checks["tolerance"], _at_anchor(runs, checks))
        )
        excess = margin + tolerance
        # Beside an anchor a valid bound's margin would always be the least; a violation counts.
        excess[np.isnan(excess) | (self.time == 0) | (anchored & (excess >= 0))] = math.inf
        self.tried += len(starts)
        self.judged += int(checks["verdict"].isin(["holds", "violated"]).sum())
        run, at = divmod(int(excess.argmin()), self.time.size)
        found = _Worst(excess[run, at], margin[run, at], self.time[at], polars[run])
        self.worst = min(self.worst, found, key=lambda worst: worst.excess)
        return np.clip(excess.min(axis=1), -_LARGEST_SCORE, _LARGEST_SCORE)


def _at_anchor(runs: xr.Dataset, checks: xr.Dataset) -> xr.DataArray:
    """Mark the records where a bound meets the run exactly, and the two beside T."""
    past_turn = runs["flow_time"] > runs.get("turning_time", math.inf)
    before, after = (past_turn.shift(time=by, fill_value=by < 0) for by in (1, -1))
    return (checks["margin"] == 0) | (after & ~before & past_turn.any("time"))


def _one_claim(claim: str | Claim, model: Model) -> Claim:
    first, *others = chosen = catalogue.select([claim], type(model))
    if others:
        raise BadValueError(rules.complaint("claim", " or ".join(c.label for c in chosen), claim))
    if not isinstance(model, first.model):
        raise BadValueError(
            rules.complaint("model", f"{first.model.__name__} for this claim", model)
        )
    return first


def _conclusion(search: _Objective, region: str, covered: bool) -> str:
    name, worst = f"{search.claim.label} ({search.form})", search.worst
    aside = "" if covered else " The claim promises nothing for this method and these inputs."
    if worst.excess < 0:
        start = _start(worst.polar)
        return f"{name} fails from {start!r}: margin {worst.margin:.4g} at {worst.time:g}.{aside}"
    return (
        f"No counterexample to {name} among {search.tried} starts with {region}, at "
        f"{search.time.size} times up to {search.time[-1]:g}; it could be judged on "
        f"{search.judged} of them. This is not a proof.{aside}"
    )


def falsify(
    claim: str | Claim,
    model: Model,
    method: Method,
    *,
    form: str = "printed",
    angle: tuple[float, float] = (-math.pi, math.pi),
    norm: tuple[float, float] = (0.1, 20.0),
    distribution: Distribution | None = None,
    dimension: int | None = None,
    seed: int = 0,
    max_starts: int = 1000,
) -> xr.Dataset:
    """Search for the start with the most negative margin, by differential evolution.

    Parameters
    ----------
    claim : str or Claim
        One claim, such as ``"theorem5_lower"``.
    model, method, distribution, dimension
        One setting, as in `simulate`, without sweeps. The target is the first axis.
    form : {"printed", "corrected"}, default "printed"
        The form of the claim to attack.
    angle, norm : pair of float
        The ranges searched, for each neuron. Norms are searched on a log scale.
    seed : int, default 0
        Seeds the search, and the batches or training set if there are any.
    max_starts : int, default 1000
        How many starts to try, rounded down to generations of 32, and at least one of those.

    Returns
    -------
    xarray.Dataset
        ``found``; the least ``margin`` with its ``at_time``, ``start_angle`` and ``start_norm``
        (arguments for `Polar`); ``covered``; how far the search looked, in ``n_starts`` and
        ``n_judged``; and the ``conclusion`` in words. Finding nothing proves nothing.

    Examples
    --------
    >>> dc.falsify("theorem5_lower", dc.Linear(4), dc.Flow(10), max_starts=100).found.item()
    True
    """
    angle, norm = _range("angle", angle, rules.REAL), _range("norm", norm, rules.POSITIVE)
    form, seed = rules.choose("form", form, FORMS), rules.INDEX("seed", seed)
    generations = max(rules.COUNT("max_starts", max_starts) // _CANDIDATES - 1, 0)
    sweep: dict[str, Any] = {"distribution": distribution, "dimension": dimension}
    # Building one run checks the arguments, and tells whether the runs need a seed.
    example = describe_sweep(model, method, initialization=Polar(stats.uniform()), **sweep)
    if swept := schema.sweep_dims(example.coordinates):
        raise BadValueError(f"falsify searches one setting; give one value for {', '.join(swept)}")
    chosen, setting = _one_claim(claim, model), example.distinct_settings[0]
    sweep |= {"seed": seed} if setting.draws_inputs else {}
    time = np.linspace(0, method.end, _RECORDS + 1)
    bounds = [angle, (math.log(norm[0]), math.log(norm[1]))] * model.neurons
    search = _Objective(
        chosen,
        form,
        time if setting.continuous else np.unique(np.rint(time)),
        functools.partial(simulate, model, method, **sweep),
        _Worst(math.inf, math.nan, math.nan, np.full((model.neurons, 2), np.nan)),
    )
    rng, (low, high) = np.random.default_rng(seed), np.transpose(bounds)
    differential_evolution(
        search,
        bounds,
        init=rng.uniform(low, high, size=(_CANDIDATES, len(bounds))),
        maxiter=generations,
        # Never stop early: equal scores may only mean that the claim has not yet applied.
        tol=0,
        atol=-1,
        polish=False,
        vectorized=True,
        updating="deferred",
        rng=rng,
    )
    worst, covered, pair = search.worst, chosen.covers(setting), model.neurons == 2
    region = "angles from {:.4g} to {:.4g} and norms from {:.4g} to {:.4g}".format(*angle, *norm)
    angles, norms = worst.polar.T
    variables = {
        "found": worst.excess < 0,
        "margin": worst.margin,
        "at_time": worst.time,
        "start_angle": ("neuron", angles) if pair else angles[0],
        "start_norm": ("neuron", norms) if pair else norms[0],
        "covered": covered,
        "n_starts": search.tried,
        "n_judged": search.judged,
        "conclusion": _conclusion(search, region, covered),
    }
    labels = {"claim": chosen.label, "form": form} | ({"neuron": [1, 2]} if pair else {})
    return schema.describe(xr.Dataset(variables, labels), _FIELDS)
