"""The statements of Section 3, about one linear layer."""

import dataclasses
import math
from collections.abc import Iterator
from math import pi
from typing import NamedTuple

import numpy as np
from numpy.linalg import norm
from numpy.random import Generator
from scipy import stats
from scipy.special import beta, expit

from ..problem.starts import Polar
from ..theory.linear import sum_minus, sum_plus
from . import path_cases, point_cases
from .first_principles import TARGET, Point, Weight
from .orders import Row, sums_grow
from .path_cases import Path, from_claim
from .statement import Comparison, Statement, Trial, at_least, at_most, equal, positive

_MEAN_LENGTHS = {
    "unit sphere": lambda d: 1.0,
    "unit ball": lambda d: d / (d + 1),
    "standard Gaussian": lambda d: stats.chi.mean(d),
}


class _Space(NamedTuple):
    inputs: str
    dimension: int

    def c0(self, d: int) -> float:
        """Return E ρ. On the unit sphere ρ² has the law Beta(1, d/2 - 1)."""
        share = 1.0 if d == 2 else beta(1.5, d / 2 - 1) / beta(1, d / 2 - 1)
        return _MEAN_LENGTHS[self.inputs](d) * share

    def __str__(self) -> str:
        return f"{self.inputs}, d = {self.dimension}"


def _spaces(rng: Generator, count: int) -> Iterator[_Space]:
    for dimension in (3, *rng.integers(4, 200, count)):
        yield from (_Space(inputs, dimension) for inputs in _MEAN_LENGTHS)


def _same_c0(space: _Space) -> Comparison:
    return equal("c0", space.c0(space.dimension), space.c0(2))


def _proposition1(p: Point) -> list[Comparison]:
    far = dataclasses.replace(p, w=Weight(0, 100 / p.inputs.c0))
    return [
        at_most("‖∇L‖", float(norm(p.force)), p.inputs.c0),
        at_most("the greatest curvature", p.curvatures[-1], p.inputs.c2 / 4),
        at_least("the least curvature", p.curvatures[0], 0),
        at_most("the least curvature at 100 v/c0", far.curvatures[0], 1e-4 * p.inputs.c2),
    ]


def _proposition3(p: Point) -> list[Comparison]:
    x, mass = p.inputs.rule()
    size = np.abs(x[:, 0])
    formula = mass @ (size * expit(-p.w.norm * p.w.cos * size)) * TARGET
    return [
        equal("the distance from the formula", float(norm(p.force - formula)), 0),
        at_most(
            "‖∇L‖ one radian on",
            float(norm(point_cases.at_angle(p, p.w.angle + 1).force)),
            p.inputs.c0,
        ),
    ]


def _lemma1(p: Point) -> list[Comparison]:
    residual = p.w.across(p.force - p.inputs.c0 / pi * TARGET)
    return [
        equal("the turning force", p.w.across(TARGET) @ p.force, p.inputs.c0 * p.w.sin**2 / pi),
        equal("the residual across w", float(norm(residual)), 0),
    ]


def _lemma2_3(p: Point) -> list[Comparison]:
    return [
        at_least("N at half the angle", point_cases.at_angle(p, p.w.angle / 2).growth, p.growth),
        positive("N at θ = 0", point_cases.at_angle(p, 0).growth),
    ]


def _lemma2_4(p: Point) -> Comparison:
    return positive(f"with N(w) = {p.growth:.10g}, N(w) cos θ", p.growth * p.w.cos)


def _largest_delta(p: Point) -> float:
    """Solve Remark 3's ‖w‖ = η c0 + (1 + δ) c0 η/(2π) for δ."""
    return 2 * pi * (p.w.norm / (p.rate * p.inputs.c0) - 1) - 1


def _remark3(p: Point) -> Comparison:
    after = p.step(p.rate)
    needed = (1 + _largest_delta(p)) * p.inputs.c0 * p.rate * p.w.cos / pi
    return at_least(f"at η = {p.rate:g}, (1)'s left side", norm(after) + p.w.unit @ after, needed)


def keeps_growing(norms: np.ndarray) -> Comparison:
    """Test for unbounded growth: the last decade adds no less than the one before it."""
    before, last = np.diff(norms[-3:])
    return positive("the last decade's gain in norm, less the one before", min(last - before, last))


def converges(path: Path) -> Comparison:
    """Test that the gap gets below 1e-12."""
    return at_most("the least log_gap", path["log_gap"].min(), math.log(1e-12))


def _remark1_axis(path: Path) -> list[Comparison]:
    return [equal("the last angle", path["angle"][-1], 0), keeps_growing(path["norm"])]


def _on_the_axis(rng: Generator) -> Polar:
    return Polar(rng.choice([0, pi]), rng.choice([0, 1, 1]) * point_cases.log_uniform(rng, 0.1, 10))


# A bounded sum is a constant less a falling power.
_SUMMABLE = Row(-1.5, lambda n: -(n**-0.5))
_GEOMETRIC = Row(None, lambda n: n)
_REMARK2 = (
    _GEOMETRIC,
    *(Row(power, np.sqrt) for power in (1, 0, -0.25)),
    Row(-0.5, lambda n: np.sqrt(n / np.log(n))),
    Row(-0.75, lambda n: n**0.25),
    Row(-1, np.log),
    _SUMMABLE,
)
_REMARK4 = (
    _GEOMETRIC,
    *(Row(power, np.sqrt) for power in (1, 0)),
    Row(-0.25, lambda n: n**0.375),
    Row(-0.5, lambda n: n**0.25),
    Row(-1, lambda n: np.sqrt(np.log(n))),
    _SUMMABLE,
)

STATEMENTS = (
    Statement(
        "proposition1",
        "Proposition 1",
        "L is Lipschitz, smooth and convex, but not strongly convex.",
        Trial(point_cases.anywhere, _proposition1),
    ),
    from_claim("proposition2", "Proposition 2", path_cases.shallow_runs),
    Statement(
        "proposition2_unbounded",
        "Proposition 2, the norm",
        "‖w‖ is unbounded.",
        Trial(path_cases.long_flows([1]), lambda path: keeps_growing(path["norm"])),
        limit=True,
    ),
    Statement(
        "proposition3",
        "Proposition 3",
        "‖∇L‖ ≤ c0, and ∇L(rv) = -E[|x1|/(1 + exp(r|x1|))]·v.",
        Trial(point_cases.on_the_axis, _proposition3),
    ),
    Statement(
        "remark1_axis",
        "Remark 1, starts on the axis",
        "From a multiple of v, w stays on that line and goes to +∞·v.",
        Trial(path_cases.long_flows([1], _on_the_axis), _remark1_axis),
        limit=True,
    ),
    Statement(
        "remark1",
        "Remark 1",
        "c0 does not depend on the dimension.",
        Trial(_spaces, _same_c0),
        Trial(_spaces, _same_c0, lambda space: space.inputs == "standard Gaussian"),
        "Only if the law of the first two coordinates does not, as for the Gaussian.",
    ),
    Statement(
        "lemma1", "Lemma 1", "Across w, -∇L equals (c0/π)·v.", Trial(point_cases.anywhere, _lemma1)
    ),
    Statement(
        "lemma2_1",
        "Lemma 2(1)",
        "N(w) ≤ 0.3.",
        Trial(point_cases.anywhere, lambda p: at_most("N(w)", p.growth, 0.3)),
    ),
    Statement(
        "lemma2_2",
        "Lemma 2(2)",
        "N(w) ≤ 0 if θ ≥ π/2.",
        Trial(point_cases.anywhere, lambda p: at_most("N(w)", p.growth, 0), lambda p: p.w.cos <= 0),
    ),
    Statement(
        "lemma2_3",
        "Lemma 2(3)",
        "At a fixed norm and θ ≤ π/2, N(w) rises as θ falls, and ends above 0.",
        Trial(point_cases.anywhere, _lemma2_3, lambda p: p.w.cos >= 0),
    ),
    Statement(
        "lemma2_4",
        "Lemma 2(4)",
        "N(w) has the sign of cos θ if ‖w‖ ≤ 2|cos θ|/π.",
        Trial(point_cases.anywhere, _lemma2_4, lambda p: pi * p.w.norm <= 2 * abs(p.w.cos)),
        Trial(
            point_cases.anywhere,
            _lemma2_4,
            lambda p: pi * p.w.norm <= 4 * p.inputs.c0 * abs(p.w.cos) / p.inputs.c2,
        ),
        "The radius is 4 c0 |cos θ|/(π c2).",
    ),
    Statement(
        "lemma3",
        "Lemma 3",
        "Where the norm stands still, cos θ does not fall.",
        Trial(point_cases.at_the_turn, lambda p: at_least("(cos θ)'", p.cosine_speed(1), 0)),
    ),
    from_claim("theorem1", "Theorem 1", path_cases.shallow_flows),
    from_claim("theorem2", "Theorem 2", path_cases.shallow_descents),
    Statement(
        "remark2",
        "Remark 2",
        "S_n^- < n, with the listed order for each kind of learning rate.",
        sums_grow(sum_minus, _REMARK2),
    ),
    from_claim("theorem3", "Theorem 3", path_cases.shallow_descents),
    Statement(
        "remark3",
        "Remark 3",
        "Condition (1) holds if ‖w‖ ≥ η c0 + (1 + δ) c0 η/(2π).",
        Trial(point_cases.anywhere, _remark3, lambda p: _largest_delta(p) > 0),
    ),
    Statement(
        "remark4",
        "Remark 4",
        "S_n^+ < n, with the listed order for each kind of learning rate.",
        sums_grow(lambda run: sum_plus(run, run.r0), _REMARK4),
    ),
    Statement(
        "theorem4",
        "Theorem 4",
        "With rates between two positive limits, cos θ → 1 along a subsequence.",
        Trial(path_cases.bounded_descents, converges),
        limit=True,
    ),
    Statement(
        "theorem4_rate",
        "Theorem 4, the rate",
        "Along that subsequence the convergence is linear.",
        "Any sequence that tends to 0 has such a subsequence, so this gives no rate in n.",
    ),
    Statement(
        "remark5",
        "Remark 5",
        "The direction converges even with a rate above 2/β.",
        Trial(path_cases.large_step_descents, converges),
        limit=True,
    ),
    from_claim("corollary1", "Corollary 1", path_cases.shallow_descents),
)
