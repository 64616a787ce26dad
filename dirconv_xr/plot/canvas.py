"""Draw a picture on a seaborn grid, or straight into a PNG. Both libraries load on first use."""

import contextlib
import functools
import inspect
import io
import itertools
import re
import threading
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, ParamSpec

import numpy as np
import xarray as xr

from ..core.errors import BadValueError
from . import labels
from .facets import Facets

if TYPE_CHECKING:
    from seaborn import FacetGrid

Parameters = ParamSpec("Parameters")

INK, FAINT = "#222222", "#bbbbbb"
DOTS_PER_INCH = 150
_MOST_PANELS, _MOST_KEYS, _KEY_WIDTH = 100, 10, 36
_MISSING_GLYPH = re.compile(r"Glyph (\d+) .*missing from")
# Warning filters and matplotlib's style are global, so threads take turns at changing them.
_DRAWING = threading.Lock()


def literal(text: str, width: int = _KEY_WIDTH, lines: int = 4) -> str:
    """Wrap text, and keep matplotlib from reading it as mathematics."""
    return labels.wrap(text, width, lines).replace("$", r"\$")


def palette(count: int, ordered: bool = False) -> list[Any]:
    """Return colours that colour-blind readers can tell apart."""
    import seaborn

    sequential = count > (6 if ordered else _MOST_KEYS)
    return list(seaborn.color_palette("viridis" if sequential else "colorblind", count))


class Series(NamedTuple):
    """One line or set of points in a panel."""

    data: xr.Dataset
    color: Any
    second_neuron: bool


@dataclass
class Panel:
    """One axes with its share of the data, and the legend that all panels add to."""

    axes: Any
    data: xr.Dataset
    facets: Facets
    colors: list[Any]
    keys: dict[str, dict[str, Any]]

    def series(self) -> Iterator[Series]:
        """Split the data by colour and neuron."""
        for hue, style in np.ndindex(len(self.colors), self.facets.size("style")):
            data = self.facets.select(self.data, hue=hue, style=style)
            yield Series(data, self.colors[hue], style == 1)

    def key(self, text: str, **look: Any) -> None:
        """Explain a look in the legend, once."""
        self.keys.setdefault(text, {"color": INK} | look)

    def mark(self, x: Any, y: Any, text: str, color: Any, **look: Any) -> None:
        """Draw markers, and explain them if there are any."""
        if np.size(x):
            self.axes.plot(x, y, linestyle="", color=color, clip_on=False, zorder=5, **look)
            look.pop("transform", None)
            self.key(text, linestyle="", **look)


@dataclass(frozen=True)
class Picture:
    """A figure that is computed but not yet drawn."""

    data: xr.Dataset
    facets: Facets
    draw: Callable[[Panel], None]
    x_label: str | None  # None leaves it to each panel.
    y_label: str
    share_y: bool = False
    panel_inches: tuple[float, float] = (3.8, 3.1)
    color_bar: str | None = None
    hue_in_legend: bool = True
    neuron_looks: tuple[dict[str, Any], ...] = ({}, {"linestyle": "-."})

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        rows, columns = self.facets.size("row"), self.facets.size("col")
        if rows * columns > _MOST_PANELS:
            raise BadValueError(
                f"row and col make {rows * columns} panels, and the limit is {_MOST_PANELS}; "
                "select fewer labels, or use hue"
            )
        return rows, columns


def _sweep_keys(picture: Picture, colors: list[Any]) -> list[tuple[str, dict[str, Any]]]:
    facets, keys = picture.facets, []
    if "hue" in facets.dims and picture.hue_in_legend:
        names, look = facets.names("hue"), picture.neuron_looks[0] | {"linewidth": 2}
        shown = np.unique(np.linspace(0, len(names) - 1, _MOST_KEYS).round().astype(int))
        keys += [(names[i], look | {"color": colors[i]}) for i in shown]
        if len(names) > len(shown):
            keys.append((f"({len(shown)} of {len(names)} colours named)", {"linestyle": ""}))
    if "style" in facets.dims:
        looks = zip(facets.names("style"), picture.neuron_looks, strict=False)
        keys += [(name, {"color": "gray"} | look) for name, look in looks]
    return keys


def _add_legend(figure: Any, keys: list[tuple[str, dict[str, Any]]]) -> Any:
    """Put the legend beside the panels, and enlarge the figure to hold it."""
    from matplotlib.lines import Line2D

    legend = figure.legend(
        [Line2D([], [], **look) for _, look in keys],
        ["key"] * len(keys),  # Older versions drop a label that starts with an underscore.
        loc="outside right center",
        frameon=False,
        fontsize="small",
        handlelength=2.6,
    )
    for text, (words, _) in zip(legend.get_texts(), keys, strict=True):
        text.set_text(literal(words))
    needed, (width, height) = legend.get_window_extent().size / figure.dpi, figure.get_size_inches()
    figure.set_size_inches(width + needed[0], max(height, needed[1] + 0.2))
    return legend


def _paint(picture: Picture, figure: Any, axes: Any) -> Any:
    """Fill a figure's grid of axes, and return its legend if it needs one."""
    facets, (rows, columns), (width, height) = picture.facets, axes.shape, picture.panel_inches
    figure.set_layout_engine("constrained", w_pad=0.08, h_pad=0.08)
    figure.set_size_inches(columns * width + 0.6 + bool(picture.color_bar), rows * height + 0.3)
    ordered = "hue" in facets.dims and facets.coordinates[facets.dims["hue"]].dtype.kind in "iuf"
    colors, names = palette(facets.size("hue"), ordered), (facets.names("row"), facets.names("col"))
    keys: dict[str, dict[str, Any]] = {}
    for row, col in itertools.product(range(rows), range(columns)):
        ax = axes[row, col]
        ax.spines[["top", "right"]].set_visible(False)
        picture.draw(Panel(ax, facets.select(picture.data, row=row, col=col), facets, colors, keys))
        ax.minorticks_off()
        title = " | ".join(filter(None, [names[0][row], names[1][col]]))
        # A given height spares matplotlib a search for one at every draw.
        ax.set_title(literal(title, int(9 * width)), fontsize="medium", y=1.0)
        if picture.x_label is not None:
            ax.set_xlabel(picture.x_label if row == rows - 1 else "")
        ax.set_ylabel(picture.y_label if col == 0 else "")
    if picture.color_bar:
        bar = figure.colorbar(axes[0, 0].collections[0], ax=axes, aspect=25 * rows, pad=0.02)
        bar.set_label(picture.color_bar)
        bar.outline.set_visible(False)
    every_key = [*_sweep_keys(picture, colors), *keys.items()]
    return _add_legend(figure, every_key) if every_key else None


def _grid(picture: Picture) -> "FacetGrid":
    import pandas as pd
    import seaborn

    class Grid(seaborn.FacetGrid):
        legend = None  # add_legend cannot show keys that differ in style.

        def __repr__(self) -> str:
            return f"<FacetGrid of {self.axes.size} panel(s)>"

        def tight_layout(self, *args: Any, **kwargs: Any) -> "Grid":
            """Leave it to the constrained layout; this would also parse labels as mathematics."""
            return self

    facets, (rows, columns) = picture.facets, picture.shape
    cells = pd.DataFrame(np.ndindex(rows, columns), columns=["row", "col"])
    used = {role: role for role in ("row", "col") if role in facets.dims}
    for role in used:
        cells[role] = np.array(facets.labels(role), object)[cells[role]]
    grid = Grid(cells, **used, sharex=False, sharey=picture.share_y)
    missing: set[str] = set()
    with noting_glyphs(missing):
        grid.legend = _paint(picture, grid.figure, grid.axes)
        for ax in grid.axes.flat:
            ax.title.get_window_extent()  # Only measuring a text shows what its font lacks.
    warn_of_glyphs(missing)
    return grid


def on_grid(make: Callable[Parameters, Picture]) -> Callable[Parameters, "FacetGrid"]:
    """Turn a function that computes a picture into one that draws it through seaborn."""

    @functools.wraps(make)
    def plot(*args: Parameters.args, **kwargs: Parameters.kwargs) -> "FacetGrid":
        return _grid(make(*args, **kwargs))

    signature = inspect.signature(make).replace(return_annotation="seaborn.FacetGrid")
    plot.__signature__ = signature  # type: ignore[attr-defined]
    return plot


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


def to_png(picture: Picture) -> bytes:
    """Draw without pyplot or a display, and the same whatever the user's style."""
    from matplotlib import style
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.figure import Figure

    with style.context("default"), io.BytesIO() as file:
        figure = Figure(dpi=DOTS_PER_INCH)
        canvas = FigureCanvasAgg(figure)
        axes = figure.subplots(*picture.shape, sharey=picture.share_y, squeeze=False)
        _paint(picture, figure, axes)
        canvas.print_png(file)  # savefig would draw twice.
        return file.getvalue()
