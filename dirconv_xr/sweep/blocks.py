"""The task that computes one block of runs."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..compiling.fingerprint import numerics
from ..compiling.threads import serial_blas
from ..dataset.evaluation import measure, parameter_measure
from ..dataset.outcome import Outcome, keep_parameters
from ..engines import dispatch
from ..engines.interrupt import interruptible
from ..problem.setting import Setting
from ..problem.starts import Start
from ..values.caching import cached_property
from ..values.edits import EditCheck
from ..values.errors import BadValueError
from ..values.rules import Array
from ..values.value import canonical, digest
from .measured import Block, Part
from .store import Measured, Store

Position = tuple[int, ...]

# A block passes at most about so many weights on to later tasks, which measure them if asked to.
_WEIGHTS_PASSED_ON = 2**22


class Jobs(NamedTuple):
    """Distinct runs of one setting. A seed is None if nothing in its run is random."""

    setting: Setting
    starts: Sequence[Start]
    seeds: Sequence[int | None]
    places: Sequence[list[int]]  # The numbers of the block's cells that each run fills.

    def keys(self) -> list[bytes]:
        """Return what the store knows each run by."""
        runs = zip(self.starts, self.seeds, strict=True)
        return [digest(f"{self.setting.key} {s.to_json()} {seed}").encode() for s, seed in runs]

    def take(self, runs: Sequence[int]) -> "Jobs":
        """Keep the runs of these numbers."""
        columns: list[Any] = [[column[run] for run in runs] for column in self[1:]]
        return Jobs(self.setting, *columns)


@functools.lru_cache(maxsize=1024)
def _batch_key(setting: Setting) -> str:
    """Name what runs must have in common for one engine to take them together."""
    engine, model = type(dispatch.engine_for(setting)).__name__, setting.model.kind
    shared = [engine, model, setting.method.kind, setting.end, setting.batch_size]
    return canonical([*shared, setting.task.to_data()])


@dataclass(frozen=True, eq=False)
class Plan:
    """All that tasks need. The arrays have one axis per sweep dimension, of length 1 if unused."""

    settings: Any  # None marks a cell to leave as NaN.
    starts: Any
    seeds: Any
    time: Array
    chunks: tuple[tuple[int, ...], ...]
    sizes: dict[str, dict[str, int]]  # Of each measurement, in one run.
    store: Store | None
    numerics: str
    user_code: EditCheck

    def __post_init__(self) -> None:
        if self.store:
            self.user_code.require_storable()

    @cached_property
    def _edges(self) -> list[Any]:
        return [np.cumsum([0, *lengths]) for lengths in self.chunks]

    @cached_property
    def _most_records(self) -> int:
        return math.prod(map(max, self.chunks)) * self.time.size

    @cached_property
    def _times(self) -> str:
        return str(self.time.tolist())

    def block_ids(self) -> Iterator[Position]:
        """Enumerate the blocks."""
        return itertools.product(*(range(len(lengths)) for lengths in self.chunks))

    def _jobs(self, block_id: Position) -> list[Jobs]:
        """List the distinct runs of a block, by setting."""
        full = tuple(int(edges[-1]) for edges in self._edges)
        region: Any = (
            *(slice(e[i], e[i + 1]) for e, i in zip(self._edges, block_id, strict=True)),
            ...,
        )
        parameters = self.settings, self.starts, self.seeds
        cells = (np.broadcast_to(array, full)[region].ravel().tolist() for array in parameters)
        found: dict[Setting, dict[Any, tuple[Start, int | None, list[int]]]] = defaultdict(dict)
        last = None
        for place, (setting, start, seed) in enumerate(zip(*cells, strict=True)):
            if setting is None:
                continue
            if setting is not last:
                last, runs, draws = setting, found[setting], setting.draws_inputs
            own = int(seed) if draws or start.random else None
            # Decoding makes one object of equal starts, and its id is far quicker to hash.
            runs.setdefault((id(start), own), (start, own, []))[2].append(place)
        return [Jobs(setting, *zip(*runs.values(), strict=True)) for setting, runs in found.items()]

    def _sections(self, block_id: Position) -> dict[str, list[Jobs]]:
        """Group a block's runs that could share batches, by their section of the store."""
        groups = defaultdict(list)
        for jobs in self._jobs(block_id):
            name = digest(f"{_batch_key(jobs.setting)} {self._times}")
            groups[f"{self.numerics}/{name}"].append(jobs)
        return groups

    def _can_wait(self, setting: Setting, width: int) -> bool:
        """Tell whether later tasks can measure runs that keep so many numbers at each record."""
        # A store may later serve other variables, and a user's code is checked for edits only here.
        if self.store or setting.task.record.functions or setting.model.user_code:
            return False
        return width == 2 or width * self._most_records <= _WEIGHTS_PASSED_ON

    def _simulate(self, members: list[Jobs]) -> Iterator[tuple[Jobs, Any]]:
        """Yield the runs of each setting that can be followed, and their outcome or variables."""
        followed, batches, placed = [], [], dispatch.Placed()
        for jobs in members:
            setting, of_params = jobs.setting, parameter_measure(jobs.setting)
            if of_params and self._can_wait(setting, setting.parameter_count):
                of_params = keep_parameters
            kept, batch = dispatch.begin(setting, jobs.starts, jobs.seeds, of_params, placed)
            if kept:
                followed.append(jobs.take(kept))
                batches.append(batch)
        trajectories, solved = dispatch.run(batches, self.time), dict[Any, Any]()
        for jobs, trajectory in interruptible(zip(followed, trajectories, strict=True)):
            setting = jobs.setting
            outcome = Outcome(trajectory, setting.frame, setting, jobs.seeds, jobs.starts, solved)
            if self._can_wait(setting, trajectory.start.shape[-1]):
                yield jobs, outcome
            else:
                yield jobs, measure(outcome, None if self.store else self.sizes)

    def count_stored(self) -> int:
        """Count the runs that the store already holds, whole."""
        return sum(
            len(places)
            for sections in map(self._sections, self.block_ids())
            for section, members in sections.items()
            for places, _ in _fetch(section, self.store, members)[0]
        )

    def __call__(self, block_id: Position) -> Block:
        """Simulate a block's runs, or fetch them from the store."""
        if numerics() != self.numerics:
            raise BadValueError(
                f"a worker has the numerics {numerics()}, and the client {self.numerics}; install "
                "the same versions of dirconv_xr, NumPy, SciPy and numba on both"
            )
        if self.store:
            self.store.require_visible()
        shape = tuple(lengths[i] for lengths, i in zip(self.chunks, block_id, strict=True))
        parts = []
        for section, members in self._sections(block_id).items():
            stored, missing = _fetch(section, self.store, members)
            with serial_blas(), self.user_code.unchanged():
                new = list(self._simulate(missing))
            if new and self.store:
                self.store.keep(section, dict(itertools.chain(*(_by_key(*part) for part in new))))
            parts += [Part.of(runs, jobs.places) for jobs, runs in new]
            parts += [
                Part.of({n: x[None] for n, x in run.items()}, [places]) for places, run in stored
            ]
        return Block(shape, self.sizes, parts)


def _fetch(
    section: str, store: Store | None, members: list[Jobs]
) -> tuple[list[tuple[list[int], Measured]], list[Jobs]]:
    """Return each run that a store holds, with its places; and the runs that are left to do."""
    if store is None:
        return [], members
    keys = [jobs.keys() for jobs in members]
    found, stored, missing = store.fetch(section, list(itertools.chain(*keys))), [], []
    for jobs, own in zip(members, keys, strict=True):
        stored += [(jobs.places[run], found[key]) for run, key in enumerate(own) if key in found]
        missing.append(jobs.take([run for run, key in enumerate(own) if key not in found]))
    return stored, missing


def _by_key(jobs: Jobs, runs: Measured) -> Iterator[tuple[bytes, Measured]]:
    for index, key in enumerate(jobs.keys()):
        yield key, {name: values[index] for name, values in runs.items()}
