"""Detects how draws were rounded when they were stored, and undoes that rounding.

A rounded draw stands for a cell of values. Putting it at a random place in its cell, as the
reference would, gives right draws their continuous distribution back (a randomised probability
integral transform).
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ...arrays import Array


class _BinaryFormat(NamedTuple):
    """A floating-point format's significant bits, and its least normal exponent."""

    name: str
    bits: int
    least_exponent: int


_SINGLE = _BinaryFormat("float32", 24, -126)
_DOUBLE = _BinaryFormat("double precision", 53, -1022)
#: The formats that draws may have been rounded to, coarsest first.
_FORMATS = (_BinaryFormat("bfloat16", 8, -126), _BinaryFormat("float16", 11, -14), _SINGLE)
#: The distinct values that are looked at. Each has at most an even chance of lacking its last bit
#: by accident, so this many do not all lack it.
_SAMPLE = 64
#: The shortest text of a float32 has at most this many digits.
_SINGLE_DIGITS = 9
#: A value that needs more digits than this was not rounded: a double holds 15 to 17.
_MOST_ROUNDED_DIGITS = 15
#: Values too few to show their digits are taken to have at least CmdStan's long-standing default.
_DEFAULT_DIGITS = 6
#: A cell narrower than this fraction of the local scale is treated as having a flat density.
_FLAT = 0.03


class QuantileDistribution(Protocol):
    """What is needed here of a marginal, whose own protocol is in a higher layer."""

    def support(self) -> tuple[Array, Array]: ...
    def median(self) -> Array: ...
    def interval(self, confidence: float) -> tuple[Array, Array]: ...
    def cdf(self, x: Array) -> Array: ...
    def ppf(self, q: Array) -> Array: ...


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
        return bool(np.any((self.bits < _DOUBLE.bits) | np.isfinite(self.digits)))

    @np.errstate(all="ignore")
    def cell(self, x: Array) -> tuple[Array, Array]:
        """The lowest and the highest value that would be stored as x."""
        # The steps shrink just below a power of two or of ten.
        inwards, outwards = (
            self._step(np.abs(x) * factor) / 2 for factor in (1 - 1e-13, 1 + 1e-13)
        )
        low = x - np.where(x > 0, inwards, outwards)
        high = x + np.where(x > 0, outwards, inwards)
        return np.fmin(low, np.nextafter(x, -np.inf)), np.fmax(high, np.nextafter(x, np.inf))

    def _step(self, size: Array) -> Array:
        """The distance between neighbouring stored values of this size."""
        binary = np.exp2(np.maximum(np.floor(np.log2(size)), self.least_exponent) + 1 - self.bits)
        decimal = 10 ** np.maximum(np.floor(np.log10(size)) + 1 - self.digits, -self.decimals)
        return np.maximum(binary, decimal)

    def largest_cell(self, marginal: QuantileDistribution) -> Array:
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
    """The precision of values that are whole or short by nature, and not by rounding."""
    numbers = _DOUBLE.bits, _DOUBLE.least_exponent, np.inf, np.inf
    bits, exponent, digits, decimals = (np.full(shape, number) for number in numbers)
    return Precision(bits, exponent, digits, decimals, [_DOUBLE.name] * bits.size)


def unrounded(
    points: Array, precision: Precision, marginal: QuantileDistribution, rng: np.random.Generator
) -> Array:
    """`(point, ...)` draws, each moved to a random place among the values that round to it."""
    if not precision.rounded:
        return points
    lower, upper = marginal.support()
    low, high = (np.clip(end, lower, upper) for end in precision.cell(points))
    uniform = rng.random(points.shape)
    result = low + uniform * (high - low)

    # In a wide cell the density is not flat, so the place is drawn by the inverse CDF.
    first, third = marginal.interval(0.5)
    scale = np.minimum(third - first, np.minimum(points - lower, upper - points))
    wide = high - low > _FLAT * scale
    rows = wide.reshape(len(points), -1).any(axis=1)
    if rows.any():
        start, end = marginal.cdf(low[rows]), marginal.cdf(high[rows])
        exact = np.clip(marginal.ppf(start + uniform[rows] * (end - start)), low[rows], high[rows])
        result[rows] = np.where(wide[rows] & (end > start), exact, result[rows])
    return result


def _precision_of(values: Array) -> tuple[int, int, float, float, str]:
    """One component's fields of a `Precision`."""
    distinct = np.unique(values[np.isfinite(values)])
    sample = distinct[np.unique(np.linspace(0, len(distinct), _SAMPLE + 1).astype(int))[:-1]]
    sample = np.union1d(sample, distinct[-1:])
    # A few values, such as those of stuck chains, are short by accident.
    informative = len(distinct) > 2
    candidates = _FORMATS if informative else (_SINGLE,)
    binary = next((form for form in candidates if _holds(form, sample)), _DOUBLE)
    digits, decimals = _decimal_places(sample, single=binary is not _DOUBLE)
    # Text can hold a float32's shortest digits, which then look finer than they are.
    if digits <= _SINGLE_DIGITS and _are_singles_as_text(sample):
        binary = _SINGLE
    if not informative and (len(distinct) < 2 or digits < 2):
        digits = max(digits, _DEFAULT_DIGITS)
        decimals = np.inf
    description = binary.name
    if digits * np.log2(10) < binary.bits + 1 or (binary is _DOUBLE and np.isfinite(digits)):
        description = f"{digits:.0f} significant digit{'s' * (digits > 1)}"
    return binary.bits, binary.least_exponent, digits, decimals, description


def _holds(form: _BinaryFormat, values: Array) -> bool:
    """Whether the format has each of these values exactly."""
    mantissas, exponents = np.frexp(values)
    # A subnormal number has fewer bits.
    bits = form.bits + np.minimum(exponents - 1 - form.least_exponent, 0)
    in_range = np.all(exponents <= 2 - form.least_exponent)
    return bool(in_range and np.all(np.ldexp(mantissas, bits) % 1 == 0))


@np.errstate(over="ignore")
def _are_singles_as_text(values: Array) -> bool:
    return np.array_equal(values.astype(np.float32).astype(str).astype(float), values)


def _decimal_places(sample: Array, *, single: bool) -> tuple[float, float]:
    """The most significant digits and the most decimals that any of these values needs."""
    digits = 1
    decimals = -np.inf
    for value in sample[sample != 0]:
        shortest = np.format_float_scientific(np.float32(value) if single else value)
        mantissa, exponent = shortest.lstrip("-").split("e")
        needed = len(mantissa) - 1
        if needed > _MOST_ROUNDED_DIGITS:
            return np.inf, np.inf
        digits = max(digits, needed)
        decimals = max(decimals, needed - 1 - int(exponent))
    return digits, decimals if np.isfinite(decimals) else np.inf
