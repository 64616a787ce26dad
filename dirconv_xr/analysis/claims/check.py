"""Hold runs against claims."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ...core import rules
from ...core.errors import BadValueError
from ...dataset import decoding, schema
from ...dataset.measurements import MEASUREMENTS
from ...problem.methods import GD, Flow
from ...problem.setting import Setting
from ...sweep.simulate import population_where_known
from ...theory import catalogue
from ...theory.claim import FORMS, Claim
from ...theory.run import Run
from ..per_run import Group, Output, map_runs, text
from .allowance import NOISE_ESTIMATED, noise_allowance

Restart = float | Mapping[str, float] | None

VERDICTS = ("holds", "violated", "no_data", "not_applicable")
_INPUTS = [name for name, field in MEASUREMENTS.items() if "coordinate" not in field.dims]
_DIVERGED = "the run diverged"
_UNJUDGED = "no recorded time after the start could be judged"
_EACH, _OVER_TIME = ("claim", "form"), ("claim", "form", "time")
_CLAIM_COORDINATES = {
    "claim": schema.Meaning("claim"),
    "form": schema.Meaning("form of the claim"),
    "quantity": schema.Meaning("what the claim bounds"),
    "side": schema.Meaning("whether the bound is a lower or an upper one"),
    "statement": schema.Meaning("the claim in words"),
    "citation": schema.Meaning("source of the claim"),
}


def _needs(hypothesis: str) -> str:
    return f"needs {hypothesis}"


def _judge(claim: Claim, run: Run, out: Mapping[str, Any]) -> None:
    """Fill one claim's part of the results, whose first axes are (run, form)."""
    holds, failed = claim.scope(run)
    applies = failed == ""
    if not applies.all():
        out["verdict"][~applies] = "not_applicable"
        out["reason"][~applies] = np.array([_needs(words) for words in failed[~applies]])[:, None]
    if not applies.any():
        return
    diverged = run["status"][:, 0] == "diverged"
    for form, (bound, margin, tolerance) in enumerate(claim.evaluate(run, holds)):
        broken = margin < -tolerance
        violated, judged = broken.any(axis=1), (~np.isnan(margin) & (run.time > 0)).any(axis=1)
        cases = [violated, diverged, ~judged]
        verdict = np.select(cases, ["violated", "no_data", "no_data"], "holds")
        out["verdict"][applies, form] = verdict[applies]
        out["reason"][applies, form] = np.select(cases, ["", _DIVERGED, _UNJUDGED], "")[applies]
        out["first_violation"][violated, form] = run.time[broken.argmax(axis=1)][violated]
        out["bound"][:, form], out["margin"][:, form] = bound, margin
        out["tolerance"][:] = tolerance


def _check_group(
    claims: Sequence[Claim], restarts: Sequence[int | None], reason: Any, group: Group
) -> list[Any]:
    assert group.setting is not None
    each = (group.variables["log_gap"].shape[-2], len(claims), len(FORMS))
    results = {
        "bound": np.full((*each, group.time.size), np.nan),
        "margin": np.full((*each, group.time.size), np.nan),
        "tolerance": np.full((*each[:2], group.time.size), np.nan),
        "verdict": np.empty(each, text(VERDICTS)),
        "reason": np.zeros(each, reason),
        "first_violation": np.full(each, np.inf),
    }
    variables = dict.fromkeys(_INPUTS, np.full((1, 1), np.nan)) | group.variables
    runs = {at: Run(group.setting, group.time, group.t, variables, at) for at in set(restarts)}
    for index, (claim, restart) in enumerate(zip(claims, restarts, strict=True)):
        _judge(claim, runs[restart], {name: array[:, index] for name, array in results.items()})
    return list(results.values())


def _restart_indices(restart: Restart, claims: Sequence[Claim], time: Any) -> list[int | None]:
    labels = [claim.label for claim in claims]
    wishes = dict(restart) if isinstance(restart, Mapping) else dict.fromkeys(labels, restart)
    for label in wishes.keys() - labels:
        raise rules.unknown("claim in restart", label, labels)

    def index(value: float | None) -> int | None:
        if value is None:
            return None
        nearest = int(np.abs(time - rules.NON_NEGATIVE("restart", value)).argmin())
        if not math.isclose(time[nearest], value, rel_tol=1e-12):
            wanted = f"a recorded time, such as {time[nearest]}"
            raise BadValueError(rules.complaint("restart", wanted, value))
        return nearest

    return [index(wishes.get(label)) for label in labels]


def verdicts(runs: xr.Dataset, claims: Sequence[Claim], restart: Restart = None) -> xr.Dataset:
    """Return `check`'s result without ``covered`` and ``allowance``, which need no runs' data."""
    reasons = [_DIVERGED, _UNJUDGED, *(_needs(words) for c in claims for words in c.conditions)]
    outputs = {
        "bound": Output("bound: a log_gap for a direction, else the quantity itself", _OVER_TIME),
        "margin": Output(
            "distance to the safe side of the bound: in u, or a log ratio", _OVER_TIME
        ),
        "tolerance": Output("numerical error allowed in the margin", ("claim", "time")),
        "verdict": Output("verdict on the run", _EACH, text(VERDICTS)),
        "reason": Output("why there is no verdict of holds or violated", _EACH, text(reasons)),
        "first_violation": Output("first recorded time that breaks the bound", _EACH),
    }
    restarts = _restart_indices(restart, claims, runs["time"].values)
    function = functools.partial(_check_group, claims, restarts, text(reasons))
    sizes = {"claim": len(claims), "form": len(FORMS)}
    result = map_runs(runs, function, _INPUTS, outputs, neurons_together=True, sizes=sizes)
    described = {
        name: ("claim", [getattr(claim, name) for claim in claims])
        for name in ("quantity", "side", "statement", "citation")
    }
    result = result.assign_coords(
        {"claim": [c.label for c in claims], "form": list(FORMS), **described}
    )
    return schema.describe(result, _CLAIM_COORDINATES)


def _has_reference(setting: Setting) -> bool:
    return setting in NOISE_ESTIMATED


def _allowance(runs: xr.Dataset, claims: Sequence[Claim], restart: Restart) -> xr.Variable:
    """Return what finite steps and noise alone do to each margin; NaN where no test is possible."""
    methods = runs.variables["method"].to_base_variable()
    exact = xr.Variable((), 0.0).where(methods != "sgd")
    if (methods == Flow.kind).all() or "initialization_spec" not in runs.coords:
        return exact
    # Noise-free runs from fixed starts are the same for every seed, and are judged once.
    fixed = not any(start.random for start in decoding.starts(runs).values.flat)
    same = fixed and "seed" in runs.dims and "seed" not in runs["initialization_spec"].dims
    shared = runs.isel(seed=0) if same else runs
    flow, descent = (population_where_known(shared, m, _has_reference) for m in (Flow, GD))
    margins = [verdicts(r, claims, restart)["margin"].variable for r in (flow, descent)]
    about_flow = xr.Variable("claim", [GD not in claim.methods for claim in claims])
    spherical = xr.apply_ufunc(
        np.vectorize(_has_reference, otypes=[bool]), decoding.settings(shared)
    )
    bias = abs(margins[1] - margins[0]).where(margins[1] != margins[0], 0.0).where(about_flow, 0.0)
    as_run = flow.assign_coords(method=shared["method"].variable)
    shift = bias + noise_allowance(as_run)
    return shift.where(spherical, exact).where(methods != Flow.kind, 0.0)


def _required(setting: Setting) -> list[str]:
    """Name the variables without which a claim would fall silent, or skip a hypothesis."""
    common = ["angle", "norm", "start_angle", "start_norm", "c0", "resolution", "status"]
    if setting.neurons == 2:
        return [*common, "start_side", "crossing_time"]
    turn = ["turning_time", "turning_angle", "turning_norm"]
    return [*common, *turn] if setting.continuous else [*common, *turn, "step_slack"]


def check(
    runs: xr.Dataset, claims: catalogue.Claims | None = None, restart: Restart = None
) -> xr.Dataset:
    """Hold each run against the paper's claims, as printed and as corrected, or against yours.

    Parameters
    ----------
    runs : xarray.Dataset
        Simulated, loaded or imported runs.
    claims : str or Claim, or a sequence of them, optional
        Labels follow the paper: ``theorem1``, ``theorem5_lower`` and so on. The default is every
        claim about the runs' model.
    restart : time label, or a dict from claim label to one, optional
        From this record on, Theorems 1 and 5 and Corollary 1 are anchored at the run's own state
        there, as in the paper's Figure 2. A lower bound ignores a restart before the turning time.

    Returns
    -------
    xarray.Dataset
        Lazy, along ``claim`` and ``form`` (``printed``, ``corrected``):

        ``bound``, ``margin``, ``tolerance``
            Over time. A margin below minus the tolerance is a violation; NaN is not judged.
        ``verdict``, ``reason``
            ``holds``, ``violated``, ``no_data`` or ``not_applicable``, and why for the last two.
        ``first_violation``
            A ``time`` label; inf if there is none.
        ``covered``
            False where the claim promises nothing: another method, inputs that are not
            spherical, or weight decay.
        ``allowance``
            Over time, for `violations`: how far finite steps and noise alone move the mean
            margin, and NaN where SGD is too near its noise floor for a test.

    Examples
    --------
    >>> runs = dc.simulate(dc.Linear(4), dc.Flow(30), initialization=[0.6, -0.8], target=[0, 1])
    >>> dc.check(runs, "theorem5_lower").verdict.values.tolist()
    [['violated', 'holds']]
    """
    schema.require_runs(runs)
    settings = decoding.settings(runs)
    if settings.values.flat[0].neurons != runs.sizes.get("neuron", 1) or (
        "neuron" in runs.dims and list(runs["neuron"].values) != [1, 2]
    ):
        raise BadValueError(
            "claims about two neurons need both, in order; do not select along neuron"
        )
    for name in _required(settings.values.flat[0]):
        if name not in runs:
            raise BadValueError(
                f"check needs the variable {name}; pass the runs with all variables"
            )
    chosen = catalogue.select(claims, decoding.model_class(runs))
    result = verdicts(runs, chosen, restart)
    covers = [np.vectorize(claim.covers, otypes=[bool])(settings.values) for claim in chosen]
    covered = xr.Variable(("claim", *settings.dims), np.array(covers))
    extra = {
        "covered": covered.set_dims(result["verdict"].sizes),
        "allowance": _allowance(runs, chosen, restart),
    }
    fields = {
        "covered": schema.Meaning("whether the claim promises anything for this run"),
        "allowance": schema.Meaning("shift of the margin by steps and noise; NaN near the floor"),
    }
    return schema.describe(result.assign(extra), fields)
