"""What a summary found about each cell's rate, as records."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ..typesetting.tables import with_limits

Row = Mapping[str, Any]

# SGD follows the noise-free run if their slopes surely differ by less than this share.
_CLOSE = 0.05


@dataclass(frozen=True)
class Estimate:
    """A number and its confidence limits, which are NaN if it has none."""

    value: float
    low: float = np.nan
    high: float = np.nan

    def __str__(self) -> str:
        return with_limits(self.value, self.low, self.high)


@dataclass(frozen=True)
class Law:
    """A law that was fitted, and the window that it is a statement about."""

    name: str
    exponent: Estimate
    window: tuple[float, float]
    rate: Estimate | None = None  # Only at a given exponent.
    floor: float = 0.0


@dataclass(frozen=True)
class NoiseFree:
    """The slope of the same runs without the noise of batches, and how SGD's stands to it."""

    method: str
    slope: float
    relation: Literal["follows", "departs from", ""]  # Empty if the seeds cannot tell.


@dataclass(frozen=True)
class RateFinding:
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

    @classmethod
    def of(cls, row: Row, case: str, exponent_given: bool) -> "RateFinding":
        """Read a row of the group ``rates``."""
        slope = Estimate(row["slope"], row["slope_low"], row["slope_high"])
        return cls(
            case,
            None if np.isnan(slope.value) else slope,
            row["trend"],
            _noise_free(row),
            row["fit_status"],
            row["fit_reason"],
            _law(row, "", exponent_given),
            _law(row, "flow_"),
            row["predicted_law"],
            row["predicted_exponent"],
        )


def _law(row: Row, prefix: str, exponent_given: bool = False) -> Law | None:
    name, exponent, low, high, start, end = (
        row[prefix + part]
        for part in ("law", "exponent", "low", "high", "window_start", "window_end")
    )
    if np.isnan(exponent):
        return None
    if exponent_given:
        return Law(name, Estimate(exponent), (start, end), Estimate(row["rate"], low, high))
    floor = float(np.nan_to_num(row.get(f"{prefix}floor", 0.0)))
    return Law(name, Estimate(exponent, low, high), (start, end), floor=floor)


def _noise_free(row: Row) -> NoiseFree | None:
    method, slope = row["noise_free_method"], row["noise_free_slope"]
    low, high = row["excess_low"], row["excess_high"]
    if np.isnan(slope):
        return None
    if max(-low, high) < _CLOSE * abs(slope):
        return NoiseFree(method, slope, "follows")
    return NoiseFree(method, slope, "departs from" if low > 0 or high < 0 else "")
