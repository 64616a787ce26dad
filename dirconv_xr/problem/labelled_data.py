"""Check inputs and labels as users hold them: arrays, frames, tensors and sparse matrices."""

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..values import limits, tensors
from ..values.errors import BadTypeError, BadValueError
from ..values.rules import Array, complaint

_TABLE = "a table of numbers, with a row for each point and two or more columns"
_LABELS = "one label for each row of X"
_FEW_CLASSES = 10


def _from_xarray(X: Any, y: Any) -> tuple[Any, Any]:
    """Put the dimension of the labels first, and turn named axes into pandas' indexes."""
    if hasattr(X, "data_vars"):
        X = X.to_dataarray().transpose(..., "variable")
    if hasattr(y, "dims") and y.ndim == 1:
        if y.dims[0] in getattr(X, "dims", ()):
            X = X.transpose(y.dims[0], ...)
        y = y.to_pandas()
    return X.to_pandas() if hasattr(X, "dims") and X.ndim == 2 else X, y


def _require_same_order(X: Any, y: Any) -> None:
    if not all(isinstance(part, pd.DataFrame | pd.Series) for part in (X, y)):
        return
    if len(X) == len(y) and not X.index.equals(y.index) and X.index.isin(y.index).all():
        raise BadValueError(
            "X and y list their rows in different orders; pass y.loc[X.index] to pair them by "
            "index, or y.to_numpy() to pair them by position"
        )


def _name(table: Any, axis: int, position: int) -> str:
    """Name a row or column as its owner would look it up."""
    names = table.axes[axis] if isinstance(table, pd.DataFrame | pd.Series) else None
    name = int(position) if names is None else names[position : position + 1].tolist()[0]
    return f"{('row', 'column')[axis]} {name!r}"


def _array(name: str, wanted: str, value: Any) -> np.ndarray:
    if sparse.issparse(value):
        return value.toarray()
    if np.ma.is_masked(value):
        return value.astype(object).filled(np.nan)
    if not isinstance(value, list | tuple):
        return np.asarray(tensors.plain(value))
    rows = tensors.plain(value)
    for index, row in enumerate(rows):
        if np.shape(row) != np.shape(rows[0]):
            raise BadValueError(
                f"{name} must be {wanted}; row {index} has {np.size(row)} entries, and row 0 has "
                f"{np.size(rows[0])}"
            )
    array = np.asarray(rows)
    # NumPy would turn the numbers beside a text into texts.
    return np.asarray(rows, dtype=object) if array.dtype.kind in "SU" else array


def _numbers(X: Any, table: np.ndarray) -> Array:
    """Copy a table as floats, in which a missing entry is NaN."""
    if table.dtype.kind in "biuf":
        return np.array(table, dtype=float, order="C")
    inputs = np.empty(table.shape)
    for column, entries in enumerate(table.T):
        parsed = pd.to_numeric(pd.Series(entries, dtype=object), errors="coerce")
        wrong = (parsed.isna().to_numpy() & ~pd.isna(entries)) | np.iscomplex(parsed.to_numpy())
        if wrong.any() or table.dtype.kind in "mMc":
            row = int(wrong.argmax())
            raise BadTypeError(
                f"X must hold real numbers, but {_name(X, 1, column)} has {str(entries[row])!r} in "
                f"{_name(X, 0, row)}; encode that column as numbers, or drop it"
            )
        inputs[:, column] = np.where(parsed.isna(), np.nan, entries)
    return inputs


def _inputs(X: Any) -> Array:
    limits.SAMPLE.require(math.prod(getattr(X, "shape", ())), "X")
    table = _array("X", _TABLE, X)
    if table.ndim == 0:
        raise BadTypeError(complaint("X", _TABLE, X))
    if table.ndim != 2 or table.shape[1] < 2 or not len(table):
        hint = "; X.reshape(len(X), -1) flattens each point" if table.ndim > 2 else ""
        raise BadValueError(f"X must be {_TABLE}; got the shape {table.shape}{hint}")
    limits.SAMPLE.require(table.size, "X")
    inputs = _numbers(X, table)
    greatest = max(inputs.max(), -inputs.min())
    if not math.isfinite(greatest):
        row, column = divmod(int(np.isfinite(inputs).argmin()), inputs.shape[1])
        found = "a missing value (NaN)" if np.isnan(inputs[row, column]) else inputs[row, column]
        raise BadValueError(
            f"X has {found} in {_name(X, 0, row)}, {_name(X, 1, column)}; "
            "fill it in, or drop the row"
        )
    if not 1e-100 <= greatest <= 1e100:  # Beyond these, squares leave the range of a float.
        raise BadValueError(
            f"the greatest entry of X must be from 1e-100 to 1e100; got {greatest:g}"
        )
    inputs += 0.0  # This turns -0.0, which has another digest, into 0.0.
    return inputs


def _are_class_numbers(values: tuple[Any, ...], counts: np.ndarray) -> bool:
    """Tell classes from a quantity, by the rule that `TrainingSet` states.

    scikit-learn only warns, once there are more classes than half the rows. That lets ages and
    counts through, and even its own diabetes data.
    """
    if len(values) <= _FEW_CLASSES:
        return len(values) == 2 or all(not isinstance(v, float) or v.is_integer() for v in values)
    numbered = any(values == tuple(range(first, first + len(values))) for first in (0, 1))
    return numbered and counts.min() >= max(2, counts.max() / 10)


def _text_order(label: str) -> tuple[float, str]:
    """Sort numbers by their values, and a minus before a plus, as their characters do not."""
    value = pd.to_numeric(label, errors="coerce")
    return math.inf if pd.isna(value) else value, label.translate(str.maketrans("+-", "-+"))


def _classes(y: Any, size: int) -> tuple[np.ndarray, tuple[Any, ...]]:
    """Return each point's class as an index, and the classes in order."""
    if isinstance(y, pd.DataFrame) and y.shape[1] == 1:
        y = y.iloc[:, 0]
    labels = _array("y", _LABELS, y)
    if labels.ndim == 0:
        raise BadTypeError(complaint("y", _LABELS, y))
    if labels.size != len(labels):
        raise BadValueError(
            f"y must be {_LABELS}; got the shape {labels.shape}. If it is one-hot, pass y.argmax(1)"
        )
    if len(labels) != size:
        raise BadValueError(f"X has {size:,} rows, but y has {len(labels):,} labels")
    column = pd.Series(labels.ravel().tolist())
    if (missing := (column.isna() | (column.astype(str).str.strip() == "")).to_numpy()).any():
        raise BadValueError(f"y has no label in {_name(y, 0, missing.argmax())}; drop that row")
    is_text = np.array([isinstance(label, str) for label in column])
    if (odd := is_text != is_text[0]).any():
        row = int(odd.argmax())
        raise BadTypeError(
            f"y mixes text and numbers: {_name(y, 0, 0)} has {column[0]!r}, and {_name(y, 0, row)} "
            f"has {column[row]!r}"
        )
    ordered = getattr(getattr(y, "dtype", None), "ordered", False)
    if is_text[0] and not ordered:
        column = column.astype(pd.CategoricalDtype(sorted(column.unique(), key=_text_order)))
    indices, found = pd.factorize(y if ordered else column, sort=True)
    classes = tuple(found.tolist())
    if len(classes) < 2:
        raise BadValueError(f"y has one class, {classes[0]!r}, in every row; it needs two or more")
    declared = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype) or is_text[0]
    if not (declared or _are_class_numbers(classes, np.bincount(indices))):
        raise BadValueError(
            f"y must name classes, but may be a quantity: it has {len(classes):,} different values "
            f"from {classes[0]} to {classes[-1]} in {size:,} rows. If these are classes, give them "
            f"as text, such as 'class {classes[0]}', or as a pandas.Categorical; if not, split "
            "them into classes first, as in y > threshold"
        )
    return indices, classes


def checked(X: Any, y: Any) -> tuple[Array, Array, tuple[Any, ...]]:
    """Return a copy of the inputs, the labels as ±1 or as indices, and the classes in order."""
    X, y = _from_xarray(X, y)
    inputs = _inputs(X)
    _require_same_order(X, y)
    indices, classes = _classes(y, len(inputs))
    return inputs, 2.0 * indices - 1 if len(classes) == 2 else indices.astype(float), classes
