"""Very many observations as fewer weighted ones, which have nearly the same likelihood."""

import numpy as np
import pandas as pd

from ...arrays import Array
from ...distributions.families.piecewise_uniform import Observed

#: The widths of a cell: in standard errors, and at first in the log of the standard error.
_WIDTH, _LOG_WIDTH = 0.25, 0.02


def binned(data: Observed, knots: Array, most: int) -> tuple[Observed, Array]:
    """Two points for each cell of like observations, with its count and its first three moments.

    The cells are widened in `se` until there are about `most` points.
    """
    # Errors far smaller than the gap between a prior's knots are all alike to it.
    gaps = np.interp(data.y, knots[1:] / 2 + knots[:-1] / 2, np.diff(knots)) / 64
    logs = np.log(np.maximum(data.se, gaps) / data.se.min())
    kinds = 0 if data.df is None else np.round(50 / data.df)
    for width in _LOG_WIDTH * 2.0 ** np.arange(5):
        rows = np.floor(logs / width)
        columns = np.floor(data.y / (_WIDTH * data.se.min() * np.exp(rows * width)))
        cell, _ = pd.factorize((pd.factorize(columns)[0] * (rows.max() + 1) + rows) * 64 + kinds)
        if 2 * cell.max() < most:
            break
    counts = np.bincount(cell)

    def average(values: Array) -> Array:
        return np.bincount(cell, values) / counts

    mean, se = average(data.y), np.exp(average(np.log(data.se)))
    deviations = (data.y - mean[cell]) / se[cell]
    variance = average(deviations**2)
    half = average(deviations**2 * deviations) / np.maximum(2 * variance, 1e-300)
    reach = np.sqrt(variance + half**2)
    upper = 0.5 - half / np.maximum(2 * reach, 1e-300)
    upper[counts == 1] = 0
    y = (mean + se * (half + np.outer([-1, 1], reach))).ravel()
    df = None if data.df is None else np.tile(1 / average(1 / data.df), 2)
    weights = np.append(counts * (1 - upper), counts * upper)
    return Observed(y, np.tile(se, 2), df).take(weights > 0), weights[weights > 0]
