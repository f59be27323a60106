from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

import bayes_models as bm
from bayes_models.errors import BayesModelsError
from bayes_models.targets.catalogue import CATALOGUE

both_sides = pytest.mark.parametrize("side", ["factory", "exact"])
GAMMA = {"alpha": 1, "beta": 1}
ROWS = [[0.9, 0.1], [0.4, 0.6]]
AB, AC = pd.Series([1, 2], ["a", "b"]), pd.Series([3, 4], ["a", "c"])

LINE = {"prior_scale": 1, **GAMMA}
MEAN = {"prior_mean": 0, "prior_count": 1}
VECTORS = {"x": ROWS, "prior_mean": 0, "prior_cov": 1}

REFUSED = [
    ("linear_regression", {"x": [1, 2, 3], "y": [1, 2], **LINE}, "3 rows but `y` has 2"),
    ("beta_negative_binomial", {"x": [1, 2.5], "successes": 1}, "whole numbers"),
    ("gamma_gamma", {"x": [1, 0], "shape": 2, **GAMMA}, "`x` must be positive"),
    ("gamma_pareto", {"x": [3, 1], "minimum": 2, **GAMMA}, "below `minimum`, but position 1 is 1"),
    ("pareto_uniform", {"x": [1, -1], "alpha": 1, "minimum": 1}, "not be negative"),
    ("lognormal_inverse_gamma", {"x": [1, 0], **MEAN, **GAMMA}, "`x` must be positive"),
    ("multivariate_normal_mean", VECTORS | {"cov": [[1, 2], [2, 1]]}, "positive definite"),
    ("multivariate_normal_mean", VECTORS | {"cov": [[1, 0], [0.5, 1]]}, "symmetric"),
    ("multivariate_normal_mean", VECTORS | {"cov": [1, 1, 1]}, "lengths must match"),
    ("normal_inverse_wishart", {"x": ROWS, **MEAN, "df": 1, "scale": 1}, "`df` must be above 1"),
    ("linear_regression", {"x": AB, "y": AC, **LINE}, "disagree"),
    (
        "linear_regression",
        {"x": AB, "y": AB, "prior_mean": [0, 0, 0], **LINE},
        "lengths must match",
    ),
    (
        "normal_mixture_prior",
        {"x": 1, "sigma": 1, "weights": [1, 1], "prior_means": 0, "prior_sds": 1},
        "sum to one",
    ),
    ("beta_bernoulli", {"x": [1, 0, 0.7]}, r"`x` must hold only 0 and 1.*position 2 is 0.7"),
    ("jeffreys_bernoulli", {"x": [1, 2]}, "only 0 and 1"),
    ("beta_bernoulli", {"x": pd.Series([True, None], dtype="boolean")}, "position 1 .* is missing"),
    ("beta_bernoulli", {"x": ["yes", "no"]}, "must hold numbers.*'yes'"),
    ("beta_bernoulli", {"x": []}, "`x` is empty"),
    ("beta_bernoulli", {"x": [[0, 1], [1, 0]]}, "one-dimensional"),
    ("beta_bernoulli", {"x": [[0, 1], [1]]}, "different lengths"),
    ("beta_bernoulli", {"x": [1], "alpha": [1, 2]}, "`alpha` must be a single number"),
    ("beta_binomial", {"successes": 11, "trials": 10}, "not exceed `trials`"),
    ("beta_binomial", {"successes": [1, 5], "trials": [3, 4]}, "position 1 is 5"),
    ("beta_binomial", {"successes": -1, "trials": 10}, "not be negative"),
    ("beta_binomial", {"successes": 1, "trials": 2.5}, "`trials` must hold whole numbers"),
    ("beta_binomial", {"successes": 1, "trials": 2**53 + 1}, "below 2"),
    ("beta_binomial", {"successes": [1, 2], "trials": [3, 4, 5]}, "lengths must match"),
    ("beta_binomial", {"successes": AB, "trials": AC}, "labels .* disagree.*'b'"),
    ("beta_binomial", {"successes": AB.iloc[[0, 0, 1]], "trials": AB.iloc[[0, 1, 1]]}, "repeated"),
    ("gamma_poisson", {"x": [1, 2.5], **GAMMA}, "whole numbers"),
    ("gamma_poisson", {"x": [1, 2], "exposure": [1, 0], **GAMMA}, "`exposure` must be positive"),
    ("jeffreys_poisson", {"x": [1, -2]}, "not be negative"),
    ("gamma_exponential", {"x": [1, -2], **GAMMA}, "not be negative"),
    ("gamma_exponential", {"x": pd.to_timedelta([1, 2], "h"), **GAMMA}, "must hold numbers"),
    ("flat_normal", {"x": [1, "2"], "sigma": 1}, "position 1 is '2'"),
    ("flat_normal", {"x": [1 + 2j], "sigma": 1}, "must hold numbers"),
    ("flat_normal", {"x": np.ma.array([1, 2], mask=[0, 1]), "sigma": 1}, "position 1 is missing"),
    ("dirichlet_multinomial", {"counts": [5]}, "two categories"),
    ("dirichlet_multinomial", {"counts": [1, 0.5]}, "whole numbers"),
    ("dirichlet_multinomial", {"counts": [1, 2], "alpha": [1, 1, 1]}, "lengths must match"),
    ("hierarchical_normal", {"x": [1e308, 0], "se": 1}, "within ±1e150"),
    ("jeffreys_normal", {"x": [3]}, "improper"),
    ("jeffreys_normal", {"x": [0.1] * 7}, "improper"),
    ("jeffreys_normal_scale", {"x": [0.1] * 7, "mu": 0.1}, "improper"),
    ("hierarchical_normal", {"x": [1, 2], "se": 1, "tau_prior": "flat"}, "improper"),
    ("hierarchical_normal", {"x": [1], "se": 1, "tau_prior": "flat", "prior_sd": 1}, "improper"),
    ("hierarchical_normal", {"x": [1, 2], "se": 1, "tau_prior": "gamma"}, "half-cauchy"),
    (
        "hierarchical_normal",
        {"x": [1, 2, 3], "se": 1, "tau_prior": "flat", "tau_scale": 1},
        "no scale",
    ),
    ("hierarchical_normal", {"x": AB, "se": AC}, "disagree"),
    ("hierarchical_normal", {"x": AB.iloc[[0, 0]], "se": 1}, "repeats the label 'a'"),
    ("empirical_bayes_normal", {"x": AB, "se": [1, 0]}, "`se` must be positive"),
    (
        "prior_shift",
        {"probabilities": [[0.9, 0.1], [0.5, 0.4]], "train_prior": [0.5, 0.5]},
        "position 1 sums to 0.9",
    ),
    ("prior_shift", {"probabilities": [[0.501, 0.505]], "train_prior": [0.5, 0.5]}, "sum to one"),
    ("prior_shift", {"probabilities": [[1.2, -0.2]], "train_prior": [0.5, 0.5]}, "negative"),
    ("prior_shift", {"probabilities": ROWS, "train_prior": [60, 40]}, "`train_prior` must sum"),
    ("prior_shift", {"probabilities": ROWS, "train_prior": [1, 0]}, "must be positive"),
    ("prior_shift", {"probabilities": ROWS, "train_prior": [0.2, 0.3, 0.5]}, "2 columns"),
    ("prior_shift", {"probabilities": ROWS}, "need `train_prior`"),
    ("prior_shift", {}, "Give either"),
    (
        "prior_shift",
        {"log_likelihoods": ROWS, "train_prior": [0.5, 0.5]},
        "Leave `train_prior` out",
    ),
    ("prior_shift", {"log_likelihoods": [[0, np.nan]]}, "position 0, 1 is missing"),
    ("prior_shift", {"log_likelihoods": [[0, 0], [-np.inf, -np.inf]]}, "finite value in each row"),
]


@both_sides
@pytest.mark.parametrize(("name", "arguments", "message"), REFUSED)
def test_refused(side, name, arguments, message):
    with pytest.raises(BayesModelsError, match=message):
        getattr(CATALOGUE[name], side)(**arguments)


@both_sides
@pytest.mark.parametrize("name", CATALOGUE)
def test_every_argument_refuses_nan_and_infinity_and_every_scale_zero(side, name):
    entry = CATALOGUE[name]
    arguments = entry.example()
    scales = {"alpha", "beta", "sigma", "se", "prior_sd", "prior_count", "tau_scale", "exposure"}
    scales |= {"prior_scale", "prior_sds", "weights"}
    scales |= {"shape", "minimum", "cov", "prior_cov", "df", "scale"}
    if name == "beta_negative_binomial":
        scales.add("successes")
    if name == "exponential_family":
        scales.remove("prior_count")
    if name == "hierarchical_poisson":
        # A group may have no exposure, if it has no events.
        scales.remove("exposure")
    for key, value in arguments.items():
        if callable(value) or key == "support":
            continue
        flat_allowed = (entry.function, key) == ("hierarchical_normal", "prior_sd")
        for bad in [np.nan, -np.inf] + [np.inf] * (not flat_allowed) + [0, -1] * (key in scales):
            spoilt = np.array(pd.Series(value) if isinstance(value, dict) else value, dtype=float)
            spoilt.flat[-1] = bad
            with pytest.raises(bm.InputError, match=f"`{key}` must"):
                getattr(entry, side)(**arguments | {key: spoilt})


@pytest.mark.parametrize(
    "x",
    [
        [True, False, True],
        (1.0, 0.0, 1.0),
        [Decimal(1), 0, np.True_],
        np.array([1, 0, 1], dtype=np.uint8),
        pd.Series([1, 0, 1], dtype="Int64"),
        pd.Series([1, 0, 1], dtype="Float32"),
        pd.Series([True, False, True], dtype="boolean"),
        pd.Series([1, 0, 1], dtype="category"),
        pd.array([1, 0, 1], dtype="Int8"),
        pd.Series([1, 0, 1], index=[7, 7, 8]),
        pd.DataFrame({"won": [1, 0, 1]}),
    ],
)
def test_ordinary_forms(x):
    assert bm.exact.beta_bernoulli(x)["p"].args == (3, 2)
    assert bm.exact_posterior(bm.beta_bernoulli(x))["p"].args == (3, 2)


def test_small_and_large_integers_do_not_wrap():
    small = np.array([200, 200], dtype=np.uint8)
    assert bm.exact.beta_binomial(small, small)["p"].args == (401, 1)
    model = bm.beta_binomial(3_000_000_000, 7_000_000_000)
    assert bm.exact_posterior(model)["p"].args == (3_000_000_001, 4_000_000_001)


def test_rounded_probabilities_are_renormalised():
    rows, train = np.array([[0.33, 0.33, 0.33], [0.667, 0.167, 0.167]]), [0.33, 0.33, 0.33]
    model = bm.prior_shift(rows, train_prior=train)
    np.testing.assert_allclose(model["probabilities"].get_value(), rows / [[0.99], [1.001]])
    np.testing.assert_allclose(model["train_prior"].get_value(), 1 / 3)


def test_unsorted_proportions_beside_unnamed_columns_are_refused():
    proportions = pd.Series([1, 1, 1, 0]).value_counts(normalize=True)
    with pytest.raises(bm.InputError, match="no names.*sort_index"):
        bm.exact.prior_shift(ROWS, train_prior=proportions)
    named = bm.exact.prior_shift(pd.DataFrame(ROWS, columns=[0, 1]), train_prior=proportions)
    ordered = bm.exact.prior_shift(ROWS, train_prior=proportions.sort_index())
    np.testing.assert_allclose(named["theta"].mean(), ordered["theta"].mean())


@pytest.mark.parametrize(
    ("index", "labels"),
    [
        (pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]), ("a, 1", "a, 2")),
        (pd.period_range("2020-01", periods=2, freq="M"), ("2020-01", "2020-02")),
        (pd.Index([1, "a"]), ("1", "a")),
        (pd.CategoricalIndex([5, 3], name="site"), (5, 3)),
    ],
)
def test_any_index_becomes_plain_coordinates(index, labels):
    assert bm.hierarchical_normal(pd.Series([1, 2], index), 1).coords == {"group": labels}


def test_the_users_array_is_not_shared():
    x = np.array([1.0, 0.0])
    model = bm.beta_bernoulli(x, sufficient=True), bm.beta_bernoulli(x)
    x[1] = 1
    assert [bm.exact_posterior(m)["p"].args for m in model] == [(2, 2), (2, 2)]
