"""Read TOML, and name the key at which a mistake lies."""

import contextlib
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

# The standard library's copy of this parser takes quadratic time and memory on a long dotted key.
import tomli

from ..values import limits
from ..values.errors import BadValueError, InputError

_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")


def _require_small(data: dict[str, Any], name: str) -> None:
    """Refuse deep nesting, and more tables and names than can be checked in a moment."""
    depth = count = 0
    level: list[Any] = [data]
    while level:
        contents = (item.values() if isinstance(item, dict) else item for item in level)
        inner = [item for items in contents for item in items if not isinstance(item, int | float)]
        level = [item for item in inner if isinstance(item, dict | list)]
        depth, count = depth + 1, count + sum(not isinstance(item, list) for item in inner)
    limits.NESTING.require(depth, name)
    limits.ENTRIES.require(count, name)


def _parse(path: Path) -> dict[str, Any]:
    try:
        text = path.read_text(encoding=json.detect_encoding(path.read_bytes()))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadValueError(
            f"{path}, line {line}: this is not UTF-8 text; save it as UTF-8"
        ) from None
    try:
        data = tomli.loads(text)
    except RecursionError:
        raise limits.NESTING.refusal("too many", str(path)) from None
    except tomli.TOMLDecodeError as error:
        # Quoting the line shows what an editor hides, such as a no-break space.
        quoted = text.split("\n")[error.lineno - 1][:200]
        raise BadValueError(f"{path} is not valid TOML: {error} in {quoted!r}") from None
    except ValueError as error:  # An integer of thousands of digits.
        raise BadValueError(f"{path} is not valid TOML: {error}") from None
    _require_small(data, str(path))
    return data


def _key_path(data: Any, keys: Sequence[str | int]) -> str:
    """Write as many of the keys as the file has, as in ``distribution[1].df``."""
    path = ""
    for key in keys:
        if isinstance(data, list) and isinstance(key, int) and key < len(data):
            path += f"[{key}]"
        elif isinstance(data, dict) and isinstance(key, str) and key in data:
            path += f".{key if _BARE_KEY.fullmatch(key) else json.dumps(key, ensure_ascii=False)}"
        else:
            break
        data = data[key]  # type: ignore[call-overload]
    return path.removeprefix(".")


@contextlib.contextmanager
def reading(path: Path) -> Iterator[dict[str, Any]]:
    """Yield a file's data. A mistake found within the block gets the file's name and its keys."""
    data = _parse(path)
    try:
        yield data
    except InputError as error:
        keys = _key_path(data, error.keys)
        error.args = (f"{path}, at {keys}: {error}" if keys else f"{path}: {error}",)
        raise
