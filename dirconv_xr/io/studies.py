"""Study files: a sweep in TOML. Reading one never runs code."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from ..dataset import schema
from ..problem.methods import Method
from ..problem.models import Model
from ..problem.starts import Start
from ..problem.task import Task
from ..sweep.graph import Sweep
from ..sweep.simulate import describe_sweep
from ..values import rules
from ..values.errors import BadTypeError, BadValueError, InputError, at
from . import toml_files
from .paths import PathLike, as_path
from .reading import is_netcdf, load
from .shipped import shipped
from .training_csv import with_sets_read

OPTIONS_ATTRIBUTE = "summary_options"
_SUMMARY_KEYS = ("claims", "restart", "law", "exponent", "window", "gap", "level")


class Study(NamedTuple):
    """A sweep, and the keywords for `summarize` that go with it."""

    sweep: Sweep
    summary: dict[str, Any]


def _table(name: str, value: Any, keys: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise BadTypeError(rules.complaint(name, f"a table with any of {', '.join(keys)}", value))
    for key in value:
        if key not in keys:
            with at(key):
                raise rules.unknown(f"key of {name}", key, keys)
    return dict(value)


def _seeds(value: Any) -> Any:
    """Turn ``{start, count}`` into a range."""
    if not isinstance(value, Mapping):
        return value
    table = _table("seed", value, ("start", "count"))
    with at("start"):
        first = rules.INDEX("start", table.get("start", 0))
    with at("count"):
        return range(first, first + rules.COUNT("count", table.get("count")))


def _starts(value: Any) -> Any:
    return Start.from_data(value) if isinstance(value, list) else Start.sweep_from_data(value)


# For each top-level key, what turns its value into an argument of `simulate`.
_READERS: dict[str, Callable[[Any], Any]] = {
    "title": lambda value: value,
    "model": Model.from_data,
    "method": Method.from_data,
    **{name: parameter.from_data for name, parameter in Task.declared.items()},
    "initialization": _starts,
    "seed": _seeds,
    "start_seed": _seeds,
    "time": lambda value: value,
    "summary": lambda value: _table("summary", value, _SUMMARY_KEYS),
}


def _is_top_level(key: str, value: Any) -> bool:
    """Tell whether an entry would be valid at the top of the file. If not, its key is a label."""
    if key not in _READERS:
        return False
    try:
        _READERS[key](value)
    except InputError:
        return False
    return True


def _unknown_key(key: str) -> BadValueError:
    for family in (Model, Method):
        if any(key in kind.declared for kind in family.kinds().values()):
            return BadValueError(f"{key!r} belongs under [{family.kind}]")
    return rules.unknown("key", key, _READERS)


def _require_top_level(section: str, value: Any) -> None:
    """Refuse a top-level key written below a [table], where TOML makes it a key of that table."""
    for key in value if isinstance(value, Mapping) else ():
        # A value may hold another of its family, as a finite sample holds a distribution.
        if not (key == section and "kind" in value) and _is_top_level(key, value[key]):
            with at(key):
                raise BadValueError(
                    f"{key!r} has fallen inside [{section}]; move it above the first table, or "
                    "if it is a label, choose another"
                )


def _interpret(data: Mapping[str, Any], title: str) -> Study:
    arguments: dict[str, Any] = {"title": title}
    for key, value in data.items():
        with at(key):
            if key not in _READERS:
                raise _unknown_key(key)
            _require_top_level(key, value)
            arguments[key] = _READERS[key](value)
    for key in ("model", "method"):
        if key not in arguments:
            raise BadValueError(f"there is no [{key}]; `dirconv studies figure2` prints an example")
    summary = arguments.pop("summary", {})
    return Study(describe_sweep(**arguments), summary)


def summary_options(runs: xr.Dataset) -> dict[str, Any]:
    """Return the keywords with which the runs of a result file were summarised."""
    return _table("summary", json.loads(runs.attrs.get(OPTIONS_ATTRIBUTE, "{}")), _SUMMARY_KEYS)


def _from_result(path: Path) -> Study:
    with load(path) as runs:
        schema.require_runs(runs, gap=False)
        if "source" not in runs.coords or (runs["source"] != "simulated").any():
            raise BadValueError(f"{path} holds imported runs, which cannot be simulated again")
        return Study(Sweep.of(runs).checked(), summary_options(runs))


def locate(source: PathLike) -> Path:
    """Return the file that a path, or the name of a shipped study, stands for."""
    path = as_path("source", source)
    if path.is_file():
        return path
    if path.suffix or len(path.parts) > 1:
        raise FileNotFoundError(f"there is no file {path}")
    return shipped()[rules.choose("study", str(source), shipped())]


@contextlib.contextmanager
def reading_study(source: PathLike) -> Iterator[Study]:
    """Yield a study. A mistake found within the block is reported as one in its file."""
    path = locate(source)
    if path.suffix == ".py":
        raise BadValueError(f"{source} is a Python script, not a study file; run it with python")
    if path.suffix == ".nc" or is_netcdf(path):
        yield _from_result(path)
        return
    with toml_files.reading(path) as data:
        yield _interpret(with_sets_read(data, path.parent), path.stem)


def open_study(source: PathLike) -> Study:
    """Read a study file, a shipped study or a result file."""
    with reading_study(source) as study:
        return study


def read_study(source: PathLike) -> xr.Dataset:
    """Return the lazy runs that a study describes.

    Parameters
    ----------
    source : path or str
        A study file in TOML, the name of a shipped study, or a result file to repeat.

    Returns
    -------
    xarray.Dataset
        What `simulate` gives for the same arguments, but for the variables of functions in
        ``record``, whose code no file holds.

    Raises
    ------
    ValueError, TypeError
        For a mistake in the file, naming the keys that lead to it, and the cause.

    Examples
    --------
    >>> dc.read_study("figure2").angle.dims
    ('distribution', 'depth', 'initialization', 'seed', 'time')
    """
    return open_study(source).sweep.runs()
