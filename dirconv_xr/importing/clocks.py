"""Choose the column of a table that says when each row was recorded."""

from typing import NamedTuple

import pandas as pd

from ..values.errors import BadValueError
from . import cells

_STEPS = ("step", "global_step", "trainer/global_step", "iteration", "iter")
NAMES = ("time", *_STEPS, "epoch")
# Unix time has been beyond this since 1998, and a run lasts a small share of it.
_UNIX_SECONDS, _UNIX_SHARE = 9e8, 0.1


class Clock(NamedTuple):
    """The columns that order the rows of a run."""

    time: str  # The header of the one that becomes ``time``.
    wall: bool  # Whether that holds dates or Unix time, which count from each run's first row.
    step: str | None  # The header of a count of steps, if there is one besides.
    doubt: str = ""


def _dates(column: pd.Series) -> pd.Series | None:
    if column.dtype.kind == "M":
        return column
    if not cells.is_text(column) or not column.dropna().str.match(r"\d{4}-\d\d-\d\d").all():
        return None
    dates = pd.to_datetime(column, format="ISO8601", utc=True, errors="coerce")
    return dates if dates.count() == column.count() else None


def read(column: pd.Series) -> pd.Series:
    """Return times as numbers; dates and durations become seconds."""
    if (dates := _dates(column)) is not None:
        column = dates - dates.min()
    return column.dt.total_seconds() if column.dtype.kind == "m" else cells.as_numbers(column)


def _is_wall(column: pd.Series) -> bool:
    if _dates(column) is not None:
        return True
    if not cells.all_numbers(column):
        return False
    first, last = cells.as_numbers(column).astype(float).agg(["min", "max"])
    return bool(first > _UNIX_SECONDS and last - first < _UNIX_SHARE * first)


def choose(table: pd.DataFrame, time: str | None) -> Clock:
    """Take the column named, or else ``time``, a count of steps or ``epoch``."""
    header = cells.find(table, *NAMES) if time is None else cells.find(table, time)
    if time is None and header == "epoch":  # Its exact spelling does not outrank a count of steps.
        header = cells.find(table, *_STEPS) or header
    if table.empty:
        raise BadValueError(f"frame has no rows, only the headers {list(table.columns)}")
    if header is None:
        raise BadValueError(
            f"frame needs a column {time or 'step'!r} of times; got {list(table.columns)}"
            + (
                cells.misread(table, NAMES)
                or ". Name the column in time=, or make one with frame.rename_axis('step')"
            )
        )
    step = cells.find(table, *_STEPS)
    if header == step:
        return Clock(header, False, None)
    wall, counter = _is_wall(table[header]), step or cells.find(table, "epoch")
    if time is not None:
        return Clock(header, wall, step)
    if counter and counter != header and (wall or not cells.share_of_numbers(table[header])):
        doubt = (
            f"the column {header} holds the time of day, so {counter} is taken for the clock; "
            f"choose with time={counter!r} or time={header!r}"
        )
        return Clock(counter, False, None, doubt)
    if step and not table[step].equals(table[header]):
        doubt = (
            f"the column {header} is taken for the clock, not {step}; choose with time={header!r} "
            f"or time={step!r}"
        )
        return Clock(header, wall, step, doubt)
    doubt = (
        f"the column {header} holds the time of day, so it is counted from each run's first row; "
        f"pass time={header!r} if that is meant"
    )
    return Clock(header, wall, step, doubt if wall else "")
