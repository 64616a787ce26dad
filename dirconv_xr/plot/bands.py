"""Draw curves over time: a median and a band, with predictions and bounds beside them.

The data has ``runs`` (the band's edges and the median, along ``quantile``), ``ends`` (how many runs
diverge after each record), ``guide0``, ``guide1``, ... and ``bounds``.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..core.rules import Array
from .canvas import INK, Panel, Series, palette

_CLAIM_MARKERS = "^sDvPp<>"
_WIDEST_LINEAR_RANGE, _LARGEST_LINEAR_RATIO = 1000.0, 200.0
_WIDEST_LOG_RATIO = 1e12


class Guide(NamedTuple):
    """A prediction that is drawn beside the runs, in their colour unless ``look`` has one."""

    values: xr.Variable
    text: str
    look: Mapping[str, Any]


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


@dataclass(frozen=True)
class Curves:
    """Draws one panel."""

    time: Array
    log_time: bool
    axis: VerticalAxis
    guides: Sequence[Guide]
    bounds: Bounds | None
    band_text: str
    diverged_text: str

    @property
    def _on_axis(self) -> Any:
        return (self.time > 0) | (not self.log_time)

    def _shown(self, values: Any) -> Array:
        """Blank what the axes cannot show, which breaks a line there."""
        return np.where(np.isfinite(values) & self._on_axis, values, np.nan)

    def _runs(self, panel: Panel, series: Series) -> None:
        ax, color, style = panel.axes, series.color, "-." if series.second_neuron else "-"
        quantiles = series.data["runs"].transpose("quantile", "time").values
        low, median, high = self._shown(quantiles)
        ax.plot(self.time, median, color=color, linestyle=style, linewidth=2, zorder=3)
        known = np.pad(~np.isnan(median), 1)
        if (alone := known[1:-1] & ~known[:-2] & ~known[2:]).any():
            ax.plot(self.time[alone], median[alone], ".", color=color)
        if (low < high).any():
            ax.fill_between(self.time, low, high, color=color, alpha=0.25, linewidth=0)
            panel.key(self.band_text, color="gray", linewidth=8, alpha=0.35, solid_capstyle="butt")
        for where, height, marker, text in (
            (quantiles[0] == -np.inf, 0.0, "v", "runs exactly on their goal (−∞)"),
            (series.data["ends"].values > 0, 1.0, "X", self.diverged_text),
        ):
            x = np.maximum(self.time, self.time[self._on_axis][0])[where]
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

    def _bounds(self, panel: Panel, series: Series, bounds: Bounds) -> None:
        """Tell claims apart by their markers, and by colour too where the runs need only one."""
        own_colors = palette(len(bounds.names) + 1)[1:] if len(panel.colors) == 1 else None
        each = self._shown(series.data["bounds"].transpose("claim", "form", "time").values)
        for claim, form in zip(*np.nonzero(~np.isnan(each).all(axis=-1)), strict=True):
            differ, name = bool(panel.data["corrected"][claim]), bounds.names[claim]
            printed = differ and form == 0
            if not differ and form == 1:
                continue
            look = {
                "color": own_colors[claim] if own_colors else INK,
                "linestyle": ":" if printed else "--",
                "linewidth": 1.2,
                "marker": _CLAIM_MARKERS[claim % len(_CLAIM_MARKERS)],
                "markersize": 4.5,
            } | ({"markerfacecolor": "white"} if printed else {})
            panel.key(name + (", as printed" if printed else ", corrected" * differ), **look)
            look |= {} if own_colors else {"color": series.color}
            # A restart is a jump, not a stretch of the bound.
            cut = np.searchsorted(self.time, bounds.restarts[claim])
            x, y = (np.insert(values, cut, np.nan) for values in (self.time, each[claim, form]))
            panel.axes.plot(x, y, markevery=(0.03 * claim + 0.07 * printed, 0.18), **look)

    def _scale_time(self, panel: Panel) -> None:
        runs, ends = panel.data["runs"].variable, panel.data["ends"].variable
        drawn = runs.notnull() | (ends > 0)
        first = (drawn.any(set(drawn.dims) - {"time"}).values & self._on_axis).argmax()
        time = self.time[first:][self._on_axis[first:]]
        if time.size > 1:
            panel.axes.set_xlim(time[0], time[-1])
        if not self.log_time:
            panel.axes.locator_params(axis="x", nbins=4)
            return
        panel.axes.set_xscale("log")
        if time[-1] < 100 * time[0]:  # Powers of ten alone would be too few.
            panel.axes.locator_params(axis="x", subs=(1, 3))
            panel.axes.xaxis.set_major_formatter("{x:g}")

    def _scale_values(self, ax: Any) -> None:
        low, high = ax.dataLim.intervaly
        if not np.isfinite(low):
            ax.text(0.5, 0.5, "no finite values", ha="center", color="gray", transform=ax.transAxes)
            ax.tick_params(left=bool(self.axis.limits), labelleft=bool(self.axis.limits))
        elif self.axis.positive:
            if high > _LARGEST_LINEAR_RATIO * ax.dataLim.minposy:
                ax.set_yscale("log", nonpositive="mask")
                # A run that collapses to the origin would squash all the others.
                if ax.dataLim.minposy < high / _WIDEST_LOG_RATIO:
                    ax.set_ylim(high / _WIDEST_LOG_RATIO, 3 * high)
        elif high - low > _WIDEST_LINEAR_RANGE and not self.axis.limits:
            ax.set_yscale("symlog", linthresh=1)
            ax.yaxis.get_major_locator().set_params(numticks=7)
            ax.set_ylim(2 * min(low, -0.5), 2 * max(high, 0.5))
        ax.set_ylim(self.axis.limits or ax.get_ylim())

    def __call__(self, panel: Panel) -> None:
        """Draw the runs, fix the axes, and only then add bounds: a loose one would squash them."""
        for series in panel.series():
            self._runs(panel, series)
            self._guides(panel, series)
        self._scale_time(panel)
        self._scale_values(panel.axes)
        for series in panel.series():
            if self.bounds and not series.second_neuron:
                self._bounds(panel, series, self.bounds)
