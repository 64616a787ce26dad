"""Tell a series that broke off from one that is only sparse."""

from typing import NamedTuple

import numpy as np

from ..values.rules import Array

# A series broke off if it ends in over this many times the blanks that ever lay between its values.
_BLANKS_OVER_USUAL = 2


class Ending(NamedTuple):
    """What follows the last finite value of a series."""

    known: bool  # Whether it has such a value.
    blank: bool  # Whether more blanks follow than a sparse series would have.
    infinite: bool

    @classmethod
    def of(cls, series: Array) -> "Ending":
        """Examine a series in the order of time."""
        known = np.flatnonzero(np.isfinite(series))
        if not known.size:
            return cls(False, False, bool(np.isinf(series).any()))
        tail, usual = series[known[-1] + 1 :], np.diff(known, prepend=-1).max() - 1
        return cls(True, bool(tail.size > _BLANKS_OVER_USUAL * usual), bool(np.isinf(tail).any()))

    @property
    def broke_off(self) -> bool:
        """Whether it ends in either way, or never began."""
        return self.blank or self.infinite or not self.known
