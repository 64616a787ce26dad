"""The descent loop: GD and SGD of any model, under any optimizer.

It is compiled once, and calls the gradient, the optimizer and the predictor by their addresses.
It steps a group of runs on the same samples, whose gradients are found together.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from ...compiling.binding import MATRIX, VECTOR, Bound, pinned_at
from ...compiling.jit import kernel, summing
from ...compiling.matrices import Layout, Matrices, view
from ...problem.frame import Rotation
from ...problem.optimizer import Optimizer, Step, output, update
from ...values.rules import Array
from ..layers import BLOWN_UP
from ..recorder import Recorder, note
from .gradient import Objective, add_scaled, gradients, rotate

# In `Descent.counters`: the next record, the snapshots that wait to be measured, and the status.
RECORD, WAITING, STATUS = range(3)
OK, DIVERGED, UNSOLVED = range(3)
# In `Descent.scales`: the logarithmic scales of the gradient, and of the optimizer's state.
_GRADIENT, _STATE = range(2)
# The state is let grow to e^this in its units, whose square still does not overflow.
_HEADROOM = 100.0

_UPDATE = types.void(VECTOR, VECTOR, MATRIX, types.int64, types.float64, types.float64)
_OUTPUT = types.void(VECTOR, MATRIX, types.int64, VECTOR)


class _Rule(NamedTuple):
    optimizer: Any
    layout: Layout

    def update(
        self, flat: Array, gradient: Array, state: Array, number: int, rate: float, unit: float
    ) -> None:
        params, step = Matrices(flat, self.layout), Step(number, rate, unit)
        update(self.optimizer, params, Matrices(gradient, self.layout), state, step)

    def output(self, flat: Array, state: Array, number: int, out: Array) -> None:
        output(
            self.optimizer, Matrices(flat, self.layout), state, number, Matrices(out, self.layout)
        )


class Stepper(NamedTuple):
    """An optimizer as the loop calls it, with its state."""

    update: Bound
    output: Bound
    state: Array
    scale_invariant: bool
    state_degrees: Array
    coupled_decay: float
    decoupled_decay: float

    @classmethod
    def of(cls, optimizer: Optimizer, decay: float, params: Matrices) -> "Stepper":
        """Compile an optimizer, and begin its state."""
        rule, decoupled = _Rule(optimizer.record, params.layout), optimizer.decouples_decay
        return cls(
            Bound(rule.update, _UPDATE, fused=True),
            Bound(rule.output, _OUTPUT, fused=True),
            np.zeros((optimizer.slots, params.flat.size)),
            optimizer.state_degrees is not None,
            np.array(optimizer.state_degrees or (), float),
            coupled_decay=0.0 if decoupled else decay,
            decoupled_decay=decay if decoupled else 0.0,
        )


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
    scales: Array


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
def _multiply(values: Array, factor: float) -> None:
    for i in range(values.size):
        values[i] *= factor


@kernel
def _share_units(run: Descent, scale: float) -> float:
    """Put the gradient and the state in one unit, in which neither overflows. Return its log."""
    state = run.stepper.state
    degrees = run.stepper.state_degrees
    old = run.scales[_STATE]
    unit = scale
    for row in range(degrees.size):
        largest = 0.0
        for i in range(state.shape[1] if degrees[row] else 0):
            largest = max(largest, abs(state[row, i]))
        if largest:
            unit = max(unit, old + math.log(largest) / degrees[row] - _HEADROOM)
    for row in range(degrees.size):
        _multiply(state[row], math.exp(min(degrees[row] * (old - unit), 700.0)))
    _multiply(run.gradient, math.exp(scale - unit))
    run.scales[_STATE] = unit
    return unit


@kernel
def _step(run: Descent, number: int, rate: float) -> None:
    stepper, scale, unit = run.stepper, run.scales[_GRADIENT], 0.0
    if stepper.coupled_decay:
        scale = add_scaled(run.gradient, scale, stepper.coupled_decay, run.params, 0.0)
    if math.isnan(scale):  # The gradient underflowed, and this optimizer might have needed it.
        run.counters[STATUS] = UNSOLVED
        return
    if stepper.scale_invariant and (scale or run.scales[_STATE]):
        unit = _share_units(run, scale)
    stepper.update(run.params, run.gradient, stepper.state, number, rate, unit)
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
                scale = add_scaled(run.gradient, run.scales[_GRADIENT], 1.0, out[i], scale)
            run.scales[_GRADIENT] = scale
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
