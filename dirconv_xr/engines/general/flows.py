"""The gradient flow of linear layers that need not be balanced."""

from typing import NamedTuple

import numpy as np

from ...core.angles import to_u
from ...core.jit import kernel
from ...core.rules import Array
from ...problem.setting import Setting
from ..gradients.fields import Force
from ..gradients.populations import field_seconds, training_force
from ..layers import BLOWN_UP
from ..ode.solver import Solver
from ..track import Track
from ..vector.flows import resolution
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
    relative, scale = 1e-4 * resolution(setting), min(float(np.abs(first).max()) or 1.0, 1.0)
    seconds = field_seconds(setting)[1] + 5e-9 * first.size
    solver = Solver(system, relative, 0.1 * relative * scale, one_scale=True, seconds=seconds)
    solution = solver.solve(first[None], setting.flow_time(time))
    states, huge = solution.states[0], np.abs(_products(stack, solution.last)).max() > BLOWN_UP
    failed = bool(np.isnan(states).any())
    inspector = Inspector(setting, stack, time.size)
    inspector.read(states[np.isfinite(states).all(axis=1)])
    path = _products(stack, states)
    return Track.from_weights(
        path,
        start=start,
        diverged=failed and huge,
        unsolved=failed and not huge,
        resolution=resolution(setting),
        best_u=np.fmax.accumulate(to_u(path).T, axis=1),
        from_layers=inspector.series,
    )
