"""Matrix products with few rows on the left, in blocks that stay in the vector registers.

Each entry is summed in one fixed order. So a row of the result has the same bits whichever rows it
is computed with, which BLAS does not promise. The blocks are written in LLVM's vector instructions,
since on a short row its own vectoriser spends most of the time on the remainder.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numpy.typing import NDArray

from ..values.rules import Array
from .binding import Bound
from .jit import kernel, padded
from .lanes import AVX512, LANES, VECTOR_IR, emit_call, emit_repeat
from .numba_internals import count_down

_ROWS = 4 if AVX512 else 2  # Of a block, whose sums then fill half of the registers.
_FLOAT, _INDEX, _LANE = ir.DoubleType(), ir.IntType(64), ir.IntType(32)


class _Block:
    """Emits the instructions for a block of sums, each a vector. Matrices are C-contiguous."""

    def __init__(self, builder: Any, height: int, width: int, row: Any, column: Any) -> None:
        self.builder, self.width, self.column = builder, width, column
        self.rows = self._following(row, height)
        zeros = [VECTOR_IR(None)] * (height * width)
        self.sums = [cgutils.alloca_once_value(builder, zero) for zero in zeros]

    def _pick(self, first: Any, second: Any, lanes: Sequence[int]) -> Any:
        order = ir.VectorType(_LANE, len(lanes))(list(lanes))
        return self.builder.shuffle_vector(first, second, order)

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
        mask = self.builder.icmp_signed("<", lanes, emit_repeat(self.builder, room, kind.count))
        return self._address(matrix, row, column, kind), _LANE(8), mask

    def _load(self, matrix: Any, row: Any, column: Any, whole: bool) -> Any:
        """Read a vector. Unless it is known to be ``whole``, lanes past the row's end are 0."""
        if whole:
            return self.builder.load(self._address(matrix, row, column, VECTOR_IR), align=8)
        name, place = f"masked.load.v{LANES}f64.p0", self._masked(matrix, row, column, VECTOR_IR)
        return emit_call(self.builder, name, VECTOR_IR, *place, VECTOR_IR(None))

    def _store(self, matrix: Any, row: Any, column: Any, vector: Any) -> None:
        name, place = f"masked.store.v{vector.type.count}f64.p0", (matrix, row, column, vector.type)
        emit_call(self.builder, name, ir.VoidType(), vector, *self._masked(*place))

    def _add_products(self, lefts: list[Any], rights: list[Any]) -> None:
        builder, name = self.builder, f"fmuladd.v{LANES}f64"
        for (i, left), (j, right) in itertools.product(enumerate(lefts), enumerate(rights)):
            total = self.sums[i * self.width + j]
            builder.store(
                emit_call(builder, name, VECTOR_IR, left, right, builder.load(total)), total
            )

    def _add_row(self, left: Any, right: Any, row: Any, columns: list[Any], whole: bool) -> None:
        """Add part of a row of ``right``, weighted by that column of ``left``."""
        weights = [self.builder.load(self._address(left, i, row, _FLOAT)) for i in self.rows]
        rights = [self._load(right, row, first, whole) for first in columns]
        self._add_products([emit_repeat(self.builder, weight) for weight in weights], rights)

    def _add_neighbours(self, first: Any, second: Any) -> Any:
        """Add lanes in pairs. Those of ``first`` give the first half of the result."""
        even, odd = (self._pick(first, second, range(i, 2 * LANES, 2)) for i in range(2))
        return self.builder.fadd(even, odd)

    def dot_products(self, left: Any, right: Any, out: Any) -> None:
        """Write a block of ``left @ right.T``. Each sum is one entry, spread over the lanes."""
        builder, rows, column = self.builder, self.rows, self.column
        count, length = cgutils.unpack_tuple(builder, right.shape)
        last, whole = builder.sub(count, _INDEX(1)), builder.and_(length, _INDEX(-LANES))
        others = self._following(column, self.width)
        others = [emit_call(builder, "smin.i64", _INDEX, other, last) for other in others]

        def add(first: Any, whole: bool) -> None:
            lefts = [self._load(left, i, first, whole) for i in rows]
            self._add_products(lefts, [self._load(right, i, first, whole) for i in others])

        with cgutils.for_range_slice(builder, _INDEX(0), whole, _INDEX(LANES)) as (first, _):
            add(first, True)
        with builder.if_then(builder.icmp_signed("<", whole, length)):
            add(whole, False)
        parts = [builder.load(total) for total in self.sums]
        for _ in range(LANES.bit_length() - 1):
            parts = list(map(self._add_neighbours, parts[::2], parts[1::2]))
        for first in range(0, len(self.sums), size := min(self.width, LANES)):
            (part, lane), (i, j) = divmod(first, LANES), divmod(first, self.width)
            entries = self._pick(parts[part], parts[part], range(lane, lane + size))
            self._store(out, rows[i], builder.add(column, _INDEX(j)), entries)

    def weighted_rows(self, left: Any, right: Any, out: Any) -> None:
        """Write a block of ``left @ right``. Each sum is a vector of neighbouring entries."""
        builder, columns = self.builder, self._following(self.column, self.width, LANES)
        with cgutils.for_range(builder, builder.extract_value(right.shape, 0)) as loop:
            self._add_row(left, right, loop.index, columns, whole=False)
        for place, total in zip(itertools.product(self.rows, columns), self.sums, strict=True):
            self._store(out, *place, builder.load(total))

    def packed_rows(self, left: Any, right: Any, ends: Any, out: Any) -> None:
        """Do the same with the parts of a `PackedProduct`, in a block that widens as it goes up.

        The short rows come first, since the processor can do them beside what came before.
        """
        builder, columns = self.builder, self._following(self.column, self.width, LANES)
        bounds = [*(builder.load(builder.gep(ends.data, [first])) for first in columns), _INDEX(0)]
        for width, (end, begin) in enumerate(itertools.pairwise(bounds), start=1):
            with count_down(builder, end, begin) as row:
                self._add_row(left, right, row, columns[:width], whole=True)
        length = builder.extract_value(right.shape, 1)
        for j, first in enumerate(columns):
            with builder.if_then(builder.icmp_signed("<", first, length)):
                for row, total in zip(self.rows, self.sums[j :: self.width], strict=True):
                    place = self._address(out, row, first, VECTOR_IR)
                    builder.store(builder.load(total), place, align=8)


def _intrinsic(write: Callable[..., None], height: int, width: int) -> Any:
    """Make ``block(arrays, row, column)``, which writes the block that begins there."""

    @extending.intrinsic
    def block(typing_context: Any, arrays: Any, row: Any, column: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
            parts = zip(arrays, cgutils.unpack_tuple(builder, values[0]), strict=True)
            helpers = [context.make_helper(builder, kind, part) for kind, part in parts]
            write(_Block(builder, height, width, *values[1:]), *helpers)

        return types.void(arrays, types.int64, types.int64), generate

    return block


_dot_block = _intrinsic(_Block.dot_products, _ROWS, 4)
_dot_row = _intrinsic(_Block.dot_products, 1, 8)
_sum_block = _intrinsic(_Block.weighted_rows, _ROWS, 4)
_sum_row = _intrinsic(_Block.weighted_rows, 1, 4)
_packed_block = _intrinsic(_Block.packed_rows, _ROWS, 4)
_packed_row = _intrinsic(_Block.packed_rows, 1, 8)


@kernel
def row_times_transpose(left: Array, right: Array, out: Array, row: int) -> None:
    """Write one row of ``left @ right.T``."""
    for column in range(0, len(right), 8):
        _dot_row((left, right, out), row, column)


@kernel
def row_times(left: Array, right: Array, out: Array, row: int) -> None:
    """Write one row of ``left @ right``."""
    for column in range(0, right.shape[1], 4 * LANES):
        _sum_row((left, right, out), row, column)


@kernel
def rows_times_transpose(left: Array, right: Array, out: Array) -> None:
    """Write ``left @ right.T``. The rows of ``left`` may be longer, by zeros."""
    whole = len(left) - len(left) % _ROWS
    for column in range(0, len(right) if whole else 0, 4):
        for row in range(0, whole, _ROWS):
            _dot_block((left, right, out), row, column)
    for row in range(whole, len(left)):
        row_times_transpose(left, right, out, row)


@kernel
def rows_times(left: Array, right: Array, out: Array) -> None:
    """Write ``left @ right``. The rows of ``out`` may be longer than they need to be."""
    whole = len(left) - len(left) % _ROWS
    for column in range(0, right.shape[1], 4 * LANES):
        for row in range(0, whole, _ROWS):
            _sum_block((left, right, out), row, column)
    for row in range(whole, len(left)):
        row_times(left, right, out, row)


class PackedProduct(NamedTuple):
    """``out = left @ right``, to be found again and again as ``left`` changes.

    The zeros in the lower right corner of ``right`` are skipped.
    """

    left: Array
    right: Array  # Padded, as ``out`` must be.
    # For each column, the row from which it and all later columns are 0. It goes on with zeros, as
    # far as a block can reach.
    ends: NDArray[np.int64]
    out: Array

    @classmethod
    def of(cls, left: Array, right: Array, out: Array) -> "PackedProduct":
        """Copy ``right``. The rows of ``left`` may be longer than they need to be."""
        own = np.where(right, np.arange(1, len(right) + 1)[:, None], 0).max(axis=0)
        ends = np.maximum.accumulate(own[::-1])[::-1]
        return cls(left, padded(right), np.pad(ends, (0, 8 * LANES)).astype(np.int64), out)

    def bind(self) -> Bound:
        """Compile what writes ``out``. A lone row is quicker without the loops over rows."""
        return Bound(self._write_row if len(self.left) == 1 else self._write_rows, types.void())

    def _write_row(self) -> None:
        for column in range(0, self.right.shape[1], 8 * LANES):
            _packed_row((self.left, self.right, self.ends, self.out), 0, column)

    def _write_rows(self) -> None:
        arrays, length = (self.left, self.right, self.ends, self.out), self.right.shape[1]
        whole = len(self.left) - len(self.left) % _ROWS
        for column in range(0, length if whole else 0, 4 * LANES):
            for row in range(0, whole, _ROWS):
                _packed_block(arrays, row, column)
        for row in range(whole, len(self.left)):
            for column in range(0, length, 8 * LANES):
                _packed_row(arrays, row, column)
