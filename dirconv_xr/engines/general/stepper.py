"""An optimizer as a descent loop calls it, on gradients that carry a logarithmic scale."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import types

from ...compiling.binding import MATRIX, VECTOR, Bound
from ...compiling.jit import kernel
from ...compiling.matrices import Layout, Matrices
from ...problem.losses import NO_TAIL, Tail
from ...problem.optimizer import Optimizer, Step, output, update
from ...problem.optimizers import Plain
from ...problem.setting import Setting
from ...values.rules import Array
from ..gradients.loss_properties import tail_of, underflow_margin
from .gradient import add_scaled

# The state is let grow to e^this in its units, whose square still does not overflow.
_HEADROOM = 100.0

_UPDATE = types.void(VECTOR, VECTOR, MATRIX, types.int64, types.float64, types.float64)
_OUTPUT = types.void(VECTOR, MATRIX, types.int64, VECTOR)


def tail_for(setting: Setting) -> Tail:
    """Say what becomes of a gradient that is too small for a float, which the optimizer decides."""
    optimizer, loss = setting.optimizer, setting.loss_function
    if optimizer.state_degrees is not None:
        return tail_of(loss)
    if optimizer.proportional:
        return NO_TAIL
    return Tail(-math.inf, underflow_margin(loss), math.nan)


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
    """One run's optimizer, with its state."""

    update: Bound
    output: Bound
    plain: bool  # Then `update` does nothing.
    state: Array
    log_unit: Array  # Holds one number: the state is in units of e^this.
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
            optimizer == Plain(),
            np.zeros((optimizer.slots, params.flat.size)),
            np.zeros(1),
            optimizer.state_degrees is not None,
            np.array(optimizer.state_degrees or (), float),
            coupled_decay=0.0 if decoupled else decay,
            decoupled_decay=decay if decoupled else 0.0,
        )


@kernel
def _multiply(values: Array, factor: float) -> None:
    for i in range(values.size):
        values[i] *= factor


@kernel
def _share_units(stepper: Stepper, gradient: Array, scale: float) -> None:
    """Put the gradient and the state in one unit, in which neither overflows."""
    state, degrees = stepper.state, stepper.state_degrees
    old, unit = stepper.log_unit[0], scale
    for row in range(degrees.size):
        largest = 0.0
        for i in range(state.shape[1] if degrees[row] else 0):
            largest = max(largest, abs(state[row, i]))
        if largest:
            unit = max(unit, old + math.log(largest) / degrees[row] - _HEADROOM)
    for row in range(degrees.size):
        _multiply(state[row], math.exp(min(degrees[row] * (old - unit), 700.0)))
    _multiply(gradient, math.exp(scale - unit))
    stepper.log_unit[0] = unit


@kernel
def to_direction(
    stepper: Stepper, params: Array, gradient: Array, scale: float, number: int, rate: float
) -> bool:
    """Turn a gradient, in place, into what the rate multiplies.

    Return False if the gradient underflowed, and this optimizer might have needed it.
    """
    if stepper.coupled_decay:
        scale = add_scaled(gradient, scale, stepper.coupled_decay, params, 0.0)
    if math.isnan(scale):
        return False
    if stepper.scale_invariant and (scale or stepper.log_unit[0]):
        _share_units(stepper, gradient, scale)
    if not stepper.plain:
        stepper.update(params, gradient, stepper.state, number, rate, stepper.log_unit[0])
    return True
