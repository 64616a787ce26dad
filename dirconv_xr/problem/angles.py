"""Three measures of a direction: the angle θ, ln(1 - cos θ), and u = artanh cos θ.

Only u keeps its digits near both 0 and π, so conversions go through it.
"""

import math

import numpy as np

from ..values.rules import Array
from .frame import length

# Numbers beneath this keep fewer than eight digits, so a vector of them has lost its direction.
UNDERFLOWING = 1e-315


def to_u(weights: Array) -> Array:
    """Return u from vectors in the target's frame, along the last axis; NaN at the origin."""
    along, across = weights[..., 0], length(weights[..., 1:])
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        return np.arcsinh(along / np.where(abs(along) + across < UNDERFLOWING, np.nan, across))


def u_to_angle(u: Array) -> Array:
    """Return θ."""
    with np.errstate(over="ignore"):
        return 2 * np.arctan(np.exp(-u))


def angle_to_u(angle: Array) -> Array:
    """Return -ln tan(θ/2); ±inf at exactly 0 and π."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(angle == np.pi, -np.inf, -np.log(np.tan(angle / 2)))


def u_to_log_gap(u: Array) -> Array:
    """Return ln(1 - cos θ), without forming the cosine."""
    return math.log(2) - np.maximum(2 * u, 0) - np.log1p(np.exp(-2 * np.abs(u)))


def log_gap_to_u(log_gap: Array) -> Array:
    """Invert `u_to_log_gap`. Near θ = π the gap has lost digits that the angle still has."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return 0.5 * (math.log(2) + np.log(-np.expm1(log_gap - math.log(2))) - log_gap)


def toward_goal(u: Array, axis: int = 0) -> Array:
    """Negate u for the second neuron, whose goal is -v. ``axis`` is that of the neurons."""
    signs = np.array([1.0, -1.0])[: u.shape[axis]]
    return u * signs.reshape(-1, *[1] * (u.ndim - 1 - axis % u.ndim))
