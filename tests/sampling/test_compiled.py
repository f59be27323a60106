import numpy as np
import pandas as pd
import pymc as pm
import pytest

import bayes_models as bm
from bayes_models.graph.evaluate.compilation import python_mode
from bayes_models.sampling import compiled as module


@pytest.fixture
def compilations(monkeypatch):
    calls, compile_density = [], module.compile_density

    def counted(model):
        calls.append(model)
        return compile_density(model)

    monkeypatch.setattr(module, "compile_density", counted)
    return calls


def agrees(draws, exact):
    return bm.compare(draws, exact, false_alarm=1e-4)


@pytest.mark.slow
def test_new_data_is_checked_and_needs_no_compiling(compilations):
    model = bm.beta_bernoulli([1, 0, 0], alpha=2)
    compiled = bm.compile_model(model)
    x = pd.Series([1, 1, 0, 1, 1], list("abcde"))
    draws = compiled.sample(data={"x": x}, draws=2000, random_seed=0)
    assert agrees(draws, bm.exact.beta_bernoulli(x, alpha=2))
    assert draws.observed_data["obs"].to_series().to_dict() == x.to_dict()
    assert list(draws.posterior.data_vars) == ["p"]

    # A call's data does not linger, and a seed repeats.
    first, second = (compiled.sample(draws=2000, random_seed=1) for _ in range(2))
    assert agrees(first, bm.exact_posterior(model))
    np.testing.assert_array_equal(first.posterior["p"], second.posterior["p"])
    with model, python_mode():
        predicted = pm.sample_posterior_predictive(
            first.isel(draw=slice(200)), random_seed=0, progressbar=False
        )
    assert predicted.posterior_predictive["obs"].mean() == pytest.approx(0.5, abs=0.05)

    with pytest.raises(ValueError, match="only 0 and 1"):
        compiled.sample(data={"x": [0.7]})
    with pytest.raises(ValueError, match="takes only"):
        compiled.sample(data={"y": [1]})
    assert len(compilations) == 1

    draws = compiled.sample(data={"alpha": 20}, draws=2000, random_seed=0)
    assert agrees(draws, bm.exact.beta_bernoulli([1, 0, 0], alpha=20))


@pytest.mark.slow
def test_statistics_and_the_start_follow_the_data(compilations):
    compiled = bm.compile_model(bm.jeffreys_normal([1, 2, 4], sufficient=True))
    x = 1e9 + 1e-3 * np.random.default_rng(0).normal(size=40)
    assert agrees(compiled.sample(data={"x": x}, random_seed=0), bm.exact.jeffreys_normal(x))
    assert len(compilations) == 1


@pytest.mark.slow
def test_the_prior_is_fitted_again_and_a_new_shape_compiles_again(compilations):
    compiled = bm.compile_model(bm.empirical_bayes_normal([-3, 0, 3], 1))
    for x, count in ((pd.Series([10, 14, 11], list("abc")), 1), ([5, 0, 9, 2], 2), ([1, 9, 0], 2)):
        draws = compiled.sample(data={"x": x}, random_seed=0)
        exact = bm.exact.empirical_bayes_normal(x, 1)
        assert agrees(draws, exact)
        assert [f"theta[{k}]" for k in draws.posterior["group"].values] == list(
            exact.summary().index
        )
        assert len(compilations) == count


@pytest.mark.slow
def test_a_model_of_ones_own(compilations):
    with pm.Model(coords={"day": range(3)}) as model:
        y, hours = pm.Data("y", [1.0, 0, 4], dims="day"), pm.Data("hours", [1.0, 1, 2], dims="day")
        pm.Poisson("counts", pm.Gamma("lam", 2, 1, initval=1.5) * hours, observed=y, dims="day")
    compiled = bm.compile_model(model)
    draws = compiled.sample(data={"y": [7, 9], "hours": [1, 2]}, draws=2000, random_seed=0)
    assert agrees(draws, bm.exact.gamma_poisson([7, 9], alpha=2, beta=1, exposure=[1, 2]))
    assert len(compilations) == 1
    assert model["y"].get_value().tolist() == [1, 0, 4]
    for data, message in (
        ({"y": [0.7, 1, 1]}, "whole numbers"),
        ({"y": [1, 1]}, "`hours` has 3 values"),
        ({"hours": [1, 1, np.nan]}, "finite"),
    ):
        with pytest.raises(ValueError, match=message):
            compiled.sample(data=data)


@pytest.mark.slow
def test_a_labelled_prior_follows_its_labels_in_new_data():
    prior, counts = {"a": 100, "b": 1}, {"b": 2, "a": 1}
    compiled = bm.compile_model(bm.dirichlet_multinomial({"a": 5, "b": 5}, alpha=prior))
    draws = compiled.sample(data={"counts": counts}, draws=2000, random_seed=0)
    assert agrees(draws, bm.exact.dirichlet_multinomial(counts, alpha=prior))


@pytest.mark.slow
def test_a_deterministic_follows_the_length_of_new_data_and_tuning_may_be_skipped(compilations):
    with pm.Model() as model:
        x, y = pm.Data("x", np.arange(4.0)), pm.Data("y", np.arange(4.0))
        group = pm.Data("group", [0, 0, 1, 1])
        mean = pm.Deterministic("mu", pm.Normal("b", shape=2)[group] * x)
        pm.Normal("obs", mean, 1, observed=y, shape=x.shape)
    compiled = bm.compile_model(model)
    for length, count in ((6, 2), (4, 2), (6, 2)):
        data = {"x": np.arange(length), "y": np.ones(length), "group": np.arange(length) % 2}
        draws = compiled.sample(data=data, draws=50, chains=1, tune=0, random_seed=0).posterior
        slopes = draws["b"].to_numpy()[..., data["group"]]
        np.testing.assert_allclose(draws["mu"], slopes * data["x"])
        assert len(compilations) == count
    for data in ({"x": np.ones(6)}, {"y": np.ones(6)}, {"group": [0, 0, 1, 2]}):
        with pytest.raises(bm.InputError, match="cannot be evaluated on this data"):
            compiled.sample(data=data)
    for option in ({"tune": -1}, {"target_accept": 1.5}, {"cores": 0}):
        with pytest.raises(bm.InputError, match=next(iter(option))):
            compiled.sample(**option)


@pytest.mark.slow
def test_new_data_may_choose_another_transform():
    compiled = bm.compile_model(bm.hierarchical_poisson([20, 21, 19, 22]))
    counts = [20, 200, 60, 900]
    draws = compiled.sample(data={"counts": counts}, draws=2000, random_seed=0)
    assert agrees(draws, bm.exact.hierarchical_poisson(counts))
