"""`compare` takes every kind of reference, and weighted or discrete draws."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import bayes_models as bm
from bayes_models.validation.references.reading import as_posterior
from tests.helpers import (
    importance_draws,
    markov_draws,
    nested_draws,
    resampled_draws,
    shuffled,
    significant,
)

NORMAL, SHAPE = {"x": stats.norm()}, (4, 1000)
COVARIANCE = [[1, 0.7, 0], [0.7, 2, 0.3], [0, 0.3, 1]]


def frame(**arrays):
    chain, draw = np.indices(next(iter(arrays.values())).shape).reshape(2, -1)
    return pd.DataFrame({"chain": chain, "draw": draw} | {k: v.ravel() for k, v in arrays.items()})


def iid(law, seed=0, shape=SHAPE):
    return law.rvs(shape, random_state=seed)


@pytest.mark.parametrize(
    "law",
    [
        stats.multivariate_normal([0, 5, -1], COVARIANCE),
        stats.multivariate_t([0, 5, -1], np.eye(3), df=3),
        stats.dirichlet([0.5, 2, 4]),
    ],
    ids=["normal", "Student-t", "Dirichlet"],
)
def test_a_multivariate_distribution_has_its_dependence_judged(law):
    x = iid(law)
    # The second entry is a function of the first, of which a dict says nothing.
    ranks = stats.norm.ppf((x[..., 0].ravel().argsort().argsort().reshape(SHAPE) + 0.5) / 4000)
    for reference in ({"x": law}, {"x": law, "y": stats.norm()}):
        assert bm.compare({"x": x, "y": ranks}, reference).passed
        assert bm.compare({"x": shuffled(x), "y": ranks}, reference).verdict == "fail"


@pytest.mark.parametrize(
    ("law", "wrong"),
    [
        (stats.poisson(3), stats.poisson(3.3)),
        (stats.bernoulli(0.05), stats.bernoulli(0.09)),
        (stats.poisson(1e7), stats.poisson(1e7 + 500)),
        (stats.rv_discrete(values=([-1, 0.5, 7], [0.2, 0.5, 0.3])), None),
    ],
)
def test_discrete_draws(law, wrong):
    report = bm.compare({"k": markov_draws(law, 0.3, 0)}, {"k": law})
    assert report.passed, report
    assert report.distance < 0.04
    if wrong:
        assert bm.compare({"k": iid(wrong)}, {"k": law}).verdict == "fail"


def test_a_new_style_discrete_distribution():
    if not hasattr(stats, "Binomial"):
        pytest.skip("SciPy 1.15 has none")
    law = {"k": stats.Binomial(n=10, p=0.3)}
    assert bm.compare({"k": iid(stats.binom(10, 0.3))}, law).passed
    assert bm.compare({"k": iid(stats.binom(10, 0.33))}, law).verdict == "fail"


@pytest.mark.parametrize(("value", "reason"), [(2.5, "outside its support"), (60, "so far out")])
def test_one_impossible_count_fails(value, reason):
    counts = iid(stats.poisson(3)).astype(float)
    counts[0, 0] = value
    assert reason in bm.compare({"k": counts}, {"k": stats.poisson(3)}).reasons[0]


def test_a_sticky_indicator_is_not_taken_for_a_wrong_one():
    law = stats.bernoulli(0.1)
    verdicts = [
        bm.compare({"k": markov_draws(law, 0.98, k)}, {"k": law}).verdict for k in range(30)
    ]
    assert set(verdicts) == {"inconclusive"}


@pytest.mark.slow
def test_a_models_discrete_variables_are_judged_with_their_dependence():
    with pm.Model() as model:
        z = pm.Bernoulli("z", 0.5, shape=4)
        pm.Normal("y", z * pm.Laplace("shift", 0, 2), observed=[0.2, 1.5, 2.5, -1.0])
    posterior = bm.reference_posterior(model)
    draws = posterior.draw(random_seed=0)
    assert "z[3]" in (report := bm.compare(draws, posterior)).table.index
    assert report.passed
    assert bm.compare(draws | {"z": shuffled(draws["z"])}, posterior).verdict == "fail"


def test_a_spike_and_slab():
    x = np.random.default_rng(0).normal(np.repeat([0, 3], [30, 10]))
    law = {"theta": bm.shrink_means(x, 1, prior="sparse").posterior["theta"]}
    draws = law["theta"].rvs((*SHAPE, 40), 0)
    assert 0.2 < np.mean(draws == 0) < 0.9
    for stored in (draws, draws.astype(np.float32)):
        assert bm.compare({"theta": stored}, law).passed
    smoothed = draws + (draws == 0) * 0.01 * iid(stats.norm(), shape=draws.shape)
    assert bm.compare({"theta": smoothed}, law).verdict == "fail"


def test_weighted_draws():
    x, logs = importance_draws(0)
    report = bm.compare({"x": x}, NORMAL, log_weights=logs + 1e4)
    assert report.passed, report
    assert report.table.loc["x", "mean"] == pytest.approx(np.average(x, weights=np.exp(logs)))
    assert report.distance < 0.03
    assert bm.compare({"x": x}, NORMAL).verdict == "fail"
    assert bm.compare({"x": x}, NORMAL, log_weights=importance_draws(0, 0.15)[1]).verdict == "fail"
    for name in ("log_weight", ".log_weight"):
        table = frame(x=x, **{name: logs}).sample(frac=1, random_state=0)
        pd.testing.assert_frame_equal(bm.compare(table, NORMAL).table, report.table)


def test_draws_without_weight_may_lie_anywhere():
    x = iid(stats.norm(), shape=(4, 2000))
    logs = np.where(x > 0, 0, -np.inf)
    x[x < -2] = np.nan
    assert bm.compare({"x": x}, {"x": stats.halfnorm()}, log_weights=logs).passed


def test_weights_with_a_heavy_tail_are_inconclusive():
    x = iid(stats.expon(scale=0.1), shape=(4, 5000))
    report = bm.compare({"x": x}, {"x": stats.expon()}, log_weights=9 * x)
    assert report.verdict == "inconclusive"
    assert "Pareto k" in report.reasons[0]


@pytest.mark.parametrize("size", [1, 6])
def test_nested_sampling(size):
    (x, logs), law = nested_draws(0, size, live=2000), {"x": stats.norm(np.zeros(size))}
    assert (report := bm.compare({"x": x}, law, log_weights=logs)).passed, report
    assert bm.compare({"x": x + 0.15}, law, log_weights=logs).verdict == "fail"


@pytest.mark.parametrize(
    ("logs", "message"),
    [
        (np.zeros(4000), "shape"),
        (np.full(SHAPE, np.nan), "numbers"),
        (np.full(SHAPE, -np.inf), "all"),
    ],
)
def test_bad_weights_are_refused(logs, message):
    with pytest.raises(bm.InputError, match=message):
        bm.compare({"x": iid(stats.norm())}, NORMAL, log_weights=logs)


def test_rename():
    x = iid(stats.norm())
    for draws in ({"mu": x, "x": x + 9}, frame(mu=x, x=x + 9)):
        assert bm.compare(draws, NORMAL, rename={"mu": "x"}).passed
    with pytest.raises(bm.InputError, match="draws' names to the reference's"):
        bm.compare({"mu": x}, NORMAL, rename={"x": "mu"})


@given(st.floats(-1, 1), st.floats(0.5, 2))
def test_the_distance_is_kolmogorov_and_smirnovs(shift, scale):
    x, y = shift + scale * iid(stats.norm(), shape=(2, 100)), iid(stats.norm(), 1, (2, 150))
    assert bm.compare({"x": x}, NORMAL).distance == pytest.approx(
        stats.kstest(x.ravel(), "norm")[0]
    )
    two = stats.ks_2samp(x.ravel(), y.ravel(), method="asymp").statistic
    assert bm.compare({"x": x}, {"x": y}).distance == pytest.approx(two)


@pytest.mark.parametrize(
    "law", [stats.norm(), stats.cauchy(), stats.poisson(2), stats.bernoulli(0.3)]
)
def test_draws_against_draws(law):
    ours, theirs = markov_draws(law, 0.3, 0), {"x": markov_draws(law, 0.3, 1)}
    assert (report := bm.compare({"x": ours}, theirs)).passed, report
    moved = law.ppf(stats.norm.cdf(markov_draws(stats.norm(0.3), 0.3, 0)))
    assert bm.compare({"x": moved}, theirs).verdict == "fail"


def test_the_reference_draws_own_error_is_allowed_for():
    many = {"x": iid(stats.norm(), shape=(4, 30_000))}
    reports = [bm.compare(many, {"x": iid(stats.norm(), k, (4, 400))}) for k in range(1, 6)]
    assert all(reports)
    assert reports[0].detectable_shift > 5 * bm.compare(many, NORMAL).detectable_shift


def test_draws_against_draws_show_lost_dependence_and_outliers():
    law = stats.multivariate_normal(cov=COVARIANCE)
    x, reference = iid(law), {"x": iid(law, 1)}
    assert bm.compare({"x": x}, reference).passed
    assert "depend on each other wrongly" in bm.compare({"x": shuffled(x)}, reference).reasons[0]
    x[0, :3, 0] = 1e6
    assert bm.compare({"x": x}, reference).verdict == "fail"


def test_either_side_may_be_rounded_weighted_or_resampled():
    x, y = iid(stats.norm(101325, 1)), iid(stats.norm(101325, 1), 1)
    assert bm.compare({"x": significant(x)}, {"x": y}).passed
    assert bm.compare({"x": x}, {"x": significant(y)}).passed
    z, logs = importance_draws(2)
    assert bm.compare({"x": x - 101325}, frame(x=z, log_weight=logs)).passed
    assert bm.compare({"x": x - 101325}, {"x": resampled_draws(stats.norm(), 2)}).passed


def test_reference_draws_come_in_any_form_and_match_by_label():
    x, y = iid(stats.norm([0, 5]), 0, (*SHAPE, 2)), iid(stats.norm([0, 5]), 1, (*SHAPE, 2))
    ours = xr.Dataset({"b": (("chain", "draw", "k"), x)}, {"k": ["low", "high"]})
    for reference in (
        {"b": y},
        frame(**{"b.2": y[..., 1], "b.1": y[..., 0], "lp__": y[..., 0]}),
        frame(**{"b[high]": y[..., 1], "b[low]": y[..., 0]}),
        xr.DataTree.from_dict({"posterior": ours.copy(data={"b": y}).isel(k=[1, 0])}),
    ):
        assert bm.compare(ours, reference).passed


def test_a_reference_that_mixed_poorly_convicts_nobody():
    report = bm.compare({"x": iid(stats.norm())}, {"x": markov_draws(stats.norm(1), 0.99, 1)})
    assert report.verdict == "inconclusive"
    assert "reference's own draws are too poor" in report.reasons[0]


def test_the_plots_use_the_weights_and_the_atoms():
    x, logs = importance_draws(0)
    counts = {"k": iid(stats.poisson(2))}
    for report in (
        bm.compare({"x": x}, NORMAL, log_weights=logs),
        bm.compare(counts, {"k": stats.poisson(2)}),
        bm.compare(counts, {"k": iid(stats.poisson(2), 1)}),
    ):
        assert np.abs(report.plot()[1].lines[-1].get_ydata()).max() < 0.035
    plt.close("all")


@pytest.mark.parametrize("as_table", [False, True])
def test_a_parameter_with_the_name_of_a_sampler_statistic_is_judged(as_table):
    rng = np.random.default_rng(0)
    right, wrong = (
        {"mu": rng.normal(size=(4, 1000)), "lp": rng.normal(m, 1, (4, 1000))} for m in (0, 1)
    )
    if as_table:
        chain, draw = np.indices((4, 1000)).reshape(2, -1)
        right = pd.DataFrame({k: v.ravel() for k, v in right.items()}).assign(
            chain=chain, draw=draw
        )
    assert bm.compare(wrong, right).verdict == "fail"


def test_a_wide_multivariate_t_has_a_finite_density():
    given = stats.multivariate_t(np.zeros(600), np.eye(600), df=5)
    points = given.rvs(3, random_state=0)
    assert as_posterior({"x": given}).logpdf({"x": points}) == pytest.approx(given.logpdf(points))
