"""Sentences that say what a study found, computed from its tables."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from .tabulation import Cells, fit_status, fitted_value, number

_MOST_CASES = 4


def counting(count: int, noun: str) -> str:
    """Write a number with its noun."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def which_cases(cells: Cells, rows: pd.DataFrame, out_of: int) -> str:
    """Name a few cases, or count many."""
    if not cells.names:
        return ""
    if len(rows) > 2:
        return f" in {len(rows):,} of {out_of:,} cases"
    return f" ({'; '.join(cells.case(row) for row in rows.to_dict('records'))})"


def fits(cells: Cells, options: Mapping[str, Any]) -> Iterator[str]:
    """Say what the fits show, and which of them are not to be read as limits."""
    frame, value = cells.frame, "rate" if "exponent" in options else "exponent"
    fitted = frame[frame["n_fitted"] > 0]
    if fitted.empty:
        yield "No rate could be fitted: no run has enough usable records in its window."
        return
    compare = value == "exponent" and options["law"] == "stretched"
    if len(fitted) <= _MOST_CASES:
        for row in fitted.to_dict("records"):
            case = f" for {cells.case(row)}" if cells.names else ""
            status = fit_status(row).replace("\n", ", ")
            known = compare and pd.notna(row["predicted_exponent"])
            limit = f"; the predicted limit is {number(row['predicted_exponent'], 4)}" * known
            yield f"The fitted {value}{case} is {fitted_value(row, value)} ({status}){limit}."
    else:
        low, high = fitted[f"{value}_estimate"].agg(["min", "max"])
        settled = fitted[fitted["fit_status"] == "settled"]
        sentence = f"The fitted {value} ranges from {number(low)} to {number(high)} over "
        sentence += f"{len(fitted):,} cases, of which {len(settled):,} have settled."
        errors = (settled["exponent_estimate"] - settled["predicted_exponent"]).abs().dropna()
        if compare and len(errors):
            sentence += (
                f" Where predicted, those are within {number(errors.max(), 2)} of the limit."
            )
        yield sentence
    if drifting := int((fitted["fit_status"] == "drifting").sum()):
        where = "" if drifting == len(fitted) else f" in {drifting:,} of {len(fitted):,} cases"
        yield f"Fits are still drifting{where}: they describe their windows, not the limit."
    if len(fitted) < len(frame):
        where = which_cases(cells, frame[frame["n_fitted"] == 0], len(frame))
        yield f"No rate could be fitted{where}."


def _once_per_run(frame: pd.DataFrame) -> pd.DataFrame:
    return frame[frame["neuron"] == frame["neuron"].iloc[0]] if "neuron" in frame else frame


def divergence(cells: Cells) -> Iterator[str]:
    """Say how many runs diverged, if any did."""
    frame = _once_per_run(cells.frame)
    if count := frame["n_diverged"].sum():
        named = cells._replace(names={d: n for d, n in cells.names.items() if d != "neuron"})
        where = which_cases(named, frame[frame["n_diverged"] > 0], len(frame))
        yield (
            f"{count:,} of {counting(frame['n_runs'].sum(), 'run')} diverged{where}. No claim "
            "counts as holding for those."
        )


def arrivals(cells: Cells, options: Mapping[str, Any]) -> Iterator[str]:
    """Say how many runs reach the gap, and how many cross the target's line."""
    frame, runs = cells.frame, _once_per_run(cells.frame)
    total = counting(frame["n_runs"].sum(), "neuron" if "neuron" in frame else "run")
    yield (
        f"{frame['n_arrived'].sum():,} of {total} reached a gap of {options['gap']:g} by the last "
        "record."
    )
    if "n_crossed" in runs and (count := runs["n_crossed"].sum()):
        total = counting(runs["n_runs"].sum(), "run")
        yield f"A neuron crossed the line of the target in {count:,} of {total}."
