"""The paper's Figure 1: the sign of N(w) = -w·∇L(w), estimated from 1,000 samples at each w, beside
its exact boundary. The norm grows only inside a narrow region around the target.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from scipy.special import expit

import dirconv_xr as dc

TARGET = np.array([0.0, 1.0])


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
    figure, panels = plt.subplots(1, 2, figsize=(9, 4.8), sharey=True, layout="constrained")
    colors = {"N(w) > 0: the norm grows": "#de8f05", "N(w) < 0: the norm shrinks": "#a6cee3"}
    titles = {"sampled": f"From {samples:,} samples at each w", "exact": "Exact"}
    for axes, (name, title) in zip(panels, titles.items(), strict=True):
        sign = np.where(table[name], *colors)
        look = {"marker": "s", "s": 7e4 / points**2, "linewidth": 0, "legend": name == "exact"}
        sns.scatterplot(table, x="w1", y="w2", hue=sign, palette=colors, ax=axes, **look)
        axes.set(title=title, xlabel="$w_1$", ylabel="$w_2$", aspect=1)
        axes.set(xlim=(-extent, extent), ylim=(-extent, extent))
    panels[1].plot([*-across[::-1], *across], [*along[::-1], *along], "k", label="N(w) = 0")
    panels[1].legend(loc="lower center", markerscale=3)
    figure.savefig(folder / "figure1.png", dpi=150)
    plt.close(figure)

    agreement = (table["sampled"] == table["exact"]).mean()
    print(f"The sampled sign is the exact one at {agreement:.1%} of {len(table):,} points.")
    print(
        f"Up to a norm of {radius[-1]:g}, the norm grows only within {across.max():.3f} of v's line."
    )


if __name__ == "__main__":
    main(Path())
