"""The basis that runs are followed in: the user's axes, or one of the span of the samples."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from ...compiling.register_blocks import rows_times
from ...problem.frame import length
from ...values.rules import Array


@dataclass(frozen=True)
class Basis:
    """The user's axes, with the samples times their labels as ``rows``, and the target."""

    rows: Array
    target: Array

    def enter(self, start: Array) -> Array:
        """Return the coordinates of a start."""
        return start

    def leave(self, path: Array, start: Array) -> Array:
        """Return the weights of a run from that start, whose coordinates are the rows of a path."""
        return path


@dataclass(frozen=True)
class Span(Basis):
    """Orthonormal ``vectors`` that span the samples and the target, and one more for each run.

    Gradients lie in the span of the samples. So the rest of a start keeps its direction under any
    optimizer that is alike in all axes, and needs only one coordinate, the last.
    """

    vectors: Array

    @classmethod
    def of(cls, rows: Array, target: Array) -> "Span":
        """Find the basis by QR. The samples become a triangle, whose longest row is put first."""
        # Sorting and pivoting keep the digits of small features (Cox and Higham, 1998).
        features = np.argsort(-np.abs(rows).max(axis=0), kind="stable")
        spanning = np.vstack([rows, target])[:, features].T
        q, r, order = scipy.linalg.qr(spanning, overwrite_a=True, mode="economic", pivoting=True)
        found, is_target = np.pad(r.T, [(0, 0), (0, 1)]), order == len(rows)
        vectors = np.ascontiguousarray(q[np.argsort(features)].T)
        return cls(found[~is_target][::-1], found[is_target][0], vectors)

    def _rest(self, start: Array) -> Array:
        for _ in range(2):  # Rounding leaves some of the start within the span.
            start = start - (self.vectors @ start) @ self.vectors
        return start

    def enter(self, start: Array) -> Array:
        """Project a start, and append the length of the rest."""
        return np.append(self.vectors @ start, length(self._rest(start)))

    def leave(self, path: Array, start: Array) -> Array:
        """Combine the vectors, and the rest of the start."""
        rest, weights = self._rest(start), np.empty((len(path), start.size))
        rows_times(path, self.vectors, weights)  # Under BLAS a record would depend on the others.
        return weights + path[:, -1:] * (rest / (length(rest) or 1.0))
