"""`quadrature_posterior` is right, or it refuses."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import integrate, special, stats

import bayes_models as bm
from tests.helpers import sampler_of

X = np.array([1.2, -0.4, 2.9, 0.7, 1.6])
YEARS = np.arange(1947.0, 1963)


def built(body):
    with pm.Model() as model:
        body()
    return model


def assert_agrees(posterior, exact, tolerance=1e-6):
    stated = posterior.error
    for name, law in exact.items():
        q = np.array([0.001, 0.05, 0.3, 0.5, 0.8, 0.99]).reshape(-1, *[1] * np.ndim(law.median()))
        points = law.ppf(q)
        assert np.abs(posterior[name].cdf(points) - q).max() < min(tolerance, 3 * stated + 1e-8)
        np.testing.assert_allclose(law.cdf(posterior[name].ppf(q)) - q, 0, atol=tolerance)
        np.testing.assert_allclose(
            posterior[name].pdf(points[1:-1]), law.pdf(points[1:-1]), rtol=1e3 * tolerance
        )


ONE_PARAMETER = {
    "singular at both bounds": (lambda: pm.Beta("x", 0.5, 0.5), stats.beta(0.5, 0.5)),
    "small shape": (lambda: pm.Gamma("x", 0.1, 1), stats.gamma(0.1)),
    "cauchy": (lambda: pm.Cauchy("x", 3, 2), stats.cauchy(3, 2)),
    "student": (lambda: pm.StudentT("x", nu=3), stats.t(3)),
    "barely a variance": (lambda: pm.StudentT("x", nu=2.25), stats.t(2.25)),
    "inverse gamma": (lambda: pm.InverseGamma("x", 1.5, 1), stats.invgamma(1.5)),
    "no variance": (lambda: pm.StudentT("x", nu=2), stats.t(2)),
    "half-cauchy": (lambda: pm.HalfCauchy("x", 2), stats.halfcauchy(scale=2)),
    "kink": (lambda: pm.Laplace("x", 1, 2), stats.laplace(1, 2)),
    "interval": (lambda: pm.Uniform("x", -3, 5), stats.uniform(-3, 8)),
    "upper bound": (lambda: pm.TruncatedNormal("x", 0, 1, upper=-1), stats.truncnorm(-np.inf, -1)),
    "far away": (lambda: pm.Normal("y", pm.Flat("x"), 0.5, observed=1e6), stats.norm(1e6, 0.5)),
    "tiny": (lambda: pm.Normal("y", pm.Flat("x"), 2.0**-30, observed=0), stats.norm(0, 2.0**-30)),
    "initval": (lambda: pm.Normal("x", initval=3), stats.norm()),
}


@pytest.mark.parametrize("case", ONE_PARAMETER)
def test_one_parameter(case):
    body, law = ONE_PARAMETER[case]
    posterior = bm.quadrature_posterior(built(body))
    assert_agrees(posterior, {"x": law})
    moments = posterior["x"].mean(), posterior["x"].std()
    np.testing.assert_allclose(
        moments, (law.mean(), law.std()), rtol=1e-3, atol=1e-6 * np.ptp(law.interval(0.5))
    )


@pytest.mark.parametrize(
    "model",
    [
        bm.gamma_poisson([3, 0, 7], alpha=2, beta=3),
        bm.jeffreys_normal(X),
        bm.jeffreys_normal(X[:2]),
        bm.dirichlet_multinomial({"a": 5, "b": 0, "c": 30}, alpha=0.5),
        bm.empirical_bayes_normal([-3, 0, 5], [1, 2, 0.5]),
    ],
    ids=["poisson", "normal", "cauchy funnel", "simplex", "vector"],
)
def test_agrees_with_the_twins(model):
    posterior, exact = bm.quadrature_posterior(model), bm.exact_posterior(model)
    assert_agrees(posterior, exact)
    assert posterior.log_evidence == pytest.approx(exact.log_evidence, abs=1e-6)
    pd.testing.assert_frame_equal(posterior.summary(), exact.summary(), rtol=1e-5)
    draws = exact.draw(random_seed=0)
    np.testing.assert_allclose(posterior.logpdf(draws), exact.logpdf(draws), atol=1e-6)
    assert bm.compare(draws, posterior)
    assert bm.compare(posterior.draw(random_seed=1), exact)


def test_a_moment_beyond_the_grid_is_not_guessed():
    marginal = bm.quadrature_posterior(built(lambda: pm.LogNormal("x", 0, 5)))["x"]
    assert marginal.median() == pytest.approx(1)
    assert np.isnan(marginal.var())


@pytest.mark.slow
def test_an_uncentred_regression():
    y = bm.datasets.longley()["employed"].to_numpy()
    model = bm.linear_regression(YEARS, y, prior_scale=1e4, alpha=2, beta=1)
    posterior, exact = bm.quadrature_posterior(model), bm.exact_posterior(model)
    draws = exact.draw(4000, random_seed=0)
    assert np.corrcoef(draws["coefficients"].reshape(-1, 2).T)[0, 1] < -0.99999
    assert_agrees(posterior, {"coefficients": exact["coefficients"]})
    assert posterior["variance"].cdf(exact["sigma"].ppf(0.3) ** 2) == pytest.approx(0.3, abs=1e-6)
    assert posterior.log_evidence == pytest.approx(exact.log_evidence, abs=1e-6)
    assert bm.compare(draws | {"variance": draws["sigma"] ** 2}, posterior)


def test_separate_modes_of_different_widths():
    prior = {"weights": [0.9, 0.05, 0.05], "prior_means": [0, 400, -900], "prior_sds": [5, 0.01, 1]}
    model = bm.normal_mixture_prior([0], sigma=1000, **prior)
    assert_agrees(bm.quadrature_posterior(model), bm.exact_posterior(model))


def test_two_modes_that_only_the_likelihood_makes():
    def body():
        a, b = pm.Normal("a", 10, 20), pm.Normal("b")
        pm.Normal("y", a**2, 1, observed=900)
        pm.Normal("z", b - a / 30, 0.5, observed=0)

    def density(a):
        return (
            stats.norm.pdf(a, 10, 20)
            * stats.norm.pdf(a**2, 900)
            * stats.norm.pdf(a / 30, 0, np.hypot(1, 0.5))
        )

    low, high = (
        integrate.quad(density, centre - 0.2, centre + 0.2, epsabs=0)[0] for centre in (-30, 30)
    )
    posterior = bm.quadrature_posterior(built(body))
    assert posterior["a"].cdf(0) == pytest.approx(low / (low + high), abs=1e-6)
    assert posterior.log_evidence == pytest.approx(np.log(low + high), abs=1e-6)


def test_logistic_regression():
    x, y = np.array([-0.86, -0.3, -0.05, 0.73]), np.array([0, 1, 3, 5])
    model = built(
        lambda: pm.Binomial(
            "y", 5, logit_p=pm.Normal("a", 0, 5) + pm.Normal("b", 0, 10) * x, observed=y
        )
    )
    a, b = np.meshgrid(np.linspace(-10, 14, 500), np.linspace(-20, 70, 500))
    p = stats.logistic.cdf(a[..., None] + b[..., None] * x)
    mass = (
        stats.norm.pdf(a, 0, 5) * stats.norm.pdf(b, 0, 10) * stats.binom.pmf(y, 5, p).prod(axis=-1)
    )
    means = bm.quadrature_posterior(model).summary()["mean"][["a", "b"]]
    np.testing.assert_allclose(means, [np.average(v, weights=mass) for v in (a, b)], rtol=1e-6)


def low_plateau():
    # The likelihood stays above zero as tau falls, so this prior's infinite mass survives.
    log_tau = pm.Flat("log_tau")
    pm.Normal("y", 0, pt.sqrt(1 + pt.exp(2 * log_tau)), observed=[9, -12, 15])


REFUSED = {
    "flat": (lambda: pm.Flat("x"), "improper"),
    "half flat": (lambda: pm.HalfFlat("x"), "improper"),
    "separation": (lambda: pm.Bernoulli("y", logit_p=pm.Flat("x"), observed=[1, 1]), "improper"),
    "ridge": (lambda: pm.Normal("y", pm.Flat("a") + pm.Flat("b"), observed=X), "improper|ridge"),
    "1 / x tails": (lambda: pm.Potential("f", -pt.log1p(abs(pm.Flat("x")))), "improper"),
    "one observation": (
        lambda: pm.Normal("y", pm.Flat("m"), pt.exp(pm.Flat("s")), observed=1),
        "improper|ridge",
    ),
    "low plateau": (low_plateau, "improper"),
    "beyond doubles": (lambda: pm.Gamma("x", 0.001, 1), "too close to its bound"),
    "many modes": (
        lambda: pm.Normal("y", pt.sin(pm.Normal("x", 0, 30)), 0.01, observed=0),
        "modes",
    ),
    "thin ring": (
        lambda: pm.Normal("y", (pm.Normal("x", shape=2) ** 2).sum(), 1e-4, observed=1),
        "ridge",
    ),
    "four": (lambda: pm.Normal("x", shape=4), "has 4"),
    "none": (lambda: pm.Normal("y", observed=1), "has 0"),
    "discrete": (lambda: pm.Poisson("k", 3), "discrete"),
    "moving bound": (lambda: pm.Uniform("x", 0, pm.HalfNormal("top")), "depend on a parameter"),
    "impossible data": (lambda: pm.Exponential("y", pm.HalfNormal("x"), observed=-1), "zero"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_refused(case):
    body, message = REFUSED[case]
    with pytest.raises(ValueError, match=message):
        bm.quadrature_posterior(built(body))


def test_a_tail_that_rounding_makes_level_is_not_called_improper():
    # PyMC's density loses its digits beyond about 1e7.
    model = built(lambda: pm.SkewStudentT("x", a=2, b=3, mu=0, sigma=1))
    assert_agrees(bm.quadrature_posterior(model), {"x": stats.jf_skew_t(2, 3)})


@pytest.mark.slow
def test_validate_uses_it_and_says_that_only_the_sampler_was_judged():
    model = built(lambda: pm.Normal("y", pm.Normal("mu", 0, 3), pm.HalfNormal("s", 2), observed=X))
    report = bm.validate(model, random_seed=0)
    assert report, report
    assert "Only the sampler was judged" in report.reasons[-1]

    wrong = sampler_of(bm.quadrature_posterior(model), lambda d: d | {"s": 1.1 * d["s"]})
    report = bm.validate(model, sampler=wrong, random_seed=0)
    assert (report.verdict, report.fault) == ("fail", "sampler")


def forbidding(low, high, size=1):
    x = pm.Normal("x", shape=size)
    pm.Potential("band", pt.switch((x[-1] > low) & (x[-1] < high), -np.inf, 0))


@pytest.mark.parametrize("band", [(0.5, 0.6), (-1.502, -1.5)])
def test_a_forbidden_band_holds_no_mass(band):
    posterior = bm.quadrature_posterior(built(lambda: forbidding(*band)))
    mass, moment = np.diff(stats.norm.cdf(band))[0], -np.diff(stats.norm.pdf(band))[0]
    assert np.ptp(posterior["x"].cdf(np.c_[list(band)])) == pytest.approx(0, abs=1e-12)
    assert posterior["x"].mean() == pytest.approx(-moment / (1 - mass), abs=1e-9)

    draws = np.random.default_rng(0).normal(size=20_000)
    allowed = draws[(draws < band[0]) | (draws > band[1])]
    assert bm.compare({"x": allowed[:16_000].reshape(4, -1, 1)}, posterior)
    assert bm.compare({"x": draws.reshape(4, -1, 1)}, posterior).verdict == "fail"


@pytest.mark.slow
@pytest.mark.parametrize("size", [2, 3])
def test_a_thin_band_among_more_parameters_is_refused(size):
    with pytest.raises(ValueError, match="gap"):
        bm.quadrature_posterior(built(lambda: forbidding(0.5, 0.505, size)))


def test_a_narrow_smooth_dip_is_resolved():
    def body():
        x = pm.Normal("x")
        pm.Potential("dip", pt.log1p(-0.9 * pt.exp(-((x - 0.55) ** 2) / 2e-5)))

    # The dip takes out a multiple of a narrow normal density.
    removed = 0.9 * np.sqrt(2e-5 * np.pi) * stats.norm.pdf(0.55, 0, np.sqrt(1 + 1e-5))
    expected = -removed * 0.55 / (1 + 1e-5) / (1 - removed)
    assert bm.quadrature_posterior(built(body))["x"].mean() == pytest.approx(expected, abs=1e-7)


def test_rounding_noise_at_a_huge_concentration_is_no_peak():
    counts = np.array([52, 61, 70, 48, 66, 58, 73, 55])

    def body():
        mu, rho = pm.Uniform("mu"), pm.Uniform("rho")
        size = (1 - rho) / rho
        pm.BetaBinomial("y", n=100, alpha=mu * size, beta=(1 - mu) * size, observed=counts)

    nodes, weights = special.roots_sh_legendre(300)
    mu, rho = np.meshgrid(nodes, nodes)
    size = (1 - rho) / rho
    each = stats.betabinom.pmf(counts[:, None, None], 100, mu * size, (1 - mu) * size)
    mass = np.outer(weights, weights) * each.prod(axis=0)
    posterior = bm.quadrature_posterior(built(body))
    expected = [np.average(values, weights=mass) for values in (mu, rho)]
    np.testing.assert_allclose(posterior.summary()["mean"], expected, rtol=1e-6)

    draws = posterior.draw(random_seed=0)
    assert bm.compare(draws, posterior)
    draws["mu"][0, :3] = 1e-9
    assert "so far out" in " ".join(bm.compare(draws, posterior, var_names="mu").reasons)


@pytest.mark.slow
def test_mass_where_the_density_is_only_rounding_noise_is_refused():
    def body():
        size = pm.LogNormal("size", 25, 5)
        pm.BetaBinomial("y", n=100, alpha=size, beta=size, observed=[52, 48, 50])

    with pytest.raises(ValueError, match="rounding|rough|resolve|modes"):
        bm.quadrature_posterior(built(body))
