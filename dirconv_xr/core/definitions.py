"""Tell apart the versions of a user's class, which a notebook may define again and again."""

import functools
import hashlib
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

_PACKAGE = __name__.partition(".")[0]
_GENERATED = ("kind", "declared", "_abc_impl")


def is_built_in(code: type | types.FunctionType) -> bool:
    """Tell whether a class or function belongs to this package."""
    return code.__module__.partition(".")[0] == _PACKAGE


def global_names(code: types.CodeType) -> Iterator[str]:
    """Yield the names that a function, or any function within it, may look up in its module."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from global_names(constant)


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


def _plain_attributes(item: object) -> dict[str, object]:
    """Read an object of any class, such as a configuration, but not the objects within it."""
    return {
        name: type(part).__name__ if hasattr(part, "__dict__") else part
        for name, part in getattr(item, "__dict__", {}).items()
        if not name.startswith("_")
    }


def _describe(item: Any, seen: frozenset[int] = frozenset()) -> object:
    """Reduce code, and the data that it reads, to something whose repr is the same everywhere."""
    if id(item) in seen:
        return None
    describe = functools.partial(_describe, seen=seen | {id(item)})
    match item:
        case None | int() | float() | str() | bytes() | np.generic():
            return item
        case np.ndarray():
            return hashlib.sha256(item.tobytes()).hexdigest()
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
        case types.ModuleType():
            return item.__name__
        case types.CodeType():
            return item.co_code, item.co_names, describe(item.co_consts)
        case types.FunctionType():
            enclosed = [cell.cell_contents for cell in item.__closure__ or ()]
            read = [item.__globals__.get(name) for name in global_names(item.__code__)]
            own = [x for x in read if x is not None and not _is_imported(x, item.__module__)]
            return describe([item.__code__, item.__defaults__, enclosed, own])
    if is_built_in(type(item)):
        return getattr(item, "label", None)
    if hasattr(item, "__wrapped__"):  # A cached or compiled function.
        return describe(item.__wrapped__)
    if hasattr(item, "to_numpy"):
        return describe(item.to_numpy().tolist())
    return type(item).__name__, describe(_plain_attributes(item))


def _hash(item: Any) -> str:
    return hashlib.sha256(repr(_describe(item)).encode()).hexdigest()[:12]


def code_hash(function: types.FunctionType) -> str:
    """Hash a function's own code, without the data that it reads."""
    return _hash(function.__code__)


def definition(cls: type) -> str:
    """Hash what a user's class does, as far as its module shows; empty for the package's own."""
    return "" if is_built_in(cls) else _hash(cls)
