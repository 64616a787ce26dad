"""What a claim's formulas may read of a run."""

import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..problem.angles import angle_to_u, log_gap_to_u, toward_goal
from ..problem.setting import Setting
from ..values import rules
from ..values.caching import cached_property
from ..values.errors import BadValueError
from ..values.rules import Array
from .step_sums import step_sums

_UNSTATED = (
    "these runs do not say their setting. State model, method and distribution when you import "
    "them, and select without drop=True"
)


class UnreadableError(BadValueError):
    """A claim reads something that the runs do not have."""


@dataclass(frozen=True, eq=False)
class Run:
    """Runs of one setting, as arrays that broadcast to (run, time).

    Write formulas as for a single run. In a two-neuron run, whatever belongs to a neuron has a
    leading axis of two, so ``first, second = run.u`` works. Directions are given as
    u = artanh cos ψ = -ln tan(ψ/2), where ψ is the angle to the neuron's goal: v, or -v for
    neuron 2.

    Attributes
    ----------
    stated : Setting or None
        The `setting`; None for imported runs that do not state it.
    time, t : ndarray
        The recorded times on the method's own clock, and as flow time.
    variables : mapping
        The Dataset's variables by name; ``run["loss"]`` reads one.
    restart : int or None
        The index of the record at which `check` was asked to restart the bound.
    """

    stated: Setting | None
    time: Array
    t: Array
    variables: Mapping[str, Array]
    restart: int | None = None
    # The value and tolerance of each quantity so far, which several claims may bound.
    _measured: dict[str, tuple[Array, Array]] = dataclasses.field(
        default_factory=dict, init=False, repr=False
    )

    def __getitem__(self, name: str) -> Array:
        """Return a variable of the Dataset. It is NaN if only other kinds of run have it."""
        if name not in self.variables:
            raise UnreadableError(*rules.unknown("variable of the runs", name, self.variables).args)
        return self.variables[name]

    @property
    def setting(self) -> Setting:
        """What produced the runs: ``depth``, ``distribution``, ``schedule`` and so on."""
        if self.stated is None:
            raise UnreadableError(_UNSTATED)
        return self.stated

    @property
    def paired(self) -> bool:
        """Whether what belongs to a neuron has a leading axis of two."""
        return self["log_gap"].ndim == 3

    @property
    def shape(self) -> tuple[int, ...]:
        """The numbers of runs and of records."""
        return self["log_gap"].shape[-2:]

    @cached_property
    def blank(self) -> Any:
        """Whether a run is missing: its direction, and its loss or norm, are all NaN."""
        other = self.variables.get("loss", self.variables.get("norm", np.nan))
        missing: Any = np.isnan(self["log_gap"]) & np.isnan(other)
        missing = missing.reshape(-1, *self.shape)
        return missing.all(axis=(0, 2))[:, None]

    def only(self, runs: Any = slice(None), records: Any = slice(None)) -> "Run":
        """Return some of the runs, or some of the records, which must include any restart."""

        def part(values: Array) -> Array:
            values = values[..., runs, :] if values.shape[-2] > 1 else values
            return values[..., records] if values.shape[-1] > 1 else values

        time = self.time[records]
        return dataclasses.replace(
            self,
            time=time,
            t=self.t[records],
            variables={name: part(values) for name, values in self.variables.items()},
            restart=self.restart and int(time.searchsorted(self.time[self.restart])),
        )

    @property
    def depth(self) -> int:
        """The number of layers N; 1 for two neurons."""
        return self.setting.depth

    @property
    def c0(self) -> Array:
        """The paper's c0: the mean length of the inputs' first two coordinates."""
        if "c0" not in self.variables and self.stated is None:
            raise UnreadableError(f"c0 depends on the inputs, and {_UNSTATED}")
        return self["c0"]

    @property
    def norm(self) -> Array:
        """‖w‖ over time."""
        return self["norm"]

    @property
    def r0(self) -> Array:
        """‖w(0)‖."""
        return self["start_norm"]

    def _u_of_angle(self, angle: Array) -> Array:
        u = angle_to_u(angle)
        return toward_goal(u) if u.ndim == 3 else u

    @cached_property
    def u(self) -> Array:
        """The direction over time: from the gap near the goal, and from the angle far from it."""
        log_gap = self["log_gap"]
        u = log_gap_to_u(log_gap)
        return (
            np.where(log_gap > 0, self._u_of_angle(self["angle"]), u) if (log_gap > 0).any() else u
        )

    @cached_property
    def u0(self) -> Array:
        """The direction at the start."""
        return self._u_of_angle(self["start_angle"])

    @property
    def projection(self) -> Array:
        """The weights' component along their goal, ‖w‖ cos ψ, over time."""
        return np.where(self.norm == 0, 0.0, self.norm * np.tanh(self.u))

    def previous(self, values: Array) -> Array:
        """Return at each record the value of the record before it, and NaN at the first."""
        return np.concatenate([np.full_like(values[..., :1], np.nan), values[..., :-1]], axis=-1)

    def step_sum(
        self, offset: Array, increment: Callable[[Array], Array], since: Array | float = 0
    ) -> Array:
        """Return S_n = Σ η_k/√(offset + Σ_{i≤k} increment(η_i)), over every step from ``since``.

        ``offset`` and ``since`` may differ between runs. Before ``since`` the sum is NaN.
        """
        if self.setting.schedule is None:
            raise BadValueError("step_sum needs learning rates, and a Flow has none; use GD or SGD")
        starts = np.column_stack([a.ravel() for a in np.broadcast_arrays(offset, since)])
        usable = np.isfinite(starts).all(axis=1)
        distinct, which = np.unique(starts[usable], axis=0, return_inverse=True)
        result = np.full((len(starts), self.time.size), np.nan)
        if usable.any():
            sums = step_sums(self.setting.schedule, increment, distinct, self.time)
            result[usable] = sums[which.ravel()]
        return result
