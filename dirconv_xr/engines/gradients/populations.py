"""What each law gives to runs that carry whole weight vectors: c0, a gradient and a loss."""

import functools
import math

import numpy as np
from scipy.optimize import nnls
from scipy.special import ellipe

from ...core.frame import length, pad
from ...core.rules import Array
from ...problem.distributions import Distribution, Gaussian, Spherical
from ...problem.other_inputs import Anisotropic
from ...problem.setting import Setting
from ..batches import held_out, training_set
from . import fields
from .networks import NETWORKS, Network, workspace
from .profile import profile
from .radial import Rule, compress

_QUADRATURE_TOLERANCE = 1e-11


@functools.singledispatch
def mean_radius(distribution: Distribution, setting: Setting) -> float:
    """Return the paper's c0, the mean length of the first two coordinates in the user's axes."""
    points = setting.frame.leave(held_out(distribution, setting.dimension, setting.frame).T)
    return float(length(points[:, :2]).mean())


@mean_radius.register
def _(distribution: Spherical, setting: Setting) -> float:
    return profile(distribution, setting.dimension).c0


@mean_radius.register
def _(distribution: Anisotropic, setting: Setting) -> float:
    small, large = np.linalg.eigvalsh(np.asarray(distribution.covariance)[:2, :2])
    return math.sqrt(2 * large / math.pi) * float(ellipe(1 - small / large))


def _sample_field(network: Network, points: Array) -> fields.SampleField:
    size = points.shape[1]
    return fields.SampleField(network, points, np.full(size, 1 / size), workspace())


@functools.singledispatch
def _quadrature(distribution: Distribution, setting: Setting) -> fields.Field:
    raise NotImplementedError(f"{distribution.label} claims an exact gradient, but has no field")


@functools.lru_cache(maxsize=256)
def _plane_rule(distribution: Spherical, dimension: int) -> Rule:
    return compress(profile(distribution, dimension).rule, _QUADRATURE_TOLERANCE)


@_quadrature.register
def _(distribution: Spherical, setting: Setting) -> fields.Field:
    rule, nodes = _plane_rule(distribution, setting.dimension), np.empty((5, fields.MOST_NODES))
    return fields.PlaneField(NETWORKS[setting.activation, False], *rule, nodes, workspace())


@_quadrature.register
def _(distribution: Anisotropic, setting: Setting) -> fields.Field:
    rotate, standard = setting.frame.enter, profile(Gaussian(), 2)
    covariance = rotate(rotate(np.asarray(distribution.covariance, dtype=float)).T)
    return fields.EllipsoidField(np.ascontiguousarray(covariance), standard.table, standard.c0)


def population_field(setting: Setting) -> fields.Field:
    """Return the population's field: by quadrature, or else on the held-out sample."""
    population = setting.distribution.population
    if population.has_loss(setting.neurons, setting.planar):
        return _quadrature(population, setting)
    points = held_out(population, setting.dimension, setting.frame)
    return _sample_field(NETWORKS[setting.activation, False], points)


def training_field(setting: Setting, seed: int | None) -> fields.Field:
    """Return the field that the flow and GD follow."""
    if np.isinf(setting.distribution.sample_size):
        return population_field(setting)
    assert seed is not None
    network = NETWORKS[setting.activation, setting.continuous]
    return _sample_field(network, training_set(setting, seed))


def population_loss(setting: Setting, weights: Array) -> Array:
    """Return the loss along weights of shape (neuron, time, coordinate)."""
    path = weights.swapaxes(0, 1)
    if isinstance(setting.distribution.population, Spherical) and not setting.planar:
        # Only lengths and angles matter, so three coordinates hold both neurons.
        across = np.linalg.qr(np.nan_to_num(path[..., 1:]).mT).R.mT
        path = np.concatenate([path[..., :1], pad(across, 2)], axis=-1)
    return fields.losses(population_field(setting), np.ascontiguousarray(path))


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
