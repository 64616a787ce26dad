"""Hand a sweep's runs to the kernels that follow whole weight vectors."""

import math
from collections.abc import Sequence

import numpy as np

from ...problem.losses import Logistic
from ...problem.models import Linear, TwoNeuron, VectorModel
from ...problem.scope import Scope
from ...problem.setting import Setting
from ...values.rules import Array
from .. import recorder
from ..batches import sample_slices, sampling_seconds
from ..engine import Job, RunBatch, SeedwiseEngine
from ..general.graded_flow import PLAIN_UNTIL
from ..gradients.networks import network_of, workspace
from ..gradients.populations import field_seconds, mean_radius, training_force
from ..interrupt import interruptible
from ..trajectory import Trajectory
from . import descent, flows

_STEPS_PER_SLICE = 256


def _is_mild(setting: Setting) -> bool:
    """Tell whether a flow on a finite sample ends before its gradient's rounding can matter.

    The features of spherical inputs have one scale, and the logistic loss's slope cannot overflow.
    """
    return (
        isinstance(setting.model, Linear)
        and setting.loss_function == Logistic()
        and setting.distribution.population.spherical is not None
        and float(setting.flow_time(setting.end)) <= PLAIN_UNTIL / mean_radius(setting) ** 2
    )


def _begin(setting: Setting, start: Array, time: Array, c0: float) -> descent.Descent:
    assert isinstance(setting.model, VectorModel)
    inner, *others = setting.model.factorize(start.copy())
    outer = others[0].item() if others else 1.0
    return descent.Descent(
        setting.depth,
        setting.weight_decay,
        c0,
        outer=np.array([outer]),
        inner=inner,
        weights=start.copy(),
        force=np.zeros(start.shape),
        recorder=recorder.begin(start, time, outer),
    )


def _descend(setting: Setting, state: descent.Descent, seed: int | None) -> None:
    assert setting.schedule is not None
    force, end = training_force(setting, seed), int(setting.end)
    for first in interruptible(range(0, end, _STEPS_PER_SLICE)):
        rates = setting.schedule.rates(np.arange(first, min(first + _STEPS_PER_SLICE, end)))
        descent.descend(state, force, first, rates)


def _descend_on_batches(
    settings: Sequence[Setting], states: Sequence[descent.Descent], seed: int
) -> None:
    work, size = workspace(), settings[0].batch_size
    assert size is not None
    schedules = {setting.schedule for setting in settings if setting.schedule}
    networks = [network_of(setting) for setting in settings]
    for span, points, flips in interruptible(sample_slices(settings[0], seed)):
        steps = np.arange(span[0] // size, span[1] // size)
        rates = {schedule: schedule.rates(steps) for schedule in schedules}
        for setting, network, state in zip(settings, networks, states, strict=True):
            assert setting.schedule is not None
            descent.descend_on_samples(
                state, network, points, flips, span, size, rates[setting.schedule], work
            )


class VectorEngine(SeedwiseEngine):
    """Follows the weight vectors in the target's frame, with deep layers in their balanced form."""

    scope = Scope(
        [Linear, TwoNeuron],
        allows=["weight_decay", "distribution", "activation", "teacher", "loss_function"],
    )

    def accepts(self, setting: Setting) -> bool:
        """Take inputs from a law. Most flows on a finite sample need `general`'s care."""
        hard = setting.finite and setting.continuous and not _is_mild(setting)
        return super().accepts(setting) and setting.has_population and not hard

    def seconds(self, setting: Setting, records: int) -> float:
        """Estimate one run's time, from its records and its gradients or samples."""
        loss, gradient = field_seconds(setting)
        recording = 2e-4 + records * loss
        if setting.continuous:
            return recording + 1500 * (gradient + 1e-6)
        if not setting.stochastic:
            return recording + setting.end * gradient
        sample = 2e-9 * setting.neurons + sampling_seconds(setting)
        return recording + setting.end * (5e-8 + (setting.batch_size or 1) * sample)

    def run(self, batches: Sequence[RunBatch], time: Array) -> list[Trajectory]:
        """Integrate the flows of each setting, or take the descents seed by seed."""
        if batches[0].setting.continuous:
            return [flows.integrate(batch, time) for batch in batches]
        return super().run(batches, time)

    def run_seed(self, jobs: Sequence[Job], time: Array) -> list[Trajectory]:
        """Step each descent; under SGD they share the sampling."""
        shared, seed, settings = jobs[0].setting, jobs[0].seed, [job.setting for job in jobs]
        c0 = mean_radius(shared)
        states = [_begin(job.setting, job.weights, time, c0) for job in jobs]
        if shared.stochastic:
            assert seed is not None
            _descend_on_batches(settings, states, seed)
        else:
            for setting, state in zip(settings, states, strict=True):
                _descend(setting, state, seed)
        return [
            recorder.finish(state.recorder, job.setting, job.weights, math.isnan(state.outer[0]))
            for job, state in zip(jobs, states, strict=True)
        ]


VECTOR = VectorEngine()
