import math

import mpmath
import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayes_models as bm
from bayes_models.targets.catalogue import CATALOGUE
from bayes_models.validation.density.posterior_density import check_against_posterior

POISSON = {
    "statistic": lambda x: x,
    "log_partition": np.exp,
    "log_base": lambda x: np.where(x % 1 == 0, -special.gammaln(x + 1), -np.inf),
    "simulate": lambda eta, rng: rng.poisson(np.exp(eta)),
    "prior_total": 2.5,
    "prior_count": 1.5,
}
LEVELS = np.array([1e-9, 0.025, 0.5, 0.9])


@pytest.mark.parametrize("softplus", [lambda eta: np.logaddexp(0, eta), pm.math.log1pexp])
def test_reproduces_beta_bernoulli(softplus):
    x, known = [1, 0, 0, 0, 1, 0], bm.exact.beta_bernoulli([1, 0, 0, 0, 1, 0], alpha=0.5, beta=3)
    family = {"statistic": lambda x: x, "log_partition": softplus, "log_base": lambda x: 0}
    model = bm.exponential_family(x, **family, prior_total=0.5, prior_count=3.5)
    found = bm.exact_posterior(model)
    np.testing.assert_allclose(
        special.expit(found["eta"].ppf(LEVELS)), known["p"].ppf(LEVELS), 1e-8
    )
    assert found.log_evidence == pytest.approx(known.log_evidence, abs=1e-8)
    assert check_against_posterior(model, found, np.random.default_rng(0)).agrees


@pytest.mark.parametrize("x", [[3, 0, 5], [0], np.arange(10_000) % 7])
def test_reproduces_gamma_poisson(x):
    found = bm.exact.exponential_family(x, **POISSON)
    known = bm.exact.gamma_poisson(x, alpha=2.5, beta=1.5)
    np.testing.assert_allclose(np.exp(found["eta"].ppf(LEVELS)), known["lam"].ppf(LEVELS), 1e-8)
    assert found.log_evidence == pytest.approx(known.log_evidence, abs=1e-8)
    counts = [0, 2, 40, -1, 0.5]
    np.testing.assert_allclose(found.predictive().pdf(counts), known.predictive().pmf(counts), 1e-8)
    draws = found.predictive().rvs(4000, random_state=0)
    assert draws.mean() == pytest.approx(known.predictive().mean(), abs=4 * stats.sem(draws))


def test_the_gamma_shape_agrees_with_mpmath():
    arguments = CATALOGUE["exponential_family"].example()
    found, hours = bm.exact.exponential_family(**arguments), arguments["x"].to_numpy()

    def prior(shape):
        return (mpmath.mpf(100) / 150) ** shape / mpmath.gamma(shape)

    def joint(shape):
        return prior(shape) * stats.gamma.pdf(hours, float(shape), scale=150).prod() * 1e30

    edges = [0, 0.5, 1, 2, 5, 40]
    total = mpmath.quad(joint, edges)
    evidence = float(mpmath.log(total / 1e30 / mpmath.quad(prior, edges)))
    assert found.log_evidence == pytest.approx(evidence, abs=1e-8)
    mean = mpmath.quad(lambda shape: shape * joint(shape), edges) / total
    assert found["eta"].mean() == pytest.approx(float(mean), rel=1e-8)


@pytest.mark.slow
def test_validate_passes_on_a_pareto_tail():
    x = stats.pareto.rvs(2.5, size=40, random_state=0)
    family = {"statistic": np.log, "log_partition": lambda eta: -np.log(-eta - 1)}
    model = bm.exponential_family(x, **family, prior_total=0, prior_count=0, support=(-np.inf, -1))
    report = bm.validate(model, random_seed=0)
    assert report, report
    exact = bm.exact_posterior(model)
    assert exact["eta"].mean() == pytest.approx(-1 - 41 / np.log(x).sum())
    assert (exact.prior, exact.log_evidence) == (None, None)


@pytest.mark.slow
def test_calibration_and_refits():
    model = bm.exponential_family([3, 0, 5], **POISSON)
    assert bm.sbc(model, replications=100, random_seed=0).verdict == "pass"
    draws = bm.compile_model(model).sample(data={"x": [50, 60]}, draws=2000, random_seed=0)
    assert bm.compare(draws, bm.exact.exponential_family([50, 60], **POISSON), false_alarm=1e-3)


@pytest.mark.parametrize("side", [bm.exponential_family, bm.exact.exponential_family])
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": [1, 0.7]}, "finite `log_base`.*position 1"),
        ({"x": [1, 0], "statistic": np.log}, "finite `statistic`.*position 1"),
        ({"x": [0, 0], "prior_total": 0}, "improper"),
        ({"log_partition": lambda eta: -np.exp(eta)}, "improper"),
        ({"log_partition": math.exp}, "`log_partition` must be a function that works on each"),
        ({"statistic": lambda x: x[:1]}, "one number for each"),
        ({"prior_count": -1}, "`prior_count` must not be negative"),
        ({"support": (0, np.nan)}, "`support` must"),
        ({"x": [1e9] * 9, "log_partition": lambda eta: eta**2 / 2}, "double precision"),
    ],
)
def test_refusals(side, change, message):
    with pytest.raises(ValueError, match=message):
        side(**{"x": [1, 2], **POISSON, **change})


def test_a_function_that_pytensor_lacks_is_named():
    with pytest.raises(ValueError, match="`log_partition` cannot be differentiated.*exprel"):
        bm.exponential_family(
            [0.4],
            **POISSON
            | {
                "log_partition": lambda eta: np.log(special.exprel(eta)),
                "log_base": None,
                "prior_total": 0.5,
            },
        )


@pytest.mark.parametrize("total", [0.1, 2.5, 1e4, 1e8])
def test_the_error_bounds_that_of_the_mean_in_sds(total):
    posterior = bm.exact.exponential_family([0], **POISSON | {"prior_total": total})
    # exp(eta) is Gamma(total, rate 2.5).
    mean, sd = special.digamma(total) - np.log(2.5), np.sqrt(special.polygamma(1, total))
    assert abs(posterior["eta"].mean() - mean) / sd <= posterior.error + 1e-14 < 1e-4
