"""What theory predicts for each run."""

import numpy as np
import xarray as xr

from ...dataset import decoding, schema
from ...theory.asymptotics import late_law
from ..per_run import Output, all_nan, labelled


def late_laws(runs: xr.Dataset) -> dict[str, xr.Variable]:
    """Return ``exponent``, ``rate`` and ``reason``, along the dimensions of the settings."""
    cells = decoding.settings(runs)
    laws = [late_law(setting) for setting in cells.values.flat]
    return {
        name: xr.Variable(cells.dims, np.reshape([getattr(law, name) for law in laws], cells.shape))
        for name in ("exponent", "rate", "reason")
    }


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
        return all_nan(runs, outputs, reason)
    variables = {name: v.set_dims(sizes) for name, v in late_laws(runs).items()}
    return labelled(runs, variables, outputs)
