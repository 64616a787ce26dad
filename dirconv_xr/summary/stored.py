"""Put the blocks of lazy variables into a store, and read them back in other blocks.

A summary reduces each block of runs as it is simulated, and only later over seeds. What lies
between can be larger than memory, and a killed job should not compute it again.
"""

import itertools
import uuid
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr
from xxhash import xxh3_128_hexdigest

from ..dataset import schema
from ..sweep.chunks import fill
from ..sweep.store_files import Section
from ..sweep.streaming import Region

# Takes a lazy variable and a name for it, and returns one with the same values, which may read
# them from a store.
Keep = Callable[[str, xr.Variable], xr.Variable]

# Some kilobytes of text belong to each run.
_RUNS_PER_READ = 2048
_READ = "stored-"  # Begins the dask name of a variable that is read from a store.


def keep_nothing(name: str, variable: xr.Variable) -> xr.Variable:
    """Keep nothing, so that a variable is computed whenever it is read."""
    return variable


def kept(keep: Keep, group: str, variables: Mapping[Any, xr.Variable]) -> dict[str, xr.Variable]:
    """Apply ``keep`` to each variable, under the name ``group/name``."""
    return {name: keep(f"{group}/{name}", variable) for name, variable in variables.items()}


class StoredVariables:
    """Lazy variables whose blocks lie in one section of a store, or are still to be put there."""

    def __init__(self, folder: Path) -> None:
        self._section = Section(folder)
        self._dtypes: dict[Hashable, np.dtype[Any]] = {}
        self._pending: dict[Hashable, xr.Variable] = {}

    def _key(self, name: Hashable, region: Region) -> bytes:
        edges = [(part.start, part.stop) for part in region]
        return xxh3_128_hexdigest(f"{name} {self._dtypes[name].str} {edges}".encode()).encode()

    def has(self, name: Hashable, region: Region) -> bool:
        """Tell whether a block is stored and whole."""
        return bool(self._section.fetch([self._key(name, region)]))

    def put(self, name: Hashable, region: Region, values: Any) -> None:
        """Store a block."""
        block = np.asarray(values, self._dtypes[name]).reshape([p.stop - p.start for p in region])
        self._section.keep({self._key(name, region): {"values": block}})

    def get(self, name: Hashable, region: Region) -> Any:
        """Read a block."""
        if not (found := self._section.fetch([key := self._key(name, region)])):
            raise OSError(f"the store lost a block of {name} while it was in use; run this again")
        return np.asarray(found[key]["values"])

    def keep(self, name: str, variable: xr.Variable) -> xr.Variable:
        """Note a variable as pending. Return one that reads its blocks, once all are `put`."""
        if variable.chunks is None or variable.data.name.startswith(_READ):
            return variable
        self._pending[name], self._dtypes[name] = variable, variable.dtype
        sizes = {str(dim): size for dim, size in variable.sizes.items()}
        swept = [dim for dim in sizes if dim not in (*schema.RUN_DIMS, "claim", "form")]
        lengths = sizes | fill(sizes, swept[::-1], _RUNS_PER_READ)
        edges = [np.cumsum([0, *lengths]).tolist() for lengths in variable.chunks]
        data = da.from_array(
            _StoredArray(self, name, edges, variable.shape, variable.dtype),
            tuple(lengths.values()),
            f"{_READ}{uuid.uuid4().hex}",
            meta=np.empty((0,) * variable.ndim, variable.dtype),
            fancy=False,
        )
        return variable.copy(deep=False, data=data)

    def take_pending(self) -> dict[Hashable, xr.Variable]:
        """Hand over the variables whose blocks are now to be computed."""
        pending, self._pending = self._pending, {}
        return pending


@dataclass(frozen=True, eq=False)
class _StoredArray:
    """A stored variable, as an array that dask can slice."""

    variables: StoredVariables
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
            result[target] = self.variables.get(self.name, region)[source]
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
