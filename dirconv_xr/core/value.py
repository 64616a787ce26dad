"""The base of every model, method, schedule, distribution and start."""

import dataclasses
import hashlib
import inspect
import json
import re
from collections.abc import Mapping
from typing import Any, ClassVar, Self, dataclass_transform, get_type_hints

from .errors import BadValueError
from .rules import Labelled, Rule, choose, complaint, unknown

_LONGEST_ARGUMENT = 60


def canonical(data: Any) -> str:
    """Write plain data as JSON in the one form that keys and coordinates use."""
    return json.dumps(data, sort_keys=True, separators=(",", ":"), allow_nan=False)


def digest(text: str | bytes) -> str:
    """Hash to 32 hexadecimal digits that are the same in every process."""
    return hashlib.sha256(text.encode() if isinstance(text, str) else text).hexdigest()[:32]


def to_data(value: Any) -> Any:
    """Turn a value, or a sweep of values, into dicts, lists and numbers."""
    if isinstance(value, Value):
        return value.to_data()
    if isinstance(value, Labelled):
        # A list, since canonical JSON would sort the keys of a dict.
        return {"labelled": [[label, to_data(item)] for label, item in value]}
    return [to_data(item) for item in value] if isinstance(value, tuple) else value


def to_label(value: Any) -> str:
    """Write a value as it appears in a label."""
    if isinstance(value, Value):
        return value.label
    if not isinstance(value, tuple):
        return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
    written = f"[{', '.join(map(to_label, value))}]"
    return written if len(written) <= _LONGEST_ARGUMENT else f"#{digest(written)[:8]}"


@dataclass_transform(frozen_default=True)
class Value:
    """A frozen dataclass whose fields are ``Annotated[type, rule]``.

    Subclassing is all it takes to be validated, labelled, stored and read from study files,
    under the class name in snake case.
    """

    kind: ClassVar[str]
    _rules: ClassVar[dict[str, Rule]]
    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls) -> None:
        cls.kind = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower()
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True)(cls))
        hints = get_type_hints(cls, include_extras=True)
        cls._rules = {field.name: hints[field.name].__metadata__[0] for field in fields}

    def __post_init__(self) -> None:
        for name, rule in self._rules.items():
            object.__setattr__(self, name, rule(name, getattr(self, name)))

    @property
    def label(self) -> str:
        """The kind with its non-default arguments, such as ``student_t(df=5)``."""
        arguments = [
            f"{field.name}={to_label(getattr(self, field.name))}"
            for field in dataclasses.fields(self)
            if getattr(self, field.name) != field.default
        ]
        return f"{self.kind}({', '.join(arguments)})" if arguments else self.kind

    def to_data(self) -> Any:
        """Return the value as a study file writes it."""
        return {"kind": self.kind, **{name: to_data(getattr(self, name)) for name in self._rules}}

    def to_json(self) -> str:
        """Return the value as canonical JSON."""
        return canonical(self.to_data())

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Rebuild a value of this family from the output of `to_json`."""
        return cls.from_data(json.loads(text))

    @classmethod
    def kinds(cls) -> dict[str, type[Self]]:
        """Return the concrete classes of this family, by kind."""
        found = {} if inspect.isabstract(cls) else {cls.kind: cls}
        for subclass in cls.__subclasses__():
            found |= subclass.kinds()
        return found

    @classmethod
    def from_data(cls, data: Any) -> Self:
        """Build a value of this family from a table with a ``kind``, or from a bare kind."""
        kinds = cls.kinds()
        table = {"kind": data} if isinstance(data, str) else data
        if not isinstance(table, Mapping) or "kind" not in table:
            wanted = f"a kind, or a table with a kind ({', '.join(kinds)})"
            raise BadValueError(complaint(cls.kind, wanted, data))
        chosen = kinds[choose(f"kind of {cls.kind}", table["kind"], kinds)]
        arguments = {key: value for key, value in table.items() if key != "kind"}
        for key in arguments.keys() - chosen._rules.keys():
            raise unknown(f"key of {chosen.kind}", key, chosen._rules)
        arguments = chosen._decode(arguments)
        for field in dataclasses.fields(chosen):
            if field.default is dataclasses.MISSING and field.name not in arguments:
                raise BadValueError(f"{chosen.kind} needs a value for {field.name}")
        return chosen(**arguments)

    @classmethod
    def sweep_from_data(cls, data: Any) -> Any:
        """Build one value, a list of them or a dict of labelled ones."""
        if isinstance(data, list):
            return [cls.from_data(item) for item in data]
        if isinstance(data, Mapping) and "kind" not in data:
            pairs = data["labelled"] if list(data) == ["labelled"] else data
            return {label: cls.from_data(item) for label, item in dict(pairs).items()}
        return cls.from_data(data)

    @classmethod
    def _decode(cls, arguments: dict[str, Any]) -> dict[str, Any]:
        """Rebuild those arguments that are values themselves."""
        return arguments
