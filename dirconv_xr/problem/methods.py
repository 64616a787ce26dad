"""The gradient methods."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from ..core.rules import NON_NEGATIVE, POSITIVE, number, sweep
from ..core.value import Value
from .schedules import ConstantSchedule, Schedule

LearningRate = float | Schedule
LearningRates = LearningRate | Sequence[LearningRate] | Mapping[str, LearningRate]

_BATCH_SIZE = number("a whole number from 1 to 10,000,000", int, ge=1, le=10**7)
_STEPS = number("a whole number from 1 to 1,000,000,000", int, ge=1, le=10**9)


def _learning_rate(name: str, value: Any) -> LearningRate:
    if isinstance(value, ConstantSchedule):
        return value.rate
    return value if isinstance(value, Schedule) else POSITIVE(name, value)


class Method(Value, ABC):
    """A way to follow the gradient."""

    @property
    @abstractmethod
    def end(self) -> float:
        """The last time on the method's own clock."""

    @classmethod
    def _decode(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        if "learning_rate" in arguments:
            arguments["learning_rate"] = Schedule.sweep_from_data(arguments["learning_rate"])
        return arguments


class Flow(Method):
    """Gradient flow on the exact gradient.

    Parameters
    ----------
    until : float
        The final time t.
    weight_decay : float or sequence of float, default 0
        λ, for a penalty of λ/2 times each layer's squared norm.
    """

    until: Annotated[float, POSITIVE]
    weight_decay: Annotated[float | Sequence[float], sweep(NON_NEGATIVE)] = 0.0

    @property
    def end(self) -> float:
        """The final time."""
        return self.until


class GD(Method):
    """Gradient descent on the exact gradient, stepping the network's real layers.

    Parameters
    ----------
    learning_rate : float or schedule, or a sequence or dict of them
        A sequence or dict makes a ``learning_rate`` dimension.
    steps : int
        The number of steps.
    weight_decay : float or sequence of float, default 0
        λ, for a penalty of λ/2 times each layer's squared norm.
    """

    learning_rate: Annotated[LearningRates, sweep(_learning_rate, labelled=True)]
    steps: Annotated[int, _STEPS]
    weight_decay: Annotated[float | Sequence[float], sweep(NON_NEGATIVE)] = 0.0

    @property
    def end(self) -> float:
        """The number of steps."""
        return self.steps


class SGD(Method):
    """Stochastic gradient descent, with a fresh batch at every step.

    Parameters
    ----------
    learning_rate : float or schedule, or a sequence or dict of them
        A sequence or dict makes a ``learning_rate`` dimension.
    batch_size : int or sequence of int
        The number of samples whose gradients are averaged.
    steps : int
        The number of steps.
    weight_decay : float or sequence of float, default 0
        λ, for a penalty of λ/2 times each layer's squared norm.
    """

    learning_rate: Annotated[LearningRates, sweep(_learning_rate, labelled=True)]
    batch_size: Annotated[int | Sequence[int], sweep(_BATCH_SIZE)]
    steps: Annotated[int, _STEPS]
    weight_decay: Annotated[float | Sequence[float], sweep(NON_NEGATIVE)] = 0.0

    @property
    def end(self) -> float:
        """The number of steps."""
        return self.steps
