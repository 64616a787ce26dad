"""Runs hold each training set once, through every way of moving them."""

import gc
import pickle

import cloudpickle
import numpy as np
import pytest
import xarray as xr

import dirconv_xr as dc
from dirconv_xr.dataset import training_sets
from dirconv_xr.problem import margin_programs


def points(seed, size, dimension, classes=2):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((size, dimension))
    return X, (X @ rng.standard_normal((dimension, classes))).argmax(axis=1)


def run(distribution, **keywords):
    keywords = {"initialization": [0, 0], "time": [0, 5, 20]} | keywords
    return dc.simulate(dc.Linear(), dc.GD(0.5, 20), distribution=distribution, **keywords)


def two_sets():
    return {"small": dc.TrainingSet(*points(0, 7, 2)), "wide": dc.TrainingSet(*points(1, 9, 5))}


def inputs_of(runs):
    names = [name for name in runs.coords if name.startswith("training_inputs")]
    return sorted((runs[name].values for name in names), key=len)


def test_a_dict_of_sets_is_a_dimension_whatever_their_shapes():
    runs = run(two_sets()).compute()
    assert runs.angle.dims == ("distribution", "time")
    assert runs.dimension.values.tolist() == [2, 5]
    assert [inputs.shape for inputs in inputs_of(runs)] == [(7, 2), (9, 5)]
    for label, data in two_sets().items():
        np.testing.assert_allclose(runs.margin_gap.sel(distribution=label), run(data).margin_gap)


def test_sets_may_differ_in_their_classes():
    runs = run([dc.TrainingSet(*points(2, 12, 3, classes)) for classes in (2, 3)]).compute()
    assert runs.margin_gap.sel(time=20, margin_norm="spectral").notnull().values.tolist() == [0, 1]


@pytest.mark.slow
@pytest.mark.parametrize("write", [dc.save, lambda runs, path: runs.compute().to_netcdf(path)])
def test_a_file_repeats_on_its_own(tmp_path, write):
    runs = run(two_sets()).compute()
    write(runs, tmp_path / "runs.nc")
    expected = runs.margin_gap.values
    del runs
    gc.collect()
    again = dc.read_study(tmp_path / "runs.nc")
    gc.collect()
    np.testing.assert_allclose(again.margin_gap, expected)
    np.testing.assert_array_equal(inputs_of(again)[1], points(1, 9, 5)[0])
    with dc.load(tmp_path / "runs.nc") as loaded:
        flow = dc.population(loaded.sel(distribution="wide"))
    assert len(inputs_of(flow)) == 1
    assert flow.loss.sel(time=20) == pytest.approx(float(again.loss[1, -1]), rel=0.1)


def test_saving_a_selection_leaves_the_other_sets_out(tmp_path):
    dc.save(run(two_sets()).sel(distribution="small"), tmp_path / "runs.nc")
    with xr.open_dataset(tmp_path / "runs.nc") as stored:
        assert [inputs.shape for inputs in inputs_of(stored)] == [(7, 2)]


@pytest.mark.parametrize(
    "join",
    [dc.merge, lambda parts: xr.concat(parts, "distribution", coords="different", compat="equals")],
)
def test_runs_on_different_sets_join(join):
    parts = [
        run({label: data}).drop_vars("weight", errors="ignore")
        for label, data in two_sets().items()
    ]
    joined, whole = join(parts), run(two_sets())
    assert [inputs.shape for inputs in inputs_of(joined)] == [(7, 2), (9, 5)]
    np.testing.assert_allclose(joined.margin_gap, whole.margin_gap)
    np.testing.assert_allclose(dc.population(joined, "gd").angle, whole.angle)


@pytest.mark.slow
def test_changed_or_lost_data_is_not_trained_on():
    runs = run(dc.TrainingSet(*points(3, 7, 3))).compute().copy(deep=True)
    gc.collect()
    (point,) = (dim for dim in runs.dims if dim.startswith("training_point"))
    with pytest.raises(ValueError, match="has changed since these runs were made"):
        dc.population(runs.isel({point: slice(5)}))
    with pytest.raises(ValueError, match="have lost the data"):
        dc.population(runs[["log_gap", "status"]])


def test_declared_classes_are_read_back_from_the_coordinates():
    data = dc.TrainingSet(points(8, 12, 2)[0], list("abcdefghijkl"))
    runs, digest = xr.Dataset(coords=training_sets.coordinates([data])), data.digest
    runs = runs.assign_coords(distribution_spec=data.to_json()).copy(deep=True)
    del data
    gc.collect()
    assert not training_sets.named(runs)[0].runnable
    assert [found.digest for found in training_sets.read(runs)] == [digest]


def test_results_of_analyses_have_no_dimension_of_a_set():
    runs = run(two_sets())
    both = dc.side_by_side({"one": runs, "other": runs})
    for result in (dc.fit_rate(runs), dc.hitting_time(runs, 0.1), dc.asymptote(runs), both):
        assert not [name for name in (*result.dims, *result.coords) if "training" in name]


def test_no_task_carries_the_data():
    data = dc.TrainingSet(*points(4, 4000, 10))
    runs = run(data, initialization=dc.NormalStart(), seed=range(6), chunks={"seed": 1})
    tasks = dict(dc.fit_rate(runs).slope.data.dask).values()
    sizes = [len(cloudpickle.dumps(task)) for task in tasks]
    assert sum(size > data.inputs.nbytes for size in sizes) == 1


@pytest.mark.slow
def test_a_graph_runs_where_the_set_never_was():
    pickled = cloudpickle.dumps(run(dc.TrainingSet(*points(5, 6, 2))).loss.variable)
    gc.collect()
    found = pickle.loads(pickled).values
    np.testing.assert_allclose(found, run(dc.TrainingSet(*points(5, 6, 2))).loss)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"seed": range(3)}, "seed would change nothing"),
        ({"teacher": dc.SignTeacher(0.1)}, "takes no teacher"),
        ({"dimension": 3}, "dimension must be 2"),
    ],
)
def test_what_would_change_nothing_is_refused(keywords, message):
    with pytest.raises(ValueError, match=message):
        run(two_sets()["small"], **keywords)


def test_a_finite_sample_of_a_set_is_refused():
    with pytest.raises(ValueError, match="anew"):
        run(dc.FiniteSample(two_sets()["small"], 3))


def test_a_study_file_names_a_csv_beside_it(tmp_path):
    (tmp_path / "data.csv").write_text("a,b,y\n2,1,yes\n1,3,yes\n-1,0,no\n")
    (tmp_path / "study.toml").write_text(
        'distribution = { kind = "training_set", path = "data.csv", label = "y" }\n'
        'model = { kind = "linear" }\nmethod = { kind = "gd", learning_rate = 0.5, steps = 20 }\n'
        "initialization = [0, 0]\ntime = [0, 5, 20]\n"
    )
    runs = dc.read_study(tmp_path / "study.toml")
    expected = run(dc.TrainingSet([[2, 1], [1, 3], [-1, 0]], ["yes", "yes", "no"]))
    xr.testing.assert_identical(runs.drop_attrs(deep=False), expected.drop_attrs(deep=False))


@pytest.mark.slow
def test_a_figure_draws_the_flow_from_the_coordinates_alone():
    runs = run(dc.TrainingSet(*points(6, 7, 3))).compute().copy(deep=True)
    gc.collect()
    grid = dc.plot.convergence(runs, flow=True)
    assert "gradient flow" in [text.get_text() for text in grid.figure.legends[0].texts]


def test_a_solver_that_fails_in_one_norm_is_named(monkeypatch):
    def fail(rows, outputs):
        raise ArithmeticError

    monkeypatch.setattr(margin_programs, "least_spectral", fail)
    runs = run(dc.TrainingSet(*points(7, 40, 5, classes=3))).compute()
    assert runs.margin_gap.sel(time=20).isnull().values.tolist() == [False, False, False, True]
    assert "did not find" in runs.margin_reason.item()
