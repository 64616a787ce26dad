"""The summary group ``margins``: which norm's margin each cell approaches, and how fast."""

from typing import Any

import numpy as np
import xarray as xr

from ..analysis.gaps import gap_of
from ..analysis.rates.fits import fit_rate
from ..analysis.rates.predictions import predictions
from ..dataset import schema
from ..sweep.local import computed
from ..values.rules import Array
from .references import first_seeds

MARGINS = "margins"
# The greatest margins are known to about this share, so a smaller gap is closed.
_CLOSED = {"spectral": 1e-6}
_CLOSED_OTHERWISE = 1e-9
# A gap that closes comes to fall as 1/‖w‖, and one that levels off has the exponent 0. One that
# falls much faster, and is not yet tiny, may belong to a direction that the path only sweeps past.
_LEAST_EXPONENT, _MOST_EXPONENT, _TINY = 1 / 3, 2.0, 1e-3
# At first the gaps of all norms fall together. So each other gap must be so many times the least,
# or the second number if it has levelled off. `studies/coverage_margins.py` tests these rules.
_APART, _APART_IF_LEVEL = 3.0, 1.5
_SMALL = 0.01  # The most that the least gap may be where there is no other.

_FIELDS = {
    "final_gap": schema.Meaning("margin gap at the last record, as a geometric mean over seeds"),
    "norm_exponent": schema.Meaning("-d ln gap / d ln norm, since the norm was half its last"),
    "approached": schema.Meaning("whether this gap stands out as the least, and is closing or 0"),
    "margin_reason": schema.Meaning("why some run has no margin gap"),
}


def _exponent_in_norm(log_gap: Array, log_norm: Array) -> float:
    """Fit one curve's slope since the norm was half its last; NaN if it has not doubled."""
    smaller = np.flatnonzero(np.isfinite(log_norm) & (log_norm <= log_norm[-1] - np.log(2)))
    if not smaller.size:
        return np.nan
    x, y = log_norm[smaller[-1] :], log_gap[smaller[-1] :]
    # Each record counts for the growth around it, or those at a nearly final norm would decide.
    weights = np.abs(np.gradient(x))
    if not np.isfinite(x + y).all():
        return np.nan
    return -float(np.polyfit(x, y, 1, w=np.sqrt(weights))[0])


def _over_seeds(values: Any) -> Any:
    return values.mean("seed", skipna=False) if "seed" in values.dims else values


def margin_groups(runs: xr.Dataset, level: float) -> dict[str, xr.Dataset]:
    """Compute the group, from the seeds that fits pool, if the runs have a margin gap."""
    if "margin_gap" not in runs or "norm" not in runs or "margin_norm" not in runs.coords:
        return {}
    runs = runs if "margin_norm" in runs.dims else runs.expand_dims("margin_norm")
    closed = (
        runs["margin_norm"]
        .copy(data=[_CLOSED.get(norm, _CLOSED_OTHERWISE) for norm in runs["margin_norm"].values])
        .variable.to_base_variable()
    )
    runs = first_seeds(runs)
    gaps = gap_of(runs, "margin_gap")
    found = fit_rate(gaps, dim="seed", level=level).assign(
        log_gap=_over_seeds(np.maximum(gaps["log_gap"], np.log(closed / 2))).variable,
        log_norm=_over_seeds(np.log(runs["norm"].where(runs["norm"] > 0))).variable,
    )
    # Near its start any model trains as a linear one does, and heads for ℓ2 whatever its own limit.
    size = _over_seeds(runs.get("parameter_norm", runs["norm"])).variable
    found["has_grown"] = size.isel(time=-1) >= 2 * size.isel(time=0)
    if "margin_reason" in runs:
        found["margin_reason"] = runs["margin_reason"].variable
    found = computed(found)
    log_gap, log_norm = (found[name].variable for name in ("log_gap", "log_norm"))
    exponent = xr.apply_ufunc(
        _exponent_in_norm, log_gap, log_norm, input_core_dims=[["time"]] * 2, vectorize=True
    )
    final: Any = np.exp(log_gap.isel(time=-1))
    final = final.where(~(final < closed), 0.0)
    closing = (exponent >= _LEAST_EXPONENT) & (found["slope"].variable > 0)
    closing &= (exponent <= _MOST_EXPONENT) | (final < _TINY)
    smallest = final.fillna(np.inf).min("margin_norm")
    least = final <= smallest * (1 + 1e-6)
    rival = final.notnull() & ~least
    apart = final >= smallest * xr.where(exponent < _LEAST_EXPONENT, _APART_IF_LEVEL, _APART)
    stands_out = least & (apart | ~rival).all("margin_norm")
    stands_out &= rival.any("margin_norm") | (final <= _SMALL)
    reason = found.variables.get("margin_reason", xr.Variable((), ""))
    if "seed" in reason.dims:
        reason = reason.astype(object).max("seed", skipna=False).astype(str)
    approached = stands_out & (closing | (final == 0)) & found["has_grown"].variable
    found = found.drop_dims("time").drop_vars(["margin_reason", "has_grown"], errors="ignore")
    variables = {
        "final_gap": final,
        "norm_exponent": exponent,
        "approached": approached,
        "margin_reason": reason,
    }
    return {MARGINS: schema.describe(found.assign(variables | predictions(gaps)), _FIELDS)}
