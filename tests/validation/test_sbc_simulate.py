"""With the user's own generator, calibration tests the model too."""

import numpy as np
import pymc as pm
import pytest

import bayes_models as bm
from tests.reference.brute_force import built
from tests.validation.planted_bugs import CASES, X, Y

ERRS = {
    "Jacobian": "biased: they lie too low",
    "variance": "too wide",
    "rate": "biased: they lie too low",
    "index": "too narrow",
    "broadcast": "too narrow",
    "truncation": "biased: they lie too high",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_planted_bug_fails_in_the_right_direction(name):
    case = CASES[name]
    result = bm.sbc(case.model(True), simulate=case.simulate, replications=150, random_seed=0)
    assert result.verdict == "fail"
    assert ERRS[name] in result.reasons[0]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Jacobian", "broadcast"])
def test_the_right_model_passes(name):
    case = CASES[name]
    assert (
        result := bm.sbc(case.model(False), simulate=case.simulate, replications=150, random_seed=0)
    ), result


@pytest.mark.slow
def test_ordered_parameters_and_simulated_predictors():
    with pm.Model() as model:
        cuts = pm.Normal(
            "cuts", shape=2, transform=pm.distributions.transforms.ordered, initval=[-1, 1]
        )
        pm.Normal("y", cuts[0] + cuts[1] * pm.Data("x", X), observed=Y)

    def simulate(rng):
        cuts, x = np.sort(rng.normal(size=2)), rng.normal(size=6)
        return {"cuts": cuts}, {"x": x, "y": rng.normal(cuts[0] + cuts[1] * x)}

    assert (result := bm.sbc(model, simulate=simulate, replications=100, random_seed=0)), result
    assert np.array_equal(model["x"].get_value(), X)


def test_a_potential_counts_as_likelihood():
    def prior(model, *, draws, chains, random_seed):
        return {"b": np.random.default_rng(random_seed).normal(size=(chains, draws))}

    case = CASES["broadcast"]
    result = bm.sbc(
        case.model(False), simulate=case.simulate, sampler=prior, replications=100, random_seed=0
    )
    assert "as if ignoring data" in result.reasons[0]


@pytest.mark.parametrize(
    ("result", "message"),
    [
        ({"mu": 0}, "two dicts"),
        (({"m": 0}, {"y": Y}), "each free variable"),
        (({"mu": 0}, {"z": Y}), "observed variables or containers"),
        (({"mu": 0}, {"y": Y[:3]}), r"shape \(3,\)"),
        (({"mu": np.nan}, {"y": Y}), "NaN"),
    ],
)
def test_a_faulty_generator_is_refused(result, message):
    with pytest.raises(bm.InputError, match=message):
        bm.sbc(CASES["variance"].model(False), simulate=lambda rng: result, replications=30)


def test_data_that_would_be_ignored_or_rounded_is_refused():
    baked = built(lambda: pm.Potential("fit", -((Y - pm.Normal("mu")) ** 2).sum()))
    counts = built(lambda: pm.Poisson("y", pm.Gamma("mu", 2, 1), observed=np.ones(6)))
    both = built(lambda: [pm.Normal(k, mu, observed=Y) for mu in [pm.Normal("mu")] for k in "yz"])
    for model, message in (
        (baked, "`pm.Data` containers"),
        (counts, "fractions"),
        (both, "'z' once"),
    ):
        with pytest.raises(bm.InputError, match=message):
            bm.sbc(model, simulate=lambda rng: ({"mu": 1}, {"y": Y}), replications=30)
