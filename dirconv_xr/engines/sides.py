"""Which side of the target's line each of two neurons in the plane is on."""

import numpy as np

from ..problem.frame import length
from ..problem.setting import Setting
from ..values.rules import Array

RESOLUTION = 1e-8


def has_sides(setting: Setting) -> bool:
    """Tell whether a run's crossings of the target's line are followed."""
    return setting.neurons > 1 and setting.planar


def clear_sides(path: Array, smallest_angle: float) -> Array:
    """Return, along (time, neuron), the side of the target in the plane: ±1, or 0 if too close."""
    across = path[..., 1]
    scale = length(path.reshape(len(path), -1))[:, None]
    return np.where(np.abs(across) > smallest_angle * scale, np.sign(across), 0.0)


def first_switch(sides: Array) -> int | None:
    """Return the first index at which a neuron is clearly on the side that it did not begin on."""
    clear = np.flatnonzero(sides)
    switched = clear[sides[clear] != sides[clear[:1]]] if clear.size else clear
    return int(switched[0]) if switched.size else None
