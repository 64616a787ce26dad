"""The summary groups as tables: whole for a CSV file, and brief for a terminal or a page."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

from ..plot import labels
from ..sweep.local import computed
from ..typesetting.latex_tables import TextFrame

WIDTH, MOST_ROWS = 100, 24
_PADDING = 3  # A rule and a space on either side of it.


class Table(NamedTuple):
    """A table of findings. ``frame`` has all rows and numbers, and the others are text."""

    name: str
    title: str
    note: str
    frame: pd.DataFrame
    brief: pd.DataFrame  # The first rows.
    display: pd.DataFrame  # The same, wrapped to fit a terminal.
    in_full: Callable[[], TextFrame]


class Cells(NamedTuple):
    """A group with one row per cell, and a way to name the cell of a row."""

    frame: pd.DataFrame
    names: Mapping[str, Mapping[Any, str]]

    @classmethod
    def of(cls, group: xr.Dataset, variables: list[str]) -> "Cells":
        """Flatten some variables of a group."""
        data = computed(group[[name for name in variables if name in group]])
        dims = [str(dim) for dim in data[variables[0]].dims]
        names = {
            dim: dict(zip(data[dim].values.tolist(), labels.named(data, dim), strict=True))
            for dim in dims
            if dim not in ("claim", "form") and data.sizes[dim] > 1
        }
        data = data.drop_vars({*data.coords} - {*dims, *labels.start_grid(data)})
        frame = data.expand_dims("row_").to_dataframe(["row_", *dims])
        return cls(frame.reset_index().drop(columns="row_"), names)

    def case(self, row: Mapping[str, Any]) -> str:
        """Name a row's cell by the labels that vary; empty if there is only one cell."""
        return ", ".join(names[row[dim]] for dim, names in self.names.items())


def number(value: float, digits: int = 3) -> str:
    """Write a number briefly."""
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞" if value > 0 else "-∞"
    whole = abs(value) < 1e7 and (abs(value) >= 10**digits or value == round(value))
    return f"{value:.0f}" if whole else f"{value:#.{digits}g}".rstrip(".")


def brief_table(
    name: str,
    title: str,
    note: str,
    cells: Cells,
    shown: pd.DataFrame,
    columns: Mapping[str, Callable[[Mapping[str, Any]], str]],
    chosen: str = "",
) -> Table:
    """Write the rows ``shown`` as text that fits a terminal; ``chosen`` says which come first."""

    def in_full() -> TextFrame:
        every, dims = shown.sort_index(), list(cells.names)
        index = every.set_index(dims).index if dims else [""] * len(every)
        records = every.to_dict("records")
        return TextFrame(
            {head: list(map(write, records)) for head, write in columns.items()}, index
        )

    if len(shown) > MOST_ROWS:
        note += (
            f" Showing {MOST_ROWS} of {len(shown)} rows{chosen}; the report's CSV files have all."
        )
    rows = shown.head(MOST_ROWS).to_dict("records")
    text = {head: [write(row) for row in rows] for head, write in columns.items()}
    if cells.names:
        text = {"case": [cells.case(row) for row in rows]} | text
    widths = {
        head: max(len(line) for cell in [head, *column] for line in cell.split("\n"))
        for head, column in text.items()
    }
    while sum(widths.values()) + _PADDING * len(widths) + 1 > WIDTH:
        widths[max(widths, key=widths.__getitem__)] -= 1
    fitted = {
        head: ["\n".join(labels.wrap(line, widths[head]) for line in c.split("\n")) for c in column]
        for head, column in text.items()
    }
    brief, display = (pd.DataFrame(each, dtype=object) for each in (text, fitted))
    return Table(name, title, note, cells.frame, brief, display, in_full)
