"""What a summarised study found, as records read from its file alone."""

import contextlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import xarray as xr

from ..analysis.claims.straying import STRAYING
from ..dataset import schema, training_sets
from ..io import reading
from ..io.paths import PathLike
from ..io.studies import OPTIONS_ATTRIBUTE
from ..plot import labels
from ..problem.task import OWN_TARGET
from ..summary.across_groups import SCALING, SHARES
from ..summary.groups import Options, rates_of
from ..summary.margin_group import MARGINS
from ..summary.networks import NETWORK
from ..sweep.local import computed, locally
from . import claim_findings, rate_findings, tables, training_findings
from .cells import Cells
from .claim_findings import Outcome
from .rate_findings import Arrival, Event, Rate
from .training_findings import Margin, Network


@dataclass(frozen=True)
class Study:
    """What the findings are about."""

    title: str
    options: Options
    gap_name: str | None  # None for 1 - cos θ.
    time_word: str
    n_seeds: int  # The most that a cell has.
    has_neurons: bool
    on_training_sets: bool
    straying: bool  # Some imported runs leave the path of the setting that they state.
    departures: tuple[str, ...]  # What some claim promises nothing for.
    to_own_target: bool  # The gap is that to a training set's default target.


@dataclass(frozen=True)
class Findings:
    """A study's records. They hold no wording, which is all in ``wording.jinja``."""

    study: Study
    events: dict[str, Event]
    networks: list[Network]
    margins: list[Margin]
    rates: list[Rate]
    claims: list[Outcome]
    arrivals: list[Arrival]
    tables: dict[str, Cells]  # All the numbers, by the name of their files.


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


@contextlib.contextmanager
def stored_groups(path: PathLike) -> Iterator[dict[str, xr.Dataset]]:
    """Open the groups of a summary that findings and figures are made from."""
    names = {"violations", SHARES, SCALING, MARGINS, NETWORK} & {*reading.groups(path)}
    with contextlib.ExitStack() as stack:
        groups = {name: stack.enter_context(reading.load(path, name)) for name in names}
        yield groups | {"rates": stack.enter_context(stored_rates(path))}


def findings_of(groups: Mapping[str, xr.Dataset]) -> Findings:
    """Make the records from a summary's groups, of which only ``rates`` is needed."""
    rates, cells = groups["rates"], tables.flattened(groups)
    fits, arrivals, verdicts = cells["rates"], cells["hitting_times"], cells.get("violations")
    departures = claim_findings.outside(verdicts.frame) if verdicts else ()
    own_target = "target" in rates.coords and bool((rates["target"] == OWN_TARGET).all())
    study = Study(
        labels.printable(rates.attrs.get("title", "Study")),
        options := Options(**stored_options(rates)),
        schema.gap_name(rates),
        labels.time_word(rates),
        fits.frame["n_runs"].max(),
        "neuron" in arrivals.frame,
        training_sets.in_every_cell(rates),
        STRAYING in departures,
        departures,
        own_target and not schema.gap_name(rates),
    )
    return Findings(
        study,
        rate_findings.events(arrivals),
        [Network.of(*each) for each in cells["network"].rows()] if "network" in cells else [],
        training_findings.margins(cells["margins"]) if "margins" in cells else [],
        [Rate.of(*each, options.exponent is not None) for each in fits.rows()],
        claim_findings.outcomes(groups["violations"], verdicts, options.restart)
        if verdicts
        else [],
        [Arrival.of(*each) for each in arrivals.rows()],
        cells,
    )


def findings(path: PathLike) -> Findings:
    """Read the findings of a file that `summarize` wrote."""
    with locally(1), stored_groups(path) as groups:
        return findings_of(groups)
