"""Turn the functions that compute pictures into the plots that users call."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ParamSpec

import numpy as np

from ..values.errors import BadValueError
from .canvas import Picture
from .layout import DOCUMENTATION, Keywords, Layout
from .painting import noting_glyphs, paint, warn_of_glyphs

if TYPE_CHECKING:
    from seaborn import FacetGrid

Parameters = ParamSpec("Parameters")

_ONE_PANEL = "ax holds one panel, and {}; select one label for each of your axes, or leave out ax"


def _draw(picture: Picture, layout: Layout) -> Any:
    missing: set[str] = set()
    with noting_glyphs(missing):
        if (result := layout.ax) is None:
            from .grid import Grid

            result = Grid(picture, layout)
            axes = result.axes
        elif picture.shape == (1, 1):
            axes = np.array([[result]])
            result.data = paint(picture, axes, layout).panels[0].frame()
        else:
            split = [picture.facets.dims[r] for r in ("row", "col") if picture.facets.size(r) > 1]
            raise BadValueError(_ONE_PANEL.format(f"{split[0]} needs several"))
        for ax in axes.flat:
            ax.title.get_window_extent()  # Only measuring a text shows what its font lacks.
    warn_of_glyphs(missing)
    result.caption = picture.caption
    return result


def drawn(make: Callable[Parameters, Picture]) -> Callable[Parameters, "FacetGrid"]:
    """Draw what ``make`` computes. Its ``**layout`` is there for type checkers, and ends here."""
    *own, _ = inspect.signature(make).parameters.values()
    shared = [
        parameter.replace(kind=parameter.KEYWORD_ONLY)
        for parameter in inspect.signature(Layout).parameters.values()
    ]
    signature = inspect.Signature([*own, *shared], return_annotation="seaborn.FacetGrid")

    @functools.wraps(make)
    def plot(*args: Parameters.args, **kwargs: Parameters.kwargs) -> "FacetGrid":
        signature.bind(*args, **kwargs)
        given: dict[str, Any] = {k: kwargs.pop(k) for k in Keywords.__annotations__ if k in kwargs}
        layout = Layout(**given)
        if layout.ax is not None and (kwargs.get("col") or kwargs.get("row")):
            raise BadValueError(_ONE_PANEL.format("col and row make several"))
        return _draw(make(*args, **kwargs), layout)

    text, heading, examples = inspect.cleandoc(make.__doc__ or "").partition("\nExamples\n")
    plot.__doc__ = f"{text.rstrip()}\n\n{DOCUMENTATION}{heading}{examples}"
    plot.__signature__ = signature  # type: ignore[attr-defined]
    return plot
