"""When a finite training set ends the population's fast rate, against its size n. The run leaves
the population's path early, and only at t of order n³ enters the phase of Soudry et al. (2018), in
which its angle to the max-margin direction falls as 1/ln t.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns

import dirconv_xr as dc

SECONDS = 20  # On two cores, for --dry-run.

START = dc.Polar(1.0)
TIME = 10 ** np.concatenate([np.arange(-1, 15, 0.05), np.arange(15, 59), np.linspace(59, 60, 6)])
PHASES = {"leaves_population": "leaves the population", "turns_logarithmic": "turns logarithmic"}


def flow(time, **arguments):
    runs = dc.simulate(dc.Linear(), dc.Flow(time[-1]), initialization=START, time=time, **arguments)
    return runs.compute()


def first_time(happened):
    return happened.time.where(happened, np.inf).min("time")


def estimates(name, values, **options):
    found = dc.interval(values, **options)
    return {name: found.estimate, f"{name}_low": found.low, f"{name}_high": found.high}


def draw(runs, population, table, path):
    figure, panels = plt.subplots(1, 3, figsize=(12.5, 3.9), layout="constrained")
    gap, margin, phases = panels
    middle = runs[["log_gap", "max_margin_angle"]].median("seed", skipna=False)
    for row, color in enumerate(sns.color_palette("colorblind", len(table))):
        run, size = middle.isel(distribution=row), table["size"][row]
        gap.semilogx(run.time, run.log_gap, color=color, label=f"n = {size}")
        late = run.sel(time=slice(10, None))
        margin.loglog(np.log(late.time), late.max_margin_angle, color=color)
    gap.semilogx(population.time, population.log_gap, "k--", label="population")
    gap.set(
        xlabel="$t$", ylabel=r"median $\ln(1 - \cos\theta)$", ylim=(middle.log_gap.min() - 2, 0)
    )
    margin.set(xlabel=r"$\ln t$", ylabel="median angle to the max-margin direction")
    for (name, label), marker in zip(PHASES.items(), "os", strict=True):
        phases.loglog(table["size"], table[name], "k-", marker=marker, label=label)
        phases.vlines(table["size"], table[f"{name}_low"], table[f"{name}_high"], "k")
    phases.loglog(table["size"], table["size"] ** 3.0, "k:", label="$n^3$")
    phases.set(xlabel="sample size $n$", ylabel="median time, with its 95% interval")
    gap.set_xlim(TIME[0], 1e15)
    gap.legend(frameon=False, loc="upper right", ncols=2, fontsize="small")
    phases.legend(frameon=False)
    sns.despine(figure)
    figure.savefig(path, dpi=150)
    plt.close(figure)


def main(folder: Path, sizes=(10, 30, 100, 300, 1000), seeds: int = 32, margin_seeds: int = 1000):
    # On the circle the two support vectors are equally long, and the 1/ln t term vanishes.
    samples = [dc.FiniteSample(dc.Gaussian(), size) for size in sizes]
    runs = flow(TIME, distribution=samples, seed=range(seeds))
    population = flow(TIME[TIME < 1e4], distribution=dc.Gaussian())
    dc.save(runs, folder / "finite_sample.nc")
    departed = runs.log_gap > population.log_gap + np.log(10)
    # The population's norm grows as t^(1/3), and a sample's ends up growing as ln t.
    growth = np.log(runs.norm).diff("time") / np.log(runs.time).diff("time")
    slowed = (growth < 1 / 6) & (growth.time > 100)
    to_margin = runs.assign(log_gap=np.log(2 * np.sin(runs.max_margin_angle / 2) ** 2))
    exponent = dc.fit_rate(to_margin, "logarithmic").exponent
    circles = [dc.FiniteSample(dc.Sphere(), size) for size in sizes]
    offset = flow([1e-6], distribution=circles, seed=range(margin_seeds)).max_margin_offset
    table = pd.DataFrame(
        {"size": sizes}
        | estimates("leaves_population", first_time(departed), quantile=0.5)
        | estimates("turns_logarithmic", first_time(slowed), quantile=0.5)
        | estimates("exponent", exponent, quantile=0.5)
        | estimates("offset", offset, statistic="mean")
        | {"predicted_offset": np.pi / (2 * (np.array(sizes) + 1))}
    )
    table.to_csv(folder / "finite_sample.csv", index=False)
    draw(runs, population, table, folder / "finite_sample.png")

    headings = {
        "leaves_population": "Median time at which the gap is 10 times the population's",
        "turns_logarithmic": "Median time at which d ln ‖w‖/d ln t falls to 1/6, from 1/3",
        "exponent": "Median p in (gap to the max-margin direction) ~ (ln t)^-p; its limit is 2",
        "offset": "On the circle, the mean angle from the max-margin direction to the target",
    }
    for name, heading in headings.items():
        part = table.set_index("size").filter(like=name)
        print(
            f"{heading}, with its 95% interval:\n{part.to_string(float_format='{:.3g}'.format)}\n"
        )
    power = np.polyfit(np.log(sizes), np.log(table["turns_logarithmic"]), 1)[0]
    print(f"The logarithmic phase begins at a time that grows as n^{power:.2f}.")


if __name__ == "__main__":
    main(Path())
