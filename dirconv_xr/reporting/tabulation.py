"""The summary groups as tables: whole for a CSV file, and brief for a terminal or a page."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..analysis.rates.least_squares import HIGHEST_EXPONENT, LOWEST_EXPONENT
from ..plot import labels
from ..sweep.local import computed

WIDTH, MOST_ROWS = 100, 24
_PADDING = 3  # A rule and a space on either side of it.

_FIT = ("exponent", "rate")
_PARTS = ("estimate", "low", "high")


class Table(NamedTuple):
    """A table of findings. ``frame`` has all rows and numbers, and ``display`` is brief text."""

    name: str
    title: str
    note: str
    frame: pd.DataFrame
    display: pd.DataFrame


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


def with_interval(row: Mapping[str, Any], name: str) -> str:
    """Write an estimate and its limits, with enough digits to tell them apart."""
    middle, low, high = (row[f"{name}_{part}"] for part in _PARTS)
    if math.isnan(low) or (math.isinf(low) and low == high):
        return number(middle, 4)
    digits = next((d for d in (3, 4) if len({number(x, d) for x in (middle, low, high)}) == 3), 5)
    return f"{number(middle, digits)} [{number(low, digits)}, {number(high, digits)}]"


def fitted_value(row: Mapping[str, Any], name: str) -> str:
    """Write a fitted number, unless the search for the exponent just ran into its limit."""
    limits = (LOWEST_EXPONENT, HIGHEST_EXPONENT)
    searched = name == "exponent" and not math.isnan(row["rate_estimate"])
    if searched and np.isclose(row["exponent_estimate"], limits, rtol=1e-4).any():
        return f"{row['exponent_estimate']:.2g}, the search's limit"
    return with_interval(row, name)


def fit_status(row: Mapping[str, Any]) -> str:
    """Give the status of a cell's fits, with counts if they differ."""
    counts = {
        "settled": row["n_settled"],
        "drifting": row["n_fitted"] - row["n_settled"],
        "no_fit": row["n_runs"] - row["n_fitted"],
    }
    found = {status: count for status, count in counts.items() if count > 0} or {"no_fit": 0}
    return next(iter(found)) if len(found) == 1 else "\n".join(f"{n} {s}" for s, n in found.items())


def brief_table(
    name: str,
    title: str,
    note: str,
    cells: Cells,
    shown: pd.DataFrame,
    columns: Mapping[str, Callable[[Mapping[str, Any]], str]],
) -> Table:
    """Write the rows ``shown`` as text that fits a terminal."""
    if len(shown) > MOST_ROWS:
        note += f" Showing {MOST_ROWS} of {len(shown)} rows; the report's CSV files have all."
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
    return Table(name, title, note, cells.frame, pd.DataFrame(fitted, dtype=object))


def fit_cells(rates: xr.Dataset) -> Cells:
    """Flatten the fits over seeds."""
    numbers = [f"{name}_{part}" for name in _FIT for part in _PARTS]
    others = ["predicted_exponent", "predicted_rate", "n_runs", "n_fitted", "n_settled"]
    cells = Cells.of(rates, [*numbers, *others])
    drifting, frame = cells.frame["n_settled"] < cells.frame["n_fitted"], cells.frame
    worst = np.select([frame["n_fitted"] == 0, drifting], ["no_fit", "drifting"], "settled")
    return cells._replace(frame=frame.assign(fit_status=worst))


def rates_table(cells: Cells, options: Mapping[str, Any]) -> Table:
    """Tabulate the fitted laws."""
    held, stretched = "exponent" in options, options["law"] == "stretched"
    columns: dict[str, Callable[[Mapping[str, Any]], str]] = {
        "exponent": lambda row: (
            f"{options['exponent']:g} (given)" if held else fitted_value(row, "exponent")
        )
    }
    if stretched:
        columns["rate"] = lambda row: with_interval(row, "rate")
    columns["fit_status"] = fit_status
    note = f"Means over seeds{'' if held or not stretched else ' (for the rate, medians)'}"
    note += f" with {100 * options['level']:g}% intervals; one run gives no interval."
    note += " A drifting fit describes its window, not the limit."
    if stretched and cells.frame["predicted_exponent"].notna().any():
        columns["predicted"] = lambda row: number(row["predicted_exponent"], 4)
        note += " Predicted is the flow's late exponent."
    law = "log_gap = intercept - rate·t^exponent" if stretched else f"the {options['law']} law"
    return brief_table("rates", f"Fitted rates: {law}", note, cells, cells.frame, columns)


def arrival_cells(rates: xr.Dataset) -> Cells:
    """Flatten the hitting times and the final state over seeds."""
    numbers = [f"{name}_{part}" for name in ("hit_time", "final_log_gap") for part in _PARTS]
    counts = ["n_runs", "n_arrived", "n_censored", "n_diverged", "n_crossed"]
    return Cells.of(rates, [*numbers, *counts])


def arrivals_table(cells: Cells, options: Mapping[str, Any], unit: str) -> Table:
    """Tabulate how soon and how near the runs come."""
    columns: dict[str, Callable[[Mapping[str, Any]], str]] = {
        "arrived": lambda row: f"{row['n_arrived']}/{row['n_runs']}",
        f"{unit} of arrival": lambda row: with_interval(row, "hit_time"),
        "final log_gap": lambda row: number(row["final_log_gap_estimate"], 4),
    }
    for name in ("diverged", "crossed"):
        if f"n_{name}" in cells.frame and cells.frame[f"n_{name}"].any():
            columns[name] = lambda row, name=name: str(row[f"n_{name}"])  # type: ignore[misc]
    note = (
        f"Medians over seeds with {100 * options['level']:g}% intervals, which are unbounded for "
        "too few seeds (under six at 95%). A run that never arrives counts as ∞; "
        "a diverged run has no final log_gap."
    )
    title = f"Arrival at a gap of {options['gap']:g}"
    return brief_table("hitting_times", title, note, cells, cells.frame, columns)
