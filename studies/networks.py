"""An unbalanced start turns a deep linear network's fast convergence in direction into a power law,
and breaks Theorem 5. Wider ReLU networks find the direction sooner, and end no more accurate.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import dirconv_xr as dc

SECONDS = 10  # On two cores, for --dry-run.


def _tidy(intervals):
    frames = {name: one[["estimate", "low", "high"]] for name, one in intervals.items()}
    frames = {name: one.reset_coords(drop=True).to_dataframe() for name, one in frames.items()}
    return pd.concat(frames, names=["answer"])


def unbalanced(depths, scales, until, seeds):
    """Follow deep linear networks from independent normal layers."""
    model, start = dc.MLP(depths, 4, "identity"), dc.LayerStart(scales)
    runs = dc.simulate(model, dc.Flow(until), initialization=start, seed=range(seeds)).compute()
    power = dc.fit_rate(runs, "power", window=(until / 5, until)).exponent
    # The theorem is about depths above 2.
    checks = dc.check(runs.sel(depth=runs.depth > 2), ["theorem5_lower", "theorem5_upper"])
    broken = (checks.verdict.sel(form="corrected", drop=True) == "violated").any("claim")
    return runs, {
        "p in gap ~ 1/t^p": dc.interval(power, quantile=0.5),
        "share that breaks Theorem 5": dc.interval(broken),
    }


def wide(widths, steps, seeds):
    """Train ReLU networks of one hidden layer."""
    task = {"distribution": dc.Gaussian(), "dimension": 10, "seed": range(seeds)}
    times = np.unique(np.geomspace(1, steps, 40).round())
    runs = dc.simulate(dc.MLP(2, widths), dc.SGD(0.05, 32, steps), time=times, **task).compute()
    return runs, {
        "steps to a gap of 0.01": dc.interval(
            dc.hitting_time(runs, 0.01).passage_time, quantile=0.5
        ),
        "final error": dc.interval(runs.error.isel(time=-1), quantile=0.5),
    }


def main(
    folder: Path,
    depths=(2, 3, 4),
    scales=(0.5, 1, 2),
    until=1000,
    widths=(2, 4, 16, 64, 256),
    steps=10_000,
    seeds=16,
):
    linear, of_linear = unbalanced(depths, scales, until, seeds)
    relu, of_relu = wide(widths, steps, seeds)
    for name, runs, found in (("linear", linear, of_linear), ("relu", relu, of_relu)):
        dc.save(runs, folder / f"networks_{name}.nc")
        _tidy(found).to_csv(folder / f"networks_{name}.csv")
        for answer, one in found.items():
            print(answer, dc.table(one).to_string(header=False), sep="\n", end="\n\n")
    print(f"Medians and shares over {seeds} seeds, with 95% intervals. Theorem 5 is as corrected.")

    figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    balanced = dc.simulate(dc.Linear(depths), dc.Flow(until), initialization=dc.Polar(np.pi / 2))
    typical = linear.log_gap.isel(initialization=len(scales) // 2).median("seed", skipna=False)
    for depth, fast in zip(depths, balanced.log_gap.values, strict=True):
        (line,) = left.plot(linear.time, typical.sel(depth=depth), label=f"depth {depth}")
        left.plot(linear.time, fast, ":", color=line.get_color())
    left.set(title="Linear flows; balanced ones are dotted", xscale="log", xlabel="t")
    left.set(ylabel=r"median $\ln(1 - \cos\theta)$", xlim=(0.1, until), ylim=(-36, 2))
    left.legend(frameon=False)
    right.plot(
        relu.time, relu.error.median("seed", skipna=False).T, label=[f"width {n}" for n in widths]
    )
    right.legend(frameon=False)
    right.set(
        title="ReLU networks", xscale="log", yscale="log", xlabel="step", ylabel="median error"
    )
    figure.savefig(folder / "networks.png", dpi=150)
    plt.close(figure)


if __name__ == "__main__":
    main(Path())
