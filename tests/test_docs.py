"""The manual's examples print what it shows, and its links lead somewhere.

`make pictures` writes the output anew.
"""

import importlib.util
import math
import re
import runpy
import shlex
from decimal import Decimal
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
import typer.main
from typer.testing import CliRunner

import dirconv_xr as dc
from dirconv_xr import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
MAKE = runpy.run_path(str(ROOT / "docs" / "pictures" / "make.py"))
EXAMPLE, PICTURE = MAKE["EXAMPLE"], MAKE["PICTURE"]
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e[-+]\d+)?)")


def blocks(page, language):
    text = page.read_text(encoding="utf-8")
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def pages_with(language):
    return pytest.mark.parametrize(
        "page", [page for page in PAGES if blocks(page, language)], ids=name_of
    )


def agrees(shown, printed):
    """Whether the words are the same, and each number is within 2% or one in its last decimal."""
    shown, printed = (NUMBER.split(text) for text in (shown, printed))
    if [part.split() for part in shown[::2]] != [part.split() for part in printed[::2]]:
        return False
    return all(
        math.isclose(float(old), float(new), rel_tol=0.02, abs_tol=1.01 * last_decimal(old, new))
        for old, new in zip(shown[1::2], printed[1::2], strict=True)
    )


def last_decimal(*numbers):
    exponent = min(Decimal(number).as_tuple().exponent for number in numbers)
    return 10.0**exponent if exponent < 0 else 0


@pytest.mark.parametrize(
    ("printed", "same"),
    [
        ("noise  7   -0.03 [2310, 1.2e-05]", True),
        ("noise 7 -0.02 [2300, 1.3e-05]", True),
        ("holds 7 -0.02 [2300, 1.2e-05]", False),
        ("noise 8 -0.02 [2300, 1.2e-05]", False),
        ("noise 7 0.02 [2300, 1.2e-05]", False),
        ("noise 7 -0.02 [2400, 1.2e-05]", False),
        ("noise 7 -0.02 [2300, 1.2e-06]", False),
        ("noise 7 nan [2300, 1.2e-05]", False),
        ("", False),
    ],
)
def test_output_may_differ_only_as_processors_do(printed, same):
    assert agrees("noise 7 -0.02 [2300, 1.2e-05]", printed) == same


@pytest.mark.slow
@pages_with("python")
def test_examples_print_and_draw_what_the_page_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "example"}
    for code, output in EXAMPLE.findall(text):
        if "import torch" in code and not importlib.util.find_spec("torch"):
            continue  # Only CI has to download it.
        exec(compile(code, page.name, "exec"), namespace)
        printed, shown = capsys.readouterr().out, "\n".join(output.splitlines()[2:-1])
        assert agrees(shown, printed), f"{code}\nprints\n{printed}\nand not\n{shown}"
    plt.close("all")
    drawn = {Path(link).name for link in PICTURE.findall(text)} - {"latex.png"}
    assert drawn <= {path.name for path in tmp_path.iterdir()}


@pytest.mark.slow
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


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists(), target


def test_the_site_has_a_page_for_each_public_name():
    listed = (ROOT / "docs" / "api.rst").read_text(encoding="utf-8")
    names = {*dc.__all__, *dc.plot.__all__, *dc.extend.__all__}
    assert names <= set(re.findall(r"\w+", listed))
