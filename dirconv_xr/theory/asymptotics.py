"""Laws of convergence beyond the paper: the shapes that are fitted, and what theory predicts."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..compiling.jit import kernel
from ..engines.gradients.flips import label_moment
from ..engines.gradients.profile import profile_of
from ..problem.models import Linear
from ..problem.schedules import ConstantSchedule
from ..problem.scope import Scope
from ..problem.setting import Setting
from ..values.rules import Array
from .stretches import stretches

LATE_LAW_KNOWN = Scope([Linear], allows=["weight_decay", "teacher"])
FLOOR_KNOWN = Scope([Linear], allows=["weight_decay"])
_ANY_INPUTS = Scope([Linear], allows=["weight_decay", "distribution"])
# A gap this many times SGD's noise floor is taken to be unaffected by it.
FLOOR_CLEARANCE = 100.0
# Past this value of the effective step or of (r·θ)², the floor's formula is over 20% too low.
_SMALL = 0.25
_STRETCHES_AT_ONCE = 1024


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


def _balance(setting: Setting, rate: Array, norm: Array) -> tuple[Array, Array, Any]:
    """Return the mean gap at a steady rate and norm, the speed of u, and whether both are small."""
    assert setting.batch_size is not None
    profile = profile_of(setting)
    speed = profile.c0 / math.pi * norm ** (1 - 2 / setting.depth)
    spread = (setting.dimension - 1) * math.pi**2 / (4 * setting.batch_size * profile.c0**2)
    step = rate * speed
    gap = spread * step * profile.noise(norm)
    squared_tilt = 2 * gap * np.maximum(profile.c0 * norm, 1) ** 2
    return gap, speed, (step < _SMALL / math.pi) & (squared_tilt < _SMALL)


@kernel
def _relax(state: Array, goal: Array, kept: Array) -> Array:
    """Follow V ← goal + (V - goal)·kept along each row, and leave the last V in ``state``."""
    path = np.empty_like(goal)
    for row in range(len(goal)):
        for i in range(goal.shape[1]):
            if kept[row, i] < 1.0:
                state[row] = goal[row, i] * (1.0 - kept[row, i]) + state[row] * kept[row, i]
            path[row, i] = state[row]
    return path


def _remembered(setting: Setting, time: Array, norm: Array) -> tuple[Array, Array]:
    """Return the gap that noise has built up, and the part of it from steps that were not small.

    Each step moves it toward that step's balance, and keeps exp(-2Δu) of the difference.
    """
    assert setting.schedule is not None
    cut = stretches(setting.schedule, time)
    records, spans = np.searchsorted(cut.step, time), np.diff(cut.flow_time, prepend=0.0)
    position = np.nan_to_num(np.interp(cut.flow_time, cut.flow_time[records], range(time.size)))
    state, found = np.zeros((2, len(norm))), np.empty((2, *norm.shape))
    for start in range(0, spans.size, _STRETCHES_AT_ONCE):
        part = slice(start, start + _STRETCHES_AT_ONCE)
        before, after = (norm[:, edge(position[part]).astype(int)] for edge in (np.floor, np.ceil))
        between = np.ascontiguousarray(before + position[part] % 1 * (after - before))
        gap, speed, small = _balance(setting, cut.rate[part], between)
        kept = np.exp(-2 * speed * spans[part])
        inside = (part.start <= records) & (records < part.stop)
        for which, goal in enumerate((gap, np.where(small, 0.0, gap))):
            found[which][:, inside] = _relax(state[which], goal, kept)[:, records[inside] - start]
    # What happened where the norm is missing is not known, and would be remembered.
    return np.where(np.logical_or.accumulate(np.isnan(norm), axis=1), np.nan, found[0]), found[1]


def log_floor(setting: Setting, time: Array, norm: Array) -> tuple[Array, Any]:
    """Return ln E[1 - cos θ] of SGD on spherical inputs at its floor, and where that is valid.

    Under a constant rate the floor is the balance of noise and drift. A rate that falls freezes
    earlier noise in. For two neurons this is the formula of depth 1, which is only a guide.
    """
    assert setting.schedule is not None
    with np.errstate(all="ignore"):
        if isinstance(setting.schedule, ConstantSchedule):
            gap, _, valid = _balance(setting, setting.schedule.rates(0), norm)
            return np.log(gap), valid
        gap, unsound = _remembered(setting, time, norm.reshape(-1, time.size))
        return np.log(gap).reshape(norm.shape), (unsound <= _SMALL * gap).reshape(norm.shape)
