"""Run the descent loop, or hand the flow to its driver, for each run of a seed."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ...compiling.binding import Pinned
from ...problem.losses import NO_TAIL, Tail
from ...problem.models import Linear
from ...problem.setting import Setting
from ...values.rules import Array
from .. import recorder
from ..batches import sampling_seconds
from ..engine import Job, SeedwiseEngine
from ..gradients.loss_properties import tail_of, underflow_margin
from ..gradients.populations import field_seconds
from ..interrupt import interruptible
from ..sides import RESOLUTION
from ..trajectory import Trajectory
from . import descent, flow
from .data import Data, Samples, held_out_size
from .descent import DIVERGED, RECORD, STATUS, UNSOLVED, WAITING
from .gradient import bind_predictor
from .network import Network
from .snapshots import join_series

_UNDERFLOWING_ANGLE = 1e-140  # Its square is still a normal number.
_NUMBERS_IN_SNAPSHOTS = 2**18
_SECONDS_PER_SLICE = 0.02  # Ctrl-C waits for one slice.


def _pass_seconds(setting: Setting) -> float:
    """Estimate the time in which one sample passes forward."""
    return 2e-9 * len(setting.shapes) + 5e-11 * setting.parameter_count


def _step_seconds(setting: Setting) -> float:
    update = 2e-7 * len(setting.shapes) + 2e-9 * setting.parameter_count
    if not (setting.stochastic or setting.finite):
        return update + field_seconds(setting)[1]
    samples = setting.batch_size or setting.distribution.sample_size
    return update + 3 * samples * _pass_seconds(setting)


def _step_ranges(setting: Setting) -> Iterator[tuple[int, int]]:
    """Cut GD into slices of whole steps."""
    end, steps = int(setting.end), int(_SECONDS_PER_SLICE / _step_seconds(setting)) + 1
    return ((first, min(first + steps, end)) for first in range(0, end, steps))


def _resolution(setting: Setting) -> float:
    """Return the smallest angle to trust. Where nothing cancels, only underflow limits it."""
    exact = setting.spherical and not setting.stochastic and isinstance(setting.model, Linear)
    return _UNDERFLOWING_ANGLE if exact and setting.rotation_invariant else RESOLUTION


def _tail(setting: Setting) -> Tail:
    """Say what becomes of a gradient that is too small for a float, which the optimizer decides."""
    optimizer, loss = setting.optimizer, setting.loss_function
    if optimizer.state_degrees is not None:
        return tail_of(loss)
    if optimizer.proportional:
        return NO_TAIL
    return Tail(-math.inf, underflow_margin(loss), math.nan)


class _Trainer:
    """Drives the descent loop for one run, and has its snapshots measured."""

    def __init__(self, job: Job, data: Data, time: Array) -> None:
        self.network, self._time = Network(job, data), time
        setting, params, start = job.setting, self.network.params, self.network.start
        self._batch = setting.batch_size or len(self.network.whole_batch.rows)
        size, optimizer = params.flat.size, setting.optimizer
        kept = min(_NUMBERS_IN_SNAPSHOTS // size + 1, time.size) if job.measure else 0
        self._series: list[Mapping[str, Array]] = []
        self._state = state = descent.Descent(
            self.network.objective(_tail(setting), self._batch),
            descent.Stepper.of(optimizer, setting.weight_decay, params),
            params.flat,
            gradient=np.empty(size),
            part=np.empty(size),
            measured=params.flat.copy() if optimizer.has_output else params.flat,
            predictor=bind_predictor(self.network.record(), params.layout),
            vectors=self.network.vectors(),
            to_target=self.network.axes.to_target.rotation(start.shape[1]),
            recorder=recorder.begin(start, time),
            snapshots=np.tile(params.flat, (kept, 1)),
            counters=np.zeros(3, np.int64),
            scales=np.zeros(2),
        )
        state.counters[RECORD], state.counters[WAITING] = time[0] == 0, kept and time[0] == 0
        self._pinned: Any = Pinned(state)

    def _measure(self) -> None:
        state = self._state
        if len(state.snapshots):
            self._series.append(self.network.measure(state.snapshots[: state.counters[WAITING]]))
        state.counters[WAITING] = 0

    def train(self, first: int, samples: Samples, count: int | None = None) -> None:
        """Train on samples numbered from ``first``, over and over if ``count`` is more."""
        schedule, batch = self.network.setting.schedule, self._batch
        assert schedule is not None
        sample, end = first, first + (count or len(samples.rows))
        rates = schedule.rates(np.arange(first // batch, end // batch))
        advance = functools.partial(descent.advance, self._pinned, *samples)
        while (sample := advance((first, sample, end), batch, rates)) < end:
            self._measure()

    def train_on_whole_batches(self) -> None:
        """Take all of GD's steps."""
        for first, last in interruptible(_step_ranges(self.network.setting)):
            self.train(first * self._batch, self.network.whole_batch, (last - first) * self._batch)

    def finish(self) -> Trajectory:
        """Return the run's trajectory."""
        self._measure()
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

    def run_seed(self, jobs: Sequence[Job], time: Array) -> list[Trajectory]:
        """Train each run in turn. Under SGD, runs in the same axes share their samples."""
        shared, data = jobs[0].setting, Data(jobs[0].setting, jobs[0].seed)
        if shared.continuous:
            seconds = (_step_seconds(job.setting) for job in jobs)
            networks = (Network(job, data) for job in interruptible(jobs))
            return [flow.integrate(n, time, s) for n, s in zip(networks, seconds, strict=True)]
        if not shared.stochastic:
            return [_descend(job, data, time) for job in interruptible(jobs)]
        trainers = [_Trainer(job, data, time) for job in jobs]
        for axes in dict.fromkeys(trainer.network.axes for trainer in trainers):
            sharing = [trainer for trainer in trainers if trainer.network.axes == axes]
            for first, samples in data.batches(axes):
                for trainer in interruptible(sharing):
                    trainer.train(first, samples)
        return [trainer.finish() for trainer in trainers]


def _descend(job: Job, data: Data, time: Array) -> Trajectory:
    trainer = _Trainer(job, data, time)
    trainer.train_on_whole_batches()
    return trainer.finish()


GENERAL = GeneralEngine()
