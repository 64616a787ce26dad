"""How SGD's noise floor scales with the dimension, the learning rate and the batch, and which
learning rate is best for a fixed budget of samples.

Weight decay holds the norm still, so that the floor is constant: its mean gap is proportional to
(d - 1)·η/B.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import seaborn as sns

import dirconv_xr as dc

SECONDS = 6  # On two cores, for --dry-run.

AGAINST = ["dimensions_off_target", "learning_rate", "batch_size"]
KNOWN = [1, 1, -1]


def floors(seeds, steps):
    """Return each run's mean gap over its second half, and the predicted one."""
    runs = dc.simulate(
        dc.Linear(),
        dc.SGD([0.01, 0.02, 0.04], [8, 16, 32], steps, weight_decay=0.2),
        distribution=dc.Gaussian(),
        initialization=dc.Polar(0.1),
        dimension=[3, 9, 33],
        seed=range(seeds),
        time=np.linspace(steps / 2, steps, 201).round(),
    ).compute()
    runs = runs.assign_coords(dimensions_off_target=runs.dimension - 1)
    return [
        np.exp(data.log_gap).mean("time").assign_attrs(long_name="mean gap at the floor")
        for data in (runs, dc.noise_floor(runs))
    ]


def at_budget(seeds, budget):
    """Return log_gap after a number of samples, for a grid of learning rates and batch sizes."""
    sizes = np.array([4, 16, 64])
    runs = dc.simulate(
        dc.Linear(),
        dc.SGD(2.0 ** np.arange(-9, 2), sizes, budget // sizes[0], weight_decay=0.2),
        distribution=dc.Gaussian(),
        dimension=20,
        seed=range(seeds),
        time=budget // sizes,
    )
    return dc.interpolate(runs[["log_gap"]], "samples", budget).log_gap.compute()


def draw_choice(choice, budget, path):
    figure, axes = plt.subplots(figsize=(6, 3.8), layout="constrained")
    colors = sns.color_palette("colorblind")
    for (size, rows), color in zip(choice.groupby("batch_size"), colors, strict=False):
        axes.plot("learning_rate", "estimate", data=rows, color=color, label=f"batch size {size}")
        axes.fill_between("learning_rate", "low", "high", data=rows, color=color, alpha=0.25)
    for name, marker, label in (("contender", "o", "might be best"), ("is_best", "*", "best")):
        look = {"markerfacecolor": "none", "markersize": 11, "label": label}
        axes.plot("learning_rate", "estimate", f"k{marker}", data=choice[choice[name]], **look)
    axes.set(xscale="log", xlabel="learning rate", ylabel=r"median of $\ln(1 - \cos\theta)$")
    axes.set_title(f"After {budget:,} samples, with 95% intervals")
    axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    sns.despine(figure)
    figure.savefig(path, dpi=150)
    plt.close(figure)


def main(folder: Path, seeds: int = 24, steps: int = 20_000, budget: int = 16_384):
    measured, predicted = floors(seeds, steps)
    law = dc.scaling(measured, AGAINST).assign(known=("parameter", KNOWN))
    law.reset_coords(drop=True).to_dataframe().to_csv(folder / "scaling.csv")
    grid = dc.plot.scaling(measured, AGAINST)
    grid.savefig(folder / "scaling.png", dpi=150)
    plt.close(grid.figure)

    found = dc.best(at_budget(seeds, budget), "learning_rate")
    choice = found.reset_coords(drop=True).to_dataframe().reset_index()
    choice.to_csv(folder / "scaling_budget.csv", index=False)
    draw_choice(choice, budget, folder / "scaling_budget.png")

    print("Exponents of the mean gap at the floor:")
    print(dc.table(law[["exponent", "low", "high", "known", "curved"]]).to_string())
    ratio = measured.mean("seed") / predicted.mean("seed")
    print(f"\nThe floors are {ratio.min():.2f} to {ratio.max():.2f} times the predicted ones.")
    print(f"\nLearning rates that might be best for {budget:,} samples, with their median log_gap:")
    table = dc.table(found[["estimate", "low", "high", "is_best", "contender"]])
    print(table[table.pop("contender")].swaplevel().sort_index().to_string())


if __name__ == "__main__":
    main(Path())
