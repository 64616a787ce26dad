"""A moment closure for SGD of a balanced linear network on spherical inputs.

The weights are w = α^(N-1)·b, with α = 1 at depth 1. By symmetry the state is three numbers: q, the
squared length of b across the target; A, its part along the target; and α. Given the state, the
mean and covariance of the next one are known exactly. The closure averages these over a few
cubature nodes that have the state's mean and covariance, as an unscented Kalman filter does.

It also estimates its own error, from the leading terms that two moments leave out.
"""

import math
from typing import NamedTuple

import numpy as np

from ..compiling.jit import allocating, kernel
from ..values.rules import Array
from .moments import (
    DD,
    INTERPOLATION_ERROR,
    KURTOSIS_X,
    KURTOSIS_Y,
    LARGEST_NORM,
    MOMENTS,
    OUTSIDE,
    SKEW_X,
    SKEW_Y,
    XD,
    XX,
    XY,
    YD,
    YY,
    Table,
    interpolate,
)

Q, A, ALPHA = range(3)
# What the closure leaves out of the laws of q and A: the noise's skewness and kurtosis, the
# dependence of its size on the state, the curvature of the mean step, and the table's error.
_SKEWNESS, _KURTOSIS, _UNEVEN_NOISE, _CURVATURE, _TABLE_BIAS = range(5)
# Beneath this length of b, fourth powers of a step may underflow.
_SMALLEST_LAYER = 1e-30


class Training(NamedTuple):
    """What a step depends on besides its rate, in the table's units."""

    depth: int
    batch_size: float
    weight_decay: float


class Mixture(NamedTuple):
    """The law of (q, A, α), as equally likely components along the first axis."""

    mean: Array
    covariance: Array
    neglected: Array  # Along (component, term, q or A).
    lasting_error: Array  # What later steps do not undo.
    error: Array  # The estimated Kolmogorov distance; inf once the norm is out of range.


def mixture(mean: Array, covariance: Array) -> Mixture:
    """Return the law before the first step."""
    count = len(mean)
    return Mixture(mean, covariance, np.zeros((count, 5, 2)), np.zeros(count), np.zeros(count))


@kernel
def step_moments(
    table: Table,
    training: Training,
    rate: float,
    state: Array,
    sample: Array,
    mean: Array,
    covariance: Array,
) -> float:
    """Write the exact mean and covariance of the state after one step, and one sample's moments.

    With F the batch's mean of k·x, the step is b ← c·b + e·F and α ← c·α + j·b·F. This returns the
    variance of e·k·x within the plane, or NaN if the norm is out of range.
    """
    depth, size = training.depth, training.batch_size
    q, along, alpha = state[Q], state[A], state[ALPHA]
    lower_power = alpha ** (depth - 2) if depth > 1 else 0.0
    gain = lower_power * alpha if depth > 1 else 1.0
    across, length = math.sqrt(q), math.sqrt(q + along * along)
    if not abs(gain) * length <= LARGEST_NORM or (depth > 1 and length < _SMALLEST_LAYER):
        return math.nan
    sign = math.copysign(1.0, gain)  # If negative, w points against b, which mirrors Y.
    shrink = interpolate(table, abs(gain) * length, math.atan2(across, sign * along), sample)
    shrink *= sign / length if length > 0.0 else 0.0
    force_v, force_u = table.signal - shrink * along, -shrink * across

    e, j, c = rate * gain, rate * lower_power, 1.0 - rate * training.weight_decay
    xx, xy, yy = sample[XX] / size, sign * sample[XY] / size, sample[YY] / size
    xd, yd, outside = sample[XD] / size**2, sign * sample[YD] / size**2, sample[OUTSIDE] / size
    new_across = c * across + e * force_u
    mean[Q] = new_across**2 + e**2 * (yy + outside)
    mean[A] = c * along + e * force_v
    mean[ALPHA] = c * alpha + j * (along * force_v + across * force_u) if depth > 1 else 1.0

    # The covariances of the new q with F along and across the target.
    q_v, q_u = 2.0 * new_across * e * xy + e**2 * xd, 2.0 * new_across * e * yy + e**2 * yd
    # The variance of F's centred square off the target, from single samples and from pairs.
    pairs = yy**2 + outside**2 / max(table.other_axes, 1.0)
    square = (sample[DD] / size**2 - (yy + outside) ** 2 + 2.0 * (size - 1.0) * pairs) / size
    covariance[Q, Q] = 4.0 * new_across * e**2 * (new_across * yy + e * yd) + e**4 * square
    covariance[A, A] = e**2 * xx
    covariance[ALPHA, ALPHA] = j**2 * (along**2 * xx + 2.0 * along * across * xy + q * yy)
    covariance[Q, A] = covariance[A, Q] = e * q_v
    covariance[Q, ALPHA] = covariance[ALPHA, Q] = j * (along * q_v + across * q_u)
    covariance[A, ALPHA] = covariance[ALPHA, A] = j * e * (along * xx + across * xy)
    return e**2 * (sample[XX] + sample[YY])


@kernel
def cholesky(covariance: Array, factor: Array) -> None:
    """Write the lower Cholesky factor of a 3-by-3 covariance, which may be singular."""
    for row in range(3):
        for column in range(row + 1):
            rest = covariance[row, column]
            for k in range(column):
                rest -= factor[row, k] * factor[column, k]
            if row == column:
                factor[row, row] = math.sqrt(rest) if rest > 1e-12 * covariance[row, row] else 0.0
            else:
                pivot = factor[column, column]
                factor[row, column] = rest / pivot if pivot > 0.0 else 0.0


@kernel
def _place_nodes(mean: Array, factor: Array, nodes: Array, weights: Array) -> None:
    """Put the first node at the mean, with no weight, and the others on a product of 2-point rules.

    The rule for q has the skewness of a gamma law, which keeps its nodes positive.
    """
    variation = factor[Q, Q] / mean[Q] if factor[Q, Q] > 0.0 else 0.0
    half_width = math.sqrt(1.0 + variation**2)
    for i in range(3):
        nodes[0, i] = mean[i]
    for corner in range(len(nodes) - 1):
        z0, z1, z2 = 1 - 2 * (corner & 1), 1 - (corner & 2), 1 - (corner & 4) // 2
        weights[corner + 1] = (1.0 - z0 * variation / half_width) / (len(nodes) - 1)
        for i in range(3):
            offset = factor[i, 0] * (variation + z0 * half_width)
            nodes[corner + 1, i] = mean[i] + offset + factor[i, 1] * z1 + factor[i, 2] * z2


@kernel
def _variation(values: Array, weights: Array) -> float:
    """Return the coefficient of variation over the nodes."""
    mean = variance = 0.0
    for node in range(len(values)):
        mean += weights[node] * values[node]
    for node in range(len(values)):
        variance += weights[node] * (values[node] - mean) ** 2
    return math.sqrt(variance) / mean if variance > 0.0 else 0.0


@kernel
def _estimate_error(law: Mixture, part: int, depth: int) -> None:
    """Add up the neglected terms. The first two factors are Edgeworth's, and the rest empirical."""
    terms, lasting = law.neglected[part], law.lasting_error[part]
    skewness = max(abs(terms[_SKEWNESS, Q]), abs(terms[_SKEWNESS, A]))
    kurtosis = max(terms[_KURTOSIS, Q], terms[_KURTOSIS, A])
    nonlinear = 0.1 * max(terms[_UNEVEN_NOISE, Q], terms[_UNEVEN_NOISE, A])
    nonlinear += 0.3 * max(abs(terms[_CURVATURE, Q]), abs(terms[_CURVATURE, A]))
    if depth > 1:  # A deep network does not forget: the time to leave the saddle stays spread out.
        spread = math.sqrt(law.covariance[part, ALPHA, ALPHA]) / abs(law.mean[part, ALPHA])
        nonlinear += 0.1 * (depth - 1) * spread
        law.lasting_error[part] = max(lasting, nonlinear)
    error = 0.07 * skewness + 0.02 * kurtosis + nonlinear + 0.4 * terms[_TABLE_BIAS, Q]
    law.error[part] = max(error, lasting) if error < math.inf else math.inf


@allocating
def advance(table: Table, training: Training, rates: Array, law: Mixture, part: int) -> None:
    """Take one step for each rate, in place, for one component of the law."""
    count, size = 9 if training.depth > 1 else 5, training.batch_size
    mean, covariance, terms = law.mean[part], law.covariance[part], law.neglected[part]
    factor, nodes, weights = np.zeros((3, 3)), np.zeros((count, 3)), np.zeros(count)
    samples = np.zeros((count, MOMENTS))
    means = np.zeros((count, 3))
    noises = np.zeros((count, 3, 3))
    noise_sizes, shift = np.zeros(count), np.zeros(3)
    for rate in rates:
        cholesky(covariance, factor)
        _place_nodes(mean, factor, nodes, weights)
        for n in range(count):
            noise_sizes[n] = step_moments(
                table, training, rate, nodes[n], samples[n], means[n], noises[n]
            )
            if not noise_sizes[n] < math.inf:
                law.error[part] = math.inf
                return

        # The laws of total expectation and of total covariance.
        for i in range(3):
            shift[i] = 0.0
            for n in range(1, count):
                shift[i] += weights[n] * (means[n, i] - means[0, i])
            mean[i] = means[0, i] + shift[i]
            for k in range(i + 1):
                total = 0.0
                for n in range(1, count):
                    between = (means[n, i] - mean[i]) * (means[n, k] - mean[k])
                    total += weights[n] * (noises[n, i, k] + between)
                covariance[i, k] = covariance[k, i] = total

        # Standardised cumulants of a sum: each part counts by a power of its share of the variance.
        uneven = _variation(noise_sizes, weights)
        for i, skew, kurtosis in ((Q, SKEW_Y, KURTOSIS_Y), (A, SKEW_X, KURTOSIS_X)):
            if not covariance[i, i] > 0.0:
                continue
            new = 0.0
            for n in range(1, count):
                new += weights[n] * max(noises[n, i, i], 0.0) / covariance[i, i]
            old, deviation = max(1.0 - new, 0.0), math.sqrt(covariance[i, i])
            kept = old * math.sqrt(old)
            skewness = samples[0, skew] * new * math.sqrt(new / size)
            terms[_SKEWNESS, i] = kept * terms[_SKEWNESS, i] + skewness
            terms[_KURTOSIS, i] = (
                old**2 * terms[_KURTOSIS, i] + new**2 * samples[0, kurtosis] / size
            )
            terms[_UNEVEN_NOISE, i] = old * terms[_UNEVEN_NOISE, i] + new * uneven
            terms[_CURVATURE, i] = kept * terms[_CURVATURE, i] + shift[i] / deviation
            if i == Q:
                outside = noise_sizes[0] * samples[0, OUTSIDE] / (samples[0, XX] + samples[0, YY])
                bias = INTERPOLATION_ERROR * outside / size / deviation
                terms[_TABLE_BIAS, i] = math.sqrt(old) * terms[_TABLE_BIAS, i] + bias
        _estimate_error(law, part, training.depth)
