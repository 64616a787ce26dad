"""Stored variables come back as they were, in any blocks, but for what a kill cut short."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from dirconv_xr.summary.stored import StoredVariables
from dirconv_xr.sweep.streaming import stream

NUMBERS = np.arange(35.0).reshape(5, 7)


def fill(stored, values, chunks):
    """Keep an array. Return the stored variable, and the regions that had to be computed."""
    variable, computed = xr.Variable(("depth", "seed"), da.from_array(values, chunks)), []
    kept = stored.keep("x", variable)

    def receive(name, region, block):
        computed.append(region)
        stored.put(name, region, block)

    stream(stored.take_pending(), receive, finished=stored.has)
    return kept, computed


@given(
    chunks=st.tuples(st.integers(1, 5), st.integers(1, 7)),
    key=st.tuples(st.slices(5) | st.integers(0, 4), st.slices(7) | st.integers(0, 6)),
    dtype=st.sampled_from([float, bool, "U5"]),
)
def test_any_selection_is_that_of_numpy(tmp_path_factory, chunks, key, dtype):
    values = NUMBERS.astype(dtype)
    stored = StoredVariables(tmp_path_factory.mktemp("store"))
    np.testing.assert_array_equal(fill(stored, values, chunks)[0][key].values, values[key])


@pytest.mark.parametrize(
    ("damage", "lost"),
    [
        (lambda whole: whole, 0),
        (lambda whole: whole[:-1], 1),
        (lambda whole: whole[:-9] + b"\xff" + whole[-8:], 1),
        (lambda whole: b"\xff" * len(whole), 5),
    ],
)
def test_only_what_is_damaged_is_computed_again(tmp_path, damage, lost):
    fill(StoredVariables(tmp_path), NUMBERS, (1, 7))
    (file,) = tmp_path.iterdir()
    file.write_bytes(damage(file.read_bytes()))
    kept, computed = fill(StoredVariables(tmp_path), NUMBERS, (1, 7))
    np.testing.assert_array_equal(kept.values, NUMBERS)
    assert len(computed) == lost
    assert len(list(tmp_path.iterdir())) == 1 + bool(lost)
