"""A rough mode and sd for each of many unimodal log densities, by successive parabolas.

SciPy's `bracket_minimum` and `find_minimum` give no sd, and make the count models a third slower.
"""

from collections.abc import Callable

import numpy as np

from ..arrays import Array
from ..errors import NumericalError

_AROUND = np.array([[-1.0], [0.0], [1.0]])


def find_mode(
    log_density: Callable[[Array], Array], start: Array, width: Array
) -> tuple[Array, Array]:
    """The approximate mode and sd of each density, searching from `start` in steps of `width`.

    `log_density` takes points with a last axis that runs over the densities. The sds are
    capped at one.
    """
    x, step = start.copy(), np.minimum(width, 1)
    for _ in range(200):
        left, here, right = log_density(x + step * _AROUND)
        curvature = np.maximum(2 * here - left - right, 1e-300)
        inside = here >= np.maximum(left, right)
        sd = np.minimum(step / np.sqrt(curvature), 1)
        done = inside & (sd > step / 1.5) & (sd < step * 3)
        if done.all():
            return x + step * (right - left) / (2 * curvature), sd
        with np.errstate(over="ignore"):
            move = np.where(inside, (right - left) / (2 * curvature), np.sign(right - left))
        x = np.where(done, x, x + step * move)
        resized = np.where(inside, np.clip(sd, step / 4, step * 2), step * 2)
        step = np.where(done, step, resized)
    raise NumericalError(
        "The posterior's mode could not be found. Check the data for extreme values."
    )
