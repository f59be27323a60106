"""Puts checked input into a model, as `pm.Data` with named dims."""

from typing import Any, TypeAlias

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ..inputs import Values

Tensor: TypeAlias = Any


def new_model() -> pm.Model:
    """A model of its own, even inside another model's `with` block."""
    return pm.Model(model=None)


def number(name: str, value: float) -> Tensor:
    """A container for one number."""
    return pm.Data(name, np.asarray(value, dtype=float))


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


def length(dim: str) -> Tensor:
    """The current length of a dim."""
    return pm.modelcontext(None).dim_lengths[dim]
