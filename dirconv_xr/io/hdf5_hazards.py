"""Find, before HDF5 meets it, the damage on which it would hang or crash.

The layouts are those of the HDF5 file format's global heaps and version 1 B-trees.
"""

import enum
import re
import struct
from pathlib import Path
from typing import IO

# A heap, or a leaf of an index of chunks, which has at most 64.
_MARK = re.compile(b"GCOL\x01\0\0\0|TREE\x01\0[\x01-\x40]\0")
_RECORD = struct.Struct("<H6xQ")
_STRIDE, _LARGEST_HEAP, _LARGEST_LEAF = 2**20, 2**24, 2**15
_MOST_DIMS, _CHECKSUM_BYTES = 32, 4


class Hazard(enum.Enum):
    """What was found."""

    ENDLESS_HEAP = "a heap of strings is broken"
    EMPTY_CHUNK = "an index of chunks is broken"
    # Shorter than a checksum, which is damage only if the chunk has one.
    TINY_CHUNK = "a chunk is too short"


def _is_endless_heap(file: IO[bytes]) -> bool:
    """Tell whether a heap has a record of no length, at which HDF5 loops for ever."""
    _, size = _RECORD.unpack(file.read(_RECORD.size).ljust(_RECORD.size))
    records, position = file.read(min(size, _LARGEST_HEAP))[: size - _RECORD.size], 0
    while position + _RECORD.size <= len(records):
        number, size = _RECORD.unpack_from(records, position)
        if number == size == 0:
            return True
        # Record 0 is the free space, whose size includes its header.
        position += _RECORD.size + size + -size % 8 if number else size
    return False


def _has_chunk_below(leaf: bytes, least: int) -> bool:
    """Tell whether a leaf lists a chunk so short that HDF5 seeks its checksum out of bounds."""
    count, keys = leaf[6], leaf[24:].ljust(_LARGEST_LEAF, b"\0")
    # A leaf does not say how many dimensions its keys have, so any number may make sense of it.
    for dims in range(1, _MOST_DIMS + 1):
        key = struct.Struct(f"<I4x{8 * dims}xQQ")
        chunks = key.iter_unpack(keys[: count * key.size])
        if all(size >= least and not zero and address for size, zero, address in chunks):
            return False
    return True


def hazards(path: Path, within: int) -> set[Hazard]:
    """Inspect the heaps and the indexes that start in the first ``within`` bytes."""
    found = set()
    with path.open("rb") as file:
        for offset in range(0, min(within, path.stat().st_size), _STRIDE):
            file.seek(offset)
            for mark in _MARK.finditer(file.read(_STRIDE + 7)):
                file.seek(offset + mark.start())
                if mark[0].startswith(b"GCOL"):
                    if _is_endless_heap(file):
                        found.add(Hazard.ENDLESS_HEAP)
                elif _has_chunk_below(leaf := file.read(_LARGEST_LEAF), _CHECKSUM_BYTES):
                    empty = _has_chunk_below(leaf, 1)
                    found.add(Hazard.EMPTY_CHUNK if empty else Hazard.TINY_CHUNK)
    return found
