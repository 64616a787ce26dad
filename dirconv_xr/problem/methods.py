"""The gradient methods."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ..values.caching import cached_property
from ..values.laws import RandomVariable
from ..values.parameters import Parameter, any_value
from ..values.priors import Uncertain
from ..values.rules import NON_NEGATIVE, POSITIVE, Array, Sweepable, number
from ..values.value import Value
from .optimizer import Optimizer
from .optimizers import Plain
from .schedules import ConstantSchedule, Schedule

LearningRate = float | Schedule
LearningRates = LearningRate | Sequence[LearningRate] | Mapping[str, LearningRate] | RandomVariable
WeightDecays = float | Sequence[float] | RandomVariable
Optimizers = Optimizer | Sequence[Optimizer] | Mapping[str, Optimizer]


def _learning_rate(name: str, value: Any) -> LearningRate:
    if isinstance(value, ConstantSchedule):
        return value.rate
    return value if isinstance(value, Schedule) else POSITIVE(name, value)


_UNTIL = Parameter(POSITIVE, "final time of the flow", in_paper=any_value)
_LEARNING_RATE = Parameter(
    Uncertain(_learning_rate, labelled=True), in_paper=any_value, family=Schedule
)
_BATCH_SIZE = Parameter(
    Sweepable(number("a whole number from 1 to 10,000,000", lambda n: 1 <= n <= 10**7, int)),
    in_paper=any_value,
)
_STEPS = Parameter(
    number("a whole number from 1 to 1,000,000,000", lambda n: 1 <= n <= 10**9, int),
    "number of steps",
    in_paper=any_value,
)
_WEIGHT_DECAY = Parameter(Uncertain(NON_NEGATIVE), departure="weight decay")
_OPTIMIZER = Parameter(Sweepable(Optimizer.accept, labelled=True), family=Optimizer, optional=True)


class Method(Value, ABC):
    """A way to follow the gradient. What its members say is about one cell of a sweep."""

    wanted = "a method, such as Flow(100), GD(0.1, 1000) or SGD(0.1, 32, 1000)"
    sealed = "engines would not know what it changes; subclass extend.Optimizer or extend.Schedule"
    widen_rule = None  # A field that can be swept says so itself, and makes a dimension.

    continuous: ClassVar[bool] = False
    stochastic: ClassVar[bool] = False

    @property
    @abstractmethod
    def end(self) -> float:
        """The last time on the method's own clock."""

    @property
    def schedule(self) -> Schedule | None:
        """The learning rates, if the clock counts steps."""
        return None

    @property
    def step_rule(self) -> Optimizer:
        """The optimizer; `Plain` for the flow."""
        return Optimizer.resolve(self.arguments.get("optimizer") or Plain())

    @property
    def dynamics(self) -> type["Method"]:
        """Which of `Flow`, `GD` and `SGD` the run follows."""
        return type(self)

    @property
    def words(self) -> str:
        """The method's name within a sentence."""
        return "the flow" if self.continuous else self.dynamics.__name__

    def flow_time(self, time: ArrayLike) -> Array:
        """Convert times on the method's own clock to flow times."""
        return np.asarray(time, float) if self.schedule is None else self.schedule.elapsed(time)

    @classmethod
    def on_clock(cls, steps: bool) -> type["Method"]:
        """Return the class that follows these dynamics on a clock of steps, or of flow time."""
        return cls

    def following(self, dynamics: type["Method"]) -> "Method":
        """Return a noise-free method with this one's clock, and all else that applies to it."""
        other = dynamics.on_clock(steps=self.schedule is not None)
        return other(**{name: getattr(self, name) for name in other.declared})


class _Stepped(Method):
    """A method whose clock counts steps; it has the fields ``learning_rate`` and ``steps``."""

    listed = False

    @property
    def end(self) -> float:
        """The number of steps."""
        return int(self.arguments["steps"])

    @cached_property
    def schedule(self) -> Schedule:
        """The learning rates."""
        return Schedule.resolve(self.arguments["learning_rate"])


class Flow(Method):
    """Gradient flow on the exact gradient.

    Parameters
    ----------
    until : float
        The final time t.
    weight_decay : float, sequence of float or law, default 0
        λ, for a penalty of λ/2 times each layer's squared norm.
    """

    until: Annotated[float, _UNTIL]
    weight_decay: Annotated[WeightDecays, _WEIGHT_DECAY] = 0.0
    continuous = True

    @property
    def end(self) -> float:
        """The final time."""
        return self.until

    @classmethod
    def on_clock(cls, steps: bool) -> type[Method]:
        """Return the flow on its own clock, or on a descent's."""
        return FlowOnSteps if steps else Flow


class FlowOnSteps(_Stepped):
    """The flow that stands in for a descent, read at the flow time of each of its steps."""

    learning_rate: Annotated[LearningRates, _LEARNING_RATE]
    steps: Annotated[int, _STEPS]
    weight_decay: Annotated[WeightDecays, _WEIGHT_DECAY] = 0.0
    # Kept, so that runs under any other than Plain are refused a flow, not given the plain one.
    optimizer: Annotated[Optimizers, _OPTIMIZER] = Plain()
    kind, listed, continuous = Flow.kind, False, True
    dynamics = Flow

    def flow_time(self, time: ArrayLike) -> Array:
        """Convert steps to flow times. The flow is also there in the course of a step."""
        part, whole = np.modf(np.asarray(time, float))
        found = np.array(self.schedule.elapsed(whole.astype(np.int64)))
        if (within := part > 0).any():
            found[within] += part[within] * self.schedule.rates(whole[within].astype(np.int64))
        return found


class GD(_Stepped):
    """Gradient descent on the exact gradient, stepping the network's real layers.

    Parameters
    ----------
    learning_rate : float or schedule, a sequence or dict of them, or a law
        A sequence or dict makes a ``learning_rate`` dimension. A ``scipy.stats`` law is a prior,
        drawn once per seed.
    steps : int
        The number of steps.
    weight_decay : float, sequence of float or law, default 0
        λ, for a penalty of λ/2 times each layer's squared norm.
    optimizer : optimizer, or a sequence or dict of them, default Plain()
        `Plain`, `Momentum`, `Adam`, `Sign`, `Normalized`, `Spectral` or `Averaged`.
    """

    learning_rate: Annotated[LearningRates, _LEARNING_RATE]
    steps: Annotated[int, _STEPS]
    weight_decay: Annotated[WeightDecays, _WEIGHT_DECAY] = 0.0
    _: KW_ONLY
    optimizer: Annotated[Optimizers, _OPTIMIZER] = Plain()


class SGD(_Stepped):
    """Stochastic gradient descent, with a fresh batch at every step.

    Parameters
    ----------
    learning_rate : float or schedule, a sequence or dict of them, or a law
        A sequence or dict makes a ``learning_rate`` dimension. A ``scipy.stats`` law is a prior,
        drawn once per seed.
    batch_size : int or sequence of int
        The number of samples whose gradients are averaged.
    steps : int
        The number of steps.
    weight_decay : float, sequence of float or law, default 0
        λ, for a penalty of λ/2 times each layer's squared norm.
    optimizer : optimizer, or a sequence or dict of them, default Plain()
        `Plain`, `Momentum`, `Adam`, `Sign`, `Normalized`, `Spectral` or `Averaged`.
    """

    learning_rate: Annotated[LearningRates, _LEARNING_RATE]
    batch_size: Annotated[int | Sequence[int], _BATCH_SIZE]
    steps: Annotated[int, _STEPS]
    weight_decay: Annotated[WeightDecays, _WEIGHT_DECAY] = 0.0
    _: KW_ONLY
    optimizer: Annotated[Optimizers, _OPTIMIZER] = Plain()
    stochastic = True
