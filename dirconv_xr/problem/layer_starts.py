"""Starts that give every parameter array, as all models but `Linear` and `TwoNeuron` need."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from ..compiling.matrices import Shape
from ..values.errors import BadTypeError, BadValueError, at
from ..values.rules import POSITIVE, Array, complaint, is_sequence, real_array
from ..values.streams import stream
from .frame import pad
from .starts import NeuronStart, Start


class ParameterStart(Start):
    """The start of all of a model's parameters, in the user's axes."""

    @property
    def parts(self) -> tuple[NeuronStart, ...]:
        """No start of a single weight vector."""
        return ()

    @property
    def count(self) -> int | None:
        """How many arrays it spells out; None if it makes as many as are asked for."""
        return None

    @abstractmethod
    def params(self, shapes: Sequence[Shape], seed: int) -> list[Array]:
        """Return arrays of these shapes."""


class LayerStart(ParameterStart):
    """A random start with independent normal entries, drawn once per seed.

    The layers of an `MLP` are then not balanced. ``scale=3**-0.5`` has the variance of PyTorch's
    default.

    Parameters
    ----------
    scale : float, default 1
        An entry's standard deviation is ``scale`` over the root of its layer's number of inputs,
        which is the length of the array's last axis.
    """

    scale: Annotated[float, POSITIVE] = 1.0
    random = True

    def params(self, shapes: Sequence[Shape], seed: int) -> list[Array]:
        """Draw each array from a stream of its own, so that depths and scales are paired."""
        drawn = []
        for layer, shape in enumerate(shapes):
            rng = np.random.default_rng(stream(seed, "layer", layer))
            drawn.append(self.scale / math.sqrt(shape[-1]) * rng.standard_normal(shape))
        return drawn


class EqualStart(ParameterStart):
    """A start with every parameter at one value. For `Diagonal`, u = v = scale, so that w = 0.

    Parameters
    ----------
    scale : float, default 1
        That value.
    """

    scale: Annotated[float, POSITIVE] = 1.0

    def params(self, shapes: Sequence[Shape], seed: int) -> list[Array]:
        """Fill each array."""
        return [np.full(shape, self.scale) for shape in shapes]


def _array(name: str, value: Any) -> tuple[Any, ...]:
    wanted = "a matrix of finite numbers, of shape (outputs, inputs), or a vector"
    array = real_array(name, wanted, value)
    if array.ndim not in (1, 2) or not array.size:
        raise BadValueError(f"{name} must be {wanted}; got the shape {array.shape}")
    return tuple(map(tuple, array.tolist()) if array.ndim == 2 else array.tolist())


def _arrays(name: str, value: Any) -> tuple[Any, ...]:
    if not is_sequence(value) or not len(value):
        raise BadTypeError(complaint(name, "a list of matrices, the input layer's first", value))
    found = []
    for index, item in enumerate(value):
        with at(index):
            found.append(_array(f"layer {index + 1}", item))
    return tuple(found)


class Layers(ParameterStart):
    """A start from given arrays, in your own axes.

    Parameters
    ----------
    matrices : sequence of array_like
        The model's parameters, in its order. For an `MLP` these are W1 to WN, each of shape
        (outputs, inputs) as in ``torch.nn.Linear``, and then its biases, unless they are zero. In
        a higher dimension W1 is padded with columns of zeros.
    """

    matrices: Annotated[Sequence[ArrayLike], _arrays]

    @property
    def count(self) -> int:
        """The number of arrays."""
        return len(self.matrices)

    @property
    def lengths(self) -> dict[int, str]:
        """The number of the first array's columns."""
        return {np.shape(self.matrices[0])[-1]: "the first of the Layers"}

    def params(self, shapes: Sequence[Shape], seed: int) -> list[Array]:
        """Return the arrays, if they are those of such a model."""
        first, *others = map(np.array, self.matrices)
        arrays = [pad(first, shapes[0][-1]), *others]
        if (given := [array.shape for array in arrays]) != list(shapes):
            raise BadValueError(
                f"these Layers have the shapes {given}, and the model's parameters {list(shapes)}; "
                "give each matrix as (outputs, inputs), and the model their depth and width"
            )
        return arrays
