"""The seaborn grid that a plot returns. It is imported on first use, as seaborn is slow to load."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import seaborn

from .canvas import Picture
from .layout import Layout
from .painting import paint


class Grid(seaborn.FacetGrid):  # type: ignore[misc]
    """A picture's panels, with the numbers drawn as its ``data``, and its ``caption``."""

    caption = ""

    def __init__(self, picture: Picture, layout: Layout) -> None:
        facets = picture.facets
        cells = pd.DataFrame(np.ndindex(picture.shape), columns=["row", "col"])
        used = {role: role for role in ("row", "col") if role in facets.dims}
        for role in used:
            cells[role] = np.array(facets.labels(role), object)[cells[role]]
        super().__init__(cells, **used, sharex=False, sharey=layout.sharey, despine=False)
        for ax in self.axes.flat:
            ax.set_title("")
        panels, self._legend = paint(picture, self.axes, layout)
        self._frames, self._sized = [panel.frame() for panel in panels], layout.sized
        self.data = pd.concat(self._frames, ignore_index=True)

    def __repr__(self) -> str:
        return f"<FacetGrid of {self.axes.size} panel(s). {self.caption}>"

    def facet_data(self) -> Iterator[tuple[tuple[int, ...], pd.DataFrame]]:
        """Give ``map`` and ``map_dataframe`` the numbers of each panel."""
        for place, frame in zip(np.ndindex(self.axes.shape), self._frames, strict=True):
            yield (*place, 0), frame

    def tight_layout(self, *args: Any, **kwargs: Any) -> "Grid":
        """Leave it to the constrained layout; this would also parse labels as mathematics."""
        return self

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        """Save the figure. One whose size was given is not cropped, unless you ask for that."""
        box = self.figure.bbox_inches if self._sized else "tight"
        self.figure.savefig(*args, **{"bbox_inches": box} | kwargs)
