"""A way to stop simulations on other threads, which Ctrl-C never reaches."""

from collections.abc import Iterable, Iterator
from concurrent.futures import CancelledError
from typing import TypeVar

Item = TypeVar("Item")

_interruptions = 0


def interrupt() -> None:
    """Make every `interruptible` loop that is now running in this process raise."""
    global _interruptions
    _interruptions += 1


def interruptible(items: Iterable[Item]) -> Iterator[Item]:
    """Iterate over short slices of work, giving up between two if `interrupt` was called."""
    seen = _interruptions
    for item in items:
        yield item
        if _interruptions != seen:
            raise CancelledError("the simulation was interrupted")
