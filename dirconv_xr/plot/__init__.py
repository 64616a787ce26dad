"""Figures of runs. Each function returns a seaborn ``FacetGrid``, or the ``ax`` that it is given.

``hue``, ``col`` and ``row`` name dimensions. Seeds are reduced, unless ``hue="seed"`` draws each,
and two neurons differ in style. Any other dimension with several labels must be named or selected:
nothing is pooled silently.
"""

from . import across, direction, estimates, exponents, magnitudes, margins, plane, verdict_map
from .calls import drawn

__all__ = [
    "convergence",
    "error",
    "hitting_time",
    "imbalance",
    "local_exponent",
    "loss",
    "margin",
    "norm",
    "paths",
    "rates",
    "scaling",
    "variance_shares",
    "violations",
]

convergence = drawn(direction.convergence)
norm = drawn(magnitudes.norm)
loss = drawn(magnitudes.loss)
error = drawn(magnitudes.error)
imbalance = drawn(magnitudes.imbalance)
margin = drawn(margins.margin)
local_exponent = drawn(exponents.local_exponent)
rates = drawn(estimates.rates)
hitting_time = drawn(estimates.hitting_time)
violations = drawn(verdict_map.violations)
paths = drawn(plane.paths)
scaling = drawn(across.scaling)
variance_shares = drawn(across.variance_shares)
