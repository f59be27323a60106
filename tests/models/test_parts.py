"""With `name=`, a factory is a part of a larger model, and its prior may be random."""

import inspect

import numpy as np
import pymc as pm
import pytest
from scipy import stats

import bayes_models as bm
from bayes_models.graph.evaluate.compilation import python_mode
from bayes_models.graph.log_density import graphs_of, start_of
from bayes_models.models.support.parameters import Parameter
from bayes_models.targets.catalogue import CATALOGUE

FACTORIES = [name for name, entry in CATALOGUE.items() if not entry.variant_of]


@python_mode()
def log_density(model, values):
    graphs = graphs_of(model)
    point = {graphs.values[rv]: values[rv.name.split("::")[-1]] for rv in model.free_RVs}
    return graphs.log_density.eval(point, on_unused_input="ignore")


@pytest.mark.parametrize("name", FACTORIES)
def test_a_part_has_prefixed_names_and_the_same_density_with_a_random_prior(name):
    entry = CATALOGUE[name]
    arguments, signature = entry.example(), inspect.signature(entry.factory).parameters
    alone = entry.factory(**arguments)
    priors = [k for k in arguments if signature[k].annotation is Parameter]
    with pm.Model(coords={"observation": ["taken"], "group": ["too"]}) as outer:
        symbolic = {k: pm.Data(k, np.asarray(arguments[k], dtype=float)) for k in priors}
        part = entry.factory(**arguments | symbolic, name="a")
    assert {rv.name for rv in outer.basic_RVs} == {f"a::{rv.name}" for rv in alone.basic_RVs}
    assert set(outer.coords) == {"observation", "group", *(f"a::{dim}" for dim in alone.coords)}
    assert part["obs"] is outer["a::obs"]
    start = start_of(alone)
    assert log_density(outer, start) == pytest.approx(log_density(alone, start), rel=1e-12)
    assert "Unknown" not in alone.str_repr() and "CustomDist" not in alone.str_repr()


def test_the_printed_model_reads_like_the_mathematics():
    text = bm.jeffreys_normal([1, 2, 4]).str_repr()
    assert "mu ~ Flat()" in text and "sigma ~ PowerLaw(-1)" in text
    assert "obs ~ Normal(mu, sigma)" in text


def test_parts_nest_and_take_sufficient_statistics():
    with pm.Model() as model, pm.Model("study"):
        bm.dirichlet_multinomial([[3, 1], [2, 0]], sufficient=True, name="a")
        bm.normal_inverse_gamma(
            [1, 2], prior_mean=0, prior_count=1, alpha=2, beta=1, sufficient=True, name="b"
        )
    assert model["study::a::counts_total"].get_value().tolist() == [5, 1]
    assert model.named_vars_to_dims["study::a::obs"] == ("study::a::category",)
    assert model["study::b::x_mean"].get_value() == 1.5
    assert {rv.name for rv in model.copy().free_RVs} == {
        "study::a::p",
        "study::b::variance",
        "study::b::mu",
    }


@pytest.mark.slow
def test_two_parts_with_a_shared_hyperparameter_give_the_right_answer():
    first, second = [2.0, 3.1, 2.6], [5.2, 4.4, 6.1, 5.0, 4.9]
    with pm.Model() as model:
        centre = pm.Normal("centre", 0, 10)
        for name, x in {"a": first, "b": second}.items():
            bm.normal_normal(x, sigma=1, prior_mean=centre, prior_sd=2, name=name)
    # The three means are jointly normal.
    prior = 100 * np.ones((3, 3)) + np.diag([0, 4, 4])
    cov = np.linalg.inv(np.linalg.inv(prior) + np.diag([0, 3, 5]))
    means = cov @ [0, sum(first), sum(second)]
    names = ["centre", "a::mu", "b::mu"]
    reference = dict(zip(names, map(stats.norm, means, np.diag(cov) ** 0.5), strict=True))
    report = bm.validate(model, reference, random_seed=0)
    assert report, report
    with pytest.raises(bm.NoReferenceError):
        bm.exact_posterior(model)


def test_a_random_argument_that_cannot_be_one_is_refused_and_adds_nothing():
    poisson = {"statistic": np.positive, "log_partition": np.exp, "prior_count": 1}
    with pm.Model() as model:
        scale = pm.HalfNormal("scale")
        with pytest.raises(bm.InputError, match="give it a `name`"):
            bm.gamma_poisson([1], alpha=scale, beta=1)
        with pytest.raises(bm.InputError, match="only prior_mean, prior_sd may be random"):
            bm.normal_normal([1], sigma=scale, prior_mean=0, prior_sd=1, name="a")
        with pytest.raises(bm.InputError, match="`prior_total` must be numbers"):
            bm.exponential_family([1], **poisson, prior_total=scale, name="a")
        with pytest.raises(bm.InputError, match="single number"):
            bm.gamma_poisson([1], alpha=scale * np.ones(2), beta=1, name="a")
        assert list(model.named_vars) == ["scale"]
        bm.beta_binomial(2, 10, name="a")
        with pytest.raises(bm.InputError, match="already has a part"):
            bm.gamma_poisson([1], alpha=1, beta=1, name="a")
