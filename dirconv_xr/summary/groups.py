"""The summary groups ``rates``, ``claims`` and ``violations``, as lazy Datasets."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr

from ..analysis.claims.verdicts import Restart
from ..analysis.ensemble import reductions
from ..analysis.rates.fits import fit_rate
from ..analysis.rates.slopes import hitting_time
from ..analysis.sparse import final_log_gap
from ..dataset import schema
from ..io.studies import OPTIONS_ATTRIBUTE
from ..plot.estimates import DEFAULT_GAP
from ..theory import catalogue
from .claim_groups import claim_groups

_FIELDS = {
    "final_log_gap": schema.Meaning("log_gap at the last record"),
    "n_runs": schema.Meaning("number of distinct runs"),
    "n_diverged": schema.Meaning("number of runs that diverged"),
    "n_arrived": schema.Meaning("number of runs that reached the gap"),
    "n_censored": schema.Meaning("number of runs that never reached the gap"),
    "n_crossed": schema.Meaning("number of runs in which a neuron crossed the line of the target"),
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
            known = [c.label for c in chosen if catalogue.is_papers(c)]
            options["claims"] = known or None
            if isinstance(self.restart, Mapping):
                options["restart"] = {k: v for k, v in self.restart.items() if k in known} or None
        given = {name: value for name, value in options.items() if value is not None}
        return json.dumps(given, default=lambda value: np.asarray(value).tolist())


def _rates(runs: xr.Dataset, options: Options) -> xr.Dataset:
    fits = fit_rate(runs, options.law, options.exponent, options.window)
    result = fits.assign(hitting_time(runs, options.gap).data_vars.variables)
    result["final_log_gap"] = final_log_gap(runs)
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


def summary_groups(runs: xr.Dataset, options: Options) -> dict[str, xr.Dataset]:
    """Build the groups of lazy runs, without computing the runs."""
    on_claims = claim_groups(runs, options.claims, options.restart, options.level)
    return {"rates": _rates(runs, options)} | on_claims
