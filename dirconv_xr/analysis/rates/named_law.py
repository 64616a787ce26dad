"""Fit the law that the user names, and test it against the plain forms of the others."""

import math
from typing import Any

import numpy as np

from ...theory.asymptotics import LOGARITHMIC, POWER, STRETCHED
from ...values.rules import Array
from . import candidates
from .bins import binned
from .identification import BINS, allowance
from .least_squares import fit_line
from .reasons import Outcome, laws_left
from .slopes import half_width
from .windows import Window

_STRETCHED_SEARCH = (0.02, 5.0)
# The search for k = 1/ln(rate·t) at the window's end, as a share of the k at which ln(rate·t) is 0
# at its start.
_LOGARITHMIC_SEARCH = np.array([[1e-4], [0.999]])
# With no transient to take it up, a misfit this small, as a share of the fall, is let pass. It is
# that of a slope that changes by 2% across the window.
_TOLERATED = 2e-3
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


def _outcome(
    log_t: Array, curves: Array, window: Window, law: int, exponent: float, level: float
) -> Any:
    """Compare the named law with each rival, in bins, by the test that `identify` uses."""
    s, _, y = binned(log_t, curves, *window, BINS)
    s[:, -1] = np.nan_to_num(s[:, -1])
    span, count = s[:, -1] - np.fmin.reduce(s, axis=1), (~np.isnan(y)).sum(axis=1)
    every = Window(0, BINS - 1)

    def squares(law: int, bounds: tuple[Any, Any]) -> Array:
        return fit_line(s, y, every, law, bounds, tolerance=1e-3).squares

    power = fit_line(s, y, every, POWER)
    fall, (least, most) = -power.scale * span, candidates.STRETCHED_EXPONENTS
    # The k at which a logarithmic law of each extreme exponent has this fall.
    widest = _LOGARITHMIC_SEARCH[1] / span
    steep, flat = (-np.expm1(-np.abs(fall) / p) / span for p in candidates.LOGARITHMIC_EXPONENTS)
    rivals = np.array(
        [
            squares(STRETCHED, (least, most)),
            power.squares,
            squares(LOGARITHMIC, (np.minimum(flat, widest), np.minimum(steep, widest))),
            squares(STRETCHED, (-most, -least)),  # A power law that has all but met a floor.
        ]
    )
    own = squares(law, _bounds(law, exponent, span)) if law != POWER else power.squares
    best = np.fmin(own, np.fmin.reduce(rivals))
    # The residuals are taken to have a lag-1 correlation of 0.6, which is usual for noisy runs.
    enough = best + allowance(best, count + 2, 0.6, _TOLERATED * fall, level)
    left = rivals[:3] <= enough
    left[POWER] |= rivals[3] <= enough
    left[law] = True
    causes = {
        Outcome.SPARSE: count < BINS // 3,
        Outcome.NOT_FALLING: fall <= 0,
        Outcome.MISFIT: (own > enough) | _is_bent(y, own / count, _TOLERATED * fall),
    }
    return np.select(list(causes.values()), list(causes), laws_left(left.T))


def _is_bent(y: Array, mean_square: Array, tolerated: Array) -> Any:
    """Tell whether the residuals exceed what the scatter between neighbouring bins explains."""
    differences = np.abs(np.diff(y, 4, axis=1))
    jitter = np.nansum(differences, axis=1) / (~np.isnan(differences)).sum(axis=1) / 6.68
    return np.sqrt(mean_square) > 5 * jitter + tolerated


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
    outcome = _outcome(log_t, curves, window, law, exponent, level)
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
