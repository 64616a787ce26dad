"""Fit the law that the user names, by plain least squares, and test whether it fits."""

import math
from typing import Any

import numpy as np

from ...theory.asymptotics import LOGARITHMIC, POWER, STRETCHED
from ...values.rules import Array
from .bins import binned
from .identification import BINS
from .least_squares import fit_line
from .reasons import Outcome
from .slopes import half_width
from .windows import Window

_STRETCHED_SEARCH = (0.02, 5.0)
# The search for k = 1/ln(rate·t) at the window's end, as a share of the k at which ln(rate·t) is 0
# at its start.
_LOGARITHMIC_SEARCH = np.array([[1e-4], [0.999]])
# With no transient to take it up, a misfit this small, as a share of the fall, is let pass. It is
# that of a slope that changes by 2% across the window.
_TOLERATED = 2e-3
# The mean size of the fourth difference of independent standard normal values.
_FOURTH_DIFFERENCE = 6.68
_JACKKNIFE_GROUPS = 20


def _bounds(law: int, exponent: float, span: Array) -> tuple[Any, Any]:
    if law == LOGARITHMIC:
        lowest, highest = _LOGARITHMIC_SEARCH / span
        return lowest, highest
    if law == POWER:
        return 0.0, 0.0
    return _STRETCHED_SEARCH if math.isnan(exponent) else (exponent, exponent)


def _parameters(
    log_t: Array, curves: Array, window: Window, law: int, exponent: float
) -> dict[str, Array]:
    """Return ``exponent``, ``rate`` and ``intercept``; NaN where the search ran into a bound."""
    end = log_t[window.last]
    lowest, highest = _bounds(law, exponent, end - np.fmax(log_t[window.first], _earliest(log_t)))
    k, scale, at_end, _ = fit_line(log_t, curves, window, law, (lowest, highest))
    if law == POWER:
        return {"exponent": -scale, "rate": np.nan * k, "intercept": at_end - scale * end}
    if law == STRETCHED:
        found = k, -scale * np.exp(-k * end), at_end - scale
    else:
        found = -scale, np.exp(1 / k - end), at_end + scale * np.log(k)
    inside = (lowest == highest) | ((lowest < k) & (k < highest))
    return dict(
        zip(("exponent", "rate", "intercept"), np.where(inside, found, np.nan), strict=True)
    )


def _earliest(log_t: Array) -> float:
    return float(log_t[np.isfinite(log_t).argmax()])


def _outcome(log_t: Array, curves: Array, window: Window, law: int, exponent: float) -> Any:
    """Reject the law if it misses the bins by more than the scatter between neighbours explains."""
    s, _, y = binned(log_t, curves, *window, BINS)
    s -= np.nan_to_num(s[:, -1:])
    s[:, -1] = 0.0
    span, count = -np.fmin.reduce(s, axis=1), (~np.isnan(y)).sum(axis=1)
    every = Window(0, BINS - 1)
    fall = -fit_line(s, y, every, POWER).scale * span
    k, scale, _, squares = fit_line(s, y, every, law, _bounds(law, exponent, span))
    x = s if law == POWER else (np.expm1 if law == STRETCHED else np.log1p)(k[:, None] * s)
    differences = np.abs(np.diff(y - scale[:, None] * x, 4, axis=1))
    jitter = np.nansum(differences, axis=1) / (~np.isnan(differences)).sum(axis=1)
    bent = np.sqrt(squares / count) > 5 * jitter / _FOURTH_DIFFERENCE + _TOLERATED * fall
    return np.select([fall <= 0, bent], [Outcome.NOT_FALLING, Outcome.MISFIT], Outcome.UNTESTED)


def fit_named(
    log_t: Array,
    curves: Array,
    window: Window,
    seeds: Array | None,
    law: int,
    exponent: float,
    level: float,
) -> dict[str, Any]:
    """Fit each curve. With ``seeds`` the one curve is their mean, and has jackknife limits.

    The limits are those of the rate if ``exponent`` is held, and else of the exponent.
    """
    found: dict[str, Any] = _parameters(log_t, curves, window, law, exponent)
    outcome = _outcome(log_t, curves, window, law, exponent)
    found["outcome"] = np.where(np.isnan(found["exponent"]), Outcome.MISFIT, outcome)
    if seeds is not None:
        name = "exponent" if math.isnan(exponent) else "rate"
        groups = min(len(seeds), _JACKKNIFE_GROUPS)
        member = np.arange(len(seeds)) % groups
        others = np.array([seeds[member != group].mean(axis=0) for group in range(groups)])
        pseudovalues = (groups - 1) * _parameters(log_t, others, window, law, exponent)[name]
        reach = np.nan_to_num(half_width(pseudovalues, level), nan=np.inf)
        found |= {"low": found[name] - reach, "high": found[name] + reach}
    return found
