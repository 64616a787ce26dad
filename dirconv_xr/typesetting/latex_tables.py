"""A frame of text that becomes a LaTeX table as a paper prints it."""

import itertools
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..values import rules
from ..values.errors import BadValueError
from . import latex

_NUMBER = r"-?(?:∞|\d+(?:\.\d+)?(?:e[+-]?\d+)?)"
# A number that stands alone, and not within a word, a label such as 1-2, or a formula.
_FREE_NUMBER = re.compile(rf"(?<![^\s\[]){_NUMBER}(?![^\s,\]†])")
_COUNT = re.compile("^n_(?=(runs|violations|censored|missing)$)")
# Along these axes lie names, of results or of dimensions, and not users' labels.
_NAMING = (None, "parameter", "factor")
_INCHES = rules.number("inches from 1 to 50, such as 3.25", lambda inches: 1 <= inches <= 50)
_TABULAR = re.compile(
    r"\\begin\{(tabular|longtable)\}(\[.*?\])?\{([lcr]+)\}\n(.*)\\end\{\1\}", re.DOTALL
)
_SHORT_INTERVAL = re.compile(r"(\[[^\s\]]{1,9},) (?=[^\s\]]{1,9}\])")
# Where a label such as sign_teacher(flip=0.1) may break.
_JOINT = re.compile(r"(?<=\{\\_\})|(?<=[a-z]=)|(?<=[a-z])(?=\()")
_BREAK = r"\allowbreak{}"
_GAP_POINTS, _LONGEST_WORD_EMS = 6, 8
# The points in an em at each size of type. LaTeX's small letters are wider for their height.
_EM = {8: 8.0, 7: 7.5, 6: 6.9}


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


def _ems(cell: str) -> float:
    """Estimate how wide LaTeX sets a cell, erring on the wide side."""
    text = re.sub(r"\\[a-zA-Z]+|\\.", "M", re.sub(r"\\ensuremath|\\allowbreak", "", cell))
    text = re.sub(r"[{}^]|\$", "", text.replace("$-", "M"))
    return sum(
        0.34 if c in " ~.,:[]il" else 0.9 if c in "mw" or c.isupper() else 0.55 for c in text
    )


def _widths(rows: list[list[str]], points: float) -> tuple[int, rules.Array]:
    """Choose a font's size and the columns' widths. Headings wrap first, then the widest cells."""
    whole = np.array([list(map(_ems, row)) for row in rows]) + 0.1
    pieces = [[cell.replace(_BREAK, " ").split(" ") for cell in row] for row in rows]
    words = np.max([[max(map(_ems, cell)) for cell in row] for row in pieces], axis=0) + 0.1
    least = words.clip(max=_LONGEST_WORD_EMS)
    size = next((size for size, em in _EM.items() if em * least.sum() <= points), min(_EM))
    body = whole[[row != rows[0] for row in rows]].max(axis=0, initial=0).clip(least)
    capped = (body.clip(max=cap).clip(least) for cap in np.linspace(body.max(), 0, 500))
    fitting = (ems for ems in (whole.max(axis=0), *capped) if _EM[size] * ems.sum() <= points)
    return size, _EM[size] * next(fitting, least * points / _EM[size] / least.sum())


def _narrowed(table: re.Match[str], inches: float, notes: str) -> str:
    """Set a tabular in small type, with cells that wrap so that it is at most this wide."""
    kind, position, columns, body = table.groups("")
    lines = body.splitlines()
    rows = {
        number: _SHORT_INTERVAL.sub(r"\1~", _JOINT.sub(lambda _: _BREAK, line[:-3])).split(" & ")
        for number, line in enumerate(lines)
        if line.endswith(r" \\") and not re.search(r"\\multicolumn|\\caption", line)
    }
    rows = {number: row for number, row in rows.items() if len(row) == len(columns)}
    if not rows:
        return table[0] + _beneath(notes)
    room = max(72 * inches - _GAP_POINTS * (len(columns) - 1), len(columns))
    size, widths = _widths(list(rows.values()), room)
    for number, row in rows.items():
        # Only the package array could say this once for a column. A first word needs the space
        # before it to be hyphenated.
        cells = (
            rf"\raggedright\hspace{{0pt}}{cell}" if _EM[size] * _ems(cell) > 0.9 * width else cell
            for cell, width in zip(row, widths, strict=True)
        )
        lines[number] = " & ".join(cells) + r" \tabularnewline"
    form = "".join(f"p{{{width:.1f}pt}}" for width in widths)
    boxed = notes and rf"\parbox[t]{{{72 * inches:.1f}pt}}{{\raggedright {notes}}}"
    unindented = r"\noindent" * (kind == "tabular")
    return "\n".join(
        [
            rf"{unindented}{{\fontsize{{{size}}}{{{size + 2}}}\selectfont"
            rf"\setlength{{\tabcolsep}}{{{_GAP_POINTS / 2:g}pt}}%",
            rf"\begin{{{kind}}}{position}{{@{{}}{form}@{{}}}}",
            *lines,
            rf"\end{{{kind}}}{_beneath(boxed)}}}",
        ]
    )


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
        """Write LaTeX as pandas does, escaped unless ``escape=False``. It needs only booktabs.

        Parameters
        ----------
        buf : path or file, optional
            Where to write. The default is to return the text.
        width : float, optional
            The most inches to take up. The type is then 6 to 8 points, and cells wrap.
        **options
            Those of `pandas.DataFrame.to_latex`.
        """
        frame, notes = pd.DataFrame(self), ""
        inches = None if width is None else _INCHES("width", width)
        if inches and options.get("column_format"):
            raise BadValueError("width chooses the columns' format; give it or column_format")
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
        text: str = frame.to_latex(**{"multirow": False, "escape": False} | options)
        if inches:
            text = _TABULAR.sub(lambda table: _narrowed(table, inches, notes), text)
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
