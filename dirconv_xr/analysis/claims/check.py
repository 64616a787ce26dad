"""`check`: compare runs with the bounds of claims."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ...dataset import decoding, schema, user_names
from ...problem.methods import GD, Flow
from ...problem.setting import Setting
from ...theory import catalogue
from ...theory.claim import Claim
from ...theory.run import UnreadableError
from ..per_run import with_coordinates
from . import mean_test, reference
from .allowance import noise_allowance, step_allowance
from .reference import Judged, Paths, reference_of
from .straying import STRAYING, strays
from .verdicts import Restart, claims_for, verdicts

_FIELDS = {
    "covered": "whether the claim promises anything for this run",
    "uncovered_reason": "what the claim promises nothing for",
    "basis": "what decides the conclusion: the reference, or a test",
    "reference": "noise-free method that the claim is about; empty if it has no known path",
    "reference_covered": "whether the claim promises anything for that path",
    "noisy": "whether the run may have the noise of batches",
    "allowance": "shift of the mean margin that a test allows; NaN where none is made",
    "misclassified": "expected number of misclassified samples so far; NaN if no test needs it",
    "start_mark": "sum of the angles and norms at the start, which tells starts apart",
    **{name: output.long_name for name, output in reference.OUTPUTS.items()},
}

# Not a comma, which the label of a value may hold.
BETWEEN_REASONS = "; "

Variables = dict[str, xr.Variable]


def _table(
    function: Callable[[Claim, Setting], Any], claims: Sequence[Claim], settings: xr.Variable
) -> xr.Variable:
    """Evaluate a function on each claim and each setting."""
    values = [function(claim, setting) for claim in claims for setting in settings.values.flat]
    return xr.Variable(("claim", *settings.dims), np.reshape(values, (-1, *settings.shape)))


def _reference_kind(claim: Claim, setting: Setting) -> str:
    dynamics = reference_of(claim, setting)
    return dynamics.kind if dynamics else ""


def _reference_covered(claim: Claim, setting: Setting) -> bool:
    dynamics = reference_of(claim, setting)
    return dynamics is not None and claim.covers(setting.following(dynamics))


def _about_the_runs(claim: Claim, setting: Setting) -> bool:
    """Tell whether a claim is about the runs as they are, with no allowance for noise or steps."""
    dynamics = setting.method.dynamics
    return dynamics in claim.methods or not (setting.stochastic or Flow in claim.methods)


def _where(condition: xr.Variable, chosen: Any, other: Any) -> xr.Variable:
    """Choose as `xarray.where` does, but leave what is never chosen out of the graph."""
    if not condition.chunks and (condition.all() or not condition.any()):
        only = chosen if condition.all() else other
        return only if isinstance(only, xr.Variable) else xr.Variable((), only)
    found: xr.Variable = xr.where(condition, chosen, other)  # type: ignore[no-untyped-call]
    return found


def _on_paths(paths: Paths | None, kinds: xr.Variable, restart: Restart) -> Variables:
    """Judge each claim on the paths of its reference."""
    found = {name: xr.Variable((), value) for name, value in reference.NO_PATH.items()}
    for dynamics in (Flow, GD):
        if paths and (own := kinds == dynamics.kind).any():
            judged = paths.judged(dynamics, restart)
            found = {name: _where(own, judged[name], earlier) for name, earlier in found.items()}
    return found


def _allowance(paths: Paths, kinds: xr.Variable, restart: Restart) -> xr.Variable:
    """Return what noise and finite steps do to imported runs' margins, by their stated paths."""
    steps = _where(kinds == Flow.kind, step_allowance(paths, restart), 0.0)
    return _where(kinds == "", np.nan, steps + noise_allowance(paths))


def _stated(
    runs: xr.Dataset, claims: Sequence[Claim], restart: Restart, known: Judged
) -> Variables:
    settings = decoding.settings(runs)
    paths = Paths(runs, settings, claims, known) if "initialization_spec" in runs.coords else None
    kinds = _table(_reference_kind if paths else lambda claim, setting: "", claims, settings)
    imported = runs.variables["source"] != "simulated"
    astray = strays(paths) if paths and imported.any() else xr.Variable((), False)
    noisy = decoding.each(lambda setting: setting.stochastic, settings, dtype=bool)

    # The stated path decides for an imported run only if the run is noise-free and follows it.
    no_trusted_path = (kinds == "") | (imported & noisy)
    tested = no_trusted_path | astray
    shift = xr.Variable((), np.nan)
    if paths and (imported & noisy).any():
        shift = _where(astray | ~imported, np.nan, _allowance(paths, kinds, restart))
    allowance = _where(tested, _where(_table(_about_the_runs, claims, settings), 0, shift), np.nan)

    def excluded(*more: str) -> xr.Variable:
        return _table(
            lambda c, s: BETWEEN_REASONS.join([*c.promise.excluded(s), *more]), claims, settings
        )

    on_paths = _on_paths(paths, kinds, restart)
    samples = decoding.each(lambda setting: setting.batch_size or 1, settings, dtype=float)
    return {
        "uncovered_reason": _where(astray, excluded(STRAYING), excluded()),
        "basis": _where(tested, "test", "reference"),
        "reference": kinds,
        "reference_covered": _table(_reference_covered, claims, settings) & ~astray,
        "noisy": noisy,
        "allowance": allowance.astype(float),
        "misclassified": _where(
            no_trusted_path & noisy, mean_test.misclassified(runs, samples), np.nan
        ),
        **{n: _where(astray, reference.NO_PATH[n], found) for n, found in on_paths.items()},
    }


def _unstated(runs: xr.Dataset) -> Variables:
    """Take a claim to be about the runs themselves, which may be SGD with a batch of one."""
    values = {
        "uncovered_reason": f"runs that do not say their {', '.join(decoding.unstated(runs))}",
        "basis": "test",
        "reference": "",
        "reference_covered": False,
        "noisy": True,
        "allowance": 0.0,
        **reference.NO_PATH,
    }
    found = {name: xr.Variable((), value) for name, value in values.items()}
    return found | {"misclassified": mean_test.misclassified(runs, xr.Variable((), 1.0))}


def _start_mark(runs: xr.Dataset) -> xr.Variable:
    parts = [runs[name].variable for name in ("start_angle", "start_norm") if name in runs]
    mark = sum((part.fillna(0) for part in parts), xr.Variable((), 0.0))
    return mark.sum("neuron") if "neuron" in mark.dims else mark


def _on_the_loss(runs: xr.Dataset, claims: catalogue.Claims | None) -> xr.Dataset:
    """Let runs that have a loss and no direction be checked, against bounds on that loss."""
    if others := [c.label for c in catalogue.select(claims, None) if c.quantity != "loss"]:
        raise UnreadableError(
            f"these runs have a loss but no direction, so {others[0]} cannot be checked; write a "
            "Claim with quantity='loss'"
        )
    return runs.assign(log_gap=runs["loss"] * np.nan, resolution=0.0)


def checkable(runs: xr.Dataset, claims: catalogue.Claims | None) -> tuple[xr.Dataset, bool]:
    """Return the runs as claims read them, and whether they have a loss and no direction."""
    schema.require_runs(runs, gap=False)
    runs = with_coordinates(runs)
    if "loss" in runs and not {"log_gap", "angle"} & {*runs}:
        return _on_the_loss(runs, claims), True
    return runs, False


@user_names.kept_apart
def check(
    runs: xr.Dataset, claims: catalogue.Claims | None = None, restart: Restart = None
) -> xr.Dataset:
    """Check each run against the paper's claims, as printed and as corrected, or against yours.

    Parameters
    ----------
    runs : xarray.Dataset
        Simulated, loaded or imported runs. Your own claims need no stated setting, unless their
        formulas read it.
    claims : str or Claim, or a sequence of them, optional
        Labels follow the paper: ``theorem1``, ``theorem5_lower`` and so on. The default is every
        claim about the runs' model.
    restart : time label, or a dict from claim label to one, optional
        From this record on, Theorems 1 and 5 and Corollary 1 are anchored at the run's own state
        there, as in the paper's Figure 2. A lower bound ignores a restart before the turning time.

    Returns
    -------
    xarray.Dataset
        Lazy, along ``claim`` and ``form`` (``printed``, ``corrected``):

        ``bound``, ``margin``, ``tolerance``
            Over time. A margin below minus the tolerance is a violation; NaN is not judged.
        ``verdict``, ``reason``
            ``holds``, ``violated``, ``no_data`` or ``not_applicable``, and why for the last two.
        ``first_violation``
            A ``time`` label; inf if there is none.
        ``covered``, ``uncovered_reason``
            Whether the claim promises anything, and if not, all that it promises nothing for:
            another method, optimizer, teacher, loss or model, weight decay and so on.
        ``reference``, ``noise_free_verdict``
            The noise-free method that the claim is about, and the verdict on its path from the
            run's own start, between the records too. It was judged from ``noise_free_from`` to
            ``noise_free_until``, and breaks the bound from ``noise_free_first_violation`` to
            ``noise_free_last_violation``.
        ``basis``, ``allowance`` and others
            What else `violations` needs.

    Warns
    -----
    UserWarning
        If imported runs stray from the setting that they state. They are then not covered.

    Examples
    --------
    >>> runs = dc.simulate(dc.Linear(4), dc.Flow(30), initialization=[0.6, -0.8], target=[0, 1])
    >>> dc.check(runs, "theorem5_lower").verdict.values.tolist()
    [['violated', 'holds']]
    """
    return check_with_paths(runs, claims, restart, {})


def check_with_paths(
    runs: xr.Dataset, claims: catalogue.Claims | None, restart: Restart, known: Judged
) -> xr.Dataset:
    """Return `check`, reusing the verdicts on noise-free paths that are ``known`` already."""
    runs, loss_alone = checkable(runs, claims)
    chosen = claims_for(runs, claims)
    result = verdicts(runs, chosen, restart)
    extra = _unstated(runs) if decoding.unstated(runs) else _stated(runs, chosen, restart, known)
    if loss_alone:
        extra["misclassified"] = xr.Variable((), np.nan)
    extra["start_mark"] = _start_mark(runs)
    extra["covered"] = extra["uncovered_reason"] == ""
    for name in ("covered", *reference.OUTPUTS):
        extra[name] = extra[name].set_dims(result["verdict"].sizes)
    for name in ("uncovered_reason", "reference", "allowance"):
        own = {"time": runs.sizes["time"]} if name == "allowance" else {}
        extra[name] = extra[name].set_dims({"claim": len(chosen), **extra[name].sizes, **own})
    order = result["margin"].dims
    extra = {name: v.transpose(*order, ..., missing_dims="ignore") for name, v in extra.items()}
    fields = {name: schema.Meaning(words) for name, words in _FIELDS.items()}
    return schema.describe(result.assign(extra), fields)
