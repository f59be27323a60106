"""Optimisation of many functions of one variable at once, from a scan or a guess for each.

Every call evaluates all of them, as a distribution that is vectorised over components requires.
"""

import numpy as np
from scipy.optimize.elementwise import find_minimum

from ...arrays import Array, Function
from ...errors import NumericalError

#: Stands for infinity. SciPy gives up at an infinite value, which a bracket that reaches past a
#: support has.
_HUGE = 1e250

#: Over twice the step, a parabola's second difference is four times as large, and a kink's only
#: twice. A function is smooth if that ratio is this close to four.
_SMOOTH_TOLERANCE = 0.01
#: A Newton step only polishes a minimum. One longer than this many steps shows that x is not one.
_LONGEST_POLISH = 0.1

_AROUND = np.array([[-1.0], [0.0], [1.0]])
#: The step doubles while it searches, so this many parabolas reach a mode at any realistic scale.
_MOST_PARABOLAS = 200
#: A parabola is believed once the sd that it gives is within these factors below and above its
#: step. It then describes the body of the density, and neither its tails nor its very top.
_SD_BELOW_STEP = 1.5
_SD_ABOVE_STEP = 3


def local_minima(
    function: Function, grid: Array, values: Array, most: int, tolerance: float = 1e-10
) -> tuple[Array, Array]:
    """Refine the lowest local minima of `values` on a sorted `(node, *shape)` grid.

    Returns their positions, to `tolerance` of the grid's spacing, and the function's values there,
    as `(minimum, *shape)` arrays.
    """
    padded = np.pad(values, [(1, 1)] + [(0, 0)] * (values.ndim - 1), constant_values=np.inf)
    local = (values < padded[:-2]) & (values <= padded[2:])
    count = np.clip(local.sum(axis=0).max(), 1, most)
    best = np.argsort(np.where(local, values, np.inf), axis=0, kind="stable")[:count]
    low, middle, high = (
        np.take_along_axis(grid, np.clip(best + step, 0, len(grid) - 1), axis=0)
        for step in (-1, 0, 1)
    )
    width = np.where(high > low, high - low, 1)
    scanned = np.take_along_axis(values, best, axis=0)

    def objective(offset: Array, index: Array) -> Array:
        # SciPy passes only the unfinished searches. The others stay at their nodes.
        x = middle.copy()
        index = index.astype(int)
        x.flat[index] += offset * width.flat[index]
        return np.nan_to_num(function(x).flat[index], nan=np.inf).clip(-_HUGE, _HUGE)

    with np.errstate(all="ignore"):
        found = find_minimum(
            objective,
            [(end - middle).ravel() / width.ravel() for end in (low, middle, high)],
            args=(np.arange(middle.size),),
            tolerances={"xatol": tolerance, "xrtol": 0},
        )
    offset = found.x.reshape(middle.shape)
    least = found.f_x.reshape(middle.shape)
    better = least < np.minimum(scanned, _HUGE)
    least = np.where(least > -_HUGE, least, -np.inf)
    return np.where(better, middle + offset * width, middle), np.where(better, least, scanned)


def at_minimum(positions: Array, values: Array) -> Array:
    """The position of the least value, along the first axis."""
    return np.take_along_axis(positions, values.argmin(axis=0)[None], axis=0)[0]


def newton_step(function: Function, x: Array, step: Array) -> Array:
    """One Newton step, since comparing values finds a smooth minimum to only half their digits.

    The slope is the five-point central difference, and the curvature the three-point one. Where
    the function has a kink, x stays as it is.
    """
    far_left, left, here, right, far_right = function(
        x + np.multiply.outer(np.arange(-2, 3), step + np.zeros_like(x))
    )
    with np.errstate(all="ignore"):
        curvature = left - 2 * here + right
        move = (far_right - far_left - 8 * (right - left)) / (12 * curvature)
        smooth = np.abs((far_left - 2 * here + far_right) / curvature - 4) < _SMOOTH_TOLERANCE
        return x + np.where(smooth & (np.abs(move) < _LONGEST_POLISH), move * step, 0)


def find_mode(log_density: Function, start: Array, width: Array) -> tuple[Array, Array]:
    """The approximate mode and sd of each density, searching from `start` in steps of `width`.

    `log_density` takes points with a last axis that runs over the densities. The sds are
    capped at one. The search is by successive parabolas: SciPy's `bracket_minimum` and
    `find_minimum` give no sd, and make the count models a third slower.
    """
    x = start.copy()
    step = np.minimum(width, 1)
    for _ in range(_MOST_PARABOLAS):
        left, here, right = log_density(x + step * _AROUND)
        curvature = np.maximum(2 * here - left - right, 1e-300)
        inside = here >= np.maximum(left, right)
        sd = np.minimum(step / np.sqrt(curvature), 1)
        done = inside & (sd > step / _SD_BELOW_STEP) & (sd < step * _SD_ABOVE_STEP)
        if done.all():
            return x + step * (right - left) / (2 * curvature), sd
        with np.errstate(over="ignore"):
            move = np.where(inside, (right - left) / (2 * curvature), np.sign(right - left))
        x = np.where(done, x, x + step * move)
        # The step doubles until it brackets the mode, and then moves towards the sd.
        resized = np.where(inside, np.clip(sd, step / 4, step * 2), step * 2)
        step = np.where(done, step, resized)
    raise NumericalError(
        "The posterior's mode could not be found. Check the data for extreme values."
    )
