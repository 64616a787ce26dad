"""Quadrature over ρ that can be split anywhere, and reaches far into the tail.

The fixed rule of `radial` needs an integrand that is smooth in ρ and grows slowly. Here ρ is a
spline in the logit λ of its probability, and Gauss panels in λ are laid anew for each integral.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

from ...compiling.jit import allocating, kernel
from ...problem.distributions import Spherical
from ...values.laws import Law
from ...values.rules import Array
from .arcs import NODES, WEIGHTS, insert
from .radial import Quadrature, Quantile, core_quantile, law_quantile

_LOGITS = np.sinh(np.linspace(math.asinh(-60), math.asinh(700), 3000))
_EDGES = np.array(
    [-52, -37, -24, -14, -7, -2.5, 0, 2.5, 7, 14, 24, 37, *np.arange(7, 27, 1.2) ** 2]
)
# Each cut adds an edge, and a graded mesh after it if the previous cut is close.
_NEAREST, _GRADING, _EDGES_PER_CUT = 1e-6, 12.0, 7


class RadialLaw(NamedTuple):
    """The law of ρ: a cubic spline of ln ρ in the probability's logit, or else point masses."""

    logits: Array  # The spline's knots; none for atoms.
    coefficients: Array  # Of ln ρ, along (piece, falling power).
    panels: Array  # The logits at their edges.
    atoms: Array  # Rows of radii and of masses.


class RingRule(NamedTuple):
    """A law of ρ, with buffers for the rule that `write_rings` makes of it."""

    law: RadialLaw
    cuts: Array  # The radii at which the integrand is not smooth, for the caller to fill.
    edges: Array
    radii: Array
    masses: Array


def allocate_rule(law: RadialLaw, cuts: int) -> RingRule:
    """Allocate the buffers of a rule with at most ``cuts`` breakpoints."""
    edges = law.panels.size + cuts * _EDGES_PER_CUT + 1
    size = max(edges * NODES.size, law.atoms.shape[1])
    return RingRule(law, np.empty(cuts), np.empty(edges), np.empty(size), np.empty(size))


@kernel
def radius_at(law: RadialLaw, logit: float) -> float:
    """Return the quantile of ρ."""
    logit = min(max(logit, law.logits[0]), law.logits[-1])
    piece, beyond = 0, law.logits.size - 1
    while beyond - piece > 1:
        middle = (piece + beyond) // 2
        piece, beyond = (middle, beyond) if law.logits[middle] <= logit else (piece, middle)
    x, terms = logit - law.logits[piece], law.coefficients[piece]
    return math.exp(((terms[0] * x + terms[1]) * x + terms[2]) * x + terms[3])


@kernel
def _logit_at(law: RadialLaw, radius: float) -> float:
    low, high = law.panels[0], law.panels[-1]
    if not radius_at(law, low) < radius < radius_at(law, high):
        return math.nan
    for _ in range(56):
        middle = 0.5 * (low + high)
        low, high = (middle, high) if radius_at(law, middle) < radius else (low, middle)
    return high


@kernel
def write_rings(rings: RingRule, cut_count: int) -> int:
    """Write a rule with breakpoints at the increasing ``cuts[:cut_count]``. Return its size.

    Just past a breakpoint the integrand may have a square-root singularity, which the substitution
    λ = breakpoint + s² removes.
    """
    law, cuts, edges = rings.law, rings.cuts, rings.edges
    if not law.logits.size:
        for i in range(law.atoms.shape[1]):
            rings.radii[i], rings.masses[i] = law.atoms[0, i], law.atoms[1, i]
        return law.atoms.shape[1]
    count, previous = law.panels.size, math.nan
    for i in range(count):
        edges[i] = law.panels[i]
    for i in range(cut_count):
        cuts[i] = _logit_at(law, cuts[i])
        count, offset = insert(edges, count, cuts[i]), _GRADING * (cuts[i] - previous)
        while _NEAREST < offset < 1.0:
            count, offset = insert(edges, count, cuts[i] + offset), _GRADING * offset
        previous = cuts[i]
    for panel in range(count - 1):
        anchor = -1e3
        for i in range(cut_count):
            anchor = cuts[i] if cuts[i] <= edges[panel] else anchor
        low, high = math.sqrt(edges[panel] - anchor), math.sqrt(edges[panel + 1] - anchor)
        width = (edges[panel + 1] - edges[panel]) / (high + low)
        for i in range(NODES.size):
            offset = 0.5 * width * (1.0 + NODES[i])
            logit = edges[panel] + offset * (2.0 * low + offset)
            odds, at = math.exp(-abs(logit)), panel * NODES.size + i
            rings.radii[at] = radius_at(law, logit)
            rings.masses[at] = WEIGHTS[i] * width * (low + offset) * odds / (1.0 + odds) ** 2
    return (count - 1) * NODES.size


@kernel
def negligible(rings: RingRule, ring: int, term: float, total: float) -> bool:
    """Tell whether a sum over the rings may end at this one, far out in the tail."""
    falling = ring > NODES.size and rings.masses[ring] < 1e-3 * rings.masses[ring - NODES.size]
    return rings.law.logits.size > 0 and falling and abs(term) < 1e-15 * abs(total)


@allocating
def _rules_cut_at(rings: RingRule, radii: Array) -> tuple[Array, Array]:
    """Return the nodes and masses of a rule for each of the radii, which is cut there."""
    shape = (radii.size, rings.radii.size)
    nodes, masses = np.ones(shape), np.zeros(shape)
    for row in range(radii.size):
        rings.cuts[0] = radii[row]
        for i in range(write_rings(rings, 1)):
            nodes[row, i], masses[row, i] = rings.radii[i], rings.masses[i]
    return nodes, masses


def _atoms(rule: Quadrature) -> RadialLaw:
    return RadialLaw(np.empty(0), np.empty((0, 4)), np.empty(0), np.array(rule))


def _panels(log_radius: Callable[[Array], Array]) -> Array:
    """Halve the usual panels where the law's density has a kink."""

    def means(low: Array, high: Array) -> Array:
        logits = low[:, None] + np.outer(high - low, NODES + 1) / 2
        terms = np.exp(log_radius(logits) + log_expit(logits) + log_expit(-logits))
        return terms @ WEIGHTS * (high - low)

    edges = _EDGES
    while True:
        low, middle, high = edges[:-1], (edges[:-1] + edges[1:]) / 2, edges[1:]
        whole = means(low, high)
        rough = np.abs(means(low, middle) + means(middle, high) - whole) > 1e-11 * whole.sum()
        if not rough.any() or edges.size > 3 * _EDGES.size:
            return edges
        edges = np.union1d(edges, middle[rough])


def _spline(logits: Array, radii: Array) -> RadialLaw:
    from scipy.interpolate import CubicSpline

    # Quantiles give out in the far tails, or stop moving at the end of a bounded law.
    usable = np.isfinite(logits) & np.isfinite(radii) & (radii > 0)
    logits, radii = logits[usable], radii[usable]
    rising = np.diff(np.maximum.accumulate(logits), prepend=-np.inf) > 1e-4
    spline = CubicSpline(logits[rising], np.log(radii[rising]))
    panels = _panels(lambda logit: spline(np.clip(logit, spline.x[0], spline.x[-1])))
    return RadialLaw(spline.x, np.ascontiguousarray(spline.c.T), panels, np.empty((2, 0)))


def _quantiles(quantile: Quantile) -> Array:
    with np.errstate(all="ignore"):
        return quantile(expit(_LOGITS), expit(-_LOGITS))


def _law_rings(law: Law) -> RadialLaw:
    quantiles = _quantiles(law_quantile(law))
    if hasattr(law.frozen, "pdf"):
        return _spline(_LOGITS, quantiles)
    values = np.unique(quantiles[np.isfinite(quantiles)])
    values = np.arange(values[0], values[-1] + 0.5)
    return _atoms(Quadrature(values, law.frozen.pmf(values)))


@functools.lru_cache(maxsize=256)
def radial_law(distribution: Spherical, dimension: int) -> RadialLaw:
    """Tabulate the law of ρ, which is the stretch times the length of the core in the plane."""
    stretch, gaussian = distribution.stretch(dimension), distribution.gaussian_core
    if not gaussian and dimension == 2:
        if isinstance(stretch, Law):
            return _law_rings(stretch)
        return _atoms(Quadrature(np.array([stretch]), np.ones(1)))
    core = _quantiles(core_quantile(gaussian, dimension))
    if not isinstance(stretch, Law):
        return _spline(_LOGITS, stretch * core)
    # Any radii that span the law will do, since each is given its true probability.
    law = _law_rings(stretch)
    if law.logits.size:
        radii = core * [radius_at(law, logit) for logit in _LOGITS]
    else:
        radii = core * np.geomspace(law.atoms[0][law.atoms[0] > 0][0], law.atoms[0, -1], core.size)
    nodes, masses = _rules_cut_at(allocate_rule(law, 1), radii)
    with np.errstate(all="ignore"):
        squares = (radii[:, None] / nodes) ** 2
        log_above = (
            -squares / 2 if gaussian else (dimension / 2 - 1) * np.log1p(-squares.clip(0, 1))
        )
        below, above = (np.vecdot(masses, p) for p in (-np.expm1(log_above), np.exp(log_above)))
        return _spline(np.log(below) - np.log(above), radii)
