"""How often the answers of compare, scaling, variance_shares and best are right, over drawn
settings with made-up and with simulated runs.

A setting is a pool of seeds, made up or simulated, and an experiment draws its seeds from the pool
with replacement. The truth is therefore known exactly: it is the pool's own, without censoring.
"""

import itertools
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import xarray as xr
from scipy import stats

import dirconv_xr as dc

SEEDS = (8, 30)
AGAINST = ["learning_rate", "batch_size"]
STEPS = 1500


def drawn_noise(rng):
    """Draw a law for the logarithm of an outcome: normal, long-tailed, or skewed either way."""
    return [
        stats.norm(),
        stats.t(rng.uniform(5, 15)),
        stats.loggamma(rng.uniform(1, 5)),
        stats.gamma(rng.uniform(3, 20)),
        stats.uniform(),
    ][rng.integers(5)]


def made_up(rng, pool):
    """Return the logarithms of a power law, with noise of which a part is shared within a seed."""
    law, shared = drawn_noise(rng), rng.uniform(0, 0.9)
    rates, sizes = np.geomspace(0.01, 0.1, rng.integers(3, 6)), 4 ** np.arange(rng.integers(2, 4))
    coords = {"learning_rate": rates, "batch_size": sizes, "seed": np.arange(pool)}

    def noise(*dims):
        draws = law.rvs([len(coords[dim]) for dim in dims], random_state=rng)
        return xr.DataArray((draws - law.mean()) / law.std(), {dim: coords[dim] for dim in dims})

    found = np.sqrt(shared) * noise("seed") + np.sqrt(1 - shared) * noise(*coords)
    trend = sum(rng.uniform(-1, 1) * np.log(found[name]) for name in AGAINST)
    logs = trend + np.exp(rng.uniform(np.log(0.1), np.log(2))) * found
    return {"made-up": logs.transpose(*coords)}


def simulated(rng, pool):
    """Return the logarithms of the arrival time and of the final gap, for a drawn sweep of SGD."""
    inputs = [dc.Sphere(), dc.Gaussian(), dc.StudentT(5)][rng.integers(3)]
    start = [dc.NormalStart(), dc.Polar(rng.uniform(0.7, 2))][rng.integers(2)]
    rates = rng.uniform(0.03, 0.1) * np.geomspace(1, rng.uniform(1.5, 4), 3)
    runs = dc.simulate(
        dc.Linear(int(rng.integers(1, 3))),
        dc.SGD(rates, int(rng.integers(2, 6)) * np.array([1, 4]), STEPS),
        distribution=inputs,
        initialization=start,
        dimension=int(rng.integers(4, 10)),
        seed=range(pool),
        time=np.arange(STEPS + 1),
    )[["log_gap"]].compute()
    times = dc.hitting_time(runs, 0.03).passage_time
    arrived = (np.isfinite(times) & (times > 0)).all(AGAINST)
    return {
        "arrival time": np.log(times.sel(seed=arrived)),
        "final gap": runs.log_gap.isel(time=-1, drop=True),
    }


def true_exponents(logs):
    """Return the slopes of the means, which on a full grid are those of least squares."""
    means = [logs.mean([dim for dim in logs.dims if dim != name]) for name in AGAINST]
    slopes = [np.polyfit(np.log(mean[mean.dims[0]]), mean, 1)[0] for mean in means]
    return xr.DataArray(slopes, {"parameter": AGAINST})


def true_shares(logs):
    means = [logs.mean([dim for dim in logs.dims if dim != name]) for name in logs.dims]
    return xr.DataArray([mean.var() / logs.var() for mean in means], {"factor": list(logs.dims)})


def covers(low, truth, high):
    """Tell whether an interval covers; one that is not given does not."""
    return (low <= truth) & (truth <= high)


def trials(logs, seeds, experiments, rng):
    """Yield, for each answer, whether it was right in each experiment."""
    picks = rng.integers(logs.sizes["seed"], size=(experiments, seeds))
    drawn = logs.drop_vars("seed").isel(seed=xr.DataArray(picks, dims=["experiment", "seed"]))

    pair = [{"learning_rate": 0, "batch_size": 0}, {"learning_rate": 1, "batch_size": 0}]
    (a, b), found = (logs[cell] for cell in pair), dc.compare(*(drawn[cell] for cell in pair))
    yield "compare: difference", covers(found.low, (a - b).mean(), found.high)
    yield (
        "compare: probability",
        covers(found.probability_low, (a < b).mean(), found.probability_high),
    )

    found = dc.scaling(np.exp(drawn), AGAINST)
    yield "scaling", covers(found.low, true_exponents(logs), found.high)
    found = dc.scaling(np.exp(drawn), AGAINST, censored_at=np.exp(np.quantile(logs, 2 / 3)))
    yield "scaling, a third censored", covers(found.low, true_exponents(logs), found.high)

    found = dc.variance_shares(drawn, AGAINST)
    yield "variance_shares", covers(found.low, true_shares(logs), found.high)

    # It is hardest to keep the best label when the others are all but as good.
    means = logs.mean("seed")
    found = dc.best(drawn - (1 - 1e-6) * means, "learning_rate")
    yield "best, all but tied", found.contender.isel(learning_rate=means.argmin("learning_rate"))


def coverage(settings, experiments, pool):
    """Yield each answer's coverage, in each setting and with each number of seeds."""
    for setting, source in itertools.product(range(settings), (made_up, simulated)):
        rng = np.random.default_rng(setting)
        for (data, logs), seeds in itertools.product(source(rng, pool).items(), SEEDS):
            for answer, right in trials(logs, seeds, experiments, rng):
                row = {"answer": answer, "data": data, "seeds": seeds, "setting": setting}
                yield from (row | {"share": s} for s in right.mean("experiment").values.flat)


def main(folder: Path, settings: int = 12, experiments: int = 400, pool: int = 300):
    covered = pd.DataFrame(coverage(settings, experiments, pool))
    covered.to_csv(folder / "coverage_across.csv", index=False)

    look = {"hue": "data", "col": "seeds", "palette": "colorblind", "dodge": True, "size": 3}
    grid = sns.catplot(covered, x="share", y="answer", jitter=False, height=4, **look)
    grid.refline(x=0.95, color="k", linewidth=1).set_axis_labels("coverage at the 95% level", "")
    grid.savefig(folder / "coverage_across.png", dpi=150)
    plt.close(grid.figure)

    print(f"Mean and worst coverage over {settings} settings, of {experiments} experiments each:")
    table = covered.pivot_table("share", ["answer", "data"], "seeds", ["mean", "min"], sort=False)
    print(table.round(3).to_string())


if __name__ == "__main__":
    main(Path())
