"""Sweep a user's own training function, as lazily as `simulate` does a built-in model."""

import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from ..dataset import coordinates, schema
from ..sweep.chunks import choose_chunks, shortest_lengths
from ..sweep.graph import with_lazy_variables
from ..sweep.store import Store
from ..values import limits, rules
from ..values.edits import EditCheck
from ..values.errors import BadTypeError, BadValueError
from ..values.rules import Array
from ..values.user_code import fingerprint, name_of
from ..values.value import to_label
from . import arguments, foreign, names, turns
from .arguments import Argument
from .function_blocks import Calls, StoredCalls
from .returns import Returns


def _require_callable(train: Any, keywords: Sequence[str]) -> None:
    if not callable(train):
        raise BadTypeError(rules.complaint("train", "a function(seed, **parameters)", train))
    try:
        inspect.signature(train).bind(**dict.fromkeys(keywords))
    except TypeError as error:
        raise BadTypeError(f"train cannot be called with {', '.join(keywords)}: {error}") from None


def _times(time: Any) -> Array:
    if not rules.is_sequence(time) or not rules.count(time):
        raise BadTypeError(rules.complaint("time", "the steps recorded, as in range(100)", time))
    limits.RECORDS.require(rules.count(time), "a run")
    times = np.array(time.tolist() if hasattr(time, "tolist") else time)
    if times.ndim != 1:
        raise BadTypeError(rules.complaint("time", "a flat sequence of steps", time))
    return times


def _description(train: Any, version: Any, given: Mapping[str, Argument]) -> str:
    """Describe what all runs of a sweep share, so that `merge` joins only shards that agree."""
    common = [
        f"{key}={argument.prior.label if argument.prior else to_label(argument.labels[0])}"
        for key, argument in sorted(given.items())
        if key != "seed" and argument.dim in (None, "seed")
    ]
    call = f"{name_of(train)}({', '.join(common)}), code {fingerprint(train, strict=False)}"
    return call if version is None else f"{call}, version {version}"


def from_function(
    train: Callable[..., Any],
    parameters: Mapping[str, Any],
    *,
    time: ArrayLike,
    target: ArrayLike | None = None,
    outputs: str | Sequence[str] | None = None,
    missing: str = "diverged",
    seed: int | Sequence[int] | None = None,
    store: str | os.PathLike[str] | None = None,
    version: str | int | None = None,
    thread_safe: bool = False,
    chunks: Mapping[str, Any] | None = None,
    title: str | None = None,
) -> xr.Dataset:
    """Describe a sweep of your own training code as a lazy Dataset. Nothing is computed yet.

    Parameters
    ----------
    train : callable
        It is called as ``train(seed=..., **cell)``, and returns a record for each of ``time``, in
        arrays or lists from NumPy, JAX or PyTorch: the weights, or a dict of the ``outputs``. To
        return both, add ``"weights"`` to that dict. Each call gets its own copy of the
        parameters, and of what is bound with `functools.partial`.
    parameters : dict
        The arguments of ``train``. A sequence makes a dimension, and so does a dict, whose keys
        label objects of any kind. A ``scipy.stats`` law is a prior, drawn once per seed.
    time : array_like
        The steps or times of the records, in increasing order. They are also the ``flow_time``.
    target : array_like, optional
        The direction that the weights should reach. They have the shape (time, coordinate).
    outputs : str or sequence of str, optional
        The series to keep, for `gap_of`. One named ``angle``, ``cosine``, ``gap`` or ``log_gap``
        gives the direction, as in `from_table`. A slash in a name becomes ``_``.
    missing : {"diverged", "skip"}, default "diverged"
        What it means when a series ends in NaN, beyond its usual blanks: that the run blew up, or
        that it stopped early.
    seed : int or sequence of int, default 0
        A sequence makes a dimension.
    store : path, optional
        A folder that keeps finished runs, so that each is computed once. Every worker must see it.
        A run is known by its arguments, and by all that ``train`` can reach in your own modules.
    version : str or int, optional
        Change it when something outside your code changes, such as a file that ``train`` reads.
    thread_safe : bool, default False
        Let calls overlap on the threads of one process. ``train`` must then use no global
        generator, and change nothing that calls share. Processes run in parallel either way.
    chunks : dict, optional
        The number of labels per block, as in xarray. The default is a block for each run.
    title : str, optional
        The title of files and reports.

    Returns
    -------
    xarray.Dataset
        As from `from_weights` and `from_table`, but lazy. A run is ``diverged`` if its weights are
        ever not finite, or if a series ends so.

    Raises
    ------
    ValueError, TypeError
        For a bad argument, or a ``store`` for code that holds what cannot be pickled, before
        anything runs. Computing raises what ``train`` raises, with the parameters of that run; and
        it refuses a wrong result, or code that was edited since this call.

    Examples
    --------
    >>> def train(seed, rate):
    ...     return {"loss": [(1 - rate) ** step for step in range(3)]}
    >>> runs = dc.from_function(train, {"rate": [0.1, 0.5]}, time=range(3), outputs="loss")
    >>> runs.loss.sel(rate=0.5).values
    array([1.  , 0.5 , 0.25])
    """
    seeds = coordinates.seed_coordinate(seed, random=True)["seed"]
    given = arguments.read(parameters, xr.Variable(["seed"] * np.ndim(seeds), seeds))
    _require_callable(train, list(given))
    times, version = _times(time), rules.version("version", version)
    thread_safe = rules.flag("thread_safe", thread_safe)
    found = {"source": "imported", "random": True, **foreign.clock(times, None)}
    found[schema.FUNCTION_COORDINATE] = _description(train, version, given)
    returns = Returns.of(times, target, outputs, missing)
    if shared := arguments.coordinates(given).keys() & returns.sizes.keys():
        raise BadValueError(f"{min(shared)!r} names both a parameter and an output; rename one")
    if returns.target is not None:
        found["target"] = coordinates.target_coordinate(returns.target)
    data = xr.Dataset(coords=arguments.coordinates(given) | found, attrs=foreign.attributes(title))
    sizes = {dim: data.sizes[dim] for dim in schema.sweep_dims(data)}
    layout = choose_chunks(chunks, sizes, shortest_lengths(sizes))
    stored = None
    if store is not None:
        # The store keeps what train returned, so another target does not make it run again.
        common = [fingerprint(train), str(version), times.tolist(), sorted(returns.keys.values())]
        keys = {name: argument.store_keys() for name, argument in given.items()}
        stored = StoredCalls(Store.open(store), f"functions/{fingerprint(common)}", keys)
    code = EditCheck([train, *(item for argument in given.values() for item in argument.objects)])
    level = None if thread_safe else turns.level()
    calls = Calls(train, given, list(sizes), layout, returns, stored, code, level)
    runs = schema.finish(with_lazy_variables(data, list(sizes), calls), [])
    own = {n: schema.Meaning(key) for n, key in returns.keys.items() if n not in names.OF_RUNS}
    return schema.describe(runs, own | {"loss": schema.Meaning("loss")})
