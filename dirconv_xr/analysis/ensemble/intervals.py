"""Confidence intervals over seeds."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from ...dataset import schema
from ...values import rules
from ...values.errors import BadValueError
from ...values.rules import Array
from . import replicates

# A note has the first of these reasons that applies, and then each of the warnings that does.
_REASONS = (
    "no runs with a value",
    "one run gives no interval (runs along another dimension need dim=)",
    "censored runs have no mean: ask for a quantile",
    "too few finite values to bound this quantile on both sides",
    "values look skewed, so the interval may miss the mean: ask for a quantile",
    "",
)
WARNINGS = (
    replicates.LEFT_OUT,
    "values are tied, as on a grid, and the limits ignore that rounding",
    "records of one run are not independent",
)
_NOTES = np.array(
    [
        "; ".join(filter(None, parts))
        for parts in itertools.product(_REASONS, *(("", warning) for warning in WARNINGS))
    ]
).reshape(len(_REASONS), *[2] * len(WARNINGS))
_FIELDS = {
    "n_runs": schema.Meaning("number of runs used"),
    "n_censored": schema.Meaning("number of those runs whose value is infinite"),
    "note": schema.Meaning("why a limit is missing, or may not hold"),
}
_CLOCKS = ("time", "flow_time", "samples")
_MOST_SKEWNESS = 1.0
_FEWEST_ERRORS_FROM_ZERO = 6.0
# A smaller relative spread is that of rounding, whose skew means nothing.
_ROUNDING = 1e-12
# Rounding does little harm to an interval that spans this many steps of the grid.
_SPACINGS_ACROSS = 4


def counted(data: xr.DataArray | xr.Dataset, dim: str) -> xr.Variable:
    """Mark the runs that count: all where the seed matters, and elsewhere the first alone."""
    if dim != "seed" or "random" not in data.coords:
        return xr.Variable((), True)
    replicates.require_distinct_seeds(data)
    first = xr.Variable(dim, np.arange(data.sizes[dim]) == 0)
    return data.coords["random"].variable.astype(bool) | first


def clopper_pearson(hits: Any, count: Any, level: float) -> tuple[Array, Array, Array]:
    """Return the share ``hits / count`` with its exact binomial limits; NaN for a count of 0."""
    tail = (1 - level) / 2
    with np.errstate(invalid="ignore", divide="ignore"):
        low = np.where(hits == 0, 0.0, special.betaincinv(hits, count - hits + 1, tail))
        high = np.where(hits == count, 1.0, special.betaincinv(hits + 1, count - hits, 1 - tail))
        low, high = (np.where(count > 0, limit, np.nan) for limit in (low, high))
        return hits / count, low, high


def looks_skewed(values: Array, count: Any, mean: Array) -> Any:
    """Judge by the sample skewness, and by the spread of values that keep to one side of zero.

    The samples that mislead are those that missed the tail, and they seldom show their skewness.
    But a quantity of one sign whose spread is not small beside its mean must have a tail.
    """
    deviations = values - mean[..., None]
    variance = np.nansum(deviations**2, axis=-1) / count
    skewness = np.nansum((deviations / np.sqrt(variance)[..., None]) ** 3, axis=-1) / count
    one_sign = ~((values < 0).any(axis=-1) & (values > 0).any(axis=-1))
    near_zero = np.abs(mean) < _FEWEST_ERRORS_FROM_ZERO * np.sqrt(variance / (count - 1))
    varies = np.sqrt(variance) > _ROUNDING * np.abs(mean)
    return varies & ((np.abs(skewness) > _MOST_SKEWNESS) | (one_sign & near_zero))


def mean_limits(ordered: Array, count: Any, level: float) -> tuple[Array, Array, Array]:
    """Return the mean of the values that are not NaN, with Student's t limits; NaN over inf."""
    mean = np.nansum(ordered, axis=-1) / count
    variance = np.nansum((ordered - mean[..., None]) ** 2, axis=-1) / (count - 1)
    mean = np.where(np.isinf(ordered).any(axis=-1), np.nan, mean)
    half = replicates.t_quantile(count - 1, level) * np.sqrt(variance / count)
    return mean, mean - half, mean + half


def _on_a_grid(ordered: Array, width: Array) -> Any:
    """Flag ties whose typical spacing is wide beside the interval. Single steps are no rounding."""
    spacing = np.diff(ordered, axis=-1, append=np.nan)
    apart = np.sort(np.where(spacing > 0, spacing, np.inf), axis=-1)
    middle = np.maximum((apart < np.inf).sum(axis=-1, keepdims=True) - 1, 0) // 2
    typical = np.take_along_axis(apart, middle, axis=-1)[..., 0]
    return (spacing == 0).any(axis=-1) & (typical != 1) & (_SPACINGS_ACROSS * typical > width)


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


def _zeros_and_ones(values: Array) -> Any:
    """Flag the cells that have both and nothing else, as ``where`` leaves booleans."""
    zeros, ones = values == 0, values == 1
    return zeros.any(axis=-1) & ones.any(axis=-1) & (zeros | ones | np.isnan(values)).all(axis=-1)


def _interval(
    values: Array, counts: Any, level: float, quantile: float | None, boolean: bool, serial: bool
) -> tuple[Any, ...]:
    counts = counts | ~replicates.fixed_cells(values, np.False_)[..., None]
    ordered = np.sort(np.where(counts, values, np.nan), axis=-1)
    count, censored = (~np.isnan(ordered)).sum(axis=-1), np.isinf(ordered).sum(axis=-1)
    with np.errstate(all="ignore"):
        if quantile is None:
            share = boolean | _zeros_and_ones(ordered)
            exact = clopper_pearson(share * (ordered == 1).sum(axis=-1), share * count, level)
            estimate, low, high = np.where(share, exact, mean_limits(ordered, count, level))
            skewed = ~share & looks_skewed(ordered, count, estimate)
        else:
            share = skewed = np.False_
            estimate, low, high = _quantile(ordered, count, level, quantile)
        tied = ~share & _on_a_grid(ordered, high - low)
    no_mean, open_ended = (censored > 0) & (quantile is None), np.isinf(low) | np.isinf(high)
    reasons = [count == 0, count == 1, no_mean, open_ended, skewed, True]
    warnings = [count < counts.sum(axis=-1), tied, serial]
    note = _NOTES[np.select(reasons, range(len(reasons))), *(np.int8(flag) for flag in warnings)]
    low, high = (np.where(count > 1, limit, np.nan) for limit in (low, high))
    return estimate, low, high, count, censored, np.asarray(note, _NOTES.dtype)


def _with_runs_along(values: xr.DataArray, dim: str) -> xr.DataArray:
    """Give a single run a ``seed`` dimension, unless its runs may lie along another one."""
    if dim in values.dims:
        return values
    if dim != "seed":
        raise rules.unknown("dimension", dim, map(str, values.dims))
    known = (*schema.SWEEP_DIMS, *schema.RUN_DIMS, *_CLOCKS, "claim", "form", "gap")
    foreign = [name for name in values.dims if name not in known]
    one_seed = "seed" in values.coords and not values["seed"].ndim
    fixed = "random" in values.coords and not values["random"].any()
    # Imported runs are random whether or not they have seeds, and their dimensions are the user's.
    imported = "source" in values.coords and (values["source"] == "imported").all()
    if foreign and not (one_seed or fixed or imported):
        raise BadValueError(
            "values have no seed dimension; name the dimension of independent runs, such as "
            f"dim={foreign[0]!r}, or for a single run assign a scalar seed coordinate"
        )
    return values.drop_vars(dim, errors="ignore").expand_dims(dim)


def _cell_count(values: xr.DataArray, dim: str, simultaneous: Any) -> int:
    """Count the intervals that must hold at once."""
    if simultaneous is None:
        return 1
    names = list(simultaneous) if rules.is_sequence(simultaneous) else [simultaneous]
    others = [str(name) for name in values.dims if name != dim]
    for name in names:
        if name not in others:
            raise rules.unknown("dimension in simultaneous", name, others)
    return max(math.prod(values.sizes[name] for name in set(names)), 1)


def interval(
    values: xr.DataArray,
    dim: str = "seed",
    level: float = 0.95,
    quantile: float | None = None,
    simultaneous: str | Sequence[str] | None = None,
) -> xr.Dataset:
    """Estimate the mean or a quantile of per-run values, with a confidence interval.

    The mean has Student's t interval, and that of booleans, or of a mix of 0 and 1, the exact
    (Clopper-Pearson) one. A quantile has the interval between order statistics, which covers at
    least ``level`` for any law; use it for skewed or censored values. To compare two cells, pass
    their difference: runs with one seed share their batches, so it is paired.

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
    simultaneous : str or sequence of str, optional
        Dimensions over which the limits hold all at once, by Bonferroni's correction:
        ``"time"`` gives a band for the whole curve.

    Returns
    -------
    xarray.Dataset
        ``estimate``, ``low``, ``high``, ``n_runs``, ``n_censored``, and a ``note`` that says why
        a limit is missing, and warns of skew, ties, runs left out and dependent records. One run
        gives NaN limits, and a mean over inf is NaN.

    Examples
    --------
    >>> found = dc.interval(xr.DataArray([1.0, 2.0, 3.0, 4.0], dims="seed"))
    >>> [round(float(found[name]), 3) for name in ("low", "estimate", "high")]
    [0.446, 2.5, 4.554]
    """
    replicates.require_numbers("values", values)
    level = rules.FRACTION("level", level)
    quantile = None if quantile is None else rules.FRACTION("quantile", quantile)
    values = _with_runs_along(values, dim)
    if not values.sizes[dim]:
        raise BadValueError(f"values must not be empty along {dim}")
    variable = values.variable.to_base_variable().astype(float)
    counts = counted(values, dim) & xr.Variable(dim, np.ones(values.sizes[dim], bool))
    cells = _cell_count(values, dim, simultaneous)
    results = xr.apply_ufunc(
        _interval,
        variable.chunk({dim: -1}) if variable.chunks else variable,
        counts.compute(),
        kwargs={
            "level": 1 - (1 - level) / cells,
            "quantile": quantile,
            "boolean": values.dtype == bool,
            "serial": dim in _CLOCKS,
        },
        input_core_dims=[[dim], [dim]],
        output_core_dims=[[]] * 6,
        dask="parallelized",
        output_dtypes=[float, float, float, int, int, _NOTES.dtype],
        keep_attrs=False,
    )
    what = values.attrs.get("long_name", values.name or "values")
    statistic = "mean" if quantile is None else f"{quantile:g} quantile"
    units = values.attrs.get("units", "1")
    limit = f"{100 * level:g}% {'simultaneous ' if cells > 1 else ''}confidence limit"
    fields = {
        "estimate": schema.Meaning(f"{statistic} of {what}", units),
        "low": schema.Meaning(f"lower {limit}", units),
        "high": schema.Meaning(f"upper {limit}", units),
    } | _FIELDS
    kept = {name: c.variable for name, c in values.coords.items() if dim not in c.dims}
    return schema.describe(xr.Dataset(dict(zip(fields, results, strict=True)), kept), fields)
