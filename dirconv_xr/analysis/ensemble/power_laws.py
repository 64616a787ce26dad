"""How a value scales with the parameters of a sweep."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from ...values import rules
from ...values.errors import BadTypeError, BadValueError
from ...values.rules import Array
from ..per_run import Output
from . import censoring, limits, regression, replicates

# A local exponent that changes by less than this over the range is not worth calling curved.
_LEAST_BEND = 0.02
# The share of seeds that may be censored or missing at either end of the range that is fitted.
_MOST_UNKNOWN = {"median": 0.2, "mean": 0.0}
# A prior's draws never repeat, so the end of their range is this share of them.
_END_SHARE = 0.2
_NOTES = replicates.Notes(
    negative="values must be positive: for a logarithm such as log_gap, pass its exp",
    unknown="too few runs have a known value, at different values of the parameters",
    **{name: replicates.REASONS[name] for name in ("fixed", "few", "open")},
    untested="curvature is not tested: that needs three values, and finite limits",
)


def _ends_of_range(logs: Array, kept: Any) -> list[Any]:
    """Mark the kept runs at the low end of one parameter, and those at its high end."""
    share = 0.0 if (logs == logs[:1]).all() else _END_SHARE
    low, high = np.quantile(logs[kept], [share, 1 - share])
    return [kept & (logs <= low), kept & (logs >= high)]


def _known_range(runs: limits.Sample, logs: Array, most_unknown: float) -> Any:
    """Mark the runs to fit: cut off the worst end of a parameter's range, while one is too unknown.

    Where many runs are censored, an exponent could only be assumed.
    """
    kept, unknown = runs.counts, ~np.isfinite(runs.value)
    while (kept & unknown).any():
        cuttable = [
            end
            for column in np.moveaxis(logs, -1, 0)
            for end in _ends_of_range(column, kept)
            if (end & unknown).any(axis=1).sum() > most_unknown * end.any(axis=1).sum()
            and regression.identified(logs[kept & ~end])
        ]
        if not cuttable:
            break
        kept = kept & ~max(cuttable, key=lambda end: unknown[end].mean())
    return kept


def _curvature(
    runs: limits.Sample, logs: Array, tail: float, statistic: str, exact: bool
) -> tuple[Any, Any]:
    """Test each square and product of the logarithms. Flag the parameters: curved, and tested."""
    count, used = logs.shape[-1], logs[runs.counts]
    curved, tested, centred = np.zeros(count, bool), np.zeros(count, bool), logs - used.mean(axis=0)
    terms = {
        (i, j): np.dstack([logs, centred[..., i] * centred[..., j]])
        for i, j in itertools.combinations_with_replacement(range(count), 2)
    }
    terms = {pair: x for pair, x in terms.items() if regression.identified(x[runs.counts])}
    for (i, j), x in terms.items():
        bend, low, high = regression.slopes(runs, x, tail / len(terms), statistic)[:, -1]
        low, high = (bend, bend) if exact else (low, high)
        change = abs(bend) * np.ptp(used[:, [i, j]], axis=0).max() * (2 if i == j else 1)
        curved[[i, j]] |= (low > 0 or high < 0) and change > _LEAST_BEND
        tested[i] |= i == j and np.isfinite([low, high]).all()
    return curved, tested


def _logarithms(values: Array, ends: Array, present: Any) -> limits.Sample:
    """Return the sample of logarithms. A value of 0 has none, and counts as missing."""
    ends = censoring.numeric_ends(ends, censoring.greatest_finite(values, None))
    with np.errstate(divide="ignore"):
        logs = np.log(np.where(values > 0, values, np.nan)), np.log(np.maximum(ends, 0))
    return limits.Sample.of(*logs, present)


def _scaling(
    values: Array, ends: Array, present: Any, random: Any, *, x: Array, level: float, statistic: str
) -> tuple[Any, ...]:
    """Fit one cell of the dimensions that are kept. ``x`` has the axes (seed, cell, parameter)."""
    fixed, seeds = replicates.fixed_cells(values, random, present), values.shape[-1]
    exact = bool(fixed.all() and (x == x[:1]).all())
    distinct = replicates.independent(present, fixed)
    used = distinct if exact else present
    runs = _logarithms(*(part.reshape(-1, seeds).T for part in (values, ends, used)))
    counts = replicates.counts_of(_logarithms(values.ravel(), ends.ravel(), distinct.ravel()))
    logs, tail, count = np.log(x), (1 - level) / 2, x.shape[-1]
    found, span, prefactor = np.full((3, count), np.nan), np.full((2, count), np.nan), np.nan
    curved = tested = np.zeros(count, bool)
    negative = (values < 0).any()
    if not negative and regression.identified(logs[runs.counts & np.isfinite(runs.value)]):
        runs = runs._replace(counts=_known_range(runs, logs, _MOST_UNKNOWN[statistic]))
        found = regression.slopes(runs, logs, tail, statistic)
        span = np.array([x[runs.counts].min(axis=0), x[runs.counts].max(axis=0)])
        curved, tested = _curvature(runs, logs, tail, statistic, exact)
        if np.isfinite(found[0]).all():
            rest = (runs.value - logs @ found[0])[runs.counts & ~np.isnan(runs.value)]
            with np.errstate(over="ignore"):
                prefactor = np.exp(np.median(rest) if statistic == "median" else rest.mean())
    note = _NOTES(
        negative=negative,
        unknown=np.isnan(found[0]),
        fixed=exact,
        few=np.isnan(found[1]),
        open=np.isinf(found[1:]).any(axis=0),
        untested=~(tested | curved),
    )
    return *found, *span, curved, prefactor, *counts, note


def _parameter(values: xr.DataArray, name: Any) -> xr.Variable:
    """Return a coordinate that a power can be taken of."""
    varying = [str(n) for n, c in values.coords.items() if c.ndim and n != "seed"]
    numeric = [n for n in varying if values[n].dtype.kind in "iuf"]
    if not isinstance(name, str) or name == "seed" or name not in values.coords:
        raise rules.unknown("coordinate in against", name, numeric)
    found = values.coords[name].variable.to_base_variable().compute()
    if found.dtype.kind not in "iuf":
        raise BadTypeError(
            f"{name} has labels that are not numbers; choose from {numeric}, or give it numbers "
            "with assign_coords"
        )
    if not (valid := (found.values > 0) & np.isfinite(found.values)).all():
        bad = found.values[~valid][0]
        raise BadValueError(
            f"{name} must be finite and above 0 for a power law; select the runs without {bad:g}"
        )
    if np.unique(found.values).size < 2:
        raise BadValueError(f"{name} has just one value here; sweep it, or leave it out of against")
    return found.astype(float)


def parameters(values: xr.DataArray, against: Any) -> dict[str, xr.Variable]:
    """Check the argument ``against``, and return the coordinates that it names."""
    names = list(against) if rules.is_sequence(against) else [against]
    found = {name: _parameter(values, name) for name in names}
    rules.distinct("against", names)
    return found


def scaling(
    values: xr.DataArray,
    against: str | Sequence[str],
    censored_at: float | xr.DataArray | None = None,
    level: float = 0.95,
    *,
    statistic: str = "median",
) -> xr.Dataset:
    """Fit the power law values ≈ prefactor · Π parameter^exponent, over the range that is known.

    Each seed has its own least-squares slopes of the logarithms, and an exponent is their median,
    with the limits of `interval`. For a parameter that each seed has one value of, such as a
    prior's draw, it is the slope of a median regression across the seeds.

    The ends of a parameter's range at which over a fifth of the seeds are censored or missing are
    cut off. The limits allow for wherever the remaining such runs might lie.

    Parameters
    ----------
    values : xarray.DataArray
        One positive value per run, such as ``hitting_time(runs, 1e-3).passage_time``. A value of 0
        counts as missing.
    against : str or sequence of str
        Numeric coordinates, such as ``"learning_rate"``, ``"distribution_df"`` or the draws of a
        prior. Their dimensions and ``seed`` are used up, and the others are kept.
    censored_at, level, statistic
        As for `interval`. The mean is that of the slopes, over the range where all runs are known.

    Returns
    -------
    xarray.Dataset
        Along ``parameter``: ``exponent``, ``low`` and ``high``; the range that they are about,
        from ``range_start`` to ``range_end``; a ``note``; and ``curved``, which is true where the
        exponent changes over that range, by more than 0.02 and beyond noise, with the parameter
        itself or with another. Also ``prefactor``, and the whole sweep's ``n_runs``,
        ``n_censored`` and ``n_missing``.

    Examples
    --------
    >>> rate = xr.DataArray([0.01, 0.1, 1.0], coords={"rate": [0.01, 0.1, 1.0]})
    >>> times = xr.DataArray([2.0, 3.0, 5.0], dims="seed") / rate
    >>> dc.scaling(times, "rate").exponent.values.round(6)
    array([-1.])
    """
    values, level = replicates.per_run_values("values", values), rules.FRACTION("level", level)
    statistic = rules.choose("statistic", statistic, limits.ESTIMATORS)
    found = parameters(values, against)
    swept = {str(dim) for variable in found.values() for dim in variable.dims}
    core = [*(str(dim) for dim in values.dims if dim in swept - {"seed"}), "seed"]
    sizes = {dim: values.sizes[dim] for dim in core}
    columns = [v.set_dims(sizes).values.reshape(-1, sizes["seed"]).T for v in found.values()]
    x = np.dstack(columns)
    if not regression.identified(np.log(x).reshape(-1, len(found))):
        raise BadValueError(
            f"{' and '.join(found)} vary together, so their exponents cannot be told apart; "
            "leave one out of against"
        )
    along = ("parameter",)
    outputs = {
        "exponent": Output(f"scaling exponent of {replicates.described_as(values)}", along),
        **replicates.limit_outputs(level, *along),
        "range_start": Output("least value of the parameter that was fitted", along),
        "range_end": Output("greatest value of the parameter that was fitted", along),
        "curved": Output("whether a power law is rejected", along, bool),
        "prefactor": Output("fitted value where every parameter is 1"),
        **replicates.COUNTS,
        "note": _NOTES.output(*along),
    }
    (runs,) = censoring.censored(censored_at, values)
    inputs = [(variable, core) for variable in (*runs, replicates.has_run(values))]
    inputs.append((replicates.random_flags(values), core[:-1]))
    function = functools.partial(_scaling, x=x, level=level, statistic=statistic)
    labels = {"parameter": list(found)}
    return replicates.reduce_dims(function, values, inputs, outputs, labels, vectorize=True)
