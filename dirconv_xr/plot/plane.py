"""Paths of the weights in the plane."""

import functools
import json

import numpy as np
import xarray as xr

from ..analysis.ensemble.reductions import has_status
from ..core import rules
from ..core.errors import BadValueError
from ..dataset import schema
from .canvas import INK, Panel, Picture
from .facets import arrange, compute


def _draw(target: list[float], note: str, panel: Panel) -> None:
    ax = panel.axes
    for series in panel.series():
        each = series.data["path"].transpose(..., "time", "coordinate").values
        each = each.reshape(-1, *each.shape[-2:])
        failed = np.broadcast_to(series.data["diverged"].values, len(each))
        style, color = "-." if series.second_neuron else "-", series.color
        width = 1.6 if len(each) == 1 else 0.8
        ax.plot(*each.T, color=color, linestyle=style, linewidth=width)
        known = np.isfinite(each).all(axis=-1)
        runs = np.flatnonzero(known.any(axis=1))
        first = each[runs, known[runs].argmax(axis=1)]
        last = each[runs, -1 - known[runs, ::-1].argmax(axis=1)]
        panel.mark(
            first[:, 0],
            first[:, 1],
            "start",
            color,
            marker="o",
            markersize=5,
            markerfacecolor="white",
        )
        (x, y), lost = last.T, failed[runs]
        panel.mark(x[~lost], y[~lost], "end", color, marker="o", markersize=4)
        panel.mark(x[lost], y[lost], "diverged", color, marker="X", markersize=6)
    look = {"color": "gray", "linewidth": 0.8, "linestyle": "--"}
    ax.plot(0, 0, "+", color=INK)
    # The second point is as near as the smallest paths need, since it counts for the limits.
    ax.axline((0, 0), np.multiply(target, 1e-6 * max(ax.dataLim.size.max(), 1e-90)), **look)
    panel.key("line of the target", **look)
    if note:
        panel.key(note, linestyle="")
    ax.margins(0.08)
    ax.locator_params(nbins=5)
    ax.set_aspect("equal", adjustable="datalim")


def paths(
    runs: xr.Dataset,
    *,
    hue: str | None = None,
    col: str | None = None,
    row: str | None = None,
    seeds: int = 8,
) -> Picture:
    """Plot the paths of the weights in the plane, a line for each seed.

    Beyond dimension 2 the axes are the component along the target and the length of the rest.

    Parameters
    ----------
    runs : xarray.Dataset
        Simulated, loaded or imported runs.
    hue, col, row : str, optional
        As for `convergence`.
    seeds : int, default 8
        The largest number of seeds to draw. The legend says when there are more.

    Returns
    -------
    seaborn.FacetGrid
    """
    schema.require_runs(runs)
    runs, facets = arrange(runs, hue=hue, col=col, row=row)
    note = ""
    if facets.seeds > (seeds := rules.COUNT("seeds", seeds)):
        runs, note = runs.isel(seed=slice(seeds)), f"the first {seeds} of {facets.seeds} seeds"
    if "weight" in runs and "target" in runs.coords and runs["target"].size == 1:
        path, axes = runs["weight"].variable, ("$w_x$", "$w_y$")
        target = [*json.loads(runs["target"].item()), 0.0][:2]
    elif "angle" in runs and "norm" in runs:
        angle, norm = runs["angle"].variable, runs["norm"].variable
        path = xr.Variable.concat([norm * np.cos(angle), norm * np.sin(angle)], "coordinate")
        axes, target = (r"$v \cdot w$", r"$\Vert w_\perp\Vert$"), [1.0, 0.0]
    else:
        raise BadValueError("paths need the variable weight, or angle and norm")
    data = compute({"path": path, "diverged": has_status(runs, "diverged")})
    if data["path"].isnull().all():
        raise BadValueError("paths need norms, and these runs have none; import a column norm")
    draw = functools.partial(_draw, target, note)
    return Picture(data, facets, draw, *axes, panel_inches=(3.5, 3.4))
