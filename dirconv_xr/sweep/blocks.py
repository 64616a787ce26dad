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
from ..core.rules import Array
from ..core.value import digest
from ..dataset.decoding import parse_start
from ..dataset.schema import status
from ..problem.setting import Setting
from .store import Run, Store

Position = tuple[int, ...]


class Job(NamedTuple):
    """One distinct run. The seed is None if nothing in it is random."""

    setting: Setting
    start: str
    seed: int | None


@functools.lru_cache(maxsize=1024)
def _setting_key(setting: Setting) -> str:
    return digest(setting.key())


def _key(job: Job) -> bytes:
    return digest(f"{_setting_key(job.setting)} {job.start} {job.seed}").encode()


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
                start = str(starts[position])
                random = setting.draws_inputs or parse_start(start).random
                jobs[Job(setting, start, int(seeds[position]) if random else None)].append(position)
        return jobs

    def _shelves(self, jobs: dict[Job, Any]) -> dict[tuple[str, Store | None], list[Job]]:
        """Group runs that could share batches, with the store that may keep them."""
        groups = defaultdict(list)
        for job in jobs:
            setting = job.setting
            groups[setting.method, setting.end, setting.frame, *setting.stream_key].append(job)
        result = {}
        for (method, end, frame, law, *sizes), members in groups.items():
            shared = (method, end, frame.target, law.to_json(), sizes, members[0].setting.neurons)
            shelf = f"{self.numerics}/{digest(f'{shared} {self.time.tolist()}')}"
            result[shelf, self.store if law.population.reproducible else None] = members
        return result

    def _simulate(self, jobs: list[Job]) -> dict[Job, Run]:
        from ..engines import dispatch  # Loads numba, which building a sweep never needs.

        by_seed = defaultdict(list)
        for job in jobs:
            if (weights := job.setting.place(parse_start(job.start), job.seed)) is not None:
                by_seed[job.seed].append((job, weights))
        runs: dict[Job, Run] = {}
        for seed, pairs in by_seed.items():
            settings, starts = [job.setting for job, _ in pairs], [weights for _, weights in pairs]
            results = dispatch.run(settings, starts, seed, self.time)
            runs |= {job: result for (job, _), result in zip(pairs, results, strict=True)}
        return runs

    @staticmethod
    def _stored(shelf: str, store: Store | None, jobs: list[Job]) -> dict[Job, Run]:
        if store is None:
            return {}
        keys = {_key(job): job for job in jobs}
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
                store.keep(shelf, {_key(job): run for job, run in new.items()})
            for job, run in (stored | new).items():
                for name, position in itertools.product(run.keys() & block.keys(), jobs[job]):
                    block[name][position] = np.reshape(run[name], block[name].shape[len(shape) :])
        return block | {"status": status(block["status"] != 0)}
