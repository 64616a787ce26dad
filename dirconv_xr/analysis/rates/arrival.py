"""When a run first reaches a gap: among its records, and among all its steps."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from ...compiling.jit import allocating
from ...dataset import schema, user_names
from ...problem.angles import log_gap_to_u
from ...theory.stretches import stretches
from ...values import rules
from ...values.rules import Array
from ..ensemble.censoring import ENDS_KEY, WATCHED
from ..per_run import Group, Output, as_floats, map_runs
from .windows import log_resolution

_GAP = rules.number("a gap 1 - cos θ above 0 and at most 2, such as 1e-6", lambda gap: 0 < gap <= 2)

ON_RECORDS = "only the records are known, so an earlier dip between them would be missed"
ROUGH = "the records around the passage lie far apart, so it is a guess; record more times"
_NOTES = np.array(
    [
        "the cell holds no run, or the solver gave up",
        "the gap lies beneath the run's resolution",
        ON_RECORDS,
        ROUGH,
        "",
    ]
)
_ENDS = {
    "watched_until": schema.Meaning("time until which the run was watched"),
    "watched_until_flow_time": schema.Meaning("flow time until which the run was watched"),
}
_INPUTS = ("log_gap", "best_log_gap", "start_log_gap", "resolution", "status")


def gap_rule(runs: xr.Dataset) -> rules.Rule:
    """Return the rule for a gap that these runs could reach."""
    return rules.POSITIVE if schema.gap_name(runs) else _GAP


def is_rough(low: Any, high: Any, step: float) -> Any:
    """Flag brackets whose ends differ over twofold. Within one ``step`` nothing is interpolated."""
    return 2 * (high - low - step) > abs(high)


@allocating
def _crossings(log_gap: Array, best: Array, start: Array, goal: float) -> tuple[Any, Array]:
    """Find the first record at the goal, and the two between which the running minimum passes it.

    Return their indices (-1 for none) and that minimum at those two. NaN is passed over.
    """
    records, levels = np.full((3, len(log_gap)), -1), np.full((2, len(log_gap)), np.nan)
    for run in range(len(log_gap)):
        levels[0, run] = least = start[run]
        for i in range(log_gap.shape[1]):
            value = np.fmin(log_gap[run, i], best[run, i])
            if records[2, run] < 0 and not math.isnan(value):
                least = np.fmin(least, value)
                side = 1 if least <= goal else 0
                records[1 + side, run], levels[side, run] = i, least
            if log_gap[run, i] <= goal:
                records[0, run] = i
                break
    return records, levels


def _interpolate(group: Group, goal: float, levels: Array, low: Any, high: Any) -> list[Array]:
    """Return the time and the flow time of a passage, as if u were linear in flow time."""
    time, t = group.time, group.t
    if group.setting is not None and group.setting.schedule is not None:
        time, t, _ = stretches(group.setting.schedule, time)
    elif group.setting is not None and time[0] > 0:
        time, t = np.append(0, time), np.append(0, t)
    with np.errstate(all="ignore"):
        # Of runs with no setting the gap may be a loss, which has no u.
        scale = np.asarray if group.setting is None else log_gap_to_u
        before, after = scale(levels)
        share = (scale(np.array(goal)) - before) / (after - before)
        begins, ends = np.interp(low, time, t), np.interp(high, time, t)
        passage = np.interp(begins + share * (ends - begins), t, time)
    passage = np.where(np.isfinite(before + after + passage), np.clip(passage, low, high), high)
    if group.time.dtype.kind in "iu":
        passage = np.clip(np.ceil(passage - 1e-9), low + 1, high)
    return [passage, np.interp(passage, time, t)]


def _last_watched(group: Group) -> Any:
    """Return the index of each run's last record; -1 if it has none.

    A run that diverged arrives at no later time either, so it counts as watched throughout.
    """
    known = ~np.isnan(group.variables["log_gap"])
    diverged = group.status[:, None] == "diverged"
    return np.max(np.where(known | diverged, np.arange(group.time.size), -1), axis=1)


def _ends(group: Group) -> list[Array]:
    last = _last_watched(group)
    return [np.where(last < 0, np.nan, clock[last]) for clock in (group.time, group.t)]


def _watched_until(runs: xr.Dataset, throughout: bool) -> dict[str, xr.Variable]:
    """Return the coordinates that say until when the runs were watched."""
    if throughout:
        clocks = (runs.variables[name].to_base_variable() for name in ("time", "flow_time"))
        ends = [clock.isel(time=-1).astype(float) for clock in clocks]
    else:
        outputs = {name: Output(meaning.long_name) for name, meaning in _ENDS.items()}
        found = map_runs(runs, _ends, ("log_gap", "status"), outputs)
        ends = [found.variables[name] for name in _ENDS]
    return dict(zip(_ENDS, ends, strict=True))


def _arrive(group: Group, goal: float, throughout: bool) -> list[Any]:
    log_gap = as_floats(group.variables["log_gap"])
    best = as_floats(group.variables.get("best_log_gap", log_gap))
    watched = ~np.isnan(best[:, 0]) & ("best_log_gap" in group.variables)
    start = np.where(
        watched, group.variables.get("start_log_gap", np.array([[np.nan]]))[:, 0], np.nan
    )
    (hit, before, after), levels = _crossings(log_gap, best, start, goal)
    origin = min(group.time[0], 0)
    low = np.where(before < 0, origin, group.time[before])
    high = np.where(start <= goal, origin, group.time[after])
    passage = _interpolate(group, goal, levels, low, high)

    limit, status = log_resolution(group), group.status
    unresolved = goal < limit[:, 0]
    if unresolved.any():
        unresolved = unresolved & (np.fmin(log_gap, best) <= limit).any(axis=1)
    absent = (after < 0) & ((status == "unsolved") | ((before < 0) & (status != "diverged")))
    if (never := after < 0).any():
        last = _last_watched(group)
        low = np.where(never & (status == "diverged"), group.time[last], low)
        absent |= never & throughout & (last < group.time.size - 1)
    times = [
        *(np.where(hit < 0, np.inf, clock[hit]) for clock in (group.time, group.t)),
        *(np.where(after < 0, np.inf, value) for value in passage),
        low,
        np.where(after < 0, np.inf, high),
    ]
    rough = (after >= 0) & is_rough(low, high, float(group.time.dtype.kind in "iu"))
    note = _NOTES[np.select([absent, unresolved, ~watched, rough], range(4), -1)]
    return [*(np.where(absent | unresolved, np.nan, value) for value in times), note]


def _hitting_time(goals: Array, throughout: bool, group: Group) -> list[Any]:
    if not goals.ndim:
        return _arrive(group, float(goals), throughout)
    each = (_arrive(group, goal, throughout) for goal in goals)
    return [np.stack(values, axis=-1) for values in zip(*each, strict=True)]


def _with_start(runs: xr.Dataset) -> xr.Dataset:
    """Add the gap at time 0, which need not be among the records."""
    if "start_angle" not in runs or runs["time"].values[0] <= 0:
        return runs
    angle = runs["start_angle"].variable
    if "neuron" in runs.coords:
        angle = angle.where(runs["neuron"].variable == 1, np.pi - angle)
    return runs.assign(start_log_gap=np.log((2 * np.sin(angle / 2) ** 2).clip(1e-300)))


@user_names.kept_apart
def hitting_time(runs: xr.Dataset, gap: float | Sequence[float]) -> xr.Dataset:
    """Find when each run (and neuron) first has 1 - cos θ ≤ gap, or what `gap_of` made the gap.

    Parameters
    ----------
    runs : xarray.Dataset
        Simulated, loaded or imported runs.
    gap : float or sequence of float
        The gap to reach. A sequence makes a ``gap`` dimension.

    Returns
    -------
    xarray.Dataset
        Lazy. ``passage_time`` and ``passage_flow_time`` are the first passage over all steps,
        recorded or not. It surely lies between the records ``passage_low`` and ``passage_high``,
        and is interpolated there from the running minimum ``best_log_gap``, as if u were linear
        in flow time. Where those two records differ over twofold, that can be wrong a hundredfold.
        Runs without a running minimum, such as imported ones, miss a dip between two records.
        ``passage_note`` tells of both. ``hit_time`` and ``hit_flow_time`` are the first *record*
        at the gap, which at a noise floor can be several times later.

        A run that never arrives, diverged or not, has inf. It is censored at the coordinate
        ``watched_until``, or ``watched_until_flow_time``, which `interval`, `compare`, `scaling`
        and `best` read. The time is NaN, with a note, for a gap beneath the run's ``resolution``
        and where the solver gave up first.

    Examples
    --------
    >>> method, start = dc.GD(0.01, 2000), dc.Polar(1.0)
    >>> runs = dc.simulate(dc.Linear(2), method, initialization=start, time=[0, 1000, 2000])
    >>> found = dc.hitting_time(runs, [1e-2, 1e-4]).compute()
    >>> found.passage_time.values, found.hit_time.values
    (array([ 642., 1365.]), array([1000., 2000.]))
    """
    schema.require_runs(runs)
    gaps = np.array(rules.Sweepable(gap_rule(runs))("gap", gap))
    dims, goal = (("gap",), "the gap") if gaps.ndim else ((), schema.goal_words(runs, float(gaps)))
    outputs = {
        "hit_time": Output(f"time of the first record at {goal}", dims),
        "hit_flow_time": Output(f"flow time of the first record at {goal}", dims),
        "passage_time": Output(f"time of the first passage to {goal}", dims),
        "passage_flow_time": Output(f"flow time of the first passage to {goal}", dims),
        "passage_low": Output("last record before the first passage", dims),
        "passage_high": Output("first record at or after the first passage", dims),
        "passage_note": Output("why the passage is missing, rough or late", dims, _NOTES.dtype),
    }
    # Arithmetic would compute a lazy coordinate. Simulated runs need none, as they end together.
    simulated = "source" in runs.coords and bool((runs["source"] == "simulated").all())
    throughout = simulated and bool(
        runs["log_gap"].chunks or runs["log_gap"].isel(time=-1).notnull().all()
    )
    function = functools.partial(_hitting_time, np.log(gaps), throughout)
    found = map_runs(
        _with_start(runs), function, _INPUTS, outputs, sizes=dict.fromkeys(dims, gaps.size)
    )
    found = schema.describe(found.assign_coords(_watched_until(runs, throughout)), _ENDS)
    for name, coordinate in WATCHED.items():
        found.variables[name].encoding[ENDS_KEY] = coordinate
    if not dims:
        return found
    return schema.describe(found.assign_coords(gap=gaps), {"gap": schema.Meaning("gap to reach")})
