"""The times at which runs are recorded."""

from typing import Any

import numpy as np

from ..problem.methods import Method
from ..values import limits
from ..values.errors import BadTypeError, BadValueError
from ..values.rules import Array, complaint, count, is_sequence


def default_times(method: Method) -> Array:
    """Return 300 even intervals from 0 to the end, merged with 200 geometric ones.

    The geometric points begin at step 1, or for the flow at min(0.01, end/10⁴), and are rounded to
    three digits; the even ones to twelve. Stored results depend on this, so it never changes.
    """
    continuous, end = method.continuous, method.end
    first = min(0.01, end / 1e4) if continuous else 1
    geometric = np.array([float(f"{t:.2e}") for t in np.geomspace(first, end, 201)[:-1]])
    # Scaling by a power of two changes no digit, and keeps the product from overflowing.
    even = [float(f"{t:.11e}") for t in end / 512 * np.arange(300) / 300 * 512]
    times = np.concatenate([even, geometric[geometric < end], [end]])
    return np.unique(times if continuous else np.rint(times).astype(np.int64))


def recorded_times(time: Any, method: Method) -> Array:
    """Check the times that a user asks for, and put them in order."""
    if time is None:
        return default_times(method)
    continuous = method.continuous
    wanted = (
        f"a sequence of distinct {'times' if continuous else 'whole steps'} from 0 to {method.end}"
    )
    if isinstance(time, range):
        limits.RECORDS.require(count(time), "a run")
    times = np.asarray(time)
    if not is_sequence(time) or times.ndim != 1 or times.dtype.kind not in "iuf":
        raise BadTypeError(complaint("time", wanted, time))
    ordered = np.unique(times)
    if not 0 < ordered.size == times.size:
        raise BadValueError(complaint("time", wanted, time))
    valid = (ordered >= 0) & (ordered <= method.end) & (continuous | (ordered == np.rint(ordered)))
    if not valid.all():
        raise BadValueError(complaint("time", wanted, ordered[~valid][0].item()))
    return ordered.astype(float if continuous else np.int64)
