"""A frame of text that becomes a LaTeX table as a paper prints it."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..values import rules
from . import latex

_NUMBER = r"-?(?:∞|\d+(?:\.\d+)?(?:e[+-]?\d+)?)"
# A number that stands alone, and not within a word, a label such as 1-2, or a formula.
_FREE_NUMBER = re.compile(rf"(?<![^\s\[]){_NUMBER}(?![^\s,\]])")
_COUNT = re.compile("^n_(?=(runs|violations|censored|missing)$)")
# Along these axes lie names, of results or of dimensions, and not users' labels.
_NAMING = (None, "parameter", "factor")
_INCHES = rules.number("inches from 1 to 50, such as 3.25", lambda inches: 1 <= inches <= 50)
_TABULAR = re.compile(r"\\begin\{(tabular|longtable)\}.*\\end\{\1\}", re.DOTALL)
# Where a label such as sign_teacher(flip=0.1) may break.
_JOINT = re.compile(r"(?<=\{\\_\})|(?<=[a-z]=)|(?<=[a-z])(?=\()")
# Within a width, a column with more characters than this in a cell wraps, at this share of it.
_LONGEST_CELL, _WRAPPED_SHARE = 30, 0.35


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
    marks = {note: n for n, note in enumerate(dict.fromkeys(filter(None, frame["note"])), 1)}
    column = [note and f"({marks[note]})" for note in frame["note"]]
    notes = " ".join(
        f"({mark})~{_label(part[0].upper() + part[1:])}." for part, mark in marks.items()
    )
    return frame.assign(note=column), notes


def _beneath(notes: str) -> str:
    """Set notes as a paragraph that no page break parts from the table."""
    return notes and rf"\endgraf\nobreak\vskip3pt{{\parskip0pt\noindent}}{notes}"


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


def _breakable(cell: Any) -> str:
    return _JOINT.sub(r"\\allowbreak{}", str(cell))


def _wrapping_format(frame: pd.DataFrame, index: bool, inches: float, longtable: bool) -> str:
    """Choose the columns that LaTeX may wrap. A longtable cannot be scaled, so all of its do."""
    columns = [frame.index.get_level_values(n) for n in range(frame.index.nlevels * index)]
    columns += [column for _, column in frame.items()]
    if longtable:
        return rf"p{{\dimexpr{inches:g}in/{len(columns)}-2\tabcolsep-1sp}}" * len(columns)
    wrapped = f"p{{{_WRAPPED_SHARE * inches:.2f}in}}"
    # Commands and formulas print as few characters, and do not break anyway.
    printed = ([re.sub(r"\$.*?\$|\\\w+|[{}]", "", str(cell)) for cell in c] for c in columns)
    return "".join(wrapped if max(map(len, c), default=0) > _LONGEST_CELL else "l" for c in printed)


def _within(table: re.Match[str], inches: float, notes: str) -> str:
    """Set a table in small type, and have LaTeX scale it down if it is still too wide."""
    body, width = table[0], f"{inches:g}in"
    if table[1] == "tabular":
        shrink = rf"\resizebox{{\ifdim\width>{width} {width}\else\width\fi}}{{!}}"
        without_graphicx = r"\providecommand{\resizebox}[3]{#3}"
        body = f"{without_graphicx}%\n\\noindent{shrink}{{%\n{body}}}"
    boxed = notes and rf"\parbox[t]{{{width}}}{{\raggedright {notes}}}"
    small = r"\fontsize{8}{10}\selectfont\setlength{\tabcolsep}{3pt}"
    return f"{{{small}%\n{body}{_beneath(boxed)}}}"


class TextFrame(pd.DataFrame):  # type: ignore[misc]
    """A frame whose labels and cells stay text in LaTeX."""

    @property
    def _constructor(self) -> type["TextFrame"]:
        return TextFrame

    @property
    def _constructor_sliced(self) -> type["TextSeries"]:
        return TextSeries

    def to_latex(
        self, buf: Any = None, *, width: float | None = None, **options: Any
    ) -> str | None:
        """Write LaTeX as pandas does, escaped unless ``escape=False``. It needs booktabs.

        Parameters
        ----------
        buf : path or file, optional
            Where to write. The default is to return the text.
        width : float, optional
            The most inches to take up. The type is then 8 points, long texts wrap, and the
            package graphicx scales down a table that is still too wide.
        **options
            Those of `pandas.DataFrame.to_latex`.
        """
        frame, notes = pd.DataFrame(self), ""
        inches = None if width is None else _INCHES("width", width)
        if caption := options.get("caption"):
            # It is LaTeX, but a bare % as in "95% intervals" would hide its closing brace.
            parts = [caption] if isinstance(caption, str) else caption
            parts = tuple(re.sub(r"(?<!\\)%", r"\\%", part) for part in parts)
            options["caption"] = parts[0] if isinstance(caption, str) else parts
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
        if inches and not options.get("column_format"):
            index, long = options.get("index", True), options.get("longtable", False)
            frame = frame.map(_breakable).rename(index=_breakable)
            options["column_format"] = _wrapping_format(frame, index, inches, long)
        text: str = frame.to_latex(**{"multirow": False, "escape": False} | options)
        if inches:
            text = _TABULAR.sub(lambda table: _within(table, inches, notes), text)
        elif notes:
            small = _beneath(rf"{{\footnotesize {notes}\endgraf}}")
            text = re.sub(r"\\end\{(tabular|longtable)\}", lambda end: end[0] + small, text)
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
