"""Choose how a setting's loss and gradient are computed: closed form, quadrature or a sample."""

import math

import numpy as np
from scipy.special import ellipe

from ...problem.distributions import Gaussian
from ...problem.frame import length, pad
from ...problem.losses import Logistic
from ...problem.setting import Setting
from ...values.laws import Law
from ...values.rules import Array
from ..batches import HELD_OUT_SIZE, flip_probabilities, held_out, training_flips, training_set
from ..trajectory import Trajectory
from . import fields
from .fields import Force, GradientField, force_of
from .mixtures import margin_is_homogeneous
from .networks import network_of, workspace
from .profile import profile_of
from .risk import has_closed_form, losses_at, risk_of, spherical_risk
from .sliding import slides, sliding_field
from .two_neurons import plane_field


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
        return setting.model.linear or (setting.planar and not setting.held_out)
    return setting.model.linear and population.gaussian_covariance is not None


def has_exact_gradient(setting: Setting) -> bool:
    """Tell whether `Flow` and `GD` have a gradient to follow."""
    return setting.finite or has_exact_loss(setting)


def norm_can_rest(setting: Setting) -> bool:
    """Tell whether the loss may have a finite minimiser, as the paper's never has."""
    return bool(setting.departures.keys() & {"teacher", "loss_function"})


def norm_can_turn(setting: Setting) -> bool:
    """Tell whether a falling norm may rise again, as it cannot if the labels are pure noise."""
    distances = np.geomspace(1e-30, 1e30, 61)
    noisy = setting.noisy and not setting.finite
    return not (noisy and (flip_probabilities(setting.teacher.record, distances) == 0.5).all())


def field_seconds(setting: Setting) -> tuple[float, float]:
    """Estimate the time of one population loss, and of one exact gradient."""
    sphere, function = setting.distribution.population.spherical, setting.loss_function
    one_ring = sphere and not (
        sphere.gaussian_core or setting.dimension > 2 or isinstance(sphere.stretch(2), Law)
    )
    if not has_exact_loss(setting):
        loss = 1e-9 * HELD_OUT_SIZE * (3 if sphere else setting.dimension)
    elif setting.model.linear:
        loss = 1e-7 if has_closed_form(function) else 5e-7 if one_ring else 5e-5
        loss += 0.0 if sphere else 1e-9 * setting.dimension**2
    elif function == Logistic():
        loss = 7e-7 if one_ring else 5e-6 if margin_is_homogeneous(setting) else 3e-5
    else:
        loss = 5e-6 if one_ring else 1e-3 if function.kinks else 3e-4
    on_sample = 2e-9 * setting.dimension * setting.distribution.sample_size + 2e-7
    return loss, on_sample if setting.finite else loss


def _sample_field(setting: Setting, points: Array, flips: Array | None) -> fields.SampleField:
    masses = np.full(points.shape[1], 1 / points.shape[1])
    return fields.SampleField(network_of(setting), points, masses, flips, workspace())


def _held_out_field(setting: Setting) -> GradientField:
    """Return the mean over the held-out sample, of the expectation over each label."""
    points = held_out(setting.distribution.population, setting.dimension, setting.frame)
    flips = flip_probabilities(setting.teacher.record, points[0]) if setting.noisy else None
    return _sample_field(setting, points, flips)


def population_field(setting: Setting) -> GradientField:
    """Return the population's field: by quadrature, or else on the held-out sample."""
    population = setting.distribution.population
    if not has_exact_loss(setting):
        return _held_out_field(setting)
    if population.spherical:
        linear = setting.model.linear
        return fields.SphereField(risk_of(setting)) if linear else plane_field(setting)
    assert population.gaussian_covariance is not None
    rotate = setting.frame.enter
    covariance = np.ascontiguousarray(rotate(rotate(population.gaussian_covariance).T))
    unit = math.sqrt(covariance[0, 0])
    whitened = spherical_risk(Gaussian(), 2, setting.teacher, setting.loss_function, unit)
    return fields.EllipsoidField(covariance, whitened, np.empty(len(covariance)))


def training_force(setting: Setting, seed: int | None) -> Force:
    """Return the negative gradient that the flow and GD follow, compiled."""
    if not setting.finite:
        return force_of(population_field(setting))
    assert seed is not None
    points = training_set(setting, seed)
    sample = _sample_field(setting, points, training_flips(setting, seed, points[0]))
    return force_of(sliding_field(setting, sample) if slides(setting) else sample)


def population_loss(setting: Setting, trajectory: Trajectory) -> Array | None:
    """Return the loss along (run, time); None if the weights are not known."""
    if trajectory.vectors is None:
        return None
    population, shape = setting.distribution.population, trajectory.u[:, 0].shape
    if population.spherical and setting.model.linear:
        log_norms = trajectory.log_norm.ravel()
        return losses_at(risk_of(setting), trajectory.u.ravel(), log_norms).reshape(shape)
    weights = trajectory.weights
    assert weights is not None
    path = np.concatenate(weights.swapaxes(1, 2))
    if population.spherical and path.shape[-1] > 2:
        # Only lengths and angles matter, so three coordinates hold both neurons.
        across = np.linalg.qr(np.nan_to_num(path[..., 1:]).mT).R.mT
        path = np.concatenate([path[..., :1], pad(across, 2)], axis=-1)
        field = _held_out_field(setting)
    else:
        field = population_field(setting)
    return fields.losses(field, path).reshape(shape)
