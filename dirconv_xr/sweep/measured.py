"""A block of finished runs. Each variable is measured only when a task asks for it."""

import itertools
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from dask.sizeof import sizeof

from ..compiling.threads import serial_blas
from ..dataset.evaluation import measure, to_words, with_shared_work
from ..dataset.outcome import Outcome
from ..dataset.sizes import padded
from ..engines.interrupt import interruptible
from .store import Measured


class Part(NamedTuple):
    """Some runs, measured already or not yet, and the cells of the block that they fill."""

    runs: Outcome | Measured
    size: int
    cells: list[int]
    copies: Any  # Selects the run of each cell.

    @classmethod
    def of(cls, runs: Outcome | Measured, places: Sequence[Sequence[int]]) -> "Part":
        """Place runs, given the numbers of each one's cells."""
        cells, size = list(itertools.chain(*places)), len(places)
        copies = np.repeat(range(size), [*map(len, places)]) if len(cells) > size else slice(None)
        return cls(runs, size, cells, copies)

    def measured(self, names: Collection[str]) -> "Part":
        """Return the part with the work done that these variables share."""
        runs = with_shared_work(self.runs, names) if isinstance(self.runs, Outcome) else self.runs
        return self._replace(runs=runs)

    def values(self, name: str, sizes: Mapping[str, int]) -> Any:
        """Return a variable along (cell, entry); None if these runs lack it."""
        found = measure(self.runs, [name]) if isinstance(self.runs, Outcome) else self.runs
        if name not in found:
            return None
        return padded(name, found[name], sizes).reshape(self.size, -1)[self.copies]


@dataclass(frozen=True, eq=False)
class Block:
    """The runs of one block. A loss or a turning point can cost far more than its run."""

    shape: tuple[int, ...]
    sizes: Mapping[str, Mapping[str, int]]  # Of each variable, in one run.
    parts: Sequence[Part]

    def measured(self, names: Collection[str]) -> "Block":
        """Do the work that some variables share."""
        with serial_blas():
            parts = [part.measured(names) for part in interruptible(self.parts)]
        return Block(self.shape, self.sizes, parts)

    def __getitem__(self, name: str) -> Any:
        own, cells = self.sizes[name].values(), list(range(math.prod(self.shape)))
        with serial_blas():
            found = [
                (part.cells, part.values(name, self.sizes[name]))
                for part in interruptible(self.parts)
            ]
        found = [pair for pair in found if pair[1] is not None]
        if found and found[0][0] == cells:  # The usual block, of one setting, needs no copy.
            flat = np.ascontiguousarray(found[0][1], float)
        else:
            flat = np.full((len(cells), math.prod(own)), np.nan)
            for filled, values in found:
                flat[filled] = values
        shaped = flat.reshape((*self.shape, *own))
        return to_words(name, shaped)

    def __sizeof__(self) -> int:
        """Tell a cluster what the block holds, and what it would cost to move."""
        held = (part.runs for part in self.parts)
        return sum(
            sizeof([vars(runs.trajectory), runs.measured] if isinstance(runs, Outcome) else runs)
            for runs in held
        )
