"""The convex programs behind `max_margin`, each on a few of the constraints z·w ≥ 1.

Each takes the vectors z as the rows of a matrix, and returns a w of least norm, up to a positive
factor.
"""

import clarabel  # type: ignore[import-untyped]
import numpy as np
from scipy import linalg, optimize, sparse

from ..values.rules import Array

_HIGHS = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}


def hull_weights(rows: Array) -> Array:
    """Return weights proportional to those of the point of the rows' hull nearest to the origin.

    This is the dual of least-distance programming (Lawson and Hanson, 1974, chapter 23). The
    weights are positive on support vectors, or on rows that cancel if no w exists.
    """
    system = np.vstack([rows.T, np.ones(len(rows))])
    goal = np.append(np.zeros(rows.shape[1]), 1.0)
    if len(system) > 1.5 * len(rows):  # The triangular factor poses the same problem in fewer rows.
        factor = linalg.qr(np.column_stack([system, goal]), mode="raw")[1]
        system, goal = factor[:, :-1], factor[:, -1]
    return optimize.nnls(system, goal, maxiter=50 * sum(system.shape))[0]


def least_l2(support: Array) -> Array:
    """Solve z·w = 1 on the support vectors, which keeps more digits than their weighted sum."""
    basis, factor = np.linalg.qr(support.T)
    weight = np.zeros(support.shape[1])
    for _ in range(2):  # One step of iterative refinement.
        weight += basis @ linalg.solve_triangular(factor, 1 - support @ weight, trans="T")
    return weight


def _linear_program(cost: Array, matrix: Array, most: float, bounds: object) -> Array:
    limits = np.full(len(matrix), most)
    result = optimize.linprog(cost, matrix, limits, bounds=bounds, options=_HIGHS)
    if not result.success:
        raise ArithmeticError(result.message)
    return result.x


def least_l1(rows: Array) -> Array:
    """Minimise the sum of w's positive and negative parts."""
    parts = _linear_program(np.ones(2 * rows.shape[1]), np.hstack([-rows, rows]), -1.0, (0, None))
    return np.subtract(*parts.reshape(2, -1))


def least_linf(rows: Array) -> Array:
    """Maximise the margin over the unit cube, where a weight that no row reads stays 0."""
    cost = np.append(np.zeros(rows.shape[1]), -1.0)
    bounds = [(-side, side) for side in rows.any(axis=0).astype(float)] + [(0, None)]
    return _linear_program(cost, np.column_stack([-rows, np.ones(len(rows))]), 0.0, bounds)[:-1]


def _semidefinite_program(rows: Array, outputs: int) -> Array:
    """Maximise the margin subject to [[I, W], [Wᵀ, I]] ⪰ 0, which says that ‖W‖₂ ≤ 1."""
    count, size = rows.shape
    side = outputs + size // outputs
    # Clarabel lists the upper triangle by columns, with a factor √2 off the diagonal.
    column_start = np.cumsum(np.arange(side))
    identity = np.zeros(side * (side + 1) // 2)
    identity[column_start + np.arange(side)] = 1.0
    places = (np.arange(outputs)[:, None] + column_start[outputs:]).ravel()
    corner = sparse.coo_array(
        (np.full(size, -np.sqrt(2)), (places, np.arange(size))), shape=(len(identity), size + 1)
    )
    margins = sparse.coo_array(np.column_stack([-rows, np.ones(count)]))
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_threads = False, 1
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-10
    settings.chordal_decomposition_merge_method = "none"
    settings.max_step_fraction = 0.9  # Shorter steps keep more digits on badly scaled features.
    result = clarabel.DefaultSolver(
        sparse.csc_matrix((size + 1, size + 1)),
        np.append(np.zeros(size), -1.0),
        sparse.csc_matrix(sparse.vstack([margins, corner])),
        np.append(np.zeros(count), identity),
        [clarabel.NonnegativeConeT(count), clarabel.PSDTriangleConeT(side)],
        settings,
    ).solve()
    # Whatever the status, any weights on the rows bound the margin by their mean's nuclear norm.
    weight, shares = np.array(result.x[:-1]), np.abs(result.z[:count])
    reached = (rows @ weight).min() / np.linalg.norm(weight.reshape(outputs, -1), 2)
    bound = np.linalg.norm((shares @ rows).reshape(outputs, -1), "nuc") / shares.sum()
    if not reached >= bound * (1 - 1e-6):
        raise ArithmeticError(f"Clarabel came only within {1 - reached / bound:.0e} of it")
    return weight


def least_spectral(rows: Array, outputs: int) -> Array:
    """Solve within the contrasts of the classes and the span of the inputs.

    Nothing outside them changes a margin, and the solver would lose digits to that freedom.
    """
    matrices, contrasts = rows.reshape(len(rows), outputs, -1), linalg.helmert(outputs)
    axes = linalg.orth(np.concatenate(matrices).T)
    reduced = (contrasts @ matrices @ axes).reshape(len(rows), -1)
    weight = _semidefinite_program(reduced, outputs - 1).reshape(outputs - 1, -1)
    return (contrasts.T @ weight @ axes.T).ravel()
