"""`simulate`, and the noise-free runs that go with its result."""

import dataclasses
import math
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..core import rules
from ..core.errors import BadValueError
from ..dataset import coordinates, decoding, schema
from ..dataset.times import recorded_times
from ..problem.distributions import Distribution, Sphere
from ..problem.methods import GD, SGD, Flow, Method
from ..problem.models import Model
from ..problem.setting import Setting
from ..problem.starts import NormalStart, Start
from .graph import Sweep
from .store import Store


def describe_sweep(
    model: Model,
    method: Method,
    *,
    distribution: Any = None,
    initialization: Any = None,
    target: Any = None,
    dimension: Any = None,
    seed: Any = None,
    time: Any = None,
    title: str | None = None,
) -> Sweep:
    """Check the arguments of `simulate`, and turn them into coordinates."""
    found = coordinates.model_coordinates(model)
    time = recorded_times(time, coordinates.require_method(method))
    laws = coordinates.distribution_axis(Sphere() if distribution is None else distribution)
    start = NormalStart() if initialization is None else initialization
    starts, grid = coordinates.start_axis(start, model)
    unit = None if target is None else coordinates.unit_target(target)
    random = coordinates.random_cells(isinstance(method, SGD), laws, starts)
    found |= {
        **coordinates.distribution_coordinates(laws),
        **coordinates.dimension_axis(dimension, unit, starts.values, laws.values).coordinates(),
        **coordinates.method_coordinates(method, time),
        **starts.coordinates(),
        **grid,
        **coordinates.seed_coordinate(seed, bool(random.any())),
        "random": random,
        "target": coordinates.target_coordinate(unit or (1.0, 0.0)),
        "source": "simulated",
    }
    order = [*schema.SWEEP_DIMS, "time", *schema.COORDINATES]
    found = {name: found[name] for name in order if name in found}
    attributes = {} if title is None else {"title": rules.text("title", title)}
    live = {law.to_json(): law for law in laws.values}
    return Sweep.of(xr.Dataset(coords=found, attrs=attributes), live).checked()


def simulate(
    model: Model,
    method: Method,
    *,
    distribution: Distribution | Sequence[Distribution] | Mapping[str, Distribution] | None = None,
    initialization: Start | ArrayLike | Mapping[str, Start | ArrayLike] | None = None,
    target: ArrayLike | None = None,
    dimension: int | Sequence[int] | None = None,
    seed: int | Sequence[int] | None = None,
    time: ArrayLike | None = None,
    store: str | os.PathLike[str] | None = None,
    chunks: Mapping[str, Any] | None = None,
    title: str | None = None,
) -> xr.Dataset:
    """Describe a sweep of training runs as a lazy Dataset. Nothing is computed yet.

    A sequence makes a dimension, even with one item, and a single value a scalar coordinate.
    No number depends on the chunks, the scheduler, the times recorded or the rest of the grid.

    Parameters
    ----------
    model : Linear or TwoNeuron
        The network.
    method : Flow, GD or SGD
        How it is trained.
    distribution : distribution, or a sequence or dict of them, default Sphere()
        The law of the inputs. The keys of a dict become the labels.
    initialization : start, or a dict of them, default NormalStart()
        A vector, `Polar`, `NormalStart` or `Pair`. A list is a vector, never a sweep.
    target : array_like, optional
        The direction v that gives the labels; it is normalised. The default is the first axis.
    dimension : int or sequence of int, optional
        The default is the length of the vectors given, or else 2. Vectors are padded with zeros.
    seed : int or sequence of int, default 0
        Refused if nothing is random. Runs with the same seed, distribution, dimension and batch
        size share their batches, so comparisons between them are paired.
    time : array_like, optional
        The times or steps to record. The default is about 500, good on linear and log axes.
    store : path, optional
        A folder that keeps finished runs, so that each is computed once. Every worker must see
        it. Without one, each separate computation simulates again.
    chunks : dict, optional
        The number of labels per block along sweep dimensions, as in xarray.
    title : str, optional
        The title of files and reports.

    Returns
    -------
    xarray.Dataset
        ``angle``, ``log_gap``, ``norm`` and ``loss`` over ``time``, and more for each run.

    Raises
    ------
    ValueError, TypeError
        For a bad argument, before anything runs.

    Examples
    --------
    >>> runs = dc.simulate(dc.Linear([1, 4]), dc.Flow(5), initialization=[0.6, -0.8], target=[0, 1])
    >>> runs.angle.sel(time=5).values.round(4)
    array([0.4071, 1.8827])
    """
    sweep = describe_sweep(
        model,
        method,
        distribution=distribution,
        initialization=initialization,
        target=target,
        dimension=dimension,
        seed=seed,
        time=time,
        title=title,
    )
    plan = sweep.plan(chunks)
    return sweep.runs(plan if store is None else dataclasses.replace(plan, store=Store.open(store)))


def _noise_free(runs: xr.Dataset, method: str) -> Sweep:
    schema.require_runs(runs)
    method = rules.choose("method", method, (Flow.kind, GD.kind))
    decoding.settings(runs)
    if method == GD.kind and "steps" not in runs.coords:
        raise BadValueError(
            "method 'gd' needs runs with learning rates; these are flows: use 'flow'"
        )
    if "initialization_spec" not in runs.coords:
        raise BadValueError("these runs do not say where they start; import weights from time 0")
    found = runs.coords.to_dataset().compute()
    random = xr.apply_ufunc(
        np.vectorize(lambda spec: decoding.parse_start(str(spec)).random, otypes=[bool]),
        found.variables["initialization_spec"].to_base_variable(),
    )
    if "sample_size" in found.coords:
        random = random | (found.variables["sample_size"] < math.inf)
    found = found.assign_coords(
        method=method, source="simulated", random=coordinates.squeeze(random)
    )
    return Sweep.of(found.assign_attrs(runs.attrs))


def population_where_known(
    runs: xr.Dataset, method: str, keep: Callable[[Setting], bool] = lambda setting: True
) -> xr.Dataset:
    """Return `population`, with NaN in the cells that have none or that ``keep`` rejects."""
    sweep = _noise_free(runs, method)
    return sweep.runs(sweep.plan(keep=lambda s: keep(s) and not decoding.obstacle(s)))


def population(runs: xr.Dataset, method: str = "flow") -> xr.Dataset:
    """Return the same runs without the noise of batches, on the same coordinates.

    The flow is read at each record's ``flow_time``, so ``runs.angle - flow.angle`` compares like
    with like. Random starts and training sets stay those of each seed.

    Parameters
    ----------
    runs : xarray.Dataset
        Simulated, loaded or imported runs. Only their coordinates are read.
    method : {"flow", "gd"}, default "flow"
        The gradient flow, or GD with the same learning rates.

    Returns
    -------
    xarray.Dataset
        Lazy runs.

    Raises
    ------
    ValueError
        If the exact gradient is not known, as for a `Sampler`.
    """
    return _noise_free(runs, method).checked().runs()
