"""Values whose methods run inside kernels: activations, and the like.

A kernel gets such a value as a *record*: a NamedTuple of its fields, whose class has its methods.
numba compiles once for each class, whatever the numbers, and the package's own hit the cache.
"""

import collections
import functools
import itertools
import types
from collections.abc import Callable
from typing import Any, ClassVar, Concatenate, ParamSpec, TypeVar, cast, get_args, get_type_hints

import numba
import numpy as np
from numba.extending import overload

from . import elementary
from .definitions import global_names
from .errors import BadTypeError
from .jit import OPTIONS, inline
from .value import Value

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Loops that call the C library's versions of these do not vectorise.
_VECTORISED = {name: vars(elementary)[name] for name in ("exp", "expm1", "log")}
_versions = itertools.count(1)


def dispatched(
    method: Callable[Concatenate[Any, Arguments], Result], **options: Any
) -> Callable[Concatenate[Any, Arguments], Result]:
    """Make ``f(record, ...)``, which calls the record's own version of a method, in kernels too.

    A kernel that took a function as an argument would never be found in the cache.
    """
    name = method.__name__

    def call(record: Any, *arguments: Any) -> Any:
        return getattr(record, name)(*arguments)

    @overload(call, jit_options=OPTIONS | options, strict=False)
    def choose(record: Any, *arguments: Any) -> Any:
        return getattr(record.instance_class, name)

    return cast(Any, call)


def _for_kernels(function: Any, from_user: bool) -> Any:
    """Copy a function so that numba can compile it, with the helpers that it calls."""
    scope = function.__globals__ | ({} if from_user else _VECTORISED)
    for name in set(global_names(function.__code__)) - {function.__name__}:
        helper = scope.get(name)
        if isinstance(helper, types.FunctionType) and helper.__module__ == function.__module__:
            scope[name] = inline(_for_kernels(helper, from_user))
    copy = types.FunctionType(function.__code__, scope, None, None, function.__closure__)
    copy.__defaults__ = function.__defaults__
    return copy


@functools.cache
def _record_class(cls: Any, definition: str) -> Any:
    # numba tells NamedTuples apart by their names alone, and the cache finds them here by name.
    name = f"{cls.__name__}Record{next(_versions) if definition else ''}"
    record = cast(Any, collections.namedtuple)(name, cls.declared, module=__name__)
    record.from_user = bool(definition)
    for method in cls.compiled_methods:
        function = getattr(cls, method)
        setattr(
            record, method, _for_kernels(function, function.__module__ != cls.family().__module__)
        )
    return globals().setdefault(name, record)


class Compiled(Value):
    """A value with methods that numba compiles.

    They may read the value's fields, and use arithmetic, `math`, conditions, and plain functions
    of the same module.
    """

    listed = False
    # Each such method, with arguments to try it on.
    compiled_methods: ClassVar[dict[str, tuple[Any, ...]]]

    @classmethod
    def family(cls) -> type:
        """Return the class that declares the compiled methods, beside the package's kinds."""
        return next(base for base in cls.__mro__ if "compiled_methods" in vars(base))

    @property
    def record(self) -> Any:
        """The value as kernels take it."""
        cls: Any = type(self)
        return _record_class(cls, self.definition)(**self.arguments)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.definition:
            _require_compilable(self)


@functools.cache
def _require_compilable(value: Compiled) -> None:
    record = value.record
    for method, arguments in value.compiled_methods.items():
        try:
            result = numba.njit(**OPTIONS)(getattr(type(record), method))(record, *arguments)
        except numba.NumbaError as error:
            raise BadTypeError(
                f"{type(value).__name__}.{method} cannot be compiled. It may use the class's "
                f"fields, arithmetic, math, conditions and plain functions. numba says: {error}"
            ) from None
        declared = get_type_hints(getattr(value.family(), method))["return"]
        shape = (len(get_args(declared)),) if get_args(declared) else ()
        if np.shape(result) != shape or (result is None) != (declared is types.NoneType):
            wanted = "nothing, and work in place" if declared is types.NoneType else declared
            raise BadTypeError(
                f"{type(value).__name__}.{method} must return {wanted}; got {result!r}"
            )
