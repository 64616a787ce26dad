"""Real ``dask scheduler`` and ``dask worker`` processes."""

import contextlib
import importlib
import json
import os
import shutil
import socket
import sys
import types
from pathlib import Path

import cloudpickle
import dask.array
import dask.threaded
import distributed
import numpy as np
import processes
import pytest
import xarray as xr
from distributed.comm import CommClosedError
from processes import BRIEF_DIRCONV, DIRCONV
from threadpoolctl import threadpool_limits

import dirconv_xr as dc
from dirconv_xr.cli import running
from dirconv_xr.sweep import cluster as clusters
from dirconv_xr.sweep import streaming
from dirconv_xr.sweep.cluster import waiting_on
from dirconv_xr.sweep.dask_internals import active_client, after_each_task
from dirconv_xr.values.errors import BadValueError

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """A scheduler with one lasting worker, in a folder of its own."""
    folder = tmp_path_factory.mktemp("cluster")
    with processes.scheduler(folder) as (address, _), processes.worker(address, folder):
        yield address


@pytest.fixture
def client(cluster):
    with distributed.Client(cluster, timeout=60) as client:
        client.wait_for_workers(1, timeout=120)
        processes.wait_until(lambda: len(client.nthreads()) == 1)
        yield client


def test_threads_processes_and_the_cluster_give_identical_numbers(client, tmp_path):
    def skewed(rng, size, dimension):  # Not importable, as in a notebook.
        return rng.exponential(size=(size, dimension)) - 0.5

    laws = [dc.Sphere(), dc.StudentT(5), dc.Sampler(skewed, "skewed")]
    runs = dc.simulate(dc.Linear([1, 3]), dc.SGD(0.05, 37, 200), distribution=laws, seed=range(4))
    expected = runs.compute(scheduler="threads")
    with distributed.get_task_stream(client) as tasks:
        xr.testing.assert_identical(runs.compute(), expected)
    assert tasks.data
    dc.save(runs, tmp_path / "cluster.nc")
    with dc.load(tmp_path / "cluster.nc") as saved:
        xr.testing.assert_identical(saved.compute(scheduler="threads"), expected)
    with dask.config.set(scheduler="processes", num_workers=1):
        dc.save(runs, tmp_path / "processes.nc")
    with dc.load(tmp_path / "processes.nc") as saved:
        xr.testing.assert_identical(saved.compute(scheduler="threads"), expected)


def test_a_function_gives_identical_numbers_everywhere_and_resumes_on_the_cluster(client, tmp_path):
    calls, broken = tmp_path / "calls", tmp_path / "broken"

    def train(seed, scale):  # Not importable, as in a notebook.
        if seed == 2 and broken.exists():
            raise KeyError("no such layer")
        with calls.open("a") as file:
            file.write(".")
        return np.random.default_rng(seed).normal(1, scale, (5, 3))

    def runs(**keywords):
        recorded = {"time": range(5), "target": [1, 1, 1], "seed": range(3)}
        return dc.from_function(train, {"scale": [0.1, 0.2]}, **recorded, **keywords)

    expected = runs().compute(scheduler="threads")
    xr.testing.assert_identical(runs().compute(scheduler="processes", num_workers=1), expected)
    stored = runs(store=tmp_path / "store")
    calls.unlink()
    broken.touch()
    with pytest.raises(KeyError, match=r"train\(scale=0.1, seed=2\)") as raised:
        dc.save(stored.isel(scale=0), tmp_path / "runs.nc")
    assert raised.traceback[-1].name == "train"
    broken.unlink()
    dc.save(stored, tmp_path / "runs.nc")
    assert calls.read_text() == "." * 6
    with dc.load(tmp_path / "runs.nc") as saved:
        xr.testing.assert_identical(saved.compute(), expected)


def test_a_worker_never_computes_with_another_value_of_a_modules_variable(
    client, tmp_path, monkeypatch
):
    (tmp_path / "own_gain.py").write_text("GAIN = 1\ndef train(seed): return [GAIN]")
    client.run(lambda: sys.path.append(str(tmp_path)))
    monkeypatch.syspath_prepend(tmp_path)
    mine = importlib.import_module("own_gain")

    def computed(train):
        return dc.from_function(train, {}, time=[0], outputs="gain").gain.values.item()

    assert computed(mine.train) == computed(lambda seed: [mine.GAIN]) == 1
    mine.GAIN = 5
    for train in (mine.train, lambda seed: [mine.GAIN]):
        with pytest.raises(ValueError, match=r"own_gain\.GAIN is not the same on a worker"):
            computed(train)
    level = 1
    lazy = dc.from_function(lambda seed: [level], {}, time=[0], outputs="gain")
    level = 2
    try:
        found = lazy.gain.values.item()  # An older dask has packed the task before the edit.
    except ValueError as error:
        found = str(error)
    assert found == 1 or str(found).startswith("level has changed")


def test_a_pytorch_loop_gives_the_same_numbers_on_the_cluster(client, tmp_path):
    torch = pytest.importorskip("torch")

    def train(seed, optimizer):
        generator = torch.Generator().manual_seed(seed)
        w = torch.randn(3, generator=generator).requires_grad_()
        stepper, weights = optimizer([w], lr=0.1), []
        for _ in range(20):
            weights.append(w.detach().clone())
            x = torch.randn(16, 3, generator=generator)
            stepper.zero_grad()
            torch.nn.functional.softplus(-x[:, 0].sign() * (x @ w)).mean().backward()
            stepper.step()
        return weights

    grid = {"optimizer": [torch.optim.SGD, torch.optim.Adam]}
    options = {"time": range(20), "target": [1, 0, 0], "seed": range(2)}
    found = dc.from_function(train, grid, **options, store=tmp_path).compute()
    here = dc.from_function(train, grid, **options).compute(scheduler="threads")
    xr.testing.assert_identical(found, here)
    weights = torch.stack(train(1, torch.optim.Adam)).double()
    angle = torch.acos(weights[:, 0] / weights.norm(dim=1))
    np.testing.assert_allclose(found.angle.sel(optimizer="Adam", seed=1), angle)


def test_a_large_covariance_gives_the_same_bits_whatever_the_threads_of_blas(client):
    root = np.random.default_rng(0).normal(size=(300, 300))
    covariance = root @ root.T / 300 + np.eye(300)

    def runs():
        law = dc.Anisotropic(covariance)
        law.sample(np.random.default_rng(0), 1, 300)  # As a user might, to look at it.
        return dc.simulate(dc.Linear(), dc.SGD(0.05, 64, 5), distribution=law, time=[5])

    with threadpool_limits(1):
        on_workers = runs().compute()
    with threadpool_limits(4):
        xr.testing.assert_identical(runs().compute(scheduler="threads"), on_workers)


def test_dask_still_shows_its_client_and_reports_each_task(client):
    assert active_client() is client
    with dask.config.set(scheduler="threads"):
        assert active_client() is None
    seen = {}
    dask.threaded.get({"a": (abs, -1), "b": (str, "a")}, "b", **after_each_task(seen.__setitem__))
    assert seen == {"a": 1, "b": "1"}


def test_a_task_on_the_only_thread_can_save_and_summarize(client, tmp_path):
    runs = dc.simulate(dc.Linear(), dc.SGD(0.1, 4, 20), seed=range(4))

    def task():
        dc.save(runs, tmp_path / "saved.nc")
        dc.summarize(runs, tmp_path / "summary.nc").close()

    client.submit(task).result(timeout=240)
    for name in ("saved.nc", "summary.nc"):
        with dc.load(tmp_path / name) as saved, dask.config.set(scheduler="threads"):
            xr.testing.assert_equal(saved, runs.compute())


def test_workers_summarize_to_the_same_bits_and_are_sent_no_path(
    client, tmp_path, monkeypatch, simulated, no_figures
):
    sent, get = [], client.get

    def spying(graph, *arguments, **keywords):
        sent.append(cloudpickle.dumps(graph))
        return get(graph, *arguments, **keywords)

    def summary(**keywords):
        runs = dc.simulate(dc.Linear([1, 3]), dc.SGD(0.05, 37, 200), seed=range(4), **keywords)
        with dc.summarize(runs, tmp_path / "summary.nc") as tree:
            return tree.compute(scheduler="threads")

    monkeypatch.setattr(streaming, "active_client", lambda: client)
    monkeypatch.setattr(client, "get", spying)
    found = summary(chunks={"seed": 1})
    assert sent
    assert not any(tmp_path.name.encode() in graph for graph in sent)
    assert not simulated
    monkeypatch.setattr(streaming, "active_client", lambda: None)
    with dask.config.set(scheduler="threads"):
        xr.testing.assert_equal(found, summary())


def test_an_adaptive_cluster_starts_from_no_worker_and_is_found_by_its_file(
    tmp_path, capsys, no_figures
):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with distributed.LocalCluster(
        n_workers=0, threads_per_worker=1, processes=False, **options
    ) as adaptive:
        adaptive.adapt(minimum=0, maximum=1, interval="50ms", wait_count=20)
        file = tmp_path / "scheduler.json"
        file.write_text(json.dumps(adaptive.scheduler.identity()))
        running.run(str(processes.study(tmp_path)), tmp_path / "out.nc", None, file, None, False)
        assert adaptive.scheduler.n_tasks  # Its worker may have been retired again by now.
    assert "no worker yet" in capsys.readouterr().err
    assert (tmp_path / "out.nc").exists()


def test_a_block_that_kills_its_workers_is_a_plain_error(tmp_path, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES", "0")
    fatal = xr.Dataset({"x": ("x1", dask.array.ones(2))}).map_blocks(
        lambda block: os._exit(1) if block.x.size else block
    )
    with (
        processes.scheduler(tmp_path) as (address, _),
        processes.worker(address, tmp_path),
        distributed.Client(address, timeout=60),
        pytest.raises(OSError, match=r"1 worker\(s\) died .* the last at tcp://127.0.0.1"),
    ):
        dc.save(fatal, tmp_path / "out.nc")


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_tls_is_used_with_certificates_and_their_lack_is_named(tmp_path):
    cert, key = str(tmp_path / "cert.pem"), str(tmp_path / "key.pem")
    request = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=test"]
    assert processes.finished([*request, "-out", cert, "-keyout", key], tmp_path)[0] == 0
    options = ["--protocol", "tls", "--tls-ca-file", cert, "--tls-cert", cert, "--tls-key", key]
    with processes.scheduler(tmp_path, *options) as (address, _):
        with pytest.raises(BadValueError, match="needs certificates"):
            clusters.connect(address)
        assert active_client() is None
        tls = {"ca-file": cert, "client": {"cert": cert, "key": key}}
        configured = dask.config.merge(dask.config.get("distributed.comm.tls"), tls)
        with (
            dask.config.set({"distributed.comm.tls": configured}),
            clusters.connect(address) as one,
        ):
            assert one.scheduler_info()["address"].startswith("tls://")
        settings = {"tls_ca_file": cert, "tls_client_cert": cert, "tls_client_key": key}
        (tmp_path / "tls.json").write_text(json.dumps({"address": address} | settings))
        with clusters.connect(tmp_path / "tls.json") as other:
            assert other.scheduler_info()["address"] == address


@pytest.mark.parametrize("text", [None, "", "{", "[]", '{"address": 1}'])
def test_a_missing_or_wrong_scheduler_file_is_named(tmp_path, monkeypatch, text):
    monkeypatch.setattr(clusters, "FILE_SECONDS", 0)
    if text is not None:
        (tmp_path / "file.json").write_text(text)
    with pytest.raises(BadValueError, match=r"file\.json (within|is not a scheduler file)"):
        clusters.connect(tmp_path / "file.json")


def test_a_function_that_workers_cannot_import_is_a_plain_error(client, monkeypatch):
    module = types.ModuleType("only_on_the_client")
    exec("def draw(rng, size, d): return rng.normal(size=(size, d))", vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    runs = dc.simulate(dc.Linear(), dc.SGD(0.1, 4, 4), distribution=dc.Sampler(module.draw, "mine"))
    with pytest.raises(BadValueError, match=r"cannot load the simulation.*only_on_the_client"):
        runs.compute()
    assert len(client.nthreads()) == 1


def test_a_killed_client_and_a_killed_worker_lose_nothing(cluster, client, tmp_path):
    study = processes.study(tmp_path, seeds=16, steps=10_000, batch=1000)
    command = [*BRIEF_DIRCONV, "run", study, "-o", "out.nc", "--scheduler", cluster]

    def stored():
        return processes.stored_runs(tmp_path / "out.nc.store")

    with processes.worker(cluster, tmp_path) as doomed:
        client.wait_for_workers(2, timeout=120)
        with processes.started(command, tmp_path) as first:
            processes.wait_until(lambda: stored() >= 4, first)
        assert not (tmp_path / "out.nc").exists()
        with processes.started(command, tmp_path) as second:
            assert "32 runs" in second.stdout.readline()
            assert "Reused" in second.stdout.readline()
            processes.wait_until(lambda: all(client.processing().values()), second)
            doomed.kill()
            assert second.wait(timeout=300) == 0, second.stdout.read()
    with dc.load(tmp_path / "out.nc") as saved, dask.config.set(scheduler="threads"):
        xr.testing.assert_equal(saved, dc.read_study(study).compute())


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs /proc")
def test_workers_need_not_see_the_store(cluster, client, tmp_path, monkeypatch, capsys, no_figures):
    monkeypatch.chdir(tmp_path)
    store = Path("/proc/self/cwd/store")  # This path leads somewhere else in each process.
    running.run(str(processes.study(tmp_path)), None, None, cluster, store, False)
    assert "cannot resume" in capsys.readouterr().err
    assert (tmp_path / "study.nc").exists()


@pytest.mark.parametrize("flaw", ["no package", "other numerics"])
def test_an_unfit_worker_is_named(cluster, client, tmp_path, flaw):
    package = tmp_path / "dirconv_xr"
    shutil.copytree(Path(dc.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    if flaw == "no package":
        (package / "__init__.py").write_text("raise ModuleNotFoundError('no dirconv_xr')")
    else:
        with (package / "engines" / "ode.py").open("a") as file:
            file.write("_MOST_STEPS = 10\n")
    runs = dc.simulate(dc.Linear(), dc.Flow(1))
    with processes.worker(cluster, tmp_path, "--name", "unfit"):
        client.wait_for_workers(2, timeout=120)
        with pytest.raises(ValueError, match=r"worker at .* (cannot import|has the numerics)"):
            dc.save(runs, tmp_path / "out.nc")
        with pytest.raises(ValueError, match=r"a worker (cannot load|has the numerics)"):
            client.compute(runs.angle.data, workers=["unfit"]).result(timeout=120)
    assert not list(tmp_path.glob("*out.nc*"))


def test_an_unreachable_scheduler_is_a_clear_error(tmp_path, monkeypatch):
    monkeypatch.setattr(clusters, "CONNECT_SECONDS", 0.2)
    with contextlib.closing(socket.socket()) as reserved:
        reserved.bind(("127.0.0.1", 0))  # Ours, and not listening.
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(ConnectionError, match=f"cannot reach a dask scheduler at {address}"):
            running.run("figure2", tmp_path / "out.nc", None, address, None, False)


def test_losing_the_scheduler_is_a_clear_error(tmp_path):
    study = processes.study(tmp_path, seeds=128, steps=10_000, batch=1000)
    with (
        processes.scheduler(tmp_path) as (address, scheduler),
        processes.worker(address, tmp_path),
        processes.started(
            [*DIRCONV, "run", study, "--scheduler-file", "scheduler.json"], tmp_path
        ) as run,
    ):
        processes.wait_until(lambda: processes.stored_runs(tmp_path / "study.nc.store"), run)
        scheduler.kill()
        output, _ = run.communicate(timeout=120)
    assert run.returncode == 2
    assert "lost the connection to the scheduler" in output


def test_a_worker_is_given_a_training_set_once(client):
    X = np.random.default_rng(0).standard_normal((40, 2))
    data = dc.TrainingSet(X, X[:, 0] > 0)
    options = {"distribution": data, "seed": range(4), "chunks": {"seed": 1}, "time": [0, 20]}
    runs = dc.simulate(dc.Linear(), dc.GD(0.5, 20), **options)
    with distributed.get_task_stream(client) as stream:
        found = runs.margin_gap.compute()
    assert sum("training_inputs" in str(task["key"]) for task in stream.data) == 1
    xr.testing.assert_allclose(found, runs.margin_gap.compute(scheduler="synchronous"))


def test_a_request_that_fails_before_the_client_notices_is_a_lost_scheduler(client):
    with pytest.raises(ConnectionError, match="lost the connection"), waiting_on(client):
        raise CommClosedError("Stream is closed")
    with pytest.raises(OSError, match=r"^disk full$"), waiting_on(client):
        raise OSError("disk full")
