"""The processor's vectors as values in kernels, for rows that are padded to whole vectors.

LLVM's own vectoriser takes 32 numbers at a time, and then the remainder in two further loops. On a
short row that is three times as slow.
"""

from typing import Any

import numba
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils

AVX512 = "+avx512f" in (numba.config.CPU_FEATURES or binding.get_host_cpu_features().flatten())
LANES = 8 if AVX512 else 4
VECTOR_IR = ir.VectorType(ir.DoubleType(), LANES)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("lanes")


@extending.register_model(_LanesType)
class _Model(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, VECTOR_IR)


def emit_call(builder: Any, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
    """Emit a call of one of LLVM's intrinsics."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
    return builder.call(function, arguments, **options)


def emit_repeat(builder: Any, value: Any, count: int = LANES) -> Any:
    """Emit a vector that has one value in all lanes."""
    one = builder.insert_element(ir.VectorType(value.type, 1)(None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), count)(None))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_helper(builder, signature.args[0], values[0]).data
    return builder.bitcast(builder.gep(data, [values[1]]), VECTOR_IR.as_pointer())


@extending.intrinsic
def load(typing_context: Any, row: Any, first: Any) -> Any:
    """Read ``row[first : first + LANES]``, which must lie within the row."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return _lanes(types.float64[::1], types.int64), generate


@extending.intrinsic
def store(typing_context: Any, row: Any, first: Any, vector: Any) -> Any:
    """Write there."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=8)

    return types.void(types.float64[::1], types.int64, _lanes), generate


@extending.intrinsic
def repeat(typing_context: Any, value: Any) -> Any:
    """Put a number in all lanes."""
    return _lanes(types.float64), lambda context, builder, _, values: emit_repeat(builder, *values)


@extending.intrinsic
def multiply_add(typing_context: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return ``left * right + addend``, lane by lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit_call(builder, f"fmuladd.v{LANES}f64", VECTOR_IR, *values)

    return _lanes(_lanes, _lanes, _lanes), generate


@extending.intrinsic
def total(typing_context: Any, vector: Any) -> Any:
    """Add up the lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        name, zero = f"vector.reduce.fadd.v{LANES}f64", ir.DoubleType()(-0.0)
        return emit_call(builder, name, zero.type, zero, *values, fastmath=["reassoc"])

    return types.float64(_lanes), generate
