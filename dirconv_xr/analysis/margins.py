"""The greatest margin of a set of data."""

from typing import Any

import numpy as np
import xarray as xr

from ..problem.max_margin import NORMS, past_limit
from ..problem.training_set import TrainingSet
from ..values.errors import BadValueError
from ..values.rules import choose


def max_margin(X: Any, y: Any, norm: str = "l2") -> xr.Dataset:
    """Find the linear predictor, without a bias, whose least margin is greatest for its norm.

    With more than two classes the predictor is a matrix, and a point's margin is the score of its
    own class less the greatest other.

    Parameters
    ----------
    X, y : array_like
        Inputs and labels, as for `TrainingSet`.
    norm : {"l2", "l1", "linf", "spectral"}
        The norm of the predictor. The first three are taken over its entries, and solved to 1e-10;
        the spectral one to 1e-6. The lesser of the number of weights and of points × (classes − 1)
        may be 2,048 in ℓ2, and 1,024 in the others. Its product with the number of weights may be
        2**26 in ℓ2, 2**22 in ℓ1 and ℓ∞, and 2**20 in the spectral norm.

    Returns
    -------
    xarray.Dataset
        ``margin``; ``direction``, of ℓ2 length 1, along ``component`` and with more than two
        classes ``label``; and ``support``, the positions of the rows that have the least margin.
        Only in ℓ2 is the direction sure to be unique. Where no plane through the origin separates
        the classes, the numbers are NaN and ``reason`` says so.

    Examples
    --------
    >>> found = dc.max_margin([[3, 4], [6, 9], [-3, -4]], [1, 1, 0])
    >>> round(found.margin.item(), 9), found.direction.values, found.support.values
    (5.0, array([0.6, 0.8]), array([0, 2]))
    """
    norm, data = choose("norm", norm, NORMS), TrainingSet(X, y)
    if reason := past_limit(data.inputs.shape, data.outputs, norm):
        raise BadValueError(f"{reason}; use fewer points or features")
    found = data.max_margin(norm)
    direction = xr.DataArray(
        found.direction.reshape(data.outputs, -1).copy(),
        dims=("label", "component"),
        coords={"component": np.arange(data.dimension)},
        attrs={"long_name": "max-margin direction"},
    )
    return xr.Dataset(
        {
            "margin": ((), found.margin, {"long_name": "greatest margin"}),
            "direction": direction[0]
            if data.outputs == 1
            else direction.assign_coords(label=list(data.classes)),
            "support": ("support_vector", found.support.copy(), {"long_name": "row of X"}),
            "reason": found.reason,
        },
        coords={"margin_norm": norm},
    )
