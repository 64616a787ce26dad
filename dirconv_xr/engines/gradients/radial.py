"""Quadrature over ρ, the length of an input's first two coordinates.

Every integrand that the dynamics need is analytic in ln ρ within π/2 of the real axis, whatever
the weights. So a few Gauss nodes per unit of ln ρ serve for any norm and any law.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from ...problem.distributions import Spherical
from ...values.errors import BadValueError
from ...values.laws import Law
from ...values.rules import Array

_GAUSS = np.polynomial.legendre.leggauss(10)
_LOGIT_RANGE = 70
_MOST_NODES = 9
# Each Gauss node divides the error on a unit panel by this, if the poles are π/2 away.
_GAIN_PER_NODE = 40.0
_SMALLEST = 1e-40

Quantile = Callable[[Array, Array], Array]


class Quadrature(NamedTuple):
    """Nodes in increasing order, with the probability that each stands for."""

    nodes: Array
    masses: Array

    def mean(self, power: float = 1.0) -> float:
        """Return a moment."""
        return math.fsum(self.masses * self.nodes**power)


def _logit_panels(quantile: Quantile, left: Array, width: float) -> tuple[Array, Array]:
    logit = left[:, None] + width * (_GAUSS[0] + 1) / 2
    below, above = expit(logit), expit(-logit)
    with np.errstate(all="ignore"):
        values = quantile(below, above)
    # Some of SciPy's quantile functions give out in the far tails, where no mass is left.
    usable = np.isfinite(values)
    return np.where(usable, values, 1.0), usable * below * above * width * _GAUSS[1] / 2


def _discretise(quantile: Quantile) -> Quadrature:
    """Build a rule from a quantile function, by adaptive quadrature in the probability's logit."""
    left, width = np.arange(-_LOGIT_RANGE, _LOGIT_RANGE, 1.0), 1.0
    nodes, masses = [], []
    whole = np.prod(_logit_panels(quantile, left, width), axis=0).sum(axis=1)
    tolerance = 1e-14 * whole.sum()
    while left.size:
        width /= 2
        left = np.column_stack([left, left + width]).ravel()
        values, weights = _logit_panels(quantile, left, width)
        halves = (values * weights).sum(axis=1)
        rough = np.repeat(np.abs(halves[::2] + halves[1::2] - whole) > tolerance, 2)
        rough &= width > 1e-12 and left.size < 1000
        nodes.append(values[~rough].ravel())
        masses.append(weights[~rough].ravel())
        left, whole = left[rough], halves[rough]
    return compress(Quadrature(np.concatenate(nodes), np.concatenate(masses)))


def _gauss(points: Array, masses: Array, count: int) -> tuple[Array, Array]:
    """Return the Gauss rule of a discrete measure.

    The Stieltjes procedure gives the Jacobi matrix, whose eigenvalues are the nodes (Golub-Welsch).
    """
    total = masses.sum()
    previous, current = np.zeros_like(points), np.sqrt(masses / total)
    diagonal, beside = [], [0.0]
    for _ in range(count):
        diagonal.append((points * current**2).sum())
        following = (points - diagonal[-1]) * current - beside[-1] * previous
        beside.append(math.sqrt((following**2).sum()))
        if beside[-1] < 1e-7:
            break
        previous, current = current, following / beside[-1]
    nodes, vectors = np.linalg.eigh(np.diag(diagonal) + np.diag(beside[1:-1], -1))
    return nodes, total * vectors[0] ** 2


def compress(rule: Quadrature, tolerance: float = 0.0) -> Quadrature:
    """Replace a rule by a Gauss rule of a few nodes on each unit interval of ln ρ.

    With a tolerance, intervals of little mass get fewer nodes, or none.
    """
    mean = rule.mean()
    logs = np.log(np.maximum(rule.nodes / mean, _SMALLEST))
    panels = np.floor(logs + 0.5)
    nodes, masses = [], []
    for panel in np.unique(panels[rule.masses > 0]):
        inside = panels == panel
        count = _MOST_NODES
        if tolerance:
            importance = rule.masses[inside].sum() * math.exp(max(panel, 0))
            count = min(count, math.ceil(math.log(importance / tolerance, _GAIN_PER_NODE)))
        if count > 0:
            offsets, weights = _gauss(logs[inside] - panel, rule.masses[inside], count)
            nodes.append(mean * np.exp(panel + offsets))
            masses.append(weights)
    return Quadrature(np.concatenate(nodes), np.concatenate(masses))


def _constant(value: float) -> Quadrature:
    return Quadrature(np.array([value]), np.ones(1))


def core_quantile(gaussian: bool, dimension: int) -> Quantile:
    """Return the quantile function of ρ for a standard Gaussian, or the unit sphere (d > 2)."""

    def quantile(below: Array, above: Array) -> Array:
        log_above = np.where(below < 0.5, np.log1p(-below), np.log(above))
        return np.sqrt(-2 * log_above if gaussian else -np.expm1(2 * log_above / (dimension - 2)))

    return quantile


def law_quantile(law: Law) -> Quantile:
    """Return a law's quantile function, which takes the probabilities below and above."""

    def quantile(below: Array, above: Array) -> Array:
        lower, result = below < 0.5, np.empty_like(below)
        result[lower], result[~lower] = law.frozen.ppf(below[lower]), law.frozen.isf(above[~lower])
        return result

    return quantile


def _core_rule(gaussian: bool, dimension: int) -> Quadrature:
    varies = gaussian or dimension > 2
    return _discretise(core_quantile(gaussian, dimension)) if varies else _constant(1.0)


def _stretch_rule(stretch: float | Law) -> Quadrature:
    if not isinstance(stretch, Law):
        return _constant(stretch)
    law, rule = stretch.frozen, _discretise(law_quantile(stretch))
    if not abs(rule.mean() / law.mean() - 1) < 1e-7:
        raise BadValueError(
            f"SciPy's quantiles for {stretch.label} do not reproduce its mean, so no accurate "
            "gradient can be computed; choose another law"
        )
    return rule


@functools.lru_cache(maxsize=256)
def radial_rule(distribution: Spherical, dimension: int) -> Quadrature:
    """Return a rule for ρ that keeps its relative accuracy far into both tails."""
    stretch = _stretch_rule(distribution.stretch(dimension))
    core = _core_rule(distribution.gaussian_core, dimension)
    if stretch.nodes.size == 1:
        return Quadrature(core.nodes * stretch.nodes, core.masses)
    return compress(
        Quadrature(*(np.outer(a, b).ravel() for a, b in zip(stretch, core, strict=True)))
    )
