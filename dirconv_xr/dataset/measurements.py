"""What the Dataset reports of each run. A measurement is one record here, and nothing else."""

from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..engines import dispatch
from ..engines.batches import HELD_OUT_SIZE, training_set
from ..engines.general.inspection import FEWEST_HELD_OUT
from ..engines.gradients import populations
from ..engines.mistakes import disagreement
from ..engines.sides import RESOLUTION, clear_sides
from ..engines.track import Track
from ..problem.angles import to_u, toward_goal, u_to_angle, u_to_log_gap
from ..problem.frame import Frame, length
from ..problem.models import Linear
from ..problem.setting import Setting
from ..values.caching import cached_property
from ..values.rules import Array

# A status is computed and stored as its index here.
STATUSES = np.array(["ok", "diverged", "unsolved"])


@dataclass(frozen=True)
class Outcome:
    """The finished runs of one setting, and whatever several measurements need of them."""

    track: Track
    frame: Frame
    stated: Setting | None = None  # Imported runs may have none.
    seeds: Sequence[int | None] = (None,)

    @property
    def setting(self) -> Setting:
        """The setting, for the measurements that need one."""
        assert self.stated is not None
        return self.stated

    @cached_property
    def turning_points(self) -> Array:
        """Rows of the flow time, angle and norm at which each start's flow stops shrinking."""
        return dispatch.turning_points(self.setting, self.track.start, self.seeds)

    @cached_property
    def max_margin_direction(self) -> Array:
        """The direction that separates each run's training set most widely."""
        samples = {seed: training_set(self.setting, seed or 0) for seed in set(self.seeds)}
        best = {seed: populations.max_margin_direction(points) for seed, points in samples.items()}
        return np.array([best[seed] for seed in self.seeds])


class Measurement(NamedTuple):
    """One data variable of the runs."""

    long_name: str
    # Returns an array along the runs and ``dims``, a number for all, or None if they cannot tell.
    compute: Callable[[Outcome], Any]
    # Within one run; a model of one weight vector has no ``neuron``.
    dims: tuple[str, ...] = ()
    units: str = "1"
    # A sweep has the variable if it applies to any run, and is NaN in the others.
    applies: Callable[[Setting], bool] = lambda setting: True
    # Unless it is had only if every run has it.
    all_or_none: bool = False
    needs_setting: bool = True
    # A caveat that the variable carries if any run calls for it.
    comment: Callable[[Setting], str] = lambda setting: ""
    # The property of an `Outcome` that it reads, if others read that too.
    shares: str = ""


def _best_log_gap(runs: Outcome) -> Array | None:
    if runs.track.best_u is None:
        return None
    return u_to_log_gap(runs.track.running_best())


def _weight(runs: Outcome) -> Array | None:
    weights = runs.track.weights
    return None if weights is None or weights.shape[-1] > 2 else runs.frame.leave(weights)


def _start_side(runs: Outcome) -> Array:
    start = runs.track.start
    known = np.isfinite(start).all(axis=(1, 2)) & (start.shape[-1] == 2)
    return np.where(known[:, None], clear_sides(start, RESOLUTION), np.nan)


def _step_slack(runs: Outcome) -> Array:
    track = runs.track
    return np.full(track.u[:, 0].shape, np.nan) if track.slack is None else track.slack


def _max_margin_angle(runs: Outcome) -> Array:
    assert runs.track.weights is not None
    weights, best = runs.track.weights[:, 0], runs.max_margin_direction[:, None]
    along = (weights * best).sum(axis=-1)
    return u_to_angle(to_u(np.stack([along, length(weights - along[..., None] * best)], axis=-1)))


def _loss(runs: Outcome) -> Array | None:
    if not runs.setting.model.follows_vectors:
        return runs.track.from_layers.get("loss")
    return populations.population_loss(runs.setting, runs.track)


def _error(runs: Outcome) -> Array | None:
    if not runs.setting.model.linear:
        return runs.track.from_layers.get("error")
    return disagreement(runs.setting, runs.track)


def _held_out_comment(setting: Setting) -> str:
    if populations.has_exact_loss(setting):
        return ""
    if not setting.model.follows_vectors:
        return (
            "For a nonlinear MLP this is estimated on a held-out sample of each seed's own, of "
            f"{FEWEST_HELD_OUT} to {HELD_OUT_SIZE} inputs: the longer the training, the more."
        )
    return (
        "Where the population has no quadrature (a Sampler, or two neurons on anisotropic "
        "inputs or outside the target's plane) this is estimated on a fixed held-out sample of "
        f"{HELD_OUT_SIZE} inputs."
    )


def _linear(setting: Setting) -> bool:
    return setting.model.linear


def _separable_sample(setting: Setting) -> bool:
    return setting.model.linear and setting.finite and not setting.noisy


def _layered(setting: Setting) -> bool:
    return setting.model.layered


def _has_pair(setting: Setting) -> bool:
    return setting.neurons > 1


_EACH, _OVER_TIME = ("neuron",), ("neuron", "time")

MEASUREMENTS = {
    "angle": Measurement(
        "angle to the target",
        lambda runs: u_to_angle(runs.track.u),
        _OVER_TIME,
        "rad",
        needs_setting=False,
    ),
    "log_gap": Measurement(
        "ln(1 - cosine to the neuron's goal)",
        lambda runs: u_to_log_gap(toward_goal(runs.track.u, 1)),
        _OVER_TIME,
        needs_setting=False,
    ),
    "best_log_gap": Measurement(
        "least log_gap at any step so far, recorded or not",
        _best_log_gap,
        _OVER_TIME,
        all_or_none=True,
    ),
    "norm": Measurement(
        "norm of the weights",
        lambda runs: runs.track.norm.copy(),  # The loss may yet read it.
        _OVER_TIME,
        needs_setting=False,
    ),
    "loss": Measurement("population loss", _loss, ("time",), comment=_held_out_comment),
    "error": Measurement(
        "share of inputs on which the network disagrees with sgn(v·x)",
        _error,
        ("time",),
        applies=_layered,
        comment=_held_out_comment,
    ),
    "imbalance": Measurement(
        "largest imbalance between neighbouring layers",
        lambda runs: runs.track.from_layers.get("imbalance"),
        ("time",),
        applies=_layered,
    ),
    "weight": Measurement(
        "weight vector",
        _weight,
        (*_OVER_TIME, "coordinate"),
        applies=lambda setting: setting.dimension == 2,
        all_or_none=True,
        needs_setting=False,
    ),
    "start_angle": Measurement(
        "angle to the target at the start",
        lambda runs: u_to_angle(to_u(runs.track.start)),
        _EACH,
        "rad",
        needs_setting=False,
    ),
    "start_norm": Measurement(
        "norm at the start", lambda runs: length(runs.track.start), _EACH, needs_setting=False
    ),
    "start_side": Measurement(
        "side of the target at the start: 1, -1, or 0 on it", _start_side, _EACH, applies=_has_pair
    ),
    "turning_time": Measurement(
        "flow time T at which the flow's norm stops falling",
        lambda runs: runs.turning_points[0],
        applies=_linear,
        shares="turning_points",
    ),
    "turning_angle": Measurement(
        "the flow's angle at T",
        lambda runs: runs.turning_points[1],
        units="rad",
        applies=_linear,
        shares="turning_points",
    ),
    "turning_norm": Measurement(
        "the flow's norm at T",
        lambda runs: runs.turning_points[2],
        applies=_linear,
        shares="turning_points",
    ),
    "crossing_time": Measurement(
        "flow time at which a neuron first crosses the line of the target",
        lambda runs: runs.track.crossing_time,
        applies=_has_pair,
    ),
    "step_slack": Measurement(
        "largest delta that has met Theorem 3's condition so far",
        _step_slack,
        ("time",),
        applies=lambda setting: isinstance(setting.model, Linear) and not setting.continuous,
    ),
    "max_margin_angle": Measurement(
        "angle to the training set's max-margin direction",
        _max_margin_angle,
        ("time",),
        "rad",
        applies=_separable_sample,
        shares="max_margin_direction",
    ),
    "max_margin_offset": Measurement(
        "angle from the max-margin direction to the target",
        lambda runs: u_to_angle(to_u(runs.max_margin_direction)),
        units="rad",
        applies=_separable_sample,
        shares="max_margin_direction",
    ),
    "c0": Measurement(
        "mean length of the inputs' first two coordinates",
        lambda runs: populations.mean_radius(runs.setting),
    ),
    "resolution": Measurement(
        "smallest angle that is trusted",
        lambda runs: runs.track.resolution,
        units="rad",
        needs_setting=False,
    ),
    "status": Measurement(
        "whether the run is ok, diverged or unsolved",
        lambda runs: np.where(runs.track.unsolved, 2.0, runs.track.diverged),
        needs_setting=False,
    ),
}


def names_for(settings: list[Setting]) -> list[str]:
    """Name the variables of a sweep over these settings."""
    return [
        name
        for name, measurement in MEASUREMENTS.items()
        if (all if measurement.all_or_none else any)(map(measurement.applies, settings))
    ]


def sharing_work(names: Iterable[str]) -> list[list[str]]:
    """Group those of some variables that are best measured together."""
    groups = defaultdict(list)
    for name in names:
        groups[MEASUREMENTS[name].shares].append(name)
    return [group for shares, group in groups.items() if shares]


def measure(runs: Outcome, names: Container[str] = MEASUREMENTS) -> dict[str, Any]:
    """Compute whatever applies to the runs and can be told, as arrays with a first axis of runs."""
    found = {
        name: measurement.compute(runs)
        for name, measurement in MEASUREMENTS.items()
        if name in names
        and (measurement.applies(runs.stated) if runs.stated else not measurement.needs_setting)
    }
    return {
        name: values if np.ndim(values) else np.full(len(runs.seeds), values, float)
        for name, values in found.items()
        if values is not None
    }


def to_status(codes: Array) -> Any:
    """Word the statuses. A cell that holds no run, and so is NaN, is not ok either."""
    return np.asarray(STATUSES[np.nan_to_num(codes, nan=1).astype(int)], STATUSES.dtype)
