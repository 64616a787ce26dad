"""Draw curves over time: a median and a band, with predictions and bounds beside them.

The data has ``clock``, ``runs`` (the band's edges and the median, along ``quantile``), ``ends``
(how many runs diverge after each record), ``exact`` (where a run is exactly at 0), ``predicted``
(like ``runs``, which may then be absent), ``guide0``, ``guide1``, ... and ``bounds``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..values.rules import Array
from . import scales, style
from .canvas import Panel, Series

_CLAIM_MARKERS = "^sDvPp<>"
_WIDEST_LOG_RATIO = 1e9
_REACH = 0.3  # How far the axis follows a flow below the runs, as a share of their range.


class Guide(NamedTuple):
    """A prediction that is drawn beside the runs, or their dynamics without noise."""

    values: xr.Variable
    text: str
    linestyle: Any
    weight: float
    noise_free: bool = False


class Bounds(NamedTuple):
    """Bounds along ``claim`` and ``form``, and the time at which each restarts (inf for never)."""

    values: xr.Variable
    names: Sequence[str]
    restarts: Sequence[float]


class VerticalAxis(NamedTuple):
    """The vertical axis. Only a ``positive`` quantity may get a logarithmic one."""

    label: str
    words: str  # The caption's first sentence.
    positive: bool = False
    rises: Any = False  # Whether greater values are better, perhaps for each neuron.
    slow: bool = False  # Whether it settles over decades, which linear axes would hide.
    late: bool = False  # Whether the late part of the curves alone sets the limits.


def _add_line(ax: Any, x: Array, y: Array, **look: Any) -> None:
    """Draw a line that does not count for the limits, as a loose bound would squash the runs."""
    from matplotlib.lines import Line2D

    ax.add_artist(Line2D(x, y, **look))


@dataclass(frozen=True)
class Curves:
    """Draws one panel."""

    clock: str
    time: Array  # The labels of the records.
    scales: scales.Scales
    axis: VerticalAxis
    guides: Sequence[Guide]
    bounds: Bounds | None

    def _clock(self, data: xr.Dataset) -> Array:
        """Return where each record lies; NaN where the axis cannot show it."""
        x = data["clock"].values
        return np.where(x > 0, x, np.nan) if self.scales.log_x else x

    def _curve(self, panel: Panel, series: Series, name: str, *values: Array) -> Array:
        """Record a curve, or a band too. Blank what cannot be shown, which breaks a line there."""
        x, band = self._clock(series.data), values[1:] or (np.full(values[0].shape, np.nan),) * 2
        kept = ~np.isnan(x + values[0])
        columns = dict(zip(("value", "low", "high"), (values[0], *band), strict=True))
        columns = {self.clock: x, **columns}
        panel.record(series.place, curve=name, **{k: v[kept] for k, v in columns.items()})
        return np.where(np.isfinite(values) & ~np.isnan(x), values, np.nan)

    def _runs(self, panel: Panel, series: Series, edges: tuple[float, float]) -> None:
        """Draw the median and the band. A band that is open on one side reaches the ``edges``."""
        ax, color, x = panel.axes, series.color, self._clock(series.data)
        low, middle, high = series.data["runs"].transpose("quantile", "time").values
        median = self._curve(panel, series, "runs", middle, low, high)[0]
        if self.scales.log_y:  # Or the time axis would begin before there is anything to see.
            median, high = (np.where(values > 0, values, np.nan) for values in (median, high))
        ax.plot(x, median, color=color, linestyle="-." if series.second_neuron else "-", zorder=3)
        known = np.pad(~np.isnan(median), 1)
        if (alone := known[1:-1] & ~known[:-2] & ~known[2:]).any():
            ax.plot(x[alone], median[alone], ".", color=color)
        if (shown := (np.isfinite(low) | np.isfinite(high)) & ~np.isnan(x) & (low <= high)).any():
            low, high = low.clip(*edges), high.clip(*edges)
            if (low < high)[shown].any():
                ax.fill_between(x, low, high, shown, color=color, alpha=0.25, linewidth=0)
        on_axis = np.where(np.isnan(x), np.fmin.reduce(x), x)
        off_axis = self.scales.log_y or not self.axis.positive
        for where, height, marker, text in (
            (series.data["exact"].values & off_axis, 0.0, "v", "exactly 0"),
            (series.data["ends"].values > 0, 1.0, "X", "diverged"),
        ):
            edge = {"transform": ax.get_xaxis_transform(), "marker": marker}
            panel.mark(on_axis[where], np.full(where.sum(), height), text, color, **edge)

    def _predicted(self, panel: Panel, series: Series) -> None:
        """Draw the predicted band: as an outline over runs, and filled where it stands alone."""
        ax, x = panel.axes, self._clock(series.data)
        lowest, middle, highest = series.data["predicted"].transpose("quantile", "time").values
        median, low, high = self._curve(panel, series, "predicted", middle, lowest, highest)
        if np.isnan(median).all():
            return
        look = {"linestyle": (0, (4, 2)), "linewidth": style.line(0.8)}
        ax.plot(x, median, color=series.color, zorder=4, **look)
        panel.key("predicted", **look)
        if "runs" in series.data:
            look["linewidth"] = style.line(0.4)
            ax.plot(x, low, x, high, color=series.color, zorder=4, **look)
        else:
            ax.fill_between(x, low, high, color=series.color, alpha=0.25, linewidth=0)

    def _guides(self, panel: Panel, series: Series, reach: tuple[float, float]) -> None:
        """Draw the guides. Those without noise widen the axis only within ``reach``."""
        x = self._clock(series.data)
        for number, guide in enumerate(self.guides):
            values = series.data[f"guide{number}"].broadcast_like(series.data["clock"]).values
            (line,) = self._curve(panel, series, guide.text, values)
            if not np.isnan(line).all():
                look = {"linestyle": guide.linestyle, "linewidth": style.line(guide.weight)}
                panel.key(guide.text, **look)
                if series.second_neuron and guide.linestyle == "-":
                    look["linestyle"] = "-."
                color = style.ink() if guide.noise_free else series.color
                _add_line(panel.axes, x, line, color=color, zorder=4, **look)
                counted = line.clip(*reach) if guide.noise_free else line
                panel.axes.update_datalim(np.column_stack([x, counted]))

    def _bounds(self, panel: Panel, series: Series, bounds: Bounds) -> None:
        """Tell claims apart by colour where the runs need only one, and else by markers."""
        own_colors = style.other_colors(series.color) if len(panel.colors) == 1 else None
        each = series.data["bounds"].transpose("claim", "form", "time").values
        as_printed = None
        for claim, form in np.ndindex(each.shape[:2]):
            differ = bool(panel.data["corrected"][claim])
            printed = differ and form == 0
            if not differ and form == 1:
                continue
            name = bounds.names[claim] + (", as printed" if printed else ", corrected" * differ)
            (line,) = self._curve(panel, series, name, each[claim, form])
            if np.isnan(line).all():
                continue
            look: dict[str, Any] = {
                "color": own_colors[claim % len(own_colors)] if own_colors else style.ink(),
                "linestyle": ":" if printed else "--",
                "linewidth": style.line(0.7),
                "marker": "" if own_colors else _CLAIM_MARKERS[claim % len(_CLAIM_MARKERS)],
                "markersize": style.marker(0.75),
                "markeredgewidth": style.line(0.5),
            } | ({"markerfacecolor": style.paper()} if printed else {})
            panel.key(bounds.names[claim], **look | {"linestyle": "--", "markerfacecolor": None})
            if printed:
                as_printed = look | {"marker": look["marker"] and "o", "color": style.ink()}
            look |= {} if own_colors else {"color": series.color}
            # A restart is a jump, not a stretch of the bound.
            cut = np.searchsorted(self.time, bounds.restarts[claim])
            x, y = (np.insert(values, cut, np.nan) for values in (self._clock(series.data), line))
            spacing = (0.03 * claim + 0.07 * printed, 0.18)
            _add_line(panel.axes, x, y, markevery=spacing, **look)
        if as_printed:
            panel.key("as printed", **as_printed)

    def _scale_time(self, panel: Panel) -> None:
        """Span the records, to the last even if no run lasts that long."""
        ax, x = panel.axes, self._clock(panel.data)
        ax.update_datalim([(np.nanmax(x), 0)], updatey=False)
        ax.set_xmargin(0)
        first, last = ax.dataLim.intervalx
        room = style.characters(panel.inches[0], "xtick.labelsize")
        if self.scales.log_unit is not None:
            scales.double_log(ax, self.scales.log_unit, first, last, min(room // 6, 6) or 1)
        elif self.scales.log_x:
            ax.set_xscale("log")
            scales.log_ticks(ax.xaxis, first, last)
        elif ax.get_xscale() == "linear":
            ax.locator_params(axis="x", nbins=int(np.clip(room // len(f"{last:.0f}  "), 2, 5)))

    def _extent(self, data: xr.Dataset) -> Array:
        """Return the finite values of the runs, or of the prediction that stands for them."""
        shown = (data["clock"] > 0) | (not self.scales.log_x)
        values = data["runs" if "runs" in data else "predicted"].where(shown).values
        return values[np.isfinite(values)]

    def __call__(self, panel: Panel) -> None:
        """Draw on an axis that is linear or logarithmic throughout, so that it bends no curve."""
        ax, values = panel.axes, self._extent(panel.shared)
        low, high = values[values > 0].min(initial=np.inf), values.max(initial=0)
        log = self.scales.log_y and low <= high
        edges = (low / 1.5, 1.5 * high)
        if not log:
            room = 0.1 * np.ptp(values) if values.size else 0
            edges = (values.min(initial=np.inf) - room, values.max(initial=-np.inf) + room)
        reach = (-np.inf, np.inf)
        if values.size and not self.axis.positive:  # The flow falls without end below a floor.
            reach = (values.min() - _REACH * np.ptp(values), np.inf)
        for series in panel.series():
            if "runs" in series.data:
                self._runs(panel, series, edges)
            if "predicted" in series.data:
                self._predicted(panel, series)
            self._guides(panel, series, reach)
        self._scale_time(panel)
        if not self._extent(panel.data).size:
            look = {"ha": "center", "color": style.GRAY, "transform": ax.transAxes}
            ax.text(0.5, 0.5, "no finite values", **look)
        if log:
            ax.set_yscale("log", nonpositive="mask")
            scales.log_ticks(ax.yaxis, *ax.get_ylim())  # Which spans any axes that share it.
            # A run that collapses to the origin would squash all the others.
            lowest = panel.shared.get("runs", xr.DataArray([low], dims="time")).min("time")
            if low < (bottom := lowest.where(lowest < np.inf).max().item() / _WIDEST_LOG_RATIO):
                ax.set_ylim(bottom, 3 * high)
        elif self.axis.late:
            ax.set_ylim(-0.1, _late_top(panel.shared))
        for series in panel.series():
            if self.bounds and not series.second_neuron:
                self._bounds(panel, series, self.bounds)


def _late_top(data: xr.Dataset) -> float:
    """Return an upper limit that shows the last quarter of every curve."""
    median = data["runs"].isel(quantile=1).transpose(..., "time").values
    known = (curve[np.isfinite(curve)] for curve in median.reshape(-1, data.sizes["time"]))
    late = [np.median(curve[3 * curve.size // 4 :]) for curve in known if curve.size]
    return max([2.0, *(1.5 * value for value in late)])
