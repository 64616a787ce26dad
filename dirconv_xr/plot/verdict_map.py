"""The heat map of how often each bound is broken."""

import functools
import itertools
from typing import Any, Unpack

import numpy as np
import xarray as xr

from ..analysis.claims.check import check
from ..analysis.claims.verdicts import Restart
from ..analysis.claims.violations import violations as count_violations
from ..sweep.local import computed
from ..theory import catalogue
from ..values.errors import BadValueError
from . import labels, style
from .canvas import Panel, Picture
from .facets import arrange
from .layout import Keywords
from .points import label_axis, room_for
from .style import literal

_SHOWN = ["probability", "n_runs", "n_violations", "n_undecided", "conclusion", "covered"]
_MOST_NUMBERED_COLUMNS, _LONGEST_NAME = 16, 44
_MARKS = {"violated": "*", "not_tested": "?"}
_NOTES = {
    "*": "* violated, and not by noise or step size",
    "?": "? not tested",
    "(": "( ) outside what the claim promises",
    "no data": "no data: no run could be judged",
    "–": "– does not apply",
}


def _cell_text(cell: dict[str, Any]) -> str:
    if not cell["n_runs"]:
        text = "no data" if cell["n_undecided"] else "–"
        return f"{text}*" if cell["conclusion"] == "violated" else text
    text = f"{cell['n_violations']:.0f}/{cell['n_runs']:.0f}"
    return (text if cell["covered"] else f"({text})") + _MARKS.get(cell["conclusion"], "")


def _label_width(panel: Panel, names: list[str]) -> int:
    """Count the characters in a line of a claim's name: all that the columns can spare."""
    columns = panel.facets.size("x") * panel.facets.size("hue")
    inches = (panel.inches[0] - 4.5 * style.font() * columns) * panel.facets.size("col")
    width = int(np.clip(style.characters(inches, "ytick.labelsize"), 16, _LONGEST_NAME))
    lines = max(labels.wrap(name, width).count("\n") + 1 for name in names)
    overlap = 1.4 * style.font("ytick.labelsize") * lines * len(names) > panel.inches[1]
    return _LONGEST_NAME if overlap else width


def _draw(names: list[str], panel: Panel) -> None:
    ax, facets = panel.axes, panel.facets
    sizes = {"line": len(names)} | {facets.dims.get(r, r): facets.size(r) for r in ("x", "hue")}
    table = {
        str(name): panel.data.variables[name].set_dims(sizes).values.reshape(len(names), -1)
        for name in panel.data
    }
    share = table["probability"]
    line, across, hue = np.indices([*sizes.values()]).reshape(3, -1)
    columns = {name: table[name].ravel() for name in _SHOWN}
    panel.record({"x": across, "hue": hue}, claim=np.array(names)[line], **columns)
    edges = (np.arange(size + 1) - 0.5 for size in share.shape[::-1])
    numbered = share.shape[1] <= _MOST_NUMBERED_COLUMNS
    look = {"cmap": "Oranges", "vmin": 0, "vmax": 1, "lw": style.line(numbered)}
    ax.pcolormesh(*edges, np.ma.masked_invalid(share), edgecolor=style.paper(), **look)
    ax.grid(False)
    # Counts shrink to fit their cells.
    longest = len(f"({table['n_runs'].max():.0f}/{table['n_runs'].max():.0f})*")
    width = _label_width(panel, names)
    margin = min(max(map(len, names)), width) * 0.55 * style.font()
    inches = max(panel.inches[0] - margin / facets.size("col"), 0.3)
    size = 72 * min(0.85 * style.font(), 1.9 * inches / share.shape[1] / longest)
    for y, x in np.ndindex(share.shape) if numbered else ():
        text = _cell_text({name: values[y, x] for name, values in table.items()})
        color = style.ink() if np.isnan(share[y, x]) else "white" if share[y, x] > 0.6 else "black"
        look = {"ha": "center", "va": "center", "color": color, "size": size, "in_layout": False}
        ax.text(x, y, style.text(text, len(text)), **look)
        for note in (note for sign, note in _NOTES.items() if sign in text):
            panel.key(note, linestyle="")
    if not numbered:
        y, x = np.nonzero(table["conclusion"] == "violated")
        panel.mark(x, y, _NOTES["*"][2:], style.ink(), marker=".", markerfacecolor=style.paper())
        y, x = np.nonzero((table["conclusion"] == "not_tested") & (table["n_runs"] > 0))
        panel.mark(x, y, _NOTES["?"][2:], style.ink(), marker="x")
    panel.inches = (inches, panel.inches[1])  # What the names leave for the ticks and the title.
    pairs = itertools.product(facets.labels("x"), facets.names("hue"))
    label_axis(ax.xaxis, [", ".join(filter(None, pair)) for pair in pairs], panel)
    ax.set_yticks(range(len(names)), [style.text(name, width) for name in names])
    ax.set_ylim(len(names) - 0.5, -0.5)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)


def _lines(found: xr.Dataset) -> tuple[list[str], xr.Dataset]:
    """Give a line to each claim that applies somewhere, and two if its forms fare differently."""
    names, chosen = [], []
    data = found.reset_coords(drop=True).drop_vars(found.indexes)
    for claim, name in enumerate(labels.claim_names(found)):
        forms = [data.isel(claim=claim, form=form) for form in range(found.sizes["form"])]
        judged = (form["n_runs"] + form["n_undecided"] > 0 for form in forms)
        if any(map(np.any, judged)) or any((f["conclusion"] == "violated").any() for f in forms):
            same = len(forms) == 2 and forms[0].equals(forms[1])
            titles = [f"{name}, {form}" for form in found["form"].values]
            names += [name] if same else titles
            chosen += forms[:1] if same else forms
    if not chosen:
        raise BadValueError(
            "none of these claims applies to these runs; check(runs).reason says why"
        )
    return names, xr.concat(chosen, "line")


def violations(
    runs: xr.Dataset,
    *,
    x: str | None = None,
    hue: str | None = None,
    col: str | None = None,
    row: str | None = None,
    claims: catalogue.Claims | None = None,
    restart: Restart = None,
    level: float = 0.95,
    **layout: Unpack[Keywords],
) -> Picture:
    """Plot the share of the runs that break each bound, as a heat map with a line per claim.

    Parameters
    ----------
    runs : xarray.Dataset
        Runs, or the result of `check` or of `violations`.
    x, hue : str, optional
        The dimensions across the map; ``hue`` splits each column of ``x``. The default for ``x``
        is the first dimension without another role.
    col, row : str, optional
        As for `convergence`.
    claims, restart : optional
        As for `check`.
    level : float, default 0.95
        The confidence level at which a violation counts as beyond noise.
    """
    if not (isinstance(runs, xr.Dataset) and "covered" in runs):
        runs = check(runs, claims, restart)
    elif claims is not None or restart is not None:
        raise BadValueError("these are checked already; pass claims and restart to check")
    found = runs if "beyond_noise" in runs else count_violations(runs, level)
    found = found[_SHOWN]
    found = found.expand_dims([dim for dim in ("claim", "form") if dim not in found.dims])
    found, facets = arrange(found, x=x, hue=hue, col=col, row=row)
    names, data = _lines(computed(found))
    inches = float(np.clip(0.8 * facets.size("x") * facets.size("hue"), 1.3, 9.0))
    margin = 0.085 * min(max(map(len, names)), _LONGEST_NAME) / facets.size("col")
    height = max(0.42 * len(names) + 0.9, 2.3) + room_for(facets.labels("x") + facets.names("hue"))
    return Picture(
        data,
        facets,
        functools.partial(_draw, names),
        literal(labels.words(facets.dims.get("x", ""))),
        "",
        panel_inches=(inches + margin, height),
        color_bar="share of runs violated",
        hue_in_legend=False,
    )
