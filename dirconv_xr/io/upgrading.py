"""Bring the groups of earlier file formats up to date as they are read."""

import numpy as np
import xarray as xr


def upgrade(data: xr.Dataset, group: str) -> xr.Dataset:
    """Return a group as the present format would hold it, with its variables still lazy.

    Format 1 has no conclusions. They are drawn from its verdicts on the noise-free run, since its
    test of the mean was unsound.
    """
    if group != "/violations" or "conclusion" in data or "n_violations" not in data:
        return data
    verdict = data.get("reference_verdict", xr.DataArray(""))
    dips, decided = data["n_violations"] > 0, data["n_undecided"] == 0
    conclusion = xr.where(~dips & decided & (data["n_runs"] > 0), "holds", "not_tested")
    conclusion = xr.where(dips & decided & (verdict == "holds"), "noise", conclusion)
    conclusion = xr.where(verdict == "violated", "violated", conclusion).transpose(*dips.dims)
    conclusion = conclusion.drop_attrs(deep=False).variable
    why = "the file's summary is of format 1; summarize it again"
    return data.assign(
        uncovered_reason="",
        violated_from=np.nan,
        violated_until=np.nan,
        tested_from=np.nan,
        tested_until=np.nan,
        conclusion=conclusion,
        conclusion_reason=xr.where(conclusion == "not_tested", why, ""),
        beyond_noise=conclusion == "violated",
    )
