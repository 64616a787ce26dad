"""What theory predicts for each run."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from ...dataset import decoding, schema
from ...problem.setting import Setting
from ...theory.asymptotics import FLOOR_KNOWN, late_law, log_floor, unpredicted
from ..per_run import Group, Output, labelled, map_runs, text
from .windows import SMOOTH

_NO_NORM = "the floor depends on the norm, which is missing from some records"
_NOT_SMALL = (
    "at some records the step, or the noise in r·θ, is too large for the formula; use a smaller "
    "learning rate or a larger batch"
)


def late_laws(runs: xr.Dataset) -> dict[str, xr.Variable]:
    """Return ``exponent``, ``rate`` and ``reason``, along the dimensions of the settings."""
    cells = decoding.settings(runs)
    laws = [late_law(setting) for setting in cells.values.flat]
    return {
        name: xr.Variable(cells.dims, np.reshape([getattr(law, name) for law in laws], cells.shape))
        for name in ("exponent", "rate", "reason")
    }


def _nothing(runs: xr.Dataset, outputs: Mapping[str, Output], reason: str) -> xr.Dataset:
    """Return NaN for every run, with the reason."""
    variables = {
        name: xr.Variable((), reason if name == "reason" else np.nan).set_dims(
            {dim: n for dim, n in runs["log_gap"].sizes.items() if dim != "time" or output.dims}
        )
        for name, output in outputs.items()
    }
    return labelled(runs, variables, outputs)


def asymptote(runs: xr.Dataset) -> xr.Dataset:
    """Predict the late law log_gap ~ -rate·t^exponent of the flow.

    The exponent is 2N/(N + 2). Weight decay or a noisy teacher stops the norm: the exponent is then
    1, and the rate is that at this norm, for runs that do not collapse to the origin.

    Parameters
    ----------
    runs : xarray.Dataset
        Only the coordinates are read, so nothing is simulated.

    Returns
    -------
    xarray.Dataset
        ``exponent`` and ``rate``. They are predicted for linear networks on spherical inputs,
        under plain steps on the logistic loss. Elsewhere they are NaN, and ``reason`` says why.

    Examples
    --------
    >>> runs = dc.simulate(dc.Linear([1, 2, 4]), dc.Flow(10), initialization=[0, 1])
    >>> dc.asymptote(runs).exponent.values.round(4)
    array([0.6667, 1.    , 1.3333])
    """
    schema.require_runs(runs)
    outputs = {
        "exponent": Output("predicted late exponent of the flow"),
        "rate": Output("predicted late rate of the flow"),
        "reason": Output("why nothing is predicted"),
    }
    sizes = {dim: size for dim, size in runs["log_gap"].sizes.items() if dim != "time"}
    if reason := decoding.other_gap(runs):
        return _nothing(runs, outputs, reason)
    variables = {name: v.set_dims(sizes) for name, v in late_laws(runs).items()}
    return labelled(runs, variables, outputs)


def _without_floor(setting: Setting) -> str:
    """Say why no floor is predicted. Even on exact gradients, other optimizers may have one."""
    return "" if setting in SMOOTH else unpredicted(FLOOR_KNOWN, setting)


def _noise_floor(group: Group) -> list[Any]:
    setting, norm = group.setting, group.variables.get("norm")
    assert setting is not None
    if reason := _without_floor(setting):
        return [np.nan, reason]
    if not setting.stochastic:
        return [-np.inf, ""]
    if norm is None:
        return [np.nan, _NO_NORM]
    floor, valid = log_floor(setting, group.time, norm)
    why = np.select([np.isnan(norm).any(axis=1), ~valid.all(axis=1)], [_NO_NORM, _NOT_SMALL], "")
    return [np.where(valid, floor, np.nan), why]


def noise_floor(runs: xr.Dataset) -> xr.Dataset:
    """Predict the mean gap at which the noise of SGD's batches balances the drift.

    Under a constant rate it is F = (d - 1)·π·η·r^(1-2/N)·E[x2² s(r|x1|)²]/(4·B·c0), at each
    run's own norm r. Under a schedule it follows F with a lag, so a falling rate freezes noise in.
    Compare it with the mean of the gap over seeds, not with the mean of ``log_gap``.

    Parameters
    ----------
    runs : xarray.Dataset
        Simulated, loaded or imported runs.

    Returns
    -------
    xarray.Dataset
        ``log_gap`` over time, lazy; -inf for the plain `Flow` and `GD`, which have no floor. It is
        predicted for plain SGD on linear networks in the paper's setting, while the step and r·θ
        are small. Elsewhere it is NaN, and each run's ``reason`` says why.
    """
    schema.require_runs(runs)
    reason = decoding.other_gap(runs)
    settings = [] if reason else list(decoding.settings(runs).values.flat)
    reasons = [_NO_NORM, _NOT_SMALL, *map(_without_floor, settings)]
    outputs = {
        "log_gap": Output("ln of SGD's predicted mean gap at its noise floor", ("time",)),
        "reason": Output("why the floor is NaN at some or all records", dtype=text(reasons)),
    }
    if reason:
        return _nothing(runs, outputs, reason)
    return map_runs(runs, _noise_floor, ["log_gap", "norm"], outputs)
