"""The radial profile of spherical inputs: the paper's constants, and tables of functions of r."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from ...problem.distributions import Spherical
from ...problem.setting import Setting
from ...values.caching import cached_property
from ...values.rules import Array
from . import interpolants
from .arcs import NODES, WEIGHTS
from .radial import Quadrature, radial_rule


def tabulate(evaluate: Callable[[Array], Array]) -> Array:
    """Interpolate the logarithms of functions of ln r at the Chebyshev points of each panel."""
    x = np.polynomial.chebyshev.chebpts1(interpolants.TERMS)
    panels = np.arange(interpolants.PANELS)[:, None]
    log_norms = interpolants.LOWEST + interpolants.PANEL_WIDTH * (panels + (x + 1) / 2)
    logs = np.log(evaluate(log_norms.ravel())).reshape(-1, interpolants.TERMS)
    # Fitting the small variation within a panel keeps rounding out of the high powers.
    centres = logs.mean(axis=1)
    coefficients = np.polynomial.polynomial.polyfit(x, logs.T - centres, interpolants.TERMS - 1).T
    coefficients[:, 0] += centres
    return np.ascontiguousarray(coefficients.reshape(-1, interpolants.PANELS, interpolants.TERMS))


@functools.cache
def quarter_circle() -> tuple[Array, Array, Array]:
    """Return |x1|, |x2| and the masses of a rule on the unit circle."""
    # Panels halve towards x1 = 0, where the integrands live once r is large.
    edges = np.append(math.pi / 2 * 0.5 ** np.arange(52), 0.0)
    widths = -np.diff(edges)[:, None]
    angles = (edges[1:, None] + widths * (NODES + 1) / 2).ravel()
    return np.sin(angles), np.cos(angles), (widths * WEIGHTS / math.pi).ravel()


@functools.cache
def _circle_table() -> Array:
    x1, x2, masses = quarter_circle()

    def evaluate(log_norms: Array) -> Array:
        norms = np.exp(log_norms)[:, None]
        margins = norms * x1
        logistic = expit(-margins)
        integrands = {
            interpolants.GROWTH: x1 * logistic,
            interpolants.SHRINKAGE: x1 * np.tanh(margins / 2) / (2 * norms),
            interpolants.LOSS: np.log1p(np.exp(-margins)),
            interpolants.NOISE: (x2 * logistic) ** 2,
        }
        return np.array([(integrands[key] * masses).sum(axis=1) for key in sorted(integrands)])

    return tabulate(evaluate)


# The power of the inputs' scale by which each function grows.
_LENGTHS = {
    interpolants.GROWTH: 1,
    interpolants.SHRINKAGE: 2,
    interpolants.LOSS: 0,
    interpolants.NOISE: 2,
}


@dataclass(frozen=True, eq=False)
class Profile:
    """The law of ρ for a spherical distribution in a given dimension, and integrals over it."""

    rule: Quadrature

    @cached_property
    def c0(self) -> float:
        """E ρ."""
        return self.rule.mean()

    @cached_property
    def density_at_zero(self) -> float:
        """The density of x1 at 0, E[1/ρ]/π; inf where that integral does not converge."""
        terms = self.rule.masses / self.rule.nodes
        far_tail = np.cumsum(self.rule.masses) < 1e-20
        diverges = terms[far_tail].sum() > 1e-3 * terms.sum() or terms.sum() * self.c0 > 1e15
        return math.inf if diverges else float(terms.sum()) / math.pi

    @cached_property
    def table(self) -> Array:
        """The piecewise polynomials that `interpolants.lookup` reads."""
        circle, radii = _circle_table(), self.rule.nodes / self.c0

        def mix(function: int, log_norms: Array) -> Array:
            scaled = log_norms[:, None] + np.log(radii)
            values = interpolants.lookup_all(circle, function, scaled.ravel()).reshape(scaled.shape)
            return (values * self.rule.masses * radii ** _LENGTHS[function]).sum(axis=1)

        return tabulate(lambda log_norms: np.array([mix(f, log_norms) for f in sorted(_LENGTHS)]))

    def _evaluate(self, function: int, norm: ArrayLike) -> Array:
        with np.errstate(divide="ignore"):
            scaled = np.log(np.asarray(norm, dtype=float)) + math.log(self.c0)
        values = interpolants.lookup_all(self.table, function, np.ravel(scaled))
        return self.c0 ** _LENGTHS[function] * values.reshape(np.shape(scaled))

    def growth(self, norm: ArrayLike) -> Array:
        """Return g(r) = E |x1| s(r|x1|), where s(z) = 1/(1 + e^z)."""
        return self._evaluate(interpolants.GROWTH, norm)

    def noise(self, norm: ArrayLike) -> Array:
        """Return E x2² s(r|x1|)², the variance of one sample's gradient across the target."""
        return self._evaluate(interpolants.NOISE, norm)


@functools.lru_cache(maxsize=256)
def profile(distribution: Spherical, dimension: int) -> Profile:
    """Return the profile of a distribution, computed once per process."""
    return Profile(radial_rule(distribution, dimension))


def profile_of(setting: Setting) -> Profile:
    """Return the profile of a setting's spherical population."""
    assert setting.distribution.population.spherical is not None
    return profile(setting.distribution.population.spherical, setting.dimension)
