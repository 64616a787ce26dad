"""Figures of runs. Each function returns a seaborn ``FacetGrid``.

``hue``, ``col`` and ``row`` name dimensions. Seeds are reduced, and two neurons differ in style.
Any other dimension with several labels must be named or selected: nothing is pooled silently.
"""

from . import across, curves, estimates, plane, verdict_map
from .canvas import on_grid

__all__ = [
    "convergence",
    "hitting_time",
    "local_exponent",
    "loss",
    "norm",
    "paths",
    "rates",
    "scaling",
    "variance_shares",
    "violations",
]

convergence = on_grid(curves.convergence)
norm = on_grid(curves.norm)
loss = on_grid(curves.loss)
local_exponent = on_grid(curves.local_exponent)
rates = on_grid(estimates.rates)
hitting_time = on_grid(estimates.hitting_time)
violations = on_grid(verdict_map.violations)
paths = on_grid(plane.paths)
scaling = on_grid(across.scaling)
variance_shares = on_grid(across.variance_shares)
