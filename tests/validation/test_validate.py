"""Broken models and broken samplers, and which of the two gets the blame."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from scipy import stats

import bayes_models as bm
from tests.helpers import SCHOOLS, sampler_of, shuffled

BETA = bm.exact.beta_binomial(2, 10)
X = np.array([1.2, -0.4, 2.9, 0.7, 1.6])


def binomial(prior):
    with pm.Model() as model:
        pm.Binomial("y", 10, prior(), observed=2)
    return model


def on_the_logit_scale(*, jacobian):
    logit = pm.Flat("logit")
    p = pm.Deterministic("p", pm.math.sigmoid(logit))
    if jacobian:
        pm.Potential("jacobian", pt.log(p) + pt.log1p(-p))
    return p


@pytest.mark.slow
def test_a_right_model_of_ones_own_passes():
    model = binomial(lambda: on_the_logit_scale(jacobian=True))
    report = bm.validate(model, {"p": stats.beta(3, 9)}, random_seed=0)
    assert report, report
    assert "density matches" in report.reasons[-1]


@pytest.mark.slow
def test_a_dropped_jacobian_fails_in_both_checks():
    model = binomial(lambda: on_the_logit_scale(jacobian=False))
    report = bm.validate(model, BETA, random_seed=0)
    assert (report.verdict, report.fault) == ("fail", "model")
    assert "Jacobian" in report.reasons[0]
    assert "The draws of p" in report.reasons[1]
    assert report.table.loc["p", "r_hat"] < 1.01


@pytest.mark.parametrize(
    "prior",
    [lambda: pm.Beta("p", 1.001, 1), lambda: pm.Beta("p", 2, 2), lambda: pm.Uniform("p", 0, 0.6)],
)
def test_a_wrong_prior_fails_even_with_perfect_draws(prior):
    report = bm.validate(binomial(prior), BETA, sampler=sampler_of(BETA), random_seed=0)
    assert (report.verdict, report.fault) == ("fail", "model")


@pytest.mark.parametrize(("power", "verdict"), [(0, "pass"), (1, "fail")])
def test_a_dense_change_of_variables(power, verdict):
    with pm.Model() as model:
        a, b = pm.Flat("a"), pm.Flat("b")
        mu, sigma = pm.Deterministic("mu", a + b), pm.Deterministic("sigma", pt.exp(a - 2 * b))
        pm.Potential("prior", power * pt.log(sigma))
        pm.Normal("y", mu, sigma, observed=X)
    exact = bm.exact.jeffreys_normal(X)
    report = bm.validate(model, exact, sampler=sampler_of(exact), random_seed=0)
    assert report.verdict == verdict
    assert ("along sigma" if power else "density matches") in " ".join(report.reasons)


def test_a_model_with_further_parameters_says_that_its_density_went_unchecked():
    model = binomial(lambda: pm.Beta("p", 1, 1))
    with model:
        pm.Normal("unrelated")
    report = bm.validate(model, BETA, sampler=sampler_of(BETA), random_seed=0)
    assert report
    assert "not checked" in report.reasons[-1]


@pytest.mark.parametrize(
    "spoil",
    [
        lambda draws: draws | {"mu": draws["mu"] + 0.5},
        lambda draws: draws | {"theta": shuffled(draws["theta"])},
        lambda draws: {k: np.repeat(v[:, :1], v.shape[1], axis=1) for k, v in draws.items()},
        lambda draws: draws | {"tau": -draws["tau"]},
    ],
    ids=["shifted", "lost dependence", "stuck", "outside the support"],
)
def test_a_broken_sampler_gets_the_blame(spoil):
    model = bm.hierarchical_normal(**SCHOOLS, prior_sd=5, tau_scale=5)
    sampler = sampler_of(bm.exact_posterior(model), spoil)
    report = bm.validate(model, sampler=sampler, draws=1000, random_seed=0)
    assert (report.verdict, report.fault) == ("fail", "sampler")


def scripted(*runs):
    """A sampler whose runs are right, wrong or slow in turn, and the record of its calls."""
    calls = []

    def sampler(model, *, draws, chains, random_seed):
        kind = runs[len(calls)]
        calls.append((draws, random_seed))
        p = BETA.draw(draws, chains, random_seed)["p"]
        slow = np.repeat(p[:, :40], draws // 40, axis=1)
        return {"p": {"right": p, "wrong": 0.8 * p, "slow": slow}[kind]}

    return sampler, calls


@pytest.mark.parametrize(
    ("runs", "verdict"),
    [
        (["right"], "pass"),
        (["wrong", "right"], "pass"),
        (["wrong", "wrong"], "fail"),
        (["slow", "slow", "right"], "pass"),
        (["wrong", "slow", "wrong"], "fail"),
        (["slow"] * 4, "inconclusive"),
        (["slow"] * 3 + ["wrong", "wrong"], "fail"),
        (["slow"] * 3 + ["wrong", "slow"], "inconclusive"),
    ],
)
def test_doubt_leads_to_fresh_longer_runs(runs, verdict):
    sampler, calls = scripted(*runs)
    assert bm.validate(bm.beta_binomial(2, 10), sampler=sampler, random_seed=0).verdict == verdict
    lengths, seeds = zip(*calls, strict=True)
    assert lengths == (2000, 4000, 8000, 16000, 16000)[: len(runs)]
    assert len(set(seeds)) == len(runs)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sampler": "gibbs"}, "`sampler` must be"),
        ({"false_alarm": 5}, "false_alarm"),
        ({"draws": 0}, "`draws` must be positive"),
        ({"max_draws": 10}, "at least `draws`"),
        ({"reference": {"q": stats.beta(3, 9)}}, "lacks the reference's variable 'q'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        bm.validate(bm.beta_binomial(2, 10), **options)
