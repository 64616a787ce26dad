"""Fit rates of convergence to single runs."""

import functools
import math
from typing import Any

import numpy as np
import xarray as xr

from ...core import rules
from ...core.errors import BadTypeError, BadValueError
from ...dataset import schema
from ...theory.asymptotics import RATE_LAWS, RateLaw
from ..per_run import Group, Output, map_runs, text
from . import least_squares, windows
from .least_squares import AT_LIMIT, EXPONENT, INTERCEPT, RATE

_AGREEMENT = 0.01
# At t = 0 a curved law is just its intercept, which this stand-in for ln 0 gives too.
_LOG_ZERO = -1e4

_OUTPUTS = {
    "rate": Output("fitted rate"),
    "exponent": Output("fitted or given exponent"),
    "intercept": Output("fitted intercept"),
    "window_start": Output("first time fitted"),
    "window_end": Output("last time fitted"),
    "fit_status": Output("settled, drifting or no_fit", dtype=text(["settled", "drifting"])),
}


def _fit_group(
    law: RateLaw, exponent: float, window: tuple[int, int] | None, group: Group
) -> list[Any]:
    log_gap = np.ascontiguousarray(group.variables["log_gap"], dtype=float)
    first, last = windows.default_window(group) if window is None else window
    t = np.array(group.t, dtype=float)
    with np.errstate(all="ignore"):
        clock = np.maximum(law.clock(t), _LOG_ZERO if law.curved else -np.inf)
        low, high = (np.broadcast_to(edge, len(log_gap)).astype(np.int64) for edge in (first, last))
        fits, used = least_squares.fit_windows(t, clock, log_gap, low, high, law.curved, exponent)
        whole, early, late = fits.swapaxes(0, 1)
        if math.isnan(exponent):
            drift = early[:, EXPONENT] - late[:, EXPONENT]
        else:
            drift = np.log(early[:, RATE] / late[:, RATE])
    decade = t[used[:, 1]] >= 10 * t[used[:, 0]] * (1 - 1e-9)
    settled = decade & (np.abs(drift) < _AGREEMENT) & (fits[..., AT_LIMIT] == 0).all(axis=1)
    fitted = np.isfinite(whole[:, INTERCEPT])
    if "status" in group.variables and window is None:
        fitted &= group.variables["status"][:, 0] != "diverged"
    numbers = (whole[:, RATE], whole[:, EXPONENT], whole[:, INTERCEPT], *group.time[used].T)
    status = np.select([~fitted, settled], ["no_fit", "settled"], "drifting")
    return [*(np.where(fitted, column, np.nan) for column in numbers), status]


def _window_indices(window: Any, time: Any) -> tuple[int, int]:
    wanted = f"a pair (first, last) of times that overlaps the records, {time[0]} to {time[-1]}"
    if not rules.is_sequence(window) or len(window) != 2:
        raise BadTypeError(rules.complaint("window", wanted, window))
    low, high = (
        default if edge in (None, math.inf) else rules.REAL("window", edge)
        for edge, default in zip(window, (time[0], time[-1]), strict=True)
    )
    first, last = np.searchsorted(time, low), np.searchsorted(time, high, side="right") - 1
    if low >= high or first > last:
        raise BadValueError(rules.complaint("window", wanted, window))
    return int(first), int(last)


def fit_rate(
    runs: xr.Dataset,
    law: str = "stretched",
    exponent: float | None = None,
    window: tuple[float, float] | None = None,
) -> xr.Dataset:
    """Fit a law of convergence to each run (and neuron), by least squares against flow time.

    Parameters
    ----------
    runs : xarray.Dataset
        Simulated, loaded or imported runs.
    law : {"stretched", "power", "logarithmic"}, default "stretched"
        log_gap = intercept - rate·t^exponent; intercept - exponent·ln t; or
        intercept - exponent·ln ln t. Only the first has a ``rate``.
    exponent : float, optional
        Hold the stretched law's exponent at this value. Otherwise it is sought from 0.02 to 5.
    window : pair of time labels, optional
        The default is each run's last decade of flow time, after twice its turning time and
        before its noise floor (the predicted one, or else the one it shows) or the limit of its
        resolution. A run that diverged, or whose gap ends at its largest, has none.

    Returns
    -------
    xarray.Dataset
        Lazy: ``rate``, ``exponent``, ``intercept``, ``window_start``, ``window_end`` and
        ``fit_status``. A fit is ``settled`` if its window spans a decade and the two halves of it
        agree (exponents within 0.01, or at a given exponent rates within 1%). A ``drifting`` fit
        describes its window, not the limit. With under five usable records there is ``no_fit``.

    Examples
    --------
    >>> runs = dc.simulate(dc.Linear(1), dc.Flow(1e6), initialization=[0.6, -0.8], target=[0, 1])
    >>> fit = dc.fit_rate(runs).compute()
    >>> round(fit.exponent.item(), 3), fit.fit_status.item()
    (0.667, 'settled')
    """
    schema.require_runs(runs)
    shape = RATE_LAWS[rules.choose("law", law, RATE_LAWS)]
    if exponent is not None and not shape.curved:
        raise BadValueError(
            f"exponent is what the {law} law fits; leave it out, or use 'stretched'"
        )
    given = math.nan if exponent is None else rules.POSITIVE("exponent", exponent)
    indices = None if window is None else _window_indices(window, runs["time"].values)
    function = functools.partial(_fit_group, shape, given, indices)
    return map_runs(runs, function, [*windows.INPUTS, "status"], _OUTPUTS)
