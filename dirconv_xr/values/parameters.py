"""A parameter, declared once, in the annotation of a value's field.

Its coordinates, their decoding and merging, its spelling in study files and whether it departs
from the paper all follow from this record.
"""

import dataclasses
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated, Any, get_args, get_origin

from . import rules
from .errors import BadTypeError

if TYPE_CHECKING:
    from .value import Value

_RULE_OF_TYPE: dict[Any, rules.Rule] = {
    float: rules.REAL,
    int: rules.INTEGER,
    bool: rules.flag,
    str: rules.text,
}


def any_value(value: Any) -> bool:
    """Say of a parameter that the paper's setting leaves it free."""
    return True


@dataclass(frozen=True)
class Parameter:
    """What is known about one field of a value."""

    rule: rules.Rule
    long_name: str = ""
    _: KW_ONLY
    # Whether a value lies within the paper's setting. Unless this says more, only the default does.
    in_paper: Callable[[Any], bool] | None = None
    # The words for a value that does not; {} stands for its label.
    departure: str = ""
    # The family of the values that the field holds, which are stored as JSON beside their labels.
    family: "type[Value] | None" = None
    # Whether the family's own kinds are written as bare names, which need no JSON.
    by_name: bool = False
    # Whether the coordinate is left out at the default.
    optional: bool = False
    # The ellipsis stands for none, and unlike dataclasses' mark survives pickling.
    default: Any = ...

    @classmethod
    def of_field(cls, field: dataclasses.Field[Any], hint: Any) -> "Parameter":
        """Read a field's annotation: a plain type, or one annotated with a rule or a Parameter."""
        found = get_args(hint)[1] if get_origin(hint) is Annotated else _RULE_OF_TYPE.get(hint)
        if not (isinstance(found, Parameter) or callable(found)):
            wanted = "float, int, bool or str, or Annotated[type, rule]"
            raise BadTypeError(rules.complaint(f"the type of the field {field.name}", wanted, hint))
        declared = found if isinstance(found, Parameter) else cls(found)
        long_name = declared.long_name or field.name.replace("_", " ")
        default = ... if field.default is dataclasses.MISSING else field.default
        return dataclasses.replace(declared, long_name=long_name, default=default)

    @property
    def sweepable(self) -> bool:
        """Whether a sequence makes a dimension."""
        return isinstance(self.rule, rules.Sweepable)

    def from_data(self, data: Any) -> Any:
        """Turn what a study file or JSON holds into an argument for the rule to check."""
        if self.family is None:
            return data
        return self.family.sweep_from_data(data) if self.sweepable else self.family.from_data(data)

    def departs(self, value: Any) -> bool:
        """Tell whether one value lies outside the paper's setting."""
        return not self.in_paper(value) if self.in_paper else bool(value != self.default)
