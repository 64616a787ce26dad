"""The finished runs of one setting, as measurements read them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ..engines import dispatch
from ..engines.engine import Measure
from ..engines.general.data import Data
from ..engines.general.snapshots import Snapshots, join_series
from ..engines.interrupt import interruptible
from ..engines.trajectory import Trajectory
from ..problem.frame import Frame
from ..problem.max_margin import MaxMargin
from ..problem.setting import Setting
from ..problem.starts import Start
from ..values.caching import cached_property
from ..values.rules import Array

_PARAMETERS = "all parameters"


def keep_parameters(at: Snapshots) -> dict[str, Array]:
    """Have the general engine keep a run's parameters, so that they can be measured later."""
    return {_PARAMETERS: at.flats.copy()}


@dataclass(frozen=True)
class Outcome:
    """The trajectories of runs of one setting, with results that several measurements share."""

    trajectory: Trajectory
    frame: Frame
    stated: Setting | None = None  # Imported runs may have none.
    seeds: Sequence[int | None] = (None,)
    starts: Sequence[Start] = ()
    # The max-margin solutions so far, by seed and norms. Settings of one task can share them.
    solved: dict[tuple[int | None, tuple[str, ...]], list[MaxMargin]] = field(default_factory=dict)
    measured: Mapping[str, Array] = field(default_factory=dict)  # The variables found so far.

    @property
    def setting(self) -> Setting:
        """The setting, for the measurements that need one."""
        assert self.stated is not None
        return self.stated

    @cached_property
    def turning_points(self) -> Array:
        """Rows of the flow time, angle and norm at which each start's flow stops shrinking."""
        return dispatch.turning_points(self.setting, self.trajectory.start, self.seeds)

    def max_margins(self, *norms: str) -> list[list[MaxMargin]]:
        """Return the widest separation of each run's training set, in each of some norms."""
        for seed in interruptible(self.seeds):
            if (seed, norms) not in self.solved:
                self.solved[seed, norms] = list(map(Data(self.setting, seed).max_margin, norms))
        return [self.solved[seed, norms] for seed in self.seeds]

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

    def _parameters(self) -> Iterator[Array]:
        """Yield each run's parameters, with a row for each record that it reached."""
        trajectory, model = self.trajectory, self.setting.model
        if _PARAMETERS in trajectory.series:
            yield from (
                flats[~np.isnan(flats).all(axis=1)] for flats in trajectory.series[_PARAMETERS]
            )
        elif model.starts_from_vectors and self.weights is not None:
            for run, path in enumerate(self.weights.swapaxes(1, 2)):
                reached = np.isfinite(path).all(axis=(1, 2, 3))
                rows = path.reshape(len(path), -1, path.shape[-1])[reached]
                outer = None if trajectory.outer is None else trajectory.outer[run, reached]
                arrays = model.factorize(rows, outer)
                yield np.hstack([a.reshape(len(a), a.shape[1] * a.shape[2]) for a in arrays])

    def series(self, measure: Measure) -> Mapping[str, Array]:
        """Return measurements of the parameters, along (run, time, ...).

        The general engine has taken them as it went, unless it kept the parameters. The others
        leave the weight vectors, which give the parameters back.
        """
        if self.trajectory.series and _PARAMETERS not in self.trajectory.series:
            return self.trajectory.series
        found, data = [], Data(self.setting, self.seeds[0])
        for seed, flats in interruptible(zip(self.seeds, self._parameters(), strict=False)):
            data = data if data.seed == (seed or 0) else Data(self.setting, seed)
            series = measure(Snapshots(self.setting, data, flats))
            found.append(join_series([series], self.trajectory.u.shape[-1]))
        return {name: np.array([run[name] for run in found]) for name in found[0]} if found else {}
