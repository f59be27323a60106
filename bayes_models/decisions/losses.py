"""Loss functions: squared error, absolute error, or a user's function."""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np

from ..arrays import Array, DataLike
from ..errors import InputError

Loss: TypeAlias = str | Callable[[Array, Array], DataLike]
LossFunction: TypeAlias = Callable[[Array, Array], Array]

_NAMED = {
    "squared": lambda theta, estimate: (theta - estimate) ** 2,
    "absolute": lambda theta, estimate: np.abs(theta - estimate),
}


def loss_function(loss: Loss) -> LossFunction:
    """The loss as a function of arrays, element by element."""
    if callable(loss):
        return partial(elementwise, "loss", loss)
    if not isinstance(loss, str) or loss not in _NAMED:
        raise InputError(
            "`loss` must be 'squared', 'absolute' or a function `loss(theta, estimate)`, but it "
            f"is {loss!r}."
        )
    return _NAMED[loss]


def elementwise(name: str, function: Callable[..., object], *arrays: Array) -> Array:
    """Call a user's function on arrays, or on each element if it was written for numbers."""
    shaped = np.broadcast_arrays(*arrays)
    with np.errstate(all="ignore"):
        try:
            result = np.asarray(function(*(np.array(array) for array in shaped)), dtype=float)
        except (TypeError, ValueError):
            result = np.array(None)
        if result.shape == shaped[0].shape and result.dtype == float:
            return result
        try:
            values = [function(*row) for row in zip(*(a.flat for a in shaped), strict=True)]
            return np.array(values, dtype=float).reshape(shaped[0].shape)
        except (ArithmeticError, ValueError) as error:
            raise InputError(
                f"`{name}` must give one number for each value, however extreme, but: {error}. "
                "Write it with NumPy's functions, not those of `math`."
            ) from error
