"""The summary groups ``claims`` and ``violations``, as lazy Datasets."""

import numpy as np
import xarray as xr

from ..analysis.claims.check import check
from ..analysis.claims.verdicts import Restart
from ..analysis.claims.violations import violations
from ..dataset import schema
from ..theory import catalogue
from ..theory.run import UnreadableError

_PER_RUN = ["verdict", "reason", "first_violation", "covered", "noise_free_verdict"]
_FIELDS = {"least_margin": schema.Meaning("smallest margin after the start")}


def _least_margin(checks: xr.Dataset) -> xr.Variable:
    later = checks["time"].values > 0
    return xr.apply_ufunc(
        lambda margin: np.fmin.reduce(margin, axis=-1, where=later, initial=np.nan),
        checks["margin"].variable,
        input_core_dims=[["time"]],
        dask="parallelized",
        output_dtypes=[float],
        keep_attrs=False,
    )


def claim_groups(
    runs: xr.Dataset, chosen: catalogue.Claims | None, restart: Restart, level: float
) -> dict[str, xr.Dataset]:
    """Build the groups of lazy runs; none if no claim was asked for and the paper's cannot be read.

    Both come from one `check`, so that together they compute each noise-free path once.
    """
    try:
        checks = check(runs, chosen, restart)
    except UnreadableError:
        if chosen is None and restart is None:
            return {}
        raise
    per_run = checks[_PER_RUN].assign(least_margin=_least_margin(checks))
    return {"claims": schema.describe(per_run, _FIELDS), "violations": violations(checks, level)}
