"""Turn the parameters of a user's training function into coordinates, and into each call's."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ..values import limits, priors, rules
from ..values.errors import BadTypeError, BadValueError
from ..values.user_code import fingerprint
from ..values.value import to_label
from . import names


class Argument(NamedTuple):
    """One parameter: a single value, or one for each label along a dimension."""

    dim: str | None
    labels: Sequence[Any]
    values: Sequence[Any]
    prior: priors.Prior | None = None

    @property
    def coordinate(self) -> xr.Variable:
        """The labels: numbers or booleans if they all are, and otherwise text."""
        kinds = {float if type(label) is int else type(label) for label in self.labels}
        plain = kinds in ({float}, {bool})
        labels = np.array(self.labels if plain else [to_label(label) for label in self.labels])
        return xr.Variable(self.dim, labels) if self.dim else xr.Variable((), labels[0])

    @property
    def objects(self) -> list[Any]:
        """The values that can change: all but numbers, text and None."""
        return [value for value in self.values if not isinstance(value, int | float | str | None)]

    def store_keys(self) -> list[str]:
        """Return what a store knows each value by."""
        return [repr(v) if type(v) in (int, float) else fingerprint(v) for v in self.values]


def _is_data(value: Any) -> bool:
    """Tell whether a value's repr says all about it, the same in every process."""
    if isinstance(value, dict):
        return _is_data(list(value.items()))
    if isinstance(value, list | tuple):
        return all(map(_is_data, value))
    return value is None or isinstance(value, int | float | str | np.generic)


def _native(value: Any) -> Any:
    return value.item() if getattr(value, "ndim", None) == 0 else value


def _label(name: str, value: Any) -> Any:
    if isinstance(value, str):
        return rules.text(name, value)
    if isinstance(value, float) and np.isnan(value):
        raise BadValueError(rules.complaint(name, "a number that can be selected", value))
    if _is_data(value):
        return value if isinstance(value, int | float) else str(value)
    if priors.is_prior(value) or not isinstance(getattr(value, "__name__", None), str):
        raise BadTypeError(
            f"{name} has a {type(value).__name__}, which cannot label a run; give it a label with "
            f"a dict, as in {name}={{'mine': ...}}, or bind it with functools.partial"
        )
    return value.__name__


def _coordinate_name(name: str) -> str:
    # The length of a run is a common parameter, and only a stated method gives it a meaning.
    if name in ("steps", "until"):
        return name
    return "neuron_" if name == "neuron" else names.dimension_name(name)


def _argument(name: str, value: Any, seeds: xr.Variable) -> Argument:
    if isinstance(value, Mapping):
        labels = [rules.text(f"a label of {name}", label) for label in value]
        return Argument(_coordinate_name(name), labels, list(value.values()))
    if priors.is_prior(value):
        prior = priors.prior(name, value)
        draws = prior.draws(name, seeds.values).ravel()
        dim = "seed" if seeds.ndim else None
        return Argument(dim, draws.astype(float).tolist(), draws.tolist(), prior)
    if isinstance(value, set | frozenset):
        raise BadTypeError(rules.complaint(name, "a list, which has an order", value))
    swept = rules.is_sequence(value)
    limits.VALUES.require(rules.count(value) if swept else 1, name)
    values = [_native(item) for item in (value if swept else [value])]
    dim = _coordinate_name(name) if swept else None
    return Argument(dim, [_label(name, item) for item in values], values)


def read(parameters: Any, seeds: xr.Variable) -> dict[str, Argument]:
    """Check the parameters, and draw those that are priors. The seed comes last."""
    if not isinstance(parameters, Mapping):
        wanted = "a dict such as {'learning_rate': [0.01, 0.1]}"
        raise BadTypeError(rules.complaint("parameters", wanted, parameters))
    swept = (v for v in parameters.values() if isinstance(v, Mapping) or rules.is_sequence(v))
    limits.RUNS.require(seeds.size * math.prod(map(rules.count, swept)), "the sweep")
    found = {}
    for name, value in parameters.items():
        if rules.text("the name of a parameter", name) in ("seed", "time"):
            raise BadValueError(f"{name} is no parameter; pass it to from_function as {name}=")
        found[name] = argument = _argument(name, value, seeds)
        if argument.dim not in (None, "seed"):
            rules.distinct(name, argument.coordinate.values.tolist())
    rules.distinct("the names of parameters", ["seed", *map(_coordinate_name, found)])
    each_seed = seeds.values.ravel().tolist()
    return found | {"seed": Argument("seed" if seeds.ndim else None, each_seed, each_seed)}


def coordinates(arguments: Mapping[str, Argument]) -> dict[str, Any]:
    """Describe the arguments, as `simulate` does its own."""
    named = {_coordinate_name(name): argument for name, argument in arguments.items()}
    laws = {f"{n}_prior": a.prior.to_json() for n, a in named.items() if a.prior}
    return {name: argument.coordinate for name, argument in named.items()} | laws
