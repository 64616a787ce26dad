"""The laws of plain descent on a separable training set (Soudry et al., 2018).

A linear model has w = ŵ ln t + ρ(t), where ŵ is the ℓ2 max-margin predictor. The loss then falls
as 1/t. For almost every set ρ tends to a limit that is not parallel to ŵ, so that the angle to ŵ
and the margin's gap fall as 1/ln t.
"""

import numpy as np

from ..engines.general.data import Data
from ..problem.max_margin import support_shares
from ..problem.models import Linear
from ..problem.scope import Scope
from ..problem.setting import Setting
from ..problem.training_set import TrainingSet
from .asymptotics import LateLaw, unpredicted

_KNOWN = Scope([Linear], allows=["distribution", "loss_function", "teacher"])
_EXPONENTIAL_TAILS = ("logistic", "exponential")
_NOTHING = "nothing is predicted for"


def _why_out_of_scope(setting: Setting) -> str:
    if reason := unpredicted(_KNOWN, setting):
        return reason
    if setting.depth > 1:
        return f"{_NOTHING} a deep network on a training set"
    if setting.task.loss_function not in _EXPONENTIAL_TAILS:
        return f"{_NOTHING} a loss without an exponential tail"
    if not setting.distribution.population.runnable:
        return f"{_NOTHING} runs whose training set is not at hand"
    return ""


def _degenerate(setting: Setting, data: Data) -> str:
    """Name the sets on which ρ grows as ln ln t, and those on which it may be parallel to ŵ."""
    if isinstance(setting.distribution, TrainingSet):
        shares = setting.distribution.support_shares
    else:
        shares = support_shares(*data.training_set, 1, data.max_margin("l2").direction)
    if shares.min() <= 1e-9 * shares.max():
        return f"{_NOTHING} a set with a support vector that carries no weight"
    if np.ptp(shares) <= 1e-9 * shares.max():
        return f"{_NOTHING} a set whose support vectors all carry the same weight"
    return ""


def separable_law(setting: Setting, seed: int | None, gap: str | None, norm: str) -> LateLaw:
    """Predict the flow's late law: of the direction, or of what `gap_of` made the gap.

    A `FiniteSample` needs the seed that draws it.
    """
    if gap not in (None, "loss", "train_loss", "margin_gap"):
        return LateLaw(reason=f"{_NOTHING} {gap}")
    if reason := _why_out_of_scope(setting):
        return LateLaw(reason=reason)
    if gap == "margin_gap" and norm != "l2":
        return LateLaw(reason=f"plain descent maximises the l2 margin, and not the {norm} one")
    if setting.has_population and seed is None:
        return LateLaw(reason=f"{_NOTHING} a FiniteSample without its seed")
    widest = (data := Data(setting, seed)).max_margin("l2")
    if widest.reason:
        return LateLaw(reason=f"nothing is predicted where {widest.reason}")
    if gap in ("loss", "train_loss"):
        return LateLaw("power", 1.0)
    if gap is None:
        target, best = np.array(setting.target), widest.direction
        if not np.allclose(np.pad(target, (0, best.size - target.size)), best, rtol=0, atol=1e-12):
            return LateLaw(reason="plain descent leads to the max-margin direction, not the target")
    if reason := _degenerate(setting, data):
        return LateLaw(reason=reason)
    return LateLaw("logarithmic", 1.0 if gap else 2.0)
