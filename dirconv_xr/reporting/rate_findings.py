"""What the group ``rates`` says of each cell: its rate, its arrival, and what befell its runs."""

import math
from dataclasses import dataclass
from typing import Literal

from ..analysis.rates.reasons import IDENTIFIED
from .cells import Cells, Estimate, Row

# SGD follows the noise-free run if their slopes surely differ by less than this share.
_CLOSE = 0.05
_EVENTS = ("diverged", "unsolved", "crossed")


@dataclass(frozen=True)
class Law:
    """A law that was fitted, and the window that it is a statement about."""

    name: str
    exponent: Estimate
    start: float
    end: float
    rate: Estimate | None = None  # Only at a given exponent.
    floor: float = 0.0

    @classmethod
    def of(cls, row: Row, prefix: str = "", exponent_given: bool = False) -> "Law | None":
        """Read the variables of `fit_rate` whose names have this prefix."""
        name, exponent, low, high, start, end = (
            row[prefix + part]
            for part in ("law", "exponent", "low", "high", "window_start", "window_end")
        )
        if math.isnan(exponent):
            return None
        if exponent_given:
            return cls(name, Estimate(exponent), start, end, Estimate(row["rate"], low, high))
        floor = row.get(f"{prefix}floor", 0.0)
        return cls(name, Estimate(exponent, low, high), start, end, None, floor if floor > 0 else 0)


def slope_of(row: Row) -> Estimate | None:
    """Read the log-log slope that `fit_rate` gave."""
    slope = Estimate(row["slope"], row["slope_low"], row["slope_high"])
    return None if math.isnan(slope.value) else slope


@dataclass(frozen=True)
class NoiseFree:
    """The slope of the same runs without the noise of batches, and how SGD's stands to it."""

    method: str
    slope: float
    relation: Literal["follows", "departs", ""]  # Empty if the seeds cannot tell.

    @classmethod
    def of(cls, row: Row) -> "NoiseFree | None":
        """Read a row of the table ``rates``."""
        method, slope = row["noise_free_method"], row["noise_free_slope"]
        low, high = row["excess_low"], row["excess_high"]
        if math.isnan(slope):
            return None
        if max(-low, high) < _CLOSE * abs(slope):
            return cls(method, slope, "follows")
        return cls(method, slope, "departs" if low > 0 or high < 0 else "")


@dataclass(frozen=True)
class Rate:
    """The three answers for one cell: its slope, its law, and the limit of its flow."""

    case: str
    slope: Estimate | None
    trend: str
    noise_free: NoiseFree | None
    status: str
    reason: str
    law: Law | None
    flow_law: Law | None  # Fitted to the flow, run far beyond the study's own end.
    predicted_law: str
    predicted_exponent: float
    unpredicted_reason: str

    @classmethod
    def of(cls, case: str, row: Row, exponent_given: bool) -> "Rate":
        """Read a row of the table ``rates``."""
        return cls(
            case,
            slope_of(row),
            row["trend"],
            NoiseFree.of(row),
            row["fit_status"],
            row["fit_reason"],
            Law.of(row, "", exponent_given),
            Law.of(row, "flow_"),
            row["predicted_law"],
            row["predicted_exponent"],
            row["unpredicted_reason"],
        )

    @property
    def outruns_powers(self) -> bool:
        """Whether it has a stretched law, so that its slope says only how long it ran."""
        return self.status == IDENTIFIED and self.law is not None and self.law.name == "stretched"

    @property
    def flow_error(self) -> float:
        """How far the flow's fitted exponent lies from the predicted one."""
        fitted = self.flow_law.exponent.value if self.flow_law else math.nan
        return abs(fitted - self.predicted_exponent)


@dataclass(frozen=True)
class Arrival:
    """How many of a cell's runs reach the gap, and when."""

    case: str
    time: Estimate | None  # The median, which is infinite if most never arrive.
    n_runs: int
    n_arrived: int
    n_rough: int  # The records around their passage lie far apart.
    n_on_records: int  # They may have dipped to the gap between earlier records.

    @classmethod
    def of(cls, case: str, row: Row) -> "Arrival":
        """Read a row of the table ``hitting_times``."""
        counts = (row[name] for name in ("n_runs", "n_arrived", "n_rough", "n_on_records"))
        return cls(case, Estimate.median(row, "passage_time"), *counts)


@dataclass(frozen=True)
class Event:
    """How many runs something befell, and in which cases."""

    count: int
    n_runs: int
    cases: list[str]
    n_cases: int


def events(arrivals: Cells) -> dict[str, Event]:
    """Count the runs that diverged, are unsolved, or crossed the target's line, if any did."""
    frame, cells = arrivals.frame, arrivals.without(["neuron"])
    if "neuron" in frame:  # Each neuron's row repeats the counts of its run.
        frame = frame[frame["neuron"] == frame["neuron"].iloc[0]]
    counts = {name: frame[f"n_{name}"] for name in _EVENTS if f"n_{name}" in frame}
    return {
        name: Event(count.sum(), frame["n_runs"].sum(), cells.cases(frame[count > 0]), len(frame))
        for name, count in counts.items()
        if count.any()
    }
