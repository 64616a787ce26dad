"""Branch-free sin, cos, exp and log. Loops that call the C library's do not vectorise."""

import math
from typing import Any

import numpy as np
from numba import float64
from numba.extending import intrinsic

from .jit import kernel

LN2 = math.log(2.0)
_LOG2_E = 1.0 / LN2

# Adding this leaves a small whole number in the low bits of a float.
_SHIFTER = 1.5 * 2.0**52
_SHIFTER_BITS = int(np.float64(_SHIFTER).view(np.int64))
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))

# Chebyshev fits of sin(πt/2)/t and cos(πt/2) in t² on [0, 1], highest power first.
_SIN = (
    5.462549864596071e-08,
    -3.595705796931505e-06,
    0.00016043905209111044,
    -0.00468175339012288,
    0.07969262612208577,
    -0.6459640974984949,
    1.5707963267948175,
)
_COS = (
    -6.1289345837731264e-09,
    4.706713995845052e-07,
    -2.52016913827359e-05,
    0.0009192601105983545,
    -0.020863480721590055,
    0.2536695078958309,
    -1.2337005501359215,
    0.9999999999999981,
)
# The [5/5] Padé approximant e^x = (even + odd)/(even - odd), for |x| ≤ ln(2)/2.
_EVEN = (1 / 1008, 1 / 9, 1.0)
_ODD = (1 / 30240, 1 / 72, 1 / 2)
# Chebyshev fits of cosh x and sinh(x)/x in x², over the same range.
_COSH = (
    2.7620088445409746e-07,
    2.4801521295954376e-05,
    0.0013888888917213717,
    0.04166666666662413,
    0.5000000000000001,
    1.0,
)
_SINH = (
    2.510038549551032e-08,
    2.7557268459997064e-06,
    0.00019841269863053618,
    0.008333333333330062,
    0.16666666666666669,
    1.0,
)
# ln((1 + s)/(1 - s))/s in powers of s², for |s| ≤ 0.172.
_ATANH = tuple(2.0 / k for k in range(17, 0, -2))


@intrinsic
def _horner(typing_context: Any, coefficients: Any, x: Any) -> Any:
    """Evaluate a polynomial. A loop over the coefficients would keep callers from vectorising."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = builder.extract_value(values[0], 0)
        for index in range(1, len(coefficients)):
            product = builder.fmul(result, values[1])
            result = builder.fadd(product, builder.extract_value(values[0], index))
        return result

    return float64(coefficients, float64), generate


@kernel
def quarter_turn(t: float) -> tuple[float, float]:
    """Return the cosine and sine of πt/2, for |t| ≤ 1."""
    square = t * t
    return _horner(_COS, square), t * _horner(_SIN, square)


@kernel
def split_exp(x: float) -> tuple[float, float]:
    """Return (2^k, rest) with e^x = 2^k·e^rest and |rest| ≤ ln(2)/2, saturating near overflow."""
    x = x if x < 707.0 else 707.0
    x = x if x > -707.0 else -707.0
    shifted = x * _LOG2_E + (_SHIFTER + 1023.0)
    power: Any = np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64)
    return power, x - (shifted - (_SHIFTER + 1023.0)) * LN2


@kernel
def _pade(rest: float) -> tuple[float, float]:
    square = rest * rest
    return _horner(_EVEN, square), rest * _horner(_ODD, square)


@kernel
def exp(x: float) -> float:
    """Return e^x. It does not divide, since most callers do, and the divider would hold them up."""
    power, rest = split_exp(x)
    return power * (_horner(_COSH, rest * rest) + rest * _horner(_SINH, rest * rest))


@kernel
def full_exp(x: float) -> float:
    """Return e^x for any x: it overflows, underflows and keeps a NaN."""
    near = 1400.0 if x > 1400.0 else -1400.0 if x < -1400.0 else x
    shifted = near * _LOG2_E + _SHIFTER
    twos: Any = np.float64(shifted).view(np.int64) - _SHIFTER_BITS
    even, odd = _pade(near - (shifted - _SHIFTER) * LN2)
    return (even + odd) / (even - odd) * _power(twos >> 1) * _power(twos - (twos >> 1))


@kernel
def _power(twos: Any) -> float:
    return np.int64((twos + 1023) << 52).view(np.float64)


@kernel
def expm1(x: float) -> float:
    """Return e^x - 1, to full relative accuracy near 0."""
    power, rest = split_exp(x)
    even, odd = _pade(rest)
    return ((power - 1.0) * even + (power + 1.0) * odd) / (even - odd)


@kernel
def logistic(power: float, rest: float) -> float:
    """Return 1/(1 + e^x) from `split_exp`'s parts, with a single division.

    The two halves belong in separate loops: together their chain of dependent operations is too
    long for the processor to overlap iterations.
    """
    square = rest * rest
    even, odd_factor = _horner(_EVEN, square), _horner(_ODD, square)
    below = even - rest * odd_factor
    return below / (power * (even + rest * odd_factor) + below)


@kernel
def log(x: float) -> float:
    """Return ln x, for a positive, normal x."""
    bits: Any = np.float64(x).view(np.int64)
    exponent = (bits - _ROOT_HALF_BITS) >> 52
    mantissa: Any = np.int64(bits - (exponent << 52)).view(np.float64)
    twos: Any = np.int64(exponent + _SHIFTER_BITS).view(np.float64) - _SHIFTER
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    return twos * LN2 + ratio * _horner(_ATANH, ratio * ratio)


@kernel
def log1p(x: float) -> float:
    """Return ln(1 + x), for x ≥ 0, to full relative accuracy near 0."""
    whole = 1.0 + x
    return log(whole) + (x - (whole - 1.0)) / whole
