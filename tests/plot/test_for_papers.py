"""Size, style, legends, clocks and the numbers drawn."""

import copy
import inspect
import io
import re

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import seaborn
from matplotlib.colors import to_hex
from scipy import stats

import dirconv_xr as dc
from dirconv_xr.plot import style

PAPER = {"initialization": [0.6, -0.8], "target": [0, 1]}
pytestmark = pytest.mark.filterwarnings("error:constrained_layout not applied")


@pytest.fixture(scope="module")
def runs():
    method, time = dc.SGD([0.05, 0.1], 64, 400), range(0, 401, 10)
    return dc.simulate(dc.Linear([1, 4]), method, seed=range(6), time=time, **PAPER).compute()


def keys(legend):
    return [text.get_text().replace("\n", " ") for text in legend.get_texts()]


def test_two_panels_fill_a_column_exactly_in_the_users_style(runs):
    cycle = plt.cycler(color=["#112233", "#aa0000"])
    own = {"font.size": 7, "font.family": "serif", "lines.linewidth": 0.7, "axes.prop_cycle": cycle}
    with plt.rc_context(own | {"savefig.bbox": "tight"}), io.BytesIO() as file:
        before = copy.deepcopy(dict(plt.rcParams))
        grid = dc.plot.convergence(runs, hue="learning_rate", col="depth", height=1.3, aspect=1.25)
        grid.savefig(file, format="pdf")
        assert dict(plt.rcParams) == before
        assert float(re.search(rb"/MediaBox \[ 0 0 (\S+)", file.getvalue())[1]) == 3.25 * 72
    left, right = grid.axes.flat
    assert min(left.bbox.size) / grid.figure.dpi > 0.7
    assert [(to_hex(line.get_color()), line.get_lw()) for line in right.lines] == [
        (color, 0.7) for color in cycle.by_key()["color"]
    ]
    for text in (left.yaxis.label, *grid.legend.get_texts()):
        assert (text.get_size(), text.get_family()) == (7, ["serif"])
    legend = grid.legend.get_window_extent()
    assert 0 <= legend.x0 < legend.x1 <= grid.figure.bbox.x1


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted({*dc.plot.__all__} - {"error", "imbalance", "margin"}))
def test_every_plot_draws_on_given_axes_and_gives_its_numbers(runs, name):
    figure, (ax, other) = plt.subplots(1, 2, figsize=(5, 2))
    plot = getattr(dc.plot, name)
    arguments = ["learning_rate"] if name == "scaling" else []
    options = {"claims": "theorem1"} if name == "violations" else {}
    some = runs.sel(depth=1)
    some = some if name in ("scaling", "variance_shares") else some.isel(learning_rate=1)
    assert plot(some, *arguments, ax=ax, **options) is ax
    assert plt.get_fignums() == [figure.number]
    assert (list(figure.get_size_inches()), other.has_data()) == ([5, 2], False)
    assert ax.caption.endswith(".")
    assert len(ax.data.select_dtypes(float).dropna(how="all"))
    assert {"ax", "height", "aspect", "legend", "sharey"} <= {*inspect.signature(plot).parameters}


def test_a_second_plot_on_the_same_axes_adds_to_the_first(runs):
    ax = plt.subplots()[1]
    ax.plot([0, 1], [0, 1], label="$mine$")
    for depth in (4, 1):
        dc.plot.norm(runs.sel(depth=[depth]).isel(learning_rate=0), hue="depth", ax=ax)
    assert keys(ax.get_legend()) == keys(ax.legend()) == ["$mine$", "depth 4", "depth 1"]
    assert len({line.get_color() for line in ax.lines if len(line.get_xdata())}) == 3
    assert ax.get_ylim()[1] > runs.norm.isel(learning_rate=0).median("seed").max()


def test_legends_move_or_go(runs):
    one = runs.sel(depth=1)
    assert not dc.plot.norm(one, hue="learning_rate", legend=False).figure.legends
    grid = dc.plot.norm(one, hue="learning_rate", legend="top")
    grid.figure.draw_without_rendering()
    assert grid.legend.get_window_extent().y0 > grid.ax.bbox.y1
    seaborn.move_legend(grid, "center")
    assert grid.figure.legends == [grid.legend]
    assert keys(grid.legend)[0] == "learning rate 0.05"
    grid = dc.plot.norm(one, hue="learning_rate", legend="upper left")
    assert grid.legend is grid.ax.get_legend()
    ax = dc.plot.norm(one, hue="learning_rate", legend="bottom", ax=plt.subplots()[1])
    ax.figure.draw_without_rendering()
    assert ax.get_legend().get_window_extent().y1 < ax.xaxis.label.get_window_extent().y0


def test_the_frame_holds_the_numbers_drawn(runs):
    grid = dc.plot.convergence(runs, hue="learning_rate", col="depth", flow=True, band=0.5)
    found = grid.data.set_index(["curve", "depth", "learning_rate", "time"]).to_xarray()
    for column, share in (("low", 0.25), ("value", 0.5), ("high", 0.75)):
        expected = runs.log_gap.quantile(share, "seed")
        np.testing.assert_allclose(found[column].sel(curve="runs"), expected)
    flow = dc.population(runs).log_gap.isel(seed=0)
    np.testing.assert_allclose(found["value"].sel(curve="gradient flow"), flow)
    seen = []
    grid.map_dataframe(lambda data, color: seen.append(set(data["depth"])))
    assert seen == [{1}, {4}]
    points = dc.plot.hitting_time(runs, 0.5, x="learning_rate", col="depth").data
    expected = dc.hitting_time(runs, 0.5).passage_time.median("seed").to_series()
    np.testing.assert_allclose(points.set_index(expected.index.names)["estimate"], expected)


def test_learning_rates_collapse_on_flow_time(runs):
    slow, fast = dc.plot.convergence(runs.sel(depth=1), hue="learning_rate", x="flow_time").ax.lines
    np.testing.assert_allclose(slow.get_xydata()[:12:2], fast.get_xydata()[:6], atol=0.06)
    line = dc.plot.loss(
        runs.sel(depth=1), hue="learning_rate", x="samples", log_time=False
    ).ax.lines[0]
    np.testing.assert_array_equal(line.get_xdata(), 64 * runs.time)


def test_seeds_with_rates_of_their_own_are_read_at_one_flow_time():
    method = dc.GD(stats.loguniform(0.005, 0.02), 400)
    drawn = dc.simulate(dc.Linear(), method, seed=range(5), **PAPER)
    frame = dc.plot.convergence(drawn, x="flow_time").data
    flow = dc.simulate(dc.Linear(), dc.Flow(8), time=frame["flow_time"].values, **PAPER)
    for column in ("low", "high"):
        np.testing.assert_allclose(frame[column], flow.log_gap, atol=0.01)


def test_panels_share_one_straight_axis_unless_asked():
    flows = dc.simulate(dc.Linear([1, 4]), dc.Flow(1e4), **PAPER).compute()
    left, right = dc.plot.convergence(flows, col="depth").axes.flat
    assert left.get_ylim() == right.get_ylim()
    assert (left.get_yscale(), left.get_ylim()[0] < flows.log_gap.min()) == ("linear", True)
    left, right = dc.plot.convergence(flows, col="depth", sharey=False).axes.flat
    assert left.get_ylim()[0] > right.get_ylim()[0] / 10
    u = dc.plot.convergence(flows.sel(depth=1), y="u", log_time=False).data["value"]
    np.testing.assert_allclose(np.tanh(u), np.cos(flows.angle[0]), atol=1e-12)


def test_an_optimizer_without_a_flow_gets_its_descent_and_says_so():
    method = dc.SGD(0.05, 8, 40, optimizer=[dc.Plain(), dc.Momentum()])
    noisy = dc.simulate(dc.Linear(), method, **PAPER)
    grid = dc.plot.convergence(noisy, hue="optimizer", flow=True)
    text = "noise-free descent"
    assert keys(grid.legend)[-2:] == ["gradient flow", text]
    descent = grid.data[grid.data["curve"] == text]
    exact = dc.simulate(dc.Linear(), dc.GD(0.05, 40, optimizer=dc.Momentum()), **PAPER)
    np.testing.assert_allclose(descent["value"], exact.log_gap)


def test_error_and_imbalance(runs):
    nets = dc.simulate(dc.MLP(2, 3), dc.SGD(0.1, 4, 4), seed=range(3)).compute()
    for name in ("error", "imbalance"):
        grid = getattr(dc.plot, name)(nets, flow=True)
        np.testing.assert_allclose(grid.ax.lines[0].get_ydata(), nets[name].median("seed"))
        assert "No flow is known for some runs" in grid.caption
    with pytest.raises(ValueError, match="only those of an MLP"):
        dc.plot.error(runs.isel(depth=0, learning_rate=0))


def test_a_lone_run_with_steps_of_its_own_is_joined_up():
    rows = [(str(every), n, 0.9**n) for every in (2, 3) for n in range(0, 13, every)]
    logs = dc.from_table(pd.DataFrame(rows, columns=["run", "step", "gap"]))
    for line in dc.plot.convergence(logs, hue="run").ax.lines:
        np.testing.assert_allclose(line.get_ydata(), logs.time * np.log(0.9))


def test_ticks_keep_their_digits(runs):
    values = runs.norm.isel(time=-1, depth=0).assign_coords(learning_rate=[0.0625, 1024])
    ticks = dc.plot.scaling(values, "learning_rate").ax.get_xticklabels()
    assert [tick.get_text() for tick in ticks] == ["0.0625", "1024"]


def test_text_is_wrapped_around_formulas_and_escaped_for_latex():
    label = style.literal("5% of $x_1") + r" in $\Vert w \Vert$"
    assert style.typeset(label, 12) == "5% of \\$x_1\nin $\\Vert w \\Vert$"
    with plt.rc_context({"text.usetex": True}):
        assert style.typeset(label, 30) == r"5{\%} of {\$}x{\_}1 in $\Vert w \Vert$"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"height": 0}, "height must be inches"),
        ({"aspect": "wide"}, "aspect must be"),
        ({"legend": "rihgt"}, "did you mean 'right'"),
        ({"sharey": "all"}, "row, col"),
        ({"ax": [1, 2]}, "one matplotlib Axes"),
        ({"ax": True, "height": 2}, "size your own"),
        ({"ax": True, "col": "depth"}, "ax holds one panel"),
        ({"x": "samples"}, "only SGD has"),
        ({"hieght": 2}, "hieght"),
    ],
)
def test_bad_keywords_are_refused_before_anything_runs(simulated, options, message):
    if options.get("ax") is True:
        options = options | {"ax": plt.subplots()[1]}
    with pytest.raises((ValueError, TypeError), match=message):
        dc.plot.convergence(dc.simulate(dc.Linear(), dc.Flow(1)), **options)
    assert not simulated


COLUMN = {"height": 1.3, "aspect": 1.25}
TIMES = {"font.family": "STIXGeneral", "font.size": 8}


def test_titles_break_only_if_they_must_and_then_all_alike(runs):
    def titles(data, **roles):
        with plt.rc_context(TIMES):
            return [ax.get_title() for ax in dc.plot.norm(data, **roles, **COLUMN).axes.flat]

    one_line = ["learning rate 0.05", "learning rate 0.1"]
    assert titles(runs.sel(depth=1), col="learning_rate") == one_line
    named = runs.assign_coords(depth=["a", "a deeper one"])
    assert {title.count("\n") for title in titles(named, col="learning_rate", row="depth")} == {1}


def test_the_names_of_claims_do_not_overlap_in_a_column(runs):
    claims = ["theorem1", "theorem5"]
    with plt.rc_context(TIMES):
        grid = dc.plot.violations(runs.isel(learning_rate=0), col="depth", claims=claims, **COLUMN)
        grid.figure.draw_without_rendering()
    ax = grid.axes[0, 0]
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    assert max(box.height for box in boxes) < 1.1 * ax.bbox.height / len(boxes)


@pytest.mark.slow
@pytest.mark.parametrize("own", [TIMES, {"font.size": 7}])
def test_slopes_are_written_in_a_panel_that_has_room_for_them(runs, own):
    values = runs.norm.isel(time=-1).assign_attrs(long_name="a label that needs three lines or so")
    with plt.rc_context(own):
        grid = dc.plot.scaling(values, "learning_rate", col="depth", **COLUMN)
        grid.figure.draw_without_rendering()
        crowded = values.sel(depth=1).expand_dims(copy=range(6))
        (full,) = dc.plot.scaling(crowded, "learning_rate", hue="copy", height=1.3, aspect=2).axes
    for ax in grid.axes.flat:
        (slope,) = ax.texts
        assert slope.get_window_extent().width < ax.bbox.width
    assert not full[0].texts
