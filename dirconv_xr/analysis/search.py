"""Search the starts for a counterexample to a claim."""

import math
from typing import Any

import numpy as np
import xarray as xr
from scipy import stats
from scipy.optimize import differential_evolution

from ..spec import rules
from ..spec.distributions import Distribution
from ..spec.methods import Flow, Method
from ..spec.models import Model
from ..spec.rules import Array
from ..spec.starts import Pair, Polar, Start
from ..sweep import schema
from ..sweep.simulate import describe_sweep, simulate
from ..theory import catalogue
from ..theory.claim import FORMS, Claim
from .checks import verdicts

_RECORDS = 100
_CANDIDATES = 32
# Every margin is 0 at an anchor, so records this close to one, as a share of the run, are left out.
_ANCHOR_WIDTH = 0.005
_WORST = 1e6  # The score of a start to which the claim does not apply.

_FIELDS = {
    "found": schema.Field("whether a counterexample was found"),
    "margin": schema.Field("least margin found, away from the anchors"),
    "at_time": schema.Field("time of that margin"),
    "start_angle": schema.Field("signed angle of the start with that margin", "rad"),
    "start_norm": schema.Field("norm of that start"),
    "covered": schema.Field("whether the claim promises anything for this model and method"),
    "n_starts": schema.Field("number of starts tried"),
    "n_judged": schema.Field("number of those to which the claim applied"),
    "conclusion": schema.Field("the result in words"),
}


def _range(name: str, value: Any, rule: rules.Rule) -> tuple[float, float]:
    if not rules.is_sequence(value) or len(value) != 2:
        raise TypeError(rules.complaint(name, "a range (low, high)", value))
    low, high = (rule(name, edge) for edge in value)
    if low > high:
        raise ValueError(rules.complaint(name, "a range (low, high) with low ≤ high", value))
    return low, high


def _start(point: Array) -> Start:
    """Read a point of the search space: an angle and ln(norm) for each neuron."""
    parts = [Polar(angle, math.exp(log_norm)) for angle, log_norm in point.reshape(-1, 2)]
    return Pair(*parts) if len(parts) == 2 else parts[0]


class _Objective:
    """The least margin of each of many starts, with a memory of the worst so far."""

    def __init__(self, claim: Claim, form: str, model: Model, method: Method, **sweep: Any) -> None:
        self.claim, self.form, self.model, self.method, self.sweep = (
            claim,
            form,
            model,
            method,
            sweep,
        )
        time = np.linspace(0, method.end, _RECORDS + 1)
        self.time = time if isinstance(method, Flow) else np.unique(np.rint(time))
        self.tried = self.judged = 0
        self.best: tuple[float, float, float, Any] = (math.inf, math.nan, math.nan, None)

    def runs(self, points: Array) -> xr.Dataset:
        starts = {str(number): _start(point) for number, point in enumerate(points)}
        chunks = {"initialization": -1}
        return simulate(
            self.model,
            self.method,
            initialization=starts,
            time=self.time,
            chunks=chunks,
            **self.sweep,
        )

    def __call__(self, columns: Array) -> Array:
        runs = self.runs(columns.T).compute(scheduler="synchronous")
        checks = verdicts(runs, [self.claim]).sel(form=self.form, claim=self.claim.label)
        t, near = runs["flow_time"], _ANCHOR_WIDTH * runs["flow_time"][-1].item()
        away = (t > near) & ~(abs(t - runs.get("turning_time", math.inf)) <= near)
        margin, excess = (
            values.where(away).transpose("initialization", "time").fillna(math.inf).values
            for values in (checks["margin"], checks["margin"] + checks["tolerance"])
        )
        scores = excess.min(axis=1)
        self.tried += scores.size
        self.judged += int((scores < math.inf).sum())
        run, record = np.unravel_index(excess.argmin(), excess.shape)
        if scores[run] < self.best[0]:
            self.best = scores[run], margin[run, record], self.time[record], columns[:, run].copy()
        return np.clip(scores, -_WORST, _WORST)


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
        About how many starts to try.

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
    chosen = catalogue.select([claim], "")
    if len(chosen) > 1:
        raise ValueError(rules.complaint("claim", " or ".join(c.label for c in chosen), claim))
    angle, norm = _range("angle", angle, rules.REAL), _range("norm", norm, rules.POSITIVE)
    form, seed = rules.choose("form", form, FORMS), rules.INDEX("seed", seed)
    generations = max(rules.COUNT("max_starts", max_starts) // _CANDIDATES - 1, 0)
    sweep: dict[str, Any] = {"distribution": distribution, "dimension": dimension}
    # Building one run checks the arguments, and tells whether the runs need a seed.
    example = describe_sweep(model, method, initialization=Polar(stats.uniform()), **sweep)
    if swept := schema.sweep_dims(example.coordinates):
        raise ValueError(f"falsify searches one setting; give one value for {', '.join(swept)}")
    setting = example.distinct_settings[0]
    sweep |= {"seed": seed} if setting.draws_inputs else {}
    objective = _Objective(chosen[0], form, model, method, **sweep)
    bounds = [angle, (math.log(norm[0]), math.log(norm[1]))] * model.neurons
    rng, (low, high) = np.random.default_rng(seed), np.transpose(bounds)
    first = rng.uniform(low, high, size=(_CANDIDATES, len(bounds)))
    differential_evolution(
        objective,
        bounds,
        init=first,
        maxiter=generations,
        tol=0,
        polish=False,
        vectorized=True,
        updating="deferred",
        rng=rng,
    )
    excess, margin, time, point = objective.best
    point = np.full(len(bounds), np.nan) if point is None else point
    angles, norms = point[::2], np.exp(point[1::2])
    name = f"{chosen[0].label} ({form})"
    reach = (
        f"{objective.tried} starts with angles from {angle[0]:.4g} to {angle[1]:.4g} and norms "
        f"from {norm[0]:.4g} to {norm[1]:.4g}, at {objective.time.size} times up to {method.end:g}"
    )
    if excess < 0:
        conclusion = f"{name} fails from {_start(point)!r}: its margin is {margin:.4g} at {time:g}."
    else:
        conclusion = (
            f"No counterexample to {name} among {reach}; it could be judged on "
            f"{objective.judged} of them. This is not a proof."
        )
    per_neuron = (("neuron", v) if model.neurons == 2 else v[0] for v in (angles, norms))
    values = (excess < 0, margin, time, *per_neuron, chosen[0].covers(setting))
    results = (*values, objective.tried, objective.judged, conclusion)
    labels = {"claim": chosen[0].label, "form": form} | (
        {"neuron": [1, 2]} if model.neurons == 2 else {}
    )
    return schema.describe(xr.Dataset(dict(zip(_FIELDS, results, strict=True)), labels), _FIELDS)
