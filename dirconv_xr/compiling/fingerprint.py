"""Hashes of the code that decides the numbers, so that no cache ever goes stale."""

import ast
import functools
import re
from collections.abc import Iterable, Iterator
from importlib import metadata
from pathlib import Path

from ..values.value import digest
from . import IMPORTED_AT

PACKAGE = Path(__file__).parents[1]
# Parsing only these is twenty times quicker than parsing the files.
_IMPORT = re.compile(rb"^from \.\S* import (?:\([^)]*\)|.*)", re.MULTILINE)


@functools.cache
def _imports(path: Path) -> list[Path]:
    """List the package's files that a file imports at its top. Those imports are all relative."""
    stems = []
    for node in ast.parse(b"\n".join(_IMPORT.findall(path.read_bytes()))).body:
        if isinstance(node, ast.ImportFrom):
            stem = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            stems += [stem, *(stem / alias.name for alias in node.names)]
    files = (file for stem in stems for file in (stem.with_suffix(".py"), stem / "__init__.py"))
    # Names are compared as text, since on some file systems `Value` would find value.py.
    return [file for file in files if file in _files()]


@functools.cache
def _files() -> dict[Path, str]:
    paths = PACKAGE.rglob("*.py")
    return {path: digest(path.read_bytes().replace(b"\r\n", b"\n")) for path in paths}


def with_imports(paths: Iterable[Path]) -> Iterator[Path]:
    """Yield source files, and all those of the package that they import, directly or not."""
    found, waiting = set(), list(paths)
    while waiting:
        if (path := waiting.pop()) not in found:
            found.add(path)
            yield path
            waiting += _imports(path)


def source_hash(paths: Iterable[Path]) -> str:
    """Hash the contents of source files of the package."""
    return digest(" ".join(sorted(_files()[path] for path in paths)))[:16]


def edited(path: Path) -> bool:
    """Tell whether a source file may no longer be the code that this process runs."""
    status = path.stat()
    return path not in _files() or max(status.st_mtime, status.st_ctime) > IMPORTED_AT


def matching(pattern: str) -> list[Path]:
    """List the package's files that match a glob pattern, which some must."""
    if paths := list(PACKAGE.glob(pattern)):
        return paths
    raise RuntimeError(f"no source file in {PACKAGE} matches {pattern}")


@functools.cache
def libraries() -> str:
    """Name the versions of the numerical libraries."""
    return "-".join(f"{name}{metadata.version(name)}" for name in ("numpy", "scipy", "numba"))


@functools.cache
def numerics() -> str:
    """Name the numerics: the same text means the same algorithms and the same random streams."""
    paths = [
        path
        for part in ("values", "compiling", "problem", "engines")
        for path in matching(f"{part}/**/*.py")
    ]
    paths += matching("dataset/evaluation.py")
    return f"{source_hash(with_imports(paths))}-{libraries()}"
