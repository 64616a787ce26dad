"""Tell apart the versions of a user's class, which a notebook may define again and again."""

import functools
import hashlib
import inspect
import types
from collections.abc import Iterator

import numpy as np

_PACKAGE = __name__.partition(".")[0]
_GENERATED = ("kind", "declared", "_abc_impl")


def is_built_in(cls: type) -> bool:
    """Tell whether a class belongs to this package."""
    return cls.__module__.partition(".")[0] == _PACKAGE


def global_names(code: types.CodeType) -> Iterator[str]:
    """Yield the names that a function, or any function within it, may look up in its module."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from global_names(constant)


def _describe(item: object, seen: frozenset[int] = frozenset()) -> object:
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
        case dict():
            return [describe(pair) for pair in item.items()]
        case property(fget=function) | functools.cached_property(func=function):
            return describe(function)
        case staticmethod() | classmethod():
            return describe(item.__func__)
        case types.CodeType():
            return item.co_code, item.co_names, describe(item.co_consts)
        case types.FunctionType():
            enclosed = [cell.cell_contents for cell in item.__closure__ or ()]
            read = [item.__globals__.get(name) for name in global_names(item.__code__)]
            # Following imported functions would lead through whole libraries.
            own = [x for x in read if not inspect.isfunction(x) or x.__module__ == item.__module__]
            return describe([item.__code__, item.__defaults__, enclosed, own])
    return getattr(item, "label", None) if is_built_in(type(item)) else type(item).__name__


def definition(cls: type) -> str:
    """Hash what a user's class does, as far as its module shows; empty for the package's own."""
    if is_built_in(cls):
        return ""
    members = [
        (name, member)
        for base in cls.__mro__
        if not is_built_in(base)
        for name, member in sorted(vars(base).items())
        if name == "__post_init__" or not (name.startswith("__") or name in _GENERATED)
    ]
    return hashlib.sha256(repr(_describe(members)).encode()).hexdigest()[:12]
