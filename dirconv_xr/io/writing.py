"""Write Datasets to netCDF4, streaming lazy ones from a single writer."""

import contextlib
import datetime
import functools
import re
from collections.abc import Hashable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from ..dataset import schema
from ..sweep.progress import ProgressChoice, reporting
from ..sweep.streaming import Progress, Receiver, Region, stream
from ..values.errors import BadTypeError
from . import manifest
from .encoding import (
    CACHE_BYTES,
    create_strings,
    define,
    encodable,
    put,
    require_names,
    set_attributes,
)
from .handles import open_netcdf, walk
from .paths import PathLike, replacing
from .xarray_internals import LOCK

UNFINISHED_ATTRIBUTE = "dirconv_unfinished"
# As netCDF4 words it, and as h5py passes on the system's error.
_FAILED_WRITE = re.compile("NetCDF: HDF error|(?<=error message = ')[^']+")


@contextlib.contextmanager
def _library(path: Path) -> Iterator[None]:
    """Take the lock on the C library, and name what its failure to write means."""
    try:
        with LOCK:
            yield
    except (RuntimeError, OSError) as error:
        if not (cause := _FAILED_WRITE.search(str(error))):
            raise
        raise OSError(f"cannot write in {path.parent}; is the disk full? ({cause[0]})") from None


def _with_cf_attributes(data: xr.Dataset) -> xr.Dataset:
    """List on each variable its coordinates, and on the group those of no variable."""
    data = data.copy()
    # A list is separated by spaces, so only the manifest can tell of a name that has one.
    auxiliary = [str(n) for n in data.coords if n not in data.dims and len(str(n).split()) == 1]
    unlisted = set(auxiliary)
    for name in data.data_vars:
        variable = data.variables[name]
        if its := [n for n in auxiliary if set(data.variables[n].dims) <= set(variable.dims)]:
            variable.attrs["coordinates"] = " ".join(its)
            unlisted -= set(its)
    if unlisted:
        data.attrs["coordinates"] = " ".join(sorted(unlisted))
    data.attrs.pop(UNFINISHED_ATTRIBUTE, None)
    return data.assign_attrs({schema.VERSION_ATTRIBUTE: schema.FORMAT_VERSION})


class _GroupWriter:
    """One group on its way to disk. Lazy variables arrive block by block."""

    def __init__(self, data: xr.Dataset) -> None:
        require_names(data)
        self.data = _with_cf_attributes(data)
        self.variables = {str(n): encodable(n, v) for n, v in self.data.variables.items()}
        self.lazy = {name: v for name, v in self.variables.items() if v.chunks is not None}
        self.chunks: dict[str, dict[int, manifest.Chunk]] = {name: {} for name in self.variables}
        # How objects and scalar text are stored depends on their values, so they are gathered.
        self.gathered: dict[str, Any] = {
            name: np.empty(v.shape, object)
            for name, v in self.lazy.items()
            if v.dtype.kind == "O" or (v.dtype.kind == "U" and not v.ndim)
        }

    def start(self, group: netCDF4.Dataset) -> None:
        now = datetime.datetime.now(datetime.UTC)
        history = f"{now:%Y-%m-%dT%H:%M:%SZ} written by dirconv_xr {metadata.version('dirconv_xr')}"
        defaults = {"Conventions": "CF-1.11", "history": history} if group.path == "/" else {}
        self.added = [key for key in defaults if key not in self.data.attrs]
        set_attributes(group, defaults | self.data.attrs)
        for dim, size in self.data.sizes.items():
            group.createDimension(str(dim), size)

    def known(self) -> dict[str, xr.Variable]:
        """Return the variables whose type on disk is known from the start."""
        return {name: v for name, v in self.variables.items() if name not in self.gathered}

    def receive(self, group: netCDF4.Dataset, name: str, region: Region, values: Any) -> None:
        if name in self.gathered:
            self.gathered[name][(*region, ...)] = values
        else:
            stored = group.variables[name]
            self.chunks[name] |= manifest.whole_chunks(stored, region, put(stored, region, values))

    def settle(self) -> dict[str, xr.Variable]:
        """Return the gathered variables, once all their blocks have arrived."""
        for name, values in self.gathered.items():
            lazy = self.lazy[name]
            whole = xr.Variable(lazy.dims, values.astype(lazy.dtype), lazy.attrs)
            self.variables[name] = encodable(name, whole)
        return {name: self.variables[name] for name in self.gathered}

    def section(self, group: netCDF4.Dataset) -> manifest.Section:
        entries = {
            name: manifest.entry(
                group.variables[name], v.dtype, name in self.data.coords, self.chunks[name]
            )
            for name, v in self.variables.items()
        }
        return manifest.Section(manifest.header_digest(group), self.added, entries)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[dict[str, netCDF4.Dataset]]:
    """Lend a file's groups by their paths, for writing."""
    with _library(path):
        file = open_netcdf(path, "a" if path.stat().st_size else "w")
    try:
        with _library(path):
            nodes = walk(file)
            for node in nodes.values():
                for stored in node.variables.values():
                    stored.set_var_chunk_cache(size=CACHE_BYTES)
        yield nodes
        with _library(path):
            file.close()
    except BaseException:
        with contextlib.suppress(RuntimeError), LOCK:  # The first error is the one that matters.
            file.close()
        raise


@contextlib.contextmanager
def _extended(
    path: Path, groups: Mapping[str, Mapping[str, xr.Variable]]
) -> Iterator[dict[str, netCDF4.Dataset]]:
    """Add variables to groups, and lend all groups for writing."""
    with _library(path):
        create_strings(path, groups)
    with _opened(path) as nodes:
        with _library(path):
            for group, variables in groups.items():
                for name, variable in variables.items():
                    define(nodes[group], name, variable)
            nodes["/"].sync()
        yield nodes


@contextlib.contextmanager
def adding_groups(
    path: Path, groups: Mapping[str, xr.Dataset], *, last: bool = True
) -> Iterator[tuple[dict[Hashable, xr.Variable], Receiver]]:
    """Add groups to a file, which may be empty; the root group is ``"/"``.

    Yields their lazy variables, and the receiver that the caller must `stream` those to.
    The file is marked as unfinished until the ``last`` groups are written.
    """
    writers = {f"/{name.strip('/')}": _GroupWriter(data) for name, data in groups.items()}
    with _opened(path) as nodes, _library(path):
        nodes["/"].setncattr(UNFINISHED_ATTRIBUTE, 1)
        for group, writer in writers.items():
            writer.start(nodes.get(group) or nodes["/"].createGroup(group))
    with _extended(path, {group: writer.known() for group, writer in writers.items()}) as nodes:

        def receive(key: Any, region: Region, values: Any) -> None:
            group, name = key
            with _library(path):
                writers[group].receive(nodes[group], name, region, values)

        lazy: dict[Hashable, xr.Variable] = {
            (group, name): variable
            for group, writer in writers.items()
            for name, variable in writer.lazy.items()
        }
        yield lazy, receive
    gathered = {group: writer.settle() for group, writer in writers.items()}
    with _extended(path, gathered) as nodes, _library(path):
        sections = {group: writer.section(nodes[group]) for group, writer in writers.items()}
        manifest.extend(nodes["/"], sections)
        if last:
            nodes["/"].delncattr(UNFINISHED_ATTRIBUTE)


def write_groups(
    path: Path,
    groups: Mapping[str, xr.Dataset],
    progress: Progress | None = None,
    *,
    last: bool = True,
) -> None:
    """Add groups, computing their lazy variables together so that what they share is made once."""
    with adding_groups(path, groups, last=last) as (lazy, receive):
        stream(lazy, receive, progress)


def save(
    runs: xr.Dataset | xr.DataTree, path: PathLike, *, progress: ProgressChoice = None
) -> None:
    """Write runs, or any result of the analysis, to a netCDF4 file.

    Lazy data is computed block by block under the active scheduler, and written by this process
    alone, with digests. The file appears only once it is whole: whatever fails, an existing
    file at ``path`` stays as it was. It opens with plain xarray or ``ncdump``.

    Parameters
    ----------
    runs : xarray.Dataset or xarray.DataTree
        What to save.
    path : path
        The file, in a folder that exists.
    progress : callable or False, optional
        Called as ``progress("blocks", done, total)``. By default long work shows a bar in a
        terminal or a notebook; False hides it.

    Raises
    ------
    ValueError
        Before anything runs, if the folder is missing or the disk too small.
    """
    if isinstance(runs, xr.DataTree):
        groups = {node.path: node.to_dataset() for node in runs.subtree}
        groups.pop(f"/{manifest.GROUP}", None)  # From plain xarray, and stale.
    elif isinstance(runs, xr.Dataset):
        groups = {"/": runs}
    else:
        raise BadTypeError(f"runs must be a Dataset or a DataTree; got {type(runs).__name__}")
    size = sum(data.nbytes for data in groups.values())
    with reporting(progress) as report, replacing(path, size) as partial:
        write_groups(partial, groups, functools.partial(report, "blocks"))
