"""Run the descent loop, or hand the flow to its driver, for each run of a seed."""

import dataclasses
import functools
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...compiling.binding import Pinned
from ...compiling.jit import padded
from ...problem.models import Linear
from ...problem.setting import Setting
from ...values.rules import Array
from .. import recorder
from ..batches import sampling_seconds
from ..engine import Job, SeedwiseEngine
from ..gradients.populations import field_seconds
from ..interrupt import interruptible
from ..sides import RESOLUTION
from ..trajectory import Trajectory
from . import descent, flow
from .data import Axes, Data, Samples, held_out_size
from .descent import DIVERGED, RECORD, STATUS, UNSOLVED, WAITING
from .gradient import bind_predictor, shares_products
from .network import Network
from .snapshots import join_series
from .stepper import Stepper, tail_for

_UNDERFLOWING_ANGLE = 1e-140  # Its square is still a normal number.
_NUMBERS_IN_SNAPSHOTS = 2**18
_RUNS_IN_GROUP, _PARAMETERS_IN_GROUP = 16, 2**20
_NUMBERS_IN_CACHE = 2**20  # Only there does it pay to align the rows.
_SECONDS_PER_SLICE = 0.05  # Ctrl-C waits for one slice.
_STEPS_PER_SLICE = 2**14  # At most, so that a slice's rates stay in the cache.


def snapshots_at_once(parameters: int) -> int:
    """Count the records that are measured together, within a bounded memory."""
    return _NUMBERS_IN_SNAPSHOTS // parameters + 1


def _pass_seconds(setting: Setting) -> float:
    """Estimate the time in which one sample passes forward."""
    return 2e-9 * len(setting.shapes) + 5e-11 * setting.parameter_count


def _step_seconds(setting: Setting) -> float:
    update = 2e-7 * len(setting.shapes) + 2e-9 * setting.parameter_count
    if not (setting.stochastic or setting.finite):
        return update + field_seconds(setting)[1]
    samples = setting.batch_size or setting.distribution.sample_size
    return update + 3 * samples * _pass_seconds(setting)


def step_ranges(end: int, seconds: float) -> Iterator[tuple[int, int]]:
    """Cut GD into slices of whole steps, each step taking so long. Ctrl-C can come between two."""
    steps = min(int(_SECONDS_PER_SLICE / seconds) + 1, _STEPS_PER_SLICE)
    return interruptible((first, min(first + steps, end)) for first in range(0, end, steps))


def _resolution(setting: Setting) -> float:
    """Return the smallest angle to trust. Where nothing cancels, only underflow limits it."""
    exact = setting.spherical and not setting.stochastic and isinstance(setting.model, Linear)
    return _UNDERFLOWING_ANGLE if exact and setting.rotation_invariant else RESOLUTION


class _Run:
    """One run's state in the descent loop, and the measurements of its snapshots."""

    def __init__(self, network: Network, flat: Array, gradient: Array, time: Array) -> None:
        self.network, self._time = network, time
        setting, params, start = network.setting, network.params, network.start
        kept = min(snapshots_at_once(flat.size), time.size) if network.job.measure else 0
        self._series: list[Mapping[str, Array]] = []
        self._state = state = descent.Descent(
            Stepper.of(setting.optimizer, setting.weight_decay, params),
            flat,
            gradient,
            measured=flat.copy() if setting.optimizer.has_output else flat,
            predictor=bind_predictor(network.record(), params.layout),
            vectors=network.vectors(),
            to_target=network.axes.to_target.rotation(start.shape[1]),
            recorder=recorder.begin(start, time),
            snapshots=np.tile(flat, (kept, 1)),
            counters=np.zeros(3, np.int64),
            scale=np.zeros(1),
        )
        state.counters[RECORD], state.counters[WAITING] = time[0] == 0, kept and time[0] == 0
        self.pinned: Any = Pinned(state)

    def measure(self) -> None:
        """Measure the snapshots that wait, and so make room for more."""
        state = self._state
        if len(state.snapshots):
            self._series.append(self.network.measure(state.snapshots[: state.counters[WAITING]]))
        state.counters[WAITING] = 0

    def finish(self) -> Trajectory:
        """Return the run's trajectory."""
        self.measure()
        setting, status = self.network.setting, self._state.counters[STATUS]
        trajectory = recorder.finish(
            self._state.recorder, setting, self.network.start, status == DIVERGED
        )
        series = join_series(self._series, self._time.size)
        return dataclasses.replace(
            trajectory,
            unsolved=status == UNSOLVED,
            resolution=_resolution(setting),
            slack=None,
            outer=None,
            series={name: values[None] for name, values in series.items()},
        )


class _Trainer:
    """Drives the descent loop for a group of runs."""

    def __init__(self, networks: Sequence[Network], time: Array) -> None:
        self.network = first = networks[0]
        self._batch = first.setting.batch_size or len(first.whole_batch.rows)
        params = np.array([network.params.flat for network in networks])
        gradient = np.empty_like(params)
        self.runs = [_Run(*parts, time) for parts in zip(networks, params, gradient, strict=True)]
        objective = first.objective(tail_for(first.setting), self._batch, runs=len(networks))
        addresses = np.array([run.pinned.address for run in self.runs], np.intp)
        self._group: Any = Pinned(
            descent.Group(
                objective, params, gradient, np.empty_like(params), self.runs[0].pinned, addresses
            )
        )

    def train(self, first: int, samples: Samples, count: int | None = None) -> None:
        """Train on samples numbered from ``first``, over and over if ``count`` is more."""
        batch, sample, end = self._batch, first, first + (count or len(samples.rows))
        steps = np.arange(first // batch, end // batch)
        schedules: list[Any] = [run.network.setting.schedule for run in self.runs]
        rates = np.array([schedule.rates(steps) for schedule in schedules])
        advance = functools.partial(descent.advance, self._group, *samples)
        while (sample := advance((first, sample, end), batch, rates)) < end:
            for run in self.runs:
                run.measure()

    def train_on_whole_batches(self) -> None:
        """Take all of GD's steps."""
        setting, samples = self.network.setting, self.network.whole_batch
        if shares_products(setting) and samples.rows.size <= _NUMBERS_IN_CACHE:
            samples = samples._replace(rows=padded(samples.rows))
        for first, last in step_ranges(int(setting.end), len(self.runs) * _step_seconds(setting)):
            self.train(first * self._batch, samples, (last - first) * self._batch)


def _group_size(setting: Setting) -> int:
    """Count the runs whose gradients are found at once."""
    fit = _PARAMETERS_IN_GROUP // setting.parameter_count
    return min(max(fit, 1), _RUNS_IN_GROUP) if shares_products(setting) else 1


def _groups(jobs: Sequence[Job]) -> Iterator[list[int]]:
    """Yield the numbers of runs that differ only in their starts and in how they step."""
    alike = defaultdict(list)
    for number, job in enumerate(jobs):
        alike[job.setting.model, Axes.of(job.setting), tail_for(job.setting)].append(number)
    for numbers in alike.values():
        size = _group_size(jobs[numbers[0]].setting)
        yield from (numbers[first : first + size] for first in range(0, len(numbers), size))


class GeneralEngine(SeedwiseEngine):
    """Follows a model's own parameters. The other engines are tested against it."""

    def accepts(self, setting: Setting) -> bool:
        """Accept everything."""
        return True

    def seconds(self, setting: Setting, records: int) -> float:
        """Add up the records, the steps and the samples."""
        record = 2 * _step_seconds(setting) if setting.finite else 0.0
        if setting.has_population:
            held_out = held_out_size(setting) * _pass_seconds(setting) if setting.held_out else 0.0
            record += held_out or field_seconds(setting)[0]
        steps = 1500 if setting.continuous else setting.end
        sample = 2e-9 * setting.dimension
        sample = sample if setting.spherical or setting.finite else sampling_seconds(setting)
        step = _step_seconds(setting) + (setting.batch_size or 0) * sample
        return 1e-3 + records * record + steps * step

    def vector_width(self, setting: Setting) -> int:
        """Ask for enough runs to fill the blocks of the products."""
        return min(_group_size(setting), 8) if not setting.continuous else 1

    def run_seed(self, jobs: Sequence[Job], time: Array) -> list[Trajectory]:
        """Train each group in turn. Under SGD, groups in the same axes share their samples."""
        shared, data = jobs[0].setting, Data(jobs[0].setting, jobs[0].seed)
        if shared.continuous:
            seconds = (_step_seconds(job.setting) for job in jobs)
            networks = (Network(job, data) for job in interruptible(jobs))
            return [flow.integrate(n, time, s) for n, s in zip(networks, seconds, strict=True)]
        groups = list(_groups(jobs))
        trainers = (_Trainer([Network(jobs[i], data) for i in group], time) for group in groups)
        trained = _on_batches(list(trainers), data) if shared.stochastic else _on_whole(trainers)
        finished = (run.finish() for trainer in trained for run in trainer.runs)
        found = dict(zip(itertools.chain(*groups), finished, strict=True))
        return [found[number] for number in range(len(jobs))]


def _on_batches(trainers: list[_Trainer], data: Data) -> list[_Trainer]:
    for axes in dict.fromkeys(trainer.network.axes for trainer in trainers):
        sharing = [trainer for trainer in trainers if trainer.network.axes == axes]
        for first, samples in data.batches(axes):
            for trainer in interruptible(sharing):
                trainer.train(first, samples)
    return trainers


def _on_whole(trainers: Iterable[_Trainer]) -> Iterator[_Trainer]:
    for trainer in trainers:
        trainer.train_on_whole_batches()
        yield trainer


GENERAL = GeneralEngine()
