"""The figures over time."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Unpack

import numpy as np
import xarray as xr

from ..analysis.claims.verdicts import Restart, claims_for, verdicts
from ..analysis.rates import local_exponents
from ..analysis.rates.noise_floor import noise_floor
from ..analysis.rates.predictions import predictions
from ..dataset import decoding, schema
from ..engines import dispatch
from ..prediction.predict import predict
from ..prediction.quantiles import OUTERMOST
from ..problem.methods import GD, Flow
from ..problem.optimizers import Plain
from ..problem.setting import Setting
from ..sweep.local import computed
from ..sweep.simulate import population_where_known
from ..theory import catalogue
from ..values import rules
from ..values.errors import BadValueError
from ..values.rules import Array
from . import labels
from .bands import Bounds, Guide, VerticalAxis
from .canvas import Picture
from .facets import arrange
from .layout import Keywords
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
    return _u(_needed(runs, "log_gap"))


_VIEWS = {
    "log_gap": _View(
        VerticalAxis(r"$\ln(1 - \cos\theta)$", "The gap between the direction and its goal"),
        lambda runs: _needed(runs, "log_gap"),
        lambda log_gap: log_gap,
    ),
    "angle": _View(
        VerticalAxis(r"angle $\theta$ (rad)", "The angle to the target"),
        lambda runs: _needed(runs, "angle"),
        _angle,
    ),
    "cosine": _View(
        VerticalAxis(r"$\cos\theta$", "The cosine to the target", rises=True),
        lambda runs: np.cos(_needed(runs, "angle")),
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
# A summary, which has run the flow already, lends its log_gap to the runs under this name.
FLOW_GAP = "dirconv_flow_log_gap"
_TWO_GAPS = r"$\ln(1 - \cos\theta_1)$, $\ln(1 + \cos\theta_2)$"


def _needed(runs: xr.Dataset, name: str) -> xr.Variable:
    if name not in runs and name in ("error", "imbalance"):
        raise BadValueError(f"these runs have no {name}, which only those of an MLP record")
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


def _flow(runs: xr.Dataset) -> xr.Dataset:
    if FLOW_GAP not in runs:
        return without_repeats(population_where_known(runs, Flow))
    cells = {dim: size for dim, size in runs["log_gap"].sizes.items() if dim != "seed"}
    known = runs.variables[FLOW_GAP]
    return xr.Dataset({"log_gap": known.set_dims(cells | dict(known.sizes))})


def _noise_free(
    runs: xr.Dataset, wanted: bool, read: Callable[[xr.Dataset], Any]
) -> tuple[list[Guide], list[Any]]:
    """Return the flow, or the descent of optimizers that have none; and a note if neither is."""
    if not wanted:
        return [], []

    def guide(data: xr.Dataset, text: str, linestyle: Any) -> Guide:
        return Guide(read(data), text, linestyle, 0.4, noise_free=True)

    def has_no_flow(setting: Setting) -> bool:
        return setting.optimizer != Plain()

    guides = [guide(_flow(runs), "gradient flow", "-")]
    settings = decoding.settings(runs).values.ravel()
    if any(map(has_no_flow, settings)):
        descent = without_repeats(population_where_known(runs, GD, has_no_flow))
        guides.append(guide(descent, "noise-free descent", (0, (6, 3))))
    unknown = any(dispatch.obstacle(s.following(GD if has_no_flow(s) else Flow)) for s in settings)
    return guides, ["no flow is known for some runs"] if unknown else []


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
    names, kept = labels.claim_names(checks), checks["claim"].values
    restarts = restart if isinstance(restart, Mapping) else dict.fromkeys(kept, restart)
    times = [restarts.get(label) or math.inf for label in kept]
    return Bounds(checks["bound"].variable, names, times)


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
    guides, notes = _noise_free(runs, flow, view.of_runs)
    if floor:
        level = view.of_gap(noise_floor(runs)["log_gap"].variable)
        guides.append(Guide(level, "predicted floor", (0, (1, 2)), 1.0))
    if found := _bounds(runs, bounds, restart, "direction"):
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


def norm(
    runs: xr.Dataset,
    *,
    hue: str | None = None,
    col: str | None = None,
    row: str | None = None,
    x: str = "time",
    flow: bool = False,
    bounds: bool | catalogue.Claims = False,
    log_time: bool | None = None,
    band: float = 0.9,
    **layout: Unpack[Keywords],
) -> Picture:
    """Plot ‖w‖ over time, on a logarithmic axis if that suits its growth.

    The parameters are those of `convergence`.
    """
    schema.require_runs(runs)
    runs, facets = arrange(runs, hue=hue, col=col, row=row)
    guides, notes = _noise_free(runs, flow, lambda data: data["norm"].variable)
    notes.append(bounds and "neuron" in runs.dims and "Bounds are on both neurons together")
    return over_time(
        runs,
        facets,
        _needed(runs, "norm"),
        VerticalAxis(r"norm $\Vert w\Vert$", "The norm of the weights", positive=True),
        x=x,
        band=band,
        log_time=log_time,
        notes=notes,
        guides=guides,
        bounds=_bounds(runs, bounds, None, "norm"),
    )


@dataclass(frozen=True)
class OfNetwork:
    """The plot of a positive quantity that a whole network has at each record."""

    name: str
    label: str
    words: str

    def plot(
        self,
        runs: xr.Dataset,
        *,
        hue: str | None = None,
        col: str | None = None,
        row: str | None = None,
        x: str = "time",
        flow: bool = False,
        log_time: bool | None = None,
        band: float = 0.9,
        **layout: Unpack[Keywords],
    ) -> Picture:
        """Plot the population loss, or an `MLP`'s error or imbalance, over time.

        The axis is logarithmic if that suits the curves. The parameters are as in `convergence`.
        """
        schema.require_runs(runs, gap=False)
        runs = runs.isel(neuron=0, missing_dims="ignore")
        runs, facets = arrange(runs, hue=hue, col=col, row=row)
        values, axis = _needed(runs, self.name), VerticalAxis(self.label, self.words, positive=True)
        guides, notes = _noise_free(runs, flow, lambda data: _needed(data, self.name))
        return over_time(
            runs,
            facets,
            values,
            axis,
            x=x,
            band=band,
            log_time=log_time,
            guides=guides,
            notes=notes,
        )


loss = OfNetwork("loss", "loss $L(w)$", "The loss").plot
error = OfNetwork("error", "error", "The share of the inputs that are misclassified").plot
imbalance = OfNetwork(
    "imbalance", "imbalance", "The largest imbalance between neighbouring layers"
).plot


def local_exponent(
    runs: xr.Dataset,
    *,
    law: str | None = None,
    hue: str | None = None,
    col: str | None = None,
    row: str | None = None,
    x: str = "time",
    flow: bool = False,
    log_time: bool = True,
    band: float = 0.9,
    **layout: Unpack[Keywords],
) -> Picture:
    """Plot a law's local exponent over time, against the limit that `asymptote` predicts.

    ``law`` is "stretched", "power" or "logarithmic". By default it is the predicted law, or else
    the one whose local exponent is flattest at the end. The axes are fitted to the late records,
    since early ones may have no exponent, or a huge one. The other parameters are those of
    `convergence`.
    """
    schema.require_runs(runs)
    runs, facets = arrange(runs, hue=hue, col=col, row=row)
    needed = [name for name in ("log_gap", "resolution", "status") if name in runs]
    runs, theory = runs.assign(computed(runs[needed]).data_vars.variables), predictions(runs)
    if law is None:
        known = {*np.ravel(theory["predicted_law"]).tolist()}
        law = known.pop() if len(known) == 1 else ""
        law = law or local_exponents.flattest_law(runs)

    def exponent(data: xr.Dataset) -> xr.Variable:
        return local_exponents.local_exponent(data, law)["exponent"].variable

    values = exponent(runs)
    guides, notes = _noise_free(runs, flow, exponent)
    if not decoding.unstated(runs):
        limit = theory["predicted_exponent"] * xr.where(theory["predicted_law"] == law, 1.0, np.nan)
        guides.append(Guide(limit, "predicted limit", "--", 0.6))
    # Until a gap has moved, its exponent is 0 or unknown, and would fill most of a log axis.
    log_gap = runs["log_gap"].variable
    begun = values.notnull() & ~(abs(log_gap - log_gap.isel(time=0)) < 0.1)
    shown = {"time": slice(int(begun.any({*begun.dims} - {"time"}).values.argmax()), None)}
    of = f" of {literal(name)}" if (name := schema.gap_name(runs)) else ""
    words = f"The local exponent of the {law} law, which is flat wherever that law holds"
    return over_time(
        runs.isel(shown),
        facets,
        values.isel(shown),
        VerticalAxis(f"local {law} exponent{of}", words, rises=True, late=True),
        x=x,
        band=band,
        log_time=log_time,
        notes=notes,
        guides=[g._replace(values=g.values.isel(shown, missing_dims="ignore")) for g in guides],
    )
