"""The built-in optimizers."""

import math
import warnings
from operator import attrgetter
from typing import Annotated, Any

import numpy as np

from ..compiling.jit import allocating
from ..compiling.matrices import Matrices
from ..values.errors import BadValueError
from ..values.parameters import Parameter
from ..values.rules import INDEX, NON_NEGATIVE, Array, complaint, number
from .optimizer import Optimizer, Step, update

_LIKE_A_LEARNING_RATE = 0.01
# Singular values beneath this share of the largest are rounding errors of zeros.
_NULL = 1e-12
_MEMORY = number("a number from 0 up to, but not including, 1", lambda beta: 0 <= beta < 1)


class Plain(Optimizer):
    """Steps along the gradient itself, as in the paper."""

    rotation_invariant = proportional = True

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
    slots, rotation_invariant, proportional = 1, True, True

    def transform(self, gradient: Array, state: Array, step: int) -> None:
        """Step along the velocity."""
        for i in range(gradient.size):
            velocity = state[0, i] = self.beta * state[0, i] + gradient[i]
            gradient[i] = gradient[i] + self.beta * velocity if self.nesterov else velocity


def _filled(beta: float, steps: int) -> float:
    """Return 1 - beta^steps. The power is slow where it underflows, long after it has vanished."""
    return 1.0 if steps * (1.0 - beta) > 40.0 else 1.0 - beta**steps


class Adam(Optimizer):
    """Adam, as in ``torch.optim.Adam``, or ``AdamW``.

    Parameters
    ----------
    beta1, beta2 : float, default 0.9 and 0.999
        The memories of the gradient's running mean and mean square.
    epsilon : float, default 1e-8
        Added to the root of the mean square. It may be 0: on separable data Adam then tends to
        the ℓ∞ max-margin direction, and with any other value it turns back toward ℓ2.
    decoupled : bool, default False
        Apply the method's ``weight_decay`` as AdamW does, and not through the gradient.
    """

    beta1: Annotated[float, _MEMORY] = 0.9
    beta2: Annotated[float, _MEMORY] = 0.999
    epsilon: Annotated[float, NON_NEGATIVE] = 1e-8
    decoupled: bool = False
    slots, state_degrees = 2, (1, 2)

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.beta1, float) and 0 < self.beta1 <= _LIKE_A_LEARNING_RATE:
            warnings.warn(
                f"Adam's first argument is beta1, and {self.beta1:g} looks like a learning rate, "
                "which belongs to GD or SGD",
                stacklevel=3,
            )

    def update(self, params: Matrices, gradient: Matrices, state: Array, step: Step) -> None:
        """Divide the mean by the root mean square, each corrected for its start at zero."""
        beta1, beta2, flat = self.beta1, self.beta2, gradient.flat
        root = math.sqrt(_filled(beta2, step.number))
        gain, epsilon = root / _filled(beta1, step.number), root * self.epsilon
        if step.log_unit and epsilon:
            epsilon *= math.exp(-step.log_unit)
        for i in range(flat.size):
            mean = state[0, i] = beta1 * state[0, i] + (1.0 - beta1) * flat[i]
            square = state[1, i] = beta2 * state[1, i] + (1.0 - beta2) * flat[i] ** 2
            size = math.sqrt(square) + epsilon
            flat[i] = 0.0 if size == 0.0 else gain * mean / size

    @property
    def decouples_decay(self) -> bool:
        """Whether this is AdamW."""
        return self.decoupled


class Sign(Optimizer):
    """Steps by the sign of each coordinate of the gradient."""

    state_degrees = ()

    def transform(self, gradient: Array, state: Array, step: int) -> None:
        """Keep only the signs."""
        for i in range(gradient.size):
            gradient[i] = np.sign(gradient[i])


class Normalized(Optimizer):
    """Steps by the gradient of all layers together, over its length."""

    rotation_invariant, state_degrees = True, ()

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


@allocating
def _orthogonalize(matrix: Array) -> None:
    """Replace UΣVᵀ by UVᵀ, over the singular values that are not 0."""
    if not math.isfinite(matrix.sum()):  # The run then diverges, where LAPACK would raise.
        return
    left, values, right = np.linalg.svd(matrix, False)
    for column in range(values.size):
        for row in range(0 if values[column] > _NULL * values[0] else len(left)):
            left[row, column] = 0.0
    np.dot(left, right, matrix)


class Spectral(Optimizer):
    """Spectral descent, or Muon with an exact factor: each layer steps by UVᵀ.

    UΣVᵀ is the singular value decomposition of the running mean of the layer's gradient. Null
    singular values are dropped. A vector, such as a bias, steps by its unit direction.

    Parameters
    ----------
    beta : float, default 0
        The memory of the running mean.
    """

    beta: Annotated[float, _MEMORY] = 0.0
    slots, state_degrees, rotation_invariant = 1, (1,), True

    def update(self, params: Matrices, gradient: Matrices, state: Array, step: Step) -> None:
        """Average, and then set each matrix's singular values to 1."""
        flat = gradient.flat
        for i in range(flat.size):
            flat[i] = state[0, i] = self.beta * state[0, i] + (1.0 - self.beta) * flat[i]
        for layer in range(len(gradient)):
            _orthogonalize(gradient[layer])


def _unaveraged(name: str, value: Any) -> Optimizer:
    if Optimizer.accept(name, value).has_output:
        raise BadValueError(complaint(name, "one whose own iterates are measured", value))
    return value


class Averaged(Optimizer):
    """Polyak-Ruppert averaging: train with an optimizer, and measure the mean of its iterates.

    Parameters
    ----------
    optimizer : optimizer, default Plain()
        What takes the steps.
    since : int, default 0
        The mean is over the iterates after this step. Until then the iterate itself is measured.
    """

    optimizer: Annotated[Optimizer, Parameter(_unaveraged, family=Optimizer)] = Plain()
    since: Annotated[int, INDEX] = 0
    slots, decouples_decay, rotation_invariant, state_degrees, proportional = (
        property(attrgetter(f"optimizer.{name}"))
        for name in (
            "slots",
            "decouples_decay",
            "rotation_invariant",
            "state_degrees",
            "proportional",
        )
    )

    def update(self, params: Matrices, gradient: Matrices, state: Array, step: Step) -> None:
        """Step as the optimizer does."""
        update(self.optimizer, params, gradient, state, step)

    def output(self, params: Matrices, state: Array, step: int, out: Matrices) -> None:
        """Add the iterate to the mean."""
        share = 1.0 / max(step - self.since, 1)
        for i in range(out.flat.size):
            out.flat[i] = (1.0 - share) * out.flat[i] + share * params.flat[i]
