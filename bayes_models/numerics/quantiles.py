"""Checks quantiles against their CDF, and finds the wrong ones again by bisection.

No inverse is taken on trust. SciPy's `betaincinv`, for one, can be 50 sd off at a shape of 1,000.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Protocol, TypeAlias

import numpy as np

from ..arrays import Array, DataLike

#: From points, and a mask that says which elements they belong to, to one value for each.
Selective: TypeAlias = Callable[[Array, Array], Array]

#: A quantile is kept if its tail area is right to this fraction. That is far below what any
#: sample could show, and leaves room for the rounding of the CDF itself.
_RELATIVE_ERROR = 1e-9
#: Before bisecting, the floats at these distances from the guess are tried, counted in floats.
#: A wrong guess is often wrong only in its last bits, and one of them then ends the search early.
_FIRST_OFFSETS = tuple(side * 2**bits for bits in (0, 1, 12, 32) for side in (-1, 1))
_SIGN_BIT = np.int64(-(2**63))


class UnfrozenDistribution(Protocol):
    """A SciPy distribution such as `stats.beta`, whose methods take its parameters."""

    @property
    def cdf(self) -> Callable[..., Array]: ...
    @property
    def sf(self) -> Callable[..., Array]: ...
    @property
    def support(self) -> Callable[..., tuple[Array, Array]]: ...


@np.errstate(all="ignore")
def checked_quantiles(
    guess: Array, area: Array, tail: Selective, *, upper: bool, floor: float = 0.0
) -> Array:
    """The points with `area` above them if `upper`, else below them, for 1-D arrays.

    `tail` is the survival function if `upper`, else the CDF. A guess is kept if its tail area is
    right to 1e-9 of itself plus `floor`, or if no neighbouring float would be better.
    """
    result = np.array(guess, dtype=float)
    allowed = _RELATIVE_ERROR * area + floor
    wrong = ~(np.abs(tail(result, np.ones(len(area), dtype=bool)) - area) <= allowed)
    if not wrong.any():
        return result

    def reached(x: Array, which: Array) -> Array:
        chosen = wrong.copy()
        chosen[wrong] = which
        return tail(x, chosen) <= area[chosen] if upper else tail(x, chosen) >= area[chosen]

    low, high = bracket_by_bisection(reached, result[wrong])
    kept = (low <= result[wrong]) & (result[wrong] <= high)
    result[wrong] = np.where(kept, result[wrong], high)
    return result


def bracket_by_bisection(reached: Selective, guess: Array) -> tuple[Array, Array]:
    """Adjacent floats between which an increasing condition first holds.

    The floats are bisected by rank, so that 64 steps suffice at any scale, and fewer near `guess`.
    """
    start = _rank(np.nan_to_num(guess))
    low, high = (np.full(len(guess), _rank(np.array(end))) for end in (-np.inf, np.inf))
    offsets = list(_FIRST_OFFSETS)
    while True:
        unfinished = high > low + 1
        if not unfinished.any():
            return _float(low), _float(high)
        trial = start + offsets.pop(0) if offsets else _midpoint(low, high)
        which = unfinished & (low < trial) & (trial < high)
        if which.any():
            holds = reached(_float(trial[which]), which)
            high[which] = np.where(holds, trial[which], high[which])
            low[which] = np.where(holds, low[which], trial[which])


def scipy_quantiles(
    family: UnfrozenDistribution,
    guess: Array,
    q: DataLike,
    args: Sequence[DataLike],
    kwds: Mapping[str, DataLike],
    *,
    upper: bool,
    floor: float = 0.0,
) -> Array:
    """`guess`, which a SciPy family's `isf` gave for q if `upper` and else its `ppf`, checked."""
    result, q, *parameters = np.broadcast_arrays(guess, q, *args, *kwds.values())
    result = result.astype(float)
    valid = (q > 0) & (q < 1) & ~np.isnan(family.support(*args, **kwds)[0])

    def tail(method: Callable[..., Array], at: Array, x: Array, which: Array) -> Array:
        picked = [parameter[at][which] for parameter in parameters]
        named = dict(zip(kwds, picked[len(args) :], strict=True))
        return method(x, *picked[: len(args)], **named)

    # Each quantile is solved in its nearer tail, where probabilities keep their digits.
    in_upper_tail = (q > 0.5) != upper
    for side, method in ((False, family.cdf), (True, family.sf)):
        at = valid & (in_upper_tail == side)
        if at.any():
            area = np.minimum(q, 1 - q)[at]
            area_at = partial(tail, method, at)
            result[at] = checked_quantiles(result[at], area, area_at, upper=side, floor=floor)
    return result[()]


def _midpoint(low: Array, high: Array) -> Array:
    """(low + high) // 2 for integers whose sum could overflow."""
    return (low >> 1) + (high >> 1) + (low & high & 1)


def _rank(x: Array) -> Array:
    """Integers in the order of the floats, such that adjacent floats differ by one."""
    bits = np.asarray(x, dtype=float).view(np.int64)
    return np.where(bits < 0, -(bits & ~_SIGN_BIT), bits)


def _float(rank: Array) -> Array:
    """The inverse of `_rank`."""
    return np.where(rank < 0, -rank | _SIGN_BIT, rank).view(float)
