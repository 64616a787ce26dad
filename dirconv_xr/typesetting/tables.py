"""Estimates and their intervals as a table for a paper."""

import math

import numpy as np
import pandas as pd
import xarray as xr

from ..sweep.local import computed
from ..values.errors import BadTypeError, BadValueError
from .latex_tables import TextFrame

# The estimates whose limits are called just low and high.
_ESTIMATES = ("estimate", "difference", "exponent", "share", "probability")
# Columns that are left out when they have nothing to say.
_OPTIONAL = ("n_censored", "n_missing", "note", "trend", "rate", "floor")
_RANGES = {"range_start": "range_end", "window_start": "window_end"}
_NO_VALUE = "–"
# What a paper prints of `violations`.
_VERDICTS = ["conclusion", "probability", "low", "high", "n_violations", "n_runs", "covered"]
_CHECKS = ["verdict", "first_violation", "reason"]  # And of `check`.


def with_limits(estimate: float, low: float = math.nan, high: float = math.nan) -> str:
    """Write "estimate [low, high]", to the place of the half-width's second digit."""
    numbers = [estimate] if math.isnan(low) and math.isnan(high) else [estimate, low, high]
    finite = [number for number in numbers if math.isfinite(number)]
    largest = max(map(abs, finite), default=0.0)
    half = (max(finite) - min(finite)) / 2 if finite else 0.0
    power = math.floor(math.log10(largest)) if largest else 0
    # A width that is only rounding error says nothing of the digits.
    place = math.floor(math.log10(half)) - 1 if half > 1e-12 * largest else None
    if place is not None and all(float(number).is_integer() for number in finite):
        place = max(place, 0)

    def written(number: float) -> str:
        if not math.isfinite(number):
            return _NO_VALUE if math.isnan(number) else "∞" if number > 0 else "-∞"
        if place is None:
            return f"{number:z.{max(4, power + 1) if power < 7 else 4}g}"
        if -4 < power < 7:
            return f"{round(number, -place):z.{max(-place, 0)}f}"
        if 0 < 10 * min(finite) < largest:  # One power of ten would round a limit to zero.
            return np.format_float_scientific(number, 2, unique=False, exp_digits=1).replace(
                "+", ""
            )
        return f"{number / 10.0**power:z.{max(power - place, 0)}f}e{power}"

    first, *limits = map(written, numbers)
    return f"{first} [{', '.join(limits)}]" if limits else first


def _arrival(estimate: float, low: float, high: float, censored_at: float) -> str:
    """Write a time of arrival. Where its limits say nothing, say how long the runs were watched."""
    if estimate == math.inf and not low > 0 and math.isfinite(censored_at):
        return f"not by {_plain(censored_at)}"
    return with_limits(estimate, low, high)


def _plain(number: float) -> str:
    """Write a number that has no interval: to three digits, unless it is whole."""
    return with_limits(number if float(number).is_integer() else float(f"{number:.3g}"))


def from_to(start: float, end: float) -> str:
    """Write a range of a parameter, or a window of time."""
    return _NO_VALUE if math.isnan(start) else f"{_plain(start)} to {_plain(end)}"


def _limit_names(result: xr.Dataset) -> dict[str, list[str]]:
    """Find the variables that have limits, and name those."""
    names = [str(name) for name in result.data_vars]
    prefixes = {name: f"{name}_" for name in names}
    stated = result["low"].attrs.get("limit_of") if "low" in names else None
    prefixes |= dict.fromkeys([name for name in (stated, *_ESTIMATES) if name in names][:1], "")
    found = {name: [f"{prefix}low", f"{prefix}high"] for name, prefix in prefixes.items()}
    return {name: limits for name, limits in found.items() if set(limits) <= set(names)}


def _for_a_paper(result: xr.Dataset) -> xr.Dataset:
    """Keep the variables that a paper prints."""
    result = result.reset_coords(drop=True)
    if "fit_reason" in result:
        return result.drop_vars("intercept", errors="ignore").rename(fit_reason="note")
    if "verdict" in result:
        result = computed(result[_CHECKS].rename(reason="note"))
    elif {*_VERDICTS} <= {*result}:
        result = computed(result[_VERDICTS])
    else:
        return result
    first, last = (result.isel(form=n, drop=True, missing_dims="ignore") for n in (0, -1))
    return first if first.equals(last) else result


def table(result: xr.Dataset) -> pd.DataFrame:
    """Write estimates as "estimate [low, high]", rounded to suit their intervals. It computes.

    Parameters
    ----------
    result : xarray.Dataset
        From `fit_rate`, `check`, `violations`, or a statistic over seeds, such as `interval`.

    Returns
    -------
    pandas.DataFrame
        One row per cell, indexed by the dimensions that have several labels. Counts of censored and
        missing runs, notes, and a fit's trend, rate and floor have a column if there are any. A law
        has its window beside it, and an arrival without limits reads "not by" the time watched. The
        frame's ``to_latex()`` escapes every label, puts the notes beneath, and needs booktabs.

    Examples
    --------
    >>> dc.table(dc.interval(xr.DataArray([10.1, 10.4, 9.8, 10.0], dims="seed"))).estimate.item()
    '10.05 [9.59, 10.61]'
    """
    sources = (
        "from fit_rate, interval, compare, scaling, variance_shares, best, check or violations"
    )
    if not isinstance(result, xr.Dataset):
        raise BadTypeError(f"result must be {sources}; got {type(result).__name__}")
    if "passage_time_estimate" in result:
        raise BadValueError(f"result must be {sources}; for a summary use report(formats='tex')")
    result = _for_a_paper(result)
    if not (limits := _limit_names(result)) and not {"total_share", "verdict"} & {*result}:
        raise BadValueError(
            f"result must be {sources}; this has no estimate with low and high. For a value of "
            "each run, take its interval first, as in table(interval(fits.slope))"
        )
    result = computed(result)
    sizes = {dim: size for name in (*limits, *result) for dim, size in result[name].sizes.items()}
    flat = {str(name): result.variables[name].set_dims(sizes).values.ravel() for name in result}
    bounds = {name for pair in limits.values() for name in pair}
    ranges = {start: end for start, end in _RANGES.items() if {start, end} <= flat.keys()}
    bounds |= set(ranges.values())
    columns, ends = {}, flat.pop("censored_at", None)
    for name, values in flat.items():
        if name in bounds or (name in _OPTIONAL and not any(values[pd.notna(values)])):
            continue
        if name in ("estimate", "passage_time") and ends is not None:
            columns[name] = list(map(_arrival, values, *(flat[n] for n in limits[name]), ends))
        elif name in limits:
            columns[name] = list(map(with_limits, values, *(flat[n] for n in limits[name])))
        elif name in ranges:
            stem = name.removesuffix("_start")
            columns[stem] = list(map(from_to, values, flat[ranges[name]]))
        else:
            columns[name] = list(map(_plain, values)) if values.dtype.kind == "f" else list(values)
    varying = {dim: np.asarray(result[dim]) for dim, size in sizes.items() if size != 1}
    index = pd.Index([""])
    if varying:
        index = pd.MultiIndex.from_product(varying.values(), names=list(varying))
    return TextFrame(columns, index.get_level_values(0) if len(varying) == 1 else index)
