"""A frame of text that becomes a LaTeX table as a paper prints it."""

import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...core import latex

_NUMBER = r"-?(?:∞|\d+(?:\.\d+)?(?:e[+-]?\d+)?)"
# A number that stands alone, and not within a word, a label such as 1-2, or a formula.
_FREE_NUMBER = re.compile(rf"(?<![^\s\[]){_NUMBER}(?![^\s,\]†])")
_COUNT = re.compile("^n_(?=(runs|violations|censored|missing)$)")
# Along these axes lie names, of results or of dimensions, and not users' labels.
_NAMING = (None, "parameter", "factor")


def _mathematics(number: str) -> str:
    digits, _, power = number.replace("∞", r"\infty").partition("e")
    if not power:
        return f"${digits}$" if digits[0] in "-\\" else digits
    times = "" if digits == "1" else rf"{digits}\times"
    return f"${times}10^{{{int(power)}}}$"


def _label(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | int | np.number):
        return "--" if value != value else _mathematics(f"{value:.12g}".replace("inf", "∞"))
    return latex.escaped(" ".join(str(value).split()))


def _cell(value: Any) -> str:
    """Write a cell, with minus signs and powers of ten in its numbers."""
    if not isinstance(value, str):
        return _label(value)
    text = " ".join(value.replace("\n", ", ").split())
    between, numbers = (
        _FREE_NUMBER.split(text),
        ["", *map(_mathematics, _FREE_NUMBER.findall(text))],
    )
    written = "".join(n + latex.escaped(part) for n, part in zip(numbers, between, strict=True))
    return written.replace("{} [", " [")


def _heading(name: Any) -> str:
    if not isinstance(name, str):
        return _label(name)
    return _label(_COUNT.sub("", name).replace("_", " "))


def _headed_in_one_line(frame: pd.DataFrame) -> pd.DataFrame:
    """Move the index into the first columns, where a label is written only when it changes."""
    labels = frame.index.to_frame(index=False)
    labels = labels.mask(labels.eq(labels.shift()).cummin(axis=1), "")
    labels.columns = frame.index.names
    return pd.concat([labels, frame.reset_index(drop=True)], axis=1)


def _with_footnotes(frame: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Replace the sentences of the column ``note`` by marks, and spell those out beneath."""
    each = [[part for part in str(note).split("; ") if part] for note in frame["note"]]
    marks = dict(zip(dict.fromkeys(itertools.chain(*each)), itertools.count(1), strict=False))
    column = [" ".join(f"({marks[part]})" for part in parts) for parts in each]
    notes = " ".join(
        f"({mark})~{_label(part[0].upper() + part[1:])}." for part, mark in marks.items()
    )
    return frame.assign(
        note=column
    ), rf"\endgraf\smallskip{{\footnotesize {notes}}}" if marks else ""


def _escaped(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.map(_cell)
    for axis in ("index", "columns"):
        names = getattr(frame, axis).names
        for level, name in enumerate(names):
            frame = frame.rename(_heading if name in _NAMING else _label, axis=axis, level=level)
        frame = frame.rename_axis(
            [name and _label(str(name).replace("_", " ")) for name in names], axis=axis
        )
    return frame


class TextFrame(pd.DataFrame):  # type: ignore[misc]
    """A frame whose labels and cells stay text in LaTeX."""

    @property
    def _constructor(self) -> type["TextFrame"]:
        return TextFrame

    @property
    def _constructor_sliced(self) -> type["TextSeries"]:
        return TextSeries

    def to_latex(self, buf: Any = None, **options: Any) -> str | None:
        """Write LaTeX as pandas does, escaped unless ``escape=False``. It needs only booktabs."""
        frame, notes = pd.DataFrame(self), ""
        if (columns := options.pop("columns", None)) is not None:
            frame = frame[list(columns)]
        if "note" in list(frame.columns):
            frame, notes = _with_footnotes(frame)
        if frame.columns.name and frame.columns.dtype.kind in "iuf" and any(frame.index.names):
            # A heading of one line has no other place for the name of what these numbers are.
            name = str(frame.columns.name).replace("_", " ")
            frame = frame.rename(columns=lambda number: f"{name} {number:.12g}")
        if options.pop("escape", True):
            frame = _escaped(frame)
        if pd.api.types.is_list_like(options.get("header")):
            frame.columns = list(options.pop("header"))  # As typed, so it may hold formulas.
        if options.get("index", True) and frame.columns.nlevels == 1 and len(frame):
            if any(frame.index.names):
                frame, options["index"] = _headed_in_one_line(frame), False
            elif set(frame.index) == {""}:
                options["index"] = False
        text: str = frame.to_latex(**{"multirow": False, "escape": False} | options)
        text = re.sub(r"\\end\{(tabular|longtable)\}", lambda end: end[0] + notes, text)
        if buf is None:
            return text
        if hasattr(buf, "write"):
            buf.write(text)
        else:
            Path(buf).expanduser().write_text(text, options.get("encoding") or "utf-8")
        return None


class TextSeries(pd.Series):  # type: ignore[misc]
    """A column of a `TextFrame`, which is one again once it is unstacked."""

    @property
    def _constructor(self) -> type["TextSeries"]:
        return TextSeries

    @property
    def _constructor_expanddim(self) -> type[TextFrame]:
        return TextFrame

    def to_latex(self, buf: Any = None, **options: Any) -> Any:
        """Write LaTeX as the frame does."""
        return self.to_frame().to_latex(buf, **options)
