"""Figures of one number per cell: fitted rates, and hitting times."""

from typing import Any, Unpack

import numpy as np
import xarray as xr

from ..analysis.ensemble import reductions
from ..analysis.rates import arrival
from ..analysis.rates.fits import AUTO, fit_rate
from ..analysis.rates.predictions import predictions
from ..analysis.rates.reasons import IDENTIFIED
from ..dataset import schema
from ..sweep.local import computed
from ..values import rules
from ..values.errors import BadValueError
from . import labels
from .canvas import Picture
from .facets import Facets, arrange
from .layout import Keywords
from .points import Flag, Wording, per_cell
from .style import literal

DEFAULT_GAP = 1e-3
# What the figures read, of those that are there.
FIT_VARIABLES = (
    *("slope", "slope_low", "slope_high", "law", "exponent", "rate", "low", "high"),
    *("window_start", "window_end", "fit_status"),
)
ARRIVAL_VARIABLES = ("passage_time", "passage_low", "passage_high", "crossing_time")


def _arrange(data: xr.Dataset, **roles: str | None) -> tuple[xr.Dataset, Facets]:
    if "seed" in roles.values():
        raise BadValueError("this figure reduces seed; to see one run, select it first")
    return arrange(data, **roles)


def _statistic(level: float, seeds: int = 1) -> str:
    medians = f" of the median of {seeds} seeds" if seeds > 1 else ""
    return f"Bars are {100 * level:g}% confidence intervals{medians}"


def _fit_estimates(fits: xr.Dataset, value: str, held: bool, level: float) -> xr.Dataset:
    """Return a fitted value with its limits: its own, or those of its median over seeds."""
    parts = ("estimate", "low", "high")
    if "seed" in fits.dims:
        found = reductions.estimate(fits[value], level)
        return xr.Dataset({part: found[f"{value}_{part}"] for part in parts})
    if value == "slope":
        limits = [fits.variables["slope_low"], fits.variables["slope_high"]]
    else:
        limited = value == ("rate" if held else "exponent")
        limits = [fits.variables[name].where(limited) for name in ("low", "high")]
    return xr.Dataset(dict(zip(parts, [fits.variables[value], *limits], strict=True)))


def _fit_words(
    fits: xr.Dataset, value: str, laws: list[str], exponent: float | None
) -> tuple[str, str]:
    """Return the label of the axis, and the caption."""
    name = labels.printable(schema.gap_name(fits) or "the gap")
    if value == "slope":
        return "log-log slope", f"How fast {name} falls over the last decade, as -d ln gap / d ln t"
    caption = f"The {value} of the {' '.join([*laws, 'law'])} of {name}"
    caption += f" at exponent {exponent:g}" if exponent is not None and value == "rate" else ""
    if laws:
        fitted = fits.where(fits[value].notnull())
        start, end = float(fitted["window_start"].min()), float(fitted["window_end"].max())
        caption += f", fitted within the times {start:.3g} to {end:.3g}"
    return " ".join([*laws, value]), caption


def rates(
    runs: xr.Dataset,
    *,
    x: str | None = None,
    y: str | None = None,
    hue: str | None = None,
    col: str | None = None,
    row: str | None = None,
    value: str | None = None,
    law: str = AUTO,
    exponent: float | None = None,
    window: tuple[float, float] | None = None,
    level: float = 0.95,
    **layout: Unpack[Keywords],
) -> Picture:
    """Plot the exponent, the rate or the slope of each cell, with its interval.

    Parameters
    ----------
    runs : xarray.Dataset
        Runs, whose seeds are pooled, or the result of `fit_rate`. Of fits to single runs, the
        median over seeds is shown.
    x : str, optional
        The dimension along the horizontal axis. The default is the first without another role.
    y : str, optional
        A dimension for the vertical axis, which makes a heat map. The angles and norms of a grid
        of starts, such as ``polar_angle``, count as dimensions.
    hue, col, row : str, optional
        As for `convergence`.
    value : {"exponent", "rate", "slope"}, optional
        The default is the rate if ``exponent`` is given, the exponent if half the cells or more
        have a law, all the same, and else the slope. An unidentified named law is drawn hollow.
    law, exponent, window : optional
        As for `fit_rate`.
    level : float, default 0.95
        The confidence level of the intervals.
    """
    if not (isinstance(runs, xr.Dataset) and "fit_status" in runs):
        runs = fit_rate(runs, law, exponent, window, "seed", level)
    elif (law, window) != (AUTO, None):
        raise BadValueError("these are fits already; pass law and window to fit_rate")
    held, level = exponent is not None, rules.FRACTION("level", level)
    if missing := [name for name in FIT_VARIABLES if name not in runs]:
        raise BadValueError(f"these fits have no {labels.listing(missing)}; call fit_rate anew")
    fits, facets = _arrange(runs[list(FIT_VARIABLES)], x=x, y=y, hue=hue, col=col, row=row)
    fits = computed(fits)
    laws = np.unique(fits["law"].values[fits["exponent"].notnull().values]).tolist()
    one_law = len(laws) == 1 and fits["exponent"].notnull().mean() >= 0.5
    default = "rate" if held else "exponent" if one_law else "slope"
    value = rules.choose("value", value or default, ("exponent", "rate", "slope"))
    if value != "slope" and len(laws) > 1:
        raise BadValueError(
            f"the cells follow the {labels.listing(laws)} laws, whose {value}s do not compare; "
            "select some, name a law, or pass value='slope'"
        )
    if value == "rate" and laws and laws != ["stretched"]:
        raise BadValueError("value must be 'exponent' or 'slope': a rate is the stretched law's")
    data, theory = _fit_estimates(fits, value, held, level), predictions(fits)
    comparable = theory["predicted_law"] == laws[0] if laws else theory["predicted_law"] != ""
    if value == "rate":  # It has the units of its exponent.
        fitted = _fit_estimates(fits, "exponent", held, level)["estimate"].variable
        comparable = comparable & (abs(fitted - theory["predicted_exponent"]) < 0.01)
    predicted = theory.get(f"predicted_{value}", xr.Variable((), np.nan))
    data["predicted"] = predicted * xr.where(comparable, 1.0, np.nan)
    known = fits[value].variable.notnull()
    doubtful = known & (fits["fit_status"].variable != IDENTIFIED) & (value != "slope")
    data["flag"] = reductions.count(fits, doubtful) > 0
    data["short"] = reductions.count(fits, ~known).where(data["estimate"].variable.notnull(), 0)
    flag = Flag("law not identified", "o", "unidentified")
    statistic = _statistic(level, facets.seeds)
    missing_words = "no slope" if value == "slope" else "no law"
    axis, caption = _fit_words(fits, value, laws, exponent)
    wording = Wording(
        axis, caption, statistic, flag, missing_words, f"with {missing_words}", "infinite"
    )
    return per_cell(data, facets, wording)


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
    unit = literal(labels.time_word(times, plural=True))
    flag = Flag("crosses the target's line", "x", "crossed")
    wording = Wording(
        f"{unit} to reach {literal(schema.goal_words(times, gap))}",
        f"The first passage to {labels.printable(schema.goal_words(times, gap))}",
        _statistic(level, facets.seeds),
        flag,
        "not known",
        "that never arrive",
        "not reached",
        logarithmic=True,
    )
    return per_cell(data, facets, wording)
