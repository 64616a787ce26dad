"""How often `violations` raises a false alarm or misses a violation, over drawn settings.

Each check yields, for one setting, the trials in which it gave an answer and those in which that
answer was wrong. The worst setting is reported beside the mean.
"""

import warnings
from pathlib import Path
from typing import NamedTuple

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import seaborn as sns
import xarray as xr
from scipy import stats

import dirconv_xr as dc

SECONDS = 300  # On two cores, for --dry-run.

SEEDS = (3, 8, 30)


class Setting(NamedTuple):
    """The arguments of `simulate`, but for the seeds and the times."""

    model: dc.Linear
    method: dc.SGD
    options: dict

    def simulate(self, seeds, time=None):
        """Return lazy runs of the first seeds."""
        return dc.simulate(self.model, self.method, seed=range(seeds), time=time, **self.options)

    def __str__(self):
        options = (f"{name}={value!r}" for name, value in self.options.items())
        return ", ".join([repr(self.model), repr(self.method), *options])


def pick(rng, *options):
    return options[rng.integers(len(options))]


def log_uniform(rng, low, high):
    return float(f"{stats.loguniform(low, high).rvs(random_state=rng):.2g}")


def draw_setting(rng):
    """Draw the depth, inputs, dimension, batch, schedule and start, each over a wide range."""
    steps, rate = int(log_uniform(rng, 200, 2000)), log_uniform(rng, 0.005, 0.3)
    schedule = pick(
        rng,
        rate,
        rate,
        dc.PowerSchedule(round(3 * rate, 4), -log_uniform(rng, 0.2, 1)),
        dc.GeometricSchedule(rate, round(1 - log_uniform(rng, 1, 5) / steps, 5)),
        dc.PiecewiseSchedule({0: rate, steps // 2: rate / 10}),
    )
    inputs = pick(
        rng,
        dc.Sphere(),
        dc.Ball(),
        dc.Gaussian(),
        dc.StudentT(log_uniform(rng, 2.5, 10)),
        dc.Radial(stats.lognorm(log_uniform(rng, 0.5, 1.5))),
    )
    norm, dimension = log_uniform(rng, 0.1, 100), pick(rng, 2, 2, 3, 10, 100)
    start = pick(
        rng,
        dc.Polar(log_uniform(rng, 0.05, 1), norm),
        dc.Polar(log_uniform(rng, 1, 3), norm),
        dc.Polar(stats.uniform(0, np.pi), norm),
        dc.NormalStart(norm / np.sqrt(dimension)),
    )
    method = dc.SGD(schedule, pick(rng, 1, 2, 8, 32, 256, 1024), steps)
    options = {"distribution": inputs, "dimension": dimension, "initialization": start}
    return Setting(dc.Linear(pick(rng, 1, 1, 2, 3, 4)), method, options)


def tally(answer, seeds, given, wrong):
    """Count the trials of one kind of answer. Only an answer that was given can be wrong."""
    counts = {"trials": given.size, "given": int(given.sum()), "wrong": int((given & wrong).sum())}
    return {"answer": answer, "seeds": seeds, **counts, "not_tested": np.nan}


def u_of(runs):
    """Return artanh cos θ, from whichever of the gap and the angle has the digits."""
    near = (np.log(2 - np.exp(runs.log_gap.clip(max=0))) - runs.log_gap) / 2
    return near.where(runs.log_gap < 0, -np.log(np.tan(runs.angle.clip(min=1) / 2)))


def against_exact(runs, rise, method):
    """Check that u rises by at least, and by at most, what it truly does from each start."""
    starts = np.ravel(runs.start_angle.isel(seed=0))
    rise = rise.values.reshape(starts.size, -1)

    def bound(run):
        return run.u0 + rise[np.abs(run["start_angle"] - starts).argmin(axis=1)]

    claims = [dc.Claim(side, bound, side=side, methods=[method]) for side in ("lower", "upper")]
    return dc.check(runs, claims).sel(form="printed").compute()


def with_repeats(data, rng, **sizes):
    """Draw the start and the batches of each run, so that the pool's means are the true ones."""
    dims = [dim for dim in ("start_seed", "seed") if dim in data.dims]
    picks = {d: (list(sizes), rng.integers(data.sizes[d], size=[*sizes.values()])) for d in dims}
    return data.drop_vars("seed").isel({dim: xr.Variable(*pick) for dim, pick in picks.items()})


def false_alarms(setting, rng, pool, experiments):
    """Count the conclusions `violated` on true bounds. The hardest are those that are exact."""
    time, seeds = np.arange(51) * setting.method.steps // 50, 2 * pool
    if setting.options["initialization"].random:
        setting = setting._replace(options=setting.options | {"start_seed": range(6)})
        seeds = pool // 2
    runs = setting.simulate(seeds, time).compute()
    runs = runs.isel(seed=(runs.status == "ok").all(set(runs.status.dims) - {"seed"}).values)
    if runs.sizes["seed"] < max(SEEDS):
        return
    paths = dc.population(runs.isel(seed=0)).compute()
    rise, flow = (u - u.isel(time=0) for u in (u_of(runs), u_of(paths)))
    foreign = runs.assign_coords(source="imported")
    for answer, checks in {
        "alarm: the paper's corrected claims": dc.check(runs).sel(form="corrected").compute(),
        "alarm: SGD against its mean": against_exact(runs, rise.mean("seed"), dc.SGD),
        "alarm: imported, against the flow": against_exact(foreign, flow, dc.Flow),
    }.items():
        applies = (checks.verdict != "not_applicable").any(runs.status.dims)
        checks = checks.drop_vars(["bound", "reason"]).sel(claim=applies)
        for seeds in SEEDS if applies.any() else ():
            some = with_repeats(checks, rng, experiment=experiments, seed=seeds)
            found = dc.violations(some).conclusion
            worst = found.isel(claim=(found == "violated").sum("experiment").argmax("claim")).values
            alarms = tally(answer, seeds, np.full(experiments, True), worst == "violated")
            yield alarms | {"not_tested": np.sum(worst == "not_tested")}
    for seeds in SEEDS:
        with warnings.catch_warnings(action="ignore"):
            some = foreign.isel(seed=slice(seeds))
            reason = dc.check(some, "lemma5_upper").uncovered_reason.isel(claim=0)
        astray = reason.broadcast_like(some.status).str.contains("stray").any("seed").values
        yield tally("alarm: imported runs stray", seeds, np.ones_like(astray), astray)


def found_violations(setting, rng, pool, experiments):
    """Count the violations by noise-free paths that are missed when SGD has only four records.

    The truth is read from every step of GD, and from 6,000 times of the flow. Beside the paper's
    claims stands a straight line, which is just too steep for the flow from one of the starts.
    """
    steps, random = setting.method.steps, setting.options["initialization"].random
    seeds = 8 if random else 1
    runs = setting.simulate(seeds, np.arange(4) * steps // 3)
    t = setting.simulate(1, range(steps + 1)).flow_time.values
    dense = np.union1d(np.linspace(0, t[-1], 3000), np.geomspace(t[1] / 100, t[-1], 3000))
    options = setting.options | ({"seed": range(seeds)} if random else {})
    flow = dc.simulate(setting.model, dc.Flow(t[-1]), time=dense, **options).compute()
    descent = dc.population(setting.simulate(seeds, range(steps + 1)), "gd").compute()
    u = u_of(flow)
    slopes = ((u - u.isel(time=0)) / flow.time).min("time").values
    slope = rng.choice(np.ravel(slopes)) * (1 + log_uniform(rng, 0.001, 0.3))
    line = dc.Claim("line", lambda run: run.u0 + slope * run.t)
    of_flow = ["proposition2", "theorem1", "lemma5", "theorem5", line]
    of_descent = ["theorem2", "theorem3", "corollary1"]
    verdicts = [dc.check(flow, of_flow).verdict, dc.check(descent, of_descent).verdict]
    each = dc.check(runs, of_flow + of_descent).compute().rename(seed="run")
    found = dc.violations(each).conclusion.rename(run="seed")
    broken = [(verdict == "violated").broadcast_like(runs.seed).compute() for verdict in verdicts]
    broken = np.concatenate([flags.transpose("claim", "form", "seed") for flags in broken])
    missed = (found != "violated").transpose("claim", "form", "seed").values[broken]
    yield tally("violation by a path: missed", 1, np.ones_like(missed), missed)


CHECKS = (false_alarms, found_violations)


def measure(seed, settings, pool, experiments, checks):
    """Yield the tallies of each drawn setting. No check changes what another one draws."""
    for number in range(settings):
        setting = draw_setting(np.random.default_rng([seed, number]))
        for check in checks:
            rng = np.random.default_rng([seed, number, 1])
            for row in check(setting, rng, pool, experiments):
                yield row | {"setting": number, "arguments": str(setting)}


def judged_among(rows):
    """Count a setting's answers, or half of its trials if it answers in fewer.

    Where most runs never arrive, the rare experiment in which all do must miss by any method.
    """
    return rows["given"].clip(lower=rows["trials"] // 2)


def overview(rows):
    """Give the share of answers that are wrong: over all settings, and in the worst.

    The worst of many noisy shares overstates the truth, so it comes with a lower limit that holds
    for all settings at once.
    """
    judged = judged_among(rows)
    low = stats.beta.ppf(0.05 / len(rows), rows["wrong"], judged - rows["wrong"] + 1)
    return pd.Series(
        {
            "answered": rows["given"].sum() / rows["trials"].sum(),
            "not_tested": rows["not_tested"].sum(min_count=1) / rows["trials"].sum(),
            "wrong": rows["wrong"].sum() / max(rows["given"].sum(), 1),
            "worst": (rows["wrong"] / judged).max(),
            "worst_at_least": np.nan_to_num(low).max(),
            "worst_setting": rows["setting"].iloc[(rows["wrong"] / judged).argmax()],
        }
    )


def draw(found, path):
    """Show each setting that gave answers as a point."""
    shown = found[found["given"] > 0]
    shown = shown.assign(
        share=shown["wrong"] / judged_among(shown), seeds=shown["seeds"].astype(str)
    )
    look = {"hue": "seeds", "palette": "colorblind", "dodge": True, "size": 3, "aspect": 1.8}
    grid = sns.catplot(shown, x="share", y="answer", jitter=False, alpha=0.5, **look)
    grid.refline(x=0.05, color="k", linewidth=1)
    grid.set_axis_labels("share of the answers that are wrong, in each setting", "")
    grid.savefig(path, dpi=150)
    plt.close(grid.figure)


def main(folder: Path, settings=120, pool=200, experiments=400, seed=0, checks=CHECKS):
    found = pd.DataFrame(measure(seed, settings, pool, experiments, checks))
    table = found.groupby(["answer", "seeds"], sort=False).apply(overview)
    table = table.astype({"worst_setting": int})
    found.to_csv(folder / "coverage_violations_by_setting.csv", index=False)
    table.to_csv(folder / "coverage_violations.csv")
    draw(found, folder / "coverage_violations.png")
    print(f"Answers, and those that are wrong, over {settings} settings:")
    print(table.round(3).to_string())


if __name__ == "__main__":
    main(Path())
