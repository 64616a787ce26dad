"""Compute the measurements of finished runs."""

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ..engines.engine import Measure
from ..engines.general.snapshots import Snapshots
from ..problem.setting import Setting
from ..values.rules import Array
from . import of_parameters
from .measurements import MEASUREMENTS, Measurement
from .outcome import Outcome


def _table(setting: Setting | None, names: Container[str] | None) -> dict[str, Measurement]:
    """Return the named measurements, or all, that apply to a setting. Some are the user's."""
    found = dict(MEASUREMENTS)
    if setting is not None:
        record = setting.task.record
        for name, function in zip(record.names, record.functions, strict=False):
            of_params = functools.partial(of_parameters.recorded, name, function)
            found[name] = Measurement(name, of_params=of_params)
    asked = ((name, m) for name, m in found.items() if names is None or name in names)
    return {
        name: m for name, m in asked if (m.applies(setting) if setting else not m.needs_setting)
    }


def _of_params(setting: Setting | None, table: Mapping[str, Measurement]) -> dict[str, Any]:
    return {
        name: m.of_params
        for name, m in table.items()
        if m.of_params and setting and m.needs_params(setting)
    }


def _as_one_measure(functions: Mapping[str, Callable[[Snapshots], Array]]) -> Measure:
    return lambda at: {name: function(at) for name, function in functions.items()}


def parameter_measure(setting: Setting) -> Measure | None:
    """Return what measures a setting's parameters; None if nothing needs them."""
    functions = _of_params(setting, _table(setting, None))
    return _as_one_measure(functions) if functions else None


def sharing_work(names: Iterable[str], settings: Sequence[Setting]) -> list[list[str]]:
    """Group those of some variables that are best measured together."""
    groups, has_population = defaultdict(list), any(s.has_population for s in settings)
    for name in (name for name in names if name in MEASUREMENTS):
        on_training_set = name == "loss" and not has_population
        groups["training" if on_training_set else MEASUREMENTS[name].shares].append(name)
    if not any(setting.held_out for setting in settings):
        groups.pop("held_out", None)
    return [group for shares, group in groups.items() if shares and len(group) > 1]


def with_shared_work(runs: Outcome, names: Iterable[str]) -> Outcome:
    """Return the runs with a group from `sharing_work` measured, except any that `follows`."""
    found = measure(runs, [name for name in names if not MEASUREMENTS[name].follows])
    return dataclasses.replace(runs, measured={**runs.measured, **found})


def measure(runs: Outcome, names: Collection[str] | None = None) -> dict[str, Any]:
    """Compute whatever applies to the runs and can be told, as arrays with a first axis of runs."""
    table = _table(runs.stated, names)
    read = {name: MEASUREMENTS[name] for m in table.values() for name in m.reads}
    of_params = _of_params(runs.stated, read | table)
    if missing := {name: f for name, f in of_params.items() if name not in runs.measured}:
        series = runs.series(_as_one_measure(missing))
        runs = dataclasses.replace(runs, measured={**runs.measured, **series})
    given = {*runs.measured, *of_params}
    found = {
        name: runs.measured.get(name) if name in given or not m.compute else m.compute(runs)
        for name, m in table.items()
    }
    return {
        name: values if np.ndim(values) else np.full(len(runs.seeds), values, float)
        for name, values in found.items()
        if values is not None
    }


def to_words(name: str, values: Array) -> Any:
    """Turn a text variable's codes into words. A cell that holds no run is not ``ok`` either."""
    if name not in MEASUREMENTS or (words := MEASUREMENTS[name].words) is None:
        return values
    codes = np.where(np.isnan(values), name == "status", values)
    return np.asarray(words[codes.astype(int)], words.dtype)
