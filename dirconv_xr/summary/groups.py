"""The summary groups ``rates``, ``claims`` and ``violations``, as lazy Datasets."""

import dataclasses
import json
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import xarray as xr

from ..analysis.claims.verdicts import Restart
from ..dataset import schema
from ..io.studies import OPTIONS_ATTRIBUTE
from ..plot.estimates import DEFAULT_GAP
from ..theory import catalogue
from .claim_groups import claim_groups
from .rate_group import rate_group


@dataclass(frozen=True)
class Options:
    """The keywords of `summarize` that shape its result."""

    claims: catalogue.Claims | None = None
    restart: Restart = None
    law: str = "stretched"
    exponent: float | None = None
    window: tuple[float, float] | None = None
    gap: float = DEFAULT_GAP
    level: float = 0.95

    def require_suited(self, runs: xr.Dataset) -> None:
        """Check every option, by building the groups on one lazy run. Nothing is computed."""
        one = runs.isel({dim: slice(1) for dim in schema.sweep_dims(runs)})
        summary_groups(one.assign({name: one[name].variable.chunk() for name in one}), self)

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


def rates_of(runs: xr.Dataset, options: Options) -> xr.Dataset:
    """Build the group ``rates``, with the options that it follows."""
    fit = (options.law, options.exponent, options.window)
    found = rate_group(runs, *fit, options.gap, options.level)
    return found.assign_attrs({OPTIONS_ATTRIBUTE: options.to_json()})


def summary_groups(runs: xr.Dataset, options: Options) -> dict[str, xr.Dataset]:
    """Build the groups of lazy runs, without computing the runs."""
    on_claims = claim_groups(runs, options.claims, options.restart, options.level)
    return {"rates": rates_of(runs, options)} | on_claims
