"""Moderated variances: empirical Bayes for the standard errors themselves.

    se² | v ~ v · χ²(df) / df,    v ~ prior_df · prior_se² / χ²(prior_df)

The prior is fitted by the moments of log(se²), as in G. K. Smyth (2004), Statistical Applications
in Genetics and Molecular Biology 3(1), article 3.
"""

from dataclasses import replace

import numpy as np
from scipy import optimize, special

from ..arrays import Array
from ..inputs.groups import Estimates

#: Smaller variances, as a fraction of the median, are raised to this for the fit.
_FLOOR = 1e-5


def moderate(data: Estimates) -> tuple[Estimates, dict[str, float]]:
    """The data with moderated `se` and total `df`, and the variances' prior if one was fitted."""
    if data.df is None:
        return data, {}
    se, df = data.errors, np.broadcast_to(data.df.array, data.errors.shape)
    estimated = np.isfinite(df) & np.isfinite(se)
    fitted = estimated & (se > 0)
    # One value for all the groups is one estimate, already pooled.
    if fitted.sum() < 2 or np.ptp(se[estimated]) == 0:
        return data, {}
    prior_df, prior_variance = _prior(se[fitted] ** 2, df[fitted])
    own = df[estimated] / (df[estimated] + prior_df)
    errors, total = se.copy(), df.copy()
    errors[estimated] = np.sqrt(own * se[estimated] ** 2 + (1 - own) * prior_variance)
    # The prior cannot know more than all the groups together.
    total[estimated] = np.minimum(df[estimated] + prior_df, df[estimated].sum())
    se_values, df_values = (
        replace(given, array=new, labels=data.x.labels)
        for given, new in ((data.se, errors), (data.df, total))
    )
    prior = {"prior_df": prior_df, "prior_se": float(np.sqrt(prior_variance))}
    return replace(data, se=se_values, df=df_values), prior


def _prior(variances: Array, df: Array) -> tuple[float, float]:
    variances = np.maximum(variances, _FLOOR * np.median(variances))
    halves, back, counts = np.unique(df / 2, return_inverse=True, return_counts=True)
    logs = np.log(variances) - (special.digamma(halves) - np.log(halves))[back]
    excess = logs.var(ddof=1) - counts @ special.polygamma(1, halves) / len(df)
    if excess <= 1e-12:
        return np.inf, float(variances.mean())
    half = np.exp(optimize.brentq(lambda u: special.polygamma(1, np.exp(u)) - excess, -20, 30))
    return float(2 * half), float(np.exp(logs.mean() + special.digamma(half) - np.log(half)))
