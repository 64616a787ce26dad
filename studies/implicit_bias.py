"""On separable data each method reaches the greatest margin in a norm of its own: plain and
normalized descent in ℓ2, sign descent and Adam without ε in ℓ∞, and diagonal networks in ℓ1.

With ε, Adam turns back toward ℓ2. A diagonal network from a large start passes ℓ2 on its way.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import dirconv_xr as dc

SECONDS = 10  # On two cores, for --dry-run.

# Its ℓ1, ℓ2 and ℓ∞ max-margin directions lie at least 0.43 radians apart.
DATA = dc.TrainingSet(
    [
        [-0.5, 0.75, -2],
        [0, -1.75, 1],
        [0, 2, -1.5],
        [-1.5, -1, -0.75],
        [-1.75, 1.25, -2],
        [-1, -1.5, 1],
    ],
    [1, -1, 1, -1, 1, -1],
)
OPTIMIZERS = {
    "GD": dc.Plain(),
    "normalized GD": dc.Normalized(),
    "sign descent": dc.Sign(),
    "Adam, ε = 0": dc.Adam(epsilon=0),
    "Adam, ε = 1e-8": dc.Adam(),
}
SCALES = {f"scale {scale}": dc.EqualStart(scale) for scale in (0.01, 1, 10)}


def main(folder: Path, steps=10**6):
    method = dc.GD(dc.PowerSchedule(0.25, -0.5), steps, optimizer=OPTIMIZERS)
    linear = dc.simulate(dc.Linear(), method, distribution=DATA, initialization=[0, 0, 0]).compute()
    diagonal = dc.simulate(dc.Diagonal(), dc.Flow(1e300), distribution=DATA, initialization=SCALES)
    diagonal = diagonal.compute()
    dc.save(linear.assign_attrs(title="Implicit bias of optimizers"), folder / "implicit_bias.nc")
    diagonal = diagonal.assign_attrs(title="Implicit bias of diagonal networks")
    dc.save(diagonal, folder / "implicit_bias_diagonal.nc")

    figures = {
        "implicit_bias.png": dc.plot.margin(linear, hue="optimizer"),
        "implicit_bias_diagonal.png": dc.plot.margin(diagonal, hue="initialization"),
    }
    for name, grid in figures.items():
        grid.savefig(folder / name, dpi=150)
        plt.close(grid.figure)

    last = [runs.margin_gap.isel(time=-1).to_pandas() for runs in (linear, diagonal)]
    gaps = pd.concat([last[0], last[1].rename("diagonal, {}".format)]).rename_axis("method")
    gaps["nearest"] = gaps.idxmin(axis=1)
    gaps.to_csv(folder / "implicit_bias.csv")
    print(gaps.to_string(float_format="{:.2g}".format))
    print(f"\nThe margin gap in each norm, after {steps:,} steps or the flow to t = 1e300.")


if __name__ == "__main__":
    main(Path())
