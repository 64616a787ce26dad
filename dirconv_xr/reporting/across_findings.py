"""What matters most in a sweep, and how outcomes scale: sentences and tables."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from ..io import reading
from ..io.paths import PathLike
from ..plot import labels
from ..summary.across_groups import SCALING, SHARES
from ..typesetting.tables import from_to, with_limits
from .headlines import which_cases
from .tabulation import Cells, Table, brief_table

Row = Mapping[Any, Any]

_COUNTS = ["n_runs", "n_censored", "n_missing", "note"]
_RANGE = ["range_start", "range_end"]


def _percent(share: float) -> str:
    """Write a share. It is an estimate, so it is never rounded up to the whole."""
    return "–" if pd.isna(share) else "over 99%" if share > 0.99 else f"{share:.0%}"


def _exponent(row: Row) -> str:
    if pd.isna(row["low"]):
        return with_limits(round(row["exponent"], 3))
    return with_limits(row["exponent"], row["low"], row["high"])


def _range(row: Row) -> str:
    return from_to(*(row[name] for name in _RANGE))


def _read(path: PathLike, group: str, variables: list[str], own: str) -> Cells:
    """Flatten a group, and name its cells without the outcome and its ``own`` dimension."""
    with reading.load(path, group) as data:
        cells = Cells.of(data, [*variables, *_COUNTS])
    return cells._replace(names={d: n for d, n in cells.names.items() if d not in ("outcome", own)})


def _provisos(rows: pd.DataFrame) -> str:
    """Count the runs that an answer could not use as they are."""
    counts = {"censored": rows["n_censored"].sum(), "without a value": rows["n_missing"].sum()}
    said = [f"{count:,} {what}" for what, count in counts.items() if count]
    total = (rows["n_runs"] + rows["n_missing"]).sum()
    return f" Of {total:,} runs: {', '.join(said)}." if said else ""


def _what_matters(cells: Cells, drawn: bool) -> Iterator[str]:
    def factor(row: Row) -> str:
        with_priors = drawn and row["factor"] == "seed"
        return "seed (with its priors)" if with_priors else labels.words(row["factor"])

    known = cells.frame.dropna(subset="share").sort_values("total_share", ascending=False)
    for _, rows in known.groupby(["outcome", *cells.names]):
        first, second = rows.to_dict("records")[:2]
        case = f" of {cells.case(first)}" if cells.names else ""
        yield (
            f"For the {first['outcome']}{case}, {factor(first)} matters most in these runs: it "
            f"explains {_percent(first['share'])} of the logarithm's variance alone, and "
            f"{_percent(first['total_share'])} with its interactions. Next is {factor(second)}, "
            f"with {_percent(second['share'])} and {_percent(second['total_share'])}."
            f"{_provisos(rows.head(1))}"
        )


def _exponents_in(rows: pd.DataFrame) -> str:
    """Word the exponents in one parameter, over all cases."""
    first, curved = rows.to_dict("records")[0], int(rows["curved"].sum())
    where = f"in {labels.words(first['parameter'])}"
    if len(rows) == 1:
        where += f" from {_range(first)}" if _RANGE[0] in first else ""
        return f"{_exponent(first)} {where}{' (curved)' if curved else ''}"
    low, high = rows["exponent"].agg(["min", "max"])
    bent = f", {curved:,} curved" if curved else ""
    return f"{low:z.2f} to {high:z.2f} {where} ({len(rows):,} cases{bent})"


def _laws(cells: Cells) -> Iterator[str]:
    frame = cells.frame.dropna(subset="exponent")
    if _RANGE[0] not in frame:  # A stored fit with no range extrapolates its censored runs.
        frame = frame[frame["n_censored"] == 0]
    for outcome, rows in frame.groupby("outcome"):
        each = [part for _, part in rows.groupby("parameter", sort=False)]
        cases = (cells.frame["outcome"] == outcome).sum() // len(each)
        subject = outcome + (which_cases(cells, each[0], cases) if len(each[0]) < cases else "")
        if rows["curved"].all():
            names = labels.listing(map(labels.words, rows["parameter"].unique()))
            yield f"The {subject} follows no power law in {names}."
            continue
        noun = "exponent" if len(each) == 1 else "exponents"
        said = f"The {subject} scales with the {noun} {labels.listing(map(_exponents_in, each))}."
        curved = " A curved one is an average over the range." if rows["curved"].any() else ""
        yield said + curved + _provisos(each[0])


def _table(name: str, title: str, note: str, cells: Cells, own: str, columns: Any) -> Table:
    """Show each outcome along its ``own`` dimension, with every distinct note beneath."""
    notes = dict.fromkeys(filter(None, cells.frame["note"]))
    note += f" The CSV file says where these apply: {'; '.join(notes)}." if notes else ""
    first = {"outcome": lambda row: row["outcome"], own: lambda row: labels.words(row[own])}
    return brief_table(name, title, note, cells, cells.frame, first | columns)


def across_findings(path: PathLike, level: float, drawn: bool) -> tuple[list[str], list[Table]]:
    """Read the sentences and tables of those of the two groups that a file has.

    ``drawn`` says whether its seeds draw priors too.
    """
    sentences: list[str] = []
    tables, groups = [], reading.groups(path)
    if SHARES in groups:
        cells = _read(path, SHARES, ["share", "total_share"], "factor")
        note = "Shares of the variance of each outcome's logarithm in these runs."
        if cells.frame["n_censored"].any():
            note += " A run that never arrives counts as arriving at the last record."
        columns = {
            "alone": lambda row: _percent(row["share"]),
            "with interactions": lambda row: _percent(row["total_share"]),
        }
        sentences += _what_matters(cells, drawn)
        tables.append(_table("variance_shares", "What matters", note, cells, "factor", columns))
    if SCALING in groups:
        cells = _read(path, SCALING, ["exponent", "low", "high", "curved", *_RANGE], "parameter")
        note = f"Exponents of a power law in these parameters, with {100 * level:g}% intervals."
        columns = {"exponent": lambda row: _exponent(row) + (", curved" if row["curved"] else "")}
        if _RANGE[0] in cells.frame:
            columns["range"] = _range
        sentences += _laws(cells)
        tables.append(_table("scaling", "Scaling", note, cells, "parameter", columns))
    return sentences, tables
