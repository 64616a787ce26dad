"""Records that kernels take by address, and methods that they call without knowing the record.

numba compiles a kernel for each combination of types, and optimises everything that it calls anew.
A solver would be compiled for each activation, loss and teacher. It is compiled once if it takes a
`Bound` method, whose type is only its signature, at the price of a call through a pointer.
"""

import functools
from collections.abc import Callable
from typing import Any, cast

import numba
import numpy as np
from numba import extending, types

from .jit import by_address, kernel
from .numba_internals import call_address, compiled_address, load_constant, size_in_memory

VECTOR, MATRIX = types.float64[::1], types.float64[:, ::1]


class _Reference(types.Type):
    """The address of a record, which has that record's fields."""

    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"&{record}")

    @property
    def key(self) -> Any:
        return self.record


class _Method(types.Callable):
    """The address of two more addresses: those of a method's code, and of its record."""

    def __init__(self, signature: Any) -> None:
        self.signature = signature
        super().__init__(f"bound{signature}")

    def get_call_type(self, context: Any, args: Any, kws: Any) -> Any:
        return context.resolve_overload(self, [self.signature.replace(recvr=self)], args, kws)

    def get_call_signatures(self) -> Any:
        return [self.signature], False

    def get_impl_key(self, sig: Any) -> Any:
        return _Method


def _unbox(kind: Any, value: Any, c: Any) -> Any:
    number = c.pyapi.object_getattr_string(value, "address")
    address = c.pyapi.long_as_voidptr(number)
    c.pyapi.decref(number)
    return extending.NativeValue(address)


for _kind in (_Reference, _Method):
    extending.register_model(_kind)(extending.models.OpaqueModel)
    extending.unbox(_kind)(_unbox)


@extending.infer_getattr
class _Fields(numba.core.typing.templates.AttributeTemplate):
    key = _Reference

    def generic_resolve(self, reference: Any, name: str) -> Any:
        return dict(zip(reference.record.fields, reference.record, strict=True)).get(name)


@extending.lower_getattr_generic(_Reference)
def _read_field(context: Any, builder: Any, reference: Any, address: Any, name: str) -> Any:
    record = reference.record
    return load_constant(context, builder, record, address, record.fields.index(name))


@extending.lower_builtin(_Method, _Method, types.VarArg(types.Any))
def _call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    pair = types.UniTuple(types.voidptr, 2)
    code, record = (load_constant(context, builder, pair, values[0], i) for i in range(2))
    return call_address(context, builder, signature, code, [record, *values[1:]])


@extending.intrinsic
def _store(typing_context: Any, record: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = builder.inttoptr(values[1], context.get_data_type(record).as_pointer())
        context.pack_value(builder, record, values[0], pointer)

    return types.void(record, address), generate


@kernel  # Arrays then arrive without a count of references, which would not outlive the call.
def _pin(record: Any, address: int) -> None:
    _store(record, address)


def _outline(value: Any) -> Any:
    """Return all that decides a value's type, ten times sooner than numba finds that type."""
    if isinstance(value, tuple):
        return type(value), *map(_outline, value)
    if isinstance(value, np.ndarray):
        return value.dtype, value.ndim, value.flags.num
    return getattr(value, "_numba_type_", type(value))


_LAYOUTS: dict[Any, tuple[_Reference, int, Callable[[Any, int], None]]] = {}


def _layout(record: Any) -> tuple[_Reference, int, Callable[[Any, int], None]]:
    """Return a record's type by address, its size, and the function that writes it."""
    if (outline := _outline(record)) not in _LAYOUTS:
        kind = numba.typeof(record)
        write = cast(Any, _pin).entry.compile((kind, types.intp))
        _LAYOUTS[outline] = _Reference(kind), size_in_memory(kind), write
    return _LAYOUTS[outline]


class Pinned:
    """A NamedTuple laid out in memory. Kernels read its fields, and pass it on as one pointer."""

    def __init__(self, record: Any) -> None:
        self._numba_type_, size, write = _layout(record)
        self._owned = record, np.empty(size // 8 + 1, np.int64)
        self.address = self._owned[1].ctypes.data
        write(record, self.address)


@extending.intrinsic
def pinned_at(typing_context: Any, like: Any, address: Any) -> Any:
    """In a kernel, return the `Pinned` record at an address. It has the type of ``like``."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.inttoptr(values[1], values[0].type)

    return like(like, address), generate


_compiled = functools.cache(by_address)


@functools.cache
def _code(dispatcher: Any, reference: _Reference, signature: Any) -> tuple[_Method, int]:
    whole = signature.replace(args=(reference, *signature.args))
    return _Method(signature), compiled_address(dispatcher, whole)


class Bound:
    """A method of a NamedTuple, for kernels to call. It must not allocate."""

    def __init__(self, method: Any, signature: Any, fused: bool = False) -> None:
        pinned, dispatcher = Pinned(method.__self__), _compiled(method.__func__, fused)
        self._numba_type_, code = _code(dispatcher, pinned._numba_type_, signature)
        self._owned = pinned, np.array([code, pinned.address], np.uintp)
        self.address = self._owned[1].ctypes.data

    def __call__(self, *arguments: Any) -> Any:
        """Refuse a call from Python."""
        raise TypeError("only kernels can call a Bound method")
