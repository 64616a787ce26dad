"""Every shipped study runs, here at a small size, and finds what it says that it does."""

import ast
import runpy

import numpy as np
import pandas as pd
import pytest

import dirconv_xr as dc
from dirconv_xr.io.shipped import shipped
from dirconv_xr.io.studies import open_study

pytestmark = pytest.mark.slow


@pytest.fixture
def run(tmp_path, capsys):
    """Run a script, and return its tables in the order of their names."""

    def run_script(name, **sizes):
        runpy.run_path(str(shipped()[name]))["main"](tmp_path, **sizes)
        assert capsys.readouterr().out
        assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        return [pd.read_csv(path) for path in sorted(tmp_path.glob("*.csv"))]

    return run_script


@pytest.mark.parametrize("name", shipped())
def test_a_study_needs_only_the_public_interface(name):
    path = shipped()[name]
    if path.suffix == ".toml":
        # Reading it simulates nothing.
        assert dc.read_study(name).log_gap.chunks
        return
    reached = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            reached |= {module + alias.name for alias in node.names}
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) == "dc":
            reached.add(f"dirconv_xr.{node.attr}")
    used = {name.removeprefix("dirconv_xr.") for name in reached if name.startswith("dirconv_xr.")}
    assert used
    assert used <= set(dc.__all__)


def test_figure1(run):
    (table,) = run("figure1", points=20, samples=20_000, extent=4)
    assert 0.05 < table["exact"].mean() < 0.5
    assert (table["sampled"] == table["exact"]).mean() > 0.99


def test_figure2(figure2):
    options = open_study("figure2").summary
    checks = dc.check(dc.population(figure2.isel(seed=[0])), options["claims"], options["restart"])
    verdict = checks.verdict.compute().squeeze()
    assert verdict.sel(depth=4, claim="theorem5_lower").values.tolist() == ["violated", "holds"]
    assert (verdict.sel(depth=1, claim="theorem1") == "holds").all()


def test_figure3_left():
    runs = dc.read_study("figure3_left").isel(seed=0).compute().squeeze()
    assert (runs.log_gap.isel(time=-1) < np.log(0.01)).all()
    assert runs.crossing_time.item() == pytest.approx(87.3, rel=0.05)


def test_figure3_right():
    flow = dc.population(dc.read_study("figure3_right").isel(seed=[0])).compute().squeeze()
    assert (flow.log_gap.isel(time=-1) < np.log(0.01)).all()
    assert (flow.log_gap.diff("time").max("time") > 1e-3).all()


def test_rates():
    runs = dc.read_study("rates")
    assert "window" not in open_study("rates").summary
    expected = 2 * runs.depth / (runs.depth + 2)
    np.testing.assert_allclose(dc.fit_rate(runs).exponent.squeeze(), expected, atol=0.01)


def test_anisotropic():
    law = open_study("anisotropic").summary["law"]
    fits = dc.fit_rate(dc.read_study("anisotropic"), law, dim="seed").compute()
    np.testing.assert_allclose(fits.exponent, [[4 / 3, 2]] * 2, atol=0.01)
    assert (fits.fit_status == "identified").all()


def test_open_case():
    runs = dc.read_study("open_case").isel(initialization=slice(3, None, 37)).compute()
    assert (runs.start_side.prod("neuron") == 1).all()
    assert np.isfinite(
        dc.hitting_time(runs, open_study("open_case").summary["gap"]).passage_time
    ).all()
    assert (runs.crossing_time == np.inf).all()


def test_schedules(run):
    table = run("schedules", steps=10_000)[0].set_index("learning_rate")
    slopes = table.loc[["1.001^n", "n^0.5", "constant", "n^-1.5"], ["slope_minus", "slope_plus"]]
    np.testing.assert_allclose(slopes.T, [[1, 0.5, 0.5, 0]] * 2, atol=0.11)
    assert table["steps_to_90°"][1:].is_monotonic_increasing
    assert table["last_log_gap"][1:].is_monotonic_increasing
    assert table["last_log_gap"]["n^-1.5"] > -1
    assert table["condition_until"]["1.001^n"] < 10_000 == table["condition_until"]["constant"]
    assert (table[["theorem2", "theorem3"]] == "holds").all(axis=None)


def test_initializations(run):
    second, first = run("initializations", seeds=300, dimensions=[2])
    assert ((first["low"] < first["exact"]) & (first["exact"] < first["high"])).all()
    assert (first["paper_bound"] < first["exact"]).all()
    printed, corrected = second.itertuples()
    assert corrected.broken_promises == 0
    assert corrected.promised < printed.probability < corrected.probability


def test_finite_sample(run):
    (table,) = run("finite_sample", sizes=(10, 100), seeds=6, margin_seeds=100)
    np.testing.assert_allclose(table["offset"], table["predicted_offset"], rtol=0.3)
    np.testing.assert_allclose(table["exponent"], 2, atol=0.3)
    assert (table["leaves_population"] < 50).all()
    assert (np.abs(np.log10(table["turns_logarithmic"] / table["size"] ** 3) - 2) < 1.5).all()


def test_weight_decay(run):
    table = run("weight_decay", depths=(1, 2, 4), decays=(0.03, 0.1), until=2000)[0]
    np.testing.assert_allclose(table["rate"], table["predicted_rate"], rtol=1e-4)
    assert np.sign(np.log(table["speed_up"]).round(6)).tolist() == [1, 1, 0, 0, -1, -1]


def test_scaling(run):
    law, choice = run("scaling", seeds=6, steps=6000, budget=4096)
    np.testing.assert_allclose(law["exponent"], [1, 1, -1], atol=0.06)
    assert (law["high"] - law["low"] < 0.2).all()
    # Only η/B matters at a fixed budget, and the best is far from both ends of the grid.
    best = choice[choice["is_best"]]
    assert (best["learning_rate"] / best["batch_size"]).between(2**-9, 2**-7).sum() == 3
    assert choice["contender"].mean() < 0.3


def calibration(*names):
    study = runpy.run_path(str(shipped()["coverage_violations"]))
    return [study[name] for name in names]


def test_coverage_of_violations(run):
    checks = calibration("false_alarms", "found_violations")
    overview, _ = run("coverage_violations", settings=3, pool=100, experiments=100, checks=checks)
    found = overview.set_index(["answer", "seeds"]).sort_index()
    assert (found["worst"] <= 0.05).all()
    for tested in ("alarm: SGD against its mean", "alarm: imported, against the flow"):
        assert found["not_tested"][tested, 8] < 0.9
    for exact in ("alarm: the paper's corrected claims", "violation by a path: missed"):
        assert (found["worst"][exact] == 0).all()


def test_coverage_of_margins(run):
    (table,) = run("coverage_margins", sets=4, lengths=[2], count=1)
    assert table["named"].sum() >= table["runs"].sum() / 4
    assert not table["wrong"].any()


def test_coverage(run):
    overview, _ = run("coverage", batches=12, settings=1, pool=40, experiments=40)
    found = overview.set_index(["group", "family"])
    assert (found["answered"][:, "all"] > 0.4).all()
    assert (found["wrong"][:, "all"] < 0.06).all()
    assert (found["wrong"]["slope"] < 0.15).all()


def test_coverage_across(run):
    (covered,) = run("coverage_across", settings=1, experiments=50, pool=101)
    assert (covered.groupby("answer")["covered"].mean() > 0.88).all()


def test_sharpest_constant(run):
    (found,) = run("sharpest_constant", max_starts=160)[0].itertuples()
    assert found.largest_growth == pytest.approx(0.2328, abs=5e-5)
    assert 0.225 < found.refuted < found.largest_growth  # A sixth of the study's search.


def test_optimizers(run):
    optimizers = [dc.Plain(), dc.Normalized(), dc.Adam()]
    (table,) = run("optimizers", optimizers=optimizers, steps=10_000, seeds=6)
    found = table.set_index(["answer", "optimizer"])
    np.testing.assert_allclose(found["estimate"]["exponent of GD"][:2], [0.6, 2], atol=0.1)
    assert found["high"]["floor of SGD", "plain"] < found["low"]["floor of SGD", "adam"]
    assert (
        found["high"]["least log_gap of GD", "plain"] < found["low"]["least log_gap of GD", "adam"]
    )


def test_label_noise(run):
    (table,) = run(
        "label_noise", flips=(0.1,), losses=("logistic", "squared"), steps=20_000, seeds=6
    )
    np.testing.assert_allclose(table["rate"], [0.166744, 1], rtol=1e-3)
    np.testing.assert_allclose(table["norm of the flow"], [3.054361, 3.2 / np.pi], rtol=1e-5)
    np.testing.assert_allclose(table["norm of SGD, estimate"], table["norm of the flow"], rtol=0.01)


def test_networks(run):
    linear, relu = run("networks", depths=(2, 3), scales=(0.5,), widths=(4, 64), steps=600, seeds=6)
    powers, broken = (part["estimate"] for _, part in linear.groupby("answer"))
    np.testing.assert_allclose(powers, 3.5, atol=0.2)
    assert broken.tolist() == [1]
    assert relu["estimate"][0] > 2 * relu["estimate"][1]


def test_each_method_reaches_the_margin_of_its_own_norm(run):
    (table,) = run("implicit_bias")
    gaps = table.set_index("method")
    own = {"GD": "l2", "normalized GD": "l2", "sign descent": "linf", "Adam, ε = 0": "linf"}
    own |= {f"diagonal, scale {scale}": "l1" for scale in (0.01, 1)}
    assert gaps["nearest"].to_dict() == own | {"Adam, ε = 1e-8": "l2", "diagonal, scale 10": "l2"}
    for method in ("normalized GD", "sign descent", "Adam, ε = 0", "diagonal, scale 0.01"):
        least, *others = sorted(gaps.loc[method, ["l1", "l2", "linf"]])
        assert least < 0.01 < 0.1 < min(others)
    assert gaps.loc["Adam, ε = 1e-8", "linf"] > 10 * gaps.loc["Adam, ε = 0", "linf"]
    assert gaps["l1"].iloc[-3:].is_monotonic_increasing


def test_networks_and_many_classes(run):
    classes, rank, relu = run("network_bias", steps=20_000, seeds=2)
    gaps = classes.set_index("optimizer").loc[["normalized", "sign", "spectral"]].to_numpy()
    assert gaps.diagonal().max() < 0.03
    assert gaps[~np.eye(3, dtype=bool)].min() > 0.06
    first, last = rank.iloc[:, 1], rank.iloc[:, 2]
    assert (first > 0.3).all()
    assert (last < 0.05).all()
    fitted, last = (relu[relu["when"] == when].set_index("seed") for when in ("fitted", "last"))
    assert (last["normalized_margin"] > 1.3 * fitted["normalized_margin"]).all()
    assert (1 - last["alignment"] < (1 - fitted["alignment"])).all()
