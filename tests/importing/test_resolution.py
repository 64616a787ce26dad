"""``resolution`` follows the digits that numbers really have."""

import io

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import dirconv_xr as dc

N = np.arange(3000)
GAP = 0.9 * np.exp(-0.01 * N)
ANGLE = 2 * np.arcsin(np.sqrt(GAP / 2))
SINGLE = np.float32(1 - GAP)


def table(column, values, float_format=None):
    """Import a column after a trip through a CSV file."""
    text = pd.DataFrame({"step": N, column: values}).to_csv(float_format=float_format)
    return dc.from_table(pd.read_csv(io.StringIO(text)))


def log(values):
    with np.errstate(divide="ignore"):
        return np.log(values)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("column", "values", "float_format", "resolution"),
    [
        ("gap", 1 - SINGLE.astype(float), None, 1e-3),
        ("gap", 1 - SINGLE, None, 1e-3),
        ("gap", 1 - SINGLE, "%.4e", 1e-3),
        ("cosine", SINGLE, None, 1e-3),
        ("cosine", SINGLE.astype(float), "%.10f", 1e-3),
        ("angle", np.arccos(SINGLE), None, 1e-3),
        ("log_gap", log(1 - SINGLE), None, 1e-3),
        ("cosine", 1 - GAP, "%.6f", 1e-3),
        ("cosine", 1 - GAP, "%.6g", 1e-3),
        ("cosine", 1 - GAP, "%.4f", 1e-2),
        ("gap", GAP, "%.8f", 1e-4),
        ("gap", 1 - np.round(1 - GAP, 6), None, 1e-3),
        ("angle", ANGLE, "%.4f", 5e-5),
        ("angle", np.arccos(1 - GAP), None, 4e-8),
        ("angle", np.float32(ANGLE), None, 5e-7),
        ("gap", GAP, "%.4e", 9e-16),
        ("gap", GAP, None, 9e-16),
        ("angle", ANGLE, None, 9e-16),
        ("log_gap", np.log(GAP), "%.4f", 0),
    ],
    ids=lambda value: "" if np.ndim(value) else str(value),
)
def test_however_a_column_was_rounded_the_rate_is_right(column, values, float_format, resolution):
    runs = table(column, values, float_format)
    assert_allclose(runs.resolution, resolution, rtol=0.1)
    assert_allclose(dc.fit_rate(runs, exponent=1).rate, 0.01, rtol=2e-3)


def test_a_parsers_error_does_not_hide_that_angles_came_from_a_cosine():
    angle = np.arccos(1 - GAP) * (1 + 9e-13)
    runs = dc.from_table(pd.DataFrame({"step": N, "angle": angle}))
    assert_allclose(runs.resolution, 4e-8, rtol=0.1)


def test_an_arrival_beneath_the_printed_digits_is_not_known():
    runs = table("cosine", 1 - GAP, "%.6f")
    assert np.isnan(dc.hitting_time(runs, 1e-10).hit_time)
    assert dc.hitting_time(runs, 1e-3).hit_time == np.ceil(100 * np.log(900))


def test_each_run_has_its_own_resolution_unless_one_is_given():
    parts = [{"seed": k, "step": N, "cosine": c} for k, c in enumerate([1 - GAP, SINGLE])]
    frame = pd.concat(map(pd.DataFrame, parts))
    assert_allclose(dc.from_table(frame).resolution, [4.2e-8, 1e-3], rtol=0.05)
    assert (dc.from_table(frame, resolution=1e-5).resolution == 1e-5).all()
    with pytest.raises(ValueError, match="resolution must be an angle"):
        dc.from_table(frame, resolution=-1)


def weights_towards(direction):
    return np.column_stack([np.cos(direction + ANGLE**3), np.sin(direction + ANGLE**3)])


@pytest.mark.parametrize("convert", [np.float32, lambda target: np.float32(target).tolist()])
def test_a_coarse_target_limits_fine_weights(convert):
    runs = dc.from_weights(weights_towards(1.0), convert([np.cos(1), np.sin(1)]))
    assert runs.resolution == 2.0**-21
    assert_allclose(dc.fit_rate(runs, exponent=1).rate, 0.03, rtol=0.02)
    assert dc.from_weights(weights_towards(0.0), convert([1, 0])).resolution < 1e-15


@pytest.mark.parametrize(
    ("convert", "resolution"),
    [
        (lambda w: jnp.asarray(w, "float8_e4m3fn"), 0.5),
        (lambda w: jnp.asarray(w, "float8_e5m2"), 1.0),
        (lambda w: jnp.asarray(w, "bfloat16").astype("float32"), 2.0**-5),
        (lambda w: np.float16(w).tolist(), 2.0**-8),
        (lambda w: np.float32(w).astype(str).astype(float), 2.0**-21),
        (lambda w: w.round(4), 7e-5),
    ],
)
def test_coarse_weights_are_recognised(convert, resolution):
    runs = dc.from_weights(convert(weights_towards(1.0)), [3, 4])
    assert_allclose(runs.resolution, resolution, rtol=0.05)
    assert dc.from_weights(convert(weights_towards(1.0)), [3, 4], resolution=0).resolution == 0


def test_whole_numbers_are_not_taken_for_a_short_format():
    assert dc.from_weights([[n, 1] for n in range(256)], [1, 0]).resolution < 1e-6
