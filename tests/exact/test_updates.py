import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_models as bm
from bayes_models.targets.catalogue import CATALOGUE
from tests.helpers import SCHOOLS, SUFFICIENT

CONJUGATE = [*SUFFICIENT, "linear_regression"]


def halves(name):
    """A model's other arguments, then its data whole and in two parts."""
    arguments = CATALOGUE[name].example()
    if name == "dirichlet_multinomial":
        arguments["counts"] = pd.DataFrame(np.arange(12).reshape(4, 3) % 5, columns=list("abc"))
    if name == "normal_mixture_prior":
        arguments["x"] = pd.Series([28, 8, 40, 20])
    data = {k: v for k, v in arguments.items() if hasattr(v, "iloc")}
    parts = [{k: v.iloc[rows] for k, v in data.items()} for rows in (slice(3), slice(3, None))]
    return {k: v for k, v in arguments.items() if k not in data}, data, *parts


@pytest.mark.parametrize("name", CONJUGATE)
def test_two_updates_equal_one_on_the_pooled_data(name):
    twin = CATALOGUE[name].exact
    settings, whole, first, second = halves(name)
    pooled = twin(**whole, **settings)
    routes = [twin(**first, **settings).update(**second)]
    if pooled.prior is not None:
        routes.append(pooled.prior.update(**second).update(**first))
    for updated in routes:
        pd.testing.assert_frame_equal(updated.summary(), pooled.summary(), rtol=1e-7, atol=0)
        assert updated.log_evidence == pytest.approx(pooled.log_evidence, abs=1e-7)
        assert repr(updated.prior) == repr(pooled.prior)


def test_priors():
    assert bm.exact.beta_binomial(2, 10, alpha=3, beta=4).prior["p"].args == (3, 4)
    assert bm.exact.jeffreys_bernoulli([1]).prior["p"].args == (0.5, 0.5)
    assert bm.exact.flat_normal([1], sigma=1).prior is None
    assert repr(bm.exact.gamma_poisson([1], alpha=2, beta=4).prior).startswith("Prior\n")


NEW_OBSERVATION = {
    "beta_binomial": ({"trials": 9}, 4, lambda d: stats.binom.pmf(4, 9, d["p"])),
    "jeffreys_bernoulli": ({}, 1, lambda d: d["p"]),
    "normal_normal": ({"sigma": 30}, 870, lambda d: stats.norm.pdf(870, d["mu"], 30)),
    "flat_normal": ({}, 700, lambda d: stats.norm.pdf(700, d["mu"], 80)),
    "gamma_poisson": ({"exposure": 4}, 2, lambda d: stats.poisson.pmf(2, 4 * d["lam"])),
    "jeffreys_poisson": ({}, 2, lambda d: stats.poisson.pmf(2, d["lam"])),
    "gamma_exponential": ({}, 300, lambda d: d["lam"] * np.exp(-300 * d["lam"])),
    "dirichlet_multinomial": (
        {"trials": 3},
        [2, 0, 1, 0],
        lambda d: 3 * d["p"][..., 0] ** 2 * d["p"][..., 2],
    ),
    "normal_inverse_gamma": ({}, 700, lambda d: stats.norm.pdf(700, d["mu"], d["sigma"])),
    "jeffreys_normal": ({}, 700, lambda d: stats.norm.pdf(700, d["mu"], d["sigma"])),
    "jeffreys_normal_scale": ({}, 400, lambda d: stats.norm.pdf(400, 734.5, d["sigma"])),
    "normal_mixture_prior": ({}, 10, lambda d: stats.norm.pdf(10, d["mu"], 15)),
    "linear_regression": (
        {"x": [[110, 500, 400, 280, 125, 1960]]},
        69,
        lambda d: stats.norm.pdf(
            69, d["coefficients"] @ [1, 110, 500, 400, 280, 125, 1960], d["sigma"]
        ),
    ),
}


@pytest.mark.parametrize("name", NEW_OBSERVATION)
def test_the_predictive_is_the_likelihood_averaged_over_draws(name):
    options, value, likelihood = NEW_OBSERVATION[name]
    posterior = CATALOGUE[name].exact(**halves(name)[0] | CATALOGUE[name].example())
    law, values = posterior.predictive(**options), likelihood(posterior.draw(200_000, 1, 0))[0]
    found = law.pmf(value) if hasattr(law, "pmf") else law.pdf(value)
    assert stats.sem(values) < 0.02 * values.mean()
    assert found == pytest.approx(values.mean(), abs=4 * stats.sem(values))


def test_new_columns_are_matched_by_label():
    posterior = bm.exact.dirichlet_multinomial({"a": 1, "b": 2}).update({"b": 10, "a": 0})
    assert posterior.summary()["mean"].to_dict() == pytest.approx({"p[a]": 2 / 15, "p[b]": 13 / 15})
    with pytest.raises(ValueError, match="disagree"):
        posterior.update({"a": 1, "c": 2})
    settings, data, _, _ = halves("linear_regression")
    fit, x = bm.exact.linear_regression(**data, **settings), data["x"]
    assert fit.predictive(x.iloc[:, ::-1]).mean() == pytest.approx(data["y"].to_numpy(), abs=0.6)


def test_more_data_revives_a_hypothesis_whose_weight_underflowed():
    prior = {"sigma": 1, "weights": [0.5, 0.5], "prior_means": [0, 100], "prior_sds": 1e-3}
    posterior = bm.exact.normal_mixture_prior([0], **prior).update([100, 100])
    assert posterior["mu"].mean() == pytest.approx(100, abs=0.01)


def test_the_posterior_concentrates():
    x = np.random.default_rng(0).poisson(3, 100_000)
    posterior = bm.exact.gamma_poisson(x[:10], alpha=50, beta=1)
    assert bm.expected_loss(posterior["lam"], 3) > 1
    assert bm.expected_loss(posterior.update(x[10:])["lam"], 3) < 1e-3


def test_refusals():
    with pytest.raises(ValueError, match="only the data.*`alpha`"):
        bm.exact.beta_bernoulli([1]).update([0], alpha=2)
    with pytest.raises(ValueError, match="only 0 and 1"):
        bm.exact.beta_bernoulli([1]).update([0.7])
    with pytest.raises(ValueError, match="Only a conjugate"):
        bm.exact.hierarchical_normal(**SCHOOLS).predictive()


def test_pooled_rows_say_so_and_name_the_call_that_compares_them():
    pooled = bm.exact.beta_binomial([30, 35], 1000)
    assert pooled["p"].args == (66, 1936)
    for text in (repr(pooled), repr(bm.exact.jeffreys_poisson([30, 35], exposure=[9, 8]))):
        assert "2 rows are pooled" in text and "`choose`" in text
    assert "pooled" not in repr(pooled.prior) + repr(bm.exact.beta_binomial(30, 1000))
    for function in (bm.beta_binomial, bm.exact.beta_binomial):
        with pytest.warns(bm.BayesModelsWarning, match="'A', 'B'.*pooled.*bm.choose"):
            function({"A": 30, "B": 35}, 1000)
