"""Seeds keep their draws: each random stream gives the numbers of the first release.

``seeds.json`` is what this file prints when it is run as a script under version 1.0.0. Never write
it with a later version.
"""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import dirconv_xr as dc

pytestmark = pytest.mark.slow

STEP, SGD = dc.GD(0.1, 1), dc.SGD(0.1, 5, 20)
# Enough samples to be drawn in several slices.
LONG_SGD = dc.SGD(0.1, 1000, 150)
PAIR = dc.Pair([0.6, -0.8], [1, 0.5])
SKEWED = dc.Anisotropic([[1, 0.5, 0], [0.5, 4, 0], [0, 0, 2]])
CUBE = dc.Sampler(lambda rng, size, dimension: rng.uniform(-1, 1, (size, dimension)), "cube")
SPHERICAL = [dc.Sphere(2), dc.Ball(), dc.Gaussian(), dc.StudentT(5), dc.Radial(stats.gamma(3))]
FINITE = [dc.FiniteSample(dc.Gaussian(), 7), dc.FiniteSample(dc.Ball(), 7)]


def linear(method, **keywords):
    return dc.Linear(2), method, {"initialization": dc.Polar(2)} | keywords


def neurons(method, **keywords):
    return dc.TwoNeuron(), method, {"initialization": PAIR} | keywords


CASES = {
    "normal start": linear(STEP, initialization=dc.NormalStart(2), dimension=[2, 5]),
    "normal starts of neurons": neurons(SGD, initialization=dc.NormalStart(), dimension=[2, 5]),
    "polar start": linear(STEP, initialization=dc.Polar(stats.uniform(0, 3), stats.gamma(2))),
    "polar SGD": linear(SGD, distribution=SPHERICAL, dimension=[2, 3, 20]),
    "long polar SGD": linear(LONG_SGD, distribution=SPHERICAL[2:4], dimension=[2, 20]),
    "vector SGD": neurons(SGD, distribution=SPHERICAL, dimension=[2, 4]),
    "long vector SGD": neurons(LONG_SGD, distribution=SPHERICAL[2:4], dimension=[2, 4]),
    "anisotropic SGD": linear(SGD, distribution=SKEWED, target=[1, 2, 2]),
    "sampler and its held-out loss": linear(SGD, distribution=CUBE, dimension=3),
    "held-out loss of neurons": neurons(SGD, distribution=SKEWED),
    "training sets": linear(dc.GD(0.1, 20), distribution=FINITE, dimension=[2, 4]),
    "batches from training sets": linear(SGD, distribution=FINITE, dimension=[2, 4]),
}


def final_numbers(case):
    model, method, keywords = CASES[case]
    runs = dc.simulate(model, method, seed=[0, 2**40 + 1], time=[method.steps], **keywords)
    last = runs[["angle", "loss"]].compute()
    return {name: last[name].transpose(*sorted(last[name].dims)).values.ravel() for name in last}


@pytest.mark.parametrize("case", CASES)
def test_seeds_keep_their_draws(case):
    released = json.loads(Path(__file__).with_name("seeds.json").read_text())[case]
    for name, found in final_numbers(case).items():
        np.testing.assert_allclose(found, released[name], rtol=1e-9, equal_nan=False, err_msg=name)


if __name__ == "__main__":
    rows = {
        case: {
            name: [float(f"{x:.12g}") for x in found] for name, found in final_numbers(case).items()
        }
        for case in CASES
    }
    print("{\n" + ",\n".join(f'  "{case}": {json.dumps(rows[case])}' for case in rows) + "\n}")
