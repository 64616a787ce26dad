"""Turn the rows of a table into records, one for each run and time, and lay them on a grid."""

import math
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..values.errors import BadValueError
from .endings import ends_in_blanks
from .run_labels import SPARSITY, numbered, too_sparse, words

_SMALL_DATASET = 2**22  # Records; this many are allowed however few the rows.
_ROWS_PER_RESUMPTION = 10
_ROWS_PER_PASS = 6  # The fewest that make a pass; shuffled rows go back at every second one.


def require_placed(table: pd.DataFrame, dims: Sequence[str], time: str) -> None:
    """Refuse rows that belong to no run or no time."""
    for name in (*dims, time):
        if (blank := table[name].isna()).any():
            raise BadValueError(
                f"the column {name} has missing values, so some rows belong nowhere, first row "
                f"{blank.idxmax()} (from 0); fill them, as with ffill or fillna, or drop them"
            )
    if dims and table[time].nunique() > 1 and not table.duplicated(list(dims)).any():
        raise BadValueError(
            f"the columns {list(dims)} make each row a run of its own; name in dims only those "
            "that tell runs apart"
        )
    if "neuron" in dims and set(table["neuron"]) != {1, 2}:
        found = reprlib.repr(table["neuron"].unique().tolist())
        raise BadValueError(f"the column neuron must be 1 or 2, with both; got {found}")


def require_rising(table: pd.DataFrame, dims: Sequence[str], time: str, counts: list[str]) -> None:
    """Refuse a clock that goes back as the counts of epochs and steps, or else the rows, go on.

    Seconds restart when a run is resumed, so sorting by them would shuffle its records.
    """
    rows = table.sort_values([*counts, time]) if counts else table
    if (back := rows[time].groupby(numbered(rows, dims)).diff() < 0).any():
        sorting = f"drop {counts} and sort" if counts else "sort"
        raise BadValueError(
            f"the clock goes back within a run, at {words(table, [*dims, time], back.idxmax())}. "
            "If it restarts, name a count of steps in time=; if another run begins, name in dims= "
            f"what tells them apart; if the rows are only out of order, {sorting} them by {time}"
        )


def require_one_pass(
    table: pd.DataFrame, dims: Sequence[str], time: str, quantities: Sequence[str]
) -> None:
    """Refuse a run whose rows pass over the same range of steps again, at other steps.

    Sorting would interleave two runs. Rows that are only out of order make no long passes.
    """
    run = numbered(table, dims)
    for name in quantities:
        rows = pd.DataFrame({"run": run, "time": table[time]})[table[name].notna()]
        rows = rows.drop_duplicates()
        back = rows.groupby("run")["time"].diff() < 0
        late = rows["time"] < rows.groupby("run")["time"].cummax()
        by_run, late_rows = back.groupby(rows["run"]), late.groupby(rows["run"]).transform("sum")
        rare = by_run.transform("sum") * _ROWS_PER_PASS <= late_rows
        passes = rows[rare].groupby(["run", by_run.cumsum()[rare]])["time"].agg(["min", "max"])
        passes = passes.sort_values("min")
        if (overlap := passes["min"] < passes["max"].groupby(level=0).shift()).any():
            row = (back & (rows["run"] == passes.index[overlap][0][0])).idxmax()
            raise BadValueError(
                f"the steps start again within a run, at {words(table, [*dims, time], row)}. If "
                "another run begins, name in dims= what tells them apart; if it was resumed, drop "
                f"the rows that this replaces; if they are only out of order, sort them by {time}"
            )


def _superseded(time: pd.Series) -> pd.Index | None:
    """List the rows that a run logged again after resuming; None if it was not resumed.

    A resumed run goes back a few times at most, never to its first step, and then gets further.
    """
    steps = time.to_numpy()
    restarts = np.flatnonzero(steps[1:] <= steps[:-1]) + 1
    few = restarts.size <= max(steps.size // _ROWS_PER_RESUMPTION, 1)
    if not (few and (steps[restarts] > steps[0]).all() and steps[-1] > steps[:-1].max()):
        return None
    next_lowest = np.minimum.accumulate(steps[::-1])[::-1][1:]
    return time.index[:-1][steps[:-1] >= next_lowest]


def without_repeats(
    table: pd.DataFrame, dims: Sequence[str], time: str, quantities: Sequence[str]
) -> pd.DataFrame:
    """Keep the later rows of resumed runs, and refuse any other step with two values."""
    run, table = numbered(table, dims), table.copy()
    for name in quantities:
        rows = pd.DataFrame({"run": run, "time": table[time], "value": table[name]}).dropna()
        distinct = rows.drop_duplicates()[["run", "time"]]
        repeats = distinct[distinct.duplicated()].drop_duplicates().index
        for _, times in rows[rows["run"].isin(run[repeats])].groupby("run")["time"]:
            if (stale := _superseded(times)) is None:
                shown = "; ".join(words(table, [*dims, time], row) for row in repeats[:5])
                raise BadValueError(
                    f"{len(repeats)} step(s) are repeated within a run: {shown}. Drop the repeats, "
                    "or name a finer clock in time=, or name in dims= every column that tells runs "
                    f"apart, out of {list(table.columns)}"
                )
            table.loc[stale, name] = np.nan
    return table


def end_in_blanks(table: pd.DataFrame, dims: Sequence[str], time: str, name: str) -> pd.Series:
    """Flag the rows of runs in which a quantity `ends_in_blanks`."""
    # Sparse logs have separate rows for other quantities, which say nothing of this one.
    filled = table.select_dtypes("number").notna()
    others = filled.columns[~filled[table[name].notna()].any()] if table[name].count() else []
    run, rows = numbered(table, dims), ~filled[others].any(axis=1)
    series = table.loc[rows, name].groupby([run, table[time]]).last()
    ended = series.groupby(level=0).agg(lambda values: ends_in_blanks(values.to_numpy()))
    return run.isin(ended.index[ended.astype(bool)])


class Grid:
    """All combinations of the runs' labels, by the times at which any run has a record."""

    def __init__(self, table: pd.DataFrame, dims: Sequence[str], times: pd.Series) -> None:
        self._labels = {dim: pd.factorize(table[dim], sort=True) for dim in dims}
        self.labels = {dim: np.array(labels.tolist()) for dim, (_, labels) in self._labels.items()}
        self.time = np.unique(times)
        self.shape = tuple(map(len, self.labels.values()))
        _require_room(table, self.labels, self.time.size)
        codes = [codes for codes, _ in self._labels.values()]
        cell = np.ravel_multi_index(codes, self.shape) if dims else 0
        self._cell = pd.Series(cell, table.index)
        self._record = pd.Series(self.time.searchsorted(times), times.index)

    def series(self, column: pd.Series) -> Any:
        """Lay a quantity out over the labels and time, with NaN where there is no record."""
        column, array = column.dropna(), np.full((math.prod(self.shape), self.time.size), np.nan)
        array[self._cell[column.index], self._record[column.index]] = column
        return array.reshape(*self.shape, -1)

    def constant(self, column: pd.Series, fill: Any) -> Any:
        """Lay out what is the same in all rows of a run, with ``fill`` where there is no run."""
        values = column.groupby(self._cell).first()
        values = values.reindex(range(math.prod(self.shape)), fill_value=fill)
        return np.array(values.tolist()).reshape(self.shape)


def _require_room(table: pd.DataFrame, labels: Mapping[str, Any], times: int) -> None:
    """Refuse a table whose Dataset would be large, and nearly empty."""
    sizes = {dim: len(values) for dim, values in labels.items()}
    grid, runs = math.prod(sizes.values()), numbered(table, list(sizes)).nunique()
    most = max(_SMALL_DATASET, SPARSITY * len(table))
    if runs * times > most:
        raise BadValueError(
            f"the {runs:,} runs have times of their own, {times:,} in all, so {len(table):,} rows "
            f"would become {runs * times:,} records. Name in time= a clock that they share, such "
            "as the step; or import them one by one, and interpolate each to common times"
        )
    if grid * times > most or too_sparse(table, list(sizes)):
        raise BadValueError(
            f"the labels {sizes} make a grid of {grid:,} cells for {runs:,} runs; name in dims= "
            "only one column that tells the runs apart, or those that were swept together"
        )
