"""Choose and read the column of a table that says when each row was recorded."""

import pandas as pd

from ..values.errors import BadValueError
from . import cells

_STEPS = ("step", "global_step", "trainer/global_step", "train/global_step", "iteration", "iter")
NAMES = (*_STEPS, "epoch", "time")
# Unix time has been beyond this since 1998, and a run lasts a small share of it.
_UNIX_SECONDS, _UNIX_SHARE = 9e8, 0.1


def is_count(header: str) -> bool:
    """Tell whether a header names a count of steps or epochs."""
    return bool(cells.find([header], *_STEPS, "epoch"))


def counters(table: pd.DataFrame, time: str) -> list[str]:
    """Return the counts of epochs and of steps that order the rows, unless the clock is one."""
    found = [] if is_count(time) else [cells.find(table, "epoch"), cells.find(table, *_STEPS)]
    return [h for h in found if h and table[h].dtype.kind in "iuf" and table[h].notna().all()]


def choose(table: pd.DataFrame, time: str | None) -> str:
    """Return the header of the clock: the one named, or else steps, epochs or ``time``."""
    filled = table.dropna(axis=1, how="all")
    steps = [header for name in _STEPS if time is None and (header := cells.find(filled, name))]
    if len(steps) > 1 and (table[steps].apply(cells.as_numbers).std(axis=1) > 0).any():
        raise BadValueError(f"the columns {steps} count different steps; choose one with time=")
    header = cells.find(filled, *NAMES) if time is None else cells.find(table, time)
    if header is None:
        raise BadValueError(
            f"frame needs a column {time or 'step'!r} of times; got {list(table.columns)}"
            + (
                cells.misread(table, NAMES)
                or ". Name the column in time=, or make one with frame.rename_axis('step')"
            )
        )
    return header


def read(column: pd.Series) -> pd.Series:
    """Return times as numbers: durations as seconds, and dates as Unix time."""
    if cells.is_text(column) and column.dropna().str.match(r"\d{4}-\d\d-\d\d").all():
        dates = pd.to_datetime(column, format="ISO8601", utc=True, errors="coerce")
        column = dates if dates.count() == column.count() else column
    if column.dtype.kind == "M":
        column = pd.to_datetime(column, utc=True) - pd.Timestamp(0, tz="UTC")
    return column.dt.total_seconds() if column.dtype.kind == "m" else cells.as_numbers(column)


def is_time_of_day(times: pd.Series) -> bool:
    """Tell whether times are Unix times, which have to be counted from each run's first row."""
    first, last = times.min(), times.max()
    late = first > _UNIX_SECONDS and last - first < _UNIX_SHARE * first
    return bool(late and not is_count(str(times.name)))
