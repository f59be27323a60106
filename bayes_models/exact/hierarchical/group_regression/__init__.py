"""Hierarchical regressions in which the coefficients have no closed form.

They are the beta-binomial and the gamma-Poisson with covariates, and the normal with Student-t
errors. Each group's own value is integrated out, which leaves the coefficients and the spread.
"""
