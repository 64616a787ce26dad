"""The best constant that can replace the 0.3 in the second phase of Theorem 1, on the unit circle,
found by search and set beside the largest N(w), which is known to be safe.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import expit

import dirconv_xr as dc

SECONDS = 8  # On two cores, for --dry-run.


def second_phase(constant):
    """Return Theorem 1 after the turning time, given that ‖w‖² grows by at most 2·constant."""

    def bound(run):
        since, norm = run.t - run["turning_time"], run["turning_norm"]
        anchor = -np.log(np.tan(run["turning_angle"] / 2))
        # (√(r² + 2·constant·s) - r)/constant, written so that nothing cancels.
        rise = 2 * since / (np.sqrt(norm**2 + 2 * constant * since) + norm)
        return np.where(since >= 0, anchor + run.c0 / np.pi * rise, np.nan)

    return dc.Claim("second_phase", bound)


def growth_on_target(norm):
    """Return N(w) = E[m·s(m)], m = r·|x1|, for w along the target, where it is largest."""
    nodes, weights = np.polynomial.legendre.leggauss(100)
    margin = np.multiply.outer(norm, np.sin(np.pi / 4 * (nodes + 1)))
    return (margin * expit(-margin)) @ weights / 2


def main(folder: Path, max_starts: int = 1000):
    found = dc.sharpen(
        second_phase,
        (0.1, 0.3),
        dc.Linear(1),
        dc.Flow(100),
        angle=(0, np.pi),
        max_starts=max_starts,
    )
    norms = np.linspace(0, 6, 6001)
    growth = growth_on_target(norms)
    names = ["constant", "refuted", "start_angle", "start_norm", "at_time"]
    safe = {"largest_growth": growth.max(), "its_norm": norms[growth.argmax()]}
    table = pd.DataFrame([{name: found[name].item() for name in names} | safe])
    table.to_csv(folder / "sharpest_constant.csv", index=False)

    figure, axes = plt.subplots(figsize=(6, 4), layout="constrained")
    axes.plot(norms, growth, label="N(w) along the target")
    axes.axhline(0.3, color="gray", linestyle="--", label="the paper's constant")
    axes.plot(found.start_norm, found.refuted, "o", label="the last constant refuted, at its start")
    axes.set(xlabel="norm of w", ylabel="constant", ylim=(0, 0.32))
    axes.legend(loc="lower right")
    figure.savefig(folder / "sharpest_constant.png", dpi=150)
    plt.close(figure)

    print(found.conclusion.item())
    print("The largest N(w) is {largest_growth:.5f}, at the norm {its_norm:.3f}.".format(**safe))


if __name__ == "__main__":
    main(Path())
