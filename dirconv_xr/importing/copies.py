"""Copy the arguments of a user's function, so that no call sees what another did to them."""

import argparse
import copy
import types
from typing import Any

import numpy as np

from ..values.namespaces import is_library

_NAMESPACES = (types.SimpleNamespace, argparse.Namespace)


def own_copy(value: Any, memo: dict[int, Any]) -> Any:
    """Copy deeply, but share read-only arrays, and what has no copy, such as an open file.

    With one ``memo`` for all arguments of a call, a model and its optimizer stay connected.
    """
    if isinstance(value, np.ndarray) and not value.flags.writeable:
        return value
    tried = memo.copy()  # A failure leaves half-made copies in it.
    try:
        copied = copy.deepcopy(value, tried)
    except Exception:  # Copying runs a class's own code, which may raise anything.
        return _copy_by_parts(value, memo)
    memo |= tried
    return copied


def _copy_by_parts(value: Any, memo: dict[int, Any]) -> Any:
    """Copy a container or a configuration of which some part has no copy."""
    kind = type(value)
    if kind in (list, tuple):
        return kind(own_copy(item, memo) for item in value)
    if isinstance(value, dict):
        memo[id(value)] = copied = copy.copy(value)
        copied.update({key: own_copy(item, memo) for key, item in value.items()})
    elif kind in _NAMESPACES or (not is_library(kind.__module__) and hasattr(value, "__dict__")):
        try:
            memo[id(value)] = copied = copy.copy(value)
        except Exception:  # The class itself refuses to be copied.
            return value
        vars(copied).update({name: own_copy(item, memo) for name, item in vars(value).items()})
    else:
        return value
    return copied
