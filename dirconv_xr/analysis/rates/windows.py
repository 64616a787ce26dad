"""Choose, from each run alone, the records that a rate is fitted to."""

import math
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ...dataset import decoding, schema
from ...problem.models import Linear
from ...problem.scope import Scope
from ...problem.task import Task
from ...theory.noise_floor import FLOOR_CLEARANCE, FLOOR_KNOWN, log_floor
from ...values.rules import Array
from ..per_run import Group, as_floats
from .noise_floor import SMOOTH
from .shown_floor import clear_of_shown_floor

INPUTS = ("log_gap", "norm", "turning_time", "resolution")

# Where the turning time tells when convergence sets in.
_TURNING = Scope([Linear], allows=["weight_decay", "distribution"])

_RESOLUTION_CLEARANCE = 100.0
# An angle's largest gap is sought back to t_end over this.
_PEAK_RANGE = 20.0


class Window(NamedTuple):
    """Each run's first and last record, and what kept it from going on."""

    first: Any
    last: Any
    at_floor: Any = False
    at_resolution: Any = False
    given: bool = False  # Whether the user chose it.


def log_resolution(group: Group, clearance: float = 1.0) -> Array:
    """Return the log_gap that lies ``clearance`` times above the smallest that is trusted."""
    resolution = group.variables.get("resolution", np.zeros((1, 1)))
    # Numbers with few digits would have no record left, so the clearance falls to 10 for angles
    # beyond 0.1, and for logged quantities.
    least = min(clearance, 10) * resolution
    angle = np.minimum(clearance * resolution, np.maximum(least, 0.1))
    with np.errstate(divide="ignore"):
        return np.log(angle**2 / 2 if group.angular else least)


def _clear_of_floor(group: Group, turned: Any) -> Any:
    """Flag the records before the noise floor: the predicted one, or else the one observed."""
    setting, log_gap = group.setting, as_floats(group.variables["log_gap"])
    if setting is not None and setting in SMOOTH:
        return True
    predicted: Any = False
    known: Any = np.False_
    if setting is not None and setting in FLOOR_KNOWN and "norm" in group.variables:
        floor, _ = log_floor(setting, group.time, group.variables["norm"])
        near = log_gap < floor + math.log(FLOOR_CLEARANCE)
        # Near the origin the floor is high, so an approach counts only once the run was clear.
        begun = np.logical_or.accumulate(turned & ~near, axis=1)
        predicted = begun & ~np.logical_or.accumulate(near & begun, axis=1)
        known = ~(np.isnan(floor) & np.isfinite(log_gap)).any(axis=1, keepdims=True)
    if known.all():
        return predicted
    axes = setting.dimension - 1.0 if setting is not None and setting.stochastic else math.inf
    observed = clear_of_shown_floor(as_floats(group.t), log_gap, axes)
    return np.where(known, predicted, observed)


def default_window(group: Group) -> Window:
    """Return each run's first and last record: [max(2T, t_end/10), t_end].

    t_end is the last record before the gap comes within a factor of 100 of the noise floor, or
    the angle within that factor of the resolution. Where no turning time T tells when convergence
    sets in, the window begins no earlier than the largest gap since t_end/20.
    """
    t, log_gap, index = group.t, group.variables["log_gap"], np.arange(group.t.size)
    turning: Array = np.full((1, 1), np.nan)
    if group.setting is not None and group.setting in _TURNING:
        turning = group.variables.get("turning_time", turning)
    turned = (t > 0) & ~(t < 2 * turning)
    limit = log_resolution(group, _RESOLUTION_CLEARANCE)
    resolved = turned & np.isfinite(t) & (log_gap > limit)
    usable = resolved & _clear_of_floor(group, turned)
    last = _last_true(usable)
    at_floor, at_resolution = _last_true(resolved) > last, _last_true(log_gap <= limit) > last
    decade = np.searchsorted(t, t[last] / 10 * (1 + 1e-12), side="right") - 1
    late = usable & (index >= decade[:, None])
    first = late.argmax(axis=1)
    if (unknown := np.isnan(turning[:, 0])).any():
        # Under jitter the largest gap within the decade would cut every window short of one.
        recent = late | (usable & (t >= t[last, None] / _PEAK_RANGE))
        peak = np.where(recent if group.angular else usable, log_gap, -np.inf).argmax(axis=1)
        first = np.where(unknown, np.maximum(peak, first), first)
    return Window(first, last, at_floor, at_resolution)


def _last_true(flags: Any) -> Any:
    return np.where(flags.any(axis=1), flags.shape[1] - 1 - flags[:, ::-1].argmax(axis=1), -1)


def dropped(runs: xr.Dataset) -> list[str]:
    """Name what the runs once had and the default window depends on, but a selection has lost."""
    if schema.gap_name(runs):
        return [] if "resolution" in runs else ["resolution"]
    unstated = decoding.unstated(runs)
    if "source" not in runs.coords or (runs["source"] != "simulated").all():
        # An import may leave its model or method unsaid, but never one of their parameters.
        said = {"model", "method"} <= set(runs.coords)
        lost = [name for name in unstated if said and name not in Task.declared]
        return lost + ([] if "resolution" in runs or "status" in runs else ["resolution"])
    if unstated:
        return unstated
    settings = set(decoding.settings(runs).values.flat)
    needed = {
        "norm": any(setting.stochastic and setting in FLOOR_KNOWN for setting in settings),
        "turning_time": any(setting in _TURNING for setting in settings),
        "resolution": any(setting not in FLOOR_KNOWN for setting in settings),
    }
    return [name for name, wanted in needed.items() if wanted and name not in runs.variables]
