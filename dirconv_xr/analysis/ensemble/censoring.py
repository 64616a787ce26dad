"""Right-censoring. A run that has not arrived is known only to lie beyond a value, its *end*."""

from typing import Any

import numpy as np
import xarray as xr

from ...values import rules
from ...values.errors import BadValueError
from ...values.rules import Array

# The coordinate of `hitting_time` that has the ends of each of its variables.
WATCHED = {
    "passage_time": "watched_until",
    "hit_time": "watched_until",
    "passage_flow_time": "watched_until_flow_time",
    "hit_flow_time": "watched_until_flow_time",
}
# A key of those variables' encoding. xarray keeps an encoding through selections and drops it in
# arithmetic, so it is there only while the values are in the units of the coordinate.
ENDS_KEY = "censored_at"

_NUMBER = rules.number("a number", np.isfinite)


def _given(values: xr.DataArray, censored_at: Any) -> xr.Variable:
    if not isinstance(censored_at, xr.DataArray):
        return xr.Variable((), float(_NUMBER("censored_at", censored_at)))
    if set(censored_at.dims) <= set(values.dims) and censored_at.dtype.kind in "iuf":
        found = censored_at.reindex_like(values).variable.to_base_variable().compute()
        if found.notnull().all():
            return found.astype(float)
    raise BadValueError(
        "censored_at must have a number for every label of the values, and no other dimension, "
        "as runs.flow_time.isel(time=-1) has"
    )


def _watched(values: xr.DataArray, name: Any) -> xr.Variable | None:
    return values[name].variable.to_base_variable() if name in values.coords else None


def censored(censored_at: Any, *arrays: xr.DataArray) -> list[tuple[xr.Variable, xr.Variable]]:
    """Return the values of arrays that are to be compared, inf where censored, and their ends.

    An end of -inf says that nothing is known. One of inf says only that the run lies above every
    finite value, which `numeric_ends` makes a number.
    """
    clocks = [_watched(array, WATCHED.get(str(array.name))) for array in arrays]
    found = []
    for array, clock in zip(arrays, clocks, strict=True):
        values = array.variable.to_base_variable().astype(float)
        ends = _watched(array, array.encoding.get(ENDS_KEY))
        if censored_at is not None:
            given = _given(array, censored_at)
            values = values.where(~(values > given), np.inf).transpose(*values.dims)
            ends = given if ends is None else ends.where(ends < given, given)
        elif ends is None and clock is not None:
            # These are arrivals on another scale, such as their logarithms, so only their order
            # is known: a run that was watched the longest lies above all that arrived.
            ends = xr.full_like(clock, np.inf, float)
            for other in (other for other in clocks if other is not None):
                ends = ends.where(clock >= other.max(), -np.inf)
        elif ends is None:
            mixed = "watched_until" in array.coords  # Such as arrivals times each batch size.
            ends = xr.Variable((), -np.inf if mixed else np.inf)
        found.append((values, ends.astype(float).fillna(-np.inf)))
    return found


def greatest_finite(values: Array, axis: int | tuple[int, ...] | None = -1) -> Any:
    """Return the greatest finite value along the axes, which are kept; -inf if there is none."""
    return np.max(values, axis, keepdims=True, where=np.isfinite(values), initial=-np.inf)


def numeric_ends(ends: Array, greatest: Any) -> Array:
    """Replace ends of inf, which mean "above every finite value", by the greatest such value."""
    return np.where(ends == np.inf, greatest, ends)
