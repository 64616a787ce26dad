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
    """Hash a purpose to 32-bit words, the least significant first. NumPy takes these quickest."""
    hashed = digest(canonical(_without_definitions(to_data(purpose))))
    return np.frombuffer(bytes.fromhex(hashed)[::-1], "<u4").astype(np.uint32)


def stream(seed: int, *purpose: Hashable) -> np.random.SeedSequence:
    """Return the random stream of a seed's value and a purpose, and of nothing else."""
    return np.random.SeedSequence([int(seed), _entropy(*purpose)])
