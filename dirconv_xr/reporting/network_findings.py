"""Where nonlinear networks end: their margin, alignment, norm and errors."""

import functools
import math

from ..io import reading
from ..io.paths import PathLike
from ..plot import labels
from ..summary.networks import MEASURES, NETWORK
from .rate_findings import Row
from .rate_tables import median
from .tabulation import Cells, Table, brief_table, number

_MOST_CASES = 4
_WORDS = {
    "normalized_margin": "normalized ℓ2 margin",
    "alignment": "alignment",
    "parameter_norm": "parameter norm",
    "train_error": "training error",
    "error": "error",
}
_NOTE = (
    "At the last record, as medians over any seeds. Alignment is the cosine between the parameters "
    "and minus the gradient."
)


def _of_one(row: Row, case: str, names: list[str]) -> str:
    known = [name for name in names if not math.isnan(row[f"{name}_estimate"])]
    values = labels.listing(f"the {_WORDS[name]} {median(row, name)}" for name in known)
    words = f"For {case}, the network" if case else "The network"
    words += f" ends with {values}." if known else " has no last values, since runs broke off."
    if "normalized_margin" in (reason := labels.printable(row.get("margin_reason", ""))):
        words += f" {reason.capitalize()}."
    return words


def _of_many(cells: Cells, names: list[str]) -> str:
    def span(name: str) -> str:
        low, high = map(number, cells.frame[f"{name}_estimate"].agg(["min", "max"]))
        return f"the {_WORDS[name]} {low if low == high else f'from {low} to {high}'}"

    return (
        f"In {len(cells.frame):,} cases, the network ends with {labels.listing(map(span, names))}."
    )


def network_findings(path: PathLike) -> tuple[list[str], list[Table]]:
    """Read the sentences and the table of the group ``network``, if a file has it."""
    if NETWORK not in reading.groups(path):
        return [], []
    with reading.load(path, NETWORK) as group:
        cells = Cells.of(group, [str(name) for name in group.data_vars])
    rows = cells.frame.to_dict("records")
    names = [
        n
        for n in MEASURES
        if f"{n}_estimate" in cells.frame and cells.frame[f"{n}_estimate"].notna().any()
    ]
    if len(rows) > _MOST_CASES and names:
        sentences = [_of_many(cells, names)]
    else:
        sentences = [_of_one(row, cells.case(row), names) for row in rows[:_MOST_CASES]]
    columns = {_WORDS[name]: functools.partial(median, name=name) for name in names}
    return sentences, [
        brief_table(NETWORK, "The network", _NOTE, cells, cells.frame, columns)
    ] if names else []
