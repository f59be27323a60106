import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import bayes_models as bm
from bayes_models.exact.hierarchical.group_regression import sampling

KINDS = [bm.shrink_proportions, bm.shrink_rates]


def simulated(shrink, n, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame({"age": rng.normal(50, 10, n), "region": np.resize(list("nse"), n)})
    eta = -3 + 0.04 * table["age"] + 0.5 * (table["region"] == "s")
    sizes = rng.integers(20, 200, n)
    if shrink is bm.shrink_rates:
        return rng.poisson(sizes * rng.gamma(6, np.exp(eta) / 6)), sizes, table
    mean = special.expit(eta)
    return rng.binomial(sizes, rng.beta(25 * mean, 25 * (1 - mean))), sizes, table


def log_pmf(shrink, counts, sizes, eta, size):
    if shrink is bm.shrink_rates:
        return stats.nbinom.logpmf(counts, size, size / (size + sizes * np.exp(eta)))
    return stats.betabinom.logpmf(
        counts, sizes, size * special.expit(eta), size * special.expit(-eta)
    )


@pytest.mark.parametrize("shrink", KINDS)
@pytest.mark.parametrize("n", [40, 1000])
def test_maximum_likelihood_agrees_with_scipys_densities_and_optimiser(shrink, n):
    counts, sizes, table = simulated(shrink, n)
    design = np.column_stack([np.ones(n), table["age"] / 50, *(table["region"] == k for k in "ns")])

    def loss(p):
        return -log_pmf(shrink, counts, sizes, design @ p[:-1], np.exp(p[-1])).sum()

    best = optimize.minimize(loss, [-3, 2, 0, 0, 2], jac="3-point", tol=1e-7)
    result = shrink(counts, sizes, covariates=table, method="ml")
    h = result.hyperparameters
    np.testing.assert_allclose(h["coefficients"] * [1, 50, 1, 1], best.x[:-1], atol=2e-6)
    size = h["alpha"] + (shrink is bm.shrink_proportions) * h["beta"]
    assert size == pytest.approx(np.exp(best.x[-1]), rel=1e-5)
    assert result.log_marginal_likelihood == pytest.approx(-best.fun, abs=1e-7)
    assert "slopes[region=s]" in result.summary().index


@pytest.mark.parametrize("shrink", KINDS)
def test_full_bayes_agrees_with_a_grid(shrink):
    counts, sizes, table = simulated(shrink, 10)
    z = (table["age"] - table["age"].mean()).to_numpy() / 10
    result = shrink(counts, sizes, covariates=z)
    b, slope, s = np.meshgrid(
        np.linspace(-3, 1, 60), np.linspace(-2, 3, 60), (np.arange(60) + 0.5) / 30
    )
    eta = b[..., None] + slope[..., None] * z
    logp = log_pmf(shrink, counts, sizes, eta, s[..., None] ** -2).sum(axis=-1)
    if shrink is bm.shrink_rates:
        weights = special.softmax(logp - np.log1p(s**2))
        means = (s[..., None] ** -2 + counts) / (np.exp(-eta) / s[..., None] ** 2 + sizes)
    else:
        weights = special.softmax(logp + stats.logistic.logpdf(b))
        means = (special.expit(eta) / s[..., None] ** 2 + counts) / (s[..., None] ** -2 + sizes)
    for name, values in (("slopes[0]", slope), (list(result.posterior)[2], s), ("intercept", b)):
        mean, row = np.sum(weights * values), result.summary().loc[name]
        sd = np.sqrt(np.sum(weights * (values - mean) ** 2))
        assert (row["mean"], row["sd"]) == pytest.approx((mean, sd), abs=0.02 * sd)
        assert abs(row["mean"] - mean) < result.posterior.error * sd
    exact = np.tensordot(weights, means, 3)
    assert ((result.table["mean"] - exact) / result.table["sd"]).abs().max() < 0.01
    theta = result.posterior["theta"]
    assert np.max(np.abs(theta.mean() - exact) / theta.std()) < result.posterior.error < 0.02


@pytest.mark.slow
def test_a_subsample_gives_the_posterior_of_all_the_groups(monkeypatch):
    counts, sizes, table = simulated(bm.shrink_rates, 1500)
    table.loc[:1, "region"] = "rare"
    quick = bm.shrink_rates(counts, sizes, covariates=table)
    monkeypatch.setattr(sampling, "FEW_GROUPS", 2000)
    whole = bm.shrink_rates(counts, sizes, covariates=table)
    for ours, theirs in ((quick.table, whole.table), (quick.summary(), whole.summary())):
        assert 0 < (ours - theirs).abs().div(theirs["sd"], axis=0).max(axis=None) < 0.1


@pytest.mark.parametrize("method", ["full", "ml"])
def test_a_covariate_removes_the_bias_for_players_with_few_trials(method):
    rng = np.random.default_rng(0)
    trials = np.exp(rng.uniform(1, 8, 3000)).astype(int)
    mean = special.expit(-1.8 + 0.1 * np.log(trials))
    theta, few = rng.beta(400 * mean, 400 * (1 - mean)), trials < 30
    hits = rng.binomial(trials, theta)
    plain = bm.shrink_proportions(hits, trials, method="ml").table["mean"]
    better = bm.shrink_proportions(hits, trials, covariates=np.log(trials), method=method).table[
        "mean"
    ]
    assert np.mean((plain - theta)[few]) > 0.04
    assert abs(np.mean((better - theta)[few])) < 0.005


@pytest.mark.parametrize("shrink", KINDS)
@pytest.mark.parametrize("method", ["full", "ml"])
def test_rows_are_matched_by_label_and_a_group_without_data_is_predicted(shrink, method):
    counts, sizes, table = simulated(shrink, 20)
    plain = shrink(counts, sizes, covariates=table, method=method)
    table.loc[20] = [90, "s"]
    table["age"] /= 1000
    result = shrink(pd.Series([*counts, 0]), [*sizes, 0], covariates=table[::-1], method=method)
    np.testing.assert_allclose(result.table[:20], plain.table, rtol=0.01)
    assert result.table["mean"][20] > 1.5 * plain.population.mean()


@pytest.mark.parametrize("shrink", [*KINDS, bm.shrink_means])
def test_factors_are_indicators_named_by_their_levels(shrink):
    counts, sizes, table = simulated(bm.shrink_proportions, 30)
    sizes = sizes / 50 if shrink is bm.shrink_means else sizes

    def fitted(covariates):
        return shrink(counts, sizes, covariates=covariates, method="ml")

    by_hand = fitted(pd.get_dummies(table, drop_first=True))
    pd.testing.assert_frame_equal(fitted(table).table, by_hand.table)
    ordered = table["region"].astype(pd.CategoricalDtype(["s", "unused", "n", "e"]))
    assert list(fitted(ordered).summary().index[1:3]) == ["slopes[region=n]", "slopes[region=e]"]
    assert list(fitted(list(table["region"])).summary().index[1:3]) == ["slopes[n]", "slopes[s]"]
    assert len(fitted(pd.Categorical([1, 2, 5] * 10)).hyperparameters["coefficients"]) == 3


@pytest.mark.parametrize("shrink", [*KINDS, bm.shrink_means])
@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"year": 1999}, "column 'year' is constant"),
        ({"site": "a"}, "'site' .* is constant"),
        ({"months": lambda t: 12 * t["age"]}, "column 'months' follows from 'age'\\."),
        ({"east": lambda t: t["region"] == "e"}, "'east' follows from 'region=n', 'region=s'"),
        ({"site": ["a", None, "b"] * 4}, "'site' .* is missing at position 1"),
        ({"name": list("abcdefghijkl")}, "12 levels in 12 rows"),
        ({"dose": [1, 2, "high"] * 4}, "must hold numbers.*'dose'"),
    ],
)
def test_bad_covariates_are_named(shrink, columns, cause):
    counts, sizes, table = simulated(bm.shrink_proportions, 12)
    with pytest.raises(bm.InputError, match=cause):
        shrink(counts, sizes, covariates=table.assign(**columns))


@pytest.mark.parametrize("shrink", KINDS)
def test_separation_is_refused(shrink):
    counts, sizes, table = simulated(shrink, 30)
    with pytest.raises(bm.ImproperPosteriorError, match="'region=s' of `covariates` sets apart"):
        shrink(counts * (table["region"] != "s"), sizes, covariates=table)


@pytest.mark.parametrize("shrink", KINDS)
def test_the_plug_in_model_holds_the_fitted_prior(shrink):
    counts, sizes, table = simulated(shrink, 20)
    result = shrink(counts, sizes, covariates=table, method="ml")
    model = result.model()
    np.testing.assert_allclose(bm.exact_posterior(model).summary(), result.table)
    prior = stats.beta if shrink is bm.shrink_proportions else lambda a, b: stats.gamma(a, scale=b)
    first, second = (x.eval(mode="FAST_COMPILE") for x in model["theta"].owner.inputs[-2:])
    gained = (
        (counts, sizes - counts)
        if prior is stats.beta
        else (counts, 1 / (1 / second + sizes) - second)
    )
    np.testing.assert_allclose(
        prior(first + gained[0], second + gained[1]).mean(), result.table["mean"]
    )


@pytest.mark.slow
@pytest.mark.parametrize("shrink", KINDS)
def test_nuts_on_the_model_agrees(shrink):
    counts, sizes, table = simulated(shrink, 25)
    model = shrink(counts, sizes, covariates=table).model()
    assert bm.validate(model, random_seed=0).verdict == "pass"
