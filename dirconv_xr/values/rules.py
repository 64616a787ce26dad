"""Rules that check one argument and return it in canonical form.

Every error names the parameter, the value received and what would work.
"""

import difflib
import math
import reprlib
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import limits, tensors
from .errors import BadTypeError, BadValueError, InputError, at

Array = NDArray[np.float64]
Rule = Callable[[str, Any], Any]

_SHORT = reprlib.Repr()
_SHORT.maxstring = 200


def complaint(name: str, wanted: str, value: object) -> str:
    """Word the error for a bad argument."""
    return f"{name} must be {wanted}; got {reprlib.repr(value)}"


@dataclass(frozen=True)
class Number:
    """The rule for a finite number of the type ``kind``, described by ``wanted``."""

    wanted: str
    allowed: Callable[[Any], bool]
    kind: type

    def __call__(self, name: str, value: Any) -> Any:
        """Check one number."""
        if getattr(value, "ndim", None) == 0:
            value = value.item()
        if isinstance(value, bool) or not isinstance(value, (float, int, Fraction)):
            raise BadTypeError(complaint(name, self.wanted, value))
        finite = -sys.float_info.max <= value <= sys.float_info.max
        of_kind = finite and (self.kind is float or value == math.floor(value))
        if not (of_kind and self.allowed(value)):
            raise BadValueError(complaint(name, self.wanted, value))
        return self.kind(value) + 0  # This turns -0.0, which has another JSON text, into 0.0.


def number(
    wanted: str, allowed: Callable[[Any], bool] = lambda value: True, kind: type = float
) -> Rule:
    """Make a rule for a finite number of the type ``kind``, described by ``wanted``."""
    return Number(wanted, allowed, kind)


REAL = number("a finite number")
POSITIVE = number("a finite number above 0", lambda x: x > 0)
NON_NEGATIVE = number("a finite number, 0 or more", lambda x: x >= 0)
FRACTION = number("a number between 0 and 1, such as 0.95", lambda x: 0 < x < 1)
INTEGER = number("a whole number", kind=int)
COUNT = number("a whole number, 1 or more", lambda n: 1 <= n < 2**63, int)
INDEX = number("a whole number from 0 to 2**63 - 1", lambda n: 0 <= n < 2**63, int)


def flag(name: str, value: Any) -> bool:
    """Accept True or False."""
    if not isinstance(value, bool | np.bool_):
        raise BadTypeError(complaint(name, "True or False", value))
    return bool(value)


def text(name: str, value: Any) -> str:
    """Accept a string that a file can hold as a label."""
    if not isinstance(value, str):
        raise BadTypeError(complaint(name, "a string", value))
    if not value or any(ord(c) < 32 or 0xD800 <= ord(c) <= 0xDFFF for c in value):
        raise BadValueError(complaint(name, "text without control characters, not empty", value))
    return str(value)


def version(name: str, value: Any) -> str | int | None:
    """Accept the version of a user's function, or None."""
    if value is None:
        return None
    return text(name, value) if isinstance(value, str) else INDEX(name, value)


def unknown(what: str, value: object, known: Iterable[str]) -> BadValueError:
    """Make the error for a name that is not known, suggesting the nearest."""
    options = list(known)
    nearest = difflib.get_close_matches(str(value)[: _SHORT.maxstring].lower(), options, n=1)
    hint = f"did you mean {nearest[0]!r}? " if nearest else ""
    listed = ", ".join(options[:30]) + (", ..." if len(options) > 30 else "")
    return BadValueError(f"unknown {what} {_SHORT.repr(value)}; {hint}choose from: {listed}")


def choose(what: str, value: Any, known: Collection[str]) -> str:
    """Match a name to one of ``known``, whatever its case and separators."""

    def plain(word: str) -> str:
        return word.lower().replace("_", "").replace("-", "").replace(" ", "")

    if not isinstance(value, str):
        raise BadTypeError(complaint(what, f"one of {', '.join(known)}", value))
    if value in known:
        return str(value)
    for option in known:
        if plain(option) == plain(value):
            return option
    raise unknown(what, value, known)


def is_sequence(value: object) -> bool:
    """Tell a list, tuple, range or array from a single value."""
    if isinstance(value, (float, int, str, bytes)):
        return False
    return isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0


def repetition(name: str, item: object) -> BadValueError:
    """Make the error for a sweep that holds an item twice."""
    return BadValueError(f"{name} repeats {item!r}; give each value once")


def distinct(name: str, items: Sequence[Any]) -> None:
    """Refuse an empty sweep, or one that repeats an item."""
    if not len(items):
        raise BadValueError(f"{name} is empty; give at least one value")
    seen = set()
    for item in items:
        if item in seen:
            raise repetition(name, item)
        seen.add(item)


class Several:
    """Marks an argument that stands for several values: a sequence of them, or a prior."""


class Swept(tuple[Any, ...], Several):
    """The items of a sweep, as opposed to a tuple that is one value, such as a vector."""


class Labelled(tuple[tuple[str, Any], ...]):
    """A sweep whose labels the user chose: a frozen dict."""

    def __repr__(self) -> str:
        return repr(dict(self))


def count(items: Any) -> int:
    """Return the length of a sequence, even of a range too long for `len`."""
    if isinstance(items, range) and items:
        return (items[-1] - items[0]) // items.step + 1
    return len(items)


@dataclass(frozen=True)
class Sweepable:
    """Extends a rule to sequences, which become tuples, and optionally to dicts of labels."""

    rule: Rule
    labelled: bool = False
    limit: limits.Limit = limits.VALUES

    def _item(self, name: str, value: Any) -> Any:
        return self.rule(name, value)

    def __call__(self, name: str, value: Any) -> Any:
        """Check one value, or each of a sweep's."""
        if self.labelled and isinstance(value, Mapping | Labelled):
            pairs = dict(value)
            distinct(name, list(pairs))
            labels = [text(f"a label of {name}", label) for label in pairs]
            checked = {}
            for label in labels:
                with at(label):
                    checked[label] = self._item(name, pairs[label])
            return Labelled(checked.items())
        if not is_sequence(value):
            return self.rule(name, value)
        self.limit.require(count(value), name)
        items: list[Any] = []
        try:  # Once around the loop, since a sweep may have a million items.
            for item in value.tolist() if type(value) is np.ndarray else value:
                items.append(self._item(name, item))
        except InputError:
            with at(len(items)):
                raise
        distinct(name, items)
        return Swept(items)


def real_array(name: str, wanted: str, value: Any) -> Array:
    """Accept an array of finite numbers, of any shape."""
    if isinstance(value, range):
        limits.VALUES.require(count(value), name)
    try:
        array = np.asarray(tensors.plain(value))
    except ValueError:
        raise BadTypeError(complaint(name, wanted, value)) from None
    if array.dtype.kind not in "iuf":
        raise BadTypeError(complaint(name, wanted, value))
    if not np.isfinite(array).all():
        raise BadValueError(complaint(name, wanted, value))
    return array.astype(float) + 0.0


def vector(name: str, value: Any) -> tuple[float, ...]:
    """Accept a flat sequence of at least two finite numbers."""
    wanted = "a vector of two or more finite numbers, such as [0.6, -0.8]"
    array = real_array(name, wanted, value)
    if array.ndim != 1:
        raise BadTypeError(complaint(name, wanted, value))
    if array.size < 2:
        raise BadValueError(complaint(name, wanted, value))
    return tuple(array.tolist())
