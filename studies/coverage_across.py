"""How often the answers of compare, scaling, variance_shares and best are right, over drawn
settings with made-up and with simulated runs.

Each setting gives a pool of seeds, from which an experiment draws with replacement. The truth is
therefore known exactly: it is the pool's own, without censoring. The simulated settings are those
of the study coverage, whose file must lie beside this one.
"""

import itertools
import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import xarray as xr
from scipy import stats

import dirconv_xr as dc

SECONDS = 80  # On two cores, for --dry-run.

draw_setting = runpy.run_path(str(Path(__file__).with_name("coverage.py")))["draw_setting"]

SEEDS = (8, 30)
AGAINST = ["learning_rate", "batch_size"]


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
    """Yield the logarithms of a power law, with noise of which a part is shared within a seed."""
    law, shared, spread = drawn_noise(rng), rng.uniform(0, 0.9), np.exp(rng.uniform(-2.3, 0.7))
    exponents, sizes = rng.uniform(-1, 1, 2), 4 ** np.arange(rng.integers(2, 4))
    rates, few = np.geomspace(0.01, 0.1, rng.integers(3, 6)), np.arange(pool // 6)
    drawn = ("seed", stats.loguniform(0.01, 0.1).rvs(pool, random_state=rng))
    for design, coords in {
        "grid": {"learning_rate": rates, "batch_size": sizes, "seed": np.arange(pool)},
        "prior": {"learning_rate": drawn, "batch_size": sizes, "seed": np.arange(pool)},
        "crossed": {
            "learning_rate": rates[[0, -1]],
            "batch_size": 1,
            "start_seed": few,
            "seed": few,
        },
    }.items():
        cells = xr.Dataset(coords=coords)

        def noise(dims, cells=cells):
            draws = law.rvs([cells.sizes[dim] for dim in dims], random_state=rng)
            return xr.DataArray((draws - law.mean()) / law.std(), dims=dims)

        seeds = [dim for dim in ("start_seed", "seed") if dim in cells.dims]
        together = np.sqrt(shared / len(seeds)) * sum(noise([dim]) for dim in seeds)
        trend = sum(e * np.log(cells[name]) for e, name in zip(exponents, AGAINST, strict=True))
        logs = trend + spread * (together + np.sqrt(1 - shared) * noise(list(cells.dims)))
        yield "made-up", design, logs.assign_coords(cells.coords)


def outcomes(runs):
    """Yield the logarithms of the final gap, and of the time to a gap that nearly all reach."""
    runs = runs[["log_gap", "best_log_gap", "status"]].compute()
    yield "final gap", runs.log_gap.isel(time=-1, drop=True)
    gap = np.exp(runs.best_log_gap.isel(time=-1).quantile(0.99).item())
    times = dc.hitting_time(runs, np.clip(1.1 * gap, 1e-300, 2)).passage_time
    yield "arrival time", np.log(times.where(times > 0))


def simulated(rng, pool):
    """Yield both outcomes of SGD around a drawn setting, for the seeds whose runs all have them."""
    model, method, options = draw_setting(rng)
    top, sizes = method.schedule.rates(0).item(), -(-method.batch_size // 4) * np.array([1, 4])
    rates, few = top * np.geomspace(1 / rng.uniform(1.5, 10), 1, 3), range(pool // 6)
    crossed = {"start_seed": few, "seed": few, "initialization": dc.NormalStart()}
    for design, (rate, size, seeds) in {
        "grid": (rates, sizes, {"seed": range(pool)}),
        "prior": (stats.loguniform(rates[0], top), sizes, {"seed": range(pool)}),
        "crossed": (rates[[0, -1]], sizes[0], crossed),
    }.items():
        time = np.unique(np.geomspace(1, method.steps, 100).round())
        sgd = dc.SGD(rate, size, method.steps)
        for data, logs in outcomes(dc.simulate(model, sgd, time=[0, *time], **options | seeds)):
            along = "start_seed" if design == "crossed" else "seed"
            whole = np.isfinite(logs).all([dim for dim in logs.dims if dim != along])
            if whole.mean() > 0.5:
                yield data, design, logs.isel({along: whole.values}).drop_vars("random")


def true_exponents(logs):
    """Return the slopes of least squares over the whole pool."""
    columns = [np.log(logs[name]).broadcast_like(logs).values.ravel() for name in AGAINST]
    slopes = np.linalg.lstsq(np.column_stack([*columns, np.ones(logs.size)]), logs.values.ravel())[
        0
    ]
    return xr.DataArray(slopes[:-1], {"parameter": AGAINST})


def true_shares(logs):
    means = [logs.mean([dim for dim in logs.dims if dim != name]) for name in logs.dims]
    return xr.DataArray([mean.var() / logs.var() for mean in means], {"factor": list(logs.dims)})


def verdict(right, note):
    """Mark the misses, and those without a warning. That curvature is untested is none."""
    warned = ~note.isin(["", "curvature is not tested: that needs three values, and an interval"])
    return xr.Dataset({"missed": ~right, "missed_silently": ~right & ~warned})


def covers(found, truth, prefix=""):
    """Judge intervals, but for rounding. One that is not given does not cover."""
    low, high = found[f"{prefix}low"], found[f"{prefix}high"]
    return verdict((low - 1e-9 <= truth) & (truth <= high + 1e-9), found.note)


def in_experiments(logs, seeds, experiments, rng):
    """Draw each experiment's seeds, and its start seeds if there are any."""
    picks = {
        dim: xr.Variable(["experiment", dim], rng.integers(size, size=(experiments, seeds)))
        for dim, size in logs.sizes.items()
        if dim in ("start_seed", "seed")
    }
    return logs.drop_vars(picks).isel(picks)


def on_a_grid(logs, drawn):
    """Yield, for each answer, its verdict in each experiment."""
    first = {"learning_rate": 0, "batch_size": 0}
    for other in (first | {name: 1} for name in AGAINST):
        a, b, found = logs[first], logs[other], dc.compare(drawn[first], drawn[other])
        yield "compare: difference", covers(found, (a - b).mean())
        yield "compare: probability", covers(found, (a < b).mean(), "probability_")

    yield "scaling", covers(dc.scaling(np.exp(drawn), AGAINST), true_exponents(logs))
    limit = np.quantile(logs, 2 / 3)
    found = dc.scaling(np.exp(drawn), AGAINST, censored_at=np.exp(limit))
    yield "scaling, a third censored", covers(found, true_exponents(logs))
    yield "variance_shares", covers(dc.variance_shares(drawn, AGAINST), true_shares(logs))

    # It is hardest to keep the best label when the others are all but as good.
    means = logs.mean("seed")
    for answer, values in {
        "best": drawn,
        "best, all but tied": drawn - 0.999999 * means,
        "best, a third censored": drawn.where(drawn <= limit, np.inf),
    }.items():
        found = dc.best(values, "learning_rate").isel(learning_rate=means.argmin("learning_rate"))
        yield answer, verdict(found.contender, found.note)


def with_a_prior(logs, drawn):
    """Fit each experiment alone, since each has its own learning rates."""
    each = [dc.scaling(np.exp(one), AGAINST) for one in drawn.transpose("experiment", ...)]
    found = xr.concat([fit[["low", "high", "note"]] for fit in each], "experiment")
    yield "scaling, against a prior", covers(found, true_exponents(logs))


def crossed(logs, drawn):
    found = dc.variance_shares(drawn, "learning_rate")
    yield "variance_shares, with start_seed", covers(found, true_shares(logs))


TRIALS = {"grid": on_a_grid, "prior": with_a_prior, "crossed": crossed}


def coverage(settings, experiments, pool):
    """Yield each answer's coverage, in each setting and with each number of seeds."""
    for setting, source in itertools.product(range(settings), (made_up, simulated)):
        pools, rng = (
            source(np.random.default_rng(setting), pool),
            np.random.default_rng([setting, 1]),
        )
        for (data, design, logs), seeds in itertools.product(pools, SEEDS):
            drawn = in_experiments(logs, seeds, experiments, rng)
            for answer, found in TRIALS[design](logs, drawn):
                row = {"answer": answer, "data": data, "seeds": seeds, "setting": setting}
                rates = (found[name].mean("experiment").values.flat for name in found)
                for missed, silently in zip(*rates, strict=True):
                    yield row | {"share": 1 - missed, "share_or_warned": 1 - silently}


def main(folder: Path, settings: int = 4, experiments: int = 100, pool: int = 300):
    covered = pd.DataFrame(coverage(settings, experiments, pool))
    covered.to_csv(folder / "coverage_across.csv", index=False)

    look = {"hue": "data", "col": "seeds", "palette": "colorblind", "dodge": True, "size": 3}
    grid = sns.catplot(covered, x="share", y="answer", jitter=False, height=4.5, **look)
    grid.refline(x=0.95, color="k", linewidth=1).set_axis_labels("coverage at the 95% level", "")
    grid.savefig(folder / "coverage_across.png", dpi=150)
    plt.close(grid.figure)

    print(f"Coverage over {settings} settings, of {experiments} experiments each:")
    table = covered.groupby(["answer", "data", "seeds"]).agg(
        mean=("share", "mean"), worst=("share", "min"), worst_or_warned=("share_or_warned", "min")
    )
    print(table.unstack().round(3).to_string())


if __name__ == "__main__":
    main(Path())
