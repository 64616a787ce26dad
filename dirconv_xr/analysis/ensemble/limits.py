"""Confidence limits from runs of which some are known only to lie within bounds.

The runs lie along the last axis. A lower limit is computed as if each unknown run were as low as it
can be, and an upper limit likewise, so the limits hold wherever those runs really lie.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ...values.rules import Array

FEWEST_RUNS = 3


class Sample(NamedTuple):
    """Each run's value and the bounds on it, which are equal unless it is censored or missing."""

    value: Array  # inf if censored, NaN if missing
    lower: Array
    upper: Array
    counts: Any  # False where there is no run, or only a copy of another

    @classmethod
    def of(cls, values: Array, ends: Any, counts: Any) -> "Sample":
        """Bound the values: inf is right-censored at its entry of ``ends``, and NaN is missing."""
        values, ends, counts = np.broadcast_arrays(values, ends, counts)
        above = np.where(np.isfinite(ends), np.nextafter(ends, np.inf), ends)
        lower = np.where(np.isnan(values), -np.inf, np.where(values == np.inf, above, values))
        return cls(values, lower, np.where(np.isnan(values), np.inf, values), counts)

    def negated(self) -> "Sample":
        """Return the sample of the negative values."""
        return Sample(-self.value, -self.upper, -self.lower, self.counts)

    def minus(self, other: "Sample") -> "Sample":
        """Return the paired differences. One whose sign is unknown counts as missing."""
        with np.errstate(invalid="ignore"):
            lower, upper = self.lower - other.upper, self.upper - other.lower
            value = self.value - other.value
        lower, upper = np.fmax(lower, -np.inf), np.fmin(upper, np.inf)
        value = np.where((lower < 0) & (upper > 0), np.nan, value)
        return Sample(value, lower, upper, self.counts & other.counts)

    def count(self, flags: Any = True) -> Any:
        """Count the flagged runs."""
        return (self.counts & flags).sum(axis=-1)

    @property
    def mostly_missing(self) -> Any:
        """Whether half of the runs or more have no value, so that the rest are no guide."""
        return 2 * self.count(np.isnan(self.value)) >= self.count()


class Estimate(NamedTuple):
    """An estimate and its confidence limits."""

    estimate: Array
    low: Array
    high: Array


# It takes a sample, and the probability with which each limit may be wrong.
Estimator = Callable[[Sample, float], Estimate]


def _sorted(values: Array, counts: Any) -> Array:
    return np.sort(np.where(counts, values, np.nan), axis=-1)


def _at_rank(ordered: Array, rank: Any) -> Array:
    """Interpolate sorted values linearly at a fractional rank, from 0. Infinities propagate."""
    below, above = (
        np.take_along_axis(ordered, np.asarray(whole(rank), int)[..., None], axis=-1)[..., 0]
        for whole in (np.floor, np.ceil)
    )
    return np.where(below == above, below, below * (1 - rank % 1) + above * (rank % 1))


@functools.lru_cache(4096)
def _lower_rank(count: int, quantile: float, tail: float) -> float:
    """Return the rank, from 0, of a quantile's lower limit among this many sorted runs.

    Between two order statistics it is the interpolation of Hettmansperger and Sheather (1986), as
    Nyblom (1992) extended it to any quantile. That assumes a smooth law, so it is used only where
    the inner of the two misses at most twice too often: then no law can make it worse than that.

    If even the least run is too often above the median, the result is -c, and the limit lies c
    times the runs' range below that run. That is exact for a uniform law, and errs on the safe side
    for any other that is symmetric and unimodal.
    """
    if count < FEWEST_RUNS:
        return 0.0
    # The chance that the run of each rank lies above the quantile.
    misses = special.bdtr(np.arange(count), count, quantile)
    rank = int((misses <= tail).sum())
    if not rank:
        return 1 - (misses[0] / tail) ** (1 / (count - 1)) if quantile == 0.5 else -np.inf
    if rank == count or misses[rank] > 2 * tail:
        return rank - 1.0
    inner = (count - rank) * quantile * (tail - misses[rank - 1])
    return float(rank - 1 + inner / (inner + rank * (1 - quantile) * (misses[rank] - tail)))


def _lower_limit(sample: Sample, quantile: float, tail: float) -> Array:
    count, ordered = sample.count(), _sorted(sample.lower, sample.counts)
    rank = np.vectorize(_lower_rank, [float])(count, quantile, tail)
    greatest = np.max(sample.upper, axis=-1, where=sample.counts, initial=-np.inf)
    extended = ordered[..., 0] + rank * (greatest - ordered[..., 0])
    limit = np.where(rank < 0, extended, _at_rank(ordered, np.maximum(rank, 0)))
    return np.where(count < FEWEST_RUNS, np.nan, np.fmax(limit, -np.inf))


def quantile_limits(sample: Sample, tail: float, quantile: float = 0.5) -> Estimate:
    """Estimate a quantile, by default the median, with limits from the order statistics."""
    known = sample.count(~np.isnan(sample.value))
    with np.errstate(invalid="ignore"):
        middle = _at_rank(_sorted(sample.value, sample.counts), np.maximum(known - 1, 0) * quantile)
        low = _lower_limit(sample, quantile, tail)
        high = -_lower_limit(sample.negated(), 1 - quantile, tail)
    return Estimate(np.where(sample.mostly_missing, np.nan, middle), low, high)


def mean_limits(sample: Sample, tail: float) -> Estimate:
    """Estimate the mean, with Student's t limits. One unknown run could move it anywhere: NaN."""
    count, values = sample.count(), np.where(np.isfinite(sample.value), sample.value, np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.sum(values, axis=-1, where=sample.counts) / count
        squares = np.sum((values - mean[..., None]) ** 2, axis=-1, where=sample.counts)
        half = special.stdtrit(count - 1, 1 - tail) * np.sqrt(squares / (count - 1) / count)
    return Estimate(mean, mean - half, mean + half)


def clopper_pearson(hits: Any, count: Any, level: float) -> Estimate:
    """Return the share ``hits / count`` with its exact binomial limits; NaN for a count of 0."""
    tail = (1 - level) / 2
    with np.errstate(invalid="ignore", divide="ignore"):
        low = np.where(hits == 0, 0.0, special.betaincinv(hits, count - hits + 1, tail))
        high = np.where(hits == count, 1.0, special.betaincinv(hits + 1, count - hits, 1 - tail))
        return Estimate(hits / count, *np.where(count > 0, [low, high], np.nan))


def share_limits(sample: Sample, tail: float) -> Estimate:
    """Estimate the mean of zeros and ones, with exact binomial limits."""
    count, ones, zeros = (sample.count(f) for f in (True, sample.value == 1, sample.value == 0))
    share = np.where(sample.mostly_missing, np.nan, ones / np.maximum(ones + zeros, 1))
    low = clopper_pearson(ones, count, 1 - 2 * tail).low
    high = clopper_pearson(count - zeros, count, 1 - 2 * tail).high
    return Estimate(share, *np.where(count > 1, [low, high], np.nan))


def share_difference_limits(differences: Sample, tail: float) -> Estimate:
    """Estimate the difference of two paired shares, from how often each alone is true."""
    gains, losses = (
        share_limits(differences._replace(value=np.clip(sign * differences.value, 0, 1)), tail / 2)
        for sign in (1, -1)
    )
    low, high = gains.low - losses.high, gains.high - losses.low
    return Estimate(gains.estimate - losses.estimate, low, high)


ESTIMATORS: dict[str, Estimator] = {"median": quantile_limits, "mean": mean_limits}
