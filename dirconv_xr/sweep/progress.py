"""Progress bars for a terminal or a notebook. Anywhere else, such as in a log, there are none."""

import contextlib
import sys
import threading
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
_COMPILING = "compiling, first time only"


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
            progress.TextColumn("{task.fields[note]}"),
            console=Console(stderr=True, force_jupyter=False),
            redirect_stdout=False,
        )
        self.tasks: dict[str, Any] = {}
        self.output: Any = None
        self._compilations, self._lock = 0, threading.Lock()  # Any thread may compile.

    def update(self, stage: str, done: int, total: int) -> None:
        with self._lock:
            if stage not in self.tasks:
                if "" in self.tasks:  # It only stood in until there was a stage.
                    self.bars.remove_task(self.tasks.pop(""))
                self.tasks[stage] = self.bars.add_task(stage, total=total, note="")
            self.bars.update(self.tasks[stage], completed=done, total=total)
            if time.monotonic() >= self.due:
                self._show()

    def count_compilation(self, change: int) -> None:
        """Count one that begins or ends. They nest, and the outermost is shown at once."""
        with self._lock:
            # One may end that began on another thread before these bars did.
            self._compilations = max(self._compilations + change, 0)
            if self._compilations > max(change, 0):
                return
            if not self.tasks:
                self.tasks[""] = self.bars.add_task("", total=None, note="")
            for task in self.bars.tasks:
                busy = self._compilations > 0 and task is self.bars.tasks[-1]
                self.bars.update(task.id, note=_COMPILING if busy else "")
            self._show()

    def _show(self) -> None:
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


def _following_numba(bars: _Bars) -> contextlib.AbstractContextManager[Any]:
    """Tell the bars while numba compiles in this process. Loading from its cache is no event."""
    from numba.core import event

    class Listener(event.Listener):
        def on_start(self, _: Any) -> None:
            bars.count_compilation(1)

        def on_end(self, _: Any) -> None:
            bars.count_compilation(-1)

    return event.install_listener("numba:compile", Listener())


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
    bars = _Bars(PATIENCE_SECONDS if patience is None else patience)
    with contextlib.closing(bars), _following_numba(bars):
        yield bars.update
