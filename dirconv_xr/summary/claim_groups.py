"""The summary groups ``claims`` and ``violations``, as lazy Datasets."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ..analysis.claims.check import Restart, check, verdicts
from ..analysis.claims.violations import violations
from ..analysis.ensemble import reductions
from ..core.errors import InputError
from ..dataset import decoding, schema
from ..engines.dispatch import obstacle
from ..plot.curves import without_repeats
from ..problem.methods import GD, Flow, Method
from ..problem.setting import Setting
from ..sweep.local import computed
from ..sweep.simulate import population_where_known
from ..theory import catalogue
from ..theory.claim import FORMS, Claim

# From the least to the most telling. An ensemble takes the last that any of its runs has.
_REFERENCE_VERDICTS = np.array(["", "not_applicable", "no_data", "holds", "violated"])
_LARGEST_SHARED_BYTES = 2**27
_CLAIM_FIELDS = {
    "least_margin": schema.Meaning("smallest margin after the start"),
    "reference": schema.Meaning("noise-free method that the claim is about"),
    "reference_verdict": schema.Meaning("verdict on that method's runs; empty where not covered"),
    "reference_first_violation": schema.Meaning("first time at which those break the bound"),
}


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


def _references(
    runs: xr.Dataset, checks: xr.Dataset, chosen: catalogue.Claims | None, restart: Restart
) -> dict[str, xr.Variable]:
    claims = catalogue.select(chosen, decoding.model_class(runs))
    methods = [_reference_method(claim, runs) for claim in claims]
    parts = [
        _on_reference(
            runs,
            checks,
            [claim for claim, its in zip(claims, methods, strict=True) if its == method],
            method,
            restart,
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


def _checks(
    runs: xr.Dataset, chosen: catalogue.Claims | None, restart: Restart
) -> xr.Dataset | None:
    try:
        return check(runs, chosen, restart)
    except InputError:
        # With default options only the runs can be at fault: they do not say enough for claims.
        if chosen is None and restart is None:
            return None
        raise


def claim_groups(
    runs: xr.Dataset, chosen: catalogue.Claims | None, restart: Restart, level: float
) -> dict[str, xr.Dataset]:
    """Build the groups of lazy runs; none if the runs do not say enough for claims."""
    groups: dict[str, Any] = {}
    if (checks := _checks(runs, chosen, restart)) is not None:
        per_run = checks[["verdict", "reason", "first_violation", "covered"]]
        groups["claims"] = per_run.assign(least_margin=_least_margin(checks))
        ensemble = violations(_with_shared_allowance(checks), level)
        sizes = ensemble["probability"].sizes
        extra = _references(runs, checks, chosen, restart)
        groups["violations"] = ensemble.assign(
            {name: v if name == "reference" else v.set_dims(sizes) for name, v in extra.items()}
        )
    return {name: schema.describe(group, _CLAIM_FIELDS) for name, group in groups.items()}
