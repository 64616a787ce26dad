"""The task that computes one block of runs."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import BadValueError
from ..core.fingerprint import numerics
from ..core.interrupt import interruptible
from ..core.rules import Array
from ..core.threads import serial_blas
from ..core.value import canonical, digest
from ..dataset.measurements import Outcome, measure, to_status
from ..engines import dispatch
from ..problem.setting import Setting
from ..problem.starts import Start
from .store import Measured, Store

Position = tuple[int, ...]


class Job(NamedTuple):
    """One distinct run. The seed is None if nothing in it is random."""

    setting: Setting
    start: Start
    seed: int | None

    @property
    def key(self) -> bytes:
        """What the store knows the run by."""
        return digest(f"{self.setting.key} {self.start.to_json()} {self.seed}").encode()


@functools.lru_cache(maxsize=1024)
def _company(setting: Setting) -> str:
    """Name what runs must have in common for one engine to take them together."""
    engine, model = type(dispatch.engine_for(setting)).__name__, setting.model.kind
    shared = [engine, model, setting.method, setting.end, setting.batch_size]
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

    @functools.cached_property
    def _edges(self) -> list[Any]:
        return [np.cumsum([0, *lengths]) for lengths in self.chunks]

    def block_ids(self) -> Iterator[Position]:
        """Enumerate the blocks."""
        return itertools.product(*(range(len(lengths)) for lengths in self.chunks))

    def _jobs(self, block_id: Position) -> dict[Job, list[Position]]:
        """Map each distinct run of a block to the places that it fills."""
        full = tuple(int(edges[-1]) for edges in self._edges)
        region: Any = (
            *(slice(e[i], e[i + 1]) for e, i in zip(self._edges, block_id, strict=True)),
            ...,
        )
        settings, starts, seeds = (
            np.broadcast_to(array, full)[region]
            for array in (self.settings, self.starts, self.seeds)
        )
        jobs = defaultdict(list)
        for position in np.ndindex(settings.shape):
            setting: Any = settings[position]
            if setting is not None:
                start: Any = starts[position]
                random = setting.draws_inputs or start.random
                jobs[Job(setting, start, int(seeds[position]) if random else None)].append(position)
        return jobs

    def _shelves(self, jobs: dict[Job, Any]) -> dict[tuple[str, Store | None], list[Job]]:
        """Group runs that could share batches, with the store that may keep them."""
        groups = defaultdict(list)
        for job in jobs:
            groups[_company(job.setting), job.setting.distribution.population.reproducible].append(
                job
            )
        time = self.time.tolist()
        return {
            (
                f"{self.numerics}/{digest(f'{company} {time}')}",
                self.store if kept else None,
            ): members
            for (company, kept), members in groups.items()
        }

    def _simulate(self, jobs: list[Job]) -> dict[Job, Measured]:
        by_seed = defaultdict(list)
        for job in jobs:
            by_seed[job.seed].append(job)
        runs: dict[Job, Measured] = {}
        with serial_blas():
            for seed, together in by_seed.items():
                settings, starts, _ = zip(*together, strict=True)
                tracks = dispatch.run(settings, starts, seed, self.time)
                for job, track in interruptible(zip(together, tracks, strict=True)):
                    if track:
                        runs[job] = measure(Outcome(track, job.setting.frame, job.setting, seed))
        return runs

    @staticmethod
    def _stored(shelf: str, store: Store | None, jobs: list[Job]) -> dict[Job, Measured]:
        if store is None:
            return {}
        keys = {job.key: job for job in jobs}
        return {keys[key]: run for key, run in store.fetch(shelf, list(keys)).items()}

    def count_stored(self) -> int:
        """Count the runs that the store already holds, whole."""
        total = 0
        for jobs in map(self._jobs, self.block_ids()):
            for (shelf, store), members in self._shelves(jobs).items():
                total += sum(len(jobs[job]) for job in self._stored(shelf, store, members))
        return total

    def __call__(self, block_id: Position) -> dict[str, Any]:
        """Compute a block: an array for each measurement."""
        if numerics() != self.numerics:
            raise BadValueError(
                f"a worker has the numerics {numerics()}, and the client {self.numerics}; install "
                "the same versions of dirconv_xr, NumPy, SciPy and numba on both"
            )
        if self.store:
            self.store.require_visible()
        jobs = self._jobs(block_id)
        shape = tuple(lengths[i] for lengths, i in zip(self.chunks, block_id, strict=True))
        block = {name: np.full((*shape, *own.values()), np.nan) for name, own in self.sizes.items()}
        for (shelf, store), members in self._shelves(jobs).items():
            stored = self._stored(shelf, store, members)
            new = self._simulate([job for job in members if job not in stored])
            if store and new:
                store.keep(shelf, {job.key: run for job, run in new.items()})
            for job, run in (stored | new).items():
                for name, position in itertools.product(run.keys() & block.keys(), jobs[job]):
                    block[name][position] = np.reshape(run[name], block[name].shape[len(shape) :])
        return block | {"status": to_status(block["status"])}
