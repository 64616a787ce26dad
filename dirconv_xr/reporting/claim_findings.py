"""How each claim fared, from the group ``violations``."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from ..analysis.claims.check import BETWEEN_REASONS
from ..analysis.claims.verdicts import Restart
from ..plot import labels
from .cells import Cells


@dataclass(frozen=True)
class Outcome:
    """The worst that befell one form of a claim, and the cases in which it did."""

    kind: str  # A key of `_kinds`.
    name: str
    form: str  # "printed", "corrected" or "both".
    cases: list[str]
    n_cases: int  # Of all those to which it applies.
    n_broken: int
    n_runs: int
    method: str  # The noise-free method that the claim is about.
    first: float | None  # The time of the first violation.
    restart: float | None  # The study's, unless the first violation came before it.
    until: float | None  # The last time judged, if it is the same in every case.
    departures: tuple[str, ...]  # What the claim promises nothing for.
    reason: str  # Why there is no conclusion.


def applicable(frame: pd.DataFrame) -> pd.DataFrame:
    """Leave out the claims that do not apply, and join forms with equal rows as ``both``."""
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


def _departures(rows: pd.DataFrame) -> tuple[str, ...]:
    """List all that puts any of the rows outside its claim's promise."""
    reasons = (stored.split(BETWEEN_REASONS) for stored in rows["uncovered_reason"].unique())
    return tuple(dict.fromkeys(each for reason in reasons for each in reason if each))


def outside(frame: pd.DataFrame) -> tuple[str, ...]:
    """List what the claims that apply promise nothing for, or else what lies outside them all."""
    rows = applicable(frame)
    return _departures(frame if rows.empty and not frame["covered"].any() else rows)


def _kinds(rows: pd.DataFrame) -> dict[str, pd.Series]:
    """Mark the rows of each kind of outcome, the worst first."""
    verdict, conclusion = rows["reference_verdict"], rows["conclusion"]
    return {
        "refuted": verdict == "violated",  # By the noise-free method that it is about.
        "broken": (conclusion == "violated") & rows["covered"],  # By the runs, beyond noise.
        "unpromised": conclusion == "violated",
        "doubted": (conclusion == "not_tested") & (rows["n_violations"] > 0) & (verdict != "holds"),
        "holds": verdict == "holds",
        "noise": conclusion == "noise",
        "kept": conclusion == "holds",
        "undecided": conclusion == "not_tested",
    }


def _outcome(cells: Cells, name: str, every: pd.DataFrame, restart: float | None) -> Outcome:
    kind, rows = next((kind, every[own]) for kind, own in _kinds(every).items() if own.any())
    one, ends = rows.iloc[0], rows["tested_until"]
    first = rows["reference_first_violation" if kind == "refuted" else "violated_from"].min()
    return Outcome(
        kind,
        name,
        one["form"],
        cells.cases(rows),
        len(every),
        rows["n_violations"].sum(),
        rows["n_runs"].sum(),
        one["reference"],
        None if math.isnan(first) else first,
        restart if restart and not first < restart else None,
        ends.max() if ends.min() == ends.max() else None,
        _departures(rows),
        one["conclusion_reason"],
    )


def outcomes(violations: xr.Dataset, cells: Cells, restart: Restart) -> list[Outcome]:
    """Find the outcome of each claim that applies: one for both forms, if they fare alike."""
    names = dict(zip(violations["claim"].values, labels.claim_names(violations), strict=True))
    found = []
    for claim, rows in applicable(cells.frame).groupby("claim", sort=False):
        at = restart.get(str(claim)) if isinstance(restart, Mapping) else restart
        by_form = rows.groupby("form", sort=False)
        forms = [_outcome(cells, names[claim], own, at) for _, own in by_form]
        first, *others = (replace(outcome, form="both") for outcome in forms)
        found += [first] if others == [first] else forms
    return found
