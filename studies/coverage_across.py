"""How often the 95% intervals of interval, compare and scaling hold the truth, and the contenders
of best the best label, over drawn settings with made-up and with simulated runs.

Each setting gives a pool of seeds, from which an experiment draws with replacement. The truth is
therefore known exactly: it is the pool's own, before any run is censored or lost.
"""

import functools
import itertools
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import xarray as xr
from scipy import optimize, stats

import dirconv_xr as dc

SECONDS = 270  # On two cores, for --dry-run.

SEEDS = (3, 4, 5, 6, 8, 12, 30)
LOSSES = ("none", "censored", "diverged")
AGAINST = ["learning_rate", "batch_size"]


def pick(rng, *options):
    return options[rng.integers(len(options))]


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def made_up(rng, pool):
    """Yield a power law that may bend, with rare seeds and noise whose spread varies."""
    law = pick(
        rng,
        stats.norm(),
        stats.t(rng.uniform(1.5, 6)),
        stats.loggamma(rng.uniform(0.3, 3)),
        stats.gamma(rng.uniform(0.7, 5)),
        stats.uniform(-1.7, 3.4),
        stats.laplace_asymmetric(rng.uniform(0.5, 2)),
        stats.dweibull(rng.uniform(1.2, 2.5)),  # Two modes.
    )
    shared, spread, fan = rng.uniform(0, 0.9), log_uniform(rng, 0.05, 1), rng.uniform(-0.4, 0.4)
    exponents, bend = rng.uniform(-1, 1, 2), pick(rng, 0, rng.uniform(-0.2, 0.2))
    rare, jump = pick(rng, 0.01, 0.03, 0.1), pick(rng, -5, 5)
    grid, draws = np.geomspace(0.01, 0.3, rng.integers(3, 6)), stats.loguniform(0.01, 0.3)
    for design, rates in {"grid": grid, "prior": ("seed", draws.rvs(pool, rng))}.items():
        cells = xr.Dataset(
            coords={"learning_rate": rates, "batch_size": [4, 16], "seed": range(pool)}
        )
        x, z = np.log(cells.learning_rate / 0.05), np.log(cells.batch_size)
        trend = (exponents[0] * x + bend * x**2 + exponents[1] * z).broadcast_like(cells)
        trend = trend.transpose(..., "seed")
        noise = shared * law.rvs(pool, rng) + (1 - shared) * law.rvs(trend.shape, rng)
        # A rare seed strays in some of its cells.
        strays = (rng.random(pool) < rare) & (rng.random(trend.shape) < 0.6)
        logs = trend + jump * strays + trend.copy(data=spread * noise) * np.exp(fan * x)
        yield "made-up", design, np.exp(logs.clip(-200, 200)).assign_coords(cells.coords)


def simulated(rng, pool):
    """Yield SGD's final gap, and its time to a gap that nearly all runs reach."""
    steps, top, size = int(log_uniform(rng, 200, 800)), log_uniform(rng, 0.03, 0.4), pick(rng, 1, 4)
    model, norm = dc.Linear(pick(rng, 1, 1, 2, 3, 4)), log_uniform(rng, 0.3, 3)
    options = {
        "distribution": pick(rng, dc.Sphere(), dc.Gaussian(), dc.StudentT(rng.uniform(2.5, 8))),
        "dimension": pick(rng, 2, 3, 10, 100),
        "initialization": pick(rng, dc.Polar(rng.uniform(0.3, 3), norm), dc.NormalStart()),
        "seed": range(pool),
    }
    grid = top * np.geomspace(1 / rng.uniform(2, 10), 1, 3)
    for design, rates in {"grid": grid, "prior": stats.loguniform(grid[0], top)}.items():
        runs = dc.simulate(model, dc.SGD(rates, [size, 4 * size], steps), **options)
        runs = runs[["log_gap", "best_log_gap", "status"]].compute()
        gap = min(1.1 * np.exp(runs.best_log_gap.isel(time=-1).quantile(0.99).item()), 2)
        for data, values in {
            "final gap": np.exp(runs.log_gap.isel(time=-1, drop=True)),
            "arrival": dc.hitting_time(runs, gap).passage_time,
        }.items():
            values = values.drop_vars({*values.coords} - {*AGAINST, "seed"}).transpose(..., "seed")
            whole = (np.isfinite(values) & (values > 0)).all(values.dims[:-1])
            if whole.mean() > 0.5:
                yield data, design, values.isel(seed=whole.values)


def experiments_of(values, seeds, count, loss, rng):
    """Draw experiments from a pool, and lose some runs. Return their values and ends.

    Censored runs end at one of two limits, which about a tenth and a third of the pool lie above.
    Runs diverge where their values would be greatest, which biases the survivors most.
    """
    picks = rng.integers(values.sizes["seed"], size=(count, seeds))
    drawn = values.drop_vars("seed").isel(seed=xr.Variable(["experiment", "seed"], picks))
    if loss == "censored":
        ends = rng.choice(np.quantile(values, [0.67, 0.9]), drawn.shape)
        return drawn.where(drawn <= ends, np.inf), drawn.copy(data=ends)
    return (drawn.where(drawn <= np.quantile(values, 0.9)) if loss == "diverged" else drawn), None


def covers(found, truth, prefix=""):
    """Judge intervals, but for rounding: whether they miss, and whether both limits are finite."""
    low, high, slack = found[f"{prefix}low"], found[f"{prefix}high"], 1e-9 * abs(truth)
    return (truth + slack < low) | (high < truth - slack), np.isfinite(high - low)


def median(values):
    return values.quantile(0.5, "seed", method="lower").drop_vars("quantile")


def across_cells(values, drawn, ends):
    """Yield the verdicts on interval, compare and best, in each experiment."""
    yield "interval", covers(dc.interval(drawn, censored_at=ends), median(values))
    # compare takes one end for both sides, so a pair has the earlier of its two.
    first, second = ({"batch_size": n, "drop": True} for n in (0, 1))
    a, b = values.isel(**first), values.isel(**second)
    common = None if ends is None else np.minimum(ends.isel(**first), ends.isel(**second))
    found = dc.compare(drawn.isel(**first), drawn.isel(**second), censored_at=common)
    yield "compare: difference", covers(found, median(a - b))
    yield "compare: probability", covers(found, (a < b).mean("seed"), "probability_")
    if "learning_rate" in values.dims:
        # It is hardest to keep the first label when each of the others is level with it.
        shift = median(values - values.isel(learning_rate=0, drop=True))
        tied = dc.best(
            drawn - shift, "learning_rate", censored_at=None if ends is None else ends - shift
        )
        first = tied.isel(learning_rate=0)
        yield "best, all tied", (~first.contender, first.n_runs > 0)


def median_slope(x, y):
    """Return the slope of least absolute deviations."""

    def deviations(slope):
        return np.abs(y - slope * x - np.median(y - slope * x)).sum()

    return optimize.minimize_scalar(deviations, (-1, 1)).x


def true_exponents(values):
    """Return a function that gives the pool's exponents over a range of the learning rate."""
    rate, logs = values.learning_rate.values, np.log(values.transpose("batch_size", ...).values)
    by_batch = (logs[1] - logs[0]) / np.diff(np.log(values.batch_size.values))

    @functools.cache
    def exponents(start, end):
        within = (start <= rate) & (rate <= end)
        x, y = np.log(rate[within]), logs.mean(axis=0)[within]
        if y.ndim == 1:
            return median_slope(x, y), np.median(by_batch[within])
        return np.median(np.polyfit(x, y, 1)[0]), np.median(by_batch[within].mean(axis=0))

    return exponents


def scaling(values, drawn, ends):
    """Return the verdicts on scaling. Each exponent is held against the range that it names."""
    if "learning_rate" in values.dims:
        found = dc.scaling(drawn, AGAINST, ends)
    else:  # Each experiment has its own learning rates.
        each = [
            dc.scaling(
                drawn[{"experiment": n}], AGAINST, None if ends is None else ends[{"experiment": n}]
            )
            for n in range(drawn.sizes["experiment"])
            if np.ptp(drawn.learning_rate.values[n]) > 0
        ]
        names = ["low", "high", "range_start", "range_end"]
        found = xr.Dataset(
            {n: (("experiment", "parameter"), [f[n].values for f in each]) for n in names}
        )
    exponents = true_exponents(values)
    ranges = zip(found.range_start.values[:, 0], found.range_end.values[:, 0], strict=True)
    truth = [exponents(start, end) if start < end else (np.nan,) * 2 for start, end in ranges]
    return covers(found, found.low.copy(data=truth))


def verdicts(design, values, experiments, rng):
    """Yield the number of seeds, the kind of loss, the answer and its verdicts."""
    for seeds, loss in itertools.product(SEEDS, LOSSES):
        drawn = experiments_of(values, seeds, experiments, loss, rng)
        for answer, verdict in across_cells(values, *drawn):
            yield seeds, loss, answer, verdict
    # A scaling law is fitted to one experiment at a time, so it gets fewer, and of drawn kinds.
    for loss in LOSSES if design == "grid" else [pick(rng, *LOSSES)]:
        seeds = pick(rng, *SEEDS)
        drawn = experiments_of(values, seeds, experiments // 5, loss, rng)
        yield seeds, loss, f"scaling, on a {design}", scaling(values, *drawn)


def coverage(settings, experiments, pool, seed):
    """Yield each answer's coverage, in each cell of each setting."""
    for setting in range(settings):
        rng = np.random.default_rng([seed, setting])
        for data, design, values in (simulated if setting % 3 == 2 else made_up)(rng, pool):
            for seeds, loss, answer, verdict in verdicts(design, values, experiments, rng):
                row = {"answer": answer, "data": data, "setting": setting, "seeds": seeds}
                shares = (flags.mean("experiment").values.flat for flags in verdict)
                for missed, finite in zip(*shares, strict=True):
                    yield row | {"loss": loss, "covered": 1 - missed, "finite": finite}


def main(folder: Path, settings: int = 15, experiments: int = 1500, pool: int = 401, seed: int = 0):
    table = pd.DataFrame(coverage(settings, experiments, pool, seed))
    table.to_csv(folder / "coverage_across.csv", index=False)

    look = {"hue": "data", "col": "loss", "palette": "colorblind", "dodge": True, "size": 2}
    grid = sns.catplot(table, x="covered", y="answer", height=4, **look)
    grid.refline(x=0.95, color="k", linewidth=1).set_axis_labels("coverage at the 95% level", "")
    grid.savefig(folder / "coverage_across.png", dpi=150)
    plt.close(grid.figure)

    print(f"Coverage over {settings} settings, and the share of intervals that are finite:")
    summary = table.groupby(["answer", "loss"]).agg(
        mean=("covered", "mean"), worst=("covered", "min"), finite=("finite", "mean")
    )
    print(summary.round(3).to_string())


if __name__ == "__main__":
    main(Path())
