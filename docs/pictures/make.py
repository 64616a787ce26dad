"""Run the manual's examples, and make its pictures and printed output anew: `make pictures`.

A page gets each picture that it links to from the file of that name which its examples save, and
``latex.png`` from its LaTeX example. A text block right after an example gets what that prints.
Pages can be named as arguments; the default is all that have pictures or output.
"""

import contextlib
import io
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import matplotlib
from PIL import Image, ImageOps

DOCS = Path(__file__).resolve().parents[1]
EXAMPLE = re.compile(r"^```python\n(.*?)^```\n(\n```text\n.*?^```\n)?", re.MULTILINE | re.DOTALL)
LATEX = re.compile(r"^```latex\n(.*?)^```", re.MULTILINE | re.DOTALL)
PICTURE = re.compile(r"!\[.*?\]\((\S+?\.png)\)")
STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.fontsize": "small",
}
COLORS = 128  # A palette makes a file a third as large.


def run_examples(text: str) -> str:
    """Return the page with the output that its examples print now."""
    namespace = {"__name__": "example"}

    def run(example: re.Match[str]) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(example[1], namespace)
        output = re.sub(r" +\n", "\n", printed.getvalue())
        return f"```python\n{example[1]}```\n\n```text\n{output}```\n" if example[2] else example[0]

    return EXAMPLE.sub(run, text)


def typeset(source: str) -> None:
    """Compile a document into ``latex.png``, cropped to what is on its page."""
    Path("latex.tex").write_text(source.replace(r"\begin{doc", r"\pagestyle{empty}\begin{doc"))
    subprocess.run(["pdflatex", "-interaction=batchmode", "latex.tex"], check=True)
    subprocess.run(
        ["pdftoppm", "-png", "-singlefile", "-r", "160", "latex.pdf", "latex"], check=True
    )
    page = Image.open("latex.png").convert("RGB")
    ImageOps.expand(page.crop(ImageOps.invert(page).getbbox()), 12, "white").save("latex.png")


def refresh(page: Path) -> None:
    """Make one page's pictures and output."""
    text = page.read_text("utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        with matplotlib.rc_context(STYLE):
            page.write_text(run_examples(text), "utf-8")
        for source in LATEX.findall(text):
            typeset(source)
        for link in PICTURE.findall(text):
            picture = Image.open(Path(link).name).convert("RGB")
            picture.quantize(COLORS, Image.Quantize.FASTOCTREE).save(
                page.parent / link, optimize=True
            )


if __name__ == "__main__":
    matplotlib.use("Agg")
    every = [DOCS.parent / "README.md", *sorted(DOCS.rglob("*.md"))]
    for page in [Path(name).resolve() for name in sys.argv[1:]] or every:
        text = page.read_text("utf-8")
        if PICTURE.search(text) or any(output for _, output in EXAMPLE.findall(text)):
            print(page.name)
            refresh(page)
