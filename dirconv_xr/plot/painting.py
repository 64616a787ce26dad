"""Draw a picture on axes, or straight into a file."""

import contextlib
import io
import re
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from . import labels, style
from .canvas import Panel, Picture
from .layout import BESIDE, Layout

DOTS_PER_INCH = 150
_SHORTEST_LINE = 6  # Of a title, in characters: a short word stays whole.
# Seaborn's palette for colour-blind readers, copied since seaborn is slow to import.
_COLORS = "#0173b2 #de8f05 #029e73 #d55e00 #cc78bc #ca9161 #fbafe4 #949494 #ece133 #56b4e9"
_REPORT_STYLE = {
    "axes.prop_cycle": f"cycler(color={_COLORS.split()})",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "lines.linewidth": 1.8,
    "legend.fontsize": "small",
    "legend.frameon": False,
    "legend.handlelength": 2.6,
    "figure.constrained_layout.w_pad": 0.08,
    "figure.constrained_layout.h_pad": 0.08,
    "pdf.fonttype": 42,  # Journals refuse the default, Type 3.
}
_MISSING_GLYPH = re.compile(r"Glyph (\d+) .*missing from")
# Warning filters and matplotlib's style are global, so threads take turns at changing them.
_DRAWING = threading.Lock()


class Painted(NamedTuple):
    """The panels, row by row, and the legend if there is one."""

    panels: list[Panel]
    legend: Any


def _room(picture: Picture, layout: Layout) -> tuple[float, float]:
    """Return about the inches inside each axes."""
    if layout.ax is not None:
        return tuple(layout.ax.bbox.size / layout.ax.figure.dpi)
    (rows, columns), (width, height) = picture.shape, layout.figure_inches(picture)
    margin = style.font() * (4 + 5 * bool(picture.color_bar))
    return max(width - margin, width / 2) / columns, max(height / rows - 3 * style.font(), 0.3)


def _titles(picture: Picture, panels: list[Panel]) -> list[str]:
    """Give every title one line if all fit, and else every name in them a line of its own."""
    width, names = panels[0].inches[0], {r: picture.facets.names(r) for r in picture.titles}

    def fits(line: str) -> bool:
        return style.length(line, style.rc("axes.titlesize")) <= 0.9 * width

    def wrapped(line: str) -> str:
        room = max(style.characters(width, "axes.titlesize"), _SHORTEST_LINE)
        return style.text(line, len(line) if fits(line) else room)

    titles = [[name for r in names if (name := names[r][p.place[r]])] for p in panels]
    if all(fits(" | ".join(title)) for title in titles):
        titles = [[" | ".join(title)] if title else [] for title in titles]
    return ["\n".join(map(wrapped, title)) for title in titles]


def _keep_finite(axis: Any) -> None:
    """Keep the margins and ticks of a log axis within the range of floats.

    Both reach a share of the axis's span beyond the data, and overflow if that is 300 decades.
    """
    if axis.get_scale() != "log":
        return
    low, high = axis.get_minpos(), axis.get_data_interval()[1]
    if low < high and 2 * np.log10(high) - np.log10(low) > sys.float_info.max_10_exp:
        axis.axes.set(**{f"{axis.axis_name}lim": (low, high)})
        axis.set_ticks([tick for tick in axis.get_majorticklocs() if low <= tick <= high])


def _label(picture: Picture, panel: Panel, title: str) -> None:
    ax, facets, (width, height) = panel.axes, picture.facets, panel.inches
    row, col = panel.place["row"], panel.place["col"]
    for name, axis in (("xtick", ax.xaxis), ("ytick", ax.yaxis)):
        _keep_finite(axis)
        if not style.rc(f"{name}.minor.visible"):
            axis.minorticks_off()
    if title:
        # A given height spares matplotlib a search for one at every draw.
        ax.set_title(title, y=style.rc("axes.titley") or 1.0)
    if picture.x_label is not None and row == facets.size("row") - 1:
        ax.set_xlabel(style.typeset(picture.x_label, style.characters(width, "axes.labelsize")))
    if col == 0:
        ax.set_ylabel(style.typeset(picture.y_label, _upright_characters(height)))


def _upright_characters(height: float) -> int:
    """Count the characters of an upright label, which may reach a little beyond its axes."""
    return style.characters(1.15 * height, "axes.labelsize")


@np.errstate(over="ignore")  # Of margins and ticks that `_keep_finite` then drops.
def paint(picture: Picture, axes: Any, layout: Layout) -> Painted:
    """Fill a grid of axes. Unless they are the user's own, their figure is laid out too."""
    from . import legends

    facets, figure, inches = picture.facets, axes[0, 0].figure, _room(picture, layout)
    if layout.ax is None:
        figure.set_layout_engine("constrained")
        figure.set_size_inches(layout.figure_inches(picture))
    ordered = "hue" in facets.dims and facets.coordinates[facets.dims["hue"]].dtype.kind in "iuf"
    colors = style.palette(axes[0, 0], facets.size("hue"), ordered)
    keys: dict[str, dict[str, Any]] = {}
    panels = []
    for (row, col), ax in np.ndenumerate(axes):
        place = {"row": row, "col": col}
        apart = {role: at for role, at in place.items() if layout.sharey in (False, role)}
        data, shared = (facets.select(picture.data, **chosen) for chosen in (place, apart))
        panels.append(Panel(ax, place, data, shared, facets, colors, keys, inches))
        picture.draw(panels[-1])
    # Only now, as a panel's scale resets the ticks of those that share it.
    for panel, title in zip(panels, _titles(picture, panels), strict=True):
        _label(picture, panel, title)
    if picture.color_bar:
        bar = figure.colorbar(axes[0, 0].collections[-1], ax=axes, aspect=25 * len(axes), pad=0.02)
        bar.set_label(style.typeset(picture.color_bar, _upright_characters(len(axes) * inches[1])))
        bar.outline.set_visible(False)
    every_key = legends.keys_of(picture, colors, keys)
    if layout.ax is not None:
        every_key = legends.joined_with(layout.ax, every_key)
    if not every_key or not (where := layout.legend_place(axes.shape[1])):
        if layout.ax is not None and layout.legend is True:  # Fit it beside others' legends.
            legends.lay_out(figure.figure)
        return Painted(panels, None)
    if layout.ax is None and where in BESIDE:
        if layout.sized:  # Labels may leave small panels far less room than they start with.
            figure.get_layout_engine().execute(figure)
        return Painted(panels, legends.of_figure(figure, every_key, where))
    return Painted(panels, legends.of_axes(axes[0, -1], every_key, where))


@contextlib.contextmanager
def noting_glyphs(missing: set[str]) -> Iterator[None]:
    """Collect the characters that the font lacks, of which matplotlib warns at every use."""
    with _DRAWING, warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", _MISSING_GLYPH.pattern)
        yield
    for warning in caught:
        if glyph := _MISSING_GLYPH.match(str(warning.message)):
            missing.add(chr(int(glyph[1])))
        else:
            warnings.showwarning(
                warning.message, warning.category, warning.filename, warning.lineno
            )


def warn_of_glyphs(missing: set[str]) -> None:
    """Say once which characters were drawn as boxes."""
    if missing:
        warnings.warn(
            f"the figures' font lacks {labels.listing(map(repr, sorted(missing)), 20)}, which are "
            "drawn as boxes; choose other labels, or for dc.plot set matplotlib's font.family",
            stacklevel=2,
        )


@contextlib.contextmanager
def _report_figure(picture: Picture) -> Iterator[Any]:
    """Draw without pyplot or a display, and the same whatever the user's style."""
    import matplotlib.style
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    with matplotlib.style.context(["default", _REPORT_STYLE]):
        figure = FigureCanvasAgg(Figure(dpi=DOTS_PER_INCH)).figure
        paint(picture, figure.subplots(*picture.shape, sharey=True, squeeze=False), Layout())
        yield figure


def to_png(picture: Picture) -> bytes:
    """Draw a figure of the report."""
    with _report_figure(picture) as figure, io.BytesIO() as file:
        figure.canvas.print_png(file)  # savefig would draw twice.
        return file.getvalue()


def to_files(picture: Picture, paths: list[Any]) -> None:
    """Draw a figure of the report into files, whose suffixes name their formats."""
    with _report_figure(picture) as figure:
        for path in paths:
            figure.savefig(path)
