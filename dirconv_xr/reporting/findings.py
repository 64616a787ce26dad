"""What a summarised study found, read from its file alone."""

import json
from typing import Any, NamedTuple

import xarray as xr

from ..dataset import decoding, schema, training_sets
from ..io import reading
from ..io.paths import PathLike
from ..io.studies import OPTIONS_ATTRIBUTE
from ..plot import labels
from ..problem.task import OWN_TARGET
from ..summary.groups import Options, rates_of
from ..sweep.local import computed, locally
from . import headlines, rate_tables
from .across_findings import across_findings
from .claim_findings import claim_findings
from .margin_findings import margin_findings
from .network_findings import network_findings
from .tabulation import Table


class Findings(NamedTuple):
    """A study's title, sentences on what it found with the most important first, and tables."""

    title: str
    headlines: list[str]
    tables: list[Table]


def stored_options(data: xr.Dataset) -> dict[str, Any]:
    """Return the options that runs, or their group ``rates``, were summarised with."""
    return dict(json.loads(data.attrs.get(OPTIONS_ATTRIBUTE, "{}")))


def stored_rates(path: PathLike) -> xr.Dataset:
    """Open the group ``rates``. One of format 1 or 2 has no slopes, and is made anew."""
    stored = reading.load(path, "rates")
    if "flow_law" in stored.data_vars:
        return stored
    with stored, reading.load(path) as runs:
        return computed(rates_of(runs, Options(**stored_options(stored))))


def _next_gap(rates: xr.Dataset, name: str) -> str:
    """Say what the gap is on a training set, where the margins' gaps come first."""
    if name or "target" not in rates.coords or (rates["target"] != OWN_TARGET).any():
        return f"From here on, the gap is {name or '1 − cos θ, for the angle θ to the target'}."
    return (
        "From here on, the gap is 1 − cos θ, for the angle θ to where plain descent of a linear "
        "model leads. A method that leads elsewhere does not close it."
    )


def findings(path: PathLike) -> Findings:
    """Read the findings of a file that `summarize` wrote."""
    with locally(1), stored_rates(path) as rates:
        options, title = stored_options(rates), labels.printable(rates.attrs.get("title", "Study"))
        gap = labels.printable(schema.gap_name(rates) or "")
        words = {
            "gap_name": gap,
            "goal": labels.printable(schema.goal_words(rates, options["gap"])),
        }
        options |= words | {"on_training_sets": training_sets.in_every_cell(rates)}
        fits, arrivals = rate_tables.fit_cells(rates), rate_tables.arrival_cells(rates)
        unit = "step" if labels.counts_steps(rates) else "time"
        refuted, on_claims, claim_tables = claim_findings(path, options, unit)
        drawn = bool(decoding.drawn_cells(rates).any())
        on_sweep, sweep_tables = across_findings(path, options["level"], drawn)
        on_margins, margin_tables = margin_findings(path, unit)
        about_gap = [_next_gap(rates, gap)] if options["on_training_sets"] else []
        on_network, network_tables = network_findings(path)
    sentences = [
        *refuted,
        *headlines.divergence(arrivals),
        *on_network,
        *on_margins,
        *about_gap,
        *headlines.fits(fits, options, unit),
        *on_claims,
        *headlines.arrivals(arrivals, options, unit),
        *on_sweep,
    ]
    found = [
        *network_tables,
        *margin_tables,
        rate_tables.rates_table(fits, options),
        *claim_tables,
        rate_tables.arrivals_table(arrivals, options, unit),
        *sweep_tables,
    ]
    return Findings(title, sentences, found)
