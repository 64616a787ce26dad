"""A list of matrices that lie end to end in one flat array, for Python and for kernels.

A tuple of arrays would have a numba type for each length, and so be compiled for each depth.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numba import extending, types
from numpy.typing import ArrayLike, NDArray

from ..values.rules import Array
from .binding import MATRIX, VECTOR
from .numba_internals import borrowed_matrix, struct, unbox_attributes

Shape = tuple[int, ...]
Layout = NDArray[np.int64]  # A row for each matrix: where it begins, its rows and its columns.
_FIELDS = {"flat": VECTOR, "layout": types.int64[:, ::1]}


class _MatricesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Matrices")


class Matrices:
    """A model's parameters, or their gradient: ``params[i]`` is a view of the i-th matrix.

    Assigning to ``params[i]`` copies into it. A vector appears as a matrix of one row.

    Attributes
    ----------
    flat : ndarray
        All the entries, end to end.
    """

    _numba_type_ = _MatricesType()

    def __init__(self, flat: Array, layout: Layout) -> None:
        self.flat, self.layout = flat, layout

    @classmethod
    def zeros(cls, shapes: Sequence[Shape]) -> Self:
        """Allocate matrices of these shapes."""
        sizes = [math.prod(shape) for shape in shapes]
        rows_and_columns = [(1, *shape)[-2:] for shape in shapes]
        layout = np.column_stack([np.cumsum(sizes) - sizes, rows_and_columns])
        return cls(np.zeros(sum(sizes)), layout.astype(np.int64))

    @classmethod
    def of(cls, arrays: Sequence[Array]) -> Self:
        """Copy arrays of one or two dimensions."""
        result = cls.zeros([array.shape for array in arrays])
        np.concatenate([array.ravel() for array in arrays], out=result.flat)
        return result

    def __len__(self) -> int:
        return len(self.layout)

    def __getitem__(self, index: int) -> Array:
        first, rows, columns = self.layout[index]
        return self.flat[first : first + rows * columns].reshape(rows, columns)

    def __setitem__(self, index: int, value: ArrayLike) -> None:
        self[index][:] = value


@extending.register_model(_MatricesType)
class _Model(extending.models.StructModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, list(_FIELDS.items()))


for _name in _FIELDS:
    extending.make_attribute_wrapper(_MatricesType, _name, _name)


@extending.unbox(_MatricesType)
def _unbox(kind: Any, value: Any, c: Any) -> Any:
    return extending.NativeValue(unbox_attributes(c, kind, value, _FIELDS))


@extending.type_callable(Matrices)
def _type_constructor(context: Any) -> Any:
    return lambda flat, layout: Matrices._numba_type_


@extending.lower_builtin(Matrices, types.Array, types.Array)
def _construct(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return struct(context, builder, signature.return_type, dict(zip(_FIELDS, values, strict=True)))


@extending.overload(len, strict=False)
def _length(matrices: Any) -> Any:
    return (lambda matrices: len(matrices.layout)) if isinstance(matrices, _MatricesType) else None


def _locate(matrices: Matrices, index: int) -> tuple[int, int, int]:
    layout = matrices.layout
    if not -len(layout) <= index < len(layout):
        raise IndexError("the model has fewer parameter arrays than that")
    return layout[index, 0], layout[index, 1], layout[index, 2]


@extending.type_callable(operator.getitem)
def _type_item(context: Any) -> Any:
    def typer(matrices: Any, index: Any) -> Any:
        fits = isinstance(matrices, _MatricesType) and isinstance(index, types.Integer)
        return MATRIX if fits else None

    return typer


@extending.lower_builtin(operator.getitem, _MatricesType, types.Integer)
def _item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    place = types.UniTuple(types.int64, 3)(*signature.args)
    found = context.compile_internal(builder, _locate, place, values)
    flat = context.make_helper(builder, signature.args[0], values[0]).flat
    numbers = [builder.extract_value(found, i) for i in range(3)]
    return borrowed_matrix(context, builder, VECTOR, flat, *numbers)


@extending.overload(operator.setitem)
def _set_item(matrices: Any, index: Any, value: Any) -> Any:
    def copy_into(matrices: Any, index: Any, value: Any) -> None:
        # numba takes ten seconds to compile `matrix[:] = value`. The copy allows for an overlap.
        matrix = matrices[index]
        source = np.broadcast_to(1.0 * value, matrix.shape)
        for row, column in np.ndindex(matrix.shape):
            matrix[row, column] = source[row, column]

    return copy_into if isinstance(matrices, _MatricesType) else None


@extending.intrinsic
def view(typing_context: Any, array: Any, first: Any, rows: Any, columns: Any) -> Any:
    """In a kernel, view a contiguous array as a matrix, from its entry ``first`` on.

    Unlike a slice and a reshape, this compiles at once and counts no references.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return borrowed_matrix(context, builder, array, *values)

    return MATRIX(array, types.int64, types.int64, types.int64), generate
