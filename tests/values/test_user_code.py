"""A fingerprint changes with all that code can reach, and with nothing else."""

import json
import sys
import threading
import types

import numpy as np
import pandas as pd
import processes
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dirconv_xr.values.user_code import fingerprint

IMPORTS = "import collections, dataclasses, enum, functools, random, types, numpy as np\n"
# Each defines f, whose behaviour depends on the number written for X.
PROGRAMS = {
    "body": "def f(): return X",
    "global": "A = X\ndef f(): return [A for _ in 'a']",
    "helper": "def g(n): return g(n - 1) if n else X\ndef f(): return g(2)",
    "default": "def f(a=X): return a",
    "keyword default": "def f(*, a=X): return a",
    "function attribute": "def f(): return f.a\nf.a = X",
    "globals()": "A = X\ndef f(): return globals()['A']",
    "method": "class T:\n def __init__(s, a): s._a = a\n def m(s): return s._a\nf = T(X).m",
    "special method": "class T:\n def __call__(s): return X\nf = T()",
    "base class": "class B:\n @property\n def a(s): return X\nclass f(B): pass",
    "decorator": "class D:\n def __init__(s, g, a): functools.update_wrapper(s, g); s.a = a\n"
    " def __call__(s): return s.a\nf = D(lambda: 0, X)",
    "cached helper": "@functools.cache\ndef g(): return X\ndef f(): return g()\nf()",
    "compiled helper": "import numba\n@numba.njit\ndef g(): return X\ndef f(): return g()",
    "enum": "class E(enum.Enum):\n A = X\ndef f(): return E.A.value",
    "slots": "@dataclasses.dataclass(slots=True)\nclass C:\n a: int\n"
    "f = functools.partial(print, C(X))",
    "global generators": "from random import random, seed\nfrom numpy.random import randn\n"
    "def f(): return seed(X), random(), randn()",
    "cycle": "a = [X]; a.append(a)\ndef f(): return a",
} | {
    held: f"{setup}\nf = (lambda a: lambda: a)({held})"
    for setup, helds in {
        "N = types.SimpleNamespace": [
            *("np.int64(X)", "[X]", "[0.5] * 99 + [X]", "{'a': X}", "{'a', 'b', 'c', X}"),
            *("np.append(np.zeros(10**6), X)", "np.array([{'a': X}])", "np.array(X)"),
            *("np.ma.array([1, 2], mask=[X == 1, 0])", "np.random.default_rng(X)"),
            *("N(train=N(lr=X))", "collections.namedtuple('P', 'a')(X)"),
            *("collections.OrderedDict(a=X)", "dataclasses.make_dataclass('C', [('a', int, X)])"),
        ],
        "import pandas as pd, xarray as xr": [
            "xr.Dataset({'a': ('t', [X])}, {'t': [0]})",
            "pd.DataFrame({'a': [X], 'b': ['text']})",
        ],
        "from scipy import interpolate, sparse, stats": [
            *("interpolate.CubicSpline([0, 1], [0, X])", "stats.norm(X)", "sparse.eye(3) * X"),
        ],
        "import dirconv_xr as dc": ["dc.PowerSchedule(X, -0.5)"],
        "import jax, optax": [
            *("optax.linear_schedule(X, 0, 9)", "optax.adam(X)", "jax.random.key(X)"),
            *("jax.numpy.array([X], 'bfloat16')", "jax.jit(jax.grad(lambda w: X * w))"),
        ],
        "import torch; torch.manual_seed(X)": [
            "torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU())",
            "torch.utils.data.TensorDataset(torch.tensor([2**60 + X]))",
            "torch.Generator().manual_seed(X)",
        ],
    }.items()
    for held in helds
}


def source(name, number):
    return IMPORTS + PROGRAMS[name].replace("X", str(number))


def defined(text, file="cell"):
    scope = {"__name__": "__main__"}
    exec(compile(text, file, "exec"), scope)
    return scope["f"]


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_change_is_seen_and_a_new_file_or_line_is_not(name):
    if "torch" in PROGRAMS[name]:
        pytest.importorskip("torch")
    first = fingerprint(defined(source(name, 1)))
    assert fingerprint(defined("\n\n# moved\n" + source(name, 1), "another cell")) == first
    assert fingerprint(defined(source(name, 2))) != first


@pytest.mark.slow
def test_another_process_gets_the_same_fingerprints(tmp_path):
    pytest.importorskip("torch")
    texts = [source(name, 1) for name in PROGRAMS]
    script = f"""
import json
from dirconv_xr.values.user_code import fingerprint
scopes = [{{"__name__": "__main__"}} for _ in range({len(texts)})]
found = [exec(text, scope) or fingerprint(scope["f"]) for text, scope in zip({texts}, scopes)]
open("found.json", "w").write(json.dumps(found))
"""
    status, output = processes.finished([sys.executable, "-c", script], tmp_path)
    assert status == 0, output
    found = dict(zip(PROGRAMS, json.loads((tmp_path / "found.json").read_text()), strict=True))
    assert found == {name: fingerprint(defined(source(name, 1))) for name in PROGRAMS}


@pytest.mark.parametrize(
    ("text", "only_gain"),
    [
        ("import mine\ndef f(): return mine.GAIN", True),
        ("from mine import gain\ndef f(): return gain()", True),
        ("def f():\n from mine import gain\n return gain()", True),
        ("def f():\n import mine\n return mine.GAIN", False),
        ("import mine\ndef f(): return getattr(mine, 'GAIN')", False),
    ],
)
def test_the_users_other_modules_are_followed(text, only_gain, monkeypatch):
    monkeypatch.setitem(sys.modules, "mine", mine := types.ModuleType("mine"))
    exec("GAIN = OTHER = 1\ndef gain(): return GAIN", vars(mine))
    first = fingerprint(f := defined(text))
    mine.OTHER = 2
    assert (fingerprint(f) == first) == only_gain
    mine.OTHER, mine.GAIN = 1, 5
    assert fingerprint(f) != first


def test_reading_a_table_does_not_change_it():
    frame = pd.DataFrame({"a": [1.0, 2.0], "b": ["x", "y"], "c": pd.Categorical(["u", "v"])})
    data = frame[["a"]].to_xarray()
    first = fingerprint([frame, data])
    repr([frame.groupby("b").a.mean(), frame.describe(), frame.c.cat.codes, frame.to_numpy()])
    repr([data.sel(index=1), data.a.plot, data.a.mean(), data.indexes])
    assert fingerprint([frame, data]) == first


def test_a_library_counts_by_its_version(monkeypatch):
    first = fingerprint(f := defined(IMPORTS + "def f(): return np.random.rand()"))
    monkeypatch.setattr(np, "__version__", "99")
    assert fingerprint(f) != first


def test_parts_of_a_mapped_file_are_told_apart(tmp_path):
    np.save(tmp_path / "data.npy", np.arange(10**6) // 900_000)
    data = np.load(tmp_path / "data.npy", mmap_mode="r")
    assert fingerprint(data[:500_000]) != fingerprint(data[500_000:])
    assert fingerprint(data) == fingerprint(np.load(tmp_path / "data.npy", mmap_mode="r"))


@pytest.mark.parametrize("held", [threading.Lock(), (n for n in "a")], ids=["lock", "generator"])
def test_what_cannot_be_pickled_is_refused_by_name(held):
    def train():
        return held

    with pytest.raises(ValueError, match=r"whether train has changed.*\.held\), which cannot"):
        fingerprint(train)
    assert fingerprint(train, strict=False) != fingerprint(lambda: [held], strict=False)


DATA = st.recursive(
    st.sampled_from([None, 0, 1, True, 1.0, -0.0, 0.0, "", "1", b"", b"1"]),
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.text("ab"), inner),
    max_leaves=4,
)


@pytest.mark.slow
@given(st.lists(DATA, min_size=8))
def test_data_has_one_fingerprint_for_each_repr(items):
    assert len({fingerprint(item) for item in items}) == len({repr(item) for item in items})


def test_a_module_that_is_imported_by_a_computed_name_is_refused():
    def train(name):
        import importlib

        return importlib.import_module(f"configs.{name}").RATE

    with pytest.raises(ValueError, match="train imports by a name in a string; use an import"):
        fingerprint(train)
