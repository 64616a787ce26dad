"""Reshape the exports of experiment trackers to one column for each quantity."""

import re
import reprlib
from collections.abc import Iterable, Sequence

import pandas as pd

from ..values.errors import BadValueError
from . import cells

# Weights & Biases heads the columns of a chart "run - quantity".
_CHART_HEADER = re.compile(r"(.+) - (.+)")


def _kept(offered: Iterable[str], wanted: Sequence[str]) -> list[str]:
    offered = list(dict.fromkeys(offered))
    if not (kept := [found for name in wanted if (found := cells.find(offered, name))]):
        raise BadValueError(f"name in metrics= what to keep, out of {reprlib.repr(offered)}")
    return list(dict.fromkeys(kept))


def _from_tags(table: pd.DataFrame, tag: str, value: str, wanted: Sequence[str]) -> pd.DataFrame:
    """Give a column to each wanted tag of TensorBoard's or MLflow's rows, and drop the others."""
    kept = _kept(table[tag].dropna().unique(), wanted)
    table = table[table[tag].isin(kept)]
    columns = {name: table[value].where(table[tag] == name) for name in kept}
    return table.drop(columns=[tag, value]).assign(**columns)


def _from_chart(
    table: pd.DataFrame, headers: Sequence[re.Match[str]], wanted: Sequence[str], time: str | None
) -> tuple[pd.DataFrame, str | None]:
    """Stack the runs of a chart, whose clock is its first column."""
    shared = table.drop(columns=[header[0] for header in headers])
    time = time or next((name for name in shared if not name.startswith("Unnamed: ")), None)
    own_clock = [] if time in shared else [time or "step"]
    kept = _kept((header[2] for header in headers), [*wanted, *own_clock])
    headers = [header for header in headers if header[2] in kept]
    if twice := [h[0] for h in headers if f"{h[0]}.1" in table]:
        raise BadValueError(
            f"two runs have the header {twice[0]!r}; rename the second, '{twice[0]}.1' in pandas"
        )
    runs: dict[str, dict[str, pd.Series]] = {}
    for header in headers:
        runs.setdefault(header[1], {})[header[2]] = table[header[0]]
    parts = [shared.assign(run=run).assign(**columns) for run, columns in runs.items()]
    return pd.concat(parts, ignore_index=True).astype({"run": object}), time


def by_quantity(
    table: pd.DataFrame, wanted: Sequence[str], time: str | None
) -> tuple[pd.DataFrame, str | None]:
    """Return the table with a column for each quantity, and ``time`` or the layout's own clock."""
    if cells.find(table, *wanted) or table.shape[1] == 1:
        return table, time
    tag, value = cells.find(table, "tag", "key", "metric"), cells.find(table, "value")
    if tag and value:
        return _from_tags(table, tag, value, wanted), time
    headers = [found for header in table if (found := _CHART_HEADER.fullmatch(header))]
    return _from_chart(table, headers, wanted, time) if headers else (table, time)
