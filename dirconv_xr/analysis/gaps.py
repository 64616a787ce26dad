"""Follow a loss, an error or any other quantity in place of the direction."""

import functools
import math
from typing import Any

import numpy as np
import xarray as xr

from ..dataset import schema, training_sets
from ..dataset.measurements import MEASUREMENTS
from ..dataset.precision import Rounding
from ..values import rules
from ..values.errors import BadValueError
from ..values.rules import Array
from ..values.value import to_label
from .per_run import with_coordinates

# The other measurements are about the weight vectors, and would pass for the new gap's.
_KEPT = ("loss", "error", "imbalance", "status")
_LOG_LOSS = "log_train_loss"


def _log_gap(values: Array, limit: float) -> Array:
    """Measure runs, along the last axis, from the side of the limit on which each begins."""
    if math.isinf(limit):
        size = np.sign(limit) * values
        return -np.log(np.where((size > 0) & (size < np.inf), size, np.nan))
    gap = np.where(np.isfinite(values), values - limit, np.nan)
    first = np.take_along_axis(gap, (np.abs(gap) > 0).argmax(axis=-1)[..., None], axis=-1)
    with np.errstate(divide="ignore"):
        return np.log(np.maximum(np.where(first < 0, -gap, gap), 0))


def _resolution(values: Array, limit: float) -> float:
    return 0.0 if math.isinf(limit) else float(Rounding.of(values).error(limit))


def _words(name: str, limit: float) -> str:
    if math.isinf(limit):
        return f"1/{name}" if limit > 0 else f"−1/{name}"
    return f"|{name} {'−' if limit > 0 else '+'} {to_label(abs(limit))}|" if limit else name


def _series(runs: xr.Dataset, variable: Any) -> str:
    """Check the argument ``variable``."""
    series = [
        str(name)
        for name, array in runs.items()
        if "time" in array.dims and "coordinate" not in array.dims and array.dtype.kind in "iuf"
    ]
    # Imports write a header's slash as _.
    name = rules.text("variable", variable).replace("/", "_")
    if name not in series:
        raise rules.unknown("variable over time", variable, series)
    if name in ("log_gap", "best_log_gap"):
        raise BadValueError(f"{name} is a logarithm already; name a quantity such as loss")
    return name


def gap_of(runs: xr.Dataset, variable: str, limit: float = 0) -> xr.Dataset:
    """Make a quantity's distance from its limit the gap, in place of 1 - cos θ.

    Fits, hitting times, plots and summaries are then about that quantity, and name it. What is
    about the direction is refused: `check`, `population` and a plot's ``flow``. `noise_floor` gives
    NaN, and so does `asymptote`, but on a training set.

    Parameters
    ----------
    runs : xarray.Dataset
        Simulated, loaded or imported runs.
    variable : str
        A variable over time, such as ``loss``, ``error``, or one of a table's ``metrics``.
        ``log_train_loss`` stands for the training loss.
    limit : float, default 0
        The value that it tends to. A run that begins beneath it, as an accuracy does beneath 1,
        has the gap limit - variable. With inf the gap is 1/variable, so that a quantity which grows
        as t^p has the power law with the exponent p.

    Returns
    -------
    xarray.Dataset
        As lazy as ``runs``. ``log_gap`` is ln(variable - limit), and -inf at or beyond the limit.
        ``resolution`` is the smallest gap that the variable's digits can tell from 0. The
        coordinate ``gap_of`` says what the gap is, and what describes the weights is left out.

    Examples
    --------
    >>> runs = dc.simulate(dc.Linear(), dc.Flow(1e6), initialization=[0, 1])
    >>> fit = dc.fit_rate(dc.gap_of(runs, "loss"), law="power").compute()
    >>> round(fit.exponent.item(), 2), fit.gap_of.item()
    (0.33, 'loss')
    """
    schema.require_runs(runs, gap=False)
    runs = with_coordinates(runs)
    grows = isinstance(limit, float | np.floating) and math.isinf(limit)
    limit = float(limit) if grows else rules.REAL("limit", limit)
    name = _series(runs, variable)
    values = runs[name].variable.astype(float)
    values = values.chunk({"time": -1}) if values.chunks else values
    each_run = functools.partial(
        xr.apply_ufunc,
        input_core_dims=[["time"]],
        dask="parallelized",
        output_dtypes=[float],
        keep_attrs=False,
    )
    found = {
        "log_gap": each_run(
            functools.partial(_log_gap, limit=limit), values, output_core_dims=[["time"]]
        ),
        "resolution": each_run(functools.partial(_resolution, limit=limit), values, vectorize=True),
    }
    words = _words(name, limit)
    on_sets = name == "loss" and not limit and training_sets.in_every_cell(runs)
    if _LOG_LOSS in runs and (on_sets or name == _LOG_LOSS):
        if limit:
            raise BadValueError(f"{name} is a logarithm already, so it takes no limit")
        # The logarithm has digits where the loss itself has underflowed.
        found = {
            "log_gap": runs[_LOG_LOSS].variable,
            "resolution": xr.zeros_like(found["resolution"]),
        }
        words = name.removeprefix("log_")
    others = MEASUREMENTS.keys() - {*_KEPT, name}
    result = runs.drop_vars(others & runs.data_vars.keys())
    result = result.drop_dims({"neuron", "coordinate"} - {*values.dims}, errors="ignore")
    if "neuron" not in values.dims:
        result = result.drop_vars("neuron", errors="ignore")
    meanings = {
        "log_gap": schema.Meaning(f"ln {words}"),
        "resolution": schema.Meaning(f"smallest {words} that is trusted"),
        schema.GAP_COORDINATE: schema.COORDINATES[schema.GAP_COORDINATE],
    }
    result = result.assign(found).assign_coords({schema.GAP_COORDINATE: words})
    return schema.describe(result, meanings)
