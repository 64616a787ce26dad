"""Every example in the README and the manual runs, and every link leads somewhere."""

import ast
import importlib.util
import inspect
import operator
import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import typer.main
from typer.testing import CliRunner

import dirconv_xr as dc
from dirconv_xr import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=lambda page: page.name
    )


@pages_with("python")
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "example"}
    for block in blocks(page, "python"):
        if "import torch" in block and not importlib.util.find_spec("torch"):
            continue  # Only CI has to download it.
        exec(compile(block, page.name, "exec"), namespace)
    plt.close("all")


@pages_with("toml")
def test_study_files_pass_a_dry_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for block in blocks(page, "toml"):
        Path("study.toml").write_text(block, encoding="utf-8")
        assert dc.read_study("study.toml").log_gap.size
        result = CliRunner().invoke(cli.app, ["run", "study.toml", "--dry-run"])
        assert "estimated" in result.output, (block, result.exception)


@pages_with("sh")
def test_commands_use_real_options(page):
    commands = typer.main.get_command(cli.app).commands
    for line in "".join(blocks(page, "sh")).splitlines():
        words = shlex.split(line.partition(" > ")[0], comments=True)
        if words[:1] == ["dirconv"]:
            commands[words[1]].make_context(words[1], words[2:])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


def test_the_reference_gives_each_public_name_with_all_its_parameters():
    text = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    text = text.replace("**layout)", "ax=0, height=0, aspect=0, legend=0, sharey=0)")
    written = dict(re.findall(r"`([\w.]+)\(([^`]*)\)`", text))
    # A Run is handed to a claim's formulas, and never made by a user.
    for name in {*dc.__all__, *(f"plot.{name}" for name in dc.plot.__all__)} - {"Run"}:
        if callable(public := operator.attrgetter(name)(dc)):
            arguments = ast.parse(f"lambda {written[name]}: 0", mode="eval").body.args
            listed = [argument.arg for argument in arguments.args + arguments.kwonlyargs]
            assert listed == list(inspect.signature(public).parameters), name
