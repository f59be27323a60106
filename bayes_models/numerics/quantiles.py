"""Checks quantiles against their CDF, and finds the wrong ones again by bisection.

No inverse is taken on trust. SciPy's `betaincinv`, for one, can be 50 sd off at a shape of 1,000.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ..arrays import Array, DataLike

#: From points, and a mask that says which elements they belong to, to one value for each.
Selective: TypeAlias = Callable[[Array, Array], Array]

_RELATIVE_ERROR = 1e-9
_SIGN_BIT = np.int64(-(2**63))


@np.errstate(all="ignore")
def checked_quantiles(
    guess: Array, area: Array, tail: Selective, *, upper: bool, floor: float = 0.0
) -> Array:
    """The points with `area` above them if `upper`, else below them, for 1-D arrays.

    `tail` is the survival function if `upper`, else the CDF. A guess is kept if its tail area is
    right to 1e-9 of itself plus `floor`, or if no neighbouring float would be better.
    """
    result, allowed = np.array(guess, dtype=float), _RELATIVE_ERROR * area + floor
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
    offsets = [side * 2**bits for bits in (0, 1, 12, 32) for side in (-1, 1)]
    while (unfinished := high > low + 1).any():
        # Halving first keeps the sum from overflowing.
        trial = start + offsets.pop(0) if offsets else (low >> 1) + (high >> 1) + (low & high & 1)
        if (which := unfinished & (low < trial) & (trial < high)).any():
            holds = reached(_float(trial[which]), which)
            high[which] = np.where(holds, trial[which], high[which])
            low[which] = np.where(holds, low[which], trial[which])
    return _float(low), _float(high)


def scipy_quantiles(
    family: Any, guess: Array, q: DataLike, args: Any, kwds: Any, *, upper: bool, floor: float = 0.0
) -> Any:
    """`guess`, which a SciPy family's `isf` gave for q if `upper` and else its `ppf`, checked."""
    result, q, *parameters = np.broadcast_arrays(guess, q, *args, *kwds.values())
    result = result.astype(float)
    valid = (q > 0) & (q < 1) & ~np.isnan(family.support(*args, **kwds)[0])
    # Each is solved in its nearer tail, where probabilities keep their digits.
    for side, method in ((False, family.cdf), (True, family.sf)):
        if not (at := valid & (((q > 0.5) != upper) == side)).any():
            continue

        def tail(x: Array, which: Array, at: Array = at, method: Any = method) -> Array:
            picked = [parameter[at][which] for parameter in parameters]
            named = dict(zip(kwds, picked[len(args) :], strict=True))
            return method(x, *picked[: len(args)], **named)

        area = np.minimum(q, 1 - q)[at]
        result[at] = checked_quantiles(result[at], area, tail, upper=side, floor=floor)
    return result[()]


def _rank(x: Array) -> Array:
    bits = np.asarray(x, dtype=float).view(np.int64)
    return np.where(bits < 0, -(bits & ~_SIGN_BIT), bits)


def _float(rank: Array) -> Array:
    return np.where(rank < 0, -rank | _SIGN_BIT, rank).view(float)
