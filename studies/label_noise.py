"""Noisy labels stop the norm, and the gap then falls at a linear rate, as predicted. The four loss
functions stop at different norms, and so differ in that rate and in SGD's floor.
"""

import itertools
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import dirconv_xr as dc

SECONDS = 7  # On two cores, for --dry-run.

LOSSES = ("logistic", "exponential", "hinge", "squared")
FLIPS = (0.05, 0.1, 0.2, 0.3)


def main(folder: Path, flips=FLIPS, losses=LOSSES, steps=100_000, seeds=16):
    task = {"teacher": dc.SignTeacher(flips), "loss_function": losses}
    task |= {"initialization": dc.Polar(np.pi / 3), "seed": range(seeds)}
    runs = dc.simulate(dc.Linear(), dc.SGD(0.04, 32, steps), **task).compute()
    flow = dc.population(runs.isel(seed=0)).compute()
    dc.save(runs, folder / "label_noise.nc")

    late = runs.sel(time=slice(steps // 2, None))
    medians = {
        "norm of SGD": dc.interval(late.norm.mean("time"), quantile=0.5),
        "floor of SGD": dc.interval(np.exp(late.log_gap).mean("time"), quantile=0.5),
    }
    exact = {
        "norm of the flow": flow.norm.isel(time=-1),
        "exponent": dc.fit_rate(flow).exponent,
        "rate": dc.fit_rate(flow, exponent=1).rate,
        "predicted rate": dc.asymptote(flow).rate,
    }
    order = ("loss_function", "teacher")
    table = pd.DataFrame({name: one.transpose(*order).to_series() for name, one in exact.items()})
    limits = {
        f"{name}, {part}": one[part].transpose(*order).to_series()
        for name, one in medians.items()
        for part in ("estimate", "low", "high")
    }
    table.assign(**limits).to_csv(folder / "label_noise.csv")

    figure, panels = plt.subplots(1, 3, figsize=(10, 3.4), layout="constrained")
    drawn = exact["norm of the flow"], exact["rate"], medians["floor of SGD"].estimate
    labels = "final norm", r"linear rate of $\ln(1 - \cos\theta)$", "floor of SGD's gap"
    for axes, values, label in zip(panels, drawn, labels, strict=True):
        # Two losses have nearly one floor, so the markers are hollow and differ.
        for loss, marker in zip(losses, itertools.cycle("os^v")):
            look = {"marker": marker, "fillstyle": "none", "label": loss}
            axes.plot(flips, values.sel(loss_function=loss), **look)
        axes.set(xlabel="share of flipped labels", ylabel=label)
    predicted = exact["predicted rate"].sel(loss_function="logistic")
    panels[1].plot(flips, predicted, "kx", markersize=9, label="predicted")
    figure.legend(*panels[1].get_legend_handles_labels(), loc="outside right center", frameon=False)
    panels[2].set_yscale("log")
    figure.savefig(folder / "label_noise.png", dpi=150)
    plt.close(figure)

    shown = {
        name: dc.table(one.transpose(*order))["estimate"].array for name, one in medians.items()
    }
    print(table.assign(**shown).to_string(float_format="{:.6g}".format))
    error = np.abs(table["rate"] / table["predicted rate"] - 1)["logistic"].max(skipna=False)
    print(
        f"\nUnder the logistic loss the rates are within {error:.0e} of the predicted, relatively."
    )
    print(f"SGD's are medians over {seeds} seeds, with 95% intervals, of the run's second half.")


if __name__ == "__main__":
    main(Path())
