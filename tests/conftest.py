import gc

import hypothesis
import pytest

import dirconv_xr as dc

# Compiling makes millions of small objects, and each full collection walks JAX and xarray too.
gc.set_threshold(100_000, 10, 10)

# Seeded, and without a deadline, since a first example may compile a kernel.
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def figure2():
    """The paper's Figure 2 at full size, over 8 seeds, in memory. Do not modify it."""
    return dc.read_study("figure2").isel(seed=slice(8)).compute()


@pytest.fixture
def simulated(monkeypatch):
    """The (setting, seed) of every run that the engine simulates in this process."""
    from dirconv_xr.engines import dispatch

    seen, run = [], dispatch.run

    def counting(batches, time):
        seen.extend((batch.setting, seed) for batch in batches for seed in batch.seeds)
        return run(batches, time)

    monkeypatch.setattr(dispatch, "run", counting)
    return seen
