"""Printing. Whatever comes from a user or a file is shown as text, never as markup."""

import contextlib
import re
import shutil
import sys
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..sweep.progress import StageProgress, reporting

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def _plain(value: object) -> Text:
    return Text(_CONTROL.sub(lambda match: repr(match[0])[1:-1], str(value)))


def _console() -> Console:
    # In a log file nothing has to fit a screen.
    return Console(width=shutil.get_terminal_size().columns if sys.stdout.isatty() else 140)


def say(message: object = "", style: str | None = None) -> None:
    """Print a line of results."""
    _console().print(_plain(message), style=style, soft_wrap=True)


def warn(message: object) -> None:
    """Print a line to the error stream."""
    Console(stderr=True).print(_plain(message), soft_wrap=True)


def table(columns: Sequence[object], rows: Iterable[Sequence[object]]) -> None:
    """Print a table that wraps its cells, and never cuts one short."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in columns:
        grid.add_column(_plain(column), overflow="fold")
    for row in rows:
        grid.add_row(*map(_plain, row))
    _console().print(grid)


def progress_bar() -> contextlib.AbstractContextManager[StageProgress]:
    """Yield ``update(stage, done, total)``, which draws on a terminal and is silent elsewhere."""
    return reporting(None, patience=0)
