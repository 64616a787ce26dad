import io
import json

import dask
import matplotlib.image
import matplotlib.pyplot as plt
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.callbacks import Callback
from wordings import said, tables

import dirconv_xr as dc
from dirconv_xr.io.netcdf import LOCK
from dirconv_xr.io.studies import OPTIONS_ATTRIBUTE, open_study
from dirconv_xr.io.writing import UNFINISHED_ATTRIBUTE
from dirconv_xr.reporting.findings import findings
from dirconv_xr.summary import gallery

pytestmark = pytest.mark.slow

PAPER = {"initialization": [0.6, -0.8], "target": [0, 1]}


@pytest.fixture(scope="module")
def demo(figure2, tmp_path_factory):
    path, options = tmp_path_factory.mktemp("demo") / "demo.nc", open_study("figure2").summary
    before = plt.get_fignums()
    with dc.summarize(figure2, path, **options) as tree:
        assert plt.get_fignums() == before
        return path, tree.compute(), options


def headlines(runs, tmp_path, **options):
    dc.summarize(runs, tmp_path / "study.nc", **options).close()
    return said(tmp_path / "study.nc")


def test_each_group_opens_alone_in_plain_xarray(demo, figure2):
    path, tree, options = demo
    assert list(tree.children) == ["rates", "claims", "violations", "figures"]
    assert list(path.parent.iterdir()) == [path]
    xr.testing.assert_equal(tree.to_dataset(), figure2)
    assert open_study(path).summary.items() >= options.items()
    for name in ("rates", "claims", "violations"):
        with xr.open_dataset(path, group=name) as group:
            assert group.depth.values.tolist() == [1, 4]
            assert "time" not in group.dims
            assert all("long_name" in group[variable].attrs for variable in group)
    with xr.open_dataset(path, group="figures") as figures:
        assert {"convergence", "bounds_cosine", "violations", "rates"} < set(figures.figure.values)
        for png, size in zip(figures.png.values, figures.n_bytes.values, strict=True):
            assert matplotlib.image.imread(io.BytesIO(png[:size].tobytes())).std() > 0.05


def test_the_groups_are_the_analysis_of_the_runs(demo, figure2):
    _, tree, options = demo
    rates, fits = tree["rates"], dc.fit_rate(figure2, dim="seed")
    for name in ("slope", "slope_low", "slope_high", "exponent"):
        np.testing.assert_allclose(rates[name], fits[name])
    np.testing.assert_allclose(rates.predicted_exponent.squeeze(), [2 / 3, 4 / 3])
    first = figure2.time.where(figure2.log_gap <= np.log(1e-3)).min("time")
    assert (rates.hit_time == first).all()
    checks = dc.check(figure2, **options).compute()
    np.testing.assert_array_equal(tree["claims"].verdict, checks.verdict)
    least = checks.margin.isel(time=slice(1, None)).fillna(np.inf).min("time")
    np.testing.assert_array_equal(tree["claims"].least_margin.fillna(np.inf), least)
    for name, expected in dc.violations(checks).items():
        np.testing.assert_array_equal(tree["violations"][name], expected)


def test_the_demo_finds_the_misprint_and_not_the_noise(demo):
    found = findings(demo[0])
    assert [(each.name, each.form, each.kind, each.first) for each in found.claims] == [
        ("Theorem 1", "both", "holds", None),
        ("Theorem 5's lower bound", "printed", "refuted", 1),
        ("Theorem 5's lower bound", "corrected", "holds", None),
        ("Theorem 5's upper bound", "printed", "refuted", 18000),
        ("Theorem 5's upper bound", "corrected", "holds", None),
    ]
    assert (
        "Theorem 5's lower bound as printed fails: the flow itself breaks it (depth 4), first at "
        "step 1. The corrected form holds up to step 30000."
    ) in said(found)
    # From the start alone, this bound holds.
    assert "upper bound as printed (with a restart at step 18000) fails" in said(found)
    claims = tables(found)["violations"]
    assert len(found.tables["violations"].frame) == 12
    assert claims.text["conclusion"].tolist() == ["noise", "violated", "noise", "violated", "noise"]
    assert "promise nothing for SGD" in claims.note


def test_each_run_is_simulated_once_and_summaries_are_local(no_pixels, tmp_path, monkeypatch):
    drawn, remote, stages = [], [], []

    def sample(rng, size, dimension):
        drawn.append(size)
        return rng.normal(size=(size, dimension))

    def scheduler(graph, keys, **options):
        remote.append(stages[-1])
        return dask.get(graph, keys)

    law = dc.Sampler(sample, "counted")
    runs = dc.simulate(dc.Linear(), dc.SGD(0.1, 4, 20), distribution=law, seed=range(3))
    runs.compute()  # The held-out sample is drawn once for good.
    drawn.clear()
    expected, once = runs.compute(), sum(drawn)
    drawn.clear()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with dask.config.set(scheduler=scheduler):
        tree = dc.summarize(runs, progress=lambda stage, done, total: stages.append(stage))
    assert sum(drawn) == once > 0
    assert remote == ["runs"]
    assert list(dict.fromkeys(stages)) == ["runs", "fits", "claims", "figures"]
    assert not tree.chunksizes["/rates"]
    assert not list(tmp_path.iterdir())
    xr.testing.assert_equal(tree.to_dataset(), expected)
    assert (tree["violations"].reference_verdict == "").all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"claims": "theorem55"}, "unknown claim"),
        ({"restart": 0.123}, "restart must be"),
        ({"law": "cubic"}, "unknown law"),
        ({"exponent": -1}, "exponent must be"),
        ({"window": (5, 1)}, "window must be"),
        ({"gap": 3}, "gap must be"),
        ({"level": 95}, "level must be"),
        ({"progress": True}, "progress must be"),
        ({"path": "missing/study.nc"}, "does not exist"),
    ],
)
def test_mistakes_are_found_before_anything_runs(options, message):
    runs = dc.simulate(dc.Linear(), dc.Flow(10), **PAPER)
    with (
        Callback(start=lambda _: pytest.fail("computed")),
        pytest.raises((ValueError, TypeError), match=message),
    ):
        dc.summarize(runs, **options)


@pytest.mark.parametrize("failing", ["fits", "claims", "figures"])
def test_a_failure_between_stages_leaves_nothing_that_passes_as_complete(
    no_pixels, tmp_path, failing
):
    path = tmp_path / "study.nc"
    path.write_text("earlier")

    def progress(stage, done, total):
        if stage == failing:
            largest = max(
                tmp_path.glob(".*.partial"), key=lambda file: "log_gap" in variables(file)
            )
            (tmp_path / "copy").write_bytes(largest.read_bytes())
            raise OSError("full")

    def variables(file):
        with LOCK, netCDF4.Dataset(file) as opened:
            return set(opened.variables)

    runs = dc.simulate(dc.Linear(), dc.Flow(1), initialization=[0, 1], time=[0, 1])
    with pytest.raises(OSError, match="full"):
        dc.summarize(runs, path, progress=progress)
    assert path.read_text() == "earlier"
    assert {file.name for file in tmp_path.iterdir()} == {"study.nc", "copy"}
    with pytest.raises(ValueError, match="unfinished"):
        dc.load(tmp_path / "copy")


def test_a_file_can_be_summarised_onto_itself_with_ones_own_claim(no_pixels, tmp_path):
    path = tmp_path / "study.nc"
    dc.save(dc.simulate(dc.Linear(2), dc.Flow(10), **PAPER), path)
    # At depth 2 on the unit circle u rises at exactly 1/π.
    claims = [dc.Claim(f"slope {s}", lambda run, s=s: run.u0 + s * run.t) for s in (0.31, 0.32)]
    with dc.summarize(dc.load(path), path, claims=[*claims, "theorem1"], exponent=1) as tree:
        verdicts = tree["violations"].reference_verdict.sel(form="printed").values
        assert verdicts.tolist() == ["holds", "violated", "not_applicable"]
        assert json.loads(tree.attrs[OPTIONS_ATTRIBUTE])["claims"] == ["theorem1"]
        assert UNFINISHED_ATTRIBUTE not in tree.attrs
    assert "slope 0.32 fails: the flow itself breaks it," in said(path)


def test_the_report_finds_a_failure_between_the_records(no_pixels, tmp_path):
    runs = dc.simulate(dc.Linear(4), dc.SGD(0.01, 32, 3000), time=range(0, 3001, 1000), **PAPER)
    text = headlines(runs, tmp_path, claims="theorem5_lower")
    assert "Theorem 5's lower bound as printed fails: the flow itself breaks it" in text


def test_ones_own_claim_is_summarised_on_runs_with_no_setting(no_pixels, tmp_path):
    steps = np.arange(40)
    runs = dc.from_table(pd.DataFrame({"step": steps, "log_gap": -0.2 * steps}))
    text = headlines(runs, tmp_path, claims=dc.Claim("slope", lambda run: run.u0 + 0.05 * run.t))
    assert "slope is kept by the runs up to step 39, though nothing is promised for runs" in text


def test_claims_about_descent_are_judged_on_gd(no_pixels, tmp_path):
    start, method = dc.Pair([-12, 5], [12, -5]), dc.SGD(0.1, 16, 100)
    runs = dc.simulate(dc.TwoNeuron(), method, initialization=start, time=[0, 50, 100])
    text = headlines(runs, tmp_path, claims="theorem9")
    assert "Theorem 9 as printed fails: GD itself breaks it, first at step 1." in text
    assert "The corrected form holds up to step 100." in text


def test_a_claim_that_does_not_cover_the_runs_is_not_refuted(no_pixels, tmp_path):
    runs = dc.simulate(dc.Linear(4), dc.Flow(30, weight_decay=0.5), **PAPER)
    text = headlines(runs, tmp_path, claims="lemma5_lower")
    assert "refutes nothing, since nothing is promised for weight decay." in text
    assert "fails" not in text


def test_diverged_runs_and_missing_claims_are_said(no_pixels, tmp_path):
    steps = np.arange(40.0)
    weights = np.stack([np.c_[steps**2, np.ones(40)]] * 3)
    weights[1, 20:] = np.nan
    runs = dc.from_weights(xr.DataArray(weights, dims=("seed", "time", "coordinate")), [1, 0])
    text = headlines(runs, tmp_path, law="power", window=(10, 19))
    assert text.startswith("1 of 3 runs diverged.")
    # The angle is 1/t², so the gap falls as t^-4. The window ends before the run diverges.
    assert "the power law with the exponent 4," in text
    assert "No claim was checked" in text


def test_figures_say_what_they_leave_out(no_pixels, monkeypatch):
    monkeypatch.setattr(gallery, "MOST_SEEDS", 2)
    sizes = {"a": 7, "b": 2, "c": 2, "d": 2, "seed": 3, "step": 3}
    frame = pd.MultiIndex.from_product(map(range, sizes.values()), names=sizes).to_frame(False)
    runs = dc.from_table(frame.assign(gap=0.1 ** frame["step"]), dims=list(sizes)[:-1])
    caption = dc.summarize(runs)["figures"].caption.sel(figure="convergence").item()
    assert "6 of the 7 labels of a, only d = 0 and the first 2 of 3 seeds" in caption


def test_the_curves_shown_of_a_grid_of_starts_are_not_its_diagonal():
    angles = dc.Polar(np.linspace(0.1, 3.1, 16))
    runs = dc.simulate(dc.TwoNeuron(), dc.Flow(1), initialization=dc.Pair(angles, angles))
    shown = gallery._part(runs, {"hue": 6}).data
    assert (shown.first_angle != shown.second_angle).sum() >= 4


def test_a_grid_of_pairs_is_mapped_and_its_tables_are_capped(tmp_path, monkeypatch):
    pictures = []
    monkeypatch.setattr(gallery, "to_png", lambda picture: pictures.append(picture) or b"png")
    starts = dc.Pair(dc.Polar(np.linspace(0.2, 3, 5)), dc.Polar(np.linspace(0.2, 3, 4)))
    runs = dc.simulate(dc.TwoNeuron(), dc.Flow(10), initialization=starts, time=range(11))
    with dc.summarize(runs, tmp_path / "grid.nc", gap=0.1) as tree:
        picture = pictures[tree["figures"].figure.values.tolist().index("hitting_time")]
    assert picture.facets.dims == {"x": "first_angle", "y": "second_angle", "col": "neuron"}
    for table in tables(tmp_path / "grid.nc").values():
        assert len(table.text) == 24 < table.n_rows


def test_a_single_log_gets_one_figure_and_findings_in_its_own_word(no_pixels, tmp_path):
    epoch = np.arange(1, 200)
    runs = dc.gap_of(dc.from_table(pd.DataFrame({"epoch": epoch, "loss": 1 / epoch})), "loss")
    with dc.summarize(runs, tmp_path / "log.nc", gap=0.01) as tree:
        assert tree["figures"].figure.values.tolist() == ["convergence"]
    assert "Arrives at epoch 100" in said(tmp_path / "log.nc")
