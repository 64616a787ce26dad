"""How far `predict` lies from 2,000 simulated seeds, on 100 settings drawn at random.

The distance is Kolmogorov's: the largest difference between a predicted quantile's probability and
the share of seeds beneath it, over the angle and the norm. By chance alone it is about 0.02.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns

import dirconv_xr as dc

SECONDS = 250  # On two cores, for --dry-run.

LEVELS = np.arange(1, 1000) / 1000
TOLERANCE = 0.06


def draw_setting(rng, most_samples):
    """Draw arguments of `simulate`. Rates and starts are in the unit that the inputs set."""

    def between(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def one_of(*options):
        return options[rng.integers(len(options))]

    depth, dimension = one_of(1, 1, 2, 3, 4), one_of(2, 3, *(int(between(4, 1e4)),) * 4)
    unit = between(0.3, 3)  # About the standard deviation of one input coordinate.
    radius = unit * dimension**0.5
    inputs = one_of(*[dc.Gaussian(unit), dc.Sphere(radius)] * 2, dc.Ball(radius))
    batch_size = int(between(1, 1000))
    steps = int(np.clip(between(most_samples / 50, most_samples) / batch_size, 50, 20_000))
    # The noise of a step grows with the square root of the dimension over the batch size.
    rate = between(0.003, 0.5) * min(1, (batch_size / dimension) ** 0.5) / unit ** (2 / depth)
    schedule = one_of(
        rate,
        rate,
        dc.PowerSchedule(2 * rate, -rng.uniform(0.1, 0.7)),
        dc.GeometricSchedule(rate, 0.01 ** (1 / steps)),
        dc.PiecewiseSchedule({0: rate, steps // 2: rate / 10}),
    )
    decay = one_of(0, 0, between(0.001, 0.1) * unit ** (2 / depth))
    clean, flipped = dc.SignTeacher(), dc.SignTeacher(rng.uniform(0, 0.3))
    norm = between(0.3, 3) / unit
    fixed, normal = dc.Polar(rng.uniform(0, np.pi), norm), dc.NormalStart(norm / dimension**0.5)
    return {
        "model": dc.Linear(depth),
        "method": dc.SGD(schedule, batch_size, steps, weight_decay=decay),
        "distribution": inputs,
        "dimension": dimension,
        "teacher": one_of(clean, clean, flipped, dc.LogisticTeacher(between(1, 10) / unit)),
        "initialization": one_of(fixed, fixed, normal),
    }


def distances(setting, seeds):
    """Return the distance at 20 of the default records; NaN where nothing is predicted."""
    default = dc.simulate(**setting).time.values
    time = default[np.linspace(1, default.size - 1, 20).astype(int)]
    runs = dc.simulate(**setting, seed=seeds, time=time)
    predicted = dc.predict(runs, LEVELS).compute()
    both = ["angle", "norm"]
    beneath = (runs[both].compute() <= predicted[both]).mean("seed")
    distance = abs(beneath - beneath["quantile"]).to_dataarray().max(["variable", "quantile"])
    return pd.DataFrame(
        {
            **{name: runs[name].item() for name in ("depth", "dimension", "batch_size")},
            "inputs": type(setting["distribution"]).__name__,
            "start": type(setting["initialization"]).__name__,
            "step": time,
            "distance": distance.where(predicted.reason == ""),
            "reason": predicted.reason,
        }
    )


def summary(records):
    answered = records["distance"].dropna()
    return pd.Series(
        {
            "records": len(records),
            "answered": len(answered) / len(records),
            f"within {TOLERANCE}": (answered <= TOLERANCE).mean(),
            "median": answered.median(),
            "worst": answered.max(),
        }
    )


def draw_distances(records, path):
    figure, axes = plt.subplots(figsize=(6, 3.8), layout="constrained")
    sns.ecdfplot(records.dropna(subset="distance"), x="distance", hue="start", ax=axes)
    axes.axvline(TOLERANCE, color="gray", linestyle=":")
    axes.set(xlabel="Kolmogorov distance from the seeds", ylabel="share of the answered records")
    sns.despine(figure)
    figure.savefig(path, dpi=150)
    plt.close(figure)


def main(
    folder: Path, settings: int = 100, seeds: int = 2000, most_samples: int = 300_000, draw: int = 1
):
    rng = np.random.default_rng(draw)
    each = {
        n: distances(draw_setting(rng, most_samples), range(n * seeds, (n + 1) * seeds))
        for n in range(settings)
    }
    records = pd.concat(each, names=["setting", None]).reset_index("setting")
    records.to_csv(folder / "prediction.csv", index=False)
    draw_distances(records.reset_index(drop=True), folder / "prediction.png")

    rows = {"all": summary(records)}
    for name in ("start", "inputs", "depth"):
        rows |= {f"{name} {label}": summary(part) for label, part in records.groupby(name)}
    print(f"Kolmogorov distances between the prediction and {seeds:,} seeds:")
    print(pd.DataFrame(rows).T.astype({"records": int}).round(3).to_string())


if __name__ == "__main__":
    main(Path())
