"""Write Datasets to netCDF4. Lazy ones are streamed, block by block, from this process alone."""

import contextlib
import datetime
import functools
import re
from collections.abc import Hashable, Iterator, Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import h5netcdf
import h5py
import netCDF4
import numpy as np
import xarray as xr
from xarray.backends import NetCDF4DataStore

from ..dataset import training_sets
from ..sweep.progress import ProgressChoice, reporting
from ..sweep.streaming import Progress, Receiver, Region, stream
from ..values.errors import BadTypeError, BadValueError
from . import checksum, encoding, netcdf
from .encoding import UNFINISHED_ATTRIBUTE, WIDTH_ATTRIBUTE
from .netcdf import LOCK
from .paths import PathLike, replacing
from .trial_read import MANIFEST_GROUP

Key = tuple[str, str]  # The path of a variable's group, and its name.
Groups = dict[str, netCDF4.Dataset]


@contextlib.contextmanager
def _writing(path: Path) -> Iterator[None]:
    """Hold the lock for writing, and say what the library's errors mean."""
    try:
        with LOCK:
            yield
    except (RuntimeError, OSError) as error:
        if not (isinstance(error, OSError) or re.search("HDF error|errno", str(error))):
            raise
        cause = " ".join(str(error).split())
        raise OSError(f"cannot write in {path.parent}; is the disk full? ({cause})") from None
    except AttributeError as error:
        if "name in use" not in str(error):
            raise
        raise BadValueError(
            "netCDF reserves the name of an attribute, such as _NCProperties; rename it"
        ) from None


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[netCDF4.Dataset]:
    """Open a file, which may be empty, for writing."""
    with _writing(path):
        root = netcdf.open_file(path, "a" if path.stat().st_size else "w")
    try:
        yield root
        with _writing(path):
            root.close()
    except BaseException:
        with contextlib.suppress(RuntimeError), LOCK:  # The first error is the one that matters.
            root.close()
        raise


def _create_text(path: Path, variables: Mapping[Key, xr.Variable]) -> None:
    """Create the variables of text, without a fill value.

    The netCDF library gives every string one. HDF5 then crashes when a process that has the file
    open also opens and closes it twice more, as a notebook easily does.
    """
    # The version is the netCDF library's own, whose headers have checksums.
    with _writing(path), h5netcdf.File(path, "a", libver="v108") as root:
        for (group, name), variable in variables.items():
            if variable.dtype.kind == "U":
                node = root if group == "/" else root[group]
                chunks = encoding.disk_chunk(variable) or None
                node.create_variable(name, variable.dims, h5py.string_dtype(), chunks=chunks)


@contextlib.contextmanager
def _with_variables(path: Path, variables: Mapping[Key, xr.Variable]) -> Iterator[Groups]:
    """Add variables to a file's groups, and keep it open. Lazy ones are created, but not filled."""
    encoded = {key: encoding.encode_variable(key[1], v) for key, v in variables.items()}
    if any(variable.dtype.kind == "U" for variable in encoded.values()):
        _create_text(path, encoded)
    with _opened(path) as root:
        with _writing(path):
            groups = netcdf.walk(root)
            for group, node in groups.items():
                its = {name: v for (owner, name), v in encoded.items() if owner == group}
                NetCDF4DataStore(node, mode="a", lock=LOCK).store(its, {})
            root.sync()
            netcdf.limit_caches(root)
        yield groups


def _create_groups(path: Path, groups: Mapping[str, xr.Dataset]) -> None:
    """Create groups with their dimensions and attributes, and mark the file as unfinished."""
    with _opened(path) as root, _writing(path):
        root.setncattr(UNFINISHED_ATTRIBUTE, 1)
        if "/" in groups:  # The Dataset's own attributes take the place of these.
            now = f"{datetime.datetime.now(datetime.UTC):%Y-%m-%dT%H:%M:%SZ}"
            history = f"{now} {encoding.WRITTEN_BY} {metadata.version('dirconv_xr')}"
            root.setncatts({"Conventions": encoding.CONVENTIONS, "history": history})
        for group, data in groups.items():
            node = root if group == "/" else root.createGroup(group)
            node.setncatts(data.attrs)
            for dim, size in data.sizes.items():
                node.createDimension(str(dim), size)


def _write_block(stored: netCDF4.Variable, region: Region, values: Any) -> None:
    values = np.asarray(values, object if stored.dtype is str else stored.dtype)
    if stored.dtype is str:
        encoding.require_text(stored.name, "".join(values.flat))
        # A lazy array may understate the width of its text.
        if (width := max(map(len, values.flat), default=0)) > stored.getncattr(WIDTH_ATTRIBUTE):
            stored.setncattr(WIDTH_ATTRIBUTE, width)
    stored.set_auto_maskandscale(False)
    if values.size:
        stored[(*region, ...)] = values


@contextlib.contextmanager
def adding_groups(
    path: Path, groups: Mapping[str, xr.Dataset], *, last: bool = True
) -> Iterator[tuple[dict[Hashable, xr.Variable], Receiver]]:
    """Add groups to a file, which may be empty; the root group is ``"/"``.

    Yields their lazy variables, and the receiver that the caller must `stream` those to.
    The file is marked as unfinished until the ``last`` groups are written.
    """
    for data in groups.values():
        encoding.require_names(data)
    groups = {f"/{g.strip('/')}": encoding.with_file_attributes(d) for g, d in groups.items()}
    variables = {(g, str(name)): v for g, d in groups.items() for name, v in d.variables.items()}
    lazy = {key: v for key, v in variables.items() if v.chunks is not None}
    # How objects and dates are stored depends on all their values, so they are written last.
    buffers: dict[Key, Any] = {
        k: np.empty(v.shape, v.dtype) for k, v in lazy.items() if not encoding.can_stream(v)
    }

    def receive(key: Any, region: Region, values: Any) -> None:
        if key in buffers:
            buffers[key][(*region, ...)] = values
        else:
            with _writing(path):
                _write_block(nodes[key[0]].variables[key[1]], region, values)

    _create_groups(path, groups)
    with _with_variables(path, {k: v for k, v in variables.items() if k not in buffers}) as nodes:
        yield dict(lazy.items()), receive
    buffered = {key: xr.Variable(lazy[key].dims, buffers[key], lazy[key].attrs) for key in buffers}
    with _with_variables(path, buffered) as nodes, _writing(path):
        if last:
            nodes["/"].delncattr(UNFINISHED_ATTRIBUTE)
    if last:
        with _writing(path):
            checksum.append(path)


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
    alone, with a checksum. The file appears only once it is whole: whatever fails, an existing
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
        groups.pop(MANIFEST_GROUP, None)  # Plain xarray shows it, and it would be stale.
    elif isinstance(runs, xr.Dataset):
        groups = {"/": training_sets.without_unused(runs)}
    else:
        raise BadTypeError(f"runs must be a Dataset or a DataTree; got {type(runs).__name__}")
    size = sum(data.nbytes for data in groups.values())
    with reporting(progress) as report, replacing(path, size) as partial:
        write_groups(partial, groups, functools.partial(report, "blocks"))
