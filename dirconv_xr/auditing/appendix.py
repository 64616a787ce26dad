"""The audit's checks of the statements that only the paper's appendices make."""

import math
from collections.abc import Iterator
from math import pi
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import stats
from scipy.special import expit

from . import path_cases, point_cases
from .first_principles import TARGET, PairPoint, Point
from .path_cases import from_claim
from .statement import Comparison, Statement, Trial, at_least, at_most, equal


class _NormalStart(NamedTuple):
    kappa: float
    tau: float
    c0: float
    rate: float

    def __str__(self) -> str:
        return f"κ = {self.kappa:g}, τ = {self.tau:g}, c0 = {self.c0:g}, η₊ = {self.rate:g}"


def _normal_starts(rng: Generator, count: int) -> Iterator[_NormalStart]:
    for _ in range(count):
        kappa, tau, c0 = (point_cases.log_uniform(rng, 0.1, 3) for _ in range(3))
        yield _NormalStart(kappa, tau, c0, rng.uniform(0.5, 1) * kappa * pi / (c0 * (1 + pi)))


def _safe_radius(c0: float, rate: float) -> float:
    """Return the paper's R1 = η₊·c0·(1 + 1/π), the least v·w of a safe start."""
    return rate * c0 * (1 + 1 / pi)


def _starts_safe(case: _NormalStart) -> list[Comparison]:
    ratio = case.kappa / case.tau
    chance = stats.norm.sf(_safe_radius(case.c0, case.rate), scale=case.tau)
    return [
        at_least("P(v·w ≥ R1)", chance, stats.norm.sf(ratio)),
        at_least("1 - Φ(κ/τ)", stats.norm.sf(ratio), 0.5 - ratio / math.sqrt(2 * pi)),
    ]


def _lands_safe(p: Point, first_rate: float) -> Comparison:
    name = f"with η₊ = {p.rate:g} and η0 = {first_rate:.6g}, v·w(1)"
    return at_least(name, p.step(first_rate) @ TARGET, _safe_radius(p.inputs.c0, p.rate))


def _general_step(p: Point) -> Comparison:
    return _lands_safe(p, 4 * _safe_radius(p.inputs.c0, p.rate) / p.inputs.c1 + 4 / p.inputs.c2)


def _starts_small(dimension: int) -> Comparison:
    """Read "with high probability" as a chance of failure that falls exponentially with d."""
    log_chance = stats.chi2.logsf(2 / pi, dimension, scale=1 / (dimension * pi))
    return at_most("in that dimension, ln P(‖w‖ > √(2/π))/d", log_chance / dimension, -0.1)


def _lemma8(p: Point) -> Comparison:
    after = p.step(p.rate)
    formula = (p.w.unit @ after) ** 2 + (p.inputs.c0 * p.rate * p.w.sin / pi) ** 2
    return equal(f"at η = {p.rate:g}, ‖w(n+1)‖²", after @ after, formula)


def _lemma9(p: Point) -> Comparison:
    x, mass = p.inputs.rule(p.w.unit)
    margin = np.sign(x @ TARGET) * (x @ p.w.vector)
    speed = 2 / p.depth * p.w.norm ** (2 / p.depth - 1) * (p.w.unit @ p.velocity(p.depth))
    return equal(f"at depth {p.depth}, the speed", speed, mass @ (2 * margin * expit(-margin)))


def _lemma10(p: Point) -> Comparison:
    return at_most("‖w‖ sin θ", p.w.norm * p.w.sin, 2 * math.log(4 * pi / p.w.angle + 1))


def _turns_to_goal(p: PairPoint) -> Comparison:
    return at_least("the speed of the cosine to its goal", p.turn / p.own.norm, 0)


def _opening(p: PairPoint) -> float:
    """Return r_i sin(θ2 - θ1)."""
    return p.own.norm * math.sin(p.second.angle - p.first.angle)


def _condition8_printed(p: PairPoint) -> bool:
    """Tell whether Proposition 8's condition holds, as the paper prints it."""
    return _opening(p) <= math.log(2 * math.exp(p.own.norm * p.own.sin) - 1)


def _condition8(p: PairPoint) -> bool:
    """Tell whether the corrected condition of Proposition 8 holds."""
    mean = p.inputs.masses @ (np.logaddexp(0, _opening(p) * p.inputs.radii) - math.log(2))
    return float(mean) <= p.inputs.c0 * p.own.norm * p.own.sin


STATEMENTS = (
    Statement(
        "lemma8",
        "Lemma 8",
        "A step of GD moves w across itself by c0 η sin θ/π.",
        Trial(point_cases.anywhere, _lemma8),
    ),
    Statement(
        "appendix_a1_normal",
        "Appendix A.1, a normal start",
        "With small rates, a normal start has v·w ≥ R1 with probability 1/2 - κ/(τ√(2π)) or more.",
        Trial(_normal_starts, _starts_safe),
    ),
    Statement(
        "appendix_a1_general",
        "Appendix A.1, a large first step",
        "From ‖w‖ ≤ c1/c2, a first rate of 4 R1/c1 + 4/c2 gives v·w(1) ≥ R1.",
        Trial(point_cases.small, _general_step),
    ),
    Statement(
        "appendix_a1_step",
        "Appendix A.1, the Gaussian first step",
        "For the standard Gaussian, a first rate of 7η₊ + 4 is enough.",
        Trial(point_cases.small_gaussian, lambda p: _lands_safe(p, 7 * p.rate + 4)),
        Trial(point_cases.small_gaussian, lambda p: _lands_safe(p, (2 * pi + 2) * p.rate + 4)),
        "The first rate must be (2π + 2)η₊ + 4.",
    ),
    Statement(
        "appendix_a1_small",
        "Appendix A.1, a small start",
        "A normal start of variance 1/(dπ) has ‖w‖ ≤ √(2/π) with high probability.",
        Trial(lambda rng, count: rng.integers(2, 1000, count), _starts_small),
    ),
    Statement(
        "lemma9",
        "Lemma 9",
        "‖w‖^(2/N) changes at the speed 2N(w).",
        Trial(point_cases.anywhere, _lemma9),
    ),
    Statement(
        "proposition6",
        "Proposition 6",
        "Where a deep network's norm stands still, cos θ does not fall.",
        Trial(point_cases.at_the_turn, lambda p: at_least("(cos θ)'", p.cosine_speed(p.depth), 0)),
    ),
    from_claim("corollary2", "Corollary 2", path_cases.pair_runs),
    Statement(
        "proposition7",
        "Proposition 7",
        "For a neuron parallel to v, the cosine to v stands still.",
        Trial(point_cases.pairs_on_the_axis, lambda p: equal("the turning force", p.turn, 0)),
    ),
    Statement(
        "lemma10",
        "Lemma 10",
        "On the unit circle, N(w) > 0 and ‖w‖ sin θ ≥ 2 give ‖w‖ sin θ ≤ 2 ln(4π/θ + 1).",
        Trial(point_cases.far_on_unit_circle, _lemma10, lambda p: p.growth > 0),
    ),
    Statement(
        "proposition8",
        "Proposition 8",
        "If θ2 ≥ θ1 + π/2 on one side, neuron i turns to its goal when "
        "r_i sin(θ2 - θ1) ≤ ln(2 exp(r_i sin θ_i) - 1).",
        Trial(point_cases.wide_pairs, _turns_to_goal, _condition8_printed),
        Trial(point_cases.wide_pairs, _turns_to_goal, _condition8),
        "The condition is E ln((1 + exp(r_i ρ sin(θ2 - θ1)))/2) ≤ c0 r_i sin θ_i.",
    ),
)
