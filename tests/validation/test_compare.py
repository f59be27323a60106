"""Right draws pass, and no broken ones do."""

import json

import arviz as az
import numpy as np
import pytest
import xarray as xr
from scipy import special, stats

import bayes_models as bm
from bayes_models import compat
from tests.helpers import SCHOOLS, markov_draws, shuffled

BETA = bm.exact.beta_binomial(2, 10)
P = BETA["p"]
GOOD = markov_draws(P, 0.3, seed=0)


def changed(draws, at, value):
    draws = draws.copy()
    draws[at] = value
    return draws


@pytest.mark.slow
def test_correct_chains_pass_and_false_alarms_are_rare():
    verdicts = [bm.compare({"p": markov_draws(P, 0.4, seed)}, BETA).verdict for seed in range(300)]
    # At a true rate of 1%, more than nine has a chance of 0.001.
    assert verdicts.count("fail") <= 9
    assert verdicts.count("pass") >= 285


def test_slow_correct_chains_are_inconclusive_not_wrong():
    verdicts = {bm.compare({"p": markov_draws(P, 0.99, seed)}, BETA).verdict for seed in range(50)}
    assert verdicts == {"inconclusive"}


def test_heavy_tails_pass():
    posterior = bm.exact.jeffreys_normal([1, 2])
    assert bm.compare(posterior.draw(random_seed=0), posterior)


NORMAL = stats.norm()


@pytest.mark.parametrize(
    ("wrong", "words"),
    [
        (stats.norm(0.15), "lie too high (location"),
        (stats.norm(-30), "location"),
        (stats.norm(0, 1.12), "too wide (spread"),
        (stats.norm(0, 0.88), "too narrow (spread"),
        (stats.truncnorm(-np.inf, NORMAL.isf(0.02)), "upper 2.5% tail too seldom"),
        (stats.t(5, scale=np.sqrt(3 / 5)), "shape"),
    ],
)
def test_wrong_distributions_fail_and_say_how(wrong, words):
    report = bm.compare({"x": markov_draws(wrong, 0.2, seed=0)}, {"x": NORMAL})
    assert report.verdict == "fail"
    assert not report
    assert words in report.reasons[0]


@pytest.mark.parametrize(
    ("draws", "verdict", "words"),
    [
        (np.full((4, 1000), 0.25), "fail", "stuck"),
        (np.repeat(GOOD[:, :1], 1000, axis=1), "fail", "stuck"),
        (changed(GOOD, 2, 0.25), "fail", "Chain 2 is stuck"),
        (np.repeat(GOOD[:, :20], 50, axis=1), "inconclusive", "ESS"),
        (np.tile(GOOD[0], (4, 1)), "inconclusive", "copies"),
        (changed(GOOD, 3, GOOD[1] * (1 + 1e-6)), "inconclusive", "Chains 1 and 3"),
        (GOOD[:, :150], "inconclusive", "bulk ESS"),
        (GOOD[:, :3], "inconclusive", "too short"),
        (GOOD[:, :0], "inconclusive", "too short"),
        (GOOD.T, "inconclusive", "1000 chains of 4 draws"),
        (markov_draws(P, 0.9, seed=0, shape=(64, 1000)).T, "inconclusive", "emcee"),
        (changed(GOOD, (0, 5), np.nan), "fail", "1 of 4,000 draws of p are NaN"),
        (changed(GOOD, (0, 5), np.inf), "fail", "infinite"),
        (changed(GOOD, (0, 5), 1.001), "fail", "outside its support"),
    ],
)
def test_broken_chains_get_a_verdict(draws, verdict, words):
    report = bm.compare({"p": draws}, BETA)
    assert report.verdict == verdict
    assert words in " ".join(report.reasons)
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["verdict"] == verdict
    assert verdict.upper() in str(report)


def test_one_long_chain_passes():
    assert bm.compare({"p": markov_draws(P, 0.3, seed=0, shape=(1, 4000))}, BETA)


@pytest.mark.parametrize(
    ("posterior", "name"),
    [
        (bm.exact.dirichlet_multinomial([30, 10, 5]), "p"),
        (bm.exact.hierarchical_normal(**SCHOOLS), "theta"),
        (bm.exact.hierarchical_normal(**SCHOOLS), "tau"),
        # mu and sigma are uncorrelated here, but not independent.
        (bm.exact.jeffreys_normal([1, 2, 4, 8, 9]), "mu"),
    ],
)
def test_lost_dependence_fails_though_the_marginals_are_right(posterior, name):
    draws = posterior.draw(random_seed=0)
    assert bm.compare(draws, posterior)
    draws[name] = shuffled(draws[name])
    report = bm.compare(draws, posterior)
    assert report.verdict == "fail"
    assert "dependence" in report.reasons[0]
    assert "marginals" in bm.compare(draws, dict(posterior)).reasons[0]


def test_false_dependence_and_a_small_shared_shift_among_many_groups_fail():
    posterior = bm.exact.empirical_bayes_normal(3 * np.sin(np.arange(60)), 1)
    theta, rng = posterior["theta"], np.random.default_rng(0)
    own, common = rng.normal(size=(4, 1000, 60)), rng.normal(size=(4, 1000, 1))

    def verdict(z):
        return bm.compare({"theta": theta.mean() + theta.std() * z}, posterior).verdict

    assert verdict(own) == "pass"
    assert verdict(own + 0.02) == "fail"
    assert verdict(0.99 * own + np.sqrt(1 - 0.99**2) * common) == "fail"


def test_var_names_judges_a_part():
    posterior = bm.exact.hierarchical_normal(**SCHOOLS)
    draws = {"mu": posterior.draw(random_seed=0)["mu"]}
    with pytest.raises(ValueError, match="lack the variable 'tau'"):
        bm.compare(draws, posterior)
    assert list(bm.compare(draws, posterior, var_names="mu").table.index) == ["mu"]
    assert bm.compare(draws, posterior, var_names=["mu"])
    assert not bm.compare({"mu": draws["mu"] + 1}, posterior, var_names=["mu"])
    with pytest.raises(ValueError, match="var_names"):
        bm.compare(draws, posterior, var_names=["sigma"])


@pytest.mark.parametrize(
    "posterior",
    [
        bm.exact.gamma_poisson([0, 0], alpha=0.001, beta=1),
        bm.exact.beta_binomial(5, 5, alpha=0.01, beta=0.01),
        bm.exact.flat_normal([1e9], sigma=1e-7),
    ],
)
def test_a_posterior_beyond_double_precision_is_inconclusive(posterior):
    report = bm.compare(posterior.draw(random_seed=0), posterior)
    assert report.verdict == "inconclusive"
    assert "Double precision" in report.reasons[0]


def test_table_is_arvizs_summary_beside_the_exact_values():
    table = bm.compare({"p": GOOD}, BETA).table
    theirs = az.summary(
        compat.container({"posterior": xr.Dataset({"p": (("chain", "draw"), GOOD)})}),
        round_to="none",
    )
    shared = ["mean", "sd", "mcse_mean", "ess_bulk", "r_hat"]
    np.testing.assert_allclose(table[shared], theirs[shared].astype(float), rtol=1e-3)
    # The generations' summaries use different tails. Ours is the lesser ESS of the 5% and 95% ones.
    beyond = [np.less_equal(GOOD, end).astype(float) for end in np.quantile(GOOD, [0.05, 0.95])]
    tails = [float(az.ess(indicator, method="mean")) for indicator in beyond]
    assert table.loc["p", "ess_tail"] == pytest.approx(min(tails), rel=1e-3)
    np.testing.assert_allclose(table.filter(like="exact_"), BETA.summary())


def test_report_keeps_small_numbers_and_escapes_labels():
    posterior = bm.exact.gamma_poisson([3], alpha=1, beta=1e12)
    assert "4.00e-12" in str(bm.compare(posterior.draw(random_seed=0), posterior))
    posterior = bm.exact.dirichlet_multinomial({"<b>": 30, "c": 10})
    draws = posterior.draw(random_seed=0)["p"][..., ::-1]
    page = bm.compare({"p": draws}, posterior)._repr_html_()
    assert "<b>" not in page
    assert page.count("p[&lt;b&gt;]") == 3


@pytest.mark.slow
def test_detectable_errors_are_detected_about_nine_times_in_ten():
    report = bm.compare({"x": markov_draws(NORMAL, 0.3, seed=0)}, {"x": NORMAL})
    for wrong in (stats.norm(report.detectable_shift), stats.norm(0, 1 + report.detectable_spread)):
        runs = [
            bm.compare({"x": markov_draws(wrong, 0.3, seed)}, {"x": NORMAL})
            for seed in range(1, 101)
        ]
        assert 78 <= sum(run.verdict == "fail" for run in runs) <= 99


@pytest.mark.parametrize("degrees", [(1, 2), (2, 1)])
def test_curved_dependence_fails_either_way_round(degrees):
    rng = np.random.default_rng(0)
    u = rng.random((40_000, 2))
    bend = special.eval_legendre(degrees, 2 * u - 1).prod(axis=1)
    kept = u[rng.random(len(u)) < (1 + bend) / 2][:16_000]
    exact = bm.exact.empirical_bayes_normal([0, 10], 1)
    report = bm.compare({"theta": exact["theta"].ppf(kept).reshape(4, -1, 2)}, exact)
    assert report.verdict == "fail" and "depend" in report.reasons[0]
