"""`summarize`: the runs and what is learnt from them, in one file."""

import contextlib
import functools
import tempfile
from collections.abc import Callable
from pathlib import Path

import xarray as xr

from ..analysis.claims.verdicts import Restart
from ..analysis.rates.fits import LAW_CHOICES
from ..core import rules
from ..core.errors import BadTypeError
from ..dataset import schema
from ..io import paths, reading
from ..io.studies import OPTIONS_ATTRIBUTE
from ..io.writing import write_groups
from ..plot.estimates import DEFAULT_GAP
from ..sweep.local import computed, locally
from ..theory import catalogue
from . import gallery
from .across_groups import across_groups
from .groups import Options, summary_groups

StageProgress = Callable[[str, int, int], None]

# A thread holds the margins of one block and their temporaries, about 200 MB.
_THREADS = 1


def _reduce(path: Path, groups: dict[str, xr.Dataset], progress: StageProgress) -> None:
    """Write the rates, then the rest. Together, verdicts would pile up behind unrelated reads."""
    others = {name: group for name, group in groups.items() if name != "rates"}
    write_groups(path, {"rates": groups["rates"]}, functools.partial(progress, "fits"))
    if others:
        write_groups(path, others, functools.partial(progress, "claims"))


def _write(runs: xr.Dataset, target: Path, options: Options, progress: StageProgress) -> None:
    with (
        paths.replacing(target, runs.nbytes) as partial,
        paths.scratch(target) as reduced,
        contextlib.ExitStack() as stack,
    ):
        write_groups(partial, {"/": runs}, functools.partial(progress, "runs"), last=False)
        # A cluster's workers may not see this folder, so the rest happens here.
        stack.enter_context(locally(_THREADS))
        # A file cannot be extended while it is being read, so the groups go through another.
        with reading.open_group(partial) as stored:
            lazy = summary_groups(stored, options)
            _reduce(reduced, lazy, progress)
            groups = {name: stack.enter_context(reading.open_group(reduced, name)) for name in lazy}
            groups |= across_groups(stored, groups["rates"], options.level)
            drawn = gallery.figures(stored, groups, options, functools.partial(progress, "figures"))
        write_groups(partial, groups | {"figures": drawn})


def _open(path: Path) -> xr.DataTree:
    groups = {name: reading.open_group(path, name) for name in ["/", *reading.groups(path)]}
    tree = xr.DataTree.from_dict(groups)
    for name, group in groups.items():
        tree[name].set_close(group.close)
    return tree


def summarize(
    runs: xr.Dataset,
    path: paths.PathLike | None = None,
    *,
    claims: catalogue.Claims | None = None,
    restart: Restart = None,
    law: str = "stretched",
    exponent: float | None = None,
    window: tuple[float, float] | None = None,
    gap: float = DEFAULT_GAP,
    level: float = 0.95,
    progress: StageProgress | None = None,
) -> xr.DataTree:
    """Compute the runs, fit them, check them and draw them, into one netCDF file.

    Each run is simulated once, under the active scheduler, and streamed to disk. The summaries
    are reduced from there by this process, block by block. The file appears only once it is whole.

    Parameters
    ----------
    runs : xarray.Dataset
        Simulated, loaded or imported runs.
    path : path, optional
        The file to write. Without one the result is returned in memory.
    claims, restart : optional
        As for `check`.
    law, exponent, window : optional
        As for `fit_rate`.
    gap : float, default 1e-3
        The gap for hitting times: 1 - cos θ, or what `gap_of` made it.
    level : float, default 0.95
        The confidence level of every interval and test.
    progress : callable, optional
        Called as ``progress(stage, done, total)`` for the stages ``runs``, ``fits``, ``claims``
        and ``figures``.

    Returns
    -------
    xarray.DataTree
        The runs at the root, and the groups ``rates``, ``claims``, ``violations`` and ``figures``;
        where the sweep allows, also ``rates/variance_shares`` and ``rates/scaling``.
        Imported runs whose setting is not stated have no ``claims`` or ``violations``.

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
    schema.require_runs(runs)
    if progress is not None and not callable(progress):
        raise BadTypeError(
            rules.complaint("progress", "a function of (stage, done, total)", progress)
        )
    law, level = rules.choose("law", law, LAW_CHOICES), rules.FRACTION("level", level)
    options = Options(claims, restart, law, exponent, window, gap, level)
    options.require_suited(runs)
    runs = runs.assign_attrs({OPTIONS_ATTRIBUTE: options.to_json()})
    progress = progress or (lambda stage, done, total: None)
    if path is not None:
        target = paths.require_writable(path, runs.nbytes)
        _write(runs, target, options, progress)
        return _open(target)
    with tempfile.TemporaryDirectory() as folder:
        _write(runs, target := Path(folder, "summary.nc"), options, progress)
        with _open(target) as tree, locally():
            return computed(tree)
