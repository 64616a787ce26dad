"""The basis that runs are followed in: the user's axes, or one of the span of the samples.

Each has the ``rows``, which are the samples times their labels, and the ``target``.
"""

from typing import NamedTuple

import numpy as np
import scipy.linalg

from ...compiling.register_blocks import rows_times
from ...problem.frame import length
from ...values.rules import Array

_ROUNDING = 1e-14


class UserAxes(NamedTuple):
    """The basis that changes nothing."""

    rows: Array
    target: Array

    def enter(self, start: Array) -> Array:
        """Return the coordinates of a start."""
        return start

    def leave(self, path: Array, start: Array) -> Array:
        """Return the weights of a run from that start, whose coordinates are the rows of a path."""
        return path


def _rest(vector: Array, vectors: Array) -> tuple[float, Array]:
    """Return the length and the direction of what orthonormal rows leave of a vector."""
    for _ in range(2):  # Rounding leaves some of it within their span.
        vector = vector - (vectors @ vector) @ vectors
    size = float(length(vector))
    return size, vector / (size or 1.0)


class Span(NamedTuple):
    """Orthonormal ``vectors`` that span the samples and the target, and one more for each run.

    Gradients lie in the span of the samples. So the rest of a start keeps its direction under any
    optimizer that is alike in all axes, and needs only one coordinate, the last.
    """

    rows: Array
    target: Array
    vectors: Array

    @classmethod
    def of(cls, rows: Array, target: Array) -> "Span":
        """Find the basis by QR. The samples become a triangle, whose longest row is put first."""
        # Sorting and pivoting keep the digits of small features (Cox and Higham, 1998).
        features = np.argsort(-np.abs(rows).max(axis=0), kind="stable")
        q, r, _ = scipy.linalg.qr(rows[:, features].T, mode="economic", pivoting=True)
        vectors = np.zeros((len(rows) + 1, target.size))
        vectors[:-1, features] = q.T
        size, direction = _rest(target, vectors)
        vectors[-1] = direction if size > _ROUNDING else 0.0
        return cls(np.pad(r.T[::-1], [(0, 0), (0, 2)]), np.append(vectors @ target, 0.0), vectors)

    def enter(self, start: Array) -> Array:
        """Project a start, and append the length of the rest."""
        return np.append(self.vectors @ start, _rest(start, self.vectors)[0])

    def leave(self, path: Array, start: Array) -> Array:
        """Combine the vectors, and the rest of the start."""
        weights = np.empty((len(path), start.size))
        rows_times(path, self.vectors, weights)  # Under BLAS a record would depend on the others.
        return weights + path[:, -1:] * _rest(start, self.vectors)[1]


Basis = UserAxes | Span
