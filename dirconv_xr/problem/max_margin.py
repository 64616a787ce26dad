"""The greatest margin of a linear predictor without a bias, and where plain descent leads.

With two classes ``outputs`` is 1 and the labels are ±1. With K > 2 it is K, the labels are the
classes' indices, and a point's margin is its own score less the greatest other. Either way each
margin is a product z·w with the flat weights. Few of them bind, so the programs are solved by
constraint generation: on a working set, which the most violated constraints join.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from ..compiling.threads import serial_blas
from ..values.errors import BadValueError
from ..values.rules import Array
from . import logistic_regression, margin_programs

Indices = NDArray[np.intp]

NORMS = ("l1", "l2", "linf", "spectral")
NOT_SEPARABLE = "no plane through the origin separates the classes"
# The most constraints that can bind, and that number times the weights', for which a solver ends
# within minutes.
_LIMITS = {
    "l2": (2048, 2**26),
    "l1": (1024, 2**22),
    "linf": (1024, 2**22),
    "spectral": (1024, 2**20),
}
# Vectors cancel if their sum is this small beside their lengths.
_CANCELLED = 1e-12


class MaxMargin(NamedTuple):
    """The greatest margin over the unit ball of a norm. Without one, NaN and the ``reason``."""

    margin: float
    # Flat, of ℓ2 length 1. Only in ℓ2 is it sure to be the only one.
    direction: Array
    # The indices of the points that have the least margin along the direction.
    support: Indices
    reason: str = ""


class Constraints:
    """The vectors z, one for each point and rival class, in units of the greatest entry."""

    def __init__(self, inputs: Array, labels: Array, outputs: int) -> None:
        self.inputs, self.labels, self.outputs = inputs, labels, outputs
        self.unit = max(inputs.max(), -inputs.min()) or 1.0
        self.rivals = max(outputs - 1, 1)
        self.count, self.size = len(inputs) * self.rivals, outputs * inputs.shape[1]
        self.batch = max(self.size // 2, 64)

    def _classes(self, indices: Indices) -> tuple[Indices, Indices, Indices]:
        points, offsets = np.divmod(indices, self.rivals)
        own = self.labels[points].astype(np.intp)
        return points, own, (own + 1 + offsets) % self.outputs

    def rows(self, indices: Indices) -> Array:
        """Return some of the vectors."""
        if self.outputs == 1:
            return self.inputs[indices] * self.labels[indices, None] / self.unit
        points, own, rival = self._classes(indices)
        signs = np.eye(self.outputs)[own] - np.eye(self.outputs)[rival]
        rows = signs[:, :, None] * (self.inputs[points, None] / self.unit)
        return rows.reshape(len(indices), self.size)

    def margins(self, weight: Array) -> Array:
        """Return z·w for every z."""
        if self.outputs == 1:
            return self.inputs @ weight * self.labels / self.unit
        scores = self.inputs @ weight.reshape(self.outputs, -1).T / self.unit
        points, own, rival = self._classes(np.arange(self.count))
        return scores[points, own] - scores[points, rival]

    def violated(self, margins: Array, working: Indices, tolerance: float) -> Indices:
        """Return the worst of the constraints whose margin is below all in the working set."""
        below = np.flatnonzero(margins < margins[working].min() * (1 - tolerance))
        return below[np.argsort(margins[below], kind="stable")[: self.batch]]


def _separate(
    constraints: Constraints, among: Indices, span: Array
) -> tuple[Array | None, Indices]:
    """Find the ℓ2 max-margin w of some constraints, orthogonal to the orthonormal rows of ``span``.

    Returns w and its support vectors, or else None and vectors with a positive sum in the span.
    """
    working = among[:: -(-len(among) // (2 * constraints.batch))]
    reached = 0.0
    while True:
        whole = constraints.rows(working)
        rows = whole - whole @ span.T @ span
        weights = margin_programs.hull_weights(rows)
        shares = weights * np.linalg.norm(whole, axis=1)
        if np.linalg.norm(weights @ rows) <= _CANCELLED * shares.sum() + 1e-15:
            return None, working[shares >= 1e-8 * shares.max()]
        weight = margin_programs.least_l2(rows[weights > 0])
        weight -= span @ weight @ span
        margins = np.full(constraints.count, np.inf)
        margins[among] = constraints.margins(weight)[among]
        if not len(violated := constraints.violated(margins, working, 1e-12)):
            return weight, working[weights > 0]
        # Slack constraints may leave as long as the norm rises, since no working set then recurs.
        if (norm := float(np.linalg.norm(weight))) > reached:
            order = np.argsort(np.where(weights > 0, 0.0, margins[working]), kind="stable")
            working = working[order[: np.count_nonzero(weights) + constraints.batch]]
            reached = norm
        working = np.append(working, violated)


def _generate(
    constraints: Constraints, start: Array, program: Callable[[Array], Array], tolerance: float
) -> Array:
    """Solve a program on all constraints, beginning with the tightest of the ℓ2 solution."""
    margins = constraints.margins(start)
    tightest = max(2 * np.count_nonzero(margins < 1 + 1e-6), constraints.batch)
    working = np.argsort(margins, kind="stable")[:tightest]
    while True:
        # The solvers' tolerances are absolute, so they work in units of the ℓ2 margin.
        weight = program(constraints.rows(working) * np.linalg.norm(start))
        if not len(
            violated := constraints.violated(constraints.margins(weight), working, tolerance)
        ):
            return weight
        working = np.append(working, violated)


def norm_of(weight: Array, outputs: int, norm: str) -> float:
    """Return a norm of flat weights. All but the spectral one are taken over the entries."""
    if norm == "spectral":
        return float(np.linalg.norm(weight.reshape(outputs, -1), 2))
    return float(np.linalg.norm(weight, {"l1": 1, "l2": 2, "linf": np.inf}[norm]))


def _sizes(shape: tuple[int, ...], outputs: int) -> tuple[int, int]:
    """Count the weights, and the constraints that may bind."""
    weights = outputs * shape[1]
    return weights, min(shape[0] * max(outputs - 1, 1), weights)


def solving_seconds(shape: tuple[int, ...], outputs: int) -> float:
    """Estimate the time for a separable set's margins. The linear programs take most of it."""
    weights, binding = _sizes(shape, outputs)
    return 0.0 if past_limit(shape, outputs, "l1") else 3e-8 * binding**2 * weights


def past_limit(shape: tuple[int, ...], outputs: int, norm: str) -> str:
    """Say why a set of this shape is too large for a norm's solver; empty if it is not."""
    weights, binding = _sizes(shape, outputs)
    most, entries = _LIMITS["l2" if norm == "spectral" and outputs == 1 else norm]
    if binding <= (most := min(most, entries // weights)):
        return ""
    return (
        f"the set is too large to solve for its {norm} margin: with {weights:,} weights, "
        f"{binding:,} constraints may bind, and the limit is {most:,}"
    )


def _unsolved(size: int, reason: str) -> MaxMargin:
    return MaxMargin(math.nan, np.full(size, np.nan), np.empty(0, np.intp), reason)


def _solution(constraints: Constraints, weight: Array, norm: str, tolerance: float) -> MaxMargin:
    direction = weight / np.linalg.norm(weight) + 0.0
    margins = constraints.margins(direction).reshape(-1, constraints.rivals).min(axis=1)
    support = np.flatnonzero(margins <= margins.min() * (1 + tolerance) + 1e-14)
    margin = margins.min() * constraints.unit / norm_of(direction, constraints.outputs, norm)
    return MaxMargin(float(margin), direction, support)


@serial_blas()
def solve(
    inputs: Array, labels: Array, outputs: int, norm: str, l2: MaxMargin | None = None
) -> MaxMargin:
    """Maximise the least margin over the unit ball of one of `NORMS`.

    Every norm starts from the solution in ℓ2, which may be passed if it is known.
    """
    constraints = Constraints(inputs, labels, outputs)
    if l2 is not None and l2.reason == NOT_SEPARABLE:
        return l2
    if reason := past_limit(inputs.shape, outputs, norm):
        return _unsolved(constraints.size, reason)
    if l2 is None:
        start, _ = _separate(
            constraints, np.arange(constraints.count), np.empty((0, constraints.size))
        )
        if start is None:
            return _unsolved(constraints.size, NOT_SEPARABLE)
        l2 = _solution(constraints, start, "l2", 1e-9)
    if norm == "l2" or (norm == "spectral" and outputs == 1):
        return l2
    programs: dict[str, tuple[Callable[[Array], Array], float]] = {
        "l1": (margin_programs.least_l1, 1e-12),
        "linf": (margin_programs.least_linf, 1e-12),
        "spectral": (functools.partial(margin_programs.least_spectral, outputs=outputs), 1e-9),
    }
    program, tolerance = programs[norm]
    try:
        weight = _generate(
            constraints, l2.direction * (constraints.unit / l2.margin), program, tolerance
        )
    except ArithmeticError as error:
        return _unsolved(constraints.size, f"the solver for the {norm} margin failed: {error}")
    return _solution(constraints, weight, norm, 1e3 * tolerance)


def support_shares(inputs: Array, labels: Array, outputs: int, direction: Array) -> Array:
    """Write the ℓ2 max-margin direction as a mixture of the binding z, as evenly as possible."""
    constraints = Constraints(inputs, labels, outputs)
    margins = constraints.margins(direction)
    rows = constraints.rows(np.flatnonzero(margins <= margins.min() * (1 + 1e-9) + 1e-14))
    shares = np.linalg.lstsq(rows.T, direction)[0]
    return shares / shares.sum()


def _not_in_span(constraints: Constraints, span: Array) -> Indices:
    """Find the vectors that do not lie in a span, by their products with a few that are normal."""
    probes = np.random.default_rng(0).standard_normal((4, constraints.size))
    whole, normal = (
        np.max([np.abs(constraints.margins(probe)) for probe in vectors], axis=0)
        for vectors in (probes, probes - probes @ span.T @ span)
    )
    return np.flatnonzero(normal > 1e-10 * whole)


@serial_blas()
def limit_direction(inputs: Array, labels: Array, outputs: int) -> Array:
    """Return the flat unit vector that plain descent of a linear model tends to.

    The constraints split into those that some w makes positive while none is negative, and the
    rest. The limit is the ℓ2 max-margin direction of the first kind, orthogonal to the span of the
    rest (Ji and Telgarsky, 2019). With none of the first kind the logistic loss has a minimiser,
    and the limit is that of least norm. It is NaN if that is 0, as it is for XOR.
    """
    if reason := past_limit(inputs.shape, outputs, "l2"):
        raise BadValueError(f"{reason}; give a target")
    constraints = Constraints(inputs, labels, outputs)
    span = np.empty((0, constraints.size))
    among = _not_in_span(constraints, span)
    while len(among):
        weight, cancelling = _separate(constraints, among, span)
        if weight is not None:
            return weight / np.linalg.norm(weight) + 0.0
        rows = constraints.rows(cancelling)
        rows /= np.linalg.norm(rows, axis=1, keepdims=True)
        span = linalg.orth(np.vstack([span, rows]).T, rcond=1e-11).T
        among = np.setdiff1d(np.intersect1d(among, _not_in_span(constraints, span)), cancelling)
    classes = (labels > 0 if outputs == 1 else labels).astype(np.intp)
    matrix = logistic_regression.minimiser(inputs, classes, max(outputs, 2)) * constraints.unit
    weight = matrix[1] if outputs == 1 else matrix.ravel()
    return weight / np.linalg.norm(weight) + 0.0 if weight.any() else weight + np.nan
