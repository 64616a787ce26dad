"""What the flows of whole vectors and of whole layers share: accuracy, and a grid to watch."""

import functools
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..compiling.jit import kernel
from ..problem.setting import Setting
from ..values.rules import Array
from .gradients.fields import norm_of
from .gradients.sliding import slides
from .sides import RESOLUTION

_SLIDING_RESOLUTION = 1e-5
_POINTS = 1025


def resolution(setting: Setting) -> float:
    """Return the angle beneath which the solver's errors may decide what a flow does."""
    return _SLIDING_RESOLUTION if slides(setting) else RESOLUTION


def tolerance(setting: Setting) -> float:
    """Return the relative error allowed in one step."""
    return 1e-4 * resolution(setting)


class Checkpoints(NamedTuple):
    """The flow times at which a run is looked at."""

    times: Array
    records: NDArray[np.intp]  # The indices of those recorded.
    watched: NDArray[np.intp]  # Of those at which crossings and the best direction are sought.


@functools.lru_cache(maxsize=16)
def _grid(end: float, recorded_bytes: bytes) -> Checkpoints:
    recorded, early = np.frombuffer(recorded_bytes), np.geomspace(1e-9 * min(end, 1), end, _POINTS)
    watched = np.union1d(np.linspace(0, end, _POINTS), early)
    times = np.union1d(recorded, watched)
    return Checkpoints(times, np.searchsorted(times, recorded), np.searchsorted(times, watched))


def grid(setting: Setting, time: Array) -> Checkpoints:
    """Add to the records some times that do not depend on them, spread both evenly and by ratio."""
    end = min(float(setting.flow_time(setting.end)), 1e300)
    return _grid(end, np.asarray(setting.flow_time(time), float).tobytes())


@kernel
def _best_cotangents(path: Array) -> Array:
    best = np.empty((path.shape[1], len(path)))
    for neuron in range(len(best)):
        so_far = -math.inf
        for n in range(len(path)):
            cotangent = (1 - 2 * neuron) * path[n, neuron, 0] / norm_of(path[n, neuron, 1:])
            best[neuron, n] = so_far = cotangent if cotangent > so_far else so_far
    return best


def best_so_far(path: Array, records: NDArray[np.intp]) -> Array:
    """Return the largest u toward each neuron's goal up to each record, along (neuron, record).

    The path has the axes (time, neuron, coordinate), and any lengths.
    """
    return np.arcsinh(_best_cotangents(np.ascontiguousarray(path))[:, records])


@kernel
def before_crossing(path: Array, neuron: int, smallest_angle: float) -> int:
    """Return the index just before a neuron first crosses clearly to the other side; else -1.

    Beneath the smallest angle the sign may flicker, so this is the last change before it clears.
    """
    side, before = 0.0, -1
    for n in range(len(path)):
        across = path[n, neuron, 1]
        clear = abs(across) > smallest_angle * norm_of(path[n])
        if clear and not side:
            side = math.copysign(1.0, across)
        if side * across > 0.0:
            before = n
        elif clear:
            return before
    return -1
