"""The tables of fits and of arrivals."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..analysis.ensemble.intervals import WARNINGS
from ..analysis.ensemble.replicates import LEFT_OUT
from ..analysis.rates.fits import AUTO
from ..analysis.rates.least_squares import HIGHEST_EXPONENT, LOWEST_EXPONENT
from .tabulation import Cells, Table, brief_table, number, with_interval

Row = Mapping[str, Any]
Columns = dict[str, Callable[[Row], str]]

_PARTS = ("estimate", "low", "high", "note")
_MARK = "†"
_MOST_REASONS = 3
# Which runs a median leaves out. Most have not diverged, as the general warning might suggest.
_LEFT_OUT = {
    "exponent": "runs with no fit of this law are left out",
    "rate": "runs with no fit, or an exponent beyond the search, have no rate and are left out",
    "passage_time": "runs whose arrival is not known are left out",
}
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
    return with_interval(row, name)


def _warnings(row: Row, name: str) -> list[str]:
    """Return those parts of a note that the printed numbers do not show by themselves."""
    known = not math.isnan(row[f"{name}_estimate"])
    found = [warning for warning in WARNINGS if known and warning in row[f"{name}_note"]]
    return [_LEFT_OUT[name] if warning == LEFT_OUT else warning for warning in found]


def _marked(name: str) -> Callable[[Row], str]:
    return lambda row: median(row, name) + (_MARK if _warnings(row, name) else "")


def _on_medians(cells: Cells, names: list[str], level: float) -> list[str]:
    """Say what the estimates are, and spell out the warnings that are marked."""
    if cells.frame["n_runs"].max() <= 1:
        return []
    rows = cells.frame.to_dict("records")
    warnings = dict.fromkeys(w for row in rows for name in names for w in _warnings(row, name))
    fewest = math.ceil(math.log2(2 / (1 - level)))
    notes = [f"Medians over seeds, with {100 * level:g}% intervals from {fewest} seeds up."]
    return [*notes, f"{_MARK} Take care: {'; '.join(warnings)}."] if warnings else notes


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
    columns[fitted], marked = _marked(fitted), [fitted]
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
        columns["rate"], marked = _marked("rate"), [fitted, "rate"]
    columns["fit_status"] = fit_status
    power = f"{options['exponent']:g}" if "exponent" in options else "exponent"
    about = f" of {options['gap_name']}" if options["gap_name"] else ""
    titles = {
        "stretched": f"{_log_gap(options)} = intercept - rate·t^{power}",
        AUTO: "the law that suits",
    }
    title = f"Fitted rates{about}: {titles.get(law, f'the {law} law')}"
    notes = [*_on_medians(cells, marked, options["level"]), *notes, *_without_prediction(frame)]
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
        f"{unit} of arrival": _marked("passage_time"),
        f"final {_log_gap(options)}": lambda row: number(row["final_log_gap_estimate"], 4),
    }
    for name in _EVENTS:
        if f"n_{name}" in cells.frame and cells.frame[f"n_{name}"].any():
            columns[name] = lambda row, name=name: str(row[f"n_{name}"])  # type: ignore[misc]
    notes = _on_medians(cells, ["passage_time"], options["level"])
    notes.append("Arrival is the first passage, and ∞ for a run that never arrives.")
    if columns.keys() & {"diverged", "unsolved"}:
        notes.append(f"A run that broke off has no final {_log_gap(options)}.")
    title = f"Arrival at {options['goal']}"
    return brief_table("hitting_times", title, " ".join(notes), cells, cells.frame, columns)
