"""Momentum keeps the paper's fast convergence in direction, normalising the gradient speeds it up,
and Adam and sign descent lose it. Under SGD all four arrive sooner, and stop on a higher floor.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import dirconv_xr as dc

SECONDS = 20  # On two cores, for --dry-run.

OPTIMIZERS = [dc.Plain(), dc.Momentum(), dc.Normalized(), dc.Adam(), dc.Sign()]
RATE, BATCH, GAP = 0.01, 64, 1e-3


def main(folder: Path, optimizers=OPTIMIZERS, steps=100_000, seeds=16):
    # Adam and Sign depend on the axes, so the target lies along none.
    task = {"distribution": dc.Gaussian(), "target": np.arange(1, 11), "seed": range(seeds)}
    method = dc.SGD(RATE, BATCH, steps, optimizer=optimizers)
    runs = dc.simulate(dc.Linear(), method, initialization=dc.NormalStart(0.3), **task).compute()
    noise_free = dc.population(runs, "gd").compute()
    dc.save(runs, folder / "optimizers.nc")

    fits, late = dc.fit_rate(noise_free, "stretched"), runs.sel(time=slice(steps // 2, None))
    # Where the gap no longer steepens at the end, the law's window lies in an earlier phase.
    lasting = (fits.fit_status != "rejected") & (fits.trend == "faster")
    trusted = noise_free.log_gap.clip(2 * np.log(noise_free.resolution.clip(1e-140)))
    found = {
        "exponent of GD": fits.exponent.where(lasting),
        "slope of GD": fits.slope,
        "least log_gap of GD": trusted.min("time"),
        f"steps of SGD to {GAP:g}": dc.hitting_time(runs, GAP).passage_time,
        "floor of SGD": np.exp(late.log_gap).mean("time"),
    }
    medians = {name: dc.interval(values, quantile=0.5) for name, values in found.items()}
    tidy = pd.concat({name: one.to_dataframe() for name, one in medians.items()}, names=["answer"])
    tidy[["estimate", "low", "high"]].to_csv(folder / "optimizers.csv")

    figure, panels = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    for axes, log_gap, title in zip(panels, (trusted, runs.log_gap), ("GD", "SGD"), strict=True):
        axes.plot(
            runs.time[1:], log_gap.median("seed", skipna=False).T[1:], label=runs.optimizer.values
        )
        axes.set(title=title, xscale="log", xlabel="step", ylabel=r"median $\ln(1 - \cos\theta)$")
    panels[1].legend(frameon=False)
    panels[0].set_ylim(-80, 2)
    figure.savefig(folder / "optimizers.png", dpi=150)
    plt.close(figure)

    columns = {name: dc.table(one)["estimate"] for name, one in medians.items()}
    print(pd.DataFrame(columns).to_string())
    print(f"\nMedians over {seeds} seeds, with 95% intervals. The floor is the mean gap over the")
    print("second half of the run. GD's slope, and its stretched law's exponent, describe the last")
    print("decade above rounding.")


if __name__ == "__main__":
    main(Path())
