"""How often an answer that comes without a warning is wrong, over settings drawn from a seed.

Each check yields, for one setting, the trials in which it gave an answer and those in which that
answer was wrong. The worst setting is reported beside the mean.
"""

from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import xarray as xr
from scipy import stats

import dirconv_xr as dc

if __name__ == "coverage":  # numba looks for the package of this name, also beside a script.
    raise ImportError("this is the study coverage, not the package")

SEEDS = (3, 8, 30)
EXPONENT_TOLERANCE = 0.03


class Setting(NamedTuple):
    """The arguments of `simulate`, but for the seeds and the times."""

    model: dc.Linear
    method: dc.SGD
    options: dict

    def simulate(self, seeds, time=None):
        """Return lazy runs of the first seeds."""
        return dc.simulate(self.model, self.method, seed=range(seeds), time=time, **self.options)

    def __str__(self):
        options = (f"{name}={value!r}" for name, value in self.options.items())
        return ", ".join([repr(self.model), repr(self.method), *options])


def pick(rng, *options):
    return options[rng.integers(len(options))]


def log_uniform(rng, low, high):
    return float(f"{stats.loguniform(low, high).rvs(random_state=rng):.2g}")


def draw_setting(rng):
    """Draw the depth, inputs, dimension, batch, schedule and start, each over a wide range."""
    steps, rate = int(log_uniform(rng, 200, 2000)), log_uniform(rng, 0.005, 0.3)
    schedule = pick(
        rng,
        rate,
        rate,
        dc.PowerSchedule(round(3 * rate, 4), -log_uniform(rng, 0.2, 1)),
        dc.GeometricSchedule(rate, round(1 - log_uniform(rng, 1, 5) / steps, 5)),
        dc.PiecewiseSchedule({0: rate, steps // 2: rate / 10}),
    )
    inputs = pick(
        rng,
        dc.Sphere(),
        dc.Ball(),
        dc.Gaussian(),
        dc.StudentT(log_uniform(rng, 2.5, 10)),
        dc.Radial(stats.lognorm(log_uniform(rng, 0.5, 1.5))),
    )
    norm, dimension = log_uniform(rng, 0.1, 100), pick(rng, 2, 2, 3, 10, 100)
    start = pick(
        rng,
        dc.Polar(log_uniform(rng, 0.05, 1), norm),
        dc.Polar(log_uniform(rng, 1, 3), norm),
        dc.Polar(stats.uniform(0, np.pi), norm),
        dc.NormalStart(norm / np.sqrt(dimension)),
    )
    method = dc.SGD(schedule, pick(rng, 1, 2, 8, 32, 256, 1024), steps)
    options = {"distribution": inputs, "dimension": dimension, "initialization": start}
    return Setting(dc.Linear(pick(rng, 1, 1, 2, 3, 4)), method, options)


def tally(answer, seeds, given, wrong):
    """Count the trials of one kind of answer. Only an answer that was given can be wrong."""
    counts = {"trials": given.size, "given": int(given.sum()), "wrong": int((given & wrong).sum())}
    return {"answer": answer, "seeds": seeds} | counts


def in_experiments(values, seeds, experiments, rng):
    """Draw each experiment's seeds with replacement, so that the pool is the population."""
    picks = rng.integers(values.sizes["seed"], size=(experiments, seeds))
    return values.drop_vars("seed").isel(seed=xr.DataArray(picks, dims=["experiment", "seed"]))


def intervals(setting, rng, pool, experiments):
    """Set the 95% intervals of the medians that a summary prints against the pool's own medians.

    The true passage is read from every step, and the estimate from the default records.
    """
    every = setting.simulate(pool, range(setting.method.steps + 1))
    every = every.drop_vars(["angle", "loss", "weight", "step_slack"], errors="ignore").compute()
    runs = every.sel(time=setting.simulate(pool).time)
    # A gap on the way that most runs go, or at its very end, where some never arrive.
    first, least = runs.best_log_gap.isel(time=[0, -1]).median("seed").values
    gap = np.exp(least + pick(rng, 0.05, 0.3, 0.7) * (first - least))
    fits, rate = dc.fit_rate(runs), dc.fit_rate(runs, exponent=1).rate
    arrival = every.time.where(every.log_gap <= np.log(gap)).min("time").fillna(np.inf)
    final = runs.log_gap.isel(time=-1, drop=True)
    for answer, (values, exact) in {
        "interval: exponent": (fits.exponent, fits.exponent),
        "interval: rate": (fits.rate, fits.rate),
        "interval: rate at a given exponent": (rate, rate),
        "interval: arrival": (dc.hitting_time(runs, gap).passage_time, arrival),
        "interval: final gap": (final, final),
    }.items():
        truth = exact.quantile(0.5, method="lower").item() if exact.count() else np.nan
        for seeds in SEEDS:
            found = dc.interval(in_experiments(values, seeds, experiments, rng), quantile=0.5)
            covers = (found.low <= truth) & (truth <= found.high)
            yield tally(answer, seeds, found.note.values == "", ~covers.values)


def imported(runs, *variables):
    """Forget the setting, so that no prediction can help the fit."""
    data = runs[["log_gap", *variables]].assign_coords(time=runs.flow_time.values)
    frame = data.reset_coords(drop=True).to_dataframe().reset_index()
    dims = [dim for dim in data.dims if dim != "time"]
    return dc.from_table(frame.dropna(subset="log_gap"), dims=dims, missing="skip")


def flows_of_many_lengths(setting):
    """Return the setting's flow from a few starts, cut off at each of 1 to 1e8 in turn."""
    seeds = {"seed": range(3)} if setting.options["initialization"].random else {}
    time = np.geomspace(0.01, 1e8, 301)
    flow = dc.simulate(setting.model, dc.Flow(1e8), time=time, **seeds, **setting.options).compute()
    horizon = xr.DataArray(time[60::15], dims="horizon")
    return flow.assign(log_gap=flow.log_gap.where(flow.time <= horizon).transpose("horizon", ...))


def settled_exponents(setting, rng, pool, experiments):
    """Set each settled fit against the limit 2N/(N + 2), for SGD and for the flow.

    A fit to runs that state their setting knows that limit, so the imported ones are the real test.
    """
    limit = 2 * setting.model.depth / (setting.model.depth + 2)
    both = [setting.simulate(max(SEEDS)).compute(), flows_of_many_lengths(setting)]
    for answer, sources in {
        "settled: simulated": both,
        "settled: imported with the norm": [imported(runs, "norm") for runs in both],
        "settled: imported, the gap alone": [imported(runs) for runs in both],
    }.items():
        fits = [dc.fit_rate(runs, law) for runs in sources for law in ("stretched", "auto")]
        found = pd.concat(fit.reset_coords(drop=True).to_dataframe() for fit in fits)
        right = (found["exponent"] - limit).abs().le(EXPONENT_TOLERANCE) & found["rate"].notna()
        yield tally(answer, 1, found["fit_status"].eq("settled").values, ~right.values)


CHECKS = (intervals, settled_exponents)


def measure(seed, settings, pool, experiments, checks):
    """Yield the tallies of each drawn setting. No check changes what another one draws."""
    for number in range(settings):
        setting = draw_setting(np.random.default_rng([seed, number]))
        for check in checks:
            rng = np.random.default_rng([seed, number, 1])
            for row in check(setting, rng, pool, experiments):
                yield row | {"setting": number, "arguments": str(setting)}


def overview(rows):
    """Give the share of answers that are wrong: over all settings, and in the worst.

    The worst of many noisy shares overstates the truth, so it comes with a lower limit that holds
    for all settings at once. A setting that seldom answers is judged among all its trials instead.
    """
    judged = rows["given"].clip(lower=rows["trials"] // 2)
    low = stats.beta.ppf(0.05 / len(rows), rows["wrong"], judged - rows["wrong"] + 1)
    return pd.Series(
        {
            "answered": rows["given"].sum() / rows["trials"].sum(),
            "wrong": rows["wrong"].sum() / max(rows["given"].sum(), 1),
            "worst": (rows["wrong"] / judged).max(),
            "worst_at_least": np.nan_to_num(low).max(),
            "worst_setting": rows["setting"].iloc[(rows["wrong"] / judged).argmax()],
        }
    )


def draw(found, path):
    """Show each setting that answers at least half of the time as a point."""
    shown = found[2 * found["given"] >= found["trials"]]
    shown = shown.assign(share=shown["wrong"] / shown["given"], seeds=shown["seeds"].astype(str))
    look = {"hue": "seeds", "palette": "colorblind", "dodge": True, "size": 3, "aspect": 1.8}
    grid = sns.catplot(shown, x="share", y="answer", jitter=False, alpha=0.5, **look)
    grid.refline(x=0.05, color="k", linewidth=1)
    grid.set_axis_labels("share of the answers that are wrong, in each setting", "")
    grid.savefig(path, dpi=150)
    plt.close(grid.figure)


def main(folder: Path, settings=120, pool=200, experiments=400, seed=0, checks=CHECKS):
    found = pd.DataFrame(measure(seed, settings, pool, experiments, checks))
    table = found.groupby(["answer", "seeds"], sort=False).apply(overview)
    table = table.astype({"worst_setting": int})
    found.to_csv(folder / "coverage_by_setting.csv", index=False)
    table.to_csv(folder / "coverage.csv")
    draw(found, folder / "coverage.png")
    print(f"Answers given without a warning, and those that are wrong, over {settings} settings:")
    print(table.round(3).to_string())


if __name__ == "__main__":
    main(Path())
