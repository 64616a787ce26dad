"""The statuses of a fit, and the reasons that go with them."""

import enum
import itertools

import numpy as np

from ...theory.asymptotics import LAWS

IDENTIFIED, AMBIGUOUS, REJECTED, NO_FIT = "identified", "ambiguous", "rejected", "no_fit"


class Outcome(enum.IntEnum):
    """How a fit came out. It indexes `STATUSES` and `REASONS`."""

    IDENTIFIED = 0
    DIVERGED = enum.auto()
    UNSOLVED = enum.auto()
    AT_LIMIT = enum.auto()
    FEW_RECORDS = enum.auto()
    CONSTANT = enum.auto()
    GROWS = enum.auto()
    REBOUNDS = enum.auto()
    NO_LAW_FITS = enum.auto()
    MISFIT = enum.auto()
    NOT_FALLING = enum.auto()
    CONTRADICTED = enum.auto()
    UNTESTED = enum.auto()
    UNCONFIRMED = enum.auto()
    SHORT = enum.auto()
    SPARSE = enum.auto()
    NOT_EARLIER = enum.auto()
    IMPRECISE = enum.auto()
    LAWS_LEFT = enum.auto()  # The first of several: see `laws_left`.


_WORDS = {
    Outcome.IDENTIFIED: (IDENTIFIED, ""),
    Outcome.DIVERGED: (NO_FIT, "a run diverged; lower the learning rate, or give a window"),
    Outcome.UNSOLVED: (NO_FIT, "the solver gave up; shorten the flow, or give a window"),
    Outcome.AT_LIMIT: (
        NO_FIT,
        "the gap is 0 or beneath its resolution almost at once; record earlier times, or check "
        "gap_of's limit (100 for percent)",
    ),
    Outcome.FEW_RECORDS: (NO_FIT, "the window has under five records; record more times"),
    Outcome.CONSTANT: (NO_FIT, "the gap does not change"),
    Outcome.GROWS: (
        NO_FIT,
        "the gap grows: the run heads elsewhere or is unstable, or gap_of has the wrong limit (100 "
        "for percent, inf for growth)",
    ),
    Outcome.REBOUNDS: (
        NO_FIT,
        "the gap falls and then rises again: the run heads elsewhere, or blows up; give a window "
        "to fit the fall",
    ),
    Outcome.NO_LAW_FITS: (REJECTED, "none of the laws fits the window, as across a crossover"),
    Outcome.MISFIT: (REJECTED, "the gap bends away from this law"),
    Outcome.NOT_FALLING: (REJECTED, "the gap does not fall in the window"),
    Outcome.CONTRADICTED: (REJECTED, 'law="auto" identifies another law or exponent'),
    Outcome.UNTESTED: (AMBIGUOUS, 'no other law was tried; pass dim="seed", or law="auto"'),
    Outcome.UNCONFIRMED: (AMBIGUOUS, 'law="auto" identifies no law, so others may fit as well'),
    Outcome.SHORT: (AMBIGUOUS, "every law is left: the gap falls for under a factor of 30 in time"),
    Outcome.SPARSE: (AMBIGUOUS, "every law is left: too few records; record more, evenly in ln t"),
    Outcome.NOT_EARLIER: (AMBIGUOUS, "the one law that is left does not hold a little earlier"),
    Outcome.IMPRECISE: (AMBIGUOUS, "one law is left, but the data do not fix its exponent"),
}
_SEVERAL = [laws for count in (2, 3) for laws in itertools.combinations(LAWS, count)]
_ROWS = [
    *(_WORDS[outcome] for outcome in sorted(_WORDS)),
    *((AMBIGUOUS, f"the {', '.join(s[:-1])} and {s[-1]} laws fit alike") for s in _SEVERAL),
]
STATUSES, REASONS = map(np.array, zip(*_ROWS, strict=True))

_BITS = 1 << np.arange(len(LAWS))
_BY_BITS = np.full(2 ** len(LAWS), Outcome.IDENTIFIED)
for _number, _laws in enumerate(_SEVERAL):
    _BY_BITS[np.isin(LAWS, _laws) @ _BITS] = Outcome.LAWS_LEFT + _number


def laws_left(left: np.ndarray) -> np.ndarray:
    """Return the outcome where the laws flagged along the last axis fit, and no others."""
    outcome: np.ndarray = _BY_BITS[left @ _BITS]
    return outcome
