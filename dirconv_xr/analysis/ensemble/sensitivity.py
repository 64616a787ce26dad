"""How much of an outcome's variance each dimension of a sweep explains: Sobol' indices."""

import functools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ...values import rules
from ...values.rules import Array
from ..per_run import Output
from . import replicates

# Random factors, whose labels are a sample. Any other dimension is a fixed factor.
_SAMPLED = ("start_seed", "seed")
_NOTES = replicates.Notes(
    empty="every seed has a run that diverged or has no value: select the cells that have one",
    censored="censored runs have no variance: cap them first, as in values.clip(max=steps)",
    constant="the values do not vary",
    single="one seed cannot tell its own effect from the others'",
)


def _mean_product(values: Array, shared: Collection[int], sampled: Collection[int]) -> float:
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
    none, every = _mean_product(values, (), sampled), _mean_product(values, axes, sampled)
    alone = [_mean_product(values, {axis}, sampled) - none for axis in axes]
    total = [every - _mean_product(values, axes - {axis}, sampled) for axis in axes]
    return np.array([alone, total]) / (every - none)


def _drop_incomplete_seeds(values: Array, sampled: Collection[int]) -> Array:
    """Leave out whole seeds until no run is missing, along the axis that loses the fewest."""
    options = [
        values.compress(~np.isnan(np.moveaxis(values, axis, 0)).reshape(size, -1).any(axis=1), axis)
        for axis, size in enumerate(values.shape)
        if axis in sampled
    ]
    return max(options, key=np.size)


def _count_runs(flags: Any, fixed: Any) -> Any:
    """Count flagged runs. Where the seed has no effect, all seeds count as one run."""
    return np.where(fixed, flags[..., 0], flags.sum(axis=-1)).sum()


def _variance_shares(given: Array, random: Any, *, sampled: Sequence[int]) -> tuple[Any, ...]:
    """Decompose one cell of the dimensions that are kept. The last axis is the seed's."""
    everything = _count_runs(np.ones(given.shape, bool), replicates.fixed_cells(given, random))
    values, shares = _drop_incomplete_seeds(given, sampled), np.full((2, given.ndim), np.nan)
    if not values.size:
        return *shares, 0, 0, everything, _NOTES(empty=np.ones(given.ndim, bool))
    # Whether a cell depends on the seed is the same for all of its starts, of which some may go.
    fixed = replicates.fixed_cells(values, random.any(tuple(sampled[:-1]), keepdims=True))
    used, censored = (_count_runs(flags, fixed) for flags in (~np.isnan(values), np.isinf(values)))
    drawn = [axis for axis in sampled if not (axis == given.ndim - 1 and fixed.all())]
    flags = {
        "censored": np.full(given.ndim, censored > 0),
        "constant": not censored and not np.ptp(values),
        "single": any(values.shape[axis] == 1 for axis in drawn),
    }
    if not (censored or flags["constant"] or flags["single"]):
        shares = _shares((values - values.mean()) / np.ptp(values), drawn)
    share, total = np.clip(shares, 0, 1)
    return share, np.maximum(total, share), used, censored, everything - used, _NOTES(**flags)


def _factors(values: xr.DataArray, dims: Any) -> list[str]:
    """Check ``dims``, and add the sampled dimensions, with ``seed`` last."""
    known = [str(dim) for dim in values.dims]
    names = known if dims is None else list(dims) if rules.is_sequence(dims) else [dims]
    if unknown := [name for name in names if not isinstance(name, str) or name not in known]:
        raise rules.unknown("dimension in dims", unknown[0], known)
    rules.distinct("dims", names)
    return [*(n for n in names if n not in _SAMPLED), *(n for n in _SAMPLED if n in known)]


def variance_shares(values: xr.DataArray, dims: str | Sequence[str] | None = None) -> xr.Dataset:
    """Split the variance of an outcome among the dimensions of its sweep.

    The shares are Sobol' indices, for a run whose labels are drawn evenly from each dimension and
    whose ``seed`` and ``start_seed`` are fresh. They depend on the ranges swept, and on the scale:
    take logarithms of times and gaps. They have no confidence limits, since one rare seed can hold
    most of a variance, and no sample that lacks it could show that.

    Parameters
    ----------
    values : xarray.DataArray
        One value per run. A seed with NaN in any cell is left out, and inf gives no answer.
    dims : str or sequence of str, optional
        The factors; the default is every dimension. ``seed`` and ``start_seed`` always are
        factors, and other dimensions are kept.

    Returns
    -------
    xarray.Dataset
        Along ``factor``: the ``share`` that it explains alone; its ``total_share``, interactions
        included; and a ``note`` where they are NaN. Also ``n_runs``, ``n_censored`` and
        ``n_missing``.

    Examples
    --------
    >>> runs = dc.simulate(dc.Linear([1, 2]), dc.Flow(20), seed=range(8))
    >>> dc.variance_shares(runs.log_gap.isel(time=-1)).factor.values.tolist()
    ['depth', 'seed']
    """
    with_seeds = replicates.per_run_values("values", values)
    factors = _factors(with_seeds, dims)
    # Values without seeds are taken as they are: a function of their labels.
    random = replicates.random_flags(values) & ("seed" in values.dims)
    along = ("factor",)
    what = f"share of the variance of {replicates.described_as(values)}"
    outputs = {
        "share": Output(f"{what} that the factor explains alone", along),
        "total_share": Output(f"{what} that the factor explains with its interactions", along),
        **replicates.COUNTS,
        "note": _NOTES.output(*along),
    }
    sampled = [axis for axis, name in enumerate(factors) if name in _SAMPLED]
    function = functools.partial(_variance_shares, sampled=sampled)
    inputs = [(with_seeds.variable.astype(float), factors), (random, factors[:-1])]
    labels = {"factor": factors}
    result = replicates.reduce_dims(function, with_seeds, inputs, outputs, labels, vectorize=True)
    return result if "seed" in values.dims else result.isel(factor=slice(-1))
