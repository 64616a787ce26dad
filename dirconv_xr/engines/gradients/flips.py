"""The effect of label noise on the population gradient, for spherical inputs."""

import functools
import math

import numpy as np

from ...problem.setting import Setting
from ...problem.teachers import Teacher
from ..batches import flip_probabilities
from .profile import Profile, profile_of, quarter_circle


@functools.lru_cache(maxsize=1024)
def flipped_share(inputs: Profile, teacher: Teacher, unit: float = 1.0) -> float:
    """Return the chance of a wrong label, averaged with the weight |x1|, where v·x = unit·x1."""
    x1, _, masses = quarter_circle()
    distances = np.outer(inputs.rule.nodes, x1).ravel()
    weights = distances * np.outer(inputs.rule.masses, masses).ravel()
    chances = flip_probabilities(teacher.record, unit * distances)
    # A chance that is the same everywhere comes back exactly.
    return float(chances[-1] + np.average(chances - chances[-1], weights=weights))


def label_moment(setting: Setting) -> float:
    """Return m = E[x1·P(y = 1 | x1)] on a spherical population; c0/π for clean labels.

    Under the logistic loss -∇L = m v - (c0/π - g(r)) w/r, and under the squared, 2m v - c2 w.
    """
    inputs = profile_of(setting)
    return inputs.c0 / math.pi * (1 - 2 * flipped_share(inputs, setting.teacher))
