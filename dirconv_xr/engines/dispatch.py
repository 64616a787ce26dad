"""Run any settings, and measure what the Dataset reports of each run."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..core.frame import length
from ..core.interrupt import interruptible
from ..core.rules import Array
from ..problem.distributions import Spherical
from ..problem.setting import Setting
from .batches import training_set
from .gradients.populations import max_margin_direction, mean_radius, population_loss
from .polar import reduced
from .track import Track, to_u, toward_goal, u_to_angle, u_to_log_gap
from .vector import whole

Measurements = dict[str, Any]


def _tracks(
    settings: Sequence[Setting], starts: Sequence[Array], seed: int | None, time: Array
) -> list[Track]:
    shared = settings[0]
    if shared.stochastic:
        assert seed is not None
        return (reduced if shared.reduced else whole).descend_together(settings, starts, seed, time)
    pairs = interruptible(zip(settings, starts, strict=True))
    if shared.reduced:
        run_reduced = reduced.flow if shared.continuous else reduced.descend
        return [run_reduced(setting, start, time) for setting, start in pairs]
    run_whole = whole.flow if shared.continuous else whole.descend
    return [run_whole(setting, start, seed, time) for setting, start in pairs]


def observe(track: Track) -> Measurements:
    """Measure what needs no knowledge of the model or the inputs."""
    return {
        "angle": u_to_angle(track.u),
        "log_gap": u_to_log_gap(toward_goal(track.u)),
        "norm": track.norm,
        "status": float(track.diverged),
    }


def _turning(setting: Setting, start: Array, seed: int | None) -> tuple[float, float, float]:
    if not np.isfinite(start).all():
        return math.nan, math.nan, math.nan
    if not setting.reduced:
        return whole.turning(setting, start, seed)
    first = float(to_u(start[0])), float(length(start[0]))
    return reduced.turning(reduced.law_of(setting), setting.depth, *first)


def constants(setting: Setting, start: Array, seed: int | None) -> Measurements:
    """Compute what the claims need that follows from the start alone."""
    c0 = mean_radius(setting.distribution.population, setting)
    if setting.neurons == 2:
        planar = start.shape[1] == 2 and np.isfinite(start).all()
        sides = (
            whole.clear_sides(start[None], whole.RESOLUTION)[0] if planar else np.full(2, np.nan)
        )
        return {"c0": c0, "start_side": sides}
    time, angle, norm = _turning(setting, start, seed)
    return {"c0": c0, "turning_time": time, "turning_angle": angle, "turning_norm": norm}


def loss(setting: Setting, track: Track) -> Array:
    """Return the population loss along a run."""
    if setting.neurons == 1 and isinstance(setting.distribution.population, Spherical):
        return reduced.law_of(setting).loss(track.norm[0], np.exp(u_to_log_gap(track.u[0])))
    return population_loss(setting, track.weights)


def _max_margin(setting: Setting, seed: int, track: Track) -> Measurements:
    best = max_margin_direction(training_set(setting, seed))
    along = (track.weights[0] * best).sum(axis=-1)
    across = length(track.weights[0] - along[:, None] * best)
    return {
        "max_margin_angle": u_to_angle(to_u(np.column_stack([along, across]))),
        "max_margin_offset": u_to_angle(to_u(best)),
    }


def _measure(setting: Setting, start: Array, seed: int | None, track: Track) -> Measurements:
    """Measure a run. Arrays have the axes (neuron, time, coordinate), where each applies."""
    result = observe(track) | constants(setting, start, seed)
    result |= {
        "loss": loss(setting, track),
        "start_angle": u_to_angle(to_u(start)),
        "start_norm": length(start),
        "resolution": 0.0 if setting.reduced else whole.resolution(setting),
    }
    if setting.dimension == 2:
        result["weight"] = setting.frame.leave(track.weights)
    if setting.neurons == 2:
        result["crossing_time"] = track.crossing_time
    elif not setting.continuous:
        unknown = np.full(track.u.shape[1], np.nan)
        result["step_slack"] = unknown if track.slack is None else track.slack
    if setting.neurons == 1 and math.isfinite(setting.distribution.sample_size):
        result |= _max_margin(setting, seed or 0, track)
    return result


def run(
    settings: Sequence[Setting], starts: Sequence[Array], seed: int | None, time: Array
) -> list[Measurements]:
    """Simulate runs of one model and method that share a law, dimension, batch size and seed."""
    tracks = _tracks(settings, starts, seed, time)
    runs = interruptible(zip(settings, starts, tracks, strict=True))
    return [_measure(setting, start, seed, track) for setting, start, track in runs]
