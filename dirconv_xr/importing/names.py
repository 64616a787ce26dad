"""Check the names that users give to their dimensions, parameters and quantities."""

from collections.abc import Collection, Hashable, Iterable
from typing import Any

from ..dataset import schema
from ..dataset.measurements import MEASUREMENTS
from ..values import rules
from ..values.errors import BadTypeError, BadValueError

# Measurements that came after the first release, whose users may have columns of these names.
_LATE = ("error", "imbalance")
# Names that the Dataset gives a meaning of its own, and so cannot tell a user's runs apart.
RESERVED = {*schema.COORDINATES, *MEASUREMENTS} - {*schema.SWEEP_DIMS, *schema.RUN_DIMS, *_LATE}
_TAKEN = {*RESERVED, *schema.SWEEP_DIMS, *schema.RUN_DIMS}


def listed(argument: str, value: Any) -> list[Any]:
    """Check an argument that is one name, several or None."""
    if value is None or isinstance(value, str):
        return [] if value is None else [value]
    if not isinstance(value, Collection):
        raise BadTypeError(rules.complaint(argument, "a name or a list of names", value))
    return list(dict.fromkeys(value))


def variable_name(name: Any) -> str:
    """Name a user's quantity as a file can hold it: netCDF takes a slash for a group."""
    return rules.text("the name of a quantity", name).strip().replace("/", "_")


def require_free(names: Iterable[Hashable], taken: Collection[str], use: str) -> None:
    """Refuse a name that means something else; ``use`` says what it was meant to do."""
    for name in names:
        if name in taken:
            raise BadValueError(
                f"{name!r} has its own meaning in a Dataset of runs, so it cannot {use}; rename "
                f"it, for example to 'my_{name}'"
            )


def require_free_variables(names: Iterable[str]) -> None:
    """Check the names of a user's quantities."""
    require_free(sorted(names), _TAKEN, "name a quantity of yours")


def require_free_dims(dims: Iterable[Hashable]) -> None:
    """Check the names that tell a user's runs apart."""
    require_free(dims, RESERVED, "tell your runs apart")
