import re
import shutil
import subprocess

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import dirconv_xr as dc
from dirconv_xr.analysis.ensemble.typesetting import with_limits

LABELS = ["a_b & 5% #1", r"\undefined{$x^2", "[0.6, -0.8]", "*θ<~>--"]


def cells():
    coords = {"my_law": LABELS, "rate": [0.01, 1e-5], "depth": [3], "seed": range(5)}
    values = xr.DataArray(np.random.default_rng(0).lognormal(size=(4, 2, 1, 5)), coords)
    values[0, 0, 0, 0] = np.nan
    return values


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((886.83, 884.21, 889.34), "886.8 [884.2, 889.3]"),
        ((1534.0, 928.0, 2051.0), "1530 [930, 2050]"),
        ((-0.0001, -0.31, 0.3), "0.00 [-0.31, 0.30]"),
        ((1.352e-5, 1.21e-5, 1.5e-5), "1.35e-5 [1.21e-5, 1.50e-5]"),
        ((581.5, 500.0, np.inf), "582 [500, ∞]"),
        ((2 / 3, np.nan, np.nan), "0.6667"),
        ((np.nan, np.nan, np.nan), "–"),
        ((12345.0, 12345.0, 12345.0), "12345 [12345, 12345]"),
    ],
)
def test_rounding_suits_the_interval(numbers, text):
    assert with_limits(*numbers) == text


@given(st.floats(-1e3, 1e3), st.floats(1e-3, 1e3), st.integers(-30, 30))
def test_rounding_moves_no_number_by_much_of_the_width(middle, half, power):
    numbers = np.array([middle, middle - half, middle + half]) * 10.0**power
    read = np.array(re.split(r" \[|, ", with_limits(*numbers)[:-1]), float)
    assert (np.abs(read - numbers) <= 0.051 * half * 10.0**power).all()


def test_the_index_is_what_varies_and_remarks_show_if_there_are_any():
    values = cells()
    found = dc.interval(values.chunk())
    frame = dc.table(found)
    assert frame.index.names == ["my_law", "rate"]
    cell = found.sel(my_law=LABELS[2], rate=1e-5).compute()
    expected = with_limits(*(cell[name].item() for name in ("estimate", "low", "high")))
    assert frame.loc[(LABELS[2], 1e-5), "estimate"] == expected
    assert list(frame) == ["estimate", "n_runs", "note"]
    assert dc.table(dc.compare(values[0, 0], values[1, 0]))["n_missing"].item() == 1
    with pytest.raises(ValueError, match="no estimate"):
        dc.table(values.to_dataset(name="x"))


def latex():
    values = cells()
    results = [
        dc.interval(values, quantile=0.5),
        dc.compare(values[:, 0], values[:, 1]),
        dc.scaling(values, "rate"),
        dc.variance_shares(values),
        dc.best(values, "my_law"),
    ]
    return (
        "\n".join(dc.table(result).to_latex() for result in results)
        + dc.table(results[0]).T.to_latex()
    )


def test_latex_escapes_labels():
    text = latex()
    assert r"a{\_}b {\&} 5{\%} {\#}1" in text
    assert text.isascii()
    assert not re.search(r"^[\[*]|\\undefined|\\multirow", text, re.MULTILINE)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles(tmp_path):
    head = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(f"{head}\n{latex()}\n\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout
