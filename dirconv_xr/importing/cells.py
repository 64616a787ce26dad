"""Read the headers and cells of a table as people type them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ..values import rules
from ..values.errors import BadTypeError, BadValueError
from ..values.rules import Array

_PADDING = " \t\r\n\u00a0\u200b\ufeff"
_BLANKS = ("nan", "na", "n/a", "none", "null")
_THOUSANDS = r"[-+]?[1-9]\d{0,2}(?:,\d{3})+"


def spelling(name: Any) -> str:
    """Reduce a header to what matters: ``Train/Loss`` and ``train loss`` are ``train_loss``."""
    return re.sub(r"[\s/.-]+", "_", str(name).casefold()).strip("_")


def find(headers: Iterable[str], *names: Any) -> str | None:
    """Return the header of the first of the names that is there; exact spellings come first."""
    headers = list(headers)
    for name in names:
        if str(name).strip(_PADDING) in headers:
            return str(name).strip(_PADDING)
    for name in names:
        found = [header for header in headers if spelling(header) == spelling(name)]
        if len(found) > 1:
            raise BadValueError(f"the columns {found} could each be {name}; rename all but one")
        if found:
            return found[0]
    return None


def require(headers: Iterable[str], name: Any) -> str:
    """Return the header of a column that the user has named."""
    headers = list(headers)
    if (found := find(headers, name)) is None:
        raise rules.unknown("column", name, headers)
    return found


def is_text(column: pd.Series) -> bool:
    """Tell whether every cell that is filled holds a string."""
    return not pd.api.types.is_numeric_dtype(column) and (
        pd.api.types.infer_dtype(column.dropna().to_numpy()) == "string"
    )


def _stripped(column: pd.Series) -> pd.Series:
    if not is_text(column):
        return column
    codes, labels = pd.factorize(column)
    clean = np.array([*(label.strip(_PADDING) or None for label in labels), None], dtype=object)
    return pd.Series(clean[codes], column.index, dtype=object)


def tidy(frame: Any) -> pd.DataFrame:
    """Return a copy without stray spaces, empty rows or repeated headers, indexed by position."""
    if not isinstance(frame, pd.DataFrame):
        raise BadTypeError(
            f"frame must be a pandas DataFrame, as from pandas.read_csv; got {type(frame).__name__}"
        )
    frame = frame.reset_index([n for n in frame.index.names if n is not None and n not in frame])
    columns: dict[str, pd.Series] = {}
    for header, cells in frame.reset_index(drop=True).items():
        name, column = str(header).strip(_PADDING), _stripped(cells)
        if not columns.setdefault(name, column).equals(column):
            raise BadValueError(f"two different columns are named {name!r}; rename or drop one")
    table = pd.DataFrame(columns)
    # Joining files as text repeats their header, and makes text of every column.
    if len(columns) > 1 and all(map(is_text, columns.values())):
        headers = (table == table.columns).all(axis=1)
        if headers.any():
            table = table[~headers].apply(lambda c: as_numbers(c) if all_numbers(c) else c)
    return without(table, table.isna().all(axis=1))


def without(table: pd.DataFrame, rows: pd.Series) -> pd.DataFrame:
    """Drop rows, and give back the type that their blanks took from columns of whole numbers."""
    if not rows.any():
        return table
    rest = table[~rows]
    blanked = (name for name in table.select_dtypes(float) if table.loc[rows, name].isna().any())
    return rest.astype({name: np.int64 for name in blanked if _whole(rest[name])})


def _whole(column: pd.Series) -> bool:
    return bool(((column % 1 == 0) & (column.abs() < 2**53)).all())


def _number_text(column: pd.Series) -> pd.Series:
    """Return the filled cells as Python would write their numbers, if that is beyond doubt."""
    text = column.dropna().astype(str).str.replace("−", "-")
    text = text[~text.str.lower().isin(_BLANKS)]
    with_comma = text[text.str.contains(",")]
    if with_comma.str.fullmatch(_THOUSANDS).all() or text.str.contains(".", regex=False).any():
        return text
    return text.str.replace(",", ".")


def share_of_numbers(column: pd.Series) -> float:
    """Return the share of a column's distinct values that are numbers."""
    if pd.api.types.is_numeric_dtype(column):
        return 1.0
    text = _number_text(column.dropna().astype(str).drop_duplicates())
    return float(pd.to_numeric(text, errors="coerce").notna().mean())


def all_numbers(column: pd.Series) -> bool:
    """Tell whether `as_numbers` can read a column."""
    return share_of_numbers(column) == 1


def as_numbers(column: pd.Series) -> pd.Series:
    """Read a column of numbers, which may be text with decimal commas; or name a cell."""
    if pd.api.types.is_numeric_dtype(column) and column.dtype.kind != "c":
        return column
    text = _number_text(column)
    parsed = pd.to_numeric(text, errors="coerce")
    if (bad := parsed.isna()).any():
        row = bad.idxmax()
        way_out = (
            "say what the comma means when you read the file, with decimal=',' or thousands=','"
            if re.fullmatch(r"[-+\d.,eE]*,[-+\d.,eE]*", text[row])
            else "mend that cell, or read the file with it among the na_values"
        )
        raise BadTypeError(
            f"the column {column.name} must hold numbers; row {row} (from 0) has "
            f"{column[row]!r}: {way_out}"
        )
    # Unlike pandas's own parser, float keeps every digit.
    return (parsed if parsed.dtype.kind in "iu" else text.map(float)).reindex(column.index)


def as_floats(column: pd.Series) -> Array:
    """Return a column of numbers as float64, with NaN for blanks."""
    return as_numbers(column).to_numpy(dtype=float, na_value=np.nan)


def as_labels(column: pd.Series) -> pd.Series:
    """Return the labels of runs. Text stays text, but for numbers with decimal commas."""
    if is_text(column):
        commas = column.drop_duplicates().str.contains(",").any() and all_numbers(column)
        return as_numbers(column) if commas else column
    if column.dtype in (np.int64, np.float64):
        return column
    labels = pd.Series(column.tolist(), column.index, name=column.name)
    return labels.map(str, na_action="ignore") if labels.dtype == object else labels


def lookalikes(column: pd.Series) -> list[str]:
    """Warn of labels that differ only in their case, accents' encoding or a final stop."""
    spellings = defaultdict(list)
    for label in column.unique() if is_text(column) else ():
        spellings[unicodedata.normalize("NFKC", label).casefold().rstrip(".")].append(label)
    return [
        f"the labels {labels} of {column.name} are taken for different runs; if they mean the "
        "same, spell them alike"
        for labels in spellings.values()
        if len(labels) > 1
    ]


def misread(table: pd.DataFrame, names: Iterable[str]) -> str:
    """Say how a file was misread, if any of the headers ``names`` shows in the wrong place."""
    wanted = set(names)
    for header in table:
        for separator in ";\t|, ":
            parts = set(map(spelling, header.split(separator)))
            if separator in header and wanted & parts and table.shape[1] == 1:
                return f". The file seems to need sep={separator!r} when it is read"
    for cells in table.head(10).itertuples():
        if wanted & set(map(spelling, cells)):
            return ". The header seems to lie lower in the file; read it with skiprows="
    return ""
