"""From verdicts on single runs to statements about the ensemble."""

from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from ...core import rules
from ...core.errors import BadTypeError, BadValueError
from ...core.rules import Array
from ..ensemble.intervals import counted
from ..per_run import Output, labelled

_OUTPUTS = {
    "probability": Output("share of the judged runs that break the bound"),
    "low": Output("lower limit of the exact binomial interval"),
    "high": Output("upper limit of the exact binomial interval"),
    "n_runs": Output("number of runs that hold or are violated"),
    "n_violations": Output("number of runs that are violated"),
    "n_undecided": Output("number of runs with the verdict no_data, such as diverged ones"),
    "beyond_noise": Output("whether the mean margin is negative beyond noise and step size"),
    "tested_from": Output("first time at which the mean margin was tested"),
    "tested_until": Output("last time at which the mean margin was tested"),
    "covered": Output("whether the claim promises anything for these runs"),
}


def _binomial(hits: Any, count: Any, level: float) -> tuple[Array, Array, Array]:
    """Return the share and its Clopper-Pearson interval."""
    tail = (1 - level) / 2
    with np.errstate(invalid="ignore", divide="ignore"):
        low = np.where(hits == 0, 0.0, special.betaincinv(hits, count - hits + 1, tail))
        high = np.where(hits == count, 1.0, special.betaincinv(hits + 1, count - hits, 1 - tail))
        low, high = (np.where(count > 0, limit, np.nan) for limit in (low, high))
        return hits / count, low, high


def _mean_is_negative(
    count: Any, total: Array, squares: Array, noisy: Any, time: Array, level: float
) -> tuple[Any, ...]:
    """Run a one-sided t test at each time, with Bonferroni's correction for their number."""
    tested = (count > noisy[..., None]) & (time > 0)
    with np.errstate(all="ignore"):
        mean = total / count
        error = np.sqrt(np.maximum(squares / count - mean**2, 0.0) / (count - 1))
        share = (1 - level) / tested.sum(axis=-1, keepdims=True)
        # Only a few distinct quantiles are needed, and each is slow.
        pairs = np.broadcast_to(count + 1j * share, mean.shape)[tested & (count > 1)]
        distinct, which = np.unique(pairs, return_inverse=True)
        critical = np.zeros(mean.shape)
        critical[tested & (count > 1)] = special.stdtrit(distinct.real - 1, distinct.imag)[which]
        negative = tested & (mean < np.where(count > 1, critical * error, 0.0))
    first = np.where(tested, time, np.inf).min(axis=-1)
    last = np.where(tested, time, -np.inf).max(axis=-1)
    return negative.any(axis=-1), *(np.where(tested.any(axis=-1), x, np.nan) for x in (first, last))


def _sums_over_seeds(checks: xr.Dataset, counts: xr.Variable) -> list[xr.Variable]:
    """Return the number, sum and sum of squares of the margins, with what is allowed for added."""
    parts = (checks[name].variable for name in ("margin", "allowance", "tolerance"))
    excess = sum(parts, start=xr.Variable((), 0.0)).where(counts).clip(-1e100, 1e100)
    return [excess.count("seed"), excess.sum("seed"), (excess**2).sum("seed")]


def violations(checks: xr.Dataset, level: float = 0.95) -> xr.Dataset:
    """Say how often each bound is broken over seeds, and whether noise alone explains it.

    A valid bound touches the flow at its anchors, so most SGD runs dip under it by chance.
    ``beyond_noise`` asks instead whether the mean margin is negative: a one-sided t test at each
    time, corrected for their number, that allows for the bias of finite steps and of noise, and
    keeps to the times when the flow's gap is over 100 times SGD's noise floor.

    Parameters
    ----------
    checks : xarray.Dataset
        The result of `check`.
    level : float, default 0.95
        The confidence level. False alarms have a probability of at most ``1 - level``.

    Returns
    -------
    xarray.Dataset
        ``probability`` with its exact binomial limits ``low`` and ``high``; ``n_runs``,
        ``n_violations`` and ``n_undecided``; ``covered``; and ``beyond_noise`` with the range of
        times tested, ``tested_from`` and ``tested_until``. Those are NaN if no test was possible,
        as with one SGD run, or SGD on inputs that are not spherical.
    """
    needed = ("verdict", "margin", "allowance", "tolerance", "covered")
    if not isinstance(checks, xr.Dataset) or any(name not in checks for name in needed):
        raise BadTypeError("checks must be the result of check(runs), with all its variables")
    if "time" not in checks.dims:
        raise BadValueError("checks must have a time dimension; select with a list, as in time=[5]")
    level = rules.FRACTION("level", level)
    if "seed" not in checks.dims:
        checks = checks.drop_vars("seed", errors="ignore").expand_dims("seed")
    counts, verdict = counted(checks, "seed"), checks["verdict"].variable
    broken, held, undecided = (
        ((verdict == word) & counts).sum("seed") for word in ("violated", "holds", "no_data")
    )
    options: dict[str, Any] = {
        "dask": "parallelized",
        "output_core_dims": [[]] * 3,
        "keep_attrs": False,
    }
    shares = xr.apply_ufunc(
        _binomial,
        broken,
        broken + held,
        kwargs={"level": level},
        output_dtypes=[float] * 3,
        **options,
    )
    noisy = (
        checks["random"].variable.astype(bool)
        if "random" in checks.coords
        else xr.Variable((), True)
    )
    sums = [s.chunk({"time": -1}) if s.chunks else s for s in _sums_over_seeds(checks, counts)]
    test = xr.apply_ufunc(
        _mean_is_negative,
        *sums,
        noisy,
        kwargs={"time": checks["time"].values, "level": level},
        input_core_dims=[["time"]] * 3 + [[]],
        output_dtypes=[bool, float, float],
        **options,
    )
    covered = checks["covered"].variable.isel(seed=0, missing_dims="ignore")
    results = (*shares, broken + held, broken, undecided, *test, covered)
    ordered = (v.set_dims(broken.sizes) for v in results)
    return labelled(checks, dict(zip(_OUTPUTS, ordered, strict=True)), _OUTPUTS)
