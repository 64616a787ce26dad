"""The multilayer perceptron."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np

from ...compiling.matrices import Matrices, Shape, view
from ...values.caching import cached_property
from ...values.parameters import Parameter, any_value
from ...values.rules import COUNT, Array, Sweepable, flag
from ..activations import ACTIVATION, Activation, Activations, Identity, activate
from ..layer_starts import ParameterStart
from ..methods import Method
from .linear import Linear
from .model import DEPTH, Model, VectorModel
from .products import apply_layer, scale, times, times_transpose, transpose_times

_WIDTH = Parameter(Sweepable(COUNT), "width of the hidden layers", in_paper=any_value)
# The model itself is the departure from the paper, whatever its activation.
_ACTIVATION = dataclasses.replace(ACTIVATION, in_paper=any_value)
_BIAS = Parameter(flag, "whether the layers have biases", departure="biases", optional=True)


class MLP(Model):
    """A fully connected network, all of whose layers are trained.

    The parameters are the matrices W1 to WN, each (outputs, inputs), and then any biases. It starts
    from `LayerStart` or `Layers`. Its ``angle``, ``log_gap`` and ``norm`` are those of the product
    of the matrices, so judge a nonlinear one by its error, and on a training set by its
    ``normalized_margin`` and ``alignment``.

    Parameters
    ----------
    depth : int or sequence of int, default 2
        The number of weight matrices.
    width : int or sequence of int, default 16
        The number of units in each hidden layer.
    activation : str or Activation, or a sequence of them, default "relu"
        As for `TwoNeuron`. ``identity`` makes a deep linear network that need not be balanced.
    bias : bool, default False
        Give each layer a bias, which starts at 0. A deep network is then not homogeneous.

    Examples
    --------
    >>> dc.MLP(depth=3, width=[4, 64], activation="identity")
    MLP(depth=3, width=(4, 64), activation='identity')
    """

    depth: Annotated[int | Sequence[int], DEPTH] = 2
    width: Annotated[int | Sequence[int], _WIDTH] = 16
    activation: Annotated[Activations, _ACTIVATION] = "relu"
    bias: Annotated[bool, _BIAS] = False
    neurons, multiclass, rotation_invariant, has_imbalance = 1, True, True, True
    sealed = VectorModel.sealed

    @property
    def layer_count(self) -> int:
        """The depth."""
        return int(self.arguments["depth"])

    @cached_property
    def nonlinearity(self) -> Activation:
        """The activation, as an object. One layer has no hidden units to apply it to."""
        return Activation.resolve(self.activation) if self.depth != 1 else Identity()

    @property
    def linear(self) -> bool:
        """Whether the output is the product of the matrices times x."""
        return self.nonlinearity == Identity() and not self.bias

    @property
    def degree(self) -> int | None:
        """The depth, if the activation is homogeneous and no hidden layer has a bias."""
        homogeneous = self.nonlinearity.homogeneous and (self.depth == 1 or not self.bias)
        return self.layer_count if homogeneous else None

    @property
    def balanced(self) -> Model | None:
        """`Linear` of this depth, if the network is linear."""
        return Linear(self.depth) if self.linear else None

    @property
    def record_fields(self) -> dict[str, Any]:
        """The activation's own record in place of its name."""
        return super().record_fields | {"activation": self.nonlinearity.record}

    def shapes(self, dimension: int, outputs: int) -> Sequence[Shape]:
        """Return those of the matrices, and then of the biases."""
        widths = [dimension, *[self.arguments["width"]] * (self.layer_count - 1), outputs]
        matrices = [(rows, columns) for columns, rows in itertools.pairwise(widths)]
        return [*matrices, *((rows,) for rows in widths[1:] if self.bias)]

    def scratch_shape(self, dimension: int, outputs: int, samples: int) -> Shape:
        """Make a row for each hidden layer's values, and one for its slopes."""
        return 2 * self.layer_count - 2, max(samples, outputs) * self.arguments["width"]

    def forward(self: Any, params: Matrices, x: Array, out: Array) -> None:
        """Pass the samples through the layers."""
        below = view(x, 0, len(x), x.shape[1])
        for layer in range(self.depth):
            hidden = layer < self.depth - 1
            above = view(self.scratch[2 * layer], 0, len(x), self.width) if hidden else out
            spare = self.scratch[2 * layer + 1] if hidden else params.flat[:0]
            apply_layer(below, params[layer], above, spare)
            if self.bias:
                biases = params[self.depth + layer]
                for sample in range(len(x)):
                    for unit in range(biases.size):
                        above[sample, unit] += biases[0, unit]
            if hidden:
                values, slopes = self.scratch[2 * layer], self.scratch[2 * layer + 1]
                for i in range(above.size):
                    values[i], slopes[i] = activate(self.activation, values[i])
            below = above

    def backward(self: Any, params: Matrices, x: Array, slopes: Array, gradient: Matrices) -> None:
        """Backpropagate, in the rows that `forward` filled."""
        errors = slopes
        for layer in range(self.depth - 1, -1, -1):
            below = view(self.scratch[2 * layer - 2], 0, len(x), self.width) if layer else x
            transpose_times(errors, below, gradient[layer])
            if self.bias:
                sums = gradient[self.depth + layer]
                for unit in range(sums.size):
                    sums[0, unit] = 0.0
                for sample in range(len(x)):
                    for unit in range(sums.size):
                        sums[0, unit] += errors[sample, unit]
            if layer:
                times(errors, params[layer], below)
                values, kept = self.scratch[2 * layer - 2], self.scratch[2 * layer - 1]
                for i in range(below.size):
                    values[i] *= kept[i]
                errors = below

    def predictor(self: Any, params: Matrices, out: Array) -> None:
        """Multiply the matrices from the last one down, keeping each partial product."""
        product = params[self.depth - 1]
        for layer in range(self.depth - 2, -1, -1):
            lower = view(self.scratch[layer], 0, len(out), self.width) if layer else out
            times(product, params[layer], lower)
            product = lower
        if self.depth == 1:
            scale(1.0, product, out)

    def chain_rule(self: Any, params: Matrices, slopes: Array, gradient: Matrices) -> None:
        """Carry one output's slopes up the layers, after `predictor` at the same parameters."""
        below = slopes
        for layer in range(self.depth - 1):
            above = view(self.scratch[layer + 1], 0, 1, self.width)
            upper = params[layer + 1] if layer == self.depth - 2 else above
            times(view(upper, 0, self.width, 1), below, gradient[layer])
            times_transpose(params[layer], below, view(above, 0, self.width, 1))
            below = above
        scale(1.0, below, gradient[self.depth - 1])

    def method_obstacle(self, method: Method) -> str | None:
        """Refuse the flow of a network with kinks, along which it would have to slide."""
        if not (method.continuous and self.nonlinearity.slope_jumps):
            return None
        return (
            f"an MLP with the activation {self.nonlinearity.label} has no flow, since its gradient "
            "jumps; use SGD, GD on a FiniteSample or TrainingSet, or a smooth activation"
        )

    def initial(self, start: ParameterStart, shapes: Sequence[Shape], seed: int) -> list[Array]:
        """Add biases of zero, unless the start spells them out."""
        count = len(shapes) if start.count == len(shapes) else self.layer_count
        return [*start.params(shapes[:count], seed), *map(np.zeros, shapes[count:])]

    def start_obstacle(self, start: Sequence[Array]) -> str | None:
        """Say why no sample has a gradient at these layers, if their zeros see to that."""
        zero = [not layer.any() for layer in start[: self.layer_count]]
        value, slope = self.nonlinearity.activate(0.0)
        dead = value == 0 and (sum(zero) > 1 or (slope == 0 and any(zero[:-1])))
        if not dead or any(bias.any() for bias in start[self.layer_count :]):
            return super().start_obstacle(start)
        return (
            "its layers of zeros make every gradient zero, so the network would never learn; "
            "let only the last layer be zero, or use LayerStart with a small scale"
        )
