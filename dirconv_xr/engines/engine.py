"""What an engine is: a way to simulate some settings, which says which, and at what cost."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from ..core.rules import Array
from ..problem.scope import Scope
from ..problem.setting import Setting
from .track import Track


class Begun(NamedTuple):
    """A run about to be simulated, with its initial weight vectors in the target's frame."""

    setting: Setting
    weights: Array
    layers: Sequence[Array] = ()  # In the user's axes, where the start gives them.


class Engine(ABC):
    """A way to simulate the settings in its scope."""

    scope: Scope

    def accepts(self, setting: Setting) -> bool:
        """Tell whether this engine follows everything that a setting says."""
        return setting in self.scope

    @abstractmethod
    def seconds(self, setting: Setting, records: int) -> float:
        """Estimate one run's processor time, to a factor of about three."""

    @abstractmethod
    def run(self, runs: Sequence[Begun], seed: int | None, time: Array) -> list[Track]:
        """Simulate runs with one kind of model and method, and one end, task and batch size."""
