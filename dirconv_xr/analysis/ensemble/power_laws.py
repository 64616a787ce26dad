"""How a value scales with the parameters of a sweep."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ...values import rules
from ...values.errors import BadTypeError, BadValueError
from ...values.rules import Array
from ..per_run import Output
from . import replicates, tobit

# A local exponent that changes by less than this over the range is not worth calling curved.
_LEAST_BEND = 0.02
# Draws of a prior never repeat, so their range is unseen once uncensored runs span less of it.
_LEAST_SEEN = 0.8
_NOTES = replicates.Notes(
    negative="values must be positive: for a logarithm such as log_gap, pass its exp",
    unidentified="too few runs are uncensored, at different values of the parameters",
    fixed=replicates.NOT_RANDOM,
    single=replicates.ONE_SEED,
    fragile="too few seeds have uncensored runs to give an interval",
    curved="a power law does not fit: the exponent is an average over this range",
    untested="curvature is not tested: that needs three values, and an interval",
    extrapolated="most runs are censored, so the answer leans on a log-normal law",
    unseen="at some values every run is censored, and the power law is only assumed there",
    zero="values of 0 have no logarithm, and are left out",
    missing=replicates.LEFT_OUT,
)


class _Design(NamedTuple):
    """The logarithms of the parameters, with one row per run and the seed varying fastest."""

    logs: Array
    # How many parameters vary with the seed alone, each of which costs a degree of freedom.
    drawn: int

    @property
    def linear(self) -> Array:
        """A constant, and each logarithm about its mean."""
        return np.column_stack([np.ones(len(self.logs)), self.logs - self.logs.mean(axis=0)])


def _bends(
    design: Array, residuals: Array, censored: Any, weights: Any, freedom: float, level: float
) -> tuple[Any, Any]:
    """Score-test each square and product of the logarithms; return what is curved, and tested.

    The first weighting is the whole sample, and the others, if any, are the jackknife's.
    """
    count = design.shape[1] - 1
    curved, tested, terms = np.zeros(count, bool), np.zeros(count, bool), {}
    for i, j in itertools.combinations_with_replacement(range(count), 2):
        wider = np.column_stack([design, design[:, i + 1] * design[:, j + 1]])
        if tobit.identified(wider, weights).all():
            terms[i, j] = tobit.least_squares(wider, residuals, weights)[:, -1]
            tested[i] |= i == j and tobit.identified(wider, ~censored[None])[0]
    spans = np.ptp(design[:, 1:], axis=0)
    for (i, j), bend in terms.items():
        noise = 0.0
        if len(bend) > 1:
            quantile = replicates.t_quantile(freedom, 1 - (1 - level) / len(terms))
            noise = quantile * math.sqrt(replicates.jackknife_variance(bend[1:]))
        change = abs(bend[0]) * max(spans[i], spans[j]) * (2 if i == j else 1)
        curved[[i, j]] |= abs(bend[0]) > noise and change > _LEAST_BEND
    return curved, tested


def _scaling(
    values: Array, limits: Array, random: Any, *, design: _Design, level: float
) -> tuple[Any, ...]:
    """Fit one cell of the dimensions that are kept. The last axis is the seed's."""
    if (np.isposinf(values) & np.isposinf(limits)).any():
        raise BadValueError(
            "some values are inf, as for runs that never arrive, and leaving them out would bias "
            "the exponents; pass censored_at, the value that they lie beyond, such as the last step"
        )
    fixed, used, censored = replicates.fixed_cells(values, random), values > 0, values > limits
    counts = [replicates.count_once(flags, fixed).sum() for flags in (used, censored, ~used)]
    flags = {
        "negative": (values < 0).any(),
        "zero": (values == 0).any(),
        "missing": np.isnan(values).any(),
    }
    exponent, half = np.full((2, design.logs.shape[1]), np.nan)
    curved, prefactor = np.zeros(exponent.shape, bool), math.nan
    x, y = design.linear[used.ravel()], np.log(np.minimum(values, limits)[used])
    seeds, seed_of_row = np.unique(np.nonzero(used)[-1], return_inverse=True)
    unseen = (censored.any(axis=-1) & (censored == used).all(axis=-1)).any()
    censored, weights = censored[used], np.ones((1, len(y)))
    flags["unidentified"] = (
        not tobit.identified(x, weights * ~censored)[0] and not flags["negative"]
    )
    if not (flags["negative"] or flags["unidentified"]):
        groups = replicates.jackknife_groups(len(seeds))[:, seed_of_row]
        freedom = len(groups) - 1 - design.drawn
        resampled = (
            not fixed.all() and freedom > 0 and tobit.identified(x, groups & ~censored).all()
        )
        weights = np.vstack([weights, groups]) if resampled else weights
        coefficients, residuals = tobit.fit(x, y, censored, weights)
        exponent, tested = coefficients[0, 1:], curved
        with np.errstate(over="ignore"):
            prefactor = np.exp(coefficients[0, 0] - exponent @ design.logs.mean(axis=0))
        if resampled:
            error = np.sqrt(replicates.jackknife_variance(coefficients[1:, 1:]))
            # No number of seeds shows where censored runs lie, and a bend among them may pass the
            # test. So each may be anywhere from its limit to twice as far beyond as the fit has it.
            beyond = np.where(censored, x @ coefficients[0] + residuals[0] - y, 0.0)
            doubt = np.abs(np.linalg.pinv(x)[1:]) @ beyond
            half = np.hypot(replicates.t_quantile(freedom, level) * error, doubt)
        if resampled or fixed.all():
            curved, tested = _bends(x, residuals, censored, weights, freedom, level)
        flags |= {
            "fixed": fixed.all(),
            "single": len(seeds) == 1 and not fixed.all(),
            "fragile": len(seeds) > 1 and not (resampled or fixed.all()),
            "untested": ~(tested | curved),
            "extrapolated": censored.mean() > 0.5,
            "unseen": unseen or (np.ptp(x[~censored], 0) < _LEAST_SEEN * np.ptp(x, 0)).any(),
        }
    note = _NOTES(curved=curved, **flags)
    return exponent, exponent - half, exponent + half, curved, prefactor, *counts, note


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
    for bad in found.values[~((found.values > 0) & np.isfinite(found.values))]:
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


def censoring_limits(values: xr.DataArray, censored_at: Any) -> xr.Variable:
    """Check the argument ``censored_at``; inf stands for none."""
    if censored_at is None:
        return xr.Variable((), np.inf)
    if not isinstance(censored_at, xr.DataArray):
        return xr.Variable((), rules.POSITIVE("censored_at", censored_at))
    limits = None
    if set(censored_at.dims) <= set(values.dims) and censored_at.dtype.kind in "iuf":
        limits = censored_at.reindex_like(values).variable.to_base_variable().compute()
    if limits is None or not (limits > 0).all():
        raise BadValueError(
            "censored_at must have a number above 0 for every label of the values, and no other "
            "dimension, as runs.flow_time.isel(time=-1) has"
        )
    return limits.astype(float)


def scaling(
    values: xr.DataArray,
    against: str | Sequence[str],
    censored_at: float | xr.DataArray | None = None,
    level: float = 0.95,
) -> xr.Dataset:
    """Fit the power law values ≈ prefactor · Π parameter^exponent, allowing for censored runs.

    It is a censored normal (Tobit) regression of the logarithms, which without censoring is least
    squares. The interval is a jackknife over seeds, so runs that share a seed may be correlated.
    It is widened by as much as the answer relies on the law beyond ``censored_at``.

    Parameters
    ----------
    values : xarray.DataArray
        One positive value per run, such as ``hitting_time(runs, 1e-3).passage_time``. NaN and 0
        are left out, and counted.
    against : str or sequence of str
        Numeric coordinates, such as ``"learning_rate"``, ``"distribution_df"`` or the draws of a
        prior. Their dimensions and ``seed`` are used up, and the others are kept.
    censored_at : float or xarray.DataArray, optional
        A value above this, inf included, is known only to lie beyond it.
    level : float, default 0.95
        The confidence level.

    Returns
    -------
    xarray.Dataset
        Along ``parameter``: ``exponent``, ``low``, ``high``, a ``note``, and ``curved``, which is
        true where the exponent changes over the range, by more than 0.02 and beyond noise. Also
        ``prefactor``, ``n_runs``, ``n_censored`` and ``n_missing``.

    Raises
    ------
    ValueError
        If a value is inf and there is no ``censored_at``; for lazy values, when they are computed.

    Examples
    --------
    >>> rate = xr.DataArray([0.01, 0.1, 1.0], coords={"rate": [0.01, 0.1, 1.0]})
    >>> times = xr.DataArray([2.0, 3.0, 5.0], dims="seed") / rate
    >>> dc.scaling(times, "rate").exponent.values.round(6)
    array([-1.])
    """
    values, level = replicates.per_run_values("values", values), rules.FRACTION("level", level)
    found = parameters(values, against)
    swept = {str(dim) for variable in found.values() for dim in variable.dims}
    core = [*(str(dim) for dim in values.dims if dim in swept - {"seed"}), "seed"]
    sizes = {dim: values.sizes[dim] for dim in core}
    logs = np.log(np.column_stack([v.set_dims(sizes).values.ravel() for v in found.values()]))
    design = _Design(logs, sum(variable.dims == ("seed",) for variable in found.values()))
    if not tobit.identified(design.linear, np.ones((1, len(logs))))[0]:
        raise BadValueError(
            f"{' and '.join(found)} vary together, so their exponents cannot be told apart; "
            "leave one out of against"
        )
    along = ("parameter",)
    outputs = {
        "exponent": Output(f"scaling exponent of {replicates.described_as(values)}", along),
        **replicates.limit_outputs(level, *along),
        "curved": Output("whether a power law is rejected", along, bool),
        "prefactor": Output("fitted value where every parameter is 1"),
        **replicates.COUNTS,
        "note": _NOTES.output(*along),
    }
    inputs = [
        (values.variable.astype(float), core),
        (censoring_limits(values, censored_at), core),
        (replicates.random_flags(values), core[:-1]),
    ]
    function = functools.partial(_scaling, design=design, level=level)
    labels = {"parameter": list(found)}
    return replicates.across(function, values, inputs, outputs, labels, vectorize=True)
