"""The studies that ship with the package."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]


def shipped() -> dict[str, Path]:
    """Return each shipped study's file by name: a sweep in TOML, or a script."""
    # A wheel has them inside the package, and a checkout beside it.
    folder = (
        _PACKAGE / "studies" if (_PACKAGE / "studies").is_dir() else _PACKAGE.parent / "studies"
    )
    return {path.stem: path for path in sorted(folder.iterdir()) if path.suffix in (".toml", ".py")}


def purpose(path: Path) -> str:
    """Return the sentence that a shipped study opens with."""
    paragraph = path.read_text(encoding="utf-8").partition("\n\n")[0]
    return " ".join(line.strip('#" ') for line in paragraph.splitlines()).strip()
