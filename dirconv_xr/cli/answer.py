"""A study's findings on one screen."""

import shutil
import sys
import textwrap

from ..reporting import wording
from ..reporting.findings import Findings
from . import terminal

WIDTH = 100
HEIGHT = 22  # The commands print a few lines of their own.
_WIDEST_CASE = 32  # A longer name does not get a column of its own.


def _lines(section: wording.Section, long: bool, width: int) -> list[str]:
    sentences = section.read(long, page=False)
    column = max((len(sentence.case) for sentence in sentences), default=0)
    lines = []
    for text, case, _ in sentences:
        first, later = "  ", "    "
        if case and column <= min(_WIDEST_CASE, width // 3):
            first, later = f"  {case:{column}}  ", " " * (column + 4)
        elif case:
            text = f"{case}: {text}"
        lines += textwrap.wrap(
            text, width, initial_indent=first, subsequent_indent=later, break_on_hyphens=False
        )
    return lines


def screen(found: Findings, width: int = WIDTH) -> dict[str, list[str]]:
    """Lay out the lines under each heading. In turn, each section gets its long form if it fits."""
    sections = [s for s in wording.sections(found) if s.read(page=False)]
    chosen = {section.heading: _lines(section, False, width) for section in sections}
    for section in sections:
        longer = chosen | {section.heading: _lines(section, True, width)}
        # A section also takes a heading and a blank line, and so does the title.
        if 2 + sum(2 + len(lines) for lines in longer.values()) <= HEIGHT:
            chosen = longer
    return chosen


def show(found: Findings) -> None:
    """Print the findings."""
    width = min(WIDTH, shutil.get_terminal_size().columns) if sys.stdout.isatty() else WIDTH
    terminal.say(f"{found.study.title}\n", style="bold underline")
    for heading, lines in screen(found, width).items():
        terminal.say(heading, style="bold")
        terminal.say("\n".join([*lines, ""]))
