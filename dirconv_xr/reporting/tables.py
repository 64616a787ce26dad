"""The summary groups as tables: with all their numbers for CSV, and as text for a reader."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd
import xarray as xr

from ..analysis.rates import fits, noise_free
from ..analysis.rates.predictions import PREDICTED
from ..summary.across_groups import SCALING, SHARES
from ..summary.margin_group import MARGINS
from ..summary.networks import MEASURES, NETWORK
from ..typesetting.latex_tables import TextFrame
from ..typesetting.tables import table
from .cells import Cells
from .claim_findings import applicable


def _medians(*names: str) -> list[str]:
    return [f"{name}_{part}" for name in names for part in ("estimate", "low", "high")]


_SLOPE = ["slope", "slope_low", "slope_high"]
_LAW = ["law", "exponent", "low", "high", "floor", "window_start", "window_end"]
_BEFALLEN = ["n_diverged", "n_unsolved", "n_crossed"]
_LOST = ["n_censored", "n_missing", "note"]
_BESIDE = [*noise_free.BESIDE_NOISE_FREE, "noise_free_method", *noise_free.FAR_FLOW]


class _Layout(NamedTuple):
    group: str
    shown: list[str]  # The variables that a reader gets. The CSV file has more.
    within: tuple[str, ...] = ()  # The dimensions that tell the rows of one case apart.
    variables: list[str] | None = None  # Of a group that also has variables of each run.


_ARRIVAL = ["n_arrived", "n_runs", *_medians("passage_time", "final_log_gap"), *_BEFALLEN]
_NOTES = ["passage_time_note", "hit_time_note", "final_log_gap_note"]
_FIT = [*_SLOPE, "trend", "noise_free_slope", "fit_status", *_LAW, "rate"]
_VERDICT = ["conclusion", "violated_from", "tested_until", "reference_verdict"]
_POWER = ["exponent", "low", "high", "curved", "range_start", "range_end"]
# In the report's order, by the names of their files.
_TABLES = {
    "network": _Layout(NETWORK, _medians(*MEASURES)),
    "margins": _Layout(MARGINS, ["final_gap", "approached", *_SLOPE, *_LAW], ("margin_norm",)),
    "rates": _Layout(
        "rates",
        [*_FIT, "flow_exponent", "predicted_law", "predicted_exponent"],
        variables=[*fits.OUTPUTS, *_BESIDE, *PREDICTED.values(), "n_runs"],
    ),
    "violations": _Layout(
        "violations",
        [*_VERDICT, "n_runs", "probability", "low", "high"],
        ("claim", "form"),
    ),
    "hitting_times": _Layout(
        "rates",
        [*_ARRIVAL, "censored_at"],
        variables=[
            *_ARRIVAL,
            *_medians("hit_time"),
            *_NOTES,
            "censored_at",
            "n_censored",
            "n_on_records",
            "n_rough",
        ],
    ),
    "variance_shares": _Layout(SHARES, ["share", "total_share", *_LOST], ("outcome", "factor")),
    "scaling": _Layout(SCALING, [*_POWER, *_LOST], ("outcome", "parameter")),
}


def flattened(groups: Mapping[str, xr.Dataset]) -> dict[str, Cells]:
    """Read the tables that these groups have."""
    if (rates := groups.get("rates")) is not None:
        # A run that never arrives has its end in passage_low.
        ends = rates["passage_low"].where(rates["passage_time"] == math.inf, math.inf)
        ends = ends.min("seed") if "seed" in ends.dims else ends
        groups = {**groups, "rates": rates.assign(censored_at=ends.variable)}
    return {
        name: Cells.of(groups[group], variables or groups[group]).without(within)
        for name, (group, _, within, variables) in _TABLES.items()
        if group in groups
    }


def indexed(name: str, text: pd.DataFrame) -> pd.DataFrame:
    """Move what tells a table's rows apart into its index, which each block in LaTeX repeats."""
    within = [dim.replace("_", " ") for dim in _TABLES[name].within]
    if not (within := [column for column in within if column in text]):
        return text
    return text.set_index(within, append=any(text.index))


def _worst_first(verdicts: pd.DataFrame) -> pd.DataFrame:
    """Take turns among the claims, so that each shows its worst cases."""
    badness = verdicts[["beyond_noise", "probability"]]
    badness.insert(0, "refuted", verdicts["reference_verdict"] == "violated")
    rows = verdicts.loc[badness.sort_values(list(badness), ascending=False).index]
    return rows.iloc[rows.groupby(["claim", "form"]).cumcount().argsort(kind="stable")]


def as_text(
    name: str, cells: Cells, of_rate: bool, most: int | None, headings: Mapping[str, str]
) -> tuple[TextFrame, int]:
    """Write up to ``most`` rows, without the columns that are empty. Count all rows too.

    ``of_rate`` says that the limits of the fits are the rate's, since the exponent was given.
    """
    every = _worst_first(applicable(cells.frame)) if name == "violations" else cells.frame
    if name == "margins":
        every = every.dropna(subset="final_gap")
    if "law" in every:  # Without a law, a window says nothing.
        every = every.assign(**every[_LAW].where(every["law"] != ""))
    rows = every.iloc[:most].sort_index()
    if rows.empty:
        return TextFrame(), 0
    shown = [n for n in (*_TABLES[name].within, *_TABLES[name].shown) if n in rows]
    numbers = xr.Dataset({n.removesuffix("_estimate"): ("row", rows[n].to_numpy()) for n in shown})
    if name == "rates" and of_rate:
        numbers["low"].attrs["limit_of"] = "rate"
    text = table(numbers).map(lambda cell: "–" if pd.isna(cell) or cell == "" else str(cell))
    nothing = text.eq("–") | (text.eq("0") & text.columns.isin([*_BEFALLEN, "floor"]))
    text = text.loc[:, ~nothing.all()].rename(
        columns=lambda n: headings.get(n, n.replace("_", " "))
    )
    return TextFrame(text.set_axis(cells.cases(rows))), len(every)
