import gc
import os

import hypothesis
import pytest
import xarray as xr

import dirconv_xr as dc

# Compiling makes millions of small objects, and each full collection walks JAX and xarray too.
gc.set_threshold(100_000, 10, 10)

# For pytest's workers and the tests' own processes, which keep every core busy already.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# JAX is an oracle on small problems, where it compiles for far longer than it runs.
os.environ.setdefault("JAX_DISABLE_MOST_OPTIMIZATIONS", "1")

# Seeded, and without a deadline, since a first example may compile a kernel.
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
hypothesis.settings.load_profile("seeded")

# From an empty cache, two workers that begin alike would compile the same kernels side by side.
# So one takes the file that compiles most, while the other takes those that compile least.
_FIRST = (
    "tests/test_contract.py",
    "tests/analysis/ensemble/",
    "tests/values/",
    "tests/typesetting/",
    "tests/compiling/",
    "tests/importing/",
)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [not item.nodeid.startswith(path) for path in _FIRST])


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


@pytest.fixture
def no_figures(monkeypatch):
    """Leave the figures out of summaries."""
    monkeypatch.setattr("dirconv_xr.summary.gallery.figures", lambda *_: xr.Dataset())


@pytest.fixture
def no_pixels(monkeypatch):
    """Compute each figure of a summary but skip its pixels, which take most of the time."""
    monkeypatch.setattr("dirconv_xr.summary.gallery.to_png", lambda picture: b"png")
