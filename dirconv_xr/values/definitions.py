"""Tell apart the versions of a user's class, which a notebook may define again and again."""

import contextlib
import dis
import enum
import functools
import hashlib
import types
from pathlib import PurePath
from typing import Any

import numpy as np

from . import tensors

_PACKAGE = __name__.partition(".")[0]
_GENERATED = ("kind", "declared", "_abc_impl")
_ROWS_AT_ONCE = 1024


def is_built_in(code: type | types.FunctionType) -> bool:
    """Tell whether a class or function belongs to this package."""
    return code.__module__.partition(".")[0] == _PACKAGE


@functools.lru_cache(maxsize=1024)
def global_names(code: types.CodeType) -> tuple[str, ...]:
    """List the names that a function, or any function within it, may look up in its module."""
    # co_names would also hold attributes, and so take self.steps for a notebook's steps.
    loads = ("LOAD_GLOBAL", "LOAD_NAME")
    names = [step.argval for step in dis.get_instructions(code) if step.opname in loads]
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            names += global_names(constant)
    return tuple(dict.fromkeys(names))


def enclosed(function: types.FunctionType) -> dict[str, Any]:
    """Return the variables that a function reads of those around it, as far as they are set."""
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            found[name] = cell.cell_contents
    return found


def _members(cls: type) -> list[tuple[str, object]]:
    """List what a user wrote in a class and its bases."""
    return [
        (name, member)
        for base in cls.__mro__
        if not is_built_in(base)
        for name, member in sorted(vars(base).items())
        if name == "__post_init__" or not (name.startswith("__") or name in _GENERATED)
    ]


def _is_imported(item: Any, module: str) -> bool:
    """Tell code from another module; following it would lead through whole libraries."""
    if isinstance(item, types.ModuleType):
        return True
    is_code = isinstance(item, type | types.FunctionType) or hasattr(item, "__wrapped__")
    return is_code and getattr(item, "__module__", None) != module


def _is_array(item: object) -> bool:
    """Tell an array of NumPy, JAX or PyTorch."""
    return hasattr(type(item), "__dlpack__")


def _describe_array(array: Any) -> object:
    """Hash an array in pieces, since a data set may have no room for a copy."""
    hashed, rows = hashlib.sha256(), array if array.ndim else array[None]
    for first in range(0, len(rows), _ROWS_AT_ONCE):
        piece = np.asarray(tensors.plain(rows[first : first + _ROWS_AT_ONCE]))
        hashed.update(
            content_hash(piece.tolist()).encode() if piece.dtype == object else piece.tobytes()
        )
    return tuple(array.shape), hashed.hexdigest()


def _plain_attributes(item: object) -> dict[str, object]:
    """Read an object of any class, such as a configuration, but not the objects within it."""
    return {
        name: type(part).__name__ if hasattr(part, "__dict__") and not _is_array(part) else part
        for name, part in getattr(item, "__dict__", {}).items()
        if not name.startswith("_")
    }


def _describe(item: Any, seen: frozenset[int] = frozenset()) -> object:
    """Reduce code, and the data that it reads, to something whose repr is the same everywhere."""
    if id(item) in seen:
        return None
    describe = functools.partial(_describe, seen=seen | {id(item)})
    match item:
        case None | int() | float() | str() | bytes() | np.generic() | enum.Enum() | PurePath():
            return item
        case tuple() | list():
            return [describe(part) for part in item]
        case set() | frozenset():
            return sorted(repr(describe(part)) for part in item)
        case dict():
            return [describe(pair) for pair in item.items()]
        case property(fget=function) | functools.cached_property(func=function):
            return describe(function)
        case staticmethod() | classmethod():
            return describe(item.__func__)
        case functools.partial():
            return describe([item.func, item.args, item.keywords])
        case type():
            return item.__name__, describe(_members(item))
        case types.ModuleType() | types.BuiltinFunctionType() | np.ufunc():
            return item.__name__
        case types.CodeType():
            return item.co_code, item.co_names, describe(item.co_consts)
        case types.FunctionType():
            read = [item.__globals__.get(name) for name in global_names(item.__code__)]
            read = [
                getattr(x, "__name__", "") if _is_imported(x, item.__module__) else x for x in read
            ]
            defaults = item.__defaults__, item.__kwdefaults__
            return describe([item.__code__, defaults, enclosed(item), read])
    if _is_array(item):
        with contextlib.suppress(TypeError, NotImplementedError):  # As for a sparse tensor.
            return _describe_array(item)
    if is_built_in(type(item)):
        return getattr(item, "label", None)
    if hasattr(item, "__wrapped__"):  # A cached or compiled function.
        return describe(item.__wrapped__)
    if hasattr(item, "to_numpy"):
        return describe(item.to_numpy().tolist())
    if not hasattr(item, "__dict__") and " at 0x" not in repr(item):  # Such as a range or a dtype.
        return repr(item)
    return type(item).__name__, describe(_plain_attributes(item))


def content_hash(item: Any) -> str:
    """Hash code or data by what it holds, to the same digits in every process."""
    return hashlib.sha256(repr(_describe(item)).encode()).hexdigest()[:12]


def definition(cls: type) -> str:
    """Hash what a user's class does, as far as its module shows; empty for the package's own."""
    return "" if is_built_in(cls) else content_hash(cls)
