"""What a summary says of nonlinear networks, whose parameters have no single direction."""

import xarray as xr

from ..analysis.ensemble import reductions
from ..analysis.gaps import gap_of
from ..dataset import decoding, schema, training_sets
from ..problem.setting import Setting
from ..sweep.local import computed

NETWORK = "network"
# In the order in which a summary gives them. The margin is the ℓ2 one.
MEASURES = ("normalized_margin", "alignment", "parameter_norm", "train_error", "error")


def _is_network(setting: Setting) -> bool:
    """Tell a nonlinear model, but for the paper's two neurons on the paper's task."""
    return not setting.model.linear and (setting.held_out or not setting.has_population)


def _settings(runs: xr.Dataset) -> set[Setting]:
    return set() if decoding.unstated(runs) else set(decoding.settings(runs).values.flat)


def has_networks(runs: xr.Dataset) -> bool:
    """Tell whether any cell trains a nonlinear network."""
    return any(map(_is_network, _settings(runs)))


def _has_direction(setting: Setting) -> bool:
    if setting.has_population:
        return setting.neurons > 0
    return setting.model.linear and setting.target is not None


def followed(runs: xr.Dataset) -> xr.Dataset:
    """Make the loss the gap, if no cell has a direction that means anything."""
    settings, _in_memory = _settings(runs), training_sets.read(runs)
    if "loss" not in runs or not settings or any(map(_has_direction, settings)):
        return runs
    return gap_of(runs, "loss")


def network_groups(runs: xr.Dataset, level: float) -> dict[str, xr.Dataset]:
    """Compute the group ``network``: the medians over seeds of the last values."""
    names = [name for name in MEASURES if name in runs]
    if not (names and has_networks(runs)):
        return {}
    last = runs[[*names, *{"margin_reason"} & {*runs}]].isel(time=-1, drop=True)
    if "margin_norm" in last.dims:
        last = (
            last.sel(margin_norm="l2", drop=True)
            if "l2" in last.indexes["margin_norm"]
            else last.drop_dims("margin_norm")
        )
    last = computed(last)
    found = last.drop_vars(last.data_vars)
    for name in (name for name in names if name in last):
        found = found.assign(reductions.estimate(last[name], level))
    if "margin_reason" in last:
        found["margin_reason"] = last["margin_reason"].variable.isel(seed=0, missing_dims="ignore")
    found = found.drop_dims("seed", errors="ignore")
    return {
        NETWORK: schema.describe(found, {"margin_reason": schema.Meaning("why there is no margin")})
    }
