"""Seeded damage to a result file. ``python tests/damage.py FILE COUNT`` tallies the outcomes."""

import collections
import faulthandler
import functools
import re
import sys
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from pathlib import Path

import numpy as np
import xarray as xr

from dirconv_xr.io import reading

HANG_SECONDS = 60


def damaged(whole, seed):
    """Flip a bit or zero a range: anywhere, in HDF5's index of chunks, or in its strings."""
    rng, content = np.random.default_rng(seed), bytearray(whole)
    mark = (None, b"TREE", b"GCOL")[seed % 3]
    if mark:
        start = rng.choice([found.start() for found in re.finditer(mark, whole)])
        start += rng.integers(120 if mark == b"TREE" else 4096)
    else:
        start = rng.integers(len(whole))
    start = min(start, len(whole) - 1)
    if seed % 2:
        content[start] ^= 1 << rng.integers(8)
    else:
        stop = min(start + int(2 ** rng.uniform(0, 16)), len(whole))
        content[start:stop] = bytes(stop - start)
    return content


def parts(path):
    """Yield the groups, then each one's description and each of its variables, still unread."""
    yield "groups", xr.Dataset(attrs={"names": " ".join(names := reading.groups(path))})
    for group in ("/", *names):
        with reading.open_group(path, group) as data:
            yield group, data.drop_vars(data).assign_attrs(variables=" ".join(data))
            yield from (((group, name), data.variables[name]) for name in data)


def read(part):
    return part.compute(scheduler="synchronous")


@functools.cache
def contents(path):
    return {key: read(part) for key, part in parts(path)}


def outcome(path, original):
    """Read each variable on its own, so that one's error cannot hide another's wrong value."""
    expected, errors = contents(original), []
    faulthandler.dump_traceback_later(HANG_SECONDS, exit=True)
    try:
        for key, part in parts(path):
            try:
                if key not in expected or not read(part).identical(expected[key]):
                    return "wrong"
            except ValueError as error:
                errors.append(error)
        if reading.verify(path) != reading.verify(original):
            return "checksum lost"
    except ValueError as error:
        errors.append(error)
    finally:
        faulthandler.cancel_dump_traceback_later()
    unnamed = [repr(error) for error in errors if "damaged" not in str(error)]
    return min(unnamed, default="named" if errors else "right")


def tally(path, seeds):
    """Count the outcomes. The reader is another process, which a crash or a hang may end."""
    contents(path)  # Read once, for forked readers to inherit.
    whole, counts, reader = path.read_bytes(), collections.Counter(), ProcessPoolExecutor(1)
    for seed in seeds:
        (copy := path.with_name(f"damaged{seed}.nc")).write_bytes(damaged(whole, seed))
        try:
            counts[reader.submit(outcome, copy, path).result()] += 1
        except BrokenExecutor:
            counts[f"crash or hang at seed {seed}"] += 1
            reader = ProcessPoolExecutor(1)
        copy.unlink()
    reader.shutdown()
    return counts


if __name__ == "__main__":
    for name, count in sorted(tally(Path(sys.argv[1]), range(int(sys.argv[2]))).items()):
        print(name, count)
