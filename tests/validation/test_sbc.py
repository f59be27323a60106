from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from dask.distributed import Client, LocalCluster

import bayes_models as bm

PRIOR = {"sigma": 1, "prior_mean": 0, "prior_sd": 2}
MODEL = bm.normal_normal(np.zeros(5), **PRIOR)


def fitting(change=lambda x: x, spoil=lambda draws, dist: draws):
    """A sampler that draws exactly, given what `change` makes of the simulated data."""

    def sampler(model, *, draws, chains, random_seed):
        dist = bm.exact.normal_normal(change(model["x"].get_value()), **PRIOR)["mu"]
        return {"mu": spoil(dist.rvs((chains, draws), random_state=random_seed), dist)}

    return sampler


@pytest.mark.slow
def test_nuts_passes_with_the_same_ranks_on_any_executor():
    def study(executor):
        return bm.sbc(MODEL, replications=60, executor=executor, random_seed=0)

    alone = study(None)
    assert alone, alone
    assert list(alone.ranks) == ["mu", "log_likelihood"]
    assert alone.ranks.stack().between(0, alone.max_rank).all()
    with ThreadPoolExecutor(2) as threads:
        pd.testing.assert_frame_equal(study(threads).ranks, alone.ranks)
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
        "host": "127.0.0.1",
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        pd.testing.assert_frame_equal(study(client.get_executor()).ranks, alone.ranks)
    assert not MODEL["x"].get_value().any()


@pytest.mark.slow
def test_a_model_of_ones_own_passes():
    with pm.Model(coords={"term": ["level", "slope"]}) as model:
        b = pm.Normal("b", dims="term")
        rate = pm.Deterministic("rate", pm.math.exp(b[0]))
        pm.Poisson("y", rate * pm.math.exp(b[1] * np.linspace(-1, 1, 6)), observed=np.ones(6))
    result = bm.sbc(model, replications=100, random_seed=0)
    assert result, result
    assert list(result.ranks) == ["b[level]", "b[slope]", "rate", "log_likelihood"]


def test_a_fit_that_ignores_the_data_fails_only_through_the_likelihood():
    def prior(model, *, draws, chains, random_seed):
        return {"mu": np.random.default_rng(random_seed).normal(0, 2, (chains, draws))}

    result = bm.sbc(MODEL, replications=100, sampler=prior, random_seed=0)
    assert result.verdict == "fail"
    [reason] = result.reasons
    assert "ignoring data (log_likelihood" in reason


@pytest.mark.parametrize(
    ("sampler", "verdict", "words"),
    [
        (fitting(), "pass", "uniform"),
        (fitting(spoil=lambda x, dist: x + 0.5 * dist.std()), "fail", "lie too high (mu"),
        (fitting(change=lambda x: np.tile(x, 3)), "fail", "too narrow (mu"),
        (fitting(spoil=lambda x, dist: np.sort(x)), "inconclusive", "mixed too slowly"),
        (fitting(spoil=lambda x, dist: x * 0), "inconclusive", "mixed too slowly"),
        (fitting(spoil=lambda x, dist: x * np.nan), "inconclusive", "no usable draws"),
    ],
    ids=["right", "shifted", "data counted thrice", "slow", "stuck", "not finite"],
)
@pytest.mark.slow
def test_samplers_of_ones_own(sampler, verdict, words):
    result = bm.sbc(MODEL, replications=150, sampler=sampler, random_seed=0)
    assert result.verdict == verdict
    assert words in str(result)


@pytest.mark.parametrize(
    "model",
    [
        bm.beta_binomial([0, 0], [5, 9], alpha=2),
        bm.dirichlet_multinomial([4, 3, 3], alpha=2),
        bm.gamma_exponential([1, 1, 1], alpha=3, beta=2, sufficient=True),
    ],
)
def test_a_sampler_sees_the_simulated_data_in_a_factorys_model(model):
    def exact(model, *, draws, chains, random_seed):
        return bm.exact_posterior(model).draw(draws, chains, random_seed)

    assert bm.sbc(model, replications=100, sampler=exact, random_seed=0)


def test_too_few_replications_are_inconclusive():
    assert bm.sbc(MODEL, replications=5, sampler=fitting(), random_seed=0).verdict == "inconclusive"


def test_models_that_cannot_be_simulated_are_refused():
    with MODEL.copy() as tilted:
        pm.Potential("tilt", tilted["mu"])
    for model, message in (
        (bm.flat_normal([1], sigma=1), "improper prior"),
        (bm.prior_shift([[0.3, 0.7]], train_prior=[0.5, 0.5]), "without random draws"),
        (tilted, "Potential"),
    ):
        with pytest.raises(ValueError, match=message):
            bm.sbc(model, replications=50)
