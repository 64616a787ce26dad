"""Import trajectories from a tidy table."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ..dynamics.track import angle_to_u, log_gap_to_u, toward_goal, u_to_angle, u_to_log_gap
from ..spec import rules
from ..spec.distributions import Distribution
from ..spec.methods import Method
from ..spec.models import Model
from ..spec.rules import Array
from ..spec.setting import Setting
from ..spec.starts import Polar
from ..sweep import coordinates, schema
from . import foreign

# For each column that can give the direction, best first: its range, and how it gives u.
_DIRECTIONS: dict[str, tuple[float, float, Callable[[Array], Array]]] = {
    "log_gap": (-math.inf, math.log(2), log_gap_to_u),
    "angle": (0.0, math.pi, angle_to_u),
    "gap": (0.0, 2.0, lambda gap: log_gap_to_u(np.log(gap))),
    "cosine": (-1.0, 1.0, np.arctanh),
}
_IDENTIFIERS = (*schema.SWEEP_DIMS, "neuron", "run")


def _numeric(frame: pd.DataFrame, name: str) -> Any:
    if not pd.api.types.is_numeric_dtype(frame[name]):
        raise TypeError(f"the column {name} must hold numbers; got {frame[name].dtype}")
    return frame[name].to_numpy(dtype=float, na_value=np.nan)


def _direction(frame: pd.DataFrame) -> tuple[str, Array, float]:
    """Return the column used, its values as u, and the smallest angle that it resolves."""
    name = next((name for name in _DIRECTIONS if name in frame), None)
    if name is None:
        raise ValueError(
            f"frame needs a column {' or '.join(_DIRECTIONS)}; got {list(frame.columns)}"
        )
    (low, high, to_u), values = _DIRECTIONS[name], _numeric(frame, name)
    rounding = foreign.rounding(frame[name].dtype)
    slack = foreign.rounding("float32")  # Tables are often float64 copies of float32 results.
    if (outside := (values < low - slack) | (values > high + slack)).any():
        unit = " radians" if name == "angle" else ""
        wanted = f"from {low:.5g} to {high:.5g}{unit}"
        raise ValueError(rules.complaint(f"the column {name}", wanted, values[outside][0].item()))
    with np.errstate(divide="ignore"):
        u = to_u(np.clip(values, low, high))
    return name, u, math.sqrt(2 * rounding) if name == "cosine" else 0.0


def _run_columns(frame: pd.DataFrame, dims: Sequence[str] | str | None, time: str) -> list[str]:
    if dims is None:
        others = [
            name for name in frame.columns if name not in (time, *_DIRECTIONS, "norm", "loss")
        ]
        return [n for n in others if n in _IDENTIFIERS or pd.api.types.is_string_dtype(frame[n])]
    names = [dims] if isinstance(dims, str) else list(dims)
    for name in set(names) - set(frame.columns):
        raise rules.unknown("column", name, map(str, frame.columns))
    return names


def _require_unique(frame: pd.DataFrame, keys: list[str]) -> None:
    for name in (name for name in keys if frame[name].isna().any()):
        raise ValueError(f"the column {name} has missing values, so some rows belong nowhere")
    repeated = frame.loc[frame.duplicated(keys), keys].drop_duplicates()
    if len(repeated):
        examples = "; ".join(
            ", ".join(f"{name}={value}" for name, value in row.items())
            for row in repeated.head(5).to_dict("records")
        )
        raise ValueError(
            f"{len(repeated)} step(s) are repeated within a run: {examples}. Drop the repeats, or "
            "name in dims every column that tells runs apart"
        )


def from_table(
    frame: pd.DataFrame,
    *,
    time: str | None = None,
    dims: Sequence[str] | None = None,
    model: Model | None = None,
    method: Method | None = None,
    distribution: Distribution | None = None,
    dimension: int = 2,
    title: str | None = None,
) -> xr.Dataset:
    """Turn a tidy table, with one row per run and time, into runs.

    Parameters
    ----------
    frame : pandas.DataFrame
        It has a column ``angle`` (radians), ``cosine``, ``gap`` (1 - cosine) or ``log_gap``, and
        may have ``norm`` and ``loss``. For neuron 2 the gap is 1 + cosine. Runs may differ in
        length; what a run lacks is NaN.
    time : str, optional
        The column of times. The default is ``time``, or else ``step``.
    dims : sequence of str, optional
        The columns that tell runs apart. The default is every column of text, and any that is
        named ``run``, ``neuron`` or after a sweep dimension, such as ``seed``.
    model, method, distribution : optional
        What produced the runs, as in `from_weights`. Most claims also need ``norm`` at time 0.
    dimension : int, default 2
        The dimension of the inputs, on which c0 can depend.
    title : str, optional
        The title of files and reports.

    Returns
    -------
    xarray.Dataset
        As from `simulate`, in memory.

    Raises
    ------
    ValueError
        If a step is repeated within a run; it names the steps.

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"seed": [0, 0, 1], "step": [0, 1, 0], "cosine": [0, 0.5, -1]})
    >>> dc.from_table(frame).angle.values.round(3).tolist()
    [[1.571, 1.047], [3.142, nan]]
    """
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"frame must be a pandas DataFrame; got {type(frame).__name__}")
    frame = frame.reset_index(
        drop=not any(frame.index.names) or any(n in frame for n in frame.index.names)
    )
    time = time or ("step" if "step" in frame and "time" not in frame else "time")
    if time not in frame or frame.empty:
        raise ValueError(
            f"frame needs rows, and a column {time!r} of times; got {list(frame.columns)}"
        )
    column, u, resolution = _direction(frame)
    keys = _run_columns(frame, dims, time)
    _require_unique(frame, [*keys, time])
    columns = {"u": u, "norm": np.nan} | {
        n: _numeric(frame, n) for n in ("norm", "loss") if n in frame
    }
    index = {name: np.asarray(frame[name].tolist()) for name in keys} | {
        "time": frame[time].tolist()
    }
    data = pd.DataFrame(index | columns).set_index(list(index)).to_xarray().sortby("time")
    data = data.assign_coords({name: np.asarray(data[name].values.tolist()) for name in index})
    if "neuron" in data.dims and data["neuron"].values.tolist() != [1, 2]:
        raise ValueError(
            rules.complaint("the column neuron", "1 or 2, with both", data["neuron"].values)
        )
    return _as_runs(data, column, resolution, model, method, distribution, dimension, title)


def _as_runs(
    data: xr.Dataset,
    column: str,
    resolution: float,
    model: Model | None,
    method: Method | None,
    distribution: Distribution | None,
    dimension: int,
    title: str | None,
) -> xr.Dataset:
    axis = coordinates.dimension_axis(dimension, None, [], []).coordinates()
    known = {"dimension": data["dimension"].values} if "dimension" in data.dims else axis
    runs = foreign.stated(data, model, method, distribution, target="[1.0,0.0]", **known)
    runs = runs.transpose(*schema.sweep_dims(runs), ..., "time")
    u = flipped = runs["u"].values
    if "neuron" in runs.dims:
        flipped = toward_goal(u, axis=-2)
        runs = runs.assign({"loss": runs["loss"].mean("neuron")} if "loss" in runs else {})
    to_target, to_goal = (flipped, u) if "gap" in column else (u, flipped)
    dims = runs["u"].dims
    runs = runs.drop_vars("u").assign(
        angle=(dims, u_to_angle(to_target)), log_gap=(dims, u_to_log_gap(to_goal))
    )
    first = runs[["angle", "norm"]].isel(time=0, drop=True) * (
        1.0 if runs["time"][0] == 0 else np.nan
    )
    angles, norms = first["angle"].values, first["norm"].values
    sweep = schema.sweep_dims(runs)
    specs = np.full([runs.sizes[dim] for dim in sweep], "", object)

    def measure(setting: Setting | None, position: tuple[int, ...]) -> dict[str, Any]:
        angle, norm = angles[position], norms[position]
        result = {"start_angle": angle, "start_norm": norm, "resolution": resolution}
        if setting is None:
            return result
        # An angle and a norm are the whole state only of a linear network on spherical inputs.
        start: Any = np.full((setting.neurons, 2), np.nan)
        if setting.reduced and np.isfinite([angle, norm]).all():
            specs[position] = Polar(angle, norm).to_json()
            start = setting.place(Polar(angle, norm), None)
        return result | foreign.constants(setting, start)

    runs = foreign.per_run(runs, measure)
    runs["status"] = (sweep, schema.status(np.zeros(specs.shape, bool)))
    return foreign.finish(runs, xr.Variable(sweep, specs.astype(str)), title)
