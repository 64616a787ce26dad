"""The figure of the margin on a finite training set."""

from typing import Unpack

import numpy as np
import xarray as xr

from ..dataset import schema
from ..sweep.local import computed
from ..values import rules
from ..values.errors import BadValueError
from .bands import VerticalAxis
from .canvas import Picture
from .facets import arrange
from .layout import Keywords
from .spread import over_time

_AXES = {
    "margin_gap": VerticalAxis(
        "margin gap",
        "The margin gap, 1 - (normalized margin) / (the greatest possible)",
        positive=True,
    ),
    "normalized_margin": VerticalAxis(
        r"normalized margin $\bar\gamma$",
        "The least margin, over the parameters' norm to the model's degree",
        rises=True,
    ),
    "alignment": VerticalAxis(
        r"alignment $\cos(\theta, -\nabla L)$",
        "The cosine between the parameters and minus the gradient",
        rises=True,
    ),
    "parameter_norm": VerticalAxis(
        r"parameter norm $\Vert\theta\Vert$", "The norm of all the parameters", positive=True
    ),
    "train_error": VerticalAxis(
        "training error", "The share of the training set whose margin is not positive"
    ),
}
_MARGINS = ("margin_gap", "normalized_margin")


def margin(
    runs: xr.Dataset,
    *,
    hue: str | None = None,
    col: str | None = None,
    row: str | None = None,
    x: str = "time",
    y: str | None = None,
    log_time: bool | None = None,
    band: float = 0.9,
    **layout: Unpack[Keywords],
) -> Picture:
    """Plot the gap to the greatest margin over time, for each norm.

    A method maximises the margin in the norm whose gap keeps falling. ``margin_norm`` takes the
    first free role of ``col``, ``hue`` and ``row``. The other parameters are as in `convergence`.

    Parameters
    ----------
    y : {"margin_gap", "normalized_margin", "alignment", "parameter_norm", "train_error"}, optional
        The default is the gap if any run has one, as linear predictors on separable data do, and
        else the normalized margin.

    Examples
    --------
    >>> data = dc.TrainingSet([[2, 1], [1, 3], [-1, 0]], [1, 1, 0])
    >>> runs = dc.simulate(dc.Linear(), dc.GD(0.1, 100), distribution=data)
    >>> dc.plot.margin(runs).axes.shape
    (1, 3)
    """
    schema.require_runs(runs, gap=False)
    y = y if y is None else rules.choose("y", y, _AXES)
    if not (names := [name for name in (_MARGINS if y is None else [y]) if name in runs]):
        raise BadValueError(
            f"these runs have no {y or 'normalized_margin'}: a margin needs a TrainingSet or a "
            "FiniteSample, and its gap a linear predictor"
        )
    runs = runs[[name for name in (*names, "margin_reason", "status") if name in runs]]
    roles = {"col": col, "hue": hue, "row": row}
    free = [role for role, dim in roles.items() if dim is None]
    if runs.sizes.get("margin_norm", 1) > 1 and "margin_norm" not in roles.values() and free:
        roles[free[0]] = "margin_norm"
    runs, facets = arrange(runs, **roles)
    runs = computed(runs)
    name = next((name for name in names if runs[name].notnull().any()), names[0])
    reasons = np.unique(runs["margin_reason"]).tolist() if "margin_reason" in runs else []
    return over_time(
        runs,
        facets,
        runs[name].variable,
        _AXES[name]._replace(slow=True),
        x=x,
        band=band,
        log_time=log_time,
        notes=[reason for reason in reasons if any(name in reason for name in names)],
    )
