"""The descent loop: GD and SGD of any model, under any optimizer.

It is compiled once, and calls the gradient, the optimizer and the predictor by their addresses.
It steps a group of runs on the same samples, whose gradients are found together.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...compiling.binding import Bound, pinned_at
from ...compiling.jit import kernel, summing
from ...compiling.matrices import view
from ...problem.frame import Rotation
from ...values.rules import Array
from ..layers import BLOWN_UP
from ..recorder import Recorder, note
from .gradient import Objective, add_scaled, gradients, rotate
from .stepper import Stepper, to_direction

# In `Descent.counters`: the next record, the snapshots that wait to be measured, and the status.
RECORD, WAITING, STATUS = range(3)
OK, DIVERGED, UNSOLVED = range(3)


class Descent(NamedTuple):
    """One run. Arrays of parameters are flat."""

    stepper: Stepper
    params: Array
    gradient: Array
    measured: Array  # The optimizer's output: ``params`` itself, unless it says otherwise.
    predictor: Bound
    vectors: Array  # What the predictor writes.
    to_target: Rotation
    recorder: Recorder
    snapshots: Array  # ``measured`` at the latest records; no rows if nothing reads them.
    counters: NDArray[np.int64]
    scale: Array  # Holds one number, the gradient's logarithmic scale.


class Group(NamedTuple):
    """Runs of one model and loss. Their ``params`` and ``gradient`` are rows of those here."""

    objective: Objective
    params: Array
    gradient: Array
    part: Array  # The gradient of the rest of a batch that began in an earlier slice.
    first: Descent  # Pinned, as are the others.
    addresses: NDArray[np.intp]


@summing
def _square(values: Array) -> float:
    total = 0.0
    for i in range(values.size):
        total += values.flat[i] ** 2
    return total


@summing
def _move(params: Array, keep: float, rate: float, direction: Array) -> float:
    square = 0.0
    for i in range(params.size):
        params[i] = keep * params[i] - rate * direction[i]
        square += params[i] ** 2
    return square


@kernel
def _step(run: Descent, number: int, rate: float) -> None:
    stepper = run.stepper
    if not to_direction(stepper, run.params, run.gradient, run.scale[0], number, rate):
        run.counters[STATUS] = UNSOLVED
        return
    square = _move(run.params, 1.0 - rate * stepper.decoupled_decay, rate, run.gradient)
    stepper.output(run.params, stepper.state, number, run.measured)
    if not square < BLOWN_UP**2:
        run.counters[STATUS] = DIVERGED


@kernel
def _observe(run: Descent, steps_taken: int) -> None:
    """Stop the run if it has blown up, and else record what is due."""
    counters, rows = run.counters, run.recorder.weights.shape[1]
    run.predictor(run.measured, run.vectors)
    square = _square(run.vectors)
    if not square < BLOWN_UP**2:
        counters[STATUS] = DIVERGED
        return
    # The rows of a predictor with K outputs are followed as one long vector.
    vectors = view(run.vectors, 0, rows, run.recorder.weights.shape[2])
    rotate(run.to_target, 1.0, vectors)
    record = note(run.recorder, vectors, math.sqrt(square), steps_taken, counters[RECORD])
    if record > counters[RECORD] and len(run.snapshots):
        for i in range(run.measured.size):
            run.snapshots[counters[WAITING], i] = run.measured[i]
        counters[WAITING] += 1
    counters[RECORD] = record


@kernel
def _has_room(group: Group) -> bool:
    """Tell whether every run can take another snapshot."""
    for i in range(len(group.addresses)):
        run = pinned_at(group.first, group.addresses[i])
        if 0 < run.counters[WAITING] == len(run.snapshots):
            return False
    return True


@kernel
def advance(
    group: Group, rows: Array, labels: Array, span: tuple[int, int, int], batch: int, rates: Array
) -> int:
    """Feed samples to the runs, which step whenever a batch is full.

    ``span`` has the numbers of the first row's sample, of the next sample, and of the last one plus
    1; after the last row, the rows repeat. ``rates`` has a row for each run, which begins with the
    first sample's step. Returns the number of the next sample, which is short of the end if the
    snapshots must be measured first.
    """
    (origin, sample, end), found = span, group.objective.scales
    step, row = sample // batch, (sample - origin) % len(rows)
    first_step = origin // batch
    while sample < end:
        if not _has_room(group):
            return sample
        stop, opens = min((step + 1) * batch, end), sample == step * batch
        some = view(rows, row * rows.shape[1], stop - sample, rows.shape[1])
        out = group.gradient if opens else group.part
        gradients(group.objective, group.params, some, labels[row:], out)
        going = False
        for i in range(len(group.addresses)):
            run = pinned_at(group.first, group.addresses[i])
            counters, scale = run.counters, found[i]
            if not opens:
                scale = add_scaled(run.gradient, run.scale[0], 1.0, out[i], scale)
            run.scale[0] = scale
            if stop == (step + 1) * batch and counters[STATUS] == OK:
                _step(run, step + 1, rates[i, step - first_step])
                if counters[STATUS] == OK:
                    _observe(run, step + 1)
            going = going or counters[STATUS] == OK
        if not going:
            break
        row = row + len(some) if row + len(some) < len(rows) else 0
        sample, step = stop, step + 1
    return end
