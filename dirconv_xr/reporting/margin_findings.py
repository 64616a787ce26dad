"""Which norm's margin each cell approaches: records, and their sentences and table."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ..analysis.rates import fits
from ..io import reading
from ..io.paths import PathLike
from ..plot import labels
from ..summary.margin_group import MARGINS
from .rate_findings import Estimate, Law, Row
from .rate_tables import window_words
from .tabulation import Cells, Table, brief_table, number

_MOST_CASES = 8
_SYMBOLS = {"l1": "ℓ1", "l2": "ℓ2", "linf": "ℓ∞"}
_OWN = ["final_gap", "norm_exponent", "approached", "margin_reason"]


@dataclass(frozen=True)
class MarginFinding:
    """One cell's last gaps. The slope and the fitted law are those of the least."""

    case: str
    gaps: dict[str, float]  # By norm, the least first. Empty if there is none.
    approached: tuple[str, ...]  # Several if their gaps are equal.
    slope: Estimate
    law: Law | None
    predicted: str
    reason: str

    @classmethod
    def of(cls, case: str, rows: list[Row]) -> "MarginFinding":
        """Read a cell's rows of the group ``margins``, one for each norm."""
        known = sorted(
            (r for r in rows if not math.isnan(r["final_gap"])), key=lambda r: r["final_gap"]
        )
        least = (known or rows)[0]
        exponent = Estimate(least["exponent"], least["low"], least["high"])
        window = least["window_start"], least["window_end"]
        predicted = (
            f"the {_symbol(row['margin_norm'])} gap by the {row['predicted_law']} law with the "
            f"exponent {row['predicted_exponent']:g}"
            for row in rows
            if row["predicted_law"]
        )
        return cls(
            case,
            {_symbol(row["margin_norm"]): row["final_gap"] for row in known},
            tuple(_symbol(row["margin_norm"]) for row in known if row["approached"]),
            Estimate(least["slope"], least["slope_low"], least["slope_high"]),
            Law(least["law"], exponent, window, floor=least["floor"]) if least["law"] else None,
            next(predicted, ""),
            least["margin_reason"]
            or ("" if known else "a run broke off or ended at 0, so there is no margin_gap"),
        )


def _symbol(norm: str) -> str:
    return _SYMBOLS.get(norm, labels.printable(norm))


def _verdict(found: MarginFinding) -> str:
    if not found.gaps:
        return labels.printable(found.reason)
    if not found.approached:
        return "the runs do not show which margin is approached"
    several = len(found.approached) > 1
    return (
        f"the {labels.listing(found.approached)} margin{'s are' if several else ' is'} approached"
    )


def _law_words(law: Law, unit: str) -> str:
    floor = f" and a floor of {number(law.floor)}" if law.floor > 0 else ""
    window = f"from {unit} {window_words(law)}"
    return f"the {law.name} law with the exponent {law.exponent}{floor}, {window}"


def _sentence(found: MarginFinding, unit: str) -> str:
    words = _verdict(found)
    if found.gaps:
        gaps = labels.listing(f"{number(gap)} in {norm}" for norm, gap in found.gaps.items())
        words += f": the last gap is {gaps}"
    words = f"For {found.case}, {words}." if found.case else f"{words[0].upper()}{words[1:]}."
    if found.approached and min(found.gaps.values()) > 0:
        words += f" The least has the log-log slope {found.slope} over the last decade"
        words += f", and follows {_law_words(found.law, unit)}." if found.law else "."
    return words + (f" In theory the flow closes {found.predicted}." if found.predicted else "")


def _sentences(found: list[MarginFinding], unit: str) -> Iterator[str]:
    if len(found) <= _MOST_CASES:
        yield from (_sentence(each, unit) for each in found)
        return
    for verdict, count in Counter(map(_verdict, found)).most_common():
        yield f"In {count:,} of {len(found):,} cases, {verdict}."


def margin_findings(path: PathLike, unit: str) -> tuple[list[str], list[Table]]:
    """Read the sentences and the table of the group ``margins``, if a file has it."""
    if MARGINS not in reading.groups(path):
        return [], []
    with reading.load(path, MARGINS) as group:
        cells = Cells.of(group, [*_OWN, *fits.OUTPUTS, "predicted_law", "predicted_exponent"])
    cells = cells._replace(names={d: n for d, n in cells.names.items() if d != "margin_norm"})
    rows: dict[str, list[Row]] = {}
    for row in cells.frame.to_dict("records"):
        rows.setdefault(cells.case(row), []).append(row)
    found = {case: MarginFinding.of(case, own) for case, own in rows.items()}
    if not any(each.gaps for each in found.values()):
        return list(_sentences(list(found.values()), unit)), []

    def gap(norm: str) -> Callable[[Row], str]:
        return lambda row: number(found[cells.case(row)].gaps.get(norm, math.nan))

    def slope(row: Row) -> str:
        each = found[cells.case(row)]
        return str(each.slope) if each.approached and not math.isnan(each.slope.value) else "–"

    columns = {f"{n} gap": gap(n) for n in map(_symbol, cells.frame["margin_norm"].unique())}
    columns["approaches"] = lambda row: ", ".join(found[cells.case(row)].approached) or "–"
    columns["slope"] = slope
    note = (
        "A gap is 1 - the normalized margin / the greatest possible, at the last record. A margin "
        "is approached if its gap is at most a third of the others, still falls, and has fallen "
        "at least as ‖w‖^(-1/3) since ‖w‖ was half as large. The slope is -d ln gap / d ln t over "
        "the last decade."
    )
    shown = cells.frame[cells.frame["margin_norm"] == cells.frame["margin_norm"].iloc[0]]
    table = brief_table(MARGINS, "Margins", note, cells, shown, columns)
    return list(_sentences(list(found.values()), unit)), [table]
