"""Gradient descent on the exact population loss, in two numbers whatever the dimension."""

import math

import numpy as np

from ...compiling.elementary import full_exp, log1p
from ...compiling.jit import allocating, kernel, unfused
from ...values.rules import Array
from ..gradients.risk import GAP, LOG_NORM, SHRINKAGE, TOWARD, Risk
from .step import (
    ACROSS,
    ALONG,
    BEST,
    FORCE_ACROSS,
    FORCE_ALONG,
    GAIN,
    LOG_UNIT,
    UNIT_SQUARED,
    Networks,
    count_runs,
    first_record,
    keep_record,
    step,
)

_SAFE = 1e20


@unfused
def polar(along: float, log_along: float, log_across: float) -> tuple[float, float, float]:
    """Convert v·w, ln|v·w| and ln‖w⊥‖ to u, the gap and ln r.

    Working from the logarithms avoids underflow, and the conditions compile to selects, so that
    callers' loops vectorise. At the origin u is NaN, and the gap 1.
    """
    log_ratio, larger = log_along - log_across, log_across if log_across > log_along else log_along
    ratio = full_exp(-abs(log_ratio))  # Of the smaller part to the larger.
    root = math.sqrt(1.0 + ratio * ratio)
    root_minus_1 = ratio * ratio / (1.0 + root)
    size = (log_ratio if log_ratio > 0.0 else 0.0) + log1p(
        root if log_ratio > 0.0 else ratio + root_minus_1
    )
    part = math.copysign(1.0 if log_ratio > 0.0 else ratio, along)
    gap = (root_minus_1 if part == 1.0 else root - part) / root
    if larger == -math.inf:
        return math.nan, 1.0, larger
    return math.copysign(size, along), gap, larger + log1p(root_minus_1)


@allocating
def _to_polar(along: Array, log_along: Array, log_across: Array) -> tuple[Array, Array]:
    u, log_norm = np.empty(along.size), np.empty(along.size)
    for i in range(along.size):
        u[i], _, log_norm[i] = polar(along[i], log_along[i], log_across[i])
    return u, log_norm


def to_polar(along: Array, log_across: Array) -> tuple[Array, Array]:
    """Return u and ln r from arrays of v·w and ln‖w⊥‖."""
    flat = along.ravel()
    with np.errstate(divide="ignore"):
        u, log_norm = _to_polar(flat, np.log(np.abs(flat)), log_across.ravel())
    return u.reshape(along.shape), log_norm.reshape(along.shape)


@kernel
def _polar_of_product(
    along: float, square_across: float, log_across: float, gain: float
) -> tuple[float, float, float]:
    """Return u, the gap and ln r of w = gain·b, by a cheaper formula if nothing can overflow."""
    along, size = along if gain > 0.0 else -along, abs(gain)
    inner = math.sqrt(along * along + square_across)
    if not (1 / _SAFE < inner < _SAFE and 1 / _SAFE < size < _SAFE):
        u, gap, log_inner = polar(along, math.log(abs(along)), log_across)
        return u, gap, log_inner + math.log(size)
    far = inner + abs(along)
    gap = square_across / (inner * far) if along > 0.0 else far / inner
    return math.copysign(math.log(far) - log_across, along), gap, math.log(inner * size)


@allocating
def descend(networks: Networks, risk: Risk, first_step: int, rates: Array) -> None:
    """Take a GD step for each column of ``rates``, recording the state where asked.

    The gradient across the target is proportional to b⊥. So each step moves b⊥'s size into
    `LOG_UNIT` and keeps only its sign, and the angle never underflows.
    """
    state, record, runs = networks.state, first_record(networks, first_step), count_runs(networks)
    points = risk.points
    for n in range(rates.shape[1]):
        for run in range(runs):
            if math.isnan(state[GAIN + run]):
                points[LOG_NORM + run] = math.nan
                continue
            log_unit = state[LOG_UNIT + run] + math.log(abs(state[ACROSS + run]))
            state[LOG_UNIT + run], state[UNIT_SQUARED + run] = log_unit, math.exp(2.0 * log_unit)
            state[ACROSS + run] = math.copysign(1.0, state[ACROSS + run])
            u, points[GAP + run], points[LOG_NORM + run] = _polar_of_product(
                state[ALONG + run], state[UNIT_SQUARED + run], log_unit, state[GAIN + run]
            )
            if u > state[BEST + run]:
                state[BEST + run] = u
        risk.forces(points, runs)
        for run in range(runs):
            state[FORCE_ALONG + run] = points[TOWARD + run]
            state[FORCE_ACROSS + run] = (
                -points[SHRINKAGE + run] * state[GAIN + run] * state[ACROSS + run]
            )
        step(networks, rates, n, 1.0, False)
        record = keep_record(networks, first_step + n + 1, record)
