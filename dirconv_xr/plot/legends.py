"""The legend: inside a panel, or beside all of them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib.lines import Line2D
from matplotlib.transforms import offset_copy

from . import style
from .canvas import Picture
from .layout import BESIDE

Looks = dict[str, dict[str, Any]]
Keys = list[tuple[str, Any]]  # Each text with its handle.

_MOST_COLORS = 10
# In characters: the longest line of a key, the shortest worth wrapping to, and its handle.
_WIDEST, _NARROWEST, _HANDLE = 36, 16, 7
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


def _make(
    legend: Callable[..., Any], keys: Keys, inches: float, across: bool, **options: Any
) -> Any:
    """Make a legend no wider than ``inches``; if it lies ``across``, in the fewest lines."""
    room = style.characters(inches, "legend.fontsize")
    column = min(max(len(text) for text, _ in keys), _NARROWEST) + _HANDLE

    def wrapped(columns: int) -> list[str]:
        width = max(room // columns - _HANDLE, 8)
        width = width if across else int(np.clip(width, _NARROWEST, _WIDEST))
        return [
            style.text(text, width, 6) if isinstance(handle, Key) else text for text, handle in keys
        ]

    def lines(columns: int) -> int:
        heights = [text.count("\n") + 1 for text in wrapped(columns)]
        return int(max(map(sum, np.array_split(heights, columns))))

    most = int(np.clip(room // column, 1, len(keys))) if across else 1
    columns = min(range(1, most + 1), key=lines)
    # Older versions drop a label that starts with an underscore.
    made = legend([handle for _, handle in keys], ["key"] * len(keys), ncols=columns, **options)
    for label, text in zip(made.get_texts(), wrapped(columns), strict=True):
        label.set_text(text)
    return made


def joined_with(ax: Any, keys: Keys) -> Keys:
    """Put keys after those of the user's axes, and leave them there for a later ``legend()``."""
    found = zip(*ax.get_legend_handles_labels(), strict=True)
    earlier = [(handle.text if isinstance(handle, Key) else text, handle) for handle, text in found]
    known = {(text, str(handle.get_color())) for text, handle in earlier if isinstance(handle, Key)}
    new = [(text, key) for text, key in keys if (text, str(key.get_color())) not in known]
    for _, key in new:
        ax.add_artist(key)
    return [*earlier, *new]


def of_axes(ax: Any, keys: Keys, place: str, inches: float) -> Any:
    """Put the legend inside one axes, or next to its labels."""
    if place not in BESIDE:
        legend = _make(ax.legend, keys, inches, False, loc=place)
        # Shrinking a panel makes no room for a legend inside it, so the layout would never stop.
        legend.set_in_layout(False)
        return legend
    if place == "right":
        return _make(ax.legend, keys, 9, False, loc="center left", bbox_to_anchor=(1, 0.5))
    whole, top = ax.get_tightbbox(bbox_extra_artists=[]), place == "top"
    shift = (whole.y1 - ax.bbox.y1 if top else whole.y0 - ax.bbox.y0) / ax.figure.dpi
    anchor = {
        "loc": "lower center" if top else "upper center",
        "bbox_to_anchor": (0.5, float(top)),
        "bbox_transform": offset_copy(ax.transAxes, ax.figure, y=shift),
    }
    return _make(ax.legend, keys, inches, True, **anchor)


def of_figure(figure: Any, keys: Keys, place: str) -> Any:
    """Put the legend beside the panels, and enlarge the figure to hold it."""
    (width, height), across = figure.get_size_inches(), place != "right"
    legend = _make(figure.legend, keys, width if across else 9, across, loc=_OF_FIGURE[place])
    wide, high = legend.get_window_extent().size / figure.dpi + style.font()
    figure.set_size_inches((width, height + high) if across else (width + wide, max(height, high)))
    return legend
