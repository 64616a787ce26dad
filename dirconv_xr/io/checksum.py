"""A checksum of the whole file, appended to it and verified before HDF5 opens the file.

HDF5 guards only some of a file, and can hang or crash on damage to the rest. Readers ignore bytes
past the end that HDF5 records. A program that edits the file cuts them off, which tells an edit
from damage.
"""

import os
from pathlib import Path
from typing import IO

import xxhash

_LABEL = b"\ndirconv xxh3-128 "
_LENGTH = len(_LABEL) + 32
# Where version 2 of HDF5's superblock, which netCDF writes, records the end of the file.
_END_ADDRESS = slice(28, 36)


def _trailer(file: IO[bytes], size: int) -> bytes:
    """Return the label and the hash of the first ``size`` bytes."""
    digest = xxhash.xxh3_128()
    file.seek(0)
    for start in range(0, size, 2**20):
        digest.update(file.read(min(2**20, size - start)))
    return _LABEL + digest.hexdigest().encode()


def append(path: Path) -> None:
    """Add the checksum to a finished file."""
    with path.open("a+b") as file:
        file.write(_trailer(file, file.seek(0, os.SEEK_END)))


def is_expected(path: Path) -> bool:
    """Tell whether a file has a checksum, or had one before it was damaged."""
    with path.open("rb") as file:
        end = int.from_bytes(file.read(_END_ADDRESS.stop)[_END_ADDRESS], "little")
        size = file.seek(0, os.SEEK_END)
        file.seek(max(size - _LENGTH, 0))
        # Damage may have hit the label or the superblock, so either is enough.
        return file.read().startswith(_LABEL) or 0 < size - end <= _LENGTH


def matches(path: Path) -> bool:
    """Tell whether a file ends with the checksum of the rest."""
    with path.open("rb") as file:
        size = file.seek(max(path.stat().st_size - _LENGTH, 0))
        return file.read() == _trailer(file, size)
