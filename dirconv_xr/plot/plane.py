"""Paths of the weights in the plane."""

import functools
import json
from typing import Unpack

import numpy as np
import xarray as xr

from ..analysis.ensemble.reductions import has_status
from ..dataset import schema
from ..values import rules
from ..values.errors import BadValueError
from . import labels, style
from .canvas import Panel, Picture
from .facets import arrange, compute
from .layout import Keywords


def _frame(panel: Panel) -> None:
    """Show one square, with the origin and the paths of all panels that share their axis."""
    points = panel.shared["path"].transpose(..., "coordinate").values.reshape(-1, 2)
    points = np.vstack([points[np.isfinite(points).all(axis=1)], [0, 0]])
    low, high = points.min(axis=0), points.max(axis=0)
    middle, half = (low + high) / 2, (high - low).max() / 2 or 1.0
    panel.axes.update_datalim([middle - half, middle + half])
    panel.axes.margins(0.08)
    panel.axes.locator_params(nbins=4)
    panel.axes.set_aspect("equal", adjustable="datalim")


def _draw(target: list[float], panel: Panel) -> None:
    ax, coordinates = panel.axes, panel.facets.coordinates
    for series in panel.series():
        path = series.data["path"].transpose(..., "time", "coordinate")
        each = path.values.reshape(-1, *path.shape[-2:])
        failed = np.broadcast_to(series.data["diverged"].values, len(each))
        color, width = series.color, style.line(1 if len(each) == 1 else 0.5)
        ax.plot(*each.T, "-." if series.second_neuron else "-", color=color, linewidth=width)
        known = np.isfinite(each).all(axis=-1)
        run, record = np.nonzero(known)
        seeds = {"seed": coordinates["seed"].values[run]} if "seed" in path.dims else {}
        x, y = each[known].T
        panel.record(series.place, **seeds, time=coordinates["time"].values[record], x=x, y=y)
        runs = np.flatnonzero(known.any(axis=1))
        x, y = each[runs, known[runs].argmax(axis=1)].T
        hollow = {"markersize": style.marker(0.85), "markerfacecolor": style.paper()}
        panel.mark(x, y, "start", color, marker="o", **hollow)
        (x, y), lost = each[runs, -1 - known[runs, ::-1].argmax(axis=1)].T, failed[runs]
        panel.mark(x[~lost], y[~lost], "end", color, marker="o", markersize=style.marker(0.65))
        panel.mark(x[lost], y[lost], "diverged", color, marker="X")
    _frame(panel)
    look = {"color": style.GRAY, "linewidth": style.line(0.5), "linestyle": "--"}
    ax.plot(0, 0, "+", color=style.ink())
    # The second point is as near as the smallest paths need, since it counts for the limits.
    ax.axline((0, 0), np.multiply(target, 1e-6 * max(ax.dataLim.size.max(), 1e-90)), **look)
    panel.key("line of the target", **look)


def paths(
    runs: xr.Dataset,
    *,
    hue: str | None = None,
    col: str | None = None,
    row: str | None = None,
    seeds: int = 8,
    **layout: Unpack[Keywords],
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
        The largest number of seeds to draw. The caption says when there are more.
    """
    schema.require_runs(runs)
    runs, facets = arrange(runs, hue=hue, col=col, row=row)
    note = ""
    if facets.seeds > (seeds := rules.COUNT("seeds", seeds)):
        runs = runs.isel(seed=slice(seeds))
        note = f"Shown are the first {seeds} of {facets.seeds} seeds"
    in_plane = "weight" in runs and runs.sizes["coordinate"] == 2 and "output" not in runs.dims
    if (
        in_plane
        and "target" in runs.coords
        and runs["target"].size == 1
        and runs["target"] != "null"
    ):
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
    caption = labels.sentences("The path of the weights in each run; + is the origin", note)
    draw = functools.partial(_draw, target)
    return Picture(data, facets, draw, axes[0], axes[1], caption, panel_inches=(3.0, 3.2))
