"""The noise-free runs that slopes and figures are compared with, shared with the claims."""

from typing import NamedTuple

import numpy as np
import xarray as xr

from ..analysis.claims.reference import Paths, has_path
from ..analysis.ensemble.reductions import is_exact
from ..analysis.rates.noise_free import compared
from ..dataset import decoding
from ..problem.methods import GD, Flow, Method
from ..problem.setting import Setting
from ..sweep.simulate import population_where_known
from .stored import Keep

# Only these first seeds are drawn, and pooled for a fit.
SEEDS_COMPARED = 200

_NOTHING = xr.Variable((), np.nan)


class References(NamedTuple):
    """The log_gap of the first seeds' noise-free runs."""

    compared: xr.Variable  # NaN where a slope has nothing to be compared with.
    flow: xr.Variable | None  # None unless it was run for every cell that has one.


def first_seeds(data: xr.Dataset, count: int = SEEDS_COMPARED) -> xr.Dataset:
    """Select the first seeds, if there are seeds."""
    return data.isel(seed=slice(count), missing_dims="ignore")


def _log_gap(
    runs: xr.Dataset, dynamics: type[Method], wanted: set[Setting], paths: Paths | None, keep: Keep
) -> tuple[xr.Variable, set[Setting]]:
    """Return the noise-free log_gap and the settings it covers. The claims' paths are reused."""
    shared = paths.needed(dynamics) if paths else set()
    found = _NOTHING
    if paths and shared:
        on_paths = first_seeds(paths.at_records(dynamics))["log_gap"].variable
        found = keep(f"{dynamics.kind}/shared_log_gap", on_paths)
    if rest := wanted - shared:
        exact = population_where_known(runs, dynamics, rest.__contains__)
        found = keep(f"{dynamics.kind}/log_gap", exact["log_gap"].variable).fillna(found)
    return found, shared | wanted


def references(runs: xr.Dataset, paths: Paths | None, keep: Keep) -> References:
    """Find the noise-free runs, of which ``paths`` has those that decide a claim."""
    runs, found, flow = first_seeds(runs), _NOTHING, None
    for dynamics in (Flow, GD):
        cells = compared(runs, dynamics)
        drawn = dynamics is Flow and paths and "seed" in runs.dims and not is_exact(runs, "flow")
        if not (cells.any() or drawn):
            continue
        settings = decoding.settings(runs).values
        wanted = {setting.following(dynamics) for setting in settings[cells.values].flat}
        log_gap, had = _log_gap(runs, dynamics, wanted, paths, keep)
        if cells.any():
            found = log_gap.where(cells, found)
        possible = {s.following(Flow) for s in settings.flat if has_path(s, Flow)}
        if dynamics is Flow and possible and possible <= had:
            flow = log_gap
    return References(found, flow)
