"""The best label along a dimension, and the others that might be."""

import functools
from typing import Any

import numpy as np
import xarray as xr

from ...values import rules
from ...values.errors import BadValueError
from ...values.rules import Array
from ..per_run import Output
from . import censoring, limits, replicates
from .comparison import difference_estimator
from .intervals import interval

_NOTES = replicates.Notes(
    empty="no run has a value, so this label cannot be ruled out",
    hopeless="every run is censored, so no label is best",
)


def _ruled_out(runs: limits.Sample, fixed: Any, tail: float, estimator: limits.Estimator) -> Any:
    """Flag the labels, along the last axis but one, that some rival is surely lower than."""
    beaten = np.zeros(runs.value.shape[:-1], bool)
    for rival in range(runs.value.shape[-2]):
        pairs = limits.Sample(*(part[..., [rival], :] for part in runs)).minus(runs)
        exact = fixed & fixed[..., [rival]]
        beaten |= np.where(exact, pairs.count(pairs.upper < 0) > 0, estimator(pairs, tail).high < 0)
    return beaten


def _best(
    values: Array,
    ends: Array,
    present: Any,
    random: Any,
    *,
    level: float,
    maximize: bool,
    statistic: str,
    estimator: limits.Estimator,
) -> tuple[Any, ...]:
    fixed = replicates.fixed_cells(values, random, present)
    ends = censoring.numeric_ends(ends, censoring.greatest_finite(values, (-2, -1)))
    runs = limits.Sample.of(values, ends, present)
    runs = runs.negated() if maximize else runs
    valued = runs.count(~np.isnan(values)) > 0
    # The best label is lost if any of its rivals seems to beat it, hence Bonferroni's correction.
    tail = (1 - level) / max(values.shape[-2] - 1, 1)
    contender = present.any(axis=-1) & ~_ruled_out(runs, fixed, tail, estimator)
    # A run without a value counts as the worst, or its label could win on the survivors.
    worst = runs._replace(value=runs.upper)
    typical = limits.ESTIMATORS.get(statistic, limits.mean_limits)(worst, tail).estimate
    failures = runs.count(runs.upper == np.inf) / np.maximum(runs.count(), 1)
    order = np.lexsort((failures, np.fmin(typical, np.inf), ~contender, ~valued))
    chosen = valued & (np.arange(values.shape[-2]) == order[..., :1])
    hopeless = ~(runs.value < np.inf).any(axis=-1).any(axis=-1, keepdims=True)
    return chosen & ~hopeless, contender | chosen, _NOTES(empty=~valued, hopeless=hopeless)


def best(
    values: xr.DataArray,
    dim: str,
    level: float = 0.95,
    maximize: bool = False,
    *,
    statistic: str = "median",
    censored_at: float | xr.DataArray | None = None,
) -> xr.Dataset:
    """Find the label with the lowest median, and every other that the seeds cannot rule out.

    A label is ruled out when a rival is surely lower in most seeds: the upper limit of their median
    difference, as in `compare`, is negative. The limits have Bonferroni's correction.

    Parameters
    ----------
    values : xarray.DataArray
        One value per run. A label is ruled out only if it loses wherever the censored and missing
        runs might lie. To count a diverged run as the worst, pass ``values.fillna(np.inf)``.
    dim : str
        The dimension to choose along, such as ``"learning_rate"``. Others are kept.
    level : float, default 0.95
        The probability that the contenders hold a label that no other truly beats.
    maximize : bool, default False
        Whether higher values are better.
    statistic, censored_at
        As for `interval`.

    Returns
    -------
    xarray.Dataset
        Along ``dim``: ``contender``, and ``is_best`` for the contender with the best median, in
        which missing runs count as the worst; for none if every run is censored. Also each label's
        own `interval`.

    Examples
    --------
    >>> loss = [[3.0, 3.2, 3.1, 2.9], [1.0, 1.4, 1.1, 1.2], [1.2, 1.3, 1.0, 1.4]]
    >>> found = dc.best(xr.DataArray(loss, dims=["rate", "seed"]), "rate")
    >>> found.is_best.values, found.contender.values
    (array([False,  True, False]), array([False,  True,  True]))
    """
    values, level = replicates.per_run_values("values", values), rules.FRACTION("level", level)
    if dim == "seed":
        raise BadValueError("dim must not be seed, along which the runs are paired")
    if not isinstance(dim, str) or dim not in values.dims:
        raise rules.unknown("dimension", dim, (str(name) for name in values.dims if name != "seed"))
    names = [*limits.Estimate._fields, *replicates.COUNTS, "is_best", "contender", "note"]
    if renames := replicates.clashing_dims(values, [*names, "censored_at"]):
        values, dim = values.rename(renames), renames.get(dim, dim)
        if isinstance(censored_at, xr.DataArray):
            censored_at = censored_at.rename(
                {n: renames[n] for n in renames.keys() & censored_at.dims}
            )
    own = interval(values, level=level, statistic=statistic, censored_at=censored_at)
    statistic, estimator = difference_estimator(statistic, values)
    outputs = {
        "is_best": Output(f"whether {replicates.described_as(values)} is best here", (dim,), bool),
        "contender": Output(f"in the set that holds the best, at {100 * level:g}%", (dim,), bool),
        "note": _NOTES.output(dim),
    }
    (runs,) = censoring.censored(censored_at, values)
    inputs = [(variable, [dim, "seed"]) for variable in (*runs, replicates.has_run(values))]
    function = functools.partial(
        _best,
        level=level,
        maximize=rules.flag("maximize", maximize),
        statistic=statistic,
        estimator=estimator,
    )
    inputs.append((replicates.random_flags(values), [dim]))
    found = replicates.reduce_dims(function, values, inputs, outputs)
    note = found.variables["note"]
    result = found.drop_vars("note").assign(own.data_vars.variables)
    result["note"] = note.where(note != "", own.variables["note"])
    return result.transpose(*own["estimate"].dims)
