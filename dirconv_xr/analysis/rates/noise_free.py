"""What the noise-free run does: its fit on each run's own window, and when the flow settles."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np
import xarray as xr

from ...dataset import decoding
from ...engines import dispatch
from ...problem.angles import u_to_log_gap
from ...problem.methods import GD, Flow, Method
from ...problem.setting import Setting
from ...problem.starts import Polar, Vector
from ...theory.asymptotics import late_law
from ..per_run import Group, Output, map_runs
from . import settling
from .candidates import LAW_NAMES, STRETCHED, Candidates
from .fits import AUTO
from .least_squares import EXPONENT, RATE
from .windows import Window

_PER_DECADE = 20
# The flow is followed to each of these powers of ten in turn, until it has settled.
_HORIZONS = (4, 7, 10)
_EARLIEST = -3


def _dynamics(setting: Setting) -> type[Method]:
    """Return the noise-free method: the flow, or GD for an optimizer that has none."""
    return GD if "optimizer" in setting.departures else Flow


def method_words(runs: xr.Dataset) -> xr.Variable:
    """Name each cell's noise-free method, as in a sentence."""
    if decoding.unstated(runs):
        return xr.Variable((), "")
    settings = decoding.settings(runs).isel(seed=0, missing_dims="ignore")
    return decoding.each(lambda s: s.following(_dynamics(s)).algorithm.words, settings).astype(str)


def _refit(exponent: float, group: Group) -> list[Any]:
    start, end, law = (
        group.variables[n][:, 0] for n in ("window_start", "window_end", "fitted_law")
    )
    first, last = np.searchsorted(group.time, start), np.searchsorted(group.time, end)
    window = Window(first, np.where(np.isnan(end), -1, last))
    chosen = (law[:, None] == LAW_NAMES).argmax(axis=1)
    whole = Candidates.of(group, window, exponent).choose(chosen).whole
    return [whole[:, EXPONENT], whole[:, RATE]]


def compared_with(setting: Setting) -> type[Method] | None:
    """Return the noise-free method whose fits a setting's are set beside, if any."""
    # On a finite sample each seed has a path of its own, which costs more than its SGD.
    return _dynamics(setting) if setting.stochastic and not setting.finite else None


def compared(runs: xr.Dataset, dynamics: type[Method]) -> xr.Variable:
    """Mark the cells whose fits are set beside those of this noise-free method."""
    if decoding.unstated(runs) or "initialization_spec" not in runs.coords:
        return xr.Variable((), False)
    return decoding.each(
        lambda s: compared_with(s) is dynamics, decoding.settings(runs), dtype=bool
    )


def noise_free_fits(
    runs: xr.Dataset, log_gap: xr.Variable, fits: xr.Dataset, law: str, exponent: float | None
) -> dict[str, xr.Variable]:
    """Fit each SGD run's law, on its window, to the ``log_gap`` of its noise-free run."""
    names = ("exponent", "rate")
    if not log_gap.ndim:
        return dict.fromkeys(names, log_gap)
    inputs = {name: fits[name].variable for name in ("window_start", "window_end")}
    inputs |= {
        "fitted_law": fits["law"].variable if law == AUTO else xr.Variable((), law),
        "log_gap": log_gap,
    }
    outputs = {name: Output(f"{name} of the noise-free run") for name in names}
    function = functools.partial(_refit, exponent or math.nan)
    found = map_runs(runs.assign(inputs), function, list(inputs), outputs)
    return {name: found[name].variable for name in names}


@functools.lru_cache(maxsize=1024)
def _flow_settles(flow: Setting, angle: float, norm: float) -> float:
    """Return the flow time from which a fit to the last decade is settled; inf if none is found."""
    start = Polar(angle, norm) if norm else Vector((0.0, 0.0))
    for horizon in _HORIZONS:
        t = np.logspace(_EARLIEST, horizon, (horizon - _EARLIEST) * _PER_DECADE + 1)
        setting = flow.replace(until=t[-1])
        (track,) = dispatch.run([dispatch.begin(setting, [start], [None])[1]], t)
        last = np.arange(_PER_DECADE, t.size, 2)
        paths = {"log_gap": u_to_log_gap(track.u[0]), "norm": track.norm[0]}
        copies = {name: np.repeat(path, last.size, axis=0) for name, path in paths.items()}
        group, window = Group(setting, t, t, copies), Window(last - _PER_DECADE, last)
        fit = Candidates.of(group, window, math.nan).choose(STRETCHED)
        settled = settling.diagnose(group, window, fit) == settling.SETTLED
        if settled[-1]:
            return float(t[last[np.logical_and.accumulate(settled[::-1])[::-1].argmax()]])
    return math.inf


def _settling_time(group: Group) -> list[Any]:
    setting = group.setting
    if setting is None or math.isnan(late_law(setting).exponent):
        return [np.nan]
    flow = dataclasses.replace(setting, algorithm=Flow(1.0, setting.weight_decay))
    angles, norms = (group.variables[name][:, 0].tolist() for name in ("start_angle", "start_norm"))
    starts = [(angle if norm else 0.0, norm) for angle, norm in zip(angles, norms, strict=True)]
    return [[_flow_settles(flow, *s) if math.isfinite(sum(s)) else np.nan for s in starts]]


def settling_time(runs: xr.Dataset) -> xr.Variable:
    """Find by when the exponent of the flow from each start settles; NaN with no `asymptote`."""
    inputs = ["start_angle", "start_norm"]
    runs = runs.assign({name: np.nan for name in inputs if name not in runs})
    output = {"settling_time": Output("flow time by which the flow's exponent settles")}
    return map_runs(runs, _settling_time, inputs, output)["settling_time"].variable
