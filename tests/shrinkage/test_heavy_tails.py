"""The default prior spares clear effects, and otherwise is the plain one."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import bayes_models as bm
from bayes_models import inputs
from bayes_models.exact.hierarchical.group_regression import likelihoods
from bayes_models.shrinkage import heavy_tail_table, tail_fit

pytestmark = pytest.mark.filterwarnings("ignore:Apart from those in the tails")


def nulls_and(*effects, count=200, seed=0):
    return np.append(np.random.default_rng(seed).normal(size=count), effects)


def error_in_sds(marginal, exact_mean):
    return np.max(np.abs(marginal.mean() - exact_mean) / marginal.std())


def covered(result, theta):
    return ((result.table["lower"] <= theta) & (theta <= result.table["upper"])).to_numpy()


@pytest.mark.parametrize("method", ["full", "reml", "ml"])
@pytest.mark.parametrize(("count", "effect", "df"), [(5000, 15, None), (200, 50, 4), (7, -40, 4)])
def test_a_clear_effect_is_not_shrunk_away(method, count, effect, df):
    result = bm.shrink_means(nulls_and(effect, count=count) / 10, 0.1, df=df, method=method)
    last = result.table.iloc[-1]
    assert last["mean"] == pytest.approx(effect / 10, abs=0.02)
    assert last["upper"] - last["lower"] == pytest.approx(0.2 * stats.t.isf(0.025, df or 1e9), 0.04)
    assert result.table["mean"].iloc[:-1].abs().max() < 0.07
    assert result.prior == "heavy-tailed"
    assert f"too light for group {count}." in repr(result)
    assert np.isfinite(result.summary()[["lower", "upper"]]).all(axis=None)


@pytest.mark.parametrize(
    ("x", "se"),
    [
        (nulls_and(7, 8, 9, count=30), 1),
        (nulls_and(-7, 7, 1e9), 1),
        # The effect is small beside most errors, and clear beside its own.
        (nulls_and(12) * np.repeat([1, 0.01], [150, 51]), np.repeat([1, 0.01], [150, 51])),
    ],
)
def test_outliers_do_not_hide_each_other(x, se):
    far = np.abs(x / se) > 6
    errors = (bm.shrink_means(x, se).table["mean"] - x) / se
    assert np.abs(errors[far]).max() < 0.7


def test_many_moderate_effects_are_found_together():
    rng = np.random.default_rng(0)
    theta = np.repeat([0, 4], [1900, 100])
    result = bm.shrink_means(rng.normal(theta), 1)
    assert covered(result, theta)[theta > 0].mean() > 0.85
    assert covered(result, theta)[theta == 0].mean() > 0.95


def test_outliers_do_not_move_the_coefficients():
    rng = np.random.default_rng(0)
    dose = rng.normal(size=300)
    theta = 2 * dose + 30 * (dose > 1.7)
    result = bm.shrink_means(rng.normal(theta), 1, covariates=pd.Series(dose, name="dose"))
    slope = result.summary().loc["slopes[dose]"]
    usual = dose <= 1.7
    assert slope["lower"] < 2 < slope["upper"]
    assert slope["sd"] == pytest.approx(1 / dose[usual].std() / np.sqrt(usual.sum()), rel=0.1)
    assert covered(result, theta)[~usual].mean() > 0.8


def test_an_outlier_in_a_level_of_two_groups():
    x = nulls_and(0, 1e4, count=38)
    result = bm.shrink_means(x, 1, covariates=np.repeat(list("abc"), [19, 19, 2]))
    np.testing.assert_allclose(result.table["mean"].iloc[-2:], [0, 1e4], atol=0.5)
    assert result.hyperparameters["tau"] < 1


@pytest.mark.parametrize("method", ["full", "ml"])
@pytest.mark.parametrize("with_covariate", [False, True])
def test_clear_counts_are_not_shrunk_away(method, with_covariate):
    rng = np.random.default_rng(0)
    options = {"method": method, "covariates": rng.normal(size=302) if with_covariate else None}
    counts = np.append(rng.binomial(1000, 0.1, 300), [10, 400])
    for shrink, plain in ((bm.shrink_proportions, "beta"), (bm.shrink_rates, "gamma")):
        result = shrink(counts, 1000, **options)
        assert result.prior == "heavy-tailed" and plain.title() in result.prior_reason
        assert covered(result, counts / 1000)[-2:].all()
    assert not covered(bm.shrink_rates(counts, 1000, prior="gamma"), counts / 1000)[-2:].any()


def test_published_results_keep_the_plain_prior():
    bcg, schools = bm.datasets.bcg(), bm.datasets.eight_schools()
    batters, pumps = bm.datasets.batters(), bm.datasets.pumps()
    for shrink, prior, *data in (
        (bm.shrink_means, "normal", bcg["log_risk_ratio"], bcg["se"]),
        (bm.shrink_means, "normal", schools["effect"], schools["se"]),
        (bm.shrink_proportions, "beta", batters["hits"], batters["at_bats"]),
        (bm.shrink_rates, "gamma", pumps["failures"], pumps["thousand_hours"]),
    ):
        result = shrink(*data)
        assert result.prior == prior and "do not reject" in result.prior_reason
        pd.testing.assert_frame_equal(result.table, shrink(*data, prior=prior).table)


@pytest.mark.slow
def test_a_true_normal_prior_is_nearly_always_kept():
    rng = np.random.default_rng(0)
    priors = []
    for groups, tau in [(groups, tau) for groups in (8, 100) for tau in (1, 5)] * 50:
        se = rng.uniform(0.5, 2, groups)
        priors.append(bm.shrink_means(rng.normal(0, np.hypot(tau, se)), se).prior)
    assert priors.count("normal") >= 198


def test_full_bayes_agrees_with_a_grid():
    x = nulls_and(4, 9, count=20)
    result = bm.shrink_means(x, 1)
    shifts, weights = (result.hyperparameters[name] for name in ("tail_shifts", "tail_weights"))
    # The axes are mu, tau, the component and the group.
    mu = np.linspace(-2, 2, 81)[:, None, None, None]
    tau = np.arange(0.01, 5, 0.02)[:, None, None]
    centre = mu + np.append(0, shifts)[:, None]
    sd = np.where(
        np.arange(len(shifts) + 1)[:, None], np.abs(np.append(0, shifts))[:, None] / 2, tau
    )
    joint = np.append(1 - weights.sum(), weights)[:, None] * stats.norm.pdf(
        x, centre, np.hypot(sd, 1)
    )
    marginal = joint.sum(axis=2, keepdims=True)
    grid = marginal.prod(axis=3, keepdims=True) / (1 + tau**2)
    grid /= grid.sum()
    mass, kept = grid * joint / marginal, sd**2 / (1 + sd**2)
    means = centre + kept * (x - centre)
    exact = (mass * means).sum(axis=(0, 1, 2))
    np.testing.assert_allclose(result.table["mean"], exact, atol=0.01)
    for name, mean in (("theta", exact), ("mu", (grid * mu).sum()), ("tau", (grid * tau).sum())):
        assert error_in_sds(result.posterior[name], mean) < result.posterior.error < 0.05
    for column, area in (("lower", 0.025), ("upper", 0.975)):
        below = special.ndtr((result.table[column].to_numpy() - means) / np.sqrt(kept))
        np.testing.assert_allclose((mass * below).sum(axis=(0, 1, 2)), area, atol=0.002)
    assert result.hyperparameters["tau"] == pytest.approx((grid * tau).sum(), abs=0.01)


def test_student_errors_agree_with_quadrature():
    x = nulls_and(4, 9, 60) * np.append(np.full(200, 2), [1, 1, 1])
    result = bm.shrink_means(x, 1, df=4, method="ml")
    fit = result.hyperparameters
    theta = np.linspace(-100, 200, 30_001)
    prior = (1 - fit["tail_weights"].sum()) * stats.norm.pdf(theta, fit["mu"], fit["tau"])
    for shift, weight in zip(fit["tail_shifts"], fit["tail_weights"], strict=True):
        prior += weight * stats.norm.pdf(theta, fit["mu"] + shift, abs(shift) / 2)
    joint = prior * stats.t.pdf(x[:, None] - theta, 4)
    totals = integrate.trapezoid(joint, theta)
    means = integrate.trapezoid(joint * theta, theta) / totals
    np.testing.assert_allclose(result.table["mean"], means, atol=0.02)
    assert error_in_sds(result.posterior["theta"], means) < result.posterior.error
    assert result.log_marginal_likelihood == pytest.approx(np.log(totals).sum(), abs=0.05)


def test_tail_areas_of_counts_are_a_little_above_scipys():
    counts, rows, eta, s = np.array([2, 20, 700]), np.arange(3), np.array(-1.5), np.array(0.2)
    for model in (
        likelihoods.BetaBinomialRegression(inputs.proportions(counts, 1000)),
        likelihoods.GammaPoissonRegression(inputs.rates(counts, 1000)),
    ):
        a, b = model.parameters(eta, s)
        binomial = isinstance(model, likelihoods.BetaBinomialRegression)
        exact = stats.betabinom(1000, a, b) if binomial else stats.nbinom(a, b / (b + 1000))
        ratios = model.tail_areas(eta, s, rows).min(axis=0) / np.minimum(
            exact.cdf(counts), exact.sf(counts - 1)
        )
        assert np.all((ratios > 1) & (ratios < 1.5))


@pytest.fixture
def a_thousand_are_very_many(monkeypatch):
    monkeypatch.setattr(tail_fit, "MOST_FITTED", 1000)
    monkeypatch.setattr(tail_fit, "_ALWAYS", 100)
    monkeypatch.setattr(heavy_tail_table, "_MOST_EXACT", 1000)


def largest_gap_from_the_posterior(result):
    exact = result.posterior.summary().to_numpy()
    return np.max(np.abs(result.table.to_numpy() - exact) / exact[:, [1]])


@pytest.mark.usefixtures("a_thousand_are_very_many")
@pytest.mark.parametrize("kind", ["means", "rates", "proportions"])
def test_very_many_groups_share_their_posteriors_shapes(kind):
    rng = np.random.default_rng(0)
    sizes = rng.integers(300, 330, 3000)
    theta = np.append(rng.beta(20, 180, 2999), 0.6)
    counts = rng.binomial(sizes, theta)
    if kind == "means":
        result = bm.shrink_means(counts / sizes, 0.3 / np.sqrt(sizes), method="ml")
    else:
        result = getattr(bm, f"shrink_{kind}")(counts, sizes, method="ml")
    # The sample misses the outlier, whose tail is fitted all the same.
    assert result.table["mean"].iloc[-1] == pytest.approx(counts[-1] / sizes[-1], abs=0.01)
    assert largest_gap_from_the_posterior(result) < 0.1


@pytest.mark.usefixtures("a_thousand_are_very_many")
def test_far_groups_with_nearly_equal_errors_keep_their_own_values():
    rng = np.random.default_rng(0)
    se = rng.uniform(1, 1.06, 2000)
    theta = np.append(rng.normal(0, 0.7, 1600), rng.normal(100, 1, 400))
    result = bm.shrink_means(rng.normal(theta, se), se, method="ml")
    assert largest_gap_from_the_posterior(result) < 0.1


@pytest.mark.usefixtures("a_thousand_are_very_many")
def test_far_counts_with_nearly_equal_covariates_keep_their_own_values():
    rng = np.random.default_rng(0)
    dose = rng.uniform(0, 0.05, 1500)
    counts = rng.poisson(1e5 * np.exp(dose) * np.repeat([1, 3], [1300, 200]))
    result = bm.shrink_rates(counts, covariates=dose, method="ml")
    assert largest_gap_from_the_posterior(result) < 0.1


@pytest.mark.usefixtures("a_thousand_are_very_many")
def test_the_evidence_is_that_of_all_the_groups_though_a_sample_is_fitted():
    x = nulls_and(15, count=3000)
    result = bm.shrink_means(x, 1, method="ml")
    fit = result.hyperparameters
    shifts, weights = fit["tail_shifts"], fit["tail_weights"]
    density = (1 - weights.sum()) * stats.norm.pdf(x, fit["mu"], np.hypot(1, fit["tau"]))
    density += stats.norm.pdf(x[:, None], fit["mu"] + shifts, np.hypot(1, shifts / 2)) @ weights
    assert result.posterior.log_evidence == pytest.approx(np.log(density).sum())
    assert result.log_marginal_likelihood == result.posterior.log_evidence


def test_the_error_allows_for_fitting_a_sample_of_the_groups(monkeypatch):
    rng = np.random.default_rng(0)
    dose = rng.normal(size=1500)
    x = dose + nulls_and(15, count=1499, seed=1) * 1.5
    whole = bm.shrink_means(x, 1, covariates=dose).posterior
    monkeypatch.setattr(tail_fit, "MOST_FITTED", 400)
    monkeypatch.setattr(tail_fit, "_ALWAYS", 20)
    result = bm.shrink_means(x, 1, covariates=dose)
    sampled = result.posterior
    for name in ("mu", "slopes", "tau"):
        gap = np.abs(sampled[name].mean() - whole[name].mean()) / sampled[name].std()
        assert gap < 3 * sampled.error
    assert "far from normal" not in repr(result)


def test_the_rest_of_the_result():
    x = pd.Series(nulls_and(12, 3, np.nan, count=40), [*map("g{}".format, range(40)), *"abc"])
    with pytest.warns(bm.BayesModelsWarning, match="`se` is zero"):
        result = bm.shrink_means(x, np.append(np.ones(41), [0, np.inf]), prior_sd=0.01)
    assert "group 'a'" in result.prior_reason and abs(result.hyperparameters["mu"]) < 0.01
    assert result.table.loc["b"].tolist() == [3, 0, 3, 3]
    assert result.table.loc["c", "sd"] == pytest.approx(result.population.std(), rel=0.01)
    assert result.ranks(top=1).loc["a", "prob_top"] > 0.95
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
    with pytest.raises(bm.InputError, match="prior='normal'"):
        result.model()


def test_either_prior_can_be_asked_for():
    x = nulls_and(15, count=5000)
    assert bm.shrink_means(x, 1, prior="normal").table["mean"].iloc[-1] < 1
    assert bm.shrink_means(x[:50], 1, prior="heavy-tailed").prior == "heavy-tailed"
    assert "too few groups" in bm.shrink_means(x[:4], 1).prior_reason
    with pytest.raises(bm.InputError, match="needs at least 5 groups"):
        bm.shrink_means(x[:4], 1, prior="heavy-tailed")


def test_one_group_with_all_the_events_or_all_the_failures():
    assert covered(bm.shrink_rates(np.append(np.zeros(300), 50)), 50)[-1]
    assert covered(bm.shrink_proportions(np.append(np.full(30, 100), 20), 100), 0.2)[-1]


@pytest.mark.parametrize("shrink", [bm.shrink_rates, bm.shrink_proportions])
def test_an_outlier_with_all_the_events_of_its_level_leaves_the_others_possible(shrink):
    counts = [3, 5, 4, 2, 6, 4, 3, 5, 4, 4, *[0] * 9, 80]
    result = shrink(counts, 100, covariates=np.repeat(list("ab"), 10))
    assert result.prior == "heavy-tailed" and covered(result, 0.8)[-1]
    # No event in 900 leaves a rate of 1 in 1,000 quite plausible.
    assert result.table["upper"].iloc[10:19].between(1e-3, 0.02).all()


@pytest.mark.slow
def test_an_outlier_that_defeats_the_plain_priors_global_search():
    hits = [0, 0, 0, 2, 3, 0, 0, 0, 0, 0, 0, 1630]
    trials = [4, 19, 10, 287, 325, 8, 7, 26, 66, 71, 27, 2000]
    dose = [-1.07, -0.76, 0.77, -1.04, -1.03, -0.39, 1.39, -0.92, -0.7, 0.19, 0.14, 0.39]
    result = bm.shrink_proportions(hits, trials, covariates=dose)
    assert covered(result, 0.815)[-1]
    assert (result.table["lower"] <= result.table["upper"]).all()


def test_a_cluster_among_rare_events():
    counts = np.concatenate([np.zeros(20_000), np.ones(60), [50]])
    assert covered(bm.shrink_rates(counts, method="ml"), 50)[-1]
    assert covered(bm.shrink_proportions(counts, 100, method="ml"), 0.5)[-1]


def test_an_error_that_stands_for_zero():
    assert bm.shrink_means(nulls_and(count=30), np.append(1e-99, np.ones(29))).prior == "normal"


def test_units_in_which_the_test_would_overflow():
    x = nulls_and(count=20)
    with pytest.warns(bm.BayesModelsWarning, match="Change the units"):
        result = bm.shrink_means(1e-90 * x, 1e-90)
    np.testing.assert_allclose(1e90 * result.table, bm.shrink_means(x, 1).table, rtol=1e-4)
