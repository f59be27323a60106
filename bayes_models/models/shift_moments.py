"""Prior shift for a classifier whose probabilities are calibrated on labelled items."""

import numpy as np
import pandas as pd
import pymc as pm

from ..arrays import DataLike
from ..exact.shift.moments import Moments, batch_prior, stored_moments
from .support.factory import factory


@factory(exact=stored_moments)
def moment_model(mean: DataLike, *, known: Moments, count: float, alpha: pd.Series) -> pm.Model:
    """What `estimate_shift` fits to calibrated probabilities. `exact.shift.moments` states it."""
    prior = alpha.to_numpy(dtype=float)
    mean = np.atleast_1d(mean).astype(float)
    with pm.Model(coords={"category": alpha.index, "feature": range(len(mean))}) as model:
        batch = pm.Dirichlet("batch", batch_prior(prior, count), dims="category")
        pm.Dirichlet("theta", prior + np.array(float(count)) * batch, dims="category")
        weights = batch[:, None, None]
        covariance = (weights * known.within + weights**2 * known.between).sum(axis=0)
        expected = (batch[:, None] * known.means).sum(axis=0)
        observed = pm.Data("mean", mean, dims="feature")
        pm.MvNormal("obs", expected, cov=covariance, observed=observed, dims="feature")
    return model
