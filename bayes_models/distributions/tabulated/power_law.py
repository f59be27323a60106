"""Recognises a power-law tail, which decides whether a moment is finite."""

import numpy as np

from ...arrays import Array

#: About how well a tail's exponent is measured. A moment whose power comes within this of the
#: exponent is taken to diverge, as the mean of a Cauchy distribution does.
EXPONENT_ERROR = 0.005


def power_law_exponent(log_distances: Array, log_values: Array, tolerance: float) -> float:
    """The α of values ∝ distance^−α, from three points that run outwards.

    It is the outer pair's, or NaN if the inner pair's differs by more than `tolerance` of that.
    """
    inner, outer = -np.diff(log_values) / np.diff(log_distances)
    return float(outer) if abs(inner - outer) < tolerance * outer else np.nan
