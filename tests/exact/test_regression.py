import mpmath
import numpy as np
import pytest
from scipy import stats

import bayes_models as bm


def test_longley_against_the_normal_equations_in_high_precision():
    x = bm.datasets.longley()
    y, scale, mean = x.pop("employed"), np.array([1e4, 1, 2, 3, 4, 5, 6]), np.linspace(-1, 1, 7)
    posterior = bm.exact.linear_regression(
        x, y, prior_mean=mean, prior_scale=scale, alpha=2, beta=0.2
    )
    with mpmath.workdps(60):
        design = mpmath.matrix(np.column_stack([np.ones(16), x]).tolist())
        prior, gap = (
            mpmath.diag((scale**2).tolist()),
            mpmath.matrix(y.tolist()) - design * mpmath.matrix(mean.tolist()),
        )
        # Marginally, y is multivariate Student-t with this shape matrix.
        shape = mpmath.eye(16) + design * prior * design.T
        gain = prior * design.T * shape**-1
        rate = 0.2 + (gap.T * shape**-1 * gap)[0] / 2
        covariance = (prior - gain * design * prior) * rate / 9
        constant = mpmath.gamma(10) * mpmath.mpf(0.2) ** 2 / (2 * mpmath.pi) ** 8
        log_evidence = mpmath.log(constant / rate**10 / mpmath.sqrt(mpmath.det(shape)))
        shift = [float(value) for value in gain * gap]

    coefficients = posterior["coefficients"]
    np.testing.assert_allclose(coefficients.mean(), mean + shift, rtol=1e-8)
    np.testing.assert_allclose(
        coefficients.var(), [float(covariance[k, k]) for k in range(7)], rtol=1e-8
    )
    assert posterior["sigma"].median() ** 2 == pytest.approx(
        stats.invgamma.median(10, scale=float(rate)), rel=1e-8
    )
    assert posterior.log_evidence == pytest.approx(float(log_evidence), abs=1e-8)
    assert list(posterior.summary().index[:2]) == [
        "coefficients[intercept]",
        "coefficients[deflator]",
    ]
