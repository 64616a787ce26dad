"""Import trajectories from a table, as people log them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..dataset import schema, user_names
from ..dataset.evaluation import to_words
from ..dataset.measurements import MEASUREMENTS
from ..problem.distributions import Distribution
from ..problem.methods import Method
from ..problem.models import Model
from ..problem.setting import Setting
from ..problem.task import LossFunctions, Task, Teachers
from ..values.errors import BadValueError, InputError
from ..values.rules import Array
from . import foreign, logs, names
from .directions import resolution_of_run
from .endings import read_missing
from .measuring import Imported, measure_direction, measure_each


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


def _measure(
    data: xr.Dataset, settings: xr.Variable | None, log: logs.Log, resolution: float | None
) -> xr.Dataset:
    """Derive the variables of runs from a table's direction, norm and loss."""
    if (kind := log.direction) is None:
        runs = data[list({"norm"} & set(data))].assign_coords(data.coords)
        diverged = data["status"].variable.any(set(data.dims) & {"neuron"})
        runs["status"] = (diverged.dims, to_words("status", diverged.values))
    else:

        def measure(setting: Setting | None, direction: Array, **others: Any) -> Imported:
            own = max(log.resolution, resolution_of_run(kind, direction))
            trusted = own if resolution is None else resolution
            times = data["time"].values
            return measure_direction(times, kind, trusted, setting, direction, **others)

        measured = [name for name in ("direction", "status", "norm") if name in data]
        runs = measure_each(data[measured].assign_coords(data.coords), settings, measure)
    if "loss" in data:
        loss = data["loss"].variable
        runs["loss"] = loss.reduce(np.fmax.reduce, "neuron") if "neuron" in data.dims else loss
    return runs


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
    their steps. A blank is no record, and what a run lacks is NaN. A run that was resumed from a
    checkpoint keeps its later rows. Anything that could be read in two ways is refused.

    Parameters
    ----------
    frame : pandas.DataFrame
        It has a direction, a ``loss`` or ``metrics``, and may have a ``norm``. The direction is a
        column ``angle`` (radians), ``cosine``, ``gap`` (1 - cosine; for neuron 2, 1 + cosine) or
        ``log_gap``.
    time : str, optional
        The column of times. The default is the count of steps, or else ``epoch``, or else ``time``;
        for a chart, its first column. Dates and Unix times count from each run's first row.
    dims : str or sequence of str, optional
        The columns that tell runs apart. The default is every column of text, and any that is
        named ``run``, ``neuron`` or after a sweep dimension, such as ``seed``; but not one that
        changes as a run goes on, as a scheduled learning rate does.
    metrics : str or sequence of str, optional
        Further columns of numbers to keep, for `gap_of`. Here and in ``dims``, a slash in a name
        becomes ``_``, and a name that the runs use, such as ``method``, becomes ``method_``.
    missing : {"skip", "diverged"}, default "skip"
        What it means when a run ends in blanks: that it ended there, or that it diverged. A run
        that ends at infinity has always diverged.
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
    missing = read_missing(missing)
    resolution = foreign.given_resolution(resolution)
    statement = foreign.StatedSetting(model, method, distribution, teacher, loss_function)
    log = logs.read(frame, time, dims, metrics, missing, statement.swept)
    if log.direction is None and resolution is not None:
        raise BadValueError("resolution is an angle, and this table has no direction; leave it out")
    # A column may have the name of a variable that only some settings have, such as c0.
    renames = user_names.suffixed(log.coords, ["direction", *MEASUREMENTS])
    data = user_names.rename(log.coords, renames)
    for name, values in log.standard.items():
        data[name] = ([renames.get(str(dim), dim) for dim in values.dims], values.data)
    data, settings = statement.added_to(
        data, None, _dimension(data, dimension), log.direction is not None
    )
    runs = foreign.finish(_measure(data, settings, log, resolution), settings, title)
    runs.attrs[schema.CLOCK_ATTRIBUTE] = log.clock
    for given, series in log.metrics.items():
        name = names.series_name(given, {*runs.variables, *renames})
        series = series.rename({dim: renames[dim] for dim in renames.keys() & series.dims})
        series = series.reindex_like(runs).transpose(*schema.sweep_dims(series), ...)
        runs[name] = (series.dims, series.data, schema.Meaning(str(series.name))._asdict())
    return user_names.rename(runs, user_names.restored(renames, runs))
