"""The two initializations of the paper's Appendix A.1, on Gaussian inputs: how often each puts v·w
past the radius R1 from which GD converges at once. The first step as printed can fall short.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
from scipy import stats

import dirconv_xr as dc

SECONDS = 5  # On two cores, for --dry-run.

C0 = np.sqrt(np.pi / 2)
SMALL_RATE = 0.1
FIRST_STEPS = {"printed": 7, "corrected": 2 * np.pi + 2}  # η0 = this·η₊ + 4


def safe_radius(rate):
    return rate * C0 * (1 + 1 / np.pi)


def succeeds(runs, step, rate):
    return ((runs.norm * np.cos(runs.angle)).sel(time=step) >= safe_radius(rate)).values


def share(successes):
    test = stats.binomtest(int(successes.sum()), successes.size)
    return {"probability": test.statistic, **test.proportion_ci()._asdict()}


def descend(rate, scale, dimension, seeds):
    return dc.simulate(
        dc.Linear(),
        dc.GD(rate, steps=1),
        distribution=dc.Gaussian(),
        initialization=dc.NormalStart(scale),
        dimension=dimension,
        seed=range(seeds),
    )[["norm", "angle"]].compute()


def wide_start(seeds):
    """Draw w(0) from N(0, τ²I), which succeeds if v·w(0) ≥ R1."""
    for scale in (0.1, 0.2, 0.5, 2.0):
        runs, ratio = descend(SMALL_RATE, scale, 10, seeds), safe_radius(SMALL_RATE) / scale
        known = {"exact": stats.norm.sf(ratio), "paper_bound": 0.5 - ratio / np.sqrt(2 * np.pi)}
        yield {"scale": scale, **share(succeeds(runs, 0, SMALL_RATE)), **known}


def large_first_step(seeds, dimensions, rate):
    """Draw w(0) from N(0, I/(dπ)) and take one large step, which succeeds if v·w(1) ≥ R1."""
    for dimension in dimensions:
        for form, factor in FIRST_STEPS.items():
            runs = descend(factor * rate + 4, (dimension * np.pi) ** -0.5, dimension, seeds)
            success, small = succeeds(runs, 1, rate), runs.norm.values[:, 0] <= np.sqrt(2 / np.pi)
            promise = {"promised": small.mean(), "broken_promises": (small & ~success).sum()}
            yield {"dimension": dimension, "form": form, **share(success), **promise}


def error_bars(axes, table, x, shift=0.0, **look):
    limits = np.abs(table[["low", "high"]].to_numpy().T - table["probability"].to_numpy())
    axes.errorbar(table[x] + shift, table["probability"], limits, capsize=3, **look)


def main(folder: Path, seeds: int = 1000, dimensions=(2, 3, 10), rate: float = 1000.0):
    first = pd.DataFrame(wide_start(seeds))
    second = pd.DataFrame(large_first_step(seeds, dimensions, rate))
    first.to_csv(folder / "wide_start.csv", index=False)
    second.to_csv(folder / "large_first_step.csv", index=False)

    blue, orange = sns.color_palette("colorblind", 2)
    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
    error_bars(left, first, "scale", fmt="o", color=blue, label="measured, 95% interval")
    left.plot(first["scale"], first["exact"], "k-", linewidth=1, label="exact")
    left.plot(first["scale"], first["paper_bound"], "k--", linewidth=1, label="the paper's bound")
    left.set(xscale="log", xlabel=r"scale $\tau$", ylabel=r"$P(v \cdot w(0) \geq R_1)$")
    left.set_ylim(bottom=0)
    left.set_title(rf"A wide start, $\eta_+$ = {SMALL_RATE:g}")
    for form, color, shift in zip(FIRST_STEPS, (orange, blue), (-0.08, 0.08), strict=True):
        part = second[second["form"] == form]
        error_bars(
            right, part, "dimension", shift, fmt="o", color=color, label=f"$\\eta_0$ as {form}"
        )
    right.set(xlabel="dimension $d$", ylabel=r"$P(v \cdot w(1) \geq R_1)$", xticks=dimensions)
    right.set_title(rf"A large first step, $\eta_+$ = {rate:g}")
    for axes in (left, right):
        axes.legend(frameon=False, loc="lower right")
    sns.despine(figure)
    figure.savefig(folder / "initializations.png", dpi=150)
    plt.close(figure)

    print(f"A wide start, with η₊ = {SMALL_RATE:g}, over {seeds:,} seeds:")
    print(first.round(4).to_string(index=False))
    print(f"\nA large first step, with η₊ = {rate:g}; success is promised if ‖w(0)‖ ≤ √(2/π):")
    print(second.round(4).to_string(index=False))


if __name__ == "__main__":
    main(Path())
