"""Curves over time: the median and a band over seeds, with predictions and bounds beside them."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..analysis.intervals import counted
from ..spec import rules
from ..spec.rules import Array
from . import labels
from .canvas import INK, Panel, Picture, Series, palette
from .facets import Facets, compute

_SHARE = rules.number("a share of the runs from 0 to 1, such as 0.9", ge=0, le=1)
_CLAIM_MARKERS = "^sDvPp<>"
_WIDEST_LINEAR_RANGE = 1000.0


class Guide(NamedTuple):
    """A prediction that is drawn beside the runs, in their colour unless ``look`` has one."""

    values: xr.Variable
    text: str
    look: Mapping[str, Any]


class Bounds(NamedTuple):
    """Bounds along ``claim`` and ``form``, in the units of the figure."""

    values: xr.Variable
    names: Sequence[str]


def _quantiles(values: Array, shares: Array) -> Array:
    """Interpolate along the last axis. NaN is left out, and infinite values keep their rank."""
    ordered = np.sort(values, axis=-1)
    position = np.maximum((~np.isnan(values)).sum(axis=-1, keepdims=True) - 1, 0) * shares
    below, above = (
        np.take_along_axis(ordered, rank(position).astype(int), axis=-1)
        for rank in (np.floor, np.ceil)
    )
    with np.errstate(invalid="ignore"):
        return np.where(below == above, below, below * (1 - position % 1) + above * (position % 1))


def _over_seeds(values: xr.Variable, facets: Facets, shares: Sequence[float]) -> xr.Variable:
    values = values.to_base_variable()
    if "seed" not in values.dims or "seed" in facets.dims.values():
        return values.set_dims({**values.sizes, "quantile": len(shares)})
    return xr.apply_ufunc(
        _quantiles,
        values.chunk({"seed": -1}) if values.chunks else values,
        kwargs={"shares": np.array(shares)},
        input_core_dims=[["seed"]],
        output_core_dims=[["quantile"]],
        dask="parallelized",
        output_dtypes=[float],
        dask_gufunc_kwargs={"output_sizes": {"quantile": len(shares)}},
        keep_attrs=False,
    )


def _median(values: xr.Variable, facets: Facets) -> xr.Variable:
    return _over_seeds(values, facets, [0.5]).isel(quantile=0)


def diverged(runs: xr.Dataset) -> xr.Variable:
    """Mark the runs that diverged."""
    return runs["status"].variable == "diverged" if "status" in runs else xr.Variable((), False)


def _last_records(runs: xr.Dataset, facets: Facets) -> xr.Variable:
    """Count, at each time, the diverged runs whose last record it is."""
    known = runs["log_gap"].variable.notnull()
    last = known & ~known.shift(time=-1, fill_value=False) & diverged(runs)
    return (last & counted(runs, "seed")).sum("seed") if facets.seeds > 1 else last.astype(int)


@dataclass(frozen=True)
class _Curves:
    time: Array
    guides: Sequence[Guide]
    claims: Sequence[str]
    band: float
    log_time: bool
    y_scale: str
    y_limits: tuple[float, float] | None
    diverged_text: str

    def _shown(self, values: Any) -> Array:
        """Blank what the axes cannot show, which breaks a line there."""
        visible = np.isfinite(values) & ((self.time > 0) | (not self.log_time))
        return np.where(visible & ((values > 0) | (self.y_scale != "log")), values, np.nan)

    def _runs(self, panel: Panel, series: Series) -> None:
        ax, color, style = panel.axes, series.color, "-." if series.second_neuron else "-"
        low, median, high = series.data["runs"].transpose("quantile", "time").values
        line = self._shown(median)
        ax.plot(self.time, line, color=color, linestyle=style, linewidth=1.8, zorder=3)
        known = np.pad(~np.isnan(line), 1)
        if (alone := known[1:-1] & ~known[:-2] & ~known[2:]).any():
            ax.plot(self.time[alone], line[alone], ".", color=color)
        if (low < high).any():
            ax.fill_between(
                self.time, *map(self._shown, (low, high)), color=color, alpha=0.25, lw=0
            )
            text = f"median and central {100 * self.band:g}% of {panel.facets.seeds} seeds"
            panel.key(text, color="gray", linewidth=8, alpha=0.35, solid_capstyle="butt")
        on_axis = (self.time > 0) | (not self.log_time)
        for where, height, marker, text in (
            (low == -np.inf, 0.0, "v", "runs exactly on their goal (−∞)"),
            (series.data["ends"].values > 0, 1.0, "X", self.diverged_text),
        ):
            x = np.where(on_axis, self.time, self.time[on_axis.argmax()])[where]
            edge = {"transform": ax.get_xaxis_transform(), "marker": marker, "markersize": 6}
            panel.mark(x, np.full(x.shape, height), text, color, **edge)

    def _guides(self, panel: Panel, series: Series) -> None:
        for number, guide in enumerate(self.guides):
            line = self._shown(series.data[f"guide{number}"].values)
            if not np.isnan(line).all():
                dashes = {"linestyle": "-."} if series.second_neuron else {}
                look = {"color": series.color, **dashes, **guide.look}
                panel.axes.plot(self.time, line, zorder=4, **look)
                panel.key(guide.text, **guide.look)

    def _bounds(self, panel: Panel, series: Series) -> None:
        coloured = len(panel.colors) > 1
        own_colors = palette(len(self.claims) + 1)[1:]
        each = series.data["bounds"].transpose("claim", "form", "time").values
        markers = itertools.cycle(_CLAIM_MARKERS)
        for number, (name, forms, marker) in enumerate(
            zip(self.claims, each, markers, strict=False)
        ):
            differ = bool(panel.data["corrected"][number])
            variants = [(f"{name}, as printed", ":"), (f"{name}, corrected", "--")]
            for values, (text, style) in zip(
                forms, variants if differ else [(name, "--")], strict=False
            ):
                if np.isnan(line := self._shown(values)).all():
                    continue
                look = {"linestyle": style, "linewidth": 1.2, "marker": marker, "markersize": 4.5}
                look |= {"markerfacecolor": "white"} if style == ":" else {}
                color = series.color if coloured else own_colors[number]
                every = (0.03 * number + 0.06 * (style == ":"), 0.18)
                panel.axes.plot(self.time, line, color=color, markevery=every, **look)
                panel.key(text, color=INK if coloured else color, **look)

    def __call__(self, panel: Panel) -> None:
        ax = panel.axes
        for series in panel.series():
            self._runs(panel, series)
            self._guides(panel, series)
        positive = self.time[self.time > 0]
        if self.log_time:
            ax.set_xscale("log")
        else:
            ax.locator_params(axis="x", nbins=4)
        if (shown := positive if self.log_time else self.time).size > 1:
            ax.set_xlim(shown[0], shown[-1])
        if np.isnan(
            [line.get_ydata() for line in ax.lines if len(line.get_ydata()) == self.time.size]
        ).all():
            ax.text(0.5, 0.5, "no finite values", ha="center", color="gray", transform=ax.transAxes)
        elif self.y_scale == "log":
            if ax.dataLim.y1 > 10 * ax.dataLim.y0:
                ax.set_yscale("log")
        elif ax.dataLim.height > _WIDEST_LINEAR_RANGE and not self.y_limits:
            ax.set_yscale("symlog", linthresh=1)
            ax.yaxis.get_major_locator().set_params(numticks=7)
            ax.set_ylim(1.5 * min(ax.dataLim.y0, -0.5), 1.5 * max(ax.dataLim.y1, 0.5))
        # The runs set the limits: a loose bound would squash them.
        ax.set_ylim(self.y_limits or ax.get_ylim())
        for series in panel.series() if self.claims else ():
            if not series.second_neuron:
                self._bounds(panel, series)


def over_time(
    runs: xr.Dataset,
    facets: Facets,
    values: xr.Variable,
    y_label: str,
    *,
    band: float,
    log_time: bool,
    guides: Sequence[Guide] = (),
    bounds: Bounds | None = None,
    y_scale: str = "linear",
    y_limits: tuple[float, float] | None = None,
) -> Picture:
    """Reduce ``values`` and what goes with them over seeds, and describe their figure."""
    band, time = _SHARE("band", band), runs["time"].values.astype(float)
    if log_time and time[-1] <= 0:
        raise ValueError("log_time needs a recorded time above 0")
    variables = {
        "runs": _over_seeds(values, facets, [(1 - band) / 2, 0.5, (1 + band) / 2]),
        "ends": _last_records(runs, facets),
    }
    variables |= {f"guide{i}": _median(guide.values, facets) for i, guide in enumerate(guides)}
    data = compute(variables | ({"bounds": _median(bounds.values, facets)} if bounds else {}))
    if bounds:
        printed, corrected = (data["bounds"].isel(form=form).fillna(np.inf) for form in (0, 1))
        data["corrected"] = (printed != corrected).any(set(printed.dims) - {"claim"})
    count = int(data["ends"].sum()) // runs.sizes.get("neuron", 1)
    text = f"diverged here, and left out from then on ({count} in all)"
    claims = bounds.names if bounds else ()
    draw = _Curves(time, guides, claims, band, log_time, y_scale, y_limits, text)
    return Picture(data, facets, draw, labels.time_axis(runs), y_label, share_y=bool(y_limits))
