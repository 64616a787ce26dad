"""Detect imported runs that stray from the noise-free path of the setting that they state."""

import warnings
from typing import Any

import numpy as np
import xarray as xr

from ...dataset import decoding
from ...problem.angles import log_gap_to_u
from ...problem.methods import GD, Flow
from ...sweep.local import computed
from ..per_run import Group, Output, map_runs
from .allowance import noise_allowance
from .reference import Paths, without_noise

STRAYING = "runs that stray from the setting that they state"
# Another solver, or single precision, may differ by this share of 1 + |u| or of 1 + |ln r|.
_TOLERANCE = 0.02
# The allowance for noise exceeds u's variance. By Kolmogorov's inequality, a martingale goes this
# many standard deviations astray in under 3% of runs, whatever the tails of its steps.
_DEVIATIONS = 6.0


def _strays_in_group(group: Group) -> list[Any]:
    """Flag runs whose u, or without noise ln r, is ever too far from the stated path's."""
    given = group.variables
    with np.errstate(all="ignore"):
        noise = given["noise"] + _DEVIATIONS * np.sqrt(given["noise"])
        u, stated = log_gap_to_u(given["log_gap"]), log_gap_to_u(given["stated_log_gap"])
        # Clip u where it has no digits: beneath either resolution, and at a gap of 2.
        largest_u = -np.log(
            np.maximum(given["resolution"], given["stated_resolution"]) / _TOLERANCE
        )
        u, stated = (
            np.clip(values, -np.minimum(largest_u, 10), largest_u) for values in (u, stated)
        )
        far = np.abs(u - stated) > _TOLERANCE * (1 + np.abs(stated)) + noise
        norm, stated = np.log(given["norm"]), np.log(given["stated_norm"])
        far |= (given["noise"] == 0) & (np.abs(norm - stated) > _TOLERANCE * (1 + np.abs(stated)))
    return [(far & (group.time > 0)).reshape(-1, *far.shape[-2:]).any(axis=(0, 2))]


def _warn(strays: Any) -> Any:
    if strays.any():
        warnings.warn(
            f"{strays.sum()} of {strays.size} imported runs stray from the path that their stated "
            "model, method and distribution give from the same start, so no claim covers them. "
            "Compare them with population(runs): the layers may not be balanced, or the learning "
            "rate, the times or the inputs may not be as stated",
            stacklevel=1,
        )
    return strays


def strays(paths: Paths) -> xr.Variable:
    """Mark the imported runs that leave their stated path by more than noise explains, and warn.

    One noisy run may be unlucky, so the seeds of SGD stray together, when most of them do.
    """
    runs, found = paths.runs, xr.Variable((), False)
    method = decoding.each(lambda setting: without_noise(setting).kind, paths.settings)
    for dynamics in (dynamics for dynamics in (Flow, GD) if (method == dynamics.kind).any()):
        path = paths.at_records(dynamics)
        own = ["log_gap", "norm", "resolution"]
        stated = {f"stated_{name}": path[name].variable for name in own}
        noise = xr.Variable((), 0.0) if dynamics.continuous else noise_allowance(paths)
        both = runs.assign(stated | {"noise": noise})
        output = {"far": Output("whether the run strays", (), bool)}
        far = map_runs(
            both, _strays_in_group, [*own, *stated, "noise"], output, neurons_together=True
        )["far"]
        found = found | (far.variable & (method == dynamics.kind))
    if "seed" in found.dims:
        noisy = decoding.each(lambda setting: setting.stochastic, paths.settings, dtype=bool)
        found = found.where(~noisy, found.mean("seed") > 0.5)
    found = found & paths.imported
    found = found.chunk(-1) if runs["log_gap"].chunks else computed(found)
    warned: xr.Variable = xr.apply_ufunc(_warn, found, dask="parallelized", output_dtypes=[bool])
    return warned
