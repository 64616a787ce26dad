"""The manifest of a file: what each variable is, and a digest of each of its chunks.

HDF5 has checksums on its headers, but none on scalars, strings or its index of chunks.
"""

import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import netCDF4
import numpy as np
import xxhash

from .handles import read_raw

GROUP = "dirconv_manifest"
# An unused dimension says that the manifest applies. xarray drops such a dimension, so a manifest
# that it copies along with edited values is ignored.
_SEAL = "dirconv_sealed"
# HDF5 may keep an attribute of more bytes than this outside the headers.
_LONG_ATTRIBUTE = 2048


class Entry(NamedTuple):
    """A variable: its type in memory, and digests of its header and of its chunks in C order."""

    dtype: str
    is_coordinate: bool
    header: str
    chunk: list[int]
    digests: list[str]


class Section(NamedTuple):
    """A group: a digest of its header, the attributes that the writer added, and its variables."""

    header: str
    added: list[str]
    entries: dict[str, Entry]


def digest(values: Any) -> str:
    """Return the 64-bit XXH3 hash of little-endian numbers, or of NUL-joined text."""
    values = np.asarray(values)
    if values.dtype.kind in "OU":
        content = "\0".join(values.ravel().tolist()).encode()
    else:
        content = values.astype(values.dtype.newbyteorder("<"), copy=False).tobytes()
    return xxhash.xxh3_64_hexdigest(content)


def header_digest(node: netCDF4.Dataset | netCDF4.Variable) -> str:
    """Digest what HDF5 does not guard: long attributes, and a variable's links to dimensions."""
    attributes = {key: np.asarray(value) for key, value in sorted(node.__dict__.items())}
    facts = [digest(value) for value in attributes.values() if value.nbytes > _LONG_ATTRIBUTE]
    if isinstance(node, netCDF4.Variable):
        facts += [*node.dimensions, *map(str, node.shape)]
    return digest(facts)


def chunks_within(
    region: Sequence[slice], chunk: Sequence[int], shape: Sequence[int]
) -> Iterator[tuple[int, tuple[slice, ...]]]:
    """Yield the number and the extent of each chunk that a region touches."""
    touched = [range(r.start // n, -(-r.stop // n)) for r, n in zip(region, chunk, strict=True)]
    for index in itertools.product(*touched):
        number, extent = 0, []
        for i, length, size in zip(index, chunk, shape, strict=True):
            number = number * -(-size // length) + i
            extent.append(slice(i * length, min((i + 1) * length, size)))
        yield number, tuple(extent)


class Chunk(NamedTuple):
    """The digest of a chunk, and the length of its longest text."""

    digest: str
    width: int

    @classmethod
    def of(cls, values: Any) -> "Chunk":
        """Describe the values of one chunk."""
        values = np.asarray(values)
        return cls(digest(values), max(map(len, values.flat)) if values.dtype.kind == "O" else 0)


def _chunk_shape(stored: netCDF4.Variable) -> Any:
    chunk = stored.chunking() if stored.ndim else []
    assert chunk != "contiguous"  # Every array is written in chunks.
    return chunk


def whole_chunks(stored: netCDF4.Variable, region: Sequence[slice], block: Any) -> dict[int, Chunk]:
    """Describe, by their numbers, the chunks that lie wholly within a block as it was written."""
    found = {}
    for number, extent in chunks_within(region, _chunk_shape(stored), stored.shape):
        pairs = list(zip(extent, region, strict=True))
        if all(outer.start <= own.start and own.stop <= outer.stop for own, outer in pairs):
            within = (
                slice(own.start - outer.start, own.stop - outer.start) for own, outer in pairs
            )
            found[number] = Chunk.of(block[tuple(within)])
    return found


def entry(
    stored: netCDF4.Variable, dtype: np.dtype[Any], is_coordinate: bool, known: Mapping[int, Chunk]
) -> Entry:
    """Describe a variable that has been written, reading back the chunks that are not ``known``."""
    shape = _chunk_shape(stored)
    extents = chunks_within([slice(0, size) for size in stored.shape], shape, stored.shape)
    chunks = [known.get(number) or Chunk.of(read_raw(stored, extent)) for number, extent in extents]
    if stored.dtype is str:  # A lazy array may understate the width of its text.
        dtype = np.promote_types(dtype, f"U{max([1, *(chunk.width for chunk in chunks)])}")
    digests = [chunk.digest for chunk in chunks]
    return Entry(dtype.str, is_coordinate, header_digest(stored), shape, digests)


def read(root: netCDF4.Dataset) -> dict[str, Section]:
    """Return the section of each group by its path; none if the file has no manifest."""
    if _SEAL not in root.dimensions:
        return {}
    try:
        found = json.loads(read_raw(root.groups[GROUP].variables["json"]).tobytes())
        return {
            path: Section(header, added, {name: Entry(*e) for name, e in entries.items()})
            for path, (header, added, entries) in found.items()
        }
    except (KeyError, json.JSONDecodeError):
        raise OSError("its digests are lost") from None


def extend(root: netCDF4.Dataset, sections: Mapping[str, Section]) -> None:
    """Add the sections of new groups."""
    text = json.dumps(read(root) | dict(sections)).encode()
    if _SEAL not in root.dimensions:
        root.createDimension(_SEAL, 1)
        group = root.createGroup(GROUP)
        group.createDimension("manifest_byte", None)
        group.createVariable(
            "json", "u1", "manifest_byte", zlib=True, fletcher32=True, chunksizes=[2**16]
        )
    root[f"{GROUP}/json"][: len(text)] = np.frombuffer(text, np.uint8)
