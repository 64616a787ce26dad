"""Random numbers from xoshiro256++ in parallel lanes, and spherical inputs made from them.

The generator is that of Blackman and Vigna, "Scrambled linear pseudorandom number generators"
(2021). Every array to be filled has a length that is a multiple of `LANES`.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compiling.elementary import expm1, log, quarter_turn
from ..compiling.jit import PADDING, aligned, kernel
from ..values.rules import Array

LANES = 128
Generator = NDArray[np.uint64]

_ONE_BITS = np.float64(1.0).view(np.uint64)
# Centres the 2^52 values in their cells, so that neither 0 nor 1 is ever drawn.
_ALMOST_ONE = 1.0 - 2.0**-53


# The multipliers with which a SeedSequence hashes its pool into words of state.
_HASHES = np.cumprod([0x8B51F9DD, *[0x58F38DED] * (8 * LANES)], dtype=np.uint32)


def generators(streams: Sequence[np.random.SeedSequence]) -> Generator:
    """Seed a row of lanes from each stream; word k of lane j is at ``k * LANES + j``.

    These are the words of ``generate_state``, whose loop would take longer than a short run.
    """
    pools = np.array([stream.pool for stream in streams], np.uint32).reshape(len(streams), 4)
    words = (np.tile(pools, 2 * LANES) ^ _HASHES[:-1]) * _HASHES[1:]
    state = aligned(len(streams), 4 * LANES, np.uint64)
    state[:] = (words ^ (words >> 16)).astype("<u4").view("<u8")
    return state


def interleave(states: Generator, count: int) -> Generator:
    """Make one generator of every ``count`` rows of lanes, whose numbers come from each in turn.

    What it fills is along (sample, row), so its length must be a multiple of all the lanes.
    """
    words = states.reshape(-1, count, 4, LANES).transpose(0, 2, 3, 1).reshape(-1, 4, count, LANES)
    state = aligned(len(words), 4 * count * LANES, np.uint64)
    state[:] = words.swapaxes(1, 2).reshape(state.shape)
    return state


def whole_lanes(size: int) -> int:
    """Round a number of samples up to what the lanes produce."""
    return -(-size // LANES) * LANES


@kernel
def _rotate(word: Any, bits: int) -> Any:
    return (word << np.uint64(bits)) | (word >> np.uint64(64 - bits))


@kernel
def next_word(state: Generator, lane: int) -> Any:
    """Advance one lane, and return its 64 random bits."""
    first, second = state[lane], state[LANES + lane]
    third, fourth = state[2 * LANES + lane] ^ first, state[3 * LANES + lane]
    result = _rotate(first + fourth, 23) + first
    fourth ^= second
    state[lane] = first ^ fourth
    state[LANES + lane] = second ^ third
    state[2 * LANES + lane] = third ^ (second << np.uint64(17))
    state[3 * LANES + lane] = _rotate(fourth, 45)
    return result


@kernel
def _next_uniform(state: Generator, lane: int) -> float:
    bits = np.uint64((next_word(state, lane) >> np.uint64(12)) | _ONE_BITS)
    return bits.view(np.float64) - _ALMOST_ONE


@kernel
def fill_uniform(state: Generator, out: Array) -> None:
    """Fill an array with numbers uniform on the open interval (0, 1)."""
    rows = state.size // (4 * LANES)
    for row in range(rows):
        for first in range(row * LANES, out.size, rows * LANES):
            lanes, block = state[4 * LANES * row :], out[first:]
            for lane in range(LANES):
                block[lane] = _next_uniform(lanes, lane)


@kernel
def _fill_half_circle(state: Generator, cosine: Array, sine: Array) -> None:
    """Draw as `fill_uniform` does. In one loop, the integer work overlaps the polynomials."""
    rows = state.size // (4 * LANES)
    for row in range(rows):
        for first in range(row * LANES, sine.size, rows * LANES):
            lanes, x, y = state[4 * LANES * row :], cosine[first:], sine[first:]
            for lane in range(LANES):
                x[lane], y[lane] = quarter_turn(2.0 * _next_uniform(lanes, lane) - 1.0)


@kernel
def _take_logs(values: Array, factor: float) -> None:
    for i in range(values.size):
        values[i] = factor * log(values[i])


@kernel
def _scale_to_gaussian(along: Array, across: Array, uniform: Array) -> None:
    _take_logs(uniform, -2.0)
    for i in range(uniform.size):
        radius = math.sqrt(uniform[i])
        along[i] *= radius
        across[i] *= radius


@kernel
def fill_plane(
    state: Generator, gaussian: bool, dimension: int, along: Array, across: Array, rest: Array
) -> None:
    """Draw cores (see `Spherical`) with the label folded in, so that ``along`` is positive.

    ``along`` and ``across`` get the first two coordinates. Above two dimensions ``rest`` gets the
    length of the others for a unit core, and 1, their standard deviation, for a Gaussian one.
    """
    _fill_half_circle(state, along, across)
    if gaussian:
        fill_uniform(state, rest)
        _scale_to_gaussian(along, across, rest)
        rest[:] = 1.0
    elif dimension > 2:
        fill_uniform(state, rest)
        _take_logs(rest, 1.0 / (dimension - 2))
        for i in range(rest.size):
            rest[i] = -expm1(rest[i])
        for i in range(rest.size):
            radius = math.sqrt(rest[i] * (2.0 - rest[i]))
            along[i] *= radius
            across[i] *= radius
            rest[i] = 1.0 - rest[i]


@kernel
def fill_cosines(state: Generator, dimension: int, out: Array, spare: Array, unused: Array) -> None:
    """Draw one coordinate of uniform unit vectors: the cosines between independent directions."""
    if dimension == 1:
        fill_uniform(state, out)
        for i in range(out.size):
            out[i] = 1.0 if out[i] > 0.5 else -1.0
    else:
        fill_plane(state, False, dimension, spare, out, unused)


@kernel
def _fill_whole_plane(
    state: Generator, gaussian: bool, scale: float, along: Array, across: Array, spare: Array
) -> None:
    fill_uniform(state, spare)
    # A uniform number's side of 1/2 picks the half circle, and its distance the angle.
    for i in range(spare.size):
        across[i] = abs(4.0 * spare[i] - 2.0) - 1.0
    for i in range(spare.size):
        along[i], across[i] = quarter_turn(across[i])
    for i in range(spare.size):
        along[i] *= math.copysign(scale, spare[i] - 0.5)
        across[i] *= scale
    if gaussian:
        fill_uniform(state, spare)
        _scale_to_gaussian(along, across, spare)


@kernel
def fill_points(
    state: Generator, gaussian: bool, scale: float, stretch: Array, points: Array, scratch: Array
) -> None:
    """Draw two-dimensional inputs, unfolded: cores times ``scale`` and any ``stretch`` given."""
    size = points.shape[1] - PADDING
    for first in range(0, size, scratch.size):
        last = min(first + scratch.size, size)
        along, across, factors = points[0, first:last], points[1, first:last], stretch[first:last]
        _fill_whole_plane(state, gaussian, scale, along, across, scratch[: last - first])
        for i in range(factors.size):
            along[i] *= factors[i]
            across[i] *= factors[i]


@kernel
def fill_normal(state: Generator, scale: float, out: Array, scratch: Array) -> None:
    """Draw normal numbers by the Box-Muller transform, in blocks twice as long as scratch."""
    size = scratch.size
    for first in range(0, out.size, 2 * size):
        along, across = out[first : first + size], out[first + size : first + 2 * size]
        _fill_whole_plane(state, True, scale, along, across, scratch)
