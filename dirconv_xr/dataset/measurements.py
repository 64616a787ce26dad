"""What the Dataset reports of each run: the table of measurements, which `evaluation` computes."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..engines.batches import HELD_OUT_SIZE
from ..engines.general.data import FEWEST_HELD_OUT
from ..engines.general.snapshots import Snapshots
from ..engines.gradients import populations
from ..engines.mistakes import disagreement
from ..engines.sides import RESOLUTION, clear_sides
from ..problem.angles import to_u, toward_goal, u_to_angle, u_to_log_gap
from ..problem.frame import length
from ..problem.max_margin import NOT_SEPARABLE
from ..problem.setting import Setting
from ..values.rules import Array
from . import of_parameters
from .outcome import Outcome

STATUSES = np.array(["ok", "diverged", "unsolved"])
MARGIN_REASONS = np.array(
    [
        "",
        "no plane through the origin separates the training set, so there is no margin_gap",
        "the greatest margin is known only for linear predictors, so there is no margin_gap",
        "the network is not homogeneous, so it has no normalized_margin",
        "in some norm the set is too large for the solver, or it did not find the greatest margin",
    ]
)
_NONE, _INSEPARABLE, _NONLINEAR, _INHOMOGENEOUS, _UNSOLVED = range(len(MARGIN_REASONS))


class Measurement(NamedTuple):
    """One data variable of the runs.

    It is a function of the parameters and the data, ``of_params``. Or, since the fast engines keep
    more digits than the parameters would hold, it is read off the runs' trajectory by ``compute``.
    """

    long_name: str
    # Returns an array along the runs and ``dims``, a number for all, or None if they cannot tell.
    compute: Callable[[Outcome], Any] | None = None
    # Within one run. The Dataset has no ``neuron`` or ``output`` where there is only one.
    dims: tuple[str, ...] = ("time",)
    units: str = "1"
    # A sweep has the variable if it applies to any run, and is NaN in the others.
    applies: Callable[[Setting], bool] = lambda setting: True
    # If true, a sweep has the variable only if it applies to every run.
    all_or_none: bool = False
    # If false, imported runs have it even when they do not state their setting.
    needs_setting: bool = True
    # A caveat that the variable carries if any run calls for it.
    comment: Callable[[Setting], str] = lambda setting: ""
    # Variables with the same name here, such as "training", are measured in one dask task.
    shares: str = ""
    # If true, it needs a further costly step after that task, taken only if it is asked for.
    follows: bool = False
    # The measurements of the parameters that ``compute`` finds in `Outcome.measured`.
    reads: tuple[str, ...] = ()
    of_params: Callable[[Snapshots], Array] | None = None
    # The settings for ``of_params``, if it has both functions.
    needs_params: Callable[[Setting], bool] = lambda setting: True
    # For text: the words, whose indices are what is computed and stored.
    words: Any = None


def _to_target(compute: Callable[[Outcome], Any]) -> Callable[[Outcome], Any]:
    """Make a measurement NaN on a training set that leads in no direction, such as XOR."""

    def masked(runs: Outcome) -> Any:
        found = compute(runs)
        aimless = found is not None and runs.stated and runs.stated.target is None
        return np.full_like(found, np.nan) if aimless else found

    return masked


def _best_log_gap(runs: Outcome) -> Array | None:
    if runs.trajectory.best_u is None:
        return None
    return u_to_log_gap(runs.trajectory.running_best())


def _start_side(runs: Outcome) -> Array:
    start = runs.trajectory.start
    known = np.isfinite(start).all(axis=(1, 2)) & (start.shape[-1] == 2)
    return np.where(known[:, None], clear_sides(start, RESOLUTION), np.nan)


def _step_slack(runs: Outcome) -> Array:
    trajectory = runs.trajectory
    return (
        np.full(trajectory.u[:, 0].shape, np.nan) if trajectory.slack is None else trajectory.slack
    )


def _max_margin_offset(runs: Outcome) -> Array:
    directions = np.array([found.direction for (found,) in runs.max_margins("l2")])
    return u_to_angle(to_u(runs.frame.enter(directions)))


def _margin_reason(runs: Outcome) -> Any:
    setting = runs.setting
    if not (model := setting.model).linear:
        return _INHOMOGENEOUS if model.degree is None else _NONLINEAR
    solutions = runs.max_margins(*of_parameters.margin_norms(setting))
    reasons = ({found.reason for found in run} for run in solutions)
    codes = (
        _INSEPARABLE if NOT_SEPARABLE in r else _UNSOLVED if any(r) else _NONE for r in reasons
    )
    return np.fromiter(codes, float)


def _margin_gap(runs: Outcome) -> Array | None:
    if (margin := runs.measured.get("normalized_margin")) is None:
        return None
    solutions = runs.max_margins(*of_parameters.margin_norms(runs.setting))
    greatest = np.array([[found.margin for found in run] for run in solutions])
    return 1 - margin / greatest[:, None]


def _loss_of_params(at: Snapshots) -> Array:
    with np.errstate(over="ignore"):
        return at.held_out[0] if at.setting.has_population else np.exp(at.training.log_loss)


def _held_out_comment(setting: Setting) -> str:
    if not setting.has_population or populations.has_exact_loss(setting):
        return ""
    if setting.held_out:
        return (
            "For a nonlinear network this is estimated on a held-out sample of each seed's own, of "
            f"{FEWEST_HELD_OUT} to {HELD_OUT_SIZE} inputs: the longer the training, the more."
        )
    return (
        "Where the population has no quadrature (a Sampler, or two neurons on anisotropic "
        "inputs or outside the target's plane) this is estimated on a fixed held-out sample of "
        f"{HELD_OUT_SIZE} inputs."
    )


def _has_direction(setting: Setting) -> bool:
    return setting.neurons > 0


def _has_pair(setting: Setting) -> bool:
    return setting.neurons > 1


def _can_turn(setting: Setting) -> bool:
    return setting.has_population and setting.model.balanced is not None


def _finite(setting: Setting) -> bool:
    return setting.finite


def _linear_on_finite(setting: Setting) -> bool:
    return setting.model.linear and setting.finite


def _linear_on_clean(setting: Setting) -> bool:
    return _linear_on_finite(setting) and not setting.noisy


def _has_weight(setting: Setting) -> bool:
    return _has_direction(setting) and (setting.dimension == 2 or setting.task.record.weight)


_EACH, _OVER_TIME, _BY_NORM = ("neuron",), ("neuron", "time"), ("time", "margin_norm")
_OF_DIRECTION: dict[str, Any] = {"applies": _has_direction, "needs_setting": False}
_OF_TRAINING: dict[str, Any] = {"applies": _finite, "shares": "training"}
_OF_TURN: dict[str, Any] = {"dims": (), "applies": _can_turn, "shares": "turning_points"}

MEASUREMENTS = {
    "angle": Measurement(
        "angle to the target",
        _to_target(lambda runs: u_to_angle(runs.trajectory.u)),
        _OVER_TIME,
        "rad",
        **_OF_DIRECTION,
    ),
    "log_gap": Measurement(
        "ln(1 - cosine to the neuron's goal)",
        _to_target(lambda runs: u_to_log_gap(toward_goal(runs.trajectory.u, 1))),
        _OVER_TIME,
        **_OF_DIRECTION,
    ),
    "best_log_gap": Measurement(
        "least log_gap at any step so far, recorded or not",
        _to_target(_best_log_gap),
        _OVER_TIME,
        applies=_has_direction,
        all_or_none=True,
    ),
    "norm": Measurement(
        "norm of the weights",
        lambda runs: runs.trajectory.norm,
        _OVER_TIME,
        **_OF_DIRECTION,
    ),
    "loss": Measurement(
        "population loss, or on a TrainingSet the training loss",
        lambda runs: populations.population_loss(runs.setting, runs.trajectory),
        comment=_held_out_comment,
        shares="held_out",
        of_params=_loss_of_params,
        needs_params=lambda setting: setting.held_out or not setting.has_population,
    ),
    "error": Measurement(
        "share of inputs on which the network disagrees with sgn(v·x)",
        lambda runs: disagreement(runs.setting, runs.trajectory),
        applies=lambda s: s.has_population and not s.model.starts_from_vectors,
        comment=_held_out_comment,
        shares="held_out",
        of_params=lambda at: at.held_out[1],
        needs_params=lambda setting: setting.held_out,
    ),
    "imbalance": Measurement(
        "largest imbalance between neighbouring layers",
        of_params=of_parameters.imbalance,
        applies=lambda setting: setting.model.has_imbalance,
    ),
    "weight": Measurement(
        "weight vector",
        lambda runs: runs.weights if runs.stated or runs.trajectory.start.shape[-1] == 2 else None,
        (*_OVER_TIME, "output", "coordinate"),
        applies=_has_weight,
        all_or_none=True,
        needs_setting=False,
    ),
    "log_train_loss": Measurement(
        "logarithm of the training loss", of_params=lambda at: at.training.log_loss, **_OF_TRAINING
    ),
    "train_error": Measurement(
        "share of the training set whose margin is not positive",
        of_params=lambda at: at.training.error,
        **_OF_TRAINING,
    ),
    "normalized_margin": Measurement(
        "least margin on the training set, over the norm",
        dims=_BY_NORM,
        of_params=of_parameters.normalized_margin,
        **_OF_TRAINING,
    ),
    "margin_gap": Measurement(
        "1 - normalized margin / the greatest possible",
        _margin_gap,
        _BY_NORM,
        applies=_linear_on_finite,
        shares="training",
        follows=True,
        reads=("normalized_margin",),
    ),
    "margin_reason": Measurement(
        "why normalized_margin or margin_gap is missing",
        _margin_reason,
        (),
        **_OF_TRAINING,
        follows=True,
        words=MARGIN_REASONS,
    ),
    "parameter_norm": Measurement(
        "norm of all the parameters", of_params=of_parameters.parameter_norm, applies=_finite
    ),
    "alignment": Measurement(
        "cosine between the parameters and minus the training loss's gradient",
        of_params=lambda at: at.training.alignment,
        **_OF_TRAINING,
    ),
    "start_angle": Measurement(
        "angle to the target at the start",
        _to_target(lambda runs: u_to_angle(to_u(runs.trajectory.start))),
        _EACH,
        "rad",
        **_OF_DIRECTION,
    ),
    "start_norm": Measurement(
        "norm at the start", lambda runs: length(runs.trajectory.start), _EACH, **_OF_DIRECTION
    ),
    "start_side": Measurement(
        "side of the target at the start: 1, -1, or 0 on it", _start_side, _EACH, applies=_has_pair
    ),
    "turning_time": Measurement(
        "flow time T at which the flow's norm stops falling",
        lambda runs: runs.turning_points[0],
        **_OF_TURN,
    ),
    "turning_angle": Measurement(
        "the flow's angle at T", lambda runs: runs.turning_points[1], units="rad", **_OF_TURN
    ),
    "turning_norm": Measurement(
        "the flow's norm at T", lambda runs: runs.turning_points[2], **_OF_TURN
    ),
    "crossing_time": Measurement(
        "flow time at which a neuron first crosses the line of the target",
        lambda runs: runs.trajectory.crossing_time,
        (),
        applies=_has_pair,
    ),
    "step_slack": Measurement(
        "largest delta that has met Theorem 3's condition so far",
        _step_slack,
        applies=lambda s: s.model.balanced == s.model and s.has_population and not s.continuous,
    ),
    "max_margin_angle": Measurement(
        "angle to the training set's max-margin direction",
        units="rad",
        of_params=of_parameters.max_margin_angle,
        applies=_linear_on_clean,
    ),
    "max_margin_offset": Measurement(
        "angle from the max-margin direction to the target",
        _max_margin_offset,
        (),
        "rad",
        applies=_linear_on_clean,
    ),
    "c0": Measurement(
        "mean length of the inputs' first two coordinates",
        lambda runs: populations.mean_radius(runs.setting),
        (),
        applies=lambda setting: setting.has_population,
    ),
    "resolution": Measurement(
        "smallest angle that is trusted",
        lambda runs: runs.trajectory.resolution,
        (),
        "rad",
        needs_setting=False,
    ),
    "status": Measurement(
        "whether the run is ok, diverged or unsolved",
        lambda runs: np.where(runs.trajectory.unsolved, 2.0, runs.trajectory.diverged),
        (),
        needs_setting=False,
        words=STATUSES,
    ),
}
