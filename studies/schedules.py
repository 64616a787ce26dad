"""The learning rates of the paper's Remarks 2 and 4 under GD: how the sums S_n in Theorems 2 and 3
grow, and what the runs do. Larger rates leave the wrong half-plane sooner and summable ones stall;
geometric ones break Theorem 3's condition, and lose what they gained.
"""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns

import dirconv_xr as dc

SECONDS = 7  # On two cores, for --dry-run.

START = dc.Polar(2.5, norm=1)
# Each schedule, with the orders of S_n^- and S_n^+ that the remarks give for it.
SCHEDULES = {
    "1.001^n": (dc.GeometricSchedule(1, 1.001), "n", "n"),
    "n^0.5": (dc.PowerSchedule(1, 0.5), "n^0.5", "n^0.5"),
    "constant": (dc.PowerSchedule(1, 0), "n^0.5", "n^0.5"),
    "n^-0.5": (dc.PowerSchedule(1, -0.5), "√(n/ln n)", "n^0.25"),
    "n^-0.75": (dc.PowerSchedule(1, -0.75), "n^0.25", "n^0.125"),
    "n^-1": (dc.PowerSchedule(1, -1), "ln n", "√ln n"),
    "n^-1.5": (dc.PowerSchedule(1, -1.5), "bounded", "bounded"),
}


def sums(rates):
    """Return S_n^- and S_n^+ for n = 1, 2, ... on the unit circle, where c0 = 1."""
    squares = START.norm**2 + np.cumsum(rates**2)
    return np.cumsum(rates / np.sqrt([squares, squares + 0.6 * np.cumsum(rates)]), axis=1)


def main(folder: Path, steps: int = 100_000):
    time = np.unique([*range(100), *np.geomspace(1, steps, 300).round().astype(int)])
    schedules = {label: entry[0] for label, entry in SCHEDULES.items()}
    runs = dc.simulate(dc.Linear(), dc.GD(schedules, steps), initialization=START, time=time)
    runs = runs.compute()
    dc.save(runs, folder / "schedules.nc")
    verdicts = dc.check(runs, ["theorem2", "theorem3"]).verdict.sel(form="printed").compute()
    right_half = dc.hitting_time(runs, gap=1).passage_time

    figure, panels = plt.subplots(1, 3, figsize=(12, 3.8), layout="constrained")
    rows, later = [], time[1:]
    for label, color in zip(SCHEDULES, sns.color_palette("colorblind"), strict=False):
        schedule, *orders = SCHEDULES[label]
        both = sums(schedule.rates(np.arange(steps)))
        log_gap = runs.log_gap.sel(learning_rate=label).values
        curves = [*both[:, later - 1], log_gap[0] - log_gap[1:]]
        for axes, curve in zip(panels, curves, strict=True):
            axes.loglog(later, curve, color=color, label=re.sub(r"(.+)\^(.+)", r"$\1^{\2}$", label))
        slopes = np.log2(both[:, -1] / both[:, steps // 2 - 1])
        rows.append(
            {
                "learning_rate": label,
                "order_minus": orders[0],
                "slope_minus": slopes[0],
                "order_plus": orders[1],
                "slope_plus": slopes[1],
                "steps_to_90°": right_half.sel(learning_rate=label).item(),
                "condition_until": time[runs.step_slack.sel(learning_rate=label) > 0].max(),
                "last_log_gap": log_gap[-1],
                **verdicts.sel(learning_rate=label).to_series(),
            }
        )
    names = ["$S_n^-$ (Remark 2)", "$S_n^+$ (Remark 4)", r"fall of $\ln(1 - \cos\theta)$ under GD"]
    for axes, name in zip(panels, names, strict=True):
        axes.set(xlabel="step $n$", ylabel=name)
    panels[-1].legend(title="$\\eta_n$", loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    sns.despine(figure)
    figure.savefig(folder / "schedules.png", dpi=150)
    plt.close(figure)

    table = pd.DataFrame(rows)
    table.to_csv(folder / "schedules.csv", index=False)
    print(table.to_string(index=False, float_format="{:.3g}".format))
    print("\nAn order is the paper's; a slope is d ln S/d ln n over the last half of the steps.")
    print(
        "Theorem 3 is judged up to condition_until, the last record that meets its condition (1)."
    )


if __name__ == "__main__":
    main(Path())
