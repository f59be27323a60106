"""Real Markov chains, whose kernels have the faults that people write, against `compare`."""

import numpy as np
import pytest
from scipy import stats

import bayes_models as bm

CHAINS, LENGTH, WARMUP = 8, 3000, 200
GAMMA = stats.gamma(5, scale=0.5)
X, Y = np.array([0.0, 1, 1, 2, 3]), np.array([0.3, 0.8, 1.4, 1.9, 3.3])
REGRESSION = bm.exact.linear_regression(X, Y, prior_scale=2, alpha=3, beta=1)


def run(step, start):
    rng, states = np.random.default_rng(0), [start]
    for _ in range(WARMUP + LENGTH):
        states.append(step(states[-1], rng))
    return np.swapaxes(states[-LENGTH:], 0, 1)


def metropolis(*, hastings=True, keep_rejections=True):
    """A multiplicative random walk on `GAMMA`, whose proposal is not symmetric."""

    def step(x, rng):
        moved, waiting = x.copy(), np.ones(CHAINS, dtype=bool)
        while waiting.any():
            proposal = x * np.exp(rng.normal(size=CHAINS))
            log_ratio = (4 + hastings) * np.log(proposal / x) - 2 * (proposal - x)
            accepted = waiting & (np.log(rng.random(CHAINS)) < log_ratio)
            moved[accepted] = proposal[accepted]
            waiting &= ~accepted & (not keep_rejections)
        return moved

    return {"lam": run(step, np.ones(CHAINS))}


def gibbs(*, stale=False):
    """Gibbs sampling of `REGRESSION`. A stale update draws the slope given the old intercept."""
    design = np.column_stack([np.ones(5), X])
    precision = design.T @ design + np.eye(2) / 4
    covariance = np.linalg.inv(precision)
    mean, sds = covariance @ design.T @ Y, np.sqrt(np.diag(covariance))
    correlation = covariance[0, 1] / sds.prod()

    # The chain runs on the standardised coefficients, which are independent of the variance.
    def step(z, rng):
        noise = np.sqrt(1 - correlation**2) * rng.normal(size=z.shape)
        intercept = correlation * z[:, 1] + noise[:, 0]
        slope = correlation * (z[:, 0] if stale else intercept) + noise[:, 1]
        return np.column_stack([intercept, slope])

    scale = 1 + (Y @ Y - mean @ precision @ mean) / 2
    variance = stats.invgamma(3 + 5 / 2, scale=scale).rvs((CHAINS, LENGTH), random_state=1)
    sigma = np.sqrt(variance)
    coefficients = mean + sigma[..., None] * sds * run(step, np.zeros((CHAINS, 2)))
    return {"variance": variance, "sigma": sigma, "coefficients": coefficients}


def test_the_right_metropolis_kernel_passes():
    report = bm.compare(metropolis(), {"lam": GAMMA})
    assert report, report


@pytest.mark.parametrize(
    ("fault", "symptom"), [("hastings", "lie too low"), ("keep_rejections", "The draws of lam")]
)
def test_a_faulty_metropolis_kernel_fails(fault, symptom):
    report = bm.compare(metropolis(**{fault: False}), {"lam": GAMMA})
    assert report.verdict == "fail"
    assert symptom in report.reasons[0]


def test_the_right_gibbs_kernel_passes():
    report = bm.compare(gibbs(), REGRESSION)
    assert report, report


def test_a_stale_gibbs_update_fails_though_every_marginal_is_right():
    report = bm.compare(gibbs(stale=True), REGRESSION)
    assert report.verdict == "fail"
    assert "The dependence is wrong" in report.reasons[0]
