"""Each target's density, gradient and reference agree with each other."""

import pickle

import cloudpickle
import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_models as bm
from bayes_models.graph.evaluate.compilation import PYTHON, python_mode
from bayes_models.graph.unconstrained import UnconstrainedDensity
from bayes_models.targets.registry import DEFINITIONS

NEW = [name for name in bm.targets.names() if name not in bm.targets.names("catalogue")]


def test_the_names_and_tags():
    everything, easy, hard = (bm.targets.names(tags) for tags in (None, ["easy"], "hard"))
    assert len(everything) >= 48
    assert sorted(easy + hard) == sorted(everything)
    assert bm.targets.get(" Separated-Modes").name == "separated_modes"
    with pytest.raises(bm.InputError, match="Did you mean funnel"):
        bm.targets.get("funel")
    with pytest.raises(bm.InputError, match="No target has the tag 'simple'"):
        bm.targets.names(["simple"])


@pytest.mark.slow
@pytest.mark.parametrize("name", DEFINITIONS)
def test_the_gradient_matches_finite_differences(name):
    # The same graph in NumPy. `benchmarks.targets` checks each compiled one.
    density, rng = UnconstrainedDensity(DEFINITIONS[name].build(), PYTHON), np.random.default_rng(0)
    x, direction = rng.uniform(0, 0.3, (2, len(density.start)))
    with python_mode():
        (logp, gradient), *sides = (
            density(density.start + x + k * 1e-5 * direction) for k in (0, 1, -1)
        )
    slope = (sides[0][0] - sides[1][0]) / 2e-5
    assert gradient @ direction == pytest.approx(slope, rel=1e-5, abs=1e-9 * (1 + abs(logp)))


@pytest.mark.slow
@pytest.mark.parametrize("name", NEW)
def test_exact_draws_pass_and_the_reference_has_the_models_density(name):
    target = bm.targets.get(name)
    assert target.dim > 1
    assert "Monte Carlo" not in target.reference.method
    draws = target.reference.draw(500, random_seed=0)
    report = bm.compare(draws, target.reference, false_alarm=0.01 / len(NEW))
    assert report.passed, report
    if "synthetic" in target.tags:
        assert report.distance < 0.06
        assert (check := bm.check_density(target.model, target.reference, random_seed=0)), check


@pytest.mark.slow
def test_a_model_of_ones_own():
    with pm.Model() as model:
        pm.Poisson("y", pm.Gamma("rate", 2, 1), observed=pm.Data("count", 3))
    target = bm.targets.from_model(model)
    pm.set_data({"count": 50}, model=model)
    # In x = log(rate), the posterior Gamma(5, rate 2) has the log density 5 x − 2 exp(x).
    logp, gradient = target.logp_and_grad([1])
    assert logp - target.logp(np.zeros(1)) == pytest.approx(7 - 2 * np.e)
    assert gradient == pytest.approx([5 - 2 * np.e])
    assert target.logp([np.nan]) == -np.inf
    assert target.constrain(np.ones((4, 7, 1)))["rate"] == pytest.approx(np.full((4, 7), np.e))
    assert target.reference["rate"].mean() == pytest.approx(2.5)
    assert np.array_equal(target.initial_point(1), target.initial_point(1))
    assert pickle.loads(cloudpickle.dumps(target)).logp([1]) == logp
    with pytest.raises(bm.InputError, match=r"must be \(1,\)"):
        target.logp([1, 2])


def test_models_that_cannot_be_targets():
    with pm.Model() as model:
        pm.Poisson("k", 3)
    with pytest.raises(bm.InputError, match="all continuous"):
        bm.targets.from_model(model)
    with pytest.raises(bm.InputError, match="lacks the reference's variable 'q'"):
        bm.targets.from_model(bm.beta_binomial(2, 10), {"q": stats.beta(3, 9)})
