"""Hierarchical regressions in which the coefficients have no closed form.

They are the beta-binomial and the gamma-Poisson with covariates, and the normal with Student-t
errors. Each group's own value is integrated out, which leaves the coefficients and the spread.

Throughout, `b` holds the coefficients of an orthogonal design, `eta` is a group's linear predictor,
and `s` is the spread of the groups about their predictors.
"""
