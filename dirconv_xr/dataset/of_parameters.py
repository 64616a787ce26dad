"""Measurements that are functions of a run's parameters and its data, the users' own among them.

Each takes `Snapshots`, and returns an array whose first axis is their times.
"""

import itertools
from typing import Any

import numpy as np

from ..engines.general.snapshots import Snapshots
from ..problem.angles import to_u, u_to_angle
from ..problem.frame import length
from ..problem.max_margin import NORMS
from ..problem.record import Function
from ..problem.setting import Setting
from ..values import tensors
from ..values.errors import BadTypeError, BadValueError
from ..values.rules import Array, complaint


def margin_norms(setting: Setting) -> tuple[str, ...]:
    """Name the norms of a setting's margin: the spectral one only where there are matrices."""
    vectors = setting.outputs == 1 and (
        setting.model.linear or all(min((1, *shape)[-2:]) == 1 for shape in setting.shapes)
    )
    return NORMS[:3] if vectors else NORMS


def _norms(arrays: list[Array], count: int) -> Array:
    """Return the first of `NORMS` of all the arrays together, along (time, norm).

    Three are by entries. The spectral one is the largest of the matrices' own.
    """
    sizes = np.abs(np.hstack([a.reshape(len(a), np.prod(a.shape[1:])) for a in arrays]))
    largest = sizes.max(axis=1)
    unit = np.where(largest, largest, 1.0)  # Squares in this unit neither overflow nor underflow.
    found = [sizes.sum(axis=1), unit * np.linalg.norm(sizes / unit[:, None], axis=1), largest]
    if count > len(found):
        matrices = ((a if a.ndim == 3 else a[:, None]) / unit[:, None, None] for a in arrays)
        grams = (m @ m.mT if m.shape[1] < m.shape[2] else m.mT @ m for m in matrices)
        found.append(unit * np.sqrt(np.max([np.linalg.eigvalsh(g)[:, -1] for g in grams], axis=0)))
    return np.column_stack(found)


def parameter_norm(snapshots: Snapshots) -> Array:
    """Return ‖θ‖."""
    return _norms([snapshots.flats], 3)[:, 1]


def normalized_margin(snapshots: Snapshots) -> Array:
    """Divide the least margin by the predictor's norm, or by the parameters' to their degree."""
    model, count = snapshots.setting.model, len(margin_norms(snapshots.setting))
    if not model.linear and model.degree is None:
        return np.full((len(snapshots.flats), count), np.nan)
    arrays = [snapshots.predictor] if model.linear else snapshots.params
    degree = 1 if model.linear else model.degree
    with np.errstate(all="ignore"):
        return snapshots.training.least_margin[:, None] / _norms(arrays, count) ** degree


def max_margin_angle(snapshots: Snapshots) -> Array:
    """Return the angle from the predictor to the ℓ2 max-margin direction."""
    best = snapshots.data.max_margin("l2").direction
    weights = snapshots.predictor.reshape(-1, best.size)
    along = weights @ best
    return u_to_angle(to_u(np.column_stack([along, length(weights - along[:, None] * best)])))


def _pair_imbalance(lower: Array, upper: Array) -> Array:
    """Return the Frobenius norm of upperᵀ·upper - lower·lowerᵀ, for stacks of matrices."""
    if upper.shape[1] + lower.shape[2] < lower.shape[1]:
        # Both act within a few directions of a wide layer, and QR finds a basis of those.
        both: Any = np.linalg.qr(np.concatenate([upper.mT, lower], axis=2), mode="r")
        upper, lower = both[..., : upper.shape[1]].mT, both[..., upper.shape[1] :]
    return np.linalg.norm(upper.mT @ upper - lower @ lower.mT, axis=(1, 2))


def imbalance(snapshots: Snapshots) -> Array:
    """Return the largest imbalance between neighbouring layers."""
    pairs = itertools.pairwise(snapshots.params[: snapshots.setting.depth])
    with np.errstate(over="ignore"):
        found = [_pair_imbalance(*pair) for pair in pairs]
    return np.max([np.zeros(len(snapshots.flats)), *found], axis=0)


def call_recorded(name: str, function: Function, params: list[Array]) -> Array:
    """Call a user's function on copies of the parameters, and check what it returns."""
    returned = function([array.copy() for array in params])
    try:
        return np.asarray(tensors.plain(returned)).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        wanted = "a real number or an array of them"
        raise BadTypeError(complaint(f"what record's {name!r} returns", wanted, returned)) from None


def recorded_shape(name: str, function: Function, setting: Setting) -> tuple[int, ...]:
    """Find the shape of what a user's function returns, by trying it on random parameters."""
    rng = np.random.default_rng(0)
    params = [rng.standard_normal(shape) for shape in setting.shapes]
    with np.errstate(all="ignore"):
        return call_recorded(name, function, params).shape


def recorded(name: str, function: Function, snapshots: Snapshots) -> Array:
    """Call a user's function at each time."""
    found = [
        call_recorded(name, function, list(params))
        for params in zip(*snapshots.params, strict=True)
    ]
    if len(shapes := {values.shape for values in found}) > 1:
        raise BadValueError(f"record's {name!r} must always return one shape; got {sorted(shapes)}")
    if not found:
        return np.empty((0, *recorded_shape(name, function, snapshots.setting)))
    return np.array(found)
