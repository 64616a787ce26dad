"""A fixed set of inputs and labels."""

import copy
import hashlib
import threading
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from ..values.errors import BadValueError
from ..values.rules import COUNT, Array, choose, text
from . import max_margin as solvers
from .distributions import Distribution
from .labelled_data import checked
from .max_margin import MaxMargin

T = TypeVar("T")


class _Name(NamedTuple):
    """What JSON says of a set."""

    digest: str
    size: int
    dimension: int
    outputs: int


@dataclass(frozen=True, eq=False)
class _Data:
    inputs: Array
    labels: Array


# JSON names a set by its digest. This finds the data again while any set in the process holds it.
_DATA: weakref.WeakValueDictionary[str, _Data] = weakref.WeakValueDictionary()
# Solutions are small and slow to find, so they outlive the data. Each has a lock of its own.
_SOLUTIONS: dict[tuple[str, str], Any] = {}
_LOCKS: dict[tuple[str, str], threading.Lock] = {}


class TrainingSet(Distribution):
    """Your own inputs and labels.

    `Flow` and `GD` use all of it, and `SGD` draws its batches from it with replacement. No bias is
    added: append a column of ones to ``X`` for one.

    Parameters
    ----------
    X : array_like of shape (points, dimension)
        An array, frame, tensor or sparse matrix of at most 2**28 finite numbers. It is copied.
    y : array_like of shape (points,)
        Numbers, booleans or text. Of two classes, the greater is +1. With more, a model has one
        output for each class, in sorted order. Text that spells a number sorts as that number, and
        an ordered categorical keeps its own order.

        Numbers might be a quantity, such as an age or a count. So more than two different ones
        must be whole. More than ten must also count up from 0 or 1, with none missing or rare: in
        one row only, or under a tenth as frequent as another. Give any other classes as text or
        as a ``pandas.Categorical``.

    Examples
    --------
    >>> data = TrainingSet([[2, 1], [1, 3], [-1, -1]], ["spam", "spam", "ham"])
    >>> data.classes, data.labels
    (('ham', 'spam'), array([ 1.,  1., -1.]))
    """

    def __init__(self, X: Any, y: Any) -> None:
        inputs, labels, classes = checked(X, y)
        hashed = hashlib.sha256(repr(inputs.shape).encode())
        for array in (inputs, labels):
            hashed.update(array.astype("<f8", copy=False).data)
        digest, outputs = hashed.hexdigest()[:32], len(classes) if len(classes) > 2 else 1
        self.__setstate__(
            (_Name(digest, len(inputs), inputs.shape[1], outputs), classes, (inputs, labels))
        )

    def __getstate__(self) -> tuple[Any, ...]:
        own = vars(self)["_own"]
        return self._name, self.classes, own and (own.inputs, own.labels)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        name, classes, arrays = state
        own = arrays and _DATA.get(name.digest)
        if arrays and not own:
            # Arrays from another process may be read-only, which numba takes for another type.
            own = _Data(*(np.require(array, float, ["C", "W"]) for array in arrays))
            own = _DATA.setdefault(name.digest, own)
        vars(self).update(_named=name, _classes=classes, _own=own)

    def holding(self, inputs: Array, labels: Array) -> Self:
        """Return a set that was rebuilt from JSON with its arrays, which are taken on trust."""
        whole = copy.copy(self)
        whole.__setstate__((self._name, self.classes, (inputs, labels)))
        return whole

    @property
    def _name(self) -> _Name:
        return vars(self)["_named"]

    @property
    def digest(self) -> str:
        """A hash of the inputs and of which class each is in, whatever the classes are called."""
        return self._name.digest

    @property
    def outputs(self) -> int:
        """The number of a model's outputs: 1 for two classes, and else one for each."""
        return self._name.outputs

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels as they were given, in order."""
        return vars(self)["_classes"]

    def _require_data(self) -> _Data:
        if (data := _DATA.get(self.digest)) is None:
            raise BadValueError(
                f"the data of {self.label} is not at hand; keep the runs' coordinates "
                "training_inputs_... and training_labels_..., or make the TrainingSet again"
            )
        return data

    @property
    def inputs(self) -> Array:
        """The inputs, of shape (points, dimension). Equal sets share them: do not change them."""
        return self._require_data().inputs

    @property
    def labels(self) -> Array:
        """The labels as floats: ±1 for two classes, and else indices into `classes`."""
        return self._require_data().labels

    @property
    def sample_size(self) -> int:
        """The number of points."""
        return self._name.size

    @property
    def dimension(self) -> int:
        """The number of features."""
        return self._name.dimension

    @property
    def runnable(self) -> bool:
        """Whether the data is at hand, as it may not be in a set rebuilt from JSON."""
        return self.digest in _DATA

    def sample(self, rng: np.random.Generator, size: int, dimension: int) -> Array:
        """Draw inputs with replacement."""
        return self.inputs[rng.integers(self.sample_size, size=size)]

    def _once(self, name: str, solve: Callable[[], T]) -> T:
        key = self.digest, name
        with _LOCKS.setdefault(key, threading.Lock()):
            if key not in _SOLUTIONS:
                _SOLUTIONS[key] = solve()
            return _SOLUTIONS[key]

    def max_margin(self, norm: str = "l2") -> MaxMargin:
        """Return the greatest margin in a norm: ``l1``, ``l2``, ``linf`` or ``spectral``."""
        norm = choose("norm", norm, solvers.NORMS)
        l2 = None if norm == "l2" else self.max_margin()
        return self._once(
            norm, lambda: solvers.solve(self.inputs, self.labels, self.outputs, norm, l2)
        )

    @property
    def limit_direction(self) -> Array:
        """The unit vector that plain descent of a linear model tends to; NaN if it tends to 0."""
        if not (widest := self.max_margin()).reason:
            return widest.direction
        return self._once(
            "limit", lambda: solvers.limit_direction(self.inputs, self.labels, self.outputs)
        )

    @property
    def support_shares(self) -> Array:
        """The share of each binding constraint in the ℓ2 max-margin direction, if there is one."""
        direction = self.max_margin().direction
        return self._once(
            "shares",
            lambda: solvers.support_shares(self.inputs, self.labels, self.outputs, direction),
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TrainingSet) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

    def __repr__(self) -> str:
        shape = f"{self.sample_size} points, {self.dimension} features"
        return f"<TrainingSet of {shape} and {len(self.classes)} classes>"

    @property
    def label(self) -> str:
        """The shape and the start of the digest, such as ``training_set(6x3, #1f0c22ab)``."""
        return f"{self.kind}({self.sample_size}x{self.dimension}, #{self.digest[:8]})"

    def to_data(self) -> Any:
        """Return the digest and the shape, but not the data."""
        return {"kind": self.kind} | self._name._asdict()

    @classmethod
    def from_arguments(cls, table: Mapping[str, Any]) -> Self:
        """Rebuild a set from `to_data`. It has data while an equal set in memory holds that."""
        if set(table) != set(_Name._fields):
            raise BadValueError("a training_set needs the path of a CSV file, and its label column")
        sizes = (COUNT(key, table[key]) for key in _Name._fields[1:])
        name, found = _Name(text("digest", table["digest"]), *sizes), cls.__new__(cls)
        found.__setstate__(
            (name, tuple(range(name.outputs)) if name.outputs > 1 else (-1, 1), None)
        )
        return found
