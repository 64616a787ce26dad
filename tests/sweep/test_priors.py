"""Priors, and starts with a seed of their own."""

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import dirconv_xr as dc
from dirconv_xr.dataset import decoding
from dirconv_xr.extend import FRACTION
from dirconv_xr.values.priors import prior

RATE, SHARE = stats.loguniform(0.01, 1), stats.uniform(0, 0.5)
START = dc.Polar(2)


def run(method, seed=(3, 7), initialization=START, model=None, **keywords):
    keywords |= {"seed": seed, "initialization": initialization, "time": [0, 10]}
    return dc.simulate(model or dc.Linear(), method, **keywords)


# For each coordinate, the runs with a law or a number in its place.
CASES = {
    "learning_rate": lambda x, **k: run(dc.SGD(x, 4, 10), **k),
    "weight_decay": lambda x, **k: run(dc.SGD(0.1, 4, 10, x), **k),
    "learning_rate_initial": lambda x, **k: run(dc.SGD(dc.PowerSchedule(x, -1), 4, 10), **k),
    "optimizer_beta": lambda x, **k: run(dc.SGD(0.1, 4, 10, optimizer=dc.Momentum(x)), **k),
    "teacher_flip": lambda x, **k: run(dc.SGD(0.1, 4, 10), teacher=dc.SignTeacher(x), **k),
}


@pytest.mark.parametrize("name", CASES)
def test_each_seed_is_the_run_of_its_draw(name):
    runs = CASES[name](SHARE).compute()
    assert runs[name].dims == ("seed",)
    assert len(set(runs[name].values)) == 2
    for seed in runs.seed.values:
        alone = CASES[name](runs[name].sel(seed=seed).item(), seed=seed)
        for variable in ("angle", "flow_time"):
            found = runs.sel(seed=seed)[variable].values
            np.testing.assert_allclose(found, alone[variable].values, rtol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_shards_merge_only_under_one_prior(name):
    merged = dc.merge([CASES[name](SHARE, seed=[7]), CASES[name](SHARE, seed=3)])
    xr.testing.assert_allclose(merged.compute(), CASES[name](SHARE).compute())
    for other in (stats.uniform(0, 0.4), 0.25):
        with pytest.raises(ValueError, match="not shards of one study"):
            dc.merge([CASES[name](SHARE, seed=[3]), CASES[name](other, seed=[7])])


def test_draws_follow_their_laws_independently():
    runs = run(dc.GD(RATE, 10, SHARE), seed=range(400))
    assert stats.kstest(runs.learning_rate, RATE.cdf).pvalue > 0.01
    assert stats.kstest(runs.weight_decay, SHARE.cdf).pvalue > 0.01
    assert stats.spearmanr(runs.learning_rate, runs.weight_decay).pvalue > 0.01
    alone = run(dc.SGD(RATE, [1, 2], 10), seed=[399, 5])
    assert (alone.learning_rate.values == runs.learning_rate.values[[399, 5]]).all()


def test_draws_stay_off_the_ends_and_discrete_ones_are_integers():
    piled_up = prior("share", stats.beta(1e-4, 1e-4), FRACTION).draws("share", range(50))
    assert ((piled_up > 0) & (piled_up < 1)).all()
    widths = prior("width", stats.randint(1, 4)).draws("width", range(50))
    assert (widths.dtype, set(widths)) == (np.int64, {1, 2, 3})


def test_only_the_cells_with_a_prior_depend_on_the_seed():
    optimizers = [dc.Plain(), dc.Momentum([0.5]), dc.Momentum(SHARE)]
    runs = run(dc.GD(0.1, 10, optimizer=optimizers)).compute()
    assert dc.interval(runs.angle.isel(time=-1)).n_runs.values.tolist() == [1, 1, 2]
    np.testing.assert_array_equal(runs.optimizer_beta[:2], [[np.nan] * 2, [0.5] * 2])
    xr.testing.assert_allclose(dc.population(runs, "gd").compute(), runs)
    shards = [run(dc.GD(0.1, 10, optimizer=optimizers[:2]), seed=None)]
    shards += [run(dc.GD(0.1, 10, optimizer=optimizers[2:]), seed=[seed]) for seed in (3, 7)]
    xr.testing.assert_allclose(dc.merge(shards).compute(), runs)


@pytest.mark.slow
def test_the_flow_and_the_claims_use_each_seeds_draw():
    runs = run(dc.SGD(RATE, 4, 10))
    flow, checks = dc.population(runs).compute(), dc.check(runs).compute()
    for seed in runs.seed.values:
        alone = run(dc.SGD(runs.learning_rate.sel(seed=seed).item(), 4, 10), seed=seed)
        np.testing.assert_allclose(flow.angle.sel(seed=seed), dc.population(alone).angle)
        np.testing.assert_allclose(checks.bound.sel(seed=seed), dc.check(alone).bound)
    assert flow.random


def crossed(method=None, **keywords):
    keywords = {"initialization": dc.NormalStart(), "start_seed": [3, 5, 7]} | keywords
    return run(method or dc.SGD(0.1, 4, 10), **keywords)


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"initialization": dc.Polar(stats.uniform(0, 3))},
        {"model": dc.MLP(2, 3, "identity"), "initialization": dc.LayerStart()},
    ],
)
def test_start_seed_draws_the_start_and_seed_the_batches(keywords):
    runs = crossed(**keywords).compute()
    first, last = runs.angle.sel(time=0), runs.angle.sel(time=10)
    assert runs.angle.dims == ("start_seed", "seed", "time")
    assert (first == first.isel(seed=0)).all()
    assert np.unique(last).size == 6
    usual = crossed(**keywords, start_seed=None).angle.sel(time=10)
    np.testing.assert_allclose([last.loc[3, 3], last.loc[7, 7]], usual, rtol=1e-9)


def test_the_flow_of_crossed_runs_depends_on_the_start_alone():
    flow = dc.population(crossed()).compute()
    expected = dc.simulate(dc.Linear(), dc.Flow(1), seed=[3, 5, 7], time=[0, 1]).angle
    assert not flow.random
    np.testing.assert_allclose(flow.angle.sel(seed=7), expected, rtol=1e-7)
    with pytest.raises(ValueError, match="do not say their start_seed"):
        dc.population(crossed().sel(start_seed=5, drop=True))


def test_shards_merge_along_start_seed():
    starts = {"random": dc.NormalStart(), "given": START}
    shards = [crossed(initialization={"random": starts["random"]}, start_seed=[s]) for s in (3, 5)]
    shards.append(crossed(initialization={"given": START}, start_seed=None))
    whole = crossed(initialization=starts, start_seed=[3, 5])
    xr.testing.assert_allclose(dc.merge(shards).compute(), whole.compute())
    with pytest.raises(ValueError, match=r"start_seed is .* in one and absent"):
        dc.merge([crossed(seed=[0]), crossed(seed=[1], start_seed=None)])


def test_a_study_file_a_result_file_and_a_store_say_the_same(tmp_path):
    (tmp_path / "study.toml").write_text("""
        seed = [3, 7]
        start_seed = {start = 4, count = 2}
        time = [0, 10]
        model = "linear"
        [method]
        kind = "sgd"
        learning_rate = {name = "loguniform", a = 0.01, b = 1}
        weight_decay = {name = "uniform", scale = 0.5}
        optimizer = {kind = "momentum", beta = {name = "uniform", scale = 0.5}}
        batch_size = 4
        steps = 10
    """)
    method = dc.SGD(RATE, 4, 10, SHARE, optimizer=dc.Momentum(SHARE))
    runs = crossed(method, start_seed=[4, 5]).compute()
    dc.save(runs, tmp_path / "runs.nc")
    for name in ("study.toml", "runs.nc"):
        again = dc.read_study(tmp_path / name).compute()
        xr.testing.assert_allclose(again, runs)
        assert (decoding.settings(again) == decoding.settings(runs)).all()
    for start_seed in (None, [4], [4, 5]):
        stored = crossed(method, start_seed=start_seed, store=tmp_path / "store").compute()
    xr.testing.assert_allclose(stored, runs)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: dc.GD(stats.norm(0.1, 0.01), 5), "from -inf to inf, and learning_rate must be"),
        (lambda: dc.SignTeacher(stats.uniform()), "from 0 to 1, and flip must be a probability"),
        (lambda: dc.Momentum(stats.bernoulli(0.5)), "not including, 1"),
        (lambda: dc.SGD(0.1, RATE, 5), "batch_size must be a whole number"),
        (lambda: dc.GD([0.1, RATE], 5), "not a prior within a sequence"),
        (lambda: dc.GD(stats.loguniform, 5), "must be a frozen scipy.stats law"),
        (lambda: run(dc.GD(RATE, 10), seed=range(10**7)), "one for each seed of a prior"),
        (lambda: dc.from_weights(np.eye(2), [1, 0], method=dc.GD(RATE, 1)), "only simulate draws"),
        (lambda: crossed(initialization=START), "no start is random"),
        (lambda: crossed(dc.GD(0.1, 10)), "start_seed draws the starts"),
        (lambda: crossed(start_seed=[1, 1]), "start_seed repeats 1"),
        (lambda: crossed(start_seed=range(10**9)), "the limit is"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()
