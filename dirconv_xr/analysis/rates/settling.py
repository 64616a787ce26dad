"""Decide whether a fit is the limit, and if not, say why."""

import math
from typing import Any

import numpy as np

from ...problem.models import Linear, TwoNeuron
from ...problem.scope import Scope
from ...theory.asymptotics import LateLaw, late_law, transient_laws
from ...values.rules import Array
from ..per_run import Group
from .candidates import LAW_NAMES, STRETCHED, Candidates, Fit
from .least_squares import (
    COUNT,
    DECADE,
    ERROR,
    EXPONENT,
    FEWEST_POINTS,
    HIGHEST_EXPONENT,
    LOWEST_EXPONENT,
    RATE,
)
from .windows import Window

# The halves' exponents must agree within the first, and small ones within the second as a share.
_AGREEMENT, _RELATIVE_AGREEMENT = 0.01, 0.05
# The fit must lie this near to the asymptote, or without one to the fit of the decade before.
_FROM_REFERENCE = 0.02
# A norm that hardly moves gives an exponent this near to 1. One that grows by this factor moves.
_NEAR_ONE, _GROWTH = 0.1, 1.5
# A norm that has stopped stays within this share, while log_gap falls by at least the second.
_STILL, _LONG_FALL = 0.02, 10.0
# Where nothing stops the norm.
_GROWS_FOR_GOOD = Scope([Linear, TwoNeuron], allows=["distribution"])

# A run gets the first cause that applies.
_NO_FIT = {
    "diverged": "the run diverged; lower the learning rate, or give a window",
    "unsolved": "the solver gave up before the end; shorten the flow, or give a window",
    "none above floor": "too few records clear the noise floor; raise the batch, or give a window",
    "none resolved": "too few records lie above the resolution; record earlier times",
    "few": "the gap falls over fewer than five records; run longer, or record more times",
    "constant": "the gap does not change in the window",
}
_DRIFTING = {
    "rising": "the gap does not fall in the window",
    "plateau": "the gap levels off on a plateau; subtract it with gap_of, or fit earlier times",
    "too steep": f"the exponent is beyond {HIGHEST_EXPONENT:g}, the search's limit; run longer",
    "too flat": f"the exponent is beneath {LOWEST_EXPONENT:g}, the search's limit",
    "floor": "the noise floor leaves under a decade of flow time; fit a long Flow or GD instead",
    "resolution": "the resolution leaves under a decade of flow time; record more digits",
    "short": "the window spans under a decade of flow time; run longer",
    "sparse": "half of the window has under five records; record more times, evenly in ln t",
    "partial": "a selection has dropped what the limit is judged by; fit the whole runs",
    "still norm": "the norm has yet to grow or stop, which passes for the exponent 1; run longer",
    "noisy": "the gap strays too far from the law to tell the limit; run longer or with less noise",
    "changing": "the fit differs between the halves of the window; run longer",
    "new": "the law did not hold just before the window; run longer",
    "asymptote": "the fit differs from the predicted limit, which asymptote gives; run longer",
    "transient": "on these inputs the law may hold for decades without being the limit",
    "beaten": "the gap bends away from this law",
}
_CAUSES = _NO_FIT | _DRIFTING | {"settled": ""}
SETTLED = len(_CAUSES) - 1
STATUSES = np.array(["no_fit"] * len(_NO_FIT) + ["drifting"] * len(_DRIFTING) + ["settled"])
# Along (cause, better law); the last column names none.
REASONS = np.array(
    [
        [*(f"{words}; law='{law}' suits better" for law in LAW_NAMES), words]
        for words in _CAUSES.values()
    ]
)


def _has_stopped(group: Group, records: Any) -> Any:
    """Tell whether the norm's change dies out. One that has yet to grow creeps on steadily.

    That shows only once the angle is small, since until then the turn shrinks the norm.
    """
    t, end = group.t, group.t[records[:, 1:]]
    marks = np.searchsorted(t, end * [0.5, 0.75, 1.0]).clip(max=t.size - 1)
    logs = np.log(np.take_along_axis(group.variables["norm"], np.c_[records, marks], axis=1))
    earlier, later = np.abs(np.diff(logs[:, 2:]) / np.diff(t[marks]) * end).T
    first, last = np.take_along_axis(group.variables["log_gap"], records, axis=1).T
    still = np.abs(logs[:, 1] - logs[:, 0]) < _STILL
    return still & (first - last > _LONG_FALL) & (later <= 0.5 * earlier + 1e-9)


def _still_norm(group: Group, fit: Fit, limit: LateLaw) -> Any:
    """Flag the runs whose norm has neither grown across the window nor truly stopped."""
    norm = group.variables["norm"]
    ends = np.take_along_axis(norm, fit.records, axis=1)
    if np.isfinite(limit.norm):
        return (np.abs(ends / limit.norm - 1) > _STILL).any(axis=1)
    still = ends[:, 1] < _GROWTH * ends[:, 0]
    if group.setting is not None and group.setting in _GROWS_FOR_GOOD:
        return still
    return still & ~_has_stopped(group, fit.records)


def _drift(fit: Fit, earlier: Array, later: Array) -> Any:
    """Return the change of the exponent, or where that is held the relative change of the rate."""
    if math.isnan(fit.held):
        return earlier[:, EXPONENT] - later[:, EXPONENT]
    return np.log(earlier[:, RATE] / later[:, RATE])


def _is_new(group: Group, fit: Fit, asked: Any) -> Any:
    """Flag a law that did not hold just before the window.

    The halves also agree where the exponent only passes through a peak or a trough.
    """
    if not asked.any():
        return False
    begins = fit.records[:, 0]
    window = Window(np.searchsorted(group.t, group.t[begins] / 10), np.where(asked, begins, -1))
    before = Candidates.of(group, window, fit.held).choose(fit.law).whole
    # The earlier fit's own error counts its bend as noise, so the later one's caps it.
    error = np.minimum(before[:, ERROR], 3 * fit.whole[:, ERROR])
    return np.abs(_drift(fit, before, fit.whole)) > _FROM_REFERENCE + 2 * error


def _against_theory(group: Group, fit: Fit, limit: LateLaw, partial: bool) -> dict[str, Any]:
    setting, exponent = group.setting, fit.whole[:, EXPONENT]
    # At depth 2 the exponent is 1 whatever the norm does.
    exempt = limit.exponent == 1 and np.isnan(limit.norm)
    linear = (fit.law == STRETCHED) & (np.abs(exponent - 1) < _NEAR_ONE) & (not exempt)
    agrees = (fit.law == STRETCHED) & (np.abs(exponent - limit.exponent) < _FROM_REFERENCE)
    passing = [] if setting is None else transient_laws(setting)
    has_norm = "norm" in group.variables
    return {
        "partial": partial & ((setting is None) | (linear & (not has_norm))),
        "still norm": has_norm and linear & _still_norm(group, fit, limit),
        "asymptote": np.isfinite(limit.exponent) & ~agrees,
        "transient": np.array([name in passing for name in LAW_NAMES])[fit.law],
    }


def _status(group: Group) -> Any:
    if "status" in group.variables:
        return group.variables["status"][:, 0]
    return np.where(np.isnan(group.variables["log_gap"][:, -1]), "diverged", "ok")


def diagnose(group: Group, window: Window, fit: Fit, partial: bool = False) -> Any:
    """Return each run's cause, as an index into `STATUSES` and `REASONS`.

    ``partial`` says that a selection has dropped some of the runs' variables or coordinates.
    """
    exponent, (fall, early_fall, late_fall) = fit.whole[:, EXPONENT], fit.falls
    few = fit.whole[:, COUNT] < FEWEST_POINTS
    short = group.t[fit.records[:, 1]] < DECADE * group.t[fit.records[:, 0]]
    limit = LateLaw() if group.setting is None else late_law(group.setting)
    status = "ok" if window.given else _status(group)
    unaided = math.isnan(limit.exponent) and not window.given
    tolerance: Any = _AGREEMENT
    if math.isnan(fit.held):
        tolerance = np.minimum(_AGREEMENT, _RELATIVE_AGREEMENT * exponent)
    with np.errstate(all="ignore"):
        drift = _drift(fit, fit.early, fit.late)
        steady = np.abs(drift) < tolerance
        applies = _against_theory(group, fit, limit, partial) | {
            "diverged": status == "diverged",
            "unsolved": status == "unsolved",
            "none above floor": few & window.at_floor,
            "none resolved": few & window.at_resolution,
            "few": few,
            "constant": np.isnan(exponent),
            "rising": fall <= 0,
            "plateau": late_fall < 0.5 * early_fall,
            "too steep": exponent == np.inf,
            "too flat": exponent == -np.inf,
            "floor": short & window.at_floor,
            "resolution": short & window.at_resolution,
            "short": short,
            "sparse": np.isnan(fit.early[:, COUNT] + fit.late[:, COUNT]),
            # Noise alone can explain a drift of a few errors, and can make halves agree by chance.
            "noisy": (2 * fit.whole[:, ERROR] > tolerance)
            & (np.abs(drift) < 3 * fit.whole[:, ERROR]),
            "changing": ~steady,
            "new": _is_new(group, fit, steady & unaided),
            "beaten": fit.better >= 0,
            "settled": True,
        }
    return np.argmax(np.broadcast_arrays(*(applies[cause] for cause in _CAUSES)), axis=0)
