"""Confidence intervals over seeds."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from ...dataset import schema
from ...values import rules
from ...values.errors import BadValueError
from ...values.rules import Array
from ..per_run import Output
from . import censoring, limits, replicates

_NOTES = replicates.Notes(
    serial="the records of one run are not independent, so there is no interval",
    **replicates.REASONS,
)
_CLOCKS = ("time", "flow_time", "samples")


def distinct_runs(data: xr.DataArray | xr.Dataset, dim: str) -> xr.Variable:
    """Mark the runs that count: all where the seed matters, and elsewhere the first alone."""
    if dim != "seed" or "random" not in data.coords:
        return xr.Variable((), True)
    replicates.require_distinct_seeds(data)
    first = xr.Variable(dim, np.arange(data.sizes[dim]) == 0)
    return data.coords["random"].variable.astype(bool) | first


def _zeros_and_ones(values: Array) -> Any:
    """Flag the cells that have both and nothing else, as ``where`` leaves booleans."""
    zeros, ones = values == 0, values == 1
    return zeros.any(axis=-1) & ones.any(axis=-1) & (zeros | ones | np.isnan(values)).all(axis=-1)


def _interval(
    values: Array,
    ends: Array,
    present: Any,
    random: Any,
    *,
    tail: float,
    statistic: str,
    quantile: float | None,
    serial: bool,
    times: bool,
) -> tuple[Any, ...]:
    fixed = replicates.fixed_cells(values, random, present)
    ends = censoring.numeric_ends(ends, censoring.greatest_finite(values))
    sample = limits.Sample.of(values, ends, replicates.independent(present, fixed))
    if quantile is not None:
        found = limits.quantile_limits(sample, tail, quantile)
    elif statistic == "share":
        found = limits.share_limits(sample, tail)
    else:
        found = limits.ESTIMATORS[statistic](sample, tail)
        if (masked := _zeros_and_ones(values)).any():
            found = limits.Estimate(*np.where(masked, limits.share_limits(sample, tail), found))
    note = _NOTES(serial=serial, **replicates.reasons(sample, found, fixed, statistic))
    low, high = (np.where(serial, np.nan, limit) for limit in found[1:])
    rest = [*replicates.counts_of(sample), note]
    if times:  # No run arrives before the clock starts.
        low = np.maximum(low, np.fmin.reduce(values, axis=-1, initial=0))
        rest.append(np.where(values == np.inf, ends, np.inf).min(axis=-1))
    return found.estimate, low, high, *rest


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
    return replicates.with_seed(values.drop_vars(dim, errors="ignore"))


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
    *,
    statistic: str = "median",
    censored_at: float | xr.DataArray | None = None,
) -> xr.Dataset:
    """Estimate the median of per-run values, or the share of booleans, with confidence limits.

    A quantile's limits are interpolated between order statistics, so they need no law. Three to
    five runs are too few for that, and a median's 95% limits then lie beyond the runs, as far as a
    uniform law would need. A share has exact binomial (Clopper-Pearson) limits.

    Parameters
    ----------
    values : xarray.DataArray
        One value per run. NaN may lie anywhere and inf anywhere beyond the run's end, and the
        limits allow for both. Cells whose ``random`` coordinate is false count as one run. A mix
        of zeros and ones counts as booleans.
    dim : str, default "seed"
        The dimension of independent runs.
    level : float, default 0.95
        The confidence level.
    quantile : float, optional
        Estimate this quantile in place of the median.
    simultaneous : str or sequence of str, optional
        Dimensions over which the limits hold all at once, by Bonferroni's correction:
        ``"time"`` gives a band for the whole curve.
    statistic : {"median", "mean"}, default "median"
        A mean has Student's t limits, which assume that no rare seed lies far from the others.
        It is NaN if any run is censored or missing.
    censored_at : float or xarray.DataArray, optional
        A value above this, inf included, is known only to lie beyond it. The times of
        `hitting_time` bring their own. Other infinite values count as above all the finite ones.

    Returns
    -------
    xarray.Dataset
        ``estimate``, ``low`` and ``high``; ``n_runs`` with a value, of which ``n_censored``;
        ``n_missing``; and a ``note`` that says why a number is NaN or a limit infinite. The
        estimate is that of the runs with a value, and NaN unless they are the majority. The
        times of `hitting_time` also give ``censored_at``, the earliest end of a censored run.

    Examples
    --------
    >>> found = dc.interval(xr.DataArray([3.0, 1, 4, 1.5, 90, 2, 6, 5], dims="seed"))
    >>> [round(float(found[name]), 2) for name in ("low", "estimate", "high")]
    [1.47, 3.5, 11.41]
    """
    replicates.require_numbers("values", values)
    level = rules.FRACTION("level", level)
    statistic = rules.choose("statistic", statistic, limits.ESTIMATORS)
    if quantile is not None:
        quantile = rules.FRACTION("quantile", quantile)
        if statistic == "mean":
            raise BadValueError("give a quantile or statistic='mean', not both")
        statistic = f"{quantile:g} quantile"
    elif values.dtype == bool:
        statistic = "share"
    values = _with_runs_along(values, dim)
    if not values.sizes[dim]:
        raise BadValueError(f"values must not be empty along {dim}")
    if dim == "seed" and "random" in values.coords:
        replicates.require_distinct_seeds(values)
    cells = _cell_count(values, dim, simultaneous)
    limit = f"{100 * level:g}% {'simultaneous ' if cells > 1 else ''}confidence limit"
    outputs = {
        "estimate": Output(f"{statistic} of {replicates.described_as(values)}"),
        "low": Output(f"lower {limit}"),
        "high": Output(f"upper {limit}"),
        **replicates.COUNTS,
        "note": _NOTES.output(),
    }
    if times := censoring.ENDS_KEY in values.encoding:
        outputs["censored_at"] = Output("earliest end of a censored run")
    (runs,) = censoring.censored(censored_at, values)
    inputs = [(variable, [dim]) for variable in (*runs, replicates.has_run(values))]
    random = replicates.random_flags(values) if dim == "seed" else xr.Variable((), True)
    function = functools.partial(
        _interval,
        tail=(1 - level) / cells / 2,
        statistic=statistic,
        quantile=quantile,
        serial=dim in _CLOCKS,
        times=times,
    )
    result = replicates.reduce_dims(function, values, [*inputs, (random, [])], outputs)
    for name in limits.Estimate._fields:
        result[name].attrs["units"] = values.attrs.get("units", "1")
    return result
