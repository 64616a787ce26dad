"""The noise-free path that a claim is about, judged seed by seed on a dense grid."""

import collections
import contextlib
import functools
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any

import numpy as np
import xarray as xr

from ...dataset import decoding
from ...dataset.times import default_times
from ...engines.dispatch import obstacle
from ...problem.methods import GD, Flow, Method
from ...problem.setting import Setting
from ...sweep.local import computed
from ...sweep.simulate import population_where_known
from ...theory import catalogue
from ...theory.claim import FORMS, Claim
from ...theory.run import Run
from ...values.caching import cached_property
from ...values.rules import Array
from ..ensemble.reductions import is_exact
from ..per_run import Group, Output, map_runs, text
from .verdicts import VERDICTS, Restart, claim_variables, failures, restart_indices, run_of

_EACH = ("claim", "form")
OUTPUTS = {
    "noise_free_verdict": Output("verdict on the run's noise-free path", _EACH, text(VERDICTS)),
    "noise_free_from": Output("first time after the start at which that path was judged", _EACH),
    "noise_free_until": Output("last time at which that path was judged", _EACH),
    "noise_free_first_violation": Output("first time at which that path breaks the bound", _EACH),
    "noise_free_last_violation": Output("last time at which that path breaks the bound", _EACH),
}
# The values of those where there is no path. Ranges are empty, so that they reduce by min and max.
NO_PATH = dict(zip(OUTPUTS, ("", np.inf, -np.inf, np.inf, -np.inf), strict=True))
# One long step can skip the flow's early phase, so it is also judged within the first ten steps.
_WITHIN_STEPS = np.logspace(-4, 1, 41).round(6)

Judged = Mapping[type[Method], dict[str, xr.Variable]]


def first_and_last(flags: Any, time: Array) -> tuple[Array, Array]:
    """Return the first and the last flagged of rising times; inf and -inf if there is none."""
    some, first, last = flags.any(axis=-1), flags.argmax(axis=-1), flags[..., ::-1].argmax(axis=-1)
    return np.where(some, time[first], np.inf), np.where(some, time[-1 - last], -np.inf)


def without_constant_dims(values: xr.Variable, keep: str = "") -> xr.Variable:
    """Drop the dimensions along which nothing changes, but for one to ``keep``."""
    values = values.to_base_variable().compute()
    for dim in set(values.dims) - {keep}:
        first = values.isel({dim: 0})
        values = first if (values == first).all() else values
    return values


@functools.lru_cache(maxsize=4096)
def has_path(setting: Setting, dynamics: type[Method]) -> bool:
    """Tell whether a setting can be followed without noise, by `Flow` or by `GD`."""
    return not obstacle(setting.following(dynamics))


def without_noise(setting: Setting) -> type[Method]:
    """Return the method that is left of a run's own once its noise is gone."""
    return Flow if setting.continuous else GD


def reference_of(claim: Claim, setting: Setting) -> type[Method] | None:
    """Return the noise-free method whose path decides a claim; None if there is no such path."""
    promised = setting.method.dynamics in claim.methods
    if (promised and setting.stochastic) or not claim.is_about(setting.model):
        return None
    # An optimizer that has no flow leaves its own descent as the nearest thing.
    options: list[type[Method]] = [Flow] if Flow in claim.methods and not promised else []
    return next((m for m in [*options, without_noise(setting)] if has_path(setting, m)), None)


def _excess(claim: Claim, run: Run) -> tuple[Any, Array]:
    """Return where the claim applies, and margin + tolerance along (run, form, time)."""
    holds, failed = claim.scope(run)
    if not holds.any():
        return failed == "", np.full((run.shape[0], len(FORMS), run.shape[1]), np.nan)
    forms = claim.evaluate(run, holds)
    return failed == "", np.stack([form.margin + form.tolerance for form in forms], axis=1)


def _excess_within_steps(claim: Claim, run: Run) -> tuple[Any, Array]:
    """Return `_excess`, with NaN between steps wherever it depends on the step's number."""
    if run.setting.schedule is None:
        return _excess(claim, run)
    (_, before), (applies, after) = (
        _excess(claim, replace(run, time=whole(run.time).astype(np.int64)))
        for whole in (np.floor, np.ceil)
    )
    return applies, np.where(before == after, after, np.nan)


def _dense_excess(claim: Claim, run: Run, recorded: Array) -> tuple[Any, Array, Array]:
    """Return `_excess` with its times: the whole grid, unless a user's claim is tied to records.

    A table of bounds, or a gain since the last record, would say something else on a finer grid.
    """
    if Flow not in claim.methods and run.setting.schedule is not None and (run.time % 1).any():
        run = run.only(records=run.time % 1 == 0)
    if catalogue.is_papers(claim):
        return *_excess(claim, run), run.time
    records = run.time.searchsorted(recorded)
    applies, coarse = _excess(claim, replace(run.only(records=records), time=recorded))
    # The formula has just worked on the records, so an error here means that it needs them.
    with contextlib.suppress(ValueError, IndexError):
        dense_applies, dense = _excess_within_steps(claim, run)
        if np.allclose(dense[..., records], coarse, rtol=1e-9, atol=1e-12, equal_nan=True):
            return dense_applies, dense, run.time
    return applies, coarse, recorded


def _judge_paths(
    claims: Sequence[Claim | None], restarts: Sequence[int | None], recorded: Array, group: Group
) -> list[Any]:
    each = (group.variables["log_gap"].shape[-2], len(claims), len(FORMS))
    verdict, *times = results = [np.full(each, NO_PATH[n], o.dtype) for n, o in OUTPUTS.items()]
    runs = {at: run_of(group, at) for at in set(restarts)}
    for index, (claim, at) in enumerate(zip(claims, restarts, strict=True)):
        if claim is None or claim.ruled_out(runs[at].setting):
            verdict[:, index] = "not_applicable"
            continue
        applies, excess, time = _dense_excess(claim, runs[at], recorded)
        if runs[at].setting.schedule is not None:
            time = np.ceil(time)  # What happens in the course of a step is known at its end.
        judged, broken = ~np.isnan(excess) & (time > 0), excess < 0
        unfinished = (applies & (failures(runs[at]) != ""))[:, None]
        cases = [broken.any(axis=-1), unfinished, judged.any(axis=-1)]
        verdict[:, index] = np.select(cases, ["violated", "no_data", "holds"], "not_applicable")
        for result, found in zip(
            times, (*first_and_last(judged, time), *first_and_last(broken, time)), strict=True
        ):
            result[:, index] = found
    return results


@dataclass(frozen=True, eq=False)
class Paths:
    """The noise-free paths of runs that say their setting and their starts. Each is made once."""

    runs: xr.Dataset
    settings: xr.Variable
    claims: Sequence[Claim]
    # What `judged` gave for the same runs, claims and restart, so that no path is run again.
    known: Judged = field(default_factory=dict)
    _made: dict[type[Method], xr.Dataset] = field(default_factory=dict)

    def _grid(self, dynamics: type[Method]) -> Array:
        """Return the runs' own records and the default ones, which reach the method's end."""
        shortest = min(
            (setting.method for setting in self.settings.values.flat), key=attrgetter("end")
        )
        time = np.union1d(default_times(shortest), self.runs["time"].values)
        if dynamics.continuous and shortest.schedule is not None:
            time = np.union1d(time, _WITHIN_STEPS[shortest.end > _WITHIN_STEPS])
        return time

    @cached_property
    def imported(self) -> xr.Variable:
        """Which runs were made elsewhere."""
        return self.runs.variables["source"].to_base_variable() != "simulated"

    @cached_property
    def _cases(self) -> dict[type[Method] | None, list[tuple[Claim, Setting]]]:
        """The claims that may apply in each setting, by the method that decides them."""
        found = collections.defaultdict(list)
        for claim, setting in itertools.product(self.claims, set(self.settings.values.flat)):
            if not claim.ruled_out(setting):
                found[reference_of(claim, setting)].append((claim, setting))
        return found

    def needed(self, dynamics: type[Method]) -> set[Setting]:
        """Return the noise-free settings whose paths decide some claim."""
        return {setting.following(dynamics) for _, setting in self._cases[dynamics]}

    def _on_grid(self, dynamics: type[Method]) -> xr.Dataset:
        """Return the runs' coordinates with the dense grid as their times."""
        time, clock = self._grid(dynamics), self.runs["flow_time"].dims
        cells = self.settings.isel({dim: 0 for dim in self.settings.dims if dim not in clock})
        flow_time = [setting.following(dynamics).flow_time(time) for setting in cells.values.flat]
        times = {
            "time": time,
            "flow_time": ((*cells.dims, "time"), np.reshape(flow_time, (*cells.shape, -1))),
        }
        others = self.runs.coords.to_dataset().drop_dims("time")
        # Imported runs each say their start, even if they all share one.
        starts = without_constant_dims(
            others.variables["initialization_spec"], keep="initialization"
        )
        return others.assign_coords(times | {"initialization_spec": starts}).assign(log_gap=np.nan)

    def _make(self, dynamics: type[Method]) -> xr.Dataset:
        grid = self._on_grid(dynamics)
        if grid.sizes["time"] == self.runs.sizes["time"] and is_exact(self.runs, dynamics.kind):
            return self.runs
        # Imported runs are compared with their paths whether or not a claim applies.
        imported = bool(self.imported.any())
        needed = self.needed(dynamics)
        paths = population_where_known(grid, dynamics, lambda s: imported or s in needed)
        # The loss can cost more than the path, and a user's formula may read anything.
        if all(c.quantity != "loss" and catalogue.is_papers(c) for c in self.claims):
            paths = paths.drop_vars("loss")
        used = {*decoding.settings(paths).dims, *decoding.starts(paths).dims, "neuron", "time"}
        # Paths are the same for every batch size, and for every seed if nothing else is random.
        spare = self.settings.dims if paths["random"].any() else paths["log_gap"].dims
        paths = paths.isel({dim: 0 for dim in spare if dim not in used})
        # Imported runs in memory are compared at once, so compute their paths only once.
        return computed(paths) if imported and not self.runs["log_gap"].chunks else paths

    def of(self, dynamics: type[Method]) -> xr.Dataset:
        """Return the paths on the dense grid, along only the dimensions they vary with."""
        if dynamics not in self._made:
            self._made[dynamics] = self._make(dynamics)
        return self._made[dynamics]

    def at_records(self, dynamics: type[Method]) -> xr.Dataset:
        """Return the same paths at the runs' own times."""
        time = self.runs["time"].values
        return self.of(dynamics).sel(time=time).assign_coords(time=time)

    def judged(self, dynamics: type[Method], restart: Restart) -> dict[str, xr.Variable]:
        """Judge on the paths of one method the claims that it decides somewhere."""
        if dynamics in self.known:
            return self.known[dynamics]
        if not (wanted := {claim for claim, _ in self._cases[dynamics]}):
            nothing = NO_PATH | {"noise_free_verdict": "not_applicable"}
            return {name: xr.Variable((), value) for name, value in nothing.items()}
        paths, sizes = self.of(dynamics), {"claim": len(self.claims), "form": len(FORMS)}
        function = functools.partial(
            _judge_paths,
            [claim if claim in wanted else None for claim in self.claims],
            restart_indices(restart, self.claims, paths["time"].values),
            self.runs["time"].values,
        )
        paths, names = claim_variables(paths)
        found = map_runs(paths, function, names, OUTPUTS, neurons_together=True, sizes=sizes)
        return {name: found[name].variable for name in OUTPUTS}
