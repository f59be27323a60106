"""Finds the peaks of many log densities at once, each of which has only one."""

from collections.abc import Callable

import numpy as np

from ..arrays import Array
from ..errors import NumericalError

_AROUND = np.array([[-1.0], [0.0], [1.0]])


def find_mode(
    log_density: Callable[[Array], Array], start: Array, width: Array
) -> tuple[Array, Array]:
    """About the mode and the sd of each. No sd is taken to be above one.

    `log_density` takes points with a last axis that runs over the densities.
    """
    x, step = start.copy(), np.minimum(width, 1)
    for _ in range(200):
        left, here, right = log_density(x + step * _AROUND)
        bend = np.maximum(2 * here - left - right, 1e-300)
        inside = here >= np.maximum(left, right)
        fitting = np.minimum(step / np.sqrt(bend), 1)
        done = inside & (fitting > step / 1.5) & (fitting < step * 3)
        if done.all():
            return x + step * (right - left) / (2 * bend), fitting
        with np.errstate(over="ignore"):
            move = np.where(inside, (right - left) / (2 * bend), np.sign(right - left))
        x = np.where(done, x, x + step * move)
        resized = np.where(inside, np.clip(fitting, step / 4, step * 2), step * 2)
        step = np.where(done, step, resized)
    raise NumericalError(
        "The posterior's peak could not be found. Check the data for extreme values."
    )
