"""Keep the blocks of lazy variables on this process's disk, and read them back in other blocks.

A ledger is a file of entries that only grows. Each has a checksum, so whatever a killed job wrote
whole is found by the next one, and the rest is computed again.
"""

import contextlib
import itertools
import struct
import tempfile
import threading
import uuid
import zlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import dask.array as da
import numpy as np
import xarray as xr
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from ..dataset import schema
from ..sweep.chunks import fill
from ..sweep.streaming import Region

# Takes a lazy variable and a name for it, and returns one with the same values.
Keep = Callable[[str, xr.Variable], xr.Variable]

_HEADER = struct.Struct("<16sQQ")  # What the block is, its length and its checksum.
_SUFFIX = ".ledger"
# Some kilobytes of text belong to each run.
_RUNS_PER_READ = 2048
_READ = "ledger-"


def as_it_is(name: str, variable: xr.Variable) -> xr.Variable:
    """Keep nothing, so that a variable is computed whenever it is read."""
    return variable


def kept(keep: Keep, group: str, variables: Mapping[Any, xr.Variable]) -> dict[str, xr.Variable]:
    """Keep each of some variables."""
    return {name: keep(f"{group}/{name}", variable) for name, variable in variables.items()}


def _entries(file: IO[bytes]) -> Iterator[tuple[bytes, int, int]]:
    """Yield the key, offset and length of each entry, up to the first that is not whole."""
    size = file.seek(0, 2)
    file.seek(0)
    while len(header := file.read(_HEADER.size)) == _HEADER.size:
        (key, length, checksum), offset = _HEADER.unpack(header), file.tell()
        if length > size - offset or xxh3_64_intdigest(key + file.read(length)) != checksum:
            return
        yield key, offset, length


class Ledger:
    """The blocks that this job and earlier ones have computed, and the variables still awaited."""

    def __init__(self, own: IO[bytes], earlier: list[IO[bytes]]) -> None:
        self._own, self._lock = own, threading.Lock()
        self._index = {key: (file, at, n) for file in earlier for key, at, n in _entries(file)}
        self._dtypes: dict[Hashable, np.dtype[Any]] = {}
        self.awaited: dict[Hashable, xr.Variable] = {}

    def _key(self, name: Hashable, region: Region) -> bytes:
        edges = [(part.start, part.stop) for part in region]
        return xxh3_128_digest(f"{name} {self._dtypes[name].str} {edges}".encode())

    def has(self, name: Hashable, region: Region) -> bool:
        """Tell whether a block is kept."""
        return self._key(name, region) in self._index

    def put(self, name: Hashable, region: Region, values: Any) -> None:
        """Keep a block."""
        key, contents = self._key(name, region), np.asarray(values, self._dtypes[name]).tobytes()
        if self._dtypes[name].kind == "U":
            contents = zlib.compress(contents, 1)
        with self._lock:
            offset = self._own.seek(0, 2) + _HEADER.size
            header = _HEADER.pack(key, len(contents), xxh3_64_intdigest(key + contents))
            self._own.write(header + contents)
            self._own.flush()
            self._index[key] = self._own, offset, len(contents)

    def get(self, name: Hashable, region: Region) -> Any:
        """Read a block."""
        (file, offset, length), dtype = self._index[self._key(name, region)], self._dtypes[name]
        with self._lock:
            file.seek(offset)
            contents = file.read(length)
        values = np.frombuffer(zlib.decompress(contents) if dtype.kind == "U" else contents, dtype)
        return values.reshape([part.stop - part.start for part in region])

    def keep(self, name: str, variable: xr.Variable) -> xr.Variable:
        """Await a lazy variable. Return its stand-in, to be read once all blocks are `put`."""
        if variable.chunks is None or variable.data.name.startswith(_READ):
            return variable
        self.awaited[name], self._dtypes[name] = variable, variable.dtype
        sizes = {str(dim): size for dim, size in variable.sizes.items()}
        swept = [dim for dim in sizes if dim not in (*schema.RUN_DIMS, "claim", "form")]
        lengths = sizes | fill(sizes, swept[::-1], _RUNS_PER_READ)
        edges = [np.cumsum([0, *lengths]).tolist() for lengths in variable.chunks]
        data = da.from_array(
            _Kept(self, name, edges, variable.shape, variable.dtype),
            tuple(lengths.values()),
            f"{_READ}{uuid.uuid4().hex}",
            meta=np.empty((0,) * variable.ndim, variable.dtype),
            fancy=False,
        )
        return variable.copy(deep=False, data=data)

    def take_awaited(self) -> dict[Hashable, xr.Variable]:
        """Hand over the variables whose blocks are now to be computed."""
        awaited, self.awaited = self.awaited, {}
        return awaited


@dataclass(frozen=True, eq=False)
class _Kept:
    """A variable in a ledger, as an array that dask can slice."""

    ledger: Ledger
    name: str
    edges: list[list[int]]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: Any) -> Any:
        # dask folds later selections into this one.
        key = (*key, *[slice(None)] * (self.ndim - len(key)))
        labels = [np.arange(size)[part] for size, part in zip(self.shape, key, strict=True)]
        result = np.empty([np.size(along) for along in labels], self.dtype)
        for overlaps in itertools.product(*map(_overlaps, self.edges, labels)):
            region, source, target = (tuple(overlap[i] for overlap in overlaps) for i in range(3))
            result[target] = self.ledger.get(self.name, region)[source]
        return result.reshape([along.size for along in labels if np.ndim(along)])


def _overlaps(edges: list[int], labels: Any) -> Iterator[tuple[slice, slice, slice]]:
    """Yield each block that holds some evenly spaced labels, their place in it and among them."""
    labels = np.atleast_1d(labels)
    blocks = np.searchsorted(edges, labels, side="right") - 1
    step = int(labels[1] - labels[0]) if labels.size > 1 else 1
    for block, first, count in zip(*np.unique(blocks, True, False, True), strict=True):
        start = labels[first] - edges[block]
        stop = start + count * step
        yield (
            slice(edges[block], edges[block + 1]),
            slice(start, stop if stop >= 0 else None, step),
            slice(first, first + count),
        )


@contextlib.contextmanager
def temporary(folder: Path) -> Iterator[Ledger]:
    """Lend a ledger that leaves nothing in the folder, however the job ends."""
    with tempfile.TemporaryFile(dir=folder) as own:
        yield Ledger(own, [])


@contextlib.contextmanager
def lasting(folder: Path) -> Iterator[Ledger]:
    """Lend a ledger that also knows what other jobs have put in the folder."""
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as files:
        earlier: list[IO[bytes]] = []
        for other in sorted(folder.glob(f"*{_SUFFIX}")):
            with contextlib.suppress(FileNotFoundError):  # It was empty, and its job has ended.
                earlier.append(files.enter_context(other.open("rb")))
        path = folder / f"{uuid.uuid4().hex}{_SUFFIX}"
        files.callback(_remove_if_empty, path)
        yield Ledger(files.enter_context(path.open("x+b")), earlier)


def _remove_if_empty(path: Path) -> None:
    with contextlib.suppress(OSError):
        if not path.stat().st_size:
            path.unlink()
