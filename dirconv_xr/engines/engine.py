"""What an engine is: a way to simulate some settings, which says which, and at what cost."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ..problem.scope import Scope
from ..problem.setting import Setting
from ..values.rules import Array
from .interrupt import interruptible
from .track import Track


class Cohort(NamedTuple):
    """The runs of one setting, about to be simulated."""

    setting: Setting
    seeds: Sequence[int | None]
    weights: Array  # At the start, in the target's frame, along (run, neuron, coordinate).
    layers: Sequence[Sequence[Array]]  # Of each run, in the user's axes, if its start gives them.


class Begun(NamedTuple):
    """One run of a cohort."""

    setting: Setting
    weights: Array
    layers: Sequence[Array]


class Engine(ABC):
    """A way to simulate the settings in its scope."""

    scope: Scope

    def accepts(self, setting: Setting) -> bool:
        """Tell whether this engine follows everything that a setting says."""
        return setting in self.scope

    @abstractmethod
    def seconds(self, setting: Setting, records: int) -> float:
        """Estimate one run's processor time, to a factor of about three."""

    def abreast(self, setting: Setting) -> int:
        """Count the runs of different seeds that take far less time together than apart."""
        return 1

    @abstractmethod
    def run(self, cohorts: Sequence[Cohort], time: Array) -> list[Track]:
        """Return a track for each cohort. They have one kind of model, method, end and task."""


class SeedwiseEngine(Engine):
    """An engine that takes one seed at a time."""

    @abstractmethod
    def run_seed(self, runs: Sequence[Begun], seed: int | None, time: Array) -> list[Track]:
        """Return a track for each of the runs, which share their samples."""

    def run(self, cohorts: Sequence[Cohort], time: Array) -> list[Track]:
        """Regroup the runs by seed, and their tracks by cohort."""
        by_seed: dict[int | None, dict[tuple[int, int], Begun]] = defaultdict(dict)
        for index, (setting, seeds, weights, layers) in enumerate(cohorts):
            for run, seed in enumerate(seeds):
                by_seed[seed][index, run] = Begun(setting, weights[run], layers[run])
        tracks: dict[tuple[int, int], Track] = {}
        for seed, runs in interruptible(by_seed.items()):
            tracks |= zip(runs, self.run_seed(list(runs.values()), seed, time), strict=True)
        return [
            Track.concatenate([tracks[index, run] for run in range(len(cohort.seeds))])
            for index, cohort in enumerate(cohorts)
        ]
