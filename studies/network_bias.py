"""A ReLU network's margin and alignment rise once it fits the data; the layers of a deep linear
network tend to rank one; and with many classes each steepest descent finds its own norm's margin.

The results are those of Lyu and Li (2020), Ji and Telgarsky (2019, 2020), and Fan, Schmidt and
Thrampoulidis (2025).
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import dirconv_xr as dc

SECONDS = 15  # On two cores, for --dry-run.

INPUTS = np.random.default_rng(0).standard_normal((24, 5))
XOR = dc.TrainingSet(INPUTS, INPUTS[:, 0] * INPUTS[:, 1] > 0)
HALVES = dc.TrainingSet(INPUTS, INPUTS[:, 0] > 0)
# A set whose three max-margin matrices lie well apart.
POINTS = np.random.default_rng(1).standard_normal((16, 5))
CLASSES = dc.TrainingSet(POINTS, POINTS[:, :4].argmax(axis=1))
OPTIMIZERS = {"normalized": dc.Normalized(), "sign": dc.Sign(), "spectral": dc.Spectral()}


def rank_gap(params):
    """Return the share of each hidden layer's squared norm that lies beyond rank one."""
    squares = [np.linalg.svd(layer, compute_uv=False) ** 2 for layer in params[:-1]]
    return [values[1:].sum() / values.sum() for values in squares]


def main(folder: Path, steps=100_000, seeds=4):
    options = {"distribution": XOR, "seed": range(seeds)}
    relu = dc.simulate(dc.MLP(2, 32), dc.GD(0.5, steps), **options).compute()
    options |= {"distribution": HALVES, "record": rank_gap}
    deep = dc.simulate(dc.MLP(3, 6, "identity"), dc.Flow(1e300), **options).compute()
    method = dc.GD(dc.PowerSchedule(0.5, -0.5), steps, optimizer=OPTIMIZERS)
    many = dc.simulate(dc.Linear(), method, distribution=CLASSES, initialization=[0] * 5).compute()

    figure, (top, bottom) = plt.subplots(2, 3, figsize=(9, 5.5), layout="constrained")
    dc.plot.margin(relu.sel(margin_norm="l2"), ax=top[0])
    dc.plot.margin(relu, y="alignment", ax=top[1])
    shares = deep.rank_gap.median("seed").isel(time=slice(1, None))
    top[2].loglog(np.log1p(shares.time), shares, label=["layer 1", "layer 2"])
    top[2].tick_params(which="minor", labelleft=False)
    top[2].set(
        ylim=(0.01, 1), xlabel="ln(1 + t)", ylabel="share beyond rank one", title="deep linear flow"
    )
    top[2].legend(frameon=False)
    for axes in top[:2]:
        axes.set(title="ReLU network on XOR")
    own_norms = many.sel(margin_norm=["l2", "linf", "spectral"])
    for axes, norm in zip(bottom, own_norms.margin_norm.values, strict=True):
        dc.plot.margin(many.sel(margin_norm=norm), hue="optimizer", ax=axes, legend=norm == "l2")
        axes.set(title=f"4 classes: {norm}")
    figure.savefig(folder / "network_bias.png", dpi=150)
    plt.close(figure)

    # From a loss under ln 2 / n on, every point is classified rightly for good.
    fitted = (relu.log_train_loss < np.log(np.log(2) / len(INPUTS))).argmax("time")
    series = relu[["normalized_margin", "alignment"]].sel(margin_norm="l2")
    tables = {
        "classes": own_norms.margin_gap.isel(time=-1).to_pandas(),
        "rank": deep.rank_gap.isel(time=[0, -1]).max("rank_gap_dim_0").to_pandas(),
        "relu": pd.concat(
            {
                when: series.isel(time=index).reset_coords(drop=True).to_pandas()
                for when, index in {"fitted": fitted, "last": -1}.items()
            },
            names=["when"],
        ),
    }
    titles = {
        "classes": "The last margin gap with four classes, in each norm",
        "rank": "The largest share beyond rank one of a deep linear network's layers",
        "relu": "The ReLU network, when it first fits the data and at the end",
    }
    for name, table in tables.items():
        table.to_csv(folder / f"network_bias_{name}.csv")
        print(f"{titles[name]}:\n{table.to_string(float_format='{:.3g}'.format)}\n")


if __name__ == "__main__":
    main(Path())
