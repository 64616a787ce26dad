"""Smooth the kinks of an activation or a loss, for the flow on a finite sample.

The gradient jumps where a sample crosses a kink, and the flow may slide along that surface (a
sliding mode), where no ODE solver can step. So each jump in a slope becomes a narrow ramp. As the
ramp narrows, the path tends to Filippov's solution. The ramp is a logistic curve, since a dying
neuron would come to rest on the corner of a straight one.
"""

from typing import Any, NamedTuple

import numpy as np

from ...compiling.elementary import exp
from ...compiling.jit import kernel
from ...problem.activations import activate
from ...problem.frame import length
from ...problem.losses import evaluate
from ...problem.setting import Setting
from ...values.rules import Array
from .fields import Force, GradientField, SampleField, force_of, norm_of
from .loss_properties import slope_jumps
from .networks import Network

# As a share of ‖w‖·‖x‖, for an input of the mean length.
RAMP_WIDTH = 3e-7
_TAIL_END = 37.0  # Where the logistic curve is lost in rounding.
# Where a slope jumps, by how much, and how much of that it has taken at the very kink.
Jumps = tuple[tuple[float, float, float], ...]


@kernel
def _spread(jumps: Jumps, steepness: float, z: float) -> float:
    """Return the smoothed slope minus the true slope at z."""
    total = 0.0
    for index in range(len(jumps)):
        kink, jump, tie = jumps[index]
        distance = 4.0 * steepness * abs(z - kink)
        tail = jump / (1.0 + exp(distance)) if distance < _TAIL_END else 0.0
        total += -tail if z > kink else tail - tie if z == kink else tail
    return total


class Ramped(NamedTuple):
    """An activation or a loss whose slope takes its jumps gradually."""

    sharp: Any
    jumps: Jumps
    steepness: Array  # One number, which follows the length of the weights.

    def activate(self, z: float) -> tuple[float, float]:
        """Return σ(z), and a slope that is continuous."""
        value, slope = activate(self.sharp, z)
        return value, slope + _spread(self.jumps, self.steepness[0], z)

    def evaluate(self, z: float) -> tuple[float, float]:
        """Return ℓ(z), and a slope that is continuous."""
        value, slope = evaluate(self.sharp, z)
        return value, slope + _spread(self.jumps, self.steepness[0], z)


class SlidingField(NamedTuple):
    """A sample's field, made continuous."""

    ramped: Force
    steepness: Array
    width: float  # Of the ramps, at weights of length 1.

    def write_force(self, weights: Array, out: Array) -> None:
        """Write the mean negative gradient."""
        self.steepness[0] = 1.0 / max(self.width * norm_of(weights), 1e-308)
        self.ramped(weights, out)


def slides(setting: Setting) -> bool:
    """Tell whether a run can slide along a kink."""
    if not (setting.continuous and setting.finite):
        return False
    return bool(setting.model.nonlinearity.slope_jumps or slope_jumps(setting.loss_function))


def sliding_field(setting: Setting, sample: SampleField) -> GradientField:
    """Return a sample's field with ramps in place of its jumps."""
    width = RAMP_WIDTH * float(np.mean(length(sample.points.T)))
    steepness = np.empty(1)
    jumps = setting.model.nonlinearity.slope_jumps, slope_jumps(setting.loss_function)
    parts = zip(sample.network, jumps, strict=True)
    ramped = Network(*(Ramped(part, own, steepness) if own else part for part, own in parts))
    return SlidingField(force_of(sample._replace(network=ramped)), steepness, width)
