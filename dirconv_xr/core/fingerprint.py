"""Hashes of the code that decides the numbers, so that no cache ever goes stale."""

import functools
from importlib import metadata
from pathlib import Path

from .value import digest

_PACKAGE = Path(__file__).parents[1]


def source_hash(*patterns: str) -> str:
    """Hash the package's source files that match any of the glob patterns."""
    paths = sorted(path for pattern in patterns for path in _PACKAGE.glob(pattern))
    return digest("\0".join(path.read_text(encoding="utf-8") for path in paths))[:16]


@functools.cache
def numerics() -> str:
    """Name the numerics: the same text means the same algorithms and the same random streams."""
    libraries = "-".join(f"{name}{metadata.version(name)}" for name in ("numpy", "scipy", "numba"))
    return f"{source_hash('core/*.py', 'problem/*.py', 'engines/**/*.py')}-{libraries}"
