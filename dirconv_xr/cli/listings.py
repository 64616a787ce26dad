"""``dirconv info``, ``dirconv studies`` and ``dirconv audit``."""

import sys
from pathlib import Path
from typing import Any

from ..io.shipped import purpose, shipped
from ..values.rules import choose
from . import terminal

_MOST_LABELS = 8


def _labels(coordinate: Any) -> str:
    labels = [str(label) for label in coordinate.values.ravel()[: _MOST_LABELS + 1].tolist()]
    if len(labels) > _MOST_LABELS:
        labels = [*labels[:3], "...", str(coordinate.values.ravel()[-1])]
    return ", ".join(labels)


def info(path: Path) -> None:
    """Describe a result file, after checking all of it for damage."""
    from ..dataset import schema
    from ..io import reading

    groups, verified = reading.groups(path), reading.verify(path)
    (data := reading.load(path)).close()
    terminal.say(data.attrs.get("title", path), style="bold")
    shown = [name for name in data.coords if not str(name).endswith("_spec")]
    rows = [(name, data.sizes.get(name, ""), _labels(data[name])) for name in shown]
    terminal.table(["coordinate", "size", "values"], rows)
    terminal.say(f"\nVariables: {', '.join(map(str, data.data_vars))}")
    terminal.say(f"Groups: {', '.join(groups) or 'none'}")
    terminal.say(f"Format version: {data.attrs.get(schema.VERSION_ATTRIBUTE, 'not recorded')}")
    terminal.say(f"Made with: {data.attrs.get('package_versions', 'not recorded')}")
    if verified:
        terminal.say("The file matches its checksum.")
    else:
        terminal.say(
            "All data could be read, but damage may go unnoticed: the file has no checksum, as it "
            "is of format 1, or another program saved or edited it."
        )


def studies(name: str | None) -> None:
    """List the shipped studies, or print one exactly as it is."""
    if name is None:
        terminal.table(["study", "what it shows"], [(n, purpose(p)) for n, p in shipped().items()])
    else:
        sys.stdout.buffer.write(shipped()[choose("study", name, shipped())].read_bytes())


def audit(seed: int) -> None:
    """Print a verdict for each statement, and a second one where it had to be corrected."""
    from ..auditing.audit import audit as run_audit

    with terminal.progress_bar() as progress:
        result = run_audit(seed=seed, progress=progress)
    rows = []
    for statement in result["statement"].values:
        forms: dict[tuple[str, ...], str] = {}
        for form in result["form"].values:
            row = result.sel(statement=statement, form=form)
            held = f"{row['n_held'].item()}/{row['n_cases'].item()}" if row["n_cases"] else ""
            forms.setdefault((row["verdict"].item(), held, row["detail"].item()), form)
        title, correction = (row[name].item() for name in ("title", "correction"))
        for (verdict, held, detail), form in forms.items():
            words = (correction, detail) if form == "corrected" else (detail,)
            rows.append((title, form, verdict, held, " ".join(words).strip()))
    terminal.table(["statement", "form", "verdict", "held", "detail"], rows)
