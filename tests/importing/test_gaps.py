"""Losses, errors and accuracies in place of the direction; and runs side by side."""

import io

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from wordings import said

import dirconv_xr as dc

N = np.arange(1, 2001)


def followed(values, limit=0, **keywords):
    frame = pd.DataFrame({"step": N, "val/metric": values})
    return dc.gap_of(dc.from_table(frame, metrics="val/metric", **keywords), "val/metric", limit)


def test_a_noisy_printed_log_gives_its_exponent_with_an_interval():
    noise = np.random.default_rng(0).lognormal(0, 0.05, (6, N.size))
    parts = ({"seed": k, "step": N, "loss": 8 * N**-0.5 * each} for k, each in enumerate(noise))
    text = pd.concat(map(pd.DataFrame, parts)).to_csv(float_format="%.4f")
    runs = dc.gap_of(dc.from_table(pd.read_csv(io.StringIO(text))), "loss")
    fits = dc.fit_rate(runs, law="power")
    assert (fits.window_start == 200).all()
    found = dc.interval(fits.exponent)
    assert 0.49 < found.low < 0.5 < found.high < 0.51


@pytest.mark.parametrize(
    ("sign", "limit", "name"),
    [(1, 0, "val_metric"), (1, -3, "|val_metric + 3|"), (-1, 100, "|val_metric − 100|")],
)
def test_the_gap_is_the_distance_from_the_limit(sign, limit, name):
    runs = followed(limit + sign * 90 * np.exp(-0.3 * N**0.5), limit)
    assert runs.gap_of == name
    fit = dc.fit_rate(runs)
    assert_allclose([fit.exponent, fit.rate], [0.5, 0.3], rtol=1e-5)
    assert dc.hitting_time(runs, 5).hit_time == np.ceil((np.log(90 / 5) / 0.3) ** 2)
    assert_allclose(
        dc.local_exponent(runs, "stretched").exponent[-10], 0.5 / (1 - N[-10] ** -0.5), rtol=1e-3
    )


def test_a_run_beyond_its_limit_has_arrived():
    runs = followed(1 - N / 1000, limit=0.5)
    assert dc.hitting_time(runs, 1e-3 * 1.5).hit_time == 499
    assert (runs.log_gap.sel(time=slice(500, None)) == -np.inf).all()


@pytest.mark.parametrize(
    ("rounded", "limit", "resolution"),
    [(lambda x: x.round(4), 0, 5e-5), (np.float32, 0.7, 0.7 * 2**-23), (np.float32, 0, 0)],
)
def test_fits_and_arrivals_stop_where_the_digits_do(rounded, limit, resolution):
    runs = followed(rounded(limit + np.exp(-0.02 * N)), limit)
    assert_allclose(runs.resolution, resolution)
    assert_allclose(dc.fit_rate(runs, exponent=1).rate, 0.02, rtol=2e-3)
    assert np.isnan(dc.hitting_time(runs, 1e-9).hit_time) == (resolution > 0)


def test_a_metric_with_records_of_its_own_is_fitted_on_those():
    runs = followed(np.where(N % 50, np.nan, N**-0.7), missing="skip")
    holed = runs.reindex(time=N).assign_coords(flow_time=("time", N))
    assert_allclose(dc.fit_rate(holed, law="power").exponent, 0.7)
    assert_allclose(dc.hitting_time(holed, 0.01).passage_time, 0.01 ** (-1 / 0.7), atol=2)


@pytest.fixture(scope="module")
def simulated_runs():
    return dc.simulate(dc.Linear([1, 2]), dc.GD(0.5, 200), initialization=[0, 1], time=range(201))


def test_simulated_runs_stay_lazy_and_keep_nothing_of_their_direction(simulated_runs):
    runs = simulated_runs.dirconv.gap_of("loss")
    assert runs.log_gap.chunks
    assert set(runs) == {"loss", "status", "log_gap", "resolution"}
    first = (simulated_runs.loss <= 0.2).idxmax("time")
    assert_array_equal(dc.hitting_time(runs, 0.2).passage_time, first)
    assert_allclose(dc.gap_of(runs, "loss", 0.01).log_gap, np.log(simulated_runs.loss - 0.01))


def test_claims_and_predictions_step_aside(simulated_runs):
    runs = dc.gap_of(simulated_runs, "loss")
    for predicted in (dc.asymptote(runs), dc.noise_floor(runs)):
        assert predicted.drop_vars(["reason", "law"], errors="ignore").isnull().to_dataarray().all()
        assert predicted.reason.str.contains("(?:for|follow) loss").all()
    for refused in (
        dc.check,
        dc.population,
        lambda r: dc.plot.convergence(r, hue="depth", flow=True),
    ):
        with pytest.raises(ValueError, match=r"follow loss.*before gap_of"):
            refused(runs)
    with pytest.raises(ValueError, match="gap_of is absent in one and loss in another"):
        dc.merge([simulated_runs.sel(depth=[1]), runs.sel(depth=[2])])


def test_a_loss_of_two_neurons_is_one_curve():
    runs = dc.simulate(dc.TwoNeuron(), dc.GD(0.1, 5))
    assert dc.gap_of(runs, "loss").log_gap.dims == ("time",)
    assert dc.gap_of(runs, "angle").log_gap.dims == ("neuron", "time")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["los"], "did you mean 'loss'"),
        (["start_angle"], "unknown variable over time"),
        (["log_gap"], "a logarithm already"),
        (["loss", np.nan], "limit must be a finite number"),
    ],
)
def test_bad_arguments_are_named(simulated_runs, arguments, message):
    with pytest.raises(ValueError, match=message):
        dc.gap_of(simulated_runs, *arguments)


@pytest.mark.slow
def test_a_functions_runs_are_reported_under_the_quantitys_name(tmp_path):
    def train(seed, power):
        return (9 + seed) * N[::10] ** -power

    name = "err_$<b>$"
    runs = dc.from_function(train, {"power": [0.5, 1.0]}, time=N[::10], outputs=name, seed=[0, 1])
    runs = dc.gap_of(runs, name)
    with dc.summarize(runs, tmp_path / "runs.nc", law="power", gap=3) as tree:
        assert set(tree.children) == {"rates", "figures"}
        assert_allclose(tree["rates"].exponent, [0.5, 1])
    assert said(tmp_path / "runs.nc").count("2 of 2 runs arrive") == 2
    page = dc.report(tmp_path / "runs.nc", tmp_path).read_text("utf-8")
    assert "Rates of err_$&lt;b&gt;$" in page
    assert "Arrival at err_$&lt;b&gt;$ ≤ 3" in page
    assert name not in page
    assert "cos θ" not in page
    assert "log_gap" not in page.partition("Parameters")[0]
    assert dc.plot.convergence(runs, hue="power").ax.get_ylabel() == r"ln err_\$<b>\$"


@pytest.fixture(scope="module")
def mine():
    steps = np.arange(0, 150, 7)
    parts = ({"seed": k, "step": steps, "gap": np.exp(-(k + 1) * steps / 50)} for k in range(3))
    return dc.from_table(pd.concat(map(pd.DataFrame, parts)))


@pytest.mark.slow
def test_imported_and_simulated_runs_share_a_figure_and_are_compared(
    mine, simulated_runs, tmp_path
):
    theory = simulated_runs.sel(depth=1, time=slice(None, None, 5))
    both = dc.side_by_side({"mine": mine, "theory": theory})
    assert both.log_gap.chunks
    drawn = [line.get_xydata() for line in dc.plot.convergence(both, hue="variant").ax.lines]
    for expected in (mine.log_gap.median("seed"), theory.log_gap):
        points = np.column_stack([expected.time, expected])
        assert any(
            np.allclose(xy[np.isin(xy[:, 0], expected.time)], points)
            for xy in drawn
            if len(xy) > 50
        )
    times = dc.hitting_time(both, 0.1).hit_time
    apart = [dc.hitting_time(runs, 0.1).hit_time for runs in (mine, theory)]
    for found in (dc.compare(*times), dc.compare(*apart)):
        assert_allclose(found.difference, apart[0].median() - apart[1])
    assert dc.interval(times).n_runs.values.tolist() == [3, 1]
    assert_allclose(dc.fit_rate(both, exponent=1).rate[0], [0.02, 0.04, 0.06])
    dc.save(both, tmp_path / "both.nc")
    with dc.load(tmp_path / "both.nc") as loaded:
        xr.testing.assert_identical(loaded, both)


@pytest.mark.slow
def test_parts_may_differ_in_their_labels_and_clocks(mine, simulated_runs):
    flow = dc.simulate(dc.Linear(2), dc.Flow(9), seed=[2, 5], time=[0, 4.25, 9])
    runs = {"descent": simulated_runs, "flow": flow, "mine": mine}
    with pytest.raises(ValueError, match="clock='flow_time'"):
        dc.side_by_side(runs)
    joined = dc.side_by_side(runs, "kind", clock="flow_time").compute()
    assert joined.log_gap.dims == ("kind", "depth", "seed", "time")
    assert joined.angle.sel(kind="descent", depth=2, seed=5, time=9) == simulated_runs.angle[1, 18]
    assert joined.angle.sel(kind="flow").count("time").values.tolist() == [[0] * 4, [0, 0, 3, 3]]
    assert (joined.status == "ok").all()
    with pytest.raises(ValueError, match="follow loss and the direction"):
        dc.side_by_side({"a": mine, "b": dc.gap_of(flow, "loss")})
