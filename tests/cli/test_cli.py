"""The ``dirconv`` command, in this process where that is enough."""

import errno
import functools
import re
import sys
import timeit
import types

import pandas as pd
import processes
import pytest
import xarray as xr
from processes import DIRCONV
from typer.testing import CliRunner

import dirconv_xr as dc
from dirconv_xr import cli
from dirconv_xr.cli import running
from dirconv_xr.io.shipped import shipped
from dirconv_xr.values.errors import BadTypeError


@pytest.fixture
def dirconv(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*arguments):
        result = CliRunner().invoke(cli.app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return call


@pytest.mark.slow
def test_the_main_job(dirconv, tmp_path, simulated):
    text = dirconv("studies", "figure2").replace("count = 32", "count = 4")
    (tmp_path / "mine.toml").write_text(text.replace("Figure 2:", "[red]Figure 2:"), "utf-8")
    output = dirconv("run", "mine.toml")
    assert sum(setting.stochastic for setting, _ in simulated) == 8
    assert "[red]Figure 2:" in output
    assert "log-log slope" in output
    assert "Theorem 5's lower bound as printed fails" in output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mine.nc", "mine.toml"]
    assert "rates, rates/variance_shares, claims, violations, figures" in dirconv("info", "mine.nc")
    both = (output + dirconv("report", "mine.nc", "-o", "page", "--quiet")).splitlines()
    assert len(both) <= 25
    assert max(map(len, both)) <= 100
    assert dirconv("report", "mine.nc", "-o", "page").splitlines()[:-1] == both[1:-2]
    assert {".png", ".csv", ".html"} == {path.suffix for path in (tmp_path / "page").iterdir()}


@pytest.mark.slow
def test_shards_with_a_store_merge_into_the_whole_study(dirconv, tmp_path, simulated, no_figures):
    for name, seeds in (("a.toml", [0, 1]), ("b.toml", [2])):
        dirconv("run", processes.study(tmp_path, seeds, name=name), "--store", "kept")
    dirconv("merge", "b.nc", "a.nc", "-o", "both.nc")
    simulated.clear()
    assert "Reused 6 of 6 runs" in dirconv("run", "both.nc", "--store", "kept")
    assert not any(setting.stochastic for setting, _ in simulated)
    whole = dc.read_study(processes.study(tmp_path, 3)).compute()
    for name in ("both.nc", "both_again.nc"):
        xr.testing.assert_equal(dc.load(name), whole)


def test_a_dry_run_prints_the_cost_and_touches_nothing(dirconv, tmp_path, simulated):
    output = dirconv("run", "figure2", "--dry-run", "--workers", "1")
    assert "64 runs, a file of about" in output
    assert "estimated time" in output
    assert not simulated
    assert not list(tmp_path.iterdir())


def test_a_dry_run_gives_every_script_a_time_and_runs_none(dirconv, tmp_path, simulated):
    for name in (name for name, path in shipped().items() if path.suffix == ".py"):
        assert re.search(r"estimated time of \d:\d\d:\d\d", dirconv("run", name, "--dry-run"))
    assert not simulated
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("study", ["figure2", "coverage"])
def test_a_dry_run_allows_for_a_slow_processor(dirconv, monkeypatch, study):
    def said(probe_seconds):
        monkeypatch.setattr(timeit, "repeat", lambda *_, **__: [1.0, probe_seconds])
        clock = re.search(r"\d:\d\d:\d\d", dirconv("run", study, "--dry-run")).group()
        return pd.Timedelta(clock).total_seconds()

    assert said(4e-3) == pytest.approx(4 * said(1e-3), rel=0.02)
    assert said(1e-9) == said(1e-6) > 0


@pytest.mark.slow
def test_the_shipped_studies_are_listed_and_a_script_runs(dirconv, tmp_path):
    listing = dirconv("studies")
    assert all(name in listing for name in ("figure1", "figure2", "rates"))
    dirconv("run", "figure1")
    assert list((tmp_path / "figure1").glob("*.png"))


@pytest.mark.parametrize(
    ("study", "options", "message"),
    [
        ({"seeds": 10_000, "steps": 10**9, "batch": 10**6}, [], "days of processor time"),
        ({}, ["-o", "missing/out.nc"], "does not exist"),
        ({}, ["-o", "study.toml"], "would replace the study file"),
        ({}, ["--workers", "2", "--scheduler", "x"], "not both"),
        ({}, ["--scheduler-file", "x", "--scheduler", "x"], "not both"),
    ],
)
def test_a_hopeless_run_is_refused_at_once(dirconv, tmp_path, simulated, study, options, message):
    with pytest.raises(ValueError, match=message):
        dirconv("run", processes.study(tmp_path, **study), *options)
    assert not simulated


def test_a_study_past_the_free_disk_is_refused(dirconv, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda path: types.SimpleNamespace(free=10**6))
    with pytest.raises(ValueError, match=r"needs .* of disk"):
        dirconv("run", "figure2")


def test_a_users_script_is_never_run(dirconv, tmp_path):
    (tmp_path / "figure1.py").write_text("open('ran', 'w')")
    with pytest.raises(ValueError, match="not a study file"):
        dirconv("run", "figure1.py")
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_a_mistake_is_a_message_and_status_2(tmp_path):
    status, output = processes.finished([*DIRCONV, "run", "figur2"], tmp_path)
    assert status == 2
    assert output.startswith("error: unknown study 'figur2'; did you mean 'figure2'?")


@pytest.mark.parametrize("command", ["run", "report", "info", "merge"])
def test_a_missing_argument_shows_the_usage(command):
    result = CliRunner().invoke(cli.app, [command])
    assert (result.exit_code, "Usage:" in result.output) == (2, True)


@pytest.mark.slow
@pytest.mark.filterwarnings("error:overflow")
def test_a_flow_to_the_end_of_floats_gives_a_result(dirconv, tmp_path):
    (tmp_path / "far.toml").write_text('model = "linear"\nmethod = {kind = "flow", until = 1e308}')
    assert "Saved far.nc" in dirconv("run", "far.toml")
    assert dc.load("far.nc").time[-1] == 1e308


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (BadTypeError("the cause"), 2),
        (OSError(errno.ENOSPC, "the cause"), 2),
        (ConnectionError("the cause"), 2),
        (ValueError("the cause"), 1),
        (TypeError("the cause"), 1),
        (EOFError("the cause"), 1),
        (OSError(errno.EBADF, "the cause"), 1),
    ],
    ids=repr,
)
def test_only_a_bug_shows_its_traceback(tmp_path, monkeypatch, capsys, error, status):
    def fail(*arguments):
        raise error

    monkeypatch.setattr(running.Options, "require_suited", fail)
    monkeypatch.setattr(sys, "argv", ["dirconv", "run", str(processes.study(tmp_path))])
    monkeypatch.setattr("signal.signal", lambda *arguments: None)
    monkeypatch.setattr("os._exit", sys.exit)
    with pytest.raises(SystemExit) as stop:
        cli.main()
    output = capsys.readouterr().err
    assert (stop.value.code, "Traceback" in output) == (status, status == 1)
    assert "the cause" in output


@pytest.mark.slow
def test_two_runs_with_one_output_both_end_well(dirconv, tmp_path, no_figures):
    study = processes.study(tmp_path)
    # The slower job has opened the store, and computes only after the other has ended.
    code = processes.WITHOUT_FIGURES + (
        "import os, time; from dirconv_xr.cli import main, running\n"
        "summarise = running._summarise\n"
        "def later(*arguments):\n"
        "    open('waits', 'w').close()\n"
        "    while os.path.exists('waits'): time.sleep(0.01)\n"
        "    summarise(*arguments)\n"
        "running._summarise = later; main()"
    )
    with processes.started([sys.executable, "-c", code, "run", study], tmp_path) as slower:
        processes.wait_until((tmp_path / "waits").exists, slower)
        dirconv("run", study)
        assert list(tmp_path.glob("study.nc.store/*/*/*.arrays"))
        (tmp_path / "waits").unlink()
        output, _ = slower.communicate(timeout=300)
    assert slower.returncode == 0, output
    assert sorted(path.name for path in tmp_path.iterdir()) == ["study.nc", "study.toml"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_progress_bar(monkeypatch):
    import os
    import pty

    from dirconv_xr.cli import terminal

    screen, device = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    with open(device, "w", encoding="utf-8") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stream)
        with terminal.progress_bar() as update:
            update("runs", 3, 16)
        assert b"3/16" in os.read(screen, 65_536)
    os.close(screen)


def test_summary_options_are_checked_before_the_run(dirconv, tmp_path):
    study = processes.study(tmp_path)
    study.write_text(study.read_text() + '[summary]\nlaw = "strechted"')
    with pytest.raises(ValueError, match=r"at summary: .*did you mean 'stretched'"):
        dirconv("run", study, "--dry-run")


@pytest.mark.slow
def test_the_audit_prints_both_forms_of_a_corrected_statement(dirconv, monkeypatch):
    from dirconv_xr.auditing import audit

    monkeypatch.setattr(audit, "audit", functools.partial(audit.audit, cases=1))
    output = dirconv("audit")
    assert re.search(r"Theorem 1 +printed +holds", output)
    assert re.search(r"Theorem 6 +printed +violated", output)
    assert re.search(r"Theorem 6 +corrected +holds +\d+/\d+ +\S", output)
