"""The ``dirconv`` command. Each command imports what it needs, so that ``--help`` is immediate."""

import errno
import os
import signal
import sys
import traceback
from pathlib import Path
from typing import Annotated

import typer

from ..values.errors import BadValueError, InputError

_BUG, _MISTAKE, _INTERRUPTED = 1, 2, 130
# The system's other errors are about files, disks and connections, which the user can mend.
_MISUSED_SYSTEM_CALL = (errno.EBADF, errno.EFAULT, errno.EINVAL)

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

ResultFile = Annotated[Path, typer.Argument(metavar="FILE.nc", help="A result file.")]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"dirconv_xr {version('dirconv_xr')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Uncertainty studies of how gradient methods converge in direction."""


@app.command()
def run(
    study: Annotated[
        str, typer.Argument(help="A study file, a result file to repeat, or a shipped study.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The result file (default: the study's name, .nc)."),
    ] = None,
    workers: Annotated[
        int | None, typer.Option(min=1, help="Local workers (default: one per core).")
    ] = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Join a running dask cluster.")
    ] = None,
    scheduler_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Join the cluster that wrote this file.")
    ] = None,
    store: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Keep finished runs here, also after the study ends."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Print the runs, the size and the time, and stop.")
    ] = False,
) -> None:
    """Simulate a study, summarise it, save it and print the findings.

    If it is stopped, the same command carries on from the runs that were finished.
    """
    from . import running

    if scheduler and scheduler_file:
        raise BadValueError("give --scheduler or --scheduler-file, not both")
    running.run(study, output, workers, scheduler or scheduler_file, store, dry_run)


@app.command()
def report(
    file: ResultFile,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="DIR", help="The folder (default: FILE_report)."),
    ] = None,
    formats: Annotated[
        list[str] | None,
        typer.Option(
            "--format",
            metavar="pdf|svg|tex",
            help="Also write the figures as PDF or SVG, or the tables as LaTeX. May be repeated.",
        ),
    ] = None,
    quiet: Annotated[bool, typer.Option("--quiet", help="Do not print the findings.")] = False,
) -> None:
    """Print a result's findings, and write its figures, its tables and one self-contained page."""
    from ..reporting.page import write_report
    from . import answer, terminal

    folder = output or file.with_name(f"{file.stem}_report")
    page, found = write_report(file, folder, formats or ())
    if not quiet:
        answer.show(found)
    terminal.say(f"Wrote {page}")


@app.command()
def info(file: ResultFile) -> None:
    """Say what a result file holds, and verify its checksum."""
    from . import listings

    listings.info(file)


@app.command()
def merge(
    files: Annotated[list[Path], typer.Argument(metavar="A.nc B.nc ...", help="The shards.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The joined result file.")],
) -> None:
    """Join shards of one study, and summarise them anew."""
    from . import running

    running.merge(files, output)


@app.command()
def studies(
    name: Annotated[str | None, typer.Argument(help="A study to print, to edit a copy.")] = None,
) -> None:
    """List the shipped studies, or print one."""
    from . import listings

    listings.studies(name)


@app.command()
def audit(seed: Annotated[int, typer.Option(min=0, help="Seeds the cases.")] = 0) -> None:
    """Test each statement of the paper, and print the verdicts."""
    from . import listings

    listings.audit(seed)


def main() -> None:
    """Run the command. A user's mistake is a message and status 2; a bug, its traceback and 1."""
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    # SIGINT too, which a job started in a script's background would otherwise ignore.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        app(prog_name="dirconv")
    except Exception as error:
        if not _is_mistake(error) or os.environ.get("DIRCONV_TRACEBACK"):
            _leave(_BUG, traceback.format_exc())
        _leave(_MISTAKE, f"error: {error}")
    except SystemExit as stop:
        if stop.code == _INTERRUPTED:
            _leave(_INTERRUPTED, "Stopped.")
        if isinstance(stop.__context__, typer.Abort):  # typer takes any EOFError for Ctrl-D.
            _leave(_BUG, traceback.format_exc())
        raise


def _is_mistake(error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno not in _MISUSED_SYSTEM_CALL
    return isinstance(error, InputError)


def _leave(status: int, message: str) -> None:
    from .terminal import warn

    warn(message)
    sys.stdout.flush()
    # An ordinary exit would wait for threads that are still compiling or simulating.
    os._exit(status)
