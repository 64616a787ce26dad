"""Refuse, before anything runs, what no engine can simulate."""

from collections.abc import Mapping, Sequence

import xarray as xr

from ..engines import dispatch
from ..engines.batches import HELD_OUT_SIZE
from ..engines.general.engine import GENERAL
from ..problem.activations import Activation
from ..problem.setting import Setting
from ..problem.starts import Start
from ..values import limits
from ..values.errors import BadValueError, at
from ..values.rules import Array


def _require_room(setting: Setting, records: int) -> None:
    """Refuse a run whose own arrays would be too large."""
    distribution, dimension = setting.distribution, setting.dimension
    if not setting.planar:
        limits.RECORDS.require(
            records * setting.neurons * dimension, f"a run in dimension {dimension}"
        )
    if dispatch.engine_for(setting) is GENERAL:
        weights = setting.model.weight_count(dimension)
        limits.WEIGHTS.require(weights, "the network")
        if setting.continuous:
            limits.FLOW_WEIGHTS.require(weights, "the flow's network")
            limits.RECORDS.require(records * weights, "the flow of all the layers")
    if setting.finite:
        limits.SAMPLE.require(int(distribution.sample_size) * dimension, "each training set")
    if not (distribution.population.spherical and setting.model.follows_vectors):
        limits.SAMPLE.require(HELD_OUT_SIZE * dimension, "the held-out sample")


def _layers_obstacle(layers: Sequence[Array], activation: Activation) -> str | None:
    """Say why no sample has a gradient at these layers, if their zeros see to that."""
    zero = [not layer.any() for layer in layers]
    value, slope = activation.activate(0.0)
    if value == 0 and (sum(zero) > 1 or (slope == 0 and any(zero[:-1]))):
        return (
            "its layers of zeros make every gradient zero, so the network would never learn; "
            "let only the last layer be zero, or use LayerStart with a small scale"
        )
    return None


def _start_obstacle(setting: Setting, start: Start) -> str | None:
    weights = setting.place(start, 0)
    if weights is None:
        return (
            "its neurons and the target do not lie in one plane, which Flow and GD need (the "
            "paper's Assumption 3); use SGD, or Polar starts"
        )
    model = setting.model
    if model.layered and not weights.any():
        return _layers_obstacle(setting.layers(start, 0), model.nonlinearity)
    return model.start_obstacle(weights)


def require_runnable(
    settings: xr.Variable, starts: xr.Variable, records: int, labels: Mapping[Start, str]
) -> None:
    """Refuse a setting, or a start in a setting, that cannot be run."""
    distinct = {}
    for setting in settings.values.flat:
        if reason := dispatch.obstacle(setting):
            raise BadValueError(reason)
        _require_room(setting, records)
        shape = setting.model if setting.model.layered else setting.depth > 1
        distinct[shape, setting.dimension, setting.planar, setting.reduced] = setting
    for start in dict.fromkeys(starts.values.flat):
        for setting in distinct.values():
            if reason := _start_obstacle(setting, start):
                with at("initialization"), at(labels.get(start.drawn_by(None)[0], start.label)):
                    raise BadValueError(f"initialization {start.label} cannot be run: {reason}")
