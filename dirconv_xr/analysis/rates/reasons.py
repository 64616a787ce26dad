"""The statuses of a fit, and the reasons that go with them."""

import itertools

import numpy as np

from ...theory.asymptotics import LAWS

IDENTIFIED, AMBIGUOUS, REJECTED, NO_FIT = "identified", "ambiguous", "rejected", "no_fit"

_ROWS: list[tuple[str, str]] = []


def _row(status: str, reason: str) -> int:
    """Add a status and its reason to the table, and return their index."""
    _ROWS.append((status, reason))
    return len(_ROWS) - 1


class Outcome:
    """How a fit came out, as an index into `STATUSES` and `REASONS`. The first is 0."""

    IDENTIFIED = _row(IDENTIFIED, "")
    DIVERGED = _row(NO_FIT, "a run diverged; lower the learning rate, or give a window")
    UNSOLVED = _row(NO_FIT, "the solver gave up; shorten the flow, or give a window")
    AT_LIMIT = _row(
        NO_FIT,
        "the gap is 0 or beneath its resolution almost at once; record earlier times, or check "
        "gap_of's limit (100 for percent)",
    )
    FEW_RECORDS = _row(NO_FIT, "the window has under five records; record more times")
    CONSTANT = _row(NO_FIT, "the gap does not change")
    GROWS = _row(
        NO_FIT,
        "the gap grows: the run heads elsewhere or is unstable, or gap_of has the wrong limit (100 "
        "for percent, inf for growth)",
    )
    REBOUNDS = _row(
        NO_FIT,
        "the gap falls and then rises again: the run heads elsewhere, or blows up; give a window "
        "to fit the fall",
    )
    NO_LAW_FITS = _row(REJECTED, "none of the laws fits the window, as across a crossover")
    MISFIT = _row(REJECTED, "the gap bends away from this law")
    NOT_FALLING = _row(REJECTED, "the gap does not fall in the window")
    CONTRADICTED = _row(REJECTED, 'law="auto" identifies another law or exponent')
    UNTESTED = _row(AMBIGUOUS, 'no other law was tried; pass dim="seed", or law="auto"')
    UNCONFIRMED = _row(AMBIGUOUS, 'law="auto" identifies no law, so others may fit as well')
    SHORT = _row(AMBIGUOUS, "every law is left: the gap falls for under a factor of 30 in time")
    SPARSE = _row(AMBIGUOUS, "every law is left: too few records; record more, evenly in ln t")
    NOT_EARLIER = _row(AMBIGUOUS, "the one law that is left does not hold a little earlier")
    IMPRECISE = _row(AMBIGUOUS, "one law is left, but the data do not fix its exponent")


# The outcome where these laws fit, and no other.
SEVERAL_LAWS = {
    laws: _row(AMBIGUOUS, f"the {', '.join(laws[:-1])} and {laws[-1]} laws fit alike")
    for count in (2, 3)
    for laws in itertools.combinations(LAWS, count)
}
STATUSES, REASONS = map(np.array, zip(*_ROWS, strict=True))
