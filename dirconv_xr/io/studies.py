"""Study files: a sweep in TOML. Reading one never runs code."""

import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from ..core import rules
from ..core.errors import BadTypeError, BadValueError
from ..dataset import schema
from ..problem.distributions import Distribution
from ..problem.methods import Method
from ..problem.models import Model
from ..problem.starts import Start
from ..sweep.graph import Sweep
from ..sweep.simulate import describe_sweep
from .paths import PathLike, as_path
from .reading import is_netcdf, load
from .shipped import shipped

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
            raise rules.unknown(f"key of {name}", key, keys)
    return dict(value)


def _seeds(value: Any) -> Any:
    if not isinstance(value, Mapping):
        return value
    table = _table("seed", value, ("start", "count"))
    first = rules.INDEX("start", table.get("start", 0))
    return range(first, first + rules.COUNT("count", table.get("count")))


def _starts(value: Any) -> Any:
    return Start.from_data(value) if isinstance(value, list) else Start.sweep_from_data(value)


def _unchanged(value: Any) -> Any:
    return value


_READERS = {
    "title": _unchanged,
    "model": Model.from_data,
    "method": Method.from_data,
    "distribution": Distribution.sweep_from_data,
    "initialization": _starts,
    "target": _unchanged,
    "dimension": _unchanged,
    "seed": _seeds,
    "time": _unchanged,
    "summary": lambda value: _table("summary", value, _SUMMARY_KEYS),
}


def _require_top_level(section: str, value: Any) -> None:
    """Catch a key that TOML has filed under the table above it, where it would pass for a label."""
    for key in value if isinstance(value, Mapping) else ():
        # A finite sample has a distribution of its own.
        if key in _READERS and not (key == section == "distribution" and "kind" in value):
            raise BadValueError(
                f"{key!r} has fallen inside [{section}]; move it above the first table, or if it "
                "is a label, choose another"
            )


def _interpret(text: str, title: str) -> Study:
    arguments: dict[str, Any] = {"title": title}
    for key, value in tomllib.loads(text).items():
        if key not in _READERS:
            raise rules.unknown("key", key, _READERS)
        _require_top_level(key, value)
        arguments[key] = _READERS[key](value)
    for key in ("model", "method"):
        if key not in arguments:
            raise BadValueError(f"there is no [{key}]; `dirconv studies figure2` prints an example")
    summary = arguments.pop("summary", {})
    return Study(describe_sweep(**arguments), summary)


def _words(text: str) -> list[str]:
    return re.findall(r"[\w.+-]+", text)


def _line_of(message: str, text: str) -> int | None:
    """Find the line that an error is about, since tomllib keeps no positions.

    Lines are struck out until the error changes, beginning with those that echo it most. Among
    equals the last goes first: a file is read from the top, so later lines cannot hide the error.
    """
    cause = message.partition(";")[0]
    quoted = " ".join(re.findall(r"'(.+?)'", cause))
    clues = [*_words(cause)[:3], *2 * _words(quoted), *set(_words(message.partition("; got ")[2]))]
    lines = text.split("\n")
    scores = [sum(clue in words for clue in clues) for words in map(_words, lines)]
    for score, index in sorted(zip(scores, range(len(lines)), strict=True), reverse=True):
        if not score:
            break
        lines[index] = ""
        try:
            _interpret("\n".join(lines), "untitled")
        except (ValueError, TypeError) as error:
            if str(error) == message:
                continue
        return index + 1
    return None


def _from_toml(path: Path) -> Study:
    try:
        text = path.read_text(encoding=json.detect_encoding(path.read_bytes()))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadValueError(
            f"{path}, line {line}: this is not UTF-8 text; save it as UTF-8"
        ) from None
    try:
        return _interpret(text, path.stem)
    except tomllib.TOMLDecodeError as error:
        # Quoting the line shows what an editor hides, such as a no-break space.
        lines = [text.split("\n")[int(n) - 1] for n in re.findall(r"at line (\d+)", str(error))]
        quoted = f" in {lines[-1][:200]!r}" if lines else ""
        raise BadValueError(f"{path} is not valid TOML: {error}{quoted}") from None
    except (ValueError, TypeError) as error:
        found = _line_of(str(error), text)
        kind = BadTypeError if isinstance(error, TypeError) else BadValueError
        raise kind(f"{path}, line {found}: {error}" if found else f"{path}: {error}") from None


def summary_options(runs: xr.Dataset) -> dict[str, Any]:
    """Return the keywords with which the runs of a result file were summarised."""
    return _table("summary", json.loads(runs.attrs.get(OPTIONS_ATTRIBUTE, "{}")), _SUMMARY_KEYS)


def _from_result(path: Path) -> Study:
    with load(path) as runs:
        schema.require_runs(runs)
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


def open_study(source: PathLike) -> Study:
    """Read a study file, a shipped study or a result file."""
    path = locate(source)
    if path.suffix == ".py":
        raise BadValueError(f"{source} is a Python script, not a study file; run it with python")
    return _from_result(path) if path.suffix == ".nc" or is_netcdf(path) else _from_toml(path)


def read_study(source: PathLike) -> xr.Dataset:
    """Return the lazy runs that a study describes.

    Parameters
    ----------
    source : path or str
        A study file in TOML, the name of a shipped study, or a result file to repeat.

    Returns
    -------
    xarray.Dataset
        What `simulate` gives for the same arguments.

    Raises
    ------
    ValueError, TypeError
        For a mistake in the file, naming its line and cause.

    Examples
    --------
    >>> dc.read_study("figure2").angle.dims
    ('distribution', 'depth', 'initialization', 'seed', 'time')
    """
    return open_study(source).sweep.runs()
