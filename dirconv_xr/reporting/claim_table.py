"""The verdicts on claims as a table."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..plot import labels
from .tabulation import MOST_ROWS, Cells, Table, brief_table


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
    return rows[rows["n_runs"] + rows["n_undecided"] > 0].reset_index(drop=True)


def _violated(row: Mapping[str, Any]) -> str:
    if not row["n_runs"]:
        return "no data"
    limits = f" [{row['low']:.2f}, {row['high']:.2f}]" if row["n_runs"] > 1 else ""
    return f"{row['n_violations']}/{row['n_runs']}{limits}"


def _beyond_noise(row: Mapping[str, Any]) -> str:
    return (
        "not tested" if math.isnan(row["tested_from"]) else "yes" if row["beyond_noise"] else "no"
    )


def claims_table(cells: Cells, rows: pd.DataFrame, options: Mapping[str, Any]) -> Table:
    """Tabulate the verdicts on the ``rows`` that apply."""
    columns: dict[str, Callable[[Mapping[str, Any]], str]] = {
        "claim": lambda row: (
            labels.printable(row["claim"]) + f" {row['form']}" * (row["form"] != "both")
        ),
        "runs violated": lambda row: _violated(row) + " †" * (not row["covered"]),
        "beyond noise": _beyond_noise,
        "noise-free": lambda row: (
            f"{row['reference']}: {row['reference_verdict']}" if row["reference_verdict"] else "–"
        ),
    }
    note = (
        f"In brackets, the exact {100 * options['level']:g}% interval for the probability of a "
        "violation. Noise-free is the verdict on the method that the claim is about."
    )
    note += " † Not covered: the claim promises nothing for these runs." * (
        not rows["covered"].all()
    )
    if len(rows) > MOST_ROWS:
        rows = rows.assign(refuted=rows["reference_verdict"] == "violated")
        # Taking turns among the claims lets each of them show its worst case.
        rows = rows.sort_values(["refuted", "beyond_noise", "probability"], ascending=False)
        rows = rows.iloc[rows.groupby(["claim", "form"]).cumcount().argsort(kind="stable")]
        rows = pd.concat([rows.head(MOST_ROWS).sort_index(), rows.iloc[MOST_ROWS:]])
        note += " These are the worst cases of each claim."
    return brief_table("violations", "Claims", note, cells, rows, columns)
