"""The summary groups ``claims`` and ``violations``, as lazy Datasets."""

from typing import NamedTuple

import xarray as xr

from ..analysis.claims.check import check_with_paths, checkable
from ..analysis.claims.reference import Judged, Paths
from ..analysis.claims.verdicts import Restart, claims_for, restart_indices, verdicts
from ..analysis.claims.violations import violations
from ..dataset import decoding, training_sets
from ..problem.methods import GD, Flow
from ..theory import catalogue
from ..theory.claim import Claim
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


def claims_to_judge(
    runs: xr.Dataset, chosen: catalogue.Claims | None, restart: Restart
) -> list[Claim]:
    """Check the options, and return the claims. By default, runs outside the paper have none."""
    by_default = chosen is None and restart is None
    if by_default and (training_sets.in_every_cell(runs) or "log_gap" not in runs):
        return []
    try:
        claims = claims_for(checkable(runs, chosen)[0], chosen)
    except UnreadableError:
        if by_default:
            return []
        raise
    restart_indices(restart, claims, runs["time"].values)
    return claims


def judge_runs(
    runs: xr.Dataset, chosen: catalogue.Claims | None, restart: Restart, keep: Keep
) -> Verdicts | None:
    """Judge each run on its own; None if there is no claim to judge."""
    if not (claims := claims_to_judge(runs, chosen, restart)):
        return None
    runs, _ = checkable(runs, chosen)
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
