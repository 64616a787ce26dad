"""Long work shows a bar in a terminal and in a notebook, and nowhere else."""

import io
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numba
import pytest

import dirconv_xr as dc
from dirconv_xr.sweep import progress


def runs():
    return dc.simulate(dc.Linear(), dc.Flow(1), seed=range(2), time=[0, 1], chunks={"seed": 1})


WORK = {
    "blocks 2/2": lambda path, **given: dc.save(runs(), path, **given),
    "runs 2/2": lambda path, **given: dc.summarize(runs(), path, **given).close(),
    "starts 32/32": lambda _, **given: dc.falsify(
        "theorem1", dc.Linear(), dc.Flow(1), max_starts=32, **given
    ),
}


@pytest.fixture
def impatient(monkeypatch, no_figures):
    monkeypatch.setattr(progress, "PATIENCE_SECONDS", 0)


def screen(monkeypatch, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    return stream


@pytest.mark.slow
@pytest.mark.parametrize("bar", WORK)
def test_a_terminal_shows_each_kind_of_work(monkeypatch, tmp_path, impatient, bar):
    stream = screen(monkeypatch, terminal=True)
    WORK[bar](tmp_path / "out.nc")
    stage, count = bar.split()
    assert stage in stream.getvalue()
    assert count in stream.getvalue()


@pytest.mark.parametrize(
    ("terminal", "choice", "patience"), [(False, None, 0), (True, False, 0), (True, None, 1e9)]
)
def test_a_log_a_refusal_or_brief_work_shows_nothing(monkeypatch, terminal, choice, patience):
    stream = screen(monkeypatch, terminal)
    with progress.reporting(choice, patience) as report:
        report("runs", 1, 2)
    assert not stream.getvalue()


@pytest.fixture
def outputs(monkeypatch):
    """Each output of a notebook, as the list of its frames."""
    outputs = []

    def html(table):
        return table._repr_mimebundle_(None, None)["text/html"]

    def display(table, display_id):
        outputs.append(frames := [html(table)])
        return SimpleNamespace(update=lambda table: frames.append(html(table)))

    shell = SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    return outputs


def test_a_notebook_has_one_output_that_ends_up_to_date(outputs, impatient):
    with progress.reporting(None) as report:
        for done in range(4):
            report("runs", done, 3)
    (frames,) = outputs
    assert "0/3" in frames[0]
    assert "3/3" in frames[-1]


def compile_on_another_thread():
    inner = numba.njit(lambda x: x + 1)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(numba.njit(lambda x: inner(x)), 1).result()


@pytest.mark.parametrize("begun", [False, True])
def test_a_notebook_says_at_once_that_it_compiles_and_then_no_longer(outputs, begun):
    with progress.reporting(None, patience=1e9) as report:
        if begun:
            report("runs", 0, 3)
        compile_on_another_thread()
        report("runs", 3, 3)
    (frames,) = outputs
    assert ["compiling" in frame for frame in frames] == [True] + [False] * (len(frames) - 1)
    assert "3/3" in frames[-1]


def test_a_terminal_says_at_once_that_it_compiles(monkeypatch):
    stream = screen(monkeypatch, terminal=True)
    with progress.reporting(None, patience=1e9) as report:
        report("runs", 0, 3)
        compile_on_another_thread()
    assert "compiling" in stream.getvalue()
    assert "compiling" not in stream.getvalue().rpartition("runs")[2]
