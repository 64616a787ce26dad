"""Properties of a loss, a teacher or an activation, found numerically: it may be a user's."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ...compiling.jit import allocating
from ...problem.activations import Activation
from ...problem.losses import NO_TAIL, LossFunction, Tail, evaluate
from ...problem.teachers import Teacher
from ...values.rules import Array
from ..batches import flip_probabilities

_DISTANCES = np.geomspace(1e-30, 1e30, 601)
_MARGINS = np.geomspace(1e-6, 1e12, 1001)


@allocating
def _evaluate_all(loss: Any, margins: Array) -> Array:
    result = np.empty((2, margins.size))
    for i in range(margins.size):
        result[0, i], result[1, i] = evaluate(loss, margins[i])
    return result


def evaluate_all(loss: LossFunction, margins: Array) -> Array:
    """Return the values and the slopes at margins of any shape, along a new first axis."""
    return _evaluate_all(loss.record, margins.ravel()).reshape(2, *margins.shape)


@functools.lru_cache(maxsize=256)
def underflow_margin(loss: LossFunction) -> float:
    """Return the margin from which the square of the slope underflows; inf if it never does."""
    sizes = np.abs(evaluate_all(loss, _MARGINS)[1])
    # A slope that drops straight to 0, as the hinge's does, is 0 in truth.
    tiny = (sizes > 0) & (sizes < 1e-150)
    return float(_MARGINS[tiny.argmax()]) if tiny.any() else math.inf


@functools.lru_cache(maxsize=256)
def tail_of(loss: LossFunction) -> Tail:
    """Find where a loss is an exponential to within rounding, and its rate."""
    if math.isinf(end := underflow_margin(loss)):
        return NO_TAIL
    margins = end * np.array([1 / 8, 1 / 3, 1, -1 / 8])
    with np.errstate(divide="ignore"):
        logs = np.log(np.abs(evaluate_all(loss, margins)[1]))
    rates = (logs[0] - logs[1:]) / (margins[1:] - margins[0])
    if not math.isclose(rates[0], rates[1], rel_tol=1e-12):
        return Tail(-math.inf, end, math.nan)
    low = margins[-1] if math.isclose(rates[2], rates[1], rel_tol=1e-12) else -math.inf
    return Tail(float(low), float(margins[0]), float(f"{rates[1]:.13g}"))


def _first_change(values: Array, size: float) -> float:
    """Return the least of `_DISTANCES` where the values differ from the first by over ``size``."""
    changed = np.abs(values - values[0]) > size
    return float(_DISTANCES[changed.argmax()]) if changed.any() else math.inf


def _teacher_sharpness(teacher: Teacher) -> float:
    """Return the inverse of the distance over which label noise falls off; 0 if it is constant."""
    chances = flip_probabilities(teacher.record, _DISTANCES)
    return 0.5 / _first_change(chances, np.ptp(chances) / 4)


def _loss_sharpness(loss: LossFunction) -> float:
    """Return how many times faster than the logistic's a loss's slope changes near 0; 1 or more."""
    slopes = [evaluate_all(loss, side * _DISTANCES)[1] for side in (1, -1)]
    size = max(abs(slope[0]) for slope in slopes) / 2
    return max(1.0, *(0.5 / _first_change(slope, size) for slope in slopes)) if size else 1.0


@functools.lru_cache(maxsize=256)
def growth_degree(loss: LossFunction) -> float:
    """Return k for a loss that grows as |z|^k, and inf for one that outgrows every such power."""
    sizes = np.abs(evaluate_all(loss, np.array([1e6, -1e6, 1e7, -1e7]))[0])
    near, far = sizes.reshape(2, 2).max(axis=1)
    if not far < 1e200:
        return math.inf
    return max(round(math.log10(far / near), 2), 0.0) if near and far else 0.0


def is_bounded(activation: Activation) -> bool:
    """Tell whether an activation levels off on both sides."""
    near, far = (max(abs(activation.activate(side * z)[0]) for side in (1, -1)) for z in (50, 500))
    return far < 1.1 * near


@functools.lru_cache(maxsize=256)
def slope_jumps(loss: LossFunction) -> tuple[tuple[float, float, float], ...]:
    """List the jumps of the slope, as (margin, right - left slope, slope there - left slope)."""
    found = []
    for kink in map(float, loss.kinks):
        beside = 1e-13 * max(abs(kink), 1e-100)
        before, at, after = evaluate_all(loss, kink + beside * np.arange(-1, 2))[1]
        if abs(after - before) > 1e-9:
            found.append((kink, float(after - before), float(at - before)))
    return tuple(found)


class Roughness(NamedTuple):
    """The kinks and the steepness of the integrand, which decide where Gauss panels end."""

    levels: Array  # The sizes of the output at which it has a kink, apart from 0, increasing.
    of_loss: float  # Per unit of the output.
    of_teacher: float  # Per unit of x1.
    exponential: bool  # Whether the loss outgrows every power.


@functools.lru_cache(maxsize=256)
def roughness(teacher: Teacher, loss: LossFunction, unit: float = 1.0) -> Roughness:
    """Describe a loss under a teacher who reads v·x = unit·x1."""
    levels = np.setdiff1d(np.abs(np.array(loss.kinks, float)), [0.0])
    exponential = math.isinf(growth_degree(loss))
    sharpness = unit * _teacher_sharpness(teacher)
    return Roughness(levels, _loss_sharpness(loss), sharpness, exponential)
