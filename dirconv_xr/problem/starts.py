"""Initial weights."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..values.errors import BadTypeError, BadValueError
from ..values.laws import Law, RandomVariable, is_law, law, length_law
from ..values.parameters import Parameter
from ..values.rules import (
    INDEX,
    NON_NEGATIVE,
    POSITIVE,
    REAL,
    Array,
    Rule,
    Sweepable,
    complaint,
    is_sequence,
    vector,
)
from ..values.value import Value, to_label
from .frame import Frame, length


class Start(Value, ABC):
    """Where a run begins."""

    @property
    def random(self) -> bool:
        """Whether the start depends on the seed."""
        return False

    @property
    @abstractmethod
    def parts(self) -> tuple["NeuronStart", ...]:
        """The starts of single weight vectors that this one is made of."""

    @property
    def lengths(self) -> dict[int, str]:
        """The lengths of the vectors that it spells out, with the words for each."""
        vectors = [part for part in self.parts if isinstance(part, Vector)]
        return {len(vector.coordinates): f"initialization {vector.label}" for vector in vectors}

    def drawn_by(self, seed: int | None) -> tuple["Start", int | None]:
        """Return the start to draw for a run of this seed, and the seed to draw it with."""
        return self, seed

    @classmethod
    def from_data(cls, data: Any) -> Self:
        """Build a start from a table, a bare kind or a list of coordinates."""
        if isinstance(data, list):
            return start("initialization", data)  # type: ignore[return-value]
        return super().from_data(data)


class NeuronStart(Start):
    """The start of one weight vector."""

    @abstractmethod
    def place(self, rng: Any, frame: Frame, dimension: int, whole: bool) -> Array:
        """Return the vector in the target's frame; trailing zeros may be left off.

        ``rng`` is None unless the start is random. Unless ``whole``, any vector with the same
        length and angle to the target will do above two dimensions.
        """

    @property
    def parts(self) -> tuple["NeuronStart", ...]:
        """The start itself."""
        return (self,)


class VectorStart(NeuronStart):
    """The start of one weight vector, in your own axes. A subclass defines `weights`.

    It is drawn once for each seed and neuron. Set ``random = False`` if it ignores ``rng``.
    """

    random = True

    @abstractmethod
    def weights(self, rng: np.random.Generator, dimension: int) -> ArrayLike:
        """Return the vector; trailing zeros may be left off. Take all randomness from ``rng``."""

    def place(self, rng: Any, frame: Frame, dimension: int, whole: bool) -> Array:
        """Rotate the vector into the frame."""
        weights = np.array(vector(f"the start {self.label}", self.weights(rng, dimension)))
        if weights.size > dimension:
            wanted = f"a vector of at most {dimension} numbers, the dimension"
            raise BadValueError(complaint(f"the start {self.label}", wanted, weights))
        return frame.enter_start(weights)


class Vector(VectorStart):
    """What a plain list means as a start: coordinates in the user's axes."""

    coordinates: Annotated[tuple[float, ...], vector]
    random = False
    sealed = "it is written as its coordinates alone; subclass VectorStart"

    def weights(self, rng: np.random.Generator, dimension: int) -> ArrayLike:
        """Return the coordinates."""
        return self.coordinates

    @property
    def label(self) -> str:
        """The coordinates."""
        return to_label(self.coordinates)

    def to_data(self) -> Any:
        """Return the coordinates."""
        return list(self.coordinates)

    def __repr__(self) -> str:
        return self.label


def start(name: str, value: Any) -> Start:
    """Accept one start."""
    if isinstance(value, Start):
        return value
    if isinstance(value, list | tuple) and any(
        isinstance(v, Start | Mapping) or is_sequence(v) for v in value
    ):
        wanted = (
            "a flat vector, since a list is never a sweep: sweep with a dict of labelled starts, "
            "and start two neurons with Pair(first, second)"
        )
        raise BadTypeError(complaint(name, wanted, value))
    return Vector(vector(name, value))


def _norm_law(name: str, value: Any) -> Law:
    result = length_law(name, value)
    if result.frozen.cdf(0) > 0:
        raise BadValueError(complaint(name, "a law that never gives 0", result))
    return result


def _number_law_or_grid(number: Rule, random: Rule) -> Rule:
    numbers = Sweepable(number)
    return lambda name, value: (random if is_law(value) else numbers)(name, value)


def _drawn(value: Any, rng: Any) -> float:
    return float(value.frozen.rvs(random_state=rng)) if isinstance(value, Law) else value


class Polar(NeuronStart):
    """A start by its angle to the target and its norm.

    Each argument is a number, a frozen ``scipy.stats`` law that is drawn once per seed, or a
    sequence. Sequences form a product along ``initialization``, with their values in the
    coordinates ``polar_angle`` and ``polar_norm``.

    Parameters
    ----------
    angle : float, law or sequence of float
        Signed radians from the target, counter-clockwise. ±π is exactly opposite.
    norm : float, law or sequence of float, default 1
        The length of the (end-to-end) weight vector.
    """

    angle: Annotated[float | Sequence[float] | RandomVariable, _number_law_or_grid(REAL, law)]
    norm: Annotated[
        float | Sequence[float] | RandomVariable, _number_law_or_grid(NON_NEGATIVE, _norm_law)
    ] = 1.0

    @property
    def random(self) -> bool:
        """Whether the angle or the norm is a law."""
        return isinstance(self.angle, Law) or isinstance(self.norm, Law)

    def coordinate_name(self, dimension: str, path: tuple[str, ...]) -> str:
        """Return ``polar_angle`` or ``polar_norm``."""
        return f"polar_{path[-1]}"

    def place(self, rng: Any, frame: Frame, dimension: int, whole: bool) -> Array:
        """Draw what is random, and lay the vector in the frame's first plane."""
        angle, norm = _drawn(self.angle, rng), _drawn(self.norm, rng)
        across = math.sin(angle) if math.remainder(angle, math.pi) else 0.0
        return np.array([norm * math.cos(angle), norm * across])


class NormalStart(NeuronStart):
    """A random start with independent normal coordinates, drawn once per seed and neuron.

    Parameters
    ----------
    scale : float, default 1
        The standard deviation of each coordinate.
    """

    scale: Annotated[float, POSITIVE] = 1.0
    random = True

    def place(self, rng: Any, frame: Frame, dimension: int, whole: bool) -> Array:
        """Draw the parts along and across the target, and the direction only if it matters."""
        along, across = rng.standard_normal(), math.sqrt(rng.chisquare(dimension - 1))
        if not whole:  # Drawing an array, even of one number, would hand the GIL to another thread.
            side = rng.standard_normal()
            return np.array([self.scale * along, self.scale * (across * side / abs(side))])
        direction = rng.standard_normal(dimension - 1)
        return self.scale * np.concatenate([[along], across * direction / length(direction)])


def _neuron_start(name: str, value: Any) -> NeuronStart:
    result = start(name, value)
    if not isinstance(result, NeuronStart):
        raise BadTypeError(complaint(name, "a vector, Polar or NormalStart", value))
    return result


class Pair(Start):
    """The starts of two neurons.

    Parameters
    ----------
    first, second : vector, Polar or NormalStart
        The starts of neurons 1 and 2. Sequences in a `Polar` form a product, with their values in
        the coordinates ``first_angle``, ``first_norm``, ``second_angle`` and ``second_norm``.
    """

    first: Annotated[Start | ArrayLike, Parameter(_neuron_start, family=Start)]
    second: Annotated[Start | ArrayLike, Parameter(_neuron_start, family=Start)]

    @property
    def random(self) -> bool:
        """Whether either neuron's start depends on the seed."""
        return any(part.random for part in self.parts)

    @property
    def parts(self) -> tuple[NeuronStart, ...]:
        """The two neurons' starts."""
        return self.arguments["first"], self.arguments["second"]

    def coordinate_name(self, dimension: str, path: tuple[str, ...]) -> str:
        """Name a polar coordinate after its neuron alone, as in ``first_angle``."""
        polar = isinstance(self.arguments[path[0]], Polar)
        return "_".join(path) if polar else super().coordinate_name(dimension, path)


class Seeded(Start):
    """A random start with a seed of its own, and so the same for every seed of the batches."""

    start: Annotated[Start, Start.accept]
    seed: Annotated[int, INDEX]
    listed = False

    @property
    def parts(self) -> tuple[NeuronStart, ...]:
        """Those of the random start."""
        return self.start.parts

    @property
    def label(self) -> str:
        """That of the random start."""
        return self.start.label

    def drawn_by(self, seed: int | None) -> tuple[Start, int | None]:
        """Return the random start, and its own seed."""
        return self.start, self.seed
