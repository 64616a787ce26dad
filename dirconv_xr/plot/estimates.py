"""Figures of one number per cell: fitted rates, and hitting times."""

from typing import Any, Unpack

import numpy as np
import xarray as xr

from ..analysis.ensemble import reductions
from ..analysis.rates import arrival
from ..analysis.rates.fits import fit_rate
from ..dataset import schema
from ..sweep.local import computed
from ..values import rules
from ..values.errors import BadValueError
from . import labels
from .canvas import Picture
from .facets import Facets, arrange, compute
from .layout import Keywords
from .points import Flag, Wording, per_cell
from .style import literal

DEFAULT_GAP = 1e-3
# What the figures read, of those that are there.
FIT_VARIABLES = ("rate", "exponent", "fit_status", "law")
ARRIVAL_VARIABLES = ("passage_time", "passage_low", "passage_high", "crossing_time")


def _arrange(data: xr.Dataset, **roles: str | None) -> tuple[xr.Dataset, Facets]:
    if "seed" in roles.values():
        raise BadValueError("this figure reduces seed; to see one run, select it first")
    return arrange(data, **roles)


def _statistic(facets: Facets, level: float) -> str:
    return f"median of {facets.seeds} seeds, with its {100 * level:g}% confidence interval"


def rates(
    runs: xr.Dataset,
    *,
    x: str | None = None,
    y: str | None = None,
    hue: str | None = None,
    col: str | None = None,
    row: str | None = None,
    value: str | None = None,
    law: str = "stretched",
    exponent: float | None = None,
    window: tuple[float, float] | None = None,
    level: float = 0.95,
    **layout: Unpack[Keywords],
) -> Picture:
    """Plot the median exponent or rate over seeds, with its interval. Drifting fits are marked.

    Parameters
    ----------
    runs : xarray.Dataset
        Runs, or the result of `fit_rate`.
    x : str, optional
        The dimension along the horizontal axis. The default is the first without another role.
    y : str, optional
        A dimension for the vertical axis, which makes a heat map. The angles and norms of a grid
        of starts, such as ``polar_angle``, count as dimensions.
    hue, col, row : str, optional
        As for `convergence`.
    value : {"exponent", "rate"}, optional
        The default is the exponent, or the rate if ``exponent`` is given.
    law, exponent, window : optional
        As for `fit_rate`.
    level : float, default 0.95
        The confidence level of the intervals for the medians.
    """
    if not (isinstance(runs, xr.Dataset) and "fit_status" in runs):
        runs = fit_rate(runs, law, exponent, window)
    elif (law, window) != ("stretched", None):
        raise BadValueError("these are fits already; pass law and window to fit_rate")
    held, level = exponent is not None, rules.FRACTION("level", level)
    value = rules.choose("value", value or ("rate" if held else "exponent"), ("exponent", "rate"))
    fits = runs[[name for name in FIT_VARIABLES if name in runs.data_vars]]
    fits, facets = _arrange(fits, x=x, y=y, hue=hue, col=col, row=row)
    fits = computed(fits)
    found = compute(reductions.fit_statistics(fits, level) | reductions.predictions(fits))
    has_rate = found["rate_estimate"].notnull() | (found["n_beyond_search"] > 0)
    stretched = has_rate | (found["n_fitted"] == 0)
    if value == "rate" and not stretched.all():
        raise BadValueError("value must be 'exponent': only the stretched law has a rate")
    # A rate has the units of its exponent, so the predicted one is comparable only at that.
    comparable = abs(found["exponent_estimate"] - found["predicted_exponent"]) < 0.01
    data = xr.Dataset({part: found[f"{value}_{part}"] for part in ("estimate", "low", "high")})
    data["predicted"] = found[f"predicted_{value}"].where(
        comparable if value == "rate" else has_rate | stretched.all()
    )
    data["flag"] = found["n_settled"] < found["n_fitted"]
    total = reductions.count(fits, fits["fit_status"].variable != "")
    data["short"] = (total - found["n_fitted"].variable).where(found["n_fitted"].variable > 0, 0)
    axis = f"fitted {value}" + (f" of {literal(name)}" if (name := schema.gap_name(fits)) else "")
    axis += f" at exponent {exponent:g}" if held and value == "rate" else ""
    flag = Flag("drifting: describes its window, not the limit", "o", "drifting")
    words = ("no fit", "without a fit", "beyond the search's limit")
    return per_cell(data, facets, Wording(axis, _statistic(facets, level), flag, *words))


def hitting_time(
    runs: xr.Dataset,
    gap: float = DEFAULT_GAP,
    *,
    x: str | None = None,
    y: str | None = None,
    hue: str | None = None,
    col: str | None = None,
    row: str | None = None,
    level: float = 0.95,
    **layout: Unpack[Keywords],
) -> Picture:
    """Plot the median first passage to a gap. Runs that never arrive count, and are marked.

    With two neurons, cells in which a neuron crosses the line of the target are marked too.

    Parameters
    ----------
    runs : xarray.Dataset
        Simulated, loaded or imported runs.
    gap : float, default 1e-3
        The value of 1 - cos θ, or of what `gap_of` made the gap, to reach.
    x, y, hue, col, row, level : optional
        As for `rates`.
    """
    schema.require_runs(runs)
    times = arrival.hitting_time(runs, arrival.gap_rule(runs)("gap", gap))
    if "crossing_time" in runs:
        times["crossing_time"] = runs["crossing_time"].variable
    return arrivals(times, gap, level, x=x, y=y, hue=hue, col=col, row=row)


def arrivals(times: xr.Dataset, gap: float, level: float, **roles: Any) -> Picture:
    """Describe the figure of `hitting_time`, from the times of each run."""
    level = rules.FRACTION("level", level)
    times = times[[name for name in ARRIVAL_VARIABLES if name in times]]
    times, facets = _arrange(times, **roles)
    times = computed(times)
    found = reductions.passage_statistics(times, level)
    data = xr.Dataset({part: found[f"passage_time_{part}"] for part in ("estimate", "low", "high")})
    data["predicted"] = np.nan
    crossing = times.variables.get("crossing_time", xr.Variable((), np.inf))
    data["flag"] = reductions.count(times, crossing < np.inf) > 0
    late = reductions.count(times, times["passage_time"].variable == np.inf)
    data["short"] = late.where(data["estimate"].variable < np.inf, 0)
    unit = "steps" if labels.counts_steps(times) else "time"
    flag = Flag("a neuron crosses the line of the target", "x", "crossed")
    wording = Wording(
        f"{unit} to reach {literal(schema.goal_words(times, gap))}",
        _statistic(facets, level),
        flag,
        "not known",
        "never arrived",
        "not reached by the last record",
        logarithmic=True,
    )
    return per_cell(data, facets, wording)
