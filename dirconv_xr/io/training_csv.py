"""Read a training set from a CSV file, as programs and spreadsheets save one.

Rows are named by their line in the file, as a spreadsheet numbers them.
"""

import contextlib
import csv
import itertools
import json
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..problem.training_set import TrainingSet
from ..values import limits, rules
from ..values.errors import BadTypeError, BadValueError, InputError, at

_KEYS = ("kind", "path", "label", "features")
_SEPARATORS = (",", ";", "\t", "|", " ")
_MOST_TITLE_LINES = 100
_ROW_NAMES = ("id", "index", "row", "unnamed: 0")
_MISSING = ("", "?", "na", "n/a", "#n/a", "nan", "null")
_BOOLEANS = {"true": "1", "false": "0"}
_TOTALS = ("total", "totals", "sum", "mean", "average")
_FRACTION = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_SELECT = "list the columns to use, as features = [...]"


class _Header(NamedTuple):
    line: int
    separator: str
    names: list[str]


def _split(lines: Iterable[str], separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def _header(lines: Iterable[str], label: str) -> _Header:
    """Find the first line that names the label column and two more. That tells the separator too.

    A later line may be fuller and seem to name it, as where a column y holds y and n.
    """
    found = []
    for (number, line), separator in itertools.product(enumerate(lines, 1), _SEPARATORS):
        if line := line.removeprefix("# ").strip("\n "):  # numpy.savetxt comments the header out.
            names = [name.strip() for name in next(_split([line], separator))]
            found.append(_Header(number, separator, names))
    if not found:
        raise BadValueError("the file is empty")
    found.sort(key=lambda header: (header.separator == " ", -sum(map(bool, header.names))))
    full = [header for header in found if sum(map(bool, header.names)) > 2]
    for header in sorted(full, key=lambda header: (header.separator == " ", header.line)) + found:
        alike = [name for name in header.names if name.casefold() == label.casefold()]
        if alike and len(header.names) > 1:
            column = label if label in alike else alike[0]
            return header._replace(names=[label if n == column else n for n in header.names])
    raise rules.unknown("column in the header", label, found[0].names)


def _columns(names: list[str], label: str, features: Sequence[str] | None) -> list[int]:
    """Return the positions of the features, and last that of the label."""
    if features is None:
        features = [name for name in names if name and name != label]
        if suspect := [name for name in features if name.lower() in _ROW_NAMES]:
            raise BadValueError(f"the column {suspect[0]!r} may only number the rows; {_SELECT}")
    positions: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        positions.setdefault(name, []).append(position)
    for name in (*features, label):
        if name not in positions:
            raise rules.unknown("column in the header", name, names)
        if len(positions[name]) > 1:
            raise BadValueError(f"the header has {name!r} twice; rename one")
    return [positions[name][0] for name in (*features, label)]


class _Numbers:
    """Reads cells as numbers, and notes their decimal marks, of which a file must use one."""

    def __init__(self, separator: str) -> None:
        self.first: dict[str, str] = {}
        # The marks that cannot be separators of thousands. Where ; separates cells, a point can.
        self.decimal = set() if separator == ";" else {"."}

    def one(self, cell: str, line: int) -> float | str:
        """Return a number, NaN for a cell that says it has none, or else the text."""
        text = unicodedata.normalize("NFKC", cell).strip().replace("−", "-")
        if text.lower() in _MISSING:
            return np.nan
        if fraction := _FRACTION.fullmatch(text):
            self.first.setdefault(fraction[1], f"{text!r} in row {line}")
            if not _THOUSANDS.fullmatch(text):
                self.decimal.add(fraction[1])
        try:
            return float(_BOOLEANS.get(text.lower(), text.replace(",", ".").replace("_", "?")))
        except ValueError:
            return cell.strip()

    def row(self, cells: list[str], line: int) -> np.ndarray:
        """Read a row: all at once if its marks can tell nothing new, as in most of a large file."""
        joined = "".join(cells)
        if "_" not in joined and ("." not in joined or "." in self.decimal & self.first.keys()):
            with contextlib.suppress(ValueError):
                return np.array(cells, float)
        found = [self.one(cell, line) for cell in cells]
        return np.array(found, object if str in map(type, found) else float)

    def require_one_mark(self) -> None:
        """Refuse a mark that may separate thousands."""
        if len(self.first) > 1 or self.first.keys() - self.decimal:
            raise BadValueError(
                f"{' beside '.join(self.first.values())} may have a separator of thousands; save "
                "the numbers without any, with decimal points, and commas between the cells"
            )


def _labels(cells: Mapping[int, str], numbers: _Numbers) -> pd.Series:
    """Read the labels as numbers if all are. Refuse what would make a class by accident."""
    labels = pd.Series({line: numbers.one(cell, line) for line, cell in cells.items()})
    seen: dict[str, str] = {}
    for line, label in labels.drop_duplicates().items():
        if not isinstance(label, str):
            continue
        plain = unicodedata.normalize("NFKC", label).casefold().rstrip(".:")
        if seen.setdefault(plain, label) != label:
            raise BadValueError(
                f"row {line} has the label {label!r}, and an earlier one {seen[plain]!r}; spell "
                "them alike"
            )
        if plain in _TOTALS and line == labels.index[-1]:
            raise BadValueError(f"row {line} is labelled {label!r}, and so is no point; delete it")
    # Classes such as digits and letters are all text; one word among numbers is a mistake.
    return labels.where(labels.isna(), pd.Series(cells).str.strip()) if len(seen) > 1 else labels


def _table(file: Any, label: str, features: Sequence[str] | None) -> tuple[pd.DataFrame, pd.Series]:
    above, separator, names = _header(itertools.islice(file, _MOST_TITLE_LINES), label)
    *columns, last = _columns(names, label, features)
    # The first column may be the row names of pandas or R, which have no heading.
    unnamed = [i for i, name in enumerate(names) if i and not name] if features is None else []
    file.seek(0)
    reader, numbers = _split(itertools.islice(file, above, None), separator), _Numbers(separator)
    rows, labels = [], {}
    for cells in reader:
        line, filled = above + reader.line_num, [cell for cell in cells if cell.strip()]
        if not filled or (len(filled) < len(columns) and filled[0].startswith("# ")):
            continue
        if len(cells) <= max([last, *columns]) or "".join(cells[len(names) :]).strip():
            raise BadValueError(
                f"row {line} has {len(cells)} cells, and the header in row {above} has {len(names)}"
            )
        if filled := [i + 1 for i in unnamed if i < len(cells) and cells[i].strip()]:
            raise BadValueError(f"column {filled[0]} has no heading; give it one, or {_SELECT}")
        rows.append(numbers.row([cells[column] for column in columns], line))
        labels[line] = cells[last]
        limits.SAMPLE.require(len(rows) * len(columns), f"the file, up to row {line},")
    if not rows:
        raise BadValueError("there are no rows under the header")
    y = _labels(labels, numbers)
    numbers.require_one_mark()
    return pd.DataFrame(np.array(rows), y.index, [names[i] for i in columns], copy=False), y


def read(path: Path, label: str, features: Sequence[str] | None = None) -> TrainingSet:
    """Read the named columns. By default all that have a heading are used."""
    try:
        with path.open("rb") as start:
            encoding = json.detect_encoding(start.read(4))
        with path.open(encoding=encoding) as file:
            return TrainingSet(*_table(file, label, features))
    except UnicodeDecodeError:
        raise BadValueError(f"{path} is not UTF-8 text; save it as CSV in UTF-8") from None
    except OSError as error:
        raise BadValueError(f"{path} cannot be read: {error.strerror}") from None
    except csv.Error as error:
        raise BadValueError(f"{path} is not a CSV file: {error}") from None
    except InputError as error:
        error.args = (f"{path}: {error}",)
        raise


def _from_table(table: Mapping[str, Any], folder: Path) -> TrainingSet:
    for key in table:
        if key not in _KEYS:
            with at(key):
                raise rules.unknown("key of training_set", key, _KEYS)
    for key in ("path", "label"):
        if key not in table:
            raise BadValueError(f"training_set needs a value for {key}")
        with at(key):
            rules.text(key, table[key])
    if (features := table.get("features")) is not None:
        with at("features"):
            if not isinstance(features, list):
                raise BadTypeError(rules.complaint("features", "a list of headings", features))
            rules.distinct(
                "features with the label",
                [*(rules.text("a feature", f) for f in features), table["label"]],
            )
    return read(folder / os.path.expanduser(table["path"]), table["label"], features)


def with_sets_read(data: Any, folder: Path) -> Any:
    """Replace each ``training_set`` in a study's data by the set. Paths start from ``folder``."""

    def part(key: str | int, item: Any) -> Any:
        if isinstance(item, str | int | float):  # Nearly all items of a long list are.
            return item
        with at(key):
            return with_sets_read(item, folder)

    if isinstance(data, list):
        return [part(*pair) for pair in enumerate(data)]
    if not isinstance(data, Mapping):
        return data
    if re.sub("[-_ ]", "", str(data.get("kind"))).lower() == "trainingset":
        return _from_table(data, folder)
    return {key: part(key, item) for key, item in data.items()}
