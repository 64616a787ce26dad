"""The settings that a claim, a prediction or a fast engine is for."""

from collections.abc import Collection
from dataclasses import dataclass

from .methods import GD, SGD, Flow, Method
from .models import Model
from .setting import Setting


@dataclass(frozen=True)
class Scope:
    """The paper's setting for some models and methods, and the departures from it that are allowed.

    It is closed: a model, a method or a parameter that is added later lies outside.
    """

    models: Collection[type[Model]]
    methods: Collection[type[Method]] = (Flow, GD, SGD)
    allows: Collection[str] = ()  # Names of parameters that may have any value.

    def excluded(self, setting: Setting) -> list[str]:
        """Name, in words for a reader, all that puts a setting outside."""
        found = [words for name, words in setting.departures.items() if name not in self.allows]
        if setting.method.dynamics not in self.methods:
            found.insert(0, setting.method.words)
        if type(setting.model) not in self.models:
            found.insert(0, f"the model {type(setting.model).__name__}")
        return found

    def __contains__(self, setting: Setting) -> bool:
        return not self.excluded(setting)
