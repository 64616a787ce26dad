"""Give each setting to the first engine that accepts it."""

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
from .gradients.populations import has_exact_gradient
from .polar import flows as polar_flows
from .polar.engine import POLAR
from .track import Track
from .vector import flows as vector_flows
from .vector.engine import VECTOR

ENGINES: tuple[Engine, ...] = (POLAR, VECTOR)


def engine_for(setting: Setting) -> Engine:
    """Return the fastest engine that follows all of a setting."""
    return next(engine for engine in ENGINES if engine.accepts(setting))


def obstacle(setting: Setting) -> str | None:
    """Say why a setting cannot be simulated, if it cannot."""
    distribution = setting.distribution
    if not any(engine.accepts(setting) for engine in ENGINES):
        return f"no engine can simulate {', '.join(setting.departures.values())}"
    if not setting.stochastic and not has_exact_gradient(setting):
        return (
            f"distribution {distribution.label} has no exact gradient for this model, which the "
            f"method {setting.method} needs; use SGD, or a FiniteSample of it"
        )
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
    engine = engine_for(settings[0])
    placed = [engine.place(*pair, seed) for pair in zip(settings, starts, strict=True)]
    begun = [Begun(s, w) for s, w in zip(settings, placed, strict=True) if w is not None]
    tracks = iter(engine.run(begun, seed, time) if begun else [])
    return [None if weights is None else next(tracks) for weights in placed]


@functools.lru_cache(maxsize=1024)
def _free_flow(setting: Setting) -> Setting:
    return setting.following(Flow).replace(weight_decay=0.0, optimizer=Plain())


def turning_point(setting: Setting, start: Array, seed: int | None) -> tuple[float, float, float]:
    """Return when the flow without weight decay stops shrinking, and its angle and norm there."""
    if not np.isfinite(start).all():
        return math.nan, math.nan, math.nan
    flow = _free_flow(setting)
    if POLAR.accepts(flow):
        return polar_flows.turning_point(flow, start)
    return vector_flows.turning_point(flow, start, seed)
