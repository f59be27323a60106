"""What every factory promises a PyMC user."""

import inspect

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
import pytest
import xarray as xr
from pymc.backends.arviz import find_constants
from scipy import stats

import bayes_models as bm
from bayes_models import compat
from bayes_models.graph.evaluate.compilation import python_mode
from bayes_models.targets.catalogue import CATALOGUE
from bayes_models.validation.density.posterior_density import check_against_posterior
from tests.helpers import SCHOOLS, SUFFICIENT

every_model = pytest.mark.parametrize("name", CATALOGUE)


def density_agrees(model, posterior):
    return check_against_posterior(model, posterior, np.random.default_rng(0)).agrees


def assert_same(first, second):
    pd.testing.assert_frame_equal(first.summary(), second.summary(), rtol=1e-9, atol=0)
    assert first.log_evidence == pytest.approx(second.log_evidence, abs=1e-8)


def resized(arguments):
    return {
        k: v.iloc[:-1] if len(v) > 2 else pd.concat([v, v + 1], ignore_index=True)
        for k, v in arguments.items()
        if hasattr(v, "iloc")
    }


@every_model
def test_factory_and_exact_posterior_take_the_same_arguments(name):
    entry = CATALOGUE[name]
    factory, exact = (inspect.signature(f).parameters for f in (entry.factory, entry.exact))
    assert {k: (p.kind, p.default) for k, p in exact.items()} == {
        k: (p.kind, p.default)
        for k, p in factory.items()
        if k not in ("sufficient", "centered", "name")
    }
    assert getattr(bm, entry.function) is entry.factory
    assert getattr(bm.exact, entry.function) is entry.exact


@every_model
def test_model_has_the_exact_density_and_so_has_its_copy(name):
    entry = CATALOGUE[name]
    arguments = entry.example()
    model, exact = entry.example_model(), entry.exact(**arguments)
    assert type(model) is pm.Model
    assert not model.potentials
    dims = {"observation", "group", "category", "predicted", "predictor", "coefficient"}
    dims |= {"variable", "variable_2"}
    assert set(model.coords) <= dims
    data = {k for k, v in arguments.items() if hasattr(v, "iloc")}
    assert data <= {container.name for container in model.data_vars}
    assert density_agrees(model, exact)
    copy = model.copy()
    assert density_agrees(copy, exact)
    assert_same(bm.exact_posterior(copy), exact)


def exact_trace(model, draws):
    """Exact draws of a model's free variables, laid out as a sampler's are."""
    values = bm.exact_posterior(model).draw(draws, 1, random_seed=0)
    if "variance" in model:
        values["variance"] = values["sigma"] ** 2
    if "z" in model:
        values["z"] = (values["theta"] - values["mu"][..., None]) / values["tau"][..., None]
    arrays = {
        rv.name: (("chain", "draw", *model.named_vars_to_dims.get(rv.name, ())), values[rv.name])
        for rv in model.free_RVs
    }
    coords = {"chain": [0], "draw": range(draws)} | {k: list(v) for k, v in model.coords.items()}
    constants = {
        k: ([f"{k}_{i}" for i in range(np.ndim(v))], v) for k, v in find_constants(model).items()
    }
    return compat.container(
        {"posterior": xr.Dataset(arrays, coords), "constant_data": xr.Dataset(constants)}
    )


def replicas_of(model, trace):
    with python_mode():
        predicted = pm.sample_posterior_predictive(trace, model, random_seed=0, progressbar=False)
    return predicted.posterior_predictive.isel(chain=0)


def statistic(name, data):
    """The function of the data whose sum each model fits."""
    arguments = CATALOGUE[name].example()
    if "mu" in arguments:
        return (data - arguments["mu"]) ** 2
    logarithmic = name in ("exponential_family", "gamma_pareto", "lognormal_inverse_gamma")
    return np.log(data) if logarithmic else data


@pytest.mark.filterwarnings("ignore:.*Pareto:UserWarning")
@pytest.mark.parametrize("name", [name for name, entry in CATALOGUE.items() if not entry.hard])
def test_predictions_and_pointwise_log_likelihoods(name, caplog):
    caplog.set_level("INFO", "pymc")
    model = CATALOGUE[name].example_model()
    dims, trace = model.named_vars_to_dims["obs"], exact_trace(model, 100)
    rows = tuple(dim for dim in dims if dim in ("observation", "group"))
    with python_mode():
        observed = model.rvs_to_values[model["obs"]].eval()
        pm.compute_log_likelihood(trace, model=model, progressbar=False)
    pointwise = trace.log_likelihood["obs"]
    assert pointwise.dims[2:] == rows
    assert np.isfinite(pointwise).all()
    if rows:
        assert az.loo(trace, pointwise=True, reff=1).pareto_k.shape == pointwise.shape[2:]
    if name == "prior_shift":
        return
    replicas = replicas_of(model, trace)["obs"]
    # Anything else in this list would have been redrawn from its prior.
    names = ", ".join(sorted({rv.name for rv in model.observed_RVs}))
    assert f"Sampling: [{names}]" in caplog.messages
    assert (replicas.dims[1:], replicas.shape[1:]) == (dims, observed.shape)
    # Each category's or variable's total is within what the fitted model predicts for it.
    totals = statistic(name, replicas).sum(rows).to_numpy()
    seen = statistic(name, observed).sum(axis=0) if rows else observed
    assert np.all(np.abs(totals.mean(axis=0) - seen) < 3 * totals.std(axis=0))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["empirical_bayes_normal", "hierarchical_normal", "gamma_gamma"])
def test_predicting_from_nuts_draws_redraws_no_parameter(name, caplog):
    caplog.set_level("INFO", "pymc")
    model = CATALOGUE[name].example_model()
    trace = bm.sample(model, draws=2000, random_seed=0, compute_convergence_checks=False)
    assert bm.compare(trace, bm.exact_posterior(model), false_alarm=1e-4)
    with model, python_mode():
        pm.sample_posterior_predictive(trace.isel(draw=slice(10)), random_seed=0, progressbar=False)
    assert "Sampling: [obs]" in caplog.messages


@pytest.mark.parametrize("name", [name for name in CATALOGUE if name != "prior_shift_confusion"])
def test_set_data_with_a_new_length(name):
    entry = CATALOGUE[name]
    arguments = entry.example()
    model, new = entry.example_model(), resized(arguments)
    first = next(iter(new))
    coords = {model.named_vars_to_dims[first][0]: new[first].index}
    pm.set_data({k: v.to_numpy() for k, v in new.items()}, model=model, coords=coords)
    exact = bm.exact_posterior(model)
    assert density_agrees(model, exact)
    if name != "empirical_bayes_normal":
        assert_same(exact, entry.exact(**arguments | new))


@pytest.mark.slow
def test_set_data_with_another_batch_of_predicted_labels():
    model = bm.prior_shift_confusion([70, 30], [[9, 1], [2, 8]])
    pm.set_data({"counts": [20, 300]}, model=model)
    assert density_agrees(model, bm.exact.prior_shift_confusion([20, 300], [[9, 1], [2, 8]]))
    assert bm.exact_posterior(model)["theta"].mean()[1] > 0.8


@pytest.mark.parametrize("name", SUFFICIENT)
def test_sufficient_statistics_give_the_same_posterior(name):
    entry = CATALOGUE[name]
    arguments = entry.example()
    model, exact = entry.factory(**arguments, sufficient=True), entry.exact(**arguments)
    assert "observation" not in model.coords
    assert density_agrees(model, exact)
    assert_same(bm.exact_posterior(model.copy()), exact)


@pytest.mark.parametrize("name", SUFFICIENT)
def test_sufficient_models_predict_the_statistics_of_the_full_models_predictions(name):
    entry = CATALOGUE[name]
    full, model = (entry.factory(**entry.example(), sufficient=flag) for flag in (False, True))
    data = statistic(name, replicas_of(full, exact_trace(full, 300))["obs"])
    predicted = replicas_of(model, exact_trace(model, 300))
    rows = [dim for dim in data.dims if dim == "observation"]
    expected = {"obs": data.mean(rows) if "x_mean" in model else data.sum(rows)}
    if "obs_sum_squares" in model:
        expected["obs_sum_squares"] = ((data - expected["obs"]) ** 2).sum(rows)
    for variable, values in expected.items():
        assert np.min(stats.ks_2samp(values, predicted[variable]).pvalue) > 1e-4


@pytest.mark.parametrize("name", SUFFICIENT)
def test_set_data_on_statistics(name):
    entry = CATALOGUE[name]
    arguments = entry.example()
    new = arguments | resized(arguments)
    if name == "dirichlet_multinomial":
        new = arguments | {"counts": arguments["counts"] + 3}
    model, other = (entry.factory(**a, sufficient=True) for a in (arguments, new))
    pm.set_data({v.name: v.get_value() for v in other.data_vars}, model=model)
    pd.testing.assert_frame_equal(
        bm.exact_posterior(model).summary(), entry.exact(**new).summary(), rtol=1e-9
    )


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("beta_binomial", {"successes": 0, "trials": 0}),
        ("beta_binomial", {"successes": [1, 4], "trials": 9, "sufficient": True}),
        ("beta_binomial", {"successes": 3e9, "trials": 7e9}),
        ("gamma_exponential", {"x": [0, 0], "alpha": 2, "beta": 1, "sufficient": True}),
        ("dirichlet_multinomial", {"counts": [[3, 0, 1], [2, 2, 0]], "alpha": [1, 2, 0.5]}),
        ("dirichlet_multinomial", {"counts": [[3, 0, 1], [2, 2, 0]], "sufficient": True}),
        (
            "normal_inverse_gamma",
            {
                "x": [3],
                "prior_mean": 0,
                "prior_count": 1,
                "alpha": 2,
                "beta": 1e-6,
                "sufficient": True,
            },
        ),
        ("jeffreys_normal", {"x": 1e9 + 1e-3 * np.sin(np.arange(50))}),
        ("jeffreys_normal", {"x": 1e9 + 1e-3 * np.sin(np.arange(50)), "sufficient": True}),
        (
            "jeffreys_normal_scale",
            {"x": 1e9 + 1e-3 * np.sin(np.arange(50)), "mu": 1e9, "sufficient": True},
        ),
        ("hierarchical_normal", SCHOOLS),
        ("hierarchical_normal", {**SCHOOLS, "centered": True, "tau_prior": "flat"}),
        (
            "hierarchical_normal",
            {**SCHOOLS, "tau_prior": "half-normal", "prior_mean": 3, "prior_sd": 4},
        ),
        ("hierarchical_normal", {"x": 1e9 + 1e-3 * np.sin(np.arange(9)), "se": 5e-4}),
        ("hierarchical_normal", {"x": 3 * np.sin(np.arange(1000)), "se": 1}),
        (
            "prior_shift",
            {"log_likelihoods": [[-900, -901, -np.inf], [-3, -1, -2]], "alpha": [2, 3, 4]},
        ),
    ],
)
def test_density_of_other_options_and_edge_cases(name, arguments):
    model = CATALOGUE[name].factory(**arguments)
    assert density_agrees(model, bm.exact_posterior(model))


@pytest.mark.slow
def test_sampling_data_near_a_billion():
    x = 1e9 + 1e-3 * np.random.default_rng(0).normal(size=30)
    report = bm.validate(bm.jeffreys_normal(x, sufficient=True), random_seed=0)
    assert report, report
    centred = bm.exact.jeffreys_normal(x - 1e9)["sigma"].mean()
    assert report.table.loc["sigma", "mean"] == pytest.approx(centred, rel=0.02)


@pytest.mark.slow
def test_prediction_for_new_observations_keeps_the_posterior():
    model = bm.flat_normal([100, 102], sigma=1)
    trace = bm.sample(model, draws=500, random_seed=0, compute_convergence_checks=False)
    with model, python_mode():
        pm.set_data({"x": np.zeros(3)}, coords={"observation": list("abc")})
        new = pm.sample_posterior_predictive(trace, random_seed=0, progressbar=False)
    predicted = new.posterior_predictive["obs"]
    assert list(predicted["observation"]) == list("abc")
    assert (predicted.mean(), predicted.var()) == pytest.approx((101, 1.5), abs=0.15)
    # Predicting leaves the model usable.
    assert density_agrees(model, bm.exact_posterior(model))


def test_a_fraction_from_set_data_is_impossible_not_rounded():
    model = bm.beta_bernoulli([1, 0])
    pm.set_data({"x": [1, 0.7]}, model=model)
    with python_mode():
        assert model.point_logps()["obs"] == -np.inf
    for call in (bm.sample, bm.exact_posterior):
        with pytest.raises(ValueError, match="only 0 and 1"):
            call(model)


def test_a_factory_inside_another_model_leaves_it_alone():
    with pm.Model() as outer:
        inner = bm.beta_binomial(2, 10)
    assert not outer.named_vars
    assert "p" in inner


def test_a_uniforms_upper_end_starts_above_the_data_that_is_set():
    model = bm.pareto_uniform([1, 2], alpha=1, minimum=1)
    pm.set_data({"x": [50, 60]}, model=model)
    with python_mode():
        assert np.isfinite(model.compile_logp()(model.initial_point()))
