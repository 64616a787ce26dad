"""`simulate`, and the noise-free runs that go with its result."""

import dataclasses
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import xarray as xr
from numpy.typing import ArrayLike

from ..dataset import coordinates, decoding, schema
from ..dataset.times import recorded_times
from ..engines import dispatch
from ..problem.distributions import Sphere
from ..problem.methods import GD, Flow, Method
from ..problem.models import Model
from ..problem.record import Recorded
from ..problem.setting import Setting
from ..problem.starts import Start
from ..problem.task import Distributions, LossFunctions, Task, Teachers
from ..values import rules
from ..values.errors import BadValueError, at
from ..values.value import renewed
from .graph import Sweep
from .store import Store


def describe_sweep(
    model: Model,
    method: Method,
    *,
    distribution: Any = None,
    teacher: Any = None,
    loss_function: Any = None,
    initialization: Any = None,
    target: Any = None,
    dimension: Any = None,
    seed: Any = None,
    start_seed: Any = None,
    time: Any = None,
    record: Any = None,
    title: str | None = None,
) -> Sweep:
    """Check the arguments of `simulate`, and turn them into coordinates."""
    model, method, distribution, teacher, loss_function, initialization = map(
        renewed, (model, method, distribution, teacher, loss_function, initialization)
    )
    model, method = Model.accept("model", model), Method.accept("method", method)
    distribution = Sphere() if distribution is None else distribution
    with at("time"):
        time = recorded_times(time, method)
    with at("initialization"):
        named = coordinates.named_starts(initialization, model)
    with at("target"):
        unit = None if target is None else coordinates.unit_target(target)
    with at("title"):
        attributes = {} if title is None else {"title": rules.text("title", title)}
    with at("seed"):
        seed = coordinates.seed_labels("seed", seed)
    with at("start_seed"):
        start_seed = coordinates.seed_labels("start_seed", start_seed)
    optional = {"teacher": teacher, "loss_function": loss_function, "record": record}
    task = Task(
        distribution,
        2 if dimension is None else dimension,
        coordinates.target_coordinate(unit),
        **{name: value for name, value in optional.items() if value is not None},
    )
    coordinates.require_few_runs([model, method, task], named.values(), seed, start_seed)
    # Grids are expanded only from here on, so that a mistake above is reported at once.
    inputs = coordinates.distributions(distribution, teacher)
    own = coordinates.own_dimensions(inputs) if dimension is None else []
    narrowest = [inputs[own.index(min(own))]] if own else inputs
    task = dataclasses.replace(
        task,
        dimension=coordinates.dimensions(dimension, unit, named.values(), narrowest),
        target=coordinates.target_coordinate(unit, inputs),
    )
    axes, starts = coordinates.axes(model, method, task), coordinates.start_axis(named)
    starts_seeded = start_seed is not None
    random = coordinates.random_cells(method.stochastic, axes, None if starts_seeded else starts)
    with at("seed"):
        seeds = coordinates.seed_coordinate(seed, bool(random.any()), starts_seeded)
    found = {
        **coordinates.model_coordinates(model),
        "method": method.kind,
        "source": "simulated",
        "random": random,
        **coordinates.parameter_coordinates(model, method, task, seeds=seeds.get("seed")),
        **coordinates.clock_coordinates(method, time, seeds.get("seed")),
        **starts.coordinates(with_json=True),
        **seeds,
    }
    if own:
        found["dimension"] = axes["distribution"].along(own)
    with at("start_seed"):
        found |= coordinates.start_seed_coordinates(start_seed, starts, found)
    with at("record"):
        coordinates.require_free_names(task.record, found)
    order = [*schema.SWEEP_DIMS, "time", *schema.COORDINATES, *found]
    data = xr.Dataset(coords={n: found[n] for n in order if n in found}, attrs=attributes)
    sweep = Sweep.of(data, coordinates.live_values(*axes.values(), starts))
    return sweep.checked(dict(zip(starts.specs, starts.labels, strict=True)))


def simulate(
    model: Model,
    method: Method,
    *,
    distribution: Distributions | None = None,
    teacher: Teachers | None = None,
    loss_function: LossFunctions | None = None,
    initialization: Start | ArrayLike | Mapping[str, Start | ArrayLike] | None = None,
    target: ArrayLike | None = None,
    dimension: int | Sequence[int] | None = None,
    seed: int | Sequence[int] | None = None,
    start_seed: int | Sequence[int] | None = None,
    time: ArrayLike | None = None,
    record: Recorded | Sequence[Recorded] | Mapping[str, Recorded] | None = None,
    store: str | os.PathLike[str] | None = None,
    chunks: Mapping[str, Any] | None = None,
    title: str | None = None,
) -> xr.Dataset:
    """Describe a sweep of training runs as a lazy Dataset. Nothing is computed yet.

    A sequence makes a dimension, even with one item, and a single value a scalar coordinate.
    A sequence inside a value, as in ``StudentT(df=[3, 5])``, expands along that value's dimension.
    A ``scipy.stats`` law in a method, optimizer or teacher is a prior, drawn once per seed.
    No number depends on the chunks, the scheduler, the times recorded or the rest of the grid.

    Parameters
    ----------
    model : Linear, TwoNeuron, MLP or Diagonal
        The network, or one of your own from `extend.Model`.
    method : Flow, GD or SGD
        How it is trained.
    distribution : distribution, or a sequence or dict of them, default Sphere()
        The inputs, or a `TrainingSet` of your own. The keys of a dict become the labels.
    teacher : teacher, or a sequence or dict of them, default SignTeacher()
        What labels them: `SignTeacher` or `LogisticTeacher`. A `TrainingSet` takes none.
    loss_function : str or sequence of str, default "logistic"
        Of the margin z: ``logistic``, ``exponential`` (e^-z), ``hinge`` (max(0, 1 - z)) or
        ``squared`` ((1 - z)²/2).
    initialization : start, or a dict of them, default NormalStart()
        A vector, `Polar`, `NormalStart` or `Pair`. A list is a vector, never a sweep.
    target : array_like, optional
        The direction v that gives the labels; it is normalised. The default is the first axis.
        On a `TrainingSet` it is only what angles are measured from, and by default where plain
        descent of a linear model leads.
    dimension : int or sequence of int, optional
        The default is the length of the vectors given, or else 2. Vectors are padded with zeros.
    seed : int or sequence of int, default 0
        Refused if nothing is random. Runs with the same seed, distribution, dimension and batch
        size share their batches, so comparisons between them are paired. On spherical inputs some
        models and optimizers draw their own; see docs/training.md.
    start_seed : int or sequence of int, optional
        Draws the random starts in place of ``seed``, with which it is crossed.
    time : array_like, optional
        The times or steps to record. The default is about 500, good on linear and log axes.
    record : "weight" or function, or a list or dict of them, optional
        More to keep at those times. ``"weight"`` keeps the weight vectors in any dimension. A
        function takes the list of parameter arrays, in your own axes, and returns a number or an
        array, which is kept under the function's name or its key. It is plain Python. Above two
        dimensions, plain SGD of `Linear` on spherical inputs must then draw whole inputs, so that
        its seeds give other runs of the same law.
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
        teacher=teacher,
        loss_function=loss_function,
        initialization=initialization,
        target=target,
        dimension=dimension,
        seed=seed,
        start_seed=start_seed,
        time=time,
        record=record,
        title=title,
    )
    plan = sweep.plan(chunks)
    return sweep.runs(plan if store is None else dataclasses.replace(plan, store=Store.open(store)))


def _noise_free(runs: xr.Dataset, dynamics: type[Method]) -> Sweep:
    schema.require_runs(runs, gap=False)
    settings = decoding.settings(runs)
    if not dynamics.continuous and settings.values.flat[0].schedule is None:
        raise BadValueError(
            "method 'gd' needs runs with learning rates; these are flows: use 'flow'"
        )
    random = decoding.each(lambda start: start.random, decoding.starts(runs), dtype=bool)
    random = random | decoding.drawn_cells(runs)
    if "sample_size" in runs.coords:
        drawn = decoding.each(lambda s: s.finite and s.has_population, settings, dtype=bool)
        random = random | drawn
    found = runs.coords.to_dataset().assign_coords(
        method=dynamics.kind, source="simulated", random=coordinates.squeeze(random)
    )
    return Sweep.of(found.assign_attrs(runs.attrs))


def population_where_known(
    runs: xr.Dataset,
    dynamics: type[Method],
    keep: Callable[[Setting], bool] = lambda setting: True,
) -> xr.Dataset:
    """Return `population`, with NaN in the cells that have none or that ``keep`` rejects."""
    sweep = _noise_free(runs, dynamics)
    return sweep.runs(sweep.plan(keep=lambda s: keep(s) and not dispatch.obstacle(s)))


def population(runs: xr.Dataset, method: str = "flow") -> xr.Dataset:
    """Return the same runs without the noise of batches, on the same coordinates.

    The flow is read at each record's ``flow_time``, so ``runs.angle - flow.angle`` compares like
    with like. Random starts, training sets and priors' draws stay those of each seed.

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
    dynamics = Method.class_of(rules.choose("method", method, (Flow.kind, GD.kind)))
    return _noise_free(runs, dynamics).checked().runs()
