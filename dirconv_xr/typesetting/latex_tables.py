"""A DataFrame whose `to_latex` escapes text, typesets numbers, and can fit a given width."""

import os
import re
from collections.abc import Iterable, Iterator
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
# These axes hold the package's names, whose underscores become spaces. Users' labels keep theirs.
_AXES_OF_NAMES = (None, "parameter", "factor")
_INCHES = rules.number("inches from 1 to 50, such as 3.25", lambda inches: 1 <= inches <= 50)
_TABULAR = re.compile(r"\\begin\{(tabular|longtable)\}.*\\end\{\1\}", re.DOTALL)
# Where a label such as sign_teacher(flip=0.1) may break.
_BREAK_POINT = re.compile(r"(?<=\{\\_\})|(?<=[a-z]=)|(?<=[a-z])(?=\()")
# Given a width, a column with a longer cell than this wraps, and takes this share of the width.
_LONGEST_CELL, _WRAPPED_SHARE = 30, 0.35
# In inches: about a character at 8 points, and the space between columns.
_CHARACTER, _GUTTER = 0.056, 6 / 72


def _number_in_math_mode(number: str) -> str:
    digits, _, power = number.replace("∞", r"\infty").partition("e")
    if not power:
        return f"${digits}$" if digits[0] in "-\\" else digits
    times = "" if digits == "1" else rf"{digits}\times"
    return f"${times}10^{{{int(power)}}}$"


def _label(value: Any) -> str:
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float | int | np.number):
        return "--" if value != value else _number_in_math_mode(f"{value:.12g}".replace("inf", "∞"))
    return latex.escaped(" ".join(str(value).split()))


def _cell(value: Any) -> str:
    """Write a cell, with minus signs and powers of ten in its numbers."""
    if not isinstance(value, str):
        return _label(value)
    text = " ".join(value.replace("\n", ", ").split())
    between = _FREE_NUMBER.split(text)
    numbers = ["", *map(_number_in_math_mode, _FREE_NUMBER.findall(text))]
    written = "".join(n + latex.escaped(part) for n, part in zip(numbers, between, strict=True))
    return written.replace("{} [", " [")


def _heading(name: Any) -> str:
    if not isinstance(name, str):
        return _label(name)
    return _label(_COUNT.sub("", name).replace("_", " "))


def _index_to_columns(frame: pd.DataFrame) -> pd.DataFrame:
    """Move the index into the first columns, where a label is written only when it changes."""
    labels = frame.index.to_frame(index=False)
    labels = labels.mask(labels.eq(labels.shift()).cummin(axis=1), "")
    labels.columns = [name or "" for name in frame.index.names]
    return pd.concat([labels, frame.reset_index(drop=True)], axis=1)


def _with_footnotes(frame: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Replace the sentences of the column ``note`` by marks, and spell those out beneath."""
    marks = {note: n for n, note in enumerate(dict.fromkeys(filter(None, frame["note"])), 1)}
    column = [note and f"({marks[note]})" for note in frame["note"]]
    notes = " ".join(
        f"({mark})~{_label(part[0].upper() + part[1:])}." for part, mark in marks.items()
    )
    return frame.assign(note=column), notes


def _notes_paragraph(notes: str) -> str:
    """Set notes as a paragraph that no page break parts from the table."""
    return notes and rf"\endgraf\nobreak\vskip3pt{{\parskip0pt\noindent}}{notes}"


def _escaped(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.map(_cell)
    for axis in ("index", "columns"):
        names = getattr(frame, axis).names
        for level, name in enumerate(names):
            frame = frame.rename(
                _heading if name in _AXES_OF_NAMES else _label, axis=axis, level=level
            )
        frame = frame.rename_axis(
            [name and _label(str(name).replace("_", " ")) for name in names], axis=axis
        )
    return frame


def _allow_breaks(cell: Any) -> str:
    return _BREAK_POINT.sub(r"\\allowbreak{}", str(cell))


def _characters(cells: Iterable[Any]) -> int:
    """Count what the longest cell prints. A command is about one character."""
    printed = (re.sub(r"[{}$^]", "", re.sub(r"\\[a-zA-Z]+", "x", str(cell))) for cell in cells)
    return max(map(len, printed), default=0)


def _column(cells: Iterable[Any], headings: Any, inches: float) -> tuple[str, float]:
    """Return a column's format, which lets long texts wrap, and about the inches that it takes."""
    if (longest := _characters(cells)) > _LONGEST_CELL:
        return f"p{{{_WRAPPED_SHARE * inches:.2f}in}}", _WRAPPED_SHARE * inches + _GUTTER
    return "l", _CHARACTER * max(longest, _characters(np.ravel(headings))) + _GUTTER


def _blocks(
    frame: pd.DataFrame, n_labels: int, inches: float, options: dict[str, Any]
) -> Iterator[str]:
    """Cut a wide table into blocks of columns. Each repeats the index and ``n_labels`` columns."""
    levels = range(frame.index.nlevels * options.get("index", True))
    index = [_column(frame.index.get_level_values(n), frame.index.names[n], inches) for n in levels]
    columns = [_column(cells, heading, inches) for heading, cells in frame.items()]
    labels = list(range(n_labels))
    blocks = [labels.copy()]
    for number in range(n_labels, len(columns)):
        taken = [*index, *(columns[n] for n in (*blocks[-1], number))]
        if blocks[-1] != labels and sum(width for _, width in taken) > inches:
            blocks.append(labels.copy())
        blocks[-1].append(number)
    for block in blocks:
        formats = "".join(spec for spec, _ in (*index, *(columns[n] for n in block)))
        found = _TABULAR.search(frame.iloc[:, block].to_latex(**options, column_format=formats))
        assert found
        yield found[0]


def _shrink_to_fit(tabular: str, inches: float) -> str:
    """Have LaTeX scale a table down if it is too wide after all."""
    shrink = rf"\resizebox{{\ifdim\width>{inches:g}in {inches:g}in\else\width\fi}}{{!}}"
    without_graphicx = r"\providecommand{\resizebox}[3]{#3}"
    return f"{without_graphicx}%\n\\noindent{shrink}{{%\n{tabular}}}"


def _fit_to_width(
    frame: pd.DataFrame, n_labels: int, inches: float, notes: str, options: dict[str, Any]
) -> str:
    """Set a table and its notes in small type, within a width."""
    given, long = options.pop("column_format", None), options.get("longtable", False)
    frame = frame.map(_allow_breaks).rename(index=_allow_breaks)
    if long and not given:  # It can be neither cut nor scaled, so all of its columns wrap.
        count = frame.shape[1] + frame.index.nlevels * options.get("index", True)
        given = rf"p{{\dimexpr{inches:g}in/{count}-2\tabcolsep-1sp}}" * count

    def replaced(table: re.Match[str]) -> str:
        parts = [table[0]] if given else _blocks(frame, n_labels, inches, options)
        body = "\n\\endgraf\\medskip\n".join(
            p if long else _shrink_to_fit(p, inches) for p in parts
        )
        boxed = notes and rf"\parbox[t]{{{inches:g}in}}{{\raggedright {notes}}}"
        small = r"\fontsize{8}{10}\selectfont\setlength{\tabcolsep}{3pt}"
        return f"{{{small}%\n{body}{_notes_paragraph(boxed)}}}"

    return _TABULAR.sub(replaced, frame.to_latex(**options, column_format=given))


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

        A ``header`` or a ``caption`` is LaTeX as you type it, except that % in a caption prints. A
        character that pdfLaTeX cannot set prints as its code.

        Parameters
        ----------
        buf : path or file, optional
            Where to write. The default is to return the text.
        width : float, optional
            The most inches to take up. The type is then 8 points, long texts wrap, and the
            columns that do not fit follow in further blocks. The package graphicx scales down a
            block that is still too wide.
        **options
            Those of `pandas.DataFrame.to_latex`.
        """
        frame, notes, n_labels = pd.DataFrame(self), "", 0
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
                n_labels = frame.index.nlevels
                frame, options["index"] = _index_to_columns(frame), False
            elif set(frame.index) == {""}:
                options["index"] = False
        options = {"multirow": False, "escape": False} | options
        text = (
            _fit_to_width(frame, n_labels, inches, notes, options)
            if inches
            else frame.to_latex(**options)
        )
        if notes and not inches:
            small = _notes_paragraph(rf"{{\footnotesize {notes}\endgraf}}")
            text = re.sub(r"\\end\{(tabular|longtable)\}", lambda end: end[0] + small, text)
        if buf is None:
            return text
        if hasattr(buf, "write"):
            buf.write(text)
        else:
            Path(os.path.expanduser(buf)).write_text(text, options.get("encoding") or "utf-8")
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
