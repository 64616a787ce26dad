"""The figures over time."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..analysis.claims.verdicts import Restart, claims_for, verdicts
from ..analysis.rates import slopes
from ..analysis.rates.predictions import asymptote, noise_floor
from ..core import rules
from ..core.errors import BadValueError
from ..dataset import decoding, schema
from ..problem.methods import Flow
from ..sweep.simulate import population_where_known
from ..theory import catalogue
from . import labels
from .bands import Bounds, Guide, VerticalAxis
from .canvas import INK, Picture, literal
from .facets import arrange
from .spread import over_time


class _View(NamedTuple):
    """A way to show the direction: its axis, and its value at a given log_gap."""

    axis: str
    of_runs: Callable[[xr.Dataset], Any]
    of_gap: Callable[[Any], Any]
    limits: tuple[float, float] | None = None


def _angle(log_gap: Any) -> Any:
    return 2 * np.arcsin(np.exp((log_gap - math.log(2)) / 2).clip(0, 1))


_VIEWS = {
    "log_gap": _View(
        r"$\ln(1 - \cos\theta)$", lambda runs: _needed(runs, "log_gap"), lambda log_gap: log_gap
    ),
    "angle": _View(
        r"angle $\theta$ (rad)", lambda runs: _needed(runs, "angle"), _angle, (-0.1, math.pi + 0.1)
    ),
    "cosine": _View(
        r"$\cos\theta$",
        lambda runs: np.cos(_needed(runs, "angle")),
        lambda log_gap: np.cos(_angle(log_gap)),
        (-1.06, 1.06),
    ),
}
# A summary, which has run the flow already, lends its log_gap to the runs under this name.
FLOW_GAP = "dirconv_flow_log_gap"
_TWO_GAPS = r"$\ln(1 - \cos\theta_1)$,  $\ln(1 + \cos\theta_2)$"


def _needed(runs: xr.Dataset, name: str) -> xr.Variable:
    if name not in runs:
        raise BadValueError(
            f"these runs have no {name}; use those from before gap_of"
            if schema.gap_name(runs)
            else f"these runs have no {name}; keep that variable when you select, or for imported "
            "runs give it as a column, or state model, method and distribution"
        )
    return runs[name].variable


def without_repeats(noise_free: xr.Dataset) -> xr.Dataset:
    """Keep one seed of noise-free runs that are the same for all."""
    differ = noise_free["random"].any() or "seed" in noise_free["initialization_spec"].dims
    return noise_free if differ else noise_free.isel(seed=0, drop=True, missing_dims="ignore")


def _flow(runs: xr.Dataset, wanted: bool, read: Callable[[xr.Dataset], Any]) -> list[Guide]:
    if not wanted:
        return []
    if FLOW_GAP in runs:
        cells = {dim: size for dim, size in runs["log_gap"].sizes.items() if dim != "seed"}
        known = runs.variables[FLOW_GAP]
        flow = xr.Dataset({"log_gap": known.set_dims(cells | dict(known.sizes))})
    else:
        flow = without_repeats(population_where_known(runs, Flow))
    return [Guide(read(flow), "gradient flow", {"color": INK, "linewidth": 0.6})]


def _bounds(runs: xr.Dataset, wanted: Any, restart: Restart, quantity: str) -> Bounds | None:
    if wanted is False or wanted is None:
        if restart is not None:
            raise BadValueError("restart moves the anchors of bounds; pass bounds=True too")
        return None
    claims = claims_for(runs, None if wanted is True else wanted)
    others = [claim.label for claim in claims if claim.quantity != quantity]
    if others and (wanted is not True or len(others) == len(claims)):
        raise BadValueError(rules.complaint("bounds", f"claims that bound the {quantity}", others))
    checks = verdicts(runs, claims, restart).drop_sel(claim=others)
    about = {"direction": " (better neuron, to its goal)", "norm": " (both neurons together)"}
    suffix = about.get(quantity, "") * ("neuron" in runs.dims)
    names, kept = [name + suffix for name in labels.claim_names(checks)], checks["claim"].values
    restarts = restart if isinstance(restart, Mapping) else dict.fromkeys(kept, restart)
    times = [restarts.get(label) or math.inf for label in kept]
    return Bounds(checks["bound"].variable, names, times)


def convergence(
    runs: xr.Dataset,
    *,
    hue: str | None = None,
    col: str | None = None,
    row: str | None = None,
    y: str = "log_gap",
    flow: bool = False,
    bounds: bool | catalogue.Claims = False,
    restart: Restart = None,
    floor: bool = False,
    log_time: bool = False,
    band: float = 0.9,
) -> Picture:
    """Plot the direction over time: the median over seeds, and a band around it.

    Parameters
    ----------
    runs : xarray.Dataset
        Simulated, loaded or imported runs. Lazy runs are simulated once.
    hue, col, row : str, optional
        The dimensions that set the colour, the column and the row. Every dimension with several
        labels needs one of these roles, except ``seed`` and ``neuron``.
    y : {"log_gap", "angle", "cosine"}, default "log_gap"
        How the direction is shown.
    flow : bool, default False
        Add the gradient flow from the same starts, wherever it is known.
    bounds : bool, or claims as for `check`, default False
        Add the bounds on the direction, as printed and as corrected. True takes all that apply.
    restart : time label or dict, optional
        Where the bounds are anchored anew, as for `check`.
    floor : bool, default False
        Add SGD's predicted noise floor.
    log_time : bool, default False
        Use a logarithmic time axis.
    band : float, default 0.9
        The central share of the seeds to shade. It shows their spread, not a confidence interval.

    Returns
    -------
    seaborn.FacetGrid

    Examples
    --------
    >>> runs = dc.simulate(dc.Linear([1, 4]), dc.Flow(30), initialization=[-0.8, 0.6])
    >>> dc.plot.convergence(runs, col="depth", y="cosine", bounds=True).axes.shape
    (1, 2)
    """
    schema.require_runs(runs)
    view = _VIEWS[y := rules.choose("y", y, _VIEWS)]
    runs, facets = arrange(runs, hue=hue, col=col, row=row)
    guides = _flow(runs, flow, view.of_runs)
    if floor:
        look = {"linestyle": (0, (1, 2)), "linewidth": 2.0}
        level = view.of_gap(noise_floor(runs)["log_gap"].variable)
        guides.append(Guide(level, "noise floor (predicted mean)", look))
    if found := _bounds(runs, bounds, restart, "direction"):
        found = found._replace(values=view.of_gap(found.values))
    axis = VerticalAxis(
        _TWO_GAPS if y == "log_gap" and "neuron" in runs.coords else view.axis, view.limits
    )
    if y == "log_gap" and (name := schema.gap_name(runs)):
        axis = VerticalAxis(f"ln {literal(name)}")
    values = view.of_runs(runs)
    return over_time(
        runs, facets, values, axis, band=band, log_time=log_time, guides=guides, bounds=found
    )


def norm(
    runs: xr.Dataset,
    *,
    hue: str | None = None,
    col: str | None = None,
    row: str | None = None,
    flow: bool = False,
    bounds: bool | catalogue.Claims = False,
    log_time: bool = False,
    band: float = 0.9,
) -> Picture:
    """Plot ‖w‖ over time, on a logarithmic axis if it spans several decades.

    The parameters are those of `convergence`.

    Returns
    -------
    seaborn.FacetGrid
    """
    schema.require_runs(runs)
    runs, facets = arrange(runs, hue=hue, col=col, row=row)
    return over_time(
        runs,
        facets,
        _needed(runs, "norm"),
        VerticalAxis(r"norm $\Vert w\Vert$", positive=True),
        band=band,
        log_time=log_time,
        guides=_flow(runs, flow, lambda data: data["norm"].variable),
        bounds=_bounds(runs, bounds, None, "norm"),
    )


def loss(
    runs: xr.Dataset,
    *,
    hue: str | None = None,
    col: str | None = None,
    row: str | None = None,
    flow: bool = False,
    log_time: bool = False,
    band: float = 0.9,
) -> Picture:
    """Plot the population loss over time, on a logarithmic axis if it spans several decades.

    The parameters are those of `convergence`.

    Returns
    -------
    seaborn.FacetGrid
    """
    schema.require_runs(runs, gap=False)
    runs = runs.isel(neuron=0, missing_dims="ignore")
    runs, facets = arrange(runs, hue=hue, col=col, row=row)
    return over_time(
        runs,
        facets,
        _needed(runs, "loss"),
        VerticalAxis("loss $L(w)$", positive=True),
        band=band,
        log_time=log_time,
        guides=_flow(runs, flow, lambda data: data["loss"].variable),
    )


def local_exponent(
    runs: xr.Dataset,
    *,
    hue: str | None = None,
    col: str | None = None,
    row: str | None = None,
    flow: bool = False,
    log_time: bool = True,
    band: float = 0.9,
) -> Picture:
    """Plot d ln u/d ln t over time, against the limit that `asymptote` predicts.

    The axis is fitted to the late records, since the slope is infinite where the angle passes 90°.
    The parameters are those of `convergence`.

    Returns
    -------
    seaborn.FacetGrid
    """
    schema.require_runs(runs)
    runs, facets = arrange(runs, hue=hue, col=col, row=row)

    def slope(data: xr.Dataset) -> xr.Variable:
        return slopes.local_exponent(data)["exponent"].variable

    guides = _flow(runs, flow, slope)
    if not decoding.unstated(runs):
        limit = asymptote(runs)["exponent"].variable
        guides.append(Guide(limit, "predicted limit", {"linestyle": "--", "linewidth": 1.0}))
    what = r"$\mathrm{d}\ln u\,/\,\mathrm{d}\ln t$"
    what = f"of {literal(name)}" if (name := schema.gap_name(runs)) else what
    return over_time(
        runs,
        facets,
        slope(runs),
        VerticalAxis(f"local exponent {what}", (-0.1, math.inf)),
        band=band,
        log_time=log_time,
        guides=guides,
    )
