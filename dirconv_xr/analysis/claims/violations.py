"""From verdicts on single runs to a conclusion about the ensemble."""

from typing import Any

import numpy as np
import xarray as xr

from ...dataset import user_names
from ...values import rules
from ...values.errors import BadTypeError, BadValueError
from ..ensemble.intervals import distinct_runs
from ..ensemble.limits import clopper_pearson
from ..per_run import Output, labelled, text
from .mean_test import mean_test
from .reference import without_constant_dims
from .verdicts import VERDICTS

CONCLUSIONS = ("violated", "noise", "holds", "not_tested")
# Why nothing could be concluded. The first that applies is given.
_REASONS = {
    "unfinished": "some runs diverged, are unsolved or are missing",
    "lost": "the noise-free path of some runs diverges, or could not be followed",
    "silent": "the claim does not apply, or says nothing at these times",
    "unmatched": "the claim does not apply to the noise-free path of the runs that break it",
    "unconfirmed": "the stated noise-free path breaks the bound, but the runs do not show it",
    "untestable": "there is no trusted noise-free path, and these runs allow no test",
    "undecided": "the test can neither rule out noise nor put the dips down to it",
    "mixed": "the starts differ, so slack from some could hide a violation from others; fix one",
}
_OUTPUTS = {
    "conclusion": Output("violated, noise, holds or not_tested", (), text(CONCLUSIONS)),
    "conclusion_reason": Output("why the conclusion is not_tested", (), text([*_REASONS.values()])),
    "basis": Output("what decided: the noise-free reference, or a test"),
    "beyond_noise": Output("whether the conclusion is violated"),
    "tested_from": Output("first time that the conclusion is about"),
    "tested_until": Output("last time that the conclusion is about"),
    "violated_from": Output("first time at which the bound is broken beyond noise"),
    "violated_until": Output("last time at which the bound is broken beyond noise"),
    "probability": Output("share of the judged runs that break the bound"),
    "low": Output("lower limit of the exact binomial interval"),
    "high": Output("upper limit of the exact binomial interval"),
    "n_runs": Output("number of runs that hold or are violated"),
    "n_violations": Output("number of runs that are violated"),
    "n_undecided": Output("number of runs with the verdict no_data, such as diverged ones"),
    "covered": Output("whether the claim promises anything for these runs"),
    "uncovered_reason": Output("what the claim promises nothing for"),
    "reference": Output("noise-free method that the claim is about"),
    "reference_verdict": Output("verdict on that method's paths; empty where not covered"),
    "reference_first_violation": Output("first time at which those break the bound"),
}

Variables = dict[str, xr.Variable]


def _over_seeds(values: xr.Variable | xr.DataArray, reduction: str) -> xr.Variable:
    """Reduce values that may or may not vary with the seed."""
    variable = values.variable if isinstance(values, xr.DataArray) else values
    found: xr.Variable = getattr(variable, reduction)({"seed"} & {*variable.dims})
    return found


def _text_over_seeds(values: xr.DataArray) -> xr.Variable:
    """Reduce text over seeds. Any text outranks the empty one, and any that it begins with."""
    if "seed" not in values.dims:
        return values.variable
    return values.variable.astype(object).reduce(np.max, "seed").astype(values.dtype)


def _first_of(cases: Variables, default: str, dtype: Any) -> xr.Variable:
    """Return in each cell the first of the words whose flag is set."""

    def select(*flags: Any) -> Any:
        return np.select(flags, list(cases), default).astype(dtype)

    found: xr.Variable = xr.apply_ufunc(
        select, *cases.values(), dask="parallelized", output_dtypes=[dtype], keep_attrs=False
    )
    return found


def _shares(checks: xr.Dataset, counts: xr.Variable, level: float) -> Variables:
    verdict = checks["verdict"].variable
    broken, held, undecided = (
        ((verdict == word) & counts).sum("seed") for word in ("violated", "holds", "no_data")
    )
    shares = xr.apply_ufunc(
        clopper_pearson,
        broken,
        broken + held,
        kwargs={"level": level},
        dask="parallelized",
        output_core_dims=[[]] * 3,
        output_dtypes=[float] * 3,
        keep_attrs=False,
    )
    tallies = {"n_runs": broken + held, "n_violations": broken, "n_undecided": undecided}
    return dict(zip(("probability", "low", "high"), shares, strict=True)) | tallies


def _by_reference(checks: xr.Dataset) -> Variables:
    """Return the evidence from the noise-free paths. One that breaks the bound is enough."""
    path = checks["noise_free_verdict"].variable
    return {
        "tested_from": _over_seeds(checks["noise_free_from"], "min"),
        "tested_until": _over_seeds(checks["noise_free_until"], "max"),
        "violated_from": _over_seeds(checks["noise_free_first_violation"], "min"),
        "violated_until": _over_seeds(checks["noise_free_last_violation"], "max"),
        "lost": _over_seeds(path == "no_data", "any"),
        "silent": _over_seeds(path != "holds", "all"),
        "unmatched": ((checks["verdict"].variable == "violated") & (path != "holds")).any("seed"),
    }


def _by_test(checks: xr.Dataset, counts: xr.Variable, level: float, shares: Variables) -> Variables:
    """Return the evidence from the runs alone. If none breaks the bound, no test is needed."""
    found, dips = mean_test(checks, counts, level), shares["n_violations"] > 0
    path, start = checks["noise_free_verdict"], checks["start_mark"]
    starts_differ = _over_seeds(start, "max") > _over_seeds(start, "min") * (1 + 1e-9)
    return {
        "tested_from": found["tested_from"].where(dips, found["judged_from"]),
        "tested_until": found["tested_until"].where(dips, found["judged_until"]),
        "violated_from": found["violated_from"],
        "violated_until": found["violated_until"],
        "silent": shares["n_runs"] == 0,
        "untestable": dips & (found["tested_from"] == np.inf),
        "undecided": dips & ~found["only_noise"],
        "unconfirmed": _over_seeds(path == "violated", "any"),
        "mixed": dips & starts_differ & ~_over_seeds(path == "holds", "any"),
    }


def _conclude(evidence: Variables, dips: xr.Variable) -> Variables:
    violated = evidence["violated_from"] < np.inf
    doubts = {words: evidence[name] & ~violated for name, words in _REASONS.items()}
    reason = _first_of(doubts, "", _OUTPUTS["conclusion_reason"].dtype)
    cases = {"violated": violated, "not_tested": reason != "", "noise": dips}
    ranges = {
        name: evidence[name].where((reason == "") & (abs(evidence[name]) < np.inf))
        for name in ("tested_from", "tested_until", "violated_from", "violated_until")
    }
    return ranges | {
        "conclusion": _first_of(cases, "holds", _OUTPUTS["conclusion"].dtype),
        "conclusion_reason": reason,
        "beyond_noise": violated,
    }


def _on_the_claim(checks: xr.Dataset) -> Variables:
    """Return the verdict on the noise-free method, where the claim is promised for that."""
    covered, path = checks["reference_covered"].variable, checks["noise_free_verdict"].variable
    worst_first = ("violated", "no_data", "holds", "not_applicable")
    cases = {word: _over_seeds((path == word) & covered, "any") for word in worst_first}
    first = checks["noise_free_first_violation"].variable.where(covered, np.inf)
    return {
        "reference_verdict": _first_of(cases, "", text(VERDICTS)),
        "reference_first_violation": _over_seeds(first, "min"),
    }


def _with_seed_dim(checks: xr.Dataset) -> xr.Dataset:
    """Refuse what is not a result of `check`, and add a seed dimension if it has none."""
    needed = ("verdict", "margin", "allowance", "tolerance", "covered", "basis", "finished")
    if not isinstance(checks, xr.Dataset) or any(name not in checks for name in needed):
        raise BadTypeError("checks must be the result of check(runs), with all its variables")
    if "time" not in checks.dims:
        raise BadValueError("checks must have a time dimension; select with a list, as in time=[5]")
    if "seed" not in checks["verdict"].dims:
        checks = checks.drop_vars("seed", errors="ignore").expand_dims("seed")
    return checks


def violations(checks: xr.Dataset, level: float = 0.95) -> xr.Dataset:
    """Say how often each bound is broken over seeds, and whether noise alone explains it.

    A valid bound touches the flow at its anchors, so most SGD runs dip under it by chance. Where
    a claim is about the flow or GD, and that path is known, the path decides: for each seed's own
    start, between the records too, up to the method's end. Otherwise a t test asks whether the
    mean margin is negative, with guards against skewness and against rare samples.

    Parameters
    ----------
    checks : xarray.Dataset
        The result of `check`.
    level : float, default 0.95
        The confidence level of the interval and of the test.

    Returns
    -------
    xarray.Dataset
        ``conclusion``
            ``violated`` (not by noise or step size alone), ``noise`` (runs dip by those alone),
            ``holds``, or ``not_tested`` with a ``conclusion_reason``.
        ``basis``
            ``reference`` or ``test``.
        ``tested_from``, ``tested_until``, ``violated_from``, ``violated_until``
            The times that the conclusion is about, and those of the violation; NaN for none.
        ``beyond_noise``
            True for ``violated``. False is not "no": read ``conclusion``.
        ``probability``, ``low``, ``high``, ``n_runs``, ``n_violations``, ``n_undecided``
            The share of runs that break the bound at a record, with exact binomial limits.
        ``covered``, ``uncovered_reason``
            As in `check`.
        ``reference``, ``reference_verdict``, ``reference_first_violation``
            The verdict on the method that the claim is about, which is empty where the claim
            promises nothing even for that. ``violated`` there refutes the claim.

    Examples
    --------
    >>> start = {"initialization": [0.6, -0.8], "target": [0, 1], "seed": range(4)}
    >>> runs = dc.simulate(dc.Linear(4), dc.SGD(0.01, 32, 100), **start)
    >>> dc.violations(dc.check(runs, "theorem5_lower")).conclusion.values.tolist()
    [['violated', 'noise']]
    """
    checks, level = _with_seed_dim(checks), rules.FRACTION("level", level)
    clashing = _OUTPUTS.keys() & checks.coords.keys()
    checks = user_names.rename(checks, user_names.suffixed(checks, clashing))
    counts = distinct_runs(checks, "seed")
    shares = _shares(checks, counts, level)
    # A seed that cannot be trusted to follow its path leaves the whole cell to the test.
    by_test = _over_seeds(checks["basis"] == "test", "any")
    no_doubts = dict.fromkeys(_REASONS, xr.Variable((), False))
    evidence = _broadcast(no_doubts | _by_reference(checks), shares["n_runs"])
    if by_test.chunks or by_test.any():
        tested = no_doubts | _by_test(checks, counts, level, shares)
        evidence = {name: own.where(~by_test, tested[name]) for name, own in evidence.items()}
    applies = checks["verdict"].variable != "not_applicable"
    evidence["unfinished"] = (applies & ~checks["finished"].variable).any("seed")
    found = {
        **_conclude(evidence, shares["n_violations"] > 0),
        **shares,
        **_on_the_claim(checks),
        "basis": _first_of({"test": by_test}, "reference", text(["reference"])),
        "covered": _over_seeds(checks["covered"], "all"),
        "uncovered_reason": _text_over_seeds(checks["uncovered_reason"]),
    }
    found = _broadcast(found, shares["n_runs"])
    found["reference"] = without_constant_dims(_text_over_seeds(checks["reference"]), keep="claim")
    return labelled(checks, {name: found[name] for name in _OUTPUTS}, _OUTPUTS)


def _broadcast(variables: Variables, model: xr.Variable) -> Variables:
    return {name: values.set_dims(model.sizes) for name, values in variables.items()}
