"""Find, before HDF5 meets it, the damage on which it would hang or crash.

The layouts are those of the HDF5 file format's global heaps and version 1 B-trees.
"""

import re
import struct
from pathlib import Path
from typing import IO

# A heap, or a leaf of an index of chunks, which has at most 64.
_MARK = re.compile(b"GCOL\x01\0\0\0|TREE\x01\0[\x01-\x40]\0")
_RECORD = struct.Struct("<H6xQ")
_STRIDE, _LARGEST_HEAP, _MOST_DIMS = 2**20, 2**24, 32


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


def _has_empty_chunk(file: IO[bytes]) -> bool:
    """Tell whether a leaf lists a chunk of no bytes, whose checksum HDF5 reads out of bounds."""
    count, keys = file.read(24)[6], file.read(2**15).ljust(2**15, b"\0")
    # A leaf does not say how many dimensions its keys have, so any number may make sense of it.
    for dims in range(1, _MOST_DIMS + 1):
        key = struct.Struct(f"<I4x{8 * dims}xQQ")
        chunks = key.iter_unpack(keys[: count * key.size])
        if all(size and not zero and address for size, zero, address in chunks):
            return False
    return True


def has_hazard(path: Path, within: int) -> bool:
    """Inspect the heaps and the indexes that start in the first ``within`` bytes."""
    with path.open("rb") as file:
        for offset in range(0, min(within, path.stat().st_size), _STRIDE):
            file.seek(offset)
            for mark in _MARK.finditer(file.read(_STRIDE + 7)):
                file.seek(offset + mark.start())
                if (_is_endless_heap if mark[0].startswith(b"GCOL") else _has_empty_chunk)(file):
                    return True
    return False
