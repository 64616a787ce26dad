"""What the analyses across cells share: which runs are independent, their counts, and notes."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ...dataset import schema, user_names
from ...values.errors import BadTypeError, BadValueError
from ...values.rules import Array
from ..per_run import Output
from .censoring import WATCHED
from .limits import FEWEST_RUNS, Estimate, Sample

COUNTS = {
    "n_runs": Output("number of runs with a value", dtype=int),
    "n_censored": Output("number of those runs whose value is censored", dtype=int),
    "n_missing": Output("number of runs without a value", dtype=int),
}
# Why an estimate or a limit is not a finite number.
REASONS = {
    "empty": "no run has a value",
    "fixed": "nothing depends on the seed, so there is no interval",
    "missing": "half of the runs or more have no value",
    "no_mean": "a mean needs every run's value, and some are censored or missing",
    "few": f"an interval needs {FEWEST_RUNS} independent runs",
    "open": "too few runs have a known value to bound this on both sides",
}


class Notes:
    """The reasons that a result may give for a missing number."""

    def __init__(self, **reasons: str) -> None:
        self.reasons = reasons
        self.dtype = np.array(list(reasons.values())).dtype

    def __call__(self, **applies: Any) -> Any:
        """Return, for each element of the flags, the first of the reasons that applies."""
        names = [name for name in self.reasons if name in applies]
        texts = np.array([*(self.reasons[name] for name in names), ""], self.dtype)
        first = np.select([np.asarray(applies[name]) for name in names], range(len(names)), -1)
        return np.asarray(texts[first], self.dtype)

    def output(self, *dims: str) -> Output:
        """Describe the variable that holds the notes."""
        return Output("why a number is missing", dims, self.dtype)


def reasons(sample: Sample, found: Estimate, fixed: Any, statistic: str) -> dict[str, Any]:
    """Flag which of the `REASONS` apply to an estimate."""
    return {
        "empty": sample.count(~np.isnan(sample.value)) == 0,
        "fixed": fixed,
        "missing": sample.mostly_missing,
        "no_mean": np.isnan(found.estimate) & (statistic == "mean"),
        "few": np.isnan(found.low),
        "open": np.isinf(found.low) | np.isinf(found.high),
    }


def counts_of(sample: Sample) -> tuple[Any, Any, Any]:
    """Return the `COUNTS` of a sample."""
    missing = np.isnan(sample.value)
    return sample.count(~missing), sample.count(np.isinf(sample.value)), sample.count(missing)


def require_numbers(name: str, values: Any) -> None:
    """Refuse what is not a DataArray of numbers."""
    if not isinstance(values, xr.DataArray) or values.dtype.kind not in "biuf":
        found = getattr(values, "dtype", type(values).__name__)
        raise BadTypeError(f"{name} must be a DataArray of numbers, such as fits.rate; got {found}")


def require_distinct_seeds(data: xr.DataArray | xr.Dataset) -> None:
    """Refuse a seed that is there twice."""
    if "seed" in data.indexes and not data.indexes["seed"].is_unique:
        repeated = data.indexes["seed"][data.indexes["seed"].duplicated()][0]
        raise BadValueError(f"seed {repeated} is repeated, and would count twice; keep it once")


def per_run_values(name: str, values: xr.DataArray) -> xr.DataArray:
    """Check one number per run, and give it a ``seed`` dimension if it has none."""
    require_numbers(name, values)
    if empty := [dim for dim, size in values.sizes.items() if not size]:
        raise BadValueError(f"{name} must not be empty; nothing is selected along {empty[0]}")
    require_distinct_seeds(values)
    return values if "seed" in values.dims else with_seed(values)


def with_seed(values: xr.DataArray) -> xr.DataArray:
    """Give one run a ``seed`` dimension, and keep the encoding that names its end."""
    expanded = values.expand_dims("seed")
    expanded.encoding = values.encoding
    return expanded


def random_flags(values: xr.DataArray) -> xr.Variable:
    """Mark the cells that may depend on the seed: all, unless the coordinates say otherwise."""
    if "random" not in values.coords:
        return xr.Variable((), True)
    flags = values.coords["random"].variable.compute().astype(bool)
    return flags.any("seed") if "seed" in flags.dims else flags


def has_run(values: xr.DataArray | xr.Dataset) -> xr.Variable:
    """Mark the cells that hold a run. Imported or joined runs need not fill their grid."""
    if "has_run" not in values.coords:
        return xr.Variable((), True)
    return values.coords["has_run"].variable.to_base_variable().compute() == 1


def fixed_cells(values: Array, random: Any, present: Any = True) -> Any:
    """Mark the cells whose seeds, along the last axis, are all one run.

    A fixed cell minus a random one keeps the first's coordinates, so the values have a say too.
    """
    present = np.broadcast_to(present, values.shape)
    first = np.take_along_axis(values, present.argmax(axis=-1, keepdims=True), axis=-1)
    same = (values == first) | (np.isnan(values) & np.isnan(first))
    return ~random & (same | ~present).all(axis=-1)


def independent(present: Any, fixed: Any) -> Any:
    """Mark the runs that count, along the last axis: of a fixed cell only the first."""
    return present & (~fixed[..., None] | (present.cumsum(axis=-1) == 1))


def limit_outputs(level: float, *dims: str, prefix: str = "") -> dict[str, Output]:
    """Describe the variables that hold an interval."""
    return {
        f"{prefix}{name}": Output(f"{side} {100 * level:g}% confidence limit", dims)
        for name, side in (("low", "lower"), ("high", "upper"))
    }


def described_as(values: xr.DataArray) -> str:
    """Name what the values are."""
    return str(values.attrs.get("long_name", values.name or "values"))


def clashing_dims(values: xr.DataArray, names: Collection[str]) -> dict[str, str]:
    """Map each dimension that is named like a variable of the result to a free name."""
    taken = {*names, *values.dims, *values.coords}
    return {name: user_names.unused(name, taken) for name in names if name in values.dims}


def reduce_dims(
    function: Callable[..., tuple[Any, ...]],
    values: xr.DataArray,
    inputs: Sequence[tuple[xr.Variable, Sequence[str]]],
    outputs: Mapping[str, Output],
    labels: Mapping[str, Sequence[str]] | None = None,
    *,
    vectorize: bool = False,
) -> xr.Dataset:
    """Apply a function of whole dimensions, lazily, and keep the coordinates that still apply.

    Each input comes with its core dimensions, to which it is broadcast. ``labels`` are those of
    new dimensions. With ``vectorize`` the function sees one cell of the others at a time.
    """
    labels = labels or {}
    renames, whole, cores = clashing_dims(values, [*labels, *outputs]), [], []
    for variable, core in inputs:
        sizes = {dim: values.sizes[dim] for dim in (*variable.dims, *core)}
        variable = variable.to_base_variable().set_dims(sizes)
        variable = variable.chunk(dict.fromkeys(core, -1)) if variable.chunks else variable
        whole.append(xr.Variable([renames.get(str(d), d) for d in variable.dims], variable.data))
        cores.append([renames.get(dim, dim) for dim in core])
    results = xr.apply_ufunc(
        function,
        *whole,
        input_core_dims=cores,
        output_core_dims=[output.dims for output in outputs.values()],
        # NumPy's vectorize cuts text of a fixed width short.
        output_dtypes=[
            object if vectorize and n == "note" else o.dtype for n, o in outputs.items()
        ],
        dask="parallelized",
        dask_gufunc_kwargs={"output_sizes": {dim: len(labels[dim]) for dim in labels}},
        vectorize=vectorize,
        keep_attrs=False,
    )
    variables = {n: v.astype(o.dtype) for (n, o), v in zip(outputs.items(), results, strict=True)}
    dims = {dim for variable in variables.values() for dim in variable.dims}
    kept = {
        name: coordinate.variable
        for name, coordinate in values.rename(renames).coords.items()
        if set(coordinate.dims) <= dims and name not in {*outputs, *WATCHED.values(), "has_run"}
    }
    result = xr.Dataset(variables, kept).assign_coords(labels)
    return schema.describe(result, {n: schema.Meaning(o.long_name) for n, o in outputs.items()})
