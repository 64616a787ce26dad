"""Read a file through in a process of its own, to find damage that no checksum keeps from HDF5.

HDF5 can crash or loop for ever on a damaged file, which here ends only that process. This module is
also its program, and imports little so that it starts quickly. It verifies what the file offers:
Fletcher-32 on arrays, and in format 2 a digest of each chunk.
"""

import faulthandler
import itertools
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xxhash

# Format 2 keeps its digests in this group.
MANIFEST_GROUP = "/dirconv_manifest"
# The manifest applies only with this unused dimension, which xarray drops when it saves a copy.
_MANIFEST_DIMENSION = "dirconv_sealed"
_HANG_SECONDS = 30  # For one chunk.


def manifest(root: netCDF4.Dataset) -> dict[str, Any]:
    """Return for each group of format 2 its header's digest, added attributes and variables."""
    if _MANIFEST_DIMENSION not in root.dimensions:
        return {}
    (stored := root[MANIFEST_GROUP]["json"]).set_auto_mask(False)
    return json.loads(stored[...].tobytes())


def _digest(values: Any) -> str:
    """Return the 64-bit XXH3 hash of little-endian numbers, or of NUL-joined text."""
    values = np.asarray(values)
    if values.dtype.kind in "OU":
        return xxhash.xxh3_64_hexdigest("\0".join(values.ravel().tolist()).encode())
    return xxhash.xxh3_64_hexdigest(values.astype(values.dtype.newbyteorder("<")).tobytes())


def _header_digest(node: netCDF4.Dataset | netCDF4.Variable) -> str:
    """Hash what HDF5 does not guard: long attributes, and a variable's dimensions."""
    attributes = (np.asarray(value) for _, value in sorted(node.__dict__.items()))
    facts = [_digest(value) for value in attributes if value.nbytes > 2048]
    if isinstance(node, netCDF4.Variable):
        facts += [*node.dimensions, *map(str, node.shape)]
    return _digest(facts)


def _chunks(variable: netCDF4.Variable, lengths: list[int]) -> Iterator[Any]:
    variable.set_auto_maskandscale(False)
    variable.set_auto_chartostring(False)
    slices = (
        [slice(start, start + length) for start in range(0, size, length)]
        for size, length in zip(variable.shape, lengths, strict=True)
    )
    for region in itertools.product(*slices):
        faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True)
        yield variable[region or ...]


def _read_group(group: netCDF4.Dataset, unread: dict[str, Any]) -> None:
    """Read a group and those below it, and take each out of the manifest ``unread``."""
    header, _, entries = unread.pop(group.path, (None, None, {}))
    if header not in (None, _header_digest(group)):
        raise OSError(f"the group {group.path} does not match its digest")
    for name, (_, _, header, lengths, digests) in entries.items():
        variable = group[name]
        found = map(_digest, _chunks(variable, lengths))
        if _header_digest(variable) != header or list(found) != digests:
            raise OSError(f"{name} does not match its digest; editing does this too")
    for variable in (v for name, v in group.variables.items() if name not in entries):
        _header_digest(variable)  # This reads its attributes.
        if not isinstance(lengths := variable.chunking(), list):
            if variable.dtype is not str:
                continue  # Numbers in one piece have no index or checksum that could fail.
            lengths = [1024] * variable.ndim
        for _ in _chunks(variable, lengths):
            pass
    for child in group.groups.values():
        _read_group(child, unread)


def _require_whole_netcdf3(path: str) -> None:
    """Raise if a variable reaches past the end of the file, where the C library reads zeros."""
    from scipy.io import netcdf_file

    netcdf_file(path, mmap=True).close()


def _main(path: str) -> None:
    faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True)
    netCDF4.set_chunk_cache(0)  # Each chunk is read once.
    with netCDF4.Dataset(path) as root:
        if root.file_format in ("NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET"):
            _require_whole_netcdf3(path)
        has_digests = bool(unread := manifest(root))
        _read_group(root, unread)
    if unread:
        raise OSError(f"the group {min(unread)} is lost")
    print(has_digests)


def verify(path: Path) -> bool:
    """Raise ChildProcessError if a file cannot be read whole. Return whether it has digests."""
    # A notebook's path holds "", by which the child would import files that lie beside the data.
    folders = [str(folder) for folder in sys.path if folder]
    child = subprocess.run(
        [sys.executable, "-P", "-W", "ignore", __file__, path],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(folders)},
        capture_output=True,
        check=False,
    )
    if child.returncode:
        errors = child.stderr.decode(errors="replace")
        raised = errors.startswith("Traceback")
        raise ChildProcessError(errors.splitlines()[-1] if raised else "HDF5 crashed or hung on it")
    return b"True" in child.stdout


if __name__ == "__main__":
    _main(sys.argv[1])
