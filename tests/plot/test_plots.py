import collections

import numpy as np
import pandas as pd
import pytest
import seaborn
import xarray as xr
from dask.callbacks import Callback
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

import dirconv_xr as dc
from dirconv_xr.plot.spread import _quantiles
from dirconv_xr.sweep.portable import PortableAtPosition

PAPER = {"initialization": [0.6, -0.8], "target": [0, 1]}


def lazy_sgd():
    method, time = dc.SGD(0.05, 64, 400), range(0, 401, 5)
    return dc.simulate(dc.Linear([1, 4]), method, seed=range(8), time=time, **PAPER)


@pytest.fixture(scope="module")
def sgd():
    return lazy_sgd().compute()


@pytest.fixture(scope="module")
def pair():
    start = dc.Pair([3, 4], [4, -3])
    return dc.simulate(dc.TwoNeuron(), dc.Flow(20), initialization=start, time=range(21)).compute()


def keys(grid):
    return [text.get_text().replace("\n", " ") for text in grid.legend.get_texts()]


def lines(ax, **look):
    """Return the lines of an axes with the given properties."""
    return [
        line
        for line in ax.lines
        if len(line.get_xdata()) and all(getattr(line, f"get_{k}")() == v for k, v in look.items())
    ]


def finite(line):
    x, y = line.get_xydata().T
    return x[np.isfinite(y)], y[np.isfinite(y)]


@given(arrays(float, (3, 7), elements=st.floats(-9, 9) | st.just(np.nan)), st.floats(0, 1))
def test_quantiles_are_numpys(values, share):
    values[:, 0] = 1.0
    expected = np.nanquantile(values, share, axis=-1)
    np.testing.assert_allclose(_quantiles(values, np.array([share]))[:, 0], expected, atol=1e-12)


def test_convergence_draws_the_median_and_the_band(sgd):
    grid = dc.plot.convergence(sgd, col="depth", band=0.5)
    assert isinstance(grid, seaborn.FacetGrid)
    ax, gaps = grid.axes_dict["4"], sgd.log_gap.sel(depth=4)
    np.testing.assert_allclose(ax.lines[0].get_ydata(), gaps.median("seed"))
    outline = ax.collections[0].get_paths()[0].vertices
    last = outline[outline[:, 0] == 400, 1]
    np.testing.assert_allclose([last.min(), last.max()], gaps[:, -1].quantile([0.25, 0.75]))
    assert grid.legend is None
    assert "medians of 8 seeds, and bands hold the central 50%" in grid.caption


def test_the_flow_and_the_floor_are_those_of_the_analysis(sgd):
    one = sgd.sel(depth=1)
    _, flow, floor = dc.plot.convergence(one, flow=True, floor=True, log_time=False).ax.lines
    np.testing.assert_allclose(flow.get_ydata(), dc.population(one).log_gap.isel(seed=0))
    np.testing.assert_allclose(floor.get_ydata(), dc.noise_floor(one).log_gap.median("seed"))


def test_printed_and_corrected_bounds_have_their_known_cosines():
    runs = dc.simulate(dc.Linear(4), dc.Flow(1), time=[0, 0.5, 1], **PAPER)
    grid = dc.plot.convergence(runs, y="cosine", bounds="theorem5_lower")
    ends = [finite(lines(grid.ax, linestyle=style)[0])[1][-1] for style in ("-", ":", "--")]
    np.testing.assert_allclose(ends, [-0.6932678405, -0.6345000971, -0.7276725953], atol=1e-8)
    assert keys(grid) == ["Theorem 5's lower bound", "as printed"]


def test_a_restart_breaks_the_bound_and_anchors_it_at_the_run(sgd):
    run = sgd.sel(depth=1, seed=0)
    grid = dc.plot.convergence(run, bounds="theorem1", restart=100)
    x, y = lines(grid.ax, linestyle="--")[0].get_xydata().T
    at = np.flatnonzero(x == 100)[0]
    assert np.isnan(y[at - 1])
    assert y[at] == pytest.approx(run.log_gap.sel(time=100).item())
    assert keys(grid) == ["Theorem 1"]


def test_neurons_differ_in_style_and_the_bound_is_on_the_better_one(pair):
    grid = dc.plot.convergence(pair, y="angle", bounds="theorem6")
    for style, neuron in (("-", 1), ("-.", 2)):
        drawn = lines(grid.ax, linestyle=style)[0].get_ydata()
        np.testing.assert_allclose(drawn, pair.angle.sel(neuron=neuron))
    corrected = finite(lines(grid.ax, linestyle="--")[0])[1]
    assert corrected[0] == pytest.approx(pair.angle[0, 0].item())
    assert keys(grid)[:2] == ["neuron 1", "neuron 2"]


@pytest.mark.parametrize(
    "name", sorted({*dc.plot.__all__} - {"margin", "scaling", "variance_shares"})
)
def test_a_dimension_without_a_role_is_named(name):
    runs = dc.simulate(
        dc.Linear([1, 4]), dc.Flow(1), distribution=[dc.Sphere(), dc.Ball()], **PAPER
    )
    with (
        Callback(start=lambda _: pytest.fail("computed")),
        pytest.raises(ValueError, match="depth"),
    ):
        getattr(dc.plot, name)(runs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"hue": "dpeth"}, "did you mean 'depth'"),
        ({"hue": "depth", "col": "depth"}, "one role"),
        ({"hue": "depth", "y": "tangent"}, "choose from: log_gap"),
        ({"hue": "depth", "band": 90}, "band must be"),
        ({"hue": "depth", "restart": 100}, "bounds=True"),
        ({"hue": "depth", "bounds": "lemma5_upper"}, "claims that bound the direction"),
    ],
)
def test_bad_options(sgd, options, message):
    with pytest.raises(ValueError, match=message):
        dc.plot.convergence(sgd, **options)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("convergence", {"flow": True, "bounds": True, "floor": True}),
        ("norm", {"bounds": True}),
        ("loss", {"flow": True}),
        ("local_exponent", {}),
        ("rates", {}),
        ("violations", {}),
        ("hitting_time", {}),
        ("paths", {}),
    ],
)
def test_each_figure_simulates_once_and_renders(monkeypatch, name, options):
    runs, calls, call = lazy_sgd(), collections.Counter(), PortableAtPosition.__call__

    def counting(self, *args, block_id=None, **kwargs):
        result = call(self, *args, block_id=block_id, **kwargs)
        calls[result["log_gap"].tobytes(), id(self)] += 1
        return result

    monkeypatch.setattr(PortableAtPosition, "__call__", counting)
    grid = getattr(dc.plot, name)(runs, hue="depth", **options)
    grid.figure.canvas.draw()
    assert set(calls.values()) == {1}


def test_lines_do_not_bridge_missing_records_and_imports_need_no_model():
    rows = [("a", step, 0.5**step) for step in (0, 1, 3, 5, 6)]
    rows += [("b", step, 0.7**step) for step in range(7)]
    runs = dc.from_table(pd.DataFrame(rows, columns=["run", "step", "gap"]))
    ax = dc.plot.convergence(runs, hue="run").ax
    assert np.isnan(ax.lines[0].get_ydata()).nonzero()[0].tolist() == [2, 4]
    assert lines(ax, marker=".")[0].get_xdata().tolist() == [3]
    for name, options, message in (
        ("loss", {}, "no loss"),
        ("paths", {}, "need norms"),
        ("convergence", {"flow": True}, "do not say their model"),
    ):
        with pytest.raises(ValueError, match=message):
            getattr(dc.plot, name)(runs, hue="run", **options)


def test_divergence_and_an_exact_hit_are_marked():
    path = np.array([[0, 1], [1, 1], [2, 1], [3, 1]], float)
    blown, exact = path.copy(), path.copy()
    blown[2:], exact[3] = np.inf, (3, 0)
    weights = xr.DataArray([path, blown, exact], dims=("seed", "time", "coordinate"))
    runs = dc.from_weights(weights, [1, 0])
    grid = dc.plot.convergence(runs)
    assert lines(grid.ax, marker="X")[0].get_xdata().tolist() == [1]
    assert lines(grid.ax, marker="v")[0].get_xdata().tolist() == [3]
    assert "(1 in all)" in grid.caption
    assert lines(dc.plot.paths(runs).ax, marker="X")[0].get_xydata().tolist() == [[1, 1]]


def test_labels_stay_text():
    starts = {"_hidden": [0, 1], r"$\oops{$": [1, 1], "long " * 60 + "end": [-1, 1]}
    runs = dc.simulate(dc.Linear(), dc.Flow(1), initialization=starts, time=[0, 1]).compute()
    grid = dc.plot.convergence(runs, hue="initialization", col="depth")
    grid.figure.canvas.draw()
    assert keys(grid)[:2] == ["_hidden", r"\$\oops{\$"]
    assert keys(grid)[2].endswith("long end")
    legend = grid.legend.get_window_extent()
    assert grid.axes[0, 0].bbox.x1 < legend.x0 < legend.x1 <= grid.figure.bbox.x1
    dc.plot.convergence(runs, row="initialization").figure.canvas.draw()
    dc.plot.hitting_time(runs).figure.canvas.draw()


def test_rates_show_the_slope_where_no_law_is_known(sgd):
    fits, grid = dc.fit_rate(sgd, dim="seed"), dc.plot.rates(sgd)
    np.testing.assert_allclose(grid.data["estimate"], fits.slope)
    np.testing.assert_allclose(grid.data["low"], fits.slope_low)
    assert grid.data["predicted"].isna().all()


def test_rates_mark_a_named_law_that_is_not_identified(sgd):
    fits = dc.fit_rate(sgd, "stretched", window=(20, 400))
    grid = dc.plot.rates(fits)
    hollow = lines(grid.ax, markerfacecolor="white")[0]
    np.testing.assert_allclose(hollow.get_ydata(), fits.exponent.median("seed"))
    np.testing.assert_allclose(lines(grid.ax, marker="_")[0].get_ydata(), [2 / 3, 4 / 3])
    assert "20 to 400" in grid.caption


def test_the_local_exponent_is_that_of_the_runs_law_and_fills_its_axes(sgd):
    assert dc.plot.local_exponent(sgd, hue="depth").ax.get_xlim()[0] > 10
    loss = dc.gap_of(dc.simulate(dc.Linear(), dc.Flow(1e6), **PAPER), "loss")
    assert dc.plot.local_exponent(loss).ax.get_ylabel() == "local power exponent of loss"


def test_an_identified_law_is_not_marked():
    grid = dc.plot.rates(dc.simulate(dc.Linear(2), dc.Flow(1e4), **PAPER))
    assert keys(grid) == ["predicted limit"]


def test_runs_that_never_arrive_count():
    rows = [
        (name, seed, step, 1e-9 if step >= arrival else 1.0)
        for name, arrivals in {"most": (1, 3, 99), "one": (1, 99, 99)}.items()
        for seed, arrival in enumerate(arrivals)
        for step in range(5)
    ]
    runs = dc.from_table(pd.DataFrame(rows, columns=["arrive", "seed", "step", "gap"]))
    ax = dc.plot.hitting_time(runs).ax
    assert lines(ax, marker="o")[0].get_xydata().tolist() == [[0, 3]]
    assert lines(ax, marker="^")[0].get_xdata().tolist() == [1]
    assert [text.get_text() for text in ax.texts] == ["(1)"]


def test_a_grid_of_starts_makes_a_map():
    starts = dc.Polar([0.5, 1.5, 3.0], [0.5, 2.0])
    runs = dc.simulate(dc.Linear(), dc.Flow(20), initialization=starts).compute()
    ax = dc.plot.hitting_time(runs, 0.01, x="polar_angle", y="polar_norm").ax
    hit = dc.hitting_time(runs, 0.01).passage_time
    drawn = ax.collections[0].get_array().filled(np.inf)
    for time, angle, norm in zip(hit.values, hit.polar_angle, hit.polar_norm, strict=True):
        assert drawn[[0.5, 2.0].index(norm), [0.5, 1.5, 3.0].index(angle)] == time


def test_violations_from_runs_checks_or_counts():
    runs = dc.simulate(dc.Linear([1, 4]), dc.Flow(10), **PAPER).compute()
    claims = ["theorem1", "theorem2", "theorem5_lower"]
    checks = dc.check(runs, claims)
    for grid in (
        dc.plot.violations(runs, claims=claims),
        dc.plot.violations(checks),
        dc.plot.violations(dc.violations(checks)),
    ):
        assert [text.get_text() for text in grid.ax.texts] == ["0/1", "–", "–", "1/1", "–", "0/1"]
        assert [label.get_text() for label in grid.ax.get_yticklabels()] == [
            "Theorem 1",
            "Theorem 5's lower bound, printed",
            "Theorem 5's lower bound, corrected",
        ]


def test_paths_are_the_weights_or_their_plane(sgd):
    grid = dc.plot.paths(sgd.sel(depth=1), seeds=2)
    np.testing.assert_array_equal(grid.ax.lines[1].get_xydata(), sgd.weight.sel(depth=1, seed=1))
    assert "the first 2 of 8 seeds" in grid.caption
    runs = dc.from_weights([[0, 3, 4], [2, 0, 1]], [1, 0, 0])
    drawn = dc.plot.paths(runs).ax.lines[0].get_xydata()
    np.testing.assert_allclose(drawn, [[0, 5], [2, 1]], atol=1e-12)


def test_a_legend_keeps_the_digits_of_a_label():
    runs = dc.simulate(dc.Linear(), dc.GD([0.0625, 1 / 3, 1024], 2), **PAPER)
    legend = dc.plot.convergence(runs, hue="learning_rate").legend
    assert {"0.0625", "0.333", "1024"} <= {
        text.get_text().split()[-1] for text in legend.get_texts()
    }


def test_colour_follows_the_conclusion_and_not_the_count(sgd):
    found = dc.violations(dc.check(sgd.sel(depth=4), "theorem5_lower")).compute()
    found = found.assign(n_violations=found.n_runs, probability=found.probability * 0 + 1)
    found["conclusion"] = found.conclusion.copy(data=[["violated", "noise"]])
    grid = dc.plot.violations(found)
    real, noise = grid.ax.collections[0].get_array().reshape(2, 4)[:, :3].mean(axis=1)
    assert real < 0.4 < 0.8 < noise
    assert keys(grid) == ["violated", "noise"]


def log_with_lost_runs(lost, blank):
    rows = [
        (seed, step, blank if seed < lost and step > 1 else (1 + seed) / 10 / (1 + step))
        for seed in range(5)
        for step in range(6)
    ]
    return dc.from_table(pd.DataFrame(rows, columns=["seed", "step", "gap"]))


@pytest.mark.parametrize(("lost", "median"), [(0, 0.3), (1, 0.4), (2, 0.5), (3, np.inf)])
def test_a_diverged_run_counts_as_the_worst(lost, median):
    runs = log_with_lost_runs(lost, np.inf)
    last = dc.plot.convergence(runs).data.iloc[-1]
    assert last["value"] == pytest.approx(np.log(median / 6))
    assert np.isposinf(last["high"]) == (lost > 0)
    cosine = dc.plot.convergence(runs, y="cosine").data.iloc[-1]
    assert cosine["value"] == pytest.approx(1 - median / 6)


def test_the_worst_angle_of_the_second_neuron_is_the_least(pair):
    runs = pair.drop_vars("seed", errors="ignore").squeeze().expand_dims(seed=range(3))
    lost = runs.seed == 0
    runs = runs.assign({n: runs[n].where(~lost | (runs.time < 5)) for n in ("angle", "log_gap")})
    runs["status"] = xr.where(lost, "diverged", runs.status)
    first, second = dc.plot.convergence(runs, y="angle").data.query("time == 20").itertuples()
    assert (first.high, second.low) == (np.inf, -np.inf)


def test_a_run_that_ended_early_may_lie_anywhere():
    grid = dc.plot.convergence(log_with_lost_runs(2, np.nan))
    last = grid.data.iloc[-1]
    assert [*last[["low", "value", "high"]]] == pytest.approx([-np.inf, np.log(0.4 / 6), np.inf])
    assert "some seeds have no value" in grid.caption
    assert dc.plot.convergence(log_with_lost_runs(3, np.nan)).data["time"].max() == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plot", "name"),
    [
        ("convergence", "quantile"),
        ("convergence", "form"),
        ("norm", "runs"),
        ("local_exponent", "law"),
        ("rates", "slope"),
        ("rates", "estimate"),
        ("hitting_time", "flag"),
        ("violations", "line"),
        ("violations", "probability"),
        ("paths", "path"),
        ("scaling", "x"),
        ("scaling", "exponent"),
        ("variance_shares", "share"),
    ],
)
def test_a_dimension_may_be_named_like_a_result(sgd, plot, name):
    def drawn(dim):
        runs = sgd.sel(depth=1).isel(seed=slice(4), time=slice(None, None, 4))
        runs = runs.expand_dims({dim: [1, 2]})
        options = {"claims": "theorem1"} if plot == "violations" else {}
        if plot == "scaling":
            runs, options = runs.expand_dims(size=[1, 2, 4]), {"against": "size", "gap": 0.5}
        return getattr(dc.plot, plot)(runs, hue=dim, **options).data

    found, expected = drawn(name), drawn("plain")
    assert found.columns[0].rstrip("_") == name
    pd.testing.assert_frame_equal(found.set_axis(expected.columns, axis=1), expected)


def test_a_log_keeps_its_own_word_for_time_and_takes_a_bound_on_its_loss():
    epoch = np.arange(1, 50)
    log = dc.from_table(pd.DataFrame({"Epoch": epoch, "loss": 1 / epoch}))
    claim = dc.Claim("mine", lambda run: 2 / run.t, quantity="loss", side="upper")
    grid = dc.plot.loss(log, bounds=claim)
    assert grid.ax.get_xlabel() == "Epoch"
    np.testing.assert_allclose(grid.data.query("curve == 'mine'").value, 2 / epoch)
    arrival = dc.plot.hitting_time(dc.gap_of(log, "loss"), 0.1)
    assert arrival.ax.get_ylabel().startswith("Epochs to reach")


@pytest.mark.parametrize(("factor", "verdict"), [(1.001, "holds"), (0.999, "violated")])
def test_a_bound_on_the_log_gap_is_judged_and_drawn_as_it_stands(factor, verdict):
    def bound(t):  # At depth 2 on the circle, u = u(0) + t/π.
        return np.log(2 * factor) - np.logaddexp(0, 2 * t / np.pi)

    runs = dc.simulate(dc.Linear(2), dc.Flow(3000), initialization=[0, 1], time=[0, 1, 10, 3000])
    claim = dc.Claim("mine", lambda run: bound(run.t), quantity="log_gap", side="upper")
    assert (dc.check(runs, claim).verdict == verdict).all()
    drawn = dc.plot.convergence(runs, bounds=claim).data.query("curve == 'mine'")
    np.testing.assert_allclose(drawn.value, bound(drawn.time))
