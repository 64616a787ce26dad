"""``Dataset.dirconv``: the package's functions, with the Dataset as their first argument."""

import importlib
import types
from typing import Any


class _Forward:
    """Binds the function of the same name, keeping its signature and docstring."""

    def __init__(self, module: str) -> None:
        self.module = module

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, accessor: Any, owner: type | None = None) -> Any:
        function = getattr(importlib.import_module(self.module), self.name)
        return function if accessor is None else types.MethodType(function, accessor._data)


class _Bound:
    def __init__(self, data: Any) -> None:
        self._data = data


class PlotAccessor(_Bound):
    """The figures of `dirconv_xr.plot`."""

    convergence = _Forward("dirconv_xr.plot")
    norm = _Forward("dirconv_xr.plot")
    loss = _Forward("dirconv_xr.plot")
    local_exponent = _Forward("dirconv_xr.plot")
    rates = _Forward("dirconv_xr.plot")
    violations = _Forward("dirconv_xr.plot")
    hitting_time = _Forward("dirconv_xr.plot")
    paths = _Forward("dirconv_xr.plot")


class Accessor(_Bound):
    """``runs.dirconv.f(...)`` is ``dirconv_xr.f(runs, ...)``."""

    population = _Forward("dirconv_xr")
    check = _Forward("dirconv_xr")
    violations = _Forward("dirconv_xr")
    fit_rate = _Forward("dirconv_xr")
    local_exponent = _Forward("dirconv_xr")
    asymptote = _Forward("dirconv_xr")
    noise_floor = _Forward("dirconv_xr")
    hitting_time = _Forward("dirconv_xr")
    summarize = _Forward("dirconv_xr")
    save = _Forward("dirconv_xr")

    @property
    def plot(self) -> PlotAccessor:
        """The figures."""
        return PlotAccessor(self._data)
