"""Reduce per-run results over seeds, the same way for figures and for tables."""

import numpy as np
import xarray as xr

from ..rates.arrival import is_rough
from .censoring import ENDS_KEY
from .intervals import distinct_runs, interval

_PARTS = ("estimate", "low", "high", "note")


def count(data: xr.Dataset, flags: xr.Variable) -> xr.Variable:
    """Count the flagged runs of each cell. Where nothing is random, all seeds are one run."""
    if "seed" not in data.dims:
        return flags.astype(int)
    flags = flags.set_dims({**flags.sizes, "seed": data.sizes["seed"]})
    return (flags & distinct_runs(data, "seed")).sum("seed")


def is_exact(data: xr.Dataset, method: str) -> bool:
    """Tell whether all runs were simulated by this noise-free method."""
    return bool(((data["method"] == method) & (data["source"] == "simulated")).all())


def has_status(runs: xr.Dataset, status: str) -> xr.Variable:
    """Mark the runs that ended so, such as ``diverged``."""
    return runs["status"].variable == status if "status" in runs else xr.Variable((), False)


def estimate(values: xr.DataArray, level: float) -> dict[str, xr.Variable]:
    """Return ``name_estimate``, ``name_low``, ``name_high`` and ``name_note`` for ``name``.

    The estimate is the median, even of values that happen to be zeros and ones.
    """
    found = interval(values, level=level, quantile=0.5)
    return {f"{values.name}_{part}": found[part].variable for part in _PARTS}


def with_ends(times: xr.Dataset, values: xr.DataArray) -> xr.DataArray:
    """Return values as a ``passage_time`` that is censored at each run's own end.

    A summary does not store ``watched_until``. A run that never arrives has it in ``passage_low``.
    """
    found = times["passage_time"].copy(data=values.transpose(*times["passage_time"].dims).data)
    found.encoding = {ENDS_KEY: "watched_until"}
    return found.assign_coords(watched_until=times["passage_low"].variable)


def passage_statistics(times: xr.Dataset, level: float) -> dict[str, xr.Variable]:
    """Summarise first passages, with limits that allow for the interpolation between records.

    Its error grows as the square of the bracket's width, up to all of a bracket that begins at 0.
    """
    passage, low, high = (times[f"passage_{part}"] for part in ("time", "low", "high"))
    step = float("steps" in times.coords)  # Between adjacent steps nothing is interpolated.
    width = (high.where(high < np.inf) - low - step).clip(0)
    error = (width**2 / abs(high).where(width > 0)).fillna(0)
    error = xr.ufuncs.ceil(error) if step else error
    earliest, latest = xr.ufuncs.fmax(passage - error, low), xr.ufuncs.fmin(passage + error, high)
    lower, middle, upper = (
        estimate(with_ends(times, edge), level) for edge in (earliest, passage, latest)
    )
    widened = {
        "passage_time_low": lower["passage_time_low"],
        "passage_time_high": upper["passage_time_high"],
    }
    rough = count(times, is_rough(low.variable, high.variable, step))
    return middle | widened | {"n_rough": rough}
