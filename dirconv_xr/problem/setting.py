"""One cell of a sweep, and the random streams of its runs."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.frame import Frame, flatten, pad
from ..core.rules import Array
from ..core.value import canonical, digest, to_data
from .distributions import Distribution, Spherical
from .methods import SGD, Flow
from .schedules import Schedule
from .starts import Start


def stream(seed: int, *purpose: Any) -> np.random.SeedSequence:
    """Return the random stream of a seed's value and a purpose, and of nothing else."""
    return np.random.SeedSequence([seed, int(digest(canonical(to_data(purpose))), 16)])


@dataclass(frozen=True)
class Setting:
    """Everything that determines a run, but for its start, its seed and the times recorded.

    ``end`` and the recorded times count steps wherever there is a ``schedule``. That includes the
    flow when it stands in for a descent, and is read on that descent's clock.
    """

    method: str
    end: float
    distribution: Distribution
    dimension: int
    frame: Frame
    depth: int = 1
    activation: str | None = None
    schedule: Schedule | None = None
    batch_size: int | None = None
    weight_decay: float = 0.0

    @property
    def neurons(self) -> int:
        """The number of weight vectors."""
        return 1 if self.activation is None else 2

    @property
    def continuous(self) -> bool:
        """Whether the method is the flow."""
        return self.method == Flow.kind

    @property
    def stochastic(self) -> bool:
        """Whether the method draws batches."""
        return self.method == SGD.kind

    @property
    def spherical(self) -> bool:
        """Whether the inputs meet the paper's Assumption 1."""
        return isinstance(self.distribution, Spherical)

    @property
    def reduced(self) -> bool:
        """Whether the norm and the angle are the whole state, in any dimension."""
        return self.spherical and self.neurons == 1

    @property
    def planar(self) -> bool:
        """Whether the run is followed in one plane through the target."""
        return self.dimension == 2 or self.reduced or (self.spherical and not self.stochastic)

    @property
    def draws_inputs(self) -> bool:
        """Whether the seed decides batches or a training set."""
        return self.stochastic or math.isfinite(self.distribution.sample_size)

    @property
    def stream_key(self) -> tuple[Distribution, int, int | None]:
        """What runs must have in common, besides the seed, to share their batches."""
        return self.distribution, self.dimension, self.batch_size

    def flow_time(self, time: Any) -> Array:
        """Convert times on the method's own clock to flow times."""
        return np.asarray(time, float) if self.schedule is None else self.schedule.elapsed(time)

    def key(self) -> str:
        """Return canonical JSON that tells this setting from every other."""
        fields = vars(self) | {"frame": self.frame.target}
        return canonical({name: to_data(value) for name, value in fields.items()})

    def place(self, start: Start, seed: int | None) -> Array | None:
        """Return the initial weights in the target's frame, one row per neuron.

        A planar run has two columns, and gives None if its neurons share no plane with the target.
        """
        parts = start.parts * (self.neurons // len(start.parts))
        rows = []
        for neuron, part in enumerate(parts, start=1):
            rng = np.random.default_rng(stream(seed or 0, "start", neuron)) if part.random else None
            rows.append(part.place(rng, self.frame, self.dimension, whole=not self.reduced))
        width = max(row.size for row in rows) if self.planar else self.dimension
        weights = np.array([pad(row, width) for row in rows])
        return flatten(weights) if self.planar else weights
