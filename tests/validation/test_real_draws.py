"""The verdict on draws as people have them: rounded, resampled, antithetic, or in many chains."""

import pickle
import tracemalloc

import numpy as np
import pytest
from scipy import special, stats

import bayes_models as bm
from bayes_models import exact
from tests.helpers import SCHOOLS, markov_draws, resampled_draws, significant

NORMAL = stats.norm()
STORED = {
    "float32": lambda x: x.astype(np.float32),
    "float32 as text": lambda x: x.astype(np.float32).astype(str).astype(float),
    "six digits": significant,
    "six digits in float32": lambda x: significant(x).astype(np.float32),
    "five decimals": lambda x: x.round(5),
}


def verdicts(make, reference, runs):
    return [bm.compare(make(seed), reference).verdict for seed in range(runs)]


@pytest.mark.parametrize("form", STORED)
@pytest.mark.parametrize(
    "posterior",
    [
        exact.jeffreys_bernoulli([1] * 1000),
        exact.flat_normal([101325], sigma=1),
        exact.dirichlet_multinomial([500, 0, 3], alpha=0.5),
        exact.hierarchical_normal(**SCHOOLS),
    ],
    ids=["at a bound", "far from zero", "simplex", "funnel"],
)
def test_right_draws_pass_however_they_were_stored(posterior, form):
    draws = {name: STORED[form](x) for name, x in posterior.draw(random_seed=0).items()}
    report = bm.compare(draws, posterior, false_alarm=1e-4)
    assert report, report


@pytest.mark.slow
def test_rounded_draws_keep_the_false_alarm_rate_and_the_power():
    pressure = {"x": stats.norm(101325, 1)}

    def run(shift):
        return lambda seed: {"x": significant(markov_draws(pressure["x"], 0.3, seed) + shift)}

    # At a true rate of 1%, more than five in 100 has a chance of 0.0005.
    assert verdicts(run(0), pressure, 100).count("pass") >= 95
    assert set(verdicts(run(0.15), pressure, 10)) == {"fail"}


@pytest.mark.parametrize(
    ("sd", "form", "words"),
    [
        (0.3, "six digits", "6 significant"),
        (0.01, "six digits", "6 significant"),
        (0.002, "float32", "float32"),
    ],
)
def test_too_coarse_a_precision_is_inconclusive_and_named(sd, form, words):
    right = stats.norm(101325, sd)
    draws = markov_draws(right, 0, seed=0)
    report = bm.compare({"x": STORED[form](draws)}, {"x": right})
    assert report.verdict == "inconclusive"
    assert words in report.reasons[0]
    assert bm.compare({"x": STORED[form](draws + 3)}, {"x": right}).verdict == "fail"


def test_rounding_that_blurs_a_thin_ridge_is_inconclusive():
    years, noise = np.arange(1947.0, 1963), np.random.default_rng(0).normal(0, 0.001, 16)
    posterior = exact.linear_regression(years, years + noise, prior_scale=1e9, alpha=1, beta=1e-6)
    draws = {name: significant(x) for name, x in posterior.draw(random_seed=0).items()}
    report = bm.compare(draws, posterior)
    assert report.verdict == "inconclusive"
    assert "depends on" in report.reasons[0]


def with_three(posterior, name, value):
    draws = posterior.draw(random_seed=0)
    draws[name][1, 10:13] = value
    return draws


MODES = {"weights": [0.5, 0.5], "prior_means": [-50, 50], "prior_sds": 1}
RIDGE = exact.linear_regression(
    np.arange(1000, 1020), np.sin(range(20)), prior_scale=1e6, alpha=1, beta=1
)


@pytest.mark.parametrize(
    ("posterior", "name", "value", "words"),
    [
        (exact.flat_normal([0], sigma=1), "mu", 1e6, "3 of 4,000 draws of mu lie so far out"),
        (exact.flat_normal([0], sigma=1), "mu", -7, "so far out"),
        (exact.beta_binomial(20, 100), "p", 0, "so far out"),
        (exact.hierarchical_normal(**SCHOOLS), "theta", 1e9, "so far out"),
        (
            exact.normal_mixture_prior([0], sigma=100, **MODES),
            "mu",
            0,
            "3 of 4,000 draws lie where",
        ),
        (RIDGE, "coefficients", RIDGE["coefficients"].ppf(0.9), "off a ridge"),
    ],
)
def test_a_few_draws_that_the_reference_rules_out_fail(posterior, name, value, words):
    report = bm.compare(with_three(posterior, name, value), posterior)
    assert report.verdict == "fail"
    assert words in " ".join(report.reasons)


def test_a_far_draw_that_the_reference_allows_passes():
    posterior = exact.jeffreys_normal([1, 2])
    draws = with_three(posterior, "mu", 1e4)
    assert bm.compare(draws, posterior, var_names="mu", false_alarm=1e-4)


@pytest.mark.parametrize("correlation", [0, 0.8])
def test_many_short_chains(correlation):
    draws = markov_draws(NORMAL, correlation, seed=0, shape=(4000, 50))
    tracemalloc.start()
    report = bm.compare({"x": draws}, {"x": NORMAL}, false_alarm=1e-4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert report, report
    # One table of all pairs of chains would take 128 MB.
    assert peak < 1e8
    assert bm.compare({"x": draws + 0.05}, {"x": NORMAL}).verdict == "fail"
    draws[3111] = draws[2020]
    assert "Chains 2020 and 3111 are copies" in bm.compare({"x": draws}, {"x": NORMAL}).reasons[0]


def test_many_slow_chains_keep_the_false_alarm_rate():
    found = verdicts(lambda s: {"x": markov_draws(NORMAL, 0.99, s, (500, 50))}, {"x": NORMAL}, 40)
    assert found.count("fail") <= 3


@pytest.mark.slow
def test_resampled_draws_keep_the_false_alarm_rate_and_the_power():
    found = verdicts(lambda seed: {"x": resampled_draws(NORMAL, seed)}, {"x": NORMAL}, 200)
    # At a true rate of 1%, more than seven in 200 has a chance of 0.001.
    assert found.count("pass") >= 193
    shifted = verdicts(lambda s: {"x": resampled_draws(NORMAL, s) + 0.2}, {"x": NORMAL}, 10)
    assert set(shifted) == {"fail"}


def test_a_few_draws_resampled_many_times_are_inconclusive():
    rng = np.random.default_rng(0)
    few = special.ndtri((np.arange(100) + 0.5) / 100)
    report = bm.compare({"x": rng.choice(few, (4, 1000))}, {"x": NORMAL})
    assert report.verdict == "inconclusive"


def test_antithetic_chains_that_are_slow_in_their_spread_are_inconclusive():
    found = verdicts(lambda seed: {"x": markov_draws(NORMAL, -0.999, seed)}, {"x": NORMAL}, 40)
    assert set(found) == {"inconclusive"}
    assert bm.compare({"x": markov_draws(NORMAL, -0.5, seed=0)}, {"x": NORMAL})


@pytest.mark.parametrize(
    ("newer", "frozen"),
    [
        (stats.Normal(mu=1, sigma=2), stats.norm(1, 2)),
        (stats.Uniform(a=1, b=3), stats.uniform(1, 2)),
    ],
)
def test_a_reference_of_scipys_newer_interface(newer, frozen):
    draws = markov_draws(frozen, 0.3, seed=0)
    report = bm.compare({"x": draws}, {"x": newer})
    assert report.table["exact_sd"].item() == pytest.approx(frozen.std())
    assert report
    assert not bm.compare({"x": 0.9 * draws + 0.1}, {"x": newer})
    line = pickle.loads(pickle.dumps(report)).plot()[0].lines[0]
    np.testing.assert_allclose(line.get_ydata(), frozen.pdf(line.get_xdata()))
