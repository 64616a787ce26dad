"""The summary group ``rates``: arrivals of each run and over seeds, and fits over seeds."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from ..analysis.ensemble import reductions
from ..analysis.rates import arrival, fits, noise_free
from ..analysis.rates.predictions import predictions
from ..analysis.sparse import final_log_gap
from ..dataset import schema
from .references import first_seeds
from .stored import Keep, kept

_FIELDS = {
    "final_log_gap": schema.Meaning("log_gap at the last record"),
    "noise_free_method": schema.Meaning("method of the noise-free runs"),
    "predicted_law": schema.Meaning("predicted late law of the flow"),
    "predicted_exponent": schema.Meaning("predicted late exponent of the flow"),
    "predicted_rate": schema.Meaning("predicted late rate of the flow"),
    "unpredicted_reason": schema.Meaning("why nothing is predicted"),
    "n_runs": schema.Meaning("number of distinct runs"),
    "n_diverged": schema.Meaning("number of runs that diverged"),
    "n_unsolved": schema.Meaning("number of runs on which the solver gave up"),
    "n_arrived": schema.Meaning("number of runs that reached the gap"),
    "n_censored": schema.Meaning("number of runs that never reached the gap"),
    "n_on_records": schema.Meaning("number of runs whose passage is judged on their records alone"),
    "n_rough": schema.Meaning("number of runs whose passage lies between records far apart"),
    "n_crossed": schema.Meaning("number of runs in which a neuron crossed the line of the target"),
}


class Rates(NamedTuple):
    """What each run gives to the group."""

    per_run: xr.Dataset
    endings: dict[str, xr.Variable]
    far_flow: dict[str, xr.Variable]


def rate_runs(runs: xr.Dataset, gap: float, level: float, keep: Keep) -> Rates:
    """Find each run's hitting times and status, and the late law of each cell's first flow."""
    found = arrival.hitting_time(runs, arrival.gap_rule(runs)("gap", gap))
    found["final_log_gap"] = final_log_gap(runs)
    if "crossing_time" in runs:
        found["crossing_time"] = runs["crossing_time"].variable
    schema.describe(found, _FIELDS)
    diverged, unsolved = (reductions.has_status(runs, word) for word in ("diverged", "unsolved"))
    endings = {
        "n_runs": runs["log_gap"].variable.notnull().any("time") | diverged | unsolved,
        "n_diverged": diverged,
        "n_unsolved": unsolved,
    }
    return Rates(
        found.assign(kept(keep, "rates", found.data_vars.variables)),
        kept(keep, "endings", endings),
        kept(keep, "far_flow", noise_free.far_flow(first_seeds(runs, 1), level)),
    )


def _counts(runs: xr.Dataset, rates: Rates) -> dict[str, xr.Variable]:
    per_run = rates.per_run.variables
    flags = rates.endings | {
        "n_arrived": per_run["passage_time"] < np.inf,
        "n_censored": per_run["passage_time"] == np.inf,
        "n_on_records": per_run["passage_note"] == arrival.ON_RECORDS,
    }
    if "crossing_time" in runs:
        flags["n_crossed"] = per_run["crossing_time"] < np.inf
    return {name: reductions.count(runs, flag) for name, flag in flags.items()}


def rate_group(
    runs: xr.Dataset,
    rates: Rates,
    noise_free_gap: xr.Variable,
    law: str,
    exponent: float | None,
    window: tuple[float, float] | None,
    level: float,
) -> xr.Dataset:
    """Add what holds over the seeds. Of the runs, only the first seeds' gaps are read."""
    pooled = first_seeds(runs).assign({noise_free.NOISE_FREE_GAP: noise_free_gap})
    per_run = rates.per_run
    fitted = fits.fit_rate(pooled, law, exponent, window, "seed", level)
    result = per_run.assign(
        _counts(runs, rates)
        | dict(fitted.data_vars.variables)
        | noise_free.beside_noise_free(pooled, fits.Request.of(runs, law, exponent, window, level))
        | {"noise_free_method": noise_free.method_words(runs)}
        | {name: v.isel(seed=0, missing_dims="ignore") for name, v in rates.far_flow.items()}
        | predictions(runs)
        | reductions.passage_statistics(per_run, level)
        | reductions.estimate(per_run["hit_time"], level)
        | reductions.estimate(per_run["final_log_gap"], level)
    )
    return schema.describe(result, _FIELDS)
