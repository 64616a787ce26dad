"""Families of cases for the statements about single points."""

import dataclasses
import math
from collections.abc import Iterator
from math import pi

from numpy.random import Generator
from scipy.optimize import brentq

from ..problem.activations import PAPER_ACTIVATIONS
from .first_principles import Circles, PairPoint, Point, Weight

# A point is far cheaper than a run, so there are this many for each.
_PER_CASE = 10


def log_uniform(rng: Generator, low: float, high: float) -> float:
    """Draw evenly on a log scale, and round so that the case can be typed in again."""
    return float(f"{math.exp(rng.uniform(math.log(low), math.log(high))):.3g}")


def signed_angle(rng: Generator, low: float = -pi, high: float = pi) -> float:
    """Draw an angle uniformly, to four decimals."""
    return math.trunc(1e4 * rng.uniform(low, high)) / 1e4


def _law(rng: Generator) -> Circles:
    scale = log_uniform(rng, 0.3, 10)
    return Circles.of(*(log_uniform(rng, scale / 3, scale) for _ in range(rng.integers(1, 3))))


def _weight(rng: Generator, low: float = -pi, high: float = pi) -> Weight:
    return Weight(signed_angle(rng, low, high), log_uniform(rng, 0.02, 20))


def anywhere(rng: Generator, count: int) -> Iterator[Point]:
    """Yield linear predictors of any angle, norm, distribution, depth and learning rate."""
    yield Point(Circles.of(5), Weight(pi / 3, 1 / pi))
    for _ in range(_PER_CASE * count):
        yield Point(_law(rng), _weight(rng), int(rng.integers(2, 9)), log_uniform(rng, 0.01, 30))


def at_angle(point: Point, angle: float) -> Point:
    """Return the point at another angle."""
    return dataclasses.replace(point, w=Weight(angle, point.w.norm))


def on_the_axis(rng: Generator, count: int) -> Iterator[Point]:
    """Yield multiples of the target, of either sign."""
    for point in anywhere(rng, count):
        yield at_angle(point, rng.choice([0.0, pi]))


def at_the_turn(rng: Generator, count: int) -> Iterator[Point]:
    """Yield points at which the norm stands still."""
    for point in anywhere(rng, count):
        yield at_angle(point, brentq(lambda angle, p=point: at_angle(p, angle).growth, 0, pi))


def far_on_unit_circle(rng: Generator, count: int) -> Iterator[Point]:
    """Yield acute points with ‖w‖ sin θ from 2 up, most of them near 2, where N(w) is largest."""
    for _ in range(_PER_CASE * count):
        angle = log_uniform(rng, 0.02, 1.5)
        yield Point(Circles.of(1), Weight(angle, (2 + log_uniform(rng, 1e-4, 3)) / math.sin(angle)))


def _within_one_step(rng: Generator, inputs: Circles) -> Point:
    norm = math.floor(1e4 * math.sqrt(rng.uniform()) * inputs.c1 / inputs.c2) / 1e4
    return Point(inputs, Weight(signed_angle(rng), norm), rate=log_uniform(rng, 0.1, 100))


def small(rng: Generator, count: int) -> Iterator[Point]:
    """Yield the small starts of Appendix A.1, ‖w‖ ≤ c1/c2, with η₊ as their rate."""
    for _ in range(_PER_CASE * count):
        yield _within_one_step(rng, _law(rng))


def small_gaussian(rng: Generator, count: int) -> Iterator[Point]:
    """Yield such starts on the standard Gaussian."""
    inputs = Circles.gaussian()
    yield Point(inputs, Weight(math.atan2(0.1, 0.79), math.hypot(0.1, 0.79)), rate=30)
    for _ in range(_PER_CASE * count):
        yield _within_one_step(rng, inputs)


def pairs(rng: Generator, count: int) -> Iterator[PairPoint]:
    """Yield two neurons anywhere in the plane, with any activation."""
    for _ in range(_PER_CASE * count):
        neuron, activation = int(rng.integers(1, 3)), str(rng.choice(list(PAPER_ACTIVATIONS)))
        yield PairPoint(_law(rng), _weight(rng), _weight(rng), neuron, activation)


def pairs_on_the_axis(rng: Generator, count: int) -> Iterator[PairPoint]:
    """Yield pairs whose chosen neuron is parallel to the target."""
    for pair in pairs(rng, count):
        own = Weight(rng.choice([0.0, pi]), pair.own.norm)
        first, second = (own, pair.other) if pair.neuron == 1 else (pair.other, own)
        yield dataclasses.replace(pair, first=first, second=second)


def wide_pairs(rng: Generator, count: int) -> Iterator[PairPoint]:
    """Yield ReLU neurons on one side of the target, with θ2 ≥ θ1 + π/2."""
    yield PairPoint(Circles.of(5), Weight(math.radians(30), 1), Weight(math.radians(165), 20))
    for _ in range(_PER_CASE * count):
        first = _weight(rng, 0, pi / 2)
        second = _weight(rng, first.angle + pi / 2, pi)
        yield PairPoint(_law(rng), first, second, int(rng.integers(1, 3)))
