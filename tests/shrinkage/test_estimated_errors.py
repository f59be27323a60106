import warnings

import numpy as np
import pytest
from scipy import integrate, stats

import bayes_models as bm

SE = np.array([0.21, 0.35, 0.48, 0.5, 0.77, 0.9, 1.3, 1.9, 2.8, 0.12])
X = np.array([0.3, -2, 4, 0.1, 1, -3, 9, 2, -1, 0.5])


def replicates(seed, real, n=20_000):
    """Differences of means of three replicates a side."""
    rng = np.random.default_rng(seed)
    sd = np.sqrt(1 / rng.chisquare(4, n))
    theta = (rng.random(n) < real) * rng.gamma(2, 0.75, n) * np.where(rng.random(n) < 0.8, 1, -1)
    a, b = rng.normal(0, sd, (2, 3, n))
    se = np.sqrt((a.var(axis=0, ddof=1) + b.var(axis=0, ddof=1)) / 3)
    return theta, theta + b.mean(axis=0) - a.mean(axis=0), se


@pytest.mark.parametrize(
    ("se", "df", "prior_df", "prior_variance"),
    [
        # From `squeezeVar` of limma 3.54.1.
        (SE, 4, 1.307522154, 0.2057335705),
        (SE, [2, 3, 4, 5, 6] * 2, 1.367817309, 0.2268214455),
        ([0.9, 1, 1.1, 1.05], 3, np.inf, 1.030625),
    ],
)
def test_the_moderation_is_limmas(se, df, prior_df, prior_variance):
    h = bm.shrink_means(3 * X[: len(se)], se, df=df, prior="unimodal").hyperparameters
    assert (h["prior_df"], h["prior_se"] ** 2) == pytest.approx((prior_df, prior_variance))


@pytest.mark.parametrize("prior", ["sparse", "unimodal"])
def test_null_effects_with_few_replicates_give_no_discoveries(prior):
    _, x, se = replicates(0, real=0)
    with warnings.catch_warnings(action="ignore", category=bm.BayesModelsWarning):
        known, estimated = (bm.shrink_means(x, se, df=df, prior=prior) for df in (None, 4))
    assert (known.table["qvalue"] < 0.05).sum() > 1000
    assert (estimated.table["qvalue"] < 0.05).sum() == 0
    assert "taken as known" in repr(known)
    assert "moderated" in repr(estimated)


def test_discoveries_are_as_many_as_those_of_moderated_t_tests_and_seldom_false():
    theta, x, se = replicates(0, real=0.1)
    result = bm.shrink_means(x, se, df=4, prior="unimodal")
    extra, common = (result.hyperparameters[name] for name in ("prior_df", "prior_se"))
    t = x / np.sqrt((4 * se**2 + extra * common**2) / (4 + extra))
    tested = stats.false_discovery_control(2 * stats.t.sf(np.abs(t), 4 + extra)) < 0.05
    found = result.table["qvalue"] < 0.05
    assert np.mean(theta[found] == 0) < 0.07
    assert np.sum(theta[found] != 0) >= np.sum(theta[tested] != 0)


def test_the_normal_prior_agrees_with_a_grid():
    x, se = X[:6], 0.8
    result = bm.shrink_means(x, se, df=3, tau_prior="half-normal", tau_scale=2, prior_sd=3)
    mu, tau, z = np.linspace(-8, 8, 81), np.linspace(0, 9, 91), np.linspace(-6, 6, 241)
    theta = mu[:, None, None] + tau[:, None] * z
    joint = np.array([stats.t.pdf(v, 3, theta, se) * stats.norm.pdf(z) for v in x])
    each = joint.sum(axis=-1)
    density = each.prod(axis=0) * np.outer(stats.norm.pdf(mu, 0, 3), stats.norm.pdf(tau, 0, 2))

    def mean(values):
        return integrate.simpson(density * values).sum() / integrate.simpson(density).sum()

    summary = result.summary()["mean"]
    assert (summary["mu"], summary["tau"]) == pytest.approx(
        (mean(mu[:, None]), mean(tau)), abs=0.01
    )
    means = np.array([mean(v) for v in (joint * theta).sum(axis=-1) / each])
    squares = np.array([mean(v) for v in (joint * theta**2).sum(axis=-1) / each])
    np.testing.assert_allclose(result.table["mean"], means, atol=0.02)
    np.testing.assert_allclose(result.table["sd"], np.sqrt(squares - means**2), rtol=0.02)


@pytest.mark.parametrize("method", ["full", "ml", "reml"])
@pytest.mark.parametrize("n", [12, 1500])
def test_many_degrees_of_freedom_give_the_normal_answer(method, n):
    rng = np.random.default_rng(0)
    se, z = rng.uniform(0.5, 2, n), rng.normal(size=n)
    x = 100 + z + rng.normal(0, np.hypot(2, se))
    normal, student = (
        bm.shrink_means(x, se, df=df, covariates=z, method=method) for df in (np.inf, 1e9)
    )
    assert (student.table - normal.table).abs().div(normal.table["sd"], axis=0).max(
        axis=None
    ) < 0.02
    ours, theirs = student.summary(), normal.summary()
    assert list(ours.index) == list(theirs.index)
    assert ((ours["mean"] - theirs["mean"]).abs() / theirs["sd"]).max() < 0.02
    assert student.log_marginal_likelihood == pytest.approx(
        normal.log_marginal_likelihood, abs=0.02
    )


def test_a_standard_error_of_zero_from_equal_replicates_is_not_taken_as_exact():
    table = bm.shrink_means([*X, 5], [*SE, 0], df=4, prior="sparse").table
    assert table["sd"].iloc[-1] > 0.1


@pytest.mark.parametrize(
    ("df", "cause"),
    [
        (0, "`df` must be at least 1"),
        (-2, "at least 1"),
        (np.nan, "missing"),
        ([4, 4], "must match"),
    ],
)
def test_bad_degrees_of_freedom_are_named(df, cause):
    with pytest.raises(bm.InputError, match=cause):
        bm.shrink_means(X, SE, df=df)


@pytest.mark.slow
def test_nuts_on_the_model_agrees():
    model = bm.shrink_means(X / 2, SE + 1, df=4).model()
    assert bm.validate(model, random_seed=0).verdict == "pass"
