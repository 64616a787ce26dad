"""Attach lazy measurements to the coordinates that describe them."""

import math
import operator
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import dask
import dask.array as da
import numpy as np
import xarray as xr

from ..compiling.fingerprint import numerics
from ..dataset import decoding, evaluation, schema, training_sets
from ..dataset.sizes import sizes_for
from ..problem.setting import Setting
from ..problem.training_set import TrainingSet
from ..values import limits
from ..values.edits import EditCheck
from ..values.errors import BadValueError
from .blocks import Plan
from .chunks import choose_chunks, default_lengths
from .obstacles import require_runnable
from .portable import Portable, PortableAtPosition
from .store import Store

# In a Dataset's encoding: the store that keeps its runs, and the names of their arrays.
_STORED = "dirconv_store"


def _array_names(runs: xr.Dataset) -> list[str]:
    return [f"{name} {v.chunks and v.data.name}" for name, v in runs.data_vars.variables.items()]


def store_folder(runs: xr.Dataset) -> Path | None:
    """Return where a store keeps these runs, if they are still as `simulate` gave them."""
    folder, names = runs.encoding.get(_STORED, (None, None))
    return Path(folder) if names == _array_names(runs) else None


def _run_count(data: xr.Dataset) -> int:
    return math.prod(data.sizes[dim] for dim in schema.sweep_dims(data))


class Blocks(Protocol):
    """The task that computes any one block of a sweep."""

    @property
    def chunks(self) -> tuple[tuple[int, ...], ...]:
        """The lengths of the blocks along each dimension that runs differ along."""

    @property
    def sizes(self) -> dict[str, dict[str, int]]:
        """The dimensions of each variable, within one run."""

    def __call__(self, block_id: tuple[int, ...]) -> Any:
        """Return what gives an array for the name of each variable, as a dict does."""


@dataclass(frozen=True)
class _OnTrainingSets:
    """A task whose settings name training sets. It is given their arrays, as inputs of its own."""

    task: Callable[..., Any]
    named: Sequence[TrainingSet]

    def __call__(self, block: Any, *arrays: Any) -> Any:
        """Run the task on its block, or on its block's position."""
        pairs = zip(self.named, arrays[::2], arrays[1::2], strict=True)
        _in_memory = [data.holding(rows, labels) for data, rows, labels in pairs]
        return self.task(block)


def _map_blocks(
    task: Callable[..., Any], sets: Sequence[TrainingSet], *source: da.Array, **layout: Any
) -> da.Array:
    """Map a task over the blocks of a source, or over their positions if there is none."""
    if not sets:
        return da.map_blocks(task if source else PortableAtPosition(task), *source, **layout)
    # With keys of their own, a set's arrays reach a worker once, and not in every task.
    arrays = [
        dask.delayed(array, name=f"training_{part}-{data.digest}", traverse=False)
        for data in sets
        for part, array in (("inputs", data.inputs), ("labels", data.labels))
    ]
    named = [TrainingSet.from_data(data.to_data()) for data in sets]
    portable = Portable if source else PortableAtPosition
    return da.map_blocks(portable(_OnTrainingSets(task, named)), *source, *arrays, **layout)


def with_lazy_variables(
    coordinates: xr.Dataset,
    dims: list[str],
    task: Blocks,
    together: Iterable[Sequence[str]] = (),
    sets: Sequence[TrainingSet] = (),
) -> xr.Dataset:
    """Add what a task computes along ``dims``. Runs repeat along any other sweep dimension.

    Variables that share their work are taken from a block ``together``, in one task. The task can
    read the data of ``sets``.
    """
    if da.array_expr_enabled():
        raise RuntimeError(
            "xarray cannot yet work on dask's expression arrays; set dask's option "
            "array.query-planning to False before importing dask.array"
        )
    # dask's tokens miss edits to a function, and a reused name returns another array's data.
    token, meta = uuid.uuid4().hex, np.empty((0,) * len(dims), object)
    blocks = _map_blocks(task, sets, name=f"simulate-{token}", chunks=task.chunks, meta=meta)
    everything = {dim: coordinates.sizes[dim] for dim in schema.sweep_dims(coordinates)}
    variables, sources = {}, dict.fromkeys(task.sizes, blocks)
    for names in together:
        pick = operator.methodcaller("measured", names)
        shared = _map_blocks(pick, sets, blocks, name=f"with-{names[0]}-{token}", meta=meta)
        sources |= dict.fromkeys(names, shared)
    for name, sizes in task.sizes.items():
        dtype = evaluation.to_words(name, np.zeros(0)).dtype
        array = _map_blocks(
            operator.itemgetter(name),
            sets,
            sources[name],
            name=f"{name}-{token}",
            chunks=(*blocks.chunks, *((size,) for size in sizes.values())),
            new_axis=list(range(len(dims), len(dims) + len(sizes))),
            meta=np.empty((0,) * (len(dims) + len(sizes)), dtype),
        )
        variables[name] = xr.Variable([*dims, *sizes], array).set_dims(everything | sizes)
    return coordinates.assign(variables)


@dataclass(frozen=True, eq=False)
class Sweep:
    """A study that is ready to run: its coordinates, and each cell's setting and start."""

    coordinates: xr.Dataset
    settings: xr.Variable
    starts: xr.Variable
    sets: Sequence[TrainingSet]  # The settings only name these.

    @classmethod
    def of(cls, data: xr.Dataset, live: decoding.Live | None = None) -> "Sweep":
        """Read a study off the coordinates of any Dataset of runs."""
        sets, held = training_sets.read(data), training_sets.held(data)
        coordinates = training_sets.without(data.coords.to_dataset()).compute().drop_encoding()
        for name, variable in training_sets.coordinates(sets).items():
            # Only these attributes still have the names of the classes.
            variable.attrs |= held[name].attrs if name in held else {}
            coordinates.coords[name] = variable
        coordinates.attrs = schema.provenance(data.attrs.get("title"))
        settings = decoding.settings(coordinates, live)
        if any(setting.finite for setting in settings.values.flat):
            coordinates = coordinates.drop_vars(["margin_norm", "output"], errors="ignore")
        limits.RUNS.require(_run_count(coordinates), "the sweep")
        return cls(coordinates, settings, decoding.starts(coordinates, live), sets)

    def checked(self, labels: Mapping[str, str] | None = None) -> "Sweep":
        """Refuse what cannot be simulated. The starts' labels, by JSON, locate a mistake."""
        require_runnable(self.settings, self.starts, self.coordinates.sizes["time"], labels or {})
        return self

    @property
    def distinct_settings(self) -> list[Setting]:
        """Each setting once."""
        return list(dict.fromkeys(self.settings.values.flat))

    @property
    def run_count(self) -> int:
        """The number of runs, counting one for each seed even where nothing is random."""
        return _run_count(self.coordinates)

    def _parameters(self) -> list[xr.Variable]:
        variables = self.coordinates.variables
        seeded = bool(variables["random"].any())
        if seeded and "seed" not in variables:
            raise BadValueError("these runs do not say their seed; select without drop=True")
        seeds = variables["seed"].to_base_variable() if seeded else xr.Variable((), 0)
        return [self.settings, self.starts, seeds]

    def _dims(self) -> dict[str, int]:
        """Return the dimensions that runs differ along; they are only repeated along the rest."""
        used = {dim for parameter in self._parameters() for dim in parameter.dims}
        sizes = self.coordinates.sizes
        return {dim: sizes[dim] for dim in schema.sweep_dims(self.coordinates) if dim in used}

    def plan(
        self,
        chunks: Mapping[str, Any] | None = None,
        store: Store | None = None,
        keep: Callable[[Setting], bool] | None = None,
    ) -> Plan:
        """Lay out the blocks. Cells that ``keep`` rejects are left as NaN."""
        sizes, distinct = self._dims(), self.distinct_settings
        settings, starts, seeds = (p.set_dims(list(sizes)).values for p in self._parameters())
        if keep:
            settings = np.where(np.vectorize(keep, otypes=[bool])(settings), settings, None)  # type: ignore[call-overload]
        time = self.coordinates["time"].values
        measured = sizes_for(distinct, time.size)
        layout = choose_chunks(chunks, sizes, default_lengths(sizes, distinct, time.size))
        values = [*(part for setting in distinct for part in setting.parts), *starts.flat]
        code = EditCheck(code for value in values for code in value.user_code)
        return Plan(settings, starts, seeds, time, layout, measured, store, numerics(), code)

    def runs(self, plan: Plan | None = None) -> xr.Dataset:
        """Return the lazy Dataset."""
        plan = plan or self.plan()
        result = self.coordinates.drop_vars(["neuron", "coordinate"], errors="ignore")
        result = with_lazy_variables(
            result,
            list(self._dims()),
            plan,
            evaluation.sharing_work(plan.sizes, self.distinct_settings),
            self.sets,
        )
        result = schema.finish(result, self.distinct_settings)
        if "neuron" in self.coordinates.coords:  # Both run, though only one may be selected.
            result = result.sel(neuron=self.coordinates["neuron"].values)
        if plan.store:
            result.encoding[_STORED] = str(plan.store.folder / plan.numerics), _array_names(result)
        return result
