"""Linear networks on spherical inputs, whose whole state is a norm and an angle."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ...core.interrupt import interruptible
from ...core.jit import PADDING, aligned
from ...core.laws import Law
from ...core.rules import Array
from ...problem.models import Linear
from ...problem.schedules import Schedule
from ...problem.scope import Scope
from ...problem.setting import Setting
from .. import sampling
from ..batches import batch_streams, draw_stretch
from ..engine import Begun, Engine
from ..gradients.landscapes import landscape_of
from ..gradients.populations import field_seconds
from ..gradients.profile import profile_of
from ..track import Track
from . import exact, flows, sgd
from .step import BEST, OUTER, Networks

_TILE = 1024
_SAMPLES_PER_SLICE = 2**19
_MOST_STEPS_PER_SLICE = 2**16
_SECONDS_PER_SLICE = 0.01


def _first_state(run: Begun) -> list[float]:
    """Split the end-to-end start into a and the two coordinates of b."""
    ((along, across),), *outer = run.setting.model.factorize(run.weights)
    return [outer[0].item() if outer else 1.0, along, across, 0.0, math.inf, -math.inf]


def _rates(schedules: Sequence[Schedule | None], steps: ArrayLike) -> Array:
    return np.array([schedule.rates(steps) for schedule in schedules if schedule])


def _descend(networks: Networks, setting: Setting, schedules: Sequence[Schedule | None]) -> None:
    landscape, end = landscape_of(setting), int(setting.end)
    per_slice = max(int(_SECONDS_PER_SLICE / (field_seconds(setting)[1] * len(networks.state))), 1)
    for first in interruptible(range(0, end, per_slice)):
        rates = _rates(schedules, np.arange(first, min(first + per_slice, end)))
        exact.descend(networks, landscape, first, rates)


def _descend_on_batches(
    networks: Networks, setting: Setting, schedules: Sequence[Schedule | None], seed: int
) -> None:
    distribution, size, dimension = (
        setting.distribution.spherical,
        setting.batch_size,
        setting.dimension,
    )
    assert distribution is not None
    assert size is not None
    lanes, rng = batch_streams(setting, seed)
    source = functools.partial(sgd.Source, lanes, distribution.gaussian_core, dimension, size)
    work = aligned(sgd.WORK_ROWS, sampling.whole_lanes(max(_TILE // size, 1) * size) + PADDING)
    end, per_slice = int(setting.end), min(-(-_SAMPLES_PER_SLICE // size), _MOST_STEPS_PER_SLICE)
    for first in interruptible(range(0, end, per_slice)):
        steps = np.arange(first, min(first + per_slice, end))
        scale, stretch = draw_stretch(distribution, dimension, rng, steps.size * size)
        chi_square = np.empty(0)
        if distribution.gaussian_core and dimension > 2:
            chi_square = rng.chisquare(dimension - 2, steps.size)
        inputs = source(scale, stretch, chi_square)
        sgd.descend(inputs, networks, first, _rates(schedules, steps), work)
    # The kernel keeps the cotangent, sinh u, which is cheaper.
    networks.records[..., BEST] = np.arcsinh(networks.records[..., BEST])


def _track(run: Begun, records: Array, final: Array) -> Track:
    outer, along, across, log_unit, slack, best_u = records.T
    depth, sign = run.setting.depth, np.sign(outer) ** (run.setting.depth - 1)
    with np.errstate(divide="ignore"):
        u, log_inner = exact.to_polar(np.array(along), np.log(np.abs(across)) + log_unit)
        log_norm = log_inner + (depth - 1) * np.log(np.abs(outer))
    return Track.from_polar(
        np.where(outer == 0, np.nan, u * sign),
        log_norm,
        np.copysign(1.0, across) * sign,
        start=run.weights,
        diverged=math.isnan(final[OUTER]),
        best_u=best_u[None],
        slack=slack if depth == 1 else None,
    )


class PolarEngine(Engine):
    """Follows two numbers, at a cost that is free of the dimension."""

    scope = Scope([Linear], allows=["weight_decay", "teacher", "loss_function"])

    def accepts(self, setting: Setting) -> bool:
        """Leave out SGD with another teacher or loss than the paper's."""
        relabelled = setting.departures.keys() & {"teacher", "loss_function"}
        return super().accepts(setting) and not (setting.stochastic and relabelled)

    def seconds(self, setting: Setting, records: int) -> float:
        """Add up the records, the steps and the samples."""
        recording = 2e-4 + records * 2e-7
        if not setting.stochastic:
            return recording + (1.8e-3 if setting.continuous else setting.end * 2e-7)
        distribution, sample = setting.distribution.spherical, 2e-9
        assert distribution is not None
        if isinstance(distribution.stretch(setting.dimension), Law):
            sample += 3e-8
        elif distribution.gaussian_core or setting.dimension > 2:
            sample += 2e-9 if distribution.gaussian_core else 1e-8
        return recording + setting.end * (5e-8 + (setting.batch_size or 1) * sample)

    def run(self, runs: Sequence[Begun], seed: int | None, time: Array) -> list[Track]:
        """Integrate each flow, or step all the descents together."""
        shared, settings = runs[0].setting, [run.setting for run in runs]
        if shared.continuous:
            return [flows.integrate(run.setting, run.weights[None], time)[0] for run in runs]
        schedules: dict[Schedule | None, int] = {}
        state = np.array([_first_state(run) for run in runs])
        networks = Networks(
            state,
            np.array([setting.depth for setting in settings]),
            np.array([setting.weight_decay for setting in settings]),
            np.array([schedules.setdefault(s.schedule, len(schedules)) for s in settings]),
            profile_of(shared).c0,
            time.astype(np.int64),
            np.repeat(state[:, None], time.size, axis=1),
        )
        if shared.stochastic:
            assert seed is not None
            _descend_on_batches(networks, shared, list(schedules), seed)
        else:
            _descend(networks, shared, list(schedules))
        return [_track(*parts) for parts in zip(runs, networks.records, state, strict=True)]


POLAR = PolarEngine()
