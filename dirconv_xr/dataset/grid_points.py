"""The points of a value's grid, with their labels and JSON."""

import itertools
from typing import Any, NamedTuple

from ..values.grids import grid, within
from ..values.rules import Swept
from ..values.value import Value, canonical, to_json, to_label

# What a class must inherit unchanged for its points to follow from its fields alone.
_BY_FIELD = ("__post_init__", "label", "to_data")


class Points(NamedTuple):
    """The values that one value stands for, in the order of `grid`."""

    values: list[Any]
    labels: list[str]
    specs: list[str]  # The JSON of each.

    @classmethod
    def of(cls, value: Any) -> "Points":
        """Lay out a checked value."""
        if isinstance(value, Value) and within(value, Swept) and _follows_from_fields(value):
            return _product(value)
        values = grid(value)
        if set(map(type, values)) == {float}:
            # JSON and labels both write a finite float as repr does, which is most of their cost.
            specs = list(map(repr, values))
            return cls(values, [spec.removesuffix(".0") for spec in specs], specs)
        return cls(values, list(map(to_label, values)), list(map(to_json, values)))


def _follows_from_fields(value: Value) -> bool:
    inherited = all(getattr(type(value), name) is getattr(Value, name) for name in _BY_FIELD)
    return inherited and not (value.user_code or value.function_fields)


def _product(value: Value) -> Points:
    """Combine the points of the fields, so that no number is checked or written twice."""
    kind, choices, labels, specs = value.kind, [], [], []
    for name, argument in value.arguments.items():
        points, parameter, key = Points.of(argument), value.declared[name], canonical(name)
        given = [item != parameter.default for item in points.values]
        stated = [differs or not parameter.optional for differs in given]
        choices.append([(name, item) for item in points.values])
        labels.append([f", {name}={x}" * on for x, on in zip(points.labels, given, strict=True)])
        specs.append([f",{key}:{x}" * on for x, on in zip(points.specs, stated, strict=True)])
    inside = map("".join, itertools.product(*labels))
    members = map(sorted, itertools.product(*specs, [f',"kind":{canonical(kind)}']))
    return Points(
        [_unchecked(type(value), dict(fields)) for fields in itertools.product(*choices)],
        [f"{kind}({text[2:]})" if text else kind for text in inside],
        [f"{{{text[1:]}}}" for text in map("".join, members)],
    )


def _unchecked(cls: type[Value], arguments: dict[str, Any]) -> Value:
    """Make a value of the package's own from arguments that have passed their rules."""
    point = object.__new__(cls)
    vars(point).update(arguments, arguments=arguments, definition="", user_code=())
    return point
