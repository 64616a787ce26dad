"""Compare SGD's slope with the noise-free run's, and fit the flow's law at very late times."""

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
from . import fits
from .pooling import distinct, map_cells, on_common_records
from .slopes import slopes
from .windows import extent

NOISE_FREE_GAP = "noise_free_log_gap"
# The flow is fitted at these times. A start of norm 100 delays its law until about 1e8.
FAR_TIMES = np.geomspace(1e8, 1e12, 61)

BESIDE_NOISE_FREE = {
    "noise_free_slope": Output("slope of the noise-free runs, over the same decade"),
    "excess_low": Output("lower confidence limit of the slope less that of the noise-free runs"),
    "excess_high": Output("upper confidence limit of the slope less that of the noise-free runs"),
}
_OF_FLOW = ("law", "exponent", "low", "high", "window_start", "window_end")
FAR_FLOW = {
    f"flow_{name}": fits.OUTPUTS[name]._replace(long_name=f"{name} of the flow run far on")
    for name in _OF_FLOW
}


def _dynamics(setting: Setting) -> type[Method]:
    """Return the noise-free method: the flow, or GD for an optimizer that has none."""
    return GD if "optimizer" in setting.departures else Flow


def method_words(runs: xr.Dataset) -> xr.Variable:
    """Name each cell's noise-free method, as in a sentence."""
    if decoding.unstated(runs):
        return xr.Variable((), "")
    settings = decoding.settings(runs).isel(seed=0, missing_dims="ignore")
    return decoding.each(lambda s: s.following(_dynamics(s)).method.words, settings).astype(str)


def compared_with(setting: Setting) -> type[Method] | None:
    """Return the noise-free method with whose slope a setting's is compared, if any."""
    # On a finite sample each seed has a path of its own, which costs more than its SGD.
    return _dynamics(setting) if setting.stochastic and not setting.finite else None


def compared(runs: xr.Dataset, dynamics: type[Method]) -> xr.Variable:
    """Mark the cells whose slopes are compared with those of this noise-free method."""
    if decoding.unstated(runs) or "initialization_spec" not in runs.coords:
        return xr.Variable((), False)
    return decoding.each(
        lambda s: compared_with(s) is dynamics, decoding.settings(runs), dtype=bool
    )


@np.errstate(all="ignore")
def _compare_with_noise_free(request: fits.Request, group: Group) -> list[Any]:
    own, exact = request.curves(group), group.variables[NOISE_FREE_GAP]
    if np.isnan(exact).all() or fits.run_failures(request, group).any():
        return [np.nan] * len(BESIDE_NOISE_FREE)

    def pooled(curves: Any) -> dict[str, Any]:
        t, seeds = on_common_records(group.t, np.where(np.isfinite(own), curves, np.nan))
        mean = seeds.mean(axis=0, keepdims=True)
        return slopes(np.log(t), mean, extent(np.isfinite(mean)), distinct(seeds), request.level)

    excess = pooled(own - exact)
    return [pooled(exact)["slope"], excess["slope_low"], excess["slope_high"]]


def beside_noise_free(runs: xr.Dataset, request: fits.Request) -> dict[str, xr.Variable]:
    """Compare each cell's slope with that of the variable `NOISE_FREE_GAP`, seed by seed."""
    if not runs[NOISE_FREE_GAP].ndim:
        return {name: xr.Variable((), np.nan) for name in BESIDE_NOISE_FREE}
    function = functools.partial(_compare_with_noise_free, request)
    inputs = [*fits.INPUTS, NOISE_FREE_GAP]
    found = map_cells(runs, "seed", function, inputs, BESIDE_NOISE_FREE)
    return {name: found[name].variable for name in BESIDE_NOISE_FREE}


@functools.lru_cache(maxsize=1024)
def _fit_flow(flow: Setting, angle: float, norm: float, level: float) -> list[Any]:
    start = Polar(angle, norm) if norm else Vector((0.0, 0.0))
    (path,) = dispatch.run([dispatch.begin(flow, [start], [None])[1]], FAR_TIMES)
    group = Group(flow, FAR_TIMES, FAR_TIMES, {"log_gap": u_to_log_gap(path.u[0])})
    found = dict(zip(fits.OUTPUTS, fits.fit_each(fits.Request(level=level), group), strict=True))
    return [found[name][0] for name in _OF_FLOW]


def _far_flow(level: float, group: Group) -> list[Any]:
    setting, nothing = group.setting, ["", *[np.nan] * (len(_OF_FLOW) - 1)]
    if setting is None or not late_law(setting).law:
        return nothing
    flow = dataclasses.replace(setting, method=Flow(FAR_TIMES[-1], setting.weight_decay))
    angles, norms = (group.variables[name][:, 0].tolist() for name in ("start_angle", "start_norm"))
    starts = [(angle if norm else 0.0, norm) for angle, norm in zip(angles, norms, strict=True)]
    rows = [_fit_flow(flow, *s, level) if math.isfinite(sum(s)) else nothing for s in starts]
    return list(zip(*rows, strict=True))


def far_flow(runs: xr.Dataset, level: float) -> dict[str, xr.Variable]:
    """Fit the flow from each run's start at `FAR_TIMES`, wherever `asymptote` predicts its law."""
    inputs = ["start_angle", "start_norm"]
    runs = runs.assign({name: np.nan for name in inputs if name not in runs})
    found = map_runs(runs, functools.partial(_far_flow, level), inputs, FAR_FLOW)
    return {name: found[name].variable for name in FAR_FLOW}
