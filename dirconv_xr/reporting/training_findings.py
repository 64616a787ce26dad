"""What the groups ``margins`` and ``network`` say of each cell."""

import math
from collections import defaultdict
from dataclasses import dataclass

from ..summary.networks import MEASURES
from .cells import Cells, Estimate, Row
from .rate_findings import Law, slope_of


@dataclass(frozen=True)
class Margin:
    """Which norm's margin a cell approaches. The slope and the law are those of the least gap."""

    case: str
    gaps: dict[str, float]  # At the last record, by norm, the least first.
    approached: tuple[str, ...]  # Several if their gaps are equal.
    slope: Estimate | None  # None if that gap is closed.
    law: Law | None
    predicted: dict[str, tuple[str, float]]  # By norm, the flow's law and its exponent.
    reason: str  # Why there are no gaps.

    @property
    def nearest(self) -> str:
        """The norm whose gap is the least so far."""
        return next(iter(self.gaps))

    @classmethod
    def of(cls, case: str, rows: list[Row]) -> "Margin":
        """Read a cell's rows of the group ``margins``, one for each norm."""
        known = [row for row in rows if not math.isnan(row["final_gap"])]
        known.sort(key=lambda row: row["final_gap"])
        least = (known or rows)[0]
        closing = least["approached"] and least["final_gap"] > 0
        return cls(
            case,
            {row["margin_norm"]: row["final_gap"] for row in known},
            tuple(row["margin_norm"] for row in known if row["approached"]),
            slope_of(least) if least["final_gap"] > 0 else None,
            Law.of(least) if closing else None,
            {
                row["margin_norm"]: (row["predicted_law"], row["predicted_exponent"])
                for row in rows
                if row["predicted_law"]
            },
            "" if known else least["margin_reason"],
        )


@dataclass(frozen=True)
class Network:
    """Where a cell's nonlinear network ends."""

    case: str
    last: dict[str, Estimate]  # The medians of those `MEASURES` that it has.
    reason: str  # Why there is no margin.

    @classmethod
    def of(cls, case: str, row: Row) -> "Network":
        """Read a row of the group ``network``."""
        medians = {n: Estimate.median(row, n) for n in MEASURES if f"{n}_estimate" in row}
        last = {name: median for name, median in medians.items() if median}
        return cls(case, last, "" if "normalized_margin" in last else row.get("margin_reason", ""))


def margins(cells: Cells) -> list[Margin]:
    """Gather the rows of each cell."""
    by_cell = defaultdict(list)
    for case, row in cells.rows():
        by_cell[case, *(row[dim] for dim in cells.names)].append(row)
    return [Margin.of(case, rows) for (case, *_), rows in by_cell.items()]
