"""How far noise and finite steps alone move imported runs off the path that they state."""

import math
from typing import Any

import numpy as np
import xarray as xr

from ...engines.gradients.profile import profile_of
from ...problem.angles import log_gap_to_u, u_to_angle
from ...problem.methods import GD, Flow
from ...problem.models import Linear, TwoNeuron
from ...problem.scope import Scope
from ...problem.setting import Setting
from ...theory.noise_floor import FLOOR_CLEARANCE, log_floor
from ...values.rules import Array
from ..per_run import Group, Output, map_runs
from .reference import Paths
from .verdicts import Restart, verdicts

NOISE_ESTIMATED = Scope([Linear, TwoNeuron], allows=["weight_decay"])


def noise_drift(setting: Setting, time: Array, log_gap: Array, norm: Array) -> Array:
    """Overestimate how far the noise of batches moves SGD's mean u off a noise-free path.

    Noise has no mean, but u is not linear in the weights: by Itô's formula a step that scatters
    the direction with variance q along each of d - 1 axes shifts u by at most (d - 1)·q·cosh²u/2.
    It also lengthens w by (d - 1)·q/2, which changes the speed of every later turn. This returns
    twice the sum of both, and NaN once that is too large for the expansion. The path has the axes
    (neuron, run, time), and the result (run, time).
    """
    assert setting.schedule is not None
    assert setting.batch_size is not None
    profile, earlier = profile_of(setting), np.maximum(np.arange(time.size) - 1, 0)

    def summed(values: Array, widths: Array) -> Array:
        return np.cumsum(np.maximum(values, values[..., earlier]) * widths, axis=-1)

    with np.errstate(all="ignore"):
        u = log_gap_to_u(log_gap)
        angle = u_to_angle(u)
        # A share θ/π of the samples is misclassified, and their gradients do not fade as r grows.
        wrong = 4 * profile.noise(0.0) * angle / math.pi * np.minimum(profile.c0 * norm * angle, 1)
        variance = (profile.noise(norm) + wrong).max(axis=0) / setting.batch_size
        rate = setting.schedule.rates(np.maximum(time - 1, 0))
        scatter = (setting.dimension - 1) * rate * norm ** (2 - 4 / setting.depth) * variance
        widths = np.diff(setting.flow_time(time), prepend=0.0)
        direct = summed(scatter * np.cosh(u) ** 2, widths)
        through_norm = summed(summed(scatter, widths), np.abs(u - u[..., earlier]))
        drift = (direct + through_norm).sum(axis=0)
    return np.where(drift < 1, drift, np.nan)


def _noise_allowance(group: Group) -> list[Any]:
    setting, log_gap, norm = group.setting, group.variables["log_gap"], group.variables["norm"]
    assert setting is not None
    if not (setting.stochastic and setting in NOISE_ESTIMATED):
        return [np.nan if setting.stochastic else 0.0]
    log_gap, norm = (values.reshape(-1, *values.shape[-2:]) for values in (log_gap, norm))
    floor, _ = log_floor(setting, group.time, norm)
    clear = (log_gap > floor + math.log(FLOOR_CLEARANCE)).all(axis=0)
    return [np.where(clear, noise_drift(setting, group.time, log_gap, norm), np.nan)]


def noise_allowance(paths: Paths) -> xr.Variable:
    """Return how far noise alone may shift the mean of u; NaN where that cannot be told."""
    runs, descent = paths.runs, paths.at_records(GD)
    sizes = runs["log_gap"].sizes
    along = runs.coords.to_dataset().assign(
        {name: descent[name].variable.set_dims(sizes) for name in ("log_gap", "norm")}
    )
    output = {"shift": Output("shift of the mean margin by noise", ("time",))}
    found = map_runs(along, _noise_allowance, ["log_gap", "norm"], output, neurons_together=True)
    return found["shift"].variable


def step_allowance(paths: Paths, restart: Restart) -> xr.Variable:
    """Return how far GD's margin lies from the flow's."""
    flow, descent = (
        verdicts(paths.at_records(dynamics), paths.claims, restart)["margin"].variable
        for dynamics in (Flow, GD)
    )
    # Equal infinities do not differ.
    return abs(descent - flow.where(descent != flow)).where(descent != flow, 0.0)
