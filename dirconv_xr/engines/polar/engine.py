"""Hand a sweep's runs to the polar kernels in groups, and turn their records into trajectories."""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...problem.frame import length
from ...problem.models import Linear
from ...problem.schedules import Schedule
from ...problem.scope import Scope
from ...problem.setting import Setting
from ...values.laws import Law
from ...values.rules import Array
from ..engine import Engine, RunBatch
from ..gradients.networks import network_of
from ..gradients.populations import field_seconds
from ..gradients.profile import profile_of
from ..gradients.risk import risk_of
from ..interrupt import interruptible
from ..trajectory import PolarTrajectory, Trajectory
from . import exact, flows, sgd, small_batches, sources
from .step import OUTER, RECORDED, WIDTH, Networks, initialize

_SECONDS_PER_SLICE = 0.01


def _has_small_batches(setting: Setting) -> bool:
    return (setting.batch_size or math.inf) <= sources.SMALL_BATCH


def _layers(batch: RunBatch) -> Array:
    """Factor each start w = a^(N-1)·b into balanced layers: rows of a and b's two coordinates."""
    weights, depth = batch.weights[:, 0], batch.setting.depth
    outer = length(weights)[:, None] ** (1 / depth if depth > 1 else 0)
    return np.column_stack([outer, weights / outer ** (depth - 1)])


def _groups(setting: Setting, seeds: Sequence[int | None]) -> Iterator[list[int]]:
    """Split the runs into groups that step together, keeping a seed's runs on shared batches."""
    by_seed = defaultdict(list)
    for run, seed in enumerate(seeds):
        by_seed[seed if setting.stochastic else None].append(run)
    shares = list(by_seed.values())
    together = sources.most_seeds(setting) if setting.stochastic else 1
    for first in range(0, len(shares), together):
        runs = list(itertools.chain(*shares[first : first + together]))
        yield from (runs[i : i + WIDTH] for i in range(0, len(runs), WIDTH))


def _rates(schedules: Sequence[Schedule], steps: ArrayLike) -> Array:
    return np.array([schedule.rates(steps) for schedule in schedules])


def _descend(networks: Networks, setting: Setting, schedules: Sequence[Schedule]) -> None:
    risk, end = risk_of(setting), int(setting.end)
    per_slice = int(_SECONDS_PER_SLICE / (field_seconds(setting)[1] * len(networks.records))) + 1
    for first in interruptible(range(0, end, per_slice)):
        rates = _rates(schedules, np.arange(first, min(first + per_slice, end)))
        exact.descend(networks, risk, first, rates)


def _descend_on_batches(
    networks: Networks, setting: Setting, schedules: Sequence[Schedule], seeds: Sequence[Any]
) -> None:
    places = {seed: place for place, seed in enumerate(dict.fromkeys(seeds))}
    own = np.array([places[seed] for seed in seeds], np.uint64)
    descend: Any = sgd.descend
    if _has_small_batches(setting):
        pieces = np.empty((sources.SMALL_BATCH, len(seeds)))
        descend = functools.partial(small_batches.descend, pieces)
    loss = network_of(setting).loss
    for steps, source in interruptible(sources.slices(setting, list(places))):
        descend(own, source, loss, networks, steps[0], _rates(schedules, steps))


def _descend_all(batches: Sequence[RunBatch], time: Array) -> tuple[Array, Array]:
    """Return the records of all the runs in order, and whether each blew up."""
    shared, layers = batches[0].setting, np.concatenate([_layers(batch) for batch in batches])
    seeds = [seed for batch in batches for seed in batch.seeds]
    cell = np.repeat(np.arange(len(batches)), [len(batch.seeds) for batch in batches])
    depth, decay = np.array([(c.setting.depth, c.setting.weight_decay) for c in batches])[cell].T
    records, diverged = np.empty((cell.size, time.size, len(RECORDED))), np.empty(cell.size, bool)
    for runs in _groups(shared, seeds):
        cells, places = np.unique(cell[runs], return_inverse=True)
        own: list[Any] = [batches[index].setting.schedule for index in cells]
        schedules = list(dict.fromkeys(own))
        rows = np.array([schedules.index(schedule) for schedule in own])[places]
        networks = initialize(
            layers[runs], depth[runs], decay[runs], rows, profile_of(shared).c0, time
        )
        if shared.stochastic:
            _descend_on_batches(networks, shared, schedules, [seeds[run] for run in runs])
        else:
            _descend(networks, shared, schedules)
        records[runs] = networks.records
        diverged[runs] = np.isnan(networks.state[OUTER:][: len(runs)])
    return records, diverged


def _trajectory(batch: RunBatch, records: Array, diverged: Array) -> Trajectory:
    outer, along, across, log_unit, slack, best = np.moveaxis(records, -1, 0)
    depth = batch.setting.depth
    sign = np.sign(outer) if depth % 2 == 0 else 1.0
    with np.errstate(divide="ignore"):
        log_across = np.log(np.abs(across)) + log_unit
        u, log_inner = exact.to_polar(along, log_across)
        log_norm = log_inner + (depth - 1) * np.log(np.abs(outer))
    return PolarTrajectory(
        np.where(outer == 0, np.nan, u * sign)[:, None],
        log_norm[:, None],
        (np.copysign(1, across) * sign)[:, None],
        start=batch.weights,
        diverged=diverged,
        best_u=(np.arcsinh(best) if batch.setting.stochastic else best)[:, None],
        outer=outer,
        slack=slack if depth == 1 else None,
    )


class PolarEngine(Engine):
    """Follows the norm and the angle alone, at a cost that does not depend on the dimension."""

    scope = Scope([Linear], allows=["weight_decay", "teacher", "loss_function"])

    def accepts(self, setting: Setting) -> bool:
        """Take the settings in its scope, unless a record needs more than the two numbers."""
        return super().accepts(setting) and setting.reduced

    def seconds(self, setting: Setting, records: int) -> float:
        """Estimate one run's time, from its records, steps and samples."""
        (loss, gradient), size = field_seconds(setting), setting.batch_size
        recording = 8e-5 + records * (1e-7 + loss)
        if size is None:
            return recording + (1000 if setting.continuous else setting.end) * gradient
        distribution, sample = setting.distribution.spherical, 2e-9
        assert distribution is not None
        if isinstance(distribution.stretch(setting.dimension), Law):
            sample += 3e-8
        elif distribution.gaussian_core or setting.dimension > 2:
            sample += 2e-9 if distribution.gaussian_core else 6e-9
        return recording + setting.end * (
            (1e-9 if _has_small_batches(setting) else 4e-8) + size * sample
        )

    def vector_width(self, setting: Setting) -> int:
        """Ask for many runs at once where a batch is too small to fill the SIMD lanes."""
        return 64 if _has_small_batches(setting) else 1

    def run(self, batches: Sequence[RunBatch], time: Array) -> list[Trajectory]:
        """Integrate the flows of each setting, or step all the descents together."""
        if batches[0].setting.continuous:
            return [flows.integrate(c.setting, c.weights, time) for c in interruptible(batches)]
        ends = np.cumsum([len(batch.seeds) for batch in batches])[:-1]
        records, diverged = (np.split(array, ends) for array in _descend_all(batches, time))
        return [_trajectory(*parts) for parts in zip(batches, records, diverged, strict=True)]


POLAR = PolarEngine()
