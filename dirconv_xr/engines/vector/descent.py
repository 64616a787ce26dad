"""Compiled GD and SGD for runs that carry whole weight vectors, one row per neuron."""

import math
from typing import NamedTuple

import numpy as np

from ...compiling.jit import allocating, kernel
from ...problem.models.products import power
from ...values.rules import Array
from ..gradients.fields import Force
from ..gradients.networks import Network, add_force
from ..layers import BLOWN_UP, VANISHED, step_outer, step_slack
from ..recorder import OUTER, SLACK, Recorder, note


class Descent(NamedTuple):
    """One run of GD or SGD: its parameters and its state."""

    depth: int
    decay: float
    c0: float
    outer: Array  # Holds the one number a; NaN once the run has blown up.
    inner: Array  # b, the first layer.
    weights: Array  # a^(N-1)·b.
    force: Array  # -∇L(w).
    recorder: Recorder


@kernel
def _step(run: Descent, step: int, rate: float, record: int) -> int:
    """Step along the negative gradient ``run.force``, and clear it. Return the next record."""
    inner, weights, force, so_far = run.inner, run.weights, run.force, run.recorder.so_far
    gain, along = power(run.outer[0], run.depth - 1), inner[0, 0]
    alignment = overlap = square = new_square = 0.0
    for neuron in range(len(inner)):
        for axis in range(inner.shape[1]):
            old = inner[neuron, axis]
            new = old + rate * (gain * force[neuron, axis] - run.decay * old)
            alignment += old * force[neuron, axis]
            overlap, square, new_square = overlap + old * new, square + old**2, new_square + new**2
            inner[neuron, axis], force[neuron, axis] = new, 0.0
    new_norm = math.sqrt(new_square)
    if len(inner) == run.depth == 1:
        slack = step_slack(run.c0 * rate, along, math.sqrt(square), overlap, new_norm)
        so_far[SLACK] = min(so_far[SLACK], slack)
    if run.depth > 1:
        lower_power = power(run.outer[0], run.depth - 2)
        stepped = step_outer(run.outer[0], lower_power, rate, run.decay, alignment)
        run.outer[0] = so_far[OUTER] = 0.0 if new_norm < VANISHED else stepped
    gain = power(run.outer[0], run.depth - 1)
    if not new_norm * abs(gain) < BLOWN_UP:
        run.outer[0] = math.nan
        return record
    for neuron in range(len(inner)):
        for axis in range(inner.shape[1]):
            weights[neuron, axis] = gain * inner[neuron, axis]
    return note(run.recorder, weights, new_norm, step + 1, record)


@allocating
def descend(run: Descent, write_force: Force, first_step: int, rates: Array) -> None:
    """Take a GD step for each rate."""
    record = int(np.searchsorted(run.recorder.recorded, first_step + 1))
    for n in range(rates.size):
        if math.isnan(run.outer[0]):
            return
        write_force(run.weights, run.force)
        record = _step(run, first_step + n, rates[n], record)


@kernel
def descend_on_samples(
    run: Descent,
    network: Network,
    points: Array,
    flips: Array | None,
    span: tuple[int, int],
    batch_size: int,
    rates: Array,
    work: Array,
) -> None:
    """Feed the samples numbered within ``span`` to SGD, which steps whenever a batch is full.

    A batch may straddle calls, so memory does not grow with its size. ``points`` and ``flips``
    begin with the first of these samples, and ``rates`` with that sample's step.
    """
    first_step, sample = span[0] // batch_size, span[0]
    step, record = first_step, int(np.searchsorted(run.recorder.recorded, first_step + 1))
    while sample < span[1] and not math.isnan(run.outer[0]):
        stop = min((step + 1) * batch_size, span[1])
        part = (sample - span[0], stop - span[0])
        add_force(
            network, run.weights, points, points, flips, part, 1.0 / batch_size, run.force, work
        )
        if stop == (step + 1) * batch_size:
            record = _step(run, step, rates[step - first_step], record)
        sample, step = stop, step + 1
