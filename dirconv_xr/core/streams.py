"""Random streams, keyed by what they are for and never by a position in a sweep."""

from typing import Any

import numpy as np

from .value import DEFINITION, canonical, digest, to_data


def _without_definitions(data: Any) -> Any:
    """Leave out the hashes of users' code, so that tidying a class does not change its draws."""
    if isinstance(data, dict):
        return {key: _without_definitions(item) for key, item in data.items() if key != DEFINITION}
    return [_without_definitions(item) for item in data] if isinstance(data, list) else data


def stream(seed: int, *purpose: Any) -> np.random.SeedSequence:
    """Return the random stream of a seed's value and a purpose, and of nothing else."""
    key = canonical(_without_definitions(to_data(purpose)))
    return np.random.SeedSequence([seed, int(digest(key), 16)])
