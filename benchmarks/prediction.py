"""`predict` against simulating 2,000 seeds at batch 128, both with the default records."""

import time

import dirconv_xr as dc

from .measure import best_times, show, use_one_core

SEEDS, STEPS = 2000, 30_000
GAUSSIAN = {"distribution": dc.Gaussian(), "dimension": 100}
CASES = {
    "depth 1, circle": (1, {"initialization": dc.Polar(1.5)}),
    "depth 3, d = 100": (3, GAUSSIAN | {"initialization": dc.Polar(1.5)}),
    "and NormalStart": (3, GAUSSIAN | {"initialization": dc.NormalStart(0.1)}),
}


def compare(name, depth, task):
    def runs(steps=STEPS):
        return dc.simulate(dc.Linear(depth), dc.SGD(0.005, 128, steps), seed=range(SEEDS), **task)

    def simulate(lazy):
        return lazy[["log_gap", "angle", "norm"]].compute(scheduler="synchronous")

    lazy = runs()
    (own,) = best_times(lambda: dc.predict(lazy).compute(scheduler="synchronous"))
    answered = float((dc.predict(lazy).reason == "").mean())
    simulate(runs(steps=1))  # Compiles.
    start = time.process_time()
    simulate(lazy)
    seeds = time.process_time() - start
    detail = f"{own:.2f} s and {seeds:.0f} s; {answered:.0%} of the records answered"
    show(f"predict against 2,000 seeds, {name}", seeds / own, detail, at_least=100)


if __name__ == "__main__":
    use_one_core()
    for name, case in CASES.items():
        compare(name, *case)
