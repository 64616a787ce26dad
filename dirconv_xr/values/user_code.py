"""The fingerprint of users' code: a hash of everything that a function, class or object can reach.

It follows what pickling by value would: bytecode, defaults, closures, globals, and the state that
``__reduce_ex__`` gives. File names and line numbers are left out, so a restarted notebook gets the
same hash. Installed libraries are not entered; what they define counts by name and version.
"""

import copyreg
import dataclasses
import functools
import math
import os
import pickle
import types
from collections.abc import Iterator, MappingView
from typing import Any

import numpy as np
from xxhash import xxh3_128, xxh3_128_digest

from . import namespaces, tensors
from .errors import BadValueError
from .namespaces import is_built_in, is_library

_ATOMS = {type(None), bool, int, float, complex, str, bytes, type(...), type(NotImplemented)}
_CODE_FIELDS = (
    *("co_code", "co_consts", "co_names", "co_varnames", "co_freevars", "co_exceptiontable"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount"),
)
_METHODS = (types.FunctionType, classmethod, staticmethod)
# Of functools, numba and JAX. Their pickles hold only a name, or what they have compiled so far.
_CACHING_WRAPPERS = ("_lru_cache_wrapper", "CPUDispatcher", "DUFunc", "PjitFunction")
_IMMUTABLE_TYPE = 1 << 8  # In a class's __flags__, if it is written in C.
_NUMBERS_AT_ONCE = 2**18


def fingerprint(obj: Any, *, strict: bool = True) -> str:
    """Hash a function, class or object by all that it can reach in the user's own modules.

    Parameters
    ----------
    obj : object
        What to hash.
    strict : bool, default True
        Refuse what cannot be pickled, such as an open file or a generator, and imports by a
        computed name. Otherwise these are passed over, and the hash must not key a store.

    Returns
    -------
    str
        16 hexadecimal digits, the same in every process with the same Python and libraries.

    Raises
    ------
    ValueError
        If ``strict``, and something that it reaches cannot be hashed.
    """
    hasher = Hasher()
    result = hasher.hash(obj).hex()[:16]
    if strict and hasher.unreadable:
        raise BadValueError(
            f"a store cannot tell whether {name_of(obj)} has changed, since it uses "
            f"{hasher.unreadable[0]}, or use no store"
        )
    return result


def name_of(obj: Any) -> str:
    """Name a function, a class or a callable object for a message."""
    if isinstance(obj, functools.partial):
        return name_of(obj.func)
    name = getattr(obj, "__name__", None) if callable(obj) else None
    return name if isinstance(name, str) else type(obj).__name__


class Hasher:
    """One traversal of the objects that some code can reach."""

    def __init__(self) -> None:
        self.unreadable: list[str] = []  # What could not be hashed, each with a way out.
        self._variables: list[str] = []  # Those being hashed, outermost first.
        self._depths: dict[int, int] = {}  # Of the objects being hashed, to mark cycles.
        # Each object is held, so that no other gets its id.
        self._hashed: dict[int, tuple[Any, bytes]] = {}

    def hash(self, item: Any) -> bytes:
        """Hash any object."""
        if type(item) in _ATOMS:
            return xxh3_128_digest(item, 1) if type(item) is bytes else _hash_text(ascii(item))
        if id(item) in self._hashed:
            return self._hashed[id(item)][1]
        if id(item) in self._depths:
            return _hash_text(f"cycle {len(self._depths) - self._depths[id(item)]}")
        self._depths[id(item)] = len(self._depths)
        result = xxh3_128(_hash_text(type(item).__name__))
        try:
            for part in self._parts(item):
                result.update(part)
        except Exception:  # Pickling runs a class's own code, which may raise anything.
            within = f" (in {self._variables[-1]})" if self._variables else ""
            self.unreadable.append(
                f"a {type(item).__name__}{within}, which cannot be pickled; create that inside the "
                "function"
            )
            result = xxh3_128(_hash_text(type(item).__name__))
        finally:
            del self._depths[id(item)]
        self._hashed[id(item)] = item, result.digest()
        return result.digest()

    def variable(self, module: str, name: str, value: Any) -> bytes:
        """Hash a variable of a module, or of a closure in it."""
        self._variables.append(name)
        try:
            return self.hash(value)
        finally:
            self._variables.pop()

    def library(self, module: str, name: str) -> Any:
        """Identify something that an installed library defines."""
        return module, name, namespaces.version(module)

    def rows(self, array: Any, count: int) -> range:
        """Choose where the pieces of an array begin, each of ``count`` rows."""
        return range(0, len(array), count)

    def _parts(self, item: Any) -> Iterator[bytes]:
        kind = type(item)
        if kind in (tuple, list):
            if len(item) > 64 and set(map(type, item)) <= {int, float}:
                yield pickle.dumps(item, 5)  # Far quicker, and numbers have only one encoding.
            else:
                yield from map(self.hash, tuple(item))
        elif kind in (dict, types.MappingProxyType):
            yield from (self.hash(part) for pair in list(item.items()) for part in pair)
        elif kind in (set, frozenset):
            yield from sorted(map(self.hash, tuple(item)))
        elif kind is types.CodeType:
            yield _hash_code(item)
        elif kind in (bytearray, pickle.PickleBuffer, memoryview):
            yield xxh3_128_digest(item)
        elif name := self._library_name(item):
            yield self.hash(self.library(*name))
        elif kind is types.FunctionType:
            yield from self._function(item)
        elif isinstance(item, types.ModuleType):
            yield from self._namespace(vars(item))
        elif _is_array(item):
            yield from self._array(item)
        else:
            yield self.hash(_state(item))

    def _library_name(self, item: Any) -> tuple[str, str] | None:
        """Return the module and the name under which a library holds this very object."""
        if isinstance(item, types.ModuleType):
            return (item.__name__, "") if is_library(item.__name__) else None
        if callable(item) and (name := namespaces.import_name(item)) and is_library(name[0]):
            return name
        if isinstance(item, type):
            return (item.__module__, item.__name__) if item.__flags__ & _IMMUTABLE_TYPE else None
        module = type(item).__module__  # An instance such as NumPy's global generator.
        if is_library(module) and (held := namespaces.global_name(module, item)):
            return module, held
        return None

    def _function(self, function: types.FunctionType) -> Iterator[bytes]:
        scope = function.__globals__
        module = str(scope.get("__name__"))
        yield self.hash(function.__code__)
        yield from map(self.hash, (function.__defaults__, function.__kwdefaults__, vars(function)))
        for name, value in namespaces.closure(function).items():
            yield self.variable(module, f"{function.__qualname__}.{name}", value)
        if is_library(module):  # A closure that a library made, such as an optax schedule.
            yield self.hash(self.library(module, ""))
            return
        if namespaces.imports_by_name(function.__code__):
            self.unreadable.append(
                f"a module that {function.__name__} imports by a name in a string; use an import "
                "statement, pass what it needs as a parameter"
            )
        for name, *attributes in namespaces.global_reads(function.__code__):
            if name in scope:
                yield self._read(module, name, scope[name], attributes)
            elif name in ("globals", "eval", "exec"):
                yield from self._namespace(scope)
        for imported, attributes in namespaces.own_imports(function):
            yield self._read(module, imported.__name__, imported, attributes)

    def _read(self, module: str, name: str, value: Any, attributes: list[str]) -> bytes:
        """Hash only ``x`` for ``module.x``, so that the rest of a module may change."""
        for attribute in attributes:
            if not isinstance(value, types.ModuleType) or attribute not in vars(value):
                break
            inner = vars(value)[attribute]
            if is_library(value.__name__) and type(inner) not in (bool, int, float):
                break
            module, name, value = value.__name__, attribute, inner
        return self.hash(name) + self.variable(module, name, value)

    def _namespace(self, scope: dict[str, Any]) -> Iterator[bytes]:
        for name in sorted(name for name in list(scope) if not _is_special(name)):
            yield self._read(str(scope.get("__name__")), name, scope[name], [])

    def _array(self, array: Any) -> Iterator[bytes]:
        """Hash in pieces, since a data set may have no room for a copy."""
        gradient = getattr(array, "requires_grad", None)
        yield _hash_text(f"{_dtype_name(array.dtype)} {tuple(array.shape)} {gradient}")
        rows = array if array.ndim else array[None]
        count = max(_NUMBERS_AT_ONCE // max(math.prod(rows.shape[1:]), 1), 1)
        for first in self.rows(rows, count):
            piece = tensors.exact(rows[first : first + count])
            yield self.hash(piece.tolist()) if piece.dtype.hasobject else piece.tobytes()
            if isinstance(array, np.memmap) and array.mode == "r" and array.filename:
                status = os.stat(array.filename)  # It may be far too large to read.
                where = array.ctypes.data - _outermost(array).ctypes.data, array.strides
                yield self.hash((status.st_size, status.st_mtime_ns, array.offset, where))
                return


def _outermost(array: Any) -> Any:
    return _outermost(array.base) if isinstance(array.base, np.ndarray) else array


_dtype_name = functools.lru_cache(maxsize=64)(str)  # NumPy is slow to give it.


def _hash_text(text: str) -> bytes:
    return xxh3_128_digest(text.encode())


@functools.lru_cache(maxsize=4096)
def _hash_code(code: types.CodeType) -> bytes:
    return Hasher().hash([getattr(code, field) for field in _CODE_FIELDS])


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _is_array(item: Any) -> bool:
    """Tell a dense array of NumPy, JAX or PyTorch. Their pickles hold copies, or addresses."""
    if isinstance(item, np.ndarray):
        return type(item) in (np.ndarray, np.memmap)  # A subclass may have a mask, or units.
    dense = hasattr(type(item), "__dlpack__") and hasattr(type(item), "ndim")
    return dense and "sparse" not in str(getattr(item, "layout", ""))


def _members(cls: type) -> dict[str, Any]:
    """Return what was written in a class, without what Python and `Value` note there."""
    notes = {"_abc_impl", "declared"} if any(map(is_built_in, cls.__mro__)) else {"_abc_impl"}
    return {
        name: member
        for name, member in sorted(vars(cls).items())
        if name not in notes
        and name != "__annotate_func__"
        and (not _is_special(name) or isinstance(member, _METHODS))
    }


def _without_cache(state: Any) -> Any:
    """Leave out what pandas and xarray remember when an object is merely read."""
    if type(state) is tuple and len(state) == 2:  # The attributes, and the slots.
        return tuple(map(_without_cache, state))
    return {k: v for k, v in state.items() if k != "_cache"} if type(state) is dict else state


def _state(item: Any) -> Any:
    """Take an object apart as pickle does, and also the parts of classes that pickle refuses."""
    match item:
        case type():
            return item.__name__, type(item), item.__bases__, _members(item)
        case types.MethodType():
            return item.__func__, item.__self__
        case staticmethod() | classmethod():
            return item.__func__
        case property():
            return item.fget, item.fset
        case functools.cached_property():
            return item.func
        case types.MemberDescriptorType() | types.GetSetDescriptorType():
            return item.__name__
        case MappingView() if type(item).__module__ == "builtins":
            return list(item)  # type: ignore[call-overload]
        case set() | frozenset():
            return type(item), frozenset(item), getattr(item, "__dict__", None)
    kind = type(item)
    if dataclasses.is_dataclass(kind) and any(map(is_built_in, kind.__mro__)):
        return kind, [getattr(item, field.name) for field in dataclasses.fields(kind)]
    if kind.__name__ in _CACHING_WRAPPERS:
        return kind.__name__, item.__wrapped__
    try:
        reduced: Any = item.__reduce_ex__(5)
    except TypeError:  # Only now, since what is registered here depends on what was imported.
        reduced = copyreg.dispatch_table[kind](item)
    if isinstance(reduced, str):  # Pickle would look it up by this name.
        return kind, reduced, getattr(item, "__dict__", None)
    if is_library(kind.__module__) and len(reduced) > 2:
        reduced = *reduced[:2], _without_cache(reduced[2]), *reduced[3:]
    return [list(part or ()) if index in (3, 4) else part for index, part in enumerate(reduced)]
