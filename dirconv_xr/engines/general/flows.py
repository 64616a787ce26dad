"""The gradient flow of linear layers that need not be balanced."""

import numpy as np

from ...core.angles import to_u
from ...core.jit import callback, kernel
from ...core.rules import Array
from ...problem.setting import Setting
from ..gradients.fields import GradientField
from ..gradients.populations import training_field
from ..ode import System
from ..sides import RESOLUTION
from ..track import Track
from .inspection import Inspector
from .stack import Stack, multiply, write_exact_gradient


@callback
def _velocity(y: Array, t: float, stack: Stack, field: GradientField, decay: float) -> Array:
    out = np.empty(y.size)
    multiply(stack, y)
    write_exact_gradient(stack, field, y, out)
    for i in range(y.size):
        out[i] = -out[i] - decay * y[i]
    return out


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
    arguments = (stack, training_field(setting, seed), setting.weight_decay)
    scale = min(float(np.abs(first).max()) or 1.0, 1.0)
    system = System(_velocity, arguments, 1e-12, 1e-13 * scale, one_scale=True)
    states = system.solve(first, setting.flow_time(time))
    inspector = Inspector(setting, seed, stack, time.size)
    inspector.read(states[np.isfinite(states).all(axis=1)])
    path = _products(stack, states)
    return Track.from_weights(
        path,
        start=start,
        diverged=bool(np.isnan(states).any()),
        resolution=RESOLUTION,
        best_u=np.fmax.accumulate(to_u(path).T, axis=1),
        from_layers=inspector.series,
    )
