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

#: Smaller variances, as a fraction of the median, are raised to this for the fit, as in limma.
#: One variance near zero would otherwise set the spread of the logarithms.
_FLOOR = 1e-5
#: A smaller excess of the logarithms' variance is rounding, so the variances are all equal.
_LEAST_EXCESS = 1e-12
#: The range of log(prior_df / 2), over which the trigamma function falls from 2e17 to 1e-13.
_LOG_HALF_DF = (-20, 30)


def moderate(data: Estimates) -> tuple[Estimates, dict[str, float]]:
    """The data with moderated `se` and total `df`, and the variances' prior if one was fitted."""
    if data.df is None:
        return data, {}
    se = data.errors
    df = np.broadcast_to(data.df.array, data.errors.shape)
    estimated = np.isfinite(df) & np.isfinite(se)
    fitted = estimated & (se > 0)
    # One value for all the groups is one estimate, already pooled.
    if fitted.sum() < 2 or np.ptp(se[estimated]) == 0:
        return data, {}
    prior_df, prior_variance = _prior(se[fitted] ** 2, df[fitted])
    own = df[estimated] / (df[estimated] + prior_df)
    errors = se.copy()
    errors[estimated] = np.sqrt(own * se[estimated] ** 2 + (1 - own) * prior_variance)
    # The prior cannot know more than all the groups together.
    total = df.copy()
    total[estimated] = np.minimum(df[estimated] + prior_df, df[estimated].sum())
    se_values = replace(data.se, array=errors, labels=data.x.labels)
    df_values = replace(data.df, array=total, labels=data.x.labels)
    prior = {"prior_df": prior_df, "prior_se": float(np.sqrt(prior_variance))}
    return replace(data, se=se_values, df=df_values), prior


def _prior(variances: Array, df: Array) -> tuple[float, float]:
    """`prior_df` and `prior_se`².

    The variance of log(se²) is ψ₁(df / 2) + ψ₁(prior_df / 2), with ψ₁ the trigamma function.
    """
    variances = np.maximum(variances, _FLOOR * np.median(variances))
    halves, back, counts = np.unique(df / 2, return_inverse=True, return_counts=True)
    logs = np.log(variances) - (special.digamma(halves) - np.log(halves))[back]
    excess = logs.var(ddof=1) - counts @ special.polygamma(1, halves) / len(df)
    if excess <= _LEAST_EXCESS:
        return np.inf, float(variances.mean())
    log_half = optimize.brentq(lambda u: special.polygamma(1, np.exp(u)) - excess, *_LOG_HALF_DF)
    half = np.exp(log_half)
    return float(2 * half), float(np.exp(logs.mean() + special.digamma(half) - np.log(half)))
