"""Fit rates of convergence to single runs."""

import functools
import math
from typing import Any

import numpy as np
import xarray as xr

from ...dataset import schema
from ...values import rules
from ...values.errors import BadTypeError, BadValueError
from ..per_run import Group, Output, map_runs, with_coordinates
from . import settling, windows
from .candidates import LAW_NAMES, Candidates
from .least_squares import EXPONENT, INTERCEPT, RATE
from .windows import Window

AUTO = "auto"
LAW_CHOICES = (*LAW_NAMES.tolist(), AUTO)

_OUTPUTS = {
    "rate": Output("fitted rate"),
    "exponent": Output("fitted or given exponent"),
    "intercept": Output("fitted intercept"),
    "window_start": Output("first time fitted"),
    "window_end": Output("last time fitted"),
    "fit_status": Output("settled, drifting or no_fit", dtype=settling.STATUSES.dtype),
    "fit_reason": Output("why the fit is not settled", dtype=settling.REASONS.dtype),
}
_LAW = {"law": Output("law that suits the run", dtype=LAW_NAMES.dtype)}


def _fit_group(
    law: str, exponent: float, given: Window | None, partial: bool, group: Group
) -> list[Any]:
    window = windows.default_window(group) if given is None else given
    candidates = Candidates.of(group, window, exponent)
    fit = candidates.choose(candidates.best if law == AUTO else LAW_CHOICES.index(law))
    cause = settling.diagnose(group, window, fit, partial)
    fitted = settling.STATUSES[cause] != "no_fit"
    numbers = (*fit.whole[:, [RATE, EXPONENT, INTERCEPT]].T, *group.time[fit.records].T)
    return [
        *(np.where(fitted, column, np.nan) for column in numbers),
        settling.STATUSES[cause],
        settling.REASONS[cause, np.where(fitted, fit.better, -1)],
        *([np.where(fitted, LAW_NAMES[fit.law], "")] if law == AUTO else []),
    ]


def _given_window(window: Any, time: Any) -> Window:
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
    return Window(int(first), int(last), given=True)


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
    law : {"stretched", "power", "logarithmic", "auto"}, default "stretched"
        log_gap = intercept - rate·t^exponent; intercept - exponent·ln t; or
        intercept - exponent·ln ln t. Only the first has a ``rate``. "auto" takes the one that
        suits each run, and names it in ``law``.
    exponent : float, optional
        Hold the stretched law's exponent at this value. Otherwise it is sought from 0.02 to 5,
        and beyond those is -inf or inf, which `interval` counts as censored.
    window : pair of time labels, optional
        The default is each run's last decade of flow time, after twice its turning time and
        before its noise floor (the predicted one, or else the one it shows) or the limit of its
        resolution. A run that diverged, or whose gap ends at its largest, has none.

    Returns
    -------
    xarray.Dataset
        Lazy: ``rate``, ``exponent``, ``intercept``, ``window_start``, ``window_end``,
        ``fit_status`` and ``fit_reason``. A ``settled`` fit is the limit: its window spans a decade
        whose halves agree, and it is no plateau or transient, nor at odds with `asymptote`. A
        ``drifting`` fit describes its window only. For that and for ``no_fit``, ``fit_reason``
        gives the cause and what to do, and names a law that suits better.

    Raises
    ------
    ValueError
        Without a ``window``, if a selection has dropped something that the default one needs.

    Examples
    --------
    >>> runs = dc.simulate(dc.Linear(1), dc.Flow(1e6), initialization=[0.6, -0.8], target=[0, 1])
    >>> fit = dc.fit_rate(runs).compute()
    >>> round(fit.exponent.item(), 3), fit.fit_status.item()
    (0.667, 'settled')
    """
    schema.require_runs(runs)
    law = rules.choose("law", law, LAW_CHOICES)
    if exponent is not None and law != "stretched":
        raise BadValueError(f"exponent is what law={law!r} fits; leave it out, or use 'stretched'")
    held = math.nan if exponent is None else rules.POSITIVE("exponent", exponent)
    given = None if window is None else _given_window(window, runs["time"].values)
    runs = with_coordinates(runs)
    if (lost := windows.dropped(runs)) and given is None:
        raise BadValueError(
            f"the default window depends on {', '.join(lost)}, which these runs have lost; select "
            "without drop=True and keep their variables, or give a window"
        )
    function = functools.partial(_fit_group, law, held, given, bool(lost))
    outputs = _OUTPUTS | _LAW if law == AUTO else _OUTPUTS
    return map_runs(runs, function, [*windows.INPUTS, "status"], outputs)
