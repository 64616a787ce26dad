"""The loop of GD for an output w·x, on arrays that are padded to whole vectors with zeros."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numpy.typing import NDArray

from ...compiling.binding import MATRIX, Bound, pinned_at
from ...compiling.jit import kernel, widest_vectors
from ...compiling.lanes import LANES, load, multiply_add, repeat, store, total
from ...compiling.register_blocks import Packed, rows_times_packed
from ...problem.losses import LossFunction, Tail, evaluate
from ...values.rules import Array
from ..general.descent import DIVERGED, OK, UNSOLVED
from ..general.gradient import shift_margins
from ..general.stepper import Stepper, to_direction
from ..layers import BLOWN_UP
from ..recorder import best_alignment


class _Loss(NamedTuple):
    loss: Any
    weight: float  # Of one sample in the mean.

    def to_slopes(self, margins: Array) -> None:
        widest_vectors()
        for i in range(margins.size):
            margins.flat[i] = self.weight * evaluate(self.loss, margins.flat[i])[1]


def bind_slopes(loss: LossFunction, count: int) -> Bound:
    """Compile what replaces margins by the slopes of the mean loss over so many samples."""
    return Bound(_Loss(loss.record, 1 / count).to_slopes, types.void(MATRIX), fused=True)


class Problem(NamedTuple):
    """What runs that step together have in common."""

    to_slopes: Bound
    tail: Tail
    sample_size: int
    dimension: int
    rows: Packed  # The samples times their labels,
    columns: Packed  # and the transpose.
    target: Array
    recorded: NDArray[np.int64]


class Runs(NamedTuple):
    """Their state. The first axis of each array is that of the runs."""

    first: Stepper  # Pinned, as are the others.
    steppers: NDArray[np.intp]
    weights: Array
    gradients: Array
    margins: Array  # And then the loss's slopes.
    scales: Array  # The logarithmic scales of the gradients.
    status: NDArray[np.int64]
    best: Array
    path: Array  # The weights at the records,
    best_path: Array  # and `best` there.


@kernel
def _move(
    weights: Array, keep: float, rate: float, direction: Array, target: Array
) -> tuple[float, float]:
    """Step. Return the new component along the target, and the square of the rest."""
    zeros = along = across = repeat(0.0)
    for i in range(0, weights.size, LANES):
        kept = multiply_add(repeat(keep), load(weights, i), zeros)
        moved = multiply_add(repeat(-rate), load(direction, i), kept)
        store(weights, i, moved)
        along = multiply_add(moved, load(target, i), along)
    component = total(along)
    for i in range(0, weights.size, LANES):
        rest = multiply_add(repeat(-component), load(target, i), load(weights, i))
        across = multiply_add(rest, rest, across)
    return component, total(across)


@kernel
def _find_gradients(problem: Problem, runs: Runs) -> None:
    margins = runs.margins
    rows_times_packed(runs.weights, problem.columns, margins)
    for run in range(len(margins) if problem.tail.rate else 0):
        runs.scales[run] = shift_margins(problem.tail, margins[run][: problem.sample_size])
    problem.to_slopes(margins)
    rows_times_packed(margins, problem.rows, runs.gradients)


@kernel
def _step(problem: Problem, runs: Runs, run: int, number: int, rate: float) -> int:
    """Step one run along its gradient, and return its status."""
    stepper, size = pinned_at(runs.first, runs.steppers[run]), problem.dimension
    weights, gradient = runs.weights[run], runs.gradients[run]
    if not to_direction(stepper, weights[:size], gradient[:size], runs.scales[run], number, rate):
        return UNSOLVED
    keep = 1.0 - rate * stepper.decoupled_decay
    along, across = _move(weights, keep, rate, gradient, problem.target)
    if not along * along + across < BLOWN_UP**2:
        return DIVERGED
    runs.best[run] = best_alignment(runs.best[run], along, across)
    return OK


@kernel
def advance(problem: Problem, runs: Runs, first: int, record: int, rates: Array) -> None:
    """Take a step for each column of ``rates``, from step ``first``. ``record`` is the next."""
    recorded, status = problem.recorded, runs.status
    for column in range(rates.shape[1]):
        _find_gradients(problem, runs)
        number = first + column + 1
        due = record < recorded.size and recorded[record] == number
        for run in range(status.size):
            if status[run] == OK:
                status[run] = _step(problem, runs, run, number, rates[run, column])
            if due and status[run] == OK:
                runs.best_path[run, record] = runs.best[run]
                for i in range(problem.dimension):
                    runs.path[run, record, i] = runs.weights[run, i]
        record += due
