"""Take arrays from PyTorch or JAX, without importing either."""

from typing import Any


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or type(value).__name__ == "ParameterList"


def plain(value: Any) -> Any:
    """Free tensors, alone or in lists, of their graph, their device and types that NumPy lacks."""
    if _is_list(value):
        return [plain(item) for item in value]
    if hasattr(value, "detach"):
        return value.detach().cpu().double().numpy()
    return value.astype("float32") if type_name(value).startswith(("bfloat", "float8")) else value


def type_name(value: Any) -> str:
    """Name the type of an array's numbers, such as ``bfloat16``; a list has its first item's."""
    while _is_list(value) and len(value):
        value = value[0]
    return str(getattr(value, "dtype", "")).lower().rpartition(".")[2]
