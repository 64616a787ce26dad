"""Optimizers: transformations, with state, from the gradient to the direction of a step."""

import math
import warnings
from abc import ABC, abstractmethod
from typing import Annotated, ClassVar

import numpy as np

from ..compiling.compiled import Compiled, dispatched, rebinds
from ..values.priors import Uncertain
from ..values.rules import INDEX, POSITIVE, Array, number

_LIKE_A_LEARNING_RATE = 0.01
_MEMORY = number("a number from 0 up to, but not including, 1", lambda beta: 0 <= beta < 1)


class Optimizer(Compiled, ABC):
    """A rule for the steps of `GD` and `SGD`. A subclass defines `transform`, which numba compiles.

    Attributes
    ----------
    slots : int
        How many numbers it remembers for each weight.
    rotation_invariant : bool
        True only if it does nothing but scale and add whole gradients. Then the layers of a deep
        `Linear` keep their rank of one, and two neurons their plane.
    """

    wanted = "an optimizer, such as Momentum(0.9) or Adam()"
    compiled_method = "transform"
    widen_rule = Uncertain
    slots: ClassVar[int] = 0
    rotation_invariant: ClassVar[bool] = False

    @abstractmethod
    def transform(self, gradient: Array, state: Array, step: int) -> None:
        """Turn the gradient, in place, into what the learning rate multiplies.

        ``gradient`` holds all layers in one flat array, weight decay included. ``state`` has
        ``slots`` rows like it, and begins as zeros. The first ``step`` is 1.
        """

    @property
    def decouples_decay(self) -> bool:
        """Whether weight decay shrinks the weights directly, and stays out of the gradient."""
        return False

    def _directions(self, gradients: Array) -> Array:
        """Transform each row in turn, as the steps of one run."""
        rows, state = gradients.copy(), np.zeros((INDEX("slots", self.slots), gradients.shape[1]))
        try:
            for step, row in enumerate(rows, start=1):
                self._call(row, state, step)
        except IndexError:
            raise self._refusal(
                f"indexes beyond an array. Its state has slots = {self.slots} rows; set slots in "
                "the class to the number that it needs"
            ) from None
        return rows

    def _try_out(self) -> None:
        rng = np.random.default_rng(0)
        gradients = np.geomspace(1e-6, 1e6, 25)[:, None] * rng.standard_normal((25, 3))
        directions = self._directions(gradients)
        if rebinds(type(self).transform, 1):
            raise self._refusal(
                "assigns to the name of its gradient, which leaves the step as it was; write "
                "`gradient[:] = ...`, not `gradient = ...`"
            )
        if self.rotation_invariant:
            rotation = np.linalg.qr(rng.standard_normal((3, 3))).Q
            error = np.abs(self._directions(gradients @ rotation) - directions @ rotation)
            if (error > 1e-6 * np.linalg.norm(directions, axis=1, keepdims=True)).any():
                raise self._refusal(
                    "depends on the axes; set rotation_invariant = False in the class"
                )


# Users' versions may allocate arrays, though the kernel that calls them does not.
transform = dispatched(Optimizer.transform, _nrt=True)


class Plain(Optimizer):
    """Steps along the gradient itself, as in the paper."""

    rotation_invariant = True

    def transform(self, gradient: Array, state: Array, step: int) -> None:
        """Leave the gradient as it is."""


class Momentum(Optimizer):
    """Heavy-ball or Nesterov momentum, as in ``torch.optim.SGD``.

    The steps add up to 1/(1 - beta) times the plain ones, which ``flow_time`` does not count.

    Parameters
    ----------
    beta : float, default 0.9
        The share of the velocity that each step keeps.
    nesterov : bool, default False
        Look ahead by one step.
    """

    beta: Annotated[float, _MEMORY] = 0.9
    nesterov: bool = False
    slots, rotation_invariant = 1, True

    def transform(self, gradient: Array, state: Array, step: int) -> None:
        """Step along the velocity."""
        for i in range(gradient.size):
            velocity = state[0, i] = self.beta * state[0, i] + gradient[i]
            gradient[i] = gradient[i] + self.beta * velocity if self.nesterov else velocity


class Adam(Optimizer):
    """Adam, as in ``torch.optim.Adam``, or ``AdamW``.

    Parameters
    ----------
    beta1, beta2 : float, default 0.9 and 0.999
        The memories of the gradient's running mean and mean square.
    epsilon : float, default 1e-8
        Added to the root of the mean square.
    decoupled : bool, default False
        Apply the method's ``weight_decay`` as AdamW does, and not through the gradient.
    """

    beta1: Annotated[float, _MEMORY] = 0.9
    beta2: Annotated[float, _MEMORY] = 0.999
    epsilon: Annotated[float, POSITIVE] = 1e-8
    decoupled: bool = False
    slots = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.beta1, float) and 0 < self.beta1 <= _LIKE_A_LEARNING_RATE:
            warnings.warn(
                f"Adam's first argument is beta1, and {self.beta1:g} looks like a learning rate, "
                "which belongs to GD or SGD",
                stacklevel=3,
            )

    def transform(self, gradient: Array, state: Array, step: int) -> None:
        """Divide the mean by the root mean square, each corrected for its start at zero."""
        unbias_mean = 1.0 / (1.0 - self.beta1**step)
        unbias_square = 1.0 / (1.0 - self.beta2**step)
        for i in range(gradient.size):
            mean = state[0, i] = self.beta1 * state[0, i] + (1.0 - self.beta1) * gradient[i]
            square = state[1, i] = self.beta2 * state[1, i] + (1.0 - self.beta2) * gradient[i] ** 2
            gradient[i] = unbias_mean * mean / (math.sqrt(unbias_square * square) + self.epsilon)

    @property
    def decouples_decay(self) -> bool:
        """Whether this is AdamW."""
        return self.decoupled


class Sign(Optimizer):
    """Steps by the sign of each coordinate of the gradient."""

    def transform(self, gradient: Array, state: Array, step: int) -> None:
        """Keep only the signs."""
        for i in range(gradient.size):
            gradient[i] = np.sign(gradient[i])


class Normalized(Optimizer):
    """Steps by the gradient of all layers together, over its length."""

    rotation_invariant = True

    def transform(self, gradient: Array, state: Array, step: int) -> None:
        """Scale to length 1, even where the squares would underflow."""
        largest = squares = 0.0
        for i in range(gradient.size):
            largest = max(largest, abs(gradient[i]))
        if largest == 0.0:
            return
        for i in range(gradient.size):
            gradient[i] /= largest
            squares += gradient[i] ** 2
        for i in range(gradient.size):
            gradient[i] /= math.sqrt(squares)
