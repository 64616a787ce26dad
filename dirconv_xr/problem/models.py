"""The networks."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, ClassVar

import numpy as np

from ..values.caching import cached_property
from ..values.errors import BadValueError
from ..values.parameters import Parameter, any_value
from ..values.rules import COUNT, Array, Sweepable, complaint
from ..values.value import Value
from .activations import PAPER_ACTIVATIONS, Activation, Identity
from .frame import length
from .layer_starts import LayeredStart, LayerStart
from .methods import Method
from .starts import NeuronStart, NormalStart, Pair, Start

_DEPTH = Parameter(Sweepable(COUNT), "number of layers", in_paper=any_value)
_ACTIVATION = Parameter(
    Sweepable(Activation.named()),
    "activation function",
    in_paper=PAPER_ACTIVATIONS.__contains__,
    family=Activation,
    by_name=True,
)
_WIDTH = Parameter(Sweepable(COUNT), "width of the hidden layers", in_paper=any_value, late=True)
Activations = str | Activation | Sequence[str | Activation]


class Model(Value, ABC):
    """A network. What its members say is about one cell of a sweep."""

    wanted = "a model, such as Linear(), TwoNeuron() or MLP()"
    sealed = "engines would not know what it changes; for another activation see dirconv_xr.extend"

    # How many weight vectors have a direction to follow.
    neurons: ClassVar[int] = 1
    default_start: ClassVar[Start] = NormalStart()
    # Whether the layers hold more than those vectors tell, and so are started and watched too.
    layered: ClassVar[bool] = False
    # Matrices that follow the trained ones, and never change.
    fixed_layers: ClassVar[tuple[Array, ...]] = ()

    @property
    def layer_count(self) -> int:
        """The paper's N: how many trained layers multiply into each weight vector."""
        return 1

    @property
    @abstractmethod
    def nonlinearity(self) -> Activation:
        """The activation, as an object."""

    @property
    def linear(self) -> bool:
        """Whether the output is w·x, for the one weight vector w."""
        return self.neurons == 1 and self.nonlinearity == Identity()

    @property
    def follows_vectors(self) -> bool:
        """Whether the output, and so the loss, depends on the weight vectors alone."""
        return self.linear or not self.layered

    @property
    def balanced(self) -> "Model":
        """The model that this one is when its layers start balanced, if it is linear."""
        return self

    def widths(self, dimension: int) -> list[int]:
        """Return the number of inputs, and then that of each trained layer's outputs."""
        return [dimension, self.neurons, *[1] * (self.layer_count - 1)]

    def weight_count(self, dimension: int) -> int:
        """Count the trained weights, without laying out the layers."""
        return self.neurons * dimension + self.layer_count - 1

    def factorize(self, weights: Array) -> list[Array]:
        """Return the narrowest balanced layers whose product is these weight vectors."""
        if self.layer_count == 1:
            return [weights]
        outer = float(length(weights[0])) ** (1 / self.layer_count)
        others = self.layer_count - 1
        return [weights / outer**others, *[np.full((1, 1), outer)] * others]

    def method_obstacle(self, method: Method) -> str | None:
        """Say why a method cannot train this model on any inputs, if it cannot."""
        return None

    @abstractmethod
    def require_fit(self, start: Start) -> None:
        """Refuse a kind of start that is not for this model."""

    @abstractmethod
    def stuck_at_zero(self) -> str | None:
        """Say why a run cannot begin with a weight vector of zero, if it cannot."""

    def start_obstacle(self, weights: Array) -> str | None:
        """Say why a run cannot begin from these weight vectors, if it cannot."""
        rows = weights.tolist()
        if not all(abs(entry) < 1e100 for row in rows for entry in row):
            return "its norm is beyond 1e100; use a smaller one"
        return None if all(map(any, rows)) else self.stuck_at_zero()


class Linear(Model):
    """A linear network whose layers start balanced.

    Parameters
    ----------
    depth : int or sequence of int, default 1
        The number of layers N. A sequence makes a ``depth`` dimension. The width of the layers
        does not matter: balanced layers with one output have rank one, and stay so.

    Examples
    --------
    >>> dc.Linear(depth=[1, 4])
    Linear(depth=(1, 4))
    """

    depth: Annotated[int | Sequence[int], _DEPTH] = 1
    nonlinearity = Identity()

    @property
    def layer_count(self) -> int:
        """The depth."""
        assert isinstance(self.depth, int)
        return self.depth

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

    def stuck_at_zero(self) -> str | None:
        """Say that only one layer can leave the origin."""
        if self.depth == 1:
            return None
        return (
            f"at depth {self.depth} the origin is a saddle where every layer's gradient is "
            "zero, so nothing would ever move; use depth 1, or a small start that is not zero"
        )


class TwoNeuron(Model):
    """The network σ(w1·x) − σ(w2·x): neuron 1 should align with v, and neuron 2 with −v.

    Parameters
    ----------
    activation : str or Activation, or a sequence of them, default "relu"
        ``relu``, ``leaky_relu`` (slope 0.01), ``softplus``, ``tanh``, ``sigmoid``, ``identity``,
        or one of your own. A sequence makes an ``activation`` dimension.
    """

    activation: Annotated[Activations, _ACTIVATION] = "relu"
    neurons, fixed_layers = 2, (np.array([[1.0, -1.0]]),)

    @cached_property
    def nonlinearity(self) -> Activation:
        """The activation, as an object."""
        return Activation.resolve(self.activation)

    def require_fit(self, start: Start) -> None:
        """Refuse a start that would put both neurons in one place."""
        if not (isinstance(start, Pair) or (isinstance(start, NeuronStart) and start.random)):
            wanted = "Pair(first, second) for two neurons, or a random start that each draws anew"
            raise BadValueError(complaint("initialization", wanted, start))

    def stuck_at_zero(self) -> str | None:
        """Say that a neuron needs a direction."""
        return "a neuron at zero has no direction and sits on the kink; use a small vector instead"


class MLP(Model):
    """A network with one output and no biases, all of whose layers are trained.

    Its ``angle``, ``log_gap`` and ``norm`` are those of the product of its layers. It starts from
    `LayerStart` or `Layers`, and also records ``error`` and ``imbalance``.

    Parameters
    ----------
    depth : int or sequence of int, default 2
        The number of weight matrices.
    width : int or sequence of int, default 16
        The number of units in each hidden layer.
    activation : str or Activation, or a sequence of them, default "relu"
        As for `TwoNeuron`. ``identity`` makes a deep linear network that need not be balanced.

    Examples
    --------
    >>> dc.MLP(depth=3, width=[4, 64], activation="identity")
    MLP(depth=3, width=(4, 64), activation='identity')
    """

    depth: Annotated[int | Sequence[int], _DEPTH] = 2
    width: Annotated[int | Sequence[int], _WIDTH] = 16
    # The model itself is the departure from the paper, whatever its activation.
    activation: Annotated[Activations, dataclasses.replace(_ACTIVATION, in_paper=any_value)] = (
        "relu"
    )
    default_start, layered = LayerStart(), True

    @property
    def layer_count(self) -> int:
        """The depth."""
        return int(self.arguments["depth"])

    @cached_property
    def nonlinearity(self) -> Activation:
        """The activation, as an object. One layer has no hidden units to apply it to."""
        return Activation.resolve(self.activation) if self.depth != 1 else Identity()

    @property
    def balanced(self) -> Model:
        """`Linear` of this depth."""
        return Linear(self.depth)

    def widths(self, dimension: int) -> list[int]:
        """Return the number of inputs, of hidden units in each layer, and of outputs."""
        return [dimension, *[self.arguments["width"]] * (self.layer_count - 1), 1]

    def weight_count(self, dimension: int) -> int:
        """Count the first, the last and the square layers' entries."""
        width, squares = self.arguments["width"], self.layer_count - 2
        return dimension if squares < 0 else width * (dimension + 1 + squares * width)

    def method_obstacle(self, method: Method) -> str | None:
        """Refuse the flow, unless the network is linear."""
        if self.linear or not method.continuous:
            return None
        return (
            f"an MLP with the activation {self.nonlinearity.label} has no exact flow; use SGD, GD "
            "on a FiniteSample, or the activation 'identity'"
        )

    def require_fit(self, start: Start) -> None:
        """Refuse a start that does not say what each layer is."""
        if not isinstance(start, LayeredStart):
            wanted = "LayerStart() or Layers(matrices) for an MLP (Linear takes one vector)"
            raise BadValueError(complaint("initialization", wanted, start))

    def stuck_at_zero(self) -> str | None:
        """Allow a product of zero, as when only the last layer starts there."""
        return None
