"""Minimises many functions of one variable at once.

Every call evaluates all of them, as a distribution that is vectorised over components requires.
"""

import numpy as np

from ..arrays import Array, Function

_GOLDEN = (3 - np.sqrt(5)) / 2


def local_minima(function: Function, grid: Array, values: Array, most: int) -> tuple[Array, Array]:
    """Refine the lowest local minima of `values` on a sorted `(node, *shape)` grid.

    Returns their positions and heights, as `(valley, *shape)` arrays.
    """
    padded = np.pad(values, [(1, 1)] + [(0, 0)] * (values.ndim - 1), constant_values=np.inf)
    local = (values < padded[:-2]) & (values <= padded[2:])
    count = np.clip(local.sum(axis=0).max(), 1, most)
    best = np.argsort(np.where(local, values, np.inf), axis=0, kind="stable")[:count]
    low, middle, high = (
        np.take_along_axis(grid, np.clip(best + step, 0, len(grid) - 1), axis=0)
        for step in (-1, 0, 1)
    )
    return _golden(function, low, middle, high, np.take_along_axis(values, best, axis=0))


def lowest(positions: Array, heights: Array) -> Array:
    """The position of the least height, along the first axis."""
    return np.take_along_axis(positions, heights.argmin(axis=0)[None], axis=0)[0]


def newton_step(function: Function, x: Array, step: Array) -> Array:
    """One Newton step, since comparing values finds a smooth minimum to only half their digits."""
    far_left, left, here, right, far_right = function(
        x + np.multiply.outer(np.arange(-2, 3), step + np.zeros_like(x))
    )
    with np.errstate(all="ignore"):
        curvature = left - 2 * here + right
        move = (far_right - far_left - 8 * (right - left)) / (12 * curvature)
        # A parabola curves four times as much over twice the step; a kink only twice.
        smooth = np.abs((far_left - 2 * here + far_right) / curvature - 4) < 0.01
        return x + np.where(smooth & (np.abs(move) < 0.1), move * step, 0)


def _golden(
    function: Function, low: Array, best: Array, high: Array, height: Array
) -> tuple[Array, Array]:
    for _ in range(48):
        upwards = high - best > best - low
        trial = best + _GOLDEN * (np.where(upwards, high, low) - best)
        value = function(trial)
        better = value < height
        dropped = np.where(better, best, trial)
        low = np.where(better == upwards, dropped, low)
        high = np.where(better != upwards, dropped, high)
        best, height = np.where(better, trial, best), np.where(better, value, height)
    return best, height
