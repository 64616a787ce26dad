"""Import trajectories from a table, as people log them."""

import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..core import rules
from ..core.angles import toward_goal, u_to_angle
from ..core.errors import BadValueError, InputError
from ..core.frame import Frame
from ..core.rules import Array
from ..dataset.measurements import to_status
from ..engines.track import Track
from ..problem.distributions import Distribution
from ..problem.methods import Method
from ..problem.models import Model
from ..problem.setting import Setting
from ..problem.starts import Polar
from ..problem.task import LossFunctions, Task, Teachers
from . import foreign, logs
from .directions import Direction, resolution_of_run


def measure_direction(
    time: Array,
    kind: Direction,
    resolution: Callable[[Array], float],
    setting: Setting | None,
    direction: Array,
    status: Any,
    norm: Array | None = None,
) -> foreign.Imported:
    """Measure one run, from arrays over (neuron,) time."""
    values = np.atleast_2d(direction)
    norm = np.full(values.shape, np.nan) if norm is None else np.atleast_2d(norm)
    with np.errstate(divide="ignore"):
        u = kind.to_u(values)
    u = toward_goal(u) if kind.to_goal else u
    start_angle, start_norm = np.where(time[0] == 0, [u_to_angle(u[:, 0]), norm[:, 0]], np.nan)
    start, weights = None, np.full((len(u), 2), np.nan)
    # An angle and a norm are the whole state only of a linear network on spherical inputs.
    if setting and setting.reduced and np.isfinite([start_angle, start_norm]).all():
        start = Polar(start_angle[0], start_norm[0])
        weights = start.place(None, setting.frame, 2, whole=False)[None]
    track = Track.of_one(
        u, norm, None, start=weights, diverged=bool(np.any(status)), resolution=resolution(values)
    )
    found = foreign.measure_track(track, Frame((1.0, 0.0)), setting)
    return foreign.Imported(found | {"start_angle": start_angle, "start_norm": start_norm}, start)


def _dimension(data: xr.Dataset, dimension: Any) -> Any:
    if "dimension" not in data.dims:
        return dimension
    try:
        return Task.declared["dimension"].rule("dimension", data["dimension"].values)
    except InputError as error:
        raise BadValueError(
            f"the column dimension is taken for that of the inputs, and {error}. If it means "
            "something else, rename it, or leave it out of dims="
        ) from None


def from_table(
    frame: pd.DataFrame,
    *,
    time: str | None = None,
    dims: str | Sequence[str] | None = None,
    metrics: str | Sequence[str] | None = None,
    missing: str | None = None,
    resolution: float | None = None,
    model: Model | None = None,
    method: Method | None = None,
    distribution: Distribution | None = None,
    teacher: Teachers | None = None,
    loss_function: LossFunctions | None = None,
    dimension: int = 2,
    title: str | None = None,
) -> xr.Dataset:
    """Turn a table of records into runs.

    It reads tidy tables, and the exports of Lightning, Keras, TensorBoard, MLflow and Weights &
    Biases. Headers match whatever their case and spacing. Runs may differ in their length and
    their steps; what a run lacks is NaN.

    Parameters
    ----------
    frame : pandas.DataFrame
        It has a direction, a ``loss`` or ``metrics``, and may have a ``norm``. The direction is a
        column ``angle`` (radians), ``cosine``, ``gap`` (1 - cosine; for neuron 2, 1 + cosine) or
        ``log_gap``.
    time : str, optional
        The column of times. The default is ``time``, or else ``step`` or ``epoch``. Dates and
        Unix times are counted from each run's first row.
    dims : str or sequence of str, optional
        The columns that tell runs apart. The default is every column of text, and any that is
        named ``run``, ``neuron`` or after a sweep dimension, such as ``seed``; but not one that
        changes as a run goes on, as a scheduled learning rate does.
    metrics : str or sequence of str, optional
        Further columns of numbers to keep, for `gap_of`. A slash in a name becomes ``_``.
    missing : {"diverged", "skip"}, optional
        What it means when a run ends in blanks. The default is ``diverged``, with a warning.
    resolution : float, optional
        The smallest angle to trust. The default follows from the digits that the direction has.
    model, method, distribution, teacher, loss_function : optional
        What produced the runs, as in `from_weights`. Most claims also need ``norm`` at time 0.
    dimension : int, default 2
        The dimension of the inputs, on which c0 can depend. A column of that name comes first.
    title : str, optional
        The title of files and reports.

    Returns
    -------
    xarray.Dataset
        As from `simulate`, in memory, with each of the metrics over ``time``.

    Raises
    ------
    ValueError, TypeError
        If the table is ambiguous; it names the cell or column, and the argument that settles it.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"seed": [0, 0, 1], "step": [0, 1, 0], "cosine": [0, 0.5, -1]})
    >>> dc.from_table(frame).angle.values.round(3).tolist()
    [[1.571, 1.047], [3.142, nan]]
    """
    missing = None if missing is None else rules.choose("missing", missing, ("diverged", "skip"))
    resolution = foreign.given_resolution(resolution)
    statement = foreign.StatedSetting(model, method, distribution, teacher, loss_function)
    log = logs.read(frame, time, dims, metrics, missing, statement.swept)
    if log.direction is None and resolution is not None:
        raise BadValueError("resolution is an angle, and this table has no direction; leave it out")
    data, settings = statement.added_to(
        log.data, (1.0, 0.0), _dimension(log.data, dimension), log.direction is not None
    )
    if log.direction is None:
        runs = data[list({"norm"} & set(data))].assign_coords(data.coords)
        diverged = data["status"].variable.any(set(data.dims) & {"neuron"})
        runs["status"] = (diverged.dims, to_status(diverged.values))
    else:
        kind = log.direction

        def least_angle(values: Array) -> float:
            own = max(log.resolution, resolution_of_run(kind, values))
            return own if resolution is None else resolution

        measure = functools.partial(measure_direction, data["time"].values, kind, least_angle)
        measured = [name for name in ("direction", "status", "norm") if name in data]
        runs = foreign.measure_each(data[measured], settings, measure)
    if "loss" in data:
        runs["loss"] = (
            data["loss"].variable.reduce(np.fmax.reduce, "neuron")
            if "neuron" in data.dims
            else data["loss"].variable
        )
    runs = foreign.with_metrics(
        foreign.finish(runs, settings, title),
        {name: data[name].variable for name in log.metrics},
        log.metrics,
    )
    for doubt in log.doubts:
        warnings.warn(doubt, stacklevel=2)
    return runs
