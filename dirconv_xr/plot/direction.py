"""The figure of the direction over time."""

import functools
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np
import xarray as xr

from ..analysis.claims.verdicts import Restart
from ..analysis.rates.noise_floor import noise_floor
from ..dataset import schema
from ..prediction.predict import predict
from ..prediction.quantiles import OUTERMOST
from ..theory import catalogue
from ..values import rules
from ..values.errors import BadValueError
from ..values.rules import Array
from . import labels
from .bands import Guide, VerticalAxis
from .canvas import Picture
from .facets import arrange
from .layout import Keywords
from .overlays import bounds_on, needed, noise_free
from .spread import over_time
from .style import literal


class _View(NamedTuple):
    """A way to show the direction: its axis, and its value at a given log_gap."""

    axis: VerticalAxis
    of_runs: Callable[[xr.Dataset], Any]
    of_gap: Callable[[Any], Any]


def _angle(log_gap: Any) -> Any:
    return 2 * np.arcsin(np.exp((log_gap - math.log(2)) / 2).clip(0, 1))


def _u(log_gap: Any) -> Any:
    def of_array(log_gap: Any) -> Any:
        with np.errstate(divide="ignore"):
            return (np.log(2 - np.exp(log_gap).clip(max=2)) - log_gap) / 2

    return xr.apply_ufunc(of_array, log_gap, dask="parallelized", output_dtypes=[float])


def _u_of_runs(runs: xr.Dataset) -> Any:
    if schema.gap_name(runs):
        raise BadValueError("y='u' shows a direction; use the runs from before gap_of")
    return _u(needed(runs, "log_gap"))


_VIEWS = {
    "log_gap": _View(
        VerticalAxis(r"$\ln(1 - \cos\theta)$", "The gap between the direction and its goal"),
        lambda runs: needed(runs, "log_gap"),
        lambda log_gap: log_gap,
    ),
    "angle": _View(
        VerticalAxis(r"angle $\theta$ (rad)", "The angle to the target"),
        lambda runs: needed(runs, "angle"),
        _angle,
    ),
    "cosine": _View(
        VerticalAxis(r"$\cos\theta$", "The cosine to the target", rises=True),
        lambda runs: np.cos(needed(runs, "angle")),
        lambda log_gap: np.cos(_angle(log_gap)),
    ),
    "u": _View(
        VerticalAxis(
            r"$u = \mathrm{artanh}\,\cos\theta$",
            "The direction as u = artanh cos θ, whose log-log slope is the stretched exponent",
            positive=True,
            rises=True,
        ),
        _u_of_runs,
        _u,
    ),
}
OF_DIRECTION = ("direction", "log_gap")  # What claims bound, if their bounds are a log_gap.
_TWO_GAPS = r"$\ln(1 - \cos\theta_1)$, $\ln(1 + \cos\theta_2)$"


def _predicted(runs: xr.Dataset, view: _View, levels: Array) -> xr.Variable:
    if levels[0] < OUTERMOST:
        raise BadValueError(f"band must be at most {1 - 2 * OUTERMOST} where it is predicted")
    return view.of_gap(
        predict(runs, (1 - levels if view.axis.rises else levels).tolist()).log_gap.variable
    )


def convergence(
    runs: xr.Dataset,
    *,
    hue: str | None = None,
    col: str | None = None,
    row: str | None = None,
    x: str = "time",
    y: str = "log_gap",
    flow: bool = False,
    bounds: bool | catalogue.Claims = False,
    restart: Restart = None,
    floor: bool = False,
    predicted: bool | Literal["only"] = False,
    log_time: bool | None = None,
    band: float = 0.9,
    **layout: Unpack[Keywords],
) -> Picture:
    """Plot the direction over time: the median over seeds, and a band around it.

    Parameters
    ----------
    runs : xarray.Dataset
        Simulated, loaded or imported runs. Lazy runs are simulated once.
    hue, col, row : str, optional
        The dimensions that set the colour, the column and the row. Every dimension with several
        labels needs one of these roles, except ``seed`` and ``neuron``.
    x : {"time", "flow_time", "samples"}, default "time"
        The clock. On ``flow_time`` learning rates collapse onto one another, and ``samples`` is
        the steps times the batch size. Seeds that drew their rates are read up to the slowest.
    y : {"log_gap", "angle", "cosine", "u"}, default "log_gap"
        How the direction is shown. Over many decades, with ``log_time``, u = artanh cos θ has the
        exponent of convergence as its slope.
    flow : bool, default False
        Add the gradient flow from the same starts, wherever it is known. Optimizers that have no
        flow get their noise-free descent, and the legend says so.
    bounds : bool, or claims as for `check`, default False
        Add the bounds on the direction, as printed and as corrected. True takes all that apply.
    restart : time label or dict, optional
        Where the bounds are anchored anew, as for `check`.
    floor : bool, default False
        Add SGD's predicted noise floor.
    predicted : bool or "only", default False
        Add the median and the band from `predict`, for a ``band`` up to 0.998. With "only" they
        stand alone, and no SGD is simulated.
    log_time : bool, optional
        Whether the time axis is logarithmic. By default it is the axis on which the curves end
        straightest: logarithmic for a power law, and spaced as ln ln t for a logarithmic law.
    band : float, default 0.9
        The central share of the seeds to shade. It shows their spread, not a confidence interval.
        A diverged run counts as the worst, and a missing one may lie anywhere.

    Examples
    --------
    >>> runs = dc.simulate(dc.Linear([1, 4]), dc.Flow(30), initialization=[-0.8, 0.6])
    >>> dc.plot.convergence(runs, col="depth", y="cosine", bounds=True).axes.shape
    (1, 2)
    """
    schema.require_runs(runs)
    view = _VIEWS[y := rules.choose("y", y, _VIEWS)]
    if predicted not in (True, False, "only"):
        raise BadValueError(rules.complaint("predicted", "True, False or 'only'", predicted))
    if predicted == "only" and (floor or bounds):
        raise BadValueError("floor and bounds need the simulated runs; pass predicted=True")
    runs, facets = arrange(runs, hue=hue, col=col, row=row)
    guides, notes = noise_free(runs, flow, view.of_runs)
    if floor:
        level = view.of_gap(noise_floor(runs)["log_gap"].variable)
        guides.append(Guide(level, "predicted floor", (0, (1, 2)), 1.0))
    if found := bounds_on(runs, bounds, restart, OF_DIRECTION):
        found = found._replace(values=view.of_gap(found.values))
        notes.append("neuron" in runs.dims and "Bounds are on the better neuron, to its goal")
    axis = view.axis
    if y == "log_gap" and "neuron" in runs.coords:
        axis = axis._replace(label=_TWO_GAPS)
    if y in ("angle", "cosine") and "neuron" in runs.coords:  # The second turns to the opposite.
        axis = axis._replace(rises=(runs["neuron"].variable == 2) != axis.rises)
    if y == "log_gap" and (name := schema.gap_name(runs)):
        axis = VerticalAxis(f"ln {literal(name)}", f"The logarithm of {labels.printable(name)}")
    values = None if predicted == "only" else view.of_runs(runs)
    return over_time(
        runs,
        facets,
        values,
        axis,
        x=x,
        band=band,
        log_time=log_time,
        guides=guides,
        bounds=found,
        notes=notes,
        predict=functools.partial(_predicted, runs, view) if predicted else None,
    )
