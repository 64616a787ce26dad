"""How runs are grouped into blocks. No number depends on the choice."""

import math
from collections.abc import Mapping
from typing import Any

import dask
import dask.system
from dask.array.core import normalize_chunks

from ..dataset.schema import RUN_DIMS, STREAM_DIMS
from ..engines.dispatch import engine_for, obstacle
from ..problem.setting import Setting
from ..values.errors import BadTypeError, BadValueError
from ..values.rules import COUNT, complaint, unknown
from .cluster import active_client

# Checking claims multiplies a block's memory by about twenty, so blocks are kept small.
RECORDS_PER_BLOCK = 2**17
_WEIGHTS_PER_BLOCK = 2**24
_SECONDS_PER_BLOCK = 2.0
_LEAST_SECONDS_PER_BLOCK = 0.1  # Scheduling a block's variables holds the GIL for milliseconds.
_BLOCKS_PER_CORE = 8
_MOST_BLOCKS = 20_000  # Each costs about a millisecond to schedule.


def cores() -> int:
    """Count the threads that will run tasks: the active cluster's, or else this machine's."""
    client = active_client()
    on_cluster = sum(client.nthreads().values()) if client else 0
    return on_cluster or dask.config.get("num_workers", None) or dask.system.CPU_COUNT


def fill(sizes: Mapping[str, int], order: list[str], runs: int) -> dict[str, int]:
    """Choose even chunk lengths of at most ``runs`` runs, keeping earlier dimensions whole."""
    lengths = {}
    for dim in order:
        size = max(sizes[dim], 1)
        lengths[dim] = math.ceil(size / math.ceil(size / max(runs, 1)))
        runs //= lengths[dim]
    return lengths


def default_lengths(sizes: Mapping[str, int], cells: list[Setting], records: int) -> dict[str, int]:
    """Choose the chunk lengths of a simulation, from what its runs cost and share."""
    sharing = [dim for dim in reversed(list(sizes)) if dim not in STREAM_DIMS]
    total, together = math.prod(sizes.values()), math.prod(sizes[dim] for dim in sharing)
    width = max(2 if s.planar and not s.task.record.weight else s.dimension for s in cells)
    fits = (
        min(RECORDS_PER_BLOCK // max(cells[0].neurons, 1), _WEIGHTS_PER_BLOCK // width) // records
    )
    # Cells without a noise-free run are left empty, at next to no cost.
    seconds = max(1e-6 if obstacle(s) else engine_for(s).seconds(s, records) for s in cells)
    brief, threads = int(_SECONDS_PER_BLOCK / seconds), cores()
    runs = max(min(brief, total // (_BLOCKS_PER_CORE * threads)), total // _MOST_BLOCKS)
    runs = max(runs, min(int(_LEAST_SECONDS_PER_BLOCK / seconds), total // threads))
    at_once = max(1 if obstacle(s) else engine_for(s).vector_width(s) for s in cells)
    # Splitting runs that share batches pays for the sampling twice, so it comes last.
    wanted = max(together, at_once) if cells[0].stochastic else at_once
    runs = max(runs, min(wanted, total // threads, max(8 * brief, 8)))
    runs -= runs % at_once if runs > wanted else 0
    # A block has one distribution, dimension and batch size, so that selecting one runs no other.
    order = [*sharing, *(["seed"] if "seed" in sizes else [])]
    return dict.fromkeys(sizes, 1) | fill(sizes, order, min(runs, fits))


def shortest_lengths(sizes: Mapping[str, int]) -> dict[str, int]:
    """Give each run a block of its own, as far as a scheduler can bear."""
    runs = math.ceil(math.prod(sizes.values()) / _MOST_BLOCKS)
    return fill(sizes, list(reversed(list(sizes))), runs)


def choose_chunks(
    requested: Mapping[str, Any] | None, sizes: Mapping[str, int], defaults: Mapping[str, int]
) -> tuple[tuple[int, ...], ...]:
    """Return dask's chunks along the sweep dimensions, from the defaults and a user's dict."""
    if not isinstance(requested, Mapping | None):
        raise BadTypeError(complaint("chunks", "a dict such as {'seed': 8}", requested))
    lengths: dict[str, Any] = dict(defaults)
    for dim, value in (requested or {}).items():
        name = f"chunks[{dim!r}]"
        if dim in RUN_DIMS:
            if value not in (-1, None, "auto"):
                raise BadValueError(complaint(name, "-1, since a run is computed whole", value))
        elif dim not in sizes:
            raise unknown("dimension in chunks", dim, sizes)
        elif isinstance(value, tuple | list):
            lengths[dim] = tuple(COUNT(name, item) for item in value)
            if sum(lengths[dim]) != sizes[dim]:
                raise BadValueError(complaint(name, f"lengths that add up to {sizes[dim]}", value))
        elif value != "auto":
            lengths[dim] = sizes[dim] if value in (-1, None) else COUNT(name, value)
    if not sizes:
        return ()
    return normalize_chunks(tuple(lengths[dim] for dim in sizes), tuple(sizes.values()))
