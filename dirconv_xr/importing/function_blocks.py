"""The task that calls a user's training function for one block of runs."""

import contextlib
import functools
import itertools
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..compiling.threads import serial_blas
from ..dataset.evaluation import to_words
from ..engines.interrupt import interruptible
from ..sweep.store import Measured, Store
from ..values.caching import cached_property
from ..values.edits import EditCheck
from ..values.user_code import name_of
from ..values.value import digest
from . import turns
from .arguments import Argument
from .copies import own_copy
from .returns import Returns

Cell = Mapping[str, int]  # The index of each argument's value.


class StoredCalls(NamedTuple):
    """Where a store keeps the results of one function."""

    store: Store
    section: str
    keys: Mapping[str, list[str]]  # Of each argument's values.

    def key(self, cell: Cell) -> bytes:
        """Return the key of one call."""
        return digest(repr(sorted((n, self.keys[n][i]) for n, i in cell.items()))).encode()


@dataclass(frozen=True, eq=False)
class Calls:
    """The calls of one sweep. Called with a block's position, it computes that block."""

    train: Callable[..., Any]
    arguments: Mapping[str, Argument]
    dims: list[str]
    chunks: tuple[tuple[int, ...], ...]
    returns: Returns
    stored: StoredCalls | None
    code: EditCheck
    level: int | None  # Of the lock in `turns` that each call holds; None if calls may overlap.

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

    def _call(self, cell: Cell) -> Measured:
        shown = (f"{name}={self.arguments[name].labels[i]!r}" for name, i in cell.items())
        call = f"{name_of(self.train)}({', '.join(shown)})"
        train: Any = self.train
        args: tuple[Any, ...] = ()
        keywords = {name: self.arguments[name].values[i] for name, i in cell.items()}
        if type(train) is functools.partial:
            train, args, keywords = train.func, train.args, train.keywords | keywords
        memo: dict[int, Any] = {}
        args = tuple(own_copy(value, memo) for value in args)
        keywords = {name: own_copy(value, memo) for name, value in keywords.items()}
        try:
            returned = train(*args, **keywords)
        except Exception as error:
            error.add_note(f"This was raised by the run {call}.")
            raise
        return self.returns.checked(returned, call)

    def _runs(self, cells: list[Cell]) -> list[dict[str, Any]]:
        """Measure each cell's run, from the store or from a call, which is stored at once."""
        runs: dict[int, dict[str, Any]] = {}
        if stored := self.stored:
            stored.store.require_visible()
            places = defaultdict(list)
            for place, cell in enumerate(cells):
                places[stored.key(cell)].append(place)
            for key, result in stored.store.fetch(stored.section, list(places)).items():
                runs |= dict.fromkeys(places[key], self.returns.measure(result))
        if missing := [place for place in range(len(cells)) if place not in runs]:
            with self._turn(), self.code.unchanged():
                for place in interruptible(missing):
                    result = self._call(cells[place])
                    if stored:
                        stored.store.keep(stored.section, {stored.key(cells[place]): result})
                    runs[place] = self.returns.measure(result)
        return [runs[place] for place in range(len(cells))]

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            # The loop gives up if Ctrl-C was pressed during the wait.
            for level in interruptible([] if self.level is None else [self.level]):
                stack.enter_context(turns.turn(level))
            yield

    def __call__(self, block_id: tuple[int, ...]) -> dict[str, Any]:
        """Compute a block: an array for each variable."""
        shape = tuple(lengths[i] for lengths, i in zip(self.chunks, block_id, strict=True))
        with serial_blas():
            runs = self._runs(list(self._cells(block_id)))
        block = {
            name: np.array([run[name] for run in runs], float).reshape((*shape, *own.values()))
            for name, own in self.sizes.items()
        }
        return block | {"status": to_words("status", block["status"])}
