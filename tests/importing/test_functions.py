"""Lazy sweeps of users' own training functions."""

import dataclasses
import functools
import random
import threading
import time
import traceback
import types
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import oracles
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import interpolate, stats

import dirconv_xr as dc
from dirconv_xr.importing.function_blocks import Calls

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TIME, TARGET = np.arange(0, 60, 3), [3.0, 4.0]


def path(seed, rate):
    start = np.random.default_rng(seed).normal(size=2)
    return np.exp(-rate * TIME)[:, None] * start + TIME[:, None] * TARGET


LOCK = threading.Lock()


def locking(seed, rate):
    with LOCK:
        return path(seed, rate)


class Counted:
    """A training function that lists its calls, and fails where it is told to."""

    def __init__(self, fails_at=None):
        self.calls, self.fails_at = [], fails_at

    def __reduce__(self):  # A store then takes every instance for the same function.
        return Counted, ()

    def __call__(self, seed, rate):
        if (seed, rate) == self.fails_at:
            raise FloatingPointError("the loss is NaN")
        self.calls.append((seed, rate))
        return path(seed, rate)


def sweep(train=path, rates=(0.1, 0.2), **keywords):
    keywords = {"time": TIME, "target": TARGET, "seed": range(3)} | keywords
    return dc.from_function(train, {"rate": rates}, **keywords)


def test_the_runs_are_those_that_from_weights_gives():
    weights = [[path(seed, rate) for seed in range(3)] for rate in (0.1, 0.2)]
    weights = xr.DataArray(weights, dims=["rate", "seed", "time", "coordinate"])
    runs, expected = sweep().compute(), dc.from_weights(weights, TARGET, time=TIME)
    assert list(runs) == list(expected)
    for name in expected:
        xr.testing.assert_identical(runs[name].variable, expected[name].variable)
    assert_allclose(runs.angle[1, 2, 0], oracles.angle_between(path(2, 0.2)[0], TARGET))


def test_only_the_runs_selected_are_computed_and_each_once():
    runs = sweep(train := Counted())
    assert not train.calls
    runs.sel(rate=0.2, seed=[0, 2]).compute()
    assert sorted(train.calls) == [(0, 0.2), (2, 0.2)]


def test_a_store_is_extended_by_seeds_and_values_until_the_version_changes(tmp_path):
    first = sweep(train := Counted(), store=tmp_path, version=1, chunks={"seed": -1}).compute()
    train.calls.clear()
    more = sweep(train, (0.3, 0.2), seed=[2, 3], store=tmp_path, version=1).compute()
    assert sorted(train.calls) == [(2, 0.3), (3, 0.2), (3, 0.3)]
    xr.testing.assert_identical(more.sel(rate=0.2, seed=2), first.sel(rate=0.2, seed=2))
    train.calls.clear()
    turned = sweep(train, target=[1, 0], store=tmp_path, version=1).compute()
    assert not train.calls
    assert_allclose(turned.angle[0, 0], oracles.angle_between(path(0, 0.1), [1, 0]))
    sweep(train, store=tmp_path, version=2).compute()
    assert len(train.calls) == 6


def test_functions_and_labelled_values_that_share_a_store_are_told_apart(tmp_path):
    def constant(seed, level=0):
        return [level]

    def stored(train, **parameters):
        options = {"time": [0], "outputs": "loss", "store": tmp_path}
        return dc.from_function(train, parameters, **options).loss.values.item()

    assert [stored(functools.partial(constant, level=n)) for n in (1, 2)] == [1, 2]
    sizes = [
        functools.partial(lambda seed, kind: [kind().nbytes], kind=k) for k in (np.int8, np.int16)
    ]
    assert [stored(train) for train in sizes] == [1, 2]
    assert [stored(lambda seed: [3]), stored(lambda seed: [4])] == [3, 4]
    assert [stored(constant, level={"mine": n}) for n in (5, 6)] == [5, 6]


def read_from(holder, read):
    return functools.partial(lambda seed, holder, read: [read(holder)], holder=holder, read=read)


def made_by_a_factory(level):
    def train(seed):
        return [level]

    return train


class Trainer:
    def __init__(self, level):
        self.level = level

    def __call__(self, seed):
        return [self.level]

    def train(self, seed):
        return [self.level]


@dataclasses.dataclass(slots=True)
class Slots:
    level: int


@pytest.mark.slow
@pytest.mark.parametrize(
    "bind",
    [
        lambda n: read_from(np.append(np.zeros(5000), n), np.max),
        lambda n: read_from(jnp.array([n]), np.max),
        lambda n: read_from((np.zeros(2), np.array([n])), lambda pair: pair[1][0]),
        lambda n: read_from(types.SimpleNamespace(level=n), lambda config: config.level),
        lambda n: read_from(Path(str(n)), lambda path: int(path.name)),
        lambda n: read_from(functools.partial(abs, n), lambda call: call()),
        lambda n: read_from(np.dtype(f"i{n}"), lambda dtype: dtype.itemsize),
        lambda n: lambda seed, level=n: [level],
        made_by_a_factory,
        Trainer,
        lambda n: Trainer(n).train,
        lambda n: made_by_a_factory(np.int64(n)),
        lambda n: made_by_a_factory(np.array(n)),
        lambda n: read_from({"levels": [n]}, lambda config: config["levels"][0]),
        lambda n: read_from(Slots(n), lambda config: config.level),
        lambda n: read_from(xr.Dataset({"level": n}), lambda data: data.level.item()),
        lambda n: read_from(interpolate.CubicSpline([0, 1], [n, 0]), lambda spline: spline(0)),
    ],
)
def test_a_store_knows_a_function_by_what_is_bound_to_it(bind, tmp_path):
    options = {"time": [0], "outputs": "loss", "store": tmp_path}
    found = [dc.from_function(bind(n), {}, **options).loss.values.item() for n in (1, 2, 1)]
    assert found == [1, 2, 1]
    assert len(list(tmp_path.glob("functions/*"))) == 2


@pytest.mark.parametrize("output", ["val_loss", "angle"])
def test_a_series_that_is_only_sparse_has_not_diverged(output):
    def train(seed, rate):
        series = np.where((TIME % 15 == 0) & ((60, 20, 60)[seed] > TIME), 1 / (1 + TIME), np.nan)
        return np.where((seed == 2) & (TIME == 48), np.inf, series)

    runs = sweep(train, 0.1, target=None, outputs=output, missing="skip")
    assert runs.status.values.tolist() == ["ok", "ok", "diverged"]
    runs = sweep(train, 0.1, target=None, outputs=output)
    assert runs.status.values.tolist() == ["ok", "diverged", "diverged"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("output", "end", "status"),
    [
        ("likelihood", [-np.inf], "diverged"),
        ("likelihood", [np.inf, np.nan], "diverged"),
        ("likelihood", [-np.inf, 0.1], "ok"),
        ("likelihood", [np.nan] * 2, "ok"),
        ("likelihood", [np.nan] * 3, "as told"),
        ("log_gap", [-np.inf] * 3, "ok"),
        ("log_gap", [np.nan] * 3, "as told"),
    ],
)
@pytest.mark.parametrize("missing", ["skip", "diverged"])
def test_a_series_ends_the_same_way_as_in_a_table(output, end, status, missing):
    status = missing.replace("skip", "ok") if status == "as told" else status
    series = np.array([0.5, np.nan, 0.4, 0.3, *end])
    time = np.arange(series.size)
    runs = dc.from_function(lambda seed: series, {}, time=time, outputs=output, missing=missing)
    frame, metrics = pd.DataFrame({"step": time, output: series}), {output} - {"log_gap"}
    table = dc.from_table(frame, metrics=metrics, missing=missing)
    assert [runs.status.values.item(), table.status.item()] == [status, status]


def test_a_claim_that_reads_c0_is_told_what_to_state():
    with pytest.raises(ValueError, match="State model, method and distribution"):
        dc.check(sweep(), dc.Claim("mine", lambda run: run.u0 + run.c0 * run.t)).compute()


def test_an_exception_names_its_run_and_finished_runs_are_kept(tmp_path):
    options = {"rates": [0.1], "store": tmp_path, "version": "a", "chunks": {"seed": -1}}
    with pytest.raises(FloatingPointError, match=r"Counted\(rate=0.1, seed=2\)") as raised:
        sweep(Counted(fails_at=(2, 0.1)), **options).compute()
    assert "the loss is NaN" in traceback.extract_tb(raised.tb)[-1].line
    sweep(train := Counted(), **options).compute()
    assert train.calls == [(2, 0.1)]


@settings(max_examples=8)
@given(st.integers(1, 3), st.integers(1, 4), st.permutations(["a", "depth", "b"]))
def test_every_call_lands_in_its_own_cell_whatever_the_chunks(along_a, along_seed, order):
    values = {"a": [3, 1, 2], "depth": [5, 4], "b": 7}
    runs = dc.from_function(
        lambda seed, a, depth, b: [seed, a, depth, b],
        {name: values[name] for name in order},
        time=range(4),
        outputs="echo",
        seed=[9, 6, 8, 0],
        chunks={"a": along_a, "seed": along_seed},
    ).compute()
    for step, name in enumerate(["seed", "a", "depth", "b"]):
        assert (runs.echo.sel(time=step) == runs[name]).all()


def test_values_of_any_kind_reach_the_function_and_their_labels_a_file(tmp_path):
    seen = []

    def train(**cell):
        seen.append(cell)
        return {"train/loss": [0.5], "ignored": None}

    parameters = {"clip": [None, 0.5], "nesterov": [True, False], "shape": {"deep": (8, 8)}}
    parameters |= {"kind": [np.tanh], "width": np.arange(2, 3), "steps": 10, "bias": False}
    runs = dc.from_function(train, parameters, time=[0], outputs=["train/loss"])
    dc.save(runs, tmp_path / "runs.nc")
    expected = {"clip": None, "nesterov": True, "shape": (8, 8), "kind": np.tanh, "width": 2}
    assert expected | {"steps": 10, "bias": False, "seed": 0} in seen
    assert type(seen[0]["width"]) is type(seen[0]["seed"]) is int
    with dc.load(tmp_path / "runs.nc") as loaded:
        xr.testing.assert_identical(loaded, runs)
        assert loaded.train_loss.sel(clip="None", nesterov=True, kind="tanh").values.item() == 0.5


def test_priors_are_drawn_as_simulate_draws_them_and_shards_merge():
    laws = {"learning_rate": stats.loguniform(0.01, 0.1), "batch_size": stats.randint(1, 99)}

    def drawn(seeds, scale=1, version=None):
        def train(seed, learning_rate, batch_size, scale):
            return [learning_rate, len(range(batch_size))]

        options = {"time": [0, 1], "outputs": "echo", "seed": seeds, "version": version}
        return dc.from_function(train, laws | {"scale": scale}, **options)

    runs = drawn(range(4)).compute()
    simulated = dc.simulate(dc.Linear(), dc.GD(laws["learning_rate"], 1), seed=range(4))
    assert_array_equal(runs.echo.T, [simulated.learning_rate, runs.batch_size])
    xr.testing.assert_identical(dc.merge([drawn([2, 3]), drawn([0, 1])]).compute(), runs)
    for other in (drawn([4], scale=2), drawn([4], version=2)):
        with pytest.raises(ValueError, match="not shards of one study"):
            dc.merge([runs, other])


@pytest.mark.parametrize(
    ("convert", "epsilon"),
    [(np.ndarray.tolist, 2**-52), (lambda w: [jnp.asarray(row, "bfloat16") for row in w], 2**-7)],
)
def test_the_resolution_follows_the_type_even_through_a_store(convert, epsilon, tmp_path):
    runs = sweep(lambda seed, rate: convert(path(seed, rate)), store=tmp_path, version=1)
    for _ in range(2):
        assert (runs.resolution == 4 * epsilon).all()


def test_weights_and_series_together_and_divergence():
    def train(seed, rate):
        weights, loss = path(seed, rate), 1 / (1 + TIME)
        weights[5, 0] = np.inf if seed == 1 else 1.0
        return {"weights": weights, "loss": np.where((seed == 2) & (TIME > 9), np.nan, loss)}

    runs = sweep(train, 0.1, outputs="loss").compute()
    assert runs.status.values.tolist() == ["ok", "diverged", "diverged"]
    assert runs.angle.count("time").values.tolist() == [20, 5, 20]
    assert_array_equal(runs.loss[0], 1 / (1 + TIME))


def test_an_output_may_give_the_direction():
    cosine = np.float32(1 - 0.5 * np.exp(-0.1 * TIME))
    runs = sweep(lambda seed, rate: {"cosine": cosine}, 1, target=None, outputs="cosine").compute()
    assert_allclose(runs.angle[0], np.arccos(cosine), rtol=1e-6)
    assert_allclose(runs.resolution, 1e-3, rtol=0.05)


@pytest.mark.parametrize(
    ("returned", "outputs", "message"),
    [
        (np.ones((19, 2)), None, r"shape \(20, 2\).*got \(19, 2\). If it stops early"),
        (np.ones((2, 20)), None, "Transpose"),
        (np.ones((20, 3)), None, r"target's; got \(20, 3\)"),
        ([np.ones(2)] * 20, None, "same buffer"),
        ([["a", "b"]] * 20, None, "real numbers"),
        (None, None, "must return"),
        (np.ones((20, 2)), "loss", r"a dict of \['weights', 'loss'\]"),
        ({"weights": np.ones((20, 2))}, "loss", r"no 'loss', only \['weights'\]"),
        ({"weights": np.ones((20, 2)), "loss": 0.5}, "loss", r"shape \(20,\).*got \(\)"),
        ({"angle": np.full(20, 90)}, "angle", "from 0 to 3.1416; got 90"),
        ({"gap": np.ones(20), "norm": -np.ones(20)}, ["gap", "norm"], "from 0 to inf; got -1"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_result_is_named_with_its_run(returned, outputs, message):
    target = None if outputs in ("angle", ["gap", "norm"]) else TARGET
    runs = sweep(lambda seed, rate: returned, [0.5], seed=7, target=target, outputs=outputs)
    with pytest.raises((ValueError, TypeError), match=message) as raised:
        runs.compute()
    assert "(rate=0.5, seed=7)" in str(raised.value)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"train": 3}, "train must be a function"),
        ({"train": lambda rate: 0}, "cannot be called with rate, seed.*'seed'"),
        ({"parameters": {}}, "missing a required argument: 'rate'"),
        ({"parameters": [0.1]}, "parameters must be a dict"),
        ({"parameters": {"seed": [0, 1]}}, "as seed="),
        ({"parameters": {"rate": [1, 1.0]}}, "repeats 1"),
        ({"parameters": {"rate": []}}, "is empty"),
        ({"parameters": {"rate": {1, 2}}}, "has an order"),
        ({"parameters": {"rate": object()}}, "give it a label"),
        ({"parameters": {"rate": [stats.norm()]}}, "give it a label"),
        ({"parameters": {"rate": range(10**10)}}, "the limit is"),
        ({"time": 100}, "range"),
        ({"time": [3, 2]}, "increase"),
        ({"target": None}, "say what train returns"),
        ({"outputs": "angle"}, "weights give the direction"),
        ({"outputs": "rate"}, "both a parameter and an output"),
        ({"train": locking, "store": "unused"}, r"whether locking has changed.*lock \(in LOCK"),
        ({"seed": range(10**7), "parameters": {"rate": range(20)}}, "200,000,000 runs"),
        ({"thread_safe": "yes"}, "thread_safe must be"),
        ({"chunks": {"sead": 2}}, "did you mean 'seed'"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_arguments_are_refused_at_the_call(changes, message):
    good = {"train": path, "parameters": {"rate": 0.1}, "time": TIME, "target": TARGET}
    with pytest.raises((ValueError, TypeError), match=message):
        dc.from_function(**good | {"seed": [0]} | changes)


def losses(train, parameters=None, **keywords):
    keywords = {"time": [0], "outputs": "loss", "seed": range(3)} | keywords
    runs = dc.from_function(train, parameters or {}, **keywords)
    return runs.compute(scheduler="threads", num_workers=3).loss.values.ravel().tolist()


@pytest.mark.parametrize("generator", [random, np.random], ids=["random", "numpy"])
def test_a_global_seed_gives_the_numbers_of_a_plain_loop(generator):
    def train(seed):
        generator.seed(seed)
        time.sleep(0.01)
        return [generator.random()]

    assert losses(train) == [train(seed)[0] for seed in range(3)]


def test_thread_safe_calls_overlap():
    def train(seed, meeting):
        return [meeting.wait(60)]

    meeting = functools.partial(train, meeting=threading.Barrier(3))
    assert sorted(losses(meeting, thread_safe=True)) == [0, 1, 2]


def test_a_function_may_sweep_another():
    assert losses(lambda seed: [seed + sum(losses(lambda seed: [seed]))]) == [3, 4, 5]


class DotDict(dict):
    __getattr__ = dict.__getitem__


@pytest.mark.parametrize("extra", [None, LOCK], ids=["plain", "with a lock"])
@pytest.mark.parametrize("kind", [dict, DotDict, types.SimpleNamespace])
def test_no_call_sees_what_another_did_to_a_parameter(kind, extra):
    def train(seed, cfg):
        rates = cfg["lr"] if kind is dict else cfg.lr
        rates[0] /= 2
        return rates

    cfg = kind(lr=(rates := [1.0]), extra=extra)
    assert losses(train, {"cfg": {"mine": cfg}}) == [0.5] * 3
    assert losses(functools.partial(train, cfg=cfg)) == [0.5] * 3
    assert rates == [1.0]


@pytest.mark.parametrize(
    "edit",
    ["def train(seed): return [2]", "def helper(): return 2", "LEVEL = 2"],
    ids=["body", "helper", "global"],
)
def test_an_edit_gets_new_runs_and_a_restart_the_stored_ones(edit, tmp_path, monkeypatch):
    def notebook(*cells):
        scope = {"__name__": "__main__"}
        for cell in cells:
            exec(cell, scope)
        return scope["train"]

    cells = ["LEVEL = 1", "def helper(): return LEVEL", "def train(seed): return [helper()]"]
    assert losses(notebook(*cells), store=tmp_path) == [1] * 3
    assert losses(notebook(*cells, edit), store=tmp_path) == [2] * 3
    monkeypatch.delattr(Calls, "_call")
    assert losses(notebook(*(f"\n\n{cell}" for cell in cells)), store=tmp_path) == [1] * 3


def test_lazy_runs_refuse_an_edit_but_not_what_the_function_notes():
    level, log, cfg = 1, [], {"lr": 1}

    def train(seed, cfg):
        log.append(seed)
        return [level * cfg["lr"]]

    runs = dc.from_function(train, {"cfg": {"mine": cfg}}, time=[0], outputs="loss", seed=[0, 1])
    assert runs.loss.values.ravel().tolist() == [1, 1]
    log.clear()
    assert runs.loss.values.ravel().tolist() == [1, 1]
    level = 2
    with pytest.raises(ValueError, match="level has changed"):
        runs.compute()
    level, cfg["lr"] = 1, 2
    with pytest.raises(ValueError, match="dict has changed"):
        runs.compute()


def test_code_without_a_full_fingerprint_runs_without_a_store():
    assert_array_equal(sweep(locking).angle, sweep().angle)


def test_shards_of_different_code_do_not_merge():
    shards = [
        dc.from_function(Trainer(level).train, {}, time=[0], outputs="loss", seed=[level])
        for level in (1, 2)
    ]
    with pytest.raises(ValueError, match="not shards of one study"):
        dc.merge(shards)
