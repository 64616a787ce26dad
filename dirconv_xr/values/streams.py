"""Random streams, keyed by what they are for and never by a position in a sweep."""

import functools
from collections.abc import Hashable
from typing import Any

import numpy as np

from .value import DEFINITION, canonical, digest, to_data


def _without_definitions(data: Any) -> Any:
    """Leave out the hashes of users' code, so that tidying a class does not change its draws."""
    if isinstance(data, dict):
        return {key: _without_definitions(item) for key, item in data.items() if key != DEFINITION}
    return [_without_definitions(item) for item in data] if isinstance(data, list) else data


@functools.lru_cache(maxsize=1024, typed=True)
def _entropy(*purpose: Hashable) -> Any:
    """Hash a purpose, into the 32-bit words that a SeedSequence would make of the number."""
    number = int(digest(canonical(_without_definitions(to_data(purpose)))), 16)
    return _words(number)


def _words(number: int) -> list[int]:
    return [(number >> shift) & 0xFFFFFFFF for shift in range(0, number.bit_length() or 1, 32)]


def stream(seed: int, *purpose: Hashable) -> np.random.SeedSequence:
    """Return the random stream of a seed's value and a purpose, and of nothing else."""
    return np.random.SeedSequence(np.array(_words(int(seed)) + _entropy(*purpose), np.uint32))
