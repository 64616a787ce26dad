"""Tell a series that diverged from one that ended early, or is only recorded sparsely."""

from typing import Any

import numpy as np

from ..values import rules
from ..values.rules import Array


def read_missing(missing: Any) -> str:
    """Check the argument ``missing``, which says what it means when a run ends in NaN."""
    return "skip" if missing is None else rules.choose("missing", missing, ("diverged", "skip"))


def ends_in_blanks(series: Array) -> bool:
    """Tell whether a series ends in over twice as many blanks as ever lay between its values."""
    known = np.flatnonzero(np.isfinite(series))
    if not known.size:
        return False
    return bool(series.size - 1 - known[-1] > 2 * (np.diff(known, prepend=-1).max() - 1))


def has_diverged(series: Array, missing: str) -> bool:
    """Tell whether a series ends at infinity or, if ``missing`` says so, in blanks."""
    if series.size and np.isfinite(series.flat[-1]):
        return False
    values = series[~np.isnan(series)]
    in_blanks = not values.size or ends_in_blanks(series)
    return bool(np.isinf(values[-1:]).any() or (missing == "diverged" and in_blanks))
