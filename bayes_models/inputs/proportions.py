"""Probabilities that should sum to one."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from .values import Values

#: A sum this close to one is always accepted. It covers arithmetic in single precision.
_ALWAYS_CLOSE = 1e-4
#: However many classes were rounded, a sum that is off by more than this is a mistake.
_MOST_ROUNDING = 0.25
#: The error of a proportion that was stored in single precision.
_SINGLE_PRECISION = 1e-7


def sum_to_one(proportions: Values) -> Values:
    """Renormalise rows that are off by no more than rounding, and refuse the rest."""
    totals = proportions.array.sum(axis=-1, keepdims=True)
    bad = np.abs(totals - 1) > _ALWAYS_CLOSE
    if bad.any():
        bad &= np.abs(totals - 1) > _rounding_allowance(proportions.array)
    if bad.any():
        row = int(np.argmax(bad))
        raise proportions.error(
            "{it} must sum to one, but {at} sums to {total}. Pass proportions of all the classes, "
            "not counts, scores or percentages.",
            at=proportions.describe((row,), whole_row=True)
            if proportions.array.ndim == 2
            else "it",
            total=f"{totals.flat[row]:.6g}",
        )
    return replace(proportions, array=proportions.array / totals)


def _rounding_allowance(proportions: Array) -> Array:
    """For each class, half a unit of the second decimal if a row has two, else of the third."""
    off = np.abs(proportions - proportions.round(2))
    two_decimals = (off < _SINGLE_PRECISION).all(axis=-1, keepdims=True)
    allowance = np.where(two_decimals, 0.005, 0.0005) * proportions.shape[-1]
    return np.minimum(allowance, _MOST_ROUNDING) + _SINGLE_PRECISION
