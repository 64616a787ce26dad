"""The base of every model, method, schedule, distribution and start."""

import dataclasses
import functools
import hashlib
import inspect
import json
import operator
import re
import warnings
from collections.abc import Mapping
from typing import Any, ClassVar, Self, dataclass_transform, get_type_hints

from .caching import cached_property
from .errors import BadTypeError, BadValueError, at
from .namespaces import is_built_in
from .parameters import Parameter
from .rules import Labelled, Number, Rule, Sweepable, choose, complaint, flag, unknown
from .user_code import fingerprint

# In the JSON of a value that holds a user's code, the key of that code's fingerprint.
DEFINITION = "$definition"

_LONGEST_ARGUMENT = 60
_ENCODER = json.JSONEncoder(sort_keys=True, separators=(",", ":"), allow_nan=False)
# Every subclass in the order of definition. Earlier runs may mean one that was since replaced.
_CLASSES: list[type["Value"]] = []


def _subclasses(family: type) -> list[Any]:
    """List a family's concrete classes."""
    return [c for c in _CLASSES if issubclass(c, family) and not inspect.isabstract(c)]


@functools.cache
def _kinds(family: type, count: int, latest: type) -> dict[str, Any]:
    """Index a family's classes by kind. ``count`` and ``latest`` only key the cache."""
    found: dict[str, Any] = {}
    for subclass in _subclasses(family):
        if subclass.kind not in found or not is_built_in(found[subclass.kind]):
            found[subclass.kind] = subclass
    return found


def canonical(data: Any) -> str:
    """Write plain data as JSON in the one form that keys and coordinates use."""
    return _ENCODER.encode(data)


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


def to_json(value: Any) -> str:
    """Write a value, a number or a name as canonical JSON."""
    return value.to_json() if isinstance(value, Value) else canonical(to_data(value))


def to_label(value: Any) -> str:
    """Write a value as it appears in a label."""
    if isinstance(value, Value):
        return value.label
    if not isinstance(value, tuple):
        return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
    written = f"[{', '.join(map(to_label, value))}]"
    return written if len(written) <= _LONGEST_ARGUMENT else f"#{digest(written)[:8]}"


def renewed(value: Any) -> Any:
    """Rebuild values whose user code was edited after they were made, so they get its fingerprint.

    This looks into fields, sequences and dicts, and returns the same object if nothing changed.
    """
    if isinstance(value, Value):
        changes = {n: new for n, old in value.arguments.items() if (new := renewed(old)) is not old}
        code = value._own_code
        if changes or (code and value.definition != fingerprint(code, strict=False)):
            return dataclasses.replace(value, **changes)
    elif isinstance(value, Mapping | Labelled):
        labels, items = list(dict(value)), list(dict(value).values())
        if (made := renewed(items)) is not items:
            return dict(zip(labels, made, strict=True))
    elif isinstance(value, list | tuple) and any(isinstance(item, Value) for item in value):
        made = [renewed(item) for item in value]
        if any(map(operator.is_not, made, value)):
            return made
    return value


@dataclass_transform(frozen_default=True)
class Value:
    """A frozen dataclass whose fields are `Parameter`s.

    Subclassing is all it takes to be validated, labelled, stored and read from study files. A
    *family* is a base class such as `Schedule`, and a *kind* is one of its concrete classes, named
    in snake case, as ``power_schedule``.
    """

    kind: ClassVar[str]
    declared: ClassVar[dict[str, Parameter]]
    __dataclass_fields__: ClassVar[dict[str, Any]]
    # Each family (models, schedules, ...) says how error messages describe one of its values, and
    # if users may not subclass it, why.
    wanted: ClassVar[str]
    sealed: ClassVar[str] = ""
    # False in a helper class that files cannot name. It is not inherited.
    listed: ClassVar[bool] = True
    # Extends the rule of each number or flag: to sequences, and in some families to priors.
    widen_rule: ClassVar[type[Sweepable] | None] = Sweepable
    # The fields that hold a user's function. JSON holds only their fingerprint.
    function_fields: ClassVar[tuple[str, ...]] = ()

    def __init_subclass__(cls) -> None:
        snake_case = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower()
        cls.kind = vars(cls).get("kind", snake_case)
        fields = dataclasses.fields(dataclasses.dataclass(frozen=True, repr=False, eq=False)(cls))
        for field in fields:
            # An inherited method or property would pass for the field's default.
            inherited = field.name not in vars(cls) and hasattr(field.default, "__get__")
            if inherited or field.name == "kind":
                raise BadTypeError(
                    f"the name {field.name!r} is taken in {cls.__name__}'s base class; give the "
                    "field another"
                )
        hints = get_type_hints(cls, include_extras=True)
        cls.declared = {
            field.name: Parameter.of_field(field, hints[field.name]) for field in fields
        }
        for name, parameter in cls.declared.items():
            if cls.widen_rule and (isinstance(parameter.rule, Number) or parameter.rule is flag):
                widened = cls.widen_rule(parameter.rule)
                cls.declared[name] = dataclasses.replace(parameter, rule=widened)
        if vars(cls).get("listed", True) and (is_built_in(cls) or not cls.sealed):
            _CLASSES.append(cls)

    def __post_init__(self) -> None:
        if self.sealed and not is_built_in(type(self)):
            raise BadTypeError(f"the subclass {type(self).__name__} cannot be run: {self.sealed}")
        for name, parameter in self.declared.items():
            with at(name):
                vars(self)[name] = parameter.rule(name, getattr(self, name))

    @property
    def _own_code(self) -> list[Any]:
        """The class, if it is the user's, and the user's functions among the fields."""
        fields = (getattr(self, name) for name in self.function_fields)
        code = [type(self), *(f for x in fields for f in (x if isinstance(x, tuple) else [x]))]
        return [item for item in code if not is_built_in(item)]

    @cached_property
    def definition(self) -> str:
        """The fingerprint of the user's code in this value, when first used; empty if none."""
        return fingerprint(code, strict=False) if (code := self._own_code) else ""

    @cached_property
    def user_code(self) -> tuple[Any, ...]:
        """The user's classes and functions in this value and in the values that it holds."""
        parts = (part for part in self.arguments.values() if isinstance(part, Value))
        return *self._own_code, *(code for part in parts for code in part.user_code)

    @cached_property
    def arguments(self) -> Mapping[str, Any]:
        """The fields by name."""
        return {name: getattr(self, name) for name in self.declared}

    @property
    def stated(self) -> dict[str, Any]:
        """The fields by name, without the optional ones that are at their default."""
        return {
            name: value
            for name, value in self.arguments.items()
            if not (self.declared[name].optional and value == self.declared[name].default)
        }

    @cached_property
    def _identity(self) -> tuple[Any, ...]:
        return type(self), self.definition, *self.arguments.values()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Value) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{k}={v!r}' for k, v in self.stated.items())})"

    @property
    def label(self) -> str:
        """The kind with its non-default arguments, such as ``student_t(df=5)``."""
        arguments = [
            f"{name}={to_label(value)}"
            for name, value in self.arguments.items()
            if value != self.declared[name].default
        ]
        return f"{self.kind}({', '.join(arguments)})" if arguments else self.kind

    @property
    def departures(self) -> dict[str, str]:
        """The words for each parameter that lies outside the paper's setting, by its name."""
        return {
            name: (parameter.departure or f"the {parameter.long_name} {{}}").format(to_label(value))
            for name, parameter in self.declared.items()
            if parameter.departs(value := getattr(self, name))
        }

    def coordinate_name(self, dimension: str, path: tuple[str, ...]) -> str:
        """Name the coordinate that holds a sequence or prior, from the fields that lead to it."""
        return "_".join(dict.fromkeys((dimension, *path)))

    def to_data(self) -> Any:
        """Return the value as a study file writes it."""
        data = {"kind": self.kind} | {
            name: to_data(value)
            for name, value in self.stated.items()
            if name not in self.function_fields
        }
        return data | {DEFINITION: self.definition} if self.definition else data

    def to_json(self) -> str:
        """Return the value as canonical JSON."""
        return self._json

    @cached_property
    def _json(self) -> str:
        return canonical(self.to_data())

    @classmethod
    def accept(cls, name: str, value: Any) -> Self:
        """Accept one value of this family: the rule for a field that holds one."""
        if not isinstance(value, cls):
            raise BadTypeError(complaint(name, cls.wanted, value))
        return value

    @classmethod
    def resolve(cls, value: Any) -> Self:
        """Return the object for a field's value, which may be a bare name or a number."""
        return value if isinstance(value, cls) else cls.from_data(value)

    @classmethod
    def named(cls) -> Rule:
        """Make a rule that stores a built-in value by its name, as ``"relu"``, and others whole."""

        def check(name: str, value: Any) -> Any:
            kinds = cls.kinds()
            found = value if isinstance(value, cls) else kinds[choose(name, value, kinds)]()
            return found if found.definition or found.label != found.kind else found.kind

        return check

    @classmethod
    def kinds(cls) -> Mapping[str, type[Self]]:
        """Return this family's classes by kind: the package's own, and else the user's latest."""
        return _kinds(cls, len(_CLASSES), _CLASSES[-1])  # type: ignore[arg-type]

    @classmethod
    def class_of(cls, kind: Any) -> type[Self]:
        """Return the class of a kind, in any spelling."""
        kinds = cls.kinds()
        return kinds[choose(f"kind of {cls.kind}", kind, kinds)]

    @classmethod
    def class_defined_as(cls, kind: str, wanted: str) -> type[Self]:
        """Find the version of a user's class that runs were made with."""
        versions = [c for c in _subclasses(cls) if c.kind == kind and not is_built_in(c)]
        if not versions:
            raise BadValueError(
                f"these runs use a {cls.kind} {kind!r} that is not part of dirconv_xr; define or "
                "import its class first"
            )
        for version in reversed(versions):
            if fingerprint([version], strict=False) == wanted:
                return version
        warnings.warn(
            f"the class {versions[-1].__name__} may not be the one that made these runs: its code, "
            "a variable that it reads, or the version of Python, dirconv_xr or a library differs. "
            "They are analysed with the class as it is now",
            stacklevel=2,
        )
        return versions[-1]

    @classmethod
    def from_json(cls, text: str) -> Self:
        """Rebuild a value of this family from the output of `to_json`."""
        return cls.from_data(json.loads(text))

    @classmethod
    def from_data(cls, data: Any) -> Self:
        """Build a value of this family from a table with a ``kind``, or from a bare kind."""
        if isinstance(data, cls):  # As a training set is, once its file has been read.
            return data
        table = {"kind": data} if isinstance(data, str) else data
        if not isinstance(table, Mapping) or "kind" not in table:
            wanted = f"a kind, or a table with a kind ({', '.join(cls.kinds())})"
            raise BadValueError(complaint(cls.kind, wanted, data))
        with at("kind"):
            if DEFINITION in table and not cls.kinds().get(table["kind"], cls).function_fields:
                chosen = cls.class_defined_as(table["kind"], table[DEFINITION])
            else:
                chosen = cls.class_of(table["kind"])
        value = chosen.from_arguments({k: table[k] for k in table if k not in ("kind", DEFINITION)})
        if chosen.function_fields:  # The function is not at hand, so its fingerprint is kept.
            vars(value)["definition"] = table.get(DEFINITION, "")
        return value

    @classmethod
    def from_arguments(cls, table: Mapping[str, Any]) -> Self:
        """Build a value of exactly this class from plain data."""
        arguments = {}
        for name, data in table.items():
            with at(name):
                if name not in cls.declared:
                    raise unknown(f"key of {cls.kind}", name, cls.declared)
                arguments[name] = cls.declared[name].from_data(data)
        for name, parameter in cls.declared.items():
            if parameter.default is ... and name not in arguments:
                raise BadValueError(f"{cls.kind} needs a value for {name}")
        return cls(**arguments)

    @classmethod
    def sweep_from_data(cls, data: Any) -> Any:
        """Build one value, a list of them or a dict of labelled ones."""

        def item(key: str | int, written: Any) -> Value:
            with at(key):
                return cls.from_data(written)

        if isinstance(data, list):
            return [item(*pair) for pair in enumerate(data)]
        if isinstance(data, Mapping) and "kind" not in data:
            pairs = data["labelled"] if list(data) == ["labelled"] else data
            return {label: item(label, written) for label, written in dict(pairs).items()}
        return cls.from_data(data)
