"""The statements of Section 4, about deep linear networks."""

from math import pi

import numpy as np

from ..problem.starts import Polar
from ..theory.catalogue import CLAIMS
from . import path_cases, point_cases
from .first_principles import Point
from .orders import Order, grows_as
from .path_cases import Path, from_claim
from .shallow import converges, keeps_growing
from .statement import Comparison, Statement, Trial, at_least, equal, positive

# The two phases have a mistake each, so each is judged alone.
_BEFORE_TURN = CLAIMS["theorem5_lower"].narrowed(
    "theorem5_lower",
    "Until the turning time T, u grows at least as ln t.",
    {"t ≤ T": lambda run: run.t <= run["turning_time"]},
)
_AFTER_TURN = CLAIMS["theorem5_lower"].narrowed(
    "theorem5_late",
    "After the turning time T, u grows at least linearly.",
    {"t > T": lambda run: run.t > run["turning_time"]},
)


def _lemma4(p: Point) -> Comparison:
    formula = p.inputs.c0 * p.w.sin**2 / pi * p.w.norm ** (1 - 2 / p.depth)
    return equal(f"at depth {p.depth}, (cos θ)'", p.cosine_speed(p.depth), formula)


def _deeper_is_nearer(path: Path) -> Comparison:
    cosines = np.cos(path["angle"][:, -1])
    listed = ", ".join(f"{cosine:.4f}" for cosine in cosines)
    return at_least(f"cos θ is {listed}; its least rise with depth", np.diff(cosines).min(), 0)


def _depth_follows_norm(p: Point) -> Comparison:
    gain = p.cosine_speed(p.depth + 1) - p.cosine_speed(p.depth)
    return at_least("one more layer's gain in (cos θ)', times ‖w‖ - 1", gain * (p.w.norm - 1), 0)


def _sinks(path: Path) -> list[Comparison]:
    return [
        equal("the least angle", path["angle"].min(), pi),
        positive("the last norm", path["norm"][-1]),
        at_least("the fall of the norm over the last decade", np.divide(*path["norm"][-2:]), 2),
    ]


def _norm_grows_as(path: Path, order: Order) -> Comparison:
    return grows_as("‖w‖", path["time"][1:], path["norm"][1:], order)


def _power_of_depth(path: Path) -> Comparison:
    depth = path["depth"]
    return _norm_grows_as(path, lambda t: t ** (depth / (depth + 2)))


STATEMENTS = (
    Statement(
        "lemma4",
        "Lemma 4",
        "(cos θ)' = (c0/π) sin²θ ‖w‖^(1 - 2/N).",
        Trial(point_cases.anywhere, _lemma4),
    ),
    from_claim("lemma5_upper", "Lemma 5, upper bound", path_cases.deep_flows),
    from_claim("lemma5_lower", "Lemma 5, lower bound", path_cases.deep_flows),
    from_claim(_BEFORE_TURN, "Theorem 5, lower bound", path_cases.deep_flows, "α = 2/((N - 2)π)."),
    from_claim(
        _AFTER_TURN,
        "Theorem 5, lower bound after T",
        path_cases.deep_flows,
        "A2 = 2 c0 ‖w(T)‖^(1 - 2/N)/π.",
    ),
    from_claim(
        "theorem5_upper", "Theorem 5, upper bound", path_cases.deep_flows, "E = -2 ln tan(θ(0)/2)."
    ),
    Statement(
        "remark6",
        "Remark 6",
        "The deeper the network, the faster cos θ converges.",
        Trial(path_cases.flows_by_depth, _deeper_is_nearer),
        Trial(point_cases.anywhere, _depth_follows_norm),
        "Depth speeds the turn where ‖w‖ > 1, and slows it where ‖w‖ < 1.",
    ),
    Statement(
        "remark6_opposite",
        "Remark 6, opposite starts",
        "From θ = π the angle stays, and w tends to the origin without reaching it.",
        Trial(
            path_cases.long_flows(
                range(3, 7), lambda rng: Polar(pi, point_cases.log_uniform(rng, 0.1, 10))
            ),
            _sinks,
        ),
        limit=True,
    ),
    Statement(
        "remark7_limit",
        "Remark 7, the limit",
        "From any other start, cos θ → 1 and ‖w‖ → ∞.",
        Trial(
            path_cases.long_deep_flows, lambda path: [converges(path), keeps_growing(path["norm"])]
        ),
        limit=True,
    ),
    Statement(
        "remark7",
        "Remark 7",
        "In the end ‖w‖ grows as ln t.",
        Trial(path_cases.long_deep_flows, lambda path: _norm_grows_as(path, np.log)),
        Trial(path_cases.long_deep_flows, _power_of_depth),
        "It grows as t^(N/(N + 2)), if x1 has a finite density at 0.",
    ),
)
