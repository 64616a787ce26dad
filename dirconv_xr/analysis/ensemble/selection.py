"""The best label along a dimension, and the others that might be."""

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
from .intervals import interval

_NOTES = replicates.Notes(
    empty="no run has a value, so this label is not compared",
    others_empty="labels without a value are not compared",
    hopeless="every run is censored, so no label is best",
    single="one seed rules nothing out (rename the dimension of independent runs to seed)",
    censored="censored runs have no mean, so this label is compared by sign tests",
    missing="some runs diverged or have no value, and cannot count in this label's favour",
)


def _beats(rival: Array, values: Array, exact: Any, labels: Any, level: float) -> Any:
    """Test whether one label is lower than each of the others, paired by seed.

    It is the t test where the differences are finite and vary, and else the sign test. A rival
    loses the seeds that it lacks, or it could win on its survivors alone.
    """
    differences = np.where(rival == values, 0.0, np.where(np.isnan(rival), np.inf, rival - values))
    differences = np.where(np.isnan(values), np.nan, differences)
    count = (~np.isnan(differences)).sum(axis=-1)
    wins, losses = (differences < 0).sum(axis=-1), (differences > 0).sum(axis=-1)
    mean = np.nansum(differences, axis=-1) / count
    variance = np.nansum((differences - mean[..., None]) ** 2, axis=-1) / (count - 1)
    by_mean = special.stdtr(count - 1, mean / np.sqrt(variance / count))
    by_sign = special.bdtr(losses, wins + losses, 0.5)
    varies = np.isfinite(mean) & (np.fmax.reduce(differences, -1) > np.fmin.reduce(differences, -1))
    # Bonferroni's correction for the best label's rivals is enough for the sign test, which is
    # exact. Skew makes the t test too eager, so that is corrected for all ordered pairs.
    corrected = (labels - 1) * np.where(varies, labels * by_mean, by_sign)
    return np.where(exact, wins > 0, (corrected < 1 - level) & (wins > 0))


def _best(values: Array, random: Any, *, level: float) -> tuple[Any, ...]:
    fixed, lacking = replicates.fixed_cells(values, random), np.isnan(values)
    present = ~lacking.all(axis=-1)
    labels = present.sum(axis=-1, keepdims=True)
    contender, usable = present.copy(), values < np.inf
    # One run at -inf, as for a gap of 0, must not outweigh all the others.
    lowest = np.min(values, (-2, -1), keepdims=True, where=np.isfinite(values), initial=np.inf)
    with np.errstate(all="ignore"):
        for rival in range(values.shape[-2]):
            exact = fixed & fixed[..., [rival]]
            contender &= ~_beats(values[..., [rival], :], values, exact, labels, level)
        mean = np.where(usable, np.maximum(values, lowest), 0.0).sum(axis=-1) / usable.sum(axis=-1)
    perfect, failures = (values == -np.inf).sum(axis=-1), (~usable).sum(axis=-1)
    winner = np.lexsort((-perfect, mean, failures, ~contender, ~present))[..., :1]
    chosen = present & (np.arange(present.shape[-1]) == winner)
    hopeless = present & ~usable.any(axis=-1).any(axis=-1, keepdims=True)
    is_best = chosen & ~hopeless
    missing = replicates.count_once(lacking, fixed)
    note = _NOTES(
        empty=~present,
        others_empty=is_best & ~present.all(axis=-1, keepdims=True),
        hopeless=hopeless,
        single=~fixed & ((~lacking).sum(axis=-1) == 1),
        censored=np.isinf(values).any(axis=-1) & ~fixed,
        missing=present & (missing > 0),
    )
    return is_best, contender | chosen, missing, note


def best(values: xr.DataArray, dim: str, level: float = 0.95, maximize: bool = False) -> xr.Dataset:
    """Find the label with the lowest mean, and every other that the seeds cannot rule out.

    A label is ruled out when another beats it in a one-sided paired t test, with Bonferroni's
    correction. Where runs are censored or missing, the sign test takes its place.

    Parameters
    ----------
    values : xarray.DataArray
        One value per run. inf counts as censored. A run with NaN never counts in its label's
        favour, and a label with no values at all is not compared. In choosing ``is_best``, -inf
        counts as the lowest finite value of any label.
    dim : str
        The dimension to choose along, such as ``"learning_rate"``. Others are kept.
    level : float, default 0.95
        The probability that the contenders hold the truly best label.
    maximize : bool, default False
        Whether higher values are better.

    Returns
    -------
    xarray.Dataset
        Along ``dim``: ``contender``, and ``is_best`` for the contender with the fewest failed runs
        and then the best mean; for none if every run is censored. Also each label's own `interval`,
        ``n_missing`` and a ``note``.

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
    sign = -1.0 if rules.flag("maximize", maximize) else 1.0
    outputs = {
        "is_best": Output(f"whether {replicates.described_as(values)} is best here", (dim,), bool),
        "contender": Output(f"in the set that holds the best, at {100 * level:g}%", (dim,), bool),
        "n_missing": replicates.COUNTS["n_missing"]._replace(dims=(dim,)),
        "note": _NOTES.output(dim),
    }
    inputs = [(sign * values.variable, [dim, "seed"]), (replicates.random_flags(values), [dim])]
    found = replicates.across(functools.partial(_best, level=level), values, inputs, outputs)
    own = interval(values, level=level).drop_vars("note")
    result = found.assign({name: own.variables[name] for name in own.data_vars})
    order = ["is_best", "contender", *own.data_vars, "n_missing", "note"]
    return result[order].transpose(*own["estimate"].dims)
