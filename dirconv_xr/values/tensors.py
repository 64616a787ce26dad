"""Take arrays from PyTorch or JAX, without importing either."""

import sys
from typing import Any

import numpy as np


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or type(value).__name__ == "ParameterList"


def plain(value: Any) -> Any:
    """Free tensors, alone or in lists, of their graph, their device and types that NumPy lacks."""
    if _is_list(value):
        return [plain(item) for item in value]
    if hasattr(value, "detach"):
        return value.detach().cpu().double().numpy()
    return value.astype("float32") if type_name(value).startswith(("bfloat", "float8")) else value


def exact(array: Any) -> Any:
    """Convert one array to NumPy without rounding, whatever its type."""
    if isinstance(array, np.ndarray):
        return array
    if hasattr(array, "detach"):
        array = array.detach().cpu()
        narrow = type_name(array).startswith(("bfloat", "float8"))
        return (array.float() if narrow else array).numpy()
    if type_name(array).startswith("key<"):
        return np.asarray(sys.modules["jax"].random.key_data(array))
    return np.asarray(array)


def type_name(value: Any) -> str:
    """Name the type of an array's numbers, such as ``bfloat16``; a list has its first item's."""
    while _is_list(value) and len(value):
        value = value[0]
    return str(getattr(value, "dtype", "")).lower().rpartition(".")[2]


def _address(array: Any) -> int | None:
    if hasattr(array, "data_ptr"):
        return int(array.data_ptr())
    return array.ctypes.data if isinstance(array, np.ndarray) else None


def is_one_buffer(records: Any) -> bool:
    """Tell whether the items of a list are all views of the same memory, which can change."""
    if not _is_list(records) or len(records) < 2 or (first := _address(records[0])) is None:
        return False
    return all(_address(record) == first for record in records)
