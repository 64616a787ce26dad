"""Frozen ``scipy.stats`` laws as comparable values."""

import difflib
import functools
import math
from collections.abc import Mapping
from typing import Annotated, Any, Protocol, Self

import numpy as np

from .errors import BadTypeError, BadValueError
from .rules import REAL, Array, complaint, text, unknown
from .value import Value, to_label

_DEFAULTS = {"loc": 0.0, "scale": 1.0}
_PROBED = np.array([1e-3, 0.1, 0.3, 0.5, 0.7, 0.9, 0.999])


@functools.cache
def _families() -> dict[str, Any]:
    from scipy import stats  # Slow to import, and most studies never need it.

    kinds = stats.rv_continuous | stats.rv_discrete
    return {name: value for name, value in vars(stats).items() if isinstance(value, kinds)}


def _shape_names(family: Any) -> list[str]:
    return str(family.shapes or "").replace(",", " ").split()


def _parameter_names(family: Any) -> list[str]:
    shapes = _shape_names(family)
    return [*shapes, "loc", "scale"] if hasattr(family, "pdf") else [*shapes, "loc"]


def _parameters(name: str, value: Any) -> tuple[tuple[str, float], ...]:
    numbers = {key: REAL(f"the law's {key}", item) for key, item in dict(value).items()}
    return tuple(sorted(item for item in numbers.items() if item not in _DEFAULTS.items()))


class RandomVariable(Protocol):
    """A frozen ``scipy.stats`` law, or one of SciPy's newer random variables."""

    def cdf(self, x: Any, /) -> Any:
        """Return the probability of at most ``x``."""


class Law(Value):
    """A ``scipy.stats`` law, by name and parameters: ``Law.of("gamma", a=2)``."""

    name: Annotated[str, text]
    parameters: Annotated[tuple[tuple[str, float], ...], _parameters]

    @classmethod
    def of(cls, name: str, /, **parameters: float) -> "Law":
        """Name a law as SciPy would call it, without importing SciPy yet."""
        return cls(name, tuple(parameters.items()))

    @property
    def frozen(self) -> Any:
        """The law as SciPy's own object."""
        return _freeze(self)

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        """Draw from a new child of ``rng``, so that no other draw depends on how many these are."""
        return np.asarray(self.frozen.rvs(size=size, random_state=rng.spawn(1)[0]), dtype=float)

    @property
    def label(self) -> str:
        """The law as it is called in SciPy, such as ``gamma(a=2)``."""
        return f"{self.name}({', '.join(f'{k}={to_label(v)}' for k, v in self.parameters)})"

    def to_data(self) -> Any:
        """Return the name beside the parameters."""
        return {"name": self.name, **dict(self.parameters)}

    @classmethod
    def from_data(cls, data: Any) -> Self:
        """Build a law from its name beside its parameters."""
        return cls(**law("law", data).arguments)

    def __repr__(self) -> str:
        return self.label


@functools.lru_cache(maxsize=256)
def _freeze(law: Law) -> Any:
    if law.name not in _families():
        raise unknown("scipy.stats law", law.name, _families())
    family, given = _families()[law.name], dict(law.parameters)
    names = _parameter_names(family)
    if extra := given.keys() - names:
        raise unknown(f"parameter of {law.name}", min(extra), names)
    if missing := names - given.keys() - _DEFAULTS.keys():
        raise BadValueError(f"the law {law.name} needs a value for {min(missing)}")
    return family(**given)


def is_law(value: object) -> bool:
    """Tell whether a value is meant as a law."""
    return isinstance(value, (Law, Mapping, str)) or hasattr(value, "cdf")


def _shape(variable: Any, name: str) -> Any:
    try:
        return getattr(variable, name)
    except (AttributeError, KeyError):  # SciPy gives all transformed variables each other's names.
        return None


def _name_by_quantiles(variable: Any) -> Law | None:
    """Find the named law behind one of SciPy's newer random variables, such as ``Uniform``.

    They do not say which it is, nor their shift and scale, but their quantiles do.
    """
    quantiles, written = variable.icdf(_PROBED), str(variable).lower()
    for name in difflib.get_close_matches(written, _families(), n=len(_families()), cutoff=0):
        family = _families()[name]
        shapes = {key: _shape(variable, key) for key in _shape_names(family)}
        if not all(isinstance(shape, float) for shape in shapes.values()):
            continue
        standard = family.ppf(_PROBED, **shapes)
        if not standard[1] < standard[-2]:
            continue
        scale = (quantiles[-2] - quantiles[1]) / (standard[-2] - standard[1])
        loc = round(quantiles[1] - scale * standard[1], 12 - round(math.log10(scale)))
        scale = float(f"{scale:.12g}")
        theirs, ours = [*quantiles, *variable.support()], [*standard, *family.support(**shapes)]
        if np.allclose(theirs, loc + scale * np.array(ours), rtol=1e-9, atol=1e-9 * scale):
            return Law.of(name, **shapes, loc=loc, scale=scale)
    return None


def _as_law(name: str, value: Any) -> Law:
    wanted = 'a frozen scipy.stats law, such as gamma(2), or a table {name = "gamma", a = 2}'
    if isinstance(value, Law):
        return value
    if isinstance(value, Mapping) and "name" in value:
        return Law.of(value["name"], **{key: value[key] for key in value if key != "name"})
    if hasattr(value, "icdf") and not isinstance(value, type) and np.ndim(value.median()) == 0:
        if named := _name_by_quantiles(value):
            return named
        wanted = "one of SciPy's named laws, at most shifted and scaled, so that files can hold it"
    if not hasattr(value, "dist"):
        raise BadTypeError(complaint(name, wanted, value))
    family = value.dist
    if family.name not in _families() or type(_families()[family.name]) is not type(family):
        raise BadTypeError(complaint(name, f"{wanted}, not one of your own", value))
    positional = dict(zip(_parameter_names(family), value.args, strict=False))
    return Law.of(family.name, **positional | value.kwds)


def law(name: str, value: Any) -> Law:
    """Accept a frozen, named SciPy law, or a table of its name and parameters."""
    result = _as_law(name, value)
    if math.isnan(result.frozen.support()[0]):
        raise BadValueError(
            complaint(name, "a law with parameters that scipy.stats allows", result)
        )
    return result


def length_law(name: str, value: Any) -> Law:
    """Accept a law that gives no negative values."""
    result = law(name, value)
    if result.frozen.support()[0] < 0:
        raise BadValueError(complaint(name, "a law of lengths, which are never negative", result))
    return result
