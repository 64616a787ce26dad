import numpy as np
import pytest
from scipy import stats

import dirconv_xr as dc


def lazy(rate=0.1, seeds=5, **options):
    options |= {"initialization": dc.Polar(1.5), "time": [20, 50, 100], "seed": range(seeds)}
    return dc.simulate(dc.Linear(), dc.SGD(rate, 32, 100), **options)


def drawn(grid, curve):
    return grid.data.query("curve == @curve")[["low", "value", "high"]].to_numpy().T


def test_the_band_over_the_runs_is_that_of_predict():
    grid = dc.plot.convergence(lazy(), predicted=True, band=0.5)
    expected = dc.predict(lazy(), [0.25, 0.5, 0.75]).log_gap.values
    _, median, low, high = (line.get_ydata() for line in grid.ax.lines)
    np.testing.assert_allclose([low, median, high], expected)
    np.testing.assert_allclose(drawn(grid, "predicted"), expected)


def test_alone_it_simulates_nothing():
    runs = lazy([0.05, 0.1])
    broken = runs.map(
        lambda array: array.copy(data=array.data.map_blocks(pytest.fail, meta=array.data))
    )
    grid = dc.plot.convergence(broken, hue="learning_rate", y="cosine", predicted="only")
    assert set(grid.data["curve"]) == {"predicted"}
    assert len(grid.ax.collections) == 2
    angles = dc.predict(runs, [0.95, 0.5, 0.05]).angle.values
    np.testing.assert_allclose(drawn(grid, "predicted"), np.cos(np.hstack(angles)))


def test_the_draws_of_a_prior_are_mixed():
    runs = lazy(teacher=dc.SignTeacher(stats.uniform(0, 0.3)), seeds=3)
    band = drawn(dc.plot.convergence(runs, predicted="only"), "predicted")
    many = lazy(teacher=dc.SignTeacher(runs.teacher_flip.values.tolist()), seeds=1000)
    beneath = (many.log_gap.values.reshape(-1, 1, 3) <= band).mean(axis=0)
    np.testing.assert_allclose(beneath.T, [[0.05, 0.5, 0.95]] * 3, atol=0.03)


def test_the_caption_says_when_there_is_no_prediction():
    grid = dc.plot.convergence(lazy(distribution=dc.StudentT(5)), predicted="only")
    assert "predict(runs).reason" in grid.caption
    assert grid.data.empty


@pytest.mark.parametrize(
    "options",
    [{"predicted": "alone"}, {"predicted": "only", "floor": True}, {"predicted": True, "band": 1}],
    ids=str,
)
def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match="predicted"):
        dc.plot.convergence(lazy(), **options)
