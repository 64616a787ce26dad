"""The fast engines' step of balanced layers of rank one, w = a^(N-1)·b.

With f the negative gradient in w, a step on the real weight matrices is exactly
b += η(a^(N-1) f - λb) and a += η(a^(N-2) b·f - λa).
"""

import math

from ..compiling.jit import unfused

# Squares overflow above the first norm, and underflow below the second.
BLOWN_UP, VANISHED = 1e150, 1e-150


@unfused
def step_outer(
    outer: float, lower_power: float, rate: float, decay: float, alignment: float
) -> float:
    """Step a, the scale of each layer after the first, given a^(N-2) and b·f."""
    return outer + rate * (lower_power * alignment - decay * outer)


@unfused
def step_slack(c0_rate: float, along: float, norm: float, overlap: float, new_norm: float) -> float:
    """Return the largest δ for which one step meets the condition of the paper's Theorem 3.

    ``along`` is v·w(n), ``norm`` is ‖w(n)‖, ``overlap`` is w(n)·w(n+1), ``new_norm`` is ‖w(n+1)‖.
    """
    if along <= 0.0:
        return math.inf
    return math.pi * (new_norm * norm + overlap) / (c0_rate * along) - 1.0
