"""Initial weights given layer by layer, for an `MLP`."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike

from ..values.errors import BadTypeError, BadValueError, at
from ..values.rules import POSITIVE, Array, complaint, is_sequence, real_array
from ..values.streams import stream
from .frame import pad
from .starts import NeuronStart, Start

Matrix = tuple[tuple[float, ...], ...]


class LayeredStart(Start):
    """The start of all of a network's layers, in the user's axes."""

    @property
    def parts(self) -> tuple[NeuronStart, ...]:
        """No start of a single weight vector."""
        return ()

    @abstractmethod
    def layers(self, widths: Sequence[int], seed: int | None) -> list[Array]:
        """Return the matrices, given the number of inputs and then of each layer's outputs."""


class LayerStart(LayeredStart):
    """A random start of an `MLP`, with independent normal entries, drawn once per seed.

    Its layers are not balanced. ``scale=3**-0.5`` has the variance of PyTorch's default.

    Parameters
    ----------
    scale : float, default 1
        An entry's standard deviation is ``scale`` over the root of the layer's number of inputs.
    """

    scale: Annotated[float, POSITIVE] = 1.0
    random = True

    def layers(self, widths: Sequence[int], seed: int | None) -> list[Array]:
        """Draw each layer from a stream of its own, so that depths and scales are paired."""
        drawn = []
        for layer, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
            rng = np.random.default_rng(stream(seed or 0, "layer", layer))
            drawn.append(self.scale / math.sqrt(inputs) * rng.standard_normal((outputs, inputs)))
        return drawn


def _matrix(name: str, value: Any) -> Matrix:
    wanted = "a matrix of finite numbers, of shape (outputs, inputs)"
    array = real_array(name, wanted, value)
    if array.ndim != 2 or not array.size:
        raise BadValueError(f"{name} must be {wanted}; got the shape {array.shape}")
    return tuple(map(tuple, array.tolist()))


def _matrices(name: str, value: Any) -> tuple[Matrix, ...]:
    if not is_sequence(value) or not len(value):
        raise BadTypeError(complaint(name, "a list of matrices, the input layer's first", value))
    found = []
    for index, item in enumerate(value):
        with at(index):
            found.append(_matrix(f"layer {index + 1}", item))
    shapes = [(len(matrix), len(matrix[0])) for matrix in found]
    chained = all(lower[0] == upper[1] for lower, upper in itertools.pairwise(shapes))
    if not chained or shapes[-1][0] != 1:
        raise BadValueError(
            f"{name} must each have the shape (outputs, inputs), take the outputs of the one "
            f"before, and end in one output; got the shapes {shapes}"
        )
    return tuple(found)


class Layers(LayeredStart):
    """A start of an `MLP` from given matrices.

    Parameters
    ----------
    matrices : sequence of array_like
        W1 to WN, each of shape (outputs, inputs) as in ``torch.nn.Linear``, in your own axes. In a
        higher dimension W1 is padded with columns of zeros.
    """

    matrices: Annotated[Sequence[ArrayLike], _matrices]

    @property
    def lengths(self) -> dict[int, str]:
        """The number of W1's columns."""
        return {len(self.arguments["matrices"][0][0]): "the first of the Layers"}

    def layers(self, widths: Sequence[int], seed: int | None) -> list[Array]:
        """Return the matrices, if they are those of such a network."""
        first, *others = map(np.array, self.matrices)
        given = [len(matrix) for matrix in (first, *others)]
        if given != list(widths[1:]):
            raise BadValueError(
                f"these Layers have {given} outputs, and the model's have {list(widths[1:])}; "
                "give MLP their depth and width"
            )
        return [pad(first, widths[0]), *others]
