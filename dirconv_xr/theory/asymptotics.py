"""Laws of convergence beyond the paper: the shapes that are fitted, and what theory predicts."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..core.rules import Array
from ..engines.gradients.profile import profile_of
from ..problem.models import Linear
from ..problem.scope import Scope
from ..problem.setting import Setting

# Where the late law and the noise floor are known.
PREDICTED = Scope([Linear], allows=["weight_decay"])
# A gap this many times SGD's noise floor is taken to be unaffected by it.
FLOOR_CLEARANCE = 100.0
# Past this value of the effective step or of (r·θ)², the floor's formula is over 20% too low.
_SMALL = 0.25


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


def _settled_norm(setting: Setting) -> float:
    """Return the largest r with g(r) = λ r^(2/N - 1), where weight decay stops the norm."""
    from scipy.optimize import brentq

    profile, power = profile_of(setting), 1 - 2 / setting.depth

    def excess(log_norm: Array) -> Array:
        return np.log(profile.growth(np.exp(log_norm)) / setting.weight_decay) + power * log_norm

    grid = np.linspace(-60, 60, 12001) - math.log(profile.c0)
    growing = np.flatnonzero(excess(grid) > 0)
    if not growing.size or growing[-1] == grid.size - 1:
        return math.nan
    return math.exp(brentq(excess, grid[growing[-1]], grid[growing[-1] + 1], xtol=1e-14))


def late_law(setting: Setting) -> tuple[float, float]:
    """Predict (exponent, rate) in log_gap ~ -rate·t^exponent for the flow; NaN if unknown."""
    if setting not in PREDICTED:
        return math.nan, math.nan
    profile, depth = profile_of(setting), setting.depth
    speed = 2 * profile.c0 / math.pi
    if depth == 2:  # Exact, whatever the norm does.
        return 1.0, speed
    if setting.weight_decay:
        norm = _settled_norm(setting)
        return (math.nan,) * 2 if math.isnan(norm) else (1.0, speed * norm ** (1 - 2 / depth))
    if math.isinf(profile.density_at_zero):
        return math.nan, math.nan
    exponent, growth = (
        2 * depth / (depth + 2),
        (depth + 2) * profile.density_at_zero * math.pi**2 / 6,
    )
    return exponent, speed * growth ** ((depth - 2) / (depth + 2)) / exponent


def log_floor(setting: Setting, time: Array, norm: Array) -> tuple[Array, Array]:
    """Return ln E[1 - cos θ] of SGD on spherical inputs at its floor, and where that is valid.

    For two neurons this is the formula of depth 1, which is only a guide.
    """
    assert setting.schedule is not None
    assert setting.batch_size is not None
    profile, rate = profile_of(setting), setting.schedule.rates(np.maximum(time - 1, 0))
    with np.errstate(all="ignore"):
        step = rate * norm ** (1 - 2 / setting.depth)
        spread = (setting.dimension - 1) * math.pi / (4 * setting.batch_size * profile.c0)
        gap = spread * step * profile.noise(norm)
        squared_tilt = 2 * gap * np.maximum(profile.c0 * norm, 1) ** 2
        return np.log(gap), (step * profile.c0 < _SMALL) & (squared_tilt < _SMALL)
