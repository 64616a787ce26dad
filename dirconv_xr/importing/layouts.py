"""Bring the exports of experiment trackers to one column for each quantity."""

import re
import reprlib
from collections.abc import Sequence

import pandas as pd

from ..values.errors import BadValueError
from . import cells

# Weights & Biases heads a chart's columns "run - quantity", and adds the ends of its band.
_CHART_HEADER, _BAND = re.compile(r"(.+) - (.+)"), ("__MIN", "__MAX")


def _from_tags(table: pd.DataFrame, tag: str, value: str, wanted: Sequence[str]) -> pd.DataFrame:
    """Give a column to each wanted tag of TensorBoard's or MLflow's rows, and drop the others."""
    tags = list(dict.fromkeys(table[tag].dropna().astype(str)))
    kept = [found for name in wanted if (found := cells.find(tags, name))]
    if not kept:
        raise BadValueError(
            f"name in metrics what to keep from the column {tag}, which has {reprlib.repr(tags)}"
        )
    table = table[table[tag].isin(kept)]
    columns = {name: table[value].where(table[tag] == name) for name in kept}
    return table.drop(columns=[tag, value]).assign(**columns)


def _from_chart(table: pd.DataFrame, headers: Sequence[re.Match[str]]) -> pd.DataFrame:
    shared = table.drop(columns=[header[0] for header in headers])
    runs: dict[str, dict[str, pd.Series]] = {}
    for header in headers:
        if not header[0].endswith(_BAND):
            runs.setdefault(header[1], {})[header[2]] = table[header[0]]
    parts = [shared.assign(run=run).assign(**columns) for run, columns in runs.items()]
    return pd.concat(parts, ignore_index=True)


def by_quantity(table: pd.DataFrame, wanted: Sequence[str]) -> pd.DataFrame:
    """Return the table with a column for each quantity, unless it has one of ``wanted`` already."""
    if any(cells.find(table, name) for name in wanted):
        return table
    tag, value = cells.find(table, "tag", "key", "metric"), cells.find(table, "value")
    if tag and value:
        return _from_tags(table, tag, value, wanted)
    headers = [found for header in table if (found := _CHART_HEADER.fullmatch(header))]
    return _from_chart(table, headers) if headers else table
