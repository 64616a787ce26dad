"""The deep linear network with balanced layers."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from ...compiling.jit import kernel
from ...compiling.matrices import Matrices, Shape
from ...values.errors import BadValueError
from ...values.rules import Array, complaint
from ..frame import length
from ..methods import Method
from ..starts import NeuronStart, Start
from .model import DEPTH, LinearModel, Model, VectorModel
from .products import scale


@kernel
def _product(values: Array, first: int, skipped: int) -> float:
    """Multiply the values from the index ``first`` on, but for the one at ``skipped``."""
    total = 1.0
    for i in range(first, values.size):
        total *= 1.0 if i == skipped else values[i]
    return total


class Linear(VectorModel, LinearModel):
    """A linear network whose layers start balanced.

    Balanced layers with one output have rank one, and keep it, so their width does not matter. The
    parameters are those of width 1: a row b, and then one number a for each further layer. The
    predictor is their product: w = a^(N-1)·b, unless an optimizer treats the layers differently.

    Parameters
    ----------
    depth : int or sequence of int, default 1
        The number of layers N. A sequence makes a ``depth`` dimension. Only depth 1 takes more
        than two classes.

    Examples
    --------
    >>> dc.Linear(depth=[1, 4])
    Linear(depth=(1, 4))
    """

    depth: Annotated[int | Sequence[int], DEPTH] = 1

    @property
    def layer_count(self) -> int:
        """The depth."""
        return int(self.arguments["depth"])

    degree = layer_count

    @property
    def multiclass(self) -> bool:
        """Whether it has one layer: with several outputs, deeper ones would not have rank one."""
        return self.depth == 1

    @property
    def balanced(self) -> Model:
        """The network itself."""
        return self

    def shapes(self, dimension: int, outputs: int) -> Sequence[Shape]:
        """Return those of layers of width 1."""
        return [(outputs, dimension), *[(1, 1)] * (self.layer_count - 1)]

    def predictor(self, params: Matrices, out: Array) -> None:
        """Write b times each a."""
        scale(_product(params.flat, out.size, -1), params[0], out)

    def chain_rule(self, params: Matrices, slopes: Array, gradient: Matrices) -> None:
        """Give each layer the product of the others."""
        flat, first, overlap, others = params.flat, slopes.size, 0.0, 1.0
        scale(_product(flat, first, -1), slopes, gradient[0])
        for axis in range(first if len(params) > 1 else 0):
            overlap += flat[axis] * slopes[0, axis]
        for i in range(first, flat.size):
            if i == first or flat[i] != flat[i - 1]:  # Equal layers share one product.
                others = _product(flat, first, i)
            gradient.flat[i] = others * overlap

    def factorize(self, weights: Array, outer: Array | None = None) -> list[Array]:
        """Return b and each a. Unless ``outer`` gives a, the layers are balanced."""
        if not (others := self.layer_count - 1):
            return [weights]
        a = length(weights[..., 0, :]) ** (1 / self.layer_count) if outer is None else outer
        a = np.reshape(a, (*weights.shape[:-2], 1, 1))
        return [weights / np.where(gain := a**others, gain, 1.0), *[a] * others]

    def method_obstacle(self, method: Method) -> str | None:
        """Refuse steps under which the width of the layers would matter."""
        optimizer = method.step_rule
        if self.depth == 1 or optimizer.rotation_invariant:
            return None
        return (
            f"the optimizer {optimizer.label} unbalances the layers of Linear({self.depth}), so "
            f"that their width matters; use MLP({self.depth}, width, 'identity'), or depth 1"
        )

    def require_fit(self, start: Start) -> None:
        """Refuse all but the start of one weight vector."""
        if not isinstance(start, NeuronStart):
            wanted = "a vector, Polar or NormalStart for a linear model (MLP takes whole layers)"
            raise BadValueError(complaint("initialization", wanted, start))

    def start_obstacle(self, start: Sequence[Array]) -> str | None:
        """Say that only one layer can leave the origin."""
        if self.depth == 1 or start[0].any():
            return super().start_obstacle(start)
        return (
            f"at depth {self.depth} the origin is a saddle where every layer's gradient is "
            "zero, so nothing would ever move; use depth 1, or a small start that is not zero"
        )
