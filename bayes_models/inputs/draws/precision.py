"""Detects how draws were rounded when they were stored, and undoes that rounding.

A rounded draw stands for a cell of values. Putting it at a random place in its cell, as the
reference would, gives right draws their continuous distribution back (a randomised probability
integral transform).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...arrays import Array

#: The names, significant bits and least normal exponents of the binary formats, coarsest first.
_FORMATS = (("bfloat16", 8, -126), ("float16", 11, -14), ("float32", 24, -126))
_DOUBLE = ("double precision", 53, -1022)
_SAMPLE = 64
#: A cell narrower than this fraction of the local scale is treated as having a flat density.
_FLAT = 0.03


@dataclass(frozen=True, eq=False)
class Precision:
    """How each component was rounded. `digits` and `decimals` are inf where they do not apply."""

    bits: Array
    least_exponent: Array
    digits: Array
    decimals: Array
    descriptions: list[str]

    @property
    def rounded(self) -> bool:
        return bool(np.any((self.bits < _DOUBLE[1]) | np.isfinite(self.digits)))

    @np.errstate(all="ignore")
    def cell(self, x: Array) -> tuple[Array, Array]:
        """The lowest and the highest value that would be stored as x."""
        # The steps shrink just below a power of two or of ten.
        inwards, outwards = (
            self._step(np.abs(x) * factor) / 2 for factor in (1 - 1e-13, 1 + 1e-13)
        )
        low, high = x - np.where(x > 0, inwards, outwards), x + np.where(x > 0, outwards, inwards)
        return np.fmin(low, np.nextafter(x, -np.inf)), np.fmax(high, np.nextafter(x, np.inf))

    def _step(self, size: Array) -> Array:
        binary = np.exp2(np.maximum(np.floor(np.log2(size)), self.least_exponent) + 1 - self.bits)
        decimal = 10 ** np.maximum(np.floor(np.log10(size)) + 1 - self.digits, -self.decimals)
        return np.maximum(binary, decimal)

    def largest_cell(self, marginal: Any) -> Array:
        """For each component, about the most probability that one stored value stands for."""
        lower, upper = marginal.support()
        with np.errstate(all="ignore"):
            low, high = self.cell(np.stack(np.broadcast_arrays(marginal.median(), lower, upper)))
            return np.nanmax(marginal.cdf(high) - marginal.cdf(low), axis=0)


def stored_precision(draws: Array) -> Precision:
    """The coarsest rounding that `(chain, draw, ...)` values are consistent with."""
    columns = draws.reshape(-1, int(np.prod(draws.shape[2:]))).T
    *numbers, descriptions = zip(*map(_precision_of, columns), strict=True)
    bits, exponent, digits, decimals = (np.reshape(x, draws.shape[2:]) for x in numbers)
    return Precision(bits, exponent, digits, decimals, list(descriptions))


def full_precision(shape: tuple[int, ...]) -> Precision:
    """That of values which are whole or short by nature, and not by rounding."""
    name, *numbers = (*_DOUBLE, np.inf, np.inf)
    bits, exponent, digits, decimals = (np.full(shape, number) for number in numbers)
    return Precision(bits, exponent, digits, decimals, [name] * bits.size)


def unrounded(
    points: Array, precision: Precision, marginal: Any, rng: np.random.Generator
) -> Array:
    """`(point, ...)` draws, each moved to a random place among the values that round to it."""
    if not precision.rounded:
        return points
    lower, upper = marginal.support()
    low, high = (np.clip(end, lower, upper) for end in precision.cell(points))
    uniform = rng.random(points.shape)
    result = low + uniform * (high - low)

    first, third = marginal.interval(0.5)
    scale = np.minimum(third - first, np.minimum(points - lower, upper - points))
    wide = high - low > _FLAT * scale
    if (rows := wide.reshape(len(points), -1).any(axis=1)).any():
        start, end = marginal.cdf(low[rows]), marginal.cdf(high[rows])
        exact = np.clip(marginal.ppf(start + uniform[rows] * (end - start)), low[rows], high[rows])
        result[rows] = np.where(wide[rows] & (end > start), exact, result[rows])
    return result


def _precision_of(values: Array) -> tuple[int, int, float, float, str]:
    distinct = np.unique(values[np.isfinite(values)])
    sample = distinct[np.unique(np.linspace(0, len(distinct), _SAMPLE + 1).astype(int))[:-1]]
    sample = np.union1d(sample, distinct[-1:])
    mantissas, exponents = np.frexp(sample)
    # A few values, such as those of stuck chains, are short by accident.
    informative = len(distinct) > 2
    name, bits, least = next(
        (
            (name, bits, least)
            for name, bits, least in (_FORMATS if informative else _FORMATS[-1:])
            if np.all(np.ldexp(mantissas, bits + np.minimum(exponents - 1 - least, 0)) % 1 == 0)
            and np.all(exponents <= 2 - least)
        ),
        _DOUBLE,
    )
    digits, decimals = _decimal_places(sample, single=bits < _DOUBLE[1])
    if digits <= 9:
        # Text can hold a float32's shortest digits, which then look finer than they are.
        with np.errstate(over="ignore"):
            is_single = np.array_equal(sample.astype(np.float32).astype(str).astype(float), sample)
        name, bits, least = _FORMATS[-1] if is_single else (name, bits, least)
    if not informative and (len(distinct) < 2 or digits < 2):
        digits, decimals = max(digits, 6), np.inf
    if digits * np.log2(10) < bits + 1 or (bits == _DOUBLE[1] and np.isfinite(digits)):
        name = f"{digits:.0f} significant digit{'s' * (digits > 1)}"
    return bits, least, digits, decimals, name


def _decimal_places(sample: Array, *, single: bool) -> tuple[float, float]:
    """The most significant digits and the most decimals that any of these values needs."""
    digits, decimals = 1, -np.inf
    for value in sample[sample != 0]:
        shortest = np.format_float_scientific(np.float32(value) if single else value)
        mantissa, exponent = shortest.lstrip("-").split("e")
        needed = len(mantissa) - 1
        if needed > 15:
            return np.inf, np.inf
        digits, decimals = max(digits, needed), max(decimals, needed - 1 - int(exponent))
    return digits, decimals if np.isfinite(decimals) else np.inf
