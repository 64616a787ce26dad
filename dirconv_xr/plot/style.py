"""Colours, sizes and text, all read from matplotlib's rcParams at the time of drawing."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..typesetting import latex
from . import labels

GRAY, FAINT = "gray", "#bbbbbb"
_MOST_ORDERED_COLORS = 6
_CHARACTER_WIDTH = 0.6  # On average, as a share of the font's size.
_FORMULA = re.compile(r"(?<!\\)\$.+?(?<!\\)\$")
_STAND_IN = "\ue000"


def rc(setting: str) -> Any:
    """Read one of the rcParams. Only now is matplotlib imported, as it is slow to load."""
    import matplotlib

    return matplotlib.rcParams[setting]  # type: ignore[index, unused-ignore]


def ink() -> Any:
    """Return the colour of text, and of what belongs to no series."""
    return rc("text.color")


def paper() -> Any:
    """Return the colour behind the lines."""
    return rc("axes.facecolor")


def line(weight: float) -> float:
    """Return a multiple of the width of lines."""
    return weight * float(rc("lines.linewidth"))


def marker(size: float) -> float:
    """Return a multiple of the size of markers."""
    return size * float(rc("lines.markersize"))


def font(setting: str = "font.size") -> float:
    """Return the size in inches of the font that an rcParam sets."""
    from matplotlib.font_manager import FontProperties

    return FontProperties(size=rc(setting)).get_size_in_points() / 72


def characters(inches: float, setting: str = "font.size") -> int:
    """Estimate how many characters of a font fit in a length."""
    return max(int(inches / (_CHARACTER_WIDTH * font(setting))), 4)


def length(words: str, size: float | str) -> float:
    """Measure in inches one line of plain words, in the user's font at this size."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    measure = text_to_path.get_text_width_height_descent
    return measure(words, FontProperties(size=size), ismath=False)[0] / 72


def palette(ax: Any, count: int, ordered: bool) -> list[Any]:
    """Take the axes' next colours; or from the colour map, for too many or a long scale."""
    from matplotlib import colormaps
    from matplotlib.colors import to_rgba

    if not ordered or count <= _MOST_ORDERED_COLORS:
        scouts = [ax.plot([], [])[0] for _ in range(count)]
        for scout in scouts:
            scout.remove()
        if len({to_rgba(scout.get_color()) for scout in scouts}) == count:
            return [scout.get_color() for scout in scouts]
    return list(map(tuple, colormaps.get_cmap(rc("image.cmap"))(np.linspace(0.1, 0.9, count))))


def other_colors(taken: Any) -> list[Any]:
    """Return the colours of the cycle but one."""
    from matplotlib.colors import same_color

    cycle = rc("axes.prop_cycle").by_key().get("color", [])
    return [color for color in cycle if not same_color(color, taken)] or [ink()]


def literal(text: str) -> str:
    """Keep text from being read as mathematics where it becomes part of a label."""
    return labels.printable(text).replace("$", r"\$")


def _rendered(wrapped: str, formulas: Iterator[str]) -> str:
    """Escape the text, and put the formulas back in the places of their stand-ins."""
    escape = latex.escaped if rc("text.usetex") else literal
    parts = re.split(f"({_STAND_IN}+|\n)", wrapped)
    parts[::2] = map(escape, parts[::2])
    parts[1::2] = [part if part == "\n" else next(formulas) for part in parts[1::2]]
    return "".join(parts)


def typeset(label: str, width: int, lines: int = 4) -> str:
    """Wrap a label of `literal` text and $formulas$, for matplotlib or under usetex for LaTeX."""

    def stand_in(formula: re.Match[str]) -> str:
        symbols = re.findall(r"\\[a-zA-Z]+|[\w()/+-]", formula[0])
        return _STAND_IN * min(len(symbols) + 1, width)

    plain = _FORMULA.sub(stand_in, label.replace(_STAND_IN, " ")).replace(r"\$", "$")
    return _rendered(labels.wrap(plain, width, lines), iter(_FORMULA.findall(label)))


def text(words: str, width: int, lines: int = 4) -> str:
    """Wrap words that hold no formula."""
    return typeset(literal(words), width, lines)
