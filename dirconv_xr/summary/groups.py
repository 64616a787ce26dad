"""The summary groups ``rates``, ``claims`` and ``violations``, as lazy Datasets."""

import dataclasses
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from ..analysis.claims.check import Restart, check, verdicts
from ..analysis.claims.violations import violations
from ..analysis.ensemble import reductions
from ..analysis.rates.fits import fit_rate
from ..analysis.rates.slopes import hitting_time
from ..dataset import decoding, schema
from ..engines.dispatch import obstacle
from ..io.studies import OPTIONS_ATTRIBUTE
from ..plot.curves import without_repeats
from ..plot.estimates import DEFAULT_GAP
from ..problem.methods import GD, Flow, Method
from ..problem.setting import Setting
from ..sweep.local import computed
from ..sweep.simulate import population_where_known
from ..theory import catalogue
from ..theory.claim import FORMS, Claim

# From the least to the most telling. An ensemble takes the last that any of its runs has.
_REFERENCE_VERDICTS = np.array(["", "not_applicable", "no_data", "holds", "violated"])
_LARGEST_SHARED_BYTES = 2**27
_FIELDS = {
    "final_log_gap": schema.Meaning("log_gap at the last record"),
    "n_runs": schema.Meaning("number of distinct runs"),
    "n_diverged": schema.Meaning("number of runs that diverged"),
    "n_arrived": schema.Meaning("number of runs that reached the gap"),
    "n_censored": schema.Meaning("number of runs that never reached the gap"),
    "n_crossed": schema.Meaning("number of runs in which a neuron crossed the line of the target"),
}
_CLAIM_FIELDS = {
    "least_margin": schema.Meaning("smallest margin after the start"),
    "reference": schema.Meaning("noise-free method that the claim is about"),
    "reference_verdict": schema.Meaning("verdict on that method's runs; empty where not covered"),
    "reference_first_violation": schema.Meaning("first time at which those break the bound"),
}


@dataclass(frozen=True)
class Options:
    """The keywords of `summarize` that shape its result."""

    claims: catalogue.Claims | None = None
    restart: Restart = None
    law: str = "stretched"
    exponent: float | None = None
    window: tuple[float, float] | None = None
    gap: float = DEFAULT_GAP
    level: float = 0.95

    def require_suited(self, runs: xr.Dataset) -> None:
        """Check every option, by building the groups on one lazy run. Nothing is computed."""
        one = runs.isel({dim: slice(1) for dim in schema.sweep_dims(runs)})
        summary_groups(one.assign({name: one[name].variable.chunk() for name in one}), self)

    def to_json(self) -> str:
        """Write what a file can hold, which is all but the user's own Claims."""
        options = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        if self.claims is not None:
            chosen = catalogue.select(self.claims, None)
            known = [c.label for c in chosen if catalogue.CLAIMS.get(c.label) is c]
            options["claims"] = known or None
            if isinstance(self.restart, Mapping):
                options["restart"] = {k: v for k, v in self.restart.items() if k in known} or None
        given = {name: value for name, value in options.items() if value is not None}
        return json.dumps(given, default=lambda value: np.asarray(value).tolist())


def _rates(runs: xr.Dataset, options: Options) -> xr.Dataset:
    fits = fit_rate(runs, options.law, options.exponent, options.window)
    result = fits.assign(hitting_time(runs, options.gap).data_vars.variables)
    result["final_log_gap"] = runs["log_gap"].variable.isel(time=-1)
    schema.describe(result, _FIELDS)
    hit = result["hit_time"].variable
    flags = {
        "n_runs": runs["log_gap"].variable.notnull().any("time") | reductions.diverged(runs),
        "n_diverged": reductions.diverged(runs),
        "n_arrived": hit < np.inf,
        "n_censored": hit == np.inf,
    }
    if "crossing_time" in runs:
        result["crossing_time"] = runs["crossing_time"].variable
        flags["n_crossed"] = runs["crossing_time"].variable < np.inf
    result = result.assign(
        {name: reductions.count(runs, flag) for name, flag in flags.items()}
        | reductions.fit_statistics(fits, options.level, options.exponent is not None)
        | reductions.predictions(runs)
        | reductions.estimate(result["hit_time"], options.level, median=True)
        | reductions.estimate(result["final_log_gap"], options.level, median=True)
    )
    return schema.describe(result, _FIELDS).assign_attrs({OPTIONS_ATTRIBUTE: options.to_json()})


def _reference_method(claim: Claim, runs: xr.Dataset) -> str:
    if Flow in claim.methods:
        return Flow.kind
    return GD.kind if GD in claim.methods and "steps" in runs.coords else ""


def _on_reference(
    runs: xr.Dataset, checks: xr.Dataset, claims: Sequence[Claim], method: str, restart: Restart
) -> xr.Dataset:
    """Judge claims on one noise-free method. ``rank`` indexes the reference verdicts."""
    labels = [claim.label for claim in claims]

    def promised(claim: Claim, setting: Setting) -> bool:
        exact = setting.following(Method.class_of(method))
        return claim.covers(exact) and not obstacle(exact)

    if reductions.is_exact(runs, method):
        judged = checks.sel(claim=labels)
    elif method and "initialization_spec" in runs.coords:
        if isinstance(restart, Mapping):
            restart = {label: time for label, time in restart.items() if label in labels}
        exact = population_where_known(
            runs, Method.class_of(method), lambda s: any(promised(c, s) for c in claims)
        )
        judged = verdicts(without_repeats(exact), claims, restart)
    else:
        nothing = np.zeros((len(claims), len(FORMS)), int)
        found = {"rank": nothing, "first": nothing + np.inf}
        return xr.Dataset({n: (("claim", "form"), v) for n, v in found.items()}, {"claim": labels})
    covered = xr.apply_ufunc(
        np.vectorize(promised, otypes=[bool]),
        xr.Variable("claim", np.array(claims, object)),
        decoding.settings(runs),
    )
    verdict = judged["verdict"].variable
    rank = sum((verdict == word) * number for number, word in enumerate(_REFERENCE_VERDICTS))
    first = judged["first_violation"].variable.where(covered, np.inf)
    seeds = [dim for dim in verdict.dims if dim == "seed"]
    found = {"rank": (rank * covered).max(seeds), "first": first.min(seeds, skipna=False)}
    return xr.Dataset(found, {"claim": labels})


def _references(runs: xr.Dataset, checks: xr.Dataset, options: Options) -> dict[str, xr.Variable]:
    claims = catalogue.select(options.claims, decoding.model_class(runs))
    methods = [_reference_method(claim, runs) for claim in claims]
    parts = [
        _on_reference(
            runs,
            checks,
            [claim for claim, its in zip(claims, methods, strict=True) if its == method],
            method,
            options.restart,
        )
        for method in dict.fromkeys(methods)
    ]
    found = xr.concat(parts, "claim").sel(claim=[claim.label for claim in claims])
    rank = found["rank"].variable
    verdict = xr.apply_ufunc(
        _REFERENCE_VERDICTS.take,
        rank.chunk({"claim": -1}),
        dask="parallelized",
        output_dtypes=[_REFERENCE_VERDICTS.dtype],
    )
    return {
        "reference": xr.Variable("claim", methods),
        "reference_verdict": verdict,
        "reference_first_violation": found["first"].variable.chunk({"claim": -1}),
    }


def _least_margin(checks: xr.Dataset) -> xr.Variable:
    later = checks["time"].values > 0
    return xr.apply_ufunc(
        lambda margin: np.fmin.reduce(margin, axis=-1, where=later, initial=np.nan),
        checks["margin"].variable,
        input_core_dims=[["time"]],
        dask="parallelized",
        output_dtypes=[float],
        keep_attrs=False,
    )


def _with_shared_allowance(checks: xr.Dataset) -> xr.Dataset:
    """Compute first what many blocks share, or their margins pile up while they wait for it."""
    allowance, margin = checks["allowance"].variable, checks["margin"].variable
    shared = allowance.size < margin.size and allowance.nbytes < _LARGEST_SHARED_BYTES
    if shared and margin.data.npartitions > 1:
        return checks.assign(allowance=computed(allowance))
    return checks


def _checks(runs: xr.Dataset, options: Options) -> xr.Dataset | None:
    try:
        return check(runs, options.claims, options.restart)
    except ValueError:
        # With default options only the runs can be at fault: they do not say enough for claims.
        if options.claims is None and options.restart is None:
            return None
        raise


def summary_groups(runs: xr.Dataset, options: Options) -> dict[str, xr.Dataset]:
    """Build the groups of lazy runs, without computing the runs."""
    groups: dict[str, Any] = {"rates": _rates(runs, options)}
    if (checks := _checks(runs, options)) is not None:
        per_run = checks[["verdict", "reason", "first_violation", "covered"]]
        groups["claims"] = per_run.assign(least_margin=_least_margin(checks))
        ensemble = violations(_with_shared_allowance(checks), options.level)
        sizes = ensemble["probability"].sizes
        extra = _references(runs, checks, options)
        groups["violations"] = ensemble.assign(
            {name: v if name == "reference" else v.set_dims(sizes) for name, v in extra.items()}
        )
    return {name: schema.describe(group, _CLAIM_FIELDS) for name, group in groups.items()}
