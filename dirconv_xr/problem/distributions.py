"""Distributions of the inputs, and the spherically symmetric ones that the paper assumes."""

import math
from abc import ABC, abstractmethod
from typing import Annotated, Any, ClassVar

import numpy as np

from ..values.errors import BadValueError
from ..values.grids import require_single
from ..values.laws import Law, RandomVariable, length_law
from ..values.rules import Array, complaint, number
from ..values.value import Value

_DEGREES_OF_FREEDOM = number(
    "a finite number above 2, so that the covariance exists", lambda df: df > 2
)
# Beyond these, squares of the inputs and of the gradient leave the range of a float.
_SMALLEST, _LARGEST = 1e-100, 1e100
SCALE = number("a number above 0, from 1e-100 to 1e100", lambda x: _SMALLEST <= x <= _LARGEST)


class Distribution(Value, ABC):
    """A distribution of the inputs x. A subclass that defines `sample` runs under SGD."""

    wanted = "a distribution, such as Sphere() or Gaussian()"

    @abstractmethod
    def sample(self, rng: np.random.Generator, size: int, dimension: int) -> Array:
        """Draw inputs, as an array of shape (size, dimension)."""

    @property
    def population(self) -> "Distribution":
        """The distribution that the population loss is taken over."""
        return self

    @property
    def sample_size(self) -> float:
        """The size of the training set that each seed draws; inf for fresh samples."""
        return math.inf

    @property
    def dimension(self) -> int | None:
        """The one dimension in which the distribution exists, or None if it exists in all."""
        return None

    @property
    def runnable(self) -> bool:
        """Whether it can draw samples here."""
        return True

    @property
    def spherical(self) -> "Spherical | None":
        """The distribution itself, if it is known to be spherically symmetric."""
        return None

    @property
    def gaussian_covariance(self) -> Array | None:
        """The covariance, if the distribution is known to be an anisotropic, centred Gaussian."""
        return None

    def draw(self, rng: np.random.Generator, size: int, dimension: int) -> Array:
        """Call `sample`, and check what it returns."""
        drawn, name = self.sample(rng, size, dimension), f"the {type(self).__name__} {self.label!r}"
        if isinstance(drawn, tuple) and len(drawn) == 2 and np.ndim(drawn[0]) == 2:
            raise BadValueError(
                f"{name} must return the inputs only, not (x, y): the labels come from the target "
                "and the teacher, as in teacher=SignTeacher(flip=0.1)"
            )
        points = np.asarray(drawn)
        if points.shape != (size, dimension) or points.dtype.kind not in "biuf":
            raise BadValueError(
                f"{name} must return real numbers of shape "
                f"(size, dimension) = {(size, dimension)}; got {points.dtype} of {points.shape}"
            )
        if not np.isfinite(points).all():
            raise BadValueError(f"{name} must return finite values; got NaN or inf")
        return points.astype(float, copy=False)


class Spherical(Distribution):
    """A spherically symmetric distribution: x is `stretch` times an independent core.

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
        require_single(self)
        keep = min(keep or dimension, dimension)
        points = rng.standard_normal((size, keep))
        if not self.gaussian_core:
            others = rng.chisquare(dimension - keep, size) if keep < dimension else 0.0
            points /= np.sqrt(np.einsum("ij,ij->i", points, points) + others)[:, None]
        stretch = self.stretch(dimension)
        if isinstance(stretch, Law):
            return points * stretch.draw(rng, size)[:, None]
        return points * stretch

    @property
    def spherical(self) -> "Spherical | None":
        """The distribution itself, unless a subclass draws its samples in a way of its own."""
        return self if type(self).sample is Spherical.sample else None


class Sphere(Spherical):
    """Inputs uniform on a sphere; in two dimensions, the paper's circle.

    Parameters
    ----------
    radius : float, default 1
        The length of every input.
    """

    radius: Annotated[float, SCALE] = 1.0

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

    radius: Annotated[float, SCALE] = 1.0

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

    scale: Annotated[float, SCALE] = 1.0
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
    scale: Annotated[float, SCALE] = 1.0
    gaussian_core = True

    def stretch(self, dimension: int) -> float | Law:
        """Return the law of scale·√(df/χ²)."""
        return Law.of("gengamma", a=self.df / 2, c=-2, scale=self.scale * math.sqrt(self.df / 2))


def _radial_law(name: str, value: Any) -> Law:
    result = length_law(name, value)
    with np.errstate(over="ignore"):
        usable = _SMALLEST <= result.frozen.mean() <= _LARGEST and np.isfinite(result.frozen.var())
    if not usable:
        wanted = "a law of finite variance, with a mean from 1e-100 to 1e100"
        raise BadValueError(complaint(name, wanted, result))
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

    law: Annotated[RandomVariable | Law, _radial_law]

    def stretch(self, dimension: int) -> float | Law:
        """Return the law of ‖x‖."""
        assert isinstance(self.law, Law)
        return self.law
