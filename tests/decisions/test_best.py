import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import bayes_models as bm


def betas(count, seed=0):
    rng = np.random.default_rng(seed)
    trials = rng.integers(20, 20_000, count)
    return {
        f"arm {i}": stats.beta(1 + k, 1 + n - k)
        for i, (k, n) in enumerate(zip(rng.binomial(trials, 0.05), trials, strict=True))
    }


@pytest.mark.parametrize("count", [2, 5, 50])
@pytest.mark.parametrize("higher", [True, False])
def test_agrees_with_quadrature(count, higher):
    arms = betas(count)
    table = bm.choose_best(arms, higher_is_better=higher).table
    x = np.linspace(0, 0.8, 16_001)
    pdfs = np.array([arm.pdf(x) for arm in arms.values()])
    tails = np.array([(arm.cdf if higher else arm.sf)(x) for arm in arms.values()])
    best = np.array([pdfs[i] * np.delete(tails, i, axis=0).prod(axis=0) for i in range(count)])
    gaps = integrate.simpson(x * best.sum(axis=0), x=x) - [arm.mean() for arm in arms.values()]
    assert table["prob_best"].sum() == pytest.approx(1, abs=1e-12)
    np.testing.assert_allclose(table["prob_best"], integrate.simpson(best, x=x), atol=2e-5)
    np.testing.assert_allclose(table["expected_loss"], np.abs(gaps), rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize(
    "arm",
    [
        stats.beta(3, 40),
        stats.poisson(0.3),
        stats.gamma(0.001),
        stats.beta(10.01, 0.01),
        np.random.default_rng(0).normal(size=500),
        2.0,
    ],
)
@pytest.mark.parametrize("higher", [True, False])
def test_equal_arms_are_equally_likely(arm, higher):
    result = bm.choose_best(dict.fromkeys("abcdefg", arm), higher_is_better=higher)
    np.testing.assert_allclose(result.table["prob_best"], 1 / 7, atol=1e-12)
    assert result.choice == "a"


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (stats.gamma(0.001, scale=1 / 10.001), stats.gamma(0.001, scale=1 / 1000.001)),
        (stats.gamma(0.001), stats.gamma(0.003)),
        (stats.beta(10.01, 0.01), stats.beta(5, 0.02)),
        (stats.norm(0.2, 1e-6), stats.t(2.5)),
        (stats.poisson(3), stats.gamma(3)),
        (np.random.default_rng(1).normal(size=300), stats.norm(0.3, 2)),
        (np.random.default_rng(1).normal(size=300), np.random.default_rng(2).normal(size=200)),
    ],
)
@pytest.mark.parametrize("higher", [True, False])
def test_two_options_agree_with_choose(a, b, higher):
    pair = bm.choose(a, b, higher_is_better=higher)
    result = bm.choose_best({"a": a, "b": b}, higher_is_better=higher)
    assert result.choice == pair.choice
    probabilities = [pair.prob_a_better, pair.prob_b_better]
    np.testing.assert_allclose(result.table["prob_best"], probabilities, atol=2e-5)
    np.testing.assert_allclose(result.table["expected_loss"], [pair.loss_a, pair.loss_b], rtol=1e-3)


def test_ties_are_split():
    table = bm.choose_best({"a": stats.bernoulli(0.5), "b": stats.bernoulli(0.2)}).table
    np.testing.assert_allclose(table, [[0.4 + 0.25, 0.1], [0.1 + 0.25, 0.4]])


@pytest.mark.parametrize("spreads", [(0.2, 0.001), (0.001, 0.2), (0.1, 0.1)])
def test_lift_of_lognormals_is_lognormal(spreads):
    arms = {"old": stats.lognorm(spreads[0], scale=4), "new": stats.lognorm(spreads[1], scale=5)}
    lifts = bm.choose_best(arms, baseline="old", prob=0.9).table[["lift", "lower", "upper"]]
    ratio = stats.lognorm(np.hypot(*spreads), scale=1.25)
    np.testing.assert_allclose(lifts, [[0, 0, 0], ratio.ppf([0.5, 0.05, 0.95]) - 1], atol=1e-6)


@pytest.mark.parametrize("new", [stats.norm(-1, 0.01), stats.norm(0, 3)])
def test_lift_of_draws_and_of_values_below_zero(new):
    rng = np.random.default_rng(0)
    old = rng.gamma(50, size=2000) / 10
    row = bm.choose_best({"old": old, "new": new}, baseline="old").table.loc["new"]
    ratios = new.rvs(400_000, random_state=rng) / rng.choice(old, 400_000)
    wanted = np.quantile(ratios, [0.5, 0.025, 0.975]) - 1
    np.testing.assert_allclose(row[["lift", "lower", "upper"]], wanted, atol=0.02 * ratios.std())


@pytest.mark.parametrize("old", [stats.norm(1, 1), stats.norm(-5, 0.1), stats.beta(1, 200), 0])
def test_no_lift_over_a_baseline_that_may_be_zero(old):
    with pytest.warns(bm.BayesModelsWarning, match="may be zero or negative"):
        table = bm.choose_best({"old": old, "new": stats.beta(5, 200)}, baseline="old").table
    assert table[["lift", "lower", "upper"]].isna().all(axis=None)
    assert table["expected_loss"].notna().all()


@pytest.mark.parametrize(
    ("options", "keywords", "cause"),
    [
        ({"a": stats.norm()}, {}, "at least two options"),
        (betas(2), {"baseline": "control"}, "'control', which is not among the options: 'arm 0'"),
        ({"a": stats.norm(), "b": []}, {}, r"options\['b'\]` is empty"),
        ({"a": stats.norm(), "b": stats.cauchy()}, {}, "no finite mean"),
        ({"a": stats.norm(), "b": stats.norm([0, 1])}, {}, "has components"),
        ({"a": stats.norm(), "b": stats.zipf(3.5)}, {}, "too wide to sum"),
        ({"a": (30, 1000), "b": (44, 1000)}, {}, "the two counts 30 and 1000"),
        ([stats.norm(), stats.norm()], {}, "must map"),
        ({"a": stats.norm(1e17), "b": stats.norm(1e17, 2)}, {}, "double precision"),
    ],
)
def test_bad_options_are_named(options, keywords, cause):
    with pytest.raises(ValueError, match=cause):
        bm.choose_best(options, **keywords)


def test_correlated_draws_are_refused_until_they_are_called_joint_or_separate():
    draws = np.random.default_rng(0).multivariate_normal([10.5, 10], [[1, 0.8], [0.8, 1]], 8000)
    arms = pd.DataFrame(draws, columns=["a", "b"])
    with pytest.raises(bm.InputError, match="'a' and 'b' are correlated.*paired=True"):
        bm.choose_best(arms)
    for paired, correlation in ((True, 0.8), (False, 0)):
        table = bm.choose_best(arms, baseline="b", paired=paired).table
        gap = stats.norm(0.5, np.sqrt(2 - 2 * correlation))
        assert table.loc["a", "prob_best"] == pytest.approx(gap.sf(0), abs=0.015)
        assert table.loc["b", "expected_loss"] == pytest.approx(gap.expect(lb=0), rel=0.05)
        ratio = 1 + table.loc["a", "upper"]
        sd = np.sqrt(1 + ratio**2 - 2 * correlation * ratio)
        assert stats.norm.cdf(0, 10.5 - 10 * ratio, sd) == pytest.approx(0.975, abs=0.005)
    assert bm.choose_best(arms, paired=True, higher_is_better=False).choice == "b"
    with pytest.raises(bm.InputError, match="equally many draws"):
        bm.choose_best({"a": draws[:, 0], "b": stats.norm()}, paired=True)


def t_excess(df, point):
    """The mean of max(x − point, 0) under Student's t."""
    return (df + point**2) / (df - 1) * stats.t.pdf(point, df) - point * stats.t.sf(point, df)


OUTLIER = np.append(np.random.default_rng(0).normal(size=200_000), [1e4, 1e6])


@pytest.mark.parametrize("higher", [True, False])
@pytest.mark.parametrize(
    ("heavy", "point", "excess"),
    [
        (stats.pareto(1.1), 10, 10**-0.1 / 0.1),
        (stats.pareto(1.01), 200, 200**-0.01 / 0.01),
        (stats.t(1.2), 0.1, t_excess(1.2, 0.1)),
        (stats.t(1.01), -0.1, t_excess(1.01, -0.1)),
        (stats.lognorm(7), 1, np.exp(24.5) * stats.norm.cdf(7) - 0.5),
        (OUTLIER, 3, np.maximum(OUTLIER - 3, 0).mean()),
    ],
)
def test_heavy_tails_count_in_full(heavy, point, excess, higher):
    losses = [excess - (heavy.mean() - point), excess][:: 1 if higher else -1]
    result = bm.choose_best({"a": heavy, "b": point}, higher_is_better=higher)
    pair = bm.choose(heavy, point, higher_is_better=higher)
    assert result.choice == pair.choice == "ab"[np.argmin(losses)]
    np.testing.assert_allclose(result.table["expected_loss"], losses, rtol=1e-5)
    np.testing.assert_allclose([pair.loss_a, pair.loss_b], losses, rtol=1e-5)


def test_many_heavy_tails():
    # The greatest of Fréchet variables is a Fréchet variable, whose scale is their scales' norm.
    scales = np.linspace(1, 2, 30)
    arms = {k: stats.invweibull(1.1, scale=scale) for k, scale in enumerate(scales)}
    wanted = (np.linalg.norm(scales, 1.1) - scales) * arms[0].mean()
    np.testing.assert_allclose(bm.choose_best(arms).table["expected_loss"], wanted, rtol=1e-5)


def test_bootstrap_of_outcomes_is_beta():
    draws = bm.bayesian_bootstrap([1] * 12 + [0] * 88, random_seed=0)
    assert stats.kstest(draws, stats.beta(12, 88).cdf).pvalue > 0.001


def test_bootstrap_of_many_skewed_values_matches_plain_dirichlet_weights():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 2.5, 3000)
    plain = rng.dirichlet(np.ones(len(x)), 4000) @ x
    draws = bm.bayesian_bootstrap(x, draws=8000, random_seed=0)
    assert stats.ks_2samp(draws, plain).pvalue > 0.001


def test_bootstrap_ignores_row_order_and_keeps_arms_independent():
    x = np.random.default_rng(0).exponential(size=200)
    draws = bm.bayesian_bootstrap(x, random_seed=1)
    np.testing.assert_array_equal(draws, bm.bayesian_bootstrap(x[::-1], random_seed=1))
    assert abs(np.corrcoef(draws, bm.bayesian_bootstrap(x + 1, random_seed=1))[0, 1]) < 0.06


def test_bootstrap_warns_where_it_has_seen_too_little():
    with pytest.warns(bm.BayesModelsWarning, match="Only 2 of the values"):
        bm.bayesian_bootstrap([0] * 500 + [3, 9], random_seed=0)


def test_bootstrap_without_a_sale_needs_a_prior():
    with pytest.raises(bm.InputError, match="Every value of `x` is 0.*Give `prior`"):
        bm.bayesian_bootstrap([0] * 60)
    draws = bm.bayesian_bootstrap([0] * 60, prior=[0] * 119 + [25], random_seed=0)
    assert stats.kstest(draws, stats.beta(1, 61, scale=25).cdf).pvalue > 0.001
