import numpy as np
import pytest
import xarray as xr
from scipy import optimize, stats

import dirconv_xr as dc

GRID = {"rate": [0.01, 0.03, 0.1, 0.3], "batch": [1, 4, 16]}

# Tobin's (1958) households, as `tobin` in R's package survival: durable, age and quant.
TOBIN = """
    0 57.7 236    0.7 50.9 283    0 48.5 207      0 41.7 220      0 47.7 238
    0 59.8 216    0 44.3 284      3.7 45.1 221    0 51.7 275      3 50 269
    10.4 46.8 207 0 58 249        0 58.9 246      0 40 277        1.5 34.1 231
    0 39.9 219    0 33.4 240      3.5 48.1 266    6.1 46.6 214    0 53.1 251
"""


def power_law(noise=0.5, seeds=12, trials=()):
    """Return 3/(rate·√batch), with log-normal noise of which half is shared within a seed."""
    rng, shape = np.random.default_rng(0), (*trials, 4, 3, seeds)
    errors = rng.normal(size=shape) + rng.normal(size=(*trials, 1, 1, seeds))
    dims = [*["trial"] * len(trials), *GRID, "seed"]
    values = xr.DataArray(np.exp(noise * errors), GRID, dims)
    return 3 * values / values.rate / values.batch**0.5


def test_tobins_regression():
    """R's survreg(Surv(durable, durable > 0, type="left") ~ age + quant, dist="gaussian")."""
    durable, age, quant = np.array(TOBIN.split(), float).reshape(-1, 3).T
    coords = {"age": ("seed", np.exp(age)), "quant": ("seed", np.exp(quant))}
    # Censoring from the left is censoring of the negative from the right.
    values = xr.DataArray(np.where(durable > 0, np.exp(-durable), np.inf), coords, "seed")
    found = dc.scaling(values, ["age", "quant"], censored_at=1)
    np.testing.assert_allclose(-found.exponent, [-0.129059284, -0.045541663], rtol=1e-6)
    assert -np.log(found.prefactor) == pytest.approx(15.14486636)
    assert (found.n_runs, found.n_censored) == (20, 13)


def test_the_interval_is_a_jackknife_of_the_likelihoods_maximum():
    values = power_law(seeds=6).isel(batch=0)
    x, y, limit = np.log(GRID["rate"])[:, None], np.log(values.values), np.log(100)

    def fit(y):
        def cost(p):
            law = p[0] + p[1] * x, np.exp(p[2])
            return -np.where(
                y > limit, stats.norm.logsf(limit, *law), stats.norm.logpdf(y, *law)
            ).sum()

        return optimize.minimize(cost, [1, -1, 0]).x

    again = [fit(np.delete(y, seed, axis=1))[1] for seed in range(6)]
    found = dc.scaling(values.where(values <= 100, np.inf), "rate", 100).squeeze()
    constant, slope, log_noise = fit(y)
    means, noise = constant + slope * x[:, 0], np.exp(log_noise)
    beyond = stats.truncnorm.mean((limit - means) / noise, np.inf, means, noise) - limit
    # The slope moves most when each cell's censored runs all move one way.
    moves = np.diag(beyond * (y > limit).mean(axis=1))
    doubt = np.abs(np.polyfit(x[:, 0], moves, 1)[0]).sum()
    half = np.hypot(stats.t.ppf(0.975, 5) * np.sqrt(5 * np.var(again)), doubt)
    np.testing.assert_allclose([found.low, found.high], [slope - half, slope + half], rtol=1e-4)


def test_it_covers_with_a_third_censored_where_dropping_them_does_not():
    values, truth = power_law(trials=[150]), xr.DataArray([-1, -0.5], dims="parameter")
    limit = float(values.quantile(2 / 3))
    found = dc.scaling(values.where(values <= limit, np.inf), list(GRID), limit)
    dropped = dc.scaling(values.where(values <= limit), list(GRID))
    assert ((found.low < truth) & (truth < found.high)).mean() > 0.95
    assert (abs(found.exponent.mean("trial") - truth) < 0.02).all()
    assert (found.high - found.low).mean() < 0.7
    assert ((dropped.low < truth) & (truth < dropped.high)).mean() < 0.6
    assert found.curved.mean() < 0.08
    assert (dropped.n_missing == found.n_censored).all()


def test_it_covers_where_the_law_bends_among_the_censored_runs():
    values = power_law(noise=0.1, trials=[50]).isel(batch=0)
    values = values * np.exp(0.08 * np.log(values.rate / 0.3) ** 2)
    truth = dc.scaling(values, "rate").exponent.mean()
    found = dc.scaling(values, "rate", censored_at=300)
    assert found.exponent.mean() - truth > 0.05
    assert ((found.low < truth) & (truth < found.high)).mean() > 0.9
    assert (found.high - found.low < 0.6).all()


@pytest.mark.parametrize("limit", [None, 50])
def test_an_exact_law_without_randomness_counts_each_cell_once(limit):
    found = dc.scaling(power_law(noise=0).assign_coords(random=False), list(GRID), limit)
    np.testing.assert_allclose([*found.exponent, found.prefactor], [-1, -0.5, 3])
    assert found.n_runs == 12
    assert found.low.isnull().all()
    assert not found.curved.any()
    assert "nothing depends on the seed" in found.note[0].item()


def test_curvature_is_found_where_it_is():
    values = power_law(noise=0.1)
    assert dc.scaling(values * (1 + 30 * values.rate), list(GRID)).curved.values.tolist() == [
        True,
        False,
    ]
    assert dc.scaling(values * values.rate ** np.log(values.batch), list(GRID)).curved.all()
    # The largest rate never arrives, though the line says that it should be the first to.
    assert dc.scaling(values.where(values.rate < 0.3, np.inf), "rate", 1e3).curved.all()
    assert "not tested" in dc.scaling(values.isel(rate=[0, 1], batch=0), "rate").note.item()


def test_it_is_lazy_and_takes_a_limit_for_each_cell():
    values = power_law()
    limits = 1 / values.rate
    lazy = dc.scaling(values.chunk(batch=1, seed=5), "rate", limits.isel(rate=[3, 1, 0, 2]))
    assert lazy.exponent.chunks
    assert lazy.exponent.dims == ("batch", "parameter")
    scaled = dc.scaling(values * values.rate, "rate", 1)
    np.testing.assert_allclose(lazy.high, scaled.high - 1, rtol=1e-6)
    assert lazy.compute().note.dtype == scaled.note.dtype


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (np.log, "pass its exp"),
        (lambda v: v.where(v.rate == 0.1, np.inf), "too few runs are uncensored"),
        (lambda v: v * np.nan, "too few runs"),
        (lambda v: v.isel(seed=0), "one seed"),
        (lambda v: v.where((v.rate == 0.1) | (v.seed == 0), np.inf), "too few seeds"),
    ],
)
def test_what_cannot_be_answered_has_a_note(change, words):
    found = dc.scaling(change(power_law() / 100), list(GRID), 1e3)
    assert found.low.isnull().all()
    assert words in found.note[0].item()


def test_mistakes_are_named():
    values = power_law().assign_coords(
        twice=("batch", [2, 8, 32]), decay=("batch", [0, 1, 2]), law=("batch", list("abc")), d=3
    )
    for against, words in [
        (["batch", "twice"], "vary together"),
        ("decay", "without 0"),
        ("law", "not numbers"),
        ("d", "just one value"),
        ("rates", "did you mean 'rate'"),
        ([], "empty"),
    ]:
        with pytest.raises((ValueError, TypeError), match=words):
            dc.scaling(values, against)
    with pytest.raises(ValueError, match="pass censored_at"):
        dc.scaling(values.where(values < 100, np.inf), "rate")


@pytest.mark.parametrize("dim", ["rate", "seed"])
def test_a_range_in_which_no_run_arrives_is_said_to_be_assumed(dim):
    rate = xr.DataArray([1.0, 1, 3, 3, 9, 9], dims="seed")
    rate = rate if dim == "seed" else rate[::2].rename(seed="rate")
    times = (xr.DataArray(np.linspace(90, 110, 6), dims="seed") / rate).assign_coords(rate=rate)
    some, none = (dc.scaling(times, "rate", censored_at=limit).note.item() for limit in (105, 50))
    assert "only assumed" not in some
    assert "only assumed" in none
    assert "curvature is not tested" in none
