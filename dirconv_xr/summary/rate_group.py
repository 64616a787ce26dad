"""The summary group ``rates``: fits and arrivals, of each run and over seeds."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from ..analysis.ensemble import reductions
from ..analysis.rates import arrival, noise_free
from ..analysis.rates.fits import fit_rate
from ..analysis.sparse import final_log_gap
from ..dataset import schema
from .references import first_seeds
from .stored import Keep, kept

# Each of these first seeds has its flow followed until it settles.
SEEDS_TIMED = 5

_FIELDS = {
    "final_log_gap": schema.Meaning("log_gap at the last record"),
    "final_flow_time": schema.Meaning("flow time of the last record"),
    "noise_free_exponent": schema.Meaning("median exponent of the same fits to noise-free runs"),
    "noise_free_rate": schema.Meaning("median rate of the same fits to noise-free runs"),
    "noise_free_method": schema.Meaning("method of those runs"),
    "settling_time": schema.Meaning("flow time by which the flow's exponent settles"),
    "n_runs": schema.Meaning("number of distinct runs"),
    "n_diverged": schema.Meaning("number of runs that diverged"),
    "n_unsolved": schema.Meaning("number of runs on which the solver gave up"),
    "n_arrived": schema.Meaning("number of runs that reached the gap"),
    "n_censored": schema.Meaning("number of runs that never reached the gap"),
    "n_on_records": schema.Meaning("number of runs whose passage is judged on their records alone"),
    "n_crossed": schema.Meaning("number of runs in which a neuron crossed the line of the target"),
}


class Rates(NamedTuple):
    """What each run gives to the group."""

    per_run: xr.Dataset
    endings: dict[str, xr.Variable]
    settling_time: xr.Variable


def rate_runs(
    runs: xr.Dataset,
    law: str,
    exponent: float | None,
    window: tuple[float, float] | None,
    gap: float,
    keep: Keep,
) -> Rates:
    """Fit and time each run on its own."""
    times = arrival.hitting_time(runs, arrival.gap_rule(runs)("gap", gap))
    found = fit_rate(runs, law, exponent, window).assign(times.data_vars.variables)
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
        keep("settling_time", noise_free.settling_time(first_seeds(runs, SEEDS_TIMED))),
    )


def _beside_noise_free(
    runs: xr.Dataset,
    log_gap: xr.Variable,
    fits: xr.Dataset,
    law: str,
    exponent: float | None,
    level: float,
) -> dict[str, xr.Variable]:
    """Fit the noise-free runs alike. ``excess`` is SGD's fitted value less theirs, seed by seed."""
    fits = first_seeds(reductions.of_one_law(fits))
    exact = noise_free.noise_free_fits(first_seeds(runs), log_gap, fits, law, exponent)
    exact = {
        name: values.where(fits["exponent"].variable.notnull()) for name, values in exact.items()
    }
    name = "exponent" if exponent is None else "rate"
    excess = fits[name] - exact[name].where(abs(exact[name]) < np.inf)
    excess.attrs = {"long_name": f"the {name} less that of the noise-free run"}
    return {
        **{f"noise_free_{name}": reductions.over_seeds(values) for name, values in exact.items()},
        "noise_free_method": noise_free.method_words(runs),
        **reductions.estimate(excess.rename("excess"), level),
    }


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
    level: float,
) -> xr.Dataset:
    """Add what holds over the seeds. Of the runs, only the coordinates are read."""
    per_run = rates.per_run
    per_seed = {
        "settling_time": rates.settling_time,
        "final_flow_time": runs.variables["flow_time"].to_base_variable().isel(time=-1),
    }
    result = per_run.assign(
        _counts(runs, rates)
        | reductions.fit_statistics(per_run, level)
        | _beside_noise_free(runs, noise_free_gap, per_run, law, exponent, level)
        | {name: reductions.over_seeds(values) for name, values in per_seed.items()}
        | reductions.predictions(runs)
        | reductions.passage_statistics(per_run, level)
        | reductions.estimate(per_run["hit_time"], level)
        | reductions.estimate(per_run["final_log_gap"], level)
    )
    return schema.describe(result, _FIELDS)
