"""The figure of the local exponent over time."""

from typing import Unpack

import numpy as np
import xarray as xr

from ..analysis.rates import local_exponents
from ..analysis.rates.predictions import predictions
from ..dataset import decoding, schema
from ..sweep.local import computed
from .bands import Guide, VerticalAxis
from .canvas import Picture
from .facets import arrange
from .layout import Keywords
from .overlays import noise_free
from .spread import over_time
from .style import literal

_SLOW = (
    "The limit is predicted for the gradient flow as t → ∞. A curve may cross it on the way, and "
    "take many more decades to come back"
)


def local_exponent(
    runs: xr.Dataset,
    *,
    law: str | None = None,
    hue: str | None = None,
    col: str | None = None,
    row: str | None = None,
    x: str = "time",
    flow: bool = False,
    log_time: bool = True,
    band: float = 0.9,
    **layout: Unpack[Keywords],
) -> Picture:
    """Plot a law's local exponent over time, against the limit that `asymptote` predicts.

    ``law`` is "stretched", "power" or "logarithmic". By default it is the predicted law, or else
    the one whose local exponent is flattest at the end. The axes are fitted to the late records,
    since early ones may have no exponent, or a huge one. The other parameters are those of
    `convergence`.
    """
    schema.require_runs(runs)
    runs, facets = arrange(runs, hue=hue, col=col, row=row)
    read = [name for name in ("log_gap", "resolution", "status") if name in runs]
    runs, theory = runs.assign(computed(runs[read]).data_vars.variables), predictions(runs)
    if law is None:
        known = {*np.ravel(theory["predicted_law"]).tolist()}
        law = known.pop() if len(known) == 1 else ""
        law = law or local_exponents.flattest_law(runs)

    def exponent(data: xr.Dataset) -> xr.Variable:
        return local_exponents.local_exponent(data, law)["exponent"].variable

    values = exponent(runs)
    guides, notes = noise_free(runs, flow, exponent)
    if not decoding.unstated(runs):
        limit = theory["predicted_exponent"] * xr.where(theory["predicted_law"] == law, 1.0, np.nan)
        guides.append(Guide(limit, "limit at infinite time", "--", 0.6))
        notes.append(bool(limit.notnull().any()) and _SLOW)
    notes.append("batch_size" in runs.coords and "It falls to 0 where SGD meets its noise floor")
    # Until a gap has moved, its exponent is 0 or unknown, and would fill most of a log axis.
    log_gap = runs["log_gap"].variable
    begun = values.notnull() & ~(abs(log_gap - log_gap.isel(time=0)) < 0.1)
    shown = {"time": slice(int(begun.any({*begun.dims} - {"time"}).values.argmax()), None)}
    of = f" of {literal(name)}" if (name := schema.gap_name(runs)) else ""
    words = f"The local exponent of the {law} law, which is flat wherever that law holds"
    return over_time(
        runs.isel(shown),
        facets,
        values.isel(shown),
        VerticalAxis(f"local {law} exponent{of}", words, rises=True, late=True),
        x=x,
        band=band,
        log_time=log_time,
        notes=notes,
        guides=[g._replace(values=g.values.isel(shown, missing_dims="ignore")) for g in guides],
    )
