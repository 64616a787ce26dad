"""What theory predicts for runs on a `TrainingSet`."""

import functools
import operator

import xarray as xr

from ..dataset import decoding, schema, training_sets
from ..problem.setting import Setting
from ..theory.asymptotics import LateLaw, late_law
from ..theory.separable import separable_law


def laws_on_training_sets(runs: xr.Dataset) -> dict[str, xr.Variable] | None:
    """Return the fields of `LateLaw` for each cell; None if no cell is on a `TrainingSet`."""
    gap, plain = schema.gap_name(runs), runs.drop_vars(schema.GAP_COORDINATE, errors="ignore")
    if decoding.unstated(plain) or not training_sets.named(plain):
        return None
    by_norm = gap == "margin_gap" and "margin_norm" in runs.coords
    norms = runs.variables["margin_norm"] if by_norm else xr.Variable((), "unnamed")

    @functools.cache
    def law(setting: Setting, norm: str) -> LateLaw:
        if not setting.has_population:
            return separable_law(setting, gap, norm)
        return LateLaw(reason=f"nothing is predicted for {gap}") if gap else late_law(setting)

    def field(name: str) -> xr.Variable:
        read = operator.attrgetter(name)
        dtype = type(LateLaw._field_defaults[name])
        return decoding.each(lambda *cell: read(law(*cell)), settings, norms, dtype=dtype)

    settings, _kept_in_memory = decoding.settings(plain), training_sets.read(plain)
    return {name: field(name) for name in LateLaw._fields}
