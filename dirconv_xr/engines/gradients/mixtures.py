"""The logistic loss averaged over the radii of spherical inputs.

If σ(ρz) = ρσ(z), the margin on a ring is ρ times that on the unit circle. One circle with this
loss then stands for all the rings.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from ...problem.activations import Identity, LeakyRelu, Relu
from ...problem.distributions import Spherical
from ...problem.losses import Logistic
from ...problem.setting import Setting
from ...problem.teachers import SignTeacher
from ...values.rules import Array
from .interpolants import lookup
from .profile import profile, tabulate

_VALUE, _DESCENT = range(2)


class MixedLogistic(NamedTuple):
    """E ln(1 + e^(-ρz)), from a table of it and of minus its slope for z > 0."""

    table: Array
    c0: float

    def evaluate(self, z: float) -> tuple[float, float]:
        """Return the value and the slope."""
        log_size = math.log(self.c0 * abs(z))
        value = lookup(self.table, _VALUE, log_size)
        descent = lookup(self.table, _DESCENT, log_size)
        return value + self.c0 * max(-z, 0.0), self.c0 * (-descent if z > 0.0 else descent - 1.0)

    def prepare(self, z: float) -> tuple[float, float]:
        """Return z and where it lies in the table."""
        return z, math.log(self.c0 * abs(z))

    def negative_slope(self, first: float, second: float, flip: float) -> float:
        """Return E ρ (s(ρz) - flip), where s(z) = 1/(1 + e^z)."""
        descent = lookup(self.table, _DESCENT, second)
        return self.c0 * ((descent if first > 0.0 else 1.0 - descent) - flip)


def margin_is_homogeneous(setting: Setting) -> bool:
    """Tell whether `MixedLogistic` applies: ρ only scales the margin, and not the label noise."""
    return (
        setting.model.nonlinearity in (Identity(), Relu(), LeakyRelu())
        and setting.loss_function == Logistic()
        and type(setting.teacher) is SignTeacher
    )


@functools.lru_cache(maxsize=256)
def mixed_logistic(distribution: Spherical, dimension: int) -> MixedLogistic:
    """Tabulate the loss of a distribution, once per process."""
    own = profile(distribution, dimension)
    radii, masses = own.rule.nodes / own.c0, own.rule.masses

    def evaluate(log_sizes: Array) -> Array:
        margins = np.exp(log_sizes)[:, None] * radii
        terms = np.array([-log_expit(margins), radii * expit(-margins)])
        return np.maximum((terms * masses).sum(axis=-1), 1e-300)

    return MixedLogistic(tabulate(evaluate), own.c0)
