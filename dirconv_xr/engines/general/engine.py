"""Runs that step their real layers: any optimizer, and every `MLP`."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ...problem.models import Linear
from ...problem.setting import Setting
from ...values.rules import Array
from .. import journal
from ..batches import sampling_seconds
from ..engine import Begun, SeedwiseEngine
from ..gradients.populations import field_seconds, training_force
from ..interrupt import interruptible
from ..sides import RESOLUTION
from ..track import Track
from . import descent, flows
from .backprop import scratch_for
from .descent import DIVERGED, WAITING
from .inspection import HeldOut, Inspector, draw_held_out, held_out_size
from .samples import Axes, Slice, batch_slices, training_rows
from .stack import Stack, flat, stack_of

_UNDERFLOWING_ANGLE = 1e-140  # Its square is still a normal number.
_NUMBERS_IN_SNAPSHOTS = 2**18
_SECONDS_PER_SLICE = 0.02  # Ctrl-C waits for one slice.


def _lay_out(run: Begun) -> tuple[Stack, Array]:
    """Return a run's layers in the axes that it is followed in."""
    model, axes = run.setting.model, Axes.of(run.setting)
    if run.layers:
        trained = [axes.from_user.enter(run.layers[0]), *run.layers[1:]]
    else:
        trained = model.factorize(axes.to_target.leave(run.weights))
    layers = [*trained, *model.fixed_layers]
    return stack_of(layers, len(trained), axes.to_target), flat(layers)


def _pass_seconds(setting: Setting) -> float:
    """Estimate the time in which one sample passes forward."""
    model = setting.model
    return 2e-9 * model.layer_count + 5e-11 * model.weight_count(setting.dimension)


def _step_seconds(setting: Setting) -> float:
    model = setting.model
    update = 3e-7 * model.layer_count + 2e-9 * model.weight_count(setting.dimension)
    if not setting.draws_inputs:
        return update + field_seconds(setting)[1]
    samples = setting.batch_size or setting.distribution.sample_size
    return update + 3 * samples * _pass_seconds(setting)


def _step_spans(setting: Setting, batch: int) -> Iterator[tuple[int, int]]:
    """Cut GD into slices of whole steps."""
    end, steps = int(setting.end), int(_SECONDS_PER_SLICE / _step_seconds(setting)) + 1
    return ((first * batch, min(first + steps, end) * batch) for first in range(0, end, steps))


def _resolution(setting: Setting) -> float:
    """Return the smallest angle to trust. Where nothing cancels, only underflow limits it."""
    exact = setting.spherical and not setting.stochastic and isinstance(setting.model, Linear)
    return _UNDERFLOWING_ANGLE if exact and setting.optimizer.rotation_invariant else RESOLUTION


def _held_out_samples(runs: Sequence[Begun], seed: int | None) -> dict[Axes, HeldOut]:
    """Draw one for all nonlinear networks in the same axes, since it may take gigabytes."""
    settings = {Axes.of(r.setting): r.setting for r in runs if not r.setting.model.follows_vectors}
    return {axes: draw_held_out(setting, seed) for axes, setting in settings.items()}


class _Trainer:
    """Drives the kernel for one run, and has its snapshots read."""

    def __init__(self, run: Begun, time: Array, held_out: Mapping[Axes, HeldOut]) -> None:
        self._begun, self.setting = run, run.setting
        setting, (stack, weights) = run.setting, _lay_out(run)
        size, decoupled = stack.offsets[stack.trained], setting.optimizer.decouples_decay
        kept = min(_NUMBERS_IN_SNAPSHOTS // size + 1, time.size) if run.layers else 0
        sample = held_out.get(Axes.of(setting))
        self._inspector = Inspector(setting, stack, time.size, sample) if run.layers else None
        self._scratch = scratch_for(stack)
        self._state = descent.Descent(
            stack,
            weights,
            gradient=np.empty(size),
            summand=np.empty(size),
            memory=np.zeros((setting.optimizer.slots, size)),
            coupled_decay=0.0 if decoupled else setting.weight_decay,
            decoupled_decay=setting.weight_decay if decoupled else 0.0,
            journal=journal.begin(run.weights, time),
            snapshots=np.empty((kept, weights.size)),
            progress=np.zeros(3, np.int64),
        )
        descent.observe(self._state, 0)

    def _read_snapshots(self) -> None:
        if self._inspector:
            self._inspector.read(self._state.snapshots[: self._state.progress[WAITING]])
        self._state.progress[WAITING] = 0

    def advance(self, source: descent.GradientSource, span: tuple[int, int], batch: int) -> None:
        """Take the steps that the samples within a span complete."""
        assert self.setting.schedule is not None
        (sample, end), optimizer = span, self.setting.optimizer.record
        while sample < end:
            rates = self.setting.schedule.rates(np.arange(sample // batch, end // batch))
            sample = descent.advance(self._state, optimizer, source, (sample, end), batch, rates)
            if sample < end:
                self._read_snapshots()

    def consume(self, samples: Slice, batch: int) -> None:
        """Train on a slice of samples."""
        parts = self.setting.model.nonlinearity.record, self.setting.loss_function.record
        span, rows, labels = samples
        source = descent.Samples(*parts, self._scratch, span[0], rows, labels, 1 / batch)
        self.advance(source, span, batch)

    def finish(self) -> Track:
        """Return the run's track."""
        self._read_snapshots()
        diverged = bool(self._state.progress[DIVERGED])
        track = journal.finish(self._state.journal, self.setting, self._begun.weights, diverged)
        series = self._inspector.series if self._inspector else {}
        from_layers = {name: values[None] for name, values in series.items()}
        resolution = _resolution(self.setting)
        return dataclasses.replace(
            track, slack=None, from_layers=from_layers, resolution=resolution
        )


def _follow_gradient(
    run: Begun, seed: int | None, time: Array, held_out: Mapping[Axes, HeldOut]
) -> Track:
    setting = run.setting
    if setting.continuous:
        return flows.integrate(setting, *_lay_out(run), run.weights, seed, time)
    trainer = _Trainer(run, time, held_out)
    if setting.finite:
        assert seed is not None
        rows, labels = training_rows(setting, seed)
        for span in interruptible(_step_spans(setting, len(rows))):
            trainer.consume(Slice(span, rows, labels), len(rows))
    else:
        source = descent.Exact(training_force(setting, seed))
        for span in interruptible(_step_spans(setting, 1)):
            trainer.advance(source, span, 1)
    return trainer.finish()


class GeneralEngine(SeedwiseEngine):
    """Steps the real layers, in the user's axes where they matter. It asks each part what to do."""

    def accepts(self, setting: Setting) -> bool:
        """Accept everything."""
        return True

    def seconds(self, setting: Setting, records: int) -> float:
        """Add up the records, the steps and the samples."""
        record = field_seconds(setting)[0]
        if not setting.model.follows_vectors:
            record = held_out_size(setting) * _pass_seconds(setting)
        steps = 1500 if setting.continuous else setting.end
        sample = 2e-9 * setting.dimension if setting.spherical else sampling_seconds(setting)
        step = _step_seconds(setting) + (setting.batch_size or 0) * sample
        return 1e-3 + records * record + steps * step

    def run_seed(self, runs: Sequence[Begun], seed: int | None, time: Array) -> list[Track]:
        """Follow each exact gradient in turn; under SGD runs in the same axes share samples."""
        batch, held_out = runs[0].setting.batch_size, _held_out_samples(runs, seed)
        if batch is None:
            return [_follow_gradient(run, seed, time, held_out) for run in interruptible(runs)]
        assert seed is not None
        trainers = [_Trainer(run, time, held_out) for run in runs]
        for axes in dict.fromkeys(Axes.of(run.setting) for run in runs):
            sharing = [trainer for trainer in trainers if Axes.of(trainer.setting) == axes]
            for samples in batch_slices(sharing[0].setting, seed):
                for trainer in interruptible(sharing):
                    trainer.consume(samples, batch)
        return [trainer.finish() for trainer in trainers]


GENERAL = GeneralEngine()
