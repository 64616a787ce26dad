"""What theory predicts for each run."""

from typing import Any

import numpy as np
import xarray as xr

from ...dataset import decoding, schema
from ...theory.asymptotics import (
    PREDICTED,
    late_law,
    log_floor,
)
from ..per_run import Group, Output, labelled, map_runs


def asymptote(runs: xr.Dataset) -> xr.Dataset:
    """Predict the late law log_gap ~ -rate·t^exponent of the flow.

    Without weight decay the exponent is 2N/(N + 2). With it the exponent is 1, and the rate is
    that at the norm where growth stops, for runs that do not collapse to the origin.

    Parameters
    ----------
    runs : xarray.Dataset
        Only the coordinates are read, so nothing is simulated.

    Returns
    -------
    xarray.Dataset
        ``exponent`` and ``rate``. They are NaN where nothing is predicted: for two neurons, inputs
        that are not spherical, and laws whose density is infinite at x1 = 0.

    Examples
    --------
    >>> runs = dc.simulate(dc.Linear([1, 2, 4]), dc.Flow(10), initialization=[0, 1])
    >>> dc.asymptote(runs).exponent.values.round(4)
    array([0.6667, 1.    , 1.3333])
    """
    schema.require_runs(runs)
    predicted = xr.apply_ufunc(
        np.vectorize(late_law, otypes=[float, float]),
        decoding.settings(runs),
        output_core_dims=[[], []],
    )
    outputs = {
        "exponent": Output("predicted late exponent of the flow"),
        "rate": Output("predicted late rate of the flow"),
    }
    sizes = {dim: size for dim, size in runs["log_gap"].sizes.items() if dim != "time"}
    variables = {name: v.set_dims(sizes) for name, v in zip(outputs, predicted, strict=True)}
    return labelled(runs, variables, outputs)


def _noise_floor(group: Group) -> list[Any]:
    setting, norm = group.setting, group.variables.get("norm", np.full((1, 1), np.nan))
    assert setting is not None
    if not (setting.stochastic and setting in PREDICTED):
        return [np.nan if setting.stochastic else -np.inf]
    floor, valid = log_floor(setting, group.time, norm)
    return [np.where(valid, floor, np.nan)]


def noise_floor(runs: xr.Dataset) -> xr.Dataset:
    """Predict the mean gap at which the noise of SGD's batches balances the drift.

    It is (d - 1)·π·η·r^(1-2/N)·E[x2² s(r|x1|)²]/(4·B·c0), at each run's own norm r. Compare it
    with the mean of the gap over seeds, not with the mean of ``log_gap``.

    Parameters
    ----------
    runs : xarray.Dataset
        Simulated, loaded or imported runs.

    Returns
    -------
    xarray.Dataset
        ``log_gap`` over time, lazy. It is -inf for `Flow` and `GD`, which have no floor. It is NaN
        for two neurons, for inputs that are not spherical, and where the step or r·θ is too large
        for the formula.
    """
    schema.require_runs(runs)
    decoding.settings(runs)
    output = {"log_gap": Output("ln of SGD's predicted mean gap at its noise floor", ("time",))}
    return map_runs(runs, _noise_floor, ["log_gap", "norm"], output)
