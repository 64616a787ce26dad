"""From a start to the moments of (q, A, α), and from those moments to quantiles."""

import functools
import math
from collections.abc import Iterator

import numpy as np
from scipy import special
from scipy.interpolate import make_interp_spline

from ..problem.setting import Setting
from ..problem.starts import NormalStart, Start
from ..values.rules import Array
from .closure import ALPHA, A, Mixture, Q, mixture

_POINTS = 2048
OUTERMOST = 0.001  # No quantile further out is resolved by that many points.
_RECORDS_AT_ONCE = 16
# Gamma quantiles are slow, so they are found at these normal scores and interpolated.
_SCORES = np.linspace(-3.6, 3.6, 13)
# From this dimension on, a normal start's (q, A, α) has nearly the law that `_draw` assumes.
_HIGH_DIMENSION = 100
_STRATA = 8, 8  # Of the angle, and of the norm.


def _states(along: Array, across: Array, depth: int) -> Array:
    """Return (q, A, α) of balanced layers, along a new last axis."""
    alpha = np.hypot(along, across) ** (1 / depth if depth > 1 else 0)
    gain = alpha ** (depth - 1)
    return np.stack([(across / gain) ** 2, along / gain, alpha], axis=-1)


def initial_laws(setting: Setting, start: Start, unit: float) -> Iterator[Mixture]:
    """Yield the law of a fixed start or of a `NormalStart`, in ever finer and costlier forms.

    A normal start is often too wide for one closure, so it is cut into strata of angle and norm.
    """
    if not isinstance(start, NormalStart):
        weights = setting.place(start, None)
        assert weights is not None
        along, *across = unit * weights[0]
        state = _states(np.array([along]), np.array([math.hypot(*across)]), setting.depth)
        yield mixture(state, np.zeros((1, 3, 3)))
        return
    d, side = setting.dimension, 256
    levels = (np.arange(side) + 0.5) / side
    haversine = special.betaincinv((d - 1) / 2, (d - 1) / 2, levels)[:, None]  # (1 - cos θ)/2.
    norm = unit * start.scale * np.sqrt(2 * special.gammaincinv(d / 2, levels))
    along, across = norm * (1 - 2 * haversine), norm * 2 * np.sqrt(haversine * (1 - haversine))
    states = _states(along, across, setting.depth)
    for rows, columns in [(1, 1), _STRATA] if d >= _HIGH_DIMENSION else [_STRATA]:
        blocks = states.reshape(rows, side // rows, columns, -1, 3).swapaxes(1, 2)
        strata = blocks.reshape(rows * columns, -1, 3)
        yield mixture(strata.mean(axis=1), np.array([np.cov(s.T, ddof=0) for s in strata]))


@functools.lru_cache(maxsize=64)
def _points(dimension: int) -> Array:
    """Return Sobol' points as rows: three standard normals, and a χ² with d - 2 degrees."""
    from scipy.stats import qmc  # Slow to import.

    levels = qmc.Sobol(4, scramble=False).random(_POINTS).T + 0.5 / _POINTS
    chi_squared = 2 * special.gammaincinv(dimension / 2 - 1, levels[1]) if dimension > 2 else 0.0
    return np.array(np.broadcast_arrays(*special.ndtri(levels[[0, 2, 3]]), chi_squared))


@functools.cache
def _spline_weights() -> Array:
    """Return the matrix that interpolates from `_SCORES` to the first normal of `_points`."""
    return make_interp_spline(_SCORES, np.eye(_SCORES.size))(_points(2)[0]).T.copy()


def _ratio(above: Array, below: Array) -> Array:
    """Divide, giving 0 where a variable does not vary."""
    return np.divide(above, below, out=np.zeros_like(above), where=below > 0)


def _draw_q(mean: Array, variance: Array, dimension: int, normal: Array, chi2: Array) -> Array:
    """Draw from the scaled noncentral χ² with d - 1 degrees that has these two moments.

    That is the law of a squared length under isotropic Gaussian noise. Where even the central χ²
    is too narrow, use a gamma law, which it is a case of.
    """
    discriminant = mean**2 - (dimension - 1) * variance / 2
    centre = np.sqrt(discriminant.clip(0))
    scale = _ratio(variance / 2, mean + centre)
    q = (np.sqrt(scale) * normal + np.sqrt(centre)) ** 2 + scale * chi2
    for part in np.flatnonzero((discriminant < 0).any(axis=0)):
        wide = discriminant[:, part, 0] < 0
        shape = mean[wide, part] ** 2 / variance[wide, part]
        logs = np.log(special.gammaincinv(shape, special.ndtr(_SCORES)).clip(1e-300) / shape)
        spline = _spline_weights().reshape(_SCORES.size, *normal.shape)[:, part]
        q[wide, part] = mean[wide, part] * np.exp(logs @ spline)
    return q


def _draw(mean: Array, covariance: Array, setting: Setting) -> tuple[Array, Array]:
    """Return angles and norms along (record, point). Given q, (A, α) is Gaussian, linear in q."""
    z_q, z_a, z_alpha, chi2 = _points(setting.dimension).reshape(4, mean.shape[1], -1)
    mean, cov = np.moveaxis(mean, -1, 0)[..., None], covariance.transpose(2, 3, 0, 1)[..., None]
    q = _draw_q(mean[Q], cov[Q, Q], setting.dimension, z_q, chi2)
    slope = _ratio(cov[Q, A], cov[Q, Q])
    spread = np.sqrt((cov[A, A] - slope * cov[Q, A]).clip(0))
    along = mean[A] + slope * (q - mean[Q]) + spread * z_a
    norm = np.sqrt(q + along**2)
    if setting.depth > 1:
        on_q = _ratio(cov[Q, ALPHA], cov[Q, Q])
        on_a = _ratio(cov[A, ALPHA] - slope * cov[Q, ALPHA], spread)
        own = np.sqrt((cov[ALPHA, ALPHA] - on_q * cov[Q, ALPHA] - on_a**2).clip(0))
        alpha = mean[ALPHA] + on_q * (q - mean[Q]) + on_a * z_a + own * z_alpha
        gain = alpha ** (setting.depth - 1)
        along, norm = along * np.sign(gain), norm * np.abs(gain)
    return np.arctan2(np.sqrt(q), along).reshape(-1, _POINTS), norm.reshape(-1, _POINTS)


def angle_and_norm(mean: Array, covariance: Array, setting: Setting, levels: Array) -> Array:
    """Return quantiles along (angle or norm, level, record), from moments along (record, part)."""
    found = np.empty((2, levels.size, len(mean)))
    below, share = np.divmod(levels * _POINTS - 0.5, 1)
    below = below.astype(int)
    for first in range(0, len(mean), _RECORDS_AT_ONCE):
        some = slice(first, first + _RECORDS_AT_ONCE)
        ordered = np.sort(_draw(mean[some], covariance[some], setting))
        low, high = ordered[..., below], ordered[..., below + 1]
        found[..., some] = (low + share * (high - low)).mT
    return found
