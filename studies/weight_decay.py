"""Whether weight decay speeds convergence up, as the paper remarks. It does at depth 1, changes
nothing at depth 2, and slows deeper networks, each to the rate predicted from its final norm.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import seaborn as sns
import xarray as xr

import dirconv_xr as dc

SECONDS = 5  # On two cores, for --dry-run.

DECAYS = (1e-3, 3e-3, 1e-2, 3e-2, 1e-1)


def main(folder: Path, depths=(1, 2, 3, 4, 6), decays=DECAYS, until: float = 2e4):
    runs = dc.simulate(
        dc.Linear(depths),
        dc.Flow(until, weight_decay=[0, *decays]),
        initialization=dc.Polar(np.pi / 3),
    ).compute()
    dc.save(runs, folder / "weight_decay.nc")
    decayed, fall = runs.drop_sel(weight_decay=0), -runs.log_gap.isel(time=-1)
    fits = dc.fit_rate(decayed, exponent=1, dim="seed")
    found = {
        "rate": fits.rate,
        "fit_status": fits.fit_status,
        "predicted_rate": dc.asymptote(decayed).rate,
        "speed_up": fall.drop_sel(weight_decay=0) / fall.sel(weight_decay=0, drop=True),
    }
    table = xr.Dataset(found).reset_coords(drop=True).to_dataframe().reset_index()
    table.to_csv(folder / "weight_decay.csv", index=False)

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
    named = table.astype({"depth": str})
    look = {"data": named, "x": "weight_decay", "hue": "depth", "palette": "colorblind"}
    sns.lineplot(y="predicted_rate", legend=False, ax=left, **look)
    sns.scatterplot(y="rate", legend=False, ax=left, **look)
    sns.lineplot(y="speed_up", marker="o", ax=right, **look)
    left.set(title="Fitted (points) and predicted (lines)", ylabel="late rate")
    right.set(
        title=f"At t = {until:,.0f}", ylabel=r"$\ln(1 - \cos\theta)$, over that without decay"
    )
    for axes in (left, right):
        axes.set(xscale="log", yscale="log", xlabel=r"weight decay $\lambda$")
    sns.move_legend(right, "center left", bbox_to_anchor=(1, 0.5), frameon=False)
    sns.despine(figure)
    figure.savefig(folder / "weight_decay.png", dpi=150)
    plt.close(figure)

    print(table.to_string(index=False, float_format="{:.6g}".format))
    print(f"\nspeed_up is log_gap at t = {until:,.0f}, over that without weight decay.")
    error = np.abs(table["rate"] / table["predicted_rate"] - 1).max(skipna=False)
    print(f"The fitted rates are within {error:.1e} of the predicted ones, relatively.")


if __name__ == "__main__":
    main(Path())
