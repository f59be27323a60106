import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats

import bayes_models as bm

BATTERS, PUMPS = bm.datasets.batters(), bm.datasets.pumps()
DATA = {
    "proportions": (bm.shrink_proportions, BATTERS["hits"], BATTERS["at_bats"]),
    "rates": (bm.shrink_rates, PUMPS["failures"], PUMPS["thousand_hours"]),
}
PLAIN = {"proportions": "beta", "rates": "gamma"}
each_kind = pytest.mark.parametrize("kind", DATA)
each_method = pytest.mark.parametrize("method", ["full", "ml"])


def log_likelihood(kind, counts, sizes, alpha, beta):
    if kind == "proportions":
        return stats.betabinom.logpmf(counts, sizes, alpha, beta).sum(axis=-1)
    return stats.nbinom.logpmf(counts, alpha, beta / (beta + sizes)).sum(axis=-1)


def simulate(kind, n, spread, seed=0):
    rng = np.random.default_rng(seed)
    theta = rng.beta(5, 20, n) if spread else np.full(n, 0.2)
    if kind == "proportions":
        sizes = rng.integers(1, 400, n)
        return rng.binomial(sizes, theta), sizes
    sizes = rng.uniform(1, 30, n)
    return rng.poisson(sizes * theta), sizes


def test_batters():
    fit = bm.shrink_proportions(BATTERS["hits"], 45, method="ml")
    assert fit.log_marginal_likelihood == pytest.approx(-45.343896, abs=1e-6)
    shrunk = bm.shrink_proportions(BATTERS["hits"], 45).table["mean"]
    later = BATTERS["later_average"]
    assert ((shrunk - later) ** 2).sum() < ((BATTERS["hits"] / 45 - later) ** 2).sum() / 3


@each_kind
@pytest.mark.parametrize("n", [12, 5000])
def test_ml_agrees_with_a_direct_search(kind, n):
    counts, sizes = simulate(kind, n, spread=True)
    counts[0] = np.ceil(0.8 * sizes[0])
    result = DATA[kind][0](counts, sizes, prior=PLAIN[kind], method="ml")
    direct = optimize.minimize(
        lambda p: -log_likelihood(kind, counts, sizes, *np.exp(p)),
        [1, 2],
        method="Nelder-Mead",
        options={"xatol": 1e-8, "fatol": 1e-9},
    )
    alpha, beta = result.hyperparameters.values()
    np.testing.assert_allclose([alpha, beta], np.exp(direct.x), rtol=1e-5)
    assert result.log_marginal_likelihood == pytest.approx(-direct.fun, abs=1e-7)
    if kind == "proportions":
        conjugate = stats.beta(alpha + counts, beta + sizes - counts)
    else:
        conjugate = stats.gamma(alpha + counts, scale=1 / (beta + sizes))
    np.testing.assert_allclose(
        result.table.T, [conjugate.mean(), conjugate.std(), *conjugate.interval(0.95)], rtol=1e-9
    )


@each_kind
@pytest.mark.filterwarnings("ignore::bayes_models.BayesModelsWarning")
@given(seed=st.integers(0, 2**16))
def test_no_prior_beats_the_fit(kind, seed):
    # Large groups that agree and small ones that do not make two modes.
    rng = np.random.default_rng(seed)
    sizes = np.array([3000, 3000, *rng.integers(4, 40, 4)])
    counts = rng.binomial(sizes, [0.3, 0.3, *rng.beta(1, 1.5, 4)])
    size = np.geomspace(0.05, 1e6, 120)[:, None, None]
    mean = np.linspace(0.1, 0.8, 141)[:, None]
    beta = size * (1 - mean) if kind == "proportions" else size
    best = log_likelihood(kind, counts, sizes, size * mean, beta).max()
    fit = DATA[kind][0](counts, sizes, prior=PLAIN[kind], method="ml")
    assert fit.log_marginal_likelihood >= best - 1e-7


@each_kind
@pytest.mark.parametrize("spread", [False, True])
def test_a_large_table_matches_the_full_posterior(kind, spread):
    result = DATA[kind][0](*simulate(kind, 4000, spread), prob=0.9)
    rows = np.argsort(result.table["mean"].to_numpy())[np.linspace(0, 3999, 40).astype(int)]
    theta = result.posterior["theta"].take(rows)
    full = np.array([theta.mean(), theta.std(), *theta.interval(0.9)])
    assert np.max(np.abs(result.table.iloc[rows].to_numpy().T - full) / full[1]) < 2e-4


@each_kind
@each_method
def test_a_group_without_data_gets_the_population(kind, method):
    shrink, counts, sizes = DATA[kind]
    plain = shrink(counts, sizes, method=method)
    result = shrink(*(pd.concat([pd.Series({0: 0}), v]) for v in (counts, sizes)), method=method)
    np.testing.assert_allclose(result.table.iloc[1:], plain.table, rtol=1e-9)
    new = plain.population
    np.testing.assert_allclose(result.table.iloc[0], [new.mean(), new.std(), *new.interval(0.95)])
    np.testing.assert_allclose(result.posterior.summary().iloc[-len(result.table) :], result.table)
    assert len(result.model().coords["group"]) == len(counts)
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)


def test_ml_keeps_its_digits_with_very_large_counts():
    fit = bm.shrink_proportions([1e7, 1.1e7, 1.05e7, 0.9e7], 1e8, method="ml")
    # The root of the score equations, by mpmath at 40 digits.
    assert fit.hyperparameters["alpha"] == pytest.approx(164.7881226, rel=5e-5)


def test_a_new_rate_has_a_mean_only_given_many_groups():
    assert bm.shrink_rates(*DATA["rates"][1:]).population.mean() == np.inf
    many = bm.shrink_rates(*simulate("rates", 300, spread=True)).population
    assert many.mean() == pytest.approx(0.2, rel=0.15)


@each_method
@settings(max_examples=4)
@given(power=st.floats(-8, 8), seed=st.integers(0, 2**16))
def test_units_of_exposure_and_row_order(method, power, seed):
    _, counts, hours = DATA["rates"]
    plain = bm.shrink_rates(counts, hours, method=method).table
    other = bm.shrink_rates(
        counts.sample(frac=1, random_state=seed), hours * 10**power, method=method
    )
    np.testing.assert_allclose(other.table.loc[plain.index] * 10**power, plain, rtol=1e-6)


@each_method
def test_successes_and_failures_may_swap(method):
    first = bm.shrink_proportions(BATTERS["hits"], 45, method=method).table
    second = bm.shrink_proportions(45 - BATTERS["hits"], 45, method=method).table
    np.testing.assert_allclose(1 - second[["mean", "upper"]], first[["mean", "lower"]], atol=1e-7)


@each_kind
def test_too_little_dispersion_gives_the_pooled_limit(kind):
    with pytest.warns(bm.BayesModelsWarning, match="method='full'") as caught:
        result = DATA[kind][0]([5, 5, 6, 4], 20, method="ml")
    assert caught[0].filename == __file__
    np.testing.assert_allclose(result.table, [[0.25, 0, 0.25, 0.25]] * 4)
    assert result.hyperparameters == {"alpha": np.inf, "beta": np.inf}
    plain = stats.binom(20, 0.25) if kind == "proportions" else stats.poisson(5)
    assert result.log_marginal_likelihood == pytest.approx(plain.logpmf([5, 5, 6, 4]).sum())
    with pytest.raises(ValueError, match="nothing to sample"):
        result.model()


@pytest.mark.slow
@each_kind
def test_nuts_agrees_on_the_fitted_model(kind):
    shrink, counts, sizes = DATA[kind]
    result = shrink(counts, sizes, method="ml")
    model = result.model()
    assert bm.validate(model, random_seed=0)
    pd.testing.assert_frame_equal(bm.exact_posterior(model).summary(), result.posterior.summary())


@pytest.mark.parametrize(
    ("kind", "arguments", "options", "message"),
    [
        ("proportions", ([0, 3, 0], 3), {}, "both a success and a failure"),
        ("proportions", ([0, 1, 1], 1), {"method": "ml"}, "both a success and a failure"),
        ("proportions", ([1, 0], [3, 0]), {"method": "ml"}, "at least 2 groups"),
        ("proportions", ([1, 4], 3), {}, "not exceed"),
        ("proportions", ([1, 4], 1e12), {}, "the limit is"),
        ("proportions", ([1, 2], 3), {"method": "reml"}, "`method` must be one of"),
        ("rates", ([0, 0],), {}, "all `counts` are zero"),
        ("rates", ([1, 2], [1, 0]), {}, "zero where `exposure` is.*position 1"),
        ("rates", ([1, 2], [1, -1]), {}, "`exposure` must not be negative"),
        ("rates", ([1, 2.5],), {}, "whole numbers"),
    ],
)
def test_refused(kind, arguments, options, message):
    with pytest.raises(ValueError, match=message):
        DATA[kind][0](*arguments, **options)
