"""Tell a series that broke off from one that is only recorded sparsely."""

import numpy as np

from ..values.rules import Array


def ends_in_blanks(series: Array) -> bool:
    """Tell whether a series ends in over twice as many blanks as ever lay between its values."""
    known = np.flatnonzero(np.isfinite(series))
    if not known.size:
        return False
    return bool(series.size - 1 - known[-1] > 2 * (np.diff(known, prepend=-1).max() - 1))


def broke_off(series: Array) -> bool:
    """Tell whether a series ends at infinity or in blanks, or has no value at all."""
    values = series[~np.isnan(series)]
    return bool(not values.size or np.isinf(values[-1]) or ends_in_blanks(series))
