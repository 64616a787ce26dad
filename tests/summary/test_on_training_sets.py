"""What a summary says of margins and of networks."""

import numpy as np
import pytest
from separable import X3, Y3, X, Y
from typer.testing import CliRunner
from wordings import said

import dirconv_xr as dc
from dirconv_xr import cli
from dirconv_xr.summary.margin_group import margin_groups
from dirconv_xr.summary.networks import followed

DATA = dc.TrainingSet(X, Y)
XOR = dc.TrainingSet([[1, 1], [-1, -1], [1, -1], [-1, 1]], [1, 1, 0, 0])
FALLING = dc.PowerSchedule(0.5, -0.5)


def approached(model, method, data=DATA, **keywords):
    runs = dc.simulate(model, method, distribution=data, **keywords).compute()
    found = margin_groups(runs, 0.95)["margins"].approached
    return found.margin_norm.values[found.values.squeeze()].tolist()


@pytest.mark.parametrize(
    ("model", "method", "data", "norm"),
    [
        (dc.Linear(), dc.Flow(1e30), DATA, "l2"),
        (dc.Diagonal(), dc.Flow(1e100), DATA, "l1"),
        (dc.Linear(), dc.GD(FALLING, 10**4, optimizer=dc.Normalized()), DATA, "l2"),
        (dc.Linear(), dc.GD(FALLING, 10**4, optimizer=dc.Sign()), DATA, "linf"),
        (
            dc.Linear(),
            dc.GD(FALLING, 20000, optimizer=dc.Spectral()),
            dc.TrainingSet(X3, Y3),
            "spectral",
        ),
    ],
)
def test_each_method_is_seen_to_approach_its_own_margin(model, method, data, norm):
    assert approached(model, method, data) == [norm]


def test_a_short_descent_is_not_credited_with_the_margin_that_happens_to_be_nearest():
    runs = dc.simulate(
        dc.Linear(), dc.GD(FALLING, 10**5), distribution=DATA, seed=range(3)
    ).compute()
    for part in (runs, runs.sel(margin_norm="l1")):
        assert not margin_groups(part, 0.95)["margins"].approached.any()


@pytest.mark.slow
def test_a_short_run_still_says_which_gap_is_least_and_how_it_falls(tmp_path):
    runs = dc.simulate(dc.Linear(), dc.Flow(10), distribution=DATA).compute()
    dc.summarize(runs, tmp_path / "out.nc").close()
    least = {"l1": "ℓ1", "l2": "ℓ2", "linf": "ℓ∞"}[runs.margin_gap.sel(time=10).idxmin().item()]
    assert "No margin is singled out yet" in (text := said(tmp_path / "out.nc"))
    assert f"The {least} gap is falling, with slope 0." in text


def test_the_loss_is_followed_where_no_direction_means_anything():
    def gap(model, data):
        runs = followed(dc.simulate(model, dc.GD(0.1, 5), distribution=data))
        return runs.coords["gap_of"].item() if "gap_of" in runs.coords else "direction"

    assert gap(dc.Linear(), DATA) == gap(dc.MLP(2, 3, "identity"), DATA) == "direction"
    assert gap(dc.Linear(), XOR) == gap(dc.MLP(2, 3), DATA) == "loss"


def test_plot_margin_draws_the_gaps_or_says_why_not():
    runs = dc.simulate(dc.Linear(), dc.GD(0.5, 30), distribution=DATA).compute()
    drawn = dc.plot.margin(runs).data
    expected = runs.margin_gap.sel(margin_norm="linf", time=30).item()
    assert drawn[drawn.margin_norm == "linf"].value.iloc[-1] == expected
    grid = dc.plot.margin(dc.simulate(dc.Linear(), dc.GD(0.5, 30), distribution=XOR))
    assert (grid.data.value < 0).all()  # The normalized margin, since there is no gap.
    assert "No plane" in grid.caption
    with pytest.raises(ValueError, match="depth"):
        dc.plot.margin(dc.simulate(dc.Linear([1, 2]), dc.Flow(1), distribution=DATA))
    with pytest.raises(ValueError, match="needs a TrainingSet"):
        dc.plot.margin(dc.simulate(dc.Linear(), dc.Flow(1)))


@pytest.mark.slow
def test_a_study_file_is_run_reported_and_repeated_without_its_csv(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.savetxt("data.csv", np.column_stack([X, Y]), delimiter=",", header="a,b,c,y")
    (tmp_path / "study.toml").write_text(
        'distribution = { kind = "training_set", path = "data.csv", label = "y" }\n'
        'model = { kind = "linear" }\nmethod = { kind = "flow", until = 1e100 }\n'
    )
    result = CliRunner().invoke(cli.app, ["run", "study.toml", "-o", "out.nc"])
    assert "Approaches the ℓ2 margin" in " ".join(result.output.split()), result.exception
    (tmp_path / "data.csv").unlink()
    page = dc.report("out.nc", "report", formats=["svg", "tex"]).read_text("utf-8")
    assert "logarithmic law with the exponent 1." in page
    assert "training_inputs" not in page
    assert {"margin.svg", "margins.csv"} <= {path.name for path in (tmp_path / "report").iterdir()}
    with dc.load("out.nc", "margins") as group, dc.load("out.nc") as runs:
        assert not [name for name in group.variables if "training" in name]
        np.testing.assert_allclose(dc.read_study("out.nc").margin_gap, runs.margin_gap)


@pytest.mark.slow
def test_a_network_leads_with_its_margin_and_alignment(tmp_path):
    runs = dc.simulate(
        dc.MLP(2, 8), dc.GD(0.5, 300), distribution=dc.TrainingSet(X3, Y3), seed=range(3)
    )
    with dc.summarize(runs, tmp_path / "out.nc") as tree:
        assert tree["figures"].figure.values[:2].tolist() == ["normalized_margin", "alignment"]
        median = np.median(tree.alignment.isel(time=-1))
        assert tree["network"].alignment_estimate.values == pytest.approx(median)
        assert "gap_of" not in tree.coords
    assert said(tmp_path / "out.nc").startswith("Normalized ℓ2 margin")
