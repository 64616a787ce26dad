"""The asymptotic law of convergence that theory predicts for each run."""

import functools

import numpy as np
import xarray as xr

from ...dataset import decoding, schema, training_sets, user_names
from ...problem.setting import Setting
from ...theory.asymptotics import LateLaw, late_law
from ...theory.separable import separable_law
from ..per_run import Output, labelled

PREDICTED = {
    "law": "predicted_law",
    "exponent": "predicted_exponent",
    "rate": "predicted_rate",
    "reason": "unpredicted_reason",
}
# A FiniteSample's direction and loss are measured against the population, where they level off.
_OF_SAMPLE = ("train_loss", "margin_gap")


def _late_laws(runs: xr.Dataset) -> dict[str, xr.Variable]:
    """Return the fields of `LateLaw`, along the dimensions that they vary with."""
    gap, plain = schema.gap_name(runs), runs.drop_vars(schema.GAP_COORDINATE, errors="ignore")
    nothing = LateLaw(
        reason=f"nothing is predicted for {gap or 'runs whose setting is not stated'}"
    )
    if decoding.unstated(plain):
        return {name: xr.Variable((), value) for name, value in nothing._asdict().items()}
    settings, _kept_in_memory = decoding.settings(plain), training_sets.read(plain)
    by_norm = gap == "margin_gap" and "margin_norm" in runs.coords
    norms = runs.variables["margin_norm"] if by_norm else xr.Variable((), "unnamed")
    drawn = gap in _OF_SAMPLE and any(s.finite and s.has_population for s in settings.values.flat)
    seeds = runs.variables["seed"] if drawn and "seed" in runs.coords else xr.Variable((), None)

    @functools.cache
    def law(setting: Setting, seed: int | None, norm: str) -> LateLaw:
        if not setting.has_population or (setting.finite and gap in _OF_SAMPLE):
            return separable_law(setting, seed, gap, norm)
        return nothing if gap else late_law(setting)

    def field(name: str, dtype: type) -> xr.Variable:
        return decoding.each(lambda *c: getattr(law(*c), name), settings, seeds, norms, dtype=dtype)

    return {name: field(name, type(value)) for name, value in nothing._asdict().items()}


def predictions(data: xr.Dataset) -> dict[str, xr.Variable]:
    """Return what `asymptote` predicts for each cell of runs or fits, as a median over seeds."""
    found = _late_laws(data)
    for name, values in found.items():
        if "seed" not in values.dims:  # A prior or a sample may give each seed a law of its own.
            continue
        if values.dtype.kind == "f":
            found[name] = values.median("seed", skipna=False)
        else:  # The empty text is the least, so one seed without a law leaves the cell none.
            pool = np.min if name == "law" else np.max
            found[name] = values.astype(object).reduce(pool, "seed").astype(str)
    return {PREDICTED[name]: values for name, values in found.items()}


@user_names.kept_apart
def asymptote(runs: xr.Dataset) -> xr.Dataset:
    """Predict the law that the flow tends to, in the terms of `fit_rate`.

    It is stretched, log_gap ~ -rate·t^exponent, and at depth N the exponent is 2N/(N + 2).
    Weight decay or a noisy teacher stops the norm: the exponent is then 1, and the rate is that at
    this norm, for runs that do not collapse to the origin.

    On a separable `TrainingSet`, one linear layer has the logarithmic law with the exponent 2.
    Through `gap_of`, its ℓ2 ``margin_gap`` has that law with the exponent 1, and its ``loss`` falls
    as 1/t. So do ``margin_gap`` and ``log_train_loss`` on each seed's `FiniteSample`.

    Parameters
    ----------
    runs : xarray.Dataset
        Only the coordinates are read, so nothing is simulated.

    Returns
    -------
    xarray.Dataset
        ``law``, ``exponent`` and ``rate``. They are predicted for linear networks on spherical
        inputs, under plain steps on the logistic loss. Elsewhere they are empty or NaN, and
        ``reason`` says why. So they are for a decay that collapses every run, for labels that are
        pure noise, and for a density that is infinite at x1 = 0, as of `Radial` with an exponential
        law, unless the depth is 2 or the norm stops.

    Examples
    --------
    >>> runs = dc.simulate(dc.Linear([1, 2, 4]), dc.Flow(10), initialization=[0, 1])
    >>> dc.asymptote(runs).exponent.values.round(4)
    array([0.6667, 1.    , 1.3333])
    """
    schema.require_runs(runs)
    outputs = {
        "law": Output("predicted late law of the flow"),
        "exponent": Output("predicted late exponent of the flow"),
        "rate": Output("predicted late rate of the flow"),
        "reason": Output("why nothing is predicted"),
    }
    if not schema.gap_name(runs):
        decoding.settings(runs)  # Refuses runs that do not state theirs, and says what is missing.
    sizes = {dim: size for dim, size in runs["log_gap"].sizes.items() if dim != "time"}
    variables = {name: values.set_dims(sizes) for name, values in _late_laws(runs).items()}
    return labelled(runs, variables, outputs)
