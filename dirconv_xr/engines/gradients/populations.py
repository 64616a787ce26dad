"""What each distribution gives to a run: c0, an exact gradient if it has one, and a loss."""

import functools
import math

import numpy as np
from scipy.optimize import nnls
from scipy.special import ellipe

from ...core.angles import u_to_log_gap
from ...core.frame import length, pad
from ...core.laws import Law
from ...core.rules import Array
from ...problem.distributions import Gaussian, Spherical
from ...problem.setting import Setting
from ..batches import held_out, training_set
from ..track import Track
from . import fields
from .fields import GradientField
from .networks import Network, network_of, workspace
from .profile import profile, profile_of
from .radial import Quadrature, compress

_QUADRATURE_TOLERANCE = 1e-11


def mean_radius(setting: Setting) -> float:
    """Return the paper's c0, the mean length of the first two coordinates in the user's axes."""
    population = setting.distribution.population
    if population.spherical:
        return profile_of(setting).c0
    if (covariance := population.gaussian_covariance) is not None:
        small, large = np.linalg.eigvalsh(covariance[:2, :2])
        return math.sqrt(2 * large / math.pi) * float(ellipe(1 - small / large))
    points = setting.frame.leave(held_out(population, setting.dimension, setting.frame).T)
    return float(length(points[:, :2]).mean())


def has_exact_loss(setting: Setting) -> bool:
    """Tell whether the population's loss, and so its gradient, has a quadrature."""
    population = setting.distribution.population
    if population.spherical:
        return setting.model.linear or (setting.planar and setting.model.follows_vectors)
    return setting.model.linear and population.gaussian_covariance is not None


def has_exact_gradient(setting: Setting) -> bool:
    """Tell whether `Flow` and `GD` have a gradient to follow."""
    return setting.finite or has_exact_loss(setting)


def field_seconds(setting: Setting) -> tuple[float, float]:
    """Estimate the time of one population loss, and of one exact gradient."""
    sphere, loss = setting.distribution.population.spherical, 2e-7
    if not setting.model.linear:
        one_ring = not sphere or not (
            sphere.gaussian_core or setting.dimension > 2 or isinstance(sphere.stretch(2), Law)
        )
        loss = 3e-6 if one_ring else 1.5e-4
    on_sample = 2e-9 * setting.dimension * setting.distribution.sample_size + 2e-7
    return loss, on_sample if setting.finite else loss


def _sample_field(network: Network, points: Array) -> GradientField:
    size = points.shape[1]
    return fields.SampleField(network, points, np.full(size, 1 / size), workspace())


@functools.lru_cache(maxsize=256)
def _plane_rule(distribution: Spherical, dimension: int) -> Quadrature:
    return compress(profile(distribution, dimension).rule, _QUADRATURE_TOLERANCE)


def population_field(setting: Setting) -> GradientField:
    """Return the population's field: by quadrature, or else on the held-out sample."""
    population, network = setting.distribution.population, setting.model.nonlinearity.record
    if not has_exact_loss(setting):
        return _sample_field(network, held_out(population, setting.dimension, setting.frame))
    if population.spherical and setting.model.linear:
        return fields.SphereField(profile_of(setting).table, profile_of(setting).c0)
    if population.spherical:
        rule, nodes = _plane_rule(population, setting.dimension), np.empty((5, fields.MOST_NODES))
        return fields.PlaneField(network, *rule, nodes, workspace())
    assert population.gaussian_covariance is not None
    rotate, standard = setting.frame.enter, profile(Gaussian(), 2)
    covariance = rotate(rotate(population.gaussian_covariance).T)
    return fields.EllipsoidField(np.ascontiguousarray(covariance), standard.table, standard.c0)


def training_field(setting: Setting, seed: int | None) -> GradientField:
    """Return the field that the flow and GD follow."""
    if not setting.finite:
        return population_field(setting)
    assert seed is not None
    return _sample_field(network_of(setting), training_set(setting, seed))


def population_loss(setting: Setting, track: Track) -> Array | None:
    """Return the loss along a run; None if its weights are not known."""
    if track.weights is None:
        return None
    population, path = setting.distribution.population, track.weights.swapaxes(0, 1)
    if population.spherical and setting.model.linear:
        return profile_of(setting).loss(track.norm[0], np.exp(u_to_log_gap(track.u[0])))
    if population.spherical and path.shape[-1] > 2:
        # Only lengths and angles matter, so three coordinates hold both neurons.
        across = np.linalg.qr(np.nan_to_num(path[..., 1:]).mT).R.mT
        path = np.concatenate([path[..., :1], pad(across, 2)], axis=-1)
        points = held_out(population, setting.dimension, setting.frame)
        field = _sample_field(setting.model.nonlinearity.record, points)
    else:
        field = population_field(setting)
    return fields.losses(field, np.ascontiguousarray(path))


def max_margin_direction(points: Array) -> Array:
    """Return the unit normal of the widest separation of the columns, through the origin."""
    signed = np.where(points[0] >= 0, points, -points) / length(points.T).max()
    # Lawson and Hanson's least-distance problem; its dual is positive on the support vectors.
    goal = np.append(np.zeros(len(signed)), 1.0)
    dual, _ = nnls(
        np.vstack([signed, np.ones(signed.shape[1])]), goal, maxiter=50 * sum(signed.shape)
    )
    support = signed[:, dual > 0].T
    direction = np.linalg.lstsq(support, np.ones(len(support)))[0]
    return direction / length(direction)
