"""The diagonal linear network."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from ...compiling.matrices import Matrices, Shape
from ...values.rules import Array
from ..layer_starts import EqualStart
from .model import DEPTH, LinearModel
from .products import power

# w is the difference of two powers. Up to this size of theirs, a flow keeps eight digits of it.
_LARGEST_POWER = 1e6


class Diagonal(LinearModel):
    """The linear predictor w = u^depth − v^depth, by entries, with the parameters u and v.

    It starts from `EqualStart`. At depth 2 plain descent on separable data tends to the ℓ1
    max-margin direction, and the sooner the smaller the start (Moroshko et al., 2020). The
    start's scale to the power ``depth`` may be at most 1e6.

    Parameters
    ----------
    depth : int or sequence of int, default 2
        The power. A sequence makes a ``depth`` dimension.
    """

    depth: Annotated[int, DEPTH] = 2
    default_start = EqualStart()
    degree = property(lambda self: self.depth)

    def shapes(self, dimension: int, outputs: int) -> Sequence[Shape]:
        """Return those of u and v."""
        return [(dimension,), (dimension,)]

    def predictor(self, params: Matrices, out: Array) -> None:
        """Write u^depth − v^depth."""
        u, v = params[0], params[1]
        for i in range(u.size):
            out[0, i] = power(u[0, i], self.depth) - power(v[0, i], self.depth)

    def chain_rule(self, params: Matrices, slopes: Array, gradient: Matrices) -> None:
        """Multiply by the derivatives of the two powers."""
        u, v, by_u, by_v = params[0], params[1], gradient[0], gradient[1]
        for i in range(u.size):
            by_u[0, i] = self.depth * power(u[0, i], self.depth - 1) * slopes[0, i]
            by_v[0, i] = -self.depth * power(v[0, i], self.depth - 1) * slopes[0, i]

    def start_obstacle(self, start: Sequence[Array]) -> str | None:
        """Refuse u and v so large that their powers would cancel all of w."""
        limit = _LARGEST_POWER ** (1 / self.depth)
        if np.abs(start).min(axis=0).max() <= limit * (1 + 1e-12):
            return super().start_obstacle(start)
        return (
            f"at depth {self.depth}, u and v above {limit:.3g} would lose u^depth − v^depth in "
            "rounding; use a smaller scale"
        )
