"""The exponent that each law would have at each time. It is flat under the law that holds."""

import functools
from typing import Any

import numpy as np
import xarray as xr

from ...dataset import schema, user_names
from ...problem.angles import log_gap_to_u
from ...theory.asymptotics import LAWS, POWER, STRETCHED
from ...values import rules
from ...values.rules import Array
from ..per_run import Group, Output, map_runs
from ..sparse import on_own_records
from .windows import DECADE, log_resolution

# A difference across close records would be mostly noise, so it spans at least 10% in t.
_HALF_WIDTH = 0.05


def _derivative(log_t: Array, at: Array, values: Array) -> tuple[Array, Array]:
    """Differentiate values that lie at ln t = ``at``. Return where the differences lie, too."""
    index = np.arange(log_t.size)
    before = np.minimum(np.searchsorted(log_t, log_t - _HALF_WIDTH), index - 1)
    after = np.maximum(np.searchsorted(log_t, log_t + _HALF_WIDTH) - 1, index + 1)
    before = np.minimum(np.maximum(before, int(log_t[0] == -np.inf)), index)
    after = np.minimum(after, log_t.size - 1)
    slope = (values[:, after] - values[:, before]) / (at[after] - at[before])
    return (at[after] + at[before]) / 2, slope


@np.errstate(all="ignore")
def _local_exponent(law: int, group: Group) -> list[Any]:
    log_gap, log_t = group.variables["log_gap"], np.log(group.t)
    resolved = np.where(log_gap > log_resolution(group), log_gap, np.nan)
    if law == STRETCHED:
        first = np.take_along_axis(log_gap, np.isfinite(log_gap).argmax(axis=1)[:, None], axis=1)
        u = log_gap_to_u(resolved) if group.angular else first - resolved
        _, exponent = _derivative(log_t, log_t, np.log(np.where(u > 0, u, np.nan)))
    else:
        at, exponent = _derivative(log_t, log_t, -resolved)
        if law != POWER:
            # The slope is exponent / ln(rate·t), so its inverse grows steadily, whatever the rate.
            _, growth = _derivative(log_t, at, 1 / exponent)
            exponent = np.where((exponent > 0) & (growth > 1e-6 / exponent), 1 / growth, np.nan)
    return [np.where(np.isfinite(exponent) & (group.t > 0), exponent, np.nan)]


@user_names.kept_apart
def local_exponent(runs: xr.Dataset, law: str | None = None) -> xr.Dataset:
    """Return each law's local exponent over time. The one that is flat is the law of the gap.

    With the slope m = -d ln gap / d ln t, they are:

    - stretched: d ln u / d ln t. Here u = artanh cos θ, which is about -log_gap/2 once the gap is
      small. After `gap_of`, u is how far log_gap has fallen since the first record.
    - power: m itself.
    - logarithmic: 1 / (d(1/m) / d ln t). As a second derivative it needs a smooth curve.

    Parameters
    ----------
    runs : xarray.Dataset
        Simulated, loaded or imported runs.
    law : {"stretched", "power", "logarithmic"}, optional
        By default all three, along the dimension ``law``.

    Returns
    -------
    xarray.Dataset
        ``exponent`` over time, lazy: differences across the records within 5% of each time, or
        else its neighbours. It is NaN beneath the resolution, for the stretched law while the
        angle is over 90°, and for the logarithmic law unless the slope is falling.
    """
    schema.require_runs(runs)
    if law is None:
        each = xr.concat(
            [local_exponent(runs, name) for name in LAWS], "law", "all", "minimal", "override"
        )
        meaning = schema.Meaning("local exponent of each law")
        return schema.describe(each, {"exponent": meaning})
    law = rules.choose("law", law, LAWS)
    output = {"exponent": Output(f"local exponent of the {law} law", ("time",))}
    function = functools.partial(_local_exponent, LAWS.index(law))
    found = map_runs(
        runs, functools.partial(on_own_records, function), ["log_gap", "resolution"], output
    )
    return found.assign_coords(law=xr.Variable((), law, {"long_name": "law of convergence"}))


def flattest_law(runs: xr.Dataset) -> str:
    """Name the law whose local exponent changes least over the last decade of computed runs."""
    exponents = local_exponent(runs)["exponent"]
    clock = xr.ufuncs.log(runs["flow_time"].where(runs["flow_time"] > 0))
    age = clock.where(exponents.notnull().any("law")).max("time") - clock
    halves = (exponents.where((a <= age) & (age <= a + DECADE / 2)) for a in (0, DECADE / 2))
    late, early = (half.to_series().groupby("law", sort=False).median() for half in halves)
    change = (abs(late - early) / late).where(late > 0)
    return str(change.fillna(np.inf).idxmin())
