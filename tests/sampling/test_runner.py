import numpy as np
import pymc as pm
import pytest

import bayes_models as bm
from bayes_models import compat, sampling


def test_a_seed_repeats_and_the_container_is_pymcs():
    model = bm.beta_binomial(2, 10)
    first = bm.sample(model, draws=200, chains=2, random_seed=3, compute_convergence_checks=False)
    with model:
        second = pm.sample(200, chains=2, random_seed=3, nuts_sampler="nutpie", progressbar=False)
    assert type(first) is type(second)
    assert {"posterior", "sample_stats", "observed_data"} <= compat.groups(first).keys()
    np.testing.assert_allclose(first.posterior["p"], second.posterior["p"], atol=1e-6)


def test_pymcs_own_nuts_passes():
    report = bm.validate(bm.jeffreys_poisson([3, 1, 4]), sampler="pymc", draws=1000, random_seed=0)
    assert report, report


def test_a_function_gets_the_settings():
    def sampler(model, **settings):
        return settings

    result = bm.sample(bm.beta_binomial(2, 10), sampler=sampler, random_seed=1, thin=2)
    assert result == {"draws": 1000, "chains": 4, "random_seed": 1, "thin": 2}


def test_a_missing_sampler_names_the_extra(monkeypatch):
    monkeypatch.setattr(sampling, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r"\[jax\]"):
        bm.sample(bm.beta_binomial(2, 10), sampler="numpyro")
