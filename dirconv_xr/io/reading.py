"""Open result files lazily. Opening a file never runs code."""

import contextlib
import numbers
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dask.array as da
import netCDF4
import numpy as np
import xarray as xr

from ..dataset import schema
from ..sweep.chunks import RECORDS_PER_BLOCK, fill
from ..values import rules
from ..values.errors import BadValueError
from . import handles, manifest
from .hdf5_hazards import Hazard, hazards
from .paths import PathLike, as_path, is_being_written
from .writing import UNFINISHED_ATTRIBUTE
from .xarray_internals import LOCK

_SIGNATURES = (b"\x89HDF\r\n\x1a\n", b"CDF\x01", b"CDF\x02", b"CDF\x05")
_SUMMARY_DIMS = ("claim", "form", "figure", "byte")
_PACKING = {"_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned"}
_STORAGE = {*_PACKING, "_Encoding", "dtype", "coordinates"}


def is_netcdf(path: Path) -> bool:
    """Tell a netCDF file by its first bytes."""
    with path.open("rb") as file:
        return file.read(8).startswith(_SIGNATURES)


def _damaged(path: Path, cause: object) -> BadValueError:
    return BadValueError(f"{path} is truncated or damaged; copy it or run it again ({cause})")


def _mismatch(path: Path, name: str) -> BadValueError:
    return _damaged(path, f"{name} does not match its digest; editing in place does this too")


@contextlib.contextmanager
def _opened(path: Path, file: handles.Handle) -> Iterator[netCDF4.Dataset]:
    """Lend the open file under the lock, and name what the library's errors mean."""
    try:
        with LOCK:
            yield file.acquire()
    except UnicodeDecodeError as error:
        raise _damaged(path, error) from None
    except OSError as error:
        if (error.errno or 0) > 0:  # The system's, such as too many open files.
            raise
        raise _damaged(path, error.strerror or error) from None
    except (RuntimeError, AttributeError) as error:
        if not str(error).startswith("NetCDF:"):
            raise
        raise _damaged(path, error) from None


def groups(path: PathLike, searched: int = 2**25) -> list[str]:
    """List a result file's groups, after checking that this version can read it.

    Only the first ``searched`` bytes are searched for hazards to HDF5, so that opening stays quick.
    """
    file = as_path("path", path)
    if not file.exists():
        raise FileNotFoundError(f"there is no file {file}")
    if file.is_file() and is_being_written(file):
        raise BadValueError(f"{file} is open for writing; wait for that program, or close it there")
    if not file.is_file() or not is_netcdf(file):
        empty = file.is_file() and file.stat().st_size < 8
        cause = "empty or truncated" if empty else "not a netCDF file, or is damaged"
        raise BadValueError(f"{file} is {cause}")
    seen = hazards(file, searched)
    if broken := seen - {Hazard.TINY_CHUNK}:
        raise _damaged(file, min(hazard.value for hazard in broken))
    handle = handles.Handle(file)
    with _opened(file, handle) as root:
        attributes, names, found = root.__dict__, set(root.variables), list(handles.walk(root))
    if UNFINISHED_ATTRIBUTE in attributes:
        raise BadValueError(f"{file} is unfinished: the process that was writing it stopped")
    # xarray drops attributes in some operations, so the variables may vouch for a study too.
    version = attributes.get(
        schema.VERSION_ATTRIBUTE, 1 if {"log_gap", "source"} <= names else None
    )
    if not isinstance(version, numbers.Real):
        raise BadValueError(f"{file} is a netCDF file, but not a study of dirconv_xr")
    if version > schema.FORMAT_VERSION:  # type: ignore[operator]
        raise BadValueError(
            f"{file} has the newer format version {version}, and this dirconv_xr reads up to "
            f"{schema.FORMAT_VERSION}; upgrade dirconv_xr"
        )
    with _opened(file, handle) as root:
        listed = manifest.read(root)
    if listed and Hazard.TINY_CHUNK in seen:  # All our chunks of numbers have a checksum.
        raise _damaged(file, Hazard.TINY_CHUNK.value)
    if lost := listed.keys() - found:
        raise _damaged(file, f"the group {min(lost)} is lost")
    return [name[1:] for name in found if name not in ("/", f"/{manifest.GROUP}")]


def without_digests(path: Path) -> list[str] | None:
    """List the variables that were added to a file later, or return None if it has no digests."""
    with _opened(path, handles.Handle(path)) as root:
        sections = manifest.read(root)
        unlisted = [
            f"{group}/{name}".lstrip("/")
            for group, node in handles.walk(root).items()
            for name in node.variables
            if group != f"/{manifest.GROUP}"
            and not (group in sections and name in sections[group].entries)
        ]
    return unlisted if sections else None


@dataclass(frozen=True)
class _Stored:
    """A variable on disk, as dask reads it: verified, decoded, and with text of a fixed width."""

    path: Path
    file: handles.Handle
    group: str
    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    disk_chunks: dict[str, int]
    attributes: dict[str, Any]
    # The last axis of a character array, which is no dimension of the text.
    characters: tuple[int, ...]
    entry: manifest.Entry | None
    dtype: np.dtype[Any] | None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def _read(self, region: tuple[slice, ...]) -> Any:
        with _opened(self.path, self.file) as root:
            stored = handles.walk(root)[self.group].variables[self.name]
            # The default would keep 64 MB of each variable, which is read only once.
            if self.disk_chunks and stored.get_var_chunk_cache()[0] > 2**22:
                stored.set_var_chunk_cache(size=2**22)
            values = handles.read_raw(stored, region or ...)
            return np.asarray(values, object if stored.dtype is str else None)

    def _read_verified(self, region: tuple[slice, ...], entry: manifest.Entry) -> Any:
        """Read whole chunks, one at a time, and keep of each what lies in the region."""
        result = None
        for number, extent in manifest.chunks_within(
            region, entry.chunk, self.shape + self.characters
        ):
            values = self._read(extent)
            if manifest.digest(values) != entry.digests[number]:
                raise _mismatch(self.path, self.name)
            if result is None:
                result = np.empty([part.stop - part.start for part in region], values.dtype)
            result[_overlap(region, extent)] = values[_overlap(extent, region)]
        return result

    def _decode(self, values: Any) -> Any:
        if self.characters:
            joined = np.ascontiguousarray(values).view(f"S{values.shape[-1]}")[..., 0]
            try:
                return np.strings.decode(joined, "utf-8")
            except UnicodeDecodeError as error:
                raise _damaged(self.path, error) from None
        if values.dtype.kind == "O":
            return values.astype(str)
        if packing := {key: self.attributes[key] for key in _PACKING & self.attributes.keys()}:
            values = xr.decode_cf(xr.Dataset({"packed": (self.dims, values, packing)}))["packed"]
        return np.asarray(values, bool if self.attributes.get("dtype") == "bool" else None)

    def __getitem__(self, key: tuple[int | slice, ...]) -> Any:
        wanted = [range(size)[part] for part, size in zip(key, self.shape, strict=True)]
        spans = [range(w, w + 1) if isinstance(w, int) else w for w in wanted]
        if not all(spans):
            shape = [len(w) for w in wanted if isinstance(w, range)]
            return np.empty(shape, self.dtype or str)
        region = tuple(slice(min(s[0], s[-1]), max(s[0], s[-1]) + 1) for s in spans)
        region += tuple(slice(0, size) for size in self.characters)
        raw = self._read_verified(region, self.entry) if self.entry else self._read(region)
        steps = [0 if isinstance(w, int) else slice(None, None, w.step) for w in wanted]
        return np.asarray(self._decode(raw)[(*steps, ...)], self.dtype)

    def whole(self) -> Any:
        return self[(slice(None),) * self.ndim]


def _overlap(region: tuple[slice, ...], other: tuple[slice, ...]) -> tuple[Any, ...]:
    """Index, within a region, what it shares with another."""
    pairs = zip(region, other, strict=True)
    return (*(slice(max(b.start - a.start, 0), b.stop - a.start) for a, b in pairs), ...)


def _describe(
    path: Path, file: handles.Handle, stored: netCDF4.Variable, entry: manifest.Entry | None
) -> _Stored:
    if entry and manifest.header_digest(stored) != entry.header:
        raise _mismatch(path, stored.name)
    ndim = stored.ndim - 1 if stored.dtype == "S1" and stored.ndim else stored.ndim
    dims, shape, characters = stored.dimensions[:ndim], stored.shape[:ndim], stored.shape[ndim:]
    lengths = stored.chunking()
    chunks = dict(zip(dims, lengths, strict=False)) if isinstance(lengths, list) else {}
    group, attributes = stored.group().path, stored.__dict__
    found = _Stored(
        path, file, group, stored.name, dims, shape, chunks, attributes, characters, entry, None
    )
    # Packed or masked numbers take another type as they are decoded.
    if entry and not (np.dtype(entry.dtype).kind in "iuf" and _PACKING & attributes.keys()):
        return replace(found, dtype=np.dtype(entry.dtype))
    if characters and stored.dimensions[-1].endswith("_padded"):  # Format 1: 4 bytes a character.
        return replace(found, dtype=np.dtype(f"U{characters[0] // 4}"))
    if characters or stored.dtype is str:
        return found
    return replace(found, dtype=found._decode(np.empty((0,) * ndim, stored.dtype)).dtype)


def _block_lengths(variables: Mapping[str, _Stored]) -> dict[str, int]:
    """Choose blocks of whole runs and bounded size, which follow the chunks on disk."""
    sizes = {d: n for v in variables.values() for d, n in zip(v.dims, v.shape, strict=True)}
    dims = [dim for dim in sizes if dim not in (*schema.RUN_DIMS, *_SUMMARY_DIMS)]
    largest = max(variables.values(), key=lambda variable: np.prod(variable.shape), default=None)
    on_disk = largest.disk_chunks if largest else {}
    order = sorted(dims, key=lambda dim: on_disk.get(dim, 1) / max(sizes[dim], 1))[::-1]
    per_run = sizes.get("time", 1) * sizes.get("neuron", 1)
    return fill(sizes, order, RECORDS_PER_BLOCK // max(per_run, 32))


def _variable(stored: _Stored, lengths: Mapping[str, int] | None = None) -> xr.Variable:
    """Leave a variable on disk, in blocks of these lengths, or without them read it now."""
    ticks = stored.dtype is not None and stored.dtype.kind in "Mm"
    hidden = _STORAGE | {"units", "calendar"} if ticks else _STORAGE
    attributes = {key: value for key, value in stored.attributes.items() if key not in hidden}
    if lengths is None or 0 in stored.shape:
        return xr.Variable(stored.dims, stored.whole(), attributes)
    if stored.dtype is None:  # Only reading another program's text tells its width.
        stored = replace(stored, dtype=stored.whole().dtype)
    chunks = tuple(lengths.get(dim, -1) for dim in stored.dims)
    meta = np.empty((0,) * stored.ndim, stored.dtype)
    data = da.from_array(stored, chunks, f"load-{uuid.uuid4().hex}", meta=meta, fancy=False)
    return xr.Variable(stored.dims, data, attributes)


def open_group(path: Path, group: str = "/") -> xr.Dataset:
    """Open a group of a file that is known to be readable. Only its coordinates are read now."""
    file, group = handles.Handle(path), f"/{group.strip('/')}"
    with _opened(path, file) as root:
        node, section = handles.walk(root)[group], manifest.read(root).get(group)
        entries, attributes = section.entries if section else {}, node.__dict__
        if section and (
            manifest.header_digest(node) != section.header or entries.keys() - node.variables.keys()
        ):
            raise _mismatch(path, f"the group {group}")
        names = dict.fromkeys([*entries, *node.variables])  # In the order in which they were saved.
        found = {n: _describe(path, file, node.variables[n], entries.get(n)) for n in names}
    lists = [attributes, *(stored.attributes for stored in found.values())]
    named = {name for its in lists for name in str(its.get("coordinates", "")).split()}
    named |= {name for name, entry in entries.items() if entry.is_coordinate}
    coordinates = {n: _variable(v) for n, v in found.items() if n in named or v.dims == (n,)}
    data = {name: stored for name, stored in found.items() if name not in coordinates}
    lengths, hidden = _block_lengths(data), ["coordinates", *(section.added if section else [])]
    result = xr.Dataset(
        {name: _variable(stored, lengths) for name, stored in data.items()},
        coordinates,
        {key: value for key, value in attributes.items() if key not in hidden},
    )
    result.set_close(file.close)
    return result


def load(path: PathLike, group: str | None = None) -> xr.Dataset:
    """Open a result file as a lazy Dataset.

    Parameters
    ----------
    path : path
        A file from `save`, `summarize` or ``dirconv run``, or runs written by ``to_netcdf``.
    group : str, optional
        A group of `summarize`, such as ``"rates"`` or ``"rates/scaling"``. The default is the runs.

    Returns
    -------
    xarray.Dataset
        Its data is read, and checked against the file's digests, when it is computed.

    Raises
    ------
    ValueError
        If the file is damaged, is not a study, or has a newer format version.
    """
    available = groups(path)
    name = None if group is None else rules.text("group", group).strip("/")
    if name and name not in available:
        if not available:
            raise BadValueError(f"{path} has runs but no group {name!r}; summarize them to get one")
        raise rules.unknown("group", name, available)
    return open_group(as_path("path", path), name or "/")
