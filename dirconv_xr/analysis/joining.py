"""Put runs of different origins into one Dataset."""

from collections.abc import Mapping

import numpy as np
import xarray as xr

from ..dataset import coordinates, schema
from ..values import rules
from ..values.errors import BadTypeError, BadValueError
from .ensemble.replicates import has_run

_CLOCKS = ("time", "flow_time")


def _on_clock(label: str, runs: xr.Dataset, clock: str) -> xr.Dataset:
    if others := [str(dim) for dim in runs[clock].dims if dim != "time" and runs.sizes[dim] > 1]:
        raise BadValueError(f"the flow_time of {label!r} varies with {others[0]}; select one label")
    return runs.assign_coords(time=runs[clock].values.ravel())


def _shared_part(runs: xr.Dataset, dims: set[str], names: list[str]) -> xr.Dataset:
    """Keep the shared variables, the labels of the dimensions, and which runs are random."""
    runs = runs.expand_dims([d for d in sorted(dims) if d in runs.coords and not runs[d].ndim])
    random = runs.variables["random"].to_base_variable() if "random" in runs.variables else True
    present = has_run(runs).set_dims({dim: runs.sizes[dim] for dim in schema.sweep_dims(runs)})
    return (
        runs[names].reset_coords(drop=True).assign(random=random, has_run=present).drop_encoding()
    )


def side_by_side(
    parts: Mapping[str, xr.Dataset], dim: str = "variant", clock: str = "time"
) -> xr.Dataset:
    """Join runs from anywhere, such as your own and simulated ones, along a new dimension.

    They may differ in their settings, seeds, recorded times and other dimensions. The result
    states no setting, so it is analysed as a table is: check claims on the parts.

    Parameters
    ----------
    parts : dict
        Simulated, loaded or imported runs, by their labels.
    dim : str, default "variant"
        The name of the new dimension.
    clock : {"time", "flow_time"}, default "time"
        What the runs are aligned on. It becomes both ``time`` and ``flow_time``. Steps beside a
        `Flow` need ``flow_time``.

    Returns
    -------
    xarray.Dataset
        As lazy as the parts, with the variables that all have. It is NaN at the times and labels
        that a part lacks. A part without one of the dimensions is repeated along it.

    Examples
    --------
    >>> mine = dc.from_weights([[0, 1], [1, 1], [3, 1]], target=[1, 0])
    >>> theory = dc.simulate(dc.Linear(), dc.GD(1.0, 2), initialization=[0, 1])
    >>> dict(dc.side_by_side({"mine": mine, "theory": theory}).angle.sizes)
    {'variant': 2, 'time': 3}
    """
    if not isinstance(parts, Mapping):
        raise BadTypeError(
            f"parts must be a dict of runs by their labels; got {type(parts).__name__}"
        )
    labels = [rules.text("a label of parts", label) for label in parts]
    rules.distinct("parts", labels)
    dim = rules.text("dim", dim)
    clock = rules.choose("clock", clock, _CLOCKS)
    given = parts.values()
    for part in given:
        schema.require_runs(part, gap=False)
        if dim in {*part.variables, *schema.COORDINATES}:
            raise BadValueError(f"the name {dim!r} is taken; choose another with dim=")
    if len(gaps := {schema.gap_name(part) or "the direction" for part in given}) > 1:
        raise BadValueError(f"the runs follow {' and '.join(sorted(gaps))}; give all one gap_of")
    if len({part.sizes.get("neuron") for part in given}) > 1:
        raise BadValueError("only some of the runs have two neurons; select one, as with neuron=1")
    steps = ["steps" in part.coords for part in given]
    if clock == "time" and any(steps) and any("until" in part.coords for part in given):
        raise BadValueError("some runs count steps, and others are flows; pass clock='flow_time'")
    names = [str(name) for name in parts[labels[0]] if all(name in part for part in given)]
    if not any("time" in parts[labels[0]][name].dims for name in names):
        raise BadValueError("the runs share no variable over time; rename theirs alike")

    dims = {name for part in given for name in schema.sweep_dims(part)}
    bare = [_shared_part(_on_clock(label, parts[label], clock), dims, names) for label in labels]
    fill = {"status": "ok", "random": True, "has_run": False}
    aligned = xr.align(*bare, join="outer", fill_value=fill)
    flags, present = (
        xr.concat(xr.broadcast(*(part[name] for part in aligned)), dim).variable
        for name in ("random", "has_run")
    )
    whole = xr.broadcast(*(part[names] for part in aligned), exclude=schema.RUN_DIMS)
    joined = xr.concat(whole, dim, "all", join="exact", combine_attrs="drop_conflicts")
    found = {
        dim: np.array(labels),
        "source": "joined",
        "random": coordinates.squeeze(flags),
        "flow_time": ("time", joined["time"].values.astype(float)),
    }
    if not present.all():
        found["has_run"] = present
    if all(steps) and clock == "time":
        found["steps"] = joined["time"].values[-1]
    if name := schema.gap_name(parts[labels[0]]):
        found[schema.GAP_COORDINATE] = name
    joined = joined.assign_coords(found).transpose(*schema.sweep_dims(joined), ...)
    joined.attrs = schema.provenance(" and ".join(labels))
    return schema.describe(joined, schema.COORDINATES)
