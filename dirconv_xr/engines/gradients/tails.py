"""Whether a loss has a finite mean on the inputs, which their tails decide."""

import math

import numpy as np

from ...problem.setting import Setting
from ...values.laws import Law
from .loss_properties import growth_degree, is_bounded

# An exponential tail has the order 1, and nearer to it than this the mean is out of reach.
_LARGEST_ORDER = 0.8


def _far_quantiles(law: Law) -> tuple[float, float, float, float]:
    """Return the largest λ that SciPy reaches, and three quantiles of the upper tail.

    They are exceeded with the probabilities e^(-λ/4), e^(-λ/2) and e^(-λ).
    """
    depths = 680.0 / 2 ** np.arange(8)
    with np.errstate(all="ignore"):
        quantiles = law.frozen.isf(np.exp(-depths))
    first = min(int(np.isfinite(quantiles).argmax()), depths.size - 3)
    far, middle, near = quantiles[first : first + 3]
    return depths[first], near, middle, far


def infinite_loss(setting: Setting) -> str | None:
    """Say why the population loss is infinite at some weights, if it is."""
    population, loss = setting.distribution.population, setting.loss_function
    # Every spherical distribution has a mean, and nothing is known of a sampler's tails.
    if not (sphere := population.spherical) or "loss_function" not in setting.departures:
        return None
    law, degree = sphere.stretch(setting.dimension), growth_degree(loss)
    if not isinstance(law, Law) or math.isfinite(law.frozen.support()[1]) or degree <= 1:
        return None
    if is_bounded(setting.model.nonlinearity):
        return None
    depth, near, middle, far = _far_quantiles(law)
    if math.isfinite(degree):
        if 2 * degree * math.log(far / middle) < 0.999 * depth:
            return None
        reason = f"have no moment of order {degree:g}"
    else:
        # Far out, the length grows as λ^order. A Gaussian core adds a half.
        if far - middle < (middle - near) * 2 ** (_LARGEST_ORDER - sphere.gaussian_core / 2):
            return None
        reason = "have tails that fall no faster than exponentially, or barely so"
    return (
        f"the mean {loss.label} loss is infinite on the inputs {population.label}, which {reason}; "
        'use the loss_function "logistic" or "hinge", or lighter tails such as Gaussian()'
    )
