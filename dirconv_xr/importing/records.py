"""Turn the rows of runs into records: one for each run and time."""

import math
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..values.errors import BadValueError
from . import identity
from .endings import Ending

_SMALL_DATASET = 2**22  # Records; this many are allowed however few the rows.
_ROWS_PER_RESUMPTION = 10


def _listing(table: pd.DataFrame, columns: Sequence[str], rows: pd.Index) -> str:
    shown = "; ".join(identity.words(table, columns, row) for row in rows[:5])
    return shown + "; ..." * (len(rows) > 5)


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


def _clashes(run: pd.Series, time: pd.Series, values: pd.Series) -> pd.Index:
    """List the rows that give a run a second, different value at one time."""
    rows = pd.DataFrame({"run": run, "time": time, "value": values}).dropna().drop_duplicates()
    return rows.index[rows.duplicated(["run", "time"])]


def _rolled_back(time: pd.Series) -> pd.Index | None:
    """List the rows that a run took back by resuming from a checkpoint; None if it did not."""
    steps = time.to_numpy()
    restarts = np.flatnonzero(steps[1:] <= steps[:-1]) + 1
    few = restarts.size <= max(steps.size // _ROWS_PER_RESUMPTION, 1)
    if not (few and (steps[restarts] > steps[0]).all() and steps[-1] > steps[:-1].max()):
        return None
    next_lowest = np.minimum.accumulate(steps[::-1])[::-1][1:]
    return time.index[:-1][steps[:-1] >= next_lowest]


def settle_repeats(
    table: pd.DataFrame, dims: Sequence[str], time: str, columns: Sequence[str]
) -> tuple[pd.DataFrame, list[str]]:
    """Keep the later rows of resumed runs, and refuse any other step with two values."""
    run, stale, resumed = identity.numbered(table, dims), pd.Index([], int), {}
    for name in columns:
        repeats = _clashes(run, table[time], table[name])
        involved = run.isin(run[repeats]) & table[name].notna()
        for number, times in table.loc[involved, time].groupby(run):
            if (rows := _rolled_back(times)) is None:
                repeats = table.loc[repeats].drop_duplicates([*dims, time]).index
                raise BadValueError(
                    f"{len(repeats)} step(s) are repeated within a run: "
                    f"{_listing(table, [*dims, time], repeats)}. Drop the repeats, or name in dims "
                    f"every column that tells runs apart, out of {list(table.columns)}"
                )
            stale, resumed[number] = stale.union(rows), rows[0]
    doubt = (
        f"{len(resumed)} run(s) go back to an earlier step, as on resuming from a checkpoint, and "
        f"their later rows are kept: {_listing(table, [*dims, time], pd.Index(resumed.values()))}"
    )
    return table.drop(stale), [doubt] if resumed else []


def _own_rows(table: pd.DataFrame, name: str) -> pd.Series:
    """Flag the rows that would hold a quantity: sparse logs give other quantities other rows."""
    filled = table.select_dtypes("number").notna()
    apart = filled.columns[~filled[table[name].notna()].any()] if table[name].count() else []
    return ~filled[apart].any(axis=1)


def _endings(table: pd.DataFrame, run: pd.Series, time: str, name: str) -> pd.DataFrame:
    """Return each run's `Ending` of one quantity."""
    rows = _own_rows(table, name)
    values = table.loc[rows, name].groupby([run[rows], table.loc[rows, time]]).last()
    numbers, firsts = np.unique(values.index.get_level_values(0), return_index=True)
    endings = map(Ending.of, np.split(values.to_numpy(), firsts)[1:])
    return pd.DataFrame(endings, numbers, Ending._fields).reindex(run.unique(), fill_value=False)


def divergence(
    table: pd.DataFrame, dims: Sequence[str], time: str, columns: Sequence[str], missing: str | None
) -> tuple[pd.Series, list[str]]:
    """Flag the rows of runs whose values end at infinity, or in more blanks than are usual."""
    run = identity.numbered(table, dims)
    suspects = [name for name in columns if not np.isfinite(table[name]).all()]
    if not suspects:
        return pd.Series(False, table.index), []
    endings = pd.concat([_endings(table, run, time, name) for name in suspects])
    any_known = table[list(columns)].abs().lt(math.inf).any(axis=1).groupby(run).any()
    infinite = endings["infinite"].groupby(level=0).any()
    blank = endings["blank"].groupby(level=0).any() | ~any_known
    blank &= ~infinite & (missing != "skip")
    doubts = []
    if missing is None and blank.any():
        first_rows = run[run.map(blank)].drop_duplicates().index
        named = f" ({_listing(table, dims, first_rows)})" if dims else ""
        doubts.append(
            f"{blank.sum()} run(s) end in blanks{named}, and are taken to have diverged; pass "
            "missing='skip' if they only stopped early, or missing='diverged' if they did diverge"
        )
    return run.map(blank | infinite), doubts


def _require_room(table: pd.DataFrame, dims: Sequence[str], time: str) -> None:
    """Refuse a table whose Dataset would be large, and nearly empty."""
    sizes = {dim: table[dim].nunique() for dim in dims}
    grid, runs = math.prod(sizes.values()), identity.numbered(table, dims).nunique()
    times, most = table[time].nunique(), max(_SMALL_DATASET, identity.SPARSITY * len(table))
    if runs * times > most:
        raise BadValueError(
            f"the {runs:,} runs have times of their own, {times:,} in all, so {len(table):,} rows "
            f"would become {runs * times:,} records. Name in time= a clock that they share, such "
            "as the step; or import them one by one, and interpolate each to common times"
        )
    if grid * times > most or identity.too_sparse(table, dims):
        raise BadValueError(
            f"the labels {sizes} make a grid of {grid:,} cells for {runs:,} runs; name in dims= "
            "only one column that tells the runs apart, or those that were swept together"
        )


def _spread(column: pd.Series, axes: Sequence[tuple[Any, Any]]) -> Any:
    """Put each filled cell at its row's position along the axes, and blanks elsewhere."""
    shape, filled = [len(labels) for _, labels in axes], column.notna().to_numpy()
    places = np.ravel_multi_index([codes[filled] for codes, _ in axes], shape) if axes else [0]
    values = np.array(column.tolist() if column.dtype.kind == "O" else column)[filled]
    if values.dtype.kind in "iu" and np.unique(places).size < math.prod(shape):
        values = values.astype(float)
    array = np.zeros(math.prod(shape), values.dtype)
    if values.dtype.kind == "f":
        array[:] = np.nan
    array[places] = values[: len(places)]
    return array.reshape(shape)


def to_grid(
    table: pd.DataFrame,
    dims: Sequence[str],
    time: str,
    series: Mapping[str, pd.Series],
    constants: Mapping[str, pd.Series],
) -> xr.Dataset:
    """Lay columns out along the runs' labels and, unless they are constants, ``time``."""
    _require_room(table, dims, time)
    axes = {dim: pd.factorize(table[dim], sort=True) for dim in dims}
    axes["time"] = pd.factorize(table[time], sort=True)
    grid = xr.Dataset(coords={dim: np.array(labels.tolist()) for dim, (_, labels) in axes.items()})
    for name, column in series.items():
        grid[name] = (list(axes), _spread(column, list(axes.values())))
    for name, column in constants.items():
        grid[name] = (list(dims), _spread(column, [axes[dim] for dim in dims]))
    return grid
