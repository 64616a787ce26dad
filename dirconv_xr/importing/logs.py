"""Read a table into arrays over its runs and times."""

import math
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..dataset import user_names
from ..values import rules, tensors
from ..values.errors import BadValueError
from . import cells, clocks, layouts, names, records, run_labels
from .directions import DIRECTIONS, RANGES, Direction, beyond, resolution_of_table
from .run_labels import numbered

# The columns that are read without being named in ``metrics``, besides the direction.
_STANDARD = ("norm", "loss")


class Log(NamedTuple):
    """What a table holds. The arrays lie along the dimensions of ``coords``."""

    coords: xr.Dataset
    standard: dict[str, xr.Variable]  # ``status``, and any of direction, ``norm`` and ``loss``.
    metrics: dict[str, xr.DataArray]  # Each has its header as its name.
    direction: Direction | None
    resolution: float
    clock: str  # The header of the times.


def _quantities(table: pd.DataFrame, metrics: list[str]) -> tuple[dict[str, str], dict[str, str]]:
    """Return the headers of the standard columns and of the metrics, by their names."""
    named = {name: cells.require(table, name) for name in metrics}
    kept = {n: header for n, header in named.items() if n not in (*_STANDARD, "angle", "log_gap")}
    found = {"direction": cells.find([h for h in table if h not in kept.values()], *DIRECTIONS)}
    found |= {name: cells.find(table, name) for name in _STANDARD}
    standard = {name: header for name, header in found.items() if header}
    if not kept and not standard.keys() - {"norm"}:
        numeric = [name for name in table if cells.all_numbers(table[name])]
        raise BadValueError(
            f"frame needs a column loss or one of {', '.join(DIRECTIONS)}, or else metrics= to "
            f"name the columns to keep, out of {numeric}{cells.misread(table, clocks.NAMES)}"
        )
    return standard, kept


def _require_in_range(column: pd.Series, low: float, high: float) -> pd.Series:
    """Refuse finite values outside a range. Infinite ones beyond it become +inf: a divergence."""
    astray = beyond(column, low, high)
    if (outside := astray & np.isfinite(column)).any():
        name, row = str(column.name), outside.idxmax()
        unit = " radians" if cells.spelling(name) == "angle" else ""
        raise BadValueError(
            f"the column {name} must be from {low:.5g} to {high:.5g}{unit}; got "
            f"{column[row]} in row {row} (from 0)"
        )
    return column.clip(low, high).mask(astray, math.inf)


def _with_standard_headers(table: pd.DataFrame, used: Collection[str]) -> pd.DataFrame:
    """Respell headers such as ``Seed``. A column of text is a dimension under its own header."""
    numeric = [name for name in table if name not in used and cells.all_numbers(table[name])]
    known = (name for name in run_labels.IDENTIFIERS if name not in table)
    return table.rename(columns={h: name for name in known if (h := cells.find(numeric, name))})


def _place(
    table: pd.DataFrame, time: str, dims: list[Any] | None, quantities: list[str], stated: Any
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """Give every row its run and its time; also return the dimensions and their aliases."""
    table[time], aliases = clocks.read(table[time]), list[str]()
    filled = table[quantities].notna().any(axis=1)
    records.require_placed(table[filled], [], time)
    counts = clocks.counters(table[filled], time)
    if dims is None:
        table = _with_standard_headers(table, [time, *quantities])
        step = counts[-1] if counts else time
        dims, aliases = run_labels.infer(table[filled], step, quantities, time, stated)
    else:
        headers = {cells.require(table, name): str(name).strip() for name in dims}
        headers.pop(time, None)
        if shared := set(headers) & set(quantities):
            raise BadValueError(f"the column {shared.pop()} cannot be both in dims and in metrics")
        table, dims = table.rename(columns=headers), list(headers.values())
    cells.require_single(table, [time, *dims, *quantities])
    # Rows without a value stay if they have a place: they show that their run exists.
    table = cells.without(table, ~filled & table[[time, *dims]].isna().any(axis=1))
    table = table.astype(dict.fromkeys(quantities, float))
    records.require_placed(table, dims, time)
    # Only whole steps can be sorted safely: 500, 1.000 and 1.500 may have been read as decimals.
    if not clocks.is_count(time) or (table[time] % 1).any():
        records.require_rising(table[filled[table.index]], dims, time, counts)
    if clocks.is_time_of_day(table[time]):
        table[time] -= table[time].groupby(numbered(table, dims)).transform("min")
    table = records.without_repeats(table, dims, time, quantities)
    records.require_one_pass(table, dims, time, quantities)
    return table, dims, aliases


def _diverged(
    table: pd.DataFrame, dims: Sequence[str], time: str, deciding: Sequence[str], missing: str
) -> pd.Series:
    """Flag the rows of runs that end at infinity or, if ``missing`` says so, in blanks."""
    last = table.sort_values(time)[deciding].groupby(numbered(table, dims)).transform("last")
    flags = np.isinf(last).any(axis=1)
    if missing == "diverged":
        flags |= last.isna().all(axis=1)
        for name in deciding:
            flags |= records.end_in_blanks(table, dims, time, name)
    return flags


def _coordinates(
    table: pd.DataFrame, grid: records.Grid, dims: Sequence[str], aliases: Sequence[str]
) -> xr.Dataset:
    named: dict[str, str] = {}
    for header in (*dims, *aliases):
        named[header] = user_names.unused(names.dimension_name(header), named.values())
    along = [named[dim] for dim in dims]
    coords: dict[str, Any] = {named[dim]: labels for dim, labels in grid.labels.items()}
    for header in aliases:
        fill = "" if cells.is_text(table[header]) else np.nan
        coords[named[header]] = (along, grid.constant(table[header], fill))
    if not (has_run := grid.constant(pd.Series(True, table.index), False)).all():
        coords["has_run"] = (along, has_run)
    return xr.Dataset(coords=coords | {"time": grid.time})


def read(
    frame: Any, time: str | None, dims: Any, metrics: Any, missing: str, stated: Collection[str]
) -> Log:
    """Read the arguments of `from_table`; ``stated`` names the parameters that are swept."""
    wanted = [rules.text("a name in metrics", name) for name in names.listed("metrics", metrics)]
    dims = None if dims is None else names.listed("dims", dims)
    table, time = layouts.by_quantity(cells.tidy(frame), [*wanted, *DIRECTIONS, *_STANDARD], time)
    time, (standard, metrics) = clocks.choose(table, time), _quantities(table, wanted)
    quantities = list(dict.fromkeys([*standard.values(), *metrics.values()]))
    if time in quantities:
        raise BadValueError(f"the column {time} is the clock; leave it out of metrics")
    type_name = tensors.type_name(table[quantities[0]])
    table = table.assign(**{n: cells.as_numbers(table[n]).astype(float) for n in quantities})
    if table[quantities].isna().all(axis=None):
        raise BadValueError(f"frame has no values in {', '.join(quantities)}")
    table, dims, aliases = _place(table, time, dims, quantities, stated)

    if header := standard.get("norm"):
        table[header] = _require_in_range(table[header], *RANGES["norm"])
    direction, resolution = None, 0.0
    if header := standard.get("direction"):
        direction = DIRECTIONS[cells.spelling(header)]
        values = _require_in_range(table[header], direction.low, direction.high)
        broken = table[time].where(values == math.inf).groupby(numbered(table, dims))
        values = values.mask(table[time] >= broken.transform("min"), math.inf)
        # A log_gap of -inf is a run on its goal, and no divergence.
        judged = table.assign(**{header: values.replace(-math.inf, 0.0)})
        diverged = _diverged(judged, dims, time, [header], missing)
        filled, table[header] = values.notna(), values.replace(math.inf, math.nan)
        resolution = resolution_of_table(direction, table[header].to_numpy(), type_name)
    else:
        deciding = [header for header in quantities if header != standard.get("norm")]
        diverged, filled = _diverged(table, dims, time, deciding, missing), False

    filled |= table[quantities].notna().any(axis=1) | diverged
    grid = records.Grid(table, dims, table.loc[filled, time])
    coords = _coordinates(table, grid, dims, aliases)
    along = list(coords.indexes)
    found = {name: xr.Variable(along, grid.series(table[h])) for name, h in standard.items()}
    found["status"] = xr.Variable(along[:-1], grid.constant(diverged, False))
    kept = {
        n: xr.DataArray(grid.series(table[h]), coords.indexes, along, h) for n, h in metrics.items()
    }
    return Log(coords, found, kept, direction, resolution, time)
