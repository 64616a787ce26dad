"""The report's figures as PDF or SVG, and its tables as LaTeX."""

import contextlib
import textwrap
from pathlib import Path
from typing import Any

from ..io import reading
from ..plot import labels
from ..plot.painting import noting_glyphs, to_files, warn_of_glyphs
from ..summary import gallery
from ..summary.across_groups import SCALING, SHARES
from ..summary.groups import Options
from ..values import rules
from .findings import stored_options, stored_rates
from .tabulation import Table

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
    with contextlib.ExitStack() as stack:
        runs = stack.enter_context(reading.load(summary))
        names = {"violations", SHARES, SCALING} & {*reading.groups(summary)}
        groups = {name: stack.enter_context(reading.load(summary, name)) for name in names}
        groups["rates"] = stack.enter_context(stored_rates(summary))
        options = Options(**stored_options(groups["rates"]))
        for name, picture in gallery.pictures(runs, groups, options):
            with noting_glyphs(missing):
                to_files(picture, [folder / f"{name}.{suffix}" for suffix in suffixes])
    warn_of_glyphs(missing)


def write_table(table: Table, folder: Path) -> None:
    """Write every row, a page at a time, under comments that have the makings of a caption."""
    frame = table.in_full()
    note = table.note.partition(" Showing ")[0]  # The rest is about the first rows alone.
    needs = r"It needs \usepackage{booktabs,graphicx}."
    lines = textwrap.wrap(labels.printable(f"{table.title}. {note} {needs}"), 98)
    comments = "".join(f"% {line}\n" for line in lines)
    starts = range(0, max(len(frame), 1), _ROWS_ON_A_PAGE)
    parts = (frame.iloc[start : start + _ROWS_ON_A_PAGE] for start in starts)
    body = "\n\\medskip\n".join(part.to_latex(width=_INCHES) + "\n" for part in parts)
    (folder / f"{table.name}.tex").write_text(f"{comments}{body}", "utf-8")
