"""The verdict on each run, from its own records."""

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ...dataset import decoding, schema
from ...dataset.measurements import MEASUREMENTS
from ...problem.setting import Setting
from ...theory import catalogue
from ...theory.claim import FORMS, Claim
from ...theory.quantities import MARGINS
from ...theory.run import Run, UnreadableError
from ...values import rules
from ...values.errors import BadValueError
from ...values.rules import Array
from ..per_run import Group, Output, map_runs, text

Restart = float | Mapping[str, float] | None

VERDICTS = ("holds", "violated", "no_data", "not_applicable")
_MEASURED = [n for n, m in MEASUREMENTS.items() if {"coordinate", "margin_norm"}.isdisjoint(m.dims)]
# Why a run that breaks no bound still does not pass.
_UNFINISHED = {"diverged": "the run diverged", "unsolved": "the solver gave up"}
_MISSING = "the run is missing"
_UNJUDGED = "no recorded time after the start could be judged"
_EACH, _OVER_TIME = ("claim", "form"), ("claim", "form", "time")
_IN_FULL = {
    "bound": Output("bound: a log_gap for a direction, else the quantity itself", _OVER_TIME),
    "margin": Output("distance to the safe side of the bound: in u, or a log ratio", _OVER_TIME),
    "tolerance": Output("numerical error allowed in the margin", ("claim", "time")),
}
_BRIEF = {"least_margin": Output("smallest margin after the start", _EACH)}
_CLAIM_COORDINATES = {
    "claim": schema.Meaning("claim"),
    "form": schema.Meaning("form of the claim"),
    "quantity": schema.Meaning("what the claim bounds"),
    "side": schema.Meaning("whether the bound is a lower or an upper one"),
    "statement": schema.Meaning("the claim in words"),
    "citation": schema.Meaning("source of the claim"),
}


def claim_variables(runs: xr.Dataset) -> tuple[xr.Dataset, list[str]]:
    """Give the runs a variable for each norm's margin, and list all that a formula may read.

    With no setting, that includes the user's own variables.
    """
    norms = np.ravel(runs.coords.get("margin_norm", [])).tolist()
    runs = runs.assign(
        {
            name: runs.variables[variable].isel(
                margin_norm=norms.index(norm), missing_dims="ignore"
            )
            for name, (variable, norm) in MARGINS.items()
            if variable in runs and norm in norms
        }
    )
    names = [name for name in (*_MEASURED, *MARGINS) if name in runs.variables]
    if decoding.unstated(runs):
        dims = set(runs["log_gap"].dims)
        own = [str(n) for n, v in runs.items() if v.dtype.kind == "f" and set(v.dims) <= dims]
        names += [name for name in own if name not in names]
    return runs, names


def run_of(group: Group, restart: int | None = None) -> Run:
    """Wrap a group as a `Run`, with NaN for the variables that only other settings have."""
    setting = group.setting
    others = [name for name in _MEASURED if setting and not MEASUREMENTS[name].applies(setting)]
    variables = dict.fromkeys(others, np.full((1, 1), np.nan)) | group.variables
    return Run(setting, group.time, group.t, variables, restart)


def _dummy_run(runs: xr.Dataset, setting: Setting | None) -> Run:
    """Return a run with the variables of these, and two records of ones."""

    def ones(dims: Any) -> Array:
        neurons = [runs.sizes["neuron"]] if "neuron" in dims else []
        return np.ones((*neurons, 1, 2 if "time" in dims else 1))

    split, names = claim_variables(runs)
    time, variables = np.arange(2.0), {name: ones(split[name].dims) for name in names}
    return run_of(Group(setting, time, time, variables))


def claims_for(runs: xr.Dataset, claims: catalogue.Claims | None) -> list[Claim]:
    """Resolve ``claims``, and refuse any that reads what the runs do not have."""
    schema.require_runs(runs)
    if reason := decoding.other_gap(runs):
        raise UnreadableError(reason)
    if missing := decoding.unstated(runs):
        chosen, settings = catalogue.select(claims, None), [None]
        if any(map(catalogue.is_papers, chosen)):
            raise UnreadableError(
                f"these runs do not say their {', '.join(missing)}, which the paper's claims need. "
                "State model, method and distribution when you import them, and select without "
                "drop=True; or check a Claim of your own"
            )
    else:
        model = decoding.model_class(runs)
        chosen = catalogue.select(claims, model)
        settings = list(dict.fromkeys(decoding.settings(runs).values.flat))
        present = runs["neuron"].values.tolist() if "neuron" in runs.dims else [1]
        if present != list(range(1, model.neurons + 1)):
            raise UnreadableError("claims need every neuron, in order; do not select along neuron")
    if "status" not in runs:
        raise UnreadableError("claims need the variable status; pass the runs with all variables")
    dummy = functools.cache(functools.partial(_dummy_run, runs))
    for claim in chosen:
        fitting = (s for s in settings if s is None or not claim.ruled_out(s))
        claim.require_readable(dummy(next(fitting, settings[0])))
    return chosen


def failures(run: Run) -> Any:
    """Return for each run why it cannot pass, such as divergence; empty if it can."""
    status = run["status"][:, 0]
    cases = [status == word for word in _UNFINISHED] + [run.blank[:, 0] | (status != "ok")]
    return np.select(cases, [*_UNFINISHED.values(), _MISSING], "")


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
    failure = failures(run)
    for form, (bound, margin, tolerance) in enumerate(claim.evaluate(run, holds)):
        broken = margin < -tolerance
        violated, judged = broken.any(axis=1), (~np.isnan(margin) & (run.time > 0)).any(axis=1)
        cases = [violated, failure != "", ~judged]
        verdict = np.select(cases, ["violated", "no_data", "no_data"], "holds")
        out["verdict"][applies, form] = verdict[applies]
        out["reason"][applies, form] = np.select(cases, ["", failure, _UNJUDGED], "")[applies]
        out["first_violation"][violated, form] = run.time[broken.argmax(axis=1)][violated]
        if "least_margin" in out:
            later = margin[:, run.time.searchsorted(0, "right") :]
            out["least_margin"][:, form] = np.fmin.reduce(later, axis=1, initial=np.nan)
        else:
            out["bound"][:, form], out["margin"][:, form] = claim.reported(bound), margin
            out["tolerance"][:] = tolerance


def _judge_group(
    claims: Sequence[Claim], restarts: Sequence[int | None], reason: Any, brief: bool, group: Group
) -> list[Any]:
    count = group.variables["log_gap"].shape[-2]
    sizes = {"claim": len(claims), "form": len(FORMS), "time": group.time.size}
    each = (count, len(claims), len(FORMS))
    results = {
        name: np.full([count, *(sizes[dim] for dim in output.dims)], np.nan)
        for name, output in (_BRIEF if brief else _IN_FULL).items()
    }
    results |= {
        "verdict": np.empty(each, text(VERDICTS)),
        "reason": np.zeros(each, reason),
        "first_violation": np.full(each, np.inf),
    }
    runs = {at: run_of(group, at) for at in set(restarts)}
    for index, (claim, restart) in enumerate(zip(claims, restarts, strict=True)):
        _judge(claim, runs[restart], {name: array[:, index] for name, array in results.items()})
    return [*results.values(), failures(run_of(group)) == ""]


def restart_indices(restart: Restart, claims: Sequence[Claim], time: Any) -> list[int | None]:
    """Return the record at which each claim is restarted."""
    labels = [claim.label for claim in claims]
    wishes = dict(restart) if isinstance(restart, Mapping) else dict.fromkeys(labels, restart)
    if unknown := [label for label in wishes if label not in labels]:
        raise rules.unknown("claim in restart", unknown[0], labels)

    def index(value: float | None) -> int | None:
        if value is None:
            return None
        nearest = int(np.abs(time - rules.NON_NEGATIVE("restart", value)).argmin())
        if not math.isclose(time[nearest], value, rel_tol=1e-12):
            wanted = f"a recorded time, such as {time[nearest]}"
            raise BadValueError(rules.complaint("restart", wanted, value))
        return nearest

    return [index(wishes.get(label)) for label in labels]


def verdicts(
    runs: xr.Dataset, claims: Sequence[Claim], restart: Restart = None, *, brief: bool = False
) -> xr.Dataset:
    """Return the part of `check`'s result that the runs' own records decide.

    If ``brief``, ``least_margin`` replaces the variables over time, which outweigh the runs.
    """
    reasons = [*_UNFINISHED.values(), _MISSING, _UNJUDGED]
    reasons += [_needs(words) for claim in claims for words in claim.conditions]
    outputs = {
        **(_BRIEF if brief else _IN_FULL),
        "verdict": Output("verdict on the run", _EACH, text(VERDICTS)),
        "reason": Output("why there is no verdict of holds or violated", _EACH, text(reasons)),
        "first_violation": Output("first recorded time that breaks the bound", _EACH),
        "finished": Output("whether the run is neither diverged, unsolved nor missing", (), bool),
    }
    restarts = restart_indices(restart, claims, runs["time"].values)
    function = functools.partial(_judge_group, claims, restarts, text(reasons), brief)
    sizes = {"claim": len(claims), "form": len(FORMS)}
    runs, names = claim_variables(runs)
    result = map_runs(runs, function, names, outputs, neurons_together=True, sizes=sizes)
    described = {
        name: ("claim", [getattr(claim, name) for claim in claims])
        for name in ("quantity", "side", "statement", "citation")
    }
    result = result.assign_coords(
        {"claim": [c.label for c in claims], "form": list(FORMS), **described}
    )
    return schema.describe(result, _CLAIM_COORDINATES)
