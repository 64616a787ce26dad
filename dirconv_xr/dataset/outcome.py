"""The finished runs of one setting, as measurements read them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..engines import dispatch
from ..engines.engine import Measure
from ..engines.general.data import Data
from ..engines.general.snapshots import Snapshots, join_series
from ..engines.trajectory import Trajectory
from ..problem.frame import Frame
from ..problem.max_margin import MaxMargin
from ..problem.models import VectorModel
from ..problem.setting import Setting
from ..problem.starts import Start
from ..values.caching import cached_property
from ..values.rules import Array


@dataclass(frozen=True)
class Outcome:
    """Runs of one setting, and whatever several measurements need of them."""

    trajectory: Trajectory
    frame: Frame
    stated: Setting | None = None  # Imported runs may have none.
    seeds: Sequence[int | None] = (None,)
    starts: Sequence[Start] = ()

    @property
    def setting(self) -> Setting:
        """The setting, for the measurements that need one."""
        assert self.stated is not None
        return self.stated

    @cached_property
    def turning_points(self) -> Array:
        """Rows of the flow time, angle and norm at which each start's flow stops shrinking."""
        return dispatch.turning_points(self.setting, self.trajectory.start, self.seeds)

    @cached_property
    def max_margins(self) -> list[MaxMargin]:
        """The widest ℓ2 separation of each run's training set."""
        found = {seed: Data(self.setting, seed).max_margin("l2") for seed in set(self.seeds)}
        return [found[seed] for seed in self.seeds]

    @cached_property
    def weights(self) -> Array | None:
        """The weights in the user's axes, along (run, neuron, time, output, coordinate)."""
        if (weights := self.trajectory.weights) is None:
            return None
        if self.starts and weights.shape[-1] < self.setting.dimension:
            runs = zip(weights, self.starts, self.seeds, strict=True)
            weights = np.array([self.setting.to_user_axes(*run) for run in runs])
        else:
            weights = self.frame.leave(weights)
        return weights.reshape(*weights.shape[:-1], self.stated.outputs if self.stated else 1, -1)

    def series(self, measure: Measure | None) -> dict[str, Array]:
        """Return the measurements of the parameters, along (run, time, ...).

        The general engine has taken them as it went. The others leave the weight vectors, which
        give the parameters back.
        """
        trajectory, model = self.trajectory, self.stated and self.stated.model
        if trajectory.series or not (measure and isinstance(model, VectorModel)):
            return dict(trajectory.series)
        if self.weights is None:
            return {}
        found, data = [], Data(self.setting, self.seeds[0])
        for run, seed in enumerate(self.seeds):
            data = data if data.seed == (seed or 0) else Data(self.setting, seed)
            path = self.weights[run].swapaxes(0, 1)
            reached = np.isfinite(path).all(axis=(1, 2, 3))
            rows = path.reshape(len(path), -1, path.shape[-1])[reached]
            outer = None if trajectory.outer is None else trajectory.outer[run, reached]
            arrays = model.factorize(rows, outer)
            flats = np.hstack([a.reshape(len(a), a.shape[1] * a.shape[2]) for a in arrays])
            found.append(join_series([measure(Snapshots(self.setting, data, flats))], len(path)))
        return {name: np.array([run[name] for run in found]) for name in found[0]}
