"""The kernels' own elementary functions and random numbers."""

import numba
import numpy as np
import pytest
from scipy import special, stats

from dirconv_xr.compiling import elementary
from dirconv_xr.engines import sampling
from dirconv_xr.engines.sampling import LANES

RNG = np.random.default_rng(0)


@numba.njit
def evaluate(turns, exponents, positives):
    out = np.empty((6, turns.size))
    for i in range(turns.size):
        out[0, i], out[1, i] = elementary.quarter_turn(turns[i])
        out[2, i] = elementary.exp(exponents[i])
        out[3, i] = elementary.expm1(exponents[i])
        out[4, i] = elementary.logistic(*elementary.split_exp(exponents[i]))
        out[5, i] = elementary.log(positives[i])
    return out


def test_sin_cos_exp_and_log_match_numpy():
    count = 100_000
    tiny = RNG.choice([-1, 1], count) * 10 ** RNG.uniform(-300, 0, count)
    turns = np.concatenate([np.linspace(-1, 1, count), tiny])
    exponents = np.concatenate([np.linspace(-700, 700, count), tiny])
    positives = np.concatenate([10 ** RNG.uniform(-300, 300, count), 1 + tiny / 2])
    cos, sin, exp, expm1, logistic, log = evaluate(turns, exponents, positives)
    np.testing.assert_allclose(cos, np.cos(np.pi / 2 * turns), rtol=0, atol=1e-12)
    np.testing.assert_allclose(sin, np.sin(np.pi / 2 * turns), rtol=1e-12)
    np.testing.assert_allclose(exp, np.exp(exponents), rtol=1e-12)
    np.testing.assert_allclose(expm1, np.expm1(exponents), rtol=1e-12)
    np.testing.assert_allclose(logistic, special.expit(-exponents), rtol=1e-12)
    np.testing.assert_allclose(log, np.log(positives), rtol=1e-12)


def test_the_logistic_function_saturates():
    exponents = np.array([-np.inf, -1e300, -800, 800, 1e300, np.inf])
    logistic = evaluate(np.zeros(6), exponents, np.ones(6))[4]
    np.testing.assert_allclose(logistic, [1, 1, 1, 0, 0, 0], rtol=0, atol=1e-300)


# The output of Blackman and Vigna's xoshiro256plusplus.c from the state (1, 2, 3, 4).
PUBLISHED = [
    41943041,
    58720359,
    3588806011781223,
    3591011842654386,
    9228616714210784205,
    9973669472204895162,
    14011001112246962877,
    12406186145184390807,
    15849039046786891736,
    10450023813501588000,
]


@pytest.mark.parametrize("lane", [0, 5, LANES - 1])
def test_each_lane_is_xoshiro256_plus_plus(lane):
    state = sampling.generators([np.random.SeedSequence(1)])[0]
    state[lane::LANES] = [1, 2, 3, 4]
    twin, uniform = state.copy(), np.empty(10 * LANES)
    assert [sampling.next_word(state, lane) for _ in PUBLISHED] == PUBLISHED
    sampling.fill_uniform(twin, uniform)
    assert uniform[lane::LANES].tolist() == [((word >> 12) + 0.5) / 2**52 for word in PUBLISHED]


def test_lanes_are_uniform_and_uncorrelated():
    uniform = np.empty(2000 * LANES)
    sampling.fill_uniform(sampling.generators([np.random.SeedSequence(2)])[0], uniform)
    assert stats.kstest(uniform, "uniform").pvalue > 0.01
    correlations = np.corrcoef(uniform.reshape(-1, LANES).T)[np.triu_indices(LANES, 1)]
    assert stats.kstest(correlations * np.sqrt(2000), "norm").pvalue > 0.01


def test_lanes_are_seeded_with_numpys_own_words():
    streams = [np.random.SeedSequence([seed, 2**70 + 5]) for seed in (0, 3, 2**40)]
    expected = [stream.generate_state(4 * sampling.LANES, np.uint64) for stream in streams]
    np.testing.assert_array_equal(sampling.generators(streams), expected)


def test_the_full_exponential_and_log1p_match_numpy_to_their_ends():
    ends = [-np.inf, -1e300, -746, 0, 710, 1e300, np.inf, np.nan]
    exponents = np.concatenate([np.linspace(-745, 709.7, 5000), ends])
    with np.errstate(over="ignore"):
        expected = np.exp(exponents)
    found = [elementary.full_exp(x) for x in exponents]
    np.testing.assert_allclose(found, expected, rtol=1e-13, atol=1e-323)
    small = np.concatenate([10 ** RNG.uniform(-300, 1, 1000), np.linspace(0, 2, 1000)])
    np.testing.assert_allclose([elementary.log1p(x) for x in small], np.log1p(small), rtol=1e-14)
