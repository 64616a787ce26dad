"""The sizes beyond which a study is refused. Each is checked before anything is expanded."""

from typing import NamedTuple

from .errors import BadValueError


class Limit(NamedTuple):
    """The most that there may be of something, and what to do about more."""

    most: int
    unit: str
    way_out: str

    def require(self, count: float, subject: str) -> None:
        """Refuse a count beyond the limit."""
        if count > self.most:
            raise self.refusal(f"{count:,}", subject)

    def refusal(self, amount: str, subject: str) -> BadValueError:
        """Make the error, for an amount in words."""
        return BadValueError(
            f"{subject} has {amount} {self.unit}, and the limit is {self.most:,}; {self.way_out}"
        )


_SHARDS = "split it into shards"

RUNS = Limit(10**8, "runs", _SHARDS)
SEEDS = Limit(10**7, "seeds", _SHARDS)
SETTINGS = Limit(10**6, "settings, apart from starts and seeds", _SHARDS)
DRAWN_SETTINGS = Limit(10**6, "settings, with one for each seed of a prior", _SHARDS)
VALUES = Limit(10**6, "values", "use fewer")
RECORDS = Limit(2**27, "numbers to record", "pass a shorter list as time")
SAMPLE = Limit(2**28, "numbers", "use fewer dimensions, or a smaller sample")
NESTING = Limit(32, "levels of tables and lists", "a study needs only a few")
ENTRIES = Limit(10**5, "tables and names", "sweep within one table, as in df = [3, 5]")
LAYERS = Limit(10**4, "layers", "use a smaller depth")
WEIGHTS = Limit(2**24, "weights", "use a smaller width, depth or dimension")
FLOW_WEIGHTS = Limit(2**14, "weights", "use a smaller width, depth or dimension, or GD")
