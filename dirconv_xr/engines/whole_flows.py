"""What the flows of whole vectors and of whole layers share: their accuracy, and their grid."""

import functools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..core.rules import Array
from ..problem.setting import Setting
from .gradients.sliding import slides
from .sides import RESOLUTION

_SLIDING_RESOLUTION = 1e-5
_GRID_POINTS = 1025


def resolution(setting: Setting) -> float:
    """Return the angle beneath which the solver's errors may decide what a flow does."""
    return _SLIDING_RESOLUTION if slides(setting) else RESOLUTION


def tolerance(setting: Setting) -> float:
    """Return the relative error allowed in one step."""
    return 1e-4 * resolution(setting)


class Grid(NamedTuple):
    """The flow times at which a run is looked at."""

    times: Array
    records: NDArray[np.intp]  # The indices of those recorded.
    watched: NDArray[np.intp]  # Of those at which crossings and the best direction are sought.


@functools.lru_cache(maxsize=64)
def _watched(end: float) -> Array:
    early = np.geomspace(1e-9 * min(end, 1), end, _GRID_POINTS)
    return np.union1d(np.linspace(0, end, _GRID_POINTS), early)


def grid(setting: Setting, time: Array) -> Grid:
    """Add to the records some times that do not depend on them, spread both evenly and by ratio."""
    recorded = setting.flow_time(time)
    watched = _watched(min(float(setting.flow_time(setting.end)), 1e300))
    times = np.union1d(recorded, watched)
    return Grid(times, np.searchsorted(times, recorded), np.searchsorted(times, watched))
