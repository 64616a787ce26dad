"""The verdicts on claims as a table."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..analysis.claims.check import BETWEEN_REASONS
from ..plot import labels
from .tabulation import MOST_ROWS, Cells, Table, brief_table, number


def claim_cells(violations: xr.Dataset) -> Cells:
    """Flatten the verdicts over seeds."""
    return Cells.of(violations, [str(name) for name in violations])


def applicable(frame: pd.DataFrame) -> pd.DataFrame:
    """Leave out the claims that do not apply, and join forms that fare alike as ``both``."""
    printed, corrected = (
        frame[frame["form"] == form].drop(columns="form").reset_index(drop=True)
        for form in ("printed", "corrected")
    )
    alike = ((printed == corrected) | (printed.isna() & corrected.isna())).all(axis=1)
    alike = alike.groupby(printed["claim"]).transform("all")
    printed["form"], corrected["form"] = np.where(alike, "both", "printed"), "corrected"
    rows = pd.concat([printed, corrected[~alike]]).sort_index(kind="stable")
    applies = (rows["n_runs"] + rows["n_undecided"] > 0) | (rows["conclusion"] != "not_tested")
    return rows[applies].reset_index(drop=True)


def departures(rows: pd.DataFrame) -> str:
    """Name all that puts any of the rows outside its claim's promise."""
    reasons = (reason.split(BETWEEN_REASONS) for reason in rows["uncovered_reason"].unique())
    distinct = dict.fromkeys(words for reason in reasons for words in reason if words)
    return labels.listing(map(labels.printable, distinct), 8, "or") or "these runs"


def _violated(row: Mapping[str, Any]) -> str:
    if not row["n_runs"]:
        return "no data"
    limits = f" [{row['low']:.2f}, {row['high']:.2f}]" if row["n_runs"] > 1 else ""
    return f"{row['n_violations']}/{row['n_runs']}{limits}"


def _conclusion(row: Mapping[str, Any]) -> str:
    """Give the conclusion, and the times of the violation or else those that were looked at."""
    times = "violated" if row["conclusion"] == "violated" else "tested"
    first, last = (row.get(f"{times}_{end}", math.nan) for end in ("from", "until"))
    words = str(row["conclusion"]).replace("_", " ")
    return words if math.isnan(first) else f"{words}\n{number(first)} to {number(last)}"


def _claim(row: Mapping[str, Any]) -> str:
    label = labels.printable(row["claim"])
    return label if row["form"] == "both" else f"{label} {row['form']}"


def _note(rows: pd.DataFrame, level: float, unit: str) -> str:
    note = (
        f"Runs violated counts the records alone, with the exact {100 * level:g}% interval for the "
        "probability. Noise means that they dip by noise and step size alone. After the conclusion "
        f"are the {unit}s of the violation, or else those judged. Noise-free is the verdict on the "
        "method that the claim is about."
    )
    if rows["covered"].all():
        return note
    return f"{note} † The claim promises nothing for {departures(rows)}."


def claims_table(cells: Cells, rows: pd.DataFrame, options: Mapping[str, Any], unit: str) -> Table:
    """Tabulate the verdicts on the ``rows`` that apply."""
    columns: dict[str, Callable[[Mapping[str, Any]], str]] = {
        "claim": _claim,
        "conclusion": _conclusion,
        "runs violated": lambda row: _violated(row) + ("" if row["covered"] else " †"),
        "noise-free": lambda row: (
            f"{row['reference']}: {row['reference_verdict']}" if row["reference_verdict"] else "–"
        ),
    }
    note = _note(rows, options["level"], unit)
    if len(rows) > MOST_ROWS:
        # The underscore keeps the column apart from a user's dimension named refuted.
        rows = rows.assign(refuted_=rows["reference_verdict"] == "violated")
        # Taking turns among the claims lets each of them show its worst case.
        rows = rows.sort_values(["refuted_", "beyond_noise", "probability"], ascending=False)
        rows = rows.iloc[rows.groupby(["claim", "form"]).cumcount().argsort(kind="stable")]
        rows = pd.concat([rows.head(MOST_ROWS).sort_index(), rows.iloc[MOST_ROWS:]])
    chosen = ", the worst cases of each claim"
    return brief_table("violations", "Claims", note, cells, rows, columns, chosen)
