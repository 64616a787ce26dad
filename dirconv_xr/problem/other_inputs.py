"""Distributions of the inputs beyond the paper's assumption of spherical symmetry."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..compiling.threads import serial_blas
from ..values import rules
from ..values.caching import cached_property
from ..values.errors import BadTypeError, BadValueError, at
from ..values.parameters import Parameter
from ..values.rules import Array, complaint, number, text
from .distributions import SCALE, Distribution

_SAMPLE_SIZE = number("a whole number from 1 to 100,000,000", lambda n: 1 <= n <= 10**8, int)


def _covariance(name: str, value: Any) -> tuple[tuple[float, ...], ...]:
    wanted = "a symmetric, positive definite matrix of size 2 or more, such as [[1, 0], [0, 9]]"
    try:
        matrix = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        raise BadTypeError(complaint(name, wanted, value)) from None
    square = matrix.ndim == 2 and matrix.shape[0] == matrix.shape[1] >= 2
    if not (
        square
        and np.isfinite(matrix).all()
        and np.abs(matrix - matrix.T).max() <= 1e-12 * np.abs(matrix).max()
        and np.linalg.eigvalsh(matrix)[0] > 0
    ):
        raise BadValueError(complaint(name, wanted, value))
    for variance in (matrix.diagonal().min(), matrix.diagonal().max()):
        SCALE(f"each standard deviation in {name}", variance**0.5)
    return tuple(map(tuple, ((matrix + matrix.T) / 2 + 0.0).tolist()))


class Anisotropic(Distribution):
    """Centred Gaussian inputs with any covariance.

    Linear models run under every method; two neurons run under `SGD` only.

    Parameters
    ----------
    covariance : array_like of shape (dimension, dimension)
        Symmetric and positive definite, in your own axes.
    """

    covariance: Annotated[ArrayLike, _covariance]

    @cached_property
    def _factor(self) -> Array:
        with serial_blas():  # It may be first needed, and then kept, outside a simulation.
            return np.linalg.cholesky(np.asarray(self.covariance, dtype=float)).astype(float)

    def sample(self, rng: np.random.Generator, size: int, dimension: int) -> Array:
        """Draw inputs, as an array of shape (size, dimension)."""
        return rng.standard_normal((size, dimension)) @ self._factor.T

    @property
    def dimension(self) -> int:
        """The size of the covariance."""
        return len(self.arguments["covariance"])

    @property
    def gaussian_covariance(self) -> Array | None:
        """The covariance, unless a subclass draws its samples in a way of its own."""
        return np.array(self.covariance) if type(self).sample is Anisotropic.sample else None


def _parent(name: str, value: Any) -> Distribution:
    if isinstance(value, FiniteSample):
        raise BadValueError(
            complaint(name, "a distribution to draw from, not another FiniteSample", value)
        )
    return Distribution.accept(name, value)


class FiniteSample(Distribution):
    """One training set for each seed.

    `Flow` and `GD` use all of it, and `SGD` draws its batches from it with replacement.
    ``loss`` stays the population loss.

    Parameters
    ----------
    distribution : distribution
        What the training set is drawn from.
    size : int
        The number of samples; it becomes the ``sample_size`` coordinate.
    """

    distribution: Annotated[Distribution, Parameter(_parent, family=Distribution)]
    size: Annotated[int, _SAMPLE_SIZE]

    def sample(self, rng: np.random.Generator, size: int, dimension: int) -> Array:
        """Draw inputs from the parent distribution."""
        return self.distribution.draw(rng, size, dimension)

    @property
    def population(self) -> Distribution:
        """The parent distribution."""
        return self.distribution

    @property
    def sample_size(self) -> float:
        """The size of the training set."""
        return self.size


def _absent(rng: np.random.Generator, size: int, dimension: int) -> ArrayLike:
    raise BadValueError("a Sampler read from a file has no function; build it again in Python")


def _function(name: str, value: Any) -> Any:
    if not callable(value):
        raise BadTypeError(complaint(name, "a function(rng, size, dimension)", value))
    return value


class Sampler(Distribution):
    """Inputs from your own function, under `SGD`.

    Parameters
    ----------
    function : callable
        ``function(rng, size, dimension)`` returns independent inputs as an array of shape
        (size, dimension). It must take all its randomness from ``rng``, a NumPy Generator.
    name : str
        The label. Results keep it and a fingerprint of the function, never the function.
    version : str or int, optional
        Change it when something outside your code changes, such as a file that the function
        reads. It also seeds the draws.
    """

    function: Annotated[Callable[[np.random.Generator, int, int], ArrayLike], _function]
    name: Annotated[str, text]
    version: Annotated[str | int | None, rules.version] = None
    function_fields = ("function",)

    def sample(self, rng: np.random.Generator, size: int, dimension: int) -> Array:
        """Call the function."""
        return self.function(rng, size, dimension)  # type: ignore[return-value]  # See `draw`.

    @property
    def label(self) -> str:
        """The sampler's name."""
        return self.name

    @property
    def runnable(self) -> bool:
        """Whether the function is at hand, as it is not in a sampler read from a file."""
        return self.function is not _absent

    @classmethod
    def from_arguments(cls, table: Mapping[str, Any]) -> Self:
        """Build a sampler that can be analysed, but not run."""
        if "function" in table:
            with at("function"):
                raise BadValueError(
                    "a file cannot give a Sampler its function; use Python for this study"
                )
        return super().from_arguments({**table, "function": _absent})
