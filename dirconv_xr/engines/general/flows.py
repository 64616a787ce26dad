"""The gradient flow of linear layers that need not be balanced."""

from typing import NamedTuple

import numpy as np

from ...compiling.jit import kernel
from ...problem.setting import Setting
from ...values.rules import Array
from ..gradients.fields import Force
from ..gradients.populations import field_seconds, training_force
from ..layers import BLOWN_UP
from ..ode.solver import Solver
from ..track import Track
from ..whole_flows import best_so_far, grid, resolution, tolerance
from .inspection import Inspector
from .stack import Stack, multiply, write_exact_gradient


class Layered(NamedTuple):
    """The flow of the flat weights."""

    stack: Stack
    write_force: Force
    decay: float

    def velocity(self, y: Array, out: Array) -> None:
        """Write minus the gradient, less the decay."""
        multiply(self.stack, y)
        write_exact_gradient(self.stack, self.write_force, y, out)
        for i in range(y.size):
            out[i] = -out[i] - self.decay * y[i]

    def overflow(self, y: Array) -> float:
        """Watch the largest entry of the product."""
        multiply(self.stack, y)
        largest = 0.0
        for entry in self.stack.vectors[0]:
            largest = max(largest, abs(entry))
        return largest / BLOWN_UP - 1.0


@kernel
def _products(stack: Stack, states: Array) -> Array:
    path = np.empty((len(states), 1, stack.widths[0]))
    for n in range(len(states)):
        multiply(stack, states[n])
        for axis in range(path.shape[2]):
            path[n, 0, axis] = stack.vectors[0, axis]
    return path


def integrate(
    setting: Setting, stack: Stack, first: Array, start: Array, seed: int | None, time: Array
) -> Track:
    """Integrate from the flat weights ``first``, whose product is ``start``."""
    system = Layered(stack, training_force(setting, seed), setting.weight_decay)
    # Several layers never reach the origin, and keep their direction however near they sink to it.
    least_size = min(float(np.abs(first).max()) or 1.0, 1.0) if stack.trained == 1 else 1e-290
    relative, seconds = tolerance(setting), field_seconds(setting)[1]
    solver = Solver(system, relative, 0.1 * relative * least_size, one_scale=True, seconds=seconds)
    times, records, _ = grid(setting, time)
    solution = solver.solve(first[None], times)
    path, recorded = _products(stack, solution.states[0]), solution.states[0, records]
    inspector = Inspector(setting, stack, time.size)
    inspector.read(recorded[np.isfinite(recorded).all(axis=1)])
    return Track.from_weights(
        path[records],
        start=start,
        diverged=solution.found[0],
        unsolved=solution.unfinished[0],
        resolution=resolution(setting),
        best_u=best_so_far(path, records),
        from_layers=inspector.series,
    )
