"""The loop of GD for an output w·x, on arrays that are padded to whole vectors with zeros."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...compiling.binding import Bound, pinned_at
from ...compiling.jit import kernel, widest_vectors
from ...compiling.lanes import LANES, load, multiply_add, repeat, store, total
from ...problem.losses import Tail, evaluate
from ...values.rules import Array
from ..general.descent import DIVERGED, OK, UNSOLVED
from ..general.gradient import shift_margins
from ..general.stepper import Stepper, to_direction
from ..layers import BLOWN_UP
from ..recorder import best_alignment


class Slopes(NamedTuple):
    """The slopes of the mean loss."""

    loss: Any
    weight: float  # Of one sample.
    margins: Array

    def write(self) -> None:
        """Replace the margins by their slopes."""
        widest_vectors()
        margins = self.margins
        for i in range(margins.size):
            margins.flat[i] = self.weight * evaluate(self.loss, margins.flat[i])[1]


class Group(NamedTuple):
    """Runs that step together. Their arrays have a first axis of runs."""

    # From ``weights`` to ``margins``, to slopes in their place, to ``gradients``.
    find_margins: Bound
    find_slopes: Bound
    find_gradients: Bound
    tail: Tail
    sample_size: int
    dimension: int
    target: Array
    recorded: NDArray[np.int64]
    first: Stepper  # Pinned, as are the others.
    steppers: NDArray[np.intp]
    weights: Array
    margins: Array
    gradients: Array
    scales: Array  # The logarithmic scales of the gradients.
    status: NDArray[np.int64]
    best: Array
    path: Array  # The weights at the records,
    best_path: Array  # and ``best`` there.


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
def _step(group: Group, run: int, number: int, rate: float) -> int:
    """Step one run along its gradient, and return its status."""
    stepper, size = pinned_at(group.first, group.steppers[run]), group.dimension
    weights, gradient = group.weights[run], group.gradients[run]
    if not to_direction(stepper, weights[:size], gradient[:size], group.scales[run], number, rate):
        return UNSOLVED
    keep = 1.0 - rate * stepper.decoupled_decay
    along, across = _move(weights, keep, rate, gradient, group.target)
    if not along * along + across < BLOWN_UP**2:
        return DIVERGED
    group.best[run] = best_alignment(group.best[run], along, across)
    return OK


@kernel
def advance(group: Group, first: int, record: int, rates: Array) -> None:
    """Take a step for each column of ``rates``, from step ``first``. ``record`` is the next."""
    recorded, status = group.recorded, group.status
    for column in range(rates.shape[1]):
        group.find_margins()
        for run in range(status.size if group.tail.rate else 0):
            group.scales[run] = shift_margins(group.tail, group.margins[run][: group.sample_size])
        group.find_slopes()
        group.find_gradients()
        number = first + column + 1
        due = record < recorded.size and recorded[record] == number
        for run in range(status.size):
            if status[run] == OK:
                status[run] = _step(group, run, number, rates[run, column])
            if due and status[run] == OK:
                group.best_path[run, record] = group.best[run]
                for i in range(group.dimension):
                    group.path[run, record, i] = group.weights[run, i]
        record += due
