"""Draw one estimate per cell, as points with intervals or as a heat map.

The data has ``estimate``, ``low``, ``high``, ``predicted``, a boolean ``flag``, and ``short``: the
number of runs that fell short of a value, in a cell that has one all the same.
"""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..values.errors import BadValueError
from . import labels, style
from .canvas import Panel, Picture
from .facets import Facets

_MOST_TICKS, _SLANTED_WIDTH = 12, 24


class Flag(NamedTuple):
    """What a hollow point, or this marker on a heat map, stands for."""

    text: str
    marker: str
    column: str  # Its name among the numbers drawn.


class Wording(NamedTuple):
    """The words that go with the estimates."""

    axis: str
    caption: str
    statistic: str
    flag: Flag
    missing: str
    short: str
    censored: str  # What an infinite estimate means.
    logarithmic: bool = False


def label_axis(axis: Any, names: list[str], panel: Panel) -> None:
    """Label the positions 0, 1, ... with as many names as fit, slanted if they are long."""
    across, longest = axis.axis_name == "x", max(map(len, names))
    setting = f"{axis.axis_name}tick.labelsize"
    length = style.characters(panel.inches[0], setting)
    if across and longest < 8:
        fit = length // (longest + 1)
    else:
        fit = min(int(panel.inches[0 if across else 1] / style.font(setting)), _MOST_TICKS)
    shown = range(0, len(names), math.ceil(len(names) / max(fit, 1)))
    room = length // len(shown)
    slanted = across and max(len(word) for name in names for word in [*name.split(), ""]) > room
    look = {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if slanted else {}
    width, lines = (room, 4) if across and not slanted else (_SLANTED_WIDTH, 2)
    axis.set_ticks(shown, [style.text(names[i], width, lines) for i in shown], **look)


def room_for(names: list[str]) -> float:
    """Return the extra inches that tick labels need, if they are long."""
    return 0.05 * max(min(max(map(len, names)), _SLANTED_WIDTH) - 8, 0)


def _values(panel: Panel, data: xr.Dataset, *roles: str) -> dict[str, Any]:
    dims = [panel.facets.dims.get(role, role) for role in roles]
    sizes = dict(zip(dims, map(panel.facets.size, roles), strict=True))
    return {str(name): data.variables[name].set_dims(sizes).values for name in data}


def _record(wording: Wording, panel: Panel, place: dict[str, Any], cell: dict[str, Any]) -> None:
    columns = {name: cell[name] for name in ("estimate", "low", "high", "predicted")}
    columns |= {wording.flag.column: cell["flag"].astype(bool), "n_short": cell["short"]}
    panel.record(place, **{name: values.ravel() for name, values in columns.items()})


def _points(wording: Wording, log: bool, panel: Panel) -> None:
    ax, every = panel.axes, list(panel.series())
    edge = ax.get_xaxis_transform()
    for number, series in enumerate(every):
        cell, color = _values(panel, series.data, "x"), series.color
        y, flag = cell["estimate"], cell["flag"].astype(bool)
        x = np.arange(y.size) + (number - (len(every) - 1) / 2) * min(0.2, 0.7 / len(every))
        _record(wording, panel, {**series.place, "x": np.arange(y.size)}, cell)
        known, marker = np.isfinite(y), "s" if series.second_neuron else "o"
        bounded = known & np.isfinite(cell["low"]) & np.isfinite(cell["high"])
        ax.vlines(x[bounded], cell["low"][bounded], cell["high"][bounded], color=color)
        if (unbounded := known & (np.isinf(cell["low"]) | np.isinf(cell["high"]))).any():
            ax.vlines(
                x[unbounded],
                0,
                1,
                color=color,
                linestyle=":",
                linewidth=style.line(0.5),
                transform=edge,
            )
            panel.key("unbounded interval", linestyle=":", linewidth=style.line(0.5))
        for chosen, face in ((known & ~flag, color), (known & flag, style.paper())):
            ax.plot(x[chosen], y[chosen], marker, color=color, markerfacecolor=face, zorder=3)
        if (known & flag).any():
            panel.key(wording.flag.text, marker="o", markerfacecolor=style.paper(), linestyle="")
        predicted = np.isfinite(cell["predicted"])
        dash = {"marker": "_", "markersize": style.marker(2.3), "markeredgewidth": style.line(0.8)}
        panel.mark(
            x[predicted], cell["predicted"][predicted], "predicted limit", style.ink(), **dash
        )
        for where, height, symbol, text in (
            (y == np.inf, 1.0, "^", wording.censored),
            (y == -np.inf, 0.0, "v", wording.censored),
            (np.isnan(y), 0.0, "x", wording.missing),
        ):
            heights = np.full(where.sum(), height)
            panel.mark(x[where], heights, text, color, marker=symbol, transform=edge)
        for at in np.flatnonzero(known & (cell["short"] > 0)):
            look = {"xytext": (5, 3), "textcoords": "offset points", "fontsize": "x-small"}
            ax.annotate(f"({cell['short'][at]:.0f})", (x[at], y[at]), **look)
    ax.set_xlim(-0.5, panel.facets.size("x") - 0.5)
    label_axis(ax.xaxis, panel.facets.labels("x"), panel)
    ax.margins(y=0.1)
    if log:
        ax.set_yscale("log")
    else:
        ax.ticklabel_format(axis="y", useOffset=False)


def _map(wording: Wording, scale: Any, panel: Panel) -> None:
    ax, cell = panel.axes, _values(panel, panel.data, "y", "x")
    values = cell["estimate"]
    y, x = np.indices(values.shape)
    ax.pcolormesh(x, y, np.ma.masked_invalid(values), norm=scale, shading="nearest")
    ax.grid(False)
    _record(wording, panel, {"y": y.ravel(), "x": x.ravel()}, cell)
    ax.set_facecolor(style.FAINT)
    if np.isinf(values).any():
        panel.key(
            wording.censored,
            color=style.FAINT,
            marker="s",
            markersize=style.marker(1.5),
            linestyle="",
        )
    size = min(style.marker(0.85), 25 * min(panel.inches) / max(values.shape))
    hollow = {
        "markerfacecolor": style.paper(),
        "markeredgewidth": style.line(0.45),
        "markersize": size,
    }
    for where, marker, text in (
        (
            cell["flag"].astype(bool),
            "X" if wording.flag.marker == "x" else "o",
            wording.flag.text,
        ),
        (np.isnan(values), "_", wording.missing),
        (cell["short"] > 0, "|", f"has runs {wording.short}"),
    ):
        panel.mark(x[where], y[where], text, style.ink(), marker=marker, **hollow)
    label_axis(ax.xaxis, panel.facets.labels("x"), panel)
    label_axis(ax.yaxis, panel.facets.labels("y"), panel)


def _neurons_in_panels(facets: Facets) -> Facets:
    """Give the neurons of a heat map a panel each, since it has neither styles nor hues."""
    dims = dict(facets.dims)
    free = [role for role in ("col", "row") if role not in dims]
    if "hue" in dims or ("style" in dims and not free):
        raise BadValueError(
            "with y the colour shows the estimate; use col and row in place of hue, and leave "
            "one of them for two neurons"
        )
    if "style" in dims:
        dims[free[0]] = dims.pop("style")
    return dataclasses.replace(facets, dims=dims)


def per_cell(data: xr.Dataset, facets: Facets, wording: Wording) -> Picture:
    """Describe the figure: a heat map if a dimension has the role ``y``, and else points."""
    from matplotlib.colors import LogNorm, Normalize

    if "style" in facets.dims and not {"x", "y"} & {*facets.dims}:
        dims = {"x" if role == "style" else role: dim for role, dim in facets.dims.items()}
        facets = dataclasses.replace(facets, dims=dims)
    x_label, y_label = (style.literal(labels.words(facets.dims.get(role, ""))) for role in "xy")
    finite = data["estimate"].values[np.isfinite(data["estimate"].values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 1.0)
    log = wording.logarithmic and 0 < 20 * low < high
    if "y" in facets.dims:
        scale = (LogNorm if log else Normalize)(low, high)
        draw = functools.partial(_map, wording, scale)
        panels, caption = _neurons_in_panels(facets), labels.sentences(wording.caption)
        return Picture(data, panels, draw, x_label, y_label, caption, (3.2, 3.1), wording.axis)
    marks = facets.size("x") * max(facets.size("hue") * facets.size("style"), 3)
    inches = float(np.clip(0.16 * marks, 2.8, 7.0))
    extra = room_for(facets.labels("x"))
    return Picture(
        data,
        facets,
        functools.partial(_points, wording, log),
        x_label,
        wording.axis,
        labels.sentences(
            wording.caption,
            (data["low"] < data["high"]).any() and wording.statistic,
            (data["short"] > 0).any() and f"(n) counts the runs {wording.short}",
        ),
        panel_inches=(inches + extra, 3.0 + extra),
        neuron_looks=tuple({"marker": marker, "linestyle": ""} for marker in "os"),
    )
