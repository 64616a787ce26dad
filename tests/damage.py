"""Seeded damage to a result file. ``python tests/damage.py FILE COUNT`` tallies the outcomes."""

import collections
import re
import sys
from pathlib import Path

import numpy as np

import dirconv_xr as dc
from dirconv_xr.io import reading


def damaged(whole, seed):
    """Flip a bit or zero a range: anywhere, in the index of chunks, or in the heap of strings."""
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


def contents(path):
    found = {}
    for group in (None, *reading.groups(path)):
        with dc.load(path, group) as data:
            found[group] = data.compute(scheduler="synchronous")
    return found


def outcome(path, expected):
    try:
        found = contents(path)
    except ValueError as error:
        return "named" if "damaged" in str(error) else repr(error)
    same = found.keys() == expected.keys() and all(found[g].identical(expected[g]) for g in found)
    return "intact" if same and reading.without_digests(path) == [] else "wrong"


def tally(path, seeds):
    expected, whole, counts = contents(path), path.read_bytes(), collections.Counter()
    for seed in seeds:
        (copy := path.with_name(f"damaged{seed}.nc")).write_bytes(damaged(whole, seed))
        counts[outcome(copy, expected)] += 1
        copy.unlink()
    return counts


if __name__ == "__main__":
    for name, count in sorted(tally(Path(sys.argv[1]), range(int(sys.argv[2]))).items()):
        print(name, count)
