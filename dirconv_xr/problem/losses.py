"""Loss functions of the margin z, which is the label times the network's output."""

from abc import ABC, abstractmethod
from math import exp, inf, isclose, log1p
from typing import ClassVar, NamedTuple

from ..compiling.compiled import Compiled, dispatched

# Beyond this margin e^-z is subnormal. It is taken for 0, where the vectorised exp would saturate.
_UNDERFLOW = 700.0
# Where a user's slope is compared with a central difference: away from round numbers, and so kinks.
_TRIAL_MARGINS, _TRIAL_STEP = (-3.1415, -0.7071, 0.2718, 0.8414, 1.6180, 4.6692), 1e-6


class Tail(NamedTuple):
    """Where a loss is an exponential: beyond ``high``, or ``low``, ℓ(z + s) = e^(-rate·s)·ℓ(z).

    So margins out there can be shifted back to where nothing underflows. A rate of NaN says that
    the slope underflows beyond ``high``, by no such law.
    """

    low: float
    high: float
    rate: float


NO_TAIL = Tail(-inf, inf, 0.0)


class LossFunction(Compiled, ABC):
    """A loss ℓ(z) of the margin. A subclass defines `evaluate`, which numba compiles.

    If it is not smooth, it lists in ``kinks`` the margins at which it is not.
    """

    wanted = "a loss function"
    compiled_methods = ("evaluate",)
    kinks: ClassVar[tuple[float, ...]] = ()

    @abstractmethod
    def evaluate(self, z: float) -> tuple[float, float]:
        """Return ℓ(z) and ℓ'(z)."""

    def _try_out(self) -> None:
        for z in _TRIAL_MARGINS:
            value, slope = self._call("evaluate", z)
            rise = (
                self._call("evaluate", z + _TRIAL_STEP)[0]
                - self._call("evaluate", z - _TRIAL_STEP)[0]
            )
            difference, rounding = rise / (2 * _TRIAL_STEP), 1e-7 * (1 + abs(value))
            if not isclose(slope, difference, rel_tol=1e-4, abs_tol=rounding):
                raise self._refusal(
                    "evaluate",
                    f"must return a value and its slope; at z = {z} it gives the slope "
                    f"{slope:.6g}, and its values have the slope {difference:.6g}",
                )


# Without fused products, for the reason that `jit.unfused` gives.
evaluate = dispatched(LossFunction.evaluate, fastmath=False)


class Logistic(LossFunction):
    """The paper's loss, ln(1 + e^-z)."""

    def evaluate(self, z: float) -> tuple[float, float]:
        """Return the value and the slope."""
        small = exp(-abs(z)) if z < _UNDERFLOW else 0.0
        value = log1p(small) + 0.5 * (abs(z) - z)
        return value, -(small if z > 0.0 else 1.0) / (1.0 + small)


class Exponential(LossFunction):
    """The loss of boosting, e^-z."""

    def evaluate(self, z: float) -> tuple[float, float]:
        """Return the value and the slope."""
        value = 0.0 if z > _UNDERFLOW else exp(-z)
        return value, -value


class Hinge(LossFunction):
    """The loss of support vector machines, max(0, 1 - z)."""

    kinks = (1.0,)

    def evaluate(self, z: float) -> tuple[float, float]:
        """Return the value and the slope."""
        slope = -1.0 if z < 1.0 else 0.0
        return slope * (z - 1.0), slope


class Squared(LossFunction):
    """Least squares, (1 - z)²/2."""

    def evaluate(self, z: float) -> tuple[float, float]:
        """Return the value and the slope."""
        return 0.5 * (1.0 - z) ** 2, z - 1.0
