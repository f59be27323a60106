import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayes_models as bm

TRIALS = bm.datasets.bcg()
X, SE = TRIALS["log_risk_ratio"], TRIALS["se"]
ALLOCATION = ["random"] * 4 + ["alternate"] * 2 + ["random"] * 3 + ["systematic"] * 4
MODERATORS = TRIALS[["latitude"]].assign(allocation=ALLOCATION)


# From `rma`, `confint` and `predict` of metafor 4.8: each estimate and its interval.
@pytest.mark.parametrize(
    ("method", "covariates", "tau", "percent", "pooled", "prediction"),
    [
        (
            "reml",
            None,
            [0.5596814, 0.3460034, 1.0542671],
            [92.221385, 81.920575, 97.678075],
            [-0.7145323, -1.0668976, -0.3621670],
            [-1.8666922, 0.4376275],
        ),
        (
            "ml",
            None,
            [0.5291768, 0.3460034, 1.0542671],
            [91.378284, 81.920575, 97.678075],
            [-0.7111991, -1.0481107, -0.3742876],
            [-1.8017155, 0.3793172],
        ),
        (
            "reml",
            MODERATORS,
            [0.3802556, 0.1511990, 0.9588932],
            [70.110249, 27.052909, 93.716962],
            [-0.7455401, -1.0110500, -0.4800301],
            [-1.5367092, 0.0456291],
        ),
    ],
)
def test_the_summary_is_metafors(method, covariates, tau, percent, pooled, prediction):
    summary = bm.shrink_means(X, SE, method=method, covariates=covariates).summary()
    rows = summary.loc[["tau", "I2", "pooled"], ["mean", "lower", "upper"]]
    np.testing.assert_allclose(rows, [tau, np.divide(percent, 100), pooled], atol=1e-6)
    np.testing.assert_allclose(summary.loc["new_group", ["lower", "upper"]], prediction, atol=1e-6)


def test_the_coefficients_of_a_factor_are_metafors():
    summary = bm.shrink_means(X, SE, method="reml", covariates=MODERATORS).summary()
    wanted = {
        "mu": [0.2931944, 0.4049946],
        "slopes[latitude]": [-0.0272758, 0.0091993],
        "slopes[allocation=random]": [-0.2674912, 0.3504285],
        "slopes[allocation=systematic]": [0.0584613, 0.3795106],
    }
    np.testing.assert_allclose(
        summary.loc[list(wanted), ["mean", "sd"]], list(wanted.values()), atol=1e-6
    )


def agrees(row, draws):
    wanted = [draws.mean(), draws.std(), *np.quantile(draws, [0.05, 0.95])]
    return row.tolist() == pytest.approx(wanted, abs=0.04 * draws.std())


@pytest.mark.slow
def test_the_full_summary_agrees_with_joint_draws():
    result = bm.shrink_means(X, SE, covariates=TRIALS["latitude"])
    summary, draws = result.summary(0.9), result.posterior.draw(20_000, random_seed=0)
    pooled = draws["mu"] + draws["slopes"][..., 0] * TRIALS["latitude"].mean()
    assert agrees(summary.loc["pooled"], pooled)
    assert agrees(summary.loc["new_group"], np.random.default_rng(0).normal(pooled, draws["tau"]))
    fitted = bm.shrink_means(X, SE, covariates=TRIALS["latitude"], method="ml").summary()["mean"]
    within = fitted["tau"] ** 2 * (1 / fitted["I2"] - 1)
    assert agrees(summary.loc["I2"], draws["tau"] ** 2 / (draws["tau"] ** 2 + within))


@pytest.mark.slow
def test_the_summary_of_rates_agrees_with_joint_draws():
    rng = np.random.default_rng(0)
    result = bm.shrink_rates(rng.poisson(rng.gamma(2, 4, 40)))
    summary, draws = result.summary(0.9), result.posterior.draw(20_000, random_seed=0)
    assert agrees(summary.loc["pooled"], np.exp(draws["log_mu"]))
    alpha = np.quantile(draws["cv"] ** -2, [0.5, 0.05, 0.95])
    np.testing.assert_allclose(summary.loc["alpha", ["mean", "lower", "upper"]], alpha, rtol=0.01)


def test_the_fitted_spreads_interval_ends_where_the_profile_likelihood_has_fallen_enough():
    pumps = bm.datasets.pumps()
    counts, hours = pumps["failures"].to_numpy(), pumps["thousand_hours"].to_numpy()
    result, means = bm.shrink_rates(counts, hours, method="ml"), np.geomspace(0.2, 2, 2000)[:, None]
    for cv in result.summary().loc["cv", ["lower", "upper"]]:
        profile = (
            stats.nbinom.logpmf(counts, cv**-2, 1 / (1 + cv**2 * hours * means)).sum(axis=1).max()
        )
        assert 2 * (result.log_marginal_likelihood - profile) == pytest.approx(3.8415, abs=1e-3)


def test_ranks_agree_with_pairwise_probabilities():
    result = bm.shrink_means(X, SE, method="ml")
    mean, sd = (result.table[name].to_numpy() for name in ("mean", "sd"))
    above = stats.norm.cdf((mean - mean[:, None]) / np.hypot(sd, sd[:, None]))
    ranks = result.ranks(top=0.2)
    assert ranks.index.equals(X.index)
    np.testing.assert_allclose(ranks["rank"], above.sum(axis=1) + 0.5, atol=0.1)
    arms = dict(enumerate(map(stats.norm, mean, sd)))
    best = bm.choose_best(arms).table["prob_best"]
    np.testing.assert_allclose(result.ranks(top=1)["prob_top"], best, atol=0.02)
    assert ranks["prob_top"].sum() == pytest.approx(3)
    pd.testing.assert_frame_equal(ranks, result.ranks(top=3))


def test_rank_intervals_cover_under_the_prior(monkeypatch):
    # The coverage's error comes from the number of data sets, and hardly from that of the draws.
    monkeypatch.setattr("bayes_models.shrinkage.ranks._MOST_DRAWS", 1000)
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(25):
        theta = rng.normal(0, abs(rng.standard_cauchy()), 20)
        ranks = bm.shrink_means(rng.normal(theta), 1, prob=0.9).ranks()
        true = stats.rankdata(-theta)
        covered += [(ranks["lower"] <= true) & (true <= ranks["upper"])]
    assert 0.88 <= np.mean(covered) < 0.98


def test_groups_that_cannot_be_told_apart_share_the_ranks():
    with pytest.warns(bm.BayesModelsWarning):
        ranks = bm.shrink_proportions([5, 5, 6, 5], 20, method="ml").ranks(top=1)
    np.testing.assert_allclose(ranks, [[2.5, 1, 4, 0.25]] * 4, atol=0.04)


@pytest.mark.parametrize("top", [0, -1, 1.5, 14, "ten"])
def test_a_bad_top_is_named(top):
    with pytest.raises(bm.InputError, match="`top` must"):
        bm.shrink_means(X, SE, method="ml").ranks(top)


def test_a_forest_plot_of_ratios_shows_the_summary():
    result = bm.shrink_means(X, SE)
    ax, summary = bm.plots.forest(result, ratios=True, sort=False), np.exp(result.summary())
    assert ax.get_xscale() == "log"
    assert [label.get_text() for label in ax.get_yticklabels()] == list(map(str, X.index[::-1]))
    [diamond], raw = ax.patches, np.array(ax.collections[0].get_segments())[::-1, :, 0]
    np.testing.assert_allclose(
        diamond.get_xy()[:3, 0], summary.loc["pooled", ["lower", "mean", "upper"]]
    )
    np.testing.assert_allclose(
        ax.lines[2].get_xdata(), summary.loc["new_group", ["lower", "upper"]]
    )
    np.testing.assert_allclose(raw.T, np.exp(stats.norm.interval(0.95, X, SE)))


def test_a_forest_plot_of_proportions_has_wilsons_intervals_and_no_ratios():
    result = bm.shrink_proportions([0, 9, 30], 40, method="ml")
    raw = np.array(result.plot().collections[0].get_segments())[:, :, 0]
    wilson = [stats.binomtest(k, 40).proportion_ci(method="wilson") for k in (0, 9, 30)]
    np.testing.assert_allclose(raw, wilson, atol=1e-12)
    with pytest.raises(bm.InputError, match="logarithms of ratios"):
        bm.plots.forest(result, ratios=True)


def test_the_plot_of_a_prior_holds_all_its_mass():
    rng = np.random.default_rng(0)
    result = bm.shrink_means(
        rng.normal((rng.random(3000) < 0.5) * rng.uniform(0, 6, 3000)), 1, prior="unimodal"
    )
    density, edges, _ = bm.plots.prior(result).patches[1].get_data()
    assert density @ np.diff(edges) == pytest.approx(
        1 - result.hyperparameters["weights"][0], abs=0.01
    )
