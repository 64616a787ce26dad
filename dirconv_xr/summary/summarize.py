"""`summarize`: the runs and what is learnt from them, in one file."""

import functools
import tempfile
import uuid
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import dask.base
import xarray as xr

from ..analysis.claims.verdicts import Restart
from ..analysis.rates.fits import AUTO, LAW_CHOICES
from ..compiling import fingerprint
from ..dataset import decoding, schema, training_sets, user_names
from ..io import paths, reading
from ..io.studies import OPTIONS_ATTRIBUTE
from ..io.writing import adding_groups, write_groups
from ..plot.estimates import DEFAULT_GAP
from ..sweep.chunks import RECORDS_PER_BLOCK, fill
from ..sweep.graph import store_folder
from ..sweep.local import computed, locally
from ..sweep.progress import ProgressChoice, StageProgress, reporting, require_choice
from ..sweep.streaming import Region, stream
from ..theory import catalogue
from ..values import rules
from . import gallery
from .across_groups import across_groups
from .groups import Options, Reduced, reduce_runs, summary_groups
from .margin_group import MARGINS, margin_groups
from .networks import NETWORK, followed, network_groups
from .stored import StoredVariables, kept

# For the statistics over seeds. Each thread that tests claims' margins holds about 200 MB.
_THREADS = 1
# A variable of the runs cannot share its name with a group beside it.
_GROUPS = ("rates", "claims", "violations", "figures", MARGINS, NETWORK)


def _lasting_section(runs: xr.Dataset, options: Options) -> Path | None:
    """Name a section of the runs' own store, if they have one, by all that decides a summary."""
    if not (options.reproducible and (store := store_folder(runs))):
        return None
    name = dask.base.tokenize(
        {
            name: (values.dims, values.values)
            for name, values in training_sets.without(runs).coords.items()
        },
        [setting.key for setting in decoding.settings(runs).values.flat],
        options.to_json(),
        fingerprint.source_hash(fingerprint.matching("**/*.py")),
    )
    return store / f"summary-{name}"


def _in_blocks(runs: xr.Dataset) -> xr.Dataset:
    """Make runs in memory lazy, so that they too are reduced block by block."""
    series = runs["log_gap" if "log_gap" in runs else "loss"]
    if series.chunks:
        return runs
    sizes = {str(dim): size for dim, size in series.sizes.items()}
    order = sorted(sizes, key=lambda dim: dim in schema.RUN_DIMS)[::-1]
    lengths = fill(sizes, order, max(RECORDS_PER_BLOCK, 2 * sizes["time"]))
    lazy = runs.drop_vars(runs.coords).chunk(lengths, token=uuid.uuid4().hex)
    return runs.assign(lazy.variables)


def _write_and_reduce(
    partial: Path,
    runs: xr.Dataset,
    options: Options,
    per_run: StoredVariables,
    report: StageProgress,
) -> Reduced:
    """Reduce each block where it is computed, on its way to the file."""
    renamed = user_names.rename(runs, user_names.suffixed(runs))
    reduced = reduce_runs(_in_blocks(renamed), options, per_run.keep)
    pending = per_run.take_pending()
    with adding_groups(partial, {"/": runs}, last=False) as (lazy, write):

        def receive(name: Hashable, region: Region, values: Any) -> None:
            (per_run.put if name in pending else write)(name, region, values)

        def finished(name: Hashable, region: Region) -> bool:
            return name in pending and per_run.has(name, region)

        stream(lazy | pending, receive, functools.partial(report, "runs"), finished)
    return reduced


def _over_seeds(
    lazy: dict[str, xr.Dataset], per_cell: StoredVariables, report: StageProgress
) -> dict[str, xr.Dataset]:
    """Compute the groups once, for the figures and the file to read."""
    groups = {}
    for stage, names in {"fits": ["rates"], "claims": ["claims", "violations"]}.items():
        for name in (name for name in names if name in lazy):
            stored = kept(per_cell.keep, name, lazy[name].data_vars.variables)
            groups[name] = lazy[name].assign(stored)
        stream(per_cell.take_pending(), per_cell.put, functools.partial(report, stage))
    return groups


def _write(runs: xr.Dataset, target: Path, options: Options, report: StageProgress) -> None:
    with paths.replacing(target, runs.nbytes) as partial:
        own = paths.scratch_folder(partial)
        per_run = StoredVariables(_lasting_section(runs, options) or own / "runs")
        per_cell = StoredVariables(own / "cells")
        reduced = _write_and_reduce(partial, runs, options, per_run, report)
        # A cluster's workers may not see this folder, and what is left is little.
        with locally(_THREADS):
            with reading.open_group(partial) as root:
                renames = user_names.suffixed(root)
                stored = user_names.rename(root, renames)
                groups = _over_seeds(summary_groups(stored, reduced, options), per_cell, report)
                groups |= across_groups(stored, groups["rates"], options.level)
                groups |= margin_groups(stored, options.level) | network_groups(
                    stored, options.level
                )
                drawing = functools.partial(report, "figures")
                drawn = gallery.figures(stored, groups, options, drawing, reduced.references.flow)
            back = user_names.restored(renames, drawn, *groups.values(), groups=groups)
            groups = {name: user_names.rename(group, back) for name, group in groups.items()}
            write_groups(partial, groups | {"figures": drawn})


def _open(path: Path) -> xr.DataTree:
    groups = {name: reading.open_group(path, name) for name in ["/", *reading.groups(path)]}
    # The groups of a tree inherit the root's coordinates, so it must name them as they do.
    root = user_names.rename(groups["/"], user_names.clashes(*groups.values()))
    tree = xr.DataTree.from_dict(groups | {"/": root})
    for name, group in groups.items():
        tree[name].set_close(group.close)
    return tree


def summarize(
    runs: xr.Dataset,
    path: paths.PathLike | None = None,
    *,
    claims: catalogue.Claims | None = None,
    restart: Restart = None,
    law: str = AUTO,
    exponent: float | None = None,
    window: tuple[float, float] | None = None,
    gap: float = DEFAULT_GAP,
    level: float = 0.95,
    progress: ProgressChoice = None,
) -> xr.DataTree:
    """Compute the runs, fit them, check them and draw them, into one netCDF file.

    Each block of runs is simulated, timed and checked in one go, under the active scheduler, and
    streamed to disk. This process then reduces over seeds and draws. The file appears only once it
    is whole. If `simulate` had a ``store``, a summary that was cut short carries on from there.

    Parameters
    ----------
    runs : xarray.Dataset
        Simulated, loaded or imported runs.
    path : path, optional
        The file to write. Without one the result is returned in memory.
    claims, restart : optional
        As for `check`.
    law, exponent, window : optional
        As for `fit_rate`, which is given the first 200 seeds of each cell to pool.
    gap : float, default 1e-3
        The gap for hitting times: 1 - cos θ, or what `gap_of` made it.
    level : float, default 0.95
        The confidence level of every interval and test.
    progress : callable or False, optional
        Called as ``progress(stage, done, total)`` for the stages ``runs``, ``fits``, ``claims``
        and ``figures``. By default long work shows bars in a terminal or a notebook; False hides
        them.

    Returns
    -------
    xarray.DataTree
        The runs at the root, and the groups ``rates``, ``claims``, ``violations`` and ``figures``;
        where the sweep allows, also ``rates/variance_shares`` and ``rates/scaling``.
        On a finite training set, ``margins`` says which norm's margin a linear predictor
        approaches. ``network`` has a nonlinear network's last margin, alignment, norm and errors.
        Where no run has a direction to follow, ``rates`` is about the loss.
        Runs on a `TrainingSet`, or whose setting is not stated, have ``claims`` and ``violations``
        only for claims of your own. A parameter of yours
        that is named like a result, such as ``rate``, becomes ``rate_``.

    Raises
    ------
    ValueError, TypeError
        For a bad option or path, before anything runs.

    Examples
    --------
    >>> runs = dc.simulate(dc.Linear(4), dc.Flow(30), initialization=[0.6, -0.8], target=[0, 1])
    >>> found = dc.summarize(runs, claims="theorem5_lower")
    >>> found["violations"].reference_verdict.values.tolist()
    [['violated', 'holds']]
    """
    schema.require_runs(runs, gap=False)
    runs = training_sets.without_unused(runs)
    schema.require_runs(followed(runs))
    require_choice(progress)
    law, level = rules.choose("law", law, LAW_CHOICES), rules.FRACTION("level", level)
    options = Options(claims, restart, law, exponent, window, gap, level)
    runs = user_names.rename(runs, user_names.suffixed(runs, _GROUPS))
    options.require_suited(runs)
    runs = runs.assign_attrs({OPTIONS_ATTRIBUTE: options.to_json()})
    with reporting(progress) as report:
        if path is not None:
            target = paths.require_writable(path, runs.nbytes)
            _write(runs, target, options, report)
            return _open(target)
        with tempfile.TemporaryDirectory() as folder:
            _write(runs, target := Path(folder, "summary.nc"), options, report)
            with _open(target) as tree, locally():
                return computed(tree)
