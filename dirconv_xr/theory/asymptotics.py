"""Laws of convergence beyond the paper: the shapes that are fitted, and what theory predicts."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..engines.gradients.flips import label_moment
from ..engines.gradients.profile import profile_of
from ..problem.models import Linear
from ..problem.scope import Scope
from ..problem.setting import Setting
from ..values.rules import Array

LATE_LAW_KNOWN = Scope([Linear], allows=["weight_decay", "teacher"])
_ANY_INPUTS = Scope([Linear], allows=["weight_decay", "distribution"])


class RateLaw(NamedTuple):
    """A shape for log_gap against a clock c, a function of flow time.

    Curved, it is intercept - rate·exp(exponent·c). Otherwise it is intercept - exponent·c.
    """

    clock: Callable[[Array], Array]
    curved: bool


RATE_LAWS = {
    "stretched": RateLaw(np.log, curved=True),
    "power": RateLaw(np.log, curved=False),
    # The gap as a power of ln t, as on a finite sample (Soudry et al., 2018).
    "logarithmic": RateLaw(lambda t: np.log(np.log(t)), curved=False),
}


class LateLaw(NamedTuple):
    """The flow's log_gap ~ -rate·t^exponent, or NaN and the reason."""

    exponent: float = math.nan
    rate: float = math.nan
    norm: float = math.nan  # Where the norm stops, if the rate depends on that.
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
        return LateLaw(1.0, speed)
    if setting.weight_decay or mislabelled:
        if math.isnan(norm := _stopping_norm(setting, mislabelled)):
            return LateLaw(
                reason="nothing is predicted for a weight decay that collapses every run"
            )
        return LateLaw(1.0, speed * norm ** (1 - 2 / depth), norm)
    if math.isinf(profile.density_at_zero):
        return LateLaw(reason="nothing is predicted for inputs whose density is infinite at x1 = 0")
    exponent = 2 * depth / (depth + 2)
    growth = (depth + 2) * profile.density_at_zero * math.pi**2 / 6
    return LateLaw(exponent, speed * growth ** ((depth - 2) / (depth + 2)) / exponent)


def transient_laws(setting: Setting) -> list[str]:
    """Name the laws that a run may follow for decades of time, though they are not its limit."""
    if setting.finite:  # The gap to the target ends on a plateau.
        return ["stretched", "power"]
    if setting.spherical and math.isnan(late_law(setting).exponent):
        # An infinite density adds logarithms of t, which drift too slowly to be seen.
        return list(RATE_LAWS) if math.isinf(profile_of(setting).density_at_zero) else []
    covariance = setting.distribution.gaussian_covariance
    if covariance is None or setting not in _ANY_INPUTS:
        return []
    target = setting.frame.leave(np.eye(1, setting.dimension)[0])
    image = covariance @ target
    on_an_axis = np.allclose(image / (image @ target), target, rtol=0, atol=1e-12)
    return [] if on_an_axis else ["stretched"]
