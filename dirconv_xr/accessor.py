"""``Dataset.dirconv``: the package's functions, with the Dataset as their first argument."""

from __future__ import annotations

import types
from collections.abc import Callable
from typing import TYPE_CHECKING, Concatenate, Generic, ParamSpec, TypeVar

import dirconv_xr as dc

if TYPE_CHECKING:  # Importing xarray imports this module.
    import xarray as xr

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class _Bound:
    def __init__(self, data: xr.Dataset) -> None:
        self._data = data


class _Forward(Generic[Arguments, Result]):
    """A function as a method, with its signature, types and docstring.

    It comes behind a lambda, so that importing xarray does not import the whole package.
    """

    def __init__(
        self, load: Callable[[], Callable[Concatenate[xr.Dataset, Arguments], Result]]
    ) -> None:
        self.load = load

    def __get__(self, accessor: _Bound | None, owner: type) -> Callable[Arguments, Result]:
        function: Callable[..., Result] = self.load()
        return function if accessor is None else types.MethodType(function, accessor._data)


class PlotAccessor(_Bound):
    """The figures of `dirconv_xr.plot`."""

    convergence = _Forward(lambda: dc.plot.convergence)
    norm = _Forward(lambda: dc.plot.norm)
    loss = _Forward(lambda: dc.plot.loss)
    error = _Forward(lambda: dc.plot.error)
    imbalance = _Forward(lambda: dc.plot.imbalance)
    margin = _Forward(lambda: dc.plot.margin)
    local_exponent = _Forward(lambda: dc.plot.local_exponent)
    rates = _Forward(lambda: dc.plot.rates)
    violations = _Forward(lambda: dc.plot.violations)
    hitting_time = _Forward(lambda: dc.plot.hitting_time)
    paths = _Forward(lambda: dc.plot.paths)
    scaling = _Forward(lambda: dc.plot.scaling)
    variance_shares = _Forward(lambda: dc.plot.variance_shares)


class Accessor(_Bound):
    """``runs.dirconv.f(...)`` is ``dirconv_xr.f(runs, ...)``.

    xarray hides an accessor's type, so for a type checker write ``Accessor(runs).f(...)``.
    """

    population = _Forward(lambda: dc.population)
    check = _Forward(lambda: dc.check)
    violations = _Forward(lambda: dc.violations)
    gap_of = _Forward(lambda: dc.gap_of)
    fit_rate = _Forward(lambda: dc.fit_rate)
    local_exponent = _Forward(lambda: dc.local_exponent)
    asymptote = _Forward(lambda: dc.asymptote)
    noise_floor = _Forward(lambda: dc.noise_floor)
    predict = _Forward(lambda: dc.predict)
    hitting_time = _Forward(lambda: dc.hitting_time)
    interpolate = _Forward(lambda: dc.interpolate)
    summarize = _Forward(lambda: dc.summarize)
    save = _Forward(lambda: dc.save)

    @property
    def plot(self) -> PlotAccessor:
        """The figures."""
        return PlotAccessor(self._data)
