"""Files of every released format keep opening, whole."""

from pathlib import Path

import pytest
import xarray as xr

import dirconv_xr as dc
from dirconv_xr.dataset.schema import FORMAT_VERSION

FOLDER = Path(__file__).parents[1] / "formats"

VERSIONS = sorted(int(path.stem.removeprefix("format")) for path in FOLDER.glob("format*.nc"))

pytestmark = pytest.mark.parametrize("version", VERSIONS)


@pytest.mark.slow
def test_the_runs_open_and_are_those_of_their_study(version):
    stored = dc.load(FOLDER / f"format{version}.nc").compute()
    assert stored.attrs["dirconv_format_version"] == version
    assert stored.initialization.values.tolist() == ["paper", "θ random"]
    for source in (f"study{version}.toml", f"format{version}.nc"):
        again = dc.read_study(FOLDER / source)
        again = again.drop_vars(set(again) - set(stored))
        xr.testing.assert_allclose(again.compute(), stored, rtol=1e-8)


@pytest.mark.slow
def test_the_summaries_open_and_agree_with_a_new_analysis(version, tmp_path):
    path = FOLDER / f"format{version}.nc"
    runs, claims = dc.load(path), dc.load(path, "claims")
    verdict = dc.check(runs, claims.claim.values.tolist()).verdict
    assert (verdict == claims.verdict).all()
    stored = dc.load(path, "rates").compute()
    first = dict.fromkeys(stored.exponent.dims, 0)
    window = tuple(stored[edge].isel(first).item() for edge in ("window_start", "window_end"))
    pooled = None if "seed" in first else "seed"
    again = dc.fit_rate(runs.isel(first), "stretched", window=window, dim=pooled).exponent
    assert again.compute().item() == pytest.approx(stored.exponent.isel(first).item(), rel=1e-6)
    assert "kept for good" in dc.report(path, tmp_path).read_text(encoding="utf-8")
    assert [png.read_bytes()[:4] for png in tmp_path.glob("*.png")] == [b"\x89PNG"]


@pytest.mark.slow
def test_saved_again_it_is_the_same_in_todays_format(version, tmp_path):
    path = FOLDER / f"format{version}.nc"
    dc.save(dc.load(path), tmp_path / "again.nc")
    with xr.open_dataset(path) as plain:
        xr.testing.assert_equal(dc.load(tmp_path / "again.nc").compute(), plain)
    expected = dc.load(path).assign_attrs(dirconv_format_version=FORMAT_VERSION)
    xr.testing.assert_identical(dc.load(tmp_path / "again.nc"), expected)
