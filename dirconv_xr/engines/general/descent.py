"""Compiled GD and SGD on explicit layers, under any optimizer."""

from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from ...compiling.compiled import dispatched
from ...compiling.jit import kernel, lean
from ...problem.activations import Activation
from ...problem.losses import LossFunction, evaluate
from ...problem.optimizers import Optimizer, transform
from ...values.rules import Array
from ..gradients.fields import Force
from ..journal import Journal, note
from ..layers import BLOWN_UP
from .backprop import TILE, Scratch, backward, forward
from .stack import Stack, dot, multiply, write_exact_gradient

# In `Descent.progress`: the next record, the snapshots that await reading, and 1 after a blow-up.
RECORD, WAITING, DIVERGED = range(3)


class Descent(NamedTuple):
    """The state of one run. Arrays of weights are flat; all but ``weights`` omit fixed layers."""

    stack: Stack
    weights: Array
    gradient: Array
    summand: Array  # The gradient of a part of a batch.
    memory: Array  # The optimizer's.
    coupled_decay: float
    decoupled_decay: float
    journal: Journal
    snapshots: Array  # The weights at the latest records; no rows if none are wanted.
    progress: NDArray[np.int64]


class GradientSource(Protocol):
    """A NamedTuple that gives gradients, summed over numbered samples."""

    def write_gradient(self, run: Descent, first: int, last: int, out: Array) -> None:
        """Write the share of the samples from ``first`` up to ``last``: a `TILE` at most."""


write_gradient = dispatched(GradientSource.write_gradient)


class Samples(NamedTuple):
    """Gradients by backpropagation. The records are those of an activation and a loss function."""

    activation: Activation
    loss_function: LossFunction
    scratch: Scratch
    origin: int  # The number of the first row. After the last the rows repeat.
    rows: Array
    labels: Array
    scale: float

    def write_gradient(self, run: Descent, first: int, last: int, out: Array) -> None:
        """Pass the samples forward and back."""
        row = (first - self.origin) % len(self.rows)
        rows, labels = self.rows[row : row + last - first], self.labels[row : row + last - first]
        forward(run.stack, self.activation, self.scratch, run.weights, rows)
        outputs, errors = self.scratch.values[-1], self.scratch.slopes[-1]
        for i in range(labels.size):
            slope = evaluate(self.loss_function, labels[i] * outputs[i])[1]
            errors[i] = self.scale * labels[i] * slope
        backward(run.stack, self.scratch, run.weights, rows, out)


class Exact(NamedTuple):
    """The population's gradient, as if from batches of one sample."""

    write_force: Force

    def write_gradient(self, run: Descent, first: int, last: int, out: Array) -> None:
        """Carry the field's gradient through the layers."""
        write_exact_gradient(run.stack, self.write_force, run.weights, out)


@lean
def observe(run: Descent, steps_taken: int) -> None:
    """Look at the weights: stop the run if they have blown up, and else keep what is asked for."""
    multiply(run.stack, run.weights)
    vectors, progress = run.stack.vectors, run.progress
    flat = vectors.reshape(vectors.size)
    square = dot(flat, flat)
    if not square + dot(run.weights, run.weights) < BLOWN_UP**2:
        progress[DIVERGED] = 1
        return
    record = note(run.journal, vectors, np.sqrt(square), steps_taken, progress[RECORD])
    if record > progress[RECORD] and len(run.snapshots):
        for i in range(run.weights.size):
            run.snapshots[progress[WAITING], i] = run.weights[i]
        progress[WAITING] += 1
    progress[RECORD] = record


@lean
def _step(run: Descent, optimizer: Optimizer, rate: float, number: int) -> None:
    weights, gradient = run.weights, run.gradient
    for i in range(gradient.size):
        gradient[i] += run.coupled_decay * weights[i]
    transform(optimizer, gradient, run.memory, number)
    keep = 1.0 - rate * run.decoupled_decay
    for i in range(gradient.size):
        weights[i] = keep * weights[i] - rate * gradient[i]


@kernel
def advance(
    run: Descent,
    optimizer: Optimizer,
    source: GradientSource,
    span: tuple[int, int],
    batch: int,
    rates: Array,
) -> int:
    """Feed the samples numbered within ``span`` to a run, which steps whenever a batch is full.

    ``rates`` begins with the first sample's step. Returns the number of the next sample, which is
    short of the span's end if the snapshots must be read first.
    """
    sample = span[0]
    while sample < span[1] and not run.progress[DIVERGED]:
        if 0 < run.progress[WAITING] == len(run.snapshots):
            return sample
        step, opens = sample // batch, sample % batch == 0
        stop = min((step + 1) * batch, sample + TILE, span[1])
        write_gradient(source, run, sample, stop, run.gradient if opens else run.summand)
        for i in range(0 if opens else run.gradient.size):
            run.gradient[i] += run.summand[i]
        if stop % batch == 0:
            _step(run, optimizer, rates[step - span[0] // batch], step + 1)
            observe(run, step + 1)
        sample = stop
    return span[1]
