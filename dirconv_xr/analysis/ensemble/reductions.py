"""Reduce per-run results over seeds, the same way for figures and for tables."""

import numpy as np
import xarray as xr

from ...dataset import decoding, schema
from ...theory.asymptotics import late_law
from .intervals import counted, interval

_COUNTS = {
    "n_fitted": schema.Meaning("number of runs with a fit"),
    "n_settled": schema.Meaning("number of runs whose fit has settled"),
}
_PREDICTIONS = {
    "predicted_exponent": schema.Meaning("predicted late exponent of the flow"),
    "predicted_rate": schema.Meaning("predicted late rate of the flow"),
}


def count(data: xr.Dataset, flags: xr.Variable) -> xr.Variable:
    """Count the flagged runs of each cell. Where nothing is random, all seeds are one run."""
    if "seed" not in data.dims:
        return flags.astype(int)
    flags = flags.set_dims({**flags.sizes, "seed": data.sizes["seed"]})
    return (flags & counted(data, "seed")).sum("seed")


def is_exact(data: xr.Dataset, method: str) -> bool:
    """Tell whether all runs were simulated by this noise-free method."""
    return bool(((data["method"] == method) & (data["source"] == "simulated")).all())


def diverged(runs: xr.Dataset) -> xr.Variable:
    """Mark the runs that diverged."""
    return runs["status"].variable == "diverged" if "status" in runs else xr.Variable((), False)


def estimate(values: xr.DataArray, level: float, median: bool) -> dict[str, xr.Variable]:
    """Return ``name_estimate``, ``name_low`` and ``name_high`` for the values called ``name``."""
    found = interval(values, level=level, quantile=0.5 if median else None)
    return {f"{values.name}_{part}": found[part].variable for part in ("estimate", "low", "high")}


def fit_statistics(fits: xr.Dataset, level: float, held: bool) -> dict[str, xr.Variable]:
    """Summarise fits. With a fitted exponent the rate is skewed, and only its median is sound."""
    status = fits["fit_status"].variable
    counts = (count(fits, status != "no_fit"), count(fits, status == "settled"))
    described = schema.describe(xr.Dataset(dict(zip(_COUNTS, counts, strict=True))), _COUNTS)
    return {
        **estimate(fits["exponent"], level, median=False),
        **estimate(fits["rate"], level, median=not held),
        **{name: described[name].variable for name in _COUNTS},
    }


def predictions(data: xr.Dataset) -> dict[str, xr.Variable]:
    """Return what `asymptote` predicts for each cell; NaN if the runs' setting is not stated."""
    values = [xr.Variable((), np.nan)] * 2
    if not decoding.unstated(data):
        predict = np.vectorize(late_law, otypes=[float, float])
        values = xr.apply_ufunc(predict, decoding.settings(data), output_core_dims=[[], []])
    found = schema.describe(xr.Dataset(dict(zip(_PREDICTIONS, values, strict=True))), _PREDICTIONS)
    return {name: found[name].variable for name in _PREDICTIONS}
