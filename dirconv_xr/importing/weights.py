"""Import weight vectors from PyTorch, JAX or anything else."""

from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..dataset import coordinates, decoding, schema, user_names
from ..dataset.measurements import MEASUREMENTS
from ..dataset.precision import SINGLE, Rounding, epsilon_of, fits_single
from ..problem.distributions import Distribution
from ..problem.frame import UNTURNED, Frame, length
from ..problem.methods import Flow, Method
from ..problem.models import Linear, Model
from ..problem.setting import Setting
from ..problem.task import LossFunctions, Teachers
from ..problem.training_set import TrainingSet
from ..values import rules, tensors
from ..values.errors import BadTypeError, BadValueError
from ..values.rules import Array
from . import foreign, names
from .directions import UNITS_OF_ERROR, rounding_of_all
from .measuring import Imported, measure_each, measure_weights


def to_numbers(name: str, array: Any, wanted: str) -> Array:
    """Convert any framework's array, or a list of them, to float64."""
    try:
        return np.asarray(tensors.plain(array)).astype(float, casting="same_kind")
    except (TypeError, ValueError):
        raise BadTypeError(rules.complaint(name, f"real numbers {wanted}", array)) from None


def read_target(target: Any) -> tuple[tuple[float, ...], float]:
    """Return the unit target, and the angle by which rounding may have turned it."""
    unit, given = coordinates.unit_target(target), np.array(rules.vector("target", target))
    # A target is often round by design, so only one that uses float32's last bits came from it.
    widened = fits_single(given) and (np.frexp(given)[0] * 2**16 % 1).any()
    epsilon = max(epsilon_of(tensors.type_name(target)), SINGLE if widened else 0.0)
    return unit, UNITS_OF_ERROR * epsilon if (given % 1).any() else 0.0


def resolution_of(weight: Array, rounding: Rounding) -> float:
    """Return the angle by which rounding may turn weight vectors, which lie along the last axis."""
    rows = weight.reshape(-1, weight.shape[-1])
    rows = rows[np.isfinite(rows).all(axis=1) & rows.any(axis=1)]
    printed = (rounding.significant or rounding.decimal) and len(rows)
    typical = float(np.median(length(rounding.error(rows)) / length(rows))) if printed else 0.0
    return max(UNITS_OF_ERROR * rounding.epsilon, typical)


def _require_movement(array: xr.DataArray) -> None:
    """Refuse weights that no run changes: stacking records that share a buffer gives those."""
    weight = array.variable
    if array.sizes["time"] > 1 and (weight == weight.isel(time=0)).all():
        raise BadValueError(
            "every record of the weights is the same. If they did move, the records share one "
            "buffer, as those from w.detach() do: keep copies, with w.detach().clone(). If not, "
            "import the first record alone"
        )


def _name_axes(weights: Any, values: Array, model: Model | None, outputs: int) -> xr.DataArray:
    if isinstance(weights, xr.DataArray):
        if not {"time", "coordinate"} <= set(weights.dims):
            wanted = "a DataArray with the dimensions time and coordinate"
            raise BadValueError(rules.complaint("weights", wanted, weights.dims))
        # What the schema's other coordinates say is stated anew, or not at all.
        optional = decoding.optional_parameters(weights.coords.to_dataset())
        stale = {*names.OF_RUNS, *schema.SWEEP_DIMS, *optional} - set(weights.dims)
        own = {dim: names.dimension_name(dim) for dim in schema.sweep_dims(weights)}
        array = weights.copy(data=values).drop_vars(stale, errors="ignore")
        return array.rename({old: new for old, new in own.items() if old != new})
    two = isinstance(model, Model) and model.neurons == 2
    dims = ("time", "neuron", "coordinate") if two else ("time", "coordinate")
    if outputs > 1:
        dims = ("time", "output", "coordinate")
    elif not two and values.ndim == 3 and values.shape[1] == 1:  # As a layer with one output has.
        values = values[:, 0]
    if values.ndim != len(dims):
        raise BadValueError(
            f"weights must have the axes {dims}; got the shape {values.shape}. For more axes, "
            "such as seed, pass a DataArray that names them"
        )
    return xr.DataArray(values, dims=dims)


def _flatten_outputs(array: xr.DataArray, outputs: int) -> xr.DataArray:
    """Lay the rows of each matrix end to end, as its direction is measured."""
    if array.sizes.get("output") != outputs:
        raise BadValueError(
            f"weights must have a row for each of the {outputs} classes, along a dimension named "
            f"output; got {dict(array.sizes)}"
        )
    rows = [array.isel(output=row, drop=True) for row in range(outputs)]
    return xr.concat(rows, "coordinate").drop_vars("coordinate", errors="ignore")


def _checked_target(target: Any, array: xr.DataArray) -> tuple[tuple[float, ...], float]:
    unit, error = read_target(target)
    records, dimension = array.sizes["time"], array.sizes["coordinate"]
    if len(unit) != dimension:
        hint = "; transpose weights that are (coordinate, time)" if len(unit) == records else ""
        raise BadValueError(
            f"target must have {dimension} coordinates, as the weights do; got {len(unit)}{hint}"
        )
    return unit, error


def _label_axes(array: xr.DataArray, time: Any) -> xr.DataArray:
    sizes = dict(array.sizes)
    if sizes.get("neuron", 2) != 2 or not array.size:
        raise BadValueError(f"weights must not be empty, and any neuron axis has 2; got {sizes}")
    if time is not None:
        if np.shape(time) != (sizes["time"],):
            raise BadValueError(
                rules.complaint("time", f"{sizes['time']} times, as in weights", time)
            )
        array = array.assign_coords(time=np.asarray(time))
    array = array.assign_coords({dim: array[dim].values for dim in sizes})
    for dim in schema.sweep_dims(array):
        rules.distinct(dim, array[dim].values.tolist())
    return array.sortby("neuron") if "neuron" in sizes else array


def from_weights(
    weights: ArrayLike | xr.DataArray,
    target: ArrayLike | None = None,
    *,
    time: ArrayLike | None = None,
    resolution: float | None = None,
    model: Model | None = None,
    method: Method | None = None,
    distribution: Distribution | None = None,
    teacher: Teachers | None = None,
    loss_function: LossFunctions | None = None,
    title: str | None = None,
) -> xr.Dataset:
    """Turn your own weight vectors into runs, for the same fits, checks and plots.

    Parameters
    ----------
    weights : array_like or xarray.DataArray
        An array of shape (time, coordinate) from NumPy, PyTorch or JAX: for a deep network the
        product of its layers, and for `TwoNeuron` (time, neuron, coordinate). A DataArray has
        dimensions with those names, and any others, such as ``seed``. In PyTorch keep
        ``w.detach().clone()``, or every record is the same buffer, which is refused.
    target : array_like, optional
        The direction that the weights should reach. Only a `TrainingSet` has a default.
    time : array_like, optional
        The step or time of each record. The default is the ``time`` coordinate, else 0, 1, 2, ...,
        which must then reach the end of a stated method.
    resolution : float, optional
        The smallest angle to trust. The default follows from the digits that the weights and the
        target have.
    model, method, distribution : optional
        What produced the weights, as in `simulate`. The method gives ``flow_time``, which is
        otherwise ``time``. `check` and `population` need all three, and a record at time 0.
        A `TrainingSet` adds the training loss and the margins, by default those of ``Linear()``.
        With more than two classes the weights are (time, output, coordinate).
    teacher, loss_function : optional
        The labels and the loss, as in `simulate`, if they are not the paper's.
    title : str, optional
        The title of files and reports.

    Returns
    -------
    xarray.Dataset
        As from `simulate`, in memory. A run with values that are not finite is ``diverged``.

    Examples
    --------
    >>> dc.from_weights([[0, 1], [1, 1], [2, 0]], target=[1, 0]).angle.values.round(4)
    array([1.5708, 0.7854, 0.    ])
    """
    given = weights.data if isinstance(weights, xr.DataArray) else weights
    values = to_numbers("weights", given, "in an array with the axes (time, coordinate)")
    statement = foreign.StatedSetting(model, method, distribution, teacher, loss_function)
    sets = [item for item in statement.inputs if isinstance(item, TrainingSet)]
    on_sets, outputs = 0 < len(sets) == len(statement.inputs), sets[0].outputs if sets else 1
    if target is None and not on_sets:
        raise BadTypeError("target is needed, unless distribution is a TrainingSet")
    array = _name_axes(weights, values, model, outputs)
    resolution = foreign.given_resolution(resolution)
    records, dimension = array.sizes["time"], array.sizes["coordinate"]
    for item in sets:
        if (item.outputs, item.dimension) != (outputs, dimension):
            raise BadValueError(
                f"{item.label} needs {item.outputs} by {item.dimension} weights, and these are "
                f"{outputs} by {dimension}; for a bias, append a column of ones to X"
            )
    array = _flatten_outputs(array, outputs) if outputs > 1 else array
    unit, target_error = (None, 0.0) if target is None else _checked_target(target, array)
    unlabelled = time is None and "time" not in array.coords
    if unlabelled and isinstance(method, Method) and records != method.end + 1:
        raise BadValueError(
            f"the method ends at {method.end:g}, so the {records} records of weights are not one "
            "for each step from 0; say in time= when each was recorded"
        )
    _require_movement(array)
    data = _label_axes(array, time).to_dataset(name="weight")
    renames = user_names.suffixed(data, MEASUREMENTS.keys() & data.coords.keys())
    bare = user_names.rename(data, renames)
    data, settings = statement.added_to(bare, unit, dimension)
    assumed = settings
    if on_sets and settings is None:  # No method changes what is measured on the set.
        end = max(float(data["time"][-1]), 1.0)
        whole = statement._replace(model=model or Linear(), method=method or Flow(end))
        assumed = whole.added_to(bare, unit, dimension)[1]
    rounding = rounding_of_all(values, tensors.type_name(given))
    least = max(target_error, resolution_of(data["weight"].values, rounding))

    frame, times = Frame(unit) if unit else None, data["time"].values

    def measure(setting: Setting | None, weight: Array) -> Imported:
        own = max(least, resolution_of(weight, Rounding.of(weight)))
        trusted = own if resolution is None else resolution
        axes = frame or (setting.frame if setting else UNTURNED)
        return measure_weights(axes, times, trusted, setting, weight)

    runs = foreign.finish(measure_each(data, assumed, measure), settings, title)
    return user_names.rename(runs, user_names.restored(renames, runs))
