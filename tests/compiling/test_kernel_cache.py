"""The kernel cache, with real processes and small kernels in a copy of the package."""

import json
import os
import shutil
import sys
from pathlib import Path

import numba
import numpy as np
import processes
import pytest

from dirconv_xr.compiling import elementary, fingerprint, jit, kernel_cache, numba_internals

# As the activations are: closures of one name and signature, reached through NamedTuples.
KERNELS = """
from collections import namedtuple
import numba
from .compiling.compiled import dispatched
from .compiling.jit import allocating
from .factors import DOUBLE

def define(name, factor):
    @numba.njit
    def scale(x):
        for _ in range(int(x) - 1):  # Never runs, but is too long to inline: the name is linked.
            print(x, x, x, x, x, x, x, x, x, x, x, x)
        return factor * x
    record = globals()[name] = namedtuple(name, "unused")
    def apply_factor(self, x):
        return scale(x)
    record.apply_factor = apply_factor
    return record(0)

double, triple = define("Double", DOUBLE), define("Triple", 3.0)
apply_factor = dispatched(Double.apply_factor)

@allocating
def apply(records, x):
    return apply_factor(records[0], x)

def show(*records):
    print(*(apply((record,), 1.0) for record in records), "hits", len(apply.entry.stats.cache_hits))
"""
PAUSE_BEFORE_RENAME = """
import os, sys, time
def pause(event, arguments):
    if event == "os.rename" and str(arguments[0]).endswith(".partial"):
        open("{0}.waits", "w").close()
        while not os.path.exists("{0}.go"):
            time.sleep(0.01)
sys.addaudithook(pause)
"""
CACHE = {"NUMBA_CACHE_DIR": "cache", "PYTHONDONTWRITEBYTECODE": "1"}


@pytest.fixture
def folder(tmp_path):
    for package in ("compiling", "values"):
        shutil.copytree(fingerprint.PACKAGE / package, tmp_path / "dirconv_xr" / package)
    for name, text in {"__init__": "", "kernels": KERNELS, "factors": "DOUBLE = 2.0"}.items():
        (tmp_path / "dirconv_xr" / f"{name}.py").write_text(text)
    return tmp_path


def command(code):
    return [sys.executable, "-c", f"from dirconv_xr.kernels import *\n{code}"]


def python(code, folder, **environment):
    status, output = processes.finished(command(code), folder, CACHE | environment)
    assert status == 0, output
    return output.strip()


@pytest.mark.slow
def test_processes_that_write_at_once_never_cross_their_kernels(folder):
    first, second = (
        command(f"{PAUSE_BEFORE_RENAME.format(name)}show({name})") for name in ("double", "triple")
    )
    with (
        processes.started(first, folder, CACHE) as double,
        processes.started(second, folder, CACHE) as triple,
    ):
        processes.wait_until((folder / "double.waits").exists, double)
        processes.wait_until((folder / "triple.waits").exists, triple)
        for name, process in (("triple", triple), ("double", double)):
            (folder / f"{name}.go").touch()
            assert process.wait(timeout=300) == 0
    assert python("show(double, triple)", folder) == "2.0 3.0 hits 2"

    one, other = (folder / "cache" / "kernels").iterdir()
    other.write_bytes(one.read_bytes())  # Whole, but another kernel's.
    one.write_bytes(b"")
    assert python("show(double, triple)", folder) == "2.0 3.0 hits 0"


@pytest.mark.slow
def test_the_process_that_compiles_gets_the_numbers_of_one_that_reads_the_cache(tmp_path):
    script = """
import dirconv_xr as dc
method = dc.SGD(0.001, 32, 300, optimizer=dc.Adam())
runs = dc.simulate(dc.Linear(), method, distribution=dc.Gaussian(), dimension=20, seed=range(8))
print(runs.norm.values.tolist())
"""
    cold, warm = (
        processes.finished([sys.executable, "-c", script], tmp_path, CACHE) for _ in range(2)
    )
    assert cold[0] == 0, cold[1]
    assert np.array_equal(json.loads(cold[1]), json.loads(warm[1]))


@pytest.mark.slow
def test_only_an_edit_to_a_kernels_sources_compiles_it_again(folder):
    assert python("show(double)", folder) == "2.0 hits 0"
    (folder / "dirconv_xr" / "compiling" / "threads.py").write_text("")
    # The second kernel is compiled from code that is no longer on disk, and must not be kept.
    edit = "open('dirconv_xr/factors.py', 'w').write('DOUBLE = 20.0')"
    output = python(f"show(double); {edit}; show(triple); apply((double,), 1)", folder)
    assert output.splitlines() == ["2.0 hits 1", "3.0 hits 1"]
    assert len(list((folder / "cache" / "kernels").iterdir())) == 1
    assert python("show(double)", folder) == "20.0 hits 0"


@pytest.mark.slow
def test_a_full_or_blocked_cache_means_compiling_and_nothing_is_kept_elsewhere(folder):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\nshow(double)\n"
    # A file where a folder should be stops root too, as permissions would not.
    blocked = "import os; os.rmdir('cache/kernels'); open('cache/kernels', 'w')\nshow(triple)"
    assert python(full + blocked, folder).splitlines() == ["2.0 hits 0", "3.0 hits 0"]
    assert not list(folder.rglob("*.nb?"))


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_cache, "FOLDER", tmp_path)
    monkeypatch.setattr(fingerprint, "edited", lambda path: False)
    return kernel_cache.KernelCache(elementary.exp.entry.py_func, {})


def test_each_processor_gets_its_own_code_and_no_damage_passes(cache, tmp_path):
    signature = (numba.float64,)
    cache.write(signature, "one", lambda: b"some\ncode")
    (file,) = tmp_path.iterdir()
    cache.write(signature, "other", lambda: b"other code")
    assert cache.read(signature, "one") == b"some\ncode"
    assert cache.read((numba.float32,), "one") is None
    whole = file.read_bytes()
    for at in range(len(whole)):
        for damaged in (whole[:at], whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]):
            file.write_bytes(damaged)
            assert cache.read(signature, "one") is None


def test_the_least_recently_used_files_go_when_the_cache_is_full(cache, tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_cache, "MOST_BYTES", 3500)
    for age, target in enumerate("abc"):
        cache.write((), target, lambda: bytes(1000))
        os.utime(max(tmp_path.iterdir(), key=os.path.getmtime), (age, age))
    assert cache.read((), "a")
    cache.write((), "d", lambda: bytes(1000))
    assert [target for target in "abcd" if cache.read((), target)] == ["a", "c", "d"]


def test_a_users_code_is_neither_saved_nor_loaded(cache, tmp_path, monkeypatch):
    from dirconv_xr.engines.gradients.fields import SampleField

    record = numba.types.NamedTuple([numba.float64] * len(SampleField._fields), SampleField)
    nested = (numba.types.Tuple([numba.int64, numba.types.UniTuple(record, 2)]),)
    cache.write(nested, "", lambda: b"ours")
    monkeypatch.setattr(SampleField, "from_user", True, raising=False)
    assert cache.read(nested, "") is None
    cache.write(nested, "", lambda: b"theirs")
    kernel_cache.KernelCache(python, {}).write((), "", lambda: b"theirs")
    assert [file.read_bytes()[-5:] for file in tmp_path.iterdir()] == [b"\nours"]


@pytest.mark.slow
def test_a_users_edited_class_runs_its_new_code_in_the_next_process(tmp_path):
    script = """
import dirconv_xr as dc

class Scaled(dc.extend.Optimizer):
    def transform(self, gradient, state, step):
        gradient[0] *= {}

data = dc.TrainingSet([[1, 0], [-1, 0]], [1, 0])
method = dc.GD(1, 1, optimizer=Scaled())
print(dc.simulate(dc.Linear(), method, distribution=data, initialization=[0, 0]).norm.values[-1])
"""
    for factor in (1, 2):
        command = [sys.executable, "-c", script.format(factor)]
        status, output = processes.finished(command, tmp_path)
        assert status == 0, output
        assert float(output) == pytest.approx(factor / 2)  # The logistic slope at 0 is 1/2.


def test_numba_still_numbers_symbols_and_names_processors_as_we_expect():
    compiled = jit.kernel(lambda: 1).entry
    compiled()
    (result,) = compiled.overloads.values()
    assert result.fndesc.uid > 2**32
    assert str(result.fndesc.uid) in result.fndesc.mangled_name
    processor = numba.config.CPU_NAME or numba_internals.llvmlite.binding.get_host_cpu_name()
    assert processor in numba_internals._target(result.target_context)


def test_the_sources_of_a_kernel_follow_its_imports():
    files = set(fingerprint.with_imports([Path(elementary.__file__)]))
    assert Path(jit.__file__) in files
    assert {file.parent.name for file in files} == {"compiling", "values"}
    with pytest.raises(RuntimeError, match="matches moved"):
        fingerprint.matching("moved/*.py")
