"""Read a table into arrays over its runs and times."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..values import rules, tensors
from ..values.errors import BadValueError
from . import cells, clocks, identity, layouts, names, records
from .directions import DIRECTIONS, RANGES, Direction, beyond, resolution_of_table

_OWN_COLUMNS = ("norm", "loss")


class Log(NamedTuple):
    """What a table holds, and what had to be assumed about it."""

    # Has ``status``, and any of ``direction``, ``norm``, ``loss`` and the metrics.
    data: xr.Dataset
    direction: Direction | None
    resolution: float
    metrics: Mapping[str, str]  # The header of each.
    doubts: Sequence[str]


def _quantities(table: pd.DataFrame, metrics: list[Any]) -> dict[str, str]:
    """Return the header of each variable."""
    named = {names.variable_name(name): cells.require(table, name) for name in metrics}
    if len(named) < len(metrics) or "direction" in named:
        raise BadValueError(rules.complaint("metrics", "distinct, and not 'direction'", metrics))
    rest = [header for header in table if header not in named.values()]
    found = {"direction": cells.find(rest, *DIRECTIONS)}
    found |= {name: cells.find(table, name) for name in _OWN_COLUMNS}
    headers = {name: header for name, header in found.items() if header} | named
    if not headers.keys() - {"norm"}:
        numeric = [name for name in table if cells.share_of_numbers(table[name]) > 0.5]
        raise BadValueError(
            f"frame needs a column loss or one of {', '.join(DIRECTIONS)}, or else metrics= to "
            f"name the columns to keep, out of {numeric}{cells.misread(table, clocks.NAMES)}"
        )
    names.require_free_variables(named.keys() - _OWN_COLUMNS)
    return headers


def _with_plain_identifiers(table: pd.DataFrame, spared: Collection[str]) -> pd.DataFrame:
    """Respell headers such as ``Seed``. A column of text is a dimension under its own header."""
    numeric = [n for n in table if n not in spared and cells.all_numbers(table[n])]
    return table.rename(
        columns={
            header: name
            for name in identity.IDENTIFIERS
            if name not in table and (header := cells.find(numeric, name))
        }
    )


def _within(column: pd.Series, low: float, high: float) -> pd.Series:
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


def _place(
    table: pd.DataFrame,
    clock: clocks.Clock,
    dims: list[Any] | None,
    quantities: Sequence[str],
    stated: Collection[str],
) -> tuple[pd.DataFrame, identity.RunColumns]:
    """Give every row its run, and its time within that run."""
    time = table[clock.time]
    if dims is None:
        taken = [clock.time, *quantities, *filter(None, [clock.step])]
        counts = clock.step and cells.all_numbers(table[clock.step])
        step = cells.as_numbers(table[clock.step]) if counts else time
        found = identity.infer(table, None if clock.wall and not counts else step, taken, stated)
    else:
        headers = {cells.require(table, name): str(name).strip() for name in dims}
        headers.pop(clock.time, None)
        table, found = table.rename(columns=headers), identity.RunColumns(list(headers.values()))
        names.require_free_dims(found.dims)
        if shared := set(headers) & set(quantities):
            raise BadValueError(f"the column {shared.pop()} cannot be both in dims and in metrics")
    table = table.assign(**{n: cells.as_labels(table[n]) for n in (*found.dims, *found.aliases)})
    records.require_placed(table, found.dims, clock.time)
    if dims is None:
        rows = table[max(quantities, key=lambda name: table[name].count())].notna()
        identity.require_all_found(table[rows], found.dims, step[rows], taken)
        if counts:
            _require_one_count(table[rows], found.dims, step[rows])
    if clock.wall:
        first = time.groupby(identity.numbered(table, found.dims)).transform("min")
        table[clock.time] = time - first
    return table, found


def _require_one_count(table: pd.DataFrame, dims: list[str], step: pd.Series) -> None:
    """Refuse runs that only their clock keeps apart: their steps begin twice, in one epoch."""
    run = identity.numbered(table, [*dims, *filter(None, [cells.find(table, "epoch")])])
    first = step == step.groupby(run).transform("min")
    if (again := run[first].duplicated()).any() and step.nunique() > 1:
        where = identity.words(table, [*dims, str(step.name)], again.idxmax())
        raise BadValueError(
            f"the steps of a run begin twice, at {where}; add a column that tells the runs apart, "
            f"or if they are one run pass dims={dims}"
        )


def read(
    frame: Any,
    time: str | None,
    dims: Any,
    metrics: Any,
    missing: str | None,
    stated: Collection[str],
) -> Log:
    """Read the arguments of `from_table`; ``stated`` names the parameters that are swept."""
    metrics = names.listed("metrics", metrics)
    dims = None if dims is None else names.listed("dims", dims)
    table = layouts.by_quantity(cells.tidy(frame), [*metrics, *DIRECTIONS, *_OWN_COLUMNS])
    clock, headers = clocks.choose(table, time), _quantities(table, metrics)
    quantities = list(dict.fromkeys(headers.values()))
    if clock.time in quantities:
        raise BadValueError(f"the column {clock.time} is the clock; leave it out of metrics")
    type_name = tensors.type_name(table[quantities[0]])
    table = table.assign(**{name: cells.as_floats(table[name]) for name in quantities})
    table = cells.without(table, table[[clock.time, *quantities]].isna().all(axis=1))
    table[clock.time] = clocks.read(table[clock.time])
    if dims is None:
        table = _with_plain_identifiers(table, [clock.time, *quantities])
    table, found = _place(table, clock, dims, quantities, stated)
    table, resumed = records.settle_repeats(table, found.dims, clock.time, quantities)

    direction, resolution = None, 0.0
    if "norm" in headers:
        table[headers["norm"]] = _within(table[headers["norm"]], *RANGES["norm"])
    deciding = [header for name, header in headers.items() if name != "norm"]
    if header := headers.get("direction"):
        direction, deciding = DIRECTIONS[cells.spelling(header)], [header]
        values = _within(table[header], direction.low, direction.high)
        broken = table[clock.time].where(values == math.inf)
        broken = broken.groupby(identity.numbered(table, found.dims)).transform("min")
        table[header] = values.mask(table[clock.time] >= broken, math.inf)
    # A log_gap of -inf is a run on its goal, and no divergence.
    judged = table.assign(**{header: table[header].replace(-math.inf, 0.0)}) if header else table
    diverged, blanks = records.divergence(judged, found.dims, clock.time, deciding, missing)
    if direction and header:
        table[header] = table[header].replace(math.inf, math.nan)
        resolution = resolution_of_table(direction, table[header].to_numpy(), type_name)
    if missing == "skip" or direction is None:
        table = table[table[quantities].notna().any(axis=1) | diverged]
    if table.empty:
        raise BadValueError(f"frame has no values in {', '.join(quantities)}")

    series = {name: table[header] for name, header in headers.items()}
    constants = {"status": diverged[table.index]} | {n: table[n] for n in found.aliases}
    data = records.to_grid(table, found.dims, clock.time, series, constants)
    kept = {n: h for n, h in headers.items() if n not in ("direction", *_OWN_COLUMNS)}
    doubts = [*filter(None, [clock.doubt]), *found.doubts, *resumed, *blanks]
    doubts += [doubt for dim in found.dims for doubt in cells.lookalikes(table[dim])]
    return Log(data.set_coords(found.aliases), direction, resolution, kept, doubts)
