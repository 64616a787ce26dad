"""The networks."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Annotated

from ..core.rules import COUNT, choose, sweep
from ..core.value import Value
from .activations import ACTIVATIONS


class Model(Value, ABC):
    """A network trained on the logistic loss, with labels sgn(v·x)."""

    @property
    @abstractmethod
    def neurons(self) -> int:
        """How many weight vectors have a direction to follow."""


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

    depth: Annotated[int | Sequence[int], sweep(COUNT)] = 1
    neurons = 1


def _activation(name: str, value: object) -> str:
    return choose(name, value, ACTIVATIONS)


class TwoNeuron(Model):
    """The network σ(w1·x) − σ(w2·x): neuron 1 should align with v, and neuron 2 with −v.

    Parameters
    ----------
    activation : str or sequence of str, default "relu"
        ``relu``, ``leaky_relu`` (slope 0.01), ``softplus``, ``tanh`` or ``sigmoid``.
        A sequence makes an ``activation`` dimension.
    """

    activation: Annotated[str | Sequence[str], sweep(_activation)] = "relu"
    neurons = 2
