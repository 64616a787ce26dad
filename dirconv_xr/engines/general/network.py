"""One run's model with its initial parameters and its data, for a descent or a flow."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...compiling.matrices import Matrices
from ...problem.frame import UNTURNED
from ...problem.losses import Tail
from ...problem.models import VectorModel
from ...values.rules import Array
from ..engine import Job
from ..gradients.populations import training_force
from ..gradients.sliding import Ramped, slope_jumps
from .data import NO_SAMPLES, Axes, Data
from .gradient import ExactGradient, Objective, backpropagation
from .snapshots import Snapshots, predictors


class Network:
    """A run's parameters, in the axes that it is followed in."""

    def __init__(self, job: Job, data: Data) -> None:
        setting, model = job.setting, job.setting.model
        self.job, self.setting, self.data, self.axes = job, setting, data, Axes.of(setting)
        if isinstance(model, VectorModel):
            assert job.weights is not None
            rows = self.axes.to_target.leave(job.weights)
            self.params = Matrices.of(
                model.factorize(rows.reshape(len(rows) * setting.outputs, -1))
            )
            self.start = job.weights
        else:
            first, *others = setting.initial_params(job.start, job.seed)
            turned = first if self.axes.from_user == UNTURNED else self.axes.from_user.enter(first)
            self.params = Matrices.of([turned, *others])
            self.start = self.weights(self.params.flat[None])[0]
        self.whole_batch = data.training_set if setting.finite else NO_SAMPLES

    @property
    def dimension(self) -> int:
        """The number of coordinates that are followed: two, where the run stays in a plane."""
        return 2 if self.setting.planar else self.setting.dimension

    def record(self) -> Any:
        """Return the model's record, with scratch for its predictor."""
        return self.setting.model.record_for(self.dimension, self.setting.outputs, 1)

    def vectors(self) -> Array:
        """Allocate what the predictor writes."""
        return np.empty((self.setting.neurons * self.setting.outputs, self.dimension))

    def weights(self, flats: Array) -> Array:
        """Return the weight vectors in the target's frame, along (row, neuron, coordinate)."""
        setting, found = self.setting, predictors(self.setting, self.params, flats, self.dimension)
        shape = len(flats), setting.neurons, setting.outputs * self.dimension
        return self.axes.to_target.enter(found.reshape(shape))

    def objective(
        self, tail: Tail, batch: int, steepness: Array | None = None, runs: int = 1
    ) -> Objective:
        """Compile the gradient of batches of this size, or the population's own.

        With a ``steepness``, the jumps in the slopes of the loss and the activation become ramps.
        """
        setting, layout, shape = self.setting, self.params.layout, (runs, self.params.flat.size)
        if not (setting.stochastic or setting.finite):
            force = training_force(setting, None)
            turn = self.axes.to_target.rotation(self.dimension)
            exact = ExactGradient(
                self.record(), force, turn, layout, self.vectors(), self.vectors()
            )
            return Objective.of(exact, 1, shape)
        source = backpropagation(setting, layout, tail, batch, runs)
        if steepness is not None and (jumps := slope_jumps(setting.loss_function)):
            source = source._replace(loss=Ramped(source.loss, jumps, steepness))
        if steepness is not None and (jumps := setting.model.nonlinearity.slope_jumps):
            ramped = Ramped(source.model.activation, jumps, steepness)
            source = source._replace(model=source.model._replace(activation=ramped))
        return Objective.of(source, source.tile, shape)

    def measure(self, flats: Array) -> Mapping[str, Array]:
        """Measure rows of flat parameters, once they are back in the user's axes."""
        assert self.job.measure is not None
        if self.setting.rotation_invariant and not self.setting.finite:
            rows, columns = self.params[0].shape
            first = flats[:, : rows * columns].reshape(-1, rows, columns)
            first = self.setting.to_user_axes(first, self.job.start, self.job.seed)
            turned = first.reshape(len(flats), rows * self.setting.dimension)
            flats = np.concatenate([turned, flats[:, rows * columns :]], axis=1)
        return self.job.measure(Snapshots(self.setting, self.data, flats))
