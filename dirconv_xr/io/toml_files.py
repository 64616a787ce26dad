"""Read TOML, and say where in it a mistake lies."""

import contextlib
import json
import re
import tomllib
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.items import AoT, InlineTable, Table

from ..values import limits
from ..values.errors import BadValueError, InputError

Keys = Sequence[str | int]


def _children(item: Any) -> dict[Any, Any]:
    if isinstance(item, list):
        return dict(enumerate(item))
    return dict(item) if isinstance(item, Mapping) else {}


def _depth(data: Any) -> int:
    depth, level = 0, [data]
    while level := [child for item in level for child in _children(item).values()]:
        depth += 1
    return depth


def _parse(path: Path, text: str) -> dict[str, Any]:
    try:
        data = tomllib.loads(text)
    except RecursionError:
        raise limits.NESTING.refusal("too many", str(path)) from None
    except ValueError as error:
        # Quoting the line shows what an editor hides, such as a no-break space.
        lines = [text.split("\n")[int(n) - 1] for n in re.findall(r"at line (\d+)", str(error))]
        quoted = f" in {lines[-1][:200]!r}" if lines else ""
        raise BadValueError(f"{path} is not valid TOML: {error}{quoted}") from None
    limits.NESTING.require(_depth(data), str(path))
    return data


def _written(data: Any, keys: Keys) -> Keys:
    """Return as much of a key path as the file spells out."""
    for length, key in enumerate(keys):
        if key not in _children(data):
            return keys[:length]
        data = data[key]
    return keys


def _has_no_line(item: Any) -> bool:
    """Tell whether a table exists only through those below it, as ``a`` does in ``[a.b]``."""
    if isinstance(item, Table):
        return item.is_super_table()
    return isinstance(item, AoT | Mapping) and not isinstance(item, InlineTable)


def _line(text: str, keys: Keys) -> int | None:
    """Mark the item in a document that keeps its layout, and count the lines before the mark."""
    document, mark = tomlkit.parse(text), uuid.uuid4().hex
    if document.as_string() != text:  # tomlkit gathers [[tables]] that the file keeps apart.
        return None
    parent: Any = document
    for key in keys[:-1]:
        parent = parent[key]
    key = keys[-1]
    while _has_no_line(parent[key]):
        parent, key = parent[key], next(iter(_children(parent[key])))
    if isinstance(parent[key], Table):
        parent[key].comment(mark)
    else:
        parent[key] = mark
    return document.as_string().partition(mark)[0].count("\n") + 1


def _spell(keys: Keys) -> str:
    parts = (f"[{k}]" if isinstance(k, int) else f".{tomlkit.key(k).as_string()}" for k in keys)
    return "".join(parts).removeprefix(".")


@contextlib.contextmanager
def reading(path: Path) -> Iterator[dict[str, Any]]:
    """Yield a file's data. A mistake found within the block gets its file, line and key path."""
    try:
        text = path.read_text(encoding=json.detect_encoding(path.read_bytes()))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadValueError(
            f"{path}, line {line}: this is not UTF-8 text; save it as UTF-8"
        ) from None
    data = _parse(path, text)
    try:
        yield data
    except InputError as error:
        place = str(path)
        if keys := _written(data, error.keys):
            if number := _line(text, keys):
                place += f", line {number}"
            place += f", at {_spell(keys)}"
        error.args = (f"{place}: {error}",)
        raise
