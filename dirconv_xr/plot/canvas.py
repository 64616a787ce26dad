"""What a figure is before it is drawn, and what its drawing function is handed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..dataset.user_names import unused
from ..values.errors import BadValueError
from . import style
from .facets import Facets

_MOST_PANELS = 100


class Series(NamedTuple):
    """One line or set of points in a panel, and its position in the roles that tell them apart."""

    data: xr.Dataset
    color: Any
    place: dict[str, int]

    @property
    def second_neuron(self) -> bool:
        """Whether it is drawn in the second style."""
        return self.place["style"] == 1


@dataclass
class Panel:
    """One axes with its share of the data, and the legend that all panels add to."""

    axes: Any
    place: dict[str, int]
    data: xr.Dataset
    shared: xr.Dataset  # The data of all panels with this vertical axis.
    facets: Facets
    colors: list[Any]
    keys: dict[str, dict[str, Any]]
    inches: tuple[float, float]  # About the room inside the axes.
    records: list[tuple[Mapping[str, Any], Mapping[str, Any]]] = field(default_factory=list)

    def series(self) -> Iterator[Series]:
        """Split the data by colour and neuron."""
        for hue, neuron in np.ndindex(len(self.colors), self.facets.size("style")):
            place = {"hue": hue, "style": neuron}
            yield Series(self.facets.select(self.data, **place), self.colors[hue], place)

    def key(self, text: str, **look: Any) -> None:
        """Explain a look in the legend, once."""
        self.keys.setdefault(text, {"color": style.ink()} | look)

    def mark(self, x: Any, y: Any, text: str, color: Any, **look: Any) -> None:
        """Draw markers, and explain them if there are any."""
        if np.size(x):
            self.axes.plot(x, y, linestyle="", color=color, clip_on=False, zorder=5, **look)
            look.pop("transform", None)
            self.key(text, linestyle="", **look)

    def record(self, place: Mapping[str, Any], **columns: Any) -> None:
        """Note numbers that were drawn, with their positions in the roles."""
        self.records.append(({**self.place, **place}, columns))

    def frame(self) -> pd.DataFrame:
        """Return the numbers drawn, after a column of labels for each dimension with a role."""
        parts, dims = [], self.facets.dims
        for place, columns in self.records:
            cell = {
                unused(dim.removesuffix("_"), columns): self.facets.coordinates[dim].values[at]
                for role, dim in dims.items()
                if (at := place.get(role)) is not None
            }
            parts.append(pd.DataFrame({**cell, **columns}))
        return pd.concat(parts, ignore_index=True)


@dataclass(frozen=True)
class Picture:
    """A figure that is computed but not yet drawn. Its labels are as `style.typeset` takes them."""

    data: xr.Dataset
    facets: Facets
    draw: Callable[[Panel], None]
    x_label: str | None  # None leaves it to each panel.
    y_label: str
    caption: str  # Plain text: what is drawn, and how to read it.
    panel_inches: tuple[float, float] = (3.4, 2.9)  # With a font of 10 points.
    color_bar: str | None = None
    titles: Sequence[str] = ("row", "col")  # The roles that a panel's title names.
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
