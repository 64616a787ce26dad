"""Laws of the inputs, and the spherically symmetric ones that the paper assumes."""

import math
from abc import ABC, abstractmethod
from typing import Annotated, Any, ClassVar

import numpy as np

from ..core.errors import BadTypeError, BadValueError
from ..core.rules import POSITIVE, Array, complaint, number
from ..core.value import Value
from .laws import Law, length_law

_DEGREES_OF_FREEDOM = number("a finite number above 2, so that the covariance exists", gt=2)


class Distribution(Value, ABC):
    """A law of the inputs x. A subclass that defines `sample` runs under SGD."""

    @abstractmethod
    def sample(self, rng: np.random.Generator, size: int, dimension: int) -> Array:
        """Draw inputs, as an array of shape (size, dimension)."""

    @property
    def population(self) -> "Distribution":
        """The law that the population loss is taken over."""
        return self

    @property
    def sample_size(self) -> float:
        """The size of the training set that each seed draws; inf for fresh samples."""
        return math.inf

    @property
    def dimension(self) -> int | None:
        """The one dimension in which the law exists, or None if it exists in all."""
        return None

    @property
    def reproducible(self) -> bool:
        """Whether the law's JSON pins down its samples, so that its runs may be stored."""
        return True

    @property
    def runnable(self) -> bool:
        """Whether the law can draw samples here."""
        return True

    def has_gradient(self, neurons: int) -> bool:
        """Tell whether the exact gradient is known, as `Flow` and `GD` need."""
        return False

    def has_loss(self, neurons: int, planar: bool) -> bool:
        """Tell whether the population loss has a quadrature."""
        return self.has_gradient(neurons)


def distribution(name: str, value: Any) -> Distribution:
    """Accept one distribution."""
    if not isinstance(value, Distribution):
        raise BadTypeError(complaint(name, "a distribution, such as Sphere() or Gaussian()", value))
    return value


class Spherical(Distribution):
    """A spherically symmetric law: x is `stretch` times an independent core.

    The core is a standard Gaussian vector if ``gaussian_core``, and otherwise a uniform unit
    vector. Sampling, quadrature and the paper's constants all follow from these two members.
    """

    gaussian_core: ClassVar[bool] = False

    @abstractmethod
    def stretch(self, dimension: int) -> float | Law:
        """Return the factor on the core: a constant, or its law."""

    def sample(
        self, rng: np.random.Generator, size: int, dimension: int, keep: int | None = None
    ) -> Array:
        """Draw inputs, or only their first ``keep`` coordinates."""
        keep = min(keep or dimension, dimension)
        points = rng.standard_normal((size, keep))
        if not self.gaussian_core:
            others = rng.chisquare(dimension - keep, size) if keep < dimension else 0.0
            points /= np.sqrt(np.einsum("ij,ij->i", points, points) + others)[:, None]
        stretch = self.stretch(dimension)
        if isinstance(stretch, Law):
            return points * stretch.draw(rng, size)[:, None]
        return points * stretch

    def has_gradient(self, neurons: int) -> bool:
        """Tell that both models have an exact gradient."""
        return True

    def has_loss(self, neurons: int, planar: bool) -> bool:
        """Tell whether the weights share a plane with the target."""
        return planar


class Sphere(Spherical):
    """Inputs uniform on a sphere; in two dimensions, the paper's circle.

    Parameters
    ----------
    radius : float, default 1
        The length of every input.
    """

    radius: Annotated[float, POSITIVE] = 1.0

    def stretch(self, dimension: int) -> float | Law:
        """Return the radius."""
        return self.radius


class Ball(Spherical):
    """Inputs uniform in a ball.

    Parameters
    ----------
    radius : float, default 1
        The greatest length of an input.
    """

    radius: Annotated[float, POSITIVE] = 1.0

    def stretch(self, dimension: int) -> float | Law:
        """Return the law of ‖x‖."""
        return Law.of("powerlaw", a=dimension, scale=self.radius)


class Gaussian(Spherical):
    """Inputs with independent normal coordinates.

    Parameters
    ----------
    scale : float, default 1
        The standard deviation of each coordinate.
    """

    scale: Annotated[float, POSITIVE] = 1.0
    gaussian_core = True

    def stretch(self, dimension: int) -> float | Law:
        """Return the scale."""
        return self.scale


class StudentT(Spherical):
    """Heavy-tailed inputs from the multivariate Student t law.

    Parameters
    ----------
    df : float
        The degrees of freedom, above 2.
    scale : float, default 1
        The factor on the standard law.
    """

    df: Annotated[float, _DEGREES_OF_FREEDOM]
    scale: Annotated[float, POSITIVE] = 1.0
    gaussian_core = True

    def stretch(self, dimension: int) -> float | Law:
        """Return the law of scale·√(df/χ²)."""
        return Law.of("gengamma", a=self.df / 2, c=-2, scale=self.scale * math.sqrt(self.df / 2))


def _radial_law(name: str, value: Any) -> Law:
    result = length_law(name, value)
    if not (np.isfinite(result.frozen.var()) and result.frozen.mean() > 0):
        raise BadValueError(complaint(name, "a law of finite variance and positive mean", result))
    return result


class Radial(Spherical):
    """Inputs with a uniform direction and a length of any law.

    Parameters
    ----------
    law : frozen scipy.stats law
        The law of ‖x‖: one of SciPy's named laws, never negative, of finite variance.

    Examples
    --------
    >>> from scipy import stats
    >>> dc.Radial(stats.gamma(3)).label
    'radial(law=gamma(a=3))'
    """

    law: Annotated[Any, _radial_law]

    def stretch(self, dimension: int) -> float | Law:
        """Return the law of ‖x‖."""
        return self.law
