"""Words for dimensions, their labels and claims, shared by figures and tables."""

import re
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from ..dataset import schema
from ..theory.linear import PAPER

# The coordinates of a grid of starts, and their symbols.
_GRID = {
    "polar_angle": "θ",
    "polar_norm": "‖w‖",
    "first_angle": "θ₁",
    "first_norm": "‖w₁‖",
    "second_angle": "θ₂",
    "second_norm": "‖w₂‖",
}
NORMS = {"l1": "ℓ1", "l2": "ℓ2", "linf": "ℓ∞"}


def printable(text: object) -> str:
    """Blank out control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", str(text))


def words(name: str) -> str:
    """Spell a dimension's name for a reader."""
    if (name := name.removesuffix("_")) in _GRID:
        return f"initial {_GRID[name]}"
    return printable(name).replace("_", " ").strip()


def wrap(text: str, width: int, lines: int = 4) -> str:
    """Break text into a few lines. What is too long loses its middle, as labels end differently."""
    broken = textwrap.wrap(text, width, break_on_hyphens=False)
    if len(broken) > lines:
        broken = [*broken[: lines - 1], "…" + text[len(text) + 1 - width :]]
    return "\n".join(broken)


def _rounded(value: float, digits: int) -> str:
    """Round a number, but never its whole part, nor one that is short as it stands."""
    if float(f"{value:.6g}") == value:
        digits = max(digits, 6)
    if abs(value) < 1e12:
        digits = max(digits, len(f"{abs(value):.0f}"))
    return f"{float(f'{value:.{digits}g}'):.12g}"


def brief(values: Any) -> list[str]:
    """Write values as text, numbers with the fewest digits that tell them apart."""
    if values.dtype.kind != "f":
        return [printable(value) for value in values.tolist()]
    options = ([_rounded(v, digits) for v in values.tolist()] for digits in range(3, 13))
    distinct = np.unique(values).size
    return next((o for o in options if len(set(o)) == distinct), list(map(str, values)))


def grid(data: xr.Dataset, dim: str) -> list[str]:
    """Name the fields that vary along a dimension, if together they tell its labels apart."""
    along = [name for name in schema.field_coordinates(data, dim) if data[name].dims == (dim,)]
    fields = [n for n in along if np.isfinite(data[n]).all() and np.unique(data[n]).size > 1]
    points = set(zip(*(data[name].values for name in fields), strict=True))
    return fields if fields and len(points) == data.sizes[dim] else []


def start_grid(data: xr.Dataset) -> list[str]:
    """Name the angles and norms that vary along a grid of starts."""
    fields = grid(data, "initialization")
    return [name for name in _GRID if name in fields] if set(fields) <= set(_GRID) else []


def of(data: xr.Dataset, dim: str) -> list[str]:
    """Return the labels along a dimension. Starts on a grid are named by what varies."""
    if dim == "initialization" and (fields := start_grid(data)):
        columns = [[f"{_GRID[n]}={text}" for text in brief(data[n].values)] for n in fields]
        return [", ".join(parts) for parts in zip(*columns, strict=True)]
    texts = brief(data[dim].values)
    return [NORMS.get(text, text) for text in texts] if dim == "margin_norm" else texts


def named(data: xr.Dataset, dim: str) -> list[str]:
    """Return labels that stand alone: numbers come with the name of their dimension."""
    numeric = data[dim].dtype.kind in "biuf"
    return [f"{words(dim)} {label}" if numeric else label for label in of(data, dim)]


def claim_name(label: str, citation: str) -> str:
    """Name one of the paper's claims as the paper does, and any other by its label."""
    statement = citation.removeprefix(f"{PAPER}, ")
    stem, _, part = label.partition("_")
    if stem != statement.lower().replace(" ", ""):
        return printable(label)
    return printable(f"{statement}'s {part} bound" if part else statement)


def claim_names(data: xr.Dataset) -> list[str]:
    """Name each claim of a result of `check` or `violations`."""
    labels, citations = (np.ravel(data[name]).tolist() for name in ("claim", "citation"))
    return list(map(claim_name, labels, citations))


def listing(items: Iterable[str], most: int = 6, last: str = "and") -> str:
    """Join items as a sentence would."""
    parts = list(items)
    if len(parts) > most:
        parts = [*parts[: most - 1], f"{len(parts) - most + 1} more"]
    return f" {last} ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def sentences(*parts: object) -> str:
    """Join the parts that are not empty or false into a caption."""
    return " ".join(f"{str(part)[0].upper()}{str(part)[1:]}." for part in parts if part)


def time_word(data: xr.Dataset, plural: bool = False) -> str:
    """Say what ``time`` counts: in a table's own word, or else steps or time."""
    word = words(str(data.attrs.get(schema.CLOCK_ATTRIBUTE, "")))
    word = word or ("step" if "steps" in data.coords else "time")
    return word + "s" * (plural and word.lower().endswith(("step", "epoch", "iteration")))
