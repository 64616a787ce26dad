"""Moments of one sample's gradient, as functions of the weights' norm r and angle θ to the target.

The negative gradient of the logistic loss is k·x. With s(z) = 1/(1 + e^z), k is s(w·x) for the
label 1, and s(w·x) - 1 for the label -1. X is its part along the target v, and Y its part across v
in the plane of v and w, both centred. U is the squared length of x outside that plane, and
D = Y² + k²U. Lengths are in units of the standard deviation of one input coordinate.

The moments are integrated on a grid, at the nodes that a run comes near, and interpolated.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..compiling.jit import kernel
from ..engines.gradients.flips import label_moment
from ..engines.gradients.profile import profile_of
from ..problem.distributions import Ball, Gaussian, Sphere
from ..problem.setting import Setting
from ..problem.teachers import LogisticTeacher, SignTeacher
from ..values.rules import Array

INPUTS, TEACHERS = (Sphere, Ball, Gaussian), (SignTeacher, LogisticTeacher)

# E X², E XY, E Y², E k²U, E XD, E YD and E D²; then the skewness and the kurtosis of X and Y.
XX, XY, YY, OUTSIDE, XD, YD, DD, SKEW_X, SKEW_Y, KURTOSIS_X, KURTOSIS_Y = range(11)
MOMENTS = 11

LARGEST_NORM = 1e8
# A relative error that the interpolated E k²U seldom exceeds. It matters in very high dimensions.
INTERPOLATION_ERROR = 2e-5
# Steps in ln(1 + r). The mean gradient needs the finer one: large batches leave little else.
_ROW_STEP, _FINE_STEP = 0.1, 0.01
_COLUMNS = 193
_ANGLE_STEP = 0.6  # Of the trapezoidal rule, in the logit of the input's angle.


class Table(NamedTuple):
    """The law of one labelled sample, and the moments that have been integrated so far."""

    unit: float  # The standard deviation of one input coordinate.
    other_axes: float  # d - 2.
    radii: Array  # Rows of a quadrature rule: mass, length ρ in the plane, E[U | ρ], E[U² | ρ].
    flip: float  # A label is wrong with the probability flip + s(sharpness·|v·x|).
    sharpness: float
    signal: float  # E[x1·P(y = 1 | x1)].
    clean_signal: float  # E|x1|/2, which is the signal if no label is wrong.
    growth: Array  # E[|x1|·s(r|x1|)] on the fine grid.
    moments: Array  # Along (row, column, moment).
    ready: NDArray[np.bool_]  # Whether the 4-by-4 block that begins at a node is integrated.


def _radial_rule(setting: Setting) -> tuple[float, Array]:
    """Return the unit of length, and a double-exponential rule for the length in the plane."""
    inputs, d = setting.distribution, float(setting.dimension)
    nodes = np.arange(-3.0, 3.5, 0.3)
    tail = np.exp(nodes - np.exp(-nodes))  # -ln P(length > ρ), which is exponentially distributed.
    mass = np.exp(-tail) * tail * (1 + np.exp(-nodes))
    if isinstance(inputs, Gaussian):
        unit, rule = inputs.scale, [np.sqrt(2 * tail), d - 2, d * (d - 2)]
    else:
        assert isinstance(inputs, Sphere | Ball)
        # A ball is the projection of a sphere that has two more dimensions.
        n = d + 2 if isinstance(inputs, Ball) else d
        if n == 2:
            return inputs.radius / math.sqrt(2), np.array([[1.0, math.sqrt(2), 0.0, 0.0]])
        in_plane = -np.expm1(-2 * tail / (n - 2))
        rest = n * (1 - in_plane)
        unit = inputs.radius / math.sqrt(n)
        outside = rest * (d - 2) / (n - 2)
        rule = [np.sqrt(n * in_plane), outside, outside * rest * d / n]
    return unit, np.column_stack(np.broadcast_arrays(mass / mass.sum(), *rule))


def empty_table(setting: Setting) -> Table:
    """Return the table for a setting with one of the `INPUTS` and one of the `TEACHERS`."""
    (unit, radii), teacher, profile = _radial_rule(setting), setting.teacher, profile_of(setting)
    end = math.log1p(LARGEST_NORM)
    norms = np.expm1(_FINE_STEP * np.arange(end / _FINE_STEP + 50))
    shape = int(end / _ROW_STEP) + 4, _COLUMNS
    return Table(
        unit,
        setting.dimension - 2.0,
        radii,
        teacher.flip if isinstance(teacher, SignTeacher) else 0.0,
        teacher.norm * unit if isinstance(teacher, LogisticTeacher) else math.inf,
        label_moment(setting) / unit,
        profile.c0 / math.pi / unit,
        profile.growth(norms / unit) / unit,
        np.zeros((*shape, MOMENTS)),
        np.zeros(shape, bool),
    )


@kernel
def _cubic(position: float, size: int) -> tuple[int, tuple[float, float, float, float]]:
    """Return the first of four grid points around a position, and their Lagrange weights."""
    first = min(max(int(position) - 1, 0), size - 4)
    a = position - first
    b, c, d = a - 1.0, a - 2.0, a - 3.0
    return first, (-b * c * d / 6.0, a * c * d / 2.0, -a * b * d / 2.0, a * b * c / 6.0)


@kernel
def shrinkage(table: Table, log_norm: float) -> float:
    """Return h at ln(1 + r), such that the mean of k·x is signal·v - h·w/r."""
    first, weights = _cubic(log_norm / _FINE_STEP, table.growth.size)
    growth = 0.0
    for i in range(4):
        growth += weights[i] * table.growth[first + i]
    return table.clean_signal - growth


@kernel
def _add_sample(sums: Array, mass: float, x: float, y: float, rest: float, rest2: float) -> None:
    """Add a point of X and Y at which k²U has the mean ``rest`` and the mean square ``rest2``."""
    xx, yy = x * x, y * y
    sums[XX] += mass * xx
    sums[XY] += mass * x * y
    sums[YY] += mass * yy
    sums[OUTSIDE] += mass * rest
    sums[XD] += mass * x * (yy + rest)
    sums[YD] += mass * y * (yy + rest)
    sums[DD] += mass * (yy * (yy + 2.0 * rest) + rest2)
    sums[SKEW_X] += mass * xx * x
    sums[SKEW_Y] += mass * yy * y
    sums[KURTOSIS_X] += mass * xx * xx
    sums[KURTOSIS_Y] += mass * yy * yy


@kernel
def integrate(table: Table, norm: float, angle: float, sums: Array) -> None:
    """Write the moments at one point, by quadrature over the half plane w·x > 0.

    There the input has the angle ψ in (0, π) from the boundary. The integrand changes quickly at
    both ends and at ψ = θ, where the label does, so the nodes crowd toward those three points.
    """
    sums[:] = 0.0
    shrink = shrinkage(table, math.log1p(norm))
    mean_x, mean_y = table.signal - shrink * math.cos(angle), -shrink * math.sin(angle)
    reach = int((14.0 + math.log1p(norm)) / _ANGLE_STEP)
    for first, width, label in ((0.0, angle, -1.0), (angle, math.pi - angle, 1.0)):
        for node in range(-reach, reach + 1):
            share = 1.0 / (1.0 + math.exp(node * _ANGLE_STEP))
            psi, arc = first + width * share, width * share * (1.0 - share) * _ANGLE_STEP / math.pi
            margin, along, across = math.sin(psi), math.sin(psi - angle), math.cos(psi - angle)
            for i in range(len(table.radii)):
                mass, radius = arc * table.radii[i, 0], table.radii[i, 1]
                wrong = table.flip
                if table.sharpness < math.inf:
                    wrong += 1.0 / (1.0 + math.exp(table.sharpness * radius * abs(along)))
                positive = 1.0 - wrong if label > 0.0 else wrong
                s = 1.0 / (1.0 + math.exp(norm * radius * margin))
                for k, chance in ((s, positive), (s - 1.0, 1.0 - positive)):
                    x, y = k * radius * along - mean_x, k * radius * across - mean_y
                    rest, rest2 = k**2 * table.radii[i, 2], k**4 * table.radii[i, 3]
                    if chance > 0.0:
                        _add_sample(sums, mass * chance, x, y, rest, rest2)
    for variance, skew, kurtosis in ((XX, SKEW_X, KURTOSIS_X), (YY, SKEW_Y, KURTOSIS_Y)):
        sums[skew] /= sums[variance] ** 1.5
        sums[kurtosis] /= sums[variance] ** 2


@kernel
def _column(norm: float, angle: float) -> float:
    """Place an angle on the grid, which is finest within 1/(1 + r) of 0 and of π."""
    scale = 1.0 + norm
    logit = math.log((1.0 + scale * angle) / (1.0 + scale * (math.pi - angle)))
    return (logit / math.log(1.0 + scale * math.pi) + 1.0) * (_COLUMNS - 1) / 2


@kernel
def _angle(norm: float, column: int) -> float:
    """Invert `_column`."""
    scale = 1.0 + norm
    odds = (1.0 + scale * math.pi) ** (2 * column / (_COLUMNS - 1) - 1.0)
    return (odds * (1.0 + scale * math.pi) - 1.0) / (scale * (1.0 + odds))


@kernel
def _fill(table: Table, top: int, left: int) -> None:
    """Integrate the nodes of a 4-by-4 block that are still zero."""
    for row in range(top, top + 4):
        norm = math.expm1(row * _ROW_STEP)
        for column in range(left, left + 4):
            if table.moments[row, column, XX] == 0.0:
                integrate(table, norm, _angle(norm, column), table.moments[row, column])
    table.ready[top, left] = True


@kernel
def interpolate(table: Table, norm: float, angle: float, moments: Array) -> float:
    """Write the moments at a norm up to `LARGEST_NORM` to ``moments``, and return `shrinkage`."""
    log_norm = math.log(1.0 + norm)
    top, row_weights = _cubic(log_norm / _ROW_STEP, len(table.moments))
    left, column_weights = _cubic(_column(norm, angle), _COLUMNS)
    if not table.ready[top, left]:
        _fill(table, top, left)
    around = table.moments[top : top + 4, left : left + 4]
    for moment in range(MOMENTS):
        total = 0.0
        for i in range(4):
            in_row = 0.0
            for j in range(4):
                in_row += column_weights[j] * around[i, j, moment]
            total += row_weights[i] * in_row
        moments[moment] = total
    return shrinkage(table, log_norm)
