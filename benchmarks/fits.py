"""`fit_rate` against xarray's ``curvefit``, on 10,000 runs of 500 points; and its "auto"."""

import time

import numpy as np

import dirconv_xr as dc

from .measure import best_times, show, use_one_core


def law(t, intercept, rate, exponent):
    return intercept - rate * t**exponent


def main():
    times = np.arange(1, 501) * 2
    method = dc.SGD(0.05, 256, 1000)
    runs = dc.simulate(
        dc.Linear(), method, initialization=[0.6, 0.8], seed=range(10_000), time=times
    )
    runs = runs.compute()

    def ours():
        return dc.fit_rate(runs, "stretched", window=(times[0], times[-1]))

    (own,) = best_times(ours)
    start = time.process_time()
    guess = {"intercept": 0, "rate": 1, "exponent": 0.5}
    theirs = runs.log_gap.curvefit("flow_time", law, "time", p0=guess).curvefit_coefficients
    peer = time.process_time() - start
    show("10,000 fits, against curvefit", peer / own, f"{own:.2f} s and {peer:.1f} s", at_least=20)

    def residual(parameters):
        return ((runs.log_gap - law(runs.flow_time, *parameters)) ** 2).sum("time")

    fits = ours()
    ratio = residual(fits[name] for name in guess) / residual(theirs.sel(param=n) for n in guess)
    worst = float(ratio.max(skipna=False))
    show("largest ratio of residuals", worst, f"{worst - 1:+.1e} from 1", at_most=1 + 1e-9)

    # Noisy power laws with floors, of which many need a second window.
    rng, t = np.random.default_rng(0), runs.flow_time.values
    gaps = t ** -rng.uniform(0.2, 2, (200, 1)) + 10 ** rng.uniform(-4, 0, (200, 1))
    curves = np.log(gaps) + 0.01 * rng.standard_normal(gaps.shape)
    hard = runs.isel(seed=slice(200)).assign(log_gap=(("seed", "time"), curves))
    (auto,) = best_times(lambda: dc.fit_rate(hard))
    show('"auto", per curve', 1e3 * auto / 200, unit="ms", at_most=10)


if __name__ == "__main__":
    use_one_core()
    main()
