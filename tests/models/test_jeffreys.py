import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayes_models as bm
from bayes_models.graph.evaluate.compilation import python_mode

POSITIVE, LINE, UNIT = (0, np.inf), (-np.inf, np.inf), (0, 1)
SCALES, REALS = np.geomspace(1e-6, 1e6, 57), np.linspace(-50, 50, 41)
SHARES = np.append(SCALES[SCALES < 1], 1 - SCALES[SCALES < 1])
DOSES = np.array([-1, 0.5, 2])


def logistic(x):
    return special.expit(x) * special.expit(-x)


KNOWN = {
    "mean": (lambda mu: pm.Normal.dist(mu, 3), LINE, 1e7 * REALS, lambda mu: 1 / 9),
    "sd": (lambda sd: pm.Normal.dist(5, sd), POSITIVE, SCALES, lambda sd: 2 / sd**2),
    "poisson": (pm.Poisson.dist, POSITIVE, SCALES, lambda lam: 1 / lam),
    "bernoulli": (pm.Bernoulli.dist, UNIT, SHARES, lambda p: 1 / (p * (1 - p))),
    "logit": (lambda x: pm.Binomial.dist(9, logit_p=x), LINE, REALS, lambda x: 9 * logistic(x)),
    "log rate": (lambda x: pm.Poisson.dist(pm.math.exp(x)), LINE, REALS, np.exp),
    "geometric": (pm.Geometric.dist, UNIT, SHARES, lambda p: 1 / (p**2 * (1 - p))),
    "cauchy": (lambda x: pm.Cauchy.dist(x, 2), LINE, REALS, lambda x: 1 / 8),
    "gamma shape": (
        lambda shape: pm.Gamma.dist(shape, 1),
        (0.05, 1e4),
        np.geomspace(0.06, 9000, 19),
        lambda shape: special.polygamma(1, shape),
    ),
    "genotypes": (
        lambda p: pm.Categorical.dist(pm.math.stack([p * p, 2 * p * (1 - p), (1 - p) ** 2])),
        UNIT,
        SHARES,
        lambda p: 2 / (p * (1 - p)),
    ),
    "dose response": (
        lambda slope: pm.Bernoulli.dist(logit_p=slope * DOSES),
        LINE,
        REALS,
        lambda slope: logistic(np.outer(slope, DOSES)) @ DOSES**2,
    ),
}


@pytest.mark.parametrize("name", KNOWN)
def test_matches_the_known_information(name):
    likelihood, support, values, information = KNOWN[name]
    with pm.Model():
        theta = bm.jeffreys_prior("theta", likelihood, support=support)
    with python_mode():
        found = pm.logp(theta, values).eval()
    np.testing.assert_allclose(found, np.log(information(values)) / 2, rtol=0, atol=1e-8)


@pytest.mark.slow
def test_p_and_its_logit_get_the_same_posterior_and_a_flat_prior_does_not():
    def binomial(prior, link):
        with pm.Model() as model:
            pm.Binomial("y", 10, link(prior()), observed=2)
        return model

    def on_logit():
        return bm.jeffreys_prior("x", lambda x: pm.Bernoulli.dist(logit_p=x), support=LINE)

    direct = binomial(lambda: bm.jeffreys_prior("x", pm.Bernoulli.dist, support=UNIT), lambda p: p)
    models = (
        direct,
        binomial(on_logit, pm.math.invlogit),
        binomial(lambda: pm.Flat("x"), pm.math.invlogit),
    )
    p, logit, flat = (bm.quadrature_posterior(model)["x"] for model in models)
    exact, grid = stats.beta(2.5, 8.5), np.array([0.05, 0.2, 0.5])
    np.testing.assert_allclose(p.cdf(grid), exact.cdf(grid), atol=1e-6)
    np.testing.assert_allclose(logit.cdf(special.logit(grid)), exact.cdf(grid), atol=1e-6)
    assert np.abs(flat.cdf(special.logit(grid)) - exact.cdf(grid)).max() > 0.05


@pytest.mark.parametrize("sampler", ["nutpie", "pymc"])
@pytest.mark.slow
def test_nuts_on_a_vector_of_rates(sampler):
    with pm.Model(coords={"ward": ["a", "b"]}) as model:
        lam = bm.jeffreys_prior("lam", pm.Poisson.dist, support=POSITIVE, dims="ward", start=5)
        pm.Poisson("y", lam, observed=[3, 9000], dims="ward")
    draws = bm.sample(model.copy(), sampler=sampler, random_seed=0, progressbar=False)
    report = bm.compare(draws, {"lam": stats.gamma([3.5, 9000.5])}, false_alarm=1e-3)
    assert report, report


@pytest.mark.parametrize(
    ("likelihood", "support", "message"),
    [
        (lambda top: pm.Uniform.dist(0, top), POSITIVE, "range depends on the parameter"),
        (pm.Poisson.dist, LINE, "only from 0.00"),
        (lambda x: pm.Normal.dist(pm.math.clip(x, -9, 9), 1), LINE, "only from -8.9"),
        (lambda x: pm.Bernoulli.dist(pm.math.invprobit(x)), LINE, "only from .* to 5"),
        # The atom at 2 is too light to notice at high rates, where the prior looks like 1 / lam.
        (lambda lam: pm.Censored.dist(pm.Exponential.dist(lam), None, 2), POSITIVE, "only from"),
        (lambda p: pm.Multinomial.dist(3, pm.math.stack([p, 1 - p])), UNIT, "single numbers"),
        (lambda x: pm.Normal.dist(0, 1), LINE, "does not depend"),
        (lambda x: pm.Normal("y", x, 1), LINE, "unnamed"),
        (lambda x: pm.Normal.dist(x, 1, shape=101), LINE, "limit is 100"),
        (stats.poisson(3), POSITIVE, "must be a function"),
        (pm.Poisson.dist, (1, 0), "`support` must"),
    ],
)
@pytest.mark.slow
def test_refusals(likelihood, support, message):
    with pm.Model() as model, pytest.raises(ValueError, match=message):
        bm.jeffreys_prior("theta", likelihood, support=support)
    assert not model.named_vars


def test_refuses_a_likelihood_that_can_change():
    with pm.Model():
        for other in (pm.HalfNormal("sd"), pm.Data("known", 2.0)):
            with pytest.raises(ValueError, match=f"depends on `{other.name}`"):
                bm.jeffreys_prior("mu", lambda mu, sd=other: pm.Normal.dist(mu, sd), support=LINE)
