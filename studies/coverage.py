"""Whether the error bars and tests can be trusted, over many repeated experiments: how often 95%
intervals cover the noise-free value, and how often the flow itself is declared violated.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from scipy import stats

import dirconv_xr as dc

SEEDS = 8
PAPER = {"initialization": [0.6, -0.8], "target": [0, 1]}
# Each is a model, a method and the rest of simulate's arguments.
SETTINGS = {
    "depth 1": (dc.Linear(1), dc.SGD(0.01, 200, 1000), PAPER),
    "depth 4, to the floor": (dc.Linear(4), dc.SGD(0.04, 32, 1000), PAPER),
    "dimension 100": (
        dc.Linear(1),
        dc.SGD(0.01, 64, 500),
        PAPER | {"distribution": dc.Gaussian(), "dimension": 100},
    ),
    "large steps": (dc.Linear(4), dc.SGD(0.5, 256, 100), PAPER),
    "random starts": (dc.Linear(1), dc.SGD(0.04, 32, 500), {}),
    "two ReLU neurons": (
        dc.TwoNeuron(),
        dc.SGD(0.1, 32, 1000),
        {"initialization": dc.Pair([0, 1], [0.3, -1])},
    ),
}


def simulate(model, method, arguments, seeds):
    time = np.arange(101) * method.steps // 100
    return dc.simulate(model, method, seed=range(seeds), time=time, **arguments)


def in_experiments(data, seeds=SEEDS):
    """Split the seeds into independent experiments."""
    groups = data.drop_vars("seed").coarsen(seed=seeds, boundary="trim")
    return groups.construct(seed=("experiment", "run")).rename(run="seed")


def share(flags):
    test = stats.binomtest(int(np.sum(flags)), np.size(flags))
    return {"share": test.statistic, **test.proportion_ci()._asdict(), "experiments": test.n}


def least_squares_limits(runs, fits):
    """Return the textbook interval along each single run, for the rate at the exponent 1/2."""
    for seed in runs.seed.values:
        fit = fits.sel(seed=seed)
        run = runs.log_gap.sel(seed=seed, time=slice(fit.window_start, fit.window_end))
        line = stats.linregress(-np.sqrt(run.flow_time.values), run.values)
        yield stats.t.interval(0.95, run.size - 2, line.slope, line.stderr)


def coverage(experiments):
    """Yield how often each interval covers the same fit to GD, which has no noise."""
    runs = simulate(dc.Linear(1), dc.SGD(0.01, 250, 1500), PAPER, SEEDS * experiments)
    runs = runs[["log_gap", "norm", "turning_time"]].compute()
    exact = dc.population(runs.isel(seed=[0]), "gd").compute()
    free, given = dc.fit_rate(runs), dc.fit_rate(runs, exponent=0.5)
    true_free, true_given = dc.fit_rate(exact), dc.fit_rate(exact, exponent=0.5)

    def covers(limits, truth):
        return share(np.asarray((limits[0] <= truth.item()) & (truth.item() <= limits[1])))

    def over_seeds(values, **options):
        found = dc.interval(in_experiments(values), **options)
        return found.low, found.high

    rates, rng = in_experiments(given.rate).values, np.random.default_rng(0)
    options = {"axis": 1, "method": "percentile", "n_resamples": 1000, "rng": rng}
    bootstrap = stats.bootstrap((rates,), np.mean, **options).confidence_interval
    single = np.transpose(list(least_squares_limits(runs.isel(seed=slice(experiments)), given)))
    yield "exponent: interval", covers(over_seeds(free.exponent), true_free.exponent)
    yield "rate at a given exponent: interval", covers(over_seeds(given.rate), true_given.rate)
    yield "rate at a given exponent: bootstrap", covers(bootstrap, true_given.rate)
    yield "rate at a given exponent: along one run", covers(single, true_given.rate)
    yield "rate at a free exponent: interval", covers(over_seeds(free.rate), true_free.rate)
    median = over_seeds(free.rate, quantile=0.5)
    yield "rate at a free exponent: median's interval", covers(median, true_free.rate)


def against_the_flow(runs, model):
    """Check that u is at least, and at most, the flow's: true but for noise and finite steps."""
    flow = dc.population(runs)[["log_gap", "start_angle"]].compute()
    gap = flow.log_gap.min(flow.log_gap.dims[1:-1]).values
    u = (np.log(2 - np.exp(gap)) - gap) / 2
    starts = flow.start_angle.isel(neuron=0, missing_dims="ignore").values

    def bound(run):
        start = run["start_angle"].reshape(run.setting.neurons, -1, 1)[0]
        return u[np.abs(start - starts).argmin(axis=1)]

    claims = [dc.Claim(side, bound, side=side, model=type(model)) for side in ("lower", "upper")]
    return dc.check(runs, claims).sel(form="printed").compute()


def alarms(checks):
    """Return, for each rule, whether it raises an alarm in each experiment."""
    margin, found = checks.margin.isel(time=slice(1, None)), dc.violations(checks)
    seeds, times = margin.sizes["seed"], margin.sizes["time"]
    least = (margin.mean("seed") / margin.std("seed", ddof=1) * np.sqrt(seeds)).min("time")
    return {
        "t test at each time": least < stats.t.ppf(0.05, seeds - 1),
        "Bonferroni alone": least < stats.t.ppf(0.05 / times, seeds - 1),
        "beyond_noise": found.beyond_noise,
    }


def false_alarms(experiments, settings):
    """Yield each rule's share of false alarms, for the side of the flow on which it is larger."""
    for setting in settings:
        model, method, arguments = SETTINGS[setting]
        runs = simulate(model, method, arguments, SEEDS * experiments).compute()
        checks = against_the_flow(runs, model)
        for seeds in (SEEDS, 5 * SEEDS):
            for rule, raised in alarms(in_experiments(checks, seeds)).items():
                worse = raised.isel(claim=raised.sum("experiment").argmax("claim"))
                yield {"setting": setting, "seeds": seeds, "rule": rule, **share(worse.values)}


def main(folder: Path, experiments: int = 2000, tests: int = 250, settings=tuple(SETTINGS)):
    covered = pd.DataFrame({"interval": name, **found} for name, found in coverage(experiments))
    raised = pd.DataFrame(false_alarms(tests, settings))
    covered.to_csv(folder / "coverage.csv", index=False)
    raised.to_csv(folder / "false_alarms.csv", index=False)

    figure, (top, bottom) = plt.subplots(
        2, figsize=(9, 7), height_ratios=[2, 3], layout="constrained"
    )
    sns.barplot(covered, x="share", y="interval", color="lightgray", ax=top)
    few = raised[raised["seeds"] == SEEDS]
    sns.barplot(few, x="share", y="setting", hue="rule", palette="colorblind", ax=bottom)
    sns.move_legend(bottom, "upper center", bbox_to_anchor=(0.5, -0.15), ncols=3, title=None)
    labels = ["share of the 95% intervals that cover", "share of false alarms against the flow"]
    backing = {"color": "white", "pad": 0}
    for axes, nominal, label in zip((top, bottom), (0.95, 0.05), labels, strict=True):
        axes.axvline(nominal, color="k", linestyle="--", linewidth=1, zorder=0)
        axes.set(xlim=(0, 1.08), xlabel=f"{label}, with {SEEDS} seeds", ylabel="")
        for bars in axes.containers:
            axes.bar_label(bars, fmt="{:.1%}", padding=3, fontsize="small", bbox=backing)
    sns.despine(figure)
    figure.savefig(folder / "coverage.png", dpi=150)
    plt.close(figure)

    print(f"Coverage of 95% intervals, with {SEEDS} seeds:")
    print(covered.round(3).to_string(index=False))
    print(f"\nFalse alarms against the flow at the 5% level, from {SEEDS * tests:,} runs each:")
    table = raised.pivot_table("share", ["setting", "seeds"], "rule", sort=False)
    print(table.round(3).to_string())


if __name__ == "__main__":
    main(Path())
