"""Prior shift for a classifier whose probabilities are calibrated on labelled items."""

import numpy as np
import pandas as pd
import pymc as pm

from .. import inputs
from ..arrays import DataLike
from ..exact.shift.moments import Moments, batch_prior, stored_moments
from ..graph.containers import container, fixed, new_model
from ..graph.provenance import record


def moment_model(mean: DataLike, *, known: Moments, count: float, alpha: pd.Series) -> pm.Model:
    """What `estimate_shift` fits to calibrated probabilities. `exact.shift_moments` states it."""
    with new_model() as model:
        model.add_coord("category", alpha.index)
        observed = container(inputs.Values("mean", np.asarray(mean), (None,)), "feature")
        prior = alpha.to_numpy()
        batch = pm.Dirichlet("batch", fixed(batch_prior(prior, count)), dims="category")
        pm.Dirichlet("theta", fixed(prior) + fixed(count) * batch, dims="category")
        shares = batch[:, None, None]
        covariance = (shares * fixed(known.within) + shares**2 * fixed(known.between)).sum(axis=0)
        expected = (batch[:, None] * fixed(known.means)).sum(axis=0)
        pm.MvNormal("obs", expected, cov=covariance, observed=observed, dims="feature")
    return record(model, moment_model, twin=stored_moments, known=known, count=count, alpha=alpha)
