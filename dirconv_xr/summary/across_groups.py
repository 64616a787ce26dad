"""The summary groups within ``rates`` that say what matters across a sweep."""

import contextlib
import functools
import math
from typing import NamedTuple

import numpy as np
import xarray as xr

from ..analysis.ensemble import power_laws, reductions, replicates, sensitivity
from ..analysis.ensemble.intervals import distinct_runs
from ..dataset import schema
from ..plot import labels
from ..problem.setting import PARAMETERS
from ..sweep.local import computed
from ..values.errors import BadValueError

SHARES, SCALING = "rates/variance_shares", "rates/scaling"
ARRIVAL, FINAL_GAP = "arrival time", "final gap"
_OUTCOME = {"outcome": schema.Meaning("what is explained")}

# These analyses hold all their runs in memory, and fit each cell that they keep on its own.
_MOST_RUNS, _FEWEST_SEEDS, _MOST_FITS = 100_000, 8, 500
# Depths converge by different laws, and an angle has no scale.
_NO_POWER = ("depth", "neuron", "seed", "start_seed", "polar_angle", "first_angle", "second_angle")
_KNOWN = (*PARAMETERS, "initialization")
_MOSTLY_CAPPED = "most runs never arrive"


class Outcomes(NamedTuple):
    """What is explained, for each run; and the time of the last record."""

    arrival: xr.DataArray
    log_gap: xr.DataArray
    end: float

    @classmethod
    def of(cls, runs: xr.Dataset, rates: xr.Dataset) -> "Outcomes | None":
        """Read them from the group ``rates``, for as many seeds as fit; None if too few do."""
        data = rates[["passage_time", "passage_low", "final_log_gap"]]
        end = float(runs["time"].values[-1])
        seeds = data.sizes.get("seed", 1)
        room = _MOST_RUNS * seeds // data["passage_time"].size
        if room < min(seeds, _FEWEST_SEEDS) or end <= 0:
            return None
        data = computed(data.isel(seed=slice(room), missing_dims="ignore"))
        return cls(reductions.with_ends(data, data["passage_time"]), data["final_log_gap"], end)


def _side_by_side(results: dict[str, xr.Dataset]) -> xr.Dataset:
    joined = xr.concat(list(results.values()), "outcome", "all", "minimal", "override")
    return schema.describe(joined.assign_coords(outcome=list(results)), _OUTCOME)


def _arrival_shares(outcomes: Outcomes, factors: list[str]) -> xr.Dataset:
    """Split the variance of the logarithm, once censored times are capped and zeros raised."""
    times = outcomes.arrival.drop_vars("watched_until")
    earliest = times.where(times > 0).min().fillna(outcomes.end).clip(max=outcomes.end).item()
    capped = times.copy(data=np.log(times.values.clip(earliest, outcomes.end)))
    found = sensitivity.variance_shares(capped.assign_attrs(long_name="the outcome"), factors)
    late = replicates.per_run_values("times", times == np.inf)
    late &= distinct_runs(late, "seed")
    found["n_censored"].values = late.sum({*factors, "seed"}).values
    mostly = found["n_censored"] > (found["n_runs"] + found["n_missing"]) / 2
    for name in ("share", "total_share"):
        found[name] = found[name].where(~mostly)
    return found.assign(note=found["note"].where(~mostly, _MOSTLY_CAPPED))


def _shares(outcomes: Outcomes) -> xr.Dataset | None:
    log_gap = outcomes.log_gap.assign_attrs(long_name="the outcome")
    factors = [dim for dim in schema.sweep_dims(log_gap) if log_gap.sizes[dim] > 1]
    if len(factors) < 2:
        return None
    found = {
        ARRIVAL: _arrival_shares(outcomes, factors),
        FINAL_GAP: sensitivity.variance_shares(log_gap, factors),
    }
    return _side_by_side(found).sel(factor=factors)


def _parameters(values: xr.DataArray) -> list[str]:
    """Name the coordinates that a power law can be fitted in: swept numbers, and priors' draws."""

    def usable(name: str) -> bool:
        numbers = values[name].values
        if name in _NO_POWER or numbers.dtype.kind not in "iuf":
            return False
        return bool(((numbers > 0) & (numbers < np.inf)).all() and np.ptp(numbers) > 0)

    # Without seeds, a numbered dimension of the user's own may just count their runs.
    dims = [d for d in schema.sweep_dims(values) if d in _KNOWN or "seed" in values.dims]
    data = values.coords.to_dataset()
    groups = [labels.grid(data, dim) or [dim] for dim in dims]
    for name in schema.with_priors(values):
        drawn = [name, *schema.field_coordinates(values, name)]
        groups += [[field] for field in drawn if values[field].dims == ("seed",)]
    return list(dict.fromkeys(n for group in groups if all(map(usable, group)) for n in group))


def _scaling(outcomes: Outcomes, level: float) -> xr.Dataset | None:
    times = outcomes.arrival.assign_attrs(long_name="the outcome")
    against = _parameters(times)
    used = {"seed", *(dim for name in against for dim in times[name].dims)}
    fits = math.prod(size for dim, size in times.sizes.items() if dim not in used)
    if not against or fits > _MOST_FITS:
        return None
    gaps = outcomes.log_gap.copy(data=np.exp(outcomes.log_gap.values)).assign_attrs(times.attrs)
    found = {
        ARRIVAL: power_laws.scaling(times, against, level=level),
        FINAL_GAP: power_laws.scaling(gaps, against, level=level),
    }
    return _side_by_side(found)


def across_groups(runs: xr.Dataset, rates: xr.Dataset, level: float) -> dict[str, xr.Dataset]:
    """Compute those of the two groups that the sweep allows."""
    outcomes = Outcomes.of(runs, rates)
    if outcomes is None:
        return {}
    groups = {}
    for name, analyse in ((SHARES, _shares), (SCALING, functools.partial(_scaling, level=level))):
        # Draws may be too few to tell parameters apart.
        with contextlib.suppress(BadValueError):
            if (found := analyse(outcomes)) is not None:
                groups[name] = found.assign_attrs(rates.attrs)
    return groups
