"""What the Dataset reports of each run. A measurement is one record here, and nothing else."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..core.angles import to_u, toward_goal, u_to_angle, u_to_log_gap
from ..core.frame import Frame, length
from ..core.rules import Array
from ..engines import dispatch
from ..engines.batches import HELD_OUT_SIZE, training_set
from ..engines.general.inspection import FEWEST_HELD_OUT
from ..engines.gradients import populations
from ..engines.mistakes import disagreement
from ..engines.sides import RESOLUTION, clear_sides
from ..engines.track import Track
from ..problem.models import Linear
from ..problem.setting import Setting

# A status is computed and stored as its index here.
STATUSES = np.array(["ok", "diverged", "unsolved"])


@dataclass(frozen=True)
class Outcome:
    """A finished run, and whatever several measurements need of it."""

    track: Track
    frame: Frame
    stated: Setting | None = None  # Imported runs may have none.
    seed: int | None = None

    @property
    def setting(self) -> Setting:
        """The setting, for the measurements that need one."""
        assert self.stated is not None
        return self.stated

    @functools.cached_property
    def turning_point(self) -> tuple[float, float, float]:
        """The flow time, angle and norm at which the flow from this start stops shrinking."""
        return dispatch.turning_point(self.setting, self.track.start, self.seed)

    @functools.cached_property
    def max_margin_direction(self) -> Array:
        """The direction that separates the training set most widely."""
        return populations.max_margin_direction(training_set(self.setting, self.seed or 0))


class Measurement(NamedTuple):
    """One data variable of the runs."""

    long_name: str
    # Returns an array along ``dims``, or None if this run cannot tell.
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


def _best_log_gap(run: Outcome) -> Array | None:
    if run.track.best_u is None:
        return None
    first, recorded = toward_goal(to_u(run.track.start))[:, None], toward_goal(run.track.u)
    best = np.fmax(np.fmax(run.track.best_u, recorded), first)
    return u_to_log_gap(np.fmax.accumulate(best, axis=1))


def _weight(run: Outcome) -> Array | None:
    weights = run.track.weights
    return None if weights is None or weights.shape[-1] > 2 else run.frame.leave(weights)


def _start_side(run: Outcome) -> Array:
    start = run.track.start
    if start.shape[1] > 2 or not np.isfinite(start).all():
        return np.full(len(start), np.nan)
    return clear_sides(start[None], RESOLUTION)[0]


def _step_slack(run: Outcome) -> Array:
    return np.full(run.track.u.shape[1], np.nan) if run.track.slack is None else run.track.slack


def _max_margin_angle(run: Outcome) -> Array:
    assert run.track.weights is not None
    weights, best = run.track.weights[0], run.max_margin_direction
    along = (weights * best).sum(axis=-1)
    return u_to_angle(to_u(np.column_stack([along, length(weights - along[:, None] * best)])))


def _loss(run: Outcome) -> Array | None:
    if not run.setting.model.follows_vectors:
        return run.track.from_layers.get("loss")
    return populations.population_loss(run.setting, run.track)


def _error(run: Outcome) -> Array | None:
    if not run.setting.model.linear:
        return run.track.from_layers.get("error")
    return disagreement(run.setting, run.track)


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
    return setting.model.linear and setting.finite and "teacher" not in setting.departures


def _layered(setting: Setting) -> bool:
    return setting.model.layered


def _has_pair(setting: Setting) -> bool:
    return setting.neurons > 1


_EACH, _OVER_TIME = ("neuron",), ("neuron", "time")

MEASUREMENTS = {
    "angle": Measurement(
        "angle to the target",
        lambda run: u_to_angle(run.track.u),
        _OVER_TIME,
        "rad",
        needs_setting=False,
    ),
    "log_gap": Measurement(
        "ln(1 - cosine to the neuron's goal)",
        lambda run: u_to_log_gap(toward_goal(run.track.u)),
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
        "norm of the weights", lambda run: run.track.norm, _OVER_TIME, needs_setting=False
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
        lambda run: run.track.from_layers.get("imbalance"),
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
        lambda run: u_to_angle(to_u(run.track.start)),
        _EACH,
        "rad",
        needs_setting=False,
    ),
    "start_norm": Measurement(
        "norm at the start", lambda run: length(run.track.start), _EACH, needs_setting=False
    ),
    "start_side": Measurement(
        "side of the target at the start: 1, -1, or 0 on it", _start_side, _EACH, applies=_has_pair
    ),
    "turning_time": Measurement(
        "flow time T at which the flow's norm stops falling",
        lambda run: run.turning_point[0],
        applies=_linear,
    ),
    "turning_angle": Measurement(
        "the flow's angle at T", lambda run: run.turning_point[1], units="rad", applies=_linear
    ),
    "turning_norm": Measurement(
        "the flow's norm at T", lambda run: run.turning_point[2], applies=_linear
    ),
    "crossing_time": Measurement(
        "flow time at which a neuron first crosses the line of the target",
        lambda run: run.track.crossing_time,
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
    ),
    "max_margin_offset": Measurement(
        "angle from the max-margin direction to the target",
        lambda run: u_to_angle(to_u(run.max_margin_direction)),
        units="rad",
        applies=_separable_sample,
    ),
    "c0": Measurement(
        "mean length of the inputs' first two coordinates",
        lambda run: populations.mean_radius(run.setting),
    ),
    "resolution": Measurement(
        "smallest angle that is trusted",
        lambda run: run.track.resolution,
        units="rad",
        needs_setting=False,
    ),
    "status": Measurement(
        "whether the run is ok, diverged or unsolved",
        lambda run: 2.0 if run.track.unsolved else float(run.track.diverged),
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


def measure(run: Outcome) -> dict[str, Any]:
    """Compute whatever applies to a run, and can be told."""
    found = {
        name: measurement.compute(run)
        for name, measurement in MEASUREMENTS.items()
        if (measurement.applies(run.stated) if run.stated else not measurement.needs_setting)
    }
    return {name: values for name, values in found.items() if values is not None}


def to_status(codes: Array) -> Any:
    """Word the statuses. A cell that holds no run, and so is NaN, is not ok either."""
    return np.asarray(STATUSES[np.nan_to_num(codes, nan=1).astype(int)], STATUSES.dtype)
