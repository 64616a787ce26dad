"""A summary group as one row per cell of the sweep, from which findings are made."""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import pandas as pd
import xarray as xr

from ..plot import labels
from ..sweep.local import computed
from ..typesetting.tables import with_limits

Row = Mapping[Any, Any]


class Cells(NamedTuple):
    """A group's rows, and the text of each label of the dimensions that vary."""

    frame: pd.DataFrame
    names: Mapping[str, Mapping[Any, str]]

    @classmethod
    def of(cls, group: xr.Dataset, variables: Iterable[Any]) -> "Cells":
        """Flatten those of the variables that a group has."""
        data = computed(group[[name for name in variables if name in group]])
        dims = list(dict.fromkeys(str(dim) for array in data.values() for dim in array.dims))
        names = {
            dim: dict(zip(data[dim].values.tolist(), labels.named(data, dim), strict=True))
            for dim in dims
            if data.sizes[dim] > 1
        }
        data = data.drop_vars({*data.coords} - {*dims, *labels.start_grid(data)})
        frame = data.expand_dims("row_").to_dataframe(["row_", *dims])
        return cls(frame.reset_index().drop(columns="row_"), names)

    def without(self, dims: Collection[str]) -> "Cells":
        """Leave some dimensions out of the names of cases."""
        return self._replace(names={d: n for d, n in self.names.items() if d not in dims})

    def cases(self, rows: pd.DataFrame) -> list[str]:
        """Name each row's cell by the labels that vary; empty if there is only one cell."""
        columns = [rows[dim].map(names) for dim, names in self.names.items()]
        return list(map(", ".join, zip(*columns, strict=True))) or [""] * len(rows)

    def rows(self) -> Iterator[tuple[str, Row]]:
        """Yield each row with the name of its case."""
        return zip(self.cases(self.frame), self.frame.to_dict("records"), strict=True)


@dataclass(frozen=True)
class Estimate:
    """A number and its confidence limits, which are NaN if it has none."""

    value: float
    low: float = math.nan
    high: float = math.nan

    @classmethod
    def median(cls, row: Row, name: str) -> "Estimate | None":
        """Read a median over seeds, with its limits unless the runs are too few to give any."""
        value, low, high = (row[f"{name}_{part}"] for part in ("estimate", "low", "high"))
        if math.isfinite(value) and (math.isfinite(low) or math.isfinite(high)):
            return cls(value, low, high)
        return None if math.isnan(value) else cls(value)

    def __str__(self) -> str:
        return with_limits(self.value, self.low, self.high)
