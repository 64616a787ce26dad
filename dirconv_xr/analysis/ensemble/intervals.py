"""Confidence intervals over seeds."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from ...core import rules
from ...core.errors import BadTypeError, BadValueError
from ...core.rules import Array
from ...dataset import schema

_NOTES = (
    "no runs with a value",
    "one run gives no interval",
    "censored runs have no mean: ask for a quantile",
    "too few finite values to bound this quantile on both sides",
    "some runs have no value, and are left out",
)
_FIELDS = {
    "n_runs": schema.Meaning("number of runs used"),
    "n_censored": schema.Meaning("number of those runs whose value is infinite"),
    "note": schema.Meaning("why a limit is missing, or that runs were left out"),
}


def counted(data: xr.DataArray | xr.Dataset, dim: str) -> xr.Variable:
    """Mark the runs that count: all where the seed matters, and elsewhere the first alone."""
    if dim != "seed" or "random" not in data.coords:
        return xr.Variable((), True)
    if dim in data.indexes and not data.indexes[dim].is_unique:
        repeated = data.indexes[dim][data.indexes[dim].duplicated()][0]
        raise BadValueError(f"seed {repeated} is repeated, and would count twice; keep it once")
    first = xr.Variable(dim, np.arange(data.sizes[dim]) == 0)
    return data.coords["random"].variable.astype(bool) | first


def _mean(ordered: Array, count: Any, level: float) -> tuple[Array, Array, Array]:
    mean = np.nansum(ordered, axis=-1) / count
    variance = np.nansum((ordered - mean[..., None]) ** 2, axis=-1) / (count - 1)
    mean = np.where(np.isinf(ordered).any(axis=-1), np.nan, mean)
    half = special.stdtrit(count - 1, (1 + level) / 2) * np.sqrt(variance / count)
    return mean, mean - half, mean + half


def _quantile(ordered: Array, count: Any, level: float, quantile: float) -> tuple[Array, ...]:
    """Interpolate the estimate, and bound it by order statistics, which assume no law."""
    from scipy.stats import binom

    def ranked(rank: Any) -> Array:
        index = np.clip(rank, 0, ordered.shape[-1] - 1).astype(int)
        value = np.take_along_axis(ordered, index[..., None], axis=-1)[..., 0]
        return np.where(rank < 0, -np.inf, np.where(rank >= count, np.inf, value))

    position = np.maximum(count - 1, 0) * quantile
    below, above, share = ranked(np.floor(position)), ranked(np.ceil(position)), position % 1
    estimate = np.where(below == above, below, below * (1 - share) + above * share)
    tail, size = (1 - level) / 2, np.maximum(count, 1)
    low, high = binom.ppf(tail, size, quantile) - 1, binom.isf(tail, size, quantile)
    return np.where(count > 0, estimate, np.nan), ranked(np.asarray(low)), ranked(np.asarray(high))


def _interval(values: Array, counts: Any, level: float, quantile: float | None) -> tuple[Any, ...]:
    # A fixed cell minus a random one keeps the first's coordinates, but varies all the same.
    same = (values == values[..., :1]) | (np.isnan(values) & np.isnan(values[..., :1]))
    counts = counts | ~same.all(axis=-1, keepdims=True)
    ordered = np.sort(np.where(counts, values, np.nan), axis=-1)
    count, censored = (~np.isnan(ordered)).sum(axis=-1), np.isinf(ordered).sum(axis=-1)
    with np.errstate(all="ignore"):
        if quantile is None:
            estimate, low, high = _mean(ordered, count, level)
        else:
            estimate, low, high = _quantile(ordered, count, level, quantile)
    open_ended = np.isinf(low) | np.isinf(high)
    no_mean, partial = (censored > 0) & (quantile is None), count < counts.sum(axis=-1)
    cases = [count == 0, count == 1, no_mean, open_ended, partial]
    low, high = (np.where(count > 1, limit, np.nan) for limit in (low, high))
    return estimate, low, high, count, censored, np.select(cases, _NOTES, "")


def interval(
    values: xr.DataArray, dim: str = "seed", level: float = 0.95, quantile: float | None = None
) -> xr.Dataset:
    """Estimate the mean or a quantile of per-run values, with a confidence interval.

    The mean has Student's t interval. A quantile has the interval between order statistics, which
    covers at least ``level`` for any law; use it for skewed or censored values. To compare two
    cells, pass their difference: runs with one seed share their batches, so it is paired.

    Parameters
    ----------
    values : xarray.DataArray
        One value per run, such as ``fit_rate(runs).exponent``. NaN is left out, and inf counts
        as censored. Cells whose ``random`` coordinate is false count as one run.
    dim : str, default "seed"
        The dimension of independent runs.
    level : float, default 0.95
        The confidence level.
    quantile : float, optional
        Estimate this quantile, such as 0.5, in place of the mean.

    Returns
    -------
    xarray.Dataset
        ``estimate``, ``low``, ``high``, ``n_runs``, ``n_censored``, and a ``note`` that says why
        a limit is missing or that runs were left out. One run gives NaN limits, and a mean over
        inf is NaN.

    Examples
    --------
    >>> found = dc.interval(xr.DataArray([1.0, 2.0, 3.0, 4.0], dims="seed"))
    >>> [round(float(found[name]), 3) for name in ("low", "estimate", "high")]
    [0.446, 2.5, 4.554]
    """
    if not isinstance(values, xr.DataArray) or values.dtype.kind not in "biuf":
        found = getattr(values, "dtype", type(values).__name__)
        raise BadTypeError(f"values must be a DataArray of numbers, such as fits.rate; got {found}")
    level = rules.FRACTION("level", level)
    quantile = None if quantile is None else rules.FRACTION("quantile", quantile)
    if dim not in values.dims:
        if dim != "seed":
            raise rules.unknown("dimension", dim, map(str, values.dims))
        values = values.drop_vars(dim, errors="ignore").expand_dims(dim)
    if not values.sizes[dim]:
        raise BadValueError(f"values must not be empty along {dim}")
    variable = values.variable.to_base_variable().astype(float)
    counts = counted(values, dim) & xr.Variable(dim, np.ones(values.sizes[dim], bool))
    results = xr.apply_ufunc(
        _interval,
        variable.chunk({dim: -1}) if variable.chunks else variable,
        counts.compute(),
        kwargs={"level": level, "quantile": quantile},
        input_core_dims=[[dim], [dim]],
        output_core_dims=[[]] * 6,
        dask="parallelized",
        output_dtypes=[float, float, float, int, int, np.array(_NOTES).dtype],
        keep_attrs=False,
    )
    what = values.attrs.get("long_name", values.name or "values")
    statistic = "mean" if quantile is None else f"{quantile:g} quantile"
    units = values.attrs.get("units", "1")
    fields = {
        "estimate": schema.Meaning(f"{statistic} of {what}", units),
        "low": schema.Meaning(f"lower {100 * level:g}% confidence limit", units),
        "high": schema.Meaning(f"upper {100 * level:g}% confidence limit", units),
    } | _FIELDS
    kept = {name: c.variable for name, c in values.coords.items() if dim not in c.dims}
    return schema.describe(xr.Dataset(dict(zip(fields, results, strict=True)), kept), fields)
