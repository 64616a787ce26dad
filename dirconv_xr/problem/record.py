"""What a user asks to have recorded of the parameters."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Self

from ..values.errors import BadTypeError, BadValueError
from ..values.rules import Array, complaint, distinct, text
from ..values.value import Value

Function = Callable[[list[Array]], Any]
Recorded = str | Function
WEIGHT = "weight"


def _names(name: str, value: Any) -> tuple[str, ...]:
    return tuple(text(f"a name in {name}", item) for item in value)


def _name_of(item: Any) -> str:
    if isinstance(item, str) or not callable(item):
        return WEIGHT
    if not (name := getattr(item, "__name__", "")).isidentifier():
        wanted = "named, as in record={'rank': lambda params: ...}"
        raise BadValueError(complaint("a function without a name of its own", wanted, item))
    return str(name)


class Record(Value):
    """The checked argument ``record`` of `simulate`.

    A file keeps the functions' names and not their code, so a value read from one has none.
    """

    weight: bool = False
    names: Annotated[tuple[str, ...], _names] = ()
    functions: Annotated[tuple[Function, ...], lambda name, value: tuple(value)] = ()
    function_fields, widen_rule = ("functions",), None

    @classmethod
    def of(cls, name: str, value: Any) -> Self:
        """Accept ``"weight"`` or a function, a list of these, or a dict that names them."""
        if isinstance(value, cls):
            return value
        items = list(value) if isinstance(value, list | tuple) else [value]
        pairs = (
            [*value.items()] if isinstance(value, Mapping) else [(_name_of(i), i) for i in items]
        )
        for label, item in pairs:
            if not (callable(item) or (isinstance(item, str) and item == label == WEIGHT)):
                wanted = '"weight", a function of the parameters, or a list or dict of these'
                raise BadTypeError(complaint(name, wanted, item))
        if pairs:
            distinct(name, [label for label, _ in pairs])
        functions = {label: item for label, item in pairs if callable(item)}
        return cls(len(functions) < len(pairs), tuple(functions), tuple(functions.values()))

    @property
    def label(self) -> str:
        """The names of the variables."""
        return ", ".join([WEIGHT] * self.weight + [*self.names])

    @classmethod
    def from_arguments(cls, table: Mapping[str, Any]) -> Self:
        """Build a value from plain data, which cannot hold functions."""
        return super().from_arguments({**table, "functions": ()})

    @classmethod
    def from_data(cls, data: Any) -> Self:
        """Build a value from its JSON, or from a study file's ``record = "weight"``."""
        return super().from_data(data) if isinstance(data, Mapping) else cls.of("record", data)
