"""The paper's Figure 1: the sign of N(w) = -w·∇L(w), estimated from 1,000 samples at each w, beside
its exact boundary. The norm grows only inside a narrow region around the target.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from scipy.special import expit

import dirconv_xr as dc

SECONDS = 5  # On two cores, for --dry-run.

TARGET = np.array([0.0, 1.0])
COLORS = {"N(w) < 0: the norm shrinks": "#a6cee3", "N(w) > 0: the norm grows": "#de8f05"}


def sampled_growth(weights, samples, rng):
    """Estimate N(w) = E[m·s(m)], with m = y·w·x, from fresh samples for each w."""
    growth = []
    for w in weights:
        x = dc.Sphere().sample(rng, samples, 2)
        margin = np.sign(x @ TARGET) * (x @ w)
        growth.append(np.mean(margin * expit(-margin)))
    return np.array(growth)


def boundary_cosine(norm):
    """Solve N(w) = r·[g(r) - (1 - cos θ)/π] = 0, where g(r) = E|x1|·s(r|x1|) on the unit circle."""
    nodes, weights = np.polynomial.legendre.leggauss(100)
    x1 = np.sin(np.pi / 4 * (nodes + 1))
    return 1 - np.pi * (x1 * expit(-np.multiply.outer(norm, x1))) @ weights / 2


def main(folder: Path, points: int = 100, samples: int = 1000, extent: float = 10.0):
    axis = np.linspace(-extent, extent, points)
    weights = np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2)
    norm = np.linalg.norm(weights, axis=1)
    table = pd.DataFrame(weights, columns=["w1", "w2"])
    table["sampled"] = sampled_growth(weights, samples, np.random.default_rng(0)) > 0
    table["exact"] = weights @ TARGET > norm * boundary_cosine(norm)
    table.to_csv(folder / "figure1.csv", index=False)

    radius = np.linspace(0, 1.5 * extent, 500)
    across = radius * np.sin(np.arccos(boundary_cosine(radius).clip(0, 1)))
    along = radius * boundary_cosine(radius)
    figure, panels = plt.subplots(1, 2, figsize=(9, 5.2), sharey=True, layout="constrained")
    titles = {"sampled": f"From {samples:,} samples at each w", "exact": "Exact"}
    for axes, (name, title) in zip(panels, titles.items(), strict=True):
        signs = table[name].to_numpy().reshape(points, points)
        axes.pcolormesh(axis, axis, signs, cmap=ListedColormap(list(COLORS.values())))
        axes.set(title=title, xlabel="$w_1$", ylabel="$w_2$", aspect=1)
        axes.set(xlim=(-extent, extent), ylim=(-extent, extent))
        axes.locator_params(nbins=4)
    line = panels[1].plot([*-across[::-1], *across], [*along[::-1], *along], "k", label="N(w) = 0")
    keys = [Patch(color=color, label=label) for label, color in COLORS.items()]
    figure.legend(handles=keys + line, loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(folder / "figure1.png", dpi=150)
    plt.close(figure)

    agreement = (table["sampled"] == table["exact"]).mean()
    print(f"The sampled sign is the exact one at {agreement:.1%} of {len(table):,} points.")
    print(f"The norm grows only within {across.max():.3f} of the line of the target.")


if __name__ == "__main__":
    main(Path())
