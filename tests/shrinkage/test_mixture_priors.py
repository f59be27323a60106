import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats

import bayes_models as bm
from bayes_models.shrinkage.mixture_priors import fit

MIXTURES = ("sparse", "unimodal", "nonparametric")


def skewed(n, seed=0, real=0.4):
    rng = np.random.default_rng(seed)
    theta, se = (rng.random(n) < real) * rng.gamma(2, 1.5, n), rng.uniform(0.5, 1.5, n)
    return theta, rng.normal(theta, se), se


def components(result):
    """The fitted prior as weights, and point masses or SciPy distributions."""
    h = result.hyperparameters
    if "atoms" in h:
        return zip(h["weights"], h["atoms"], strict=True)
    if "sds" in h:
        parts = [stats.norm(0, sd) if sd else 0.0 for sd in h["sds"]]
    else:
        ends = zip(h["lower"], h["upper"], strict=True)
        parts = [stats.uniform(a, b - a) if b > a else a for a, b in ends]
    return zip(h["weights"], parts, strict=True)


def integral(result, errors, function, below=np.inf):
    total = 0
    for weight, part in components(result):
        if isinstance(part, float):
            total += weight * errors.pdf(part) * function(part) * (part <= below)
        elif (high := min(part.isf(1e-14), below)) > part.ppf(1e-14):
            x = np.linspace(part.ppf(1e-14), high, 4001)
            total += weight * integrate.simpson(part.pdf(x) * errors.pdf(x) * function(x), x=x)
    return total


@pytest.mark.parametrize("prior", MIXTURES)
@pytest.mark.parametrize("df", [None, 1, 2, 5])
def test_the_posterior_is_the_fitted_prior_times_the_likelihood(prior, df):
    x = skewed(40)[1] * 2
    result, evidence = bm.shrink_means(x, 1.3, df=df, prior=prior), 0
    theta = result.posterior["theta"]
    for i, row in result.table.iterrows():
        errors = stats.t(df, x[i], 1.3) if df else stats.norm(x[i], 1.3)
        total = integral(result, errors, np.ones_like)
        evidence += np.log(total)
        if i % 8:
            continue
        mean, square = (integral(result, errors, f) / total for f in (np.array, np.square))
        assert row["mean"] == pytest.approx(mean, abs=1e-5)
        assert theta.std()[i] == pytest.approx(np.sqrt(square - mean**2), abs=1e-4)
        below = integral(result, errors, np.ones_like, 0.7) / total
        assert (theta.cdf(0.7)[i], theta.sf(0.7)[i]) == pytest.approx((below, 1 - below), abs=1e-6)
        for end, level in zip(theta.interval(0.9), (0.05, 0.95), strict=True):
            left, right = (
                integral(result, errors, np.ones_like, end[i] + h) for h in (-1e-5, 1e-5)
            )
            assert left / total - 1e-6 <= level <= right / total + 1e-6
        if prior != "nonparametric":
            null = result.hyperparameters["weights"][0] * errors.pdf(0) / total
            assert row["lfdr"] == pytest.approx(null, abs=1e-6)
    assert result.log_marginal_likelihood == pytest.approx(evidence, abs=1e-5)


def test_no_point_mass_anywhere_would_improve_the_nonparametric_fit():
    _, x, se = skewed(2000)
    h = bm.shrink_means(x, se, prior="nonparametric").hyperparameters
    fitted = h["weights"] @ stats.norm.pdf(x, h["atoms"][:, None], se)
    gradient = stats.norm.pdf(x, np.linspace(x.min(), x.max(), 1500)[:, None], se) @ (1 / fitted)
    # Lindsay's bound on how far the log-likelihood is below its maximum over all priors.
    assert gradient.max() - len(x) < 0.01


def test_no_half_uniform_of_the_grid_would_improve_the_unimodal_fit():
    _, x, se = skewed(2000)
    h = bm.shrink_means(x, se, prior="unimodal").hyperparameters

    def likelihood(end):
        return (stats.norm.cdf(x, 0, se) - stats.norm.cdf(x, end, se)) / end

    ends = (h["lower"] + h["upper"])[1:, None]
    fitted = h["weights"] @ np.vstack([stats.norm.pdf(x, 0, se), likelihood(ends)])
    grid = 2 * np.sqrt(np.max(x**2 - se**2)) / np.sqrt(2) ** np.arange(18)
    gradient = likelihood(np.append(grid, -grid)[:, None]) @ (1 / fitted)
    assert gradient.max() == pytest.approx(len(x) + 8, abs=1e-3)


@pytest.mark.parametrize("prior", ["unimodal", "nonparametric"])
def test_skewed_effects_are_estimated_better_than_by_a_symmetric_prior(prior):
    theta, x, se = skewed(5000)
    table, sparse = (bm.shrink_means(x, se, prior=p, prob=0.9).table for p in (prior, "sparse"))
    assert np.mean((table["mean"] - theta) ** 2) < 0.95 * np.mean((sparse["mean"] - theta) ** 2)
    assert np.mean((table["lower"] <= theta) & (theta <= table["upper"])) > 0.89


@pytest.mark.parametrize(("n", "spread"), [(50, 2), (3000, 2), (3000, 0.5), (3000, 1000)])
@pytest.mark.slow
def test_nonparametric_intervals_cover_under_a_smooth_prior(n, spread):
    rng, covered = np.random.default_rng(0), []
    for _ in range(max(1000 // n, 2)):
        theta = rng.normal(0, spread, n)
        table = bm.shrink_means(rng.normal(theta), 1, prior="nonparametric", prob=0.9).table
        covered += [(table["lower"] <= theta) & (theta <= table["upper"])]
    assert 0.86 < np.mean(covered) < 0.96


@pytest.mark.parametrize("prior", ["unimodal", "nonparametric"])
def test_binning_changes_the_fit_by_little(prior, monkeypatch):
    _, x, se = skewed(30_000)
    monkeypatch.setattr(fit, "_MOST_CELLS", np.inf)
    whole = bm.shrink_means(x, se, prior=prior)
    monkeypatch.setattr(fit, "_MOST_CELLS", 1e6)
    binned = bm.shrink_means(x, se, prior=prior)
    assert 0 < abs(whole.log_marginal_likelihood - binned.log_marginal_likelihood) < 0.1
    assert np.sqrt(np.mean((whole.table["mean"] - binned.table["mean"]) ** 2)) < 0.005


@pytest.mark.parametrize("prior", MIXTURES)
def test_groups_without_error_or_without_data(prior):
    _, x, se = skewed(200)
    with pytest.warns(bm.BayesModelsWarning, match="zero for 1"):
        result = bm.shrink_means([*x, 77, np.nan], [*se, 0, np.inf], prior=prior)
    plain = bm.shrink_means(x, se, prior=prior)
    pd.testing.assert_frame_equal(result.table[:200], plain.table, atol=1e-9)
    assert result.table.iloc[200, :4].tolist() == [77, 0, 77, 77]
    assert result.table["mean"].iloc[201] == pytest.approx(plain.population.mean())
    draws = result.posterior.draw(500, random_seed=0)
    assert bm.compare(draws, result.posterior).verdict != "fail"
    assert result.ranks()["rank"].iloc[200] == 1


def test_the_centre_of_a_unimodal_prior_can_be_estimated():
    _, x, se = skewed(1000)
    result = bm.shrink_means(x + 40, se, prior="unimodal", center="estimate")
    assert result.hyperparameters["mu"] == pytest.approx(40, abs=0.2)


@settings(max_examples=15)
@given(
    st.sampled_from(MIXTURES), st.sampled_from([None, 3]), st.integers(0, 99), st.integers(-30, 30)
)
def test_row_order_units_and_labels_do_not_matter(prior, df, seed, power):
    _, x, se = skewed(30, seed)
    x, se, unit = pd.Series(x).rename("g{}".format), pd.Series(se).rename("g{}".format), 10.0**power
    with warnings.catch_warnings(action="ignore", category=bm.BayesModelsWarning):
        table = bm.shrink_means(x, se, df=df, prior=prior).table
        other = bm.shrink_means(unit * x[::-1], unit * se, df=df, prior=prior).table[::-1]
    other[["mean", "sd", "lower", "upper"]] /= unit
    pd.testing.assert_frame_equal(table, other, atol=1e-3)
