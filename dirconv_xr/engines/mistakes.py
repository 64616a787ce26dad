"""How often a linear network and the target disagree about an input's sign."""

import numpy as np

from ..problem.angles import to_u, u_to_angle
from ..problem.setting import Setting
from ..values.rules import Array
from .batches import held_out
from .trajectory import Trajectory


def disagreement(setting: Setting, trajectory: Trajectory) -> Array | None:
    """Return the share of inputs along (run, time); an output of 0 disagrees. None if unknown."""
    population = setting.distribution.population
    if population.spherical:
        shares = u_to_angle(trajectory.u[:, 0]) / np.pi
    elif (weights := trajectory.weights) is None:
        return None
    elif (covariance := population.gaussian_covariance) is not None:
        # Whitening by a triangular factor keeps the target on the first axis.
        root = np.linalg.cholesky(setting.frame.enter(setting.frame.enter(covariance).T))
        shares = u_to_angle(to_u(weights[:, 0] @ root)) / np.pi
    else:
        points = held_out(population, setting.dimension, setting.frame)
        signed = np.where(points[0] >= 0, points, -points)
        wrong = [np.heaviside(-w @ signed, 1).mean() for w in np.concatenate(weights[:, 0])]
        shares = np.reshape(wrong, trajectory.u[:, 0].shape)
    return np.where(trajectory.norm[:, 0] == 0, 1.0, shares)
