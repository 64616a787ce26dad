"""The setting of a run: its model, method and task, and what follows from them."""

import dataclasses
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..compiling.matrices import Shape
from ..values.caching import cached_property
from ..values.namespaces import is_built_in
from ..values.parameters import Parameter
from ..values.rules import Array
from ..values.streams import stream
from ..values.value import Value, canonical, digest
from .activations import Activation
from .distributions import Distribution
from .frame import UNTURNED, Frame, flatten, pad
from .layer_starts import ParameterStart
from .losses import LossFunction
from .max_margin import past_limit
from .methods import Method
from .models import Linear, Model
from .optimizer import Optimizer
from .optimizers import Plain
from .record import Record
from .schedules import Schedule
from .starts import Start
from .task import Task
from .teachers import Teacher
from .training_set import TrainingSet


def _parameters(*families: Iterable[type[Value]]) -> dict[str, Parameter]:
    """Gather the parameters of the package's classes. Each family's fullest sets their order."""
    # Modules load lazily, so a user's class may already be among them.
    own = (filter(is_built_in, family) for family in families)
    ordered = (sorted(family, key=lambda cls: -len(cls.declared)) for family in own)
    return {name: p for classes in ordered for cls in classes for name, p in cls.declared.items()}


PARAMETERS = _parameters([Task], Model.kinds().values(), Method.kinds().values())


@dataclass(frozen=True)
class Setting:
    """Everything that determines a run, but for its start, its seed and the times recorded.

    Each of the three parts has a single value in every field.
    """

    model: Model
    method: Method
    task: Task

    @property
    def parts(self) -> tuple[Value, ...]:
        """The model, the method and the task."""
        return self.model, self.method, self.task

    @cached_property
    def _arguments(self) -> dict[str, Any]:
        return {name: value for part in self.parts for name, value in part.arguments.items()}

    @cached_property
    def key(self) -> str:
        """A hash that tells this setting from every other, in every process."""
        return digest(canonical([part.to_data() for part in self.parts]))

    def __hash__(self) -> int:
        return hash(self.key)

    @cached_property
    def departures(self) -> dict[str, str]:
        """The words for each parameter that lies outside the paper's setting, by its name."""
        return {name: words for part in self.parts for name, words in part.departures.items()}

    @property
    def end(self) -> float:
        """The last time on the method's own clock."""
        return self.method.end

    @property
    def schedule(self) -> Schedule | None:
        """The learning rates, wherever time counts steps: also for a flow on a descent's clock."""
        return self.method.schedule

    @property
    def batch_size(self) -> int | None:
        """The number of samples in a step of SGD."""
        return self._arguments.get("batch_size")

    @property
    def weight_decay(self) -> float:
        """λ."""
        return float(self._arguments["weight_decay"])

    @cached_property
    def optimizer(self) -> Optimizer:
        """The rule for the steps; `Plain` for the flow."""
        return self.method.step_rule

    @property
    def continuous(self) -> bool:
        """Whether the method is the flow."""
        return self.method.continuous

    @property
    def stochastic(self) -> bool:
        """Whether the method draws batches."""
        return self.method.stochastic

    @property
    def depth(self) -> int:
        """The paper's N; 1 for two neurons."""
        return self.model.layer_count

    @property
    def activation(self) -> str | Activation | None:
        """The activation as it was given; None for a model without one."""
        return self._arguments.get("activation")

    @cached_property
    def neurons(self) -> int:
        """The number of weight vectors."""
        return self.model.neurons

    @property
    def distribution(self) -> Distribution:
        """The distribution of the inputs."""
        assert isinstance(self.task.distribution, Distribution)
        return self.task.distribution

    @cached_property
    def dimension(self) -> int:
        """The dimension of the inputs."""
        return int(self._arguments["dimension"])

    @property
    def outputs(self) -> int:
        """The number of the model's outputs: 1 for two classes, and else one for each."""
        return self.distribution.outputs if isinstance(self.distribution, TrainingSet) else 1

    @cached_property
    def shapes(self) -> Sequence[Shape]:
        """The shapes of the model's parameter arrays."""
        return self.model.shapes(self.dimension, self.outputs)

    @cached_property
    def parameter_count(self) -> int:
        """The number of the model's parameters."""
        return sum(map(math.prod, self.shapes))

    @cached_property
    def target(self) -> tuple[float, ...] | None:
        """The direction v; None if a training set leads nowhere, or is too large to solve."""
        if (given := json.loads(self.task.target)) is not None:
            return tuple(given)
        if not (isinstance(self.distribution, TrainingSet) and self.neurons):
            return UNTURNED.target
        if past_limit(self.distribution.inputs.shape, self.outputs, "l2"):
            return None
        found = self.distribution.limit_direction
        return tuple(found.tolist()) if np.isfinite(found).all() and found.any() else None

    @cached_property
    def frame(self) -> Frame:
        """The axes whose first is the target."""
        return Frame(self.target) if self.target else UNTURNED

    @property
    def teacher(self) -> Teacher:
        """What labels the inputs."""
        return Teacher.resolve(self.task.teacher)

    @property
    def noisy(self) -> bool:
        """Whether a label may differ from sgn(v·x)."""
        return "teacher" in self.departures

    @cached_property
    def loss_function(self) -> LossFunction:
        """The loss of the margin."""
        return LossFunction.resolve(self.task.loss_function)

    @cached_property
    def spherical(self) -> bool:
        """Whether the inputs meet the paper's Assumption 1."""
        return self.distribution.spherical is not None

    @cached_property
    def has_population(self) -> bool:
        """Whether the inputs come from a law, as they do unless they are a `TrainingSet`."""
        return not isinstance(self.distribution, TrainingSet)

    @cached_property
    def held_out(self) -> bool:
        """Whether the population loss is estimated on a held-out sample, as for a nonlinear MLP."""
        return self.has_population and not (self.model.linear or self.model.starts_from_vectors)

    @cached_property
    def rotation_invariant(self) -> bool:
        """Whether training is alike in any axes."""
        return self.model.rotation_invariant and self.optimizer.rotation_invariant

    @cached_property
    def reduced(self) -> bool:
        """Whether by symmetry the dynamics reduce to the norm and the angle, in any dimension."""
        # Noise turns the part across the target, which only a record of the weights would show.
        seen_whole = self.task.record != Record() and self.stochastic and self.dimension > 2
        plain = isinstance(self.model, Linear) and self.optimizer == Plain()
        return self.spherical and plain and not seen_whole

    @cached_property
    def planar(self) -> bool:
        """Whether the run is followed in one plane through the target."""
        symmetric = self.spherical and self.rotation_invariant and not self.stochastic
        stays = symmetric and self.model.starts_from_vectors
        return self.dimension * self.outputs == 2 or self.reduced or stays

    @cached_property
    def draws_inputs(self) -> bool:
        """Whether the seed decides batches or a training set."""
        return self.stochastic or (self.finite and self.has_population)

    @cached_property
    def finite(self) -> bool:
        """Whether the run trains on a finite sample."""
        return math.isfinite(self.distribution.sample_size)

    @property
    def stream_key(self) -> tuple[Distribution, int, int | None]:
        """What runs must have in common, besides the seed, to share their batches."""
        return self.distribution, self.dimension, self.batch_size

    def flow_time(self, time: ArrayLike) -> Array:
        """Convert times on the method's own clock to flow times."""
        return self.method.flow_time(time)

    def following(self, dynamics: type[Method]) -> "Setting":
        """Return the same setting under `Flow` or `GD`, on the same clock."""
        return dataclasses.replace(self, method=self.method.following(dynamics))

    def replace(self, **arguments: Any) -> "Setting":
        """Return the setting with other values for some parameters, of whichever part."""
        changed: list[Any] = [
            dataclasses.replace(part, **{k: v for k, v in arguments.items() if k in part.declared})
            for part in self.parts
        ]
        return Setting(*changed)

    def initial_params(self, start: Start, seed: int | None) -> list[Array]:
        """Return the arrays of a start of all the parameters, in the user's axes."""
        start, seed = start.drawn_by(seed)
        assert isinstance(start, ParameterStart)
        return self.model.initial(start, self.shapes, seed or 0)

    def _rows(self, start: Start, seed: int | None, whole: bool) -> list[Array]:
        start, seed = start.drawn_by(seed)
        parts, rows = start.parts, []
        for neuron, part in enumerate(parts * (self.neurons // len(parts)), start=1):
            rng = np.random.default_rng(stream(seed or 0, "start", neuron)) if part.random else None
            rows.append(part.place(rng, self.frame, self.dimension * self.outputs, whole))
        return rows

    def place(self, start: Start, seed: int | None) -> Array | None:
        """Return a start of weight vectors in the target's frame, one row per neuron.

        A planar run has two columns, and gives None if its neurons share no plane with the target.
        """
        rows = self._rows(start, seed, whole=not self.reduced)
        width = max(map(len, rows)) if self.planar else self.dimension * self.outputs
        weights = np.array([row if len(row) == width else pad(row, width) for row in rows])
        return flatten(weights) if self.planar else weights

    def to_user_axes(self, vectors: Array, start: Start, seed: int | None) -> Array:
        """Turn a run's vectors out of the target's frame, and out of its plane if it has one."""
        if vectors.shape[-1] < self.dimension:
            flat, plane = self.place(start, seed), np.eye(2, self.dimension)
            assert flat is not None
            if across := flat[row := int(np.abs(flat[:, 1]).argmax()), 1]:
                plane[1, 1:] = pad(self._rows(start, seed, True)[row], self.dimension)[1:] / across
            vectors = vectors @ plane
        return self.frame.leave(vectors)
