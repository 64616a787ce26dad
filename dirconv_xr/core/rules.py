"""Rules that check one argument and return it in canonical form.

Every error names the parameter, the value received and what would work.
"""

import difflib
import numbers
import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, TypeAdapter, ValidationError

from .errors import BadTypeError, BadValueError

Array = NDArray[np.float64]
Rule = Callable[[str, Any], Any]


def complaint(name: str, wanted: str, value: object) -> str:
    """Word the error for a bad argument."""
    return f"{name} must be {wanted}; got {reprlib.repr(value)}"


def number(wanted: str, kind: type = float, **limits: Any) -> Rule:
    """Make a rule for a finite number within pydantic's ``gt``, ``ge``, ``lt`` and ``le``."""
    if kind is float:
        limits["allow_inf_nan"] = False
    adapter: TypeAdapter[Any] = TypeAdapter(Annotated[kind, Field(**limits)])  # type: ignore[arg-type]

    def check(name: str, value: Any) -> Any:
        if getattr(value, "ndim", None) == 0:
            value = value.item()
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise BadTypeError(complaint(name, wanted, value))
        try:
            # Adding zero turns -0.0 into 0.0, which has another JSON text.
            return adapter.validate_python(value) + 0
        except ValidationError:
            raise BadValueError(complaint(name, wanted, value)) from None

    return check


REAL = number("a finite number")
POSITIVE = number("a finite number above 0", gt=0)
NON_NEGATIVE = number("a finite number, 0 or more", ge=0)
COUNT = number("a whole number, 1 or more", int, ge=1, lt=2**63)
INDEX = number("a whole number from 0 to 2**63 - 1", int, ge=0, lt=2**63)
FRACTION = number("a number between 0 and 1, such as 0.95", gt=0, lt=1)


def text(name: str, value: Any) -> str:
    """Accept a string that a file can hold as a label."""
    if not isinstance(value, str):
        raise BadTypeError(complaint(name, "a string", value))
    if not value or any(ord(c) < 32 or 0xD800 <= ord(c) <= 0xDFFF for c in value):
        raise BadValueError(complaint(name, "text without control characters, not empty", value))
    return str(value)


def unknown(what: str, value: object, known: Iterable[str]) -> ValueError:
    """Make the error for a name that is not known, suggesting the nearest."""
    options = list(known)
    nearest = difflib.get_close_matches(str(value).lower(), options, n=1)
    hint = f"did you mean {nearest[0]!r}? " if nearest else ""
    listed = ", ".join(options[:30]) + (", ..." if len(options) > 30 else "")
    return BadValueError(f"unknown {what} {value!r}; {hint}choose from: {listed}")


def choose(what: str, value: Any, known: Collection[str]) -> str:
    """Match a name to one of ``known``, whatever its case and separators."""

    def plain(word: str) -> str:
        return word.lower().replace("_", "").replace("-", "").replace(" ", "")

    if not isinstance(value, str):
        raise BadTypeError(complaint(what, f"one of {', '.join(known)}", value))
    for option in known:
        if plain(option) == plain(value):
            return option
    raise unknown(what, value, known)


def is_sequence(value: object) -> bool:
    """Tell a list, tuple, range or array from a single value."""
    if isinstance(value, str | bytes):
        return False
    return isinstance(value, Sequence) or getattr(value, "ndim", 0) > 0


def distinct(name: str, items: Sequence[Any]) -> None:
    """Refuse an empty sweep, or one that repeats an item."""
    if not len(items):
        raise BadValueError(f"{name} is empty; give at least one value")
    seen = set()
    for item in items:
        if item in seen:
            raise BadValueError(f"{name} repeats {item!r}; give each value once")
        seen.add(item)


class Labelled(tuple[tuple[str, Any], ...]):
    """A sweep whose labels the user chose: a frozen dict."""

    def __repr__(self) -> str:
        return repr(dict(self))


def sweep(rule: Rule, *, labelled: bool = False) -> Rule:
    """Extend a rule to sequences, which become tuples, and optionally to dicts of labels."""

    def check(name: str, value: Any) -> Any:
        if labelled and isinstance(value, Mapping | Labelled):
            pairs = dict(value)
            distinct(name, list(pairs))
            return Labelled((text(f"a label of {name}", k), rule(name, pairs[k])) for k in pairs)
        if not is_sequence(value):
            return rule(name, value)
        items = tuple(rule(name, item) for item in value)
        distinct(name, items)
        return items

    return check


def vector(name: str, value: Any) -> tuple[float, ...]:
    """Accept a flat sequence of at least two finite numbers."""
    wanted = "a vector of two or more finite numbers, such as [0.6, -0.8]"
    try:
        array = np.asarray(value)
    except ValueError:
        raise BadTypeError(complaint(name, wanted, value)) from None
    if array.dtype.kind not in "iuf" or array.ndim != 1:
        raise BadTypeError(complaint(name, wanted, value))
    if array.size < 2 or not np.isfinite(array).all():
        raise BadValueError(complaint(name, wanted, value))
    return tuple((array.astype(float) + 0.0).tolist())
