import numpy as np
import pytest
import xarray as xr

import dirconv_xr as dc


def sweep():
    method = dc.SGD([0.03, 0.1, 0.3], [2, 8], 300)
    return dc.simulate(dc.Linear([1, 2]), method, dimension=5, seed=range(6))


def test_runs_lie_on_the_line_once_the_other_parameters_are_allowed_for():
    grid = xr.DataArray(np.ones((3, 2, 4)), {"a": [1, 2, 4], "$b": [1, 9], "seed": range(4)})
    values = grid * grid["a"] ** 2 / grid["$b"]
    left, right = dc.plot.scaling(values, ["a", "$b"]).axes.flat
    for ax, law in ((left, lambda a: a**2 / 3), (right, lambda b: 4 / b)):
        assert len(ax.lines) == 2
        for x, y in (line.get_xydata().T for line in ax.lines):
            np.testing.assert_allclose(y, law(x))
    assert left.texts[0].get_text().startswith("slope 2")


def test_runs_that_never_arrive_are_marked_and_each_is_simulated_once(simulated):
    runs = sweep().isel(batch_size=[0])
    (ax,) = runs.dirconv.plot.scaling("learning_rate", gap=0.02, hue="depth").axes.flat
    assert len(simulated) == 36
    late = np.isinf(dc.hitting_time(runs, 0.02).passage_time).sum().compute().item()
    marks = np.concatenate([line.get_ydata() for line in ax.lines if line.get_marker() == "^"])
    assert late > 0
    np.testing.assert_allclose(marks, [300] * late)


def test_the_bars_are_the_shares():
    runs = sweep().compute()
    ax = dc.plot.variance_shares(runs, col="depth").axes[0, 1]
    found = dc.variance_shares(runs.log_gap.isel(time=-1).sel(depth=2))
    found = found.sel(
        factor=[label.get_text().replace(" ", "_") for label in ax.figure.axes[0].get_yticklabels()]
    )
    widths = [bar.get_width() for bar in ax.patches]
    np.testing.assert_allclose(widths, [*found.total_share, *found.share])


def test_nothing_is_pooled_or_simulated_by_mistake(simulated):
    with pytest.raises(ValueError, match="would be pooled"):
        dc.plot.scaling(sweep(), "learning_rate")
    with pytest.raises(ValueError, match="that the analysis keeps"):
        dc.plot.variance_shares(sweep(), hue="seed")
    assert not simulated


@pytest.mark.parametrize("count", [4, 7, 20])
def test_a_shallow_law_over_large_numbers_has_legible_ticks(count):
    size = np.geomspace(1e7, 1e10, count).round()
    grid = dc.plot.scaling(xr.DataArray(20 * size**-0.1, {"N": size}), "N")
    grid.figure.canvas.draw()
    for axis in (grid.ax.xaxis, grid.ax.yaxis):
        low, high = axis.get_view_interval()
        ticks = [tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]
        boxes = [label.get_window_extent() for label in ticks if label.get_text()]
        assert len(boxes) >= 3
        assert all(box.count_overlaps(boxes) == 1 for box in boxes)
