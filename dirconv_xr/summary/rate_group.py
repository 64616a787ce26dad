"""The summary group ``rates``: fits and arrivals, of each run and over seeds."""

import numpy as np
import xarray as xr

from ..analysis.ensemble import reductions
from ..analysis.rates import arrival, noise_free
from ..analysis.rates.fits import fit_rate
from ..analysis.sparse import final_log_gap
from ..dataset import schema

# The noise-free runs are simulated for the summary, so only these first seeds get theirs.
_SEEDS_COMPARED, _SEEDS_TIMED = 200, 5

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


def _first_seeds(data: xr.Dataset, count: int) -> xr.Dataset:
    return data.isel(seed=slice(count), missing_dims="ignore")


def _beside_noise_free(
    runs: xr.Dataset, fits: xr.Dataset, law: str, exponent: float | None, level: float
) -> dict[str, xr.Variable]:
    """Fit the noise-free runs alike. ``excess`` is SGD's fitted value less theirs, seed by seed."""
    fits = _first_seeds(reductions.of_one_law(fits), _SEEDS_COMPARED)
    exact = noise_free.noise_free_fits(_first_seeds(runs, _SEEDS_COMPARED), fits, law, exponent)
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


def _counts(runs: xr.Dataset, times: xr.Dataset) -> dict[str, xr.Variable]:
    passage = times["passage_time"].variable
    diverged, unsolved = (reductions.has_status(runs, word) for word in ("diverged", "unsolved"))
    flags = {
        "n_runs": runs["log_gap"].variable.notnull().any("time") | diverged | unsolved,
        "n_diverged": diverged,
        "n_unsolved": unsolved,
        "n_arrived": passage < np.inf,
        "n_censored": passage == np.inf,
        "n_on_records": times["passage_note"].variable == arrival.ON_RECORDS,
    }
    if "crossing_time" in runs:
        flags["n_crossed"] = runs["crossing_time"].variable < np.inf
    return {name: reductions.count(runs, flag) for name, flag in flags.items()}


def rate_group(
    runs: xr.Dataset,
    law: str,
    exponent: float | None,
    window: tuple[float, float] | None,
    gap: float,
    level: float,
) -> xr.Dataset:
    """Build the group of lazy runs, without computing them."""
    fits = fit_rate(runs, law, exponent, window)
    times = arrival.hitting_time(runs, arrival.gap_rule(runs)("gap", gap))
    result = fits.assign(times.data_vars.variables)
    result["final_log_gap"] = final_log_gap(runs)
    if "crossing_time" in runs:
        result["crossing_time"] = runs["crossing_time"].variable
    schema.describe(result, _FIELDS)
    per_seed = {
        "settling_time": noise_free.settling_time(_first_seeds(runs, _SEEDS_TIMED)),
        "final_flow_time": runs.variables["flow_time"].to_base_variable().isel(time=-1),
    }
    result = result.assign(
        _counts(runs, times)
        | reductions.fit_statistics(fits, level)
        | _beside_noise_free(runs, fits, law, exponent, level)
        | {name: reductions.over_seeds(values) for name, values in per_seed.items()}
        | reductions.predictions(runs)
        | reductions.passage_statistics(times, level)
        | reductions.estimate(result["hit_time"], level)
        | reductions.estimate(result["final_log_gap"], level)
    )
    return schema.describe(result, _FIELDS)
