"""Tell from numbers themselves how they were rounded, in binary or in print."""

import math
import re
from typing import Any, NamedTuple

import numpy as np

from ..values.rules import Array

SINGLE, DOUBLE = 2.0**-23, 2.0**-52

_FRACTION_BITS = {"float32": 23, "float16": 10, "bfloat16": 7}
_SHORT_FORMATS = (2, 3, 7, 10)  # The fraction bits of float8, bfloat16 and float16.
# Fewer distinct values than this may be round by design.
_EVIDENCE, _SAMPLE = 16, 64
# pandas reads text with a relative error of up to this, so no more digits are counted.
_PARSING, _MOST_DIGITS = 1e-12, 12
# The steps between cosines near 1, in each binary format and to each number of decimals.
_BINARY_STEPS, _DECIMAL_STEPS = 2.0 ** -np.array([8, 11, 24, 53]), 10.0 ** -np.arange(2, 15)


def _sample(values: Array) -> Array:
    """Return distinct positive magnitudes, spread evenly over their order."""
    distinct = np.unique(np.abs(values[np.isfinite(values) & (values != 0)]))
    return distinct[:: max(distinct.size // _SAMPLE, 1)]


def epsilon_of(type_name: str) -> float:
    """Return the relative spacing of a type of floats, such as ``float8_e4m3fn``."""
    named = re.search(r"_e\dm(\d)", type_name)
    return 2.0 ** -(int(named[1]) if named else _FRACTION_BITS.get(type_name, 52))


def fits_single(values: Array) -> bool:
    """Tell whether float32 holds the values exactly, as it does those that ``.item()`` widened."""
    with np.errstate(over="ignore"):
        return np.array_equal(values.astype(np.float32), values, equal_nan=True)


def _short_epsilon(sample: Array) -> float:
    """Recognise a format below float32. Whole numbers would use its last bit at one scale only."""
    fractions, exponents = np.frexp(sample)
    for bits in _SHORT_FORMATS:
        scaled = fractions * 2.0 ** (bits + 1)
        if not (scaled % 1).any() and np.unique(exponents[scaled % 2 == 1]).size > 1:
            return 2.0**-bits
    return 0.0


def _decimal_digits(sample: Array) -> tuple[Any, Any]:
    """Return each value's number of significant digits, and the power of ten of its first."""
    parts = [f"{value:.{_MOST_DIGITS + 1}e}".split("e") for value in sample.tolist()]
    digits = [len(mantissa.rstrip("0")) - 1 for mantissa, _ in parts]
    return np.array(digits), np.array([int(exponent) for _, exponent in parts])


class Rounding(NamedTuple):
    """The spacing of some numbers. What was not done to them is 0."""

    epsilon: float  # Relative, of their binary format.
    significant: float = 0.0  # Relative to their first digit, if printed to so many digits.
    decimal: float = 0.0  # Absolute, if printed to so many decimals.

    @classmethod
    def of(cls, values: Array, type_name: str = "") -> "Rounding":
        """Examine values that came as the type named, though they are float64 by now."""
        sample, epsilon = _sample(values), epsilon_of(type_name)
        if sample.size < _EVIDENCE:
            return cls(epsilon)
        digits, first = _decimal_digits(sample)
        last, most = first - digits + 1, int(digits.max())
        with np.errstate(over="ignore"):
            from_single = np.abs(sample.astype(np.float32) - sample)
        printed_single = most > 7 and (from_single <= 10.0**last / 2 + _PARSING * sample).all()
        if printed_single or not from_single.any():
            epsilon = max(epsilon, SINGLE, _short_epsilon(sample))
        if most > _MOST_DIGITS or last.min() >= 0:
            return cls(epsilon)
        # Both ways of printing explain the digits; the coarser is by far the likelier.
        if last.min() >= (first - most + 1).mean():
            return cls(epsilon, decimal=10.0 ** int(last.min()))
        return cls(epsilon, significant=10.0 ** (1 - most))

    def error(self, values: Any) -> Array:
        """Bound the error that this rounding leaves in values."""
        size = np.abs(values)
        with np.errstate(divide="ignore", invalid="ignore"):
            printed = self.significant * 10 ** np.floor(np.log10(size)) + self.decimal
        return self.epsilon * size + printed / 2


def cosine_error(gap: Array, error: Array) -> float:
    """Return the rounding of the cosine that gaps were computed from, or 0 if they show none.

    Such gaps are whole multiples of the step between cosines, to within their own ``error``.
    """
    gap, first = np.unique(np.where((gap > 0) & (gap <= 0.5), gap, math.nan), return_index=True)
    every = slice(None, None, max(gap.size // (4 * _SAMPLE), 1))
    # A gap goes as the square of an angle, so it has twice the error of parsing one.
    gap, error = gap[every], (error.ravel()[first] + 2 * _PARSING * gap)[every]

    def coarsest(steps: Any, tolerance: Array) -> float:
        step = steps[:, None]
        telling = tolerance < step / 8
        astray = np.abs(gap - step * np.rint(gap / step)) > tolerance
        fits = (telling.sum(axis=1) >= _EVIDENCE) & ~(telling & astray).any(axis=1)
        return float(steps[fits].max(initial=0.0))

    # Arithmetic leaves several steps of error, and printing half of one.
    return max(8 * coarsest(_BINARY_STEPS, error), coarsest(_DECIMAL_STEPS, error + DOUBLE) / 2)
