"""Turn the names that users give to their parameters and columns into names in a Dataset."""

import re
import unicodedata
from collections.abc import Collection
from typing import Any

from ..dataset import schema, user_names
from ..dataset.measurements import MEASUREMENTS
from ..values import rules
from ..values.errors import BadTypeError

# The names that describe any runs. A user's name that is among them gets an underscore.
_VARIABLES = {"loss", *(name for name, kind in MEASUREMENTS.items() if not kind.needs_setting)}
OF_RUNS = {*schema.COORDINATES, *_VARIABLES} - {*schema.SWEEP_DIMS, "neuron"}


def listed(argument: str, value: Any) -> list[Any]:
    """Turn an argument that is one name, several or None into a list without repeats."""
    if value is None or isinstance(value, str):
        return [] if value is None else [value]
    if not isinstance(value, Collection):
        raise BadTypeError(rules.complaint(argument, "a name or a list of names", value))
    return list(dict.fromkeys(value))


def variable_name(name: Any) -> str:
    """Spell a name as netCDF can hold it, with ``_`` for a slash or for leading punctuation."""
    text = unicodedata.normalize("NFC", rules.text("the name of a column", name).strip())
    return re.sub(r"/|^\W", "_", text)


def dimension_name(name: Any) -> str:
    """Name a user's dimension. One that is named after a sweep dimension is that dimension."""
    return user_names.unused(variable_name(name), OF_RUNS)


def series_name(name: Any, taken: Collection[Any] = ()) -> str:
    """Name a user's time series, avoiding the package's own names and those ``taken``."""
    constants = (name for name, kind in MEASUREMENTS.items() if "time" not in kind.dims)
    return user_names.unused(
        variable_name(name), {*schema.COORDINATES, *_VARIABLES, *constants, *taken}
    )
