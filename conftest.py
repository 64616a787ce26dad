"""Names that the examples in docstrings take for granted."""

import matplotlib
import numpy as np
import pytest
import xarray as xr

import dirconv_xr as dc

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _example_names(doctest_namespace: dict) -> None:
    doctest_namespace.update(dc=dc, np=np, xr=xr)
