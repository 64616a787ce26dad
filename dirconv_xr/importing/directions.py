"""The columns that can give a direction, and the smallest angle that each can tell from 0."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..dataset.precision import SINGLE, Rounding, cosine_error, fits_single
from ..problem.angles import angle_to_u, log_gap_to_u
from ..values.rules import Array

# Computing a direction leaves this many units of rounding in it.
UNITS_OF_ERROR = 4
# Single precision can put a cosine or an angle this far outside its range.
_OVERSHOOT = 1e-6


class Direction(NamedTuple):
    """One way to write a direction down."""

    low: float
    high: float
    to_u: Callable[[Array], Array]
    resolution: Callable[[Array, Rounding], float]
    to_goal: bool  # Whether it is measured to each neuron's goal, and not to the target.


def rounding_of_all(values: Array, type_name: str) -> Rounding:
    """Examine everything that was given: however few, values that float32 holds came from it."""
    found = Rounding.of(values, type_name)
    return found._replace(epsilon=max(found.epsilon, SINGLE if fits_single(values) else 0.0))


def _angle_of(gap: float) -> float:
    return math.sqrt(2 * gap)


def _of_log_gap(log_gap: Array, rounding: Rounding) -> float:
    gap = np.exp(log_gap)
    with np.errstate(invalid="ignore"):
        return _angle_of(cosine_error(gap, gap * rounding.error(log_gap - 1)))


def _of_angle(angle: Array, rounding: Rounding) -> float:
    near = np.minimum(angle, math.pi - angle)
    inherited = cosine_error(2 * np.sin(near / 2) ** 2, 2 * near * rounding.error(angle))
    return max(UNITS_OF_ERROR * rounding.epsilon, rounding.decimal / 2, _angle_of(inherited))


def _of_gap(gap: Array, rounding: Rounding) -> float:
    coarsest = max(cosine_error(gap, rounding.error(gap)), rounding.decimal / 2)
    return max(UNITS_OF_ERROR * rounding.epsilon, _angle_of(coarsest))


def _of_cosine(cosine: Array, rounding: Rounding) -> float:
    printed = max(rounding.decimal, rounding.significant / 10) / 2
    inherited = cosine_error(1 - np.abs(cosine), rounding.error(cosine))
    return _angle_of(max(UNITS_OF_ERROR * rounding.epsilon, printed, inherited))


# Those that keep the most digits come first.
DIRECTIONS = {
    "log_gap": Direction(-math.inf, math.log(2), log_gap_to_u, _of_log_gap, True),
    "angle": Direction(0, math.pi, angle_to_u, _of_angle, False),
    "gap": Direction(0, 2, lambda gap: log_gap_to_u(np.log(gap)), _of_gap, True),
    "cosine": Direction(-1, 1, np.arctanh, _of_cosine, False),
}
RANGES = {"norm": (0, math.inf)} | {name: (d.low, d.high) for name, d in DIRECTIONS.items()}


def beyond(values: Any, low: float, high: float) -> Any:
    """Flag the values that lie outside a range by more than rounding explains."""
    return (values < low - _OVERSHOOT) | (values > high + _OVERSHOOT)


def resolution_of_table(direction: Direction, values: Array, type_name: str) -> float:
    """Judge a whole column. However few, gaps with no digit beyond a cosine's came from one."""
    rounding = rounding_of_all(values, type_name)
    if direction is DIRECTIONS["gap"] and not np.nan_to_num(values % (rounding.epsilon / 2)).any():
        return max(_of_gap(values, rounding), _angle_of(UNITS_OF_ERROR * rounding.epsilon))
    return direction.resolution(values, rounding)


def resolution_of_run(direction: Direction, values: Array) -> float:
    """Judge one run, which may have been rounded more coarsely than the rest."""
    return direction.resolution(values, Rounding.of(values)) if np.isfinite(values).any() else 0.0
