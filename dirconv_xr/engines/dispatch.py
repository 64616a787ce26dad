"""Give each setting to the first engine that accepts it."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from ..core.rules import Array
from ..problem.methods import Flow
from ..problem.optimizers import Plain
from ..problem.setting import Setting
from ..problem.starts import Start
from .engine import Begun, Engine
from .general.engine import GENERAL
from .gradients.populations import has_exact_gradient
from .gradients.tails import infinite_loss
from .polar import flows as polar_flows
from .polar.engine import POLAR
from .track import Track
from .vector import flows as vector_flows
from .vector.engine import VECTOR

ENGINES: tuple[Engine, ...] = (POLAR, VECTOR, GENERAL)


def engine_for(setting: Setting) -> Engine:
    """Return the fastest engine that follows all of a setting."""
    return next(engine for engine in ENGINES if engine.accepts(setting))


def _without_gradient(setting: Setting) -> str:
    if setting.spherical and not setting.model.layered:
        return (
            f"the optimizer {setting.optimizer.label} takes two neurons out of the target's plane, "
            "where GD has no exact gradient; use dimension 2, a FiniteSample or SGD"
        )
    return (
        f"distribution {setting.distribution.label} has no exact gradient for this model, which "
        f"the method {setting.method} needs; use SGD, or a FiniteSample of it"
    )


def obstacle(setting: Setting) -> str | None:
    """Say why a setting cannot be simulated, if it cannot."""
    distribution = setting.distribution
    if setting.continuous and setting.optimizer != Plain():
        return (
            f"only Plain has a flow, and the optimizer here is {setting.optimizer.label}; for runs "
            'without noise use population(runs, "gd"), which keeps the optimizer'
        )
    if reason := setting.model.method_obstacle(setting.algorithm):
        return reason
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


def run(
    settings: Sequence[Setting], starts: Sequence[Start], seed: int | None, time: Array
) -> list[Track | None]:
    """Simulate runs that one engine can take together; None for a start that it cannot follow."""
    pairs = list(zip(settings, starts, strict=True))
    placed = [setting.place(start, seed) for setting, start in pairs]
    begun = [
        Begun(setting, weights, setting.layers(start, seed))
        for (setting, start), weights in zip(pairs, placed, strict=True)
        if weights is not None
    ]
    tracks = iter(engine_for(settings[0]).run(begun, seed, time) if begun else [])
    return [None if weights is None else next(tracks) for weights in placed]


@functools.lru_cache(maxsize=1024)
def _free_flow(setting: Setting) -> Setting:
    flow = setting.following(Flow).replace(weight_decay=0.0, optimizer=Plain())
    return dataclasses.replace(flow, model=setting.model.balanced)


def turning_point(setting: Setting, start: Array, seed: int | None) -> tuple[float, float, float]:
    """Return when the flow without weight decay stops shrinking, and its angle and norm there."""
    flow = _free_flow(setting)
    if not np.isfinite(start).all() or (not start.any() and flow.model.stuck_at_zero()):
        return math.nan, math.nan, math.nan
    if POLAR.accepts(flow):
        time, angle, norm = polar_flows.turning_points(flow, start[None])[:, 0]
        return time, angle, norm
    return vector_flows.turning_point(flow, start, seed)
