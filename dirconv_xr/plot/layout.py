"""The keywords that every plot takes, on its size, its axes and its legend."""

from dataclasses import dataclass
from typing import Any, TypedDict

import numpy as np

from ..values import rules
from ..values.errors import BadTypeError, BadValueError
from . import style
from .canvas import Picture

BESIDE = ("right", "bottom", "top")
_INSIDE = (
    *("best", "center", "center left", "center right"),
    *(f"{y} {x}" for y in ("upper", "lower") for x in ("left", "center", "right")),
)
_INCHES = rules.number("inches from 0.5 to 50, such as 1.5", lambda inches: 0.5 <= inches <= 50)
_RATIO = rules.number("a ratio from 0.1 to 10, such as 1.25", lambda ratio: 0.1 <= ratio <= 10)

DOCUMENTATION = """\
Other Parameters
----------------
ax : matplotlib.axes.Axes, optional
    Draw a single panel here, and return ``ax`` in place of a grid.
height, aspect : float, optional
    Each panel, with its labels, is ``height`` inches high and ``height * aspect`` wide. A legend
    beside the panels adds to that; with either given it goes below, so that the width is exact.
legend : bool or str, default True
    True puts it beside the panels, or below ``ax``, whose figure's subplots move to make room.
    False leaves it out. "right", "bottom" and "top" choose the side; matplotlib's other locations,
    such as "upper right", lie inside the last panel of the first row.
sharey : bool, "row" or "col", default True
    Which panels have one vertical axis.

Returns
-------
seaborn.FacetGrid
    Its ``data``, or that of ``ax``, holds the numbers drawn, as a tidy frame. Its ``caption``
    says in plain text what is drawn, and what bands and marks mean.
"""


class Keywords(TypedDict, total=False):
    """The fields of `Layout`, which `drawn` takes out of a plot's call."""

    ax: Any
    height: float | None
    aspect: float | None
    legend: bool | str
    sharey: bool | str


@dataclass
class Layout:
    """How a picture is laid out."""

    ax: Any = None
    height: float | None = None
    aspect: float | None = None
    legend: bool | str = True
    sharey: bool | str = True

    def __post_init__(self) -> None:
        from matplotlib.axes import Axes

        if self.ax is not None and not isinstance(self.ax, Axes):
            raise BadTypeError(rules.complaint("ax", "one matplotlib Axes", self.ax))
        if self.ax is not None and self.sized:
            raise BadValueError("height and aspect size a new figure; with ax, size your own")
        self.height = None if self.height is None else _INCHES("height", self.height)
        self.aspect = None if self.aspect is None else _RATIO("aspect", self.aspect)
        if not isinstance(self.legend, bool | np.bool_):
            self.legend = rules.choose("legend", self.legend, (*BESIDE, *_INSIDE))
        if isinstance(self.sharey, str):
            self.sharey = rules.choose("sharey", self.sharey, ("row", "col"))
        else:
            self.sharey = rules.flag("sharey", self.sharey)

    @property
    def sized(self) -> bool:
        """Whether the user chose the size."""
        return self.height is not None or self.aspect is not None

    def figure_inches(self, picture: Picture) -> tuple[float, float]:
        """Return the size without the legend. Unless it is given, it grows with the font."""
        (rows, columns), scale = picture.shape, style.font() * 7.2
        width, height = (scale * inches for inches in picture.panel_inches)
        if not self.sized:
            return columns * width + scale * (0.5 + bool(picture.color_bar)), rows * height
        aspect, height = self.aspect or width / height, self.height or height
        return columns * height * aspect, rows * height

    def legend_place(self, columns: int) -> str | None:
        """Say where the legend goes, if anywhere."""
        if isinstance(self.legend, str):
            return self.legend
        if not self.legend:
            return None
        return "bottom" if self.ax is not None or self.sized or columns > 1 else "right"
