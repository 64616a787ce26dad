"""What is drawn beside runs: their paths without noise, and the bounds of claims."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import xarray as xr

from ..analysis.claims.check import checkable
from ..analysis.claims.verdicts import Restart, claims_for, verdicts
from ..dataset import decoding, schema
from ..engines import dispatch
from ..problem.methods import GD, Flow
from ..problem.optimizers import Plain
from ..problem.setting import Setting
from ..sweep.simulate import population_where_known
from ..values import rules
from ..values.errors import BadValueError
from . import labels
from .bands import Bounds, Guide

# A summary, which has run the flow already, lends its log_gap to the runs under this name.
FLOW_GAP = "dirconv_flow_log_gap"


def needed(runs: xr.Dataset, name: str) -> xr.Variable:
    """Return a variable, or say why these runs lack it."""
    if name not in runs and name in ("error", "imbalance"):
        raise BadValueError(f"these runs have no {name}, which only those of an MLP record")
    if name not in runs:
        raise BadValueError(
            f"these runs have no {name}; use those from before gap_of"
            if schema.gap_name(runs)
            else f"these runs have no {name}; keep that variable when you select, or for imported "
            "runs give it as a column, or state model, method and distribution"
        )
    return runs[name].variable


def without_repeats(noise_free: xr.Dataset) -> xr.Dataset:
    """Keep one seed of noise-free runs that are the same for all."""
    differ = noise_free["random"].any() or "seed" in noise_free["initialization_spec"].dims
    return noise_free if differ else noise_free.isel(seed=0, drop=True, missing_dims="ignore")


def _flow(runs: xr.Dataset) -> xr.Dataset:
    if FLOW_GAP not in runs:
        return without_repeats(population_where_known(runs, Flow))
    cells = {dim: size for dim, size in runs["log_gap"].sizes.items() if dim != "seed"}
    known = runs.variables[FLOW_GAP]
    return xr.Dataset({"log_gap": known.set_dims(cells | dict(known.sizes))})


def noise_free(
    runs: xr.Dataset, wanted: bool, read: Callable[[xr.Dataset], Any]
) -> tuple[list[Guide], list[Any]]:
    """Return the flow, or the descent of optimizers that have none; and a note if neither is."""
    if not wanted:
        return [], []

    def guide(data: xr.Dataset, text: str, linestyle: Any) -> Guide:
        return Guide(read(data), text, linestyle, 0.4, noise_free=True)

    def has_no_flow(setting: Setting) -> bool:
        return setting.optimizer != Plain()

    guides = [guide(_flow(runs), "gradient flow", "-")]
    settings = decoding.settings(runs).values.ravel()
    if any(map(has_no_flow, settings)):
        descent = without_repeats(population_where_known(runs, GD, has_no_flow))
        guides.append(guide(descent, "noise-free descent", (0, (6, 3))))
    unknown = any(dispatch.obstacle(s.following(GD if has_no_flow(s) else Flow)) for s in settings)
    return guides, ["no flow is known for some runs"] if unknown else []


def bounds_on(
    runs: xr.Dataset, wanted: Any, restart: Restart, quantities: Sequence[str]
) -> Bounds | None:
    """Evaluate the claims that are ``wanted``, which must bound one of the ``quantities``."""
    if wanted is False or wanted is None:
        if restart is not None:
            raise BadValueError("restart moves the anchors of bounds; pass bounds=True too")
        return None
    runs, _ = checkable(runs, chosen := None if wanted is True else wanted)
    claims = claims_for(runs, chosen)
    others = [claim.label for claim in claims if claim.quantity not in quantities]
    if others and (wanted is not True or len(others) == len(claims)):
        raise BadValueError(
            rules.complaint("bounds", f"claims that bound the {quantities[0]}", others)
        )
    checks = verdicts(runs, claims, restart).drop_sel(claim=others)
    names, kept = labels.claim_names(checks), checks["claim"].values
    restarts = restart if isinstance(restart, Mapping) else dict.fromkeys(kept, restart)
    times = [restarts.get(label) or math.inf for label in kept]
    return Bounds(checks["bound"].variable, names, times)
