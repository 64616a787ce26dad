"""The report's figures as PDF or SVG, and its tables as LaTeX."""

import textwrap
from pathlib import Path
from typing import Any

from ..io import reading
from ..plot.painting import noting_glyphs, to_files, warn_of_glyphs
from ..summary import gallery
from ..summary.groups import Options
from ..values import rules
from .findings import stored_groups, stored_options
from .tables import indexed
from .wording import Table

_VECTOR = ("pdf", "svg")
_ROWS_ON_A_PAGE = 20  # Each may wrap.
_INCHES = 4.75  # The text of LaTeX's article class.


def chosen_formats(formats: Any) -> set[str]:
    """Check the formats that were asked for. PNG and CSV are written anyway."""
    known = (*_VECTOR, "tex", "latex", "png", "csv")
    names = formats if rules.is_sequence(formats) else [formats]
    return {rules.choose("format", name, known).replace("latex", "tex") for name in names}


def write_figures(summary: Path, folder: Path, formats: set[str]) -> None:
    """Draw a summary's figures anew from its runs and groups, as the file has only their pixels."""
    if not (suffixes := [suffix for suffix in _VECTOR if suffix in formats]):
        return
    missing: set[str] = set()
    with reading.load(summary) as runs, stored_groups(summary) as groups:
        options = Options(**stored_options(groups["rates"]))
        for name, picture in gallery.pictures(runs, groups, options):
            with noting_glyphs(missing):
                to_files(picture, [folder / f"{name}.{suffix}" for suffix in suffixes])
    warn_of_glyphs(missing)


def write_table(table: Table, folder: Path) -> None:
    """Write every row, a page at a time, under comments that have the makings of a caption."""
    frame = indexed(table.name, table.text)
    needs = r"It needs \usepackage{booktabs,graphicx}."
    lines = textwrap.wrap(f"{table.title}. {table.note} {needs}", 98)
    comments = "".join(f"% {line}\n" for line in lines)
    starts = range(0, max(len(frame), 1), _ROWS_ON_A_PAGE)
    parts = (frame.iloc[start : start + _ROWS_ON_A_PAGE] for start in starts)
    body = "\n\\medskip\n".join(part.to_latex(width=_INCHES) + "\n" for part in parts)
    (folder / f"{table.name}.tex").write_text(f"{comments}{body}", "utf-8")
