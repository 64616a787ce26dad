"""`report`: a result file as figures, tables and one page."""

import base64
import contextlib
import html
import json
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from ..dataset import schema, training_sets
from ..io import reading
from ..io.paths import PathLike, as_path
from ..plot import labels
from ..plot.painting import DOTS_PER_INCH
from ..summary.groups import Options
from ..summary.networks import followed
from ..summary.summarize import summarize
from ..sweep.local import computed, locally
from ..values.errors import BadValueError, InputError
from . import for_papers, wording
from .findings import Findings, findings, stored_options

_FORMULA = re.compile(r"^(?=\s*[=+\-@]|[\t\r])(?![+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$)")
_MOST_LABELS = 12
_PIXELS_PER_INCH = 96


class Page(type(Path())):  # type: ignore[misc]
    """The path of a report, which a notebook shows as the page itself."""

    def _repr_html_(self) -> str | None:
        if self.suffix != ".html" or not self.is_file():  # Paths made from it are of its class.
            return None
        # A frame keeps the page's style out of the notebook, and needs no server.
        look = "width: 100%; height: 42rem; border: 1px solid #ddd; resize: vertical"
        page = html.escape(self.read_text("utf-8"))
        return f'<iframe title="report" sandbox style="{look}" srcdoc="{page}"></iframe>'


class _Image(NamedTuple):
    name: str
    caption: str
    png: bytes

    @property
    def base64(self) -> str:
        return base64.b64encode(self.png).decode()

    @property
    def width(self) -> int:
        """The width on a screen, from the PNG's header."""
        return int.from_bytes(self.png[16:20]) * _PIXELS_PER_INCH // DOTS_PER_INCH


def _images(path: Path) -> Iterator[_Image]:
    with reading.load(path, "figures") as lazy:
        group = computed(lazy)
    columns = (group[name].values for name in ("figure", "caption", "png", "n_bytes"))
    for name, caption, png, size in zip(*columns, strict=True):
        # The name comes from a file, and becomes a path.
        yield _Image(re.sub(r"\W", "_", name, flags=re.ASCII)[:80], caption, png[:size].tobytes())


def _write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""

    def inert(value: Any) -> Any:
        return _FORMULA.sub("'", value) if isinstance(value, str) else value

    text = frame.select_dtypes(exclude=["number", "bool"]).columns
    safe = frame.assign(**{name: frame[name].map(inert) for name in text})
    # Only the characters that end a line get a cell quoted, and a lone CR ends one in spreadsheets.
    safe.rename(columns=inert).to_csv(path, index=False, lineterminator="\r\n")


def _parameters(runs: xr.Dataset) -> dict[str, str]:
    def listed(values: Any) -> str:
        distinct = [labels.printable(value) for value in pd.unique(np.ravel(values))]
        if len(distinct) > _MOST_LABELS:
            return f"{len(distinct):,} values, from {distinct[0]} to {distinct[-1]}"
        return ", ".join(distinct)

    hidden = ["coordinate", "random", "neuron"]
    if "distribution" not in runs.coords and "angle" not in runs:  # A log has mere defaults there.
        hidden += [name for name in ("dimension", "target") if name not in runs.dims]
    order = {name: number for number, name in enumerate(schema.COORDINATES)}
    names = sorted((str(n) for n in runs.coords if n not in hidden), key=lambda n: order.get(n, -1))
    return {name: listed(runs[name].values) for name in names}


def _provenance(runs: xr.Dataset) -> dict[str, str]:
    def readable(value: Any) -> str:
        with contextlib.suppress(json.JSONDecodeError):
            if isinstance(table := json.loads(str(value)), dict):
                return ", ".join(f"{key}: {item}" for key, item in table.items())
        return str(value)

    return {name: readable(value) for name, value in runs.attrs.items() if name != "title"}


@contextlib.contextmanager
def _summarised(path: Path, folder: Path) -> Iterator[Path]:
    if {"rates", "figures"} <= set(reading.groups(path)):
        yield path
        return
    # The copy is as large as the runs, for which the system's temporary folder may be too small.
    with reading.load(path) as runs, tempfile.TemporaryDirectory(dir=folder, prefix=".") as scratch:
        options = stored_options(runs)
        try:
            Options(**options).require_suited(runs)
        except InputError:  # A subset may lack the times that the options name.
            options = {}
        summarize(runs, copy := Path(scratch, "summary.nc"), **options).close()
        yield copy


def report(path: PathLike, folder: PathLike, *, formats: str | Sequence[str] = ()) -> Path:
    """Write a result's figures as PNG, its tables as CSV, and one self-contained page.

    Parameters
    ----------
    path : path
        A result file. If it holds only runs, they are summarised first, and it is left as it is.
    folder : path
        Where to write. It is created if need be, and files of the same names are replaced.
    formats : {"pdf", "svg", "tex"} or a sequence of them, optional
        Also write the figures as PDF or SVG, for which they are drawn anew, or the tables as LaTeX.

    Returns
    -------
    pathlib.Path
        The page, ``index.html``. It has no scripts, and requests nothing. A notebook shows it.
    """
    page, _ = write_report(as_path("path", path), as_path("folder", folder), formats)
    return Page(page)


def write_report(source: Path, output: Path, formats: Any) -> tuple[Path, Findings]:
    """Do what `report` does, and return the findings too."""
    extra = for_papers.chosen_formats(formats)
    with reading.load(source) as runs:
        schema.require_runs(runs, gap=False)
        schema.require_runs(followed(runs))
    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadValueError(f"cannot make the folder {output}: {error.strerror}") from None
    with locally(), _summarised(source, output) as summary:
        found, images = findings(summary), list(_images(summary))
        with reading.load(summary) as runs:
            details = {
                "Parameters": _parameters(training_sets.without(runs)),
                "Provenance": _provenance(runs),
            }
        for_papers.write_figures(summary, output, extra)
    for image in images:
        (output / f"{image.name}.png").write_bytes(image.png)
    tables = wording.tables(found)
    for table in tables:
        _write_csv(found.tables[table.name].frame, output / f"{table.name}.csv")
    for table in wording.tables(found, most=None) if "tex" in extra else ():
        for_papers.write_table(table, output)
    # Each section takes the best of its figures that the file has. The others follow the tables.
    rest = {image.name: image for image in images}
    sections = [
        (section, next((rest.pop(name) for name in section.figures if name in rest), None))
        for section in wording.sections(found)
    ]
    text = (
        wording.environment()
        .get_template("page.html.jinja")
        .render(
            study=found.study,
            source=source.name,
            sections=sections,
            tables=tables,
            images=rest.values(),
            details=details,
        )
    )
    (page := output / "index.html").write_text(text, "utf-8")
    return page, found
