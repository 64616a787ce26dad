"""Find the columns of a table that tell its runs apart.

A column does so if it names runs, or if without it some run would have two values at one step.
Where the rows could be read in two ways, the table is refused and ``dims=`` settles it.
"""

import math
import re
import unicodedata
from collections.abc import Collection, Sequence
from typing import Any, NoReturn

import pandas as pd

from ..dataset import schema
from ..values.errors import BadValueError
from . import cells, clocks, names

IDENTIFIERS = (*schema.SWEEP_DIMS, "neuron", "run")
_RUN_NAME = re.compile(
    r"(run|trial|exp|experiment|dir)(_?(id|name|uuid|dir))?|name|id|uuid|version"
)
_SCHEDULED = ("learning_rate", "weight_decay", "batch_size")
# A grid may have this many cells for each run, or record, that the table holds; or be small.
SPARSITY, _SMALL_GRID = 32, 2**14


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


def _refuse(problem: str, name: str, dims: Sequence[str]) -> NoReturn:
    others = [dim for dim in dims if dim != name]
    raise BadValueError(
        f"{problem}. If {name} tells runs apart, pass dims={[*others, name]}; if not, dims={others}"
    )


def _names_runs(name: str) -> bool:
    return bool(_RUN_NAME.fullmatch(cells.spelling(name)))


def _determined(table: pd.DataFrame, name: str, columns: Sequence[str]) -> bool:
    """Tell whether rows that agree in ``columns`` also agree in ``name``."""
    return bool(numbered(table, [*columns, name]).max() == numbered(table, columns).max())


def _goes_back(table: pd.DataFrame, dims: Sequence[str], step: str) -> bool:
    return bool((table[step].groupby(numbered(table, dims)).diff() < 0).any())


def _spans(table: pd.DataFrame, name: str, dims: Sequence[str], step: str) -> pd.DataFrame:
    """Return the first and the last step of each label within each run, in their order."""
    by = [numbered(table, dims), table[name]]
    return table[step].groupby(by, observed=True).agg(["min", "max"]).sort_values(["min", "max"])


def _in_phases(table: pd.DataFrame, name: str, dims: Sequence[str], step: str) -> bool:
    """Tell whether the labels follow one another within each run, and none comes back."""
    spans = _spans(table, name, dims, step)
    return not (spans["min"] < spans["max"].groupby(level=0).shift()).any()


def _candidates(
    table: pd.DataFrame, used: Collection[str], stated: Collection[str], several_steps: bool
) -> list[str]:
    """List the columns of text and those with a known name, but not the notes on single rows."""
    found = []
    for name in (name for name in table if name not in used):
        labels, known = table[name], name in (*IDENTIFIERS, *stated)
        if not ((known or cells.is_text(labels)) and labels.count()):
            continue
        notes = (
            labels.nunique() == len(table) > 1 and several_steps and name not in ("seed", *stated)
        )
        # `to_dataframe` makes columns of all that describes a Dataset of runs.
        describes = labels.nunique() == 1 or name == "status" or name.endswith("_spec")
        if not notes and not (name in names.OF_RUNS and describes):
            found.append(name)
    return found


def _require_clear_labels(table: pd.DataFrame, name: str, dims: Sequence[str], step: str) -> None:
    """Refuse a label that is probably a typing error, or the title of a last row of totals."""
    counts = table[name].value_counts()
    begins = table[step].iloc[-1] == table[step].min()  # As a run does that has only one record.
    if not begins and counts.max() > 1 and counts.get(last := table[name].iloc[-1]) == 1:
        _refuse(f"only the last row has {name}={last}; drop it if it is no record", name, dims)
    labels = counts.index.astype(object)
    folded = labels.map(lambda s: unicodedata.normalize("NFKC", s).casefold().rstrip("."))
    if name in dims and folded.has_duplicates:
        alike = sorted(labels[folded.duplicated(keep=False)])
        _refuse(f"the labels {alike} look alike; spell them alike if they are", name, dims)


def _require_one_reading(
    table: pd.DataFrame, name: str, keys: Sequence[str], step: str, schedules: bool
) -> None:
    """Refuse a column that could tell runs apart, and could as well change as a run goes on."""
    others = [key for key in keys if key != name]
    if name in keys:
        spans = _spans(table, name, others, step)
        earliest = spans.groupby(level=0).transform("min")
        if (late := (spans["min"] >= earliest["max"]) & (spans["min"] > earliest["min"])).any():
            labels = spans.index.get_level_values(1)
            first = labels[spans["max"] == earliest["max"]].tolist()[0]
            problem = f"{name}={labels[late].tolist()[0]!r} begins only when {first!r} has ended"
            _refuse(f"{problem}, though other labels share steps", name, keys)
    elif table[name].notna().all() and not _determined(table, name, keys):
        if clocks.is_time_of_day(table[step]):
            _refuse(f"{name} changes, and no steps show where a new run begins", name, keys)
        schedule = schedules and name in _SCHEDULED and not _goes_back(table, keys, step)
        if not (schedule or _in_phases(table, name, keys, step)):
            _refuse(f"the labels of {name} take turns, and share no step", name, keys)


def _require_no_other(
    table: pd.DataFrame, dims: Sequence[str], step: str, used: Collection[str]
) -> None:
    """Refuse to fuse runs that a column of numbers, such as ``fold``, would put in order."""
    if not _goes_back(table, dims, step) and not table.duplicated([*dims, step]).any():
        return
    unused = (n for n in table if n not in (*used, *dims) and not clocks.is_count(n))
    counts = {n: table[n].nunique() for n in unused if table[n].notna().all()}
    for name in sorted(
        (n for n in counts if 1 < counts[n] <= len(table) / 2), key=counts.__getitem__
    ):
        finer = [*dims, name]
        in_order = not _goes_back(table, finer, step) and not table.duplicated([*finer, step]).any()
        if in_order and not _in_phases(table, name, dims, step):
            _refuse(f"{step} goes back or is repeated within a run", name, dims)


def infer(
    table: pd.DataFrame, step: str, quantities: Sequence[str], time: str, stated: Collection[str]
) -> tuple[list[str], list[str]]:
    """Return the columns that become dimensions, and those that name the same runs again.

    ``step`` is the count of steps, or else the clock ``time``. ``stated`` names the parameters
    that the user states as sequences.
    """
    used, filled = [step, time, *quantities], [table[name].notna() for name in quantities]
    candidates = _candidates(table, used, stated, several_steps=table[step].nunique() > 1)
    text = [name for name in candidates if cells.is_text(table[name])]
    table = table.astype(dict.fromkeys(text, "category"))  # Much quicker to group by.
    certain = [n for n in candidates if n in ("seed", "neuron", *stated) or _names_runs(n)]
    uncertain = sorted(set(candidates) - set(certain), key=lambda n: (-table[n].nunique(), n))

    def repeats(columns: Sequence[str]) -> int:
        record = numbered(table, [*columns, step])
        return sum(int(record[rows].duplicated().sum()) for rows in filled)

    keys, fewest = list(candidates), repeats(candidates)
    for name in uncertain:
        if repeats(others := [key for key in keys if key != name]) == fewest:
            keys = others
    complete = (n for n in candidates if n in keys or table[n].notna().all())
    dims = [name for name in complete if _determined(table, name, keys)]
    for name in text:
        _require_clear_labels(table, name, dims, step)
    for name in uncertain:
        _require_one_reading(table, name, keys, step, schedules=(table[step] % 1 == 0).all())
    _require_no_other(table[max(filled, key=pd.Series.sum)], dims, step, used)

    aliases, n_runs = list[str](), numbered(table, dims).nunique()
    for name in sorted(dims, key=lambda n: (not _names_runs(n), -table[n].nunique())):
        others, count = [dim for dim in dims if dim != name], table[name].nunique()
        spare = (_names_runs(name) and count == n_runs) or too_sparse(table, dims)
        needed = count == 1 or name in ("seed", "neuron", *stated)
        if spare and not needed and _determined(table, name, others):
            dims, aliases = others, [*aliases, name]
    return dims, aliases
