"""Which runs take the loop of `descent`, and in which basis."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from numba import types

from ...compiling.binding import Bound, Pinned
from ...compiling.jit import padded
from ...compiling.matrices import Matrices
from ...compiling.register_blocks import PackedProduct
from ...problem.methods import GD
from ...problem.models import Linear
from ...problem.scope import Scope
from ...problem.setting import Setting
from ...values.rules import Array
from ..engine import Job, SeedwiseEngine
from ..general.data import Axes, Data
from ..general.descent import DIVERGED, OK, UNSOLVED
from ..general.engine import GENERAL, snapshots_at_once, step_ranges
from ..general.network import Network
from ..general.snapshots import join_series
from ..general.stepper import Stepper, tail_for
from ..interrupt import interruptible
from ..recorder import alignment_to_u
from ..sides import RESOLUTION
from ..trajectory import Trajectory
from . import descent
from .basis import Basis, Span, UserAxes

# Beyond these, two copies of the samples leave the cache, or the general loop's own cost is slight.
_MOST_NUMBERS, _MOST_WEIGHTS = 2**16, 2**9
_SMALL_DIMENSION = 16  # Beneath it the span saves nothing.
_STEPS_PER_SAMPLE = 4  # With fewer, the QR factorization costs more than it saves.
_MOST_QR_WORK = 2**30  # Of n²·d. It takes up to two seconds, which Ctrl-C must wait for.
_RUNS_IN_GROUP = 8


def _is_small(setting: Setting) -> bool:
    count, dimension = setting.distribution.sample_size, setting.dimension
    return count * dimension <= _MOST_NUMBERS and dimension <= _MOST_WEIGHTS


def _suits_span(setting: Setting) -> bool:
    """Tell whether a run is followed in the span of its samples, if a plane separates them.

    A user's optimizer may count the coordinates, and at a kink rounding would decide a tie.
    """
    count, dimension = setting.distribution.sample_size, setting.dimension
    wide = max(count, _SMALL_DIMENSION) <= dimension <= _MOST_QR_WORK / count**2
    alike = setting.rotation_invariant and not setting.optimizer.user_code
    long = setting.end >= _STEPS_PER_SAMPLE * count
    return wide and long and alike and not setting.loss_function.kinks


def _step_seconds(count: float, dimension: float) -> float:
    return 1e-7 + 1e-9 * (count + dimension) + 2e-10 * count * dimension


class _Trainer:
    """Drives the loop for a group of runs."""

    def __init__(self, networks: Sequence[Network], basis: Basis, time: Array) -> None:
        self._networks, self._basis, self._time = networks, basis, time
        settings = [network.setting for network in networks]
        starts = np.array([basis.enter(network.params.flat) for network in networks])
        count, sample_size, params = len(networks), len(basis.rows), Matrices.of([starts[:1]])
        weights, gradients = padded(starts), padded(np.zeros_like(starts))
        margins = padded(np.zeros((count, sample_size)))
        slopes = descent.Slopes(settings[0].loss_function.record, 1 / sample_size, margins)
        self._steppers: Any = [
            Pinned(Stepper.of(s.optimizer, s.weight_decay, params)) for s in settings
        ]
        self._group = group = descent.Group(
            find_margins=PackedProduct.of(weights, basis.rows.T, margins).bind(),
            find_slopes=Bound(slopes.write, types.void(), fused=True),
            find_gradients=PackedProduct.of(margins, basis.rows, gradients).bind(),
            tail=tail_for(settings[0]),
            sample_size=sample_size,
            dimension=basis.target.size,
            target=padded(basis.target[None])[0],
            recorded=time.astype(np.int64),
            first=self._steppers[0],
            steppers=np.array([stepper.address for stepper in self._steppers], np.intp),
            weights=weights,
            margins=margins,
            gradients=gradients,
            scales=np.zeros(count),
            status=np.full(count, OK),
            best=np.full(count, -math.inf),
            path=np.full((count, time.size, starts.shape[1]), np.nan),
            best_path=np.full((count, time.size), np.nan),
        )
        group.path[:, time == 0], group.best_path[:, time == 0] = starts[:, None], -math.inf

    def train(self) -> list[Trajectory]:
        """Take all the steps."""
        settings: list[Any] = [network.setting for network in self._networks]
        seconds = len(settings) * _step_seconds(*self._basis.rows.shape)
        pinned: Any = Pinned(self._group)
        for first, last in step_ranges(int(settings[0].end), seconds):
            steps = np.arange(first, last)
            rates = np.array([setting.schedule.rates(steps) for setting in settings])
            descent.advance(pinned, first, int(np.searchsorted(self._time, first + 1)), rates)
            if (self._group.status != OK).all():
                break
        return [self._finish(run) for run in interruptible(range(len(settings)))]

    def _finish(self, run: int) -> Trajectory:
        network, group, time = self._networks[run], self._group, self._time
        start, reached = network.params.flat, ~np.isnan(group.best_path[run])
        weights, measured = np.empty((time.size, 1, start.size)), []
        for first in range(0, time.size, at_once := snapshots_at_once(start.size)):
            some = slice(first, first + at_once)
            flats = self._basis.leave(group.path[run, some], start)
            flats[time[some] == 0] = start  # Free of the rounding of a turn.
            weights[some, 0] = network.axes.to_target.enter(flats)
            if network.job.measure:
                measured.append(network.measure(flats[reached[some]]))
        weights[time == 0] = network.start
        return Trajectory.from_weights(
            weights,
            start=network.start,
            diverged=group.status[run] == DIVERGED,
            unsolved=group.status[run] == UNSOLVED,
            resolution=RESOLUTION,
            best_u=alignment_to_u(np.where(reached, group.best_path[run], group.best[run]))[None],
            series=join_series(measured, time.size),
        )


class FullBatchEngine(SeedwiseEngine):
    """Steps several runs of `Linear(1)` at once, on samples that stay in the cache."""

    scope = Scope(
        [Linear], [GD], ["weight_decay", "distribution", "teacher", "loss_function", "optimizer"]
    )

    def accepts(self, setting: Setting) -> bool:
        """Take one layer with one output, if its iterates are what is measured."""
        if not super().accepts(setting) or setting.optimizer.has_output:
            return False
        quicker = _is_small(setting) or _suits_span(setting)
        return quicker and setting.depth == setting.outputs == 1

    def seconds(self, setting: Setting, records: int) -> float:
        """Add up the basis, the steps, and the records, which are measured in the user's axes."""
        count, dimension = setting.distribution.sample_size, setting.dimension
        recording = 3e-3 + records * 2e-7 * (1 + 1e-3 * count) * dimension
        if not _suits_span(setting):
            return recording + setting.end * _step_seconds(count, dimension)
        return recording + 5e-10 * count**2 * dimension + setting.end * _step_seconds(count, count)

    def vector_width(self, setting: Setting) -> int:
        """Ask for enough runs to fill the blocks of the products."""
        return _RUNS_IN_GROUP

    def run_seed(self, jobs: Sequence[Job], time: Array) -> list[Trajectory]:
        """Train runs together where they differ only in their starts and in how they step."""
        setting, data = jobs[0].setting, Data(jobs[0].setting, jobs[0].seed)
        spanned = [_suits_span(job.setting) for job in jobs]
        # Samples that no plane separates may cancel exactly, which a turn would spoil by rounding.
        separable = any(spanned) and data.max_margin("l2").margin > 0
        if not (separable or _is_small(setting)):
            return GENERAL.run_seed(jobs, time)
        rows, labels = data.training_set
        axes = UserAxes(rows * labels[:, None], Axes.of(setting).target(setting.dimension))
        span, alike = Span.of(*axes) if separable else None, defaultdict(list)
        for number, job in enumerate(jobs):
            alike[spanned[number], tail_for(job.setting)].append(number)
        found: dict[int, Trajectory] = {}
        for (in_span, _), numbers in alike.items():
            for first in range(0, len(numbers), _RUNS_IN_GROUP):
                some = numbers[first : first + _RUNS_IN_GROUP]
                networks = [Network(jobs[number], data) for number in some]
                trainer = _Trainer(networks, span if span and in_span else axes, time)
                found |= zip(some, trainer.train(), strict=True)
        return [found[number] for number in range(len(jobs))]


FULL_BATCH = FullBatchEngine()
