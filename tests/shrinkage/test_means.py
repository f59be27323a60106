import pickle

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, optimize, stats

import bayes_models as bm
from tests.helpers import SCHOOLS

BCG = bm.datasets.bcg()
X, SE = BCG["log_risk_ratio"], BCG["se"]
ROUTES = [{}, {"method": "ml"}, {"method": "reml"}, {"prior": "sparse"}]
every_route = pytest.mark.parametrize("options", ROUTES, ids=str)

# From metafor 4.8: coefficients, tau², and the first two groups' predictions.
METAFOR = {
    ("ml", False): (
        [-0.7111991354741812],
        0.28002813726864445,
        [-0.7935560782812093, -1.226986931263718],
    ),
    ("reml", False): (
        [-0.7145323421581394],
        0.3132432581364808,
        [-0.8002335619703496, -1.2517059803022503],
    ),
    ("ml", True): (
        [0.2821071738961279, -0.029509335388453985],
        0.03435144248132625,
        [-1.004183749581318, -1.3775909731270695],
    ),
    ("reml", True): (
        [0.2514682100073392, -0.0291017250116492],
        0.07634796395525532,
        [-1.0024720748939977, -1.4157054236604223],
    ),
}


@pytest.mark.parametrize(("method", "latitude"), METAFOR)
def test_bcg_agrees_with_metafor(method, latitude):
    result = bm.shrink_means(X, SE, method=method, covariates=BCG["latitude"] if latitude else None)
    coefficients, variance, means = METAFOR[method, latitude]
    fitted = result.hyperparameters
    np.testing.assert_allclose(fitted.get("coefficients", fitted["mu"]), coefficients, atol=1e-8)
    assert fitted["tau"] ** 2 == pytest.approx(variance, abs=1e-8)
    np.testing.assert_allclose(result.table["mean"].iloc[:2], means, atol=1e-8)
    if method == "ml":
        wanted = -7.685665528414129 if latitude else -12.66507634827681
        assert result.log_marginal_likelihood == pytest.approx(wanted, abs=1e-8)
    else:
        sds = (
            [0.2734499508532776, 0.27512302215188483]
            if latitude
            else [0.4099304475261667, 0.35322730160001853]
        )
        np.testing.assert_allclose(result.table["sd"].iloc[:2], sds, atol=1e-8)


@pytest.mark.parametrize("prior_sd", [np.inf, 0.3])
def test_covariates_agree_with_one_large_normal_system(prior_sd):
    table = BCG[["latitude", "year"]] - [0, 1900]
    posterior = bm.exact.hierarchical_normal(
        X, SE, covariates=table, prior_mean=1, prior_sd=prior_sd
    )
    design, x, se = np.column_stack([np.ones(13), table]), X.to_numpy(), SE.to_numpy()

    def terms(tau):
        # Least squares for the coefficients and for z = (theta − line) / tau together.
        theta = np.hstack([design, tau * np.eye(13)])
        rows = np.vstack([theta / se[:, None], np.eye(16)[3:], np.eye(16)[0] / prior_sd])
        target = np.concatenate([x / se, np.zeros(13), [1 / prior_sd]])
        covariance = np.linalg.inv(rows.T @ rows)
        mean = covariance @ rows.T @ target
        weight = np.sqrt(np.linalg.det(covariance)) * np.exp(
            -np.sum((rows @ mean - target) ** 2) / 2
        )
        both = np.vstack([np.eye(16)[:3], theta])
        second = np.diag(both @ covariance @ both.T) + (both @ mean) ** 2
        return weight / (1 + (tau / np.median(se)) ** 2) * np.hstack([1, both @ mean, second])

    sums = integrate.quad_vec(terms, 0, 100, epsabs=0, epsrel=1e-9, points=[0.1, 1, 10])[0]
    mean, second = (sums[1:] / sums[0]).reshape(2, -1)
    summary = posterior.summary().drop("tau")
    assert list(summary.index[:3]) == ["mu", "slopes[latitude]", "slopes[year]"]
    np.testing.assert_allclose(summary["mean"], mean, rtol=1e-6)
    np.testing.assert_allclose(summary["sd"], np.sqrt(second - mean**2), rtol=1e-6)


@pytest.mark.parametrize("method", ["ml", "reml"])
@settings(max_examples=30)
@given(seed=st.integers(0, 2**16))
@pytest.mark.filterwarnings("ignore::bayes_models.BayesModelsWarning")
def test_no_value_of_tau_beats_the_fit(method, seed):
    rng = np.random.default_rng(seed)
    se = np.exp(rng.normal(0, 2, 5))
    x = rng.standard_t(2, 5) * se

    def log_likelihood(tau):
        weights = 1 / (se**2 + np.reshape(tau, (-1, 1)) ** 2)
        mean = weights @ x / weights.sum(axis=1)
        plain = stats.norm.logpdf(x, mean[:, None], weights**-0.5).sum(axis=1)
        return plain - (method == "reml") * np.log(weights.sum(axis=1)) / 2

    tau = bm.shrink_means(x, se, prior="normal", method=method).hyperparameters["tau"]
    assert log_likelihood(tau) >= log_likelihood(np.geomspace(1e-5, 1e5, 5000)).max() - 1e-9


def test_the_higher_of_two_modes():
    result = bm.shrink_means([4, 3.9, -1.1, 4], [1.4, 5.6, 0.1, 1], method="ml")
    assert result.hyperparameters["tau"] ** 2 == pytest.approx(5.445, abs=1e-3)


@pytest.mark.parametrize("tau", [0, 0.7])
def test_a_large_table_matches_the_full_posterior_and_a_direct_fit(tau):
    rng = np.random.default_rng(0)
    se, z = np.exp(rng.normal(0, 1, 6000)), rng.normal(size=6000)
    x = rng.normal(2 + z, np.hypot(se, tau))
    result = bm.shrink_means(x, se, covariates=z, prob=0.9)
    full = result.posterior.summary(0.9).filter(like="theta", axis=0).to_numpy()
    assert np.max(np.abs(result.table.to_numpy() - full) / full[:, [1]]) < 3e-5

    if tau:

        def cost(p):
            return -stats.norm.logpdf(x, p[0] + p[1] * z, np.hypot(se, p[2])).sum()

        direct = optimize.minimize(cost, [2, 1, 1], method="Nelder-Mead", options={"xatol": 1e-8})
        fit = bm.shrink_means(x, se, covariates=z, method="ml")
        np.testing.assert_allclose(
            [*fit.hyperparameters["coefficients"], fit.hyperparameters["tau"]], direct.x, atol=1e-6
        )


@every_route
@settings(max_examples=5)
@given(power=st.floats(-8, 8), seed=st.integers(0, 2**16))
def test_units_and_row_order(options, power, seed):
    unit, mixed = 10**power, X.sample(frac=1, random_state=seed)
    plain, other = (
        bm.shrink_means(X, SE, **options),
        bm.shrink_means(mixed * unit, SE * unit, **options),
    )
    assert other.table.index.equals(mixed.index)
    table = other.table.loc[X.index]
    table[["mean", "sd", "lower", "upper"]] /= unit
    np.testing.assert_allclose(table, plain.table, atol=1e-7)
    assert other.log_marginal_likelihood + 13 * np.log(unit) == pytest.approx(
        plain.log_marginal_likelihood
    )


@every_route
def test_an_offset_of_a_billion(options):
    x = (X + 1e9) - 1e9
    moved = {"center": 1e9} if "prior" in options else {}
    near, far = bm.shrink_means(x, SE, **options), bm.shrink_means(x + 1e9, SE, **options, **moved)
    far.table[["mean", "lower", "upper"]] -= 1e9
    np.testing.assert_allclose(far.table, near.table, atol=5e-7)


def test_covariates_in_any_units_and_far_from_zero():
    plain = bm.shrink_means(X, SE, covariates=BCG[["latitude", "year"]])
    other = bm.shrink_means(
        X, SE, covariates=BCG[["latitude", "year"]][::-1] * [1e-8, 1] + [0, 1e9]
    )
    np.testing.assert_allclose(other.table, plain.table, atol=1e-7)


@every_route
def test_groups_with_no_error_or_no_data_leave_the_fit_alone(options):
    x = pd.concat([pd.Series({100: 0.5, 101: np.nan, 102: 77}), X])
    se = pd.concat([pd.Series({100: 0, 101: np.inf, 102: np.inf}), SE])
    with pytest.warns(bm.BayesModelsWarning, match="zero for 1 of the groups.*'100'") as caught:
        result = bm.shrink_means(x, se, **options)
    assert caught[0].filename == __file__
    plain = bm.shrink_means(X, SE, **options)
    np.testing.assert_allclose(result.table.loc[X.index], plain.table, atol=1e-10)
    assert result.table.iloc[0, :4].tolist() == [0.5, 0, 0.5, 0.5]
    new = plain.population
    for row in (1, 2):
        np.testing.assert_allclose(
            result.table.iloc[row, :4], [new.mean(), new.std(), *new.interval(0.95)], atol=1e-9
        )
    np.testing.assert_allclose(
        result.posterior.summary().iloc[-16:], result.table.iloc[:, :4], atol=1e-9
    )
    assert (result.posterior.draw(5, 1, 0)["theta"][..., 0] == 0.5).all()
    if "prior" not in options:
        assert list(result.model().coords["group"]) == list(X.index)


def test_the_population_is_where_new_groups_fall():
    result = bm.shrink_means(X, SE, covariates=BCG["latitude"])
    draws = result.posterior.draw(5000, 1, random_seed=0)
    line = draws["mu"] + draws["slopes"][..., 0] * BCG["latitude"].mean()
    new = np.random.default_rng(1).normal(line, draws["tau"]).ravel()
    assert stats.kstest(new, result.population.cdf).pvalue > 0.001


@pytest.mark.parametrize("method", ["ml", "reml"])
def test_no_spread_gives_the_pooled_limit(method):
    with pytest.warns(bm.BayesModelsWarning, match="method='full'"):
        result = bm.shrink_means(**SCHOOLS, method=method)
    weights = np.array(SCHOOLS["se"]) ** -2.0
    assert result.hyperparameters["tau"] == 0
    np.testing.assert_allclose(result.table["mean"], np.average(SCHOOLS["x"], weights=weights))
    np.testing.assert_allclose(result.table["sd"], (method == "reml") * weights.sum() ** -0.5)
    assert result.population.mean() == pytest.approx(result.hyperparameters["mu"])
    with pytest.raises(ValueError, match="nothing to sample"):
        result.model()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["full", "ml", "reml"])
def test_nuts_on_the_model_agrees(method):
    result = bm.shrink_means(X, SE, method=method, covariates=(BCG["latitude"] - 33) / 14)
    model = result.model()
    assert type(model) is pm.Model
    report = bm.validate(model, random_seed=0)
    assert report, report
    assert "density matches" in str(report)
    pd.testing.assert_frame_equal(bm.exact_posterior(model).summary(), result.posterior.summary())


@every_route
def test_labels_are_kept_and_the_result_pickles(options):
    index = pd.MultiIndex.from_arrays([BCG["year"], BCG.index], names=["year", "trial"])
    result = bm.shrink_means(X.set_axis(index), SE.to_numpy(), **options)
    pd.testing.assert_index_equal(result.table.index, index)
    again = pickle.loads(pickle.dumps(result))
    assert repr(again) == repr(result)
    assert again.posterior.summary().equals(result.posterior.summary())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": [1], "method": "ml"}, "at least 2 groups"),
        ({"x": [1], "prior": "sparse"}, "at least 2 groups"),
        ({"x": [1, 2], "covariates": [0, 1], "method": "reml"}, "at least 3 groups"),
        ({"se": np.inf}, "has 0 with a finite `se`"),
        ({"covariates": [1, 2, 4], "tau_prior": "flat"}, "improper"),
        ({"covariates": [0.1, 0.1, 0.1]}, "collinear: column 0"),
        ({"covariates": pd.DataFrame({"a": [1, 2, 4], "b": [0.3, 0.5, 0.9]})}, "column 'b'"),
        ({"covariates": [1, 2]}, "lengths must match"),
        ({"covariates": [1, np.nan, 2]}, "`covariates` must be finite"),
        ({"se": [1, -1, 1]}, "`se` must be zero or more"),
        ({"se": [1, np.nan, 1]}, "position 1 is missing"),
        ({"x": [1, np.nan, 2]}, "`x` must be finite"),
        ({"prior": "laplace"}, "`prior` must be one of"),
        ({"prior": "sparse", "method": "full"}, "`method` must be one of"),
        ({"prior": "sparse", "covariates": [1, 2, 4]}, "no `covariates`"),
        ({"prior": "sparse", "center": "mode"}, "number or 'estimate'"),
        ({"center": 1}, "belongs to prior='sparse'"),
        ({"method": "ml", "tau_scale": 2}, "method='full'"),
        ({"prob": 95}, "between 0 and 1"),
    ],
)
def test_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        bm.shrink_means(**{"x": [1, 5, 2], "se": 1} | arguments)


def test_rows_follow_an_xarray_that_comes_first():
    x = pd.Series({"a": 9.0, "b": 0, "c": -9})
    table = bm.shrink_means(x.to_xarray(), pd.Series(1.0, ["c", "b", "a"])).table
    assert table["mean"].idxmax() == "a"


def test_the_heading_names_a_regressions_coefficients():
    result = bm.shrink_means(X, SE, covariates=BCG[["latitude"]], method="reml")
    tau = result.hyperparameters["tau"]
    slope, intercept = np.polyfit(BCG["latitude"], X, 1, w=1 / np.hypot(SE, tau))
    numbers = f"intercept = {intercept:.4g}, slopes[latitude] = {slope:.4g}, residual tau"
    assert f": {numbers}" in repr(result)


def test_the_sparse_heading_does_not_borrow_the_normal_priors_names():
    result = bm.shrink_means([0.1, -0.3, 0.2, 9, -12], 1, prior="sparse")
    # At the fitted weights, the null's is the mean lfdr, with the penalty's eight pseudo-counts.
    null = (result.table["lfdr"].sum() + 8) / 13
    assert f": center = 0, null proportion = {null:.4g}, prior sd" in repr(result)
