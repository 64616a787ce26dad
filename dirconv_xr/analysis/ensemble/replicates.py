"""What the analyses across cells share: which runs are independent, their counts, and notes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from scipy import special

from ...dataset import schema
from ...values.errors import BadTypeError, BadValueError
from ...values.rules import Array
from ..per_run import Output

COUNTS = {
    "n_runs": Output("number of runs used", dtype=int),
    "n_censored": Output("number of those runs whose value is censored", dtype=int),
    "n_missing": Output("number of runs left out", dtype=int),
}
LEFT_OUT = "some runs diverged or have no value, and are left out"
NOT_RANDOM = "nothing depends on the seed, so there is no interval"
ONE_SEED = "one seed gives no interval (rename the dimension of independent runs to seed)"

# The jackknife leaves out groups of seeds, so that its cost stays linear in their number.
_MOST_GROUPS = 50


class Notes:
    """The remarks that a result may carry. A note joins those that apply."""

    def __init__(self, **remarks: str) -> None:
        self.remarks = remarks
        self.dtype = np.array("; ".join(remarks.values())).dtype

    def __call__(self, **applies: Any) -> Any:
        """Write a note for each element of the flags, which broadcast."""
        order = list(self.remarks)
        codes = sum(np.asarray(flags, int) << order.index(name) for name, flags in applies.items())
        distinct, positions = np.unique(codes, return_inverse=True)
        texts = [
            "; ".join(text for bit, text in enumerate(self.remarks.values()) if code >> bit & 1)
            for code in distinct
        ]
        return np.array(texts, self.dtype)[positions].reshape(np.shape(codes))

    def output(self, *dims: str) -> Output:
        """Describe the variable that holds the notes."""
        return Output("why an answer is missing, or may not hold", dims, self.dtype)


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
    for dim in (dim for dim, size in values.sizes.items() if not size):
        raise BadValueError(f"{name} must not be empty; nothing is selected along {dim}")
    require_distinct_seeds(values)
    return values if "seed" in values.dims else values.expand_dims("seed")


def random_flags(values: xr.DataArray) -> xr.Variable:
    """Mark the cells that may depend on the seed: all, unless the coordinates say otherwise."""
    if "random" not in values.coords:
        return xr.Variable((), True)
    flags = values.coords["random"].variable.compute().astype(bool)
    return flags.any("seed") if "seed" in flags.dims else flags


def fixed_cells(values: Array, random: Any) -> Any:
    """Mark the cells whose seeds, along the last axis, are all one run.

    A fixed cell minus a random one keeps the first's coordinates, so the values have a say too.
    """
    first = values[..., :1]
    return ~random & ((values == first) | (np.isnan(values) & np.isnan(first))).all(axis=-1)


def count_once(flags: Any, fixed: Any) -> Any:
    """Count flagged runs along the last axis, those of a fixed cell as one."""
    return np.where(fixed, flags[..., 0], flags.sum(axis=-1))


def jackknife_groups(seeds: int) -> Any:
    """Return, for each replicate of the jackknife, which seeds it keeps."""
    groups = min(seeds, _MOST_GROUPS)
    return np.arange(seeds) % groups != np.arange(groups)[:, None]


def jackknife_variance(replicates: Array) -> Array:
    """Estimate a statistic's variance from its leave-one-out values, along the first axis."""
    variance: Array = (len(replicates) - 1) * replicates.var(axis=0)
    return variance


def t_quantile(freedom: Any, level: Any) -> Any:
    """Return the half-width of a two-sided t interval, in standard errors."""
    return special.stdtrit(freedom, (1 + level) / 2)


def limit_outputs(level: float, *dims: str, prefix: str = "") -> dict[str, Output]:
    """Describe the variables that hold an interval."""
    return {
        f"{prefix}{name}": Output(f"{side} {100 * level:g}% confidence limit", dims)
        for name, side in (("low", "lower"), ("high", "upper"))
    }


def described_as(values: xr.DataArray) -> str:
    """Name what the values are."""
    return str(values.attrs.get("long_name", values.name or "values"))


def across(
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
    for name in (name for name in (*labels, *outputs) if name in values.dims):
        raise BadValueError(f"the result has a {name!r} of its own; rename that dimension first")
    whole = []
    for variable, core in inputs:
        sizes = {dim: values.sizes[dim] for dim in (*variable.dims, *core)}
        variable = variable.to_base_variable().set_dims(sizes)
        whole.append(variable.chunk(dict.fromkeys(core, -1)) if variable.chunks else variable)
    results = xr.apply_ufunc(
        function,
        *whole,
        input_core_dims=[core for _, core in inputs],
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
        for name, coordinate in values.coords.items()
        if set(coordinate.dims) <= dims and name not in outputs
    }
    result = xr.Dataset(variables, kept).assign_coords(labels)
    return schema.describe(result, {n: schema.Meaning(o.long_name) for n, o in outputs.items()})
