"""Puts checked input into a model, as `pm.Data` with named dims."""

from typing import Any, TypeAlias

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from .. import compat
from ..arrays import Array
from ..inputs import Values

Tensor: TypeAlias = Any


def new_model() -> pm.Model:
    """A model of its own, even inside another model's `with` block."""
    return pm.Model(model=None)


def number(name: str, value: float) -> Tensor:
    """A container for one number."""
    return pm.Data(name, np.asarray(value, dtype=float))


def fixed(value: float | Array) -> Tensor:
    """A prior's parameter, as a constant. PyTensor would hold 2.5 in single precision.

    It is no container, because posterior predictive sampling redraws from its prior any variable
    that depends on a container which it cannot find, unchanged, beside the draws.
    """
    return pt.constant(value, dtype="float64")


def fitted(name: str, value: float) -> Tensor:
    """A container for a prior's parameter that was fitted to the data."""
    return pm.Data(name, np.full(compat.FITTED_SHAPE, value, dtype=float)).reshape(())


def container(values: Values, *dims: str) -> Tensor:
    """A container whose axes take the last of `dims`; a single number has none.

    Counts are held as floats too, because PyMC would wrap integers round at 2**31.
    """
    dims = dims[len(dims) - values.array.ndim :]
    model = pm.modelcontext(None)
    for axis, dim in enumerate(dims):
        if dim not in model.coords:
            model.add_coord(dim, values.index(axis))
    return pm.Data(values.name, values.array, dims=dims or None)


def whole(counts: Tensor) -> Tensor:
    """Counts in which a fraction becomes −1, an impossible count.

    After `pm.set_data`, PyMC would otherwise round 0.7 down to 0 and sample without a word.
    """
    return pt.switch(pt.eq(counts, pt.floor(counts)), counts, -1)


def as_trials(counts: Tensor) -> Tensor:
    """Numbers of trials as integers, which predictive draws need.

    Observed counts stay floats: PyMC would cut observed integers to 32 bits.
    """
    return whole(counts).astype("int64")


def length(dim: str) -> Tensor:
    """The current length of a dim."""
    return pm.modelcontext(None).dim_lengths[dim]
