"""The quantities that a claim can bound, each with its numerical tolerance."""

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..problem.angles import u_to_log_gap
from ..problem.max_margin import NORMS
from ..problem.models import Model, TwoNeuron
from ..values.rules import Array
from .run import Run

TOLERANCE = 1e-7
_ANGLE_ROUNDING = 1e-15
# A claim reads one norm at a time: by these names, the variable and its label along margin_norm.
MARGINS = {
    f"{norm}_{suffix}": (variable, norm)
    for suffix, variable in (("margin", "normalized_margin"), ("margin_gap", "margin_gap"))
    for norm in NORMS
}


class Quantity(NamedTuple):
    """Something to bound. Margins are differences of ``scale`` applied to value and bound."""

    value: Callable[[Run], Array]
    tolerance: Callable[[Run, Array], Array]
    scale: Callable[[Array], Array] = lambda value: value
    report: Callable[[Array], Array] = lambda bound: bound
    model: type = Model  # The models that have it.


def _over_neurons(values: Array, reduce: Callable[..., Array]) -> Array:
    return reduce(values, axis=0) if values.ndim == 3 else values


def _direction_tolerance(run: Run, u: Array) -> Array:
    """Allow for the errors of angles, which u magnifies; NaN beneath the run's resolution."""
    resolution = run["resolution"]
    unresolved = np.where(resolution == 0, 0.0, resolution * np.cosh(u))
    # Stored angles are rounded near π, and neuron 2's goal lies there.
    start = np.abs(run.u0).max(axis=0) if run.paired else -run.u0
    rounding = sum(np.where(np.isfinite(x), _ANGLE_ROUNDING * np.exp(x), 0.0) for x in (start, -u))
    relative = TOLERANCE * (1 + np.where(np.isinf(u), 0.0, np.abs(u)))
    return np.where(unresolved > 1, np.nan, relative + unresolved + rounding)


def _pair_tolerance(run: Run, _: Array) -> Array:
    return _direction_tolerance(run, run.u).sum(axis=0)


def _norm_tolerance(run: Run, norm: Array) -> Array:
    return TOLERANCE * (1 + np.where(norm == 0, 0.0, np.abs(np.log(norm)))) + run["resolution"]


def _relative_tolerance(run: Run, value: Array) -> Array:
    return (TOLERANCE + run["resolution"]) * np.maximum(np.abs(value), 1e-2)


def _log(size: Array) -> Array:
    """Return ln(size), with -inf for a negative bound: NaN would leave it unjudged."""
    return np.log(np.maximum(size, 0.0))


def _rise(run: Run, values: Array) -> Array:
    return values - run.previous(values)


def _projection_gain(run: Run) -> Array:
    scale = np.maximum(run.norm, run.previous(run.norm))
    return _over_neurons(np.where(scale == 0, 0.0, _rise(run, run.projection) / scale), np.min)


def _rise_tolerance(run: Run, value: Array) -> Array:
    now = np.broadcast_to(_direction_tolerance(run, run.u), run.u.shape)
    return _over_neurons(now + run.previous(now), np.max)


def _plain_tolerance(run: Run, _: Array) -> Array:
    return TOLERANCE + 2 * run["resolution"]


def _kept_cosine(run: Run) -> Array:
    """Return the least cosine among the neurons that were already within a right angle."""
    cosine = np.tanh(run.u)
    arrived = np.logical_or.accumulate(run.previous(cosine) >= 0, axis=-1)
    least = _over_neurons(np.where(arrived, cosine, np.inf), np.min)
    return np.where(least == np.inf, np.nan, least)


QUANTITIES = {
    # u of the neuron nearest to its goal. Bounds are reported as a log_gap.
    "direction": Quantity(
        lambda run: _over_neurons(run.u, np.max), _direction_tolerance, report=u_to_log_gap
    ),
    # The same neuron's log_gap. Its half moves no faster than u, so u's tolerance will do.
    "log_gap": Quantity(
        lambda run: _over_neurons(run["log_gap"], np.min),
        lambda run, _: _direction_tolerance(run, _over_neurons(run.u, np.max)),
        scale=lambda log_gap: log_gap / 2,
    ),
    # The norm of all the weights together.
    "norm": Quantity(
        lambda run: _over_neurons(run.norm, np.hypot.reduce), _norm_tolerance, scale=_log
    ),
    "loss": Quantity(lambda run: run["loss"], _norm_tolerance, scale=_log),
    # On a finite training set.
    **{
        name: Quantity(operator.itemgetter(name), _relative_tolerance)
        for name in ("log_train_loss", "alignment", *MARGINS)
    },
    # Since the last record, for the neuron that did worse: the rise of u, and that of the
    # projection on the goal as a share of the norm.
    "direction_gain": Quantity(
        lambda run: _over_neurons(_rise(run, run.u), np.min), _rise_tolerance
    ),
    "projection_gain": Quantity(_projection_gain, _plain_tolerance),
    "kept_cosine": Quantity(_kept_cosine, _plain_tolerance),
    # u1 + u2 of two neurons, which is 0 when θ1 = θ2.
    "separation": Quantity(lambda run: run.u[0] + run.u[1], _pair_tolerance, model=TwoNeuron),
}
