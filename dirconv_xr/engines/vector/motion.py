"""Flow, GD and SGD for runs that carry whole weight vectors, one row per neuron."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...core.jit import callback, inline, kernel, lean
from ...core.rules import Array
from ..gradients.fields import Field
from ..gradients.networks import Network, add_force
from ..layers import BLOWN_UP, VANISHED, power, step_outer, step_slack

OUTER, SLACK, CROSSING, SIDE = 0, 1, 2, 3  # SIDE has one entry per neuron.


class Descent(NamedTuple):
    """One run of GD or SGD: its parameters, its state and its records."""

    depth: int
    decay: float
    c0: float
    resolution: float
    inner: Array  # b, the first layer.
    weights: Array  # a^(N-1)·b.
    force: Array
    scalars: Array
    recorded: NDArray[np.int64]
    weight_records: Array
    slack_records: Array


@callback
def shallow_velocity(y: Array, t: float, field: Field, neurons: int, decay: float) -> Array:
    """Return the flow of one layer, in its own coordinates."""
    out = np.empty(y.size)
    field.write_force(y.reshape(neurons, -1), out.reshape(neurons, -1))
    for i in range(y.size):
        out[i] -= decay * y[i]
    return out


@callback
def deep_velocity(y: Array, t: float, field: Field, depth: int, decay: float) -> Array:
    """Return the flow of a deep linear network in (w/r, ln r), which survive a tiny norm."""
    dimension, square = y.size - 1, 0.0
    for i in range(dimension):
        square += y[i] * y[i]
    weights, out = np.empty((1, dimension)), np.empty(y.size)
    for i in range(dimension):
        weights[0, i] = y[i] * math.exp(y[-1]) / math.sqrt(square)
    field.write_force(weights, out[:dimension].reshape(1, dimension))
    speed, radial = math.exp((1.0 - 2.0 / depth) * y[-1]), 0.0
    for i in range(dimension):
        radial += y[i] * out[i] / square
    for i in range(dimension):
        out[i] = speed * (out[i] - radial * y[i])
    out[-1] = depth * (speed * radial * math.sqrt(square) - decay)
    return out


@inline
def _watch_sides(run: Descent, norm: float, step: int) -> None:
    """Note the first step after which a neuron is clearly on the other side of the target."""
    for neuron in range(len(run.weights)):
        across = run.weights[neuron, 1]
        if abs(across) > run.resolution * norm:
            if across * run.scalars[SIDE + neuron] < 0.0:
                run.scalars[CROSSING] = min(run.scalars[CROSSING], step + 1.0)
            run.scalars[SIDE + neuron] = math.copysign(1.0, across)


@lean
def _step(run: Descent, step: int, rate: float, record: int) -> int:
    """Apply and clear ``run.force``. Return the index of the next record."""
    inner, weights, force, scalars = run.inner, run.weights, run.force, run.scalars
    gain, along = power(scalars[OUTER], run.depth - 1), inner[0, 0]
    alignment = overlap = square = new_square = 0.0
    for neuron in range(len(inner)):
        for axis in range(inner.shape[1]):
            old = inner[neuron, axis]
            new = old + rate * (gain * force[neuron, axis] - run.decay * old)
            alignment += old * force[neuron, axis]
            overlap, square, new_square = overlap + old * new, square + old**2, new_square + new**2
            inner[neuron, axis], force[neuron, axis] = new, 0.0
    new_norm = math.sqrt(new_square)
    slack = step_slack(run.c0 * rate, along, math.sqrt(square), overlap, new_norm)
    scalars[SLACK] = min(scalars[SLACK], slack)
    scalars[OUTER] = step_outer(scalars[OUTER], run.depth, rate, run.decay, alignment)
    if run.depth > 1 and new_norm < VANISHED:
        scalars[OUTER] = 0.0
    gain = power(scalars[OUTER], run.depth - 1)
    if not new_norm * abs(gain) < BLOWN_UP:
        scalars[OUTER] = math.nan
        return record
    for neuron in range(len(inner)):
        for axis in range(inner.shape[1]):
            weights[neuron, axis] = gain * inner[neuron, axis]
    _watch_sides(run, new_norm, step)
    if record == run.recorded.size or run.recorded[record] != step + 1:
        return record
    run.slack_records[record] = scalars[SLACK]
    for neuron in range(len(inner)):
        for axis in range(inner.shape[1]):
            run.weight_records[record, neuron, axis] = weights[neuron, axis]
    return record + 1


@kernel
def descend(run: Descent, field: Field, first_step: int, rates: Array) -> None:
    """Take a GD step for each rate."""
    record = int(np.searchsorted(run.recorded, first_step + 1))
    for n in range(rates.size):
        if math.isnan(run.scalars[OUTER]):
            return
        field.write_force(run.weights, run.force)
        record = _step(run, first_step + n, rates[n], record)


@lean
def consume(
    run: Descent,
    network: Network,
    points: Array,
    span: tuple[int, int],
    batch_size: int,
    rates: Array,
    work: Array,
) -> None:
    """Feed the samples numbered within ``span`` to SGD, which steps whenever a batch is full.

    A batch may straddle calls, so memory does not grow with its size. ``points`` begins with the
    first of these samples, and ``rates`` with that sample's step.
    """
    first_step, sample = span[0] // batch_size, span[0]
    step, record = first_step, int(np.searchsorted(run.recorded, first_step + 1))
    while sample < span[1] and not math.isnan(run.scalars[OUTER]):
        stop = min((step + 1) * batch_size, span[1])
        part = (sample - span[0], stop - span[0])
        add_force(network, run.weights, points, points, part, 1.0 / batch_size, run.force, work)
        if stop == (step + 1) * batch_size:
            record = _step(run, step, rates[step - first_step], record)
        sample, step = stop, step + 1
