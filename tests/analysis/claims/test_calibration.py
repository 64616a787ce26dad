"""False alarms of the test of the mean margin, in drawn settings, against bounds that are exact.

Run as a script, this prints the table in docs/statistics.md.
"""

import warnings

import numpy as np
import pandas as pd
import xarray as xr
from scipy import stats

import dirconv_xr as dc

LAWS = [
    dc.Sphere(),
    dc.Gaussian(),
    dc.StudentT(2.5),
    dc.StudentT(4),
    dc.Radial(stats.lognorm(1)),
    dc.Radial(stats.lognorm(1.5)),
]


def drawn_runs(rng, pool):
    steps, batch = int(rng.choice([100, 300, 1000])), int(rng.choice([1, 1, 2, 8, 64]))
    runs = dc.simulate(
        dc.Linear(int(rng.choice([1, 2, 4]))),
        dc.SGD(10 ** rng.uniform(-3, -0.7), batch, steps),
        distribution=LAWS[rng.integers(len(LAWS))],
        dimension=int(rng.choice([2, 2, 10])),
        initialization=dc.Polar(np.exp(rng.uniform(-3, 1.1)), 10 ** rng.uniform(-1, 2)),
        seed=range(pool),
        time=np.arange(51) * steps // 50,
    )
    runs = runs.compute(scheduler="synchronous")
    return runs.isel(seed=(runs.status == "ok").values)


def u_of(runs):
    return (np.log(2 - np.exp(runs.log_gap)) - runs.log_gap) / 2


def against(runs, u, method):
    """Check that the runs' u is at least, and at most, this one."""
    claims = [
        dc.Claim(side, lambda run: u.values, side=side, methods=[method])
        for side in ("lower", "upper")
    ]
    return dc.check(runs, claims).sel(form="printed").compute(scheduler="synchronous")


def alarms(settings, pool, experiments, seed):
    """Yield how experiments conclude, on the worse side, that draw their seeds from a pool."""
    rng = np.random.default_rng(seed)
    for number in range(settings):
        runs = drawn_runs(rng, pool)
        flow = dc.population(runs.isel(seed=0)).compute()
        with warnings.catch_warnings(record=True, action="always") as caught:
            imported = against(runs.assign_coords(source="imported"), u_of(flow), dc.Flow)
        strays = any("stray" in str(warning.message) for warning in caught)
        nulls = {"SGD": against(runs, u_of(runs).mean("seed"), dc.SGD), "imported": imported}
        for seeds in (3, 8, 30):
            picks = rng.integers(runs.sizes["seed"], size=(experiments, seeds))
            picks = xr.DataArray(picks, dims=("experiment", "run"))
            for null, checks in nulls.items():
                some = checks.drop_vars(["seed", "bound", "reason"]).isel(seed=picks)
                conclusion = dc.violations(some.rename(run="seed")).conclusion
                shares = {
                    word: (conclusion == word).mean("experiment").max().item()
                    for word in ("violated", "not_tested")
                }
                yield {"setting": number, "null": null, "seeds": seeds, "strays": strays, **shares}


def test_false_alarms_are_rare_in_every_drawn_setting():
    found = pd.DataFrame(alarms(settings=4, pool=100, experiments=100, seed=0))
    assert found["violated"].max() <= 0.05
    assert found["not_tested"].min() < 0.1
    assert not found["strays"].any()


if __name__ == "__main__":
    found = pd.DataFrame(alarms(settings=60, pool=400, experiments=400, seed=1))
    figures = {"violated": ["max", "mean"], "not_tested": "mean", "strays": "sum"}
    print(found.groupby(["null", "seeds"]).agg(figures).round(4))
