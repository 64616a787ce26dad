"""The summary groups ``rates``, ``claims`` and ``violations``, as lazy Datasets.

They are built in two steps: what each run gives on its own, and from that what holds over seeds.
"""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import xarray as xr

from ..analysis.claims.verdicts import Restart
from ..analysis.rates.arrival import gap_rule
from ..analysis.rates.fits import AUTO, Request
from ..dataset import user_names
from ..io.studies import OPTIONS_ATTRIBUTE
from ..plot.estimates import DEFAULT_GAP
from ..theory import catalogue
from .claim_groups import Verdicts, claim_groups, claims_to_judge, judge_runs
from .networks import followed
from .rate_group import Rates, rate_group, rate_runs
from .references import References, references
from .stored import Keep, keep_nothing


@dataclass(frozen=True)
class Options:
    """The keywords of `summarize` that shape its result."""

    claims: catalogue.Claims | None = None
    restart: Restart = None
    law: str = AUTO
    exponent: float | None = None
    window: tuple[float, float] | None = None
    gap: float = DEFAULT_GAP
    level: float = 0.95

    def require_suited(self, runs: xr.Dataset) -> None:
        """Check every option against the runs' coordinates. Nothing is computed."""
        runs = user_names.rename(runs, user_names.suffixed(runs))
        Request.of(runs, self.law, self.exponent, self.window, self.level)
        gap_rule(followed(runs))("gap", self.gap)
        claims_to_judge(runs, self.claims, self.restart)

    @property
    def reproducible(self) -> bool:
        """Whether `to_json` says it all: no claim is the user's own code."""
        chosen = [] if self.claims is None else catalogue.select(self.claims, None)
        return all(map(catalogue.is_papers, chosen))

    def to_json(self) -> str:
        """Write what a file can hold, which is all but the user's own Claims."""
        options = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        if self.claims is not None:
            chosen = catalogue.select(self.claims, None)
            known = [c.label for c in chosen if catalogue.is_papers(c)]
            options["claims"] = known or None
            if isinstance(self.restart, Mapping):
                options["restart"] = {k: v for k, v in self.restart.items() if k in known} or None
        given = {name: value for name, value in options.items() if value is not None}
        return json.dumps(given, default=lambda value: np.asarray(value).tolist())


class Reduced(NamedTuple):
    """All that a summary needs of each run, and of its noise-free paths."""

    rates: Rates
    verdicts: Verdicts | None
    references: References


def reduce_runs(runs: xr.Dataset, options: Options, keep: Keep) -> Reduced:
    """Reduce each run on its own, so that a block of what is kept needs only one block of runs."""
    with_gap = followed(runs)
    rates = rate_runs(with_gap, options.gap, options.level, keep)
    verdicts = judge_runs(runs, options.claims, options.restart, keep)
    paths = verdicts.paths if verdicts and with_gap is runs else None
    return Reduced(rates, verdicts, references(with_gap, paths, keep))


def summary_groups(runs: xr.Dataset, reduced: Reduced, options: Options) -> dict[str, xr.Dataset]:
    """Build the groups from the reduced runs, without computing anything."""
    law, exponent, window, level = options.law, options.exponent, options.window, options.level
    noise_free_gap = reduced.references.compared
    rates = rate_group(followed(runs), reduced.rates, noise_free_gap, law, exponent, window, level)
    groups = {"rates": rates.assign_attrs({OPTIONS_ATTRIBUTE: options.to_json()})}
    if reduced.verdicts:
        groups |= claim_groups(runs, reduced.verdicts, options.claims, options.restart, level)
    return groups


@user_names.kept_apart
def rates_of(runs: xr.Dataset, options: Options) -> xr.Dataset:
    """Build the group ``rates`` alone, with the options that it follows."""
    rates = rate_runs(runs, options.gap, options.level, keep_nothing)
    reduced = Reduced(rates, None, references(runs, None, keep_nothing))
    return summary_groups(runs, reduced, options)["rates"]
