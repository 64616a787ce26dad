"""The map of the conclusion about each bound, with the number of runs that break it."""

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
# Only a real violation is dark, so that it stands out in grey too.
COLORS = {
    "violated": "#b2182b",
    "noise": "#fdf0b8",
    "holds": "#c6dff0",
    "not tested": "#d9d9d9",
}


def _outcome(cell: dict[str, Any]) -> str:
    """Return a key of `COLORS`, or nothing where the claim does not apply."""
    applies = cell["n_runs"] or cell["n_undecided"] or cell["conclusion"] == "violated"
    return labels.words(cell["conclusion"]) if applies else ""


def _cell_text(cell: dict[str, Any]) -> str:
    if not cell["n_runs"]:
        return "?" if _outcome(cell) else "–"
    text = f"{cell['n_violations']:.0f}/{cell['n_runs']:.0f}"
    return text if cell["covered"] else f"({text})"


def _label_width(panel: Panel, names: list[str]) -> int:
    """Count the characters in a line of a claim's name: all that the columns can spare."""
    columns = panel.facets.size("x") * panel.facets.size("hue")
    inches = (panel.inches[0] - 4.5 * style.font() * columns) * panel.facets.size("col")
    width = int(np.clip(style.characters(inches, "ytick.labelsize"), 16, _LONGEST_NAME))
    lines = max(labels.wrap(name, width).count("\n") + 1 for name in names)
    overlap = 1.4 * style.font("ytick.labelsize") * lines * len(names) > panel.inches[1]
    return _LONGEST_NAME if overlap else width


def _draw(names: list[str], panel: Panel) -> None:
    from matplotlib.colors import to_rgba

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
    cells = {at: {name: table[name][at] for name in table} for at in np.ndindex(share.shape)}
    outcomes = [_outcome(cell) for cell in cells.values()]
    colors = np.reshape([to_rgba(COLORS.get(o, "none")) for o in outcomes], (*share.shape, 4))
    ax.pcolormesh(*edges, colors, edgecolor=style.paper(), lw=style.line(numbered))
    for outcome in (outcome for outcome in COLORS if outcome in outcomes):
        square = {"marker": "s", "markersize": 72 * style.font(), "linestyle": ""}
        panel.key(outcome, color=COLORS[outcome], **square)
    ax.grid(False)
    # Counts shrink to fit their cells.
    longest = len(f"({table['n_runs'].max():.0f}/{table['n_runs'].max():.0f})")
    width = _label_width(panel, names)
    margin = min(max(map(len, names)), width) * 0.55 * style.font()
    inches = max(panel.inches[0] - margin / facets.size("col"), 0.3)
    size = 72 * min(0.85 * style.font(), 1.9 * inches / share.shape[1] / longest)
    for ((y, x), cell), outcome in zip(cells.items(), outcomes, strict=True) if numbered else ():
        color = "white" if outcome == "violated" else "black" if outcome else style.ink()
        look = {"ha": "center", "va": "center", "color": color, "size": size, "in_layout": False}
        ax.text(x, y, style.text(_cell_text(cell), longest), **look)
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
    """Map the conclusion about each bound by colour, and count the runs that break it.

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
        labels.sentences(
            "The conclusion about each bound, and how many of the judged runs break it",
            (data["conclusion"] == "noise").any()
            and "Noise means that runs dip past a bound only by noise or step size",
            ((data["n_runs"] > 0) & ~data["covered"]).any()
            and "Parentheses mark cases that the claim does not promise",
            (data["n_runs"] == 0).any()
            and "A dash marks a claim that does not apply, and ? one that no run could test",
        ),
        panel_inches=(inches + margin, height),
        hue_in_legend=False,
    )
