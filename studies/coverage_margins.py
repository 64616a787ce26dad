"""How often a summary names the margin that a method tends to, and how often another one."""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import dirconv_xr as dc

SECONDS = 300  # On two cores, for --dry-run.

# Short, middling and long runs.
TIMES, STEPS = (1e3, 1e20, 1e100), (300, 3000, 30_000)


def draw_set(rng):
    """Draw a separable set, half of the time with features of unequal means and scales."""
    size, dimension = rng.integers(5, 40), rng.integers(2, 16)
    X = rng.normal(size=(size, dimension))
    if rng.random() < 0.5:
        X = X * rng.lognormal(0, 0.5, dimension) + rng.normal(0, 0.5, dimension)
    y = X @ rng.normal(size=dimension) > 0
    return dc.TrainingSet(X, y) if 0 < y.sum() < size else draw_set(rng)


def methods(length):
    """Yield each method's name, its norm in theory, and the arguments of `simulate`."""
    flow, rate = dc.Flow(TIMES[length]), dc.PowerSchedule(0.5, -0.5)
    yield "flow", "l2", dc.Linear(), flow, None
    for optimizer, norm in (dc.Normalized(), "l2"), (dc.Sign(), "linf"):
        descent = dc.GD(rate, STEPS[length], optimizer=optimizer)
        yield optimizer.label, norm, dc.Linear(), descent, None
    for scale in (0.1, 1, 10):
        yield f"diagonal from {scale}", "l1", dc.Diagonal(), flow, dc.EqualStart(scale)


def main(folder: Path, sets=60, lengths=(0, 1, 2), count=6):
    rng, rows = np.random.default_rng(2018), []
    data = {f"set {index}": draw_set(rng) for index in range(sets)}
    for length in lengths:
        for name, norm, model, method, start in list(methods(length))[:count]:
            runs = dc.simulate(model, method, distribution=data, initialization=start)
            with (
                tempfile.TemporaryDirectory() as scratch,
                dc.summarize(runs, Path(scratch, "runs.nc"), progress=False) as summary,
            ):
                group = summary["margins"].to_dataset().load()
            named, gaps = group.approached.any("margin_norm"), group.final_gap
            wrong = named & ~group.approached.sel(margin_norm=norm)
            other = gaps.sel(margin_norm=norm) > gaps.min("margin_norm") * (1 + 1e-6)
            rows.append([name, length, sets, *(int(x.sum()) for x in (named, wrong, other))])
    columns = ["method", "length", "runs", "named", "wrong", "least_is_another"]
    table = pd.DataFrame(rows, columns=columns)
    table.to_csv(folder / "coverage_margins.csv", index=False)
    shares = table.pivot(index="method", columns="length", values="named") / sets
    axes = shares.plot.barh(xlabel="share of runs in which a margin is named")
    axes.figure.savefig(folder / "coverage_margins.png", dpi=150, bbox_inches="tight")
    plt.close(axes.figure)
    print(table.to_string(index=False), table.groupby("length").sum(numeric_only=True), sep="\n")


if __name__ == "__main__":
    main(Path())
