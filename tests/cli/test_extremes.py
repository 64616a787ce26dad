"""A study at the end of what floats allow still gives a result."""

import pytest
from typer.testing import CliRunner

import dirconv_xr as dc
from dirconv_xr import cli


@pytest.mark.slow
def test_a_flow_to_1e300_is_summarised_and_drawn(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    study = 'model = { kind = "linear" }\nmethod = { kind = "flow", until = 1e300 }'
    (tmp_path / "long.toml").write_text(study)
    result = CliRunner().invoke(cli.app, ["run", "long.toml"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    with dc.load("long.nc") as runs:
        assert (runs.status.values.item(), runs.time.values[-1]) == ("ok", 1e300)
