"""Figures across the cells of a sweep: scaling laws, and shares of the variance."""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import xarray as xr

from ..analysis.ensemble import censoring, power_laws, replicates, sensitivity
from ..analysis.rates.arrival import hitting_time
from ..dataset import schema, user_names
from ..sweep.local import computed
from ..typesetting.tables import with_limits
from ..values.errors import BadValueError
from . import labels, style
from .canvas import Panel, Picture
from .estimates import DEFAULT_GAP
from .facets import Facets, arrange
from .layout import Keywords
from .points import label_axis
from .scales import log_ticks
from .style import literal

_MOST_POINTS, _MOST_TICKS, _LONGEST_TICK = 2000, 7, 6
_TALLEST_STRIP = 0.5  # The share of a panel that the slopes may take.


def _facets(result: xr.Dataset, own: str, **roles: str | None) -> Facets:
    """Give the dimensions that an analysis kept their roles."""
    for name in (name for name in roles.values() if name is not None):
        if not {name, f"{name}_"} & {*result.dims} or name == own:
            kept = [str(dim) for dim in result.dims if dim != own]
            raise BadValueError(
                f"hue, col and row must name a dimension that the analysis keeps "
                f"({labels.listing(kept) or 'there is none'}); got {name!r}"
            )
    return arrange(result.isel({own: 0}), **roles)[1]


def _renames(values: xr.DataArray, *dims: str | None) -> dict[str, str]:
    """Give those of ``dims`` that are the user's own names that no result of an analysis has."""
    renames = user_names.suffixed(xr.Dataset({"_": values}))
    return {dim: renames[dim] for dim in dims if dim in values.dims and dim in renames}


def _draw_scaling(panel: Panel) -> None:
    ax, every = panel.axes, list(panel.series())
    width, written = style.characters(panel.inches[0]), 0
    line_height = 1.1 * style.font() / panel.inches[1]  # As a share of the panel.
    for number, series in enumerate(every):
        data, color, second = series.data, series.color, series.second_neuron
        x, y, censored = (v.values.ravel() for v in xr.broadcast(data["x"], data["y"], data["cut"]))
        shown = np.flatnonzero(y > 0)
        if shown.size > _MOST_POINTS:
            shown = np.random.default_rng(0).choice(shown, _MOST_POINTS, replace=False)
        seen, cut = shown[~censored[shown]], shown[censored[shown]]
        # Series stand side by side, or one's censored runs would hide the other's.
        beside = x * (x.max() / x.min()) ** (
            min(0.025, 0.1 / len(every)) * (number - (len(every) - 1) / 2)
        )
        dots = {"color": color, "markersize": style.marker(0.5), "alpha": 0.4}
        ax.plot(beside[seen], y[seen], "s" if second else "o", **dots)
        panel.mark(beside[cut], y[cut], "censored", color, marker="^", fillstyle="none")
        ends = np.array([data[f"range_{end}"].item() for end in ("start", "end")])
        curved = bool(data["curved"])
        line = data["height"].item() * (ends / data["centre"].item()) ** data["exponent"].item()
        ax.plot(ends, line, color=color, linestyle=":" if curved else "-", zorder=6)
        fit = {name: data[name].item() for name in ("parameter", "exponent", "low", "high")}
        if "parameter" in panel.facets.dims.values():
            del fit["parameter"]
        runs = {"x": x[shown], "y": y[shown], "censored": censored[shown]}
        panel.record(series.place, curve="runs", **runs, **fit)
        panel.record(series.place, curve="fit", x=ends, y=line, censored=False, **fit)
        if curved:
            panel.key("no power law", linestyle=":")
        slope = with_limits(*(data[name].item() for name in ("exponent", "low", "high")))
        counts = {what: data[f"n_{what}"].item() for what in ("censored", "missing")}
        name = "neuron 2: slope" if second else "slope"
        text = "".join([f"{name} {slope}", *(f", {n} {what}" for what, n in counts.items() if n)])
        room = 0.75 * panel.inches[0]  # A label of several lines narrows the axes.
        size = next((s for s in ("small", "x-small") if style.length(text, s) <= room), None)
        if size and line_height * len(every) <= _TALLEST_STRIP:
            side = "left" if data["exponent"].item() > 0 else "right"  # The line leaves it free.
            where = (0.02 if side == "left" else 0.98, 0.98 - line_height * written)
            look = {"ha": side, "va": "top", "fontsize": size, "transform": ax.transAxes}
            shade = color if len(every) > 1 else style.ink()
            ax.text(*where, style.text(text, len(text)), color=shade, zorder=7, **look)
            written += 1
        else:
            place = {**panel.place, "hue": series.place["hue"]}
            case = ", ".join(filter(None, (panel.facets.names(r)[at] for r, at in place.items())))
            panel.key(f"{case}: {text}" if case else text, color=color)
    ax.set_xscale("log")
    ax.margins(x=0.06)
    if (drawn := panel.shared["y"].values[panel.shared["y"].values > 0]).size:
        ax.set_yscale("log")
        # The slopes are written in a strip above all the runs.
        low, high = np.log([drawn.min() / 1.3, drawn.max() * 1.3])
        strip = line_height * written + 0.02
        top = min(low + (high - low) / (1 - strip), 700)
        ax.update_datalim([(1, height) for height in np.exp([low, top])], updatex=False)
        ax.set_ymargin(0)
        log_ticks(ax.yaxis, *np.exp([low, top]))
    log_ticks(ax.xaxis, x.min(), x.max())
    if (ticks := np.unique(x)).size <= _MOST_TICKS:
        texts = labels.brief(ticks)
        if max(map(len, texts)) <= _LONGEST_TICK:
            ax.set_xticks(ticks, texts)
    ax.set_xlabel(style.text(labels.words(panel.data["parameter"].item()), width))


def _adjusted(values: xr.DataArray, censored_at: Any, fit: xr.Dataset) -> dict[str, Any]:
    """Move each run, along the fit, to where the other parameters are at their geometric means."""
    found = power_laws.parameters(values, fit["parameter"].values.tolist())
    sizes = {dim: size for variable in found.values() for dim, size in variable.sizes.items()}
    x = xr.Variable.concat([variable.set_dims(sizes) for variable in found.values()], "parameter")
    centre = np.exp(np.log(x).mean([dim for dim in x.dims if dim != "parameter"]))
    exponent, ((plain, ends),) = fit["exponent"].variable, censoring.censored(censored_at, values)
    ends = ends.where(ends < np.inf, plain.where(plain < np.inf).max({*sizes, "seed"}))
    factors = (x / centre) ** exponent.fillna(0)
    return {
        "x": x,
        "y": plain.where(plain != np.inf, ends) * factors / factors.prod("parameter"),
        "cut": plain == np.inf,
        "centre": centre,
        "height": fit["prefactor"].variable * (centre**exponent).prod("parameter"),
    }


def scaling(
    values: xr.DataArray | xr.Dataset,
    against: str | Sequence[str],
    censored_at: float | xr.DataArray | None = None,
    *,
    gap: float = DEFAULT_GAP,
    hue: str | None = None,
    col: str | None = None,
    row: str | None = None,
    level: float = 0.95,
    **layout: Unpack[Keywords],
) -> Picture:
    """Plot each run against a parameter, with the fitted power law and its slope.

    Several parameters get a panel each, in which the fit moves the runs to the geometric mean of
    the others. Censored runs are marked at the value that they lie beyond, and the line spans the
    range that was fitted.

    Parameters
    ----------
    values : xarray.DataArray or xarray.Dataset
        One positive value per run; or runs, for their time to reach ``gap``.
    against, censored_at, level
        As for `dirconv_xr.scaling`. Each run is censored at its own last record.
    gap : float, default 1e-3
        For runs, the value of 1 - cos θ to reach.
    hue, col, row : str, optional
        The dimensions that are kept. Several parameters need ``col`` or ``row`` for themselves.
    """
    if isinstance(values, xr.Dataset):
        unit = labels.time_word(values, plural=True)
        values = hitting_time(values, gap)["passage_time"]
        values.attrs["long_name"] = f"{unit} to reach {schema.goal_words(values, gap)}"
    values = replicates.per_run_values("values", values)
    values = values.rename(_renames(values, hue, col, row))
    if isinstance(censored_at, xr.DataArray):
        censored_at = censored_at.rename(_renames(censored_at, hue, col, row))
    # Nothing is simulated until the arguments have passed.
    lazy = power_laws.scaling(values.chunk(), against, censored_at, level)
    facets = _facets(lazy, "parameter", hue=hue, col=col, row=row)
    names = lazy["parameter"].values.tolist()
    if several := len(names) > 1:
        if col and row:
            raise BadValueError("several parameters need col or row for themselves; use hue")
        dims = {**facets.dims, "row" if col else "col": "parameter"}
        facets = Facets(
            dims, facets.coordinates.assign_coords(parameter=list(map(labels.words, names)))
        )
    values = computed(values)
    fit = power_laws.scaling(values, against, censored_at, level)
    data = fit.assign(_adjusted(values, censored_at, fit))
    data = data.squeeze([d for d in fit.dims if d not in facets.dims.values()])
    what = replicates.described_as(values)
    caption = labels.sentences(
        f"Each run's {labels.printable(what)}, with the fitted power law",
        f"Its slope has a {100 * level:g}% confidence interval",
        several and "The fit moves each run to the geometric mean of the other parameters",
        data["cut"].any() and "A censored run lies somewhere above its mark",
        values.size > _MOST_POINTS and f"At most {_MOST_POINTS} runs of each fit are drawn",
    )
    return Picture(
        data,
        facets,
        _draw_scaling,
        None,
        literal(what),
        caption,
        titles=[role for role in ("row", "col") if facets.dims.get(role) != "parameter"],
        neuron_looks=tuple({"marker": marker, "linestyle": ""} for marker in "os"),
    )


def _draw_shares(panel: Panel) -> None:
    ax, every = panel.axes, list(panel.series())
    names, height = panel.data["factor"].values.tolist(), 0.8 / len(every)
    for number, series in enumerate(every):
        data, color, second = series.data, series.color, series.second_neuron
        shares = {name: data[name].values for name in ("share", "total_share")}
        panel.record(series.place, factor=names, **shares)
        y = np.arange(len(names)) + (number - (len(every) - 1) / 2) * height
        look = {"height": 0.9 * height, "color": color}
        ax.barh(y, data["total_share"], alpha=0.3, **look)
        ax.barh(y, data["share"], hatch="//" if second else None, **look)
        unknown = y[data["share"].isnull().values]
        panel.mark(0 * unknown, unknown, "no answer", color, marker="x")
    bar = {"color": style.GRAY, "linewidth": style.marker(1), "solid_capstyle": "butt"}
    panel.key("alone", **bar)
    panel.key("with interactions", alpha=0.3, **bar)
    ax.set(xlim=(0, 1), ylim=(len(names) - 0.5, -0.5))
    label_axis(ax.yaxis, list(map(labels.words, names)), panel)


def variance_shares(
    values: xr.DataArray | xr.Dataset,
    dims: str | Sequence[str] | None = None,
    *,
    hue: str | None = None,
    col: str | None = None,
    row: str | None = None,
    **layout: Unpack[Keywords],
) -> Picture:
    """Plot the share of the variance that each factor explains, alone and with its interactions.

    Parameters
    ----------
    values : xarray.DataArray or xarray.Dataset
        One value per run; or runs, for their last ``log_gap``.
    dims : str or sequence of str, optional
        The factors. The default is every dimension without a role.
    hue, col, row : str, optional
        The dimensions that are kept.
    """
    if isinstance(values, xr.Dataset):
        schema.require_runs(values)
        values = values["log_gap"].isel(time=-1).assign_attrs(long_name="the last log_gap")
    if dims is None:
        sizes = replicates.per_run_values("values", values).sizes
        dims = [str(d) for d in sizes if d not in (hue, col, row) and (sizes[d] > 1 or d == "seed")]
    result = sensitivity.variance_shares(values.rename(_renames(values, hue, col, row)), dims)
    return shares_picture(result, replicates.described_as(values), hue=hue, col=col, row=row)


def shares_picture(result: xr.Dataset, what: str, **roles: str | None) -> Picture:
    """Describe the figure of `variance_shares`, with the largest factor on top."""
    facets = _facets(result, "factor", **roles)
    result = result.rename({roles[r]: d for r, d in facets.dims.items() if d not in result.dims})
    result = computed(
        result.squeeze([d for d in result.dims if d not in (*facets.dims.values(), "factor")])
    )
    largest = result["total_share"].fillna(0).mean([d for d in result.dims if d != "factor"])
    bars = result.sizes["factor"] * max(facets.size("hue") * facets.size("style"), 2)
    return Picture(
        result.sortby(-largest),
        facets,
        _draw_shares,
        "share of the variance",
        "",
        labels.sentences(
            f"The share of the variance of {labels.printable(what)} that each factor explains",
            result["n_missing"].any() and "Seeds with missing runs are left out",
        ),
        panel_inches=(3.8, float(np.clip(1.0 + 0.2 * bars, 2.0, 7.0))),
        neuron_looks=(
            {"linewidth": 6, "solid_capstyle": "butt"},
            {"linewidth": 6, "linestyle": ":"},
        ),
    )
