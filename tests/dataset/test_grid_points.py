"""A grid's points, laid out field by field and placed at once, are those made one by one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import dirconv_xr as dc
from dirconv_xr.dataset.grid_points import Points
from dirconv_xr.engines import dispatch
from dirconv_xr.sweep.simulate import describe_sweep
from dirconv_xr.values.grids import grid

ANGLES = [0, -np.pi, 2 * np.pi, 1e-300, 1e22, *np.random.default_rng(0).normal(size=9)]


@pytest.mark.parametrize(
    "value",
    [
        dc.Polar(ANGLES, [1, 0.25]),
        dc.Polar(stats.uniform(0, 3), [1, 2]),
        dc.Pair(dc.Polar([1, 2], [1, 3]), [0.5, 1]),
        dc.Pair(dc.NormalStart([1, 2]), dc.Polar(ANGLES)),
        dc.LayerStart([1, 0.1]),
        dc.FiniteSample(dc.StudentT([3, 5]), [10, 20]),
        dc.Adam([0.9, 0.5]),
    ],
    ids=lambda value: value.kind,
)
def test_points_labels_and_json_are_those_of_single_values(value):
    points, single = Points.of(value), grid(value)
    assert points.values == single
    assert list(map(hash, points.values)) == list(map(hash, single))
    assert points.labels == [item.label for item in single]
    assert points.specs == [item.to_json() for item in single]


@pytest.mark.parametrize("dimension", [2, 4])
@pytest.mark.parametrize("method", [dc.Flow(1), dc.SGD(0.1, 2, 5)], ids=["flow", "sgd"])
@pytest.mark.parametrize("pair", [False, True])
def test_polar_starts_land_where_each_would_alone(pair, method, dimension):
    start = dc.Polar(ANGLES, [1, 0.25])
    model, start = (dc.TwoNeuron(), dc.Pair(start, dc.Polar(2))) if pair else (dc.Linear(), start)
    sweep = describe_sweep(model, method, initialization=start, dimension=dimension)
    (setting,), starts = sweep.distinct_settings, list(sweep.starts.values)
    _, weights = dispatch.place(setting, starts, [0] * len(starts), {})
    assert_allclose(weights, [setting.place(start, 0) for start in starts], rtol=1e-15)


@pytest.mark.parametrize(("norm", "cause"), [(0, "saddle"), (1e200, "beyond 1e100")])
def test_one_bad_start_in_a_grid_is_named(norm, cause):
    with pytest.raises(ValueError, match=rf"polar\(angle=1, norm=.* cannot be run: .*{cause}"):
        dc.simulate(dc.Linear(2), dc.Flow(1), initialization=dc.Polar(1, [1, norm, 2]))
