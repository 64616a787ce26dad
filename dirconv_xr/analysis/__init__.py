"""Checks, fits and intervals: array mathematics under `xarray.apply_ufunc`."""
