"""Estimate the time of a study: its runs, their noise-free references and their summary."""

import math
import timeit
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..analysis.claims.reference import has_path, reference_of
from ..analysis.rates.noise_free import compared_with
from ..dataset import decoding
from ..dataset.times import default_times
from ..engines.dispatch import engine_for
from ..problem.max_margin import solving_seconds
from ..problem.methods import Flow
from ..problem.setting import Setting
from ..sweep.graph import Sweep
from ..theory import catalogue
from ..theory.asymptotics import late_law
from ..theory.claim import Claim
from .groups import Options
from .references import SEEDS_COMPARED

# All in seconds. Starting up, building the graphs and drawing do not grow with the sweep.
_FIXED = 8.0
_PER_BYTE_WRITTEN, _PER_CELL = 8e-9, 3e-4
_PER_RECORD_FITTED, _PER_RECORD_JUDGED = 2e-7, 5e-8
_PER_CELL_FITTED, _PER_FAR_FLOW = 4e-3, 4e-3
# A short benchmark of the processor, and its time on the machine that the constants above assume.
# That time is fitted to the shipped studies on an AMD Zen 1, where the benchmark takes twice it.
_PROBE, _PER_PROBE = "sorted(map(str, range(1000)))", 1.5e-4


def slowness() -> float:
    """Measure how much longer this processor takes than the recent one that estimates assume."""
    return max(min(timeit.repeat(_PROBE, number=1, repeat=100)) / _PER_PROBE, 1.0)


class Cost(NamedTuple):
    """Processor seconds: those that workers share, and those of the one process that writes."""

    shared: float
    serial: float

    def seconds(self, workers: int) -> float:
        """Estimate the wall-clock time."""
        return self.shared / workers + self.serial


class _Counts(NamedTuple):
    """How many fixed and random starts each setting has, and how many seeds."""

    fixed: float
    random: float
    seeds: int

    def distinct(self, seeded: bool, most_seeds: float = math.inf) -> float:
        """Count the runs that differ. A fixed start has one, unless its inputs are ``seeded``."""
        seeds = min(self.seeds, most_seeds)
        return self.random * seeds + self.fixed * (seeds if seeded else 1)


def _simulating(setting: Setting, records: int, count: float) -> float:
    return count * engine_for(setting).seconds(setting, records)


def _references(
    setting: Setting, claims: list[Claim], records: int, counts: _Counts
) -> Iterator[tuple[Setting, float]]:
    """Yield the noise-free settings that one is compared with, and what each costs."""
    for dynamics in (Flow, compared_with(setting)):
        if dynamics and has_path(setting, dynamics):
            path = setting.following(dynamics)
            yield path, _simulating(path, records, counts.distinct(path.finite, SEEDS_COMPARED))
    for dynamics in filter(None, {reference_of(claim, setting) for claim in claims}):
        path, dense = setting.following(dynamics), default_times(setting.method).size
        count = counts.distinct(path.finite)
        judging = count * dense * len(claims) * _PER_RECORD_JUDGED
        yield path, _simulating(path, max(dense, records), count) + judging


def _solving(setting: Setting, seeds: int) -> float:
    """Estimate the greatest margins of a task's training set, or of each seed's own."""
    if not (setting.finite and setting.model.linear):
        return 0.0
    shape = int(setting.distribution.sample_size), setting.dimension
    return solving_seconds(shape, setting.outputs) * (seeds if setting.has_population else 1)


def _counts(sweep: Sweep) -> _Counts:
    starts = decoding.each(lambda start: start.random, sweep.starts, dtype=bool)
    seeds = 1 if "seed" in sweep.settings.dims else sweep.coordinates.sizes.get("seed", 1)
    each, share = sweep.run_count / sweep.settings.size / seeds, float(np.mean(starts.values))
    return _Counts(each * (1 - share), each * share, seeds)


def estimate(sweep: Sweep, options: Options, runs: xr.Dataset) -> Cost:
    """Estimate `summarize` on a sweep's lazy runs, to a factor of three, compiling aside."""
    records, counts = sweep.coordinates.sizes["time"], _counts(sweep)
    chosen = catalogue.select(options.claims, decoding.model_class(runs))
    settings: Any = sweep.settings.values.flat
    shared, references = 0.0, dict[Setting, float]()
    solving = {s.task: _solving(s, counts.seeds) for s in sweep.distinct_settings}
    for setting in settings:
        claims = [claim for claim in chosen if not claim.ruled_out(setting)]
        shared += _simulating(setting, records, counts.distinct(setting.draws_inputs))
        per_record = _PER_RECORD_FITTED + len(claims) * _PER_RECORD_JUDGED
        shared += counts.distinct(True) * records * setting.neurons * per_record
        if not math.isnan(late_law(setting).exponent):
            shared += counts.distinct(False, 1) * _PER_FAR_FLOW
        for path, seconds in _references(setting, claims, records, counts):
            if path != setting:
                references[path] = max(references.get(path, 0.0), seconds)
    cells = sweep.run_count / sweep.coordinates.sizes.get("seed", 1)
    serial = _FIXED + runs.nbytes * _PER_BYTE_WRITTEN + cells * (_PER_CELL + _PER_CELL_FITTED)
    return Cost(shared + sum(references.values()) + sum(solving.values()), serial)
