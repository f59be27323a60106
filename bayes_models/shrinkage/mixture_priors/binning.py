"""Very many observations as fewer weighted ones, which have nearly the same likelihood."""

import numpy as np
import pandas as pd

from ...arrays import Array
from ...distributions.families.piecewise_uniform import Observed

#: A cell's width in standard errors. Its two points match three moments, so the likelihood's error
#: goes with the fourth power of this.
_WIDTH = 0.25
#: Its width in the log of the standard error: the first that leaves few enough cells, or the last.
_LOG_WIDTHS = 0.02 * 2.0 ** np.arange(5)
#: Errors below this share of the gap between a prior's knots are all alike to the prior.
_NEGLIGIBLE_ERROR = 1 / 64
#: 1 / df lies between 0 and 1, and is rounded to so many steps: 2% each, like the finest errors.
_DF_STEPS = 50


def binned(data: Observed, knots: Array, most: int) -> tuple[Observed, Array]:
    """Two points for each cell of like observations, with its count and its first three moments.

    The cells are widened in `se` until there are about `most` points.
    """
    cell = _cells(data, knots, most // 2)
    counts = np.bincount(cell)

    def average(values: Array) -> Array:
        return np.bincount(cell, values) / counts

    mean = average(data.y)
    se = np.exp(average(np.log(data.se)))
    deviations = (data.y - mean[cell]) / se[cell]
    # The Gauss rule of two nodes has them at middle ± √(m₂ + middle²), with middle = m₃ / (2 m₂).
    variance = average(deviations**2)
    middle = average(deviations**2 * deviations) / np.maximum(2 * variance, 1e-300)
    reach = np.sqrt(variance + middle**2)
    upper_share = 0.5 - middle / np.maximum(2 * reach, 1e-300)
    upper_share[counts == 1] = 0
    y = (mean + se * (middle + np.outer([-1, 1], reach))).ravel()
    df = None if data.df is None else np.tile(1 / average(1 / data.df), 2)
    weights = np.append(counts * (1 - upper_share), counts * upper_share)
    return Observed(y, np.tile(se, 2), df).take(weights > 0), weights[weights > 0]


def _cells(data: Observed, knots: Array, most: int) -> Array:
    """A number for each observation, which it shares with those of like `y`, `se` and `df`."""
    gaps = np.interp(data.y, knots[1:] / 2 + knots[:-1] / 2, np.diff(knots))
    logs = np.log(np.maximum(data.se, _NEGLIGIBLE_ERROR * gaps) / data.se.min())
    kinds = 0 if data.df is None else np.round(_DF_STEPS / data.df)
    for width in _LOG_WIDTHS:
        rows = np.floor(logs / width)
        columns = np.floor(data.y / (_WIDTH * data.se.min() * np.exp(rows * width)))
        places = pd.factorize(columns)[0] * (rows.max() + 1) + rows
        cell, _ = pd.factorize(places * (_DF_STEPS + 1) + kinds)
        if cell.max() < most:
            break
    return cell
