"""A circular reference takes angles on any turn."""

import numpy as np
import pymc as pm
import pytest
from scipy import integrate, stats

import bayes_models as bm
from tests.helpers import significant

REFERENCES = {
    "near pi": stats.vonmises(4, loc=3),
    "nearly uniform": stats.vonmises(0.1, loc=-2),
    "tight": stats.vonmises(kappa=400, loc=np.pi),
    "vector": stats.vonmises([1, 8], loc=[-3, 20]),
    "on a line": stats.vonmises_line(4, loc=3),
    "Cauchy": stats.wrapcauchy(0.6, loc=2),
}


@pytest.mark.parametrize("name", REFERENCES)
def test_right_angles_pass_on_any_turn_and_turned_ones_fail(name):
    reference = REFERENCES[name]
    draws = reference.rvs((4, 1000, *np.shape(reference.support()[0])), random_state=0)
    for form in (draws, significant(draws % (2 * np.pi))):
        assert (report := bm.compare({"angle": form}, {"angle": reference})), report
    assert bm.compare({"angle": draws + 2}, {"angle": reference}).verdict == "fail"


def test_the_table_describes_the_turn_about_the_mode():
    reference = REFERENCES["near pi"]
    draws = reference.rvs((4, 1000), random_state=0)
    row = bm.compare({"angle": draws}, {"angle": reference}).table.loc["angle"]
    variance = integrate.quad(lambda x: x**2 * stats.vonmises.pdf(x, 4), -np.pi, np.pi)[0]
    assert [row["exact_mean"], row["exact_sd"]] == pytest.approx([3, variance**0.5])
    assert [row["mean"], row["sd"]] == pytest.approx([3, variance**0.5], abs=0.03)


@pytest.mark.parametrize("start", [-np.pi, 0])
@pytest.mark.parametrize(("kappa", "fault"), [(4, None), (3, "model")])
def test_a_model_may_keep_its_angle_on_another_turn(start, kappa, fault):
    with pm.Model() as model:
        pm.Potential("pull", kappa * pm.math.cos(pm.Uniform("angle", start, start + 2 * np.pi) - 3))

    def sampler(model, *, draws, chains, random_seed):
        return {"angle": np.random.default_rng(random_seed).vonmises(3, kappa, (chains, draws))}

    report = bm.validate(model, {"angle": REFERENCES["near pi"]}, sampler=sampler, random_seed=0)
    assert (report.passed, report.fault) == (fault is None, fault)


def test_a_scaled_von_mises_is_refused():
    with pytest.raises(bm.InputError, match="radians"):
        bm.compare({"angle": np.zeros((4, 100))}, {"angle": stats.vonmises(4, scale=2)})
