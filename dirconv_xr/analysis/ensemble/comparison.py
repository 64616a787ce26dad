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
from . import replicates
from .intervals import clopper_pearson, looks_skewed, mean_limits

_POWER = 0.8
_NOTES = replicates.Notes(
    empty="no seed has both values",
    fixed=replicates.NOT_RANDOM,
    single=replicates.ONE_SEED,
    censored="censored runs have no mean difference: read the probability",
    undecided="some pairs are both censored, and probability_high allows for either order",
    skewed="differences look skewed, so the interval may miss: compare logarithms",
    tied="some pairs are tied, which counts against a < b",
    missing="some runs diverged, have no value or no partner, and are left out",
)


def _seeds_for_t_test(effect: Array, level: float) -> Array:
    """Find the fewest pairs at which the t test has the power, for a mean in standard deviations.

    Guenther's approximation is within two of the answer, which the noncentral t law then picks.
    """
    from scipy.stats import nct

    critical = special.ndtri((1 + level) / 2)
    near = np.ceil(((critical + special.ndtri(_POWER)) / effect) ** 2 + critical**2 / 2)
    sizes = np.maximum(near[..., None] + np.arange(-2, 3), 2)
    shift = np.minimum(effect[..., None] * np.sqrt(sizes), 1e3)
    enough = nct.sf(replicates.t_quantile(sizes - 1, level), sizes - 1, shift) >= _POWER
    return np.where(enough, sizes, sizes[..., -1:]).min(axis=-1)


def _seeds_for_sign_test(wins: Any, losses: Any, count: Any, level: float) -> Array:
    """Apply Noether's formula, allowing for the share of pairs that decide nothing."""
    quantiles = special.ndtri((1 + level) / 2) + special.ndtri(_POWER)
    needed = np.ceil(quantiles**2 * (wins + losses) * count / (wins - losses) ** 2)
    return np.where(wins == losses, np.inf, needed)


def _compare(a: Array, b: Array, random: Any, *, level: float) -> tuple[Any, ...]:
    a, b = np.broadcast_arrays(a, b)
    fixed = replicates.fixed_cells(a, random) & replicates.fixed_cells(b, random)
    counts = ~fixed[..., None] | (np.arange(a.shape[-1]) == 0)
    paired = counts & ~np.isnan(a) & ~np.isnan(b)
    infinite = np.isinf(a) | np.isinf(b)
    count, censored, wins, losses, undecided = (
        (paired & flags).sum(axis=-1)
        for flags in (True, infinite, a < b, a > b, infinite & (a == b))
    )
    with np.errstate(all="ignore"):
        differences = np.where(paired, np.where(infinite, np.inf, a - b), np.nan)
        difference, low, high = mean_limits(differences, count, level)
        skewed = looks_skewed(differences, count, difference)
        variance = np.nansum((differences - difference[..., None]) ** 2, axis=-1) / (count - 1)
        effect = np.where(difference == 0, 0.0, np.abs(difference) / np.sqrt(variance))
        needed = np.where(
            censored > 0,
            _seeds_for_sign_test(wins, losses, count, level),
            _seeds_for_t_test(effect, level),
        )
    probability, probability_low, _ = clopper_pearson(wins, count, level)
    probability_high = clopper_pearson(wins + undecided, count, level)[2]
    low, high, probability_low, probability_high, needed = (
        np.where(count > 1, part, np.nan)
        for part in (low, high, probability_low, probability_high, needed)
    )
    missing = counts.sum(axis=-1) - count
    note = _NOTES(
        empty=count == 0,
        fixed=fixed & (count == 1),
        single=~fixed & (count == 1),
        censored=censored > 0,
        undecided=undecided > 0,
        skewed=skewed & (count > 1),
        tied=wins + losses + undecided < count,
        missing=missing > 0,
    )
    probabilities = probability, probability_low, probability_high
    return difference, low, high, *probabilities, needed, count, censored, missing, note


def _paired(a: xr.DataArray, b: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """Put both on the union of their seeds. A side that has no randomness meets every seed."""
    for dim in {*a.dims} & {*b.dims}:
        labelled = dim in a.indexes and dim in b.indexes
        if labelled and dim != "seed" and set(a.indexes[dim]) != set(b.indexes[dim]):
            raise BadValueError(
                f"a and b have different labels along {dim}; select the same ones, or to compare "
                f"two of them one each, as in .sel({dim}={a[dim].values[0].item()!r})"
            )
        if not labelled and a.sizes[dim] != b.sizes[dim]:
            raise BadValueError(f"a and b differ in length along {dim}, which has no labels")
    return xr.align(a, b, join="outer")


def _side(name: str, values: Any) -> xr.DataArray:
    with_seeds = replicates.per_run_values(name, values)
    one_fixed_run = with_seeds.sizes["seed"] == 1 and not replicates.random_flags(values).any()
    if one_fixed_run or ("seed" not in values.dims and "seed" not in values.coords):
        return with_seeds.isel(seed=0, drop=True)
    return with_seeds


def compare(a: xr.DataArray, b: xr.DataArray, level: float = 0.95) -> xr.Dataset:
    """Compare two sets of runs, paired by seed: by how much, how often, and how surely.

    Parameters
    ----------
    a, b : xarray.DataArray
        One value per run, such as ``times.sel(depth=2)`` and ``times.sel(depth=1)``. Other
        dimensions are kept, and broadcast. inf counts as censored, and a pair with NaN is left out.
    level : float, default 0.95
        The confidence level.

    Returns
    -------
    xarray.Dataset
        ``difference``, ``low`` and ``high``: the mean of a − b with its paired t interval; NaN if
        a run is censored. ``probability``, ``probability_low`` and ``probability_high``: the share
        of seeds with a < b, with exact binomial limits. ``seeds_needed``: how many give the paired
        t test (with censored runs, the sign test) 80% power, were the effect as observed. Then
        the pairs' ``n_runs``, ``n_censored`` and ``n_missing``, and a ``note``.

    Examples
    --------
    >>> a = xr.DataArray([1.0, 2.5, 2.0, 4.0], dims="seed")
    >>> found = dc.compare(a, a + [1.0, 2.0, 0.5, -0.5])
    >>> float(found.difference), float(found.probability), int(found.seeds_needed)
    (-0.75, 0.75, 18)
    """
    level = rules.FRACTION("level", level)
    a, b = _side("a", a), _side("b", b)
    what, units = replicates.described_as(a), a.attrs.get("units", "1")
    a, b = _paired(a, b)
    random = replicates.random_flags(a) | replicates.random_flags(b)
    # Arithmetic keeps the coordinates on which both agree.
    both = replicates.per_run_values("a", a.isnull() | b.isnull())
    if "random" in a.coords or "random" in b.coords:
        both = both.assign_coords(random=random)
    outputs = {
        "difference": Output(f"mean of a - b in {what}"),
        **replicates.limit_outputs(level),
        "probability": Output("probability that a < b"),
        **replicates.limit_outputs(level, prefix="probability_"),
        "seeds_needed": Output(f"seeds that would tell a from b with {_POWER:.0%} power"),
        **replicates.COUNTS,
        "note": _NOTES.output(),
    }
    inputs = [(side.variable.astype(float), ["seed"]) for side in (a, b)]
    function = functools.partial(_compare, level=level)
    result = replicates.across(function, both, [*inputs, (random, [])], outputs)
    for name in ("difference", "low", "high"):
        result[name].attrs["units"] = units
    return result
