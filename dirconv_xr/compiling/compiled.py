"""Values with methods that run inside kernels: models, optimizers, activations, teachers, losses.

A kernel gets such a value as a *record*: a NamedTuple of its fields, whose class has those methods.
numba compiles once for each class, whatever the numbers, and the package's own hit the cache.
"""

import collections
import dis
import functools
import itertools
import types
from collections.abc import Callable
from typing import (
    Any,
    ClassVar,
    Concatenate,
    ParamSpec,
    Self,
    TypeVar,
    cast,
    get_args,
    get_type_hints,
)

import numba
import numpy as np
from numba.core.errors import UnsupportedBytecodeError
from numba.extending import overload

from ..values.errors import BadTypeError, BadValueError
from ..values.grids import within
from ..values.namespaces import global_reads, is_built_in
from ..values.rules import Several
from ..values.value import Value
from . import elementary
from .jit import INLINE_ONLY, OPTIONS, kernel

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Loops that call the C library's versions of these do not vectorise.
_VECTORISED = {name: vars(elementary)[name] for name in ("exp", "expm1", "log", "log1p")}
# Users' code may allocate arrays, and a wrong index in it must not overwrite a run's memory.
_guarded = numba.njit(**OPTIONS, boundscheck=True, _nrt=True)
_versions = itertools.count(1)


def dispatched(
    method: Callable[Concatenate[Any, Arguments], Result], **options: Any
) -> Callable[Concatenate[Any, Arguments], Result]:
    """Make ``f(record, ...)``, which calls the record's own version of a method, in kernels too.

    A kernel that took a function as an argument would never be found in the cache. For a record
    that has no version of its own, kernels call ``method`` itself.
    """
    name = method.__name__

    def call(record: Any, *arguments: Any) -> Any:
        return getattr(record, name)(*arguments)

    @overload(call, jit_options=OPTIONS | INLINE_ONLY | options, strict=False)
    def choose(record: Any, *arguments: Any) -> Any:
        return getattr(record.instance_class, name, method)

    return cast(Any, call)


def _for_kernels(function: Any, compiler: Callable[[Any], Any], replaced: dict[str, Any]) -> Any:
    """Copy a function so that numba can compile it, with the helpers that it calls."""
    scope = function.__globals__ | replaced
    for name in {read[0] for read in global_reads(function.__code__)} - {function.__name__}:
        helper = scope.get(name)
        if isinstance(helper, types.FunctionType) and helper.__module__ == function.__module__:
            scope[name] = compiler(_for_kernels(helper, compiler, replaced))
    copy = types.FunctionType(function.__code__, scope, None, None, function.__closure__)
    copy.__defaults__ = function.__defaults__
    return copy


def _record_method(function: Any) -> Any:
    if is_built_in(function):
        return _for_kernels(function, kernel, _VECTORISED)
    compiled = _guarded(_for_kernels(function, _guarded, {}))
    return lambda record, *arguments: compiled(record, *arguments)


@functools.cache
def _record_class(cls: Any, definition: str, fields: tuple[str, ...]) -> Any:
    # numba tells NamedTuples apart by their names alone, and the cache finds them here by name.
    name = f"{cls.__name__}Record{next(_versions) if definition else ''}"
    record = cast(Any, collections.namedtuple)(name, fields, module=__name__)
    record.from_user = bool(definition)
    for method in cls.compiled_methods:
        setattr(record, method, _record_method(getattr(cls, method)))
    return globals().setdefault(name, record)


def rebinds(function: Any, position: int) -> bool:
    """Tell whether a function has ``x = ...`` for an argument. ``x *= ...`` does not count."""
    name = function.__code__.co_varnames[position]
    for before, step in itertools.pairwise(dis.get_instructions(function)):
        # Since Python 3.13 one instruction may store a variable, and then store or load another.
        names = step.argval if isinstance(step.argval, tuple) else (step.argval,)
        stored = names[: step.opname.count("STORE_")] if "STORE_FAST" in step.opname else ()
        if name in stored and not (before.opname == "BINARY_OP" and before.argrepr.endswith("=")):
            return True
    return False


class Compiled(Value):
    """A value with methods that numba compiles.

    They may read the value's fields, and use arithmetic, `math`, NumPy, conditions, and plain
    functions of the same module. A user's versions are tried out as soon as a value is made.
    """

    listed = False
    compiled_methods: ClassVar[tuple[str, ...]]

    @property
    def record_fields(self) -> dict[str, Any]:
        """The fields as kernels see them."""
        return {n: v.record if isinstance(v, Compiled) else v for n, v in self.arguments.items()}

    @property
    def record(self) -> Self:
        """What stands in for the value in kernels. It has only the fields and those methods."""
        cls: Any = type(self)
        fields = self.record_fields
        return _record_class(cls, self.definition, tuple(fields))(**fields)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.definition and not within(self, Several):
            _try_out_once(self)

    def _try_out(self) -> None:
        """Refuse a user's method that breaks what the engines rely on."""
        self._call(self.compiled_methods[0], 1.0)

    def _refusal(self, member: str, reason: str) -> BadValueError:
        return BadValueError(f"{type(self).__name__}.{member} {reason}")

    def _call(self, method: str, *arguments: Any, record: Any = None) -> Any:
        """Call a user's method as kernels will, and require the result that its family declares."""
        try:
            result = getattr(self.record if record is None else record, method)(*arguments)
        except (numba.NumbaError, UnsupportedBytecodeError) as error:
            raise BadTypeError(
                f"{type(self).__name__}.{method} cannot be compiled. It may use the class's "
                "fields, arithmetic, math, NumPy, conditions and plain functions. numba says: "
                f"{error}"
            ) from None
        family = next(base for base in type(self).__mro__ if "compiled_methods" in vars(base))
        declared = get_type_hints(getattr(family, method))["return"]
        shape = (len(get_args(declared)),) if get_args(declared) else ()
        if np.shape(result) != shape or (result is None) != (declared is types.NoneType):
            wanted = "nothing, and work in place" if declared is types.NoneType else declared
            raise self._refusal(method, f"must return {wanted}; got {result!r}")
        return result


@functools.cache
def _try_out_once(value: Compiled) -> None:
    value._try_out()
