"""What theory predicts for runs on a finite training set."""

import functools
import operator

import xarray as xr

from ..dataset import decoding, schema, training_sets
from ..problem.setting import Setting
from ..theory.asymptotics import LateLaw, late_law
from ..theory.separable import separable_law

# A FiniteSample's direction and loss are measured against the population, where they level off.
_OF_SAMPLE = ("train_loss", "margin_gap")


def laws_on_training_sets(runs: xr.Dataset) -> dict[str, xr.Variable] | None:
    """Return the fields of `LateLaw` for each cell; None if no cell's gap is about a finite set."""
    gap, plain = schema.gap_name(runs), runs.drop_vars(schema.GAP_COORDINATE, errors="ignore")
    if decoding.unstated(plain) or not (gap in _OF_SAMPLE or training_sets.named(plain)):
        return None
    settings, _kept_in_memory = decoding.settings(plain), training_sets.read(plain)
    by_norm = gap == "margin_gap" and "margin_norm" in runs.coords
    norms = runs.variables["margin_norm"] if by_norm else xr.Variable((), "unnamed")
    drawn = gap in _OF_SAMPLE and any(s.finite and s.has_population for s in settings.values.flat)
    seeds = runs.variables["seed"] if drawn and "seed" in runs.coords else xr.Variable((), None)

    @functools.cache
    def law(setting: Setting, seed: int | None, norm: str) -> LateLaw:
        if not setting.has_population or (setting.finite and gap in _OF_SAMPLE):
            return separable_law(setting, seed, gap, norm)
        return LateLaw(reason=f"nothing is predicted for {gap}") if gap else late_law(setting)

    def field(name: str) -> xr.Variable:
        read = operator.attrgetter(name)
        dtype = type(LateLaw._field_defaults[name])
        return decoding.each(lambda *cell: read(law(*cell)), settings, seeds, norms, dtype=dtype)

    return {name: field(name) for name in LateLaw._fields}
