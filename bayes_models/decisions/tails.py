"""The part of a mean that lies in a heavy tail, further out than a grid of quantiles reaches."""

from contextlib import suppress
from typing import cast

import numpy as np
from scipy import special

from ..arrays import Array, quietly
from ..distributions.draws.sample import Sample
from ..errors import InputError, NumericalError
from .arguments import DistributionOrSample, is_summed
from .expectations import Distribution

#: A tail is heavy if its quantile at `_FAR` is this many times as far out as that at `_NEAR`.
#: The ratio is 3 for a normal distribution, 7 for an exponential and 25 for Student's t with 8 df.
_HEAVY = 20
_NEAR = 1e-2
_FAR = 1e-12
#: The error allowed in a tail's integral, as a fraction of its start's distance from the median.
_TOLERANCE = 1e-8
#: SciPy finds a discrete quantile by summing, which is out of the question beyond so many outcomes.
_MOST_OUTCOMES = 1e6
#: The probability beyond those outcomes that can be left out.
_NEGLIGIBLE = 1e-25
#: A tail is a power law if its integral would change by less than this with the index further out.
_STRAIGHT = 1e-5

_TOO_HEAVY = "An option's tails are too heavy for its expected loss to be computed."


def has_heavy_tail(option: DistributionOrSample) -> bool:
    """Whether a grid of its quantiles may miss a part of its mean. Draws may always hide one."""
    if isinstance(option, Sample):
        return True
    if is_summed(option):
        return False
    far = max(_FAR, option.smallest_tail)
    with quietly():
        lowest, low, median, high, highest = option.quantile([far, _NEAR, 0.5, 1 - _NEAR, 1 - far])
    return not max(highest - median, median - lowest) <= _HEAVY * max(high - median, median - low)


def excess_beyond(option: DistributionOrSample, point: float, *, upper: bool) -> float:
    """The mean of max(x − point, 0) for the upper tail, or of max(point − x, 0) for the lower.

    The two differ by mean − point. So a tail that is too heavy to integrate follows from the other.
    """
    sign = 1 if upper else -1
    with suppress(NumericalError):
        return _integrated_excess(option, point, sign)
    with suppress(NumericalError):
        return _integrated_excess(option, point, -sign) + sign * (float(option.mean()) - point)
    return _excess_of_power_law(cast(Distribution, option), point, sign)


def _integrated_excess(
    option: DistributionOrSample, point: float, sign: int, cap: float = np.inf
) -> float:
    def excess(x: Array) -> Array:
        return np.clip(sign * (x - point), 0, cap)

    atol = _TOLERANCE * abs(point - float(option.quantile(0.5)))
    knots = [np.array(x) for x in (point, point + sign * cap) if np.isfinite(x)]
    result = float(option.expect(excess, (), knots, atol=atol))
    if not np.isfinite(result):
        raise NumericalError(_TOO_HEAVY)
    return result


def _excess_of_power_law(option: Distribution, point: float, sign: int) -> float:
    """Where both tails are too heavy to integrate. If the area S beyond x falls as x^(−index),

    ∫ S from x onwards = x · S(x) / (index − 1)
    """
    median = float(option.quantile(0.5))
    far = float(option.at_scores(-sign * special.ndtri(np.array(_FAR))))
    distance = max(sign * (far - median), sign * (point - median))
    area = option.above if sign > 0 else option.below
    with quietly():
        areas = area(median + sign * distance * np.array([1, 2, 4]))
        index, further_index = -np.diff(np.log2(areas))
    if not abs(index - further_index) < _STRAIGHT * (index - 1):
        raise NumericalError(_TOO_HEAVY)
    nearer = _integrated_excess(option, point, sign, cap=distance - sign * (point - median))
    return nearer + float(distance * areas[0] / (index - 1))


def require_summable(option: Distribution) -> None:
    """Refuse a discrete distribution whose tail falls as slowly as a power law."""
    low, high = option.quantile([0.25, 0.75])
    distance = _MOST_OUTCOMES * (high - low + 1)
    if distance * option.atom(high + distance) > _NEGLIGIBLE:
        raise InputError("This discrete distribution is too wide to sum. Use draws instead.")
