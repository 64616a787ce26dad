"""Record a descent: its weight vectors at the recorded steps, and its extremes in between."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..compiling.jit import kernel, summing
from ..problem.angles import UNDERFLOWING
from ..problem.setting import Setting
from ..values.rules import Array
from .sides import RESOLUTION, clear_sides, has_sides
from .trajectory import Trajectory

# In `Recorder.so_far`. SIDE and BEST have an entry for each of up to two neurons.
SLACK, OUTER, CROSSING, SIDE, BEST = 0, 1, 2, 3, 5


class Recorder(NamedTuple):
    """One run's records, and its running extremes."""

    recorded: NDArray[np.int64]
    weights: Array  # Along (record, neuron, coordinate).
    so_far: Array
    so_far_records: Array


@summing
def _square_across(weights: Array, neuron: int) -> float:
    total = 0.0
    for axis in range(weights.shape[1] - 1):
        total += weights[neuron, axis + 1] ** 2
    return total


@kernel
def best_alignment(best: float, along: float, across_squared: float) -> float:
    """Keep the largest signed square of sinh u so far, which unlike u needs no root."""
    alignment = along * abs(along) / across_squared
    better = alignment > best and along * along + across_squared >= UNDERFLOWING
    return alignment if better else best


def alignment_to_u(alignment: Array) -> Array:
    """Return u from what `best_alignment` keeps."""
    return np.arcsinh(np.sign(alignment) * np.sqrt(np.abs(alignment)))


@kernel
def note(recorder: Recorder, weights: Array, norm: float, steps_taken: int, record: int) -> int:
    """Look at the weights, in the target's frame, after a step. Return the next record."""
    so_far = recorder.so_far
    for neuron in range(len(weights)):
        along, across = weights[neuron, 0] * (1 - 2 * neuron), weights[neuron, 1]
        if abs(across) > RESOLUTION * norm:
            if across * so_far[SIDE + neuron] < 0.0:
                so_far[CROSSING] = min(so_far[CROSSING], steps_taken)
            so_far[SIDE + neuron] = math.copysign(1.0, across)
        rest = _square_across(weights, neuron)
        so_far[BEST + neuron] = best_alignment(so_far[BEST + neuron], along, rest)
    if record == recorder.recorded.size or recorder.recorded[record] != steps_taken:
        return record
    for index in range(so_far.size):
        recorder.so_far_records[record, index] = so_far[index]
    for neuron in range(len(weights)):
        for axis in range(weights.shape[1]):
            recorder.weights[record, neuron, axis] = weights[neuron, axis]
    return record + 1


def begin(start: Array, time: Array, outer: float = 1.0) -> Recorder:
    """Begin to record a run from these weights."""
    so_far = np.array([math.inf, outer, math.inf, 0.0, 0.0, -math.inf, -math.inf])
    so_far[SIDE : SIDE + len(start)] = clear_sides(start[None], RESOLUTION)[0]
    weights = np.full((time.size, *start.shape), np.nan)
    records = np.full((time.size, so_far.size), np.nan)
    weights[time == 0], records[time == 0] = start, so_far
    return Recorder(time.astype(np.int64), weights, so_far, records)


def finish(recorder: Recorder, setting: Setting, start: Array, diverged: bool) -> Trajectory:
    """Turn the records into a trajectory."""
    crossing = recorder.so_far[CROSSING] if has_sides(setting) else math.nan
    if math.isfinite(crossing):
        crossing = float(setting.flow_time(int(crossing)))
    # A run that blew up has no further records, but it has been where it has been.
    own = slice(BEST, BEST + len(start))
    best = recorder.so_far_records[:, own]
    best = np.where(np.isnan(best), recorder.so_far[own], best)
    return Trajectory.from_weights(
        recorder.weights,
        start=start,
        diverged=diverged,
        resolution=RESOLUTION,
        best_u=alignment_to_u(best).T,
        slack=recorder.so_far_records[:, SLACK] if setting.depth == setting.neurons == 1 else None,
        outer=recorder.so_far_records[:, OUTER],
        crossing_time=crossing,
    )
