"""Probabilities that should sum to one."""

from dataclasses import replace

import numpy as np

from ..arrays import Array
from ..errors import InputError
from .values import Values


def sum_to_one(shares: Values) -> Values:
    """Renormalise rows that are off by no more than rounding, and refuse the rest."""
    totals = shares.array.sum(axis=-1, keepdims=True)
    bad = np.abs(totals - 1) > 1e-4
    if bad.any():
        bad &= np.abs(totals - 1) > _rounding_allowance(shares.array)
    if bad.any():
        row = int(np.argmax(bad))
        where = f"the row at {shares.describe((row,))}" if shares.array.ndim == 2 else "it"
        raise InputError(
            f"`{shares.name}` must sum to one, but {where} sums to {totals.flat[row]:.6g}. "
            "Pass shares of all the classes, not counts, scores or percentages."
        )
    return replace(shares, array=shares.array / totals)


def _rounding_allowance(shares: Array) -> Array:
    """Half a unit of the last decimal per class: the second decimal at worst, else the third."""
    two_decimals = (np.abs(shares - shares.round(2)) < 1e-7).all(axis=-1, keepdims=True)
    return np.minimum(np.where(two_decimals, 0.005, 0.0005) * shares.shape[-1], 0.25) + 1e-7
