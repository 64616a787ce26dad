"""``dirconv run`` and ``dirconv merge``."""

import contextlib
import dataclasses
import datetime
import runpy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import dask
import xarray as xr
from dask.utils import format_bytes

from ..io import merging, paths, shipped, studies
from ..reporting.findings import findings
from ..summary import cost
from ..summary.groups import Options
from ..summary.summarize import summarize
from ..sweep import cluster
from ..sweep.chunks import cores
from ..sweep.graph import Sweep
from ..sweep.store import Store
from ..values.errors import BadValueError, at
from . import answer, terminal

MOST_PROCESSOR_DAYS = 365


def _summarise(runs: xr.Dataset, output: Path, options: dict[str, Any]) -> None:
    with terminal.progress_bar() as progress:
        summarize(runs, output, progress=progress, **options).close()


def _print_findings(output: Path) -> None:
    answer.show(findings(output))
    terminal.say(f"Saved {output}. For its figures and a page to share: dirconv report {output}")


def _clock(seconds: float) -> datetime.timedelta:
    """Turn an estimate into the time that it means on this processor."""
    return datetime.timedelta(seconds=round(seconds * cost.slowness()))


def _checked_cost(sweep: Sweep, runs: xr.Dataset, summary: dict[str, Any]) -> cost.Cost:
    """Return a study's cost, or refuse it if it would never end or its summary is unsuited."""
    with at("summary"):
        options = Options(**summary)
        options.require_suited(runs)
    estimate = cost.estimate(sweep, options, runs)
    days = estimate.shared / 86_400
    if days > MOST_PROCESSOR_DAYS:
        raise BadValueError(
            f"the study would take about {days:,.0f} days of processor time on a recent machine, "
            f"and the limit is {MOST_PROCESSOR_DAYS}; use fewer runs or steps, or split it into "
            "shards"
        )
    return estimate


def _announce(sweep: Sweep, runs: xr.Dataset, estimate: cost.Cost) -> None:
    workers = min(cores(), sweep.run_count)
    terminal.say(
        f"{sweep.run_count:,} run{'s' * (sweep.run_count != 1)}, a file of about "
        f"{format_bytes(runs.nbytes)}, and an estimated "
        f"time of {_clock(estimate.seconds(workers))} on {workers} worker(s), once compiled."
    )


@contextlib.contextmanager
def _workers(count: int | None, scheduler: str | Path | None) -> Iterator[None]:
    if scheduler is None:
        with dask.config.set(scheduler="threads", num_workers=count):
            yield
    else:
        with cluster.connect(scheduler) as client, client.as_current():
            if not client.nthreads():
                terminal.warn("The cluster has no worker yet; the runs will wait for one.")
            yield


@contextlib.contextmanager
def _store(folder: Path, temporary: bool) -> Iterator[Store | None]:
    """Open the store, if the workers see it. A temporary one goes once the result is safe."""
    with (
        Store.temporary(folder) if temporary else contextlib.nullcontext(Store.open(folder))
    ) as store:
        if not cluster.workers_see(store):
            terminal.warn(
                f"The workers cannot see {folder}, so this study cannot resume if it stops."
            )
            yield None
            return
        try:
            yield store
        except KeyboardInterrupt:
            terminal.warn(f"Finished runs are kept in {folder}; the same command carries on.")
            raise


def _run_script(script: Path, folder: Path, dry_run: bool) -> None:
    if folder.suffix == ".nc":
        raise BadValueError(
            f"{script.stem} is a script that writes a folder; give -o a folder's name"
        )
    names = runpy.run_path(str(script))
    if dry_run:
        terminal.say(
            f"{script.stem} is a script that writes to {folder}, in an estimated time of "
            f"{_clock(names['SECONDS'])} on two cores, once compiled."
        )
        return
    folder.mkdir(exist_ok=True)
    names["main"](folder)
    terminal.say(f"\nSaved in {folder}")


def run(
    source: str,
    output: Path | None,
    workers: int | None,
    scheduler: str | Path | None,
    store: Path | None,
    dry_run: bool,
) -> None:
    """Run a study. The scheduler is an address, or the Path of a scheduler file."""
    if workers and scheduler:
        raise BadValueError("give --workers to run here or --scheduler to join a cluster, not both")
    path = studies.locate(source)
    # Only the package's own scripts are run: a file that a user names is always data.
    if path.suffix == ".py" and path in shipped.shipped().values():
        if store:
            raise BadValueError(f"{path.stem} is a script, which has no use for --store")
        with _workers(workers, scheduler):
            return _run_script(path, output or Path(path.stem), dry_run)
    with studies.reading_study(path) as (sweep, options):
        runs = sweep.runs()
        estimate = _checked_cost(sweep, runs, options)
    output = output or Path(f"{path.stem}{'_again' if path.suffix == '.nc' else ''}.nc")
    if output.exists() and output.samefile(path) and path.suffix != ".nc":
        raise BadValueError(
            f"the output {output} would replace the study file; choose another name"
        )
    size = runs.nbytes
    # The temporary store holds a second copy of the runs until the file is complete.
    paths.require_writable(output, size if store else 2 * size)
    with _workers(workers, scheduler):
        _announce(sweep, runs, estimate)
        if dry_run:
            return None
        with _store(store or output.with_name(f"{output.name}.store"), store is None) as kept:
            plan = dataclasses.replace(sweep.plan(), store=kept)
            if reused := plan.count_stored():
                terminal.say(f"Reused {reused:,} of {sweep.run_count:,} runs from the store.")
            _summarise(sweep.runs(plan), output, options)
    return _print_findings(output)


def merge(files: Sequence[Path], output: Path) -> None:
    """Join shards, and summarise them as the first was."""
    runs = merging.merge(files)
    _summarise(runs, output, studies.summary_options(runs))
    _print_findings(output)
