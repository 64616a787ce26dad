"""What an engine is: a way to simulate some settings, which says which, and at what cost."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ..problem.scope import Scope
from ..problem.setting import Setting
from ..problem.starts import Start
from ..values.rules import Array
from .interrupt import interruptible
from .trajectory import Trajectory

# Turns a run's `Snapshots` into series along their times, by name.
Measure = Callable[[Any], Mapping[str, Array]]


class RunBatch(NamedTuple):
    """The runs of one setting, about to be simulated."""

    setting: Setting
    starts: Sequence[Start]
    seeds: Sequence[int | None]
    # The starts in the target's frame, along (run, neuron, coordinate), if they are of vectors.
    weights: Any
    # For an engine whose parameters are too many to keep.
    measure: Measure | None = None


class Job(NamedTuple):
    """One run of a `RunBatch`."""

    setting: Setting
    start: Start
    seed: int | None
    weights: Any
    measure: Measure | None


class Engine(ABC):
    """A way to simulate the settings in its scope."""

    scope: Scope

    def accepts(self, setting: Setting) -> bool:
        """Tell whether this engine follows everything that a setting says."""
        return setting in self.scope

    @abstractmethod
    def seconds(self, setting: Setting, records: int) -> float:
        """Estimate one run's processor time, to a factor of about three."""

    def vector_width(self, setting: Setting) -> int:
        """Count the runs that it steps at once, with vector instructions."""
        return 1

    @abstractmethod
    def run(self, batches: Sequence[RunBatch], time: Array) -> list[Trajectory]:
        """Return a trajectory for each batch. They have one kind of model, method, end and task."""


class SeedwiseEngine(Engine):
    """An engine that takes one seed at a time."""

    @abstractmethod
    def run_seed(self, jobs: Sequence[Job], time: Array) -> list[Trajectory]:
        """Return a trajectory for each run. They share one seed's samples, or draw none."""

    def run(self, batches: Sequence[RunBatch], time: Array) -> list[Trajectory]:
        """Regroup the runs by seed, and their trajectories by batch."""
        by_seed: dict[int | None, dict[tuple[int, int], Job]] = defaultdict(dict)
        for index, (setting, starts, seeds, weights, measure) in enumerate(batches):
            for run, seed in enumerate(seeds):
                own = None if weights is None else weights[run]
                job = Job(setting, starts[run], seed, own, measure)
                by_seed[seed if setting.draws_inputs else None][index, run] = job
        found: dict[tuple[int, int], Trajectory] = {}
        for jobs in interruptible(by_seed.values()):
            found |= zip(jobs, self.run_seed(list(jobs.values()), time), strict=True)
        return [
            Trajectory.concatenate([found[index, run] for run in range(len(batch.seeds))])
            for index, batch in enumerate(batches)
        ]
