"""The laws of convergence, and the one that theory predicts for the flow."""

import functools
import math
from typing import NamedTuple

import numpy as np

from ..engines.gradients.flips import label_moment
from ..engines.gradients.profile import profile_of
from ..problem.models import Linear
from ..problem.scope import Scope
from ..problem.setting import Setting
from ..values.rules import Array

LATE_LAW_KNOWN = Scope([Linear], allows=["weight_decay", "teacher"])

# As log_gap: -rate·t^exponent, -exponent·ln t, and -exponent·ln ln t.
LAWS = ("stretched", "power", "logarithmic")
STRETCHED, POWER, LOGARITHMIC = range(3)


class LateLaw(NamedTuple):
    """The law that the flow tends to, one of `LAWS`; or none, and the reason."""

    law: str = ""
    exponent: float = math.nan
    rate: float = math.nan
    reason: str = ""


def unpredicted(scope: Scope, setting: Setting) -> str:
    """Say what puts a setting outside a prediction's scope; nothing if it lies inside."""
    excluded = scope.excluded(setting)
    return f"nothing is predicted for {' or '.join(excluded)}" if excluded else ""


def _stopping_norm(setting: Setting, mislabelled: float) -> float:
    """Return the largest r with g(r) = mislabelled + λ r^(2/N - 1); NaN if there is none."""
    from scipy.optimize import brentq

    profile, power = profile_of(setting), 2 / setting.depth - 1

    def excess(log_norm: Array) -> Array:
        pull = mislabelled + setting.weight_decay * np.exp(power * log_norm)
        return np.log(profile.growth(np.exp(log_norm)) / pull)

    grid = np.linspace(-60, 60, 12001) - math.log(profile.c0)
    growing = np.flatnonzero(excess(grid) > 0)
    if not growing.size or growing[-1] == grid.size - 1:
        return math.nan
    return math.exp(brentq(excess, grid[growing[-1]], grid[growing[-1] + 1], xtol=1e-14))


@functools.lru_cache(maxsize=1024)
def late_law(setting: Setting) -> LateLaw:
    """Predict the flow's late law from u' = m·r^(1-2/N), where m = E[x1·P(y = 1 | x1)]."""
    if reason := unpredicted(LATE_LAW_KNOWN, setting):
        return LateLaw(reason=reason)
    profile, depth, moment = profile_of(setting), setting.depth, label_moment(setting)
    speed, mislabelled = 2 * moment, profile.c0 / math.pi - moment
    if moment <= 0:
        return LateLaw(reason="nothing is predicted for labels that are pure noise")
    if depth == 2:  # Exact, whatever the norm does.
        return LateLaw("stretched", 1.0, speed)
    if setting.weight_decay or mislabelled:
        if math.isnan(norm := _stopping_norm(setting, mislabelled)):
            return LateLaw(
                reason="nothing is predicted for a weight decay that collapses every run"
            )
        return LateLaw("stretched", 1.0, speed * norm ** (1 - 2 / depth))
    if math.isinf(profile.density_at_zero):
        return LateLaw(reason="nothing is predicted for inputs whose density is infinite at x1 = 0")
    exponent = 2 * depth / (depth + 2)
    growth = (depth + 2) * profile.density_at_zero * math.pi**2 / 6
    rate = speed * growth ** ((depth - 2) / (depth + 2)) / exponent
    return LateLaw("stretched", exponent, rate)
