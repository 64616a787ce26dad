"""Compare two cells, paired by seed."""

import functools
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from ...values import rules
from ...values.errors import BadValueError
from ...values.rules import Array
from ..per_run import Output
from . import censoring, limits, replicates

_POWER = 0.8
_NOTES = replicates.Notes(
    **replicates.REASONS
    | {
        "empty": "no seed has a known difference",
        "missing": "half of the differences or more are not known",
    }
)


def _seeds_for_t_test(found: limits.Estimate, count: Any, level: float) -> Array:
    """Find the fewest pairs at which the t test has the power, were the mean as found.

    Guenther's approximation is within two of the answer, which the noncentral t law then picks.
    """
    from scipy.stats import nct

    error = (found.high - found.estimate) / special.stdtrit(count - 1, (1 + level) / 2)
    effect = np.where(found.estimate == 0, 0.0, np.abs(found.estimate) / error / np.sqrt(count))
    critical = special.ndtri((1 + level) / 2)
    near = np.ceil(((critical + special.ndtri(_POWER)) / effect) ** 2 + critical**2 / 2)
    sizes = np.maximum(near[..., None] + np.arange(-2, 3), 2)
    shift = np.minimum(effect[..., None] * np.sqrt(sizes), 1e3)
    enough = nct.sf(special.stdtrit(sizes - 1, (1 + level) / 2), sizes - 1, shift) >= _POWER
    return np.where(enough, sizes, sizes[..., -1:]).min(axis=-1)


def _seeds_for_sign_test(wins: Any, losses: Any, count: Any, level: float) -> Array:
    """Apply Noether's formula, allowing for the share of pairs that decide nothing."""
    quantiles = special.ndtri((1 + level) / 2) + special.ndtri(_POWER)
    needed = np.ceil(quantiles**2 * (wins + losses) * count / (wins - losses) ** 2)
    return np.where(wins == losses, np.inf, needed)


def difference_estimator(statistic: Any, *sides: xr.DataArray) -> tuple[str, limits.Estimator]:
    """Check ``statistic``, and return its name and its estimator for paired differences."""
    statistic = rules.choose("statistic", statistic, limits.ESTIMATORS)
    if all(side.dtype == bool for side in sides):
        return "share", limits.share_difference_limits
    return statistic, limits.ESTIMATORS[statistic]


def _compare(
    a: Array,
    a_ends: Array,
    b: Array,
    b_ends: Array,
    present: Any,
    random: Any,
    *,
    level: float,
    statistic: str,
    estimator: limits.Estimator,
) -> tuple[Any, ...]:
    a, b, present = np.broadcast_arrays(a, b, present)
    fixed = replicates.fixed_cells(a, random, present) & replicates.fixed_cells(b, random, present)
    counts, tail = replicates.independent(present, fixed), (1 - level) / 2
    greatest = np.maximum(censoring.greatest_finite(a), censoring.greatest_finite(b))
    first, second = (
        limits.Sample.of(values, censoring.numeric_ends(ends, greatest), counts)
        for values, ends in ((a, a_ends), (b, b_ends))
    )
    pairs = first.minus(second)
    found = estimator(pairs, tail)
    less = np.where(np.isnan(pairs.value), np.nan, pairs.value < 0)
    probability = limits.share_limits(pairs._replace(value=less), tail)
    with np.errstate(all="ignore"):
        if statistic == "mean":
            needed = _seeds_for_t_test(found, pairs.count(), level)
        else:
            wins, losses = pairs.count(pairs.value < 0), pairs.count(pairs.value > 0)
            needed = _seeds_for_sign_test(wins, losses, pairs.count(), level)
    missing = np.isnan(a) | np.isnan(b)
    tally = (~missing, ~missing & (np.isinf(a) | np.isinf(b)), missing)
    note = _NOTES(**replicates.reasons(pairs, found, fixed, statistic))
    needed = np.where(pairs.count() > 1, needed, np.nan)
    return *found, *probability, needed, *map(pairs.count, tally), note


def _paired(a: xr.DataArray, b: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """Put both on the union of their seeds, and mark in ``has_run`` those that each has."""
    for dim in {*a.dims} & {*b.dims}:
        labelled = dim in a.indexes and dim in b.indexes
        if labelled and dim != "seed" and set(a.indexes[dim]) != set(b.indexes[dim]):
            raise BadValueError(
                f"a and b have different labels along {dim}; select the same ones, or to compare "
                f"two of them one each, as in .sel({dim}={a[dim].values[0].item()!r})"
            )
        if not labelled and a.sizes[dim] != b.sizes[dim]:
            raise BadValueError(f"a and b differ in length along {dim}, which has no labels")
    a, b = (
        side.assign_coords(has_run=replicates.has_run(side).set_dims(side.sizes)) for side in (a, b)
    )
    return xr.align(a, b, join="outer", fill_value={"has_run": False, "random": False})


def _side(name: str, values: Any) -> xr.DataArray:
    """Check one side. A single run without randomness loses its seed, to meet every other."""
    with_seeds = replicates.per_run_values(name, values)
    one_fixed_run = with_seeds.sizes["seed"] == 1 and not replicates.random_flags(values).any()
    if one_fixed_run or ("seed" not in values.dims and "seed" not in values.coords):
        return with_seeds.isel(seed=0, drop=True)
    return with_seeds


def compare(
    a: xr.DataArray,
    b: xr.DataArray,
    level: float = 0.95,
    *,
    statistic: str = "median",
    censored_at: float | xr.DataArray | None = None,
) -> xr.Dataset:
    """Compare two sets of runs, paired by seed: by how much, how often, and how surely.

    Parameters
    ----------
    a, b : xarray.DataArray
        One value per run, such as ``times.sel(depth=2)`` and ``times.sel(depth=1)``. Other
        dimensions are kept, and broadcast. Only the seeds that both ran are compared. The limits
        allow for wherever a censored or missing run might lie.
    level, statistic, censored_at
        As for `interval`.

    Returns
    -------
    xarray.Dataset
        ``difference``, ``low`` and ``high``: the median of a − b, or for booleans the difference
        of their shares. ``probability``, ``probability_low`` and ``probability_high``: the share of
        seeds with a < b, with exact binomial limits. ``seeds_needed``: how many give the sign test
        (for a mean, the t test) 80% power, were the effect as observed. Then the pairs' ``n_runs``,
        ``n_censored`` and ``n_missing``, and a ``note``.

    Examples
    --------
    >>> a = xr.DataArray([1.0, 2.5, 2.0, 4.0], dims="seed")
    >>> found = dc.compare(a, a + [1.0, 2.0, 0.5, -0.5])
    >>> float(found.difference), float(found.probability), int(found.seeds_needed)
    (-0.75, 0.75, 32)
    """
    level = rules.FRACTION("level", level)
    a, b = _side("a", a), _side("b", b)
    statistic, estimator = difference_estimator(statistic, a, b)
    what, units = replicates.described_as(a), a.attrs.get("units", "1")
    a, b = _paired(a, b)
    runs = [variable for side in censoring.censored(censored_at, a, b) for variable in side]
    present = replicates.has_run(a) & replicates.has_run(b)
    random = replicates.random_flags(a) | replicates.random_flags(b)
    # Arithmetic keeps the coordinates on which both agree. It would compute lazy ones to compare.
    a, b = (side.drop_vars(censoring.WATCHED.values(), errors="ignore") for side in (a, b))
    both = replicates.per_run_values("a", a.isnull() | b.isnull())
    if "random" in a.coords or "random" in b.coords:
        both = both.assign_coords(random=random)
    outputs = {
        "difference": Output(f"{statistic} of a - b in {what}"),
        **replicates.limit_outputs(level),
        "probability": Output("probability that a < b"),
        **replicates.limit_outputs(level, prefix="probability_"),
        "seeds_needed": Output(f"seeds that would tell a from b with {_POWER:.0%} power"),
        **replicates.COUNTS,
        "note": _NOTES.output(),
    }
    inputs = [(variable, ["seed"]) for variable in (*runs, present)]
    function = functools.partial(_compare, level=level, statistic=statistic, estimator=estimator)
    result = replicates.reduce_dims(function, both, [*inputs, (random, [])], outputs)
    for name in ("difference", "low", "high"):
        result[name].attrs["units"] = units
    return result
