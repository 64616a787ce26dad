"""Compute a lazy Dataset block by block, handing each to this process and then forgetting it."""

import itertools
import uuid
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import dask.array
import numpy as np
import xarray as xr
from dask.highlevelgraph import HighLevelGraph
from dask.optimization import cull
from dask.task_spec import List, Task, TaskRef

from ..engines.interrupt import interrupt
from . import cluster, local
from .chunks import cores
from .dask_internals import active_client, after_each_task, as_tasks

Region = tuple[slice, ...]
Place = tuple[Hashable, Region]
Receiver = Callable[[Hashable, Region, Any], None]
Finished = Callable[[Hashable, Region], bool]
Progress = Callable[[int, int], None]

_PIECES_IN_FLIGHT_PER_THREAD = 3
# A piece is one block of each variable, for the same runs. An adaptive cluster grows only with the
# work that it sees, so small pieces are submitted further ahead.
_PIECES_AHEAD, _BYTES_AHEAD = 256, 2**28
# Fusing makes a piece's tasks serial, so it is left out if pieces are few, or have many tasks.
_FEWEST_FUSED_PER_THREAD, _MOST_FUSED = 4, 200


def _pieces(
    variables: Mapping[Hashable, xr.Variable], finished: Finished
) -> list[list[tuple[Place, Any]]]:
    """Group the variables' blocks by their runs, which the same simulation yields together."""
    dims = {d: None for v in variables.values() for d, c in v.chunksizes.items() if len(c) > 1}
    pieces = defaultdict(list)
    for name, variable in variables.items():
        edges = [np.cumsum([0, *lengths]).tolist() for lengths in variable.data.chunks]
        for index in np.ndindex(variable.data.numblocks):
            region = tuple(slice(e[i], e[i + 1]) for e, i in zip(edges, index, strict=True))
            first = {dim: part.start for dim, part in zip(variable.dims, region, strict=True)}
            block = ((name, region), (variable.data.name, *index))
            if not finished(name, region):
                pieces[tuple(first.get(dim, -1) for dim in dims)].append(block)
    return [pieces[position] for position in sorted(pieces)]


def _own_tasks(graph: Mapping[Any, Any], keys: list[Any]) -> dict[Any, list[Any]]:
    """Find for each key the tasks that no other key needs."""
    owners: dict[Any, Any] = {}
    for key in keys:
        waiting = [(key, key)]
        while waiting:
            task, owner = waiting.pop()
            if task in owners and owners[task] in (owner, None):
                continue
            owners[task] = None if task in owners else owner
            waiting += [(needed, owners[task]) for needed in graph[task].dependencies]
    own = defaultdict(list)
    for task, owner in owners.items():
        own[owner].append(task)
    return own


def _fused(graph: Mapping[Any, Any], keys: list[Any]) -> dict[Any, Any]:
    """Make each piece one task, so that its block is reduced where and while it is in memory."""
    own = _own_tasks(graph, keys)
    fused = {task: graph[task] for task in own.pop(None, [])}
    for key, tasks in own.items():
        if len(tasks) <= _MOST_FUSED:
            fused[key] = Task.fuse(*(graph[task] for task in tasks), key=key)
        else:
            fused |= {task: graph[task] for task in tasks}
    return fused


def _on_local_scheduler(graph: Any, keys: list[Any], deliver: Callable[..., None]) -> None:
    get = local.active_scheduler()
    try:
        results = get(graph, keys, **after_each_task(deliver))
    except KeyboardInterrupt:
        interrupt()
        raise
    for key, blocks in zip(keys, results, strict=True):  # A scheduler may ignore callbacks.
        deliver(key, blocks)


def _on_cluster(graph: Any, keys: list[Any], deliver: Callable[..., None], size: int) -> None:
    """Keep only a few pieces submitted, so that workers cannot run far ahead of the writer."""
    from distributed import wait

    client, waiting = active_client(), iter(keys)
    ahead = min(_PIECES_AHEAD, _BYTES_AHEAD * len(keys) // max(size, 1))
    running: set[Any] = set()
    with cluster.waiting_on(client):
        cluster.require_same_numerics(client)
        try:
            while True:
                threads = max(sum(client.nthreads().values()), 1)
                limit = max(_PIECES_IN_FLIGHT_PER_THREAD * threads, ahead)
                if more := list(itertools.islice(waiting, max(limit - len(running), 0))):
                    running |= set(client.get(cull(graph, more)[0], more, sync=False))
                if not running:
                    return
                try:
                    done = wait(running, timeout=1, return_when="FIRST_COMPLETED").done
                except TimeoutError:
                    continue
                while done:
                    future = done.pop()
                    deliver(future.key, future.result())
                    running.remove(future)
                    future.release()
        finally:
            # A traceback would keep a failed future alive, and so make every retry fail alike.
            for future in running:
                future.release()


def stream(
    variables: Mapping[Hashable, xr.Variable],
    receive: Receiver,
    progress: Progress | None = None,
    finished: Finished = lambda name, region: False,
) -> None:
    """Pass every block of lazy variables to ``receive(name, region, values)``, on this thread.

    The active dask scheduler does the work, and no task runs twice. Blocks for which
    ``finished(name, region)`` holds are skipped.
    """
    if not variables:
        if progress:
            progress(0, 0)
        return
    # Optimised one by one, each array would absorb the tasks that they share, and repeat them.
    arrays = [variable.data for variable in variables.values()]
    merged = HighLevelGraph.merge(*(array.dask for array in arrays))
    graph = dict(dask.array.optimize(merged, [array.__dask_keys__() for array in arrays]))
    name, places = f"piece-{uuid.uuid4().hex}", {}
    for number, piece in enumerate(_pieces(variables, finished)):
        places[name, number] = [place for place, _ in piece]
        graph[name, number] = Task((name, number), list, List(*(TaskRef(key) for _, key in piece)))
    keys, delivered = list(places), itertools.count(1)
    if len(keys) >= _FEWEST_FUSED_PER_THREAD * (1 if local.scheduler.get() else cores()):
        graph = _fused(as_tasks(graph), keys)

    def deliver(key: Any, blocks: list[Any]) -> None:
        if key in places:
            for (variable, region), values in zip(places.pop(key), blocks, strict=True):
                receive(variable, region, values)
            blocks.clear()  # The scheduler holds on to this list until the end.
            if progress:
                progress(next(delivered), len(keys))

    if progress:
        progress(0, len(keys))
    if not local.scheduler.get() and active_client():
        _on_cluster(graph, keys, deliver, sum(array.nbytes for array in arrays))
    else:
        _on_local_scheduler(graph, keys, deliver)
