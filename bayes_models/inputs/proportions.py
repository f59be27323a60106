"""Probabilities that should sum to one."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from .values import Values


def sum_to_one(proportions: Values) -> Values:
    """Renormalise rows that are off by no more than rounding, and refuse the rest."""
    totals = proportions.array.sum(axis=-1, keepdims=True)
    bad = np.abs(totals - 1) > 1e-4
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
    """Half a unit of the last decimal per class: the second decimal at worst, else the third."""
    two_decimals = (np.abs(proportions - proportions.round(2)) < 1e-7).all(axis=-1, keepdims=True)
    return np.minimum(np.where(two_decimals, 0.005, 0.0005) * proportions.shape[-1], 0.25) + 1e-7
