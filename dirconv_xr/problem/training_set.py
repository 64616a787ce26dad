"""A fixed set of inputs and labels."""

import hashlib
import threading
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import numpy as np

from ..values.errors import BadValueError
from ..values.rules import COUNT, Array, choose, text
from . import max_margin as solvers
from .distributions import Distribution
from .labelled_data import checked
from .max_margin import MaxMargin

T = TypeVar("T")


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
        output for each class, in sorted order. An ordered categorical keeps its own order.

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
        self.__setstate__((digest, inputs.shape, outputs, classes, _Data(inputs, labels)))

    def __getstate__(self) -> tuple[Any, ...]:
        return self.digest, self._shape, self.outputs, self.classes, self._data

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        digest, data = state[0], state[-1]
        if data is not None and digest not in _DATA:
            # Unpickled arrays may be read-only, which compiled code takes for another type.
            arrays = (np.require(array, float, ["C", "W"]) for array in (data.inputs, data.labels))
            data = _Data(*arrays)
        data = _DATA.get(digest) if data is None else _DATA.setdefault(digest, data)
        vars(self)["_state"] = (*state[:-1], data)

    @property
    def digest(self) -> str:
        """A hash of the inputs and of which class each is in, whatever the classes are called."""
        return vars(self)["_state"][0]

    @property
    def _shape(self) -> tuple[int, int]:
        return vars(self)["_state"][1]

    @property
    def outputs(self) -> int:
        """The number of a model's outputs: 1 for two classes, and else one for each."""
        return vars(self)["_state"][2]

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels as they were given, in order."""
        return vars(self)["_state"][3]

    @property
    def _data(self) -> _Data | None:
        return vars(self)["_state"][4] or _DATA.get(self.digest)

    def _require_data(self) -> _Data:
        if (data := self._data) is None:
            raise BadValueError(
                f"the data of {self.label} is not at hand: keep the coordinates training_inputs "
                "and training_labels with the runs, or build the TrainingSet again"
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
        return self._shape[0]

    @property
    def dimension(self) -> int:
        """The number of features."""
        return self._shape[1]

    @property
    def runnable(self) -> bool:
        """Whether the data is at hand, as it may not be in a set rebuilt from JSON."""
        return self._data is not None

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
        shape = {"size": self.sample_size, "dimension": self.dimension, "outputs": self.outputs}
        return {"kind": self.kind, "digest": self.digest} | shape

    @classmethod
    def from_arguments(cls, table: Mapping[str, Any]) -> Self:
        """Rebuild a set from `to_data`. It has its data if an equal set in this process does."""
        if set(table) != {"digest", "size", "dimension", "outputs"}:
            raise BadValueError("a training_set needs the path of a CSV file, and its label column")
        size, dimension, outputs = (
            COUNT(key, table[key]) for key in ("size", "dimension", "outputs")
        )
        classes = tuple(range(outputs)) if outputs > 1 else (-1, 1)
        found = cls.__new__(cls)
        found.__setstate__(
            (text("digest", table["digest"]), (size, dimension), outputs, classes, None)
        )
        return found
