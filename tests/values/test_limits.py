"""A study beyond a limit is refused before anything is expanded, and the docs list the limits."""

import json
import re
import sys
from pathlib import Path

import processes
import pytest

from dirconv_xr.values import limits

TOO_LARGE = {
    "flow(initialization=grid(20_000))": "400,000,000 values, and the limit is 1,000,000",
    "flow(dc.TwoNeuron(), initialization=dc.Pair(grid(200), grid(200)))": "limit is 1,000,000",
    "dc.Polar(range(10**12))": "limit is 1,000,000",
    "dc.Linear(range(1, 10**9))": "depth has 999,999,999 values, and the limit is 1,000,000",
    "dc.Linear(range(1, 10**30))": "limit is 1,000,000",
    "flow(dimension=range(2, 10**10))": "dimension has .* limit is 1,000,000",
    "flow(target=range(10**10))": "target has .* limit is 1,000,000",
    "flow(dc.Linear(range(1, 2000)), dimension=range(2, 2000))": "settings.* limit is 1,000,000",
    "flow(seed=range(10**15))": "limit is 10,000,000",
    "flow(seed=range(9 * 10**7))": "90,000,000 seeds, and the limit is 10,000,000",
    "dc.from_function(print, {}, time=[0], seed=range(9 * 10**7))": "limit is 10,000,000",
    "flow(seed=np.append(np.arange(3 * 10**6), -1))": "seed must be .* got -1",
    "flow(seed=np.append(np.arange(3 * 10**6), 7))": "seed repeats 7;",
    "flow(distribution=dc.StudentT(range(3, 10**5)), dimension=range(2, 999))": "settings",
    "flow(dc.Linear(range(1, 999)), seed=range(10**6))": "runs, and the limit is 100,000,000",
    "dc.simulate(dc.Linear(), dc.GD(0.1, 10**9), time=range(10**9))": "limit is 134,217,728",
    "sgd(dc.TwoNeuron(), dimension=10**9)": "dimension .* limit is 134,217,728",
    "sgd(distribution=dc.FiniteSample(dc.Gaussian(), 1e9))": "from 1 to 100,000,000",
    "sgd(distribution=dc.FiniteSample(dc.Gaussian(), 1e15))": "from 1 to 100,000,000",
    "sgd(distribution=dc.FiniteSample(dc.Sphere(), 1e8), dimension=9)": "limit is 268,435,456",
    "flow(distribution=dc.Gaussian(1e200))": "from 1e-100 to 1e100",
    "flow(distribution=dc.Gaussian(1e-200))": "from 1e-100 to 1e100",
    "dc.Anisotropic([[1e300, 0], [0, 1]])": "from 1e-100 to 1e100",
}

SCRIPT = """
import json, resource, sys
from functools import partial
import numpy as np
import dirconv_xr as dc
from dirconv_xr.values.errors import BadValueError

def run(method, model=dc.Linear(), **options): return dc.simulate(model, method, **options)
def grid(size): return dc.Polar(range(size), range(size))
flow, sgd = partial(run, dc.Flow(1)), partial(run, dc.SGD(0.1, 1, 100))

flow()  # What it imports is no part of the cost.
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**27, used + 2**27))
for call in sys.argv[1:]:
    try:
        eval(call)
        print(json.dumps("accepted"))
    except BadValueError as error:
        print(json.dumps(str(error)))
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on the address space")
def test_each_is_refused_by_name_within_128_mib(tmp_path):
    status, output = processes.finished([sys.executable, "-c", SCRIPT, *TOO_LARGE], tmp_path)
    assert status == 0, output
    for (call, wanted), line in zip(TOO_LARGE.items(), output.splitlines(), strict=True):
        assert re.search(wanted, json.loads(line)), call


def test_the_docs_list_every_limit():
    page = (Path(__file__).parents[2] / "docs" / "command-line.md").read_text("utf-8")
    for limit in vars(limits).values():
        if isinstance(limit, limits.Limit):
            assert re.search(rf"\| {limit.unit}.* \| {limit.most:,} \|", page), limit
