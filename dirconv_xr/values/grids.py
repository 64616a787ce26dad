"""Sequences inside a value, which make it stand for a grid of values."""

import dataclasses
import itertools
import math
from collections.abc import Mapping
from typing import Any

from .errors import BadValueError
from .rules import Several, Swept
from .value import Value

# The names of the fields that lead to a place within a value, outermost first.
FieldPath = tuple[str, ...]


def within(value: Any, kind: type) -> dict[FieldPath, Any]:
    """Find all that is of one type in a value, at any depth."""
    if isinstance(value, kind):
        return {(): value}
    fields = value.arguments if isinstance(value, Value) else {}
    return {(name, *p): found for name in fields for p, found in within(fields[name], kind).items()}


def substitute(value: Any, changes: Mapping[FieldPath, Any]) -> Any:
    """Return a value with something else in some places."""
    if not changes or () in changes:
        return changes.get((), value)
    fields = {
        name: substitute(getattr(value, name), {p[1:]: changes[p] for p in changes if p[0] == name})
        for name in {path[0] for path in changes}
    }
    return dataclasses.replace(value, **fields)


def grid_size(value: Any) -> int:
    """Return the length of `grid`, without laying it out."""
    return math.prod(map(len, within(value, Swept).values()))


def grid(value: Any) -> list[Any]:
    """Return the product of the sequences in a value; the last varies fastest."""
    if isinstance(value, Swept):
        return list(value)
    if not within(value, Swept):
        return [value]
    cls, fields = type(value), value.arguments
    points = itertools.product(*map(grid, fields.values()))
    return [cls(**dict(zip(fields, point, strict=True))) for point in points]


def grid_items(value: Any) -> dict[FieldPath, tuple[Any, ...]]:
    """Return, for each sequence in a value, the item that each point of `grid` takes from it."""
    swept = within(value, Swept)
    return dict(zip(swept, zip(*itertools.product(*swept.values()), strict=True), strict=True))


def require_single(value: Value) -> None:
    """Refuse to compute with a value that stands for several: its sequences would broadcast."""
    if within(value, Several):
        raise BadValueError(
            f"{value.label} stands for several values, which simulate would sweep; here give each "
            "of its arguments one number"
        )
