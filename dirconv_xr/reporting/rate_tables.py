"""The tables of fits and of arrivals."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import xarray as xr

from ..analysis.rates import fits, noise_free
from ..analysis.rates.predictions import PREDICTED
from ..analysis.rates.reasons import IDENTIFIED
from ..summary.references import SEEDS_COMPARED
from .rate_findings import Estimate, Law, RateFinding, Row
from .tabulation import Cells, Table, brief_table, number

Columns = dict[str, Callable[[Row], str]]

_PARTS = ("estimate", "low", "high", "note")
_MOST_REASONS = 3
# What may befall a run. Each has a column if it befell any.
_EVENTS = ("diverged", "unsolved", "crossed")


def _log_gap(options: Mapping[str, Any]) -> str:
    return f"ln {options['gap_name']}" if options["gap_name"] else "log_gap"


def median(row: Row, name: str) -> str:
    """Write a median with its limits, unless the runs are too few to give either."""
    middle, low, high = (row[f"{name}_{part}"] for part in _PARTS[:3])
    if not math.isfinite(middle) or not (math.isfinite(low) or math.isfinite(high)):
        return number(middle)
    return str(Estimate(middle, low, high))


def window_words(law: Law) -> str:
    """Write the window of a law."""
    return " to ".join(number(edge) if edge < 1e7 else f"{edge:.3g}" for edge in law.window)


def fit_cells(rates: xr.Dataset) -> Cells:
    """Flatten the slopes, the laws and the limits."""
    beside = [*noise_free.BESIDE_NOISE_FREE, "noise_free_method", *noise_free.FAR_FLOW]
    return Cells.of(rates, [*fits.OUTPUTS, *beside, *PREDICTED.values(), "n_runs"])


def rate_finding(cells: Cells, row: Row, options: Mapping[str, Any]) -> RateFinding:
    """Read one row of `fit_cells`."""
    return RateFinding.of(row, cells.case(row), "exponent" in options)


def _slope_cell(found: RateFinding) -> str:
    return f"{found.slope}\n{found.trend}".strip() if found.slope else "–"


def _noise_free_cell(found: RateFinding) -> str:
    if found.noise_free is None:
        return "–"
    relation = found.noise_free.relation.removesuffix(" from")
    return f"{number(found.noise_free.slope)}\n{relation}".strip()


def _law_cell(found: RateFinding) -> str:
    if (law := found.law) is None:
        return found.status
    lines = [
        f"rate {law.rate}" if law.rate else f"{law.name} {law.exponent}",
        f"floor {number(law.floor)}" if law.floor else "",
        f"over {window_words(law)}",
        "" if found.status == IDENTIFIED else found.status,
    ]
    return "\n".join(filter(None, lines))


def _flow_cell(found: RateFinding) -> str:
    law = found.flow_law
    return f"{law.name} {number(law.exponent.value, 4)}" if law else "–"


def _predicted_cell(found: RateFinding) -> str:
    same = found.flow_law and found.flow_law.name == found.predicted_law
    return f"{'' if same else found.predicted_law} {number(found.predicted_exponent, 4)}".strip()


def rates_table(cells: Cells, options: Mapping[str, Any]) -> Table:
    """Tabulate the three answers side by side: the slope, the law, and the flow's limit."""
    frame = cells.frame
    writers = {"slope": _slope_cell}
    notes = ["The slope is -d ln gap / d ln t over the last decade."]
    if (most := frame["n_runs"].max()) > 1:
        seeds = f"the first {SEEDS_COMPARED} seeds" if most > SEEDS_COMPARED else "the seeds"
        notes.append(f"Fits pool {seeds}, and have {100 * options['level']:g}% intervals.")
    if frame["noise_free_slope"].notna().any():
        writers["noise-free"] = _noise_free_cell
        notes.append("Noise-free is the slope without the noise of batches.")
    writers["law"] = _law_cell
    held = f" at the exponent {options['exponent']:g}" if "exponent" in options else ""
    notes.append(f"A law{held} holds over its window, and need not be the limit.")
    if frame["flow_exponent"].notna().any():
        writers["flow's law"] = _flow_cell
        start, end = frame["flow_window_start"].min(), frame["flow_window_end"].max()
        notes.append(f"The flow's law is fitted within flow time {start:.3g} to {end:.3g}.")
    if (frame["predicted_law"] != "").any():
        writers["predicted"] = _predicted_cell
    reasons = [str(reason) for reason in frame["unpredicted_reason"].unique() if reason]
    notes += [f"{reason[0].upper()}{reason[1:]}." for reason in reasons[:_MOST_REASONS]]

    def column(write: Callable[[RateFinding], str]) -> Callable[[Row], str]:
        return lambda row: write(rate_finding(cells, row, options))

    columns = {head: column(write) for head, write in writers.items()}
    title = f"Rates of {options['gap_name'] or 'convergence'}"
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
    several = cells.frame["n_runs"].max() > 1
    notes = [f"Medians over seeds, with {100 * options['level']:g}% intervals."] if several else []
    notes.append("Arrival is the first passage, and ∞ for a run that never arrives.")
    if columns.keys() & {"diverged", "unsolved"}:
        notes.append(f"A run that broke off has no final {_log_gap(options)}.")
    title = f"Arrival at {options['goal']}"
    return brief_table("hitting_times", title, " ".join(notes), cells, cells.frame, columns)
