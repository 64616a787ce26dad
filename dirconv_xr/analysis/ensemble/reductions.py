"""Reduce per-run results over seeds, the same way for figures and for tables."""

import statistics
import sys
from typing import Any

import numpy as np
import xarray as xr

from ...dataset import decoding, schema
from ..rates.arrival import is_rough
from ..rates.predictions import late_laws
from .censoring import ENDS_KEY
from .intervals import counted, interval

_FIELDS = {
    "n_fitted": schema.Meaning("number of runs with a fit"),
    "n_settled": schema.Meaning("number of runs whose fit has settled"),
    "n_beyond_search": schema.Meaning("number of runs whose exponent is beyond the search"),
    "n_rough": schema.Meaning("number of runs whose passage lies between records far apart"),
    "typical_law": schema.Meaning("law that suits most runs, whose fits alone are summarised"),
    "typical_reason": schema.Meaning("commonest reason why a fit is not settled"),
    "predicted_exponent": schema.Meaning("predicted late exponent of the flow"),
    "unpredicted_reason": schema.Meaning("why nothing is predicted"),
    "predicted_rate": schema.Meaning("predicted late rate of the flow"),
}
_PARTS = ("estimate", "low", "high", "note")


def _described(variables: dict[str, xr.Variable]) -> dict[str, xr.Variable]:
    found = schema.describe(xr.Dataset(variables), _FIELDS)
    return {name: found[name].variable for name in variables}


def count(data: xr.Dataset, flags: xr.Variable) -> xr.Variable:
    """Count the flagged runs of each cell. Where nothing is random, all seeds are one run."""
    if "seed" not in data.dims:
        return flags.astype(int)
    flags = flags.set_dims({**flags.sizes, "seed": data.sizes["seed"]})
    return (flags & counted(data, "seed")).sum("seed")


def is_exact(data: xr.Dataset, method: str) -> bool:
    """Tell whether all runs were simulated by this noise-free method."""
    return bool(((data["method"] == method) & (data["source"] == "simulated")).all())


def has_status(runs: xr.Dataset, status: str) -> xr.Variable:
    """Mark the runs that ended so, such as ``diverged``."""
    return runs["status"].variable == status if "status" in runs else xr.Variable((), False)


def over_seeds(values: xr.Variable) -> xr.Variable:
    """Return the median over seeds, if the values vary with them."""
    if "seed" not in values.dims:
        return values
    return interval(xr.DataArray(values), quantile=0.5)["estimate"].variable


def estimate(values: xr.DataArray, level: float) -> dict[str, xr.Variable]:
    """Return ``name_estimate``, ``name_low``, ``name_high`` and ``name_note`` for ``name``.

    The estimate is the median, even of values that happen to be zeros and ones.
    """
    found = interval(values, level=level, quantile=0.5)
    return {f"{values.name}_{part}": found[part].variable for part in _PARTS}


def _interned(words: Any) -> Any:
    """Let equal words be one object. As fixed-width text, all seeds' reasons might not fit."""
    return np.frompyfunc(lambda word: sys.intern(str(word or "")), 1, 1)(words)


def _commonest(words: xr.Variable) -> xr.Variable:
    """Return the commonest text over seeds that is not empty, if any is."""

    def mode(row: Any) -> str:
        return str(statistics.mode([word for word in row.tolist() if word] or [""]))

    words = words.set_dims({"seed": 1, **words.sizes})
    shared = xr.apply_ufunc(_interned, words, dask="parallelized", output_dtypes=[object])
    if shared.chunks:  # xarray's own rechunk would compute a block of objects, to look for dates.
        shared.data = shared.data.rechunk({shared.get_axis_num("seed"): -1})
    found: xr.Variable = xr.apply_ufunc(
        np.vectorize(mode, [object], signature="(n)->()"),
        shared,
        input_core_dims=[["seed"]],
        dask="parallelized",
        output_dtypes=[object],
        keep_attrs=False,
    )
    return found.astype(words.dtype)


def of_one_law(fits: xr.Dataset) -> xr.Dataset:
    """Blank the fits whose law is not their cell's: the exponents of two laws do not compare."""
    if "law" not in fits.data_vars:
        return fits
    typical = _commonest(fits["law"].variable)
    same = fits["law"].variable == typical
    numbers = {name: fits[name].variable.where(same) for name in ("exponent", "rate")}
    return fits.assign(numbers | _described({"typical_law": typical}))


def fit_statistics(fits: xr.Dataset, level: float) -> dict[str, xr.Variable]:
    """Summarise fits. An exponent beyond the search counts in the median, as censored."""
    status, fits = fits["fit_status"].variable, of_one_law(fits)
    exponent = fits["exponent"].variable
    found = {
        "n_fitted": count(fits, status != "no_fit"),
        "n_settled": count(fits, status == "settled"),
        "n_beyond_search": count(fits, abs(exponent) == np.inf),
    }
    if "fit_reason" in fits:
        found["typical_reason"] = _commonest(fits["fit_reason"].variable)
    if "typical_law" in fits:
        found["typical_law"] = fits["typical_law"].variable
    exponents = estimate(fits["exponent"], level)
    # Where most exponents are beyond the search, the few rates that there are would mislead.
    rates = fits["rate"].where(abs(exponents["exponent_estimate"]) < np.inf)
    return exponents | estimate(rates, level) | _described(found)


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
    return middle | widened | _described({"n_rough": rough})


def predictions(data: xr.Dataset) -> dict[str, xr.Variable]:
    """Return what `asymptote` predicts for each cell; NaN if the runs' setting is not stated."""
    found = dict.fromkeys(("exponent", "rate"), xr.Variable((), np.nan))
    unknown = "a logged quantity" if schema.gap_name(data) else "runs whose setting is not stated"
    found["reason"] = xr.Variable((), f"nothing is predicted for {unknown}")
    if not decoding.unstated(data):
        found = late_laws(data)
    reason = _commonest(found.pop("reason"))
    numbers = {f"predicted_{name}": over_seeds(values) for name, values in found.items()}
    return _described(numbers | {"unpredicted_reason": reason})
