"""The laws of plain descent on a separable training set (Soudry et al., 2018).

A linear model has w = ŵ ln t + ρ(t), where ŵ is the ℓ2 max-margin predictor. The loss then falls
as 1/t. For almost every set ρ tends to a limit that is not parallel to ŵ, so that the angle to ŵ
and the margin's gap fall as 1/ln t.
"""

import numpy as np

from ..problem.models import Linear
from ..problem.scope import Scope
from ..problem.setting import Setting
from ..problem.training_set import TrainingSet
from .asymptotics import LateLaw, unpredicted

_KNOWN = Scope([Linear], allows=["distribution", "loss_function"])
_EXPONENTIAL_TAILS = ("logistic", "exponential")
_NOTHING = "nothing is predicted for"


def _outside(setting: Setting, data: TrainingSet) -> str:
    if reason := unpredicted(_KNOWN, setting):
        return reason
    if setting.depth > 1:
        return f"{_NOTHING} a deep network on a training set"
    if setting.task.loss_function not in _EXPONENTIAL_TAILS:
        return f"{_NOTHING} a loss without an exponential tail"
    if not data.runnable:
        return f"{_NOTHING} runs that have lost their training set's coordinates"
    reason = data.max_margin().reason
    return reason and f"nothing is predicted where {reason}"


def _degenerate(data: TrainingSet) -> str:
    """Name the sets on which ρ grows as ln ln t, and those on which it may be parallel to ŵ."""
    shares = data.support_shares
    if shares.min() <= 1e-9 * shares.max():
        return f"{_NOTHING} a set with a support vector that carries no weight"
    if np.ptp(shares) <= 1e-9 * shares.max():
        return f"{_NOTHING} a set whose support vectors all carry the same weight"
    return ""


def separable_law(setting: Setting, gap: str | None, norm: str) -> LateLaw:
    """Predict the flow's late law: of the direction, or of what `gap_of` made the gap."""
    data = setting.distribution
    assert isinstance(data, TrainingSet)
    if gap not in (None, "loss", "train_loss", "margin_gap"):
        return LateLaw(reason=f"{_NOTHING} {gap}")
    if reason := _outside(setting, data):
        return LateLaw(reason=reason)
    if gap in ("loss", "train_loss"):
        return LateLaw("power", 1.0)
    if gap == "margin_gap" and norm != "l2":
        return LateLaw(reason=f"plain descent maximises the l2 margin, and not the {norm} one")
    if gap is None:
        target, best = np.array(setting.target), data.max_margin().direction
        if not np.allclose(np.pad(target, (0, best.size - target.size)), best, rtol=0, atol=1e-12):
            return LateLaw(reason="plain descent leads to the max-margin direction, not the target")
    if reason := _degenerate(data):
        return LateLaw(reason=reason)
    return LateLaw("logarithmic", 1.0 if gap else 2.0)
