import re
import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from wordings import tables

import dirconv_xr as dc
from dirconv_xr.reporting.findings import findings_of
from dirconv_xr.summary.groups import Options, rates_of
from dirconv_xr.typesetting.tables import with_limits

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
        ((9e-5, 2e-7, 5.8e-4), "9.00e-5 [2.00e-7, 5.80e-4]"),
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
    assert list(frame) == ["estimate", "n_runs", "n_missing", "note"]
    assert dc.table(dc.compare(values[0, 0], values[1, 0]))["n_missing"].item() == 1
    with pytest.raises(ValueError, match="no estimate"):
        dc.table(values.to_dataset(name="x"))


def latex(alphabets=False):
    values = cells()
    results = [
        dc.interval(values, quantile=0.5),
        dc.compare(values[:, 0], values[:, 1]),
        dc.scaling(values, "rate"),
        dc.variance_shares(values),
        dc.best(values, "my_law"),
    ]
    if alphabets:
        codes = [*range(0x500), *range(0x2000, 0x2300), *map(ord, "下降🙂")]
        texts = ["".join(map(chr, codes[i : i + 40])) for i in range(0, len(codes), 40)]
        coords = {"text": texts, "seed": [0, 1]}
        results.append(dc.interval(xr.DataArray(np.ones((len(texts), 2)), coords)))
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
    (tmp_path / "t.tex").write_text(
        f"{head}\n{latex(alphabets=True)}\n\\end{{document}}", encoding="utf-8"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout


def test_latex_has_one_heading_real_minus_signs_and_notes_beneath(tmp_path):
    numbers = {"estimate": [-2e-5, 1.0], "low": [-3e-5, 0.5], "high": [-1e-5, np.inf]}
    result = xr.Dataset({name: ("learning_rate", values) for name, values in numbers.items()})
    result["note"] = "learning_rate", ["", "few runs, and 5% are tied"]
    dc.table(result.assign_coords(learning_rate=[1e-5, 1024])).to_latex(tmp_path / "t.tex")
    lines = (tmp_path / "t.tex").read_text().splitlines()
    assert lines[2] == r"learning rate & estimate & note \\"
    assert lines[4].startswith(r"$10^{-5}$ & $-2.0\times10^{-5}$ [$-3.0\times10^{-5}$, ")
    assert lines[5] == r"1024 & 1.00 [0.50, $\infty$] & (1) \\"
    assert lines[-1].endswith(r"(1)~Few runs, and 5{\%} are tied.\endgraf}")


def test_violations_are_cut_down_to_what_a_paper_prints():
    runs = dc.simulate(dc.Linear(4), dc.Flow(5), initialization=[0.6, -0.8], target=[0, 1])
    frame = dc.table(dc.violations(dc.check(runs, "theorem5_lower")))
    assert list(frame) == ["conclusion", "probability", "n_violations", "n_runs", "covered"]
    assert frame["conclusion"].to_dict() == {"printed": "violated", "corrected": "holds"}


def test_a_table_stays_text_when_a_dimension_is_moved_into_its_columns():
    column = dc.table(dc.interval(cells()))["estimate"]
    lines = column.unstack("rate").to_latex().splitlines()
    assert lines[2] == r"my law & rate 1e-05 & rate 0.01 \\"
    assert r"a{\_}b {\&}" in column.to_latex()
    assert any(line.startswith(r"a{\_}b {\&}") for line in lines)


@pytest.mark.parametrize("caption", [r"95% of $\theta$, 5\%", (r"95% of $\theta$, 5\%", "1%")])
def test_a_percent_sign_does_not_end_a_caption(caption):
    text = dc.table(dc.interval(cells())).to_latex(caption=caption)
    assert r"{95\% of $\theta$, 5\%}" in text
    assert not re.search(r"(?<!\\)%", text)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
@pytest.mark.parametrize("points", [10, 12])
def test_a_table_keeps_to_the_width_that_it_is_given(points, tmp_path):
    names = ["sign_teacher(flip=0.05)", "a long label " * 5, *LABELS[2:]]
    frame = dc.table(dc.interval(-cells().assign_coords(my_law=names)))
    tables = [
        frame.to_latex(width=3.25, caption="95% intervals"),
        frame.to_latex(width=3.25, longtable=True, caption="Long"),
        frame["estimate"].unstack("rate").to_latex(width=3.25),
        frame[["estimate", "n_runs"]].unstack("rate").to_latex(width=3.25),
    ]
    head = rf"\documentclass[{points}pt]{{article}}\usepackage{{booktabs,graphicx,longtable}}"
    head += r"\textwidth=3.25in \LTcapwidth=3in \begin{document}"
    (tmp_path / "t.tex").write_text("\n\n".join([head, *tables, r"\end{document}"]), "utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs poppler")
def test_notes_keep_to_the_width_and_the_type_of_their_table(tmp_path):
    result = xr.Dataset({"estimate": 1, "low": 0, "high": 2, "note": "a" + " estimate" * 30})
    head = r"\documentclass[12pt]{article}\usepackage{booktabs}\pagestyle{empty}\begin{document}"
    table = dc.table(result).to_latex(width=2)
    (tmp_path / "t.tex").write_text(f"{head}\n{table}\n\\end{{document}}", "utf-8")
    for command in ("pdflatex -interaction=nonstopmode t.tex", "pdftotext -bbox t.pdf"):
        subprocess.run(command.split(), cwd=tmp_path, capture_output=True, check=True, timeout=60)
    words = re.findall(r'xMin="(\S+)".*xMax="(\S+)".*>estimate<', (tmp_path / "t.html").read_text())
    left, right = np.array(words, float).T
    assert right.max() - left.min() <= 2 * 72
    assert np.ptp(right - left) < 0.1


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs poppler")
def test_a_wide_table_is_cut_into_blocks_and_keeps_its_type(tmp_path):
    values = xr.DataArray(np.arange(36.0).reshape(2, 6, 3), dims=["law", "rate", "seed"])
    frame = dc.table(dc.interval(values.assign_coords(law=["one", "two"]))).estimate.unstack("rate")
    tables = [frame.to_latex(width=3.25), frame.iloc[:, :1].to_latex(width=3.25)]
    head = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "t.tex").write_text("\n\n".join([head, *tables, r"\end{document}"]), "utf-8")
    for command in ("pdflatex -interaction=nonstopmode t.tex", "pdftotext -bbox t.pdf"):
        subprocess.run(command.split(), cwd=tmp_path, capture_output=True, check=True, timeout=60)
    page = (tmp_path / "t.html").read_text()
    left, right = np.array(re.findall(r'xMin="(\S+)".*xMax="(\S+)".*>two<', page), float).T
    assert left.size > 2
    assert np.ptp(right - left) < 0.1
    assert page.count(">rate<") == 6 + 1


def test_verdicts_show_both_forms_only_where_they_differ():
    runs = dc.simulate(dc.Linear(4), dc.Flow(1), initialization=[-0.8, -0.6])
    assert dc.table(dc.check(runs, "theorem5_lower")).verdict.tolist() == ["violated", "holds"]
    rises = dc.Claim("rises", lambda run: run.u0)
    assert dc.table(dc.check(runs, rises)).to_numpy().tolist() == [["holds", "∞"]]
    assert dc.table(dc.violations(dc.check(runs, rises))).conclusion.tolist() == ["holds"]


@pytest.mark.parametrize(("seeds", "text"), [(1, "not by 40"), (5, "not by 40"), (8, "∞ [40, ∞]")])
def test_runs_that_never_arrive_say_how_long_they_were_watched(seeds, text):
    steps = np.arange(1, 51)
    log = pd.concat(  # The first two runs are the shortest.
        pd.DataFrame({"seed": seed, "step": steps, "gap": 1 / steps})[: 50 if seed > 1 else 40]
        for seed in range(seeds)
    )
    runs = dc.from_table(log)
    found = dc.table(dc.interval(dc.hitting_time(runs, [0.1, 1e-3]).passage_time))
    assert found.estimate[0.1].startswith("10")
    assert found.estimate[1e-3] == text
    summary = findings_of({"rates": rates_of(runs, Options(gap=1e-3))})
    assert tables(summary)["hitting_times"].text["passage time"].item() == text


def test_a_width_is_checked():
    frame = dc.table(dc.interval(cells()))
    with pytest.raises(ValueError, match="inches"):
        frame.to_latex(width=234)


def test_a_law_is_printed_with_its_window_and_limits_with_what_they_bound():
    step = np.arange(1, 1001)
    rates = xr.DataArray([0.009, 0.01, 0.011], {"seed": range(3)})
    gaps = 0.5 * np.exp(-rates * xr.DataArray(step, {"step": step}))
    runs = dc.from_table(gaps.to_dataframe("gap").reset_index())
    free, held = (
        dc.table(dc.fit_rate(runs, "stretched", exponent, (100, 1000), "seed")).iloc[0]
        for exponent in (None, 1)
    )
    assert (held["law"], held["exponent"], held["window"]) == ("stretched", "1", "100 to 1000")
    assert held["rate"] == with_limits(0.01, *stats.ttest_1samp(rates, 0).confidence_interval())
    assert (free["rate"], "[" in free["exponent"], "[" in free["slope"]) == ("0.01", True, True)
    assert not {"floor", "intercept", "low"} & {*free.index}


def test_whole_numbers_get_no_decimals():
    assert with_limits(22891.0, 22884.0, 22899.0) == "22891 [22884, 22899]"
