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
        # JSON writes a finite float as repr does, which takes a fraction of the encoder's time.
        specs = [repr(item) if type(item) is float else to_json(item) for item in values]
        return cls(values, list(map(to_label, values)), specs)


def _follows_from_fields(value: Value) -> bool:
    inherited = all(getattr(type(value), name) is getattr(Value, name) for name in _BY_FIELD)
    return inherited and not (value.user_code or value.function_fields)


def _product(value: Value) -> Points:
    """Combine the points of the fields, so that no number is checked or written twice."""
    choices, labels, specs = [], [], []
    for name, argument in value.arguments.items():
        points, parameter, key = Points.of(argument), value.declared[name], canonical(name)
        given = [item != parameter.default for item in points.values]
        stated = [differs or not parameter.optional for differs in given]
        choices.append(points.values)
        labels.append([f"{name}={x}" * on for x, on in zip(points.labels, given, strict=True)])
        specs.append([f"{key}:{x}" * on for x, on in zip(points.specs, stated, strict=True)])
    kind, names = value.kind, list(value.arguments)
    inside = (", ".join(filter(None, parts)) for parts in itertools.product(*labels))
    members = itertools.product(*specs, [f'"kind":{canonical(kind)}'])
    return Points(
        [
            _unchecked(type(value), dict(zip(names, x, strict=False)))
            for x in itertools.product(*choices)
        ],
        [f"{kind}({text})" if text else kind for text in inside],
        [f"{{{','.join(sorted(filter(None, parts)))}}}" for parts in members],
    )


def _unchecked(cls: type[Value], arguments: dict[str, Any]) -> Value:
    """Make a value of the package's own from arguments that have passed their rules."""
    point = object.__new__(cls)
    vars(point).update(arguments, arguments=arguments, definition="", user_code=())
    return point
