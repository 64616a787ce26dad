"""Import trajectories from a tidy table."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..core import rules
from ..core.angles import angle_to_u, log_gap_to_u, toward_goal, u_to_angle
from ..core.errors import BadTypeError, BadValueError
from ..core.frame import Frame
from ..core.rules import Array
from ..dataset import schema
from ..engines.track import Track
from ..problem.distributions import Distribution
from ..problem.methods import Method
from ..problem.models import Model
from ..problem.setting import Setting
from ..problem.starts import Polar
from . import foreign


class _Direction(NamedTuple):
    """A column that can give the direction."""

    low: float
    high: float
    to_u: Callable[[Array], Array]
    resolution: Callable[[Array, float], float]  # Of the angle, from the values and their rounding.
    to_goal: bool  # Whether it is measured to each neuron's goal, and not to the target.


def _cosine_resolution(cosine: Array, rounding: float) -> float:
    return math.sqrt(2 * rounding)


def _gap_resolution(gap: Array, rounding: float) -> float:
    # A gap that was computed as 1 - cosine has no digits beyond the cosine's.
    finer = np.nan_to_num(gap % (rounding / 8)).any()
    return rounding if finer else _cosine_resolution(1 - gap, rounding)


# Those that keep the most digits come first.
_DIRECTIONS = {
    "log_gap": _Direction(-math.inf, math.log(2), log_gap_to_u, lambda *_: 0.0, True),
    "angle": _Direction(0, math.pi, angle_to_u, lambda _, rounding: rounding, False),
    "gap": _Direction(0, 2, lambda gap: log_gap_to_u(np.log(gap)), _gap_resolution, True),
    "cosine": _Direction(-1, 1, np.arctanh, _cosine_resolution, False),
}
_IDENTIFIERS = (*schema.SWEEP_DIMS, "neuron", "run")
# Single precision can put a cosine or an angle this far outside its range.
_OVERSHOOT = 1e-6


def _numbers(frame: pd.DataFrame, name: str, low: float, high: float) -> Array:
    if not pd.api.types.is_numeric_dtype(frame[name]):
        raise BadTypeError(f"the column {name} must hold numbers; got {frame[name].dtype}")
    values = frame[name].to_numpy(dtype=float, na_value=np.nan)
    if (outside := (values < low - _OVERSHOOT) | (values > high + _OVERSHOOT)).any():
        wanted = f"from {low:.5g} to {high:.5g}{' radians' * (name == 'angle')}"
        raise BadValueError(
            rules.complaint(f"the column {name}", wanted, values[outside][0].item())
        )
    return np.clip(values, low, high)


def _run_columns(frame: pd.DataFrame, dims: Sequence[str] | str | None, time: str) -> list[str]:
    """Name the columns that tell runs apart."""
    if dims is None:
        text = [n for n in frame if pd.api.types.infer_dtype(frame[n].to_numpy()) == "string"]
        dims = [n for n in frame if n in (*_IDENTIFIERS, *text) and n not in foreign.RESERVED]
    names = [name for name in ([dims] if isinstance(dims, str) else dims) if name != time]
    for name in names:
        if name not in frame:
            raise rules.unknown("column", name, map(str, frame.columns))
    foreign.require_free_names(names)
    return names


def _require_runs(frame: pd.DataFrame, keys: list[str], time: str) -> None:
    """Refuse rows that do not form runs, with each step once."""
    columns = [*keys, time]
    for name in columns:
        if frame[name].isna().any():
            raise BadValueError(
                f"the column {name} has missing values, so some rows belong nowhere"
            )
    repeated = frame.loc[frame.duplicated(columns), columns].drop_duplicates()
    if len(repeated):
        examples = "; ".join(
            ", ".join(f"{name}={value}" for name, value in row.items())
            for row in repeated.head(5).to_dict("records")
        )
        raise BadValueError(
            f"{len(repeated)} step(s) are repeated within a run: {examples}. Drop the repeats, or "
            f"name in dims every column that tells runs apart, out of {list(frame.columns)}"
        )
    if keys and frame[time].nunique() > 1 and not frame.duplicated(keys).any():
        raise BadValueError(
            f"the columns {keys} make each row a run of its own; name in dims only those that "
            "tell runs apart"
        )
    if "neuron" in keys and set(frame["neuron"]) != {1, 2}:
        found = frame["neuron"].unique().tolist()
        raise BadValueError(rules.complaint("the column neuron", "1 or 2, with both", found))


def _measure(
    time: Array,
    direction: _Direction,
    resolution: float,
    setting: Setting | None,
    direction_values: Array,
    has_row: Array,
    norm: Array,
    loss: Array | None = None,
) -> foreign.Imported:
    """Measure one run, from arrays over (neuron,) time; ``has_row`` is 1 or NaN."""
    values, has_row, norm = np.atleast_2d(direction_values, has_row == 1, norm)
    with np.errstate(divide="ignore"):
        u = direction.to_u(values)
    u = toward_goal(u) if direction.to_goal else u
    angle, last = u_to_angle(u), np.flatnonzero(has_row.any(axis=0))[-1:]
    start_angle, start_norm = np.where(time[0] == 0, [angle[:, 0], norm[:, 0]], np.nan)
    start, weights = None, np.full((len(u), 2), np.nan)
    # An angle and a norm are the whole state only of a linear network on spherical inputs.
    if setting and setting.reduced and np.isfinite([start_angle, start_norm]).all():
        start = Polar(start_angle[0], start_norm[0])
        weights = start.place(None, setting.frame, 2, whole=False)[None]
    diverged = (np.isnan(u) & has_row)[:, last].any()
    track = Track(u, norm, None, start=weights, diverged=diverged, resolution=resolution)
    found = foreign.measure_track(track, Frame((1.0, 0.0)), setting)
    found |= {"start_angle": start_angle, "start_norm": start_norm}
    if loss is not None:
        found["loss"] = np.fmax.reduce(np.atleast_2d(loss))
    return foreign.Imported(found, start)


def from_table(
    frame: pd.DataFrame,
    *,
    time: str | None = None,
    dims: str | Sequence[str] | None = None,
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
        length; what a run lacks is NaN. A run whose own last row is NaN is ``diverged``.
    time : str, optional
        The column of times. The default is ``time``, or else ``step``.
    dims : str or sequence of str, optional
        The columns that tell runs apart. The default is every column of text, and any that is
        named ``run``, ``neuron`` or after a sweep dimension, such as ``seed``.
    model, method, distribution : optional
        What produced the runs, as in `from_weights`. Most claims also need ``norm`` at time 0.
    dimension : int, default 2
        The dimension of the inputs, on which c0 can depend. A column of that name comes first.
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
        raise BadTypeError(f"frame must be a pandas DataFrame; got {type(frame).__name__}")
    frame = frame.reset_index([n for n in frame.index.names if n is not None and n not in frame])
    time = time or ("step" if "step" in frame and "time" not in frame else "time")
    column = next((name for name in _DIRECTIONS if name in frame), None)
    if column is None or time not in frame or frame.empty:
        raise BadValueError(
            f"frame needs rows, a column {time!r} of times and one of {', '.join(_DIRECTIONS)}; "
            f"got {len(frame)} rows of {list(frame.columns)}"
        )
    keys, direction = _run_columns(frame, dims, time), _DIRECTIONS[column]
    _require_runs(frame, keys, time)
    values = _numbers(frame, column, direction.low, direction.high)
    resolution = direction.resolution(values, foreign.rounding(values, frame[column].dtype))
    columns = {"direction_values": values, "has_row": 1.0, "norm": math.nan} | {
        name: _numbers(frame, name, low, math.inf)
        for name, low in (("norm", 0), ("loss", -math.inf))
        if name in frame
    }
    index = {name: frame[name].tolist() for name in keys} | {"time": frame[time].tolist()}
    tidy = pd.DataFrame(index | columns)
    data = tidy.set_index(list(index)).to_xarray().sortby("time")
    dimensions = data["dimension"].values if "dimension" in keys else dimension
    data, settings = foreign.stated(data, model, method, distribution, (1.0, 0.0), dimensions)
    measure = functools.partial(_measure, data["time"].values, direction, resolution)
    return foreign.measure_each(data, settings, measure, title)
