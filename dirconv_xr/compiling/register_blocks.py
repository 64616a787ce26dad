"""Matrix products with few rows on the left, in blocks that stay in the vector registers.

Each entry is summed in one fixed order. So a row of the result has the same bits whichever rows it
is computed with, which BLAS does not promise. The blocks are written in LLVM's vector instructions,
since on a short row its own vectoriser spends most of the time on the remainder.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numba
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils

from ..values.rules import Array
from .jit import kernel

_AVX512 = "+avx512f" in (numba.config.CPU_FEATURES or binding.get_host_cpu_features().flatten())
# The floats in a vector, and the rows of a block, whose sums then fill half of the registers.
_LANES, _ROWS = (8, 4) if _AVX512 else (4, 2)
_FLOAT, _INDEX, _LANE = ir.DoubleType(), ir.IntType(64), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, _LANES)


class _Block:
    """Emits the instructions for a block of sums, each a vector. Matrices are C-contiguous."""

    def __init__(self, builder: Any, height: int, width: int) -> None:
        self.builder, self.height, self.width = builder, height, width
        zeros = [_VECTOR(None)] * (height * width)
        self.sums = [cgutils.alloca_once_value(builder, zero) for zero in zeros]

    def _call(self, name: str, result: Any, *arguments: Any) -> Any:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, f"llvm.{name}")
        return self.builder.call(function, arguments)

    def _pick(self, first: Any, second: Any, lanes: Sequence[int]) -> Any:
        order = ir.VectorType(_LANE, len(lanes))(list(lanes))
        return self.builder.shuffle_vector(first, second, order)

    def _repeat(self, value: Any, count: int) -> Any:
        one = self.builder.insert_element(ir.VectorType(value.type, 1)(None), value, _LANE(0))
        return self._pick(one, one, [0] * count)

    def _following(self, first: Any, count: int, stride: int = 1) -> list[Any]:
        return [self.builder.add(first, _INDEX(i * stride)) for i in range(count)]

    def _address(self, matrix: Any, row: Any, column: Any, kind: Any) -> Any:
        first = self.builder.mul(row, self.builder.extract_value(matrix.shape, 1))
        entry = self.builder.gep(matrix.data, [self.builder.add(first, column)])
        return self.builder.bitcast(entry, kind.as_pointer())

    def _masked(self, matrix: Any, row: Any, column: Any, kind: Any) -> tuple[Any, ...]:
        """Return an address, its alignment, and which lanes lie within the row."""
        room = self.builder.sub(self.builder.extract_value(matrix.shape, 1), column)
        lanes = ir.VectorType(_INDEX, kind.count)(list(range(kind.count)))
        mask = self.builder.icmp_signed("<", lanes, self._repeat(room, kind.count))
        return self._address(matrix, row, column, kind), _LANE(8), mask

    def _load(self, matrix: Any, row: Any, column: Any, whole: bool) -> Any:
        """Read a vector. Unless it is known to be ``whole``, lanes past the row's end are 0."""
        if whole:
            return self.builder.load(self._address(matrix, row, column, _VECTOR), align=8)
        place = self._masked(matrix, row, column, _VECTOR)
        return self._call(f"masked.load.v{_LANES}f64.p0", _VECTOR, *place, _VECTOR(None))

    def _store(self, matrix: Any, row: Any, column: Any, vector: Any) -> None:
        place = self._masked(matrix, row, column, vector.type)
        self._call(f"masked.store.v{vector.type.count}f64.p0", ir.VoidType(), vector, *place)

    def _add_products(self, lefts: list[Any], rights: list[Any]) -> None:
        for i, total in enumerate(self.sums):
            terms = lefts[i // self.width], rights[i % self.width], self.builder.load(total)
            self.builder.store(self._call(f"fmuladd.v{_LANES}f64", _VECTOR, *terms), total)

    def _add_neighbours(self, first: Any, second: Any) -> Any:
        """Add lanes in pairs. Those of ``first`` give the first half of the result."""
        even, odd = (self._pick(first, second, range(i, 2 * _LANES, 2)) for i in range(2))
        return self.builder.fadd(even, odd)

    def dot_products(self, left: Any, right: Any, out: Any, row: Any, column: Any) -> None:
        """Write a block of ``left @ right.T``. Each sum is one entry, spread over the lanes."""
        builder, rows = self.builder, self._following(row, self.height)
        count, length = cgutils.unpack_tuple(builder, right.shape)
        last, whole = builder.sub(count, _INDEX(1)), builder.and_(length, _INDEX(-_LANES))
        others = self._following(column, self.width)
        others = [self._call("smin.i64", _INDEX, other, last) for other in others]

        def add(first: Any, whole: bool) -> None:
            lefts = [self._load(left, i, first, whole) for i in rows]
            self._add_products(lefts, [self._load(right, i, first, whole) for i in others])

        with cgutils.for_range_slice(builder, _INDEX(0), whole, _INDEX(_LANES)) as (first, _):
            add(first, True)
        with builder.if_then(builder.icmp_signed("<", whole, length)):
            add(whole, False)
        parts = [builder.load(total) for total in self.sums]
        for _ in range(_LANES.bit_length() - 1):
            parts = list(map(self._add_neighbours, parts[::2], parts[1::2]))
        for first in range(0, len(self.sums), size := min(self.width, _LANES)):
            (part, lane), (i, j) = divmod(first, _LANES), divmod(first, self.width)
            entries = self._pick(parts[part], parts[part], range(lane, lane + size))
            self._store(out, rows[i], builder.add(column, _INDEX(j)), entries)

    def weighted_rows(self, left: Any, right: Any, out: Any, row: Any, column: Any) -> None:
        """Write a block of ``left @ right``. Each sum is a vector of neighbouring entries."""
        builder, rows = self.builder, self._following(row, self.height)
        columns = self._following(column, self.width, _LANES)
        with cgutils.for_range(builder, builder.extract_value(right.shape, 0)) as loop:
            weights = [builder.load(self._address(left, i, loop.index, _FLOAT)) for i in rows]
            rights = [self._load(right, loop.index, first, False) for first in columns]
            self._add_products([self._repeat(weight, _LANES) for weight in weights], rights)
        for i, total in enumerate(self.sums):
            self._store(out, rows[i // self.width], columns[i % self.width], builder.load(total))


def _intrinsic(write: Callable[..., None], height: int, width: int) -> Any:
    @extending.intrinsic
    def block(typing_context: Any, left: Any, right: Any, out: Any, row: Any, column: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            matrices = [
                context.make_helper(builder, signature.args[i], values[i]) for i in range(3)
            ]
            write(_Block(builder, height, width), *matrices, *values[3:])

        return types.void(left, right, out, types.int64, types.int64), generate

    return block


_dot_block = _intrinsic(_Block.dot_products, _ROWS, 4)
_dot_row = _intrinsic(_Block.dot_products, 1, 8)
_sum_block = _intrinsic(_Block.weighted_rows, _ROWS, 4)
_sum_row = _intrinsic(_Block.weighted_rows, 1, 4)


@kernel
def row_times_transpose(left: Array, right: Array, out: Array, row: int) -> None:
    """Write one row of ``left @ right.T``."""
    for column in range(0, len(right), 8):
        _dot_row(left, right, out, row, column)


@kernel
def row_times(left: Array, right: Array, out: Array, row: int) -> None:
    """Write one row of ``left @ right``."""
    for column in range(0, right.shape[1], 4 * _LANES):
        _sum_row(left, right, out, row, column)


@kernel
def rows_times_transpose(left: Array, right: Array, out: Array) -> None:
    """Write ``left @ right.T``. The rows of ``left`` may be longer, by zeros."""
    whole = len(left) - len(left) % _ROWS
    for column in range(0, len(right) if whole else 0, 4):
        for row in range(0, whole, _ROWS):
            _dot_block(left, right, out, row, column)
    for row in range(whole, len(left)):
        row_times_transpose(left, right, out, row)


@kernel
def rows_times(left: Array, right: Array, out: Array) -> None:
    """Write ``left @ right``. The rows of ``out`` may be longer than they need to be."""
    whole = len(left) - len(left) % _ROWS
    for column in range(0, right.shape[1], 4 * _LANES):
        for row in range(0, whole, _ROWS):
            _sum_block(left, right, out, row, column)
    for row in range(whole, len(left)):
        row_times(left, right, out, row)
