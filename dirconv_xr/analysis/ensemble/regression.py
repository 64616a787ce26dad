"""Slopes of runs against their parameters, with limits that allow for censored and missing runs.

Runs have the axes (seed, cell), and their parameters ``x`` the axes (seed, cell, parameter).
"""

from typing import Any

import numpy as np
from scipy import special

from ...values.rules import Array
from .limits import ESTIMATORS, Sample

_ROUNDING = 1e-9


def _with_constant(x: Array) -> Array:
    return np.concatenate([np.ones((*x.shape[:-1], 1)), x], axis=-1)


def identified(x: Array) -> bool:
    """Tell whether these rows of parameters determine a constant and a slope for each."""
    count = x.shape[1]
    return len(x) > count and np.linalg.matrix_rank(x - x.mean(axis=0), _ROUNDING) == count


def _within_seeds(runs: Sample, x: Array) -> Sample:
    """Fit each seed by least squares. The result has the axes (constant and slopes, seed)."""
    design = _with_constant(x - x[runs.counts].mean(axis=0)) * runs.counts[..., None]
    weights = np.linalg.pinv(design, _ROUNDING)
    full_rank = np.einsum("spc,scp->s", weights, design) > design.shape[-1] - 0.5
    weights = weights.swapaxes(0, 1)
    matters = np.abs(weights) > _ROUNDING

    def summed(if_positive: Array, if_negative: Array) -> Any:
        return np.sum(weights * np.where(weights > 0, if_positive, if_negative), -1, where=matters)

    with np.errstate(invalid="ignore"):
        value = summed(runs.value, runs.value)
        lower, upper = summed(runs.lower, runs.upper), summed(runs.upper, runs.lower)
    return Sample(value, lower, upper, np.broadcast_to(full_rank, value.shape))


def _least_absolute_deviations(design: Array, y: Array) -> Array:
    """Return the coefficients of a median regression, from its dual linear program."""
    from scipy.optimize import linprog

    dual = linprog(-y, A_eq=design.T, b_eq=np.zeros(design.shape[1]), bounds=(-1, 1))
    return -np.asarray(dual.eqlin.marginals)


def _weighted_rank(values: Array, weights: Array, rank: float) -> float:
    """Return the least value at which the weights so far pass ``rank``."""
    order = np.argsort(values)
    return float(values[order][np.searchsorted(weights[order].cumsum(), rank, "right")])


def _least_squares(design: Array, y: Array, critical: float) -> Array:
    """Return the slopes, and in two more rows Student's limits; unbounded if a y is unknown."""
    if not np.isfinite(y).all():
        return np.tile([[np.nan], [-np.inf], [np.inf]], design.shape[1] - 1)
    inverse, freedom = np.linalg.pinv(design), max(len(design) - design.shape[1], 1)
    fit = inverse @ y
    half = critical * np.sqrt(((y - design @ fit) ** 2).sum() / freedom * (inverse**2).sum(axis=1))
    return np.array([fit, fit - half, fit + half])[:, 1:]


def _across_seeds(seeds: Sample, x: Array, tail: float, statistic: str) -> Array:
    """Regress one value per seed on parameters with the axes (seed, parameter).

    The median's limits invert the sign-score test of each slope, with the other coefficients held
    at their estimates. That needs no law of the errors, nor a constant spread. With too few seeds
    the test rejects no slope, and the limits reach to Student's and to the most extreme seed's.
    """
    (value, lower, upper), x = (part[seeds.counts] for part in seeds[:3]), x[seeds.counts]
    found, known = np.full((3, x.shape[1]), np.nan), np.isfinite(value)
    enough = known.all() if statistic == "mean" else 2 * known.sum() > known.size
    if not (enough and identified(x[known])):
        return found
    design = _with_constant(x - x.mean(axis=0))
    inverse, freedom = np.linalg.pinv(design), len(design) - design.shape[1]
    critical = special.stdtrit(freedom, 1 - tail)
    student = _least_squares(design, value, critical)
    if statistic == "mean" or not freedom:
        return student
    bounded = np.isfinite(lower)
    fit = _least_absolute_deviations(design[bounded], lower[bounded])
    found[0] = fit[1:]
    for j, row in enumerate(inverse[1:]):
        # What the other parameters leave unexplained of this one.
        own = row / (row @ row)
        used = np.abs(own) > _ROUNDING
        # Each seed's residual changes sign at one slope, which for an unknown run is a range.
        turns = fit[j + 1] + (np.array([lower, upper]) - design @ fit)[:, used] / own[used]
        weights = np.abs(own[used])
        rank = (weights.sum() - critical * np.sqrt(own @ own)) / 2
        low = _weighted_rank(turns.min(axis=0), weights, rank)
        high = -_weighted_rank(-turns.max(axis=0), weights, rank)
        if rank < 0:
            low, high = min(low, student[1, j]), max(high, student[2, j])
        found[1:, j] = low, high
    return found


def slopes(runs: Sample, x: Array, tail: float, statistic: str) -> Array:
    """Return each parameter's slope, and in two more rows its lower and upper limits."""
    counts = runs.counts[..., None]
    greatest = np.max(x, axis=1, where=counts, initial=-np.inf)
    within = (counts & (x < greatest[:, None])).any(axis=(0, 1))
    own, found = _within_seeds(runs, x[..., within]), np.empty((3, x.shape[-1]))
    found[:, within] = ESTIMATORS[statistic](Sample(*(part[1:] for part in own)), tail)
    if not within.all():
        heights = Sample(*(part[0] for part in own))
        found[:, ~within] = _across_seeds(heights, greatest[:, ~within], tail, statistic)
    found[0, np.isinf(found[0])] = np.nan
    return found
