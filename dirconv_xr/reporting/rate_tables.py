"""The tables of fits and of arrivals."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..analysis.ensemble.limits import FEWEST_RUNS
from ..analysis.rates.fits import AUTO
from ..analysis.rates.least_squares import HIGHEST_EXPONENT, LOWEST_EXPONENT
from ..typesetting.tables import with_limits
from .tabulation import Cells, Table, brief_table, number

Row = Mapping[str, Any]
Columns = dict[str, Callable[[Row], str]]

_PARTS = ("estimate", "low", "high", "note")
_MOST_REASONS = 3
# What may befall a run. Each has a column if it befell any.
_EVENTS = ("diverged", "unsolved", "crossed")


def fitted_name(options: Mapping[str, Any]) -> str:
    """Name the number that the fits are for."""
    return "rate" if "exponent" in options else "exponent"


def _log_gap(options: Mapping[str, Any]) -> str:
    return f"ln {options['gap_name']}" if options["gap_name"] else "log_gap"


def searched(value: float, digits: int = 3) -> str:
    """Write an exponent, which is infinite if it lies beyond the search."""
    beyond = {math.inf: f">{HIGHEST_EXPONENT:g}", -math.inf: f"<{LOWEST_EXPONENT:g}"}
    return beyond.get(value) or number(value, digits)


def median(row: Row, name: str) -> str:
    """Write a median with its limits, unless the runs are too few to give either."""
    middle, low, high = (row[f"{name}_{part}"] for part in _PARTS[:3])
    write = searched if name == "exponent" else number
    if math.isinf(middle) or (math.isinf(low) and math.isinf(high)):
        return write(middle)
    if math.isinf(low) or math.isinf(high):
        return f"{write(middle)} [{write(low)}, {write(high)}]"
    return with_limits(middle, low, high)


def _on_medians(cells: Cells, level: float) -> list[str]:
    """Say what the estimates are."""
    if cells.frame["n_runs"].max() <= 1:
        return []
    return [f"Medians over seeds, with {100 * level:g}% intervals from {FEWEST_RUNS} seeds up."]


def _without_prediction(frame: pd.DataFrame) -> list[str]:
    reasons = [str(reason) for reason in frame["unpredicted_reason"].unique() if reason]
    return [f"{reason[0].upper()}{reason[1:]}." for reason in reasons[:_MOST_REASONS]]


def fit_status(row: Row) -> str:
    """Give the status of a cell's fits, with counts if they differ."""
    counts = {
        "settled": row["n_settled"],
        "drifting": row["n_fitted"] - row["n_settled"],
        "no_fit": row["n_runs"] - row["n_fitted"],
    }
    found = {status: count for status, count in counts.items() if count > 0} or {"no_fit": 0}
    return next(iter(found)) if len(found) == 1 else "\n".join(f"{n} {s}" for s, n in found.items())


def fit_cells(rates: xr.Dataset, law: str) -> Cells:
    """Flatten the fits over seeds. The predictions are kept beside the stretched law only."""
    numbers = [f"{name}_{part}" for name in ("exponent", "rate", "excess") for part in _PARTS]
    noise_free = [f"noise_free_{name}" for name in ("exponent", "rate", "method")]
    predicted = ["predicted_exponent", "predicted_rate", "settling_time"]
    counts = ["n_runs", "n_fitted", "n_settled", "n_beyond_search"]
    others = ["final_flow_time", "typical_law", "typical_reason", "unpredicted_reason"]
    cells = Cells.of(rates, [*numbers, *noise_free, *predicted, *counts, *others])
    frame = cells.frame if law == AUTO else cells.frame.assign(typical_law=law)
    frame.loc[frame["typical_law"] != "stretched", predicted] = np.nan
    drifting = frame["n_settled"] < frame["n_fitted"]
    worst = np.select([frame["n_fitted"] == 0, drifting], ["no_fit", "drifting"], "settled")
    return cells._replace(frame=frame.assign(fit_status=worst))


def rates_table(cells: Cells, options: Mapping[str, Any]) -> Table:
    """Tabulate the fitted laws."""
    frame, law, fitted = cells.frame, options["law"], fitted_name(options)
    columns: Columns = {"law": lambda row: row["typical_law"]} if law == AUTO else {}
    columns[fitted] = lambda row: median(row, fitted)
    notes = []
    if (frame["fit_status"] == "drifting").any():
        notes.append("A drifting fit describes its window, not the limit.")
    if frame[f"noise_free_{fitted}"].notna().any():
        columns["noise-free"] = lambda row: searched(row[f"noise_free_{fitted}"])
        notes.append(f"Noise-free is the {fitted} of the same fit without the noise of batches.")
    if fitted == "exponent" and frame["predicted_exponent"].notna().any():
        columns["predicted"] = lambda row: number(row["predicted_exponent"], 4)
        notes.append("Predicted is the flow's late exponent.")
    if fitted == "exponent" and frame["rate_estimate"].notna().any():
        columns["rate"] = lambda row: median(row, "rate")
    columns["fit_status"] = fit_status
    power = f"{options['exponent']:g}" if "exponent" in options else "exponent"
    about = f" of {options['gap_name']}" if options["gap_name"] else ""
    titles = {
        "stretched": f"{_log_gap(options)} = intercept - rate·t^{power}",
        AUTO: "the law that suits",
    }
    title = f"Fitted rates{about}: {titles.get(law, f'the {law} law')}"
    notes = [*_on_medians(cells, options["level"]), *notes, *_without_prediction(frame)]
    return brief_table("rates", title, " ".join(notes), cells, frame, columns)


def arrival_cells(rates: xr.Dataset) -> Cells:
    """Flatten the first passages and the final state over seeds."""
    names = ("passage_time", "hit_time", "final_log_gap")
    counts = [f"n_{n}" for n in ("runs", "arrived", "censored", "on_records", "rough", *_EVENTS)]
    return Cells.of(rates, [*(f"{name}_{part}" for name in names for part in _PARTS), *counts])


def arrivals_table(cells: Cells, options: Mapping[str, Any], unit: str) -> Table:
    """Tabulate how soon and how near the runs come."""
    columns: Columns = {
        "arrived": lambda row: f"{row['n_arrived']}/{row['n_runs']}",
        f"{unit} of arrival": lambda row: median(row, "passage_time"),
        f"final {_log_gap(options)}": lambda row: number(row["final_log_gap_estimate"], 4),
    }
    for name in _EVENTS:
        if f"n_{name}" in cells.frame and cells.frame[f"n_{name}"].any():
            columns[name] = lambda row, name=name: str(row[f"n_{name}"])  # type: ignore[misc]
    notes = _on_medians(cells, options["level"])
    notes.append("Arrival is the first passage, and ∞ for a run that never arrives.")
    if columns.keys() & {"diverged", "unsolved"}:
        notes.append(f"A run that broke off has no final {_log_gap(options)}.")
    title = f"Arrival at {options['goal']}"
    return brief_table("hitting_times", title, " ".join(notes), cells, cells.frame, columns)
