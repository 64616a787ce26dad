"""The legend. It lies beside the panels, in no more room than they take, unless asked inside."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib.layout_engine import ConstrainedLayoutEngine, TightLayoutEngine
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from . import style
from .canvas import Picture
from .layout import BESIDE

Looks = dict[str, dict[str, Any]]
Keys = list[tuple[str, Any]]  # Each text with its handle.

_MOST_COLORS, _MOST_COLUMNS = 10, 6
_WIDEST, _HANDLE = 40, 4  # In characters: the longest line of a key, and its handle.
_COMPACT = {
    "handlelength": 2.0,
    "handletextpad": 0.4,
    "columnspacing": 0.9,
    "labelspacing": 0.2,
    "borderpad": 0.3,
}
_OF_FIGURE = {
    "right": "outside right center",
    "bottom": "outside lower center",
    "top": "outside upper center",
}


class Key(Line2D):
    """An empty line that shows a look, with its text as it was before typesetting."""

    def __init__(self, text: str, look: dict[str, Any]) -> None:
        super().__init__([], [], label=style.text(text, len(text) + 1), **look)
        self.text = text
        self.set_in_layout(False)


def _sweep_looks(picture: Picture, colors: list[Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Name the colours and the neurons."""
    facets = picture.facets
    if "hue" in facets.dims and picture.hue_in_legend:
        names = facets.names("hue")
        shown = np.unique(np.linspace(0, len(names) - 1, _MOST_COLORS).round().astype(int))
        yield from ((names[i], picture.neuron_looks[0] | {"color": colors[i]}) for i in shown)
        if len(names) > len(shown):
            yield f"({len(shown)} of {len(names)} colours named)", {"linestyle": ""}
    if "style" in facets.dims:
        looks = zip(facets.names("style"), picture.neuron_looks, strict=False)
        yield from ((name, {"color": style.GRAY} | look) for name, look in looks)


def keys_of(picture: Picture, colors: list[Any], looks: Looks) -> Keys:
    """Make the keys of a picture's dimensions, and of the looks that its panels explained."""
    every = [*_sweep_looks(picture, colors), *looks.items()]
    return [(text, Key(text, look)) for text, look in every]


def joined_with(ax: Any, keys: Keys) -> Keys:
    """Put keys after those of the user's axes, and leave them there for a later ``legend()``."""
    found = zip(*ax.get_legend_handles_labels(), strict=True)
    earlier = [(handle.text if isinstance(handle, Key) else text, handle) for handle, text in found]
    known = {(text, str(handle.get_color())) for text, handle in earlier if isinstance(handle, Key)}
    new = [(text, key) for text, key in keys if (text, str(key.get_color())) not in known]
    for _, key in new:
        ax.add_artist(key)
    return [*earlier, *new]


def _inches(artist: Any) -> Any:
    return artist.get_window_extent().size / artist.figure.dpi


def _make(owner: Any, keys: Keys, inches: float, across: bool, **options: Any) -> Any:
    """Make a legend of one column or, if it lies ``across``, of as many as fit in ``inches``."""
    scale = options.get("fontsize", 0) / 72 / style.font("legend.fontsize") or 1
    width = int(np.clip(style.characters(inches / scale, "legend.fontsize") - _HANDLE, 8, _WIDEST))
    texts = [style.text(text, width) if isinstance(key, Key) else text for text, key in keys]
    rows = range(-(-len(keys) // _MOST_COLUMNS), len(keys) + 1) if across else [len(keys)]
    for columns in sorted({-(-len(keys) // count) for count in rows}, reverse=True):
        # Older versions drop a label that starts with an underscore.
        legend = owner.legend(
            [key for _, key in keys], ["key"] * len(keys), ncols=columns, **options
        )
        for label, text in zip(legend.get_texts(), texts, strict=True):
            label.set_text(text)
        if columns == 1 or _inches(legend)[0] <= inches:
            break
        legend.remove()
    return legend


def _fitted(
    owner: Any, keys: Keys, inches: float, across: bool, fits: Callable[..., bool], **options: Any
) -> Any:
    """Make a legend that fits: failing that in smaller type, and then with fewer keys."""
    spacing = _COMPACT if across else {}
    compact = _COMPACT | {"fontsize": 0.85 * 72 * style.font("legend.fontsize")}
    attempts: list[tuple[Keys, dict[str, Any]]] = [(keys, spacing), (keys, compact)]
    for count in range(len(keys) - 2, 0, -1):
        rest = f"and {len(keys) - count} more"
        attempts.append(([*keys[:count], (rest, Key(rest, {"linestyle": ""}))], compact))
    for number, (shown, look) in enumerate(attempts, 1):
        legend = _make(owner, shown, inches, across, **look, **options)
        width, height = _inches(legend)
        if number == len(attempts) or (width <= inches and fits(width, height)):
            break
        legend.remove()
    return legend


def lay_out(figure: Any) -> None:
    """Fit subplots to their labels and legends now, by the figure's own engine if it has one."""
    engine = figure.get_layout_engine()
    if isinstance(engine, ConstrainedLayoutEngine | TightLayoutEngine):
        engine.execute(figure)
    elif not figure.subfigs and all(ax.get_subplotspec() for ax in figure.axes):
        TightLayoutEngine(pad=0.4).execute(figure)


def of_axes(ax: Any, keys: Keys, place: str) -> Any:
    """Put the legend inside one axes, or next to its labels, in room that the axes give up."""
    if place not in BESIDE:
        legend = _make(ax, keys, _inches(ax)[0], False, loc=place)
        # Shrinking a panel makes no room for a legend inside it, so the layout would never stop.
        legend.set_in_layout(False)
        return legend
    figure = ax.figure.figure  # The whole figure, even from a subfigure.
    if earlier := ax.get_legend():
        earlier.remove()
    lay_out(figure)
    wide, high = _inches(ax)
    if place == "right":
        at = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
        legend = _fitted(ax, keys, 9, False, lambda w, h: h <= high, **at)
        lay_out(figure)
        return legend
    labelled, top = ax.get_tightbbox(bbox_extra_artists=[]), place == "top"
    shift = (labelled.y1 - ax.bbox.y1 if top else labelled.y0 - ax.bbox.y0) / figure.dpi
    legend = _fitted(
        ax,
        keys,
        0.92 * (ax.bbox.x1 - max(labelled.x0, 0)) / figure.dpi,  # It may reach under the y labels.
        True,
        lambda w, h: max(w, wide) * h <= wide * (high - h),
        loc="lower right" if top else "upper right",
        bbox_to_anchor=(1, float(top)),
        bbox_transform=offset_copy(ax.transAxes, figure, y=shift),
        borderaxespad=0.1,
    )
    lay_out(figure)
    return legend


def of_figure(figure: Any, keys: Keys, place: str) -> Any:
    """Put the legend beside the panels, and enlarge the figure to hold it."""
    (width, height), across = figure.get_size_inches(), place != "right"
    area = sum(np.prod(_inches(ax)) for ax in figure.axes)
    room = width - style.font() if across else 9
    legend = _fitted(figure, keys, room, across, lambda w, h: w * h <= area, loc=_OF_FIGURE[place])
    wide, high = _inches(legend) + style.font()
    figure.set_size_inches((width, height + high) if across else (width + wide, max(height, high)))
    return legend
