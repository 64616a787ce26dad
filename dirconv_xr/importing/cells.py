"""Read the headers and cells of a table as people type them."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ..values import rules
from ..values.errors import BadTypeError, BadValueError

_PADDING = " \t\r\n\u00a0\u200b\ufeff"
_BLANKS = ("nan", "na", "n/a", "none", "null")
_THOUSANDS = r"[-+]?[1-9]\d{0,2}(?:,\d{3})+"
_AGGREGATE = re.compile(r"(grand |sub)?totals?:?|sum|mean|average|avg|median", re.IGNORECASE)


def spelling(name: Any) -> str:
    """Normalise a header: ``Train/Loss`` and ``train loss`` are ``train_loss``."""
    return re.sub(r"[\s/.-]+", "_", str(name).casefold()).strip("_")


def find(headers: Iterable[str], *names: Any) -> str | None:
    """Return the header of the first of the names that is there, in any case and spacing."""
    headers = list(headers)
    for name in (str(name).strip(_PADDING) for name in names):
        found = [name] if name in headers else [h for h in headers if spelling(h) == spelling(name)]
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


def require_single(table: pd.DataFrame, used: Iterable[str]) -> None:
    """Refuse a header that the file had twice. pandas reads the second ``loss`` as ``loss.1``."""
    for header in (used := list(used)):
        copy = f"{header}.1"
        if copy in table and copy not in used and not table[copy].equals(table[header]):
            raise BadValueError(
                f"two different columns are named {header!r}, and pandas calls the second "
                f"{copy!r}; rename or drop one, or keep both with metrics="
            )


def is_text(column: pd.Series) -> bool:
    """Tell whether a column of a `tidy` table holds strings."""
    return bool(column.dtype == object)


def _numbers_as_text(column: pd.Series) -> pd.Series:
    """Return the filled cells, with a decimal comma as a point unless it could mark thousands."""
    text = column.dropna().astype(str).str.replace("−", "-")
    text = text[~text.str.lower().isin(_BLANKS)]
    with_comma = text[text.str.contains(",")]
    if with_comma.str.fullmatch(_THOUSANDS).all() or text.str.contains(".", regex=False).any():
        return text
    return text.str.replace(",", ".")


def all_numbers(column: pd.Series) -> bool:
    """Tell whether `as_numbers` can read a column."""
    if not is_text(column):
        return column.dtype.kind in "biuf"
    text = _numbers_as_text(column.drop_duplicates())
    return bool(text.size and pd.to_numeric(text, errors="coerce").notna().all())


def as_numbers(column: pd.Series) -> pd.Series:
    """Read a column of numbers, which may be text; an error names the first cell that is none."""
    if column.dtype.kind in "biuf":
        return column
    text = _numbers_as_text(column)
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


def without(table: pd.DataFrame, rows: pd.Series) -> pd.DataFrame:
    """Drop rows, and restore the integer columns that their blanks had made floats."""
    rest = table[~rows]
    blanked = (name for name in table.select_dtypes(float) if table.loc[rows, name].isna().any())
    whole = (n for n in blanked if ((rest[n] % 1 == 0) & (rest[n].abs() < 2**53)).all())
    return rest.astype(dict.fromkeys(whole, np.int64))


def _plain(column: pd.Series) -> pd.Series:
    """Convert any dtype (nullable, Arrow, categorical, mixed) to NumPy's, or to stripped text."""
    if isinstance(column.dtype, np.dtype) and not is_text(column):
        return column
    single = getattr(column.dtype, "numpy_dtype", None) == np.float32  # It sets the resolution.
    column = column.astype(object).where(column.notna(), np.nan).infer_objects()
    if column.dtype.kind != "O":
        return column.astype(np.float32) if single else column
    codes, labels = pd.factorize(column.map(str, na_action="ignore"))
    text = np.array([*(label.strip(_PADDING) or np.nan for label in labels), np.nan], dtype=object)
    return pd.Series(text[codes], column.index, dtype=object)


def _require_no_total(table: pd.DataFrame, last_label: Any) -> None:
    """Refuse a spreadsheet's last row of totals or means."""
    text = (column for _, column in table.items() if is_text(column))
    last = (column.iloc[-1] for column in text if column.eq(column.iloc[-1]).sum() == 1)
    for cell in (last_label, *last):
        if isinstance(cell, str) and _AGGREGATE.fullmatch(cell):
            raise BadValueError(f"the last row, {cell!r}, is no record of a run; drop it")


def tidy(frame: Any) -> pd.DataFrame:
    """Return a copy without stray spaces, empty rows or repeated headers, indexed by position."""
    if not isinstance(frame, pd.DataFrame):
        raise BadTypeError(
            f"frame must be a pandas DataFrame, as from pandas.read_csv; got {type(frame).__name__}"
        )
    frame = frame.reset_index([n for n in frame.index.names if n is not None and n not in frame])
    columns: dict[str, pd.Series] = {}
    for header, cells in frame.reset_index(drop=True).items():
        name, column = str(header).strip(_PADDING), _plain(cells)
        if not columns.setdefault(name, column).equals(column):
            raise BadValueError(f"two different columns are named {name!r}; rename or drop one")
    table = pd.DataFrame(columns)
    table = without(table, table.isna().all(axis=1))
    # Files that were joined as text repeat their header, which makes text of every column.
    if all_text := all(is_text(column) or not column.count() for _, column in table.items()):
        table = table[~((table == table.columns) | table.isna()).all(axis=1)]
    if table.empty:
        raise BadValueError(f"frame has no rows, only the headers {list(table.columns)}")
    _require_no_total(table, frame.index[table.index[-1]])
    for name in (name for name in table if is_text(table[name])):
        commas = any("," in cell for cell in table[name].dropna().unique())
        if (all_text or commas) and all_numbers(table[name]):
            table[name] = as_numbers(table[name])
    return table


def misread(table: pd.DataFrame, names: Iterable[str]) -> str:
    """Say how a file was misread, if any of the headers ``names`` shows in the wrong place."""
    wanted = set(names)

    def has_header(line: Any, separator: str) -> bool:
        return any(spelling(part) in wanted for part in str(line).split(separator))

    if any(has_header(cell, ";") for row in table.head(10).itertuples() for cell in row):
        return ". The header seems to lie lower in the file; read it with skiprows="
    for separator in ";\t|, " if table.shape[1] == 1 else "":
        if separator in table.columns[0] and has_header(table.columns[0], separator):
            return f". The file seems to need sep={separator!r} when it is read"
    return ""
