"""At a column's width a legend covers nothing, and takes no more room than its panels."""

import matplotlib.pyplot as plt
import numpy as np
import pytest

import dirconv_xr as dc

pytestmark = pytest.mark.filterwarnings("error:constrained_layout not applied")
CROWDED = {"bounds": ["theorem1", "theorem5"], "flow": True, "floor": True}


@pytest.fixture(autouse=True)
def _seven_points():
    with plt.rc_context({"font.size": 7}):
        yield


@pytest.fixture(scope="module")
def runs():
    start = {"initialization": [0.6, -0.8], "target": [0, 1], "time": range(0, 401, 20)}
    return dc.simulate(dc.Linear([1, 4]), dc.SGD(0.1, 64, 400), seed=range(4), **start).compute()


def assert_clear(figure, legends):
    figure.draw_without_rendering()
    boxes = [legend.get_window_extent() for legend in legends]
    others = [ax.bbox for ax in figure.axes]
    others += [axis.get_tightbbox() for ax in figure.axes for axis in (ax.xaxis, ax.yaxis)]
    for box in boxes:
        assert box.count_overlaps([other for other in others if other]) == 0
        assert box.count_overlaps(boxes) == 1
        assert all(figure.bbox.padded(0.5).contains(*corner) for corner in box.corners())
    assert sum(np.prod(b.size) for b in boxes) <= sum(np.prod(ax.bbox.size) for ax in figure.axes)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layout", "options"),
    [
        ("constrained", {}),
        ("tight afterwards", {}),
        (None, {}),
        pytest.param("constrained", CROWDED, marks=pytest.mark.slow),
    ],
)
def test_on_two_axes_of_the_users(runs, layout, options):
    engine = None if layout == "tight afterwards" else layout
    figure, axes = plt.subplots(1, 2, figsize=(3.25, 1.6), layout=engine)
    dc.plot.convergence(runs, hue="depth", ax=axes[0], **options)
    dc.plot.norm(runs, hue="depth", ax=axes[1])
    if layout == "tight afterwards":
        figure.tight_layout()
    assert_clear(figure, [ax.get_legend() for ax in axes])
    assert [text.get_text() for text in axes[1].get_legend().texts] == ["depth 1", "depth 4"]


@pytest.mark.slow
def test_under_a_grid_every_key_has_room(runs):
    grid = dc.plot.convergence(runs, col="depth", height=1.3, aspect=1.25, **CROWDED)
    assert_clear(grid.figure, [grid.legend])
    assert [text.get_text() for text in grid.legend.texts] == [
        *("gradient flow", "predicted floor", "Theorem 1"),
        *("Theorem 5's lower bound", "Theorem 5's upper bound", "as printed"),
    ]


@pytest.mark.slow
def test_keys_for_which_there_is_no_room_are_counted(runs):
    names = [f"the variant with the long name number {n}" for n in range(10)]
    many = runs.isel(depth=0).expand_dims(variant=names)
    grid = dc.plot.norm(many, hue="variant", height=1.1, aspect=1.5)
    assert_clear(grid.figure, [grid.legend])
    *named, rest = (text.get_text() for text in grid.legend.texts)
    assert rest == f"and {10 - len(named)} more"
