"""Row order, units, offsets and labels change nothing that they should not."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_models as bm
from bayes_models.targets.catalogue import CATALOGUE

X = np.array([-2.25, 1.5, 0.25, 3.0, -0.75, 5.5])
SE = np.array([0.5, 1.0, 0.75, 2.0, 0.25, 1.5])

# Each normal model, for data in other units and with another origin.
NORMAL = {
    "normal_normal": lambda u, o: {"sigma": 2 * u, "prior_mean": o + u, "prior_sd": 3 * u},
    "normal_inverse_gamma": lambda u, o: {
        "prior_mean": o + u,
        "prior_count": 2,
        "alpha": 3,
        "beta": u**2,
    },
    "flat_normal": lambda u, o: {"sigma": 2 * u},
    "jeffreys_normal_scale": lambda u, o: {"mu": o + u},
    "jeffreys_normal": lambda u, o: {},
    "empirical_bayes_normal": lambda u, o: {"se": SE * u},
    "hierarchical_normal": lambda u, o: {"se": SE * u},
}


def summary(name, unit=1.0, origin=0.0, x=X):
    return CATALOGUE[name].exact(origin + unit * x, **NORMAL[name](unit, origin)).summary()


@pytest.mark.parametrize("name", NORMAL)
@settings(max_examples=8)
@given(power=st.floats(-8, 8))
def test_units(name, power):
    np.testing.assert_allclose(summary(name, 10**power) / 10**power, summary(name), rtol=1e-8)


@pytest.mark.parametrize("name", NORMAL)
def test_data_near_a_billion_keeps_its_spread(name):
    unit = 2.0**-10
    # Values that 1e9 + unit * x holds exactly, though not their mean.
    x = np.round(X / 3 * 2**13) / 2**13 * 3
    far, centred = summary(name, unit, 1e9, x), summary(name, unit, 0, x)
    np.testing.assert_allclose(far["sd"], centred["sd"], rtol=1e-10)


@pytest.mark.parametrize("name", CATALOGUE)
@settings(max_examples=3)
@given(seed=st.integers(0, 2**16))
def test_each_labelled_argument_may_come_in_any_order(name, seed):
    entry, rng = CATALOGUE[name], np.random.default_rng(seed)
    arguments = entry.example()
    mixed = {
        key: value.sample(frac=1, random_state=rng) if hasattr(value, "sample") else value
        for key, value in arguments.items()
    }
    first, second = entry.exact(**arguments), entry.exact(**mixed)
    if first.method.startswith("Monte Carlo"):
        gaps = (first.summary() - second.summary()).div(first.summary()["sd"], axis=0)
        assert (gaps.abs() < 0.1).all(axis=None)
        return
    pd.testing.assert_frame_equal(first.summary(), second.summary(), check_like=True, rtol=1e-8)
    assert second.log_evidence == pytest.approx(first.log_evidence, abs=1e-8)


@given(labels=st.lists(st.text(min_size=1), min_size=3, max_size=3, unique=True))
def test_labels_name_the_rows(labels):
    table = bm.exact.dirichlet_multinomial(pd.Series([1, 2, 4], labels)).summary()
    assert table["mean"].to_dict() == pytest.approx(
        {f"p[{label}]": mean for label, mean in zip(labels, [0.2, 0.3, 0.5], strict=True)}
    )


@pytest.mark.slow
def test_exact_answers_and_their_verdict_load_no_pymc():
    code = """
import sys
import bayes_models as bm
from bayes_models.targets.catalogue import CATALOGUE
posteriors = [entry.exact(**entry.example()) for entry in CATALOGUE.values()]
assert "arviz" not in sys.modules
for posterior in posteriors:
    assert bm.compare(posterior.draw(random_seed=0), posterior, false_alarm=1e-5)
assert "pymc" not in sys.modules and "pytensor" not in sys.modules
"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
