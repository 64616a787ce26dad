"""The test for runs without a trusted reference: whether the mean margin is negative."""

import math
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from ...values.rules import Array
from ..per_run import Group, Output, map_runs
from .reference import first_and_last

# At a large norm only misclassified samples move a run. Until each run expects this many, most
# have met none, and the spread over seeds collapses.
ENOUGH_MISCLASSIFIED = 10.0
# Margins are skewed, by rare samples and at the noise floor. Skewness shifts a t statistic by
# order 1/√n (Edgeworth expansion), so critical values are multiplied by 1 + this/√n.
SKEWNESS_GUARD = 4.0
# With fewer runs, even all of them lying on one side is no surprise at the 5% level.
FEWEST_FOR_NOISE = 5


def _share_summed(group: Group) -> list[Array]:
    log_gap = group.variables["log_gap"]
    log_gap = log_gap.reshape(-1, *log_gap.shape[-2:]).min(axis=0)
    share = 2 * np.arcsin(np.minimum(np.exp(log_gap / 2) / math.sqrt(2), 1)) / math.pi
    # Of the two ends of each interval, the smaller share counts.
    least = np.fmin(share, np.concatenate([share[:, :1], share[:, :-1]], axis=1))
    return [np.nancumsum(least * np.diff(group.time, prepend=0), axis=1)]


def misclassified(runs: xr.Dataset, batch_size: xr.Variable) -> xr.Variable:
    """Return how many of a run's samples so far it expects to have misclassified: θ/π of them."""
    output = {"share": Output("misclassified share, summed over the steps", ("time",))}
    found = map_runs(runs, _share_summed, ["log_gap"], output, neurons_together=True)
    return found["share"].variable * batch_size


def _critical(count: Any, tested: Any, level: float) -> Array:
    """Return Student's one-sided critical values, with Bonferroni's correction over time."""
    share = (1 - level) / np.maximum(tested.sum(axis=-1, keepdims=True), 1)
    pairs = np.stack(np.broadcast_arrays(count - 1, share), axis=-1)[tested]
    # Only a few distinct quantiles are needed, and each is slow.
    distinct, which = np.unique(pairs, axis=0, return_inverse=True)
    critical = np.full(count.shape, np.nan)
    critical[tested] = -special.stdtrit(*distinct.T)[which.ravel()]
    return critical


def _t_statistic(count: Any, total: Array, squares: Array) -> Array:
    with np.errstate(all="ignore"):
        mean = total / count
        statistic: Array = mean / np.sqrt(np.maximum(squares / count - mean**2, 0) / (count - 1))
    return statistic


def _decide(*arrays: Any, time: Array, level: float) -> tuple[Any, ...]:
    *sums, evidence, noisy = arrays
    *sums, evidence = np.broadcast_arrays(*sums, evidence, noisy[..., None])[:-1]
    count, least, n_judged, noisy = sums[0], sums[3], sums[4], noisy[..., None]
    testable = (count > 1) & (time > 0) & ~(evidence < ENOUGH_MISCLASSIFIED)
    guard = 1 + SKEWNESS_GUARD / np.sqrt(np.maximum(count, 1))
    negative = _t_statistic(*sums[:3]) < -guard * _critical(count, testable, level)
    # Without noise no test is needed: any negative margin is a violation.
    tested = np.where(noisy, testable, (count > 0) & (time > 0))
    broken = np.where(noisy, negative, least < 0)

    # Dips are put down to noise only if even the plain t test rejects at no time.
    judged = (n_judged > 0) & (time > 0)
    suspect = _t_statistic(*sums[4:7]) < -_critical(n_judged, judged & (n_judged > 1), level)
    enough = (testable & (count >= FEWEST_FOR_NOISE)).any(axis=-1)
    only_noise = noisy[..., 0] & enough & ~suspect.any(axis=-1)
    return (
        only_noise,
        *first_and_last(tested, time),
        *first_and_last(broken, time),
        *first_and_last(judged, time),
    )


def mean_test(checks: xr.Dataset, counts: xr.Variable, level: float) -> dict[str, xr.Variable]:
    """Run a one-sided t test of the mean of margin + allowance, at each time.

    Returns whether the dips are ``only_noise``, and the ranges of the times that were ``tested``,
    ``violated`` and ``judged``.
    """

    def sums(values: xr.Variable) -> list[xr.Variable]:
        values = values.where(counts).clip(-1e100, 1e100)
        return [values.count("seed"), values.sum("seed"), (values**2).sum("seed")]

    excess = checks["margin"].variable + checks["tolerance"].variable
    allowance = checks["allowance"]
    allowed = excess + allowance.variable
    evidence = checks["misclassified"].variable
    series = [
        *sums(allowed),
        allowed.fillna(np.inf).min("seed"),
        *sums(excess + allowance.variable.fillna(0)),
        evidence.set_dims({**evidence.sizes, **checks["time"].sizes}).mean(
            {"seed"} & {*evidence.dims}
        ),
    ]
    noisy = checks["noisy"].variable
    names = [f"{n}_{end}" for n in ("tested", "violated", "judged") for end in ("from", "until")]
    found = xr.apply_ufunc(
        _decide,
        *(values.chunk({"time": -1}) if values.chunks else values for values in series),
        noisy.any({"seed"} & {*noisy.dims}),
        kwargs={"time": checks["time"].values, "level": level},
        input_core_dims=[["time"]] * len(series) + [[]],
        output_core_dims=[[]] * (1 + len(names)),
        output_dtypes=[bool] + [float] * len(names),
        dask="parallelized",
        keep_attrs=False,
    )
    return dict(zip(["only_noise", *names], found, strict=True))
