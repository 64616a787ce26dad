"""Learning rates as functions of the step."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..values.errors import BadTypeError, BadValueError
from ..values.grids import require_single, within
from ..values.priors import Uncertain, is_prior
from ..values.rules import (
    COUNT,
    INDEX,
    NON_NEGATIVE,
    POSITIVE,
    REAL,
    Array,
    Several,
    complaint,
    distinct,
)
from ..values.value import Value, to_label

_STEPS_AT_ONCE = 2**16


class Schedule(Value, ABC):
    """A sequence of learning rates. A subclass defines `formula`."""

    wanted = "a schedule"
    widen_rule = Uncertain

    @abstractmethod
    def formula(self, step: NDArray[np.int64]) -> Array:
        """Return η_n, the rate of the step from n to n + 1."""

    def rates(self, step: ArrayLike) -> Array:
        """Return η_n; a rate that overflows is inf, and its run diverges."""
        require_single(self)
        step = np.asarray(step, dtype=np.int64)
        with np.errstate(over="ignore"):
            rates = np.array(np.broadcast_to(self.formula(step), step.shape), dtype=float)
        if (wrong := ~(rates >= 0)).any():
            raise BadValueError(
                f"the schedule {self.label} must give rates of 0 or more; got "
                f"{rates[wrong][0]} at step {step[wrong][0]}"
            )
        return rates

    def slices(self, first: int, last: int) -> Iterator[tuple[int, Array]]:
        """Yield the rates of steps ``first <= n < last`` in pieces, each with its first step."""
        for start in range(first, last, _STEPS_AT_ONCE):
            yield start, self.rates(np.arange(start, min(start + _STEPS_AT_ONCE, last)))

    def elapsed(self, step: ArrayLike) -> Array:
        """Return the flow time at step n: the sum of the rates before it."""
        step = np.asarray(step, dtype=np.int64)
        result, total = np.zeros(step.shape), 0.0
        with np.errstate(over="ignore"):
            for start, rates in self.slices(0, int(step.max(initial=0))):
                sums = total + np.cumsum(rates)
                inside = (step > start) & (step <= start + rates.size)
                result[inside] = sums[step[inside] - start - 1]
                total = sums[-1]
        return result

    @classmethod
    def from_data(cls, data: Any) -> Self:
        """Build a schedule from a table, or a constant one from a number."""
        if isinstance(data, Mapping):
            return super().from_data(data)
        return ConstantSchedule(POSITIVE("learning_rate", data))  # type: ignore[return-value]

    @classmethod
    def sweep_from_data(cls, data: Any) -> Any:
        """Build learning rates, leaving the table of a prior for the method to check."""
        return data if is_prior(data) else super().sweep_from_data(data)


class ConstantSchedule(Schedule):
    """What a plain number means as a learning rate."""

    rate: Annotated[float, POSITIVE]
    sealed = "it is written as its rate alone; subclass Schedule"

    def formula(self, step: NDArray[np.int64]) -> Array:
        """Return the one rate for every step."""
        return np.full(step.shape, self.rate)

    def elapsed(self, step: ArrayLike) -> Array:
        """Return n·η, free of the rounding of a long sum."""
        with np.errstate(over="ignore"):
            return np.asarray(step) * self.rate

    @property
    def label(self) -> str:
        """The rate itself."""
        return to_label(self.rate)

    def to_data(self) -> Any:
        """Return the rate itself."""
        return self.rate


class PowerSchedule(Schedule):
    """The learning rates ``initial * (n + 1) ** power``.

    Parameters
    ----------
    initial : float
        The rate of the first step.
    power : float
        Negative for a decaying rate.
    """

    initial: Annotated[float, POSITIVE]
    power: Annotated[float, REAL]

    def formula(self, step: NDArray[np.int64]) -> Array:
        """Return initial·(n + 1)^power."""
        return self.initial * (step + 1.0) ** self.power


class GeometricSchedule(Schedule):
    """The learning rates ``initial * ratio ** n``.

    Parameters
    ----------
    initial : float
        The rate of the first step.
    ratio : float
        The factor from one step to the next.
    """

    initial: Annotated[float, POSITIVE]
    ratio: Annotated[float, POSITIVE]

    def formula(self, step: NDArray[np.int64]) -> Array:
        """Return initial·ratio^n."""
        return self.initial * self.ratio ** step.astype(float)


class CosineSchedule(Schedule):
    """A linear warm-up from 0 and a cosine decay, as optax's ``warmup_cosine_decay_schedule``.

    Parameters
    ----------
    peak : float
        The rate at the end of the warm-up.
    steps : int
        The step from which the rate stays at ``final``. It counts the warm-up.
    warmup : int, default 0
        The number of steps in which the rate rises.
    final : float, default 0
        The last rate.
    """

    peak: Annotated[float, POSITIVE]
    steps: Annotated[int, COUNT]
    warmup: Annotated[int, INDEX] = 0
    final: Annotated[float, NON_NEGATIVE] = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        if not within(self, Several) and self.warmup >= self.steps:
            raise BadValueError(complaint("warmup", f"less than steps, {self.steps}", self.warmup))

    def formula(self, step: NDArray[np.int64]) -> Array:
        """Return the rising line, and then the falling half wave."""
        done = ((step - self.warmup) / (self.steps - self.warmup)).clip(0, 1)
        falling = self.final + (self.peak - self.final) * (1 + np.cos(np.pi * done)) / 2
        return np.where(step < self.warmup, self.peak * step / max(self.warmup, 1), falling)


def _pieces(name: str, value: Any) -> tuple[tuple[int, float], ...]:
    wanted = "a dict from first step to rate that begins at step 0, such as {0: 0.1, 1000: 0.01}"
    try:
        table = dict(value)
    except (TypeError, ValueError):
        raise BadTypeError(complaint(name, wanted, value)) from None
    # The keys of TOML and JSON tables are strings.
    steps = [int(key) if isinstance(key, str) and key.isdecimal() else key for key in table]
    steps = [INDEX("a first step", step) for step in steps]
    if 0 not in steps:
        raise BadValueError(complaint(name, wanted, value))
    distinct(name, steps)
    rates = [POSITIVE("learning_rate", rate) for rate in table.values()]
    return tuple(sorted(zip(steps, rates, strict=True)))


class PiecewiseSchedule(Schedule):
    """Learning rates that are constant between given steps.

    Parameters
    ----------
    pieces : dict of int to float
        Each rate under the first step that uses it. One of them must be step 0.

    Examples
    --------
    >>> dc.PiecewiseSchedule({0: 0.1, 2: 0.01}).rates([0, 1, 2]).tolist()
    [0.1, 0.1, 0.01]
    """

    pieces: Annotated[Mapping[int, float], _pieces]

    def formula(self, step: NDArray[np.int64]) -> Array:
        """Return the rate of the piece that each step falls in."""
        pieces = dict(self.pieces)
        which = np.searchsorted(list(pieces), step, side="right") - 1
        return np.array(list(pieces.values()))[which]
