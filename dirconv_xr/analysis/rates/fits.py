"""`fit_rate`: the slope of a gap, and its law where the data leave only one."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ...dataset import schema, user_names
from ...theory.asymptotics import LAWS, POWER, STRETCHED
from ...values import rules
from ...values.errors import BadTypeError, BadValueError
from ...values.rules import Array
from ..ensemble.replicates import require_distinct_seeds
from ..per_run import Group, Output, map_runs, text, with_coordinates
from . import windows
from .identification import identify
from .named_law import fit_named
from .pooling import distinct, map_cells, on_common_records
from .reasons import NO_FIT, REASONS, STATUSES, Outcome
from .slopes import TRENDS, slopes
from .windows import FEWEST_RECORDS, Window

AUTO = "auto"
LAW_CHOICES = (*LAWS, AUTO)

INPUTS = ("log_gap", "resolution", "status")
OUTPUTS = {
    "slope": Output("-d ln gap / d ln t over the last decade"),
    "slope_low": Output("lower confidence limit of the slope"),
    "slope_high": Output("upper confidence limit of the slope"),
    "trend": Output("how the slope changes within that decade", dtype=TRENDS.dtype),
    "law": Output("law over the window", dtype=text(LAWS)),
    "exponent": Output("exponent of the law"),
    "low": Output("lower confidence limit of the exponent, or at a given one of the rate"),
    "high": Output("upper confidence limit of the exponent, or at a given one of the rate"),
    "rate": Output("rate of the law"),
    "intercept": Output("intercept of the law"),
    "floor": Output("gap at which the law levels off"),
    "window_start": Output("first time fitted"),
    "window_end": Output("last time fitted"),
    "fit_status": Output("identified, ambiguous, rejected or no_fit", dtype=STATUSES.dtype),
    "fit_reason": Output("why no law is identified", dtype=REASONS.dtype),
}
_OF_LAW = ("exponent", "low", "high", "rate", "intercept", "floor")


class Request(NamedTuple):
    """The checked arguments of `fit_rate`."""

    law: str = AUTO
    exponent: float = math.nan
    records: slice | None = None  # The user's window.
    level: float = 0.95
    confirm: bool = False  # Whether to test a named law by "auto", which takes far longer.

    @classmethod
    def of(cls, runs: xr.Dataset, law: Any, exponent: Any, window: Any, level: Any) -> "Request":
        """Check the arguments."""
        law = rules.choose("law", law, LAW_CHOICES)
        if exponent is not None and law not in (AUTO, LAWS[STRETCHED]):
            raise BadValueError(
                f"exponent is what law={law!r} fits; leave it out, or use 'stretched'"
            )
        return cls(
            law if exponent is None else LAWS[STRETCHED],
            math.nan if exponent is None else rules.POSITIVE("exponent", exponent),
            None if window is None else _records(window, runs["time"].values),
            rules.FRACTION("level", level),
        )

    def curves(self, group: Group) -> Array:
        """Return the ``log_gap`` that may be fitted, with NaN or -inf in place of the rest."""
        if self.records is None:
            return windows.above_resolution(group)
        chosen = np.full(group.variables["log_gap"].shape, np.nan)
        chosen[:, self.records] = group.variables["log_gap"][:, self.records]
        return chosen


def _records(window: Any, time: Array) -> slice:
    wanted = f"a pair (first, last) of times that overlaps the records, {time[0]} to {time[-1]}"
    if not rules.is_sequence(window) or len(window) != 2:
        raise BadTypeError(rules.complaint("window", wanted, window))
    low, high = (
        default if edge in (None, math.inf) else rules.REAL("window", edge)
        for edge, default in zip(window, (time[0], time[-1]), strict=True)
    )
    first, stop = np.searchsorted(time, low), np.searchsorted(time, high, side="right")
    if low >= high or first >= stop:
        raise BadValueError(rules.complaint("window", wanted, window))
    return slice(int(first), int(stop))


def _default_window(log_t: Array, curves: Array, whole: Window, law: str) -> Window:
    if law == LAWS[STRETCHED]:
        return windows.steep_window(log_t, curves, whole)
    if law != AUTO:  # Only "auto" can fit a floor.
        whole = windows.before_floor(log_t, curves, whole)
    if law == LAWS[POWER]:
        return windows.last_decade(log_t, curves, whole.last)
    return windows.long_window(log_t, curves, whole)


def run_failures(request: Request, group: Group) -> Any:
    """Return the outcome of runs that diverged or are unsolved by the window's end; else 0."""
    cases = [group.status == "diverged", group.status == "unsolved"]
    outcome = np.select(cases, [Outcome.DIVERGED, Outcome.UNSOLVED])
    if request.records is None:
        return outcome
    return outcome * np.isnan(group.variables["log_gap"][:, request.records.stop - 1 :]).all(axis=1)


def _obstacle(request: Request, log_t: Array, curves: Array, whole: Window, inside: Any) -> Any:
    """Return why no law can be fitted to each curve's records ``inside``, and 0 where one can."""
    known = np.isfinite(curves)
    top = curves.max(1, where=known, initial=-np.inf)
    bottom = curves.min(1, where=known, initial=np.inf)
    # In a window that the user chose, a law that the user named is fitted whatever the gap does.
    chosen = request.records is not None and request.law != AUTO
    rising = 0 if chosen else windows.not_converging(log_t, curves, whole)
    return np.select(
        [
            (known.sum(axis=1) < FEWEST_RECORDS) & np.isneginf(curves).any(axis=1),
            (whole.first < whole.last) & (top - bottom <= 1e-12 * np.abs(top)),
            rising > 0,
            inside.sum(axis=1) < FEWEST_RECORDS,
        ],
        [Outcome.AT_LIMIT, Outcome.CONSTANT, rising, Outcome.FEW_RECORDS],
    )


def _laws(
    request: Request, log_t: Array, curves: Array, failed: Any, seeds: Array | None
) -> dict[str, Any]:
    """Return each curve's ``outcome``, its law with the parameters, and its window's records."""
    known, index = np.isfinite(curves), np.arange(log_t.size)
    window = whole = windows.extent(known)
    if request.records is None:
        window = _default_window(log_t, curves, whole, request.law)
    inside = known & (window.first[:, None] <= index) & (index <= window.last[:, None])
    window = windows.extent(inside)
    obstacle = np.where(failed > 0, failed, _obstacle(request, log_t, curves, whole, inside))
    found: dict[str, Any] = {name: np.full(len(curves), np.nan) for name in _OF_LAW}
    found |= {"outcome": obstacle, "law": np.full(len(curves), "", OUTPUTS["law"].dtype)}
    found |= {"first": window.first.copy(), "last": window.last.copy()}
    if request.law == AUTO:
        tried = [window] * 3
        if request.records is None:
            tried[1:] = (
                windows.widest_window(log_t, curves, whole),
                windows.late_window(log_t, window),
            )
        for row in np.flatnonzero(obstacle == 0):
            own = [Window(first[row], last[row]) for first, last in tried]
            for name, value in identify(log_t, curves[row], own, seeds, request.level).items():
                found[name][row] = value
    else:
        law, held = LAWS.index(request.law), request.exponent
        named = fit_named(log_t, curves, window, seeds, law, held, request.level)
        for name, values in (named | {"law": request.law}).items():
            found[name] = np.where(obstacle == 0, values, found[name])
    return found


def _confirmed(named: dict[str, Any], auto: dict[str, Any]) -> Any:
    """Return the outcome of a named law, which is identified only where "auto" agrees with it."""
    inside = (auto["low"] <= named["exponent"]) & (named["exponent"] <= auto["high"])
    return np.select(
        [
            named["outcome"] != Outcome.UNTESTED,
            auto["outcome"] != Outcome.IDENTIFIED,
            inside & (auto["law"] == named["law"]),
        ],
        [named["outcome"], Outcome.UNCONFIRMED, Outcome.IDENTIFIED],
        Outcome.CONTRADICTED,
    )


def _fit(
    request: Request, time: Array, t: Array, curves: Array, failed: Any, seeds: Array | None = None
) -> list[Any]:
    """Fit curves that share a clock. With ``seeds``, there is one curve, which is their mean."""
    log_t, whole = np.log(np.maximum(t, 0)), windows.extent(np.isfinite(curves))
    found = _laws(request, log_t, curves, failed, seeds)
    if request.confirm and (found["outcome"] == Outcome.UNTESTED).any():
        auto = _laws(request._replace(law=AUTO), log_t, curves, failed, seeds)
        found["outcome"] = _confirmed(found, auto)
    for name, values in slopes(log_t, curves, whole, seeds, request.level).items():
        found[name] = np.where(failed > 0, "" if name == "trend" else np.nan, values)
    found |= {"fit_status": STATUSES[found["outcome"]], "fit_reason": REASONS[found["outcome"]]}
    for name, edge in (("window_start", "first"), ("window_end", "last")):
        found[name] = np.where(found["fit_status"] == NO_FIT, np.nan, time[found[edge]])
    return [found[name] for name in OUTPUTS]


@np.errstate(all="ignore")
def fit_each(request: Request, group: Group) -> list[Any]:
    """Return the `OUTPUTS` for each run of a group."""
    return _fit(request, group.time, group.t, request.curves(group), run_failures(request, group))


@np.errstate(all="ignore")
def _fit_mean(request: Request, group: Group) -> list[Any]:
    t, seeds = on_common_records(group.t, request.curves(group))
    failed = run_failures(request, group).max(keepdims=True)
    several = distinct(seeds)
    mean = seeds[:1] if several is None else seeds.mean(axis=0, keepdims=True)
    return _fit(request, group.time, t, mean, failed, several)


@user_names.kept_apart
def fit_rate(
    runs: xr.Dataset,
    law: str = AUTO,
    exponent: float | None = None,
    window: tuple[float, float] | None = None,
    dim: str | None = None,
    level: float = 0.95,
) -> xr.Dataset:
    """Measure how fast the gap falls, and name its law if the data rule out the others.

    A law is a statement about its window. For the limit, see `asymptote`.

    Parameters
    ----------
    runs : xarray.Dataset
        Simulated, loaded or imported runs. The clock t is their flow time, in any unit.
    law : {"auto", "stretched", "power", "logarithmic"}, default "auto"
        log_gap = intercept - rate·t^exponent; intercept - exponent·ln t; or
        intercept - exponent·ln ln(rate·t). "auto" tries all three, with a floor and a transient.
        A law that you name is fitted by plain least squares, with neither. It is ``identified``
        only with ``dim``, and if "auto" finds that law and exponent too.
    exponent : float, optional
        Hold the stretched law's exponent at this value. Otherwise a named one is sought from 0.02
        to 5, and is NaN beyond those.
    window : pair of time labels, optional
        By default "auto" and "logarithmic" take the last two decades, or the later half of ln t
        if that is longer, until the gap levels off. "power" takes the last decade, and "stretched"
        the decade before the gap falls fastest against ln t. A named law's ends before a floor.
        None begins before the largest gap, or has records near the run's ``resolution``.
    dim : str, optional
        Fit the mean ``log_gap`` along this dimension of independent runs, usually "seed", over the
        times that all of them span. By default each run, and each neuron, is fitted on its own.
    level : float, default 0.95
        The confidence level of the limits and the tests.

    Returns
    -------
    xarray.Dataset
        As lazy as ``runs``.

        - ``slope`` is -d ln gap / d ln t over the last decade, for any run that did not break off.
          ``slope_low`` and ``slope_high`` need ``dim``. ``trend`` is ``steady``, ``faster``,
          ``slower``, or empty if the data cannot tell.
        - ``law``, ``exponent``, ``rate``, ``intercept`` and ``floor`` hold from ``window_start``
          to ``window_end``. Under "auto" they are empty or NaN unless one law is left. ``floor``
          is a gap, and 0 if none is needed.
        - ``low`` and ``high`` are the limits of the exponent, or where that is given of the rate.
          For a named law they need ``dim``, and allow only for the scatter between runs.
        - ``fit_status`` is ``identified``, ``ambiguous``, ``rejected`` or ``no_fit``, and
          ``fit_reason`` explains the last three.

    Examples
    --------
    >>> runs = dc.simulate(dc.Linear(1), dc.Flow(1e6), initialization=[0.6, -0.8], target=[0, 1])
    >>> fit = dc.fit_rate(runs).compute()
    >>> fit.law.item(), round(fit.exponent.item(), 2), fit.fit_status.item()
    ('stretched', 0.67, 'identified')
    """
    schema.require_runs(runs)
    request = Request.of(runs, law, exponent, window, level)._replace(confirm=dim is not None)
    runs = with_coordinates(runs)
    if dim is None or (dim == "seed" and dim not in runs.dims):  # Then each cell is one run.
        fits = map_runs(runs, functools.partial(fit_each, request), INPUTS, OUTPUTS)
    else:
        dim = rules.choose("dim", dim, [str(d) for d in runs["log_gap"].dims if d != "time"])
        require_distinct_seeds(runs)
        fits = map_cells(runs, dim, functools.partial(_fit_mean, request), INPUTS, OUTPUTS)
    fits.variables["low"].attrs["limit_of"] = "exponent" if exponent is None else "rate"
    return fits
