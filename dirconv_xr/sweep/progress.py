"""Progress bars for a terminal or a notebook. Anywhere else, such as in a log, there are none."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any, Literal

from ..values.errors import BadTypeError
from ..values.rules import complaint

StageProgress = Callable[[str, int, int], None]
ProgressChoice = StageProgress | Literal[False] | None

# Work that ends sooner than this shows no bar.
PATIENCE_SECONDS = 1.0
_NOTEBOOK_REFRESH_SECONDS = 0.25


def _silent(stage: str, done: int, total: int) -> None:
    pass


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


class _Bars:
    """One bar for each stage. A notebook's output is replaced in place, which needs no widgets."""

    def __init__(self, patience: float) -> None:
        from rich import progress
        from rich.console import Console

        self.notebook, self.due = _in_notebook(), time.monotonic() + patience
        self.bars = progress.Progress(
            *progress.Progress.get_default_columns()[:2],
            progress.MofNCompleteColumn(),
            progress.TimeElapsedColumn(),
            progress.TimeRemainingColumn(),
            console=Console(stderr=True, force_jupyter=False),
            redirect_stdout=False,
        )
        self.tasks: dict[str, Any] = {}
        self.output: Any = None

    def update(self, stage: str, done: int, total: int) -> None:
        if stage not in self.tasks:
            self.tasks[stage] = self.bars.add_task(stage, total=total)
        self.bars.update(self.tasks[stage], completed=done, total=total)
        if time.monotonic() < self.due:
            return
        if self.notebook:
            self._display()
        else:
            self.bars.start()

    def _display(self) -> None:
        self.due = time.monotonic() + _NOTEBOOK_REFRESH_SECONDS
        if self.output is None:
            display = sys.modules["IPython.display"].display
            self.output = display(self.bars.make_tasks_table(self.bars.tasks), display_id=True)
        else:
            self.output.update(self.bars.make_tasks_table(self.bars.tasks))

    def close(self) -> None:
        if self.output is not None:
            self._display()
        elif self.bars.live.is_started:
            self.bars.stop()


def require_choice(progress: ProgressChoice) -> None:
    """Refuse what is no value for a ``progress`` argument."""
    if not (progress is None or progress is False or callable(progress)):
        wanted = "a function of (stage, done, total), False for no bar, or None"
        raise BadTypeError(complaint("progress", wanted, progress))


@contextlib.contextmanager
def reporting(progress: ProgressChoice, patience: float | None = None) -> Iterator[StageProgress]:
    """Yield ``report(stage, done, total)``: the user's own function, or by default a bar's."""
    require_choice(progress)
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    if progress is not None or not (on_terminal or _in_notebook()):
        yield progress or _silent
        return
    with contextlib.closing(_Bars(PATIENCE_SECONDS if patience is None else patience)) as bars:
        yield bars.update
