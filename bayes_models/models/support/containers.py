"""`pm.Data` containers for counts and for fitted values, where a plain one would mislead."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from ... import compat
from ...graph.tensors import Tensor


def fitted(name: str, value: float) -> Tensor:
    """A container for a prior's parameter that was fitted to the data."""
    return pm.Data(name, np.full(compat.FITTED_SHAPE, value, dtype=float)).reshape(())


def whole(counts: Tensor) -> Tensor:
    """Counts in which a fraction becomes −1, an impossible count.

    Counts are held as floats, because PyMC would wrap integers round at 2**31. After
    `pm.set_data`, it would also round 0.7 down to 0 and sample without a word.
    """
    return pt.switch(pt.eq(counts, pt.floor(counts)), counts, -1)


def as_integers(trials: Tensor) -> Tensor:
    """Numbers of trials as the 64-bit integers that predictive draws need."""
    return whole(trials).astype("int64")
