"""Turn findings into sections and tables of plain text, by the template ``wording.jinja``.

The template hands each sentence to a function here, in a Jinja ``call`` block. So the terminal, the
page and LaTeX get the same words, and each escapes them in its own way.
"""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import jinja2

from ..analysis.rates.arrival import ON_RECORDS, ROUGH
from ..plot import labels
from ..plot.estimates import DEFAULT_GAP
from ..summary.references import SEEDS_COMPARED
from ..typesetting.latex_tables import TextFrame
from .findings import Findings
from .tables import as_text

MOST_CASES = 12  # More are only spoken of together.
MOST_ROWS = 24  # Of a table on the page.

# A section has a long form, case by case, and a short one. Some sentences are for the page alone.
Form = Literal["both", "long", "short", "page"]


class Sentence(NamedTuple):
    """Some text, and the case that it is about, if it is about one."""

    text: str
    case: str
    form: Form


@dataclass
class Section:
    """The answer to one question, and the figures that would show it, the best first."""

    heading: str
    figures: Sequence[str]
    sentences: list[Sentence] = field(default_factory=list)

    def read(self, long: bool = True, page: bool = True) -> list[Sentence]:
        """Choose the sentences of one form. With too many cases there is only the short one."""
        long = long and any(sentence.form == "long" for sentence in self.sentences)
        forms = {"both", "long" if long else "short", *(["page"] if page else [])}
        return [sentence for sentence in self.sentences if sentence.form in forms]


class Table(NamedTuple):
    """Some rows of a table, as text. ``name`` is that of its files."""

    name: str
    title: str
    note: str
    text: TextFrame
    n_rows: int  # Of the whole table.


def number(value: float, digits: int = 3) -> str:
    """Write a number briefly."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else "∞" if value > 0 else "-∞"
    if abs(value) >= 1e7:
        return f"{value:.{digits}g}".replace("e+0", "e").replace("e+", "e")
    whole = abs(value) >= 10**digits or value == round(value)
    return f"{value:.0f}" if whole else f"{value:#.{digits}g}".rstrip(".")


def _one_line(text: str) -> str:
    return " ".join(labels.printable(text).split())


@functools.cache
def environment() -> jinja2.Environment:
    """Load the package's templates. Only the page's is HTML, and escapes what it is given."""
    found = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=jinja2.select_autoescape(["html.jinja"]),
        undefined=jinja2.StrictUndefined,
    )
    found.filters |= {"number": number, "listing": labels.listing, "thousands": "{:,}".format}
    found.filters["each"] = lambda items, macro, *more: [macro(item, *more) for item in items]
    found.filters["commonest"] = lambda groups: sorted(groups, key=lambda group: -len(group.list))
    found.tests["finite"] = math.isfinite
    found.globals |= {"MOST_CASES": MOST_CASES, "DEFAULT_GAP": DEFAULT_GAP, "NORMS": labels.NORMS}
    found.globals |= {"ON_RECORDS": ON_RECORDS, "ROUGH": ROUGH, "SEEDS_COMPARED": SEEDS_COMPARED}
    return found


def _macros(found: Findings, **functions: Any) -> Any:
    template = environment().get_template("wording.jinja")
    return template.make_module({"found": found, "study": found.study, **functions})


def sections(found: Findings) -> list[Section]:
    """Word the findings, the most important first."""
    written: list[Section] = []

    def section(heading: str, figures: Sequence[str] = ()) -> str:
        written.append(Section(_one_line(heading), figures))
        return ""

    def say(form: Form = "both", case: str = "", *, caller: Callable[[], str]) -> str:
        if text := _one_line(caller()):
            written[-1].sentences.append(Sentence(text, case, form))
        return ""

    _macros(found, section=section, say=say).sections()
    return [each for each in written if each.sentences]


def tables(found: Findings, most: int | None = MOST_ROWS) -> list[Table]:
    """Write up to ``most`` rows of each table that has any."""
    macros, of_rate = _macros(found), found.study.options.exponent is not None
    written = (
        Table(
            name,
            _one_line(macros.TITLES[name]),
            _one_line(macros.table_note(name)),
            *as_text(name, cells, of_rate, most, macros.HEADINGS),
        )
        for name, cells in found.tables.items()
    )
    return [table for table in written if not table.text.empty]
