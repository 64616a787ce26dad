import base64
import csv
import html.parser
import shutil
import subprocess

import numpy as np
import pytest
import xarray as xr

import dirconv_xr as dc
from dirconv_xr.reporting import wording
from dirconv_xr.reporting.findings import findings
from dirconv_xr.summary import gallery

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("error:constrained_layout not applied")]

TITLE = '</title><script>alert("$x$")</script> [red]'
LABELS = ["=1+1", "<script>$^$</script>", "-1.5", "@sum [red] " + "very long " * 20]


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    starts = {label: dc.Polar(1 + 0.5 * number) for number, label in enumerate(LABELS)}
    method, time = dc.SGD(0.1, 256, 200), range(0, 201, 5)
    runs = dc.simulate(
        dc.Linear(4), method, initialization=starts, seed=range(6), time=time, title=TITLE
    )
    path = tmp_path_factory.mktemp("result") / "study.nc"
    dc.summarize(runs, path, claims="theorem5_upper").close()
    return path


@pytest.fixture(scope="module")
def page(result):
    return dc.report(result, result.parent / "new" / "report")


def test_the_page_is_self_contained_with_findings_first(page, result):
    parsed = Page(page)
    assert not {"script", "link", "iframe", "a"} & {tag for tag, _ in parsed.tags}
    sources = [attributes["src"] for _, attributes in parsed.tags if "src" in attributes]
    embedded = {base64.b64decode(src.removeprefix("data:image/png;base64,")) for src in sources}
    assert embedded == {file.read_bytes() for file in page.parent.glob("*.png")} != set()
    assert all(png.endswith(b"IEND\xaeB`\x82") for png in embedded)
    order = ["Findings", "Claims", "Tables", "Claims", "More figures", "Parameters"]
    assert [text for text in parsed.texts if text in order] == order


def test_each_finding_is_beside_its_figure_and_that_figures_caption(page, result):
    with dc.load(result, "figures") as figures:
        captions = figures.caption.compute().to_series()
    _, *sections = html.unescape(page.read_text("utf-8")).split("<section>")
    expected = {"Slope": "convergence", "Theorem 5": "violations", "runs arrive": "hitting_time"}
    for section, (words, name) in zip(sections, expected.items(), strict=True):
        text, figure = section.partition("</section>")[0].split("<figure>")
        assert words in text
        assert f"{captions[name]} ({name}.png)" in figure


def test_titles_and_labels_stay_text(page):
    texts = Page(page).texts
    assert texts.count(TITLE) == 2
    assert ", ".join(LABELS).strip() in texts


def test_csv_files_hold_no_formula_and_keep_their_numbers(page, result):
    with (page.parent / "hitting_times.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert [row["initialization"] for row in rows] == ["'=1+1", *LABELS[1:3], f"'{LABELS[3]}"]
    with dc.load(result) as runs:
        expected = runs.log_gap.isel(time=-1).compute().median("seed")
    assert (expected < 0).any()
    np.testing.assert_allclose([float(row["final_log_gap_estimate"]) for row in rows], expected)


def test_a_figures_name_cannot_leave_the_folder(result, tmp_path):
    edited = tmp_path / "edited.nc"
    tree = xr.load_datatree(result)
    figures = tree["figures"].to_dataset(inherit=False).isel(figure=[0])
    tree["figures"] = figures.assign_coords(figure=["../escaped"])
    dc.save(tree, edited)
    dc.report(edited, tmp_path / "out")
    assert {file.name for file in tmp_path.iterdir()} == {"edited.nc", "out"}
    assert (tmp_path / "out" / "___escaped.png").exists()


def test_a_subset_saved_by_xarray_is_summarised_on_the_way(result, tmp_path, no_pixels):
    with dc.load(result) as runs:
        subset = runs.isel(initialization=0, time=slice(20)).compute()
    subset.attrs["summary_options"] = '{"restart": 200}'
    subset.to_netcdf(tmp_path / "subset.nc")
    before = (tmp_path / "subset.nc").read_bytes()
    page = dc.report(tmp_path / "subset.nc", tmp_path / "out")
    assert "lemma5_lower" in (page.parent / "violations.csv").read_text()
    assert {file.suffix for file in page.parent.iterdir()} == {".png", ".csv", ".html"}
    assert (tmp_path / "subset.nc").read_bytes() == before


def test_bad_paths_are_named(result, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.nc"):
        dc.report(tmp_path / "absent.nc", tmp_path / "out")
    with pytest.raises(ValueError, match="cannot make the folder"):
        dc.report(result, result)
    assert not list(tmp_path.iterdir())


def test_a_notebook_shows_the_page_and_nothing_else(page):
    parsed = Page(page)
    parsed.tags.clear()
    parsed.feed(page._repr_html_())
    ((tag, attributes),) = parsed.tags
    assert (tag, attributes["srcdoc"]) == ("iframe", page.read_text("utf-8"))
    assert page.parent._repr_html_() is None


@pytest.fixture(scope="module")
def for_paper(tmp_path_factory):
    folder, claim = tmp_path_factory.mktemp("paper"), dc.Claim("mine", lambda run: 0 * run.t - 1)
    starts = {label: dc.Polar(1 + 0.5 * number) for number, label in enumerate(LABELS)}
    runs = dc.simulate(dc.Linear(), dc.Flow(5), initialization=starts, time=range(6))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(gallery, "to_png", lambda picture: b"png")
        dc.summarize(runs.drop_vars("loss"), folder / "r.nc", claims=[claim]).close()
    with pytest.warns(UserWarning, match="bounds of 'mine' are only in its PNG"):
        return dc.report(folder / "r.nc", folder, formats=["PDF", "tex"]).parent


def test_figures_and_tables_are_also_written_for_a_paper(for_paper):
    def names(suffix):
        return {file.stem for file in for_paper.glob(f"*.{suffix}")}

    assert names("pdf") == names("png") - {"bounds_cosine", "bounds_gap"}
    assert names("tex") == names("csv")
    pdf = (for_paper / "convergence.pdf").read_bytes()
    assert pdf.startswith(b"%PDF")
    assert b"/Type3" not in pdf
    assert LABELS[3].strip().removeprefix("@sum") in (for_paper / "rates.tex").read_text("utf-8")
    with pytest.raises(ValueError, match="choose from: pdf, svg, tex"):
        dc.report(for_paper / "r.nc", for_paper, formats="docx")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_the_tables_compile(for_paper, tmp_path):
    body = "\n".join(file.read_text("utf-8") for file in for_paper.glob("*.tex"))
    head = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "t.tex").write_text(f"{head}\n{body}\n\\end{{document}}", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "t.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stdout
    assert "Overfull" not in done.stdout


def test_the_page_has_each_claims_worst_cases_and_latex_has_all(tmp_path, monkeypatch, no_pixels):
    starts = dc.Polar(np.linspace(0.2, 3, 30))
    runs = dc.simulate(dc.Linear(), dc.Flow(5), initialization=starts, time=range(6))
    # Only the last starts, which lie far from the target, break it.
    claims = ["theorem1", dc.Claim("mine", lambda run: 0 * run.t - 2)]
    dc.summarize(runs, tmp_path / "r.nc", claims=claims).close()
    found = findings(tmp_path / "r.nc")
    brief, full = (
        next(t.text for t in wording.tables(found, most) if t.name == "violations")
        for most in (24, None)
    )
    assert (len(brief), len(full)) == (24, 60)
    assert (brief.conclusion == "violated").sum() == (full.conclusion == "violated").sum() > 0
