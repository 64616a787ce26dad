"""The networks."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated, ClassVar

from ..core.errors import BadValueError
from ..core.parameters import Parameter, any_value
from ..core.rules import COUNT, Array, Sweepable, complaint
from ..core.value import Value
from .activations import PAPER_ACTIVATIONS, Activation, Identity
from .starts import NeuronStart, NormalStart, Pair, Start

_DEPTH = Parameter(Sweepable(COUNT), "number of layers", in_paper=any_value)
_ACTIVATION = Parameter(
    Sweepable(Activation.named()),
    "activation function",
    in_paper=PAPER_ACTIVATIONS.__contains__,
    family=Activation,
    by_name=True,
)


class Model(Value, ABC):
    """A network. What its members say is about one cell of a sweep."""

    wanted = "a model, such as Linear() or TwoNeuron()"
    sealed = "engines would not know what it changes; for another activation see dirconv_xr.extend"

    # How many weight vectors have a direction to follow.
    neurons: ClassVar[int] = 1
    default_start: ClassVar[Start] = NormalStart()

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

    @abstractmethod
    def require_fit(self, start: Start) -> None:
        """Refuse a kind of start that is not for this model."""

    @abstractmethod
    def stuck_at_zero(self) -> str | None:
        """Say why a run cannot begin with a weight vector of zero, if it cannot."""

    def start_obstacle(self, weights: Array) -> str | None:
        """Say why a run cannot begin from these weight vectors, if it cannot."""
        if not abs(weights).max() < 1e100:
            return "its norm is beyond 1e100; use a smaller one"
        return None if weights.any(axis=1).all() else self.stuck_at_zero()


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

    def require_fit(self, start: Start) -> None:
        """Refuse all but the start of one weight vector."""
        if not isinstance(start, NeuronStart):
            wanted = "a vector, Polar or NormalStart for a linear model"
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

    activation: Annotated[str | Activation | Sequence[str | Activation], _ACTIVATION] = "relu"
    neurons = 2

    @functools.cached_property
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
