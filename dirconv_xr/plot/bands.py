"""Draw curves over time: a median and a band, with predictions and bounds beside them.

The data has ``clock``, ``runs`` (the band's edges and the median, along ``quantile``), ``ends``
(how many runs diverge after each record), ``predicted`` (like ``runs``, which may then be absent),
``guide0``, ``guide1``, ... and ``bounds``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..values.rules import Array
from . import style
from .canvas import Panel, Series

_CLAIM_MARKERS = "^sDvPp<>"
_LARGEST_LINEAR_RATIO, _WIDEST_LOG_RATIO = 200.0, 1e12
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
    """The vertical axis. Without limits the runs set them; an upper one of inf, their late part."""

    label: str
    limits: tuple[float, float] | None = None
    positive: bool = False


class HorizontalAxis(NamedTuple):
    """The name of the clock, whether its axis is logarithmic, and the labels of ``time``."""

    clock: str
    logarithmic: bool
    time: Array


def _add_line(ax: Any, x: Array, y: Array, **look: Any) -> None:
    """Draw a line that does not count for the limits, as a loose bound would squash the runs."""
    from matplotlib.lines import Line2D

    ax.add_artist(Line2D(x, y, **look))


@dataclass(frozen=True)
class Curves:
    """Draws one panel."""

    across: HorizontalAxis
    axis: VerticalAxis
    guides: Sequence[Guide]
    bounds: Bounds | None
    band_text: str
    predicted_text: str
    diverged_text: str
    notes: Sequence[str]

    def _clock(self, data: xr.Dataset) -> Array:
        """Return where each record lies; NaN where the axis cannot show it."""
        x = data["clock"].values
        return np.where(x > 0, x, np.nan) if self.across.logarithmic else x

    def _curve(self, panel: Panel, series: Series, name: str, *values: Array) -> Array:
        """Record a curve, or a band too. Blank what cannot be shown, which breaks a line there."""
        x, band = self._clock(series.data), values[1:] or (np.full(values[0].shape, np.nan),) * 2
        kept = ~np.isnan(x + values[0])
        columns = dict(zip(("value", "low", "high"), (values[0], *band), strict=True))
        columns = {self.across.clock: x, **columns}
        panel.record(series.place, curve=name, **{k: v[kept] for k, v in columns.items()})
        return np.where(np.isfinite(values) & ~np.isnan(x), values, np.nan)

    def _runs(self, panel: Panel, series: Series, log: bool) -> None:
        ax, color, x = panel.axes, series.color, self._clock(series.data)
        lowest, middle, highest = series.data["runs"].transpose("quantile", "time").values
        median, low, high = self._curve(panel, series, "runs", middle, lowest, highest)
        ax.plot(x, median, color=color, linestyle="-." if series.second_neuron else "-", zorder=3)
        known = np.pad(~np.isnan(median), 1)
        if (alone := known[1:-1] & ~known[:-2] & ~known[2:]).any():
            ax.plot(x[alone], median[alone], ".", color=color)
        if (low < high).any():
            ax.fill_between(x, low, high, color=color, alpha=0.25, linewidth=0)
            patch = {"linewidth": 55 * style.font("legend.fontsize"), "solid_capstyle": "butt"}
            panel.key(self.band_text, color=style.GRAY, alpha=0.35, **patch)
        on_axis = np.where(np.isnan(x), np.fmin.reduce(x), x)
        for where, height, marker, text in (
            (lowest == -np.inf, 0.0, "v", "runs exactly on their goal (−∞)"),
            (log & (low == 0), 0.0, "v", "runs at exactly 0"),
            (series.data["ends"].values > 0, 1.0, "X", self.diverged_text),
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
        panel.key(self.predicted_text, **look)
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
        """Tell claims apart by their markers, and by colour too where the runs need only one."""
        own_colors = style.other_colors(series.color) if len(panel.colors) == 1 else None
        each = series.data["bounds"].transpose("claim", "form", "time").values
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
                "marker": _CLAIM_MARKERS[claim % len(_CLAIM_MARKERS)],
                "markersize": style.marker(0.75),
                "markeredgewidth": style.line(0.5),
            } | ({"markerfacecolor": style.paper()} if printed else {})
            panel.key(name, **look)
            look |= {} if own_colors else {"color": series.color}
            # A restart is a jump, not a stretch of the bound.
            cut = np.searchsorted(self.across.time, bounds.restarts[claim])
            x, y = (np.insert(values, cut, np.nan) for values in (self._clock(series.data), line))
            spacing = (0.03 * claim + 0.07 * printed, 0.18)
            _add_line(panel.axes, x, y, markevery=spacing, **look)

    def _scale_time(self, panel: Panel) -> None:
        """Span the records, to the last even if no run lasts that long."""
        ax, x = panel.axes, self._clock(panel.data)
        if self.across.logarithmic:
            ax.set_xscale("log")
        ax.update_datalim([(np.nanmax(x), 0)], updatey=False)
        ax.set_xmargin(0)
        first, last = ax.dataLim.intervalx
        if not self.across.logarithmic:
            room = style.characters(panel.inches[0], "xtick.labelsize")
            ax.locator_params(axis="x", nbins=int(np.clip(room // len(f"{last:.0f}  "), 2, 5)))
        elif last < 100 * first:  # Powers of ten alone would be too few.
            ax.locator_params(axis="x", subs=(1, 3))
            ax.xaxis.set_major_formatter("{x:g}")

    def _extent(self, data: xr.Dataset) -> Array:
        """Return the finite values of the runs, or of the prediction that stands for them."""
        shown = (data["clock"] > 0) | (not self.across.logarithmic)
        values = data["runs" if "runs" in data else "predicted"].where(shown).values
        return values[np.isfinite(values)]

    def __call__(self, panel: Panel) -> None:
        """Draw on an axis that is linear or logarithmic throughout, so that it bends no curve."""
        ax, values = panel.axes, self._extent(panel.shared)
        low, high = values[values > 0].min(initial=np.inf), values.max(initial=0)
        log = self.axis.positive and high > _LARGEST_LINEAR_RATIO * low
        reach = (-np.inf, np.inf)
        if values.size and not self.axis.positive:  # The flow falls without end below a floor.
            reach = (values.min() - _REACH * np.ptp(values), np.inf)
        for series in panel.series():
            if "runs" in series.data:
                self._runs(panel, series, log)
            if "predicted" in series.data:
                self._predicted(panel, series)
            self._guides(panel, series, reach)
        self._scale_time(panel)
        if not self._extent(panel.data).size:
            look = {"ha": "center", "color": style.GRAY, "transform": ax.transAxes}
            ax.text(0.5, 0.5, "no finite values", **look)
        if log:
            ax.set_yscale("log", nonpositive="mask")
            # A run that collapses to the origin would squash all the others.
            if low < high / _WIDEST_LOG_RATIO:
                ax.set_ylim(high / _WIDEST_LOG_RATIO, 3 * high)
        elif self.axis.limits:
            ax.set_ylim(_settled(panel.shared, self.axis.limits))
        for series in panel.series():
            if self.bounds and not series.second_neuron:
                self._bounds(panel, series, self.bounds)
        for note in self.notes:
            panel.key(note, linestyle="")


def _settled(data: xr.Dataset, limits: tuple[float, float]) -> tuple[float, float]:
    """Replace an upper limit of inf by one that shows the last quarter of every curve."""
    if np.isfinite(limits[1]):
        return limits
    median = data["runs"].isel(quantile=1).transpose(..., "time").values
    known = (curve[np.isfinite(curve)] for curve in median.reshape(-1, data.sizes["time"]))
    late = [np.median(curve[3 * curve.size // 4 :]) for curve in known if curve.size]
    return limits[0], max([2.0, *(1.5 * value for value in late)])
