"""Merged shards must equal one direct sweep."""

import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import dirconv_xr as dc

LONG = "a label that is very much longer than the first shard's — ünd nicht ASCII"


def sweep(depth=1, learning_rate=0.1, batch_size=2, steps=4, weight_decay=0, **keywords):
    method = dc.SGD(learning_rate, batch_size, steps, weight_decay)
    return dc.simulate(dc.Linear(depth), method, **{"seed": [0, 1]} | keywords)


def assert_same(merged, direct):
    merged, direct = merged.compute(), direct.compute()
    xr.testing.assert_identical(merged, direct)
    for name, variable in direct.variables.items():
        assert merged[name].dtype == variable.dtype, name


@pytest.fixture(scope="module")
def grid():
    starts = {"a": [1, 2], "b": [2, 1]}
    return sweep(depth=[1, 2, 3], seed=range(4), initialization=starts).compute()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("seed", [0, 1], [2]),
        ("depth", [1], [2, 300]),
        ("batch_size", [1], [3]),
        ("weight_decay", [0], [0.1]),
        ("dimension", [2], [5]),
        ("learning_rate", [0.1], [0.2]),
        ("learning_rate", [0.1], [dc.PowerSchedule(0.1, -0.5)]),
        ("distribution", [dc.Sphere()], [dc.Gaussian(), dc.FiniteSample(dc.Sphere(), 4)]),
    ],
)
def test_along_each_dimension(name, first, second):
    merged = dc.merge(sweep(**{name: labels}) for labels in (first, second))
    assert_same(merged, sweep(**{name: first + second}))


@pytest.mark.slow
def test_long_labels_and_large_seeds_survive_files(tmp_path):
    short, long, seeds = {"a": [1, 2]}, {LONG: dc.Polar([1, 2])}, [0, 2**63 - 1]
    shards = {
        tmp_path / "a.nc": sweep(initialization=short, seed=seeds[:1]),
        tmp_path / "b.nc": sweep(initialization=short, seed=seeds[1:]),
        tmp_path / "c.nc": sweep(initialization=long, seed=seeds),
    }
    for path, shard in shards.items():
        dc.save(shard, path)
    dc.save(dc.merge(list(shards)), tmp_path / "all.nc")
    direct = sweep(initialization=short | long, seed=seeds).compute()
    with dc.load(tmp_path / "all.nc") as merged:
        assert_same(merged, direct)
    assert_same(dc.read_study(tmp_path / "all.nc"), direct)


def test_two_neurons_along_activation():
    def runs(activations):
        return dc.simulate(dc.TwoNeuron(activations), dc.SGD(0.1, 2, 3))

    assert_same(dc.merge([runs(["relu"]), runs(["softplus"])]), runs(["relu", "softplus"]))


def test_single_seeds_become_a_dimension():
    assert_same(dc.merge(sweep(seed=seed) for seed in (10, 2, 1)), sweep(seed=[1, 2, 10]))


def test_a_selected_label_rejoins_its_dimension():
    whole = sweep(learning_rate=[0.1, 0.2])
    assert_same(dc.merge([whole.isel(learning_rate=0), whole.isel(learning_rate=[1])]), whole)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [3, [3], [3, 4]])
def test_a_shard_with_nothing_random_serves_every_seed(seed):
    def runs(starts, **keywords):
        return dc.simulate(dc.Linear(), dc.GD(0.1, 3), initialization=starts, **keywords)

    fixed, random = {"fixed": [1, 2]}, {"random": dc.NormalStart()}
    assert_same(dc.merge([runs(fixed), runs(random, seed=seed)]), runs(fixed | random, seed=seed))


@pytest.mark.slow
@settings(max_examples=12)
@given(st.randoms(use_true_random=False))
def test_any_tiling_in_any_order(grid, random):
    tiles = [grid]
    for _ in range(4):
        tile, dim = tiles.pop(random.randrange(len(tiles))), random.choice(["depth", "seed"])
        order = random.sample(range(tile.sizes[dim]), tile.sizes[dim])
        tiles += [tile.isel({dim: sorted(half)}) for half in (order[::2], order[1::2]) if half]
    random.shuffle(tiles)
    assert_same(dc.merge(tiles), grid)


def test_shards_may_order_their_labels_differently(grid):
    shards = [grid.sel(seed=[0, 1]), grid.sel(seed=[2, 3], initialization=["b", "a"])]
    assert_same(dc.merge(shards), grid)


def test_data_in_coordinates_and_arrays_within_a_run_survive_files(grid, tmp_path):
    inputs = np.random.default_rng(0).normal(size=(3, 50, 4))

    def holding(runs, *sets):
        return runs.assign_coords({f"set{i}": ((f"row{i}", f"column{i}"), inputs[i]) for i in sets})

    layer = grid.norm * xr.DataArray(np.arange(6.0).reshape(2, 3), dims=["my row", "unit"])
    whole = grid.assign(layer=layer)
    dc.save(holding(whole.sel(depth=[1]), 0, 1), tmp_path / "a.nc")
    dc.save(holding(whole.sel(depth=[2, 3]), 0, 2), tmp_path / "b.nc")
    assert isinstance(dc.load(tmp_path / "a.nc").set0.data, np.ndarray)
    assert_same(dc.merge([tmp_path / "a.nc", tmp_path / "b.nc"]), holding(whole, 0, 1, 2))
    other = holding(whole.sel(depth=[2]), 0)
    with pytest.raises(ValueError, match="their set0 differ"):
        dc.merge([tmp_path / "a.nc", other.assign_coords(set0=other.set0.variable + 1)])


def test_a_shorter_dimension_within_a_run_is_padded_and_cuts_nothing(grid):
    merged = dc.merge([grid.sel(depth=[1], coordinate=[0]), grid.sel(depth=[2, 3])])
    expected = grid.weight.where((grid.depth > 1) | (grid.coordinate == 0))
    xr.testing.assert_equal(merged.weight, expected)


def test_merging_computes_nothing_and_changes_no_shard():
    def refuse(*arguments, **keywords):
        raise AssertionError("something was computed")

    shards = [sweep(seed=[0, 2]), sweep(seed=[1])]
    shards[0].attrs["numerics"] = "other"
    with dask.config.set(scheduler=refuse):
        merged = dc.merge(shards)
    assert merged.angle.chunks
    assert merged.attrs["numerics"] == f"other; {shards[1].attrs['numerics']}"
    assert shards[0].attrs["numerics"] == "other"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"steps": 5}, "steps is 4 in one and 5 in another"),
        ({"time": [0, 1, 2, 4]}, r"time, after 3 equal values, is \[3, 4\] in one and \[4\]"),
        ({"target": [0, 1]}, r"target is \[1.0,0.0\] in one and \[0.0,1.0\]"),
        ({"depth": 2}, "depth is 1 in one and 2 in another. To join along depth, give it as a"),
        ({"learning_rate": 0.2}, "learning_rate is 0.1 in one and 0.2"),
        ({"weight_decay": 0.5}, "weight_decay is 0.0 in one and 0.5"),
        ({"distribution": dc.Gaussian()}, "distribution is sphere in one and gaussian"),
        ({"distribution": {"sphere": dc.Sphere(2)}}, "distribution 'sphere' is .*1.0.* and .*2.0"),
        ({"initialization": [1, 2]}, r"initialization 'start' is .*normal_start.* and \[1.0,2.0\]"),
        ({"seed": [1, 2]}, "overlap: two hold the run .*seed=1;"),
        ({"seed": [0, 1]}, "overlap: two hold the run .*seed=0;"),
        ({"depth": [2]}, r"holes in the grid: depth 1 lacks seed \[2, 3\]"),
    ],
)
def test_a_difference_is_named(change, message):
    with pytest.raises(ValueError, match=message):
        dc.merge([sweep(), sweep(**{"seed": [2, 3]} | change)])


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda: dc.simulate(dc.TwoNeuron(), dc.SGD(0.1, 2, 4)), "linear in one and two_neuron"),
        (lambda: dc.simulate(dc.Linear(), dc.GD(0.1, 4)), "method is sgd in one and gd"),
        (lambda: sweep(seed=[2]).drop_vars("loss"), "loss is present in one and absent"),
        (lambda: xr.Dataset({"rain": ("time", np.ones(2))}), "log_gap is missing"),
    ],
)
def test_other_kinds_of_data_are_refused(other, message):
    with pytest.raises(ValueError, match=message):
        dc.merge([sweep(), other()])


def test_merge_needs_a_list_of_something():
    with pytest.raises(ValueError, match="empty"):
        dc.merge([])
    for lone in (sweep(), "a.nc"):
        with pytest.raises(TypeError, match="a list of runs or files"):
            dc.merge(lone)
