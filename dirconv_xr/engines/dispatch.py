"""Give each setting to the first engine that accepts it."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..problem.frame import pad
from ..problem.methods import Flow
from ..problem.models import VectorModel
from ..problem.optimizers import Plain
from ..problem.setting import Setting
from ..problem.starts import Polar, Start
from ..problem.task import OWN_TARGET
from ..values.rules import Array
from .engine import Engine, Measure, RunBatch
from .full_batch.engine import FULL_BATCH
from .general.engine import GENERAL
from .gradients.populations import has_exact_gradient
from .gradients.tails import infinite_loss
from .interrupt import interruptible
from .polar import flows as polar_flows
from .polar.engine import POLAR
from .trajectory import Trajectory
from .vector import flows as vector_flows
from .vector.engine import VECTOR

ENGINES: tuple[Engine, ...] = (POLAR, VECTOR, FULL_BATCH, GENERAL)
# The starts placed so far. Drawing one is slow, so the settings of one task share them.
Placed = dict[tuple[int, bool, bool], dict[tuple[Start, int | None], Any]]


def engine_for(setting: Setting) -> Engine:
    """Return the fastest engine that follows all of a setting."""
    return next(engine for engine in ENGINES if engine.accepts(setting))


def _without_gradient(setting: Setting) -> str:
    if setting.spherical and not setting.held_out:
        return (
            f"the optimizer {setting.optimizer.label} takes two neurons out of the target's plane, "
            "where GD has no exact gradient; use dimension 2, a FiniteSample or SGD"
        )
    return (
        f"distribution {setting.distribution.label} has no exact gradient for this model, which "
        f"the method {setting.method.kind} needs; use SGD, or a FiniteSample of it"
    )


def obstacle(setting: Setting) -> str | None:
    """Say why a setting cannot be simulated, if it cannot."""
    distribution = setting.distribution
    if setting.continuous and setting.optimizer != Plain():
        return (
            f"only Plain has a flow, and the optimizer here is {setting.optimizer.label}; for runs "
            'without noise use population(runs, "gd"), which keeps the optimizer'
        )
    if reason := setting.model.method_obstacle(setting.method):
        return reason
    if setting.outputs > 1 and not setting.model.multiclass:
        return (
            f"{setting.model!r} is defined only for two classes, and {distribution.label} has "
            f"{setting.outputs}; use Linear(1) or MLP"
        )
    if setting.outputs > 1 and setting.task.target != OWN_TARGET:
        return (
            f"a target is defined only for two classes, and {distribution.label} has "
            f"{setting.outputs}; leave it out"
        )
    if not setting.stochastic and not has_exact_gradient(setting):
        return _without_gradient(setting)
    if reason := infinite_loss(setting):
        return reason
    if not distribution.population.runnable:
        return (
            f"distribution {distribution.label} needs its function, which runs and files do not "
            "keep; call simulate with the Sampler itself"
        )
    return None


def _polar_weights(starts: Sequence[Start], neurons: int) -> Array | None:
    """Place starts all at once, as `Polar.place` would; None unless all are fixed polar ones."""
    parts: list[Any] = [part for start in starts for part in start.parts]
    if len(parts) != neurons * len(starts) or set(map(type, parts)) != {Polar}:
        return None
    angles, norms = [part.angle for part in parts], [part.norm for part in parts]
    if set(map(type, angles + norms)) != {float}:
        return None
    # NumPy's own sine and cosine may round otherwise than those of a single start.
    along, across = (np.array(list(map(f, angles))) for f in (math.cos, math.sin))
    across[np.fmod(angles, math.pi) == 0] = 0.0
    return (np.array([along, across]) * norms).T.reshape(-1, neurons, 2).copy()


def place(
    setting: Setting, starts: Sequence[Start], seeds: Sequence[int | None], known: Placed
) -> tuple[list[int], Array]:
    """Return the numbers of the starts that `Setting.place` can place, and their weights."""
    if (weights := _polar_weights(starts, setting.neurons)) is not None:
        width = 2 if setting.planar else setting.dimension * setting.outputs
        return list(range(len(starts))), pad(weights, width)
    own, placed = known.setdefault((setting.neurons, setting.reduced, setting.planar), {}), []
    for start, seed in zip(starts, seeds, strict=True):
        if (run := (start, seed if start.random else None)) not in own:
            own[run] = setting.place(*run)
        placed.append(own[run])
    kept = [run for run, rows in enumerate(placed) if rows is not None]
    return kept, np.array([placed[run] for run in kept])


def begin(
    setting: Setting,
    starts: Sequence[Start],
    seeds: Sequence[int | None],
    measure: Measure | None = None,
    known: Placed | None = None,
) -> tuple[list[int], RunBatch]:
    """Place a setting's starts. Return the numbers of the runs that can be followed, and these."""
    if not isinstance(setting.model, VectorModel):
        return list(range(len(starts))), RunBatch(setting, starts, seeds, None, measure)
    kept, weights = place(setting, starts, seeds, {} if known is None else known)
    starts, seeds = [starts[run] for run in kept], [seeds[run] for run in kept]
    return kept, RunBatch(setting, starts, seeds, weights, measure)


def run(batches: Sequence[RunBatch], time: Array) -> list[Trajectory]:
    """Simulate batches of runs that one engine can take together."""
    return engine_for(batches[0].setting).run(batches, time) if batches else []


@functools.lru_cache(maxsize=1024)
def _free_flow(setting: Setting) -> Setting:
    flow = setting.following(Flow).replace(weight_decay=0.0, optimizer=Plain())
    assert setting.model.balanced is not None
    return dataclasses.replace(flow, model=setting.model.balanced)


def turning_points(setting: Setting, starts: Array, seeds: Sequence[int | None]) -> Array:
    """Return rows of when each flow without weight decay stops shrinking, its angle and norm."""
    flow, points = _free_flow(setting), np.full((3, len(starts)), np.nan)
    moves = starts.any(axis=(1, 2)) | (flow.depth == 1)
    (runs,) = np.nonzero(moves & np.isfinite(starts).all(axis=(1, 2)))
    if runs.size and POLAR.accepts(flow):
        points[:, runs] = polar_flows.turning_points(flow, starts[runs])
        return points
    # Runs of one start have one flow, unless each seed has a training set of its own.
    found: dict[tuple[bytes, int | None], Any] = {}
    for index in interruptible(runs.tolist()):
        key = starts[index].tobytes(), seeds[index] if flow.finite else None
        if key not in found:
            found[key] = vector_flows.turning_point(flow, starts[index], seeds[index])
        points[:, index] = found[key]
    return points
