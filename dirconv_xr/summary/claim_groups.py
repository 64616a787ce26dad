"""The summary groups ``claims`` and ``violations``, as lazy Datasets."""

from typing import NamedTuple

import xarray as xr

from ..analysis.claims.check import check_with_paths, checkable
from ..analysis.claims.reference import Judged, Paths
from ..analysis.claims.verdicts import Restart, claims_for, verdicts
from ..analysis.claims.violations import violations
from ..dataset import decoding, training_sets
from ..problem.methods import GD, Flow
from ..theory import catalogue
from ..theory.run import UnreadableError
from .stored import Keep, kept

_PER_RUN = [
    *("verdict", "reason", "first_violation"),
    *("covered", "noise_free_verdict", "least_margin"),
]


class Verdicts(NamedTuple):
    """The verdicts on each run and on its noise-free paths, with the paths that were needed."""

    own: dict[str, xr.Variable]
    on_paths: Judged
    paths: Paths | None


def judge_runs(
    runs: xr.Dataset, chosen: catalogue.Claims | None, restart: Restart, keep: Keep
) -> Verdicts | None:
    """Judge each run on its own; None if no claim was asked for and the paper's do not apply."""
    outside = training_sets.in_every_cell(runs) or "log_gap" not in runs
    if chosen is None and restart is None and outside:
        return None
    try:
        runs, _ = checkable(runs, chosen)
        claims = claims_for(runs, chosen)
    except UnreadableError:
        if chosen is None and restart is None:
            return None
        raise
    own = kept(keep, "claims", verdicts(runs, claims, restart, brief=True).data_vars.variables)
    if decoding.unstated(runs) or "initialization_spec" not in runs.coords:
        return Verdicts(own, {}, None)
    paths = Paths(runs, decoding.settings(runs), claims)
    if paths.imported.any():  # Whether these follow their paths is decided over all seeds at once.
        return Verdicts(own, {}, None)
    on_paths: Judged = {m: kept(keep, m.kind, paths.judged(m, restart)) for m in (Flow, GD)}
    return Verdicts(own, on_paths, paths)


def claim_groups(
    runs: xr.Dataset,
    judged: Verdicts,
    chosen: catalogue.Claims | None,
    restart: Restart,
    level: float,
) -> dict[str, xr.Dataset]:
    """Build the groups. The runs are read only where margins must be tested, for want of a path."""
    checks = check_with_paths(runs, chosen, restart, judged.on_paths).assign(judged.own)
    return {"claims": checks[_PER_RUN], "violations": violations(checks, level)}
