"""The task that calls a user's training function for one block of runs."""

import contextlib
import itertools
import time
from collections.abc import Callable, Generator, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..compiling.threads import serial_blas
from ..dataset.measurements import to_status
from ..engines.interrupt import interruptible
from ..sweep.store import Measured, Store
from ..values.caching import cached_property
from ..values.value import digest
from . import global_seeds
from .arguments import Argument
from .returns import Returns

# Quick runs share a file of the store. A killed job loses no more than this of its finished work.
_SECONDS_UNSTORED = 1.0

Cell = Mapping[str, int]  # The index of each argument's value.


@dataclass(frozen=True, eq=False)
class Calls:
    """All that tasks need."""

    train: Callable[..., Any]
    name: str
    arguments: Mapping[str, Argument]
    dims: list[str]
    chunks: tuple[tuple[int, ...], ...]
    returns: Returns
    store: Store | None
    # The store keeps what the function returned, so that neither another target nor an upgrade of
    # this package makes it run again.
    shelf: str
    # Of each argument's values, taken before any call could change them.
    store_keys: Mapping[str, list[str]]

    @property
    def sizes(self) -> dict[str, dict[str, int]]:
        """The dimensions of each variable, within one run."""
        return self.returns.sizes

    @cached_property
    def _edges(self) -> list[list[int]]:
        return [[0, *itertools.accumulate(lengths)] for lengths in self.chunks]

    def _cells(self, block_id: tuple[int, ...]) -> Iterator[Cell]:
        ranges = (range(e[i], e[i + 1]) for e, i in zip(self._edges, block_id, strict=True))
        for position in itertools.product(*ranges):
            index: dict[Any, int] = dict(zip(self.dims, position, strict=True))
            yield {name: index.get(argument.dim, 0) for name, argument in self.arguments.items()}

    def _key(self, cell: Cell) -> bytes:
        return digest(repr(sorted((n, self.store_keys[n][i]) for n, i in cell.items()))).encode()

    def _call(self, cell: Cell) -> Measured:
        shown = (f"{name}={self.arguments[name].labels[i]!r}" for name, i in cell.items())
        call = f"{self.name}({', '.join(shown)})"
        try:
            with global_seeds.watched():
                returned = self.train(**{n: self.arguments[n].values[i] for n, i in cell.items()})
        except Exception as error:
            error.add_note(f"This was raised by the run {call}.")
            raise
        return self.returns.checked(returned, call)

    def _runs(self, cells: list[Cell]) -> Generator[Measured, None, None]:
        """Yield what each cell's call returns. Even after an error, finished runs are stored."""
        if self.store is None:
            yield from map(self._call, cells)
            return
        self.store.require_visible()
        keys = [self._key(cell) for cell in cells]
        stored, since = self.store.fetch(self.shelf, keys), time.monotonic()
        new: dict[bytes, Measured] = {}
        try:
            for key, cell in zip(keys, cells, strict=True):
                if key not in stored:
                    new[key] = self._call(cell)
                run = stored.pop(key, None) or new[key]
                if new and time.monotonic() - since > _SECONDS_UNSTORED:
                    self.store.keep(self.shelf, new)
                    new, since = {}, time.monotonic()
                yield run
        finally:
            if new:
                self.store.keep(self.shelf, new)

    def __call__(self, block_id: tuple[int, ...]) -> dict[str, Any]:
        """Compute a block: an array for each variable."""
        shape = tuple(lengths[i] for lengths, i in zip(self.chunks, block_id, strict=True))
        with serial_blas(), contextlib.closing(self._runs(list(self._cells(block_id)))) as returned:
            runs = [self.returns.measure(run) for run in interruptible(returned)]
        block = {
            name: np.array([run[name] for run in runs], float).reshape((*shape, *own.values()))
            for name, own in self.sizes.items()
        }
        return block | {"status": to_status(block["status"])}
