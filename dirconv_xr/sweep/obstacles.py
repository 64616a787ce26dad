"""Refuse, before anything runs, what no engine can simulate."""

from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from ..engines import dispatch
from ..engines.batches import HELD_OUT_SIZE
from ..engines.general.engine import GENERAL
from ..problem.losses import Hinge, Squared
from ..problem.record import Record
from ..problem.setting import Setting
from ..problem.starts import Start
from ..problem.training_set import TrainingSet
from ..values import limits
from ..values.errors import BadValueError, at


def _require_defined(setting: Setting) -> None:
    """Refuse a loss or a record that has no meaning in a setting."""
    # Taken of the soft margin, these would not be the multiclass losses known by their names.
    if setting.outputs > 1 and (loss := setting.loss_function) in (Hinge(), Squared()):
        raise BadValueError(
            f"the {loss.label} loss is defined only for two classes, and "
            f'{setting.distribution.label} has {setting.outputs}; use "logistic" or "exponential"'
        )
    if setting.task.record.weight and not setting.neurons:
        raise BadValueError(
            f"{setting.model!r} has no weight vector to record; record a function of its "
            "parameters, as in record={'first': lambda params: params[0]}"
        )


def _require_room(setting: Setting, records: int) -> None:
    """Refuse a run whose own arrays would be too large."""
    distribution, dimension = setting.distribution, setting.dimension
    recorded = setting.task.record != Record()
    if recorded or not setting.planar:
        numbers = records * setting.neurons * setting.outputs * dimension
        limits.RECORDS.require(numbers, f"a run in dimension {dimension}")
    general = dispatch.engine_for(setting) is GENERAL
    if general or recorded or setting.finite:
        limits.LAYERS.require(setting.depth, "the network")
        limits.WEIGHTS.require(setting.parameter_count, "the network")
    if general and setting.continuous:
        limits.FLOW_WEIGHTS.require(setting.parameter_count, "the flow's network")
        limits.RECORDS.require(records * setting.parameter_count, "the flow of all the layers")
    if setting.finite:
        limits.SAMPLE.require(int(distribution.sample_size) * dimension, "each training set")
    if setting.held_out or (setting.has_population and not distribution.population.spherical):
        limits.SAMPLE.require(HELD_OUT_SIZE * dimension, "the held-out sample")


def _start_obstacle(setting: Setting, start: Start) -> str | None:
    if not setting.model.starts_from_vectors:
        return setting.model.start_obstacle(setting.initial_params(start, 0))
    if (weights := setting.place(start, 0)) is None:
        return (
            "its neurons and the target do not lie in one plane, which Flow and GD need (the "
            "paper's Assumption 3); use SGD, or Polar starts"
        )
    if setting.outputs > 1 and start.lengths and weights.any():
        return (
            f"one vector is a start only for two classes, and here are {setting.outputs}; use "
            "zeros, NormalStart, or MLP(1) with Layers([W])"
        )
    return setting.model.start_obstacle([weights])


def _extreme_starts(setting: Setting, starts: Sequence[Start]) -> Sequence[Start]:
    """Choose starts among which is one with an obstacle, if any has one.

    A model refuses weight vectors only for their size, so the least and the largest stand for all.
    """
    if not setting.model.starts_from_vectors or setting.outputs > 1:
        return starts
    kept, weights = dispatch.place(setting, starts, [0] * len(starts), {})
    if len(kept) < len(starts):
        return starts
    sizes = np.abs(weights).max(axis=2)
    return [starts[sizes.min(axis=1).argmin()], starts[sizes.max(axis=1).argmax()]]


def require_runnable(
    settings: xr.Variable, starts: xr.Variable, records: int, labels: Mapping[str, str]
) -> None:
    """Refuse a setting, or a start in a setting, that cannot be run."""
    distinct = {}
    for setting in settings.values.flat:
        if isinstance(data := setting.distribution, TrainingSet) and not data.runnable:
            raise BadValueError(
                f"these runs have lost the data of {data.label}; keep their coordinates "
                "training_inputs_... and training_labels_... when you select variables"
            )
        if reason := dispatch.obstacle(setting):
            raise BadValueError(reason)
        _require_defined(setting)
        _require_room(setting, records)
        # Settings that agree in these have the same obstacles to a start.
        model = setting.depth > 1 if setting.model.starts_from_vectors else setting.model
        key = model, setting.dimension, setting.outputs, setting.planar, setting.reduced
        distinct[key] = setting
    every = starts.values.ravel().tolist()
    for setting in distinct.values():
        if not setting.has_population:  # Any target will do, and its own may take long to find.
            setting = setting.replace(target="[1.0,0.0]")
        for start in _extreme_starts(setting, every):
            if reason := _start_obstacle(setting, start):
                label = labels.get(start.drawn_by(None)[0].to_json(), start.label)
                with at("initialization"), at(label):
                    raise BadValueError(f"initialization {start.label} cannot be run: {reason}")
