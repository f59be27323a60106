"""`check_density` catches planted bugs, names their cause, and passes right models."""

import json

import numpy as np
import pymc as pm
import pytest
from scipy import special, stats

import bayes_models as bm
from bayes_models.targets.catalogue import CATALOGUE
from tests.helpers import SCHOOLS
from tests.reference.brute_force import built
from tests.validation.density_cases import RIGHT, WRONG
from tests.validation.planted_bugs import CASES, Y

norm = stats.norm


@pytest.mark.parametrize("against", ["function", "model", "posterior"])
@pytest.mark.parametrize("name", CASES)
def test_a_planted_bug_is_named_and_the_right_model_passes(name, against):
    case = CASES[name]
    reference = case.log_density if against == "function" else case.model(False)
    reference = bm.reference_posterior(reference) if against == "posterior" else reference
    assert (right := bm.check_density(case.model(False), reference, random_seed=0)), right
    wrong = bm.check_density(case.model(True), reference, random_seed=0)
    assert (wrong.verdict, wrong.fault) == ("fail", "model")
    assert f"differ along {case.parameter}" in wrong.reasons[0]
    assert case.cause in wrong.reasons[1]


@pytest.mark.slow
@pytest.mark.parametrize("name", CATALOGUE)
def test_each_factory_matches_its_exact_posterior(name):
    model = CATALOGUE[name].example_model()
    assert (report := bm.check_density(model, bm.exact_posterior(model), random_seed=0)), report


def test_only_the_parameters_at_fault_are_named():
    with pm.Model(coords={"term": ["level", "slope"]}) as model:
        b, sigma = pm.Normal("b", 0, [1, 3], dims="term"), pm.HalfNormal("sigma")
        pm.Normal("y", b[0] + b[1] * np.arange(6), sigma, observed=Y)

    def meant(p):
        likelihood = norm.logpdf(Y, p["beta"][0] + p["beta"][1] * np.arange(6), p["sigma"]).sum()
        return norm.logpdf(p["beta"], 0, [1, 2]).sum() + norm.logpdf(p["sigma"]) + likelihood

    report = bm.check_density(model, meant, rename={"b": "beta"}, random_seed=0)
    assert report.table["gap"].gt(0).to_dict() == {
        "b[level]": False,
        "b[slope]": True,
        "b": True,
        "sigma": False,
    }
    assert "differ along b, most of all at b[slope]" in str(report)
    assert json.loads(json.dumps(report.to_dict(), allow_nan=False))["verdict"] == "fail"
    with pytest.raises(bm.InputError, match="asked for 'beta'"):
        bm.check_density(model, meant)


@pytest.mark.parametrize("seed", range(4))
def test_a_reference_that_rounds_or_underflows_convicts_nobody(seed):
    rng = np.random.default_rng(0)
    x, y = rng.normal(40, 10, 50), rng.integers(2, size=50)
    model = built(
        lambda: pm.Bernoulli("y", logit_p=pm.Normal("a", 0, 5) + pm.Normal("b") * x, observed=y)
    )

    def naive(p):
        chance = special.expit(p["a"] + p["b"] * x)
        terms = np.log(np.where(y, chance, 1 - chance))
        return np.log(norm.pdf(p["a"], 0, 5) * norm.pdf(p["b"])) + terms.sum()

    assert (report := bm.check_density(model, naive, random_seed=seed)), report
    assert not bm.check_density(model, lambda p: naive(p) + 0.01 * p["a"], random_seed=seed)


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_density_passes_whatever_its_units_and_rounding(name):
    body, meant = RIGHT[name]
    assert (report := bm.check_density(built(body), meant, random_seed=0)), report


@pytest.mark.parametrize("name", WRONG)
def test_a_fault_shows_in_any_units_and_at_rare_values(name):
    body, meant = WRONG[name]
    report = bm.check_density(built(body), meant, random_seed=0)
    assert report.verdict == "fail"
    assert ("density is zero" in str(report)) == (name.split()[0] in ("bound", "truncated"))


def test_a_rare_value_is_tried_against_any_reference():
    def shifted(step):
        return built(
            lambda: pm.Normal("y", pm.Normal("mu") + step * pm.Bernoulli("z", 1e-5), observed=Y)
        )

    for reference in (shifted(3), bm.reference_posterior(shifted(3))):
        assert bm.check_density(shifted(3), reference, random_seed=0)
        assert "along z" in bm.check_density(shifted(-3), reference, random_seed=0).reasons[0]


def test_a_function_that_raises():
    model = built(lambda: pm.Categorical("k", [0.9, 0.099, 0.001]))
    report = bm.check_density(model, lambda p: np.log([0.9, 0.099][p["k"]]), random_seed=0)
    assert report.verdict == "inconclusive"
    assert "at a likely value of k" in report.reasons[0]
    with pytest.raises(ValueError, match="could not be broadcast"):
        bm.check_density(model, lambda p: np.sum(Y + Y[:2]))


@pytest.mark.parametrize(
    ("prior", "meant", "causes"),
    [
        (
            lambda: pm.Normal("x"),
            norm(1),
            ["change to exp(x)", "prior of x has mu = 0 where the reference has 1."],
        ),
        (
            lambda: pm.Gamma("x", 2, 1),
            stats.gamma(3),
            ["change to log(x)", "prior of x has alpha = 2 where the reference has 3."],
        ),
        (
            lambda: pm.Beta("x", 2, 2),
            stats.beta(3, 3),
            ["change to logit(x)", "prior of x differs"],
        ),
        (lambda: pm.Normal("x", 0, 1e6), norm(3e5, 1e6), ["where the reference has 300000."]),
    ],
)
def test_each_cause_that_fits_is_given(prior, meant, causes):
    advice = bm.check_density(built(prior), lambda p: meant.logpdf(p["x"]), random_seed=0).reasons[
        1
    ]
    assert all(cause in advice for cause in causes), advice
    assert advice.count(";") == len(causes) - 1


def test_a_broadcast_is_blamed_only_if_undoing_it_removes_the_gap():
    x = np.linspace(0, 1, 6)

    def process():
        length = pm.Gamma("length", 2, 2)
        kernel = pm.math.exp(-((x[:, None] / length - x / length) ** 2))
        pm.MvNormal("y", np.zeros(6), kernel + 0.1 * np.eye(6), observed=Y)

    def with_a_half(p):
        kernel = np.exp(-(((x[:, None] - x) / p["length"]) ** 2) / 2)
        likelihood = stats.multivariate_normal.logpdf(Y, None, kernel + 0.1 * np.eye(6))
        return stats.gamma.logpdf(p["length"], 2, scale=0.5) + likelihood

    report = bm.check_density(built(process), with_a_half, random_seed=0)
    assert report.verdict == "fail"
    assert "broadcast" not in str(report)
    squares = built(lambda: pm.Potential("fit", -((Y - pm.Flat("b") * x[:, None]) ** 2).sum() / 2))
    report = bm.check_density(squares, lambda p: norm.logpdf(Y, p["b"] * x).sum(), random_seed=0)
    assert "makes 36 terms of 6" in report.reasons[1]


def test_a_small_slip_shows_beside_much_data():
    y = np.random.default_rng(0).normal(100, 3, 20_000)
    model = built(
        lambda: pm.Normal("y", pm.Normal("mu", 0, 200), pm.LogNormal("s", 1, 1), observed=y)
    )

    def without_jacobian(p):
        prior = norm.logpdf(p["mu"], 0, 200) + norm.logpdf(np.log(p["s"]), 1)
        return prior + norm.logpdf(y, p["mu"], p["s"]).sum()

    assert "log-Jacobian" in bm.check_density(model, without_jacobian, random_seed=0).reasons[1]
    assert bm.check_density(model, lambda p: without_jacobian(p) - np.log(p["s"]), random_seed=0)


def test_another_support_fails_either_way():
    whole, half = (
        built(lambda f=f: pm.Normal("y", f("x"), observed=Y)) for f in (pm.Normal, pm.HalfNormal)
    )
    for model, reference, zero in ((whole, half, "reference"), (half, whole, "model")):
        for given in (reference, bm.reference_posterior(reference)):
            if zero == "model" and isinstance(given, bm.Posterior):
                # This posterior lies far from the bound, so a looser one is needed to reach it.
                given = bm.reference_posterior(built(lambda: pm.Normal("x")))
                model = built(lambda: pm.HalfNormal("x"))
            reasons = bm.check_density(model, given, random_seed=0).reasons
            assert f"the {zero}'s density is zero" in reasons[0]


def schools(centred, scale=5):
    with pm.Model() as model:
        mu, tau = pm.Normal("mu", 0, 5), pm.HalfCauchy("tau", scale)
        if centred:
            theta = pm.Normal("theta", mu, tau, shape=8)
        else:
            theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", shape=8))
        pm.Normal("y", theta, SCHOOLS["se"], observed=SCHOOLS["x"])
    return model


@pytest.mark.parametrize("centred", [True, False])
def test_a_change_of_variables_is_allowed_for(centred):
    assert bm.check_density(schools(centred), schools(not centred), random_seed=0)
    report = bm.check_density(schools(centred, 4), schools(not centred), random_seed=0)
    assert "differ along tau." in report.reasons[0]


def test_a_posterior_under_other_names():
    model = built(lambda: pm.Binomial("y", 10, pm.Beta("chance", 1, 1), observed=2))
    assert bm.check_density(model, bm.exact.beta_binomial(2, 10), rename={"chance": "p"})
    assert not bm.check_density(model, bm.exact.beta_binomial(3, 10), rename={"chance": "p"})
    with pytest.raises(bm.InputError, match="lacks the reference's variable 'p'"):
        bm.check_density(model, bm.exact.beta_binomial(2, 10))


@pytest.mark.slow
def test_discrete_ordered_and_simplex_parameters():
    with pm.Model() as model:
        ordered = pm.distributions.transforms.ordered
        mu = pm.Normal("mu", shape=3, transform=ordered, initval=[-1, 0, 1])
        pm.Normal("y", mu[pm.Categorical("z", pm.Dirichlet("w", [1, 2, 3]))], observed=Y)

    def meant(p, weight=1):
        prior = norm.logpdf(p["mu"]).sum() + np.log(p["w"]) @ [0, 1, 2]
        return prior + weight * np.log(p["w"][p["z"]]) + norm.logpdf(Y, p["mu"][p["z"]]).sum()

    assert bm.check_density(model, meant, random_seed=0)
    report = bm.check_density(model, lambda p: meant(p, 0), random_seed=0)
    assert "lacks the term of z" in report.reasons[1]


def test_what_cannot_be_compared():
    model = CASES["variance"].model(False)
    assert bm.check_density(model, lambda p: np.nan).verdict == "inconclusive"
    for reference, message in (({"mu": norm()}, "must be a PyMC model"), (lambda p: Y, "Sum its")):
        with pytest.raises(bm.InputError, match=message):
            bm.check_density(model, reference)
    with pytest.raises(bm.InputError, match="Match them with `rename`"):
        bm.check_density(model, CASES["rate"].model(False))
