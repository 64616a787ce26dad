"""How much of an outcome's variance each dimension of a sweep explains: Sobol' indices."""

import functools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from ...values import rules
from ...values.rules import Array
from ..per_run import Output
from . import replicates

# The labels of these are a sample from a population, and those of any other are all there is.
_SAMPLED = ("start_seed", "seed")
_FEWEST_SEEDS = 3
TOO_FEW_SEEDS = f"an interval needs {_FEWEST_SEEDS} seeds"
_NOTES = replicates.Notes(
    censored="censored runs have no variance: cap them first, as in values.clip(max=steps)",
    empty="every seed has a run that diverged or has no value: select the cells that have one",
    constant="the values do not vary",
    fixed=replicates.NOT_RANDOM,
    single="one seed cannot tell its own effect from the others'",
    few=TOO_FEW_SEEDS,
    tails="a few runs hold most of the variance, so the interval may miss: take logarithms",
    missing="seeds with a run that diverged or has no value are left out, in every cell",
)
_ASSUMED_KURTOSIS, _MOST_KURTOSIS = 5.0, 8.0


def _overlap(values: Array, shared: Collection[int], sampled: Collection[int]) -> float:
    """Estimate E[Y·Y'] for two runs that share some factors and draw the others independently.

    It is a U-statistic: independent draws of a sampled factor are distinct seeds. Squared means
    would credit every factor with a part of the seeds' noise.
    """
    partner = values
    for axis, size in enumerate(values.shape):
        if axis not in shared and axis not in sampled:
            partner = partner.mean(axis, keepdims=True)
        elif axis not in shared:
            partner = (partner.sum(axis, keepdims=True) - partner) / (size - 1)
    return float((values * partner).mean())


def _shares(values: Array, sampled: Collection[int]) -> Array:
    """Return each axis's first-order index, and in a second row its total index."""
    axes = set(range(values.ndim))
    values = values - values.mean()
    none, every = _overlap(values, (), sampled), _overlap(values, axes, sampled)
    alone = [_overlap(values, {axis}, sampled) - none for axis in axes]
    total = [every - _overlap(values, axes - {axis}, sampled) for axis in axes]
    return np.array([alone, total]) / (every - none)


def _limits(values: Array, share: Array, sampled: Collection[int], level: float) -> Array:
    """Bound the shares by the jackknife, along each sampled axis in turn.

    Seeds that missed a long tail understate both their variance and its error. So the limits also
    reach as far as a chi-squared interval for the variance of the seeds' means would move them.
    A share is a sum of squared effects, so its upper limit also gains the square of their error.
    """
    axes = set(range(values.ndim))
    whole = _overlap(values, axes, sampled) - _overlap(values, (), sampled)
    squared_error = np.zeros_like(share)
    for axis in (axis for axis in axes - set(sampled) if values.shape[axis] > 1):
        noise = values.mean(tuple(axes - {axis})).var() / whole - share[axis]
        squared_error[axis] = max(noise, 0) / (values.shape[axis] - 1)
    share = np.clip(share, 0, 1)
    variance, freedom, reached = np.zeros_like(share), np.inf, []
    for axis in sampled:
        groups = replicates.jackknife_groups(values.shape[axis])
        again = np.array([_shares(values.compress(kept, axis), sampled)[0] for kept in groups])
        variance += replicates.jackknife_variance(again)
        freedom = min(freedom, len(groups) - 1)
        between = values.mean(tuple(axes - {axis})).var(ddof=1) / whole
        degrees = 2 * (values.shape[axis] - 1) / (_ASSUMED_KURTOSIS - 1)
        for tail in ((1 - level) / 2, (1 + level) / 2):
            extra = min(between, 1) * (degrees / special.chdtri(degrees, tail) - 1)
            reached.append((share + extra * (np.arange(share.size) == axis)) / (1 + extra))
    quantile = replicates.t_quantile(freedom, level)
    half = quantile * np.sqrt(variance)
    reached += [share - half, share + half + quantile**2 * squared_error]
    return np.clip([np.min(reached, axis=0), np.max(reached, axis=0)], 0, 1)


def _complete(values: Array, sampled: Collection[int]) -> Array:
    """Leave out whole seeds until no run is missing, along the axis that loses the fewest."""
    options = [
        values.compress(~np.isnan(np.moveaxis(values, axis, 0)).reshape(size, -1).any(axis=1), axis)
        for axis, size in enumerate(values.shape)
        if axis in sampled
    ]
    return max(options, key=np.size)


def _has_long_tails(values: Array, sampled: Collection[int]) -> bool:
    noise = values - values.mean(tuple(sampled), keepdims=True)
    return bool((noise**4).mean() > _MOST_KURTOSIS * (noise**2).mean() ** 2)


def _variance_shares(
    given: Array, random: Any, *, sampled: Sequence[int], level: float
) -> tuple[Any, ...]:
    """Decompose one cell of the dimensions that are kept. The last axis is the seed's."""
    values, fixed = _complete(given, sampled), replicates.fixed_cells(given, random)
    # Whether a cell depends on the seed is the same for all of its starts, of which some may go.
    random = random.any(tuple(sampled[:-1]), keepdims=True)
    everything = replicates.count_once(np.ones(given.shape, bool), fixed).sum()
    shares, limits = np.full((2, 2, given.ndim), np.nan)
    if not values.size:
        return shares[0], *limits, shares[1], 0, 0, everything, _NOTES(empty=np.ones(given.ndim))
    fixed = replicates.fixed_cells(values, random)
    used, censored = (
        replicates.count_once(flags, fixed).sum() for flags in (~np.isnan(values), np.isinf(values))
    )
    drawn = [axis for axis in sampled if not (axis == given.ndim - 1 and fixed.all())]
    fewest = min((values.shape[axis] for axis in drawn), default=np.inf)
    flags = {"censored": censored > 0, "constant": not censored and not np.ptp(values)}
    if not any(flags.values()):
        values = (values - values.mean()) / np.ptp(values)
        drawn = [axis for axis in drawn if values.shape[axis] > 1]
        shares = _shares(values, drawn)
        flags |= {"fixed": fewest == np.inf, "single": fewest == 1, "few": fewest < _FEWEST_SEEDS}
        if _FEWEST_SEEDS <= fewest < np.inf:
            with np.errstate(all="ignore"):
                limits = _limits(values, shares[0], drawn, level)
            flags["tails"] = _has_long_tails(values, drawn)
        if fewest == 1:
            shares[:] = np.nan
    share, total = np.clip(shares, 0, 1)
    note = _NOTES(missing=np.full(given.ndim, used < everything), **flags)
    return share, *limits, np.maximum(total, share), used, censored, everything - used, note


def _factors(values: xr.DataArray, dims: Any) -> list[str]:
    """Check ``dims``, and add the sampled dimensions, with ``seed`` last."""
    known = [str(dim) for dim in values.dims]
    names = known if dims is None else list(dims) if rules.is_sequence(dims) else [dims]
    for name in (name for name in names if not isinstance(name, str) or name not in known):
        raise rules.unknown("dimension in dims", name, known)
    rules.distinct("dims", names)
    return [*(n for n in names if n not in _SAMPLED), *(n for n in _SAMPLED if n in known)]


def variance_shares(
    values: xr.DataArray, dims: str | Sequence[str] | None = None, level: float = 0.95
) -> xr.Dataset:
    """Split the variance of an outcome among the dimensions of its sweep.

    The shares are Sobol' indices, for a run whose labels are drawn evenly from each dimension and
    whose ``seed`` and ``start_seed`` are fresh. They depend on the ranges swept, and on the scale:
    take logarithms of times and gaps.

    Parameters
    ----------
    values : xarray.DataArray
        One value per run. A seed with NaN in any cell is left out, and inf gives no answer.
    dims : str or sequence of str, optional
        The factors; the default is every dimension. ``seed`` and ``start_seed`` always are
        factors, and other dimensions are kept.
    level : float, default 0.95
        The confidence level.

    Returns
    -------
    xarray.Dataset
        Along ``factor``: the ``share`` that it explains alone, with ``low`` and ``high`` from a
        jackknife over seeds; its ``total_share``, interactions included; and a ``note``. Also
        ``n_runs``, ``n_censored`` and ``n_missing``.

    Examples
    --------
    >>> runs = dc.simulate(dc.Linear([1, 2]), dc.Flow(20), seed=range(8))
    >>> dc.variance_shares(runs.log_gap.isel(time=-1)).factor.values.tolist()
    ['depth', 'seed']
    """
    with_seeds, level = replicates.per_run_values("values", values), rules.FRACTION("level", level)
    factors = _factors(with_seeds, dims)
    # Values without seeds are taken as they are: a function of their labels.
    random = replicates.random_flags(values) & ("seed" in values.dims)
    along = ("factor",)
    what = f"share of the variance of {replicates.described_as(values)}"
    outputs = {
        "share": Output(f"{what} that the factor explains alone", along),
        **replicates.limit_outputs(level, *along),
        "total_share": Output(f"{what} that the factor explains with its interactions", along),
        **replicates.COUNTS,
        "note": _NOTES.output(*along),
    }
    sampled = [axis for axis, name in enumerate(factors) if name in _SAMPLED]
    function = functools.partial(_variance_shares, sampled=sampled, level=level)
    inputs = [(with_seeds.variable.astype(float), factors), (random, factors[:-1])]
    labels = {"factor": factors}
    result = replicates.across(function, with_seeds, inputs, outputs, labels, vectorize=True)
    return result if "seed" in values.dims else result.isel(factor=slice(-1))
