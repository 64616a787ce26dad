"""The task that computes one block of runs."""

import functools
import itertools
import math
import warnings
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
from ..dataset.measurements import MEASUREMENTS, Outcome, measure, to_status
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

    def _jobs(self, block_id: Position) -> dict[Job, list[int]]:
        """Map each distinct run of a block to the numbers of the cells that it fills."""
        full = tuple(int(edges[-1]) for edges in self._edges)
        region: Any = (
            *(slice(e[i], e[i + 1]) for e, i in zip(self._edges, block_id, strict=True)),
            ...,
        )
        parameters = self.settings, self.starts, self.seeds
        cells = (np.broadcast_to(array, full)[region].ravel().tolist() for array in parameters)
        jobs = defaultdict(list)
        for place, (setting, start, seed) in enumerate(zip(*cells, strict=True)):
            if setting is not None:
                random = setting.draws_inputs or start.random
                jobs[Job(setting, start, int(seed) if random else None)].append(place)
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

    def _simulate(self, jobs: list[Job]) -> Iterator[tuple[list[Job], Measured]]:
        """Yield the jobs of each setting, and their measurements along a first axis."""
        by_setting = defaultdict(list)
        for job in jobs:
            by_setting[job.setting].append(job)
        followed, cohorts = [], []
        for setting, members in by_setting.items():
            _, starts, seeds = zip(*members, strict=True)
            kept, cohort = dispatch.begin(setting, starts, seeds)
            if kept:
                followed.append([members[run] for run in kept])
                cohorts.append(cohort)
        tracks = dispatch.run(cohorts, self.time)
        for members, cohort, track in zip(followed, cohorts, tracks, strict=True):
            outcome = Outcome(track, cohort.setting.frame, cohort.setting, cohort.seeds)
            # A stored run may later serve a sweep that has more variables.
            yield members, measure(outcome, MEASUREMENTS if self.store else self.sizes)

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
            with serial_blas():
                new = list(interruptible(self._simulate([j for j in members if j not in stored])))
            if new and _as_described(members) and store:
                store.keep(shelf, dict(itertools.chain(*(_by_key(*part) for part in new))))
            for own, runs in (*new, *(([job], run) for job, run in stored.items())):
                _fill(block, shape, [jobs[job] for job in own], runs)
        return block | {"status": to_status(block["status"])}


def _as_described(jobs: list[Job]) -> bool:
    """Warn if a user's class was edited while its runs lay lazy, which falsifies their keys."""
    parts = [part for setting in {job.setting for job in jobs} for part in setting.parts]
    starts = {type(job.start): job.start for job in jobs}.values()
    if edited := [value.label for value in (*parts, *starts) if value.outdated]:
        warnings.warn(
            f"a variable that {min(edited)} reads has changed since simulate was called, so these "
            "runs may follow its new value, and are not stored; make it a field of the class",
            stacklevel=1,
        )
    return not edited


def _by_key(jobs: list[Job], runs: Measured) -> Iterator[tuple[bytes, Measured]]:
    for index, job in enumerate(jobs):
        yield job.key, {name: values[index] for name, values in runs.items()}


def _fill(
    block: dict[str, Array], shape: Position, places: list[list[int]], runs: Measured
) -> None:
    """Copy each of some runs to its places, which number the cells of a block."""
    cells = list(itertools.chain(*places))
    copies = np.repeat(np.arange(len(places)), [len(own) for own in places])
    for name in runs.keys() & block.keys():
        values = np.reshape(runs[name], (len(places), -1))
        flat = block[name].reshape(math.prod(shape), -1)
        flat[cells] = values if len(cells) == len(places) else values[copies]
