"""The files of a store: rows of named arrays, each under a key.

A process appends to a file of its own, so any number may share a folder without locks. A file is a
series of entries: a header with two lengths and checksums, an index in JSON, and the arrays' bytes.
An entry that is damaged, or that a kill cut short, counts as missing. Nothing is ever unpickled.
"""

import contextlib
import functools
import json
import math
import os
import struct
import threading
import uuid
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest as checksum

Measured = Mapping[str, Any]  # Arrays by name, such as the variables of one run.

SUFFIX = ".arrays"
_HEADER = struct.Struct("<4Q")  # The length and checksum of the index, then those of the data.


class _Entry(NamedTuple):
    """Where an entry lies, and its header."""

    path: str
    offset: int
    index_length: int
    index_checksum: int
    data_length: int
    data_checksum: int


def _encode(rows: Mapping[bytes, Measured]) -> tuple[bytes, bytes]:
    """Stack the rows, and return the index and the data."""
    layout, pieces = [], []
    for name in next(iter(rows.values())):
        array = np.array([row[name] for row in rows.values()])
        # NumPy pads all text to the longest, at four bytes a letter.
        piece = zlib.compress(array.tobytes(), 1) if array.dtype.kind == "U" else array.tobytes()
        layout.append((name, array.dtype.str, array.shape, len(piece)))
        pieces.append(piece)
    return json.dumps([[key.decode() for key in rows], layout]).encode(), b"".join(pieces)


def _read(entry: _Entry, wanted: Sequence[bytes]) -> dict[bytes, Measured]:
    """Read some rows of an entry; none if it is damaged or gone."""
    try:
        with open(entry.path, "rb") as file:
            file.seek(entry.offset + _HEADER.size)
            index, data = file.read(entry.index_length), memoryview(file.read(entry.data_length))
    except FileNotFoundError:
        return {}
    if (checksum(index), checksum(data)) != (entry.index_checksum, entry.data_checksum):
        return {}
    (keys, layout), arrays = json.loads(index), {}
    for name, dtype, shape, length in layout:
        piece, data = data[:length], data[length:]
        raw = zlib.decompress(piece) if np.dtype(dtype).kind == "U" else piece
        arrays[name] = np.frombuffer(raw, dtype, math.prod(shape)).reshape(shape)
    rows = {key.encode(): row for row, key in enumerate(keys)}
    return {key: {name: a[rows[key]].copy() for name, a in arrays.items()} for key in wanted}


class Section:
    """One folder of a store, with this process's index of it. `section` gives the shared one."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._lock = folder, threading.Lock()
        self._entries: dict[bytes, tuple[_Entry, ...]] = {}
        self._indexed: dict[str, int] = {}  # How many bytes of each file.
        self._own = ""

    def _add(self, entry: _Entry, keys: Sequence[bytes]) -> None:
        self._entries |= {key: (*self._entries.get(key, ()), entry) for key in keys}
        length = _HEADER.size + entry.index_length + entry.data_length
        self._indexed[entry.path] = entry.offset + length

    def _index_file(self, path: str, size: int) -> None:
        """Add a file's new entries, up to the first that is not whole."""
        with open(path, "rb") as file:
            while True:
                offset = file.seek(self._indexed.get(path, 0))
                if len(header := file.read(_HEADER.size)) < _HEADER.size:
                    return
                entry = _Entry(path, offset, *_HEADER.unpack(header))
                if file.tell() + entry.index_length + entry.data_length > size:
                    return
                if checksum(index := file.read(entry.index_length)) != entry.index_checksum:
                    return
                self._add(entry, [key.encode() for key in json.loads(index)[0]])

    def _index_folder(self) -> None:
        with contextlib.suppress(FileNotFoundError), os.scandir(self._folder) as files:
            for file in files:
                size = file.stat().st_size if file.name.endswith(SUFFIX) else 0
                if size > self._indexed.get(file.path, 0):
                    self._index_file(file.path, size)

    def _indexed_rows(self, keys: Sequence[bytes]) -> dict[bytes, Measured]:
        wanted, found = defaultdict(list), dict[bytes, Measured]()
        for key in keys:
            for entry in self._entries.get(key, ()):
                wanted[entry].append(key)
        for entry, held in wanted.items():
            if missing := [key for key in held if key not in found]:
                found |= _read(entry, missing)
        return found

    def fetch(self, keys: Sequence[bytes]) -> dict[bytes, Measured]:
        """Return those of the rows that are stored and whole."""
        found = self._indexed_rows(keys)
        if missing := [key for key in keys if key not in found]:
            with self._lock:  # Other processes may have added them.
                self._index_folder()
            found |= self._indexed_rows(missing)
        return found

    def _own_file_is_whole(self) -> bool:
        """Tell whether this process's file ends with its last entry, as not after a full disk."""
        try:
            return os.path.getsize(self._own) == self._indexed.get(self._own)
        except FileNotFoundError:
            return False

    def keep(self, rows: Mapping[bytes, Measured]) -> None:
        """Append rows whose arrays have the same names and shapes."""
        index, data = _encode(rows)
        header = len(index), checksum(index), len(data), checksum(data)
        with self._lock:
            if not self._own_file_is_whole():
                self._folder.mkdir(parents=True, exist_ok=True)
                self._own = str(self._folder / f"{uuid.uuid4().hex}{SUFFIX}")
            with open(self._own, "ab") as file:
                file.writelines([_HEADER.pack(*header), index, data])
            self._add(_Entry(self._own, self._indexed.get(self._own, 0), *header), list(rows))


section = functools.lru_cache(maxsize=256)(Section)
if os.name == "posix":  # A forked process must not append to its parent's files.
    os.register_at_fork(after_in_child=section.cache_clear)
