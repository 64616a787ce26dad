"""Priors: laws in place of numbers, drawn once per seed."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .caching import cached_property
from .errors import BadValueError, InputError
from .laws import Law, law
from .rules import REAL, Rule, Several, Sweepable, complaint
from .streams import stream


class Prior(Law, Several):
    """A law that stands for a parameter."""

    listed = False

    @cached_property
    def discrete(self) -> bool:
        """Whether it gives whole numbers."""
        return hasattr(self.frozen.dist, "pmf") and dict(self.parameters).get("loc", 0) % 1 == 0

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The least and the greatest draw. A density never gives the ends of its support."""
        ends = np.array(self.frozen.support(), dtype=float)
        has_density = hasattr(self.frozen.dist, "pdf")
        low, high = np.nextafter(ends, ends[::-1]) if has_density else np.nan_to_num(ends)
        return float(low), float(high)

    def draws(self, name: str, seeds: ArrayLike) -> NDArray[Any]:
        """Draw the parameter of this name for each seed; a discrete law gives integers.

        A seed and a name fix a quantile, which no other random choice depends on. So the runs of
        two priors are paired, and a new prior leaves every other draw as it was.
        """
        seeds = np.asarray(seeds)
        quantiles = [
            np.random.default_rng(stream(int(seed), "prior", name)).random() for seed in seeds.flat
        ]
        # Rounding can put a draw on an end of the support, which the parameter may not allow.
        drawn = np.clip(self.frozen.ppf(quantiles), *self.extremes)
        return np.reshape(drawn, seeds.shape).astype(np.int64 if self.discrete else float)


def is_prior(value: object) -> bool:
    """Tell a law, or a table that names one, from a number, a sequence or a dict of labels."""
    if isinstance(value, Mapping):
        return isinstance(value.get("name"), str)
    return isinstance(value, Law) or hasattr(value, "cdf")


def prior(name: str, value: Any, rule: Rule = REAL) -> Prior:
    """Accept a law all of whose draws meet the parameter's rule."""
    result = Prior(**law(name, value).arguments)
    try:
        for extreme in result.extremes:
            rule(name, extreme)
    except InputError as error:
        low, high = result.frozen.support()
        raise BadValueError(
            f"the prior {result.label} ranges from {low:g} to {high:g}, and "
            f"{str(error).partition('; got')[0]}; choose a law within that range"
        ) from None
    return result


class Uncertain(Sweepable):
    """Extends a rule to sequences, and to a prior."""

    def _item(self, name: str, value: Any) -> Any:
        if is_prior(value):
            wanted = "a prior or a sequence, not a prior within a sequence"
            raise BadValueError(complaint(name, wanted, law(name, value)))
        return self.rule(name, value)

    def __call__(self, name: str, value: Any) -> Any:
        """Check a prior, one value, or each of a sweep's."""
        return prior(name, value, self.rule) if is_prior(value) else super().__call__(name, value)
