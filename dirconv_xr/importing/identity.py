"""Work out which columns of a table tell its runs apart."""

import math
import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import pandas as pd

from ..dataset import schema
from ..values.errors import BadValueError
from . import cells, clocks, names

IDENTIFIERS = (*schema.SWEEP_DIMS, "neuron", "run")
# Headers that say nothing of a run but which it is.
_RUN_NAME = re.compile(
    r"(run|trial|exp|experiment|dir)(_?(id|name|uuid|dir))?|name|id|uuid|version"
)
# A grid may have this many cells for each run, or record, that the table holds; or be small.
SPARSITY, _SMALL_GRID = 32, 2**14


class RunColumns(NamedTuple):
    """The columns that become dimensions, and those that only name the same runs again."""

    dims: list[str]
    aliases: Sequence[str] = ()
    doubts: Sequence[str] = ()


def numbered(table: pd.DataFrame, columns: Sequence[str]) -> pd.Series:
    """Give each combination of labels a number."""
    if not columns:
        return pd.Series(0, table.index)
    return table.groupby(list(columns), dropna=False, sort=False, observed=True).ngroup()


def words(table: pd.DataFrame, columns: Sequence[str], row: Any) -> str:
    """Name the run or record that a row belongs to."""
    return ", ".join(f"{name}={table.at[row, name]}" for name in columns)


def too_sparse(table: pd.DataFrame, dims: Sequence[str]) -> bool:
    """Tell whether the grid of all labels would be large, and mostly without runs."""
    grid = math.prod(table[dim].nunique() for dim in dims)
    return grid > max(_SMALL_GRID, SPARSITY * numbered(table, dims).nunique())


def _records(run: pd.Series, step: pd.Series) -> pd.Series:
    """Give each step of each run a number."""
    return run * (step.size + 1) + pd.factorize(step)[0]


def _constant(labels: pd.Series, run: pd.Series) -> bool:
    return bool((labels.groupby(run).nunique() <= 1).all())


def _succession(labels: pd.Series, run: pd.Series, step: pd.Series) -> pd.Series:
    """Flag, for each label of a run but its first, whether it begins as all before have ended."""
    spans = step.groupby([run, labels]).agg(["min", "max"]).sort_values(["min", "max"])
    ended = spans["max"].groupby(level=0).cummax().groupby(level=0).shift()
    began = spans["min"].groupby(level=0).shift()
    touches = (spans["min"] == ended) & (began < ended) & (spans["min"] < spans["max"])
    return ((spans["min"] > ended) | touches)[ended.notna()]


def _alternates(labels: pd.Series, run: pd.Series, step: pd.Series, numeric: bool) -> bool:
    """Tell whether labels come and go within one log, as a cyclic learning rate does."""
    if not _constant(labels, _records(run, step)):
        return False
    strides = step.groupby(run).diff().dropna()
    in_order, even = (strides >= 0).all(), strides[strides != 0].nunique() == 1
    return bool(in_order and (numeric or even))


def _candidates(table: pd.DataFrame, taken: Collection[str], stated: Collection[str]) -> list[str]:
    return [
        name
        for name in table
        if (name in (*IDENTIFIERS, *stated) or cells.is_text(table[name]))
        and name not in (*taken, *names.RESERVED, "time", "coordinate")
        and table[name].notna().any()
    ]


def _names_runs(name: str) -> bool:
    return bool(_RUN_NAME.fullmatch(cells.spelling(name)))


def _essential(
    table: pd.DataFrame, candidates: list[str], step: pd.Series | None
) -> tuple[list[str], list[str]]:
    """Set aside each column that the rest determine, or that changes as a run goes on."""
    kept, doubts = list(candidates), []
    for name in sorted(candidates, key=lambda n: (not _names_runs(n), -table[n].nunique())):
        labels, others = table[name], [other for other in kept if other != name]
        if name in ("seed", "neuron"):
            continue
        run = numbered(table, others)
        several_steps = step is None or step.nunique() > 1
        per_row = several_steps and labels.nunique() == len(table) > run.nunique()
        if per_row or _constant(labels, run):
            kept = others
        elif step is not None and not _names_runs(name):
            follows, numeric = _succession(labels, run, step), cells.share_of_numbers(labels) > 0.5
            if follows.all():
                kept = others
            elif _alternates(labels, run, step, numeric):
                kept = others
                doubt = (
                    f"the column {name} is taken to change within a run; if not, name it in dims"
                )
                doubts += [] if numeric else [doubt]
            elif follows.any():
                doubts.append(
                    f"the column {name} is taken to tell runs apart, though some of its labels "
                    "begin only as others end; if it changes within a run, leave it out of dims"
                )
    return kept, doubts


def infer(
    table: pd.DataFrame, step: pd.Series | None, taken: Collection[str], stated: Collection[str]
) -> RunColumns:
    """Choose among the columns of text, and those named after a sweep dimension or ``stated``.

    ``step`` orders the rows of a run. It is None if runs may follow one another on that clock.
    """
    candidates = _candidates(table, taken, stated)
    essential, doubts = _essential(table, candidates, step)
    run = numbered(table, essential)
    dims = [
        name
        for name in candidates
        if name in essential or (table[name].notna().all() and _constant(table[name], run))
    ]
    aliases = []
    for name in sorted(dims, key=lambda n: (not _names_runs(n), -table[n].nunique())):
        others = [other for other in dims if other != name]
        if name in ("seed", "neuron", *stated) or table[name].nunique() == 1:
            continue
        one_each = _names_runs(name) and table[name].nunique() == run.nunique()
        if (one_each or too_sparse(table, dims)) and _constant(
            table[name], numbered(table, others)
        ):
            dims = others
            aliases.append(name)
    return RunColumns(dims, aliases, doubts)


def _unused(table: pd.DataFrame, taken: Collection[str]) -> list[str]:
    """List the columns that could yet tell runs apart, those with the fewest labels first."""
    counts = {
        name: table[name].nunique()
        for name in table
        if name not in taken
        and cells.spelling(name) not in map(cells.spelling, clocks.NAMES)
        and (table[name].dtype.kind in "biuf" or cells.is_text(table[name]))
        and table[name].notna().all()
    }
    return sorted((n for n in counts if 1 < counts[n] <= len(table) / 2), key=counts.__getitem__)


def _splitting(
    table: pd.DataFrame, dims: Sequence[str], unused: Sequence[str], step: pd.Series
) -> list[str]:
    """Find columns that would leave no step repeated. A measurement would make too many runs."""
    run = numbered(table, dims)
    record = _records(run, step)
    copies = record.groupby(record).transform("size").groupby(run).max().sum()
    found: list[str] = []
    repeats = record.duplicated().sum()
    for name in unused:
        finer = numbered(table, [*dims, *found, name])
        left = _records(finer, step).duplicated().sum()
        if left < repeats and finer.nunique() <= 2 * copies:
            found, repeats = [*found, name], left
    return [] if repeats else found


def _refuse(dims: Sequence[str], found: Sequence[str], evidence: str) -> None:
    reserved = {name: f"my_{name}" for name in found if name in names.RESERVED}
    renaming = f"rename with frame.rename(columns={reserved}), and " if reserved else ""
    raise BadValueError(
        f"{evidence}, and {' and '.join(found)} would tell the runs apart: {renaming}pass "
        f"dims={[*dims, *(reserved.get(name, name) for name in found)]}. If those rows are one "
        f"run, pass dims={list(dims)}"
    )


def require_all_found(
    table: pd.DataFrame, dims: Sequence[str], step: pd.Series, taken: Collection[str]
) -> None:
    """Refuse to fuse runs that a column left out of ``dims`` would tell apart."""
    run = numbered(table, dims)
    if (step.groupby(run).diff().dropna() > 0).all():
        return
    unused, record = _unused(table, [*taken, *dims]), _records(run, step)
    repeated = step[record.duplicated()]
    if len(repeated) and (found := _splitting(table, dims, unused, step)):
        _refuse(dims, found, f"steps are repeated within a run, such as {repeated.iloc[0]}")
    for name in () if len(repeated) else unused:
        labels = table[name]
        changes = (labels != labels.groupby(run).shift()).sum()
        in_blocks = changes == numbered(table, [*dims, name]).nunique()
        if (in_blocks or name in names.RESERVED) and not _succession(labels, run, step).all():
            _refuse(dims, [name], "the times of a run go back and begin again")
