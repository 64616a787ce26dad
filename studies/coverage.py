"""How often `fit_rate` names a law, how often that is wrong, and whether the slope's limits hold.

Curves are drawn from families with a known law, and from simulations. All are imported as logged
values, so that nothing but the curve can help the fit.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import xarray as xr
from scipy import signal, stats

import dirconv_xr as dc

SECONDS = 80  # On two cores, for --dry-run.

if __name__ == "coverage":  # numba looks for the package of this name, also beside a script.
    raise ImportError("this is the study coverage, not the package")

LAWS = ("stretched", "power", "logarithmic")
# The first three are among the fit's own models. The last two have no single law.
FAMILIES = (
    *("plain", "shifted", "floor"),
    *("second term", "warm-up", "ripple", "sinking floor", "spectrum"),
    *("crossover", "lognormal"),
)
NOISES = ("none", "white", "correlated", "random walk", "heavy-tailed")
MISS = 0.1  # An interval is wrong if it misses by more than this share of the exponent.


def pick(rng, *options):
    return options[rng.integers(len(options))]


def log_uniform(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def draw_times(rng, decades):
    """Log evenly in ln t, at every so many steps, or both."""
    geometric = np.geomspace(1, 10**decades, int(log_uniform(rng, 60, 400)))
    even = np.linspace(0, 10**decades, int(log_uniform(rng, 300, 3000)))[1:]
    return pick(rng, geometric, geometric, even, np.union1d(geometric[:-1], even))


def draw_curve(rng, t, family, law):
    """Return a log_gap, with its law and exponent; or with "" and NaN if it has no single law."""
    end, early = t[-1], t[-1] ** rng.uniform(0, 0.5)
    ranges = {"stretched": (0.2, 2), "power": (0.1, 3), "logarithmic": (0.5, 3)}
    exponent, fall = log_uniform(rng, *ranges[law]), log_uniform(rng, 4, 200)
    clock = t + early * (family == "shifted")
    y = {
        "stretched": -fall * (clock / end) ** exponent,
        "power": -exponent * np.log(clock),
        "logarithmic": -exponent * np.log(np.log(log_uniform(rng, 2, 50) * (clock + 1))),
    }[law]
    floor = y[-1] + rng.uniform(-0.2, 0.4) * (y[0] - y[-1])
    if family == "floor":
        y = np.logaddexp(y, floor)
    elif family == "sinking floor":  # As SGD's, which falls as the norm grows.
        y = np.logaddexp(y, floor - rng.uniform(0.02, 0.7) * np.log(t / end))
        law, exponent = "", np.nan
    elif family == "second term":
        y = y + np.log1p(rng.uniform(0.2, 5) * np.exp(rng.uniform(0.5, 2) * (y - y[0])))
    elif family == "warm-up":
        y = y + rng.uniform(0.3, 3) * np.exp(-t / early)
    elif family == "ripple":
        y = y + log_uniform(rng, 0.003, 0.1) * np.sin(rng.uniform(1, 8) * np.log(t))
    elif family == "spectrum":  # Least squares on features whose variances fall as a power.
        law, exponent = "power", rng.uniform(0.3, 1.5)
        rates = np.geomspace(1e-6 / end, 1, int(log_uniform(rng, 15, 100)))
        y = np.log(np.exp(-np.outer(t, rates)) @ rates**exponent)
    elif family == "crossover":
        turn = np.logaddexp(0, np.log(t / end ** rng.uniform(0.2, 1)))
        y, law, exponent = y - log_uniform(rng, 0.1, 1) * turn, "", np.nan
    elif family == "lognormal":
        y, law, exponent = -rng.uniform(0.02, 0.3) * np.log(t + 1) ** 2, "", np.nan
    return y, law, exponent


def draw_noise(rng, t, kind, seeds):
    size, z = log_uniform(rng, 0.002, 0.2), rng.standard_normal((seeds, t.size))
    memory = rng.uniform(0.5, 0.97)
    return (
        size
        * {
            "none": 0 * z,
            "white": z,
            "correlated": signal.lfilter([np.sqrt(1 - memory**2)], [1, -memory], z),
            "random walk": (z * np.sqrt(np.diff(np.log(t), prepend=np.log(t[0])) / 5)).cumsum(
                axis=1
            ),
            "heavy-tailed": stats.t(3).rvs(z.shape, random_state=rng),
        }[kind]
    )


def imported(t, curves):
    """Import values of log_gap along (curve, seed, time), as if they had been logged."""
    dims, blank = ("curve", "seed", "time"), np.zeros(np.shape(curves))
    frame = xr.DataArray(blank, {"time": t}, dims).to_dataframe("log_gap").reset_index()
    runs = dc.from_table(frame, dims=["curve", "seed"]).drop_vars(
        ["resolution", "angle"], errors="ignore"
    )
    return runs.assign(log_gap=(dims, np.asarray(curves)))


def fitted(t, curves, **options):
    fits = dc.fit_rate(imported(t, curves), dim="seed", **options)
    return list(fits.reset_coords(drop=True).to_dataframe().itertuples())


def law_on_window(t, y, fit):
    """Find the law of a noise-free curve in the later half of a fit's window, by brute force.

    The fit's floor is taken off. Its law stands unless another has a third of its misfit, and its
    own misfit exceeds 0.5% of the fall.
    """
    clear = y > np.log(fit.floor * 1.1) if fit.floor else np.isfinite(y)
    inside = clear & (t >= fit.window_start) & (t <= fit.window_end)
    if inside.sum() < 5:
        return "", np.nan
    log_t, y = np.log(t[inside]), y[inside]
    y = y + np.log1p(-np.exp(np.log(fit.floor) - y)) if fit.floor else y
    at = np.linspace((log_t[0] + log_t[-1]) / 2, log_t[-1], 40)
    chosen = np.unique(np.searchsorted(log_t, at).clip(max=y.size - 1))
    s, y = log_t[chosen] - log_t[-1], y[chosen]
    powers, lengths = np.geomspace(0.05, 8, 500), -s[0] + np.geomspace(0.1, 1000, 500)
    clocks = np.exp(np.outer(powers, s)), s[None], np.log1p(s / lengths[:, None])
    found = {}
    for law, x in zip(LAWS, clocks, strict=True):
        x = x - x.mean(axis=1, keepdims=True)
        scale = x @ y / (x * x).sum(axis=1)
        misfit = (y - scale[:, None] * x).std(axis=1)
        best = misfit.argmin()
        found[law] = misfit[best], powers[best] if law == "stretched" else -scale[best]
    best = min(found, key=lambda law: found[law][0])
    law = best if found[fit.law][0] > max(3 * found[best][0], 0.005 * np.ptp(y)) else fit.law
    return law, found[law][1]


def judged(fit, t, noise_free, law="", exponent=np.nan):
    """Say whether a law was named, and whether wrongly: by the true law, or that on its window."""
    if fit.fit_status != "identified":
        return {"answered": False, "wrong": False}
    if not law:
        law, exponent = law_on_window(t, noise_free, fit)
    covered = fit.low - MISS * exponent <= exponent <= fit.high + MISS * exponent
    truth = {"law": fit.law, "exponent": fit.exponent, "true_law": law, "true_exponent": exponent}
    return {"answered": True, "wrong": not (fit.law == law and covered), **truth}


def drawn_curves(rng):
    """Fit a curve of each family, at one set of times, one kind of noise and one count of seeds."""
    t, noise = draw_times(rng, rng.uniform(3, 7)), pick(rng, *NOISES)
    seeds = 1 if noise == "none" else pick(rng, 1, 3, 8)
    truths = [draw_curve(rng, t, family, pick(rng, *LAWS)) for family in FAMILIES]
    curves = [y + draw_noise(rng, t, noise, seeds) for y, _, _ in truths]
    for family, truth, fit in zip(FAMILIES, truths, fitted(t, curves), strict=True):
        yield {"group": "drawn", "family": family, "noise": noise} | judged(fit, t, *truth)


def clean_curves(rng):
    """Fit noise-free stretched and power laws over four decades."""
    t = np.geomspace(1, 1e4, int(log_uniform(rng, 60, 400)))
    cases = [(family, law) for family in FAMILIES[:3] for law in LAWS[:2]]
    truths = [draw_curve(rng, t, *case) for case in cases]
    for case, truth, fit in zip(cases, truths, fitted(t, [[y] for y, _, _ in truths]), strict=True):
        yield {"group": "noise-free", "family": " ".join(case)} | judged(fit, t, *truth)


def draw_task(rng):
    inputs = pick(
        rng,
        *(dc.Sphere(), dc.Gaussian(), dc.StudentT(log_uniform(rng, 3, 10))),
        dc.Anisotropic(np.diag([1, log_uniform(rng, 1.2, 10), 2])),
    )
    start = dc.Polar(rng.uniform(0.2, 2.8), log_uniform(rng, 0.3, 30))
    task = {"distribution": inputs, "initialization": start, "target": [1, 1, 1]}
    return dc.Linear(pick(rng, 1, 1, 2, 3, 4)), task


def flows(rng):
    """Fit the gap, the loss and the norm of a flow, stopped at each power of ten up to 1e8."""
    model, task = draw_task(rng)
    flow = dc.simulate(model, dc.Flow(1e8), time=np.geomspace(0.01, 1e8, 301), **task).compute()
    t, trusted = flow.time.values, flow.angle >= 100 * flow.resolution.fillna(0)
    series = {"gap": flow.log_gap, "loss": np.log(flow.loss), "norm": -np.log(flow.norm)}
    for name, values in series.items():
        y = values.where(trusted).values
        curves = [[np.where(t <= 1.01 * 10**power, y, np.nan)] for power in range(1, 9)]
        for fit in fitted(t, curves):
            yield {"group": "simulated", "family": f"flow's {name}"} | judged(fit, t, y)


def sgd(rng, pool, experiments):
    """Fit 1, 3 and 8 runs of SGD, and take the mean of a large pool of runs for the truth."""
    model, task = draw_task(rng)
    rate = log_uniform(rng, 0.02, 0.5)
    schedule = pick(rng, rate, rate, dc.PowerSchedule(2 * rate, -rng.uniform(0.2, 0.6)))
    method = dc.SGD(schedule, pick(rng, 2, 8, 32), int(log_uniform(rng, 1000, 10_000)))
    runs = dc.simulate(model, method, seed=range(pool), **task)[["log_gap"]].compute()
    t, curves = runs.flow_time.values[1:], runs.log_gap.values[:, 1:]
    curves = curves[np.isfinite(curves).all(axis=1)]
    for seeds in (1, 3, 8):
        for fit in fitted(t, curves[: 4 * seeds].reshape(4, seeds, -1)):
            yield {"group": "simulated", "family": "SGD"} | judged(fit, t, curves.mean(axis=0))
    # The slope does not depend on the law, and a named one is the quickest.
    (truth,) = fitted(t, curves[None], law="power")
    slopes = imported(t, curves[None]).isel(curve=0, drop=True).drop_vars("seed")
    for seeds in (3, 8):
        picks = xr.DataArray(
            rng.integers(len(curves), size=(experiments, seeds)), dims=["trial", "seed"]
        )
        fits = dc.fit_rate(slopes.isel(seed=picks), "power", dim="seed")
        covered = (fits.slope_low <= truth.slope) & (truth.slope <= fits.slope_high)
        row = {"group": "slope", "family": f"{seeds} seeds", "answered": True}
        yield row | {"wrong": 1 - covered.mean().item()}


def overview(rows):
    """Give the share of cases with an answer, and the share of those answers that are wrong."""
    answers = rows[rows["answered"]]
    shares = {"answered": rows["answered"].mean(), "wrong": answers["wrong"].mean()}
    return pd.Series({"cases": len(rows), **shares})


def main(folder: Path, batches=200, settings=30, pool=200, experiments=100, seed=0):
    checks = [
        *[drawn_curves] * batches,
        *[clean_curves] * (batches // 4),
        *[flows, lambda rng: sgd(rng, pool, experiments)] * settings,
    ]
    found = pd.DataFrame(
        row | {"draw": number}
        for number, check in enumerate(checks)
        for row in check(np.random.default_rng([seed, number]))
    ).astype({"wrong": float})
    both = pd.concat([found, found[found["group"] != "slope"].assign(family="all")])
    table = both.groupby(["group", "family"]).apply(overview).astype({"cases": int})
    table.to_csv(folder / "coverage.csv")
    found.to_csv(folder / "coverage_by_case.csv", index=False)
    named = table.set_axis(table.index.map(": ".join))[["answered", "wrong"]]
    axes = named.plot.barh(subplots=True, layout=(1, 2), sharex=False, sharey=True, legend=False)
    axes[0, 0].figure.savefig(folder / "coverage.png", dpi=150, bbox_inches="tight")
    plt.close(axes[0, 0].figure)
    print("The share of cases that get an answer, and the share of answers that are wrong:")
    print(table.round(3).to_string())
    worst = found[found["group"] == "slope"].groupby("family")["wrong"].max()
    print("The slope's interval misses, in the worst setting:", worst.round(3).to_dict())


if __name__ == "__main__":
    main(Path())
