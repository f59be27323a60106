import numpy as np
import pytest
from scipy import integrate, stats

import bayes_models as bm


def simulate(n, seed=0, center=0):
    rng = np.random.default_rng(seed)
    theta, se = (rng.random(n) < 0.3) * rng.standard_t(4, n) * 2, rng.uniform(0.5, 1.5, n)
    return center + rng.normal(theta, se), se, theta


def test_the_table_agrees_with_quadrature():
    x, se, _ = simulate(300)
    result = bm.shrink_means(x + 3, se, prior="sparse", center=3, prob=0.9)
    weights, sds = result.hyperparameters["weights"], result.hyperparameters["sds"]
    evidence = stats.norm.pdf(x[:, None], 0, np.hypot(se[:, None], sds)) @ weights
    assert result.log_marginal_likelihood == pytest.approx(np.log(evidence).sum(), abs=1e-8)
    for i in np.argsort(x)[[0, 8, 30, 150, 285, -1]]:
        row, null = result.table.iloc[i], weights[0] * stats.norm.pdf(x[i], 0, se[i]) / evidence[i]

        def mass(low, high, power=0, i=i):
            def density(t):
                return weights[1:] @ stats.norm.pdf(t, 0, sds[1:]) * stats.norm.pdf(x[i], t, se[i])

            return (
                integrate.quad(lambda t: t**power * density(t), low, high, epsabs=0)[0]
                / evidence[i]
            )

        mean = mass(-40, 40, 1)
        assert row["mean"] - 3 == pytest.approx(mean, abs=1e-7)
        assert row["sd"] ** 2 == pytest.approx(mass(-40, 40, 2) - mean**2, abs=1e-6)
        assert row["lfdr"] == pytest.approx(null, rel=1e-9)
        assert row["lfsr"] == pytest.approx(null + min(mass(-40, 0), mass(0, 40)), rel=1e-6)
        for end, level in ((row["lower"] - 3, 0.05), (row["upper"] - 3, 0.95)):
            assert mass(-40, end) + null * (end > 0) <= level + 1e-7
            assert mass(-40, end) + null * (end >= 0) >= level - 1e-7
        sure = result.table["lfdr"][result.table["lfdr"] <= row["lfdr"]]
        assert row["qvalue"] == pytest.approx(sure.mean())


@pytest.mark.parametrize("n", [40, 30_000])
def test_no_scale_on_the_grid_or_off_it_would_help_much(n):
    x, se, _ = simulate(n)
    x[0] = 300
    fit = bm.shrink_means(x, se, prior="sparse").hyperparameters
    mixed = stats.norm.pdf(x[:, None], 0, np.hypot(se[:, None], fit["sds"])) @ fit["weights"]
    # At the maximum of a concave function, no direction leads uphill.
    scales = fit["sds"][-1] * 2.0 ** (np.arange(-24, 2) / 2)
    slopes = (stats.norm.pdf(x[:, None], 0, np.hypot(se[:, None], scales)) / mixed[:, None]).sum(0)
    assert slopes.max() == pytest.approx(n + 8, rel=1e-6)


def test_q_values_hold_the_false_discovery_rate():
    x, se, theta = simulate(20_000)
    table = bm.shrink_means(x, se, prior="sparse").table
    found = table["qvalue"] < 0.1
    assert found.sum() > 1000
    assert 0.05 < np.mean(theta[found] == 0) < 0.12
    signed = table["lfsr"] < 0.1
    assert np.mean(np.sign(table["mean"][signed]) != np.sign(theta[signed])) < 0.05


def test_nothing_but_noise_gives_no_discoveries():
    with pytest.warns(bm.BayesModelsWarning, match="gets the centre"):
        result = bm.shrink_means(np.linspace(-1, 1, 50), 1, prior="sparse")
    assert (result.table == [0, 0, 0, 0, 1, 1, 1]).all(axis=None)
    assert result.population.std() == 0


@pytest.mark.parametrize("n", [200, 9000])
def test_the_estimated_centre_is_the_best_and_follows_order_and_units(n):
    x, se, _ = simulate(n, center=50)
    # A smaller cluster makes a second mode.
    x[: n // 4] = np.random.default_rng(1).normal(70, se[: n // 4])
    result = bm.shrink_means(x, se, prior="sparse", center="estimate")
    center = result.hyperparameters["mu"]
    assert center == pytest.approx(50, abs=5 / n**0.5)
    for other in (center - 5 / n**0.5, center + 5 / n**0.5, 70):
        rival = bm.shrink_means(x, se, prior="sparse", center=other)
        assert rival.log_marginal_likelihood < result.log_marginal_likelihood
    moved = bm.shrink_means(1e-6 * x[::-1], 1e-6 * se[::-1], prior="sparse", center="estimate")
    np.testing.assert_allclose(moved.table["mean"][::-1] * 1e6, result.table["mean"], atol=1e-5)


def test_draws_decisions_and_what_cannot_be_done():
    x, se, _ = simulate(60)
    result = bm.shrink_means(x, se, prior="sparse")
    draws = result.posterior.draw(1000, 4, random_seed=0)
    np.testing.assert_allclose(
        (draws["theta"] == 0).mean(axis=(0, 1)), result.table["lfdr"], atol=0.035
    )
    decided = bm.classify(result.posterior["theta"], null=(0, 0))
    np.testing.assert_allclose(decided.prob_null, result.table["lfdr"], atol=1e-12)
    new = result.population.rvs(20_000, random_state=0)
    assert new.std() == pytest.approx(result.hyperparameters["tau"], rel=0.06)
    with pytest.raises(ValueError, match="point mass"):
        result.model()
    assert bm.compare(draws, result.posterior).passed
